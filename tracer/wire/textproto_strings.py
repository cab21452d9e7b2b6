"""The quoted strings of protobuf's text format. One may be gigabytes long."""

from __future__ import annotations

import codecs
import mmap
import re
import warnings

from tracer.wire.paging import Pages, windows
from tracer.wire.protobuf_skim import TruncatedError

_COMMON_ESCAPES = re.compile(rb"""(?:[^\\]++|\\[0-3nrt\\'"])*+""")
_ESCAPE = re.compile(rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|u([0-9a-fA-F]{4})|(.))", re.DOTALL)
_CONTROLS = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v"))
_CODE_POINT = re.compile(rb"u(?<=\\u)[0-9a-fA-F]{4}")
_LONGEST_ESCAPE = len(r"\u00e9")


def string_spans(text: bytes | mmap.mmap, position: int, pages: Pages) -> list[tuple[int, int]]:
    """The insides of adjacent quoted strings, which together are one value."""
    spans = []
    while (quote := text[position : position + 1]) in (b'"', b"'"):
        end = _closing(text, quote, position + 1, pages)
        spans.append((position + 1, end))
        position = end + 1
        while text[position : position + 1].isspace():
            position += 1
    return spans


def _closing(text: bytes | mmap.mmap, quote: bytes, position: int, pages: Pages) -> int:
    """The position of the quote that ends a string."""
    while (end := pages.find(text, quote, position)) >= 0:
        before = end
        while text[before - 1] == 0x5C:
            before -= 1
        if (end - before) % 2 == 0:  # backslashes in pairs escape only each other
            return end
        position = end + 1
        pages.passed(position)
    raise TruncatedError("is truncated: it ends inside a string")


def unescaped_length(text: bytes | mmap.mmap, spans: list[tuple[int, int]]) -> int | None:
    """How many bytes the strings stand for; None if Python would read an escape otherwise."""
    try:
        with warnings.catch_warnings(action="error"):
            return sum(_length(text, start, end) for start, end in spans)
    except (ValueError, DeprecationWarning):
        return None


def _length(text: bytes | mmap.mmap, start: int, end: int) -> int:
    length, held = 0, b""  # held back: escapes that the next window may complete
    for window in windows(text, start, end):
        window = held + window
        last = window.rfind(b"\\", -_LONGEST_ESCAPE)
        whole = window if last < 0 else window[:last].rstrip(b"\\")
        length += _decoded_length(whole)
        held = window[len(whole) :]
    return length + _decoded_length(held)


def _decoded_length(escaped: bytes) -> int:
    if _CODE_POINT.search(escaped):
        raise ValueError("a code point may take several bytes")
    return len(escaped.decode("unicode_escape"))


def unescaped(text: bytes) -> bytes:
    if b"\\" not in text:
        return text
    if _COMMON_ESCAPES.fullmatch(text):  # all that protobuf writes, and Python reads them alike
        return codecs.decode(text, "unicode_escape").encode("latin-1")
    return _ESCAPE.sub(_escaped, text)


def _escaped(escape: re.Match[bytes]) -> bytes:
    octal, hexadecimal, point, other = escape.groups()
    if point:
        return chr(int(point, 16)).encode(errors="replace")
    if other:
        return bytes([_CONTROLS.get(other[0], other[0])])
    return bytes([(int(octal, 8) if octal else int(hexadecimal, 16)) & 0xFF])
