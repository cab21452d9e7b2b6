"""TensorFlow's strided slice. The indexing of other formats is lowered through it too."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.reshaping import DropAxes, InsertAxes
from tracer.meanings.slicing import OPEN, Crop, Slice
from tracer.steps.record import Ref

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")

Cropper: TypeAlias = Callable[[Lowering, Ref, Sequence[int], Sequence[Dim], Sequence[Dim]], Ref]


def checked_crop(
    op: Lowering, data: Ref, axes: Sequence[int], starts: Sequence[Dim], sizes: Sequence[Dim]
) -> Ref:
    return op.emit(Crop(axes), data, op.literal(starts), op.literal(sizes))


def strided_slice(
    op: Lowering,
    data: Ref,
    starts: Sequence[Dim],
    ends: Sequence[Dim],
    steps: Sequence[int],
    cropped: Cropper = checked_crop,
    /,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    backward_floor: int = -1,
) -> Ref:
    """NumPy's basic indexing, in TensorFlow's encoding: bit i of a mask is about entry i.

    `cropped` emits the step for entries that are single indices. A runtime that does not refuse an
    index out of range passes its own.
    """
    if not len(starts) == len(ends) == len(steps):
        op.invalid(f"it has {len(starts)} starts, {len(ends)} ends and {len(steps)} strides")
    shape = op.shape(data)
    entries = range(len(starts))
    named = sum(not (ellipsis_mask | new_axis_mask) >> entry & 1 for entry in entries)
    if named > len(shape):
        op.scope.fail_rank("input", shape, named)
    cuts: dict[int, tuple[Dim, Dim, int]] = {}
    picks: dict[int, Dim] = {}
    inserted: list[int] = []
    axis = 0
    for entry, start, end, step in zip(entries, starts, ends, steps):
        if ellipsis_mask >> entry & 1:
            axis += len(shape) - named
        elif new_axis_mask >> entry & 1:
            inserted.append(axis - len(picks) + len(inserted))
        elif shrink_axis_mask >> entry & 1:
            picks[axis] = dims.select(dims.is_less(start, 0), start + shape[axis], start)
            axis += 1
        else:
            first, last = (0, OPEN) if step > 0 else (-1, -OPEN)
            start = first if begin_mask >> entry & 1 else start
            end = last if end_mask >> entry & 1 else end
            if (start, end, step) != (0, OPEN, 1):
                cuts[axis] = (start, end, step)
            axis += 1
    if cuts:
        firsts, lasts, strides = zip(*cuts.values())
        meaning = Slice(list(cuts), strides, backward_floor)
        data = op.emit(meaning, data, op.literal(firsts), op.literal(lasts))
    if picks:
        box = cropped(op, data, list(picks), list(picks.values()), [1] * len(picks))
        data = op.emit(DropAxes(list(picks)), box)
    return op.emit(InsertAxes(inserted), data) if inserted else data
