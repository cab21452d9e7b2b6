"""The com.microsoft.nchwc ops, which onnxruntime's highest optimisation level writes for one CPU.

Their tensors have NCHW shapes, with the channels padded to whole blocks and stored block by block.
The steps treat the channels as if in plain order. Only the two reorder ops and the kernels have no
values.
"""

from __future__ import annotations

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.fused import with_fused_ops
from tracer.dialects.microsoft.table import standard
from tracer.dialects.onnx.windows import convolved
from tracer.dialects.registry import Dialect
from tracer.dims import CauseKind
from tracer.meanings.resize import Resize
from tracer.steps.record import Ref

dialect = Dialect()

_LARGEST_BLOCK = 16  # channels, with AVX-512 or NEON; with AVX2 it is 8


@dialect.op("ReorderInput")
def into_blocks(op: Lowering) -> list[Ref]:
    is_last = op.attr("channels_last", 0)
    shape = op.shape(op.input(0))
    channels = shape[op.scope.axis(-1 if is_last else 1, len(shape))]
    padded = dims.ceil_div(channels, _LARGEST_BLOCK) * _LARGEST_BLOCK
    if padded != dims.ceil_div(channels, 8) * 8:
        cause = op.scope.cause(CauseKind.UNTRACKED, "its channels are padded to suit the CPU")
        padded = op.scope.unknown(cause, dims.least(channels), padded)
    signature = f"{'N,...,_' if is_last else 'N,_,...'} -> N,C,..."
    return op.shaped("into_channel_blocks", signature, sizes={"C": padded})


@dialect.op("ReorderOutput")
def out_of_blocks(op: Lowering) -> list[Ref]:
    shape, channels = op.shape(op.input(0)), op.attr("channels", 0)
    op.scope.at_most(channels, shape[op.scope.axis(1, len(shape))], what="channels", axis=1)
    signature = f"N,_,... -> {'N,...,C' if op.attr('channels_last', 0) else 'N,C,...'}"
    return op.shaped("out_of_channel_blocks", signature, sizes={"C": channels})


@dialect.op("Conv")
def conv(op: Lowering) -> Ref:
    data, blocked = op.inputs(2)
    (kernel,) = op.shaped("kernel_out_of_blocks", "... -> ...", blocked)
    return with_fused_ops(op, convolved(op, data, kernel), 1)


@dialect.op("MaxPool", "AveragePool", "GlobalMaxPool", "GlobalAveragePool")
def pool(op: Lowering) -> Ref:
    return standard(op, op.node.op, op.input(0))


@dialect.op("Upsample")
def upsample(op: Lowering) -> Ref:
    data, scales = op.input(0), op.attr("scales")
    sizes = [size * scale for size, scale in zip(op.shape(data, len(scales)), scales)]
    coordinates = op.attr("coordinate_transformation_mode", "asymmetric")
    return op.emit(Resize(None, op.attr("mode", "nearest"), coordinates), data, op.literal(sizes))
