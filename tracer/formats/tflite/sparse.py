"""Expands a sparse constant, whose axes are each stored whole or as compressed rows."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tracer.formats.tflite.schema import SLOT
from tracer.ir.dtypes import bit_width
from tracer.ir.errors import InputError
from tracer.wire.flatbuffer import FlatBufferError, FlatTable

_INDEX_TYPES = {1: "<i4", 2: "<u2", 3: "u1"}
_MOST_ELEMENTS = 1 << 28  # a few stored bytes can stand for any number of zeros


def densified(sparsity: FlatTable, data: memoryview, dtype: str, shape: tuple[int, ...]) -> bytes:
    try:
        if prod(shape) >= _MOST_ELEMENTS:
            raise ValueError("it is too large")
        stored = np.frombuffer(data, f"V{(bit_width(dtype) or 0) // 8}")
        dense = np.zeros(shape, stored.dtype)
        places = _places(sparsity, shape)
        dense[places] = stored[: len(places[0])]
    except (FlatBufferError, IndexError, KeyError, MemoryError, ValueError) as error:
        raise InputError(f"a sparse constant of shape {shape} is damaged: {error}") from error
    return dense.tobytes()


def _places(sparsity: FlatTable, shape: tuple[int, ...]) -> tuple[NDArray[Any], ...]:
    """The coordinates of the stored elements, in the order in which they are stored."""
    order = sparsity.numbers(SLOT["SparsityParameters.traversal_order"], "i")
    blocked = sparsity.numbers(SLOT["SparsityParameters.block_map"], "i")
    levels = sparsity.tables(SLOT["SparsityParameters.dim_metadata"])
    sizes = [level.scalar(SLOT["DimensionMetadata.dense_size"], "i") for level in levels]
    columns: list[NDArray[Any]] = []
    count = 1
    for level, size in zip(levels, sizes):
        if level.scalar(SLOT["DimensionMetadata.format"], "b"):
            repeats = np.diff(_indices(level, "segments"))[:count]
            column = _indices(level, "indices")
            if repeats.sum() != len(column):
                raise ValueError("its segments and its indices differ in length")
        else:
            if count * size > prod(shape):
                raise ValueError("it stores more elements than it has")
            repeats, column = np.full(count, size), np.tile(np.arange(size), count)
        columns = [*(np.repeat(outer, repeats) for outer in columns), column]
        count = len(column)
    by_axis = dict(zip(order, columns))
    places = [by_axis[axis] for axis in range(len(shape))]
    for inner, axis in enumerate(blocked, len(shape)):
        places[axis] = places[axis] * sizes[order.index(inner)] + by_axis[inner]
    return tuple(places)


def _indices(level: FlatTable, part: str) -> NDArray[Any]:
    vector = level.table(SLOT[f"DimensionMetadata.array_{part}"])
    if vector is None:
        raise ValueError("a compressed axis has no indices")
    kind = level.scalar(SLOT[f"DimensionMetadata.array_{part}_type"], "B")
    dtype = np.dtype(_INDEX_TYPES[kind])
    return np.frombuffer(vector.blob(0, dtype.itemsize), dtype).astype(np.int64)
