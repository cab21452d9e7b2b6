"""Reads one field of many FlatBuffer tables at once.

A model has a table for every op and tensor. Asking each table for each field takes several calls
of Python functions, and a column takes none. The checks are those of `FlatTable`.
"""

from __future__ import annotations

import struct
import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import accumulate, chain, pairwise
from operator import add, or_, sub
from struct import Struct
from typing import Any, TypeVar

from tracer.wire.flatbuffer import (
    SCALARS,
    FlatBuffer,
    FlatTable,
    listed,
)

_Item = TypeVar("_Item")
_Kind = TypeVar("_Kind")


class FlatColumns:
    """Tables of one type, as rows. Each method gives a list with an item for each row.

    A table that is left out starts at 0, and reads as a table with no field set.
    """

    __slots__ = ("_buffer", "_layouts", "_starts", "_vtables")

    def __init__(
        self, buffer: FlatBuffer, starts: list[int], vtables: list[int] | None = None
    ) -> None:
        """A table's vtable says where its fields are. Most tables share theirs with many others."""
        self._buffer, self._starts = buffer, starts
        self._vtables = vtables or list(map(sub, starts, _scalars_at(buffer, starts, "i")))
        one_of_each = dict(zip(self._vtables, starts))
        self._layouts = {at: buffer.layout(one) if at else () for at, one in one_of_each.items()}

    @classmethod
    def of(cls, table: FlatTable, slot: int) -> FlatColumns:
        """The vector of tables in a slot."""
        return cls(table.buffer, table.targets(slot))

    def __len__(self) -> int:
        return len(self._starts)

    def row(self, index: int) -> FlatTable:
        """One table that is not left out, for what few tables have."""
        return FlatTable(self._buffer, self._starts[index])

    def select(self, indices: Sequence[int], what: str = "table") -> FlatColumns:
        """The rows at `indices`. `what` names a row, for the error if there is no such row."""
        for index in (min(indices), max(indices)) if indices else ():
            listed(self._starts, index, what)
        starts, vtables = self._starts, self._vtables
        return FlatColumns(
            self._buffer, [starts[at] for at in indices], [vtables[at] for at in indices]
        )

    def where(self, kept: Iterable[object]) -> FlatColumns:
        """The same rows, with the tables left out for which `kept` is false."""
        starts = [start if is_kept else 0 for start, is_kept in zip(self._starts, kept)]
        return self if starts == self._starts else FlatColumns(self._buffer, starts)

    def are_given(self) -> list[bool]:
        return list(map(bool, self._starts))

    def rows_with(self, slot: int) -> list[int]:
        """The indices of the rows in which a field is set."""
        return [index for index, place in enumerate(self._places(slot)) if place]

    def scalars(self, slot: int, code: str, default: Any = 0) -> list[Any]:
        places = self._places(slot)
        return _scalars_at(self._buffer, places, code, default) or [default] * len(self)

    def tables(self, slot: int) -> FlatColumns:
        """The one table that each row has in a slot."""
        places = self._places(slot)
        offsets = _scalars_at(self._buffer, places, "I")
        starts = [offset and place + offset for place, offset in zip(places, offsets)]
        return FlatColumns(self._buffer, starts or [0] * len(self))

    def nested(self, slot: int) -> tuple[FlatColumns, list[int]]:
        """The tables of all rows' vectors end to end, and how many each row has. See `grouped`."""
        starts, counts = self._targets(slot)
        return FlatColumns(self._buffer, starts), counts

    def numbers(self, slot: int, code: str) -> list[tuple[Any, ...]]:
        starts, counts = self._vectors(slot, SCALARS[code].size)
        self._buffer.charge(sum(counts))
        data, unpack = self._buffer.data, {n: Struct(f"<{n}{code}").unpack_from for n in {*counts}}
        return [unpack[n](data, start + 4) if n else () for start, n in zip(starts, counts)]

    def arrays(self, slot: int, code: str) -> list[Sequence[Any]]:
        """As `numbers`, but several numbers are an `array`, which needs no object for each."""
        if sys.byteorder != "little":
            return list(self.numbers(slot, code))
        data, unpack, size = self._buffer.data, SCALARS[code].unpack_from, SCALARS[code].size
        starts, counts = self._vectors(slot, size)
        self._buffer.charge(sum(counts))
        return [
            array(code, data[start + 4 : start + 4 + n * size].tobytes())
            if n > 1
            else (unpack(data, start + 4) if n else ())
            for start, n in zip(starts, counts)
        ]

    def blobs(self, slot: int) -> list[memoryview | None]:
        """None where there are no bytes."""
        data, vectors = self._buffer.data, zip(*self._vectors(slot, 1))
        return [data[start + 4 : start + 4 + n] if n else None for start, n in vectors]

    def texts(self, slot: int, errors: str = "replace") -> list[str]:
        return _texts_at(self._buffer, *self._vectors(slot, 1), errors)

    def nested_texts(self, slot: int) -> tuple[list[str], list[int]]:
        """As `nested`, for strings. Bytes that are no UTF-8 are escaped, so names stay apart."""
        buffer, (starts, counts) = self._buffer, self._targets(slot)
        return _texts_at(buffer, starts, _lengths_at(buffer, starts, 1), "backslashreplace"), counts

    def _places(self, slot: int) -> list[int]:
        """Where each row has a field, or 0. The list is empty if no row has it."""
        by_vtable = {at: one[slot] if slot < len(one) else 0 for at, one in self._layouts.items()}
        if not any(by_vtable.values()):
            return []
        if len(distinct := set(by_vtable.values())) == 1:
            offset = distinct.pop()
            return [start + offset for start in self._starts]
        offsets = map(by_vtable.__getitem__, self._vtables)
        return [offset and start + offset for start, offset in zip(self._starts, offsets)]

    def _vectors(self, slot: int, width: int) -> tuple[list[int], list[int]]:
        """Where each row's vector starts, and how many elements it has. Its length comes first."""
        buffer, places = self._buffer, self._places(slot)
        if not places:
            return [0] * len(self), [0] * len(self)
        offsets = _scalars_at(buffer, places, "I")
        if offsets.count(0) > places.count(0):  # a field that points at itself
            buffer.flaw = next(place for place, by in zip(places, offsets) if place and not by)
        starts = list(map(add, places, offsets))
        return starts, _lengths_at(buffer, starts, width)

    def _targets(self, slot: int) -> tuple[list[int], list[int]]:
        """What all rows' vectors of offsets point at, and how many offsets each row has."""
        buffer, (starts, counts) = self._buffer, self._vectors(slot, 4)
        buffer.charge(4 * sum(counts))
        each = [range(start + 4, start + 4 + 4 * n, 4) for start, n in zip(starts, counts) if n]
        places = list(chain.from_iterable(each))
        return list(map(add, places, _scalars_at(buffer, places, "I"))), counts


