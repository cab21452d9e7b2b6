"""Slices, gathers, scatters and searches."""

from __future__ import annotations

from tracer.dialects.idioms.movement import scattered_into_zeros
from tracer.dialects.idioms.operands import is_unknown, rank_of, require_min_rank
from tracer.dialects.idioms.shape_vectors import emit_top_k
from tracer.dialects.idioms.slicing import MASKS, strided_slice
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect, result_like
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather, GatherND, NonZero, OneHot, ScatterND
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref

_SCATTERS = {
    "TensorScatterUpdate": "none",
    "TensorScatterAdd": "add",
    "TensorScatterSub": "sub",
    "TensorScatterMin": "min",
    "TensorScatterMax": "max",
    "ScatterNdNonAliasingAdd": "add",
}


@dialect.op("Slice")
def box(op: Lowering) -> Ref:
    return op.emit(Crop(), *op.inputs(3))


def sliced(op: Lowering, data: Ref, starts: Ref, ends: Ref, strides: Ref) -> Ref:
    masks = {name: int(op.attr(name, 0)) for name in MASKS}
    if data.fact.shape is None:
        return result_like(op, data)
    if masks["ellipsis_mask"].bit_count() > 1:
        op.invalid("it has more than one ellipsis")
    if is_unknown(op, strides):
        added = masks["new_axis_mask"] & ~masks["ellipsis_mask"]
        dropped = masks["shrink_axis_mask"] & ~(added | masks["ellipsis_mask"])
        rank = op.rank(data) + added.bit_count() - dropped.bit_count()
        return op.vague(strides, data.fact.dtype, max(rank, 0))
    steps = op.ints(strides)
    firsts, lasts = op.sizes(starts, len(steps)), op.sizes(ends, len(steps))
    return strided_slice(op, data, firsts, lasts, steps, **masks)


@dialect.op("StridedSlice")
def slice_by_bounds(op: Lowering) -> Ref:
    return sliced(op, *op.inputs(4))


@dialect.op("Gather", "GatherV2")
def gather(op: Lowering) -> Ref:
    data, indices = op.inputs(2)
    axis, shared = op.optional(2), op.attr("batch_dims", 0)
    if axis and is_unknown(op, axis):
        rank, picks = rank_of(data), rank_of(indices)
        if rank is None or picks is None:
            return op.vague(axis, data.fact.dtype, None)
        picks = picks - shared if shared >= 0 else -shared
        return op.vague(axis, data.fact.dtype, rank - 1 + picks)
    return op.emit(Gather(op.integer(axis) if axis else 0, shared, wraps=False), data, indices)


def _accept_index_policy(op: Lowering) -> None:
    if op.node.attributes.get("bad_indices_policy") != "IGNORE":
        op.ignore("bad_indices_policy")


@dialect.op("GatherNd")
def gather_nd(op: Lowering) -> Ref:
    _accept_index_policy(op)
    return op.emit(GatherND(), *op.inputs(2))


@dialect.op("ScatterNd")
def scatter_nd(op: Lowering) -> Ref:
    indices, updates, shape = op.inputs(3)
    _accept_index_policy(op)
    return scattered_into_zeros(op, indices, updates, shape)


@dialect.op(*_SCATTERS)
def tensor_scatter(op: Lowering) -> Ref:
    data, indices, updates = op.inputs(3)
    reduction = _SCATTERS[op.name]
    _accept_index_policy(op)
    if reduction == "sub":
        reduction, updates = "add", op.emit(Pointwise("neg"), updates)
    return op.emit(ScatterND(reduction), data, indices, updates)


@dialect.op("OneHot")
def one_hot(op: Lowering) -> Ref:
    return op.emit(OneHot(op.attr("axis", -1)), *op.inputs(4))


@dialect.op("TopK", "TopKV2")
def top_k(op: Lowering) -> list[Ref]:
    op.ignore("Tk")
    # otherwise the order is that of a heap, so it stays unread
    if op.node.attributes.get("sorted", True):
        op.ignore("sorted")
    require_min_rank(op, op.input(0), 1)
    count = op.optional(1) or op.literal(op.attr("k"))
    return emit_top_k(op, op.input(0), count, op.attr("index_type", "int32"))


@dialect.op("Where")
def where(op: Lowering) -> Ref:
    return op.emit(NonZero(count_first=True), op.input(0))
