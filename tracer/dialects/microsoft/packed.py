"""Products and lookups whose weights are packed in blocks of a few bits."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.idioms.storage import rescale_along_axis, rescale_by_block
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import dialect, has_output
from tracer.dims import Dim
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.meanings.indexing import Gather
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import Dequantize
from tracer.meanings.slicing import Crop
from tracer.meanings.storage import NORMAL_FLOATS, PACKED_WEIGHTS, Palette, Unpack
from tracer.steps.record import Ref

# What bitsandbytes' FP4 codes stand for. The high bit is the sign.
_FP4 = [sign * size / 12 for sign in (1, -1) for size in (0, 0.0625, 8, 12, 4, 6, 2, 3)]


def _undecoded(op: Lowering, rows: Dim, columns: Dim, dtype: str | None, *parts: Ref | None) -> Ref:
    sizes = {"N": rows, "K": columns}
    return op.shaped(PACKED_WEIGHTS, "-> N,K", *parts, sizes=sizes, dtypes=[dtype])[0]


def _n_bit_weights(
    op: Lowering, rows: Dim, place: int, zero: Ref | None = None, groups: Ref | None = None
) -> Ref:
    """Decodes the (rows, K) matrix whose codes are operand `place`. The scales are the next one."""
    packed, scales, columns = op.input(place), op.input(place + 1), op.attr("K")
    bits, block = positive_attr(op, "bits", 4), positive_attr(op, "block_size")
    blocks, dtype = -(-columns // block), scales.fact.dtype
    is_plain = scales.fact.size == rows * blocks and not op.attr("weight_prepacked", 0)
    # With `groups`, onnxruntime's CPU kernel ignores packed zero points, unlike its specification.
    is_plain &= not (groups and zero and zero.fact.dtype == "uint8")
    if not is_plain or not packed.fact.size or packed.fact.size * 8 != rows * blocks * block * bits:
        return _undecoded(op, rows, columns, dtype, packed, scales, zero, groups)
    codes = op.emit(Unpack(bits, columns), reshaped(op, packed, [rows, -1]))
    if zero and zero.fact.dtype == "uint8":
        zero = op.emit(Unpack(bits, blocks), reshaped(op, zero, [rows, -1]))
    factors = [scales, zero or op.literal(1 << bits - 1, "uint8")]
    if groups:  # it gives the block of each column
        groups = op.emit(Crop(), groups, op.literal([0]), op.literal([columns]))
        factors = [
            op.emit(Gather(1), reshaped(op, ref, [rows, blocks]), groups) if op.rank(ref) else ref
            for ref in factors
        ]
    return rescale_by_block(op, Dequantize(dtype), (1, 1 if groups else block), codes, *factors)


def _product(op: Lowering, weights: Ref, bias: Ref | None = None) -> Ref:
    return biased(op, op.emit(MatMul(transpose_right=True), op.input(0), weights), bias)


@dialect.op("MatMulNBits")
def matmul_n_bits(op: Lowering) -> Ref:
    op.inputs(3)
    weights = _n_bit_weights(op, op.attr("N"), 1, op.optional(3), op.optional(4))
    return _product(op, weights, op.optional(5))


@dialect.op("MatMulBnb4")
def matmul_bits_and_bytes(op: Lowering) -> Ref:
    """A block may continue from one row into the next."""
    data, packed, scales = op.inputs(3)
    rows, columns, block = op.attr("N"), op.attr("K"), positive_attr(op, "block_size")
    op.ignore("training_mode")
    codes = op.emit(Unpack(4, rows * columns, high_first=True), reshaped(op, packed, [-1]))
    palette = op.literal(NORMAL_FLOATS if op.attr("quant_type") else _FP4, "float32")
    levels = op.emit(Palette(), codes, palette)
    flat = rescale_by_block(op, Dequantize(scales.fact.dtype), [block], levels, scales)
    meaning = MatMul(transpose_right=bool(op.attr("transB", 1)))
    return op.emit(meaning, data, reshaped(op, flat, [rows, columns]))


def _undecoded_product(op: Lowering, rows: Dim, columns: Dim, bias_place: int = 3) -> Ref:
    parts = op.input(1), *op.operands[2:bias_place]
    weights = _undecoded(op, rows, columns, op.input(0).fact.dtype, *parts)
    return _product(op, weights, op.optional(bias_place))


@dialect.op("MatMulPacked")
def matmul_packed(op: Lowering) -> Ref:
    return _undecoded_product(op, op.attr("N"), op.attr("K"))


@dialect.op("MatMulFpQ4")
def matmul_q4(op: Lowering) -> Ref:
    columns, rows = op.sizes(op.input(2), 2)
    return _undecoded_product(op, rows, columns)


@dialect.op("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight")
def matmul_narrow_floats(op: Lowering) -> Ref:
    (rows, columns), is_fp4 = op.shape(op.input(1), 2), "Fp4" in op.node.op
    return _undecoded_product(op, rows, columns * (2 if is_fp4 else 1), 5 if is_fp4 else 4)


def _with_weights(op: Lowering, rows: dict[int, Dim]) -> list[Ref | None]:
    """The operands, with decoded weights in the place of each pair of codes and scales.

    `rows` has the row count for each operand index that holds codes.
    """
    operands = list(op.operands)
    for place, count in rows.items():
        operands[place : place + 2] = _n_bit_weights(op, count, place), None
    return operands


@dialect.op("MatMulNBitsQLoRA")
def matmul_with_adapter(op: Lowering) -> list[Ref]:
    rows, columns, dtype = op.attr("N"), op.attr("K"), op.input(0).fact.dtype
    operands = _with_weights(op, {1: rows})
    if (down := op.optional(3)) and down.fact.shape and op.optional(5):
        rank = down.fact.shape[0]
        operands[3:] = [
            _undecoded(op, rank, columns, dtype, *operands[3:5]),
            _undecoded(op, rows, rank, dtype, *operands[5:7]),
        ]
    sizes = {"K": columns, "N": rows}
    return op.shaped(op.name, "..., K -> ..., N", *operands, sizes=sizes, cost="rest*K*N")


@dialect.op("MatMulNBitsMlp")
def gated_projection(op: Lowering) -> list[Ref]:
    sizes = {"K": op.attr("K"), "N": op.attr("N")}
    operands = _with_weights(op, {3: sizes["N"], 6: sizes["N"]})
    signature = "..., K -> ..., N; ..., K"
    return op.shaped("gated_projection", signature, *operands, sizes=sizes, cost="2*rest*K*N")


@dialect.op("MatMulNBitsQkv")
def attention_projections(op: Lowering) -> list[Ref]:
    sizes = {"K": op.attr("K"), "Q": op.attr("Nq"), "V": op.attr("Nkv")}
    operands = _with_weights(op, {3: sizes["Q"], 6: sizes["V"], 9: sizes["V"]})
    signature = "..., K -> ..., Q; ..., V; ..., V" + "; ..., K" * has_output(op, 3)
    cost = "rest*K*(Q+2*V)"
    return op.shaped("attention_projections", signature, *operands, sizes=sizes, cost=cost)


@dialect.op("GatherBlockQuantized")
def gather_block_quantized(op: Lowering) -> Ref:
    (codes, indices, scales), zero = op.inputs(3), op.optional(3)
    axis, bits = op.attr("quantize_axis", 1), positive_attr(op, "bits", 4)
    block = op.attr("block_size", 128)
    if codes.fact.dtype == "uint8":
        shape = op.shape(codes)
        count = shape[op.scope.axis(-1, len(shape))] * (8 // bits)
        codes = op.emit(Unpack(bits, count), codes)
        blocks = dims.ceil_div(count, positive_attr(op, "block_size", 128))
        zero = op.emit(Unpack(bits, blocks), zero) if zero else op.literal(1 << bits - 1, "uint8")
    table = rescale_along_axis(op, Dequantize(scales.fact.dtype), axis, block, codes, scales, zero)
    return op.emit(Gather(op.attr("gather_axis", 0), checked=False), table, indices)


@dialect.op("GatherPacked")
def gather_packed(op: Lowering) -> Ref:
    packed, indices = op.inputs(2)
    dtype = ONNX_DTYPES.get(op.attr("output_dtype", 16))
    table = _undecoded(op, op.shape(packed, 2)[0], op.attr("K"), dtype, packed)
    return op.emit(Gather(checked=False), table, indices)
