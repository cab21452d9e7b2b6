"""Walks the protobuf wire format, and skims a message, which copies it without its weights."""

from __future__ import annotations

import mmap
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING, TypeAlias

from tracer.wire.paging import Pages

if TYPE_CHECKING:
    from tracer.wire.protobuf_schema import MessageLayout

Buffer: TypeAlias = bytes | mmap.mmap | memoryview

VARINT, FIXED64, DELIMITED, FIXED32 = 0, 1, 2, 5

MAX_DEPTH = 300  # well inside Python's recursion limit


class WireError(ValueError):
    """The bytes are no valid message. The text completes "the file ...": "is truncated: ..."."""


class TruncatedError(WireError):
    """The file ends inside a field."""

    needed = 0  # the least length of the whole file; 0 for text, which states no lengths


def fields(data: Buffer, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """Each field of a message: its number, its wire type, and where its value starts and ends."""
    position = start
    while position < end:
        first = position
        tag = data[position]
        position += 1
        if tag > 0x7F:
            tag, position = varint(data, first)
        wire, value = tag & 7, position
        if tag < 8:
            raise WireError(f"is damaged at byte {first:,}: no field starts there")
        if wire == DELIMITED:
            length, value = varint(data, position)
            position = value + length
        elif wire == VARINT:
            position = varint(data, position)[1]
        elif wire in (FIXED32, FIXED64):
            position += 4 if wire == FIXED32 else 8
        else:
            raise WireError(f"is damaged at byte {first:,}: no field starts there")
        if position > end:
            if start == 0 and end == len(data):
                raise _truncated(data, position)
            raise WireError(f"is damaged at byte {first:,}: a field is longer than its message")
        yield tag >> 3, wire, value, position


def readable_fields(data: Buffer, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
    """As `fields`, up to any damage. The last may be one that reaches past the end of the file."""
    position = start
    try:
        for field in fields(data, start, min(end, len(data))):
            yield field
            position = field[3]
    except WireError:
        with suppress(WireError):
            tag, position = varint(data, position)
            length, position = varint(data, position)
            if tag & 7 == DELIMITED and end >= len(data):
                yield tag >> 3, DELIMITED, position, position + length


def varint(data: Buffer, position: int) -> tuple[int, int]:
    """The unsigned integer at `position`, and the position after it."""
    try:
        value = data[position]
        if value < 0x80:
            return value, position + 1
        value &= 0x7F
        for index in range(1, 10):
            byte = data[position + index]
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                return value, position + index + 1
    except IndexError:
        raise _truncated(data, len(data) + 1) from None
    raise WireError(f"is damaged at byte {position:,}: a number does not end")


def _truncated(data: Buffer, needed: int) -> TruncatedError:
    error = TruncatedError(f"is truncated: it has {len(data):,} bytes of at least {needed:,}")
    error.needed = needed
    return error


def varint_bytes(value: int) -> bytes:
    if 0 <= value < 0x80:
        return value.to_bytes()
    value &= (1 << 64) - 1
    digits = bytearray()
    while value > 0x7F:
        digits.append(value & 0x7F | 0x80)
        value >>= 7
    digits.append(value)
    return bytes(digits)


def _delimited(number: int, value: bytes) -> bytes:
    return varint_bytes(number << 3 | DELIMITED) + varint_bytes(len(value)) + value


class Skim:
    """Copies a message without its bulk fields (the weights) and its large unknown fields.

    Only fields longer than `small` are looked into. Strings among those are made valid UTF-8, so
    `small=0` checks and repairs everything. A message that loses bulk fields gets the field number
    `mark`, with its place in the file and their lengths.
    """

    def __init__(
        self, data: Buffer, layouts: Mapping[str, MessageLayout], small: int, mark: int
    ) -> None:
        self._data, self._layouts, self._small, self._mark = data, layouts, small, mark
        self._pages = Pages(data)

    def copy(self, name: str, start: int, end: int, depth: int = 0) -> bytes:
        if depth > MAX_DEPTH:
            raise WireError(f"is nested more than {MAX_DEPTH} messages deep")
        data, layout, small = self._data, self._layouts[name], self._small
        bulk = layout.bulk
        parts: list[Buffer] = []
        kept = previous = start  # the fields from `kept` to `previous` are copied in one piece
        lengths: dict[int, int] = {}  # of the bulk, by field
        for number, wire, value, stop in fields(data, start, end):
            if number in bulk or (stop - value > small and wire == DELIMITED):
                if kept < previous:
                    parts.append(data[kept:previous])
                kept = stop
                if number in bulk:
                    lengths[number] = lengths.get(number, 0) + stop - value
                elif number in layout.messages:
                    inner = self.copy(layout.messages[number], value, stop, depth + 1)
                    parts.append(_delimited(number, inner))
                elif number in layout.strings:
                    text = str(data[value:stop], "utf-8", "backslashreplace")
                    parts.append(_delimited(number, text.encode()))
                elif number in layout.names:
                    parts.append(data[previous:stop])
                self._pages.passed(stop)
            previous = stop
        parts.append(data[kept:previous])
        if lengths:
            mark = (start, end, *chain.from_iterable(lengths.items()))
            parts.append(_delimited(self._mark, b"".join(map(varint_bytes, mark))))
        return b"".join(parts)
