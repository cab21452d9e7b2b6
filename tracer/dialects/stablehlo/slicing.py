"""Ops that read or write a slice of a tensor."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.movement import stacked
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import integers
from tracer.dialects.stablehlo.table import dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.slicing import OPEN, Crop, Paste, Slice
from tracer.steps.record import Ref


@dialect.op("slice")
def slice_(op: Lowering) -> Ref:
    starts = integers(op, "start_indices")
    limits = integers(op, "limit_indices", len(starts))
    return sliced(op, op.input(0), starts, limits, integers(op, "strides", len(starts), 1))


@dialect.op("real_dynamic_slice")
def real_dynamic_slice(op: Lowering) -> Ref:
    data, starts, limits, strides = op.inputs(4)
    firsts = op.sizes(starts)
    return sliced(op, data, firsts, op.sizes(limits, len(firsts)), op.sizes(strides, len(firsts)))


def sliced(
    op: Lowering, data: Ref, starts: Sequence[Dim], limits: Sequence[Dim], strides: Sequence[Dim]
) -> Ref:
    """Unlike Python's slice, this one must lie within the tensor."""
    shape = op.shape(data, len(starts))
    if any(dims.greatest(stride) < 1 for stride in strides):
        op.invalid(f"its strides {list(strides)} are not all positive")
    cuts = list(zip(starts, limits, strides))
    axes = [axis for axis, cut in enumerate(cuts) if cut != (0, shape[axis], 1)]
    if not axes:
        return data
    firsts, lasts, steps = zip(*[cuts[axis] for axis in axes])
    is_fixed = all(isinstance(number, int) for number in (*firsts, *lasts, *steps))
    if is_fixed and all(
        0 <= a <= b <= dims.least(shape[i]) for i, a, b in zip(axes, firsts, lasts)
    ):
        return op.emit(Slice(axes, steps), data, op.literal(firsts), op.literal(lasts))
    sizes = [op.scope.count(last - first, "slice size") for first, last in zip(firsts, lasts)]
    # XLA runs a slice whose start is computed as a dynamic_slice, which moves the box inside.
    shifts = any(
        one.cause.kind is not dims.CauseKind.INPUT for n in firsts for one in dims.symbols(n)
    )
    if not shifts and any(dims.least(size) < 0 for size in sizes):
        shifts = True  # or Crop would allow for a size of -1, which means the rest
        for axis, last in zip(axes, lasts):
            op.scope.at_most(last, shape[axis], "out-of-range", what="end", axis=axis)
    box = op.emit(Crop(axes, shifts), data, op.literal(firsts), op.literal(sizes))
    return box if all(step == 1 for step in steps) else _strided(op, box, axes, strides)


def _strided(op: Lowering, box: Ref, axes: list[int], strides: Sequence[Dim]) -> Ref:
    steps = [step for axis in axes if isinstance(step := strides[axis], int)]
    if len(steps) == len(axes):
        bounds = [op.literal([bound] * len(axes)) for bound in (0, OPEN)]
        return op.emit(Slice(axes, steps), box, *bounds)
    for stride in strides:
        op.scope.at_most(1, stride, "out-of-range", what="stride")
    resolved = map(op.scope.knowledge.resolve, strides)
    shape = tuple(map(dims.ceil_div, op.shape(box), resolved))
    return op.stated(Fact(box.fact.dtype, shape))[0]


@dialect.op("dynamic_slice")
def dynamic_slice(op: Lowering) -> Ref:
    data, *starts = op.inputs()
    sizes = integers(op, "slice_sizes")
    _check_starts(op, starts, len(op.shape(data, len(sizes))))
    if not sizes:
        return data
    return op.emit(Crop(None, True), data, stacked(op, starts, 0), op.literal(sizes))


@dialect.op("dynamic_update_slice")
def dynamic_update_slice(op: Lowering) -> Ref:
    data, _ = op.inputs(2)
    starts = op.inputs()[2:]
    _check_starts(op, starts, len(starts) if data.fact.shape is None else op.rank(data))
    return op.emit(Paste(), *op.inputs())


def _check_starts(op: Lowering, starts: Sequence[Ref], rank: int) -> None:
    if len(starts) != rank:
        op.invalid(f"it has {len(starts)} start indices for {rank} axes")
    for start in starts:
        op.scope.shape(start.fact, 0, "start index")
