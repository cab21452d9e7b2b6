"""Layers that move, repeat or pad elements."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import permutations
from math import prod

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.expressions import INTO_BATCH, batch_of, evaluated
from tracer.dialects.ncnn.table import (
    UNSET,
    at_rank,
    axis_of,
    batched,
    blob,
    blobs,
    dialect,
    enum_attr,
    stored,
    unbatched,
    weight,
)
from tracer.dims import Dim
from tracer.facts.details import RuntimeShape
from tracer.facts.fact import Fact, Shape
from tracer.meanings.blocks import DepthToSpace
from tracer.meanings.elementwise import Copy, aligned_to_axis
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat, Pad, Reverse, Tile
from tracer.meanings.reshaping import DropAxes, InsertAxes, Reshape, Transpose
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref

LETTERS = {1: "w", 2: "hw", 3: "chw", 4: "cdhw"}
_NO_BATCH = 233


def letters_of(op: Lowering, data: Ref) -> str:
    return LETTERS.get(op.rank(data)) or op.invalid(f"a blob cannot have {op.rank(data)} axes")


@dialect.op("Split")
def split(op: Lowering) -> list[Ref]:
    return [op.emit(Copy(), blob(op)) for _ in op.node.outputs]


@dialect.op("Noop", "DeepCopy", "Input")
def copy(op: Lowering) -> list[Ref]:
    return [op.emit(Copy(), data) for data in blobs(op, 0)]


@dialect.op("Packing")
def packing(op: Lowering) -> Ref:
    """Packing only changes the layout in memory, so we show the unpacked shape."""
    data, lanes = blob(op), positive_attr(op, "out_elempack", 1)
    if not op.attr("use_padding", 0):
        return data
    shape = op.shape(data)
    after = [-shape[0] % lanes, *[0] * (len(shape) - 1)]
    return op.emit(Pad(), data, op.literal([0] * len(shape)), op.literal(after))


@dialect.op("MemoryData")
def memory_data(op: Lowering) -> Ref:
    op.ignore(*"whdc")
    return weight(op, "data") if stored(op, "data") else op.stated(Fact("float32", (1,)))[0]


@dialect.op("Flatten")
def flatten(op: Lowering) -> Ref:
    return reshaped(op, blob(op), [-1])


@dialect.op("Reshape")
def reshape(op: Lowering) -> Ref:
    data = blob(op)
    given = {letter: op.attr(letter, UNSET) for letter in "whcd"}
    rank = next((count for count, size in enumerate(given.values()) if size == UNSET), 4)
    target = [given[letter] for letter in LETTERS.get(rank, "")]
    if text := op.attr("shape_expr", ""):
        target = evaluated(op, text)[::-1]
    if not op.node.attributes.get("permute"):  # ncnn now ignores it, but older versions transposed
        op.ignore("permute")
    axes = op.attr("input_batch_axis", _NO_BATCH), op.attr("output_batch_axis", _NO_BATCH)
    if axes != (_NO_BATCH, _NO_BATCH):
        return _with_batch(op, data, target, *axes)
    if len(target) not in LETTERS:
        op.invalid(f"its target has {len(target)} axes")
    if len(target) == 1:
        return _flattened(op, data, target[0])
    if 0 in target:  # 0 copies the input's size with the same letter, not the same position
        sizes = dict(zip(letters_of(op, data), op.shape(data)))
        named = zip(LETTERS[len(target)], target)
        target = [sizes.get(letter, 1) if size == 0 else size for letter, size in named]
    return _with_wrong_count(op, data, target) or reshaped(op, data, target)


def _with_wrong_count(op: Lowering, data: Ref, target: list[Dim]) -> Ref | None:
    """Handles a target with the wrong element count that ncnn accepts anyway. Otherwise None."""
    fact, sizes = op.fact(data), [size for size in target if isinstance(size, int)]
    if not fact.shape or not fact.size or len(sizes) < len(target):
        return None
    stated = [size for size in sizes if size > 0]
    if len(sizes) - len(stated) != sizes.count(-1) or sizes.count(-1) > 1:
        return None
    shape = tuple([fact.size // prod(stated) if size == -1 else size for size in sizes])
    if len(shape) == len(fact.shape) == 2 and shape[0] == fact.shape[0] and shape != fact.shape:
        why = "a matrix that keeps its height is passed on, whatever width is stated"
        details = RuntimeShape(runtime="ncnn", shape=fact.shape, specified=shape, reason=why)
        op.scope.report("runtime-differs", "warning", details)
        return data
    if not 0 < prod(shape) < fact.size:
        return None
    message = (
        f"its target {shape} holds {prod(shape):,} of its input's {fact.size:,} elements; "
        "ncnn's optimised layers silently drop the rest"
    )
    op.scope.report("dropped-elements", "warning", message)
    return with_shapes(op, "partial_reshape", shape)[0]


def _flattened(op: Lowering, data: Ref, stated: Dim) -> Ref:
    """ncnn's optimised layers flatten whatever length is stated. Its portable layer refuses."""
    result = reshaped(op, data, [-1])
    (length,) = op.shape(result)
    if isinstance(length, int) and isinstance(stated, int) and 0 < stated != length:
        details = RuntimeShape(runtime="ncnn", shape=(length,), specified=(stated,))
        op.scope.report("runtime-differs", "warning", details)
    return result


