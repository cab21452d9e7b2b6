"""Normalisation layers."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.batch_norm import inverse_deviation, normalized_by_batch
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.keras.table import (
    arguments,
    as_list,
    compute_dtype,
    dialect,
    float_input,
    setting,
)
from tracer.dialects.keras.weights import built_size, weight
from tracer.dialects.lowering import Lowering
from tracer.meanings.creation import Fill
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.reduce import BatchNorm, Norm, Reduce
from tracer.steps.record import Ref


def _axes(op: Lowering, data: Ref) -> list[int]:
    return sorted(op.scope.axes(as_list(setting(op, "axis")), op.rank(data)))


def _with_weight(op: Lowering, function: str, data: Ref, name: str, axes: Sequence[int]) -> Ref:
    sizes = [built_size(op, data, axis) for axis in axes]
    stored = weight(op, name, [None] * len(axes), *sizes)
    if len(axes) == 1:
        return op.emit(PerChannel(function, axes[0], name), data, stored)
    own = iter(op.shape(stored))
    spread = [next(own) if axis in axes else 1 for axis in range(op.rank(data))]
    return op.emit(Pointwise(function), data, reshaped(op, stored, spread))


def _affine(op: Lowering, data: Ref, axes: Sequence[int]) -> Ref:
    if op.attr("scale", True):
        data = _with_weight(op, "mul", data, "gamma", axes)
    return _with_weight(op, "add", data, "beta", axes) if op.attr("center", True) else data


@dialect.op("BatchNormalization", "SyncBatchNormalization")
def batch_normalization(op: Lowering) -> Ref:
    data = float_input(op)
    axis, *others = _axes(op, data)
    if others:
        return op.shaped("batch_norm", "... -> ...", data)[0]
    size, dtype = built_size(op, data, axis), compute_dtype(op)

    def vector(name: str, switch: str = "", neutral: float = 0.0) -> Ref:
        if switch and not op.attr(switch, True):
            return op.emit(Fill(), op.literal([size]), op.literal(neutral, dtype))
        return weight(op, name, [None], size)

    vectors = [vector("gamma", "scale", 1.0), vector("beta", "center")]
    if arguments(op, "inputs", "training")[1] is True and op.attr("trainable", True):
        return normalized_by_batch(op, data, vectors[0], vectors[1], axis, op.attr("epsilon", 1e-3))
    vectors += [vector("moving_mean"), vector("moving_variance")]
    return op.emit(BatchNorm(axis, op.attr("epsilon", 1e-3)), data, *vectors)


@dialect.op("LayerNormalization")
def layer_normalization(op: Lowering) -> Ref:
    data = float_input(op)
    axes, epsilon = _axes(op, data), op.attr("epsilon", 1e-3)
    # it divides by the standard deviation, without centring or a bias
    if op.attr("rms_scaling", False):
        op.ignore("center", "scale")
        variance = op.emit(Reduce("var", axes, True), data)
        scaled = op.emit(Pointwise("mul"), data, inverse_deviation(op, variance, epsilon))
        return _with_weight(op, "mul", scaled, "gamma", axes)
    return _affine(op, op.emit(Norm("standard", axes, epsilon), data), axes)


@dialect.op("RMSNormalization")
def rms_normalization(op: Lowering) -> Ref:
    data = float_input(op)
    axes = _axes(op, data)
    normed = op.emit(Norm("rms", axes, op.attr("epsilon", 1e-6)), data)
    return _with_weight(op, "mul", normed, "scale", axes)


@dialect.op("GroupNormalization")
def group_normalization(op: Lowering) -> Ref:
    data, groups = float_input(op), setting(op, "groups")
    axis, rank = _axes(op, data)[0], op.rank(data)
    epsilon = op.attr("epsilon", 1e-3)
    if groups == -1:  # a group per channel
        norm = Norm("standard", [other for other in range(1, rank) if other != axis], epsilon)
    else:
        norm = Norm("standard", list(range(1, rank)), epsilon, groups, axis)
    return _affine(op, op.emit(norm, data), [axis])


@dialect.op("UnitNormalization")
def unit_normalization(op: Lowering) -> Ref:
    data = float_input(op)
    return op.emit(Norm("l2", _axes(op, data), 1e-12), data)


@dialect.op("LayerScale")
def layer_scale(op: Lowering) -> Ref:
    """A custom layer of ConvNeXt in keras.applications."""
    op.ignore("init_values")
    stored = weight(op, "gamma variable", [setting(op, "projection_dim")])
    return op.emit(Pointwise("mul"), float_input(op), stored)
