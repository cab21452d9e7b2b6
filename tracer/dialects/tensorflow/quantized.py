"""Quantised ops. Most give the range of their real values as two more results."""

from __future__ import annotations

from tracer.dialects.idioms.operands import ranked
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.arithmetic import matrix_product
from tracer.dialects.tensorflow.arrays import joined
from tracer.dialects.tensorflow.layers import resized
from tracer.dialects.tensorflow.operands import result, signed, type_only
from tracer.dialects.tensorflow.table import dialect
from tracer.dialects.tensorflow.windows import convolved, pooled
from tracer.facts.fact import Fact, Shape
from tracer.meanings.contract import MatMul
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reshaping import Reshape
from tracer.steps.record import Ref

_CONVS = """
    Conv2D Conv2DPerChannel Conv2DAndRelu Conv2DAndRequantize Conv2DAndReluAndRequantize
    Conv2DWithBias Conv2DWithBiasAndRelu Conv2DWithBiasAndRequantize
    Conv2DWithBiasAndReluAndRequantize Conv2DWithBiasSumAndRelu
    Conv2DWithBiasSumAndReluAndRequantize Conv2DWithBiasSignedSumAndReluAndRequantize
    DepthwiseConv2D DepthwiseConv2DWithBias DepthwiseConv2DWithBiasAndRelu
    DepthwiseConv2DWithBiasAndReluAndRequantize
"""
_MATMULS = """
    MatMul MatMulWithBias MatMulWithBiasAndRelu MatMulWithBiasAndRequantize
    MatMulWithBiasAndReluAndRequantize MatMulWithBiasAndDequantize
"""
_RANGED = "*s -> *s; (); ()"

signed(
    "QuantizeAndDequantize QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4"
    " UniformQuantizedClipByValue",
    "*s -> *s",
)
signed("QuantizeV2", "*s; *range; *range -> *s; *range; *range", "T=", "float32")
signed("Dequantize", "*s -> *s", "dtype=float32")
signed("UniformQuantize UniformDequantize UniformRequantize", "*s -> *s", "Tout=")
signed("RequantizationRange RequantizationRangePerChannel", "-> (); ()", "float32")
signed(
    "QuantizedRelu QuantizedRelu6 QuantizedReluX Requantize RequantizePerChannel"
    " QuantizeDownAndShrinkRange QuantizedBatchNormWithGlobalNormalization",
    _RANGED,
    "out_type=quint8",
    "float32",
)
signed("QuantizedBiasAdd", "*b,C; C -> *b,C; (); ()", "out_type=", "float32")
signed("QuantizedInstanceNorm", "N,H,W,C -> N,H,W,C; (); ()", 0, "float32")


def _with_range(op: Lowering, made: Ref, dtype: str | None = None, bound: Shape = ()) -> list[Ref]:
    return result(op, type_only(op, made, dtype), *[Fact("float32", bound)] * 2)


@dialect.op(*[f"Quantized{name}" for name in _CONVS.split()])
def conv(op: Lowering) -> list[Ref]:
    name, made = op.name, convolved(op, op.input(0), op.input(1))
    if name.endswith("Requantize"):
        return _with_range(op, made, op.attr("out_type", "quint8" if "Relu" in name else "qint8"))
    # A kernel with a range per channel gives one per channel.
    ranges = op.input(5 if "Bias" in name else 4)
    bound = () if ranges.fact.size in (1, None) else op.shape(ranges)
    return _with_range(op, made, op.attr("out_type", "qint32"), bound)


@dialect.op(*[f"Quantized{name}" for name in _MATMULS.split()])
def matmul(op: Lowering) -> list[Ref]:
    dtype = op.attr("Toutput", "quint8" if op.name.endswith("Requantize") else "qint32")
    return _with_range(op, matrix_product(op), dtype)


@dialect.op("QuantizedAdd", "QuantizedMul")
def pointwise(op: Lowering) -> list[Ref]:
    return _with_range(op, op.emit(Pointwise("add"), *op.inputs(2)), op.attr("Toutput", "qint32"))


@dialect.op("QuantizedMaxPool", "QuantizedAvgPool", "_QuantizedMaxPool3D")
def pool(op: Lowering) -> list[Ref]:
    return _with_range(op, pooled(op, "mean", op.input(0)))


@dialect.op("QuantizedResizeBilinear")
def resize(op: Lowering) -> list[Ref]:
    return _with_range(op, resized(op, "linear", op.input(0), op.input(1), None))


@dialect.op("QuantizedReshape")
def reshape(op: Lowering) -> list[Ref]:
    return _with_range(op, op.emit(Reshape(), *op.inputs(2)))


@dialect.op("QuantizedConcat", "QuantizedConcatV2")
def concat(op: Lowering) -> list[Ref]:
    operands = op.inputs(len(op.operands) // 3 + 1)
    axis = operands.pop(-1 if op.name.endswith("V2") else 0)
    return _with_range(op, joined(op, operands, axis))


@dialect.op("UniformQuantizedAdd")
def uniform_add(op: Lowering) -> list[Ref]:
    return result(op, type_only(op, op.emit(Pointwise("add"), *op.inputs(2))))


@dialect.op("UniformQuantizedDot", "UniformQuantizedDotHybrid")
def uniform_dot(op: Lowering) -> list[Ref]:
    made = op.emit(MatMul(), *[ranked(op, one, 2) for one in op.inputs(2)])
    return result(op, type_only(op, made, op.attr("Tout")))
