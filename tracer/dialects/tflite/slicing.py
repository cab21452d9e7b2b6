"""Slices. STRIDED_SLICE checks no bound, so what TensorFlow refuses is only a warning here."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.operands import depends_on_data
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.slicing import MASKS, checked_crop, strided_slice
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import moving
from tracer.dims import Dim
from tracer.facts.details import SizeClash
from tracer.facts.scope import Relation
from tracer.meanings.slicing import OPEN, Crop
from tracer.steps.record import Ref


@moving("SLICE")
def slice_by_size(op: Lowering) -> Ref:
    return op.emit(Crop(), *op.inputs(3))


@moving("STRIDED_SLICE")
def slice_by_bounds(op: Lowering) -> Ref:
    data, begin, end, strides = op.inputs(4)
    masks = {name: op.attr(name, 0) for name in MASKS}
    if depends_on_data(op, strides):
        gained = masks["new_axis_mask"].bit_count() - masks["shrink_axis_mask"].bit_count()
        return op.vague(strides, data.fact.dtype, max(op.rank(data) + gained, 0))
    steps = op.ints(strides)
    starts, ends = op.sizes(begin, len(steps)), op.sizes(end, len(steps))
    if op.attr("offset", False):  # each end is a distance from its start
        if min(steps, default=0) > 0 and not any(masks.values()):
            return _by_offset(op, data, starts, ends, steps)
        ends = tuple([start + span for start, span in zip(starts, ends)])
    # Unlike in TensorFlow, `begin_mask` also applies to an axis that is dropped.
    opened = masks["begin_mask"] & masks["shrink_axis_mask"]
    starts = tuple([0 if opened >> entry & 1 else start for entry, start in enumerate(starts)])
    return strided_slice(op, data, starts, ends, steps, _unchecked_crop, **masks)


def _by_offset(
    op: Lowering, data: Ref, starts: Sequence[Dim], spans: Sequence[Dim], steps: Sequence[int]
) -> Ref:
    count = len(steps)
    starts = [
        start + size if dims.greatest(start) < 0 else start
        for start, size in zip(starts, op.shape(data))
    ]
    spans = [0 if dims.greatest(span) < 0 else span for span in spans]
    box = _unchecked_crop(op, data, range(count), starts, spans)
    return strided_slice(op, box, [0] * count, [OPEN] * count, steps)


def _unchecked_crop(
    op: Lowering, data: Ref, axes: Sequence[int], starts: Sequence[Dim], sizes: Sequence[Dim]
) -> Ref:
    """A slice that reaches past its input keeps the sizes asked for, and has unknown values."""
    shape = op.shape(data)
    for axis, start, size in zip(op.scope.axes(axes, len(shape)), starts, sizes):
        needed = shape[axis] - start if dims.greatest(start) < 0 else start + size
        if dims.least(needed - shape[axis]) > 0:
            clash = SizeClash(
                relation=Relation.AT_MOST, left=needed, right=shape[axis], what="index", axis=axis
            )
            op.scope.report("out-of-range", "warning", clash)
            given = dict(zip(axes, sizes))
            box = [given.get(place, whole) for place, whole in enumerate(shape)]
            return with_shapes(op, "slice outside its input", box)[0]
    return checked_crop(op, data, axes, starts, sizes)