def _with_batch(op: Lowering, data: Ref, target: list[Dim], source: int, goal: int) -> Ref:
    """A reshape that treats the hidden batch as an axis of its input, its result, or both."""
    before, shape = batch_of(data), list(op.shape(data))
    if source != _NO_BATCH:
        shape.insert(op.scope.axis(source, len(shape) + 1), before)
        if before == 1:
            data = reshaped(op, data, shape)
        else:
            sizes: dict[str, Dim | Shape] = {"n": 1, "whole": tuple(shape)}
            data = op.shaped(INTO_BATCH, "* -> *whole", data, sizes=sizes)[0]
    result = op.emit(Reshape(zero_copies=True), data, op.literal(target))
    if goal == _NO_BATCH:
        return result
    shape = list(op.shape(result))
    after = shape.pop(op.scope.axis(goal, len(shape)))
    if after == 1:
        return op.emit(DropAxes([goal]), result)
    return op.shaped(INTO_BATCH, "* -> *each", result, sizes={"n": after, "each": tuple(shape)})[0]


@dialect.op("Permute")
def permute(op: Lowering) -> Ref:
    data = blob(op)
    rank = len(letters_of(op, data))
    if rank == 1:
        op.ignore("order_type")
        return data
    return op.emit(Transpose(enum_attr(op, "order_type", list(permutations(range(rank))))), data)


@dialect.op("Squeeze")
def squeeze(op: Lowering) -> Ref:
    data = blob(op)
    shape, flags = op.shape(data), {letter: op.attr(f"squeeze_{letter}", 0) for letter in "whdc"}
    axes = [axis for axis, letter in enumerate(letters_of(op, data)) if flags[letter]]
    if listed := op.attr("axes", []):
        axes = sorted({axis % len(shape) for axis in listed if -len(shape) <= axis < len(shape)})
    if len(shape) == 1:
        return data
    result = op.emit(DropAxes(axes, lenient=True), data)
    return reshaped(op, result, [1]) if result.fact.shape == () else result


@dialect.op("ExpandDims")
def expand_dims(op: Lowering) -> Ref:
    """ncnn ignores expand_w and the like, and does nothing if the result would have over 4 axes."""
    data, axes = blob(op), op.attr("axes", [])
    return op.emit(InsertAxes(axes), data) if 0 < len(axes) <= 4 - op.rank(data) else data


@dialect.op("Concat")
def concat(op: Lowering) -> Ref:
    parts = blobs(op)
    ranked = next((part for part in parts if part.fact.shape is not None), parts[0])
    axis, rank = axis_of(op, ranked), op.rank(ranked)
    return op.emit(Concat(axis), *[at_rank(op, part, rank) for part in parts])


