"""Normalisations."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.aten.creation import filled
from tracer.dialects.aten.promotion import apply
from tracer.dialects.aten.reductions import reduced
from tracer.dialects.aten.table import Sizes, axis_of, rule
from tracer.dialects.idioms.arithmetic import scaled_and_biased
from tracer.dialects.idioms.batch_norm import (
    batch_statistics,
    inverse_deviation,
    moving_average,
    normalized_by_batch,
    unbiased,
)
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.reduce import BatchNorm, Norm, Reduce
from tracer.steps.record import Ref

_MACHINE_EPSILON = {"float64": 2.0**-52}  # narrower types are normalised in float32


@rule(
    "batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training "
    "_native_batch_norm_legit_functional _batch_norm_no_update instance_norm"
)
def batch_norm(
    op: Lowering,
    x: Ref,
    weight: Ref | None,
    bias: Ref | None,
    eps: float,
    running_mean: Ref | None = None,
    running_var: Ref | None = None,
    training: bool = False,
    use_input_stats: bool = False,
    momentum: float = 0.1,
) -> list[Ref]:
    is_stored = not (training or use_input_stats)
    if is_stored and running_mean and running_var:
        scale = weight or filled(op, running_mean, fill_value=1)
        offset = bias or filled(op, running_mean, fill_value=0)
        result = op.emit(BatchNorm(1, eps), x, scale, offset, running_mean, running_var)
    elif op.name == "instance_norm":
        normed = op.emit(Norm("standard", list(range(2, op.rank(x))), eps), x)
        result = scaled_and_biased(op, normed, weight, bias, 1)
    else:
        result = normalized_by_batch(op, x, weight, bias, 1, eps)
    if len(op.node.outputs) == 1:
        return [result]
    like = running_mean or weight or x
    if is_stored:  # the CPU kernel saves no statistics
        empties = [
            filled(op, like, [0]),
            filled(op, like, [0]),
            filled(op, None, [0], dtype="uint8"),
        ]
        if op.name.endswith("functional"):
            empties[2:] = filter(None, (running_mean, running_var))
        return [result, *empties[: len(op.node.outputs) - 1]]
    mean, variance = batch_statistics(op, x, 1, like.fact.dtype)
    results = [result, mean, inverse_deviation(op, variance, eps)]
    if op.name.endswith("functional") and running_mean and running_var:
        results.append(moving_average(op, running_mean, mean, momentum))
        results.append(moving_average(op, running_var, unbiased(op, variance, x, 1), momentum))
    return results


@rule("layer_norm native_layer_norm rms_norm _fused_rms_norm")
def layer_norm(
    op: Lowering,
    x: Ref,
    normalized_shape: Sizes,
    weight: Ref | None = None,
    bias: Ref | None = None,
    eps: float | None = None,
) -> list[Ref]:
    op.ignore("cudnn_enable")
    is_rms, count = "rms" in op.name, len(normalized_shape)
    if eps is None:
        eps = _MACHINE_EPSILON.get(x.fact.dtype or "", 2.0**-23) if is_rms else 1e-5
    axes = list(range(-count, 0))
    if x.fact.shape is not None:
        axes = op.scope.axes(axes, op.rank(x))
        for axis, size in zip(axes, normalized_shape):
            op.scope.equal(op.shape(x)[axis], size, "channels", what="normalized shape", axis=axis)
    result = op.emit(Norm("rms" if is_rms else "standard", axes, eps), x)
    for function, factor in (("mul", weight), ("add", bias)):
        if factor:
            op.scope.same_shape(tuple(normalized_shape), op.shape(factor, count), "weights")
            result = apply(op, function, result, factor, dtype=x.fact.dtype)
    if len(op.node.outputs) == 1:
        return [result]
    if is_rms:
        square = op.emit(Reduce("mean", axes, True), apply(op, "mul", x, x))
        return [result, inverse_deviation(op, square, eps)]
    return [result, *_statistics(op, x, axes, True, eps)]


def _statistics(op: Lowering, x: Ref, axes: list[int], keep: bool, eps: float) -> list[Ref]:
    mean, variance = (op.emit(Reduce(name, axes, keep), x) for name in ("mean", "var"))
    return [mean, inverse_deviation(op, variance, eps)]


@rule("group_norm native_group_norm")
def group_norm(
    op: Lowering,
    x: Ref,
    weight: Ref | None = None,
    bias: Ref | None = None,
    eps: float = 1e-5,
    num_groups: int = 0,
    group: int = 0,
    N: Dim | None = None,
    C: Dim = 0,
    HxW: Dim = 0,
) -> list[Ref]:
    shape, groups = op.shape(x), num_groups or group
    if N is not None:
        stated = (N, C, HxW)
        op.scope.same_shape((*shape[:2], dims.product(shape[2:])), stated, "input and its sizes")
    norm = Norm("standard", list(range(1, max(len(shape), 2))), eps, groups)
    result = scaled_and_biased(op, op.emit(norm, x), weight, bias, 1)
    if len(op.node.outputs) == 1:
        return [result]
    each = dims.product(shape[2:]) * (shape[1] // groups)
    return [result, *_statistics(op, reshaped(op, x, [shape[0], groups, each]), [2], False, eps)]


@rule("_weight_norm _weight_norm_interface")
def weight_norm(op: Lowering, v: Ref, g: Ref, dim: int = 0) -> list[Ref]:
    kept = None if dim == -1 else axis_of(op, v, dim)
    axes = [axis for axis in range(op.rank(v)) if axis != kept]
    norm = reduced(op, "l2", v, axes, True) if axes else apply(op, "abs", v)
    return [apply(op, "mul", v, apply(op, "div", g, norm)), norm]
