"""Interp, ncnn's resize layer."""

from __future__ import annotations

from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.elementwise import always_differ
from tracer.dialects.ncnn.expressions import evaluated
from tracer.dialects.ncnn.table import blob, blobs, dialect, enum_attr
from tracer.dims import CauseKind, Dim
from tracer.facts.fact import Shape
from tracer.facts.scope import Unknowable
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.resize import Resize, scaled_size
from tracer.meanings.rounding import rounded
from tracer.steps.record import Ref


@dialect.op("Interp")
def interp(op: Lowering) -> Ref:
    data = blob(op)
    rank = op.rank(data)
    if rank == 1:  # each element fills a channel
        data = op.emit(InsertAxes([1, 2]), data)
    mode = enum_attr(op, "resize_type", ("unset", "nearest", "linear", "cubic"))
    scales = [op.attr("height_scale", 1.0), op.attr("width_scale", 1.0)]
    sizes, is_stated = _target_size(op, op.shape(data)[-2:], scales)
    if rank == 4:
        return _resize_volume(op, data, sizes)
    corners = "align_corners" if op.attr("align_corner", 0) else "half_pixel"
    if rank == 1:
        for size in sizes:
            op.scope.at_most(1, size, "negative-size", what="resized size")
        return op.emit(BroadcastTo(), data, op.literal([op.shape(data)[0], *sizes]))
    axes = [1] if rank == 2 else [1, 2]
    sizes, scales = sizes[-len(axes) :], scales[-len(axes) :]
    meaning = Resize(axes, mode, "asymmetric" if mode == "nearest" else corners)
    meaning.arithmetic = "float32_product"
    if not is_stated and not op.attr("dynamic_target_size", 0):
        meaning.by_scale = True
        meaning.copies_equal_sizes, meaning.copies_equal_axes = mode == "nearest", mode == "linear"
        return op.emit(meaning, data, op.literal(scales, "float32"))
    return op.emit(meaning, data, op.literal(sizes))


def _resize_volume(op: Lowering, data: Ref, sizes: list[Dim]) -> Ref:
    """Interp cannot resize a depth axis, although pnnx writes it for a trilinear resize."""
    channels, depth, *old = op.shape(data)
    if sizes == old:
        message = "ncnn cannot resize a volume, and passes this one on unchanged"
        op.scope.report("no-effect", "warning", message)
        return data
    if depth != 1:
        message = "ncnn cannot resize a volume, and keeps only the first slice along its depth"
        op.scope.report("dropped-elements", "warning", message)
    if not any(always_differ(new, size) for new, size in zip(sizes, old)):
        raise Unknowable(
            op.scope.cause(CauseKind.UNTRACKED, "it has a depth only if no size changes")
        )
    return with_shapes(op, "resize_first_slice", [channels, *sizes])[0]


def _target_size(op: Lowering, old: Shape, scales: list[float]) -> tuple[list[Dim], bool]:
    """The new height and width, and whether the layer itself states them."""
    sizes = [op.attr("output_height", 0), op.attr("output_width", 0)]
    is_dynamic = op.attr("dynamic_target_size", 0)
    if text := op.attr("size_expr", ""):
        sizes = evaluated(op, text)[::-1]
        if len(sizes) not in (1, 2):
            op.invalid(f"{text!r} gives {len(sizes)} sizes")
        return [old[0], *sizes][-2:], True
    if is_dynamic:
        return [1, *op.shape(blobs(op, 2)[1])][-2:], all(sizes)
    if all(sizes):
        return sizes, True
    if not all(0 < scale < 2**31 for scale in scales):
        op.invalid(f"its scales are {scales}")
    factors = [rounded(scale, "float32") for scale in scales]
    return [scaled_size(op.scope, size, factor) for size, factor in zip(old, factors)], False
