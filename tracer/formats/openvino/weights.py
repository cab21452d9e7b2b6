"""The constants in the .bin beside an IR file. If that file is too short, none is read."""

from __future__ import annotations

import struct
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

from tracer.formats.limits import check_rank
from tracer.formats.openvino.document import integer
from tracer.formats.openvino.repeats import OWN
from tracer.formats.source import Source
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import bit_width
from tracer.ir.errors import InputError
from tracer.ir.graph import Notice


class StoredTensor(NamedTuple):
    """Where a tensor is in the .bin, and its type."""

    offset: int | None  # None: each layer of this kind has its own
    size: int  # the bytes that the file sets aside for it
    byte_count: int  # those that its elements take
    dtype: str
    shape: tuple[int, ...]


def stored_tensor(place: Element, dtype: str, shape: tuple[int, ...] | None) -> StoredTensor:
    """With no shape, it is a vector of all that the place holds."""
    offset = None if place.get("offset") == OWN else integer(place, "offset")
    if (size := integer(place, "size")) < 0:
        raise InputError(f"a constant has the size {size}")
    if shape is None:
        shape = (size * 8 // (bit_width(dtype) or 8),)
    check_rank(shape)
    if size < (byte_count := Constant(dtype, shape, b"").byte_count):
        raise InputError(f"{size:,} bytes are too few for {dtype} of shape {shape}")
    return StoredTensor(offset, size, byte_count, dtype, shape)


class OpenVinoWeights:
    """Makes the constants, and gives them their bytes once it knows how many the model needs."""

    def __init__(self) -> None:
        self.files: tuple[str, ...] = ()
        self.missing: tuple[str, ...] = ()
        self.notices: tuple[Notice, ...] = ()
        self._constants: dict[tuple[int, int, int, str, tuple[int, ...]], Constant] = {}

    def constant(self, tensor: StoredTensor, layer: Element) -> Constant:
        """Equal tensors are stored once. They share one object, which says so without the bytes."""
        offset, size, byte_count, dtype, shape = tensor
        if offset is None:
            offset = integer(layer, "offset")
        if offset < 0:
            raise InputError(f"a constant has the offset {offset}")
        made = Constant(dtype, shape, b"", dtype == "uint1")
        return self._constants.setdefault((offset, size, byte_count, dtype, shape), made)

    def load(self, source: Source) -> None:
        needed = max([key[0] + key[1] for key in self._constants], default=0)
        data = self._open(source, needed) if needed else memoryview(b"")
        for (offset, size, byte_count, dtype, shape), constant in self._constants.items():
            if 0 in shape:
                continue
            if isinstance(data, Absent):
                constant.payload = data
            elif dtype == "string":
                constant.payload = _strings(data[offset : offset + size], constant.size)
            else:
                constant.payload = data[offset : offset + byte_count]

    def _open(self, source: Source, needed: int) -> memoryview | Absent:
        name = source.namesake(".bin")
        self.files = (name,)
        data = source.beside(name)
        if not isinstance(data, str):
            if len(data) >= needed:
                return memoryview(data)
            data = f"has {len(data):,} bytes where the model needs {needed:,}"
        self.missing = self.files
        message = f"{name} {data}, so the values of the constants are unknown"
        self.notices = (Notice("missing-weights", "warning", message),)
        return Absent(name)


def blobs(layer: Element) -> list[Element]:
    """The tensors that a legacy layer holds itself. Early versions have no <blobs> around them."""
    holder = layer.find("blobs")
    if holder is not None:
        return list(holder)
    return [child for child in layer if child.tag in ("weights", "biases")]


def _strings(data: memoryview, count: int) -> list[bytes]:
    """Unpacks strings. A count and count + 1 offsets, all int32, come before the characters."""
    header = 4 * (count + 2)
    if len(data) < header:
        raise InputError(f"{len(data):,} bytes are too few for {count:,} strings")
    offsets = struct.unpack_from(f"<{count + 1}I", data, 4)
    if any(start > end for start, end in pairwise(offsets)):
        raise InputError("the offsets of a string constant are out of order")
    return [bytes(data[header + start : header + end]) for start, end in pairwise(offsets)]
