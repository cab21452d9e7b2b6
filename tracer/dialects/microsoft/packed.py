"""Products and lookups whose weights are packed in blocks of a few bits."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.parts import positive, wants
from tracer.dialects.microsoft.table import dialect
from tracer.dims import Dim
from tracer.ir.type_codes import ONNX_DTYPES
from tracer.meanings.contract import MatMul
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.movement import with_size
from tracer.meanings.quantization import Dequantize
from tracer.steps.record import Ref


def _fields(rows: Array, bits: int) -> Array:
    """Each row of bytes as numbers of `bits` bits, the low ones first."""
    import numpy as np

    spread = np.unpackbits(rows, axis=1, bitorder="little").reshape(len(rows), -1, bits)
    return np.packbits(spread, axis=2, bitorder="little")[..., 0]


def _unpacked(
    rows: int, columns: int, bits: int, block: int, packed: Array, scales: Array, *zero: Array
) -> Array | None:
    blocks = -(-columns // block)
    if scales.size != rows * blocks or packed.size * 8 != scales.size * block * bits:
        return None
    levels = _fields(packed.reshape(rows, -1), bits).reshape(rows, blocks, block).astype("float32")
    if not zero:
        levels -= 1 << bits - 1
    elif zero[0].dtype.kind == "u":
        levels -= _fields(zero[0].reshape(rows, -1), bits)[:, :blocks, None]
    else:
        levels -= zero[0].reshape(rows, blocks, 1)
    real: Array = (levels * scales.reshape(rows, blocks, 1)).reshape(rows, -1)[:, :columns]
    return real


@dialect.op("MatMulNBits")
def matmul_n_bits(op: Lowering) -> Ref:
    data, packed, scales = op.inputs(3)
    rows, columns = op.attr("N"), op.attr("K")
    bits, block = positive(op, "bits", 4), positive(op, "block_size")
    is_plain = not op.optional(4) and not op.attr("weight_prepacked", 0)
    (weights,) = op.shaped(
        "unpack_n_bits",
        "-> N,K",
        *(packed, scales, op.optional(3), op.optional(4)),
        sizes={"N": rows, "K": columns},
        dtypes=[1],
        values=partial(_unpacked, rows, columns, bits, block) if is_plain else None,
    )
    return biased(op, op.emit(MatMul(transpose_right=True), data, weights), op.optional(5))


def _linear(op: Lowering, inputs: Dim, outputs: Dim) -> list[Ref]:
    sizes = {"K": inputs, "N": outputs}
    return op.shaped(op.node.op, "..., K -> ..., N", sizes=sizes, cost="rest*K*N")


@dialect.op("MatMulBnb4", "MatMulPacked", "MatMulNBitsQLoRA")
def matmul_of_stated_size(op: Lowering) -> list[Ref]:
    sizes = op.attr("K"), op.attr("N")
    return _linear(op, *(sizes if op.attr("transB", 1) else sizes[::-1]))


@dialect.op("MatMulFpQ4")
def matmul_q4(op: Lowering) -> list[Ref]:
    return _linear(op, *op.sizes(op.input(2), 2))


@dialect.op("MatMulBlockQuantizedFp4Weight", "MatMulBlockQuantizedFp8Weight")
def matmul_narrow_floats(op: Lowering) -> list[Ref]:
    rows, columns = op.shape(op.input(1), 2)
    return _linear(op, columns * (2 if "Fp4" in op.node.op else 1), rows)


@dialect.op("MatMulNBitsMlp")
def gated_projection(op: Lowering) -> list[Ref]:
    sizes = {"K": op.attr("K"), "N": op.attr("N")}
    signature = "..., K -> ..., N; ..., K"
    return op.shaped("gated_projection", signature, sizes=sizes, cost="2*rest*K*N")


@dialect.op("MatMulNBitsQkv")
def attention_projections(op: Lowering) -> list[Ref]:
    sizes = {"K": op.attr("K"), "Q": op.attr("Nq"), "V": op.attr("Nkv")}
    signature = "..., K -> ..., Q; ..., V; ..., V" + "; ..., K" * wants(op, 3)
    return op.shaped("attention_projections", signature, sizes=sizes, cost="rest*K*(Q+2*V)")


@dialect.op("GatherBlockQuantized")
def gather_block_quantized(op: Lowering) -> Ref:
    data, indices, scales = op.inputs(3)
    shape, zero = op.shape(data), op.optional(3)
    axis = op.scope.axis(op.attr("quantize_axis", 1), len(shape))
    bits, block = positive(op, "bits", 4), op.attr("block_size", 128)
    if data.fact.dtype in ("int4", "uint4") and block > 0:
        table = op.emit(
            Dequantize(scales.fact.dtype, axis, block), data, scales, *filter(None, [zero])
        )
    else:
        if data.fact.dtype == "uint8":
            shape = with_size(shape, len(shape) - 1, shape[-1] * (8 // bits))
            blocks = with_size(
                shape, axis, dims.ceil_div(shape[axis], positive(op, "block_size", 128))
            )
            op.scope.same_shape(blocks, op.shape(scales, len(shape)), "blocks and scales")
        operands = (data, scales, zero)
        (table,) = op.shaped(
            "unpack_blocks", "-> ...", *operands, sizes={"rest": shape}, dtypes=[1]
        )
    return op.emit(Gather(op.attr("gather_axis", 0), checked=False), table, indices)


@dialect.op("GatherPacked")
def gather_packed(op: Lowering) -> list[Ref]:
    dtypes = [ONNX_DTYPES.get(op.attr("output_dtype", 16))]
    return op.shaped(
        "gather_packed", "_,_; ... -> ..., K", sizes={"K": op.attr("K")}, dtypes=dtypes
    )
