"""TensorProto and TensorShapeProto as constants and shapes."""

from __future__ import annotations

import struct
from functools import partial
from typing import Any

from tracer.formats.limits import check_rank
from tracer.formats.tensorflow.schema import DTYPES
from tracer.ir.constant import Absent, Constant, Payload
from tracer.ir.dtypes import STRUCT_CODES, bit_width
from tracer.ir.errors import InputError
from tracer.wire.protobuf import Document, WireError
from tracer.wire.protobuf_skim import varint

_ELEMENT_FIELDS = {
    "float32": "float_val",
    "float64": "double_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "bool": "bool_val",
}
_FIXED_WIDTHS = {"float_val": 4, "double_val": 8}  # in bytes; the other numbers are varints


def shape_of(message: Any) -> tuple[int | None, ...] | None:
    if message.unknown_rank:
        return None
    return tuple(None if (size := dim.size) < 0 else size for dim in message.dim)


def constant_of(document: Document, tensor: Any, elided: Absent | None = None) -> Constant:
    """A tensor as a constant. With no elements it is all zeros, or absent if `elided` is given."""
    dtype = DTYPES.get(tensor.dtype, "variant")
    shape = tuple([dim.size for dim in tensor.tensor_shape.dim[:]])
    check_rank(shape)
    if shape and min(shape) < 0:
        raise InputError(f"a constant has the shape {shape}, with a negative size")
    constant = Constant(dtype, shape, b"")
    if dtype in ("variant", "resource"):
        constant.payload = Absent(f"a {dtype} constant")
    elif elided and constant.size and not any(field.number > 2 for field, _ in tensor.ListFields()):
        constant.payload = elided
    elif tensor.tensor_content.startswith(b"<stripped "):  # as TensorBoard's notebooks write them
        constant.payload = Absent("the stripped constants")
    else:
        constant.payload = partial(_payload, document, tensor, dtype, constant.size)
    return constant


def length_fault(
    document: Document, tensor: Any, constant: Constant
) -> tuple[int, int, str] | None:
    """The length found, the length needed and their unit, if they differ. A list may be short."""
    if isinstance(constant.payload, Absent) or not (wanted := constant.byte_count):
        return None
    lengths = document.skimmed_lengths(tensor) if tensor.skimmed else {}
    if length := len(tensor.tensor_content) or lengths.get("tensor_content"):
        is_packed = (bit_width(constant.dtype) or 0) < 8  # or not: writers differ
        fits = length == wanted or (is_packed and length == constant.size)
        return None if fits else (length, wanted, "bytes")
    field = _ELEMENT_FIELDS.get(constant.dtype, "int_val")
    if field in _FIXED_WIDTHS:
        count = len(getattr(tensor, field)) + lengths.get(field, 0) // _FIXED_WIDTHS[field]
    else:
        count = document.integer_count(tensor, field)
    return (count, constant.size, "numbers") if count > constant.size else None


def _payload(document: Document, tensor: Any, dtype: str, size: int) -> Payload:
    try:
        content = document.payload(tensor, "tensor_content")
        if not content:
            return _listed(document.whole(tensor), dtype)
        return split_strings(content, size) if dtype == "string" else content
    except WireError as error:
        raise InputError(f"a constant in the file {error}") from None


def _listed(tensor: Any, dtype: str) -> Payload:
    """The elements of a tensor that has them in a typed field, and not in `tensor_content`."""
    if dtype == "string":
        return list(tensor.string_val) or [b""]
    if dtype in ("complex64", "complex128"):
        parts = list(tensor.scomplex_val or tensor.dcomplex_val)
        return [complex(*pair) for pair in zip(parts[::2], parts[1::2])]
    if dtype in ("float16", "bfloat16"):  # listed as their bits; bfloat16 is float32's upper half
        stored, code, shift = ("H", "e", 0) if dtype == "float16" else ("I", "f", 16)
        bits = [(half & 0xFFFF) << shift for half in tensor.half_val]
        return struct.unpack(f"<{len(bits)}{code}", struct.pack(f"<{len(bits)}{stored}", *bits))
    if dtype.startswith("float") and dtype not in STRUCT_CODES:
        return bytes(tensor.float8_val)
    return list(getattr(tensor, _ELEMENT_FIELDS.get(dtype, "int_val")))


def split_strings(content: bytes | memoryview, count: int, gap: int = 0) -> list[bytes]:
    """Decodes a string tensor: all lengths, `gap` other bytes, the strings. Raises WireError."""
    lengths, position = [], 0
    for _ in range(count):
        length, position = varint(content, position)
        lengths.append(length)
    strings, position = [], position + gap
    for length in lengths:
        strings.append(bytes(content[position : position + length]))
        position += length
    return strings
