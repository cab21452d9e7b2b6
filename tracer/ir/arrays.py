"""Decodes constants to NumPy arrays. Only code that needs whole tensors imports this."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import lcm, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracer.ir.dtypes import INTEGERS, PACKED_INTEGERS, STRUCT_CODES, bit_width, integer_range

_PACKED = {dtype: int(dtype[-1]) for dtype in (*PACKED_INTEGERS, "nf4")}


def numpy_dtype(dtype: str | None) -> np.dtype[Any]:
    """The NumPy type that can hold every value of `dtype`."""
    if dtype in STRUCT_CODES or dtype in ("complex64", "complex128"):
        return np.dtype(dtype)
    if dtype in _PACKED:
        return np.dtype(np.int8 if dtype.startswith("int") else np.uint8)
    return np.dtype(object if dtype == "string" else np.float32)


def _narrow_float(dtype: str | None) -> Any:
    """The type in ml_dtypes of a float that NumPy lacks, and that is held as float32."""
    if not dtype or "float" not in dtype or dtype in STRUCT_CODES:
        return None
    import ml_dtypes

    return getattr(ml_dtypes, dtype, None)


@cache
def finite_range(dtype: str | None) -> tuple[float, float]:
    """The least and the greatest finite value of a type."""
    if dtype and dtype in INTEGERS:
        return integer_range(dtype)
    if narrow := _narrow_float(dtype):
        from ml_dtypes import finfo

        return float(finfo(narrow).min), float(finfo(narrow).max)
    most = float(np.finfo(numpy_dtype(dtype)).max)
    return -most, most


@cache
def _name(dtype: np.dtype[Any]) -> str:
    """NumPy spells it anew each time, which takes longer than converting a small array."""
    return dtype.name


def as_dtype(array: NDArray[Any], dtype: str | None) -> NDArray[Any]:
    """Converts as C does: floats round to the nearest or drop their fraction, integers wrap."""
    if dtype is None or _name(array.dtype) == dtype:
        return array
    if array.dtype.kind == "c" and not dtype.startswith(("complex", "bool")):
        array = array.real
    if narrow := _narrow_float(dtype):
        return array.astype(narrow).astype(np.float32)
    if dtype in INTEGERS and array.dtype.kind == "f" and dtype != "uint64":
        array = array.astype(np.int64)
    if dtype in _PACKED:
        return _wrapped(array.astype(numpy_dtype(dtype)), _PACKED[dtype])
    return array.astype(numpy_dtype(dtype), copy=False)


def _wrapped(codes: NDArray[Any], bits: int) -> NDArray[Any]:
    """Keeps the low bits of each byte, in place. The shift back extends a sign."""
    codes <<= 8 - bits
    codes >>= 8 - bits
    return codes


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
    lacking = size - len(given)
    return (np.pad(given, (0, lacking), "edge") if lacking else given).reshape(shape)


def from_bytes(
    data: bytes | memoryview, dtype: str, shape: tuple[int, ...], high_first: bool = False
) -> NDArray[Any] | None:
    if dtype == "bfloat16":
        return (np.frombuffer(data, "<u2").astype(np.uint32) << 16).view(np.float32).reshape(shape)
    narrow, bits = _narrow_float(dtype), bit_width(dtype) or 8
    if dtype in _PACKED or (narrow and bits in (4, 8)):
        codes = unpacked(np.frombuffer(data, np.uint8), bits, prod(shape), high_first)
        if narrow:
            codes = codes.view(narrow).astype(np.float32)
        elif dtype.startswith("int"):
            codes = _wrapped(codes.view(np.int8), bits)
        return codes.reshape(shape)
    if dtype not in STRUCT_CODES and numpy_dtype(dtype).name != dtype:  # `name` is slow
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


def unpacked(rows: NDArray[Any], bits: int, count: int, high_first: bool = False) -> NDArray[Any]:
    """The first `count` fields of `bits` bits in each row of bytes, one to a byte."""
    if rows.shape[-1] * 8 < count * bits:
        raise ValueError("the bytes are too few")
    if bits == 8:
        return rows[..., :count]
    # After `period` bytes, which hold `fields` fields, a field starts on a byte again.
    period, fields = lcm(bits, 8) // 8, lcm(bits, 8) // bits
    codes = np.empty((*rows.shape[:-1], count), np.uint8)
    toward, away = (np.left_shift, np.right_shift)[:: 1 if high_first else -1]
    for place in range(fields):
        (byte, offset), part = divmod(place * bits, 8), codes[..., place::fields]
        toward(rows[..., byte::period][..., : part.shape[-1]], offset, out=part)
        if offset + bits > 8:
            part |= away(rows[..., byte + 1 :: period][..., : part.shape[-1]], 8 - offset)
    if high_first:
        codes >>= 8 - bits
    else:
        codes &= (1 << bits) - 1
    return codes