def by_kind(
    tables: FlatColumns,
    kinds: Sequence[_Kind],
    read: Callable[[_Kind, FlatColumns], Iterable[_Item]],
) -> list[_Item]:
    """An item for each row, where the row's kind says how to read it, as in a union.

    `read` is called once for each kind, with all the rows of that kind.
    """
    rows = defaultdict[_Kind, list[int]](list)
    for row, kind in enumerate(kinds):
        rows[kind].append(row)
    items = {kind: iter(read(kind, tables.select(some))) for kind, some in rows.items()}
    return [next(items[kind]) for kind in kinds]


def grouped(items: list[_Item], counts: Iterable[int]) -> list[list[_Item]]:
    """Cuts a column of nested tables into a list for each outer row."""
    return [items[start:end] for start, end in pairwise(accumulate(counts, initial=0))]


def _scalars_at(buffer: FlatBuffer, places: list[int], code: str, default: Any = 0) -> list[Any]:
    """The place 0 gives the default."""
    data, unpack, size = buffer.data, SCALARS[code].unpack_from, SCALARS[code].size
    if size > 1 and reduce(or_, places, 0) % size:
        buffer.flaw = next(place for place in places if place % size)
    try:
        return [unpack(data, place)[0] if place else default for place in places]
    except struct.error:
        buffer.check(max(places), size)
        raise


def _lengths_at(buffer: FlatBuffer, starts: list[int], width: int) -> list[int]:
    """The lengths of the vectors at `starts`, all of which must end within the file."""
    counts = _scalars_at(buffer, starts, "I")
    if starts and max(starts) + 4 + width * max(counts) > len(buffer.data):
        ends = [start + width * count for start, count in zip(starts, counts)]
        last = ends.index(max(ends))
        buffer.check(starts[last] + 4, width * counts[last])
    return counts


def _texts_at(buffer: FlatBuffer, starts: list[int], lengths: list[int], errors: str) -> list[str]:
    data, size = buffer.data, len(buffer.data)
    buffer.charge(sum(lengths))
    ends = [start and start + 4 + length for start, length in zip(starts, lengths)]
    if unended := [end for end in ends if end and (end == size or data[end])]:
        buffer.flaw = unended[0]  # a string must be followed by a 0
    return [str(data[at + 4 : end], "utf-8", errors) if at else "" for at, end in zip(starts, ends)]
