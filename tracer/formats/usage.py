"""Helps readers to say what made a file, how its inputs are fed and how its outputs are read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from tracer.ir.graph import About, Graph, Usage, Value

LONGEST_TEXT = 1 << 20  # bytes; a longer entry is a vocabulary or the like
_OF_LABELS = ("names", "labels", "class_names", "classes", "id2label")  # as exporters call them
# A text in a list or a dict of Python or JSON. A key is followed by a colon.
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')(\s*:)?""")


def about_of(
    producer: Iterable[object], versions: Mapping[str, object], metadata: Mapping[str, object]
) -> About:
    """An `About` from fields as a file has them. Empty fields and versions of 0 are left out."""
    return About(
        " ".join([_text(part) for part in producer if part]),
        {_text(key): _text(value) for key, value in versions.items() if value},
        {_text(key): text for key, value in metadata.items() if (text := _text(value))},
    )


def text_or_size(data: bytes | memoryview) -> str:
    """The bytes as text; or, if they are binary or very long, their size in words."""
    with suppress(UnicodeDecodeError):
        if len(data) <= LONGEST_TEXT and "\0" not in (text := str(data, "utf-8").rstrip("\0")):
            return text
    return f"{len(data):,} bytes"


def _text(value: object) -> str:
    if isinstance(value, dict | list):
        import json

        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value)


def usage_by_tensor(graph: Graph, fed: Usage, read: Usage) -> dict[Value, Usage]:
    """Gives `fed` to each image input and `read` to each output, where a file names no tensor."""
    images = [one for one in graph.inputs if one.declared and len(one.declared.shape or ()) > 2]
    return {**dict.fromkeys(images, fed), **dict.fromkeys(graph.outputs, read)}


def texts_of(entries: Iterable[Any]) -> dict[str, str]:
    """Protobuf entries by their keys in lower case. One that is no UTF-8 is left out."""
    pairs = [(one.key, one.value) for one in entries]
    return {key.lower(): text for key, text in pairs if type(key) is type(text) is str}


def labels_in(stated: Mapping[str, str]) -> Usage:
    """The class labels in a file's metadata, if it has any under a usual key."""
    lists = filter(None, (_labels(stated[key]) for key in _OF_LABELS if key in stated))
    return {"labels": labels} if (labels := next(lists, None)) else {}


def _labels(text: str) -> tuple[str, ...]:
    if text.lstrip()[:1] not in ("[", "{"):
        parts = re.split("\n" if "\n" in text.strip() else ",", text.strip())
        return tuple([one.strip() for one in parts]) if parts[1:] else ()
    return tuple([_unescaped(one[1:-1]) for one, colon in _QUOTED.findall(text) if not colon])


def _unescaped(text: str) -> str:
    return re.sub(r"\\u([0-9a-fA-F]{4})|\\(.)", lambda m: m[2] or chr(int(m[1], 16)), text)
