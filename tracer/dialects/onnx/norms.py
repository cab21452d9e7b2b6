"""Normalisations."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, cast, scaled_and_biased
from tracer.dialects.idioms.batch_norm import (
    batch_statistics,
    inverse_deviation,
    moving_average,
    normalized_by_batch,
)
from tracer.dialects.idioms.movement import as_matrix, reshaped
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import apply_one_way, axes_from, dialect, dtype_attr
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import BatchNorm, Norm, Reduce
from tracer.meanings.response_norm import ResponseNorm
from tracer.steps.record import Ref

_EPSILON = 1e-5
_LEAST_FLOAT = 2.0**-149


@dialect.op("LRN")
def local_response_norm(op: Lowering) -> Ref:
    size = max(op.attr("size", 1), 1)
    constants = op.attr("bias", 1.0), op.attr("alpha", 1e-4) / size, op.attr("beta", 0.75)
    return op.emit(ResponseNorm([1], ((size - 1) // 2, size // 2), *constants), op.input(0))


@dialect.op("BatchNormalization")
def batch_norm(op: Lowering) -> list[Ref]:
    operands = op.inputs(5)
    op.ignore("is_test", "momentum")
    is_training = op.attr("training_mode", 0) or any(op.node.outputs[1:])
    is_usual = op.attr("spatial", 1) and rank_of(operands[0]) != 1
    if is_usual and not is_training:
        return [op.emit(BatchNorm(1, op.attr("epsilon", _EPSILON)), *operands)]
    data, each = ("N, C, ...", "C") if op.attr("spatial", 1) else ("N, ...", "...")
    if rank_of(operands[0]) == 1:
        data, each = "N", "1"
    tensors = "; ".join([data, *[each] * 4])
    if results := results_if_mismatched(op, "batch_norm", f"{tensors} -> {tensors}", dtypes=(0, 3)):
        return results
    if is_usual:
        return _batch_norm(op, is_training, *operands)
    # The vectors have a sample's whole shape (spatial=0), or the input is a vector. Flatten to
    # (batch, channels) to get the usual form.
    shapes = [op.shape(one) for one in operands]
    flat = [
        as_matrix(op, operands[0], 1),
        *[reshaped(op, one, [dims.product(shapes[1])]) for one in operands[1:]],
    ]
    return [reshaped(op, *pair) for pair in zip(_batch_norm(op, is_training, *flat), shapes)]


def _batch_norm(op: Lowering, is_training: bool, data: Ref, *vectors: Ref) -> list[Ref]:
    epsilon, share = op.attr("epsilon", _EPSILON), 1 - op.attr("momentum", 0.9)
    if not is_training:
        return [op.emit(BatchNorm(1, epsilon), data, *vectors)]
    scale, bias, *stored = vectors
    result = normalized_by_batch(op, data, scale, bias, 1, epsilon)
    mean, variance = batch_statistics(op, data, 1, stored[0].fact.dtype)
    updated = [moving_average(op, old, new, share) for old, new in zip(stored, (mean, variance))]
    # Up to opset 13, the batch's own statistics are results too. onnxruntime gives the inverse
    # standard deviation in the place of the variance.
    saved = [mean, inverse_deviation(op, variance, epsilon)] if len(op.node.outputs) > 3 else []
    return [result, *updated, *saved]


@dialect.op("InstanceNormalization")
def instance_norm(op: Lowering) -> Ref:
    data, scale, bias = op.inputs(3)
    norm = Norm("standard", axes_from(op, data, 2), op.attr("epsilon", _EPSILON))
    return scaled_and_biased(op, op.emit(norm, data), scale, bias, 1)


@dialect.op("GroupNormalization")
def group_norm(op: Lowering) -> Ref:
    data, scale, bias = op.inputs(3)
    groups = op.attr("num_groups")
    norm = Norm("standard", axes_from(op, data, 1), op.attr("epsilon", _EPSILON), groups)
    normed = op.emit(norm, data)
    if op.node.version < 21:  # the scale and the bias were per group, not per channel
        return op.shaped("group_affine", "... -> ...", normed, scale, bias, values=_per_group)[0]
    return scaled_and_biased(op, normed, scale, bias, 1)


def _per_group(data: Array, scale: Array, bias: Array) -> Array:
    groups = data.reshape(len(data), len(scale), -1)
    made: Array = groups * scale[:, None] + bias[:, None]
    return made.reshape(data.shape)


@dialect.op("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def layer_norm(op: Lowering) -> list[Ref]:
    """SimplifiedLayerNormalization is onnxruntime's RMS norm, written in the default domain."""
    data, scale = op.inputs(2)
    axes = axes_from(op, data, op.attr("axis", -1))
    function = "standard" if op.node.op == "LayerNormalization" else "rms"
    norm = Norm(function, axes, op.attr("epsilon", _EPSILON))
    result = op.emit(norm, data)
    for name, what, factor in (("mul", "scale", scale), ("add", "bias", op.optional(2))):
        if factor is not None:
            result = apply_one_way(op, name, what, result, factor)
    if len(op.node.outputs) == 1:
        return [result]
    dtype = dtype_attr(op, "stash_type", "float32")
    statistics = norm_statistics(op, norm, cast(op, data, dtype))
    return [result, *statistics]


def norm_statistics(op: Lowering, norm: Norm, data: Ref) -> list[Ref]:
    """The mean, if the norm subtracts one, and the inverse of the divisor."""
    average = Reduce("mean", norm.axes, True)
    means = [op.emit(average, data)] if norm.function == "standard" else []
    centred = op.emit(Pointwise("sub"), data, *means) if means else data
    variance = op.emit(average, op.emit(Pointwise("square"), centred))
    return [*means, inverse_deviation(op, variance, norm.epsilon)]


@dialect.op("LpNormalization")
def lp_norm(op: Lowering) -> Ref:
    """A vector of zeros stays zero, hence the tiny epsilon."""
    return op.emit(Norm(f"l{op.attr('p', 2)}", [op.attr("axis", -1)], _LEAST_FLOAT), op.input(0))


@dialect.op("MeanVarianceNormalization")
def mean_variance_norm(op: Lowering) -> Ref:
    data, epsilon = op.input(0), op.attr("epsilon", 1e-9)
    if data.fact.shape is None:
        return op.shaped("mean_variance_norm", "... -> ...")[0]
    axes = op.attr("axes", [0, 2, 3]) or range(op.rank(data))
    if op.node.version < 9:
        axes = [0, 1, 2, 3] if op.attr("across_channels", 0) else [0, 2, 3]
    divides = op.attr("normalize_variance", 1)
    if divides and "epsilon" not in op.node.attributes:
        # ONNX adds epsilon to the deviation and Norm to the variance. The default is so small that
        # it only guards against 0, so its square does the same.
        return op.emit(Norm("standard", axes, epsilon**2), data)
    average = Reduce("mean", axes, True)
    centred = op.emit(Pointwise("sub"), data, op.emit(average, data))
    if not divides:
        return centred
    deviation = op.emit(Pointwise("sqrt"), op.emit(average, op.emit(Pointwise("square"), centred)))
    return op.emit(Pointwise("div"), centred, applied(op, "add", deviation, epsilon))
