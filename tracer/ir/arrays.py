"""Decodes constants to NumPy arrays. Only code that needs whole tensors imports this."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracer.ir.dtypes import INTEGERS, STRUCT_CODES, bit_width, integer_range

_PACKED = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4}


def numpy_dtype(dtype: str | None) -> np.dtype[Any]:
    """The NumPy type that can hold every value of `dtype`."""
    if dtype in STRUCT_CODES or dtype in ("complex64", "complex128"):
        return np.dtype(dtype)
    if dtype in _PACKED:
        return np.dtype(np.uint8 if dtype.startswith("u") else np.int8)
    return np.dtype(object if dtype == "string" else np.float32)


def _narrow_float(dtype: str | None) -> Any:
    """The type in ml_dtypes of a float that NumPy lacks, and that is held as float32."""
    if not dtype or "float" not in dtype or dtype in STRUCT_CODES:
        return None
    import ml_dtypes

    return getattr(ml_dtypes, dtype, None)


def finite_range(dtype: str | None) -> tuple[float, float]:
    """The least and the greatest finite value of a type."""
    if dtype and dtype in INTEGERS:
        return integer_range(dtype)
    if narrow := _narrow_float(dtype):
        from ml_dtypes import finfo

        return float(finfo(narrow).min), float(finfo(narrow).max)
    most = float(np.finfo(numpy_dtype(dtype)).max)
    return -most, most


def as_dtype(array: NDArray[Any], dtype: str | None) -> NDArray[Any]:
    """Converts as C does: floats round to the nearest or drop their fraction, integers wrap."""
    if array.dtype.name == dtype or dtype is None:
        return array
    if array.dtype.kind == "c" and not dtype.startswith(("complex", "bool")):
        array = array.real
    if narrow := _narrow_float(dtype):
        return array.astype(narrow).astype(np.float32)
    if dtype in INTEGERS and array.dtype.kind == "f" and dtype != "uint64":
        array = array.astype(np.int64)
    if dtype in _PACKED:
        spare = 8 - _PACKED[dtype]
        return np.asarray(array.astype(numpy_dtype(dtype)) << spare >> spare)
    return array.astype(numpy_dtype(dtype), copy=False)


def from_elements(
    elements: Sequence[Any], dtype: str, shape: tuple[int, ...]
) -> NDArray[Any] | None:
    """None if the type cannot hold what a text format lists."""
    size = prod(shape)
    try:
        given = np.array(elements[:size] or [0], object if dtype == "string" else None)
        given = given.astype(numpy_dtype(dtype))
    except (OverflowError, TypeError, ValueError):
        return None
    if len(given) == 1:
        return np.broadcast_to(given.reshape(()), shape)
    return np.pad(given, (0, size - len(given)), "edge").reshape(shape)


def from_bytes(data: bytes | memoryview, dtype: str, shape: tuple[int, ...]) -> NDArray[Any] | None:
    if dtype == "bfloat16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    if dtype in _PACKED:
        return _unpacked(data, dtype)[: prod(shape)].reshape(shape)
    if narrow := _narrow_float(dtype):
        is_packed = bit_width(dtype) == 4
        codes = _unpacked(data, "uint4")[: prod(shape)] if is_packed else np.frombuffer(data, "u1")
        is_whole = codes.size == prod(shape)
        return codes.view(narrow).astype(np.float32).reshape(shape) if is_whole else None
    if numpy_dtype(dtype).name != dtype:
        return None
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(shape)


def to_bytes(array: NDArray[Any], dtype: str) -> bytes:
    """The elements in a type of whole bytes, little-endian."""
    if narrow := _narrow_float(dtype):
        array = array.astype(narrow)
        return array.view(f"u{array.itemsize}").astype(f"<u{array.itemsize}").tobytes()
    if numpy_dtype(dtype).name != dtype:
        raise ValueError(f"NumPy cannot hold {dtype}")
    return array.astype(np.dtype(dtype).newbyteorder("<")).tobytes()


def _unpacked(data: bytes | memoryview, dtype: str) -> NDArray[Any]:
    bits = _PACKED[dtype]
    # Lift each field to the top of its byte; the shift back then extends the sign.
    lifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    lifted = (np.frombuffer(data, np.uint8)[:, None] << lifts).ravel()
    return np.asarray(lifted.view(numpy_dtype(dtype)) >> (8 - bits))
