"""The weight files of an ML Program, in which a 64-byte header stands before each tensor."""

from __future__ import annotations

import mmap
import struct

from tracer.formats.weight_files import WeightFiles
from tracer.ir.constant import Absent
from tracer.wire.paging import Pages

_HEADER = struct.Struct("<IIQQ40x")  # sentinel, type, size in bytes, where the data starts
_SENTINEL = 0xDEADBEEF


class Blobs:
    """The weight files of an ML Program, in which a 64-byte header stands before each tensor."""

    def __init__(self, files: WeightFiles) -> None:
        self._files = files
        self._pages: dict[str, Pages] = {}

    def stored(self, path: str, offset: int) -> memoryview | Absent:
        """The bytes that the header at `offset` describes."""
        name = path.removeprefix("@model_path/")
        data = self._files.reaching(name, offset + _HEADER.size)
        if isinstance(data, Absent):
            return data
        sentinel, _, size, start = _HEADER.unpack_from(data, offset)
        if isinstance(data.obj, mmap.mmap):  # touching a header maps the weights around it
            self._pages.setdefault(name, Pages(data.obj)).passed(offset)
        if sentinel != _SENTINEL:
            self._files.faults[name] = "is damaged, or is another model's"
            return Absent(name)
        data = self._files.reaching(name, start + size)
        return data if isinstance(data, Absent) else data[start : start + size]
