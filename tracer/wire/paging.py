"""Passes over a mapped file without keeping it in memory."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Iterator

WINDOW = 1 << 21  # also the most that one page fault maps


class Pages:
    """Releases a mapped file's pages from memory as a reader moves on. They can still be read."""

    def __init__(self, data: bytes | mmap.mmap | memoryview, start: int = 0) -> None:
        self._mapping = data if isinstance(data, mmap.mmap) else None
        self._released = start - start % WINDOW

    def passed(self, position: int) -> None:
        """Call it when the reader is done with the bytes before `position`."""
        if position < self._released:  # the reader went back
            self._released = position - position % WINDOW
        elif position - self._released >= WINDOW and self._mapping is not None:
            start = max(self._released - WINDOW, 0)  # a later fault may have mapped these again
            self._released = position - position % WINDOW
            if sys.platform != "win32":  # which has no such call
                self._mapping.madvise(mmap.MADV_DONTNEED, start, self._released - start)

    def find(self, data: bytes | mmap.mmap, needle: bytes, start: int) -> int:
        """As `data.find`, a window at a time."""
        while start < len(data):
            found = data.find(needle, start, start + WINDOW + len(needle))
            if found >= 0:
                return found
            start += WINDOW
            self.passed(min(start, len(data)))
        return -1


def windows(data: bytes | mmap.mmap, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    """The bytes in pieces of 2 MB, each of which is released after use."""
    pages, end = Pages(data, start), len(data) if end is None else end
    for position in range(start, end, WINDOW):
        yield data[position : min(position + WINDOW, end)]
        pages.passed(position)


def count(data: bytes | mmap.mmap, byte: bytes, start: int, end: int) -> int:
    return sum(window.count(byte) for window in windows(data, start, end))


def line_at(data: bytes | mmap.mmap, position: int) -> int:
    return 1 + count(data, b"\n", 0, position)
