"""Losses, and the ops that backpropagation adds to a graph."""

from __future__ import annotations

from functools import reduce
from itertools import accumulate

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.idioms.operands import nonnegative_sizes, require_min_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.layers import channel_axis
from tracer.dialects.tensorflow.table import (
    dialect,
    emit_results,
    fact_with_sizes,
    fact_without_steps,
    shaped,
    sizes_vector,
    unspecified,
)
from tracer.dialects.tensorflow.windows import convolved, pooled
from tracer.dims import Dim
from tracer.facts.fact import Fact, Shape
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reduce import Reduce
from tracer.steps.record import Ref

shaped("SparseSoftmaxCrossEntropyWithLogits", "B,C; B -> B; B,C")
shaped(
    "EluGrad InvGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad SigmoidGrad"
    " SoftplusGrad SoftsignGrad SqrtGrad TanhGrad FakeQuantWithMinMaxArgsGradient",
    "*s; *s -> *s",
)
dialect.pointwise(IgammaGradA="igamma_grad_a", RandomGammaGrad="random_gamma_grad")
shaped(
    "FakeQuantWithMinMaxVarsGradient FakeQuantWithMinMaxVarsPerChannelGradient"
    " QuantizeAndDequantizeV4Grad",
    "*s; *s; *range; *range -> *s; *range; *range",
)
shaped("LRNGrad", "N,H,W,C; N,H,W,C; N,H,W,C -> N,H,W,C")
shaped("MaxPoolGrad MaxPoolGradV2 MaxPool3DGrad", "*x; *y; *y -> *x", 2)
shaped("MaxPoolGradGrad MaxPoolGradGradV2 MaxPool3DGradGrad", "*x; *y; *x -> *y")
shaped("MaxPoolGradWithArgmax", "*x; *y; *y -> *x")
shaped("MaxPoolGradGradWithArgmax", "*x; *x; *y -> *y")
shaped("FractionalMaxPoolGrad", "*x; *y; *y -> *x")
shaped("FractionalAvgPoolGrad", "[N,H,W,C]; N,_,_,C -> N,H,W,C", 1)
shaped("Dilation2DBackpropInput", "N,H,W,C; _,_,C; N,_,_,C -> N,H,W,C")
shaped("Dilation2DBackpropFilter", "N,_,_,C; H,W,C; N,_,_,C -> H,W,C")
shaped("ResizeBilinearGrad ResizeBicubicGrad", "N,_,_,C; N,H,W,C -> N,H,W,C", 1)
shaped("ScaleAndTranslateGrad", "N,_,_,C; N,H,W,C -> N,H,W,C")
shaped("ResizeNearestNeighborGrad", "N,_,_,C; [H,W] -> N,H,W,C")
shaped("CropAndResizeGradBoxes", "R,_,_,C; _,_,_,C; R,4; R -> R,4")
shaped("CropAndResizeGradImage", "R,_,_,C; R,4; R; [N,H,W,C] -> N,H,W,C", "T=")
shaped("StridedSliceGrad", "[*s] -> *s", 4)
shaped("BatchNormWithGlobalNormalization", "N,H,W,C; C; C; C; C -> N,H,W,C")
shaped("BatchNormWithGlobalNormalizationGrad", "*b,C; C; C; C; *b,C -> *b,C; C; C; C; C")


@dialect.op("L2Loss")
def l2_loss(op: Lowering) -> Ref:
    return applied(op, "mul", op.emit(Reduce("sum_square", None), op.input(0)), 0.5)


@dialect.op("SoftmaxCrossEntropyWithLogits")
def cross_entropy(op: Lowering) -> list[Ref]:
    both = fact_without_steps(op, op.emit(Pointwise("mul"), *op.inputs(2)))
    shape = op.scope.shape(both, 2, "logits")
    return emit_results(op, Fact(both.dtype, shape[:1]), Fact(both.dtype, shape))


@dialect.op("BiasAddGrad")
def bias_gradient(op: Lowering) -> Ref:
    data = op.input(0)
    require_min_rank(op, data, 2)
    if data.fact.shape is None:
        return emit_results(op, Fact(data.fact.dtype, op.shape(data, 1)))[0]
    rank = op.rank(data)
    return op.emit(Reduce("sum", [i for i in range(rank) if i != channel_axis(op) % rank]), data)


@dialect.op(
    "FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3", "_FusedBatchNormGradEx"
)
def batch_norm_gradient(op: Lowering) -> list[Ref]:
    data = "*b,C" if channel_axis(op) == -1 else "N,C,*b"
    signature = f"{data}; {data}; C -> {data}; C; C; {data}"
    *gradients, side = op.shaped(op.name, signature, dtypes=[0, 2, 2, 0])
    return [*gradients, *[unspecified(op, op.input(2).fact.dtype) for _ in range(2)], side]


