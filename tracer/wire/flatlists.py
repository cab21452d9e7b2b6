"""The arithmetic that `FlatColumns` needs, on a list of numbers.

Most of the numbers are places in a file, where the place 0 stands for what is left out.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from operator import or_, sub
from typing import Any

from tracer.wire.flatbuffer import SCALARS


class ListColumn:
    __slots__ = ("items",)

    def __init__(self, items: Any) -> None:
        self.items = items

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, row: int) -> int:
        return int(self.items[row])

    def tolist(self) -> list[Any]:
        items: list[Any] = self.items
        return items

    def take(self, rows: Sequence[int]) -> ListColumn:
        return ListColumn([self.items[row] for row in rows])

    def lookup(self, table: list[int]) -> ListColumn:
        return ListColumn([table[index] for index in self.items])

    def distinct(self) -> tuple[list[int], ListColumn]:
        """A row for each different number, and for every row the index of its number among them."""
        examples = dict(zip(self.items, range(len(self))))
        indices = {number: index for index, number in enumerate(examples)}
        return list(examples.values()), ListColumn([indices[number] for number in self.items])

    def minus(self, other: ListColumn) -> ListColumn:
        return ListColumn(list(map(sub, self.items, other.items)))

    def moved(self, offsets: ListColumn) -> ListColumn:
        """Each place plus its offset. An offset of 0 leaves the place out."""
        return ListColumn([by and place + by for place, by in zip(self.items, offsets.items)])

    def after(self, size: int) -> ListColumn:
        return ListColumn([place and place + size for place in self.items])

    def count_set(self) -> int:
        return len(self) - int(self.items.count(0))

    def greatest(self) -> int:
        return int(max(self.items, default=0))

    def bits(self) -> int:
        """The bits that any place has, which show whether all are aligned."""
        return int(reduce(or_, self.items, 0))

    def read(self, data: memoryview, code: str, default: Any) -> ListColumn:
        """The number at each place. All places must lie within `data`."""
        unpack = SCALARS[code].unpack_from
        return ListColumn([unpack(data, place)[0] if place else default for place in self.items])
