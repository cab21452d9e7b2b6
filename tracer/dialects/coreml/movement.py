"""Layers that reshape, join, cut and pad blobs."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.coreml.table import FLOAT, LayerInputs, rule
from tracer.dialects.idioms import coreml as idioms
from tracer.dialects.idioms.movement import as_matrix, reshaped, stacked
from tracer.dialects.lowering import Lowering
from tracer.meanings.movement import Concat, Reverse, Split, Tile
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes, Reshape, Transpose
from tracer.meanings.slicing import Crop, Slice
from tracer.steps.record import Ref

_SLICE_AXES = {"CHANNEL_AXIS": -3, "HEIGHT_AXIS": -2, "WIDTH_AXIS": -1}


def _permute_for_mode(op: Lowering, data: Ref, *last: int) -> Ref:
    """Permutes the blob's last three axes, if the layer's mode is CHANNEL_LAST."""
    if op.attr("mode", "") != "CHANNEL_LAST":
        return data
    rank = op.rank(data)
    return op.emit(Transpose([*range(rank - 3), *op.scope.axes(last, rank)]), data)


@rule("flatten")
def flatten(op: Lowering, layer: LayerInputs) -> Ref:
    flat = op.emit(Flatten(-3, -1), _permute_for_mode(op, layer[0], -2, -1, -3))
    return op.emit(InsertAxes([-2, -1]), flat)


@rule("reshape")
def reshape_channels(op: Lowering, layer: LayerInputs) -> Ref:
    """The target is (C, H, W) or (sequence, C, H, W). The batch axis is kept."""
    data, target = layer[0], op.attr("targetShape", [])
    if len(target) not in (3, 4):
        op.invalid(f"its target {target} has neither 3 nor 4 sizes")
    leading = list(op.shape(data)[:-3])
    if len(target) == 4:
        leading = [target[0], *leading[1:]]
    channels, *space = target[-3:]
    sizes = [*space, channels] if op.attr("mode", "") == "CHANNEL_LAST" else [channels, *space]
    result = reshaped(op, _permute_for_mode(op, data, -2, -1, -3), leading + sizes)
    return _permute_for_mode(op, result, -1, -3, -2)


@rule("reshapeStatic", "reshapeDynamic", "rankPreservingReshape")
def reshape(op: Lowering, layer: LayerInputs) -> Ref:
    is_dynamic = op.name == "reshapeDynamic"
    target = layer.indices(1) if is_dynamic else op.literal(op.attr("targetShape"))
    return op.emit(Reshape(op.name == "rankPreservingReshape"), layer[0], target)


@rule("reshapeLike")
def reshape_like(op: Lowering, layer: LayerInputs) -> Ref:
    return reshaped(op, layer[0], op.shape(op.input(1)))


@rule("flattenTo2D")
def flatten_to_matrix(op: Lowering, layer: LayerInputs) -> Ref:
    return as_matrix(op, layer[0], op.attr("axis", 0))


@rule("squeeze")
def squeeze(op: Lowering, layer: LayerInputs) -> Ref:
    axes = op.attr("axes", [])
    return op.emit(DropAxes(None if op.attr("squeezeAll", False) else axes), layer[0])


@rule("expandDims")
def expand_dims(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(InsertAxes(op.attr("axes")), layer[0])


@rule("permute")
def permute(op: Lowering, layer: LayerInputs) -> Ref:
    """The field permutes (sequence, C, H, W). The batch stays the second axis."""
    order = [axis + (axis > 0) for axis in op.attr("axis", [0, 1, 2, 3])]
    return op.emit(Transpose([order[0], 1, *order[1:]]), layer[0])


@rule("transpose")
def transpose(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(Transpose(op.attr("axes")), layer[0])


@rule("reverse")
def reverse(op: Lowering, layer: LayerInputs) -> Ref:
    axes = [axis for axis, flag in enumerate(op.attr("reverseDim", [])) if flag]
    return op.emit(Reverse(axes), layer[0])


@rule("concat")
def concat_channels(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(Concat(-5 if op.attr("sequenceConcat", False) else -3), *layer.inputs())


@rule("concatND")
def concat(op: Lowering, layer: LayerInputs) -> Ref:
    return idioms.concat_or_interleave(
        op, layer.inputs(), op.attr("axis", 0), op.attr("interleave", False)
    )


@rule("stack")
def stack(op: Lowering, layer: LayerInputs) -> Ref:
    return stacked(op, layer.inputs(), op.attr("axis", 0))


@rule("split", "splitND")
def split(op: Lowering, layer: LayerInputs) -> list[Ref]:
    op.ignore("nOutputs", "numSplits")
    axis, sizes = op.attr("axis", -3 if op.name == "split" else 0), op.attr("splitSizes", [])
    meaning = Split(axis, len(op.node.outputs) or op.invalid("it has no outputs"))
    return op.emit_all(meaning, layer[0], *([op.literal(sizes)] if sizes else []))


@rule("tile", "sequenceRepeat")
def tile(op: Lowering, layer: LayerInputs) -> Ref:
    data, repeats = layer[0], layer.sizes(1, "reps")
    if op.name == "sequenceRepeat":
        repeats = (op.attr("nRepetitions", 0) or 1, 1, 1, 1, 1)
    return op.emit(Tile(), data, op.literal((1,) * (op.rank(data) - len(repeats)) + repeats))


@rule("constantPad")
def constant_pad(op: Lowering, layer: LayerInputs) -> Ref:
    data, amounts, value = layer[0], layer.sizes(1, "padAmounts"), op.attr("value", 0.0)
    if op.attr("padToGivenOutputSizeMode", False):  # each amount is the size to reach
        sizes = [size for size in op.shape(data, len(amounts) // 2) for _ in range(2)]
        amounts = tuple([dims.maximum(goal - size, 0) for goal, size in zip(amounts, sizes)])
    values = [op.literal(value, FLOAT)] if value else []
    return idioms.padded(op, data, amounts, "constant", *values)


@rule("slice")
def slice_one_axis(op: Lowering, layer: LayerInputs) -> Ref:
    meaning = Slice([_SLICE_AXES.get(op.attr("axis", ""), -3)], [op.attr("stride", 0)])
    bounds = [op.literal([op.attr(name, 0)]) for name in ("startIndex", "endIndex")]
    return op.emit(meaning, layer[0], *bounds)


@rule("sliceStatic", "sliceDynamic")
def slice_by_index(op: Lowering, layer: LayerInputs) -> Ref:
    def fixed(index: int, field: str) -> list[int]:
        stated: list[int] = op.attr(field, [])
        return op.ints(layer[index]) if index < layer.count else stated

    masks = [fixed(4, "beginMasks"), fixed(5, "endMasks"), fixed(6, "squeezeMasks")]
    bounds = layer.sizes(1, "beginIds"), layer.sizes(2, "endIds")
    return idioms.masked_slice(op, layer[0], *bounds, fixed(3, "strides"), masks)


@rule("sliceBySize")
def slice_by_size(op: Lowering, layer: LayerInputs) -> Ref:
    size = op.literal([op.attr("size", 0)])
    return op.emit(Crop([op.attr("axis", 0)]), layer[0], layer.indices(1), size)


@rule("slidingWindows")
def sliding_windows(op: Lowering, layer: LayerInputs) -> list[Ref]:
    how = op.attr("axis", 0), op.attr("windowSize"), op.attr("step", 0)
    return idioms.sliding_windows(op, layer[0], *how)
