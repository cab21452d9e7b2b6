"""Slices, gathers and scatters."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.deferred import deferred, vague
from tracer.dialects.onnx.table import dialect, known_ints, warn_if_spec_differs
from tracer.facts.fact import Fact
from tracer.meanings.elementwise import Cast
from tracer.meanings.indexing import (
    Gather,
    GatherElements,
    GatherND,
    OneHot,
    ScatterElements,
    ScatterND,
    TopK,
)
from tracer.meanings.movement import Concat
from tracer.meanings.slicing import OPEN, Slice
from tracer.steps.applying import end_of_range
from tracer.steps.record import Ref

_OPEN_ENDS = (2**31 - 1, 2**63 - 1)


@dialect.op("Slice")
def slice_by_attributes(op: Lowering) -> Ref:
    starts, ends = op.attr("starts"), op.attr("ends")
    axes = op.attr("axes", None) or range(len(starts))
    meaning = Slice(axes, [1] * len(axes))
    return op.emit(meaning, op.input(0), op.literal(starts), op.literal(ends))


@dialect.op("Slice", "DynamicSlice", since=10)
def slice_by_inputs(op: Lowering) -> Ref:
    data, starts, ends = op.inputs(3)
    given_axes, given_steps = op.optional(3), op.optional(4)
    count = ends.fact.size if starts.fact.size is None else starts.fact.size
    axes: Sequence[int] | None = None if count is None else range(count)
    if given_axes and given_axes.fact.size != 0:
        axes = known_ints(op, given_axes)
    if axes is None:
        return vague(op, given_axes or starts, data.fact.dtype, rank_of(data))
    if given_axes and len(set(axes)) < len(axes):
        op.invalid(f"its axes {list(axes)} name one twice")
    steps = [1] * len(axes)
    if given_steps and given_steps.fact.size != 0:
        if (known := known_ints(op, given_steps)) is None:
            return _with_unknown_steps(op, data, axes, given_steps)
        steps = known
    if min(steps, default=1) < 0:
        return _backward_slice(op, axes, steps)
    return op.emit(Slice(axes, steps), data, starts, ends)


def _with_unknown_steps(op: Lowering, data: Ref, axes: Sequence[int], steps: Ref) -> Ref:
    shape = list(op.shape(data))
    for axis in op.scope.axes(axes, len(shape)):
        shape[axis] = op.scope.unknown(op.why_unknown(steps), 0, shape[axis])
    return deferred(op, Fact(data.fact.dtype, tuple(shape)))


def _backward_slice(op: Lowering, axes: Sequence[int], steps: Sequence[int]) -> Ref:
    data, starts, ends = op.inputs(3)
    bounds = list(op.sizes(ends, len(axes)))
    opened = [
        i for i, (end, step) in enumerate(zip(bounds, steps)) if step < 0 and end in _OPEN_ENDS
    ]
    for index in opened:
        bounds[index] = -OPEN
    meaning = Slice(axes, steps, backward_floor=0)
    result = op.emit(meaning, data, starts, op.literal(bounds) if opened else ends)
    if opened and result.fact.shape is not None:
        why = "a backward slice ends at the largest integer, which the runtime takes as open"
        warn_if_spec_differs(op, result, {axes[index]: 0 for index in opened}, why)
    return result


@dialect.op("Gather")
def gather(op: Lowering) -> Ref:
    return op.emit(Gather(op.attr("axis", 0)), *op.inputs(2))


@dialect.op("GatherElements")
def gather_elements(op: Lowering) -> Ref:
    return op.emit(GatherElements(op.attr("axis", 0)), *op.inputs(2))


@dialect.op("GatherND")
def gather_nd(op: Lowering) -> Ref:
    data, indices = op.inputs(2)
    shared = op.attr("batch_dims", 0)
    result = op.emit(GatherND(shared), data, indices)
    sizes = (data.fact.shape or ())[shared:]
    for axis, (column, size) in enumerate(zip(_stacked_coordinates(indices), sizes), shared):
        if (end := end_of_range(column)) is not None:
            op.scope.at_most(end, size, "out-of-range", what="index", axis=axis)
    return result


def _stacked_coordinates(indices: Ref) -> Sequence[Ref]:
    """The tensors that were stacked to make the indices, as in an exported `mask[rows, keys]`."""
    step, shape = indices.step, indices.fact.shape
    if not step or not shape or not isinstance(step.meaning, Concat):
        return ()
    is_stacked = all((ref.fact.shape or ())[-1:] == (1,) for ref in step.operands)
    return step.operands if is_stacked and step.meaning.axis in (-1, len(shape) - 1) else ()


@dialect.op("Scatter", "ScatterElements")
def scatter_elements(op: Lowering) -> Ref:
    return op.emit(ScatterElements(op.attr("axis", 0), op.attr("reduction", "none")), *op.inputs(3))


@dialect.op("ScatterND")
def scatter_nd(op: Lowering) -> Ref:
    return op.emit(ScatterND(op.attr("reduction", "none")), *op.inputs(3))


@dialect.op("TopK")
def top_k(op: Lowering) -> list[Ref]:
    count = op.optional(1) or op.literal(op.attr("k"))
    # An unsorted result may have any order. TopK cannot express that, so it stays unread.
    if op.node.attributes.get("sorted"):
        op.ignore("sorted")
    return op.emit_all(TopK(op.attr("axis", -1), bool(op.attr("largest", 1))), op.input(0), count)


@dialect.op("OneHot")
def one_hot(op: Lowering) -> Ref:
    indices, depth, values = op.inputs(3)
    off, on = (op.emit(Gather(), values, op.literal(place)) for place in (0, 1))
    if "float" in (indices.fact.dtype or ""):
        indices = op.emit(Cast("int64"), indices)
    return op.emit(
        OneHot(op.attr("axis", -1), counts_from_end=True),
        indices,
        op.emit(Cast("int64"), depth),
        on,
        off,
    )
