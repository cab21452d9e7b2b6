"""Turns TensorProtos into lazy constants, and keeps account of the external files they name."""

from __future__ import annotations

import struct
from functools import partial
from math import prod
from typing import Any

from tracer.formats.faults import UNREADABLE, Faults
from tracer.formats.limits import check_rank
from tracer.formats.weight_files import WeightFiles
from tracer.ir.constant import Absent, Constant, Payload
from tracer.ir.dtypes import ONNX_DTYPES, STRUCT_CODES, bit_width
from tracer.ir.errors import InputError
from tracer.wire.protobuf import Document, WireError

_EXTERNAL = 1
_LARGEST_DENSIFIED = 1 << 26

# Every other type is stored in int32_data.
_TYPED_FIELDS = {
    "float32": ("float_data", "f"),
    "complex64": ("float_data", "f"),
    "float64": ("double_data", "d"),
    "complex128": ("double_data", "d"),
    "int64": ("int64_data", "q"),
    "uint32": ("uint64_data", "I"),
    "uint64": ("uint64_data", "Q"),
}


class TensorReader:
    def __init__(self, document: Document, files: WeightFiles, faults: Faults) -> None:
        self._document, self._files, self._damage = document, files, faults
        # The type, shape and byte count, by type code and dims: layers repeat them.
        self._kinds: dict[tuple[int, ...], tuple[str, tuple[int, ...], int]] = {}

    def dense(self, tensor: Any) -> Constant:
        kind = (tensor.data_type, *tensor.dims[:])
        if (known := self._kinds.get(kind)) is None:
            dtype, shape = ONNX_DTYPES.get(kind[0]), _checked(kind[1:], tensor)
            if dtype is None:
                # A type newer than this table still has a shape.
                return Constant(f"onnx_type_{kind[0]}", shape, UNREADABLE)
            known = self._kinds[kind] = dtype, shape, Constant(dtype, shape, b"").byte_count
        dtype, shape, wanted = known
        is_external = tensor.data_location == _EXTERNAL
        payload = self._external(tensor, wanted) if is_external else tensor.raw_data
        constant = Constant(dtype, shape, payload or partial(self._stored, tensor, dtype))
        if not isinstance(payload, Absent) and len(payload) != wanted:
            self._check_length(tensor, constant, len(payload))
        return constant

    def _check_length(self, tensor: Any, constant: Constant, length: int) -> None:
        """Goes by the lengths of fields, so that no weight is decoded."""
        field, code = _TYPED_FIELDS.get(constant.dtype, ("int32_data", ""))
        if tensor.skimmed:
            lengths = self._document.skimmed_lengths(tensor)
            length = lengths.get("raw_data") or (code in ("f", "d") and lengths.get(field)) or 0
            if constant.dtype == "string":
                tensor = self._document.whole(tensor)
        found, wanted, unit = length, constant.byte_count, "bytes"
        if constant.dtype == "string":
            found, wanted, unit = len(tensor.string_data), constant.size, "strings"
        elif not length:
            width = struct.calcsize(code) if code else max(bit_width(constant.dtype) or 8, 8) // 8
            found, wanted, unit = len(getattr(tensor, field)), wanted // width, "numbers"
            if tensor.skimmed and code not in ("f", "d"):
                found = self._document.integer_count(tensor, field)
        if found != wanted:
            self._damage.wrong_length(tensor.name or "value", constant, found, wanted, unit)

    def sparse(self, tensor: Any) -> Constant:
        values, indices = self.dense(tensor.values), self.dense(tensor.indices)
        shape = _checked(tuple(tensor.dims), tensor.values)
        for part in (values, indices):
            if isinstance(part.payload, Absent):
                return Constant(values.dtype, shape, part.payload)
        return Constant(values.dtype, shape, partial(densified, values, indices, shape))

    def _external(self, tensor: Any, byte_count: int) -> memoryview | Absent:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        name = entries.get("location", "")
        try:
            start = int(entries.get("offset") or 0)
            end = start + (int(entries.get("length") or 0) or byte_count)
        except ValueError:
            start = end = -1
        if not name or not 0 <= start <= end:
            raise InputError(f"tensor {tensor.name!r} has no valid location, offset and length")
        data = self._files.reaching(name, end)
        return data if isinstance(data, Absent) else data[start:end]

    def _stored(self, tensor: Any, dtype: str) -> Payload:
        try:
            return self._document.payload(tensor, "raw_data") or _typed(
                self._document.whole(tensor), dtype
            )
        except (WireError, struct.error):
            return UNREADABLE


def _checked(shape: tuple[int, ...], tensor: Any) -> tuple[int, ...]:
    check_rank(shape)
    if shape and min(shape) < 0:
        raise InputError(f"tensor {tensor.name!r} has a negative dim: {list(shape)}")
    return shape


def _typed(tensor: Any, dtype: str) -> Payload:
    """The payload of a tensor that lists its elements in a typed field."""
    if dtype == "string":
        texts = [text.decode("utf-8", "backslashreplace") for text in tensor.string_data]
        return texts if len(texts) == prod(tensor.dims) else UNREADABLE
    if dtype in _TYPED_FIELDS:
        field, code = _TYPED_FIELDS[dtype]
        numbers = getattr(tensor, field)[:]
    else:
        # Narrow floats are stored as their bits, and 4- and 2-bit types as packed bytes.
        bits = max(bit_width(dtype) or 8, 8)
        code = STRUCT_CODES[f"uint{bits}"]
        numbers = [number & (1 << bits) - 1 for number in tensor.int32_data]
    return struct.pack(f"<{len(numbers)}{code}", *numbers)


def densified(values: Constant, indices: Constant, shape: tuple[int, ...]) -> Payload:
    size = prod(shape)
    if size > _LARGEST_DENSIFIED or indices.dtype != "int64":
        return UNREADABLE
    elements, places = values.elements(), indices.elements()
    if elements is None or places is None:
        return UNREADABLE
    if len(indices.shape) == 2 and shape:  # coordinates, and not positions in row-major order
        strides = [prod(shape[axis + 1 :]) for axis in range(len(shape))]
        places = tuple(
            sum(index * stride for index, stride in zip(places[row : row + len(shape)], strides))
            for row in range(0, len(places), len(shape))
        )
    dense: list[Any] = ["" if values.dtype == "string" else 0] * size
    for place, element in zip(places, elements):
        if not 0 <= place < size:
            return UNREADABLE
        dense[place] = element
    return dense
