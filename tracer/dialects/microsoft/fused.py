"""Convolutions, matrix products and activations that the optimiser has fused or transposed."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import biased, scaled
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import activated, as_vector, dialect, standard
from tracer.dialects.onnx.windows import convolved, pooled, window_of
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.layout import channels_last, spatial_letters
from tracer.meanings.movement import Split
from tracer.meanings.products import MatMul
from tracer.meanings.reshaping import Transpose
from tracer.meanings.window import Conv
from tracer.steps.record import Ref

dialect.pointwise(Gelu="gelu")


def with_fused_ops(op: Lowering, result: Ref, channel_axis: int) -> Ref:
    """Applies a fused convolution's bias, added tensor and activation to its result."""
    result = biased(op, result, op.optional(2), channel_axis)
    if summand := op.optional(3):
        result = op.emit(Pointwise("add", broadcasts=False), result, summand)
    return activated(op, result)


@dialect.op("FusedConv")
def fused_conv(op: Lowering) -> Ref:
    return with_fused_ops(op, convolved(op, op.input(0), op.input(1)), 1)


@dialect.op("NhwcFusedConv")
def fused_conv_channels_last(op: Lowering) -> Ref:
    data, kernel = op.inputs(2)
    return with_fused_ops(op, convolved(op, data, kernel, channels_last(op.rank(kernel) - 2)), -1)


@dialect.op("NhwcConv")
def conv_channels_last(op: Lowering) -> Ref:
    """Its kernel has the channels last too, unlike NhwcFusedConv's."""
    data, kernel = op.inputs(2)
    op.ignore("kernel_shape")
    count = op.rank(kernel) - 2
    layouts = channels_last(count), f"O{spatial_letters(count)}I"
    result = op.emit(Conv(window_of(op), *layouts, op.attr("group", 1)), data, kernel)
    return biased(op, result, op.optional(2))


@dialect.op("NhwcMaxPool")
def max_pool_channels_last(op: Lowering) -> Ref:
    return pooled(op, "max", op.input(0), channels_last(len(op.attr("kernel_shape"))))


@dialect.op("MaxpoolWithMask")
def masked_max_pool(op: Lowering) -> Ref:
    return pooled(op, "max", op.shaped("mask_before_pool", "... -> ...")[0])


@dialect.op("ConvTransposeWithDynamicPads")
def conv_transpose(op: Lowering) -> Ref:
    data, kernel = op.inputs(2)
    attributes = {name: op.attr(name) for name in op.node.attributes}
    if pads := op.optional(2):
        attributes["pads"] = list(op.sizes(pads, 2 * op.rank(kernel) - 4))
    return standard(op, "ConvTranspose", data, kernel, op.optional(3), **attributes)


@dialect.op("FusedGemm")
def fused_gemm(op: Lowering) -> Ref:
    return activated(op, standard(op, "Gemm", *op.operands))


@dialect.op("GemmFloat8")
def gemm_float8(op: Lowering) -> list[Ref]:
    left, right = "K,M" if op.attr("transA", 0) else "M,K", "N,K" if op.attr("transB", 0) else "K,N"
    dtypes = [ONNX_DTYPES.get(op.attr("dtype", 1))]
    return op.shaped("gemm_float8", f"{left}; {right} -> M,N", dtypes=dtypes, cost="M*N*K")


@dialect.op("FusedMatMul", "FusedMatMulActivation", "TransposeMatMul", "SparseToDenseMatMul")
def fused_matmul(op: Lowering) -> Ref:
    operands = op.inputs(2)
    for index, letter in enumerate("AB"):
        if op.attr(f"transBatch{letter}", 0):
            # The row axis comes before the batch axes, and both operands have the same rank.
            rank = len(op.shape(operands[index], max(op.rank(operands[1 - index]), 3)))
            order = [*range(1, rank - 1), 0, rank - 1]
            operands[index] = op.emit(Transpose(order), operands[index])
    product = op.emit(MatMul(bool(op.attr("transA", 0)), bool(op.attr("transB", 0))), *operands)
    return activated(op, scaled(op, product, op.attr("alpha", 1.0)))


@dialect.op("BiasGelu", "FastGelu")
def biased_gelu(op: Lowering) -> Ref:
    function = "gelu" if op.node.op == "BiasGelu" else "gelu_tanh"
    return op.emit(Pointwise(function), biased(op, op.input(0), as_vector(op, op.optional(1))))


@dialect.op("GemmFastGelu")
def product_and_gelu(op: Lowering) -> Ref:
    product = biased(op, op.emit(MatMul(), *op.inputs(2)), op.optional(2))
    return op.emit(Pointwise("gelu_tanh"), product)


@dialect.op("QuickGelu")
def quick_gelu(op: Lowering) -> Ref:
    alpha = op.attr("alpha", 1.702)
    return op.emit(Pointwise("swish", () if alpha == 1 else (alpha,)), op.input(0))


@dialect.op("ScaledSiLU")
def scaled_silu(op: Lowering) -> Ref:
    data, alpha = op.input(0), op.attr("alpha", 1.0)
    if scale := op.optional(1):
        return op.emit(Pointwise("swish"), op.emit(Pointwise("mul"), data, reshaped(op, scale, [])))
    return op.emit(Pointwise("swish"), scaled(op, data, alpha))


@dialect.op("BiasSplitGelu")
def gated_gelu(op: Lowering) -> Ref:
    value, gate = op.emit_all(Split(-1, 2), biased(op, op.input(0), op.input(1)))
    return op.emit(Pointwise("mul"), value, op.emit(Pointwise("gelu"), gate))


@dialect.op("BiasAdd")
def bias_and_skip(op: Lowering) -> Ref:
    data, bias, skip = op.inputs(3)
    return op.emit(Pointwise("add", broadcasts=False), biased(op, data, bias), skip)
