"""Functions that read or write parts of a tensor."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer import dims
from tracer.dialects.idioms.movement import scattered_into_zeros, unstacked
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.slicing import MASKS, strided_slice
from tracer.dialects.keras.ops.binding import function, ints_of, is_keras, shaped, sizes_of
from tracer.dialects.keras.ops.shapes import data_and_axis
from tracer.dialects.keras.promotion import promoted, tensor
from tracer.dialects.keras.table import as_list, give_up_as_custom
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.algebra import numpy_values
from tracer.meanings.indexing import Gather, GatherND, NonZero, OneHot, ScatterND, TopK
from tracer.meanings.movement import with_size
from tracer.meanings.reduce import Reduce
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref

shaped("ops.SliceUpdate(inputs start_indices updates)", "...; *; * -> ...")
shaped("ops.Digitize(x bins)", "...; * -> ...", "int32")
shaped("ops.SearchSorted(sorted_sequence values)", "*; ... -> ...", "int32")
shaped("ops.InTopK(targets predictions)", "N; N, classes -> N", "bool")


@function("ops.GetItem tf.__operators__.getitem(x|tensor! key|slice_spec)")
def get_item(op: Lowering, data: Ref, key: Any) -> Ref:
    """A list as the key is read as a tuple, since JSON does not tell the two apart."""
    if isinstance(key, Ref) and key.fact.dtype == "bool" and not is_keras(op):
        return boolean_mask(op, data, key, 0)[0]
    starts: list[Dim] = []
    ends: list[Dim] = []
    steps, masks = [], dict.fromkeys(MASKS, 0)
    for index, entry in enumerate(as_list(key)):
        start, end, step, marks = _entry(op, entry)
        starts.append(start)
        ends.append(end)
        steps.append(step)
        for mark in marks:
            masks[f"{mark}_mask"] |= 1 << index
    return strided_slice(op, data, starts, ends, steps, **masks)


def _entry(op: Lowering, entry: Any) -> tuple[Dim, Dim, int, list[str]]:
    if entry is None or entry == "...":
        return 0, 0, 1, ["new_axis" if entry is None else "ellipsis"]
    if isinstance(entry, dict):
        start, end, step = (entry.get(part) for part in ("start", "stop", "step"))
        marks = ["begin"] * (start is None) + ["end"] * (end is None)
        first, last = (sizes_of(op, bound or 0)[0] for bound in (start, end))
        return first, last, ints_of(op, step or 1)[0], marks
    if not isinstance(entry, int | Ref) or (isinstance(entry, Ref) and op.rank(entry)):
        give_up_as_custom(op)  # indexing by an array, which differs between the back ends
    return sizes_of(op, entry)[0], 0, 1, ["shrink_axis"]


@function(f"tf.strided_slice(input_! begin end strides=null {'=0 '.join(MASKS)}=0)")
def sliced(op: Lowering, data: Ref, begin: Any, end: Any, strides: Any, *masks: int) -> Ref:
    starts, ends = sizes_of(op, begin), sizes_of(op, end)
    steps = ints_of(op, strides or [1] * len(starts))
    return strided_slice(op, data, starts, ends, steps, **dict(zip(MASKS, masks)))


@function("tf.boolean_mask(tensor! mask! axis=0)")
def boolean_mask(op: Lowering, data: Ref, mask: Ref, axis: int) -> list[Ref]:
    sizes = {"head": op.shape(data)[:axis], "tail": op.shape(data)[axis + op.rank(mask) :]}
    return op.shaped("compress", "*; *mask -> *head, kept <= mask, *tail", data, mask, sizes=sizes)


@function("ops.Bincount(x! weights=null minlength=0)")
def bincount(op: Lowering, data: Ref, weights: Any, fewest: int) -> list[Ref]:
    dtype = "int32" if weights is None else None
    sizes = {"bins": op.scope.data_size("bins", low=fewest)}
    return op.shaped("bincount", "..., _ -> ..., bins", data, dtypes=[dtype], sizes=sizes)


@function("ops.UnravelIndex(indices! shape)")
def unravel_index(op: Lowering, indices: Ref, shape: list[int]) -> list[Ref]:
    return op.shaped("unravel_index", f"... -> {'; '.join(['...'] * len(shape))}", indices)


@function("ops.Slice(inputs! start_indices shape)", "tf.slice(input_! begin size)")
def box(op: Lowering, data: Ref, starts: Any, sizes: Any) -> Ref:
    return op.emit(Crop(), data, *[op.literal(sizes_of(op, one)) for one in (starts, sizes)])


@function(
    "ops.Take(x! indices! axis=null batch_dims=0)",
    "tf.gather tf.nn.embedding_lookup(params! indices|ids! axis=null batch_dims=0)",
)
def take(op: Lowering, data: Ref, indices: Ref, given: Any, shared: int) -> Ref:
    data, axis = data_and_axis(op, data, shared if given is None and not is_keras(op) else given)
    return op.emit(Gather(axis, shared, wraps=is_keras(op)), data, indices)


@function("tf.gather_nd(params! indices! batch_dims=0)")
def gather_nd(op: Lowering, data: Ref, indices: Ref, shared: int) -> Ref:
    return op.emit(GatherND(shared), data, indices)


@function("ops.TakeAlongAxis(x! indices! axis=null)")
def take_along_axis(op: Lowering, data: Ref, indices: Ref, given: Any) -> list[Ref]:
    """Unlike GatherElements, the other axes broadcast."""
    data, axis = data_and_axis(op, data, given)
    shape = op.scope.broadcast(
        [with_size(op.shape(data), axis, 1), op.shape(indices, op.rank(data))]
    )
    values = partial(numpy_values, "take_along_axis", (axis,))
    return with_shapes(op, "take_along_axis", shape, operands=[data, indices], values=values)


@function("ops.Scatter tf.scatter_nd(indices! values|updates! shape)")
def scatter(op: Lowering, indices: Ref, updates: Ref, shape: Any) -> Ref:
    return scattered_into_zeros(op, indices, updates, op.literal(sizes_of(op, shape)))


@function(
    'ops.ScatterUpdate(inputs indices! updates reduction="none")',
    'tf.tensor_scatter_nd_update(tensor indices! updates reduction="none")',
    'tf.tensor_scatter_nd_add(tensor indices! updates reduction="add")',
)
def scatter_update(op: Lowering, data: Any, indices: Ref, updates: Any, reduction: str) -> Ref:
    data, updates = promoted(op, [data, updates])
    return op.emit(ScatterND(reduction), data, indices, updates)


@function("ops.TopK tf.math.top_k(x|input! k=1 sorted=true)")
def top_k(op: Lowering, data: Ref, count: Any, is_sorted: bool) -> list[Ref]:
    op.ignore("is_stable")  # on TensorFlow it is always stable
    found = op.emit_all(TopK(index_dtype="int32"), data, op.literal(sizes_of(op, count)))
    if is_sorted:
        return found
    return op.shaped("heap_order", "...; ... -> ...; ...", *found, dtypes=[0, 1])


@function(
    "ops.OneHot ops.MultiHot(x|inputs! num_classes axis=-1 dtype=null on=1.0 off=0.0)",
    "tf.one_hot(indices! depth axis=-1 dtype=null on_value=1.0 off_value=0.0)",
)
def one_hot(op: Lowering, indices: Ref, depth: Any, axis: int, dtype: Any, *values: Any) -> Ref:
    marks = [
        op.literal(value, dtype) if dtype and not isinstance(value, Ref) else tensor(op, value)
        for value in values
    ]
    result = op.emit(OneHot(axis), indices, op.literal(sizes_of(op, depth)), *marks)
    if op.name == "ops.MultiHot":
        return op.emit(Reduce("max", [int(op.rank(indices) > 1)]), result)
    return result


@function("ops.Nonzero(x!)")
def nonzero(op: Lowering, data: Ref) -> list[Ref]:
    return unstacked(op, op.emit(NonZero("int32"), data), 0, op.rank(data))


@function(
    "ops.SegmentSum ops.SegmentMax ops.SegmentMin ops.SegmentProd "
    "tf.math.segment_sum tf.math.segment_max tf.math.segment_mean"
    "(data! segment_ids! num_segments=null)"
)
def segments(op: Lowering, data: Ref, ids: Ref, count: int | None) -> list[Ref]:
    sizes = {"count": op.scope.data_size("segments") if count is None else count}
    return op.shaped(op.name, "N, ...; N -> count, ...", data, ids, sizes=sizes)


@function("ops.Diagonal ops.Trace(x! offset=0 axis1=0 axis2=1)")
def diagonal(op: Lowering, data: Ref, offset: int, *pair: int) -> list[Ref]:
    shape = op.shape(data)
    first, second = op.scope.axes(pair, len(shape))
    rest = [size for axis, size in enumerate(shape) if axis not in (first, second)]
    if op.name != "ops.Trace":
        length = dims.minimum(shape[first] + min(offset, 0), shape[second] - max(offset, 0))
        rest.append(dims.maximum(length, 0))
    name = "trace" if op.name == "ops.Trace" else "diagonal"
    values = partial(numpy_values, name, (offset, first, second))
    return with_shapes(op, op.name, rest, operands=[data], values=values)


@function("ops.Diag ops.Diagflat(x! k=0)")
def diag(op: Lowering, data: Ref, offset: int) -> list[Ref]:
    if op.name == "ops.Diag" and op.rank(data) == 2:
        return diagonal(op, data, offset, 0, 1)
    side = dims.product(op.shape(data)) + abs(offset)
    values = partial(numpy_values, "diagflat", (offset,))
    return op.shaped("diag", "* -> side, side", data, sizes={"side": side}, values=values)
