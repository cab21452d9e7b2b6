"""Quantisation, and the constexpr ops that unpack compressed weights."""

from __future__ import annotations

from math import prod

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.storage import rescale_by_block
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import IOS18, Arguments, rule
from tracer.meanings.elementwise import Cast
from tracer.meanings.movement import Tile
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.storage import Densify, Palette, Sparsify, Unpack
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
    scale, shape = given["scale"], op.shape(data)
    block = [
        op.scope.divide(size, count, what="count of scales", axis=axis)
        for axis, (size, count) in enumerate(zip(shape, op.shape(scale, len(shape))))
    ]
    return rescale_by_block(
        op, Dequantize(scale.fact.dtype), block, data, scale, given.get("offset")
    )


def _unpacked(op: Lowering, given: Arguments, name: str, bits: int) -> Ref:
    shape = op.ints(given["shape"])
    op.shape(given[name], 1)
    return reshaped(op, op.emit(Unpack(bits, prod(shape)), given[name]), shape)


@rule("constexpr_lut_to_dense")
def packed_lookup(op: Lowering, given: Arguments) -> Ref:
    (entries,) = op.shape(given["lut"], 1)
    if not isinstance(entries, int):
        op.invalid("its table has no fixed size")
    codes = _unpacked(op, given, "indices", entries.bit_length() - 1)
    return op.emit(Palette(), codes, given["lut"])


@rule("constexpr_lut_to_dense", since=IOS18)
def lookup(op: Lowering, given: Arguments) -> Ref:
    return _looked_up(op, given, given["indices"])


def _vector_axis(op: Lowering, given: Arguments, rank: int) -> int:
    """The axis along which a vector entry of the table is laid out. 0 if entries are scalars."""
    if op.shape(given["lut"], rank + 2)[-1] != 1:
        return op.scope.axis(given.integer("vector_axis"), rank)
    op.ignore("vector_axis")
    return 0


def _looked_up(op: Lowering, given: Arguments, indices: Ref) -> Ref:
    axis, table = _vector_axis(op, given, op.rank(indices)), given["lut"]
    *counts, entries, length = op.shape(table)
    if {*counts, length} == {1}:
        table = reshaped(op, table, [entries])
    return op.emit(Palette(axis), indices, table)


@rule("constexpr_sparse_to_dense")
def packed_sparse(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Densify(), given["nonzero_data"], _unpacked(op, given, "mask", 1))


@rule("constexpr_sparse_to_dense", since=IOS18)
def sparse(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Densify(), given["nonzero_data"], given["mask"])


@rule("constexpr_sparse_blockwise_shift_scale")
def sparse_shift_scale(op: Lowering, given: Arguments) -> list[Ref]:
    mask, elements = given["data_mask"], given["nonzero_data"]
    dense = _rescaled(op, given, op.emit(Densify(), elements, mask))
    return [mask, op.emit(Sparsify(op.shape(elements, 1)[0]), dense, mask)]


@rule("constexpr_lut_to_sparse")
def sparse_lookup(op: Lowering, given: Arguments) -> list[Ref]:
    mask, indices = given["indices_mask"], given["indices_nonzero_data"]
    dense = _looked_up(op, given, op.emit(Densify(), indices, mask))
    if (length := op.shape(given["lut"])[-1]) != 1:
        rank = op.rank(mask)
        inner = _vector_axis(op, given, rank) + 1
        repeats = op.literal([length if axis == inner else 1 for axis in range(rank + 1)])
        spread = op.emit(Tile(), op.emit(InsertAxes([inner]), mask), repeats)
        mask = reshaped(op, spread, op.shape(dense))
    return [mask, op.emit(Sparsify(op.shape(indices, 1)[0] * length), dense, mask)]
