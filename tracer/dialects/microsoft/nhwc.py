"""The com.ms.internal.nhwc ops: standard ops on channels-last data, with their usual kernels.

onnxruntime writes them into a model that it has optimised for XNNPACK, QNN or WebGPU.
"""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.fused import fused_conv_channels_last
from tracer.dialects.microsoft.table import activated, standard, standard_results
from tracer.dialects.onnx.quantized import dequantized_bias, dequantized_input, requantized
from tracer.dialects.onnx.windows import pooled
from tracer.dialects.registry import Dialect
from tracer.meanings.layout import channels_last
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Ref

dialect = Dialect()

dialect.op("Conv")(fused_conv_channels_last)

_TRANSPOSED = (
    "AveragePool BatchNormalization ConvTranspose DepthToSpace GlobalAveragePool GlobalLpPool "
    "GlobalMaxPool GridSample InstanceNormalization LRN LpPool MaxPool MaxUnpool QLinearConv "
    "SpaceToDepth"
)


def _to_first(op: Lowering, data: Ref) -> Ref:
    rank = op.rank(data)
    return op.emit(Transpose([0, -1, *range(1, rank - 1)]), data)


def _to_last(op: Lowering, data: Ref) -> Ref:
    return op.emit(Transpose([0, *range(2, op.rank(data)), 1]), data)


@dialect.op(*_TRANSPOSED.split())
def between_transposes(op: Lowering) -> list[Ref]:
    name, operands = op.node.op, list(op.operands)
    for index in range(2 if name == "MaxUnpool" else 1):
        operands[index] = _to_first(op, op.input(index))
    result, *others = standard_results(op, name, *operands, opset=op.node.version)
    if name == "MaxPool":
        others = [_to_last(op, indices) for indices in others]
    return [activated(op, _to_last(op, result)), *others]


@dialect.op("Resize")
def resize(op: Lowering) -> Ref:
    """Its scales and sizes are already in the data's axis order."""
    return standard(op, "Resize", *op.operands, opset=op.node.version)


@dialect.op("QLinearAveragePool")
def quantized_average_pool(op: Lowering) -> Ref:
    layout = channels_last(len(op.attr("kernel_shape")))
    return requantized(op, pooled(op, "mean", dequantized_input(op, 0), layout), 3)


@dialect.op("QLinearConvTranspose")
def quantized_conv_transpose(op: Lowering) -> Ref:
    operands = _to_first(op, dequantized_input(op, 0)), dequantized_input(op, 3, axis=1)
    result = _to_last(op, standard(op, "ConvTranspose", *operands))
    return requantized(op, biased(op, result, dequantized_bias(op, 8, 0)), 6)