@dialect.op("Tile")
def tile(op: Lowering) -> Ref:
    data, repeats, tiles = blob(op), op.attr("repeats", []), op.attr("tiles", 1)
    op.ignore("axis")
    if not repeats:
        if (axis := op.attr("axis", 0)) < 0:
            op.invalid(f"its axis {axis} is negative")
        axis = 0 if op.rank(data) == 1 else axis
        repeats = [tiles if place == axis else 1 for place in range(op.rank(data))]
    if len(repeats) > 4:
        op.invalid(f"it has {len(repeats)} repeats")
    rank = max(op.rank(data), len(repeats))
    repeats = [1] * (rank - len(repeats)) + repeats
    return op.emit(Tile(), at_rank(op, data, rank), op.literal(repeats))


@dialect.op("Flip")
def flip(op: Lowering) -> Ref:
    data, axes = blob(op), op.attr("axes", [])
    return op.emit(Reverse(sorted(set(op.scope.axes(axes, op.rank(data))))), data)


@dialect.op("Padding")
def padding(op: Lowering) -> Ref:
    data, value = blob(op), op.attr("value", 0.0)
    sides = (("front", "behind"), ("top", "bottom"), ("left", "right"))
    pairs = [(0, 0), *[(op.attr(first, 0), op.attr(last, 0)) for first, last in sides]]
    before, after = zip(*pairs[-len(letters_of(op, data)) :])
    mode = enum_attr(op, "type", ("constant", "edge", "reflect"))
    if min(*before, *after) < 0:
        op.invalid("it has a negative amount")
    amounts = op.literal(before), op.literal(after)
    result = op.emit(Pad(mode, strict=True), data, *amounts, op.literal(value, data.fact.dtype))
    if (values := stored(op, "values")) and mode == "constant" and op.rank(data) > 2:
        filled = partial(_filled_by_channel, before, after)
        return op.shaped("pad_per_channel", "...; * -> ...", result, values, values=filled)[0]
    return result


def _filled_by_channel(
    before: Sequence[int], after: Sequence[int], padded: Array, fillers: Array
) -> Array:
    import numpy as np

    made = np.zeros_like(padded) + aligned_to_axis(fillers[: len(padded)], 0, padded)
    inner = tuple([slice(start, -end or None) for start, end in zip(before, after)])
    made[inner] = padded[inner]
    return np.asarray(made)


@dialect.op("ShuffleChannel")
def shuffle_channel(op: Lowering) -> Ref:
    data = at_rank(op, blob(op), max(op.rank(blob(op)), 3))
    (channels, *space), groups = op.shape(data), positive_attr(op, "group", 1)
    grid = [groups, op.scope.divide(channels, groups, what="group count", axis=0)]
    grouped = reshaped(op, data, [*(grid[::-1] if op.attr("reverse", 0) else grid), *space])
    swapped = op.emit(Transpose([1, 0, *range(2, len(space) + 2)]), grouped)
    return reshaped(op, swapped, op.shape(blob(op)))


@dialect.op("PixelShuffle", "Reorg")
def pixel_shuffle(op: Lowering) -> Ref:
    """Both drop the elements that do not fill a whole block."""
    data, is_reorg = batched(op, blob(op), 3), op.name == "Reorg"
    block = positive_attr(op, "stride" if is_reorg else "upscale_factor", 1)
    axes, unit = ([2, 3], block) if is_reorg else ([1], block * block)
    sizes = [op.shape(data)[axis] for axis in axes]
    if any(size % unit != 0 for size in sizes):
        for size in sizes:
            op.scope.at_most(1, size // unit, "negative-size", what="count of blocks")
        kept = op.literal([size // unit * unit for size in sizes])
        data = op.emit(Crop(axes), data, op.literal([0] * len(axes)), kept)
    meaning = DepthToSpace(block, "NCHW", bool(op.attr("mode", 0)), is_reorg)
    return unbatched(op, op.emit(meaning, data))
