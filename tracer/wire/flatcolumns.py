"""Reads one field of many FlatBuffer tables at once.

A model has a table for every op and tensor. Asking each table for each field takes several calls
of Python functions, and a column takes none. The checks are those of `FlatTable`.
"""

from __future__ import annotations

import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import accumulate, chain, compress, pairwise
from struct import Struct
from typing import Any, TypeVar

from tracer.wire.flatbuffer import SCALARS, FlatBuffer, FlatTable, checked_item
from tracer.wire.flatlists import ListColumn

_Item = TypeVar("_Item")
_Kind = TypeVar("_Kind")

# Importing NumPy takes as long as a whole small trace. These are the lengths of column from which
# it saves more than its import costs, and more than its calls cost.
_WORTH_IMPORTING, _WORTH_CALLING = 30_000, 200


class FlatColumns:
    """Tables of one type, as rows. Each method gives a list with an item for each row.

    A table that is left out starts at 0, and reads as a table with no field set.
    """

    __slots__ = ("_buffer", "_layouts", "_starts", "_which")

    def __init__(self, buffer: FlatBuffer, starts: ListColumn) -> None:
        self._buffer, self._starts = buffer, starts
        # A vtable says where a table's fields are. Most tables share theirs with many others.
        vtables = starts.minus(_numbers_at(buffer, starts, "i"))
        examples, self._which = vtables.distinct()
        self._layouts = [buffer.layout(starts[row]) if vtables[row] else () for row in examples]

    @classmethod
    def of(cls, table: FlatTable, slot: int) -> FlatColumns:
        """The vector of tables in a slot."""
        return cls.one(table).nested(slot)[0]

    @classmethod
    def one(cls, table: FlatTable) -> FlatColumns:
        return cls(table.buffer, _column([table.start]))

    def __len__(self) -> int:
        return len(self._starts)

    def row(self, index: int) -> FlatTable:
        """One table that is not left out, to read a field that few tables have."""
        return FlatTable(self._buffer, self._starts[index])

    def select(self, indices: Sequence[int], what: str = "table") -> FlatColumns:
        """The rows at `indices`. `what` names a row, for the error if there is no such row."""
        for index in (min(indices), max(indices)) if indices else ():
            checked_item(range(len(self)), index, what)
        taken = self._starts.take(indices)
        return FlatColumns(
            self._buffer, taken if len(taken) >= _WORTH_CALLING else _column(taken.tolist())
        )

    def where(self, kept: Sequence[bool]) -> FlatColumns:
        """The same rows, with the tables left out for which `kept` is false."""
        if all(kept):
            return self
        starts = [start * is_kept for start, is_kept in zip(self._starts.tolist(), kept)]
        return FlatColumns(self._buffer, _column(starts))

    def are_given(self) -> list[bool]:
        return list(map(bool, self._starts.tolist()))

    def rows_with(self, slot: int) -> list[int]:
        """The indices of the rows in which a field is set."""
        places = self._places(slot)
        return list(compress(range(len(self)), places.tolist())) if places else []

    def scalars(self, slot: int, code: str, default: Any = 0) -> list[Any]:
        if not (places := self._places(slot)):
            return [default] * len(self)
        return _numbers_at(self._buffer, places, code, default).tolist()

    def tables(self, slot: int) -> FlatColumns:
        """The one table that each row has in a slot."""
        return FlatColumns(self._buffer, self._targets(slot))

    def nested(self, slot: int) -> tuple[FlatColumns, list[int]]:
        """The tables of all rows' vectors end to end, and how many each row has. See `grouped`."""
        starts, counts = self._items(slot)
        return FlatColumns(self._buffer, starts), counts

    def numbers(self, slot: int, code: str) -> list[tuple[Any, ...]]:
        starts, counts = _vectors_at(self._buffer, self._targets(slot), SCALARS[code].size)
        self._buffer.charge(sum(counts))
        data, unpack = self._buffer.data, {n: Struct(f"<{n}{code}").unpack_from for n in {*counts}}
        return [unpack[n](data, start) if n else () for start, n in zip(starts, counts)]

    def shared_numbers(self, slot: int, code: str) -> list[tuple[Any, ...]]:
        """As `numbers`, for long vectors that mostly repeat. Equal ones are decoded once."""
        data, size = self._buffer.data, SCALARS[code].size
        starts, counts = _vectors_at(self._buffer, self._targets(slot), size)
        self._buffer.charge(sum(counts))
        decoded = cache(lambda raw: Struct(f"<{len(raw) // size}{code}").unpack(raw))
        each = zip(starts, counts)
        return [decoded(data[start : start + n * size].tobytes()) if n else () for start, n in each]

    def arrays(self, slot: int, code: str) -> list[Sequence[Any]]:
        """As `numbers`, but several numbers are an `array`, which needs no object for each."""
        if sys.byteorder != "little":
            return list(self.numbers(slot, code))
        data, unpack, size = self._buffer.data, SCALARS[code].unpack_from, SCALARS[code].size
        starts, counts = _vectors_at(self._buffer, self._targets(slot), size)
        self._buffer.charge(sum(counts))
        return [
            array(code, data[start : start + n * size].tobytes())
            if n > 1
            else (unpack(data, start) if n else ())
            for start, n in zip(starts, counts)
        ]

    def blobs(self, slot: int) -> list[memoryview | None]:
        """Vectors of bytes, which are not copied. None where there are no bytes."""
        data, vectors = self._buffer.data, _vectors_at(self._buffer, self._targets(slot), 1)
        return [data[start : start + n] if n else None for start, n in zip(*vectors)]

    def texts(self, slot: int, errors: str = "replace") -> list[str]:
        return _texts_at(self._buffer, self._targets(slot), errors)

    def nested_texts(self, slot: int) -> tuple[list[str], list[int]]:
        """As `nested`, for strings. Bytes that are not UTF-8 are escaped, so names differ."""
        starts, counts = self._items(slot)
        return _texts_at(self._buffer, starts, "backslashreplace"), counts

    def check(self, slot: int, kind: str) -> None:
        """Checks a field that is not read. `kind` is a type code, or "[code]" for a vector."""
        if (places := self._places(slot)) and kind in SCALARS:
            _numbers_at(self._buffer, places, kind)
        elif places:
            _vectors_at(self._buffer, _followed(self._buffer, places), SCALARS[kind[1]].size)

    def _places(self, slot: int) -> ListColumn | None:
        """Where each row has a field, or 0. None if no row has it."""
        offsets = [layout[slot] if slot < len(layout) else 0 for layout in self._layouts]
        return self._starts.moved(self._which.lookup(offsets)) if any(offsets) else None

    def _targets(self, slot: int) -> ListColumn:
        """Where each row's table or vector in a slot starts, or 0."""
        places = self._places(slot)
        return _followed(self._buffer, places) if places else self._starts.minus(self._starts)

    def _items(self, slot: int) -> tuple[ListColumn, list[int]]:
        """Where the tables or strings of all rows' vectors start, and how many each row has."""
        starts, counts = _vectors_at(self._buffer, self._targets(slot), 4)
        self._buffer.charge(4 * sum(counts))
        each = [range(start, start + 4 * n, 4) for start, n in zip(starts, counts) if n]
        return _followed(self._buffer, _column(list(chain.from_iterable(each)))), counts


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


