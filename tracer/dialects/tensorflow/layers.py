"""Biases, normalisation, resizing, and the fused ops of Grappler and TFJS."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.arithmetic import fake_quantized, scaled_and_biased
from tracer.dialects.idioms.batch_norm import (
    batch_statistics,
    moving_average,
    normalized_by_batch,
    unbiased,
)
from tracer.dialects.idioms.operands import (
    nonnegative_sizes,
    positive_attr,
    require_min_rank,
    with_rank,
)
from tracer.dialects.idioms.resizing import image_resize
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.arithmetic import batch_matmul, matrix_product
from tracer.dialects.tensorflow.table import dialect, unspecified
from tracer.dialects.tensorflow.windows import (
    convolved,
    from_vector_layout,
    layout_of,
    to_vector_layout,
)
from tracer.meanings.blocks import DepthToSpace, SpaceToBatch
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.reduce import BatchNorm, Norm
from tracer.meanings.response_norm import ResponseNorm
from tracer.steps.record import Ref

# Keyed by lower-case name, since TFJS accepts any case.
_ACTIVATIONS = {
    **{name: name for name in ("relu", "relu6", "elu", "sigmoid", "tanh", "softplus", "mish")},
    "geluapproximate": "gelu_tanh",
    "geluexact": "gelu",
    "_fusedhardswish": "hard_swish",
    "_mklswish": "swish",
    "_mklfusedmish": "mish",
}
_WITH_OPERAND = {"add": "add", "addv2": "add", "mul": "mul", "prelu": "prelu"}
_RESIZES = {
    "ResizeNearestNeighbor": "nearest",
    "ResizeBilinear": "linear",
    "ResizeBicubic": "cubic",
    "ResizeArea": "overlap",
}


def channel_axis(op: Lowering) -> int:
    return 1 if layout_of(op).startswith("NC") else -1


@dialect.op("BiasAdd", "BiasAddV1")
def bias_add(op: Lowering) -> Ref:
    data, bias = op.inputs(2)
    require_min_rank(op, data, 2)
    if bias.fact.shape is not None:
        op.scope.shape(bias.fact, 1, "bias")
    return op.emit(PerChannel("add", channel_axis(op)), data, bias)


def _biased(op: Lowering, data: Ref, bias: Ref, axis: int) -> Ref:
    """Adds a fused bias. Grappler also fuses an Add of any shape as one, which TFJS broadcasts."""
    is_vector = bias.fact.shape is None or (op.rank(bias) == 1 and bias.fact.size != 1)
    return op.emit(PerChannel("add", axis) if is_vector else Pointwise("add"), data, bias)


def _apply_fused_ops(op: Lowering, data: Ref, names: Sequence[str], extra: list[Ref]) -> Ref:
    """Applies the fused ops in `names`. Each takes its own operands from the front of `extra`."""
    axis, epsilon = channel_axis(op), op.attr("epsilon", 1e-4)
    slope = op.attr("leakyrelu_alpha", 0.2)

    def take(count: int) -> list[Ref]:
        if len(extra) < count:
            op.invalid(f"it has too few inputs for the fused ops {list(names)}")
        return [extra.pop(0) for _ in range(count)]

    for name in map(str.lower, names):
        if name == "biasadd":
            data = _biased(op, data, take(1)[0], axis)
        elif name == "fusedbatchnorm":
            data = op.emit(BatchNorm(axis, epsilon), data, *take(4))
        elif name in _WITH_OPERAND:
            data = op.emit(Pointwise(_WITH_OPERAND[name]), data, *take(1))
        elif name == "leakyrelu":
            data = op.emit(Pointwise("leaky_relu", (slope,)), data)
        elif name not in ("noop", "identity", "linear", ""):
            data = op.emit(Pointwise(_ACTIVATIONS.get(name, name)), data)
    return data


@dialect.op(
    "_FusedConv2D", "_FusedConv3D", "_FusedDepthwiseConv2dNative", "FusedDepthwiseConv2dNative"
)
def fused_conv(op: Lowering) -> Ref:
    made = convolved(op, from_vector_layout(op, op.input(0)), op.input(1))
    extra = [
        from_vector_layout(op, r) if len(r.fact.shape or ()) == 5 else r for r in op.inputs()[2:]
    ]
    return to_vector_layout(op, _apply_fused_ops(op, made, op.attr("fused_ops", ()), extra))


@dialect.op("_FusedMatMul")
def fused_matmul(op: Lowering) -> Ref:
    return _apply_fused_ops(op, matrix_product(op), op.attr("fused_ops", ()), op.inputs()[2:])


@dialect.op("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "_FusedBatchNormEx")
def batch_norm(op: Lowering) -> list[Ref]:
    data, scale, bias, mean, variance = op.inputs(5)
    axis, epsilon = channel_axis(op), op.attr("epsilon", 1e-4)
    op.ignore("exponential_avg_factor", "num_side_inputs")
    rank = 5 if "D" in op.attr("data_format", "") else 4
    data = with_rank(op, data, rank)
    if op.attr("is_training", True):
        made = normalized_by_batch(op, data, scale, bias, axis, epsilon)
        own = batch_statistics(op, data, axis, scale.fact.dtype)
        statistics = [own[0], unbiased(op, own[1], data, axis), *own]
        if (share := op.attr("exponential_avg_factor", 1.0)) != 1:
            statistics[:2] = [
                moving_average(op, *one, share) for one in zip((mean, variance), statistics)
            ]
    else:
        made = op.emit(BatchNorm(axis, epsilon), data, scale, bias, mean, variance)
        statistics = [mean, variance, mean, variance]
    for side in op.inputs()[5:]:
        made = op.emit(Pointwise("add", broadcasts=False), made, side)
    made = _apply_fused_ops(op, made, [op.attr("activation_mode", "Identity")], [])
    return [made, *statistics, unspecified(op, scale.fact.dtype)]


@dialect.op("_MklFusedBatchMatMulV2")
def fused_batch_matmul(op: Lowering) -> Ref:
    return _apply_fused_ops(op, batch_matmul(op), op.attr("fused_ops", ()), op.inputs()[2:])


@dialect.op("_MklLayerNorm")
def layer_norm(op: Lowering) -> Ref:
    data, scale, bias = op.inputs(3)
    made = op.emit(Norm("standard", [-1], op.attr("epsilon", 1e-3)), data)
    return scaled_and_biased(op, made, scale, bias, -1)


@dialect.op("_MklFusedInstanceNorm")
def fused_instance_norm(op: Lowering) -> Ref:
    data, scale, bias = op.inputs(3)
    axes = op.attr("reduction_axes")
    channel = -1 if 1 in axes else 1
    made = op.emit(Norm("standard", axes, op.attr("epsilon", 1e-4)), data)
    made = scaled_and_biased(op, made, scale, bias, channel)
    return _apply_fused_ops(
        op, made, [n for n in op.attr("fused_ops", ()) if n != "InstanceNorm"], []
    )


@dialect.op("LRN")
def local_response_norm(op: Lowering) -> list[Ref]:
    radius = op.attr("depth_radius", 5)
    constants = op.attr("bias", 1.0), op.attr("alpha", 1.0), op.attr("beta", 0.5)
    meaning = ResponseNorm([3], (radius, radius), *constants)
    return [op.emit(meaning, with_rank(op, op.input(0), 4))]


def resized(op: Lowering, mode: str, data: Ref, size: Ref, dtype: str | None) -> Ref:
    corners = op.attr("align_corners", False) or op.attr("resize_align_corners", False)
    centres = op.attr("half_pixel_centers", False)
    if corners and centres:
        op.invalid("it has both align_corners and half_pixel_centers")
    return op.emit(image_resize(mode, corners, centres, dtype), data, size)


@dialect.op(*_RESIZES)
def resize(op: Lowering) -> Ref:
    mode = _RESIZES[op.name]
    return resized(op, mode, op.input(0), op.input(1), None if mode == "nearest" else "float32")


@dialect.op("DepthToSpace", "SpaceToDepth")
def depth_to_space(op: Lowering) -> Ref:
    meaning = DepthToSpace(
        positive_attr(op, "block_size"), layout_of(op), inverse=op.name == "SpaceToDepth"
    )
    return to_vector_layout(op, op.emit(meaning, from_vector_layout(op, op.input(0))))


@dialect.op("SpaceToBatchND", "BatchToSpaceND", "SpaceToBatch", "BatchToSpace")
def space_to_batch(op: Lowering) -> Ref:
    if op.name.endswith("ND"):
        data, blocks, pairs = op.inputs(3)
    else:
        (data, pairs), blocks = op.inputs(2), op.literal([positive_attr(op, "block_size")] * 2)
    amounts = nonnegative_sizes(
        op, pairs, None if blocks.fact.size is None else 2 * blocks.fact.size
    )
    meaning = SpaceToBatch(inverse=op.name.startswith("Batch"))
    return op.emit(meaning, data, blocks, op.literal(amounts[0::2]), op.literal(amounts[1::2]))


@dialect.op(
    "FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel"
)
def fake_quant(op: Lowering) -> Ref:
    if op.name.endswith("Args"):
        bounds = [op.literal(op.attr(*one), "float32") for one in (("min", -6.0), ("max", 6.0))]
    else:
        bounds = op.inputs(3)[1:]
    if op.name.endswith("PerChannel") and op.input(0).fact.shape:
        for bound in bounds:
            channels, count = op.shape(op.input(0))[-1], op.shape(bound, 1)[0]
            op.scope.equal(channels, count, "channels", what="range", axis=op.rank(op.input(0)) - 1)
    bits, is_narrow = op.attr("num_bits", 8), op.attr("narrow_range", False)
    return fake_quantized(op, op.input(0), bounds, bits, is_narrow)
