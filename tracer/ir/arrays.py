"""Decodes constants to NumPy arrays. Only code that needs whole tensors imports this."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracer.ir.dtypes import STRUCT_CODES

_PACKED = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4}


def numpy_dtype(dtype: str | None) -> np.dtype[Any]:
    """The NumPy type that can hold every value of `dtype`."""
    if dtype in STRUCT_CODES or dtype in ("complex64", "complex128"):
        return np.dtype(dtype)
    if dtype in _PACKED:
        return np.dtype(np.uint8 if dtype.startswith("u") else np.int8)
    return np.dtype(object if dtype == "string" else np.float32)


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
    if numpy_dtype(dtype).name != dtype:
        return None
    return np.frombuffer(data, np.dtype(dtype).newbyteorder("<")).reshape(shape)


def _unpacked(data: bytes | memoryview, dtype: str) -> NDArray[Any]:
    bits = _PACKED[dtype]
    # Lift each field to the top of its byte; the shift back then extends the sign.
    lifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    lifted = (np.frombuffer(data, np.uint8)[:, None] << lifts).ravel()
    return np.asarray(lifted.view(numpy_dtype(dtype)) >> (8 - bits))
