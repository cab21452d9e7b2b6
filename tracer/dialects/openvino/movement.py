"""Ops that reshape, join, cut, pad or repeat."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import is_unknown, split_along
from tracer.dialects.idioms.slicing import MASKS, strided_slice
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, element_type, flag, integer, integers, word
from tracer.dialects.openvino.results import shaped_like_input, with_unknown_sizes
from tracer.dialects.openvino.table import dialect
from tracer.meanings.creation import ShapeOf
from tracer.meanings.movement import BroadcastTo, Concat, Pad, Reverse, Tile
from tracer.meanings.reshaping import DropAxes, InsertAxes, Reshape, Transpose
from tracer.meanings.slicing import Slice
from tracer.steps.record import Ref


@dialect.op("Result")
def result(op: Lowering) -> None:
    """It only marks a tensor as an output."""


@dialect.op("ShapeOf")
def shape_of(op: Lowering) -> Ref:
    return op.emit(ShapeOf(dtype=element_type(op, "output_type")), op.input(0))


@dialect.op("Reshape")
def reshape(op: Lowering) -> Ref:
    data, target = op.inputs(2)
    copies = flag(op, "special_zero", True)
    if target.fact.shape == ():  # how releases up to 2023 asked for a scalar
        return reshaped(op, data, ())
    return op.emit(Reshape(copies), data, target)


@dialect.op("Squeeze")
def squeeze(op: Lowering) -> Ref:
    """A named axis whose size cannot be 1 is kept.

    An axis whose size may be 1 is required to be 1, unless the op has `allow_axis_skip`.
    """
    data, given = op.input(0), op.optional(1)
    may_skip = flag(op, "allow_axis_skip")
    if given and is_unknown(op, given):
        return with_unknown_sizes(op, given, None)
    axes = op.ints(given) if given else []
    if not axes or data.fact.shape is None:
        return op.emit(DropAxes(axes or None), data)
    shape = op.shape(data)
    axes = sorted({a for a in op.scope.axes(axes, len(shape)) if not dims.is_never_one(shape[a])})
    is_lost = any(dims.unknown_cause(shape[axis]) for axis in axes)
    return op.emit(DropAxes(axes, lenient=may_skip or is_lost), data)


@dialect.op("Unsqueeze")
def unsqueeze(op: Lowering) -> Ref:
    data, axes = op.inputs(2)
    if not is_unknown(op, axes):
        return op.emit(InsertAxes(_new_axes(op, data, sorted(set(op.ints(axes))))), data)
    if axes.fact.size and data.fact.size == 1 and data.fact.shape is not None:
        return op.emit(InsertAxes(range(axes.fact.size)), data)  # every size is 1
    return with_unknown_sizes(op, axes, axes.fact.size)


def _new_axes(op: Lowering, data: Ref, named: list[int]) -> list[int]:
    """Where the new axes go. A place that is named twice, as 2 and -1, gets one axis.

    Both names still count towards the rank by which a negative axis is resolved.
    """
    if data.fact.shape is None or len(named) < 2:
        return named
    is_new = [False] * op.rank(data)
    for axis in sorted(set(op.scope.axes(named, len(is_new) + len(named)))):
        is_new.insert(axis, True)
    return [axis for axis, inserted in enumerate(is_new) if inserted]


@dialect.op("Transpose")
def transpose(op: Lowering) -> Ref:
    data, order = op.inputs(2)
    if is_unknown(op, order):
        return with_unknown_sizes(op, order)
    return op.emit(Transpose(op.ints(order) or None), data)


@dialect.op("Concat")
def concat(op: Lowering) -> Ref:
    return op.emit(Concat(integer(op, "axis", 1)), *op.inputs())


@dialect.op("Split", "VariadicSplit")
def split(op: Lowering) -> list[Ref]:
    data, axis = op.inputs(2)
    is_even = op.node.op == "Split"
    parts = count(op, "num_splits") if is_even else len(op.node.outputs)
    if parts != len(op.node.outputs) or not parts:
        op.invalid(f"it makes {parts} parts and has {len(op.node.outputs)} outputs")
    sizes = [] if is_even else [op.input(2)]
    return split_along(op, axis, parts, data, *sizes)


@dialect.op("Broadcast")
def broadcast(op: Lowering) -> Ref:
    data, target = op.inputs(2)
    mode = word(op, "mode", "numpy")
    if mode in ("explicit", "none"):
        places = op.input(2)
        if is_unknown(op, places):
            return op.shaped("broadcast", "*; [*shape] -> *shape")[0]
        kept = op.ints(places)
        if op.shape(data) or not kept:
            op.shape(data, len(kept))
            rank = len(op.sizes(target))
            kept = op.scope.axes(kept, rank)
            data = op.emit(InsertAxes([axis for axis in range(rank) if axis not in kept]), data)
    elif mode == "pdpd" and (axis := integer(op, "axis", -1)) >= 0:
        missing = len(op.sizes(target)) - axis - op.rank(data)
        data = op.emit(InsertAxes(range(-missing, 0)), data)
    return op.emit(BroadcastTo(both_ways=mode == "bidirectional"), data, target)


@dialect.op("Tile")
def tile(op: Lowering) -> Ref:
    """The shorter of the shape and the repeats gains leading 1s. A negative repeat is 0."""
    data, given = op.inputs(2)
    repeats = op.sizes(given)
    extra = len(repeats) - op.rank(data)
    if extra > 0:
        data = op.emit(InsertAxes(range(extra)), data)
    counts = (1,) * -extra + tuple([dims.maximum(n, 0) for n in repeats])
    return op.emit(Tile(), data, given if counts == repeats else op.literal(counts))


@dialect.op("Pad")
def pad(op: Lowering) -> Ref:
    op.inputs(3)
    mode = word(op, "pad_mode", "constant")
    return op.emit(Pad(mode, strict=True), *op.inputs()[: 4 if mode == "constant" else 3])


@dialect.op("Slice")
def slice_(op: Lowering) -> Ref:
    data, starts, stops, steps = op.inputs(4)
    given = op.optional(4)
    for ref in filter(None, (given, steps)):
        if is_unknown(op, ref):
            return with_unknown_sizes(op, ref)
    strides = op.ints(steps)
    axes = op.ints(given) if given else range(len(strides))
    return op.emit(Slice(axes, strides, backward_floor=0), data, starts, stops)


@dialect.op("StridedSlice")
def strided(op: Lowering) -> Ref:
    masks = {name: integers(op, name) for name in MASKS}
    for name, mask in masks.items():
        if not {*mask} <= {0, 1}:
            op.invalid(f"its {name} {mask} holds something other than 0 and 1")
        if mask and len(mask) != len(masks["begin_mask"]):
            op.invalid(f"its {name} and its begin_mask differ in length")
    return masked_slice(op, masks)


def masked_slice(op: Lowering, masks: dict[str, list[int]]) -> Ref:
    """A strided slice. Each mask is a list of flags, and may be too short or too long."""
    data, first, last = op.inputs(3)
    starts, given = op.sizes(first), op.optional(3)
    entries = len(starts)
    bits = {
        name: sum([bool(bit) << entry for entry, bit in enumerate(mask[:entries])])
        for name, mask in masks.items()
    }
    if given and is_unknown(op, given):
        inserted = bits["new_axis_mask"] & ~bits["ellipsis_mask"]
        dropped = bits["shrink_axis_mask"] & ~bits["ellipsis_mask"] & ~inserted
        return with_unknown_sizes(op, given, inserted.bit_count() - dropped.bit_count())
    steps = op.ints(given) if given else [1] * entries
    # Unlike TensorFlow's, a single index heeds its begin mask.
    firsts = bits["shrink_axis_mask"] & bits["begin_mask"]
    starts = tuple([0 if firsts >> entry & 1 else start for entry, start in enumerate(starts)])
    return strided_slice(op, data, starts, op.sizes(last), steps, backward_floor=0, **bits)


@dialect.op("Reverse")
def reverse(op: Lowering) -> Ref:
    data, given = op.inputs(2)
    is_mask = word(op, "mode") == "mask"
    if is_unknown(op, given):
        return shaped_like_input(op, "reverse")
    axes = op.ints(given)
    if is_mask:
        op.shape(data, len(axes))
        axes = [axis for axis, chosen in enumerate(axes) if chosen]
    return op.emit(Reverse(axes), data)
