"""Parses a model's JSON, and tells a truncated file from a malformed one."""

from __future__ import annotations

import json
import re
from typing import Any

from tracer.formats.faults import truncated_text
from tracer.formats.limits import check_tree_size
from tracer.formats.source import Bytes, decoded
from tracer.ir.errors import InputError

# What follows the parser's last good position, if the text stops inside a word or a number.
_PART_OF_A_VALUE = re.compile(r"[\w.+\\-]{0,12}\s*\Z")


def parse_object(data: Bytes, subject: str, op: bytes) -> dict[str, Any]:
    """Parses a JSON object. `op` is a pattern that matches each op, to count them if it is cut."""
    check_tree_size(len(data), subject)
    text = decoded(data)
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        is_cut = error.msg.startswith("Unterminated") or _PART_OF_A_VALUE.match(text, error.pos)
        if is_cut and error.msg != "Extra data":
            raise truncated_text(subject, data, op) from None
        found = text[error.pos : error.pos + 30].partition("\n")[0]
        place = f"line {error.lineno:,}, column {error.colno:,}"
        raise InputError(
            f"{subject} is not valid JSON at {place}: {error.msg}, found {found!r}"
        ) from None
    except (RecursionError, ValueError):
        raise InputError(f"{subject} is nested too deeply, or holds an endless number") from None
    if not isinstance(document, dict):
        raise InputError(f"{subject} is not a JSON object")
    return document


def member(members: Any, *spellings: str) -> Any:
    """The value under the first of these keys that is there; None if `members` is no object."""
    if not isinstance(members, dict):
        return None
    return next((members[key] for key in spellings if key in members), None)
