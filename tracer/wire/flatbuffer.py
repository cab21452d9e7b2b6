"""Reads FlatBuffers in place, one table at a time, and checks every offset.

A field is asked for by its *slot*: its position in the schema's table. `flatcolumns` reads a field
of many tables at once.
"""

from __future__ import annotations

import mmap
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from operator import add
from typing import Any, TypeVar

_Item = TypeVar("_Item")

SCALARS = {code: struct.Struct("<" + code) for code in "?bBhHiIqQfd"}
_OFFSET = SCALARS["I"].unpack_from
_BACK_OFFSET = SCALARS["i"].unpack_from

# Many tables may point at one vector, so a small file can stand for a vast amount of data. We copy
# out at most this many times the file's size. Real files need less than their own size.
_MOST_COPIES = 8


class FlatBufferError(ValueError):
    """The bytes are not a whole, sound FlatBuffer or FlexBuffer."""

    needed = 0  # the length at which the bytes would have been enough, if they ran out


def slots(tables: Mapping[str, str]) -> dict[str, int]:
    """The slot of each "Table.field", given each table's fields in order. A union has two slots."""
    return {
        f"{table}.{field}": slot
        for table, fields in tables.items()
        for slot, field in enumerate(fields.split())
    }


def checked_item(items: Sequence[_Item], index: int, what: str) -> _Item:
    """The item at an index that the file gives. `what` names an item, for the error."""
    if not 0 <= index < len(items):
        raise FlatBufferError(f"it refers to {what} {index}, and has {len(items)}")
    return items[index]


class FlatBuffer:
    """The bytes of one FlatBuffer, and what reading has found out about them."""

    __slots__ = ("_copy_budget", "_layouts", "data", "flaw")

    def __init__(self, data: bytes | memoryview | mmap.mmap) -> None:
        self.data = memoryview(data)
        # A byte with damage that we can read past but that the official verifier refuses, or 0.
        self.flaw = 0
        self._layouts: dict[int, tuple[int, ...]] = {}
        self._copy_budget = _MOST_COPIES * len(data) + (1 << 20)

    def root(self) -> FlatTable:
        return FlatTable(self, _OFFSET(self.span(0, 4))[0])

    def span(self, start: int, size: int) -> memoryview:
        self.check(start, size)
        return self.data[start : start + size]

    def check(self, start: int, size: int) -> None:
        if start < 0 or start + size > len(self.data):
            error = FlatBufferError(
                f"it refers to bytes {start:,} to {start + size:,}, and has {len(self.data):,}"
            )
            error.needed = start + size if start >= 0 else 0
            raise error

    def check_scalar(self, start: int, size: int) -> None:
        """A number must lie within the file, and should start at a multiple of its size."""
        self.check(start, size)
        if start % size:
            self.flaw = start

    def charge(self, count: int) -> None:
        """Takes elements that are about to be copied out from the budget for that."""
        self._copy_budget -= count
        if self._copy_budget < 0:
            raise FlatBufferError("its tables refer to the same bytes over and over")

    def layout(self, table: int) -> tuple[int, ...]:
        """Each slot's offset within a table, 0 where the field is left out."""
        if table % 4 or table + 4 > len(self.data):
            self.check_scalar(table, 4)
        start = table - _BACK_OFFSET(self.data, table)[0]
        layout = self._layouts.get(start)
        if layout is None:
            size = SCALARS["H"].unpack_from(self.span(start, 4))[0]
            count = max(size - 4, 0) // 2
            if start % 2 or size % 2:
                self.flaw = start
            self.charge(count)
            layout = struct.unpack(f"<{count}H", self.span(start + 4, 2 * count))
            self._layouts[start] = layout
        return layout


class FlatTable:
    """One table. Type codes are those of `struct`, and a vector that is left out is empty."""

    __slots__ = ("_layout", "buffer", "start")

    def __init__(self, buffer: FlatBuffer, start: int) -> None:
        self.buffer = buffer
        self.start = start
        self._layout = buffer.layout(start)

    def has(self, slot: int) -> bool:
        return slot < len(self._layout) and self._layout[slot] != 0

    def has_more_than(self, count: int) -> bool:
        """Whether a field is set past the first `count` slots."""
        return any(self._layout[count:])

    def scalar(self, slot: int, code: str, default: Any = 0) -> Any:
        layout = self._layout
        if slot >= len(layout) or not layout[slot]:
            return default
        form, start = SCALARS[code], self.start + layout[slot]
        buffer = self.buffer
        if start % form.size or start + form.size > len(buffer.data):
            buffer.check_scalar(start, form.size)
        return form.unpack_from(buffer.data, start)[0]

    def table(self, slot: int) -> FlatTable | None:
        start = self.target(slot)
        return FlatTable(self.buffer, start) if start else None

    def tables(self, slot: int) -> list[FlatTable]:
        return [FlatTable(self.buffer, start) for start in self.targets(slot)]

    def targets(self, slot: int) -> list[int]:
        """Where each table or string of a vector starts."""
        start, count = self._vector(slot, 4)
        self.buffer.charge(4 * count)
        offsets = struct.unpack_from(f"<{count}I", self.buffer.data, start)
        return list(map(add, range(start, start + 4 * count, 4), offsets))

    def readable_tables(self, slot: int) -> Iterator[FlatTable]:
        """The tables of a vector that a truncated file still holds."""
        with suppress(FlatBufferError):
            start, count = self._vector(slot, 4)
            for place in range(start, start + 4 * count, 4):
                with suppress(FlatBufferError):
                    yield FlatTable(self.buffer, place + _OFFSET(self.buffer.data, place)[0])

    def target(self, slot: int) -> int:
        """Where the table or the vector in a slot starts; 0 if it is left out."""
        offset: int | None = self.scalar(slot, "I", None)
        if offset is None:
            return 0
        place = self.start + self._layout[slot]
        if not offset:  # it points at itself
            self.buffer.flaw = place
        return offset and place + offset

    def numbers(self, slot: int, code: str) -> tuple[Any, ...]:
        start, count = self._vector(slot, SCALARS[code].size)
        if not count:
            return ()
        self.buffer.charge(count)
        return struct.unpack_from(f"<{count}{code}", self.buffer.data, start)

    def blob(self, slot: int, width: int = 1) -> memoryview:
        """The bytes of a vector whose elements are `width` bytes wide. They are not copied."""
        start, count = self._vector(slot, width)
        return self.buffer.data[start : start + count * width]

    def text(self, slot: int, errors: str = "replace") -> str:
        start, count = self._vector(slot, 1)
        buffer, end = self.buffer, start + count
        buffer.charge(count)
        if start and (end == len(buffer.data) or buffer.data[end]):
            buffer.flaw = end
        return str(buffer.data[start:end], "utf-8", errors)

    def texts(self, slot: int) -> list[str]:
        """A vector of strings. Bytes that are not UTF-8 are escaped, so that names stay apart."""
        buffer, found = self.buffer, []
        for place in self.targets(slot):
            size = _OFFSET(buffer.span(place, 4))[0]
            buffer.charge(size)
            found.append(str(buffer.span(place + 4, size), "utf-8", "backslashreplace"))
        return found

    def _vector(self, slot: int, width: int) -> tuple[int, int]:
        buffer, start = self.buffer, self.target(slot)
        if not start:
            return 0, 0
        buffer.check_scalar(start, 4)
        count: int = _OFFSET(buffer.data, start)[0]
        if start + 4 + count * width > len(buffer.data):
            buffer.check(start + 4, count * width)
        return start + 4, count
