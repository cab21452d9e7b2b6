"""The shards of one weight group as a single run of bytes, with holes where shards are unusable."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from tracer.formats.source import Source

_USUAL_SIZE = 4 << 20  # the converter's default


class Shards:
    """One weight group's shards as a single run of bytes, with holes where a shard is unusable."""

    def __init__(self, source: Source, paths: Sequence[str], total: int | None) -> None:
        """`total` is the number of bytes that the manifest implies, where it implies one."""
        self._paths = list(paths) or ["the shards that the manifest does not name"]
        found = [source.beside(path) for path in self._paths]
        self.faults = {path: why for path, why in zip(paths, found) if isinstance(why, str)}
        self._data = [memoryview(b"" if isinstance(data, str) else data) for data in found]
        sizes = [len(data) for data in self._data]
        if self.faults or sum(sizes) < (total or 0):
            sizes = self._intended_sizes(sizes, total)
        self._starts = [0, *accumulate(sizes)][:-1]

    def _intended_sizes(self, sizes: list[int], total: int | None) -> list[int]:
        """The size that each shard should have, which places the weights after a missing one.

        The converter gives all shards but the last the same size.
        """
        before_last = len(sizes) - 1
        size = max(sizes[:-1], default=0)
        if total is not None and before_last:
            if size * len(sizes) < total:  # no whole shard shows the size
                size, uneven = divmod(total - sizes[-1], before_last)
                if uneven or not 0 < sizes[-1] <= size:
                    size = max(_USUAL_SIZE, total // before_last)
                    self._discard(before_last, "is truncated")
        elif before_last and not size:
            size = _USUAL_SIZE
            self._data[-1] = memoryview(b"")  # nothing tells where it starts
        rest = (total or 0) - size * before_last
        for path, found, wanted in zip(self._paths, sizes, [size] * before_last + [rest]):
            if found < wanted:
                self.faults.setdefault(path, "is truncated")
        return [size] * len(sizes)

    def _discard(self, index: int, fault: str) -> None:
        self._data[index] = memoryview(b"")
        self.faults.setdefault(self._paths[index], fault)

    @property
    def first_fault(self) -> str:
        return next(iter(self.faults), self._paths[-1])

    def lacking(self, offset: int, count: int) -> str | None:
        """The first shard that should hold some of these bytes and does not."""
        for index, _, end in self._pieces(offset, count):
            if end > len(self._data[index]):
                if not self.faults:
                    self.faults[self._paths[index]] = "is truncated"
                return self._paths[index]
        return None

    def read(self, offset: int, count: int) -> bytes | memoryview:
        pieces = [self._data[i][start:end] for i, start, end in self._pieces(offset, count)]
        return pieces[0] if len(pieces) == 1 else b"".join(pieces)

    def _pieces(self, offset: int, count: int) -> list[tuple[int, int, int]]:
        pieces, starts, stop = [], self._starts, offset + count
        while offset < stop:
            index = bisect_right(starts, offset) - 1
            end = min(stop, starts[index + 1]) if index + 1 < len(starts) else stop
            pieces.append((index, offset - starts[index], end - starts[index]))
            offset = end
        return pieces
