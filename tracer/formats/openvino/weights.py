"""The .bin beside an IR file. It is used whole or not at all."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from itertools import pairwise
from xml.etree.ElementTree import Element

from tracer.formats.limits import check_rank
from tracer.formats.openvino.document import integer
from tracer.formats.source import Source
from tracer.ir.constant import Absent, Constant
from tracer.ir.dtypes import bit_width
from tracer.ir.errors import InputError
from tracer.ir.graph import Notice


class OpenVinoWeights:
    def __init__(self, source: Source, net: Element) -> None:
        self.files: tuple[str, ...] = ()
        self.missing: tuple[str, ...] = ()
        self.notices: tuple[Notice, ...] = ()
        self._bytes: memoryview | Absent = memoryview(b"")
        self._made: dict[object, Constant] = {}
        if needed := max((_span(place)[1] for place in _places(net)), default=0):
            self._open(source, needed)

    def _open(self, source: Source, needed: int) -> None:
        name = source.namesake(".bin")
        self.files = (name,)
        data = source.beside(name)
        if not isinstance(data, str):
            if len(data) >= needed:
                self._bytes = memoryview(data)
                return
            data = f"has {len(data):,} bytes where the model needs {needed:,}"
        self._bytes, self.missing = Absent(name), self.files
        message = f"{name} {data}, so the values of the constants are unknown"
        self.notices = (Notice("missing-weights", "warning", message),)

    def constant(self, place: Element, dtype: str, shape: tuple[int, ...] | None) -> Constant:
        """The tensor at a place's offset. With no shape, a vector of all that the place holds.

        Equal tensors are stored once. They share one object, which says so even without the bytes.
        """
        key = (*_span(place), dtype, shape)
        if key not in self._made:
            self._made[key] = self._tensor(*key)
        return self._made[key]

    def _tensor(self, start: int, end: int, dtype: str, shape: tuple[int, ...] | None) -> Constant:
        if shape is None:
            shape = ((end - start) * 8 // (bit_width(dtype) or 8),)
        check_rank(shape)
        constant = Constant(dtype, shape, b"", high_first=dtype == "uint1")
        if end - start < constant.byte_count:
            raise InputError(f"{end - start:,} bytes are too few for {dtype} of shape {shape}")
        data = self._bytes
        if not constant.size:
            return constant
        if isinstance(data, Absent):
            constant.payload = data
        elif dtype == "string":
            constant.payload = _strings(data[start:end], constant.size)
        else:
            constant.payload = data[start : start + constant.byte_count]
        return constant


def blobs(layer: Element) -> list[Element]:
    """The tensors that a legacy layer holds itself. Early versions have no <blobs> around them."""
    holder = layer.find("blobs")
    if holder is not None:
        return list(holder)
    return [child for child in layer if child.tag in ("weights", "biases")]


def _places(net: Element) -> Iterator[Element]:
    for layer in net.iter("layer"):
        yield from blobs(layer)
        if layer.get("type") in ("Const", "Constant"):
            yield from (data for data in layer.findall("data") if "offset" in data.attrib)


def _span(place: Element) -> tuple[int, int]:
    offset, size = integer(place, "offset"), integer(place, "size")
    if offset < 0 or size < 0:
        raise InputError(f"a constant has the offset {offset} and the size {size}")
    return offset, offset + size


def _strings(data: memoryview, count: int) -> list[bytes]:
    """A count and count + 1 offsets, all int32, come before the characters."""
    header = 4 * (count + 2)
    if len(data) < header:
        raise InputError(f"{len(data):,} bytes are too few for {count:,} strings")
    offsets = struct.unpack_from(f"<{count + 1}I", data, 4)
    if any(start > end for start, end in pairwise(offsets)):
        raise InputError("the offsets of a string constant are out of order")
    return [bytes(data[header + start : header + end]) for start, end in pairwise(offsets)]
