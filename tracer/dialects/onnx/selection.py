"""Ops whose sizes depend on the values that they are given."""

from __future__ import annotations

from functools import partial

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.idioms.results import sizes_around
from tracer.dialects.idioms.suppression import emit_nms
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect, warn_if_spec_differs
from tracer.ir.constant import Constant
from tracer.meanings import selections
from tracer.meanings.creation import Fill, Range
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.indexing import Gather, NonZero
from tracer.meanings.meaning import Array
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref


@dialect.op("NonZero")
def nonzero(op: Lowering) -> Ref:
    data = op.input(0)
    if rank_of(data) == 1 and _is_all_true(op, data):  # how arange was exported before opset 11
        bounds = map(op.literal, (0, op.shape(data)[0], 1))
        return op.emit(InsertAxes([0]), op.emit(Range(), *bounds))
    if rank_of(data) != 0:
        return op.emit(NonZero(), data)
    result = op.emit(NonZero(), reshaped(op, data, [1]))
    warn_if_spec_differs(op, result, {0: 0}, "the runtime takes a scalar as a vector")
    return result


def _is_all_true(op: Lowering, data: Ref) -> bool:
    if not data.step or not isinstance(data.step.meaning, Fill):
        return False
    filler = op.fact(data.step.operands[1])
    return filler.is_concrete and filler.size == 1 and filler.contents != (0,)


def _along_axis(op: Lowering) -> tuple[Ref, int]:
    """The data and the axis. Without an axis, these ops work on the flattened data."""
    axis = op.attr("axis", None)
    return (reshaped(op, op.input(0), [-1]), 0) if axis is None else (op.input(0), axis)


@dialect.op("Compress")
def compress(op: Lowering) -> Ref:
    (data, axis), condition = _along_axis(op), op.input(1)
    sizes = sizes_around(op, data, axis)
    size, mask = sizes["size"], op.array(condition)
    if mask is not None and isinstance(size, int):
        kept = mask.ravel()[:size].nonzero()[0].tolist()
        return op.emit(Gather(axis), data, op.constant(Constant("int64", (len(kept),), kept)))
    signature = "*; flags -> *before, kept <= min(size, flags), *after"
    values = partial(_compressed, axis)
    return op.shaped("compress", signature, data, condition, sizes=sizes, values=values)[0]


def _compressed(axis: int, data: Array, flags: Array) -> Array:
    return data.compress(flags[: data.shape[axis]], axis)


@dialect.op("Unique")
def unique(op: Lowering) -> list[Ref]:
    data, axis = _along_axis(op)
    return op.emit_all(selections.Unique(axis, bool(op.attr("sorted", 1))), data)


@dialect.op("NonMaxSuppression")
def non_max_suppression(op: Lowering) -> Ref:
    meaning = NonMaxSuppression("centers" if op.attr("center_point_box", 0) else "corners")
    most = op.optional(2) or op.literal(0)
    return emit_nms(op, meaning, *op.inputs(2), most, op.optional(3), op.optional(4))[0]
