"""Batch norm in training mode, which takes its mean and variance from the batch."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, cast, scaled, scaled_and_biased
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reduce import Norm, Reduce
from tracer.steps.record import Ref


def _other_axes(op: Lowering, data: Ref, axis: int) -> list[int]:
    rank = op.rank(data)
    return [one for one in range(rank) if one != op.scope.axis(axis, rank)]


def normalized_by_batch(
    op: Lowering, data: Ref, scale: Ref | None, bias: Ref | None, axis: int, epsilon: float
) -> Ref:
    normed = op.emit(Norm("standard", _other_axes(op, data, axis), epsilon), data)
    return scaled_and_biased(op, normed, scale, bias, axis)


def batch_statistics(op: Lowering, data: Ref, axis: int, dtype: str | None) -> tuple[Ref, Ref]:
    """Each channel's mean and variance."""
    data, axes = cast(op, data, dtype), _other_axes(op, data, axis)
    centred = op.emit(Pointwise("sub"), data, op.emit(Reduce("mean", axes, True), data))
    squares = op.emit(Pointwise("square"), centred)
    return op.emit(Reduce("mean", axes), data), op.emit(Reduce("mean", axes), squares)


def unbiased(op: Lowering, variance: Ref, data: Ref, axis: int) -> Ref:
    """The variance with Bessel's correction: times n / (n - 1)."""
    count = dims.product([op.shape(data)[one] for one in _other_axes(op, data, axis)])
    top, bottom = (op.literal(n, variance.fact.dtype) for n in (count, dims.maximum(count - 1, 1)))
    return op.emit(Pointwise("mul"), variance, op.emit(Pointwise("div"), top, bottom))


def inverse_deviation(op: Lowering, variance: Ref, epsilon: float) -> Ref:
    """1 / sqrt(variance + epsilon)."""
    return op.emit(Pointwise("rsqrt"), applied(op, "add", variance, epsilon))


def moving_average(op: Lowering, old: Ref, new: Ref, share: float) -> Ref:
    """Updates a moving average. `share` is the weight of the new value."""
    return op.emit(Pointwise("add"), scaled(op, old, 1 - share), scaled(op, new, share))
