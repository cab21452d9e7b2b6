"""Turns MLIR's types and dense attributes into the IR's types and constants."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache, partial
from math import prod

from tracer.formats.limits import check_rank
from tracer.ir.constant import Absent, Constant, Payload, Quantization
from tracer.ir.dtypes import bit_width
from tracer.ir.errors import InputError
from tracer.ir.types import Declared, DeclaredDim, Interval
from tracer.wire.mlir.elements import decode_bytes, decode_dense
from tracer.wire.mlir.syntax import Dense, TextSpan, Type

EAGER_LENGTH = 200  # characters; anything longer is a weight, and is decoded on demand
ELIDED = Absent("the elided constants")
_ALIGNMENT_BYTES = 4  # they come first in a resource

_DTYPES = {
    "i1": "bool",
    "index": "int64",
    "bf16": "bfloat16",
    "tf32": "float32",
    "complex<f32>": "complex64",
    "complex<f64>": "complex128",
    "tuple": "tuple",
    "!shape.size": "int64",
    "!shape.shape": "int64",
    "!shape.witness": "bool",
}
_NUMERIC = re.compile(r"(s?i|ui|f)(\d{1,8})(E\w+)?")
_FAMILIES = {"i": "int", "si": "int", "ui": "uint", "f": "float"}
_HANDLES = {
    "ptr": "resource",
    "token": "token",
    "future": "tuple",
    "async_bundle": "tuple",
    "string": "string",
}


@lru_cache(64)
def dtype_of(element: str) -> str | None:
    if element in _DTYPES:
        return _DTYPES[element]
    if found := _NUMERIC.fullmatch(element):
        return _FAMILIES[found[1]] + found[2] + (f"_{found[3].lower()}" if found[3] else "")
    return _HANDLES.get(element.rpartition(".")[2])


def declared(kind: Type) -> Declared:
    dtype = dtype_of(kind.element)
    if dtype == "tuple":
        return Declared(dtype, None, tuple(map(declared, kind.members)))
    if dtype == "resource":
        return Declared(dtype, ())
    if kind.element == "!shape.shape":
        return Declared(dtype, (None,))
    shape: tuple[DeclaredDim, ...] | None = kind.shape
    if kind.shape and len(kind.bounds) == len(kind.shape):
        shape = tuple(
            Interval(0, bound) if size is None and bound is not None else size
            for size, bound in zip(kind.shape, kind.bounds)
        )
    return Declared(dtype, shape)


def quantization(kind: Type) -> Quantization | None:
    found = kind.quantized
    return None if found is None else Quantization(found.scales, found.zero_points, found.axis)


def constant(dense: Dense, resources: Mapping[str, TextSpan]) -> Constant:
    kind, body = dense.type, dense.body
    shape = tuple(size for size in kind.shape or () if size is not None)
    if shape != kind.shape:
        raise InputError("a constant's type must have a static shape")
    check_rank(shape)
    dtype, count = dtype_of(kind.element) or "string", prod(shape)
    short = body.read().strip() if body.end - body.start <= EAGER_LENGTH else None
    if dense.kind == "dense_resource" and short != "__elided__":
        blob = resources.get((short or "").strip('"'))
        if blob is None:
            return Constant(dtype, shape, Absent("the module's missing resources"))
        return Constant(dtype, shape, partial(_resource, blob, kind.element, count))
    if dense.kind == "sparse":
        return Constant(dtype, shape, Absent("the sparse constants"))
    if dense.kind != "dense" or (short is not None and ("..." in short or "elided" in short)):
        return Constant(dtype, shape, ELIDED)
    load = partial(_inline, body, kind.element, count)
    return Constant(dtype, shape, load if short is None else load())


def length_fault(
    dense: Dense, made: Constant, resources: Mapping[str, TextSpan]
) -> tuple[int, int, str] | None:
    """For a constant of the wrong length: what it holds, what it should hold, and the unit."""
    body, bits = dense.body, bit_width(made.dtype) or 0
    if isinstance(made.payload, Absent) or not bits:
        return None
    length = _hexadecimal_length(dense, resources)
    if length is None:
        is_lazy = callable(made.payload)  # a short list was counted as it was decoded
        listed = body.count(",") + 1 if is_lazy else 1
        listed //= 2 if made.dtype.startswith("complex") else 1
        return None if listed <= 1 or listed == made.size else (listed, made.size, "elements")
    if bits < 8 or made.dtype == "bool":  # packed or not, by MLIR's version
        return None
    return None if length in (made.byte_count, bits // 8) else (length, made.byte_count, "bytes")


def _hexadecimal_length(dense: Dense, resources: Mapping[str, TextSpan]) -> int | None:
    """How many bytes a constant in hexadecimal holds. None if it is written as a list."""
    body = dense.body
    if dense.kind == "dense_resource":
        blob = resources[body.read().strip().strip('"')]
        return (blob.end - blob.start) // 2 - _ALIGNMENT_BYTES
    if isinstance(body.text, str) and body.text.startswith('"0x', body.start):
        return len("".join(body.read().split())[3:-1]) // 2  # a log may have wrapped it
    return (body.end - body.start - len('"0x"')) // 2 if body.is_hexadecimal else None


def _inline(body: TextSpan, element: str, count: int) -> Payload:
    try:
        return decode_dense(body.read(), element, count)
    except ValueError as error:
        raise InputError(str(error)) from error


def _resource(blob: TextSpan, element: str, count: int) -> Payload:
    try:
        data = bytes.fromhex(blob.read())
    except ValueError as error:
        raise InputError("a resource is not hexadecimal") from error
    return decode_bytes(data[_ALIGNMENT_BYTES:], element, count)
