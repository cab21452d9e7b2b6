"""Quantisation, and the constexpr ops that unpack compressed weights."""

from __future__ import annotations

from functools import partial
from math import prod
from typing import Any

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import IOS18, Arguments, rule
from tracer.facts.fact import Shape
from tracer.meanings.elementwise import Cast
from tracer.meanings.meaning import Array
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.steps.record import Ref


def _factors(given: Arguments) -> list[Ref]:
    return [given["scale"], *filter(None, [given.get("zero_point")])]


def _axis(given: Arguments) -> int | None:
    return given.integer("axis") if given.get("axis") else None


@rule("quantize")
def quantize(op: Lowering, given: Arguments) -> Ref:
    meaning = Quantize(given.dtype("output_dtype"), _axis(given))
    return op.emit(meaning, given["input"], *_factors(given))


@rule("dequantize", "constexpr_affine_dequantize")
def dequantize(op: Lowering, given: Arguments) -> Ref:
    data = given["input" if op.name == "dequantize" else "quantized_data"]
    return op.emit(Dequantize(given["scale"].fact.dtype, _axis(given)), data, *_factors(given))


@rule("constexpr_cast")
def cast(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Cast(given.dtype("output_dtype")), given["source_val"])


@rule("constexpr_blockwise_shift_scale")
def shift_scale(op: Lowering, given: Arguments) -> Ref:
    return _rescaled(op, given, given["data"])


def _rescaled(op: Lowering, given: Arguments, data: Ref) -> Ref:
    scale, offset = given["scale"], given.get("offset")
    shape = op.shape(data)
    for axis, (size, blocks) in enumerate(zip(shape, op.shape(scale, len(shape)))):
        op.scope.divide(size, blocks, what="count of scales", axis=axis)
    operands = data, scale, offset
    return op.shaped("shift_scale", "... -> ...", *operands, dtypes=[1], values=_shift_scale)[0]


@rule("constexpr_lut_to_dense")
def packed_lookup(op: Lowering, given: Arguments) -> list[Ref]:
    shape = tuple(op.ints(given["shape"]))
    operands = given["indices"], given["lut"]
    values = partial(_packed_lookup, shape)
    return op.shaped(
        "palette", "_; _ -> *shape", *operands, dtypes=[1], sizes={"shape": shape}, values=values
    )


@rule("constexpr_lut_to_dense", since=IOS18)
def lookup(op: Lowering, given: Arguments) -> Ref:
    return _looked_up(op, given, given["indices"])


def _widened(op: Lowering, given: Arguments, indices: Ref) -> Shape:
    """Each index stands for a vector of the table, which lies along `vector_axis`."""
    shape = list(op.shape(indices))
    if (length := op.shape(given["lut"], len(shape) + 2)[-1]) != 1:
        shape[op.scope.axis(given.integer("vector_axis"), len(shape))] *= length
    return tuple(shape)


def _looked_up(op: Lowering, given: Arguments, indices: Ref) -> Ref:
    sizes = {"shape": _widened(op, given, indices)}
    values = partial(_lookup, given.integer("vector_axis", 0))
    operands = indices, given["lut"]
    return op.shaped("palette", "-> *shape", *operands, dtypes=[1], sizes=sizes, values=values)[0]


@rule("constexpr_sparse_to_dense")
def packed_sparse(op: Lowering, given: Arguments) -> list[Ref]:
    shape = tuple(op.ints(given["shape"]))
    operands, values = (given["nonzero_data"], given["mask"]), partial(_packed_densified, shape)
    return op.shaped("densify", "_; _ -> *shape", *operands, sizes={"shape": shape}, values=values)


@rule("constexpr_sparse_to_dense", since=IOS18)
def sparse(op: Lowering, given: Arguments) -> Ref:
    return _dense(op, given["nonzero_data"], given["mask"])


def _dense(op: Lowering, elements: Ref, mask: Ref) -> Ref:
    return op.shaped("densify", "_; ... -> ...", elements, mask, values=_densified)[0]


def _sparse(op: Lowering, dense: Ref, mask: Ref, count: dims.Dim) -> Ref:
    return op.shaped("sparsify", "-> count", dense, mask, sizes={"count": count}, values=_kept)[0]


@rule("constexpr_sparse_blockwise_shift_scale")
def sparse_shift_scale(op: Lowering, given: Arguments) -> list[Ref]:
    mask, elements = given["data_mask"], given["nonzero_data"]
    dense = _rescaled(op, given, _dense(op, elements, mask))
    return [mask, _sparse(op, dense, mask, op.shape(elements, 1)[0])]


@rule("constexpr_lut_to_sparse")
def sparse_lookup(op: Lowering, given: Arguments) -> list[Ref]:
    mask, indices = given["indices_mask"], given["indices_nonzero_data"]
    dense = _looked_up(op, given, _dense(op, indices, mask))
    shape = op.shape(dense)
    values = partial(_spread, shape=shape)
    (mask,) = op.shaped("repeat", "-> *shape", mask, sizes={"shape": shape}, values=values)
    count = op.shape(indices, 1)[0] * op.shape(given["lut"])[-1]
    return [mask, _sparse(op, dense, mask, count)]


def _spread(blocks: Array, shape: Any) -> Array:
    """Repeats each element over its block of `shape`."""
    for axis, size in enumerate(shape):
        blocks = blocks.repeat(size // blocks.shape[axis], axis)
    return blocks


def _shift_scale(data: Array, scale: Array, offset: Array | None = None) -> Array:
    shifted = data.astype("float32") - (0 if offset is None else _spread(offset, data.shape))
    real: Array = shifted * _spread(scale, data.shape)
    return real


def _lookup(vector_axis: int, indices: Array, table: Array) -> Array:
    import numpy as np

    # Each block of the indices has a palette of its own.
    places: Any = np.indices(indices.shape, sparse=True)
    blocks = [at * count // size for at, count, size in zip(places, table.shape, indices.shape)]
    vectors = table[(*blocks, indices.astype(int))]
    axis = vector_axis % indices.ndim
    shape = (*indices.shape[:axis], -1, *indices.shape[axis + 1 :])
    return np.asarray(np.moveaxis(vectors, -1, axis + 1).reshape(shape))


def _fields(packed: Array, width: int, shape: tuple[int, ...]) -> Array:
    """Integers of `width` bits, which are packed from the low bits up."""
    import numpy as np

    bits = np.unpackbits(packed, count=prod(shape) * width, bitorder="little")
    return np.packbits(bits.reshape(-1, width), axis=1, bitorder="little").reshape(shape)


def _packed_lookup(shape: tuple[int, ...], indices: Array, table: Array) -> Array:
    picked: Array = table[_fields(indices, len(table).bit_length() - 1, shape)]
    return picked


def _densified(elements: Array, mask: Array) -> Array:
    import numpy as np

    dense = np.zeros(mask.shape, elements.dtype)
    dense[mask != 0] = elements
    return dense


def _packed_densified(shape: tuple[int, ...], elements: Array, mask: Array) -> Array:
    return _densified(elements, _fields(mask, 1, shape))


def _kept(dense: Array, mask: Array) -> Array:
    kept: Array = dense[mask != 0]
    return kept
