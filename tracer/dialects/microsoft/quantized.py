"""Ops on quantised tensors, lowered to Dequantize, the float op and Quantize."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import biased, scaled
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import combined, dialect, standard, standard_results
from tracer.dialects.onnx.quantized import (
    dequantized_bias,
    dequantized_input,
    qlinear_conv,
    requantized,
)
from tracer.dialects.onnx.windows import pooled
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.meanings.creation import ShapeOf
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.layout import channels_last
from tracer.meanings.movement import Concat
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reduce import Reduce
from tracer.steps.record import Ref


@dialect.op("QuantizeLinear", "DequantizeLinear")
def rescale(op: Lowering) -> Ref:
    return standard(op, op.node.op, *op.operands)


@dialect.op("QLinearAdd", "QLinearMul")
def binary(op: Lowering) -> Ref:
    function = op.node.op.removeprefix("QLinear").lower()
    return requantized(
        op, op.emit(Pointwise(function), dequantized_input(op, 0), dequantized_input(op, 3)), 6
    )


@dialect.op("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "QLinearReduceMean")
def unary(op: Lowering) -> Ref:
    # QLinearSoftmax states the opset of the Softmax that it replaces, which changed in opset 13.
    name, opset = op.node.op.removeprefix("QLinear"), op.attr("opset", 13)
    return requantized(op, standard(op, name, dequantized_input(op, 0), opset=opset), 3)


@dialect.op("QLinearAveragePool")
def average_pool(op: Lowering) -> Ref:
    layout = channels_last(len(op.attr("kernel_shape"))) if op.attr("channels_last", 0) else None
    return requantized(op, pooled(op, "mean", dequantized_input(op, 0), layout), 3)


@dialect.op("QLinearGlobalAveragePool")
def global_average_pool(op: Lowering) -> Ref:
    data, first = dequantized_input(op, 0), 1 if op.attr("channels_last", 0) else 2
    count = len(op.shape(data, max(op.rank(data), 3))) - 2
    return requantized(op, op.emit(Reduce("mean", [*range(first, first + count)], True), data), 3)


@dialect.op("QLinearConcat")
def concat(op: Lowering) -> Ref:
    scale, zero, *_ = op.inputs(5)
    parts = [dequantized_input(op, first) for first in range(2, len(op.operands), 3)]
    return op.emit(Quantize(zero.fact.dtype), op.emit(Concat(op.attr("axis")), *parts), scale, zero)


@dialect.op("QLinearWhere")
def where(op: Lowering) -> Ref:
    chosen = op.emit(
        Pointwise("where"), op.input(0), dequantized_input(op, 1), dequantized_input(op, 4)
    )
    return op.emit(Quantize(op.input(1).fact.dtype), chosen, op.input(7), op.input(8))


dialect.op("QLinearConv")(qlinear_conv)


@dialect.op("QGemm")
def gemm(op: Lowering) -> Ref:
    meaning = MatMul(bool(op.attr("transA", 0)), bool(op.attr("transB", 0)))
    operands = (
        dequantized_input(op, 0),
        dequantized_input(op, 3, axis=0 if meaning.transpose_right else 1),
    )
    for operand in operands:
        op.shape(operand, 2)
    result = combined(op, op.emit(meaning, *operands), dequantized_bias(op, 6, -1))
    result = scaled(op, result, op.attr("alpha", 1.0))
    return requantized(op, result, 7) if op.optional(7) else result


def _real_product(op: Lowering, product: Ref, scale: Ref, other: Ref, bias: Ref | None) -> Ref:
    factor = op.emit(Pointwise("mul"), scale, other)
    result = combined(op, op.emit(Cast(other.fact.dtype), product), factor, "mul")
    return biased(op, result, bias)


@dialect.op("MatMulIntegerToFloat")
def integer_product(op: Lowering) -> Ref:
    left, right, left_scale, right_scale = op.inputs(4)
    product = standard(op, "MatMulInteger", left, right, op.optional(4), op.optional(5))
    return _real_product(op, product, left_scale, right_scale, op.optional(6))


@dialect.op("DynamicQuantizeMatMul")
def dynamic_product(op: Lowering) -> Ref:
    data, right, right_scale = op.inputs(3)
    left, left_scale, zero = standard_results(op, "DynamicQuantizeLinear", data)
    product = standard(op, "MatMulInteger", left, right, zero, op.optional(3))
    return _real_product(op, product, left_scale, right_scale, op.optional(4))


def _widened(data: list[Ref]) -> str:
    return "uint32" if all((ref.fact.dtype or "").startswith("u") for ref in data) else "int32"


@dialect.op("MatMulInteger16")
def short_product(op: Lowering) -> Ref:
    operands = op.inputs(2)
    return op.emit(MatMul(), *[op.emit(Cast(_widened(operands)), ref) for ref in operands])


@dialect.op("ReduceSumInteger")
def integer_sum(op: Lowering) -> Ref:
    data = op.emit(Cast(_widened(op.inputs(1))), op.input(0))
    return op.emit(Reduce("sum", op.attr("axes") or None, bool(op.attr("keepdims"))), data)


@dialect.op("MulInteger")
def integer_multiply(op: Lowering) -> Ref:
    def centred(first: int) -> Ref:
        zero = filter(None, [op.optional(first + 1)])
        return op.emit(Dequantize("int32"), op.input(first), op.literal(1), *zero)

    return op.emit(Pointwise("mul"), centred(0), centred(2))


# The ordered ops keep a tensor's shape, but store its elements in one of cuBLASLt's orders.
dialect.shaped("QOrderedGelu QOrderedLayerNormalization QuantizeWithOrder", "... -> ...", "int8")
dialect.shaped("QOrderedMatMul", "..., K; *; *batch, K, N -> ..., N", cost="?")


@dialect.op("DequantizeWithOrder")
def dequantize_ordered(op: Lowering) -> list[Ref]:
    return op.shaped("dequantize_ordered", "... -> ...", dtypes=[ONNX_DTYPES.get(op.attr("to"))])


@dialect.op("QuantizeBFP")
def quantize_blocks(op: Lowering) -> list[Ref]:
    shape = op.shape(op.input(0))
    signature, sizes = "-> bytes?; R", {"R": len(shape)}
    packed, strides = op.shaped("quantize_bfp", signature, sizes=sizes, dtypes=["uint8", "int64"])
    return [packed, op.emit(ShapeOf(), op.input(0)), strides]


@dialect.op("DequantizeBFP")
def dequantize_blocks(op: Lowering) -> list[Ref]:
    dtypes = [ONNX_DTYPES.get(op.attr("dtype", 1))]
    return op.shaped("dequantize_bfp", "*; [*shape] -> *shape", dtypes=dtypes)
