"""Reads a log by the table of messages, without the model: which tool failed, and in what way."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from tracer.analyses.explain.log_text import LogError, is_no_error, is_raised, lines_of, log_errors
from tracer.analyses.explain.messages import MessageKind, MessagePattern, rows
from tracer.ir.dtypes import STRUCT_CODES

_REACH = 60  # lines ahead of the last error in which its cause may stand
_TOGETHER = 6  # lines within which a tool words one failure in several ways
_SHARED = ("", "ONNX")  # wordings that several tools pass on
_LONGEST_QUOTE = 200
# The names that C++, PyTorch and Java give the element types.
_TYPE_NAMES = {"float": "float32", "double": "float64", "half": "float16", "bf16": "bfloat16"}
_TYPE_NAMES |= {"long": "int64", "int": "int32", "short": "int16", "char": "int8", "byte": "uint8"}
_TYPE_NAMES |= {"i1": "bool", "boolean": "bool"}
_TYPE_LETTERS = {"f": "float", "fp": "float", "i": "int", "u": "uint", "ui": "uint"}


class PatternMatch(NamedTuple):
    """A row of the table that matches at a line."""

    row: MessagePattern
    fields: Mapping[str, str]
    at: int
    words: str  # the text that it matches


class LoggedFailure(Struct):
    """The failure that a log shows."""

    lines: list[str]
    kind: MessageKind
    tool: str
    topic: str
    fields: Mapping[str, str]  # what the table's pattern captures, such as "op" or "given"
    log_error: LogError | None  # None if the log holds no error
    related: list[LogError]  # the errors that may tell which op is meant, with `log_error`
    hits: list[PatternMatch]  # all of this kind: a converter has one for each op that it refuses

    def dtype(self, field: str) -> str | None:
        return dtype_named(self.fields.get(field, ""))

    @property
    def quote(self) -> str:
        """The message, or the part of a long one that shows its kind."""
        message = self.log_error.message if self.log_error else ""
        if len(message) <= _LONGEST_QUOTE:
            return message
        start = max([message.find(hit.words[:40]) for hit in self.hits[-3:]], default=0)
        message = f"...{message[start:]}" if start > _LONGEST_QUOTE // 2 else message
        return message if len(message) <= _LONGEST_QUOTE else f"{message[: _LONGEST_QUOTE - 3]}..."


def failure_in(log: str) -> LoggedFailure:
    """The last failure that the log shows. The errors ahead of it did not stop the run."""
    lines = lines_of(log)
    hits = list(_hits(lines))
    errors = list(log_errors(lines, {hit.at for hit in hits}))
    raised = [one for one in errors if is_raised(one.line)]
    ends = [hit.at for hit in hits if hit.row.tool] or [hit.at for hit in hits]
    last = max([*ends, *[one.at for one in raised]], default=errors[-1].at if errors else 0)
    near = [one for one in errors if one.at >= last - _REACH]
    hit = _chosen([hit for hit in hits if hit.at >= last - _REACH])
    if hit is None:
        log_error = next(reversed(raised or errors), None)
        return LoggedFailure(lines, MessageKind.UNKNOWN, _tool(near), "", {}, log_error, near, [])
    row = hit.row
    alike = [one for one in hits if (one.row.kind, one.row.tool) == (row.kind, row.tool)]
    own, others = {one.at for one in alike}, {one.at for one in hits}
    related = [
        one for one in errors if one.at in own or (one.at >= last - _REACH and one.at not in others)
    ]
    log_error = next(one for one in errors if one.at == hit.at)
    tool = row.tool if row.tool not in _SHARED else _tool(near) or row.tool
    kind = row.kind or MessageKind.UNKNOWN
    return LoggedFailure(lines, kind, tool, row.topic, hit.fields, log_error, related, alike)


def mentions(text: str) -> Iterator[Mapping[str, str]]:
    """What the patterns that only name an op capture in a text, the most reliable first."""
    for row in rows():
        if row.kind is None:
            yield from map(_captured, row.pattern.finditer(text))


def dtype_named(text: str) -> str | None:
    """Our name for a type in any tool's spelling: DT_HALF, f16, torch.HalfTensor and so on."""
    name = re.sub(r"^(?:dt_|tf\.|torch\.|ktflite)|tensor$|\.$", "", text.lower())
    if short := re.fullmatch(r"(f|fp|i|u|ui)(8|16|32|64)", name):
        name = _TYPE_LETTERS[short[1]] + short[2]
    name = _TYPE_NAMES.get(name, name)
    is_known = name in (*STRUCT_CODES, "bfloat16", "string", "complex64", "complex128", "int4")
    return name if is_known else None


def _hits(lines: list[str]) -> Iterator[PatternMatch]:
    """Every match of the table in the log, in the table's order."""
    kept = ["" if is_no_error(line) else line for line in lines]
    text, starts = "\n".join(kept), [0, *accumulate(len(line) + 1 for line in kept)]
    for row in rows():
        for match in row.pattern.finditer(text) if row.kind else ():
            fields = _captured(match)
            # A loose wording counts only if what it takes for a type is one.
            if row.tool or "given" not in fields or dtype_named(fields["given"]):
                yield PatternMatch(row, fields, bisect_right(starts, match.start()) - 1, match[0])


def _captured(match: re.Match[str]) -> dict[str, str]:
    return {field: text for field, text in match.groupdict().items() if text is not None}


def _chosen(hits: list[PatternMatch]) -> PatternMatch | None:
    """The match that best describes the failure.

    A tool's own wording is preferred to a common one, and both to a bare report that a delegate
    failed.
    """

    def rank(hit: PatternMatch) -> int:
        vague = {MessageKind.FALLBACK: 2, MessageKind.DELEGATE: 3} if not hit.row.topic else {}
        return vague.get(hit.row.kind or MessageKind.UNKNOWN, int(not hit.row.tool))

    least = min(map(rank, hits), default=0)
    best = [hit for hit in hits if rank(hit) == least]
    last = max((hit.at for hit in best), default=0)
    return next((hit for hit in best if hit.at >= last - _TOGETHER), None)


def _tool(errors: list[LogError]) -> str:
    """Recognises the tool by the way in which it names an op."""
    text = "\n".join(one.text for one in errors)
    return next((row.tool for row in rows() if not row.kind and row.pattern.search(text)), "")
