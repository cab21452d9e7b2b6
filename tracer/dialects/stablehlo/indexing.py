"""Gather and scatter. Their plain cases become the meanings that other formats use."""

from __future__ import annotations

from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import integer, integers, shape_operand
from tracer.dialects.stablehlo.reductions import common_shape
from tracer.dialects.stablehlo.regions import combiner, region, trace_on_scalars
from tracer.dialects.stablehlo.table import dialect
from tracer.facts.fact import Fact
from tracer.meanings.indexing import Gather
from tracer.meanings.reshaping import DropAxes
from tracer.meanings.slabs import GatherSlabs, ScatterSlabs, Slabs
from tracer.steps.record import Ref


@dialect.op("gather", "dynamic_gather")
def gather(op: Lowering) -> Ref:
    data, indices = op.inputs(2)
    given = op.optional(2)
    box = shape_operand(op, given) if given else op.literal(integers(op, "slice_sizes"))
    slabs = Slabs(
        integers(op, "offset_dims"),
        integers(op, "collapsed_slice_dims"),
        integers(op, "start_index_map"),
        integer(op, "index_vector_dim", 0),
        integers(op, "operand_batching_dims"),
        integers(op, "start_indices_batching_dims"),
    )
    if not _is_take(op, slabs, data, indices, box):
        return op.emit(GatherSlabs(slabs), data, indices, box)
    if slabs.vector_axis < op.rank(indices):
        indices = op.emit(DropAxes([slabs.vector_axis]), indices)
    return op.emit(Gather(slabs.indexed[0], 0, False, "nearest", wraps=False), data, indices)


def _is_take(op: Lowering, slabs: Slabs, data: Ref, indices: Ref, box: Ref) -> bool:
    """Whether this is NumPy's `take`: whole slices, which the indices' axes replace in place."""
    shape, picks, vector = op.fact(data).shape, indices.fact.shape, slabs.vector_axis
    if shape is None or picks is None or slabs.data_batch or slabs.index_batch:
        return False
    if len(slabs.indexed) != 1 or slabs.indexed != slabs.collapsed:
        return False
    axis, places = slabs.indexed[0], len(picks) - (vector < len(picks))
    around = [i if i < axis else i + places - 1 for i in range(len(shape)) if i != axis]
    return (
        0 <= axis < len(shape)
        and (vector == len(picks) or picks[vector : vector + 1] == (1,))
        and slabs.box_axes == around
        and op.sizes(box) == (*shape[:axis], 1, *shape[axis + 1 :])
    )


@dialect.op("torch_index_select")
def torch_index_select(op: Lowering) -> Ref:
    meaning = Gather(integer(op, "dim"), integer(op, "batch_dims", 0), checked=False)
    return op.emit(meaning, *op.inputs(2))


@dialect.op("scatter")
def scatter(op: Lowering) -> Ref | list[Ref]:
    operands = op.inputs()
    count, odd = divmod(len(operands), 2)
    if not odd or not count:
        op.invalid("it needs one update for each input, and one tensor of indices")
    tensors, indices, updates = operands[:count], operands[count], operands[count + 1 :]
    slabs = Slabs(
        integers(op, "update_window_dims"),
        integers(op, "inserted_window_dims"),
        integers(op, "scatter_dims_to_operand_dims"),
        integer(op, "index_vector_dim", 0),
        integers(op, "input_batching_dims"),
        integers(op, "scatter_indices_batching_dims"),
    )
    body = region(op, "update_computation")
    if count == 1 and (reduction := combiner(body)):
        return op.emit(ScatterSlabs(slabs, reduction, result_dtype(op)), *operands)
    data, boxes = (Fact(None, common_shape(op, group)) for group in (tensors, updates))
    shape = ScatterSlabs(slabs).infer(op.scope, data, op.fact(indices), boxes).shape
    dtypes = trace_on_scalars(op, body, [*tensors, *updates])
    return op.stated(*[Fact(dtype, shape) for dtype in dtypes])
