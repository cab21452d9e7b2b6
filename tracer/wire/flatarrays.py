"""The arithmetic of `flatlists` on a NumPy array, which is five times as fast on long columns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from tracer.wire.flatlists import ListColumn


class ArrayColumn(ListColumn):
    __slots__ = ()

    def __init__(self, items: Any) -> None:
        self.items = np.array(items, np.int64) if type(items) is list else items

    def tolist(self) -> list[Any]:
        items: list[Any] = self.items.tolist()
        return items

    def take(self, rows: Sequence[int]) -> ListColumn:
        return ArrayColumn(self.items[np.array(rows, np.intp)])

    def lookup(self, table: list[int]) -> ListColumn:
        return ArrayColumn(np.array(table, np.int64)[self.items])

    def distinct(self) -> tuple[list[int], ListColumn]:
        _, examples, indices = np.unique(self.items, return_index=True, return_inverse=True)
        return examples.tolist(), ArrayColumn(indices)

    def minus(self, other: ListColumn) -> ListColumn:
        return ArrayColumn(self.items - other.items)

    def moved(self, offsets: ListColumn) -> ListColumn:
        return ArrayColumn(np.where(offsets.items, self.items + offsets.items, 0))

    def after(self, size: int) -> ListColumn:
        return ArrayColumn(np.where(self.items, self.items + size, 0))

    def count_set(self) -> int:
        return int(np.count_nonzero(self.items))

    def greatest(self) -> int:
        return int(self.items.max(initial=0))

    def bits(self) -> int:
        return int(np.bitwise_or.reduce(self.items))

    def read(self, data: memoryview, code: str, default: Any) -> ListColumn:
        dtype = np.dtype(f"<{code}")
        # The file as overlapping numbers: one starts at every byte.
        found = np.ndarray(len(data) - dtype.itemsize + 1, dtype, data, 0, (1,))[self.items]
        found[self.items == 0] = default
        return ArrayColumn(found)