def _column(places: list[int]) -> ListColumn:
    if len(places) < (_WORTH_CALLING if "numpy" in sys.modules else _WORTH_IMPORTING):
        return ListColumn(places)
    from tracer.wire.flatarrays import ArrayColumn

    return ArrayColumn(places)


def _numbers_at(buffer: FlatBuffer, places: ListColumn, code: str, default: Any = 0) -> ListColumn:
    """The number at each place. The place 0 gives the default."""
    size = SCALARS[code].size
    if places.bits() % size or places.greatest() + size > len(buffer.data):
        for place in places.tolist():
            buffer.check_scalar(place, size)
    return places.read(buffer.data, code, default)


def _followed(buffer: FlatBuffer, places: ListColumn) -> ListColumn:
    """Where the offset at each place points."""
    offsets = _numbers_at(buffer, places, "I")
    if offsets.count_set() < places.count_set():
        pairs = zip(places.tolist(), offsets.tolist())
        buffer.flaw = next(place for place, offset in pairs if place and not offset)
    return places.moved(offsets)


def _vectors_at(buffer: FlatBuffer, places: ListColumn, width: int) -> tuple[list[int], list[int]]:
    """Where the elements of each vector start, and how many it has. Its length comes first."""
    if not places.count_set():
        return [0] * len(places), [0] * len(places)
    lengths = _numbers_at(buffer, places, "I")
    starts, counts = places.after(4).tolist(), lengths.tolist()
    if places.greatest() + 4 + width * lengths.greatest() > len(buffer.data):
        ends = [start + width * count for start, count in zip(starts, counts)]
        last = ends.index(max(ends))
        buffer.check(starts[last], width * counts[last])
    return starts, counts


def _texts_at(buffer: FlatBuffer, places: ListColumn, errors: str) -> list[str]:
    data, size, (starts, lengths) = buffer.data, len(buffer.data), _vectors_at(buffer, places, 1)
    buffer.charge(sum(lengths))
    texts = []
    for start, length in zip(starts, lengths):
        texts.append(str(data[start : (end := start + length)], "utf-8", errors) if start else "")
        if start and (end == size or data[end]):  # a string must be followed by a 0
            buffer.flaw = end
    return texts
