"""Copies, reshapes, stacks, fills, ranges and pads."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim, Expr
from tracer.meanings.creation import Fill, Range, ShapeOf
from tracer.meanings.elementwise import Copy
from tracer.meanings.indexing import ScatterND
from tracer.meanings.movement import Concat, Pad, Split
from tracer.meanings.reshaping import DropAxes, InsertAxes, Reshape
from tracer.steps.record import Ref


def reshaped(op: Lowering, data: Ref, shape: Sequence[Dim]) -> Ref:
    return op.emit(Reshape(), data, op.literal(shape))


def stacked(op: Lowering, parts: Sequence[Ref], axis: int) -> Ref:
    return op.emit(Concat(axis), *[op.emit(InsertAxes([axis]), part) for part in parts])


def unstacked(op: Lowering, data: Ref, axis: int, count: int) -> list[Ref]:
    parts = op.emit_all(Split(axis, count), data, op.literal([1] * count))
    return [op.emit(DropAxes([axis]), part) for part in parts]


def filled_like(op: Lowering, data: Ref, value: float, dtype: str | None = None) -> Ref:
    """A tensor with the shape of `data`, filled with one value."""
    return op.emit(Fill(), op.emit(ShapeOf(), data), op.literal(value, dtype or data.fact.dtype))


def emit_range(
    op: Lowering, end: Dim, start: Dim = 0, step: Dim = 1, *, dtype: str | None = "int64"
) -> Ref:
    return op.emit(Range(), *[op.literal(one, dtype) for one in (start, end, step)])


def strict_range(op: Lowering, *bounds: Ref) -> Ref:
    """TensorFlow's range, in which a step that leads away from the limit is an error."""
    start, limit, step = ((op.fact(ref).contents or [None])[0] for ref in bounds)
    if isinstance(start, int | Expr) and isinstance(limit, int | Expr) and isinstance(step, int):
        op.scope.count((limit - start) * dims.sign(step), "range's length")
    elif all(map(op.is_known, bounds)) and None not in (start, limit, step):
        first, last, stride = (op.numbers(ref)[0] for ref in bounds)
        if (last - first) * stride < 0:
            op.invalid(f"steps of {stride} never get from {first} to {last}")
    return op.emit(Range(), *bounds)


def padded_by_pairs(op: Lowering, pad: Pad, data: Ref, pairs: Ref, *value: Ref) -> Ref:
    """Pads by amounts that are one tensor of (before, after) rows, as in TensorFlow."""
    rank = None if data.fact.shape is None else 2 * op.rank(data)
    amounts = op.sizes(pairs, rank)
    return op.emit(pad, data, op.literal(amounts[0::2]), op.literal(amounts[1::2]), *value)


def as_matrix(op: Lowering, data: Ref, axis: int) -> Ref:
    """Flattens the axes before `axis` into rows, and the others into columns."""
    shape = op.shape(data)
    return reshaped(op, data, [dims.product(shape[:axis]), dims.product(shape[axis:])])


def moved_order(rank: int, sources: Sequence[int], targets: Sequence[int]) -> list[int]:
    """The permutation of NumPy's moveaxis."""
    order = [axis for axis in range(rank) if axis not in sources]
    for target, axis in sorted(zip(targets, sources)):
        order.insert(target, axis)
    return order


def scattered_into_zeros(op: Lowering, indices: Ref, updates: Ref, shape: Ref) -> Ref:
    """TensorFlow's scatter_nd, in which updates to the same position add up."""
    zeros = op.emit(Fill(), shape, op.literal(0, updates.fact.dtype))
    return op.emit(ScatterND("add"), zeros, indices, updates)


def copy_input(op: Lowering) -> Ref:
    """A complete rule for an op that gives its input unchanged."""
    return op.emit(Copy(), op.input(0))
