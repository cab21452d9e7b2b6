"""Functions that reshape, reorder, repeat or make tensors."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.movement import moved_order, padded_by_pairs, reshaped
from tracer.dialects.idioms.operands import with_required_shape
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.keras.ops.binding import function, ints_of, shaped, sizes_of
from tracer.dialects.keras.promotion import promoted, tensor
from tracer.dialects.keras.table import as_list, tensors_in
from tracer.dialects.lowering import Lowering
from tracer.meanings import selections
from tracer.meanings.algebra import numpy_values
from tracer.meanings.creation import Fill, Range, ShapeOf
from tracer.meanings.movement import BroadcastTo, Pad, Reverse, Tile, with_size
from tracer.meanings.reshaping import DropAxes, InsertAxes, Transpose
from tracer.steps.record import Ref

shaped("tf.linalg.band_part(input num_lower num_upper)", "... -> ...", values=selections.band_part)
shaped("tf.roll(input shift axis)", "... -> ...", values=selections.rolled)


@function("ops.Roll(x! shift axis=null)")
def roll(op: Lowering, data: Ref, *settings: Any) -> list[Ref]:
    is_fixed = not any(tensors_in(list(settings)))
    values = partial(numpy_values, "roll", settings) if is_fixed else None
    return op.shaped(op.name, "... -> ...", data, values=values)


@function("ops.Tril ops.Triu(x! k=0)")
def triangle(op: Lowering, data: Ref, offset: int) -> list[Ref]:
    values = partial(numpy_values, op.name.removeprefix("ops.").lower(), (offset,))
    return op.shaped(op.name, "... -> ...", data, values=values)


def flat(op: Lowering, data: Ref) -> Ref:
    return reshaped(op, data, [-1])


def data_and_axis(op: Lowering, data: Ref, axis: Any) -> tuple[Ref, int]:
    """The data and one axis. As in NumPy, `axis=None` means the flattened tensor."""
    if axis is None:
        return flat(op, data), 0
    return data, op.scope.axis(ints_of(op, axis)[0], op.rank(data))


function("ops.Ravel(x!)")(flat)
function("tf.ensure_shape(x! shape)")(with_required_shape)


@function("ops.Reshape tf.reshape(x|tensor! newshape|shape)")
def reshape(op: Lowering, data: Ref, shape: Any) -> Ref:
    return reshaped(op, data, sizes_of(op, shape))


@function("ops.ExpandDims tf.expand_dims(x|input! axis|dim)")
def expand_dims(op: Lowering, data: Ref, axes: Any) -> Ref:
    return op.emit(InsertAxes(ints_of(op, axes)), data)


@function("ops.Squeeze tf.squeeze(x|input! axis|squeeze_dims=null)")
def squeeze(op: Lowering, data: Ref, axes: Any) -> Ref:
    return op.emit(DropAxes(None if axes in (None, []) else ints_of(op, axes)), data)


@function("ops.Transpose tf.transpose(x|a! axes|perm=null)")
def transpose(op: Lowering, data: Ref, order: Any) -> Ref:
    return op.emit(Transpose(None if order is None else ints_of(op, order)), data)


@function("ops.Swapaxes(x! axis1 axis2)", "tf.linalg.matrix_transpose(a! first=-2 second=-1)")
def swap_axes(op: Lowering, data: Ref, *pair: int) -> Ref:
    order = list(range(op.rank(data)))
    first, second = op.scope.axes(pair, len(order))
    order[first], order[second] = second, first
    return op.emit(Transpose(order), data)


@function("ops.Moveaxis(x! source destination)")
def move_axes(op: Lowering, data: Ref, source: Any, destination: Any) -> Ref:
    rank = op.rank(data)
    moved, places = (op.scope.axes(as_list(axes), rank) for axes in (source, destination))
    return op.emit(Transpose(moved_order(rank, moved, places)), data)


@function(
    "ops.Flip tf.reverse(x|tensor! axis=null)", "ops.Flipud(x! axis=0)", "ops.Fliplr(x! axis=1)"
)
def flip(op: Lowering, data: Ref, axes: Any) -> Ref:
    return op.emit(Reverse(range(op.rank(data)) if axes is None else ints_of(op, axes)), data)


@function("ops.Rot90(array! k=1 axes=[0,1])")
def rotate(op: Lowering, data: Ref, turns: int, axes: list[int]) -> Ref:
    for _ in range(turns % 4):
        data = swap_axes(op, op.emit(Reverse(axes[1:]), data), *axes)
    return data


@function("ops.BroadcastTo tf.broadcast_to(x|input! shape)")
def broadcast_to(op: Lowering, data: Ref, shape: Any) -> Ref:
    return op.emit(BroadcastTo(), data, op.literal(sizes_of(op, shape)))


@function("ops.Tile tf.tile(x|input! repeats|multiples)")
def tile(op: Lowering, data: Ref, repeats: Any) -> Ref:
    counts = sizes_of(op, repeats)
    if op.name == "ops.Tile":
        counts = [1] * (op.rank(data) - len(counts)) + counts
        data = op.emit(InsertAxes(range(len(counts) - op.rank(data))), data)
    return op.emit(Tile(), data, op.literal(counts))


@function("ops.Repeat tf.repeat(x|input! repeats axis=null)")
def repeat(op: Lowering, data: Ref, repeats: Any, given: Any) -> Ref:
    (data, axis), counts = data_and_axis(op, data, given), sizes_of(op, repeats)
    shape = op.shape(data)
    if len(counts) != 1:
        op.scope.equal(shape[axis], len(counts), what="axis and its repeats", axis=axis)
        longer, operands = with_size(shape, axis, sum(counts)), [data, op.literal(counts)]
        values = partial(numpy_values, "repeat", (axis,))
        return with_shapes(op, "repeat", longer, operands=operands, values=values)[0]
    times = op.literal(with_size((1,) * (len(shape) + 1), axis + 1, counts[0]))
    tiled = op.emit(Tile(), op.emit(InsertAxes([axis + 1]), data), times)
    return reshaped(op, tiled, with_size(shape, axis, shape[axis] * counts[0]))


@function('ops.Pad tf.pad(x|tensor! pad_width|paddings mode="constant" constant_values=0)')
def pad(op: Lowering, data: Ref, amounts: Any, mode: str, value: Any) -> Ref:
    sizes = sizes_of(op, amounts)
    if len(sizes) <= 2 and op.name == "ops.Pad":
        sizes = (sizes * 2)[:2] * op.rank(data)
    fill = [tensor(op, value, data.fact.dtype)] if value != 0 else []
    return padded_by_pairs(op, Pad(mode.lower(), strict=True), data, op.literal(sizes), *fill)


@function('tf.shape tf.size tf.rank(input! out_type="int32")')
def shape_of(op: Lowering, data: Ref, dtype: str) -> Ref:
    return op.emit(ShapeOf(op.name.removeprefix("tf."), dtype), data)


@function(
    "tf.fill(dims value! dtype=null)",
    "ops.Full(shape fill_value! dtype=null)",
    'tf.zeros(shape value!=0 dtype="float32")',
    'tf.ones(shape value!=1 dtype="float32")',
)
def fill(op: Lowering, shape: Any, value: Ref, dtype: str | None) -> Ref:
    value = cast(op, value, dtype) if dtype else value
    sizes = op.literal(sizes_of(op, shape))
    if value.fact.shape:
        return op.emit(BroadcastTo(), value, sizes)
    return op.emit(Fill(), sizes, value)


@function("ops.Arange tf.range(start stop|limit=null step|delta=1 dtype=null)")
def arange(op: Lowering, start: Any, stop: Any, step: Any, dtype: str | None) -> Ref:
    bounds = promoted(op, [0, start, step] if stop is None else [start, stop, step])
    return op.emit(Range(dtype), *bounds)


@function(
    "tf.random.normal tf.random.uniform tf.random.truncated_normal tf.random.stateless_normal "
    'tf.random.stateless_uniform(shape dtype="float32")'
)
def random(op: Lowering, shape: Any, dtype: str) -> list[Ref]:
    sizes = op.literal(sizes_of(op, shape))
    return op.shaped(op.name, "[*shape] -> *shape", sizes, dtypes=[dtype], random=True)


@function('tf.eye(num_rows num_columns=null batch_shape=[] dtype="float32")')
def eye(op: Lowering, rows: Any, columns: Any, batch: Any, dtype: str) -> list[Ref]:
    sizes = op.literal(sizes_of(op, [batch, rows, rows if columns is None else columns]))
    return op.shaped("eye", "[*shape] -> *shape", sizes, dtypes=[dtype])


@function('tf.sequence_mask(lengths! maxlen=null dtype="bool")')
def sequence_mask(op: Lowering, lengths: Ref, longest: Any, dtype: str) -> list[Ref]:
    sizes = {} if longest is None else {"longest": sizes_of(op, longest)[0]}
    return op.shaped(op.name, "... -> ..., longest?", lengths, dtypes=[dtype], sizes=sizes)


@function(
    "ops.Linspace ops.Logspace ops.Geomspace(start stop num=50 axis=0 dtype=null)",
    "tf.linspace(start stop num axis=0 dtype=null)",
)
def spaced(op: Lowering, start: Any, stop: Any, count: Any, axis: int, dtype: Any) -> list[Ref]:
    ends = promoted(op, [start, stop], "float32")
    shape = list(op.scope.broadcast([op.shape(end) for end in ends]))
    shape.insert(op.scope.axis(axis, len(shape) + 1), sizes_of(op, count)[0])
    return with_shapes(op, op.name, shape, dtypes=[dtype or 0], operands=ends)
