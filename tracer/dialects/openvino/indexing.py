"""Ops that read or write at indices, or find them."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer import dims
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import is_unknown
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import element_type, flag, integer, word
from tracer.dialects.openvino.results import shaped_like_input, with_unknown_sizes
from tracer.dialects.openvino.table import dialect
from tracer.meanings import selections
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import (
    Gather,
    GatherElements,
    GatherND,
    NonZero,
    OneHot,
    ScatterElements,
    ScatterND,
    TopK,
)
from tracer.meanings.meaning import Array
from tracer.meanings.movement import with_size
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes
from tracer.meanings.slicing import Slice
from tracer.steps.record import Ref

_REDUCTIONS = {"sum": "add", "prod": "mul", "copy": "none"}


def _axis(op: Lowering, given: Ref) -> int | None:
    """The axis that an operand names. If that is unknown, it is 0 for a vector, or else None."""
    if not is_unknown(op, given):
        return op.integer(given)
    return 0 if len(op.input(0).fact.shape or ()) == 1 else None


@dialect.op("Gather")
def gather(op: Lowering) -> Ref:
    data, indices, given = op.inputs(3)
    shared, axis = integer(op, "batch_dims", 0), _axis(op, given)
    if axis is None:
        rank = op.rank(indices)
        return with_unknown_sizes(op, given, (-shared if shared < 0 else rank - shared) - 1)
    # Before opset 8, a negative index counts from the end only where the runtime folds the op.
    wraps = op.node.version >= 8 or data.fact.contents is not None
    return op.emit(Gather(axis, shared, False, "zero", wraps), data, indices)


@dialect.op("GatherElements")
def gather_elements(op: Lowering) -> Ref:
    """Unlike ONNX's, it needs the indices to be as large as the data on the other axes."""
    (data, indices), axis = op.inputs(2), integer(op, "axis", 0)
    shape, picks = op.fact(data).shape, op.fact(indices).shape
    if shape and picks and len(shape) == len(picks):
        axis = op.scope.axis(axis, len(shape))
        if any(
            dims.is_never_zero(a - b) for a, b in zip(with_size(shape, axis, picks[axis]), picks)
        ):
            op.scope.same_shape(with_size(shape, axis, picks[axis]), picks, "data and indices")
            return with_shapes(op, "gather_elements", picks)[0]
    return op.emit(GatherElements(axis), data, indices)


@dialect.op("GatherND")
def gather_nd(op: Lowering) -> Ref:
    shared = integer(op, "batch_dims", 0)
    picked = op.emit(GatherND(shared), *op.inputs(2))
    merges_batch = op.node.version < 8 and shared > 1
    return op.emit(Flatten(0, shared - 1), picked) if merges_batch else picked


def _reduction(op: Lowering) -> str:
    name = word(op, "reduction", "none")
    return _REDUCTIONS.get(name, name)


@dialect.op("ScatterNDUpdate")
def scatter_nd(op: Lowering) -> Ref:
    data, indices, updates = op.inputs(3)
    if updates.fact.size == 1 and indices.fact.shape == (len(data.fact.shape or ()),):
        updates = op.emit(DropAxes(None), updates)  # one element may come as a vector
    reduction = _reduction(op)
    if reduction == "sub":
        reduction, updates = "add", op.emit(Pointwise("neg"), updates)
    return op.emit(ScatterND(reduction), data, indices, updates)


@dialect.op("ScatterElementsUpdate")
def scatter_elements(op: Lowering) -> Ref:
    *operands, given = op.inputs(4)
    reduction, axis = _reduction(op), _axis(op, given)
    if axis is None:
        return shaped_like_input(op, "scatter_elements")
    counts_old = flag(op, "use_init_val", True) or reduction == "none"
    return op.emit(ScatterElements(axis, reduction, counts_old), *operands)


@dialect.op("ScatterUpdate")
def scatter_update(op: Lowering) -> Ref:
    data, indices, updates, given = op.inputs(4)
    axis = _axis(op, given)
    if axis is None or None in (data.fact.shape, indices.fact.shape, updates.fact.shape):
        return shaped_like_input(op, "scatter_update")
    shape = op.shape(data)
    axis = op.scope.axis(axis, len(shape))
    wanted = shape[:axis] + op.shape(indices) + shape[axis + 1 :]
    if axis == 0 and op.rank(updates) == len(wanted):
        return op.emit(ScatterND(), data, op.emit(InsertAxes([-1]), indices), updates)
    if len(shape) > 1 or updates.fact.size != 1:  # one element may come in any rank
        op.scope.same_shape(wanted, op.shape(updates), "updates")
    return op.shaped("scatter_update", "... -> ...", values=_updated)[0]


