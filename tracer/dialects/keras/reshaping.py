"""Layers that move, pad, crop or repeat elements."""

from __future__ import annotations

from typing import Any

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.idioms.resizing import resize_by_method
from tracer.dialects.keras.table import dialect, inputs_of, layout, per_axis, setting, spatial_count
from tracer.dialects.keras.windows import for_each_rank
from tracer.dialects.lowering import Lowering
from tracer.meanings.layout import spatial_axes
from tracer.meanings.movement import Pad, Tile
from tracer.meanings.reshaping import Flatten, InsertAxes, Transpose
from tracer.meanings.resize import Resize
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref


@dialect.op("Reshape")
def reshape(op: Lowering) -> Ref:
    data, target = inputs_of(op)[0], setting(op, "target_shape")
    batch = op.scope.unknown(data.fact.cause) if not data.fact.shape else op.shape(data)[0]
    return reshaped(op, data, [batch, *[-1 if size is None else size for size in target]])


@dialect.op("Flatten")
def flatten(op: Lowering) -> Ref:
    data = inputs_of(op)[0]
    is_channels_first = op.attr("data_format", None) == "channels_first"
    if data.fact.shape is None:
        return op.vague(data, data.fact.dtype, 2)
    rank = op.rank(data)
    if rank == 1:
        return op.emit(InsertAxes([1]), data)
    if is_channels_first and rank > 2:
        data = op.emit(Transpose([0, *range(2, rank), 1]), data)
    return op.emit(Flatten(), data)


@dialect.op("Permute")
def permute(op: Lowering) -> Ref:
    return op.emit(Transpose([0, *setting(op, "dims")]), inputs_of(op)[0])


@dialect.op("RepeatVector")
def repeat_vector(op: Lowering) -> Ref:
    data = op.emit(InsertAxes([1]), with_rank(op, inputs_of(op)[0], 2))
    return op.emit(Tile(), data, op.literal([1, setting(op, "n"), 1]))


def _pairs(op: Lowering, amounts: Any) -> list[list[int]]:
    """(before, after) for each spatial axis, from one number, one for each axis, or the pairs."""
    count = spatial_count(op)
    if not isinstance(amounts, list) or (count == 1 and len(amounts) == 2):
        amounts = [amounts] * count
    if len(amounts) != count:
        op.invalid(f"its amounts {amounts} are not for {count} axes")
    return [per_axis(op, pair, 2) for pair in amounts]


@dialect.op(*for_each_rank("ZeroPadding{}D"))
def zero_padding(op: Lowering) -> Ref:
    order = layout(op)
    pairs = dict(zip(spatial_axes(order), _pairs(op, setting(op, "padding"))))
    before, after = zip(*[pairs.get(axis, (0, 0)) for axis in range(len(order))])
    data = with_rank(op, inputs_of(op)[0], len(order))
    return op.emit(Pad(), data, op.literal(before), op.literal(after))


@dialect.op(*for_each_rank("Cropping{}D"))
def cropping(op: Lowering) -> Ref:
    order, pairs = layout(op), _pairs(op, setting(op, "cropping"))
    data, axes = with_rank(op, inputs_of(op)[0], len(order)), spatial_axes(order)
    sizes = [op.shape(data)[axis] - sum(pair) for axis, pair in zip(axes, pairs)]
    for size in sizes:
        if not op.scope.at_most(1, size, "negative-size", what="cropped size"):
            return op.vague(data, data.fact.dtype, len(order))
    return op.emit(Crop(axes), data, op.literal([pair[0] for pair in pairs]), op.literal(sizes))


@dialect.op(*for_each_rank("UpSampling{}D"))
def up_sampling(op: Lowering) -> Ref:
    data, order = inputs_of(op)[0], layout(op)
    shape, axes = op.shape(data, len(order)), spatial_axes(order)
    factors = per_axis(op, setting(op, "size"), len(axes))
    mode = op.attr("interpolation", None) or "nearest"
    resize = resize_by_method(mode, False, axes)
    if mode == "nearest":  # Keras repeats elements, so no float rounding is involved
        resize = Resize(axes, mode, "asymmetric")
    resize.data = order
    return op.emit(resize, data, op.literal([shape[axis] * n for axis, n in zip(axes, factors)]))
