"""Ops that reshape, join, cut, pad or repeat tensors."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.movement import as_matrix
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.deferred import vague
from tracer.dialects.onnx.table import dialect, known_ints
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.creation import ShapeOf
from tracer.meanings.movement import BroadcastTo, Concat, Pad, Split, Tile
from tracer.meanings.reshaping import DropAxes, InsertAxes, Reshape, Transpose
from tracer.steps.record import Ref

_WHOLE_SHAPE = ShapeOf()


@dialect.op("Shape")
def shape(op: Lowering) -> Ref:
    if not op.node.attributes:
        return op.emit(_WHOLE_SHAPE, op.input(0))
    return op.emit(ShapeOf(start=op.attr("start", 0), end=op.attr("end", None)), op.input(0))


@dialect.op("Size")
def size(op: Lowering) -> Ref:
    return op.emit(ShapeOf("size"), op.input(0))


@dialect.op("Reshape")
def reshape(op: Lowering) -> Ref:
    target = op.optional(1) or op.literal(op.attr("shape"))
    result = op.emit(Reshape(zero_copies=not op.attr("allowzero", 0)), op.input(0), target)
    written, sizes = target.fact.contents or (), result.fact.shape or ()
    if 0 in sizes and -1 in written and any(n == 0 and w != -1 for w, n in zip(written, sizes)):
        op.invalid("its input has no elements, so any size would do for the -1 beside a size of 0")
    return result


@dialect.op("Flatten")
def flatten(op: Lowering) -> Ref:
    data, axis = op.input(0), op.attr("axis", 1)
    if data.fact.shape is None:
        return op.stated(Fact(data.fact.dtype, op.shape(data, 2)))[0]
    sizes = op.shape(data)
    if axis != len(sizes):
        axis = op.scope.axis(axis, len(sizes))
    return as_matrix(op, data, axis)


@dialect.op("Squeeze", "Unsqueeze")
def squeeze(op: Lowering) -> Ref:
    data, given, drops = op.input(0), op.optional(1), op.node.op == "Squeeze"
    if given is None:
        axes = op.attr("axes", ()) if drops else op.attr("axes")
    elif (axes := known_ints(op, given)) is None:
        rank, count = rank_of(data), given.fact.size
        if rank is None or count is None:
            return vague(op, given, data.fact.dtype, None)
        return vague(op, given, data.fact.dtype, rank - count if drops else rank + count)
    # onnxruntime treats empty axes as no axes, and drops every axis of size 1.
    return op.emit(DropAxes(axes or None) if drops else InsertAxes(axes), data)


@dialect.op("Transpose")
def transpose(op: Lowering) -> Ref:
    return op.emit(Transpose(op.attr("perm", None) or None), op.input(0))


@dialect.op("Concat")
def concat(op: Lowering) -> Ref:
    parts = op.inputs()
    axis = op.attr("axis") if op.node.version >= 4 else op.attr("axis", 1)
    # onnxruntime does not check the other axes of a part that is empty along the axis, such as a
    # key-value cache before the first token.
    filled = [part for part in parts if not _adds_nothing(part, axis, rank_of(parts[0]))]
    return op.emit(Concat(axis), *(filled or parts))


def _adds_nothing(part: Ref, axis: int, rank: int | None) -> bool:
    sizes = part.fact.shape
    return bool(sizes and len(sizes) == rank and -rank <= axis < rank and sizes[axis] == 0)


@dialect.op("Split")
def split(op: Lowering) -> list[Ref]:
    data, sizes, count = op.input(0), op.optional(1), len(op.node.outputs)
    axis, stated = op.attr("axis", 0), op.attr("num_outputs", None)
    if listed := op.attr("split", None):
        sizes = op.literal(listed)
    if sizes and sizes.fact.size != 0:
        return op.emit_all(Split(axis, count), data, sizes)
    if not count or stated not in (None, count):
        op.invalid(f"its num_outputs is {stated} and it has {count} outputs")
    return op.emit_all(Split(axis, count, uneven=stated is not None), data)


@dialect.op("Pad")
def pad_by_attributes(op: Lowering) -> Ref:
    amounts = op.attr("pads", None) or op.attr("paddings")
    value = op.literal(op.attr("value", 0.0), op.input(0).fact.dtype)
    return _padded(op, amounts, value)


@dialect.op("Pad", since=11)
def pad(op: Lowering) -> Ref:
    data, pads = op.inputs(2)
    given, rank = op.optional(3), rank_of(data)
    if given is None:
        return _padded(op, op.sizes(pads, None if rank is None else 2 * rank), op.optional(2))
    if rank is None or (axes := known_ints(op, given)) is None:
        return vague(op, data if rank is None else given, data.fact.dtype, rank)
    amounts: list[Dim] = [0] * (2 * rank)
    sizes = op.sizes(pads, 2 * len(axes))
    for index, axis in enumerate(op.scope.axes(axes, rank)):
        amounts[axis], amounts[rank + axis] = sizes[index], sizes[len(axes) + index]
    return _padded(op, amounts, op.optional(2))


def _padded(op: Lowering, amounts: Sequence[Dim], value: Ref | None) -> Ref:
    half = len(amounts) // 2
    before, after = op.literal(amounts[:half]), op.literal(amounts[half:])
    filler = [value] if value and value.fact.size != 0 else []
    # The specification allows mirror padding wider than the data, but onnxruntime refuses it.
    meaning = Pad(op.attr("mode", "constant"), strict=True)
    return op.emit(meaning, op.input(0), before, after, *filler)


@dialect.op("Tile")
def tile(op: Lowering) -> Ref:
    data, repeats = op.inputs(2)
    if along := op.optional(2):  # opset 1 repeats one axis
        counts: list[Dim] = [1] * op.rank(data)
        counts[op.scope.axis(op.integer(along), len(counts))] = op.sizes(repeats, 1)[0]
        repeats = op.literal(counts)
    if (rank_of(repeats) or 1) > 1:
        op.scope.fail_rank("repeats", op.shape(repeats), 1)
    return op.emit(Tile(), data, repeats)


@dialect.op("Expand")
def expand(op: Lowering) -> Ref:
    return op.emit(BroadcastTo(both_ways=True), *op.inputs(2))