def _forward_operand(op: Lowering, given: Ref, is_sizes: bool) -> Ref:
    """The forward op's operand, or a placeholder for it if the gradient op gets only its sizes."""
    if not is_sizes:
        return given
    shape = nonnegative_sizes(op, given, 5 if "3D" in op.name else 4)
    return Ref(Fact(op.inputs()[-1].fact.dtype, shape), None, op.scope.cause(dims.CauseKind.DATA))


def _gradient_of(op: Lowering, operand: Ref, forward: Ref) -> list[Ref]:
    """The gradient for `operand`. The incoming gradient must have the forward result's shape."""
    shape = op.scope.shape(fact_without_steps(op, forward))
    op.scope.same_shape(shape, op.shape(op.inputs()[-1], len(shape)), "result and its gradient")
    return emit_results(op, Fact(operand.fact.dtype, op.shape(operand, len(shape))))


@dialect.op(
    "Conv2DBackpropFilter",
    "Conv2DBackpropFilterV2",
    "Conv3DBackpropFilter",
    "Conv3DBackpropFilterV2",
    "DepthwiseConv2dNativeBackpropFilter",
)
def kernel_gradient(op: Lowering) -> list[Ref]:
    is_sizes = op.name not in ("Conv2DBackpropFilterV2", "Conv3DBackpropFilter")
    kernel = _forward_operand(op, op.input(1), is_sizes)
    return _gradient_of(op, kernel, convolved(op, op.input(0), kernel))


@dialect.op("DepthwiseConv2dNativeBackpropInput")
def depthwise_input_gradient(op: Lowering) -> list[Ref]:
    data = _forward_operand(op, op.input(0), True)
    return _gradient_of(op, data, convolved(op, data, op.input(1)))


@dialect.op("AvgPoolGrad", "AvgPool3DGrad")
def mean_pool_gradient(op: Lowering) -> list[Ref]:
    data = _forward_operand(op, op.input(0), True)
    return _gradient_of(op, data, pooled(op, "mean", data))


@dialect.op("MirrorPadGrad")
def mirror_pad_gradient(op: Lowering) -> list[Ref]:
    data, pairs = op.inputs(2)
    amounts = nonnegative_sizes(op, pairs, 2 * op.rank(data))
    columns = zip(op.shape(data), amounts[0::2], amounts[1::2])
    shape = tuple([op.scope.count(size - before - after) for size, before, after in columns])
    return emit_results(op, Fact(data.fact.dtype, shape))


@dialect.op("TileGrad")
def tile_gradient(op: Lowering) -> list[Ref]:
    data, repeats = op.inputs(2)
    pairs = zip(op.shape(data), nonnegative_sizes(op, repeats, op.rank(data)))
    shape = tuple([op.scope.divide(size, count, what="repeat") for size, count in pairs])
    return emit_results(op, Fact(data.fact.dtype, shape))


@dialect.op("ConcatOffset")
def concat_offsets(op: Lowering) -> list[Ref]:
    along, *parts = op.inputs()
    if not op.is_known(along) or any(part.fact.size is None for part in parts):
        return emit_results(op, *[Fact(part.fact.dtype, op.shape(part, 1)) for part in parts])
    shapes = [op.scope.shape(fact_with_sizes(op, part, None), parts[0].fact.size) for part in parts]
    rank = len(shapes[0])
    axis = op.scope.axis(op.integer(along), rank)
    starts = accumulate([shape[axis] for shape in shapes[:-1]], initial=0)
    offsets = [[start if index == axis else 0 for index in range(rank)] for start in starts]
    return emit_results(op, *[sizes_vector(offset, parts[0].fact.dtype) for offset in offsets])


@dialect.op("BroadcastGradientArgs")
def axes_to_sum(op: Lowering) -> list[Ref]:
    """For each shape, the axes on which it is 1 or missing. Equal shapes give no axes."""
    dtype = op.input(0).fact.dtype
    if any(one.fact.size is None for one in op.inputs(2)):
        cause = op.why_unknown(next(one for one in op.inputs(2) if one.fact.size is None))
        return emit_results(op, *[Fact(dtype, op.scope.unknown_shape(1, cause)) for _ in range(2)])
    left, right = (nonnegative_sizes(op, one) for one in op.inputs(2))
    rank = len(op.scope.broadcast([left, right]))
    differ: Dim = 1
    if len(left) == len(right):
        alike: list[Dim] = [1, *map(dims.is_equal, left, right)]
        differ = dims.negation(reduce(dims.conjunction, alike))
    return emit_results(op, *[_unit_axes(shape, rank, differ, dtype) for shape in (left, right)])


def _unit_axes(shape: Shape, rank: int, differ: Dim, dtype: str | None) -> Fact:
    sizes = (1,) * (rank - len(shape)) + shape
    flags = [dims.conjunction(differ, dims.is_equal(size, 1)) for size in sizes]
    if all(isinstance(flag, int) for flag in flags):
        return sizes_vector([axis for axis, flag in enumerate(flags) if flag == 1], dtype)
    return Fact(dtype, (sum(flags),))
