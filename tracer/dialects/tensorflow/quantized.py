"""Quantised ops. Most give the minimum and maximum of their real range as two more results."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.arithmetic import matrix_product
from tracer.dialects.tensorflow.arrays import joined
from tracer.dialects.tensorflow.layers import resized
from tracer.dialects.tensorflow.table import dialect, emit_results, fact_without_steps, shaped
from tracer.dialects.tensorflow.windows import convolved, pooled
from tracer.facts.fact import Fact, Shape
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.reduce import Reduce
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
_FINEST = 2.0**-126  # the step for an empty range
_RANGED = "*s -> *s; (); ()"

shaped("QuantizeAndDequantize UniformQuantizedClipByValue", "*s -> *s")
shaped("QuantizeV2", "*s; *range; *range -> *s; *range; *range", "T=", "float32")
shaped("Dequantize", "*s -> *s", "dtype=float32")
shaped("UniformQuantize UniformDequantize UniformRequantize", "*s -> *s", "Tout=")
shaped("RequantizationRange RequantizationRangePerChannel", "-> (); ()", "float32")
shaped(
    "QuantizedRelu QuantizedRelu6 QuantizedReluX Requantize RequantizePerChannel"
    " QuantizeDownAndShrinkRange QuantizedBatchNormWithGlobalNormalization",
    _RANGED,
    "out_type=quint8",
    "float32",
)
shaped("QuantizedBiasAdd", "*b,C; C -> *b,C; (); ()", "out_type=", "float32")
shaped("QuantizedInstanceNorm", "N,H,W,C -> N,H,W,C; (); ()", 0, "float32")


@dialect.op("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def rounded_to_codes(op: Lowering) -> Ref:
    """Quantises symmetrically, with the smallest step that covers the range, and dequantises."""
    (data, *bounds), count = op.inputs(3), op.optional(3)
    bits = op.attr("num_bits", 8) if not count else op.is_known(count) and op.integer(count)
    is_even = op.attr("round_mode", "HALF_TO_EVEN") == "HALF_TO_EVEN"
    if not (is_even and 2 <= bits <= 16) or data.fact.shape is None:
        return op.shaped(op.name, "*s -> *s")[0]
    is_signed, is_narrow = op.attr("signed_input", True), op.attr("narrow_range", False)
    low = is_narrow - 2 ** (bits - 1) if is_signed else 0
    high, axis = 2 ** (bits - is_signed) - 1, op.attr("axis", -1)
    if not op.attr("range_given", bool(count)):
        others = [other for other in range(op.rank(data)) if other != axis]
        bounds = [op.emit(Reduce(function, others), data) for function in ("min", "max")]
    steps = [applied(op, "div", bound, code) for bound, code in zip(bounds, (low, high)) if code]
    step = op.emit(Pointwise("max"), *steps, op.literal(_FINEST, data.fact.dtype))
    for function, code in (("max", low), ("min", high)):
        # otherwise the codes' type does the clamping
        if bits not in (8, 16) or (code < 0 and is_narrow):
            meaning = Pointwise(function) if axis < 0 else PerChannel(function, axis, "range")
            data = op.emit(meaning, data, applied(op, "mul", step, code))
    dtype, along = (
        f"{'' if is_signed else 'u'}int{8 if bits <= 8 else 16}",
        None if axis < 0 else axis,
    )
    codes = op.emit(Quantize(dtype, along), data, step)
    return op.emit(Dequantize(data.fact.dtype, along), codes, step)


def _with_range(op: Lowering, made: Ref, dtype: str | None = None, bound: Shape = ()) -> list[Ref]:
    """The shape of `made` without its values, and then the two results that hold its range."""
    return emit_results(op, fact_without_steps(op, made, dtype), *[Fact("float32", bound)] * 2)


@dialect.op(*[f"Quantized{name}" for name in _CONVS.split()])
def conv(op: Lowering) -> list[Ref]:
    name, made = op.name, convolved(op, op.input(0), op.input(1))
    if name.endswith("Requantize"):
        return _with_range(op, made, op.attr("out_type", "quint8" if "Relu" in name else "qint8"))
    # If the kernel has a range per channel, so does the result.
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
    return emit_results(op, fact_without_steps(op, op.emit(Pointwise("add"), *op.inputs(2))))


@dialect.op("UniformQuantizedDot", "UniformQuantizedDotHybrid")
def uniform_dot(op: Lowering) -> list[Ref]:
    made = op.emit(MatMul(), *[with_rank(op, one, 2) for one in op.inputs(2)])
    return emit_results(op, fact_without_steps(op, made, op.attr("Tout")))
