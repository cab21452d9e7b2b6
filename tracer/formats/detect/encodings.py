"""Undoes what editors, shells and bug reports do to a text: it becomes UTF-8 with plain lines."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterable, Iterator

from tracer.formats.source import GZIP_MAGIC, Bytes, decoded, spooled
from tracer.wire.paging import windows

HEAD = 4096

_TEXT = re.compile(r"[\t\n\r -~]{16}")
_DECLARED_ENCODING = re.compile(rb"""\A(<\?xml[^>]*?)\s+encoding=["'][^"']*["']""")
_BEFORE_DECLARATION = re.compile(rb"\s+(?=<\?xml)")
_MARKS = re.compile(b"(?:%b)+" % codecs.BOM_UTF8)  # each conversion may add its own
_COLOUR = re.compile(rb"\x1b\[[0-9;]*[mK]")  # grep and GCC follow each colour with an erasure
_WEB_INDENT = re.compile(rb"\n *\xc2\xa0(?: |\xc2\xa0)*+")  # no-break spaces, copied from a page
_FENCE = re.compile(rb"\s*(?:```+|~~~+)[^\n]*\n\s*")
_CLOSING_FENCE = re.compile(rb"\n *(?:```+|~~~+) *(?:\n|\Z)")


def wide_encoding(head: bytes) -> str | None:
    """The encoding, if the file is text in UTF-16 or UTF-32 and not binary with zeros."""
    encoding = json.detect_encoding(head)
    if encoding.startswith("utf-8"):
        return None
    has_mark = encoding in ("utf-16", "utf-32")
    return encoding if has_mark or _TEXT.match(head.decode(encoding, "replace")) else None


def plain_text(data: Bytes, encoding: str | None, name: str) -> Bytes:
    """The text as UTF-8, without BOMs, CRs, colours or a Markdown fence. Copied only if needed."""
    if encoding is not None:
        data = spooled(_recoded(data, encoding), name)
    if marks := _MARKS.match(data[:HEAD]):
        data = spooled(windows(data, marks.end()), name)
    if b"\r" in data[:HEAD]:
        data = spooled(_with_newlines(windows(data)), name)
    if _COLOUR.search(data[:HEAD]):
        data = spooled([_COLOUR.sub(b"", data)], name)
    if _WEB_INDENT.search(data[:HEAD]):
        data = spooled([_WEB_INDENT.sub(b"\n ", data)], name)
    data = _unfenced(data, name)
    if space := _BEFORE_DECLARATION.match(data[:HEAD]):  # which XML forbids
        data = spooled(windows(data, space.end()), name)
    return data


def log_text(data: Bytes, name: str) -> str:
    """The text of a log, which may be gzipped and truncated."""
    if data[:3] == GZIP_MAGIC:
        from tracer.formats.archive import gunzipped

        data, _ = gunzipped(data, name)
    return decoded(data)


def _recoded(data: Bytes, encoding: str) -> Iterator[bytes]:
    for index, text in enumerate(codecs.iterdecode(windows(data), encoding, "replace")):
        yield text.encode() if index else _DECLARED_ENCODING.sub(rb"\1", text.encode())


def _with_newlines(parts: Iterable[bytes]) -> Iterator[bytes]:
    held = b""  # a CR whose LF may open the next part
    for part in parts:
        part = held + part
        held = b"\r" * part.endswith(b"\r")
        part = part.removesuffix(held).replace(b"\r\r\n", b"\n")  # CRLF written in text mode
        yield part.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    yield b"\n" * len(held)


def _unfenced(data: Bytes, name: str) -> Bytes:
    """What is inside a Markdown fence that opens the text. Several fences make it a log."""
    opening = _FENCE.match(data[:HEAD])
    if opening is None:
        return data
    closing = _CLOSING_FENCE.search(data, opening.end())
    if closing and data.find(b"```", closing.end()) >= 0:
        return data
    return spooled(windows(data, opening.end(), closing.start() + 1 if closing else None), name)