def _updated(data: Array, indices: Array, updates: Array, axis: Array) -> Array:
    made = data.copy()
    places: Any = (*[slice(None)] * (axis.item() % data.ndim), indices)
    made[places] = updates.reshape(made[places].shape)
    return made


@dialect.op("SliceScatter")
def slice_scatter(op: Lowering) -> Ref:
    data, updates, starts, stops, steps = op.inputs(5)
    given = op.optional(5)
    is_ranked = data.fact.shape is not None and updates.fact.shape is not None
    if is_ranked and not any(is_unknown(op, ref) for ref in (steps, given) if ref):
        strides = op.ints(steps)
        axes = op.ints(given) if given else range(len(strides))
        region = op.emit(Slice(axes, strides, backward_floor=0), data, starts, stops)
        op.scope.same_shape(op.shape(region), op.shape(updates), "slice and updates")
    return op.shaped("slice_scatter", "... -> ...", values=_slice_updated)[0]


def _slice_updated(data: Array, updates: Array, *bounds: Array) -> Array:
    made, spans = data.copy(), [slice(None)] * data.ndim
    starts, stops, steps, *axes = (one.tolist() for one in bounds)
    for axis, start, stop, step in zip(axes[0] if axes else range(data.ndim), starts, stops, steps):
        spans[axis] = slice(max(start, -data.shape[axis]), stop, step)
    made[tuple(spans)] = updates
    return made


@dialect.op("TopK")
def top_k(op: Lowering) -> list[Ref]:
    op.ignore("stable")  # a stable order is a valid unstable one
    by_index = word(op, "sort", "value") == "index"
    index_type = element_type(op, "index_element_type", "int32")
    meaning = TopK(integer(op, "axis"), word(op, "mode", "max") == "max", index_type)
    data, given = op.inputs(2)
    if shape := op.fact(data).shape:
        # The runtime skips an op on an empty tensor, and with it the check that k fits.
        axis, (k,) = op.scope.axis(meaning.axis, len(shape)), op.sizes(given, 1)
        may_be_empty = 0 in shape or dims.least(shape[axis]) == 0
        if may_be_empty and dims.least(shape[axis] - k) < 0:
            result = with_size(shape, axis, op.scope.count(k, "k"))
            if shape[axis] == 0 and 0 not in result:
                message = f"it takes {k} of no elements, and OpenVINO leaves its results unwritten"
                op.scope.report("empty-result", "warning", message)
            return with_shapes(op, "top_k", result, result, dtypes=[0, index_type])
    values, indices = op.emit_all(meaning, data, given)
    if by_index:
        indices, order = op.emit_all(TopK(meaning.axis, False), indices, given)
        values = op.emit(GatherElements(meaning.axis), values, order)
    return [values, indices]


@dialect.op("OneHot")
def one_hot(op: Lowering) -> Ref:
    counts_from_end = word(op, "negative_indices_mode", "ignore_negative") == "normalize"
    return op.emit(OneHot(integer(op, "axis", -1), counts_from_end), *op.inputs(4))


@dialect.op("NonZero")
def non_zero(op: Lowering) -> Ref:
    data = op.input(0)
    if data.fact.shape == ():
        data = op.emit(InsertAxes([0]), data)
    return op.emit(NonZero(element_type(op, "output_type")), data)


@dialect.op("Unique")
def unique(op: Lowering) -> list[Ref]:
    data, given = op.input(0), op.optional(1)
    if op.rank(data) != 1 and not (given and op.rank(data)):
        data = reshaped(op, data, [dims.product(op.shape(data))])
    meaning = selections.Unique(op.integer(given) if given else 0, flag(op, "sorted", True))
    found, *others = op.emit_all(meaning, data)
    types = [element_type(op, f"{of}_element_type") for of in ("index", "index", "count")]
    return [found, *[cast(op, one, dtype) for one, dtype in zip(others, types)]]


@dialect.op("Bucketize")
def bucketize(op: Lowering) -> list[Ref]:
    data, boundaries = op.inputs(2)
    side = "left" if flag(op, "with_right_bound", True) else "right"
    dtypes, values = [element_type(op, "output_type")], partial(selections.search_sorted_rows, side)
    return op.shaped("bucketize", "_; ... -> ...", boundaries, data, dtypes=dtypes, values=values)


@dialect.op("SearchSorted")
def search_sorted(op: Lowering) -> list[Ref]:
    is_batched = len(op.input(0).fact.shape or ()) > 1
    signature = "..., _; ..., V -> ..., V" if is_batched else "*; ... -> ..."
    side = "right" if flag(op, "right_mode") else "left"
    dtypes, values = [element_type(op, "output_type")], partial(selections.search_sorted_rows, side)
    return op.shaped("search_sorted", signature, dtypes=dtypes, values=values)
