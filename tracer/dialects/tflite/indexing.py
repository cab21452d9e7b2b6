"""Ops that read sizes, make tensors from sizes, or pick elements by index."""

from __future__ import annotations

from tracer.dialects.idioms.movement import scattered_into_zeros, strict_range
from tracer.dialects.idioms.operands import nonnegative_sizes
from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.idioms.shape_vectors import emit_top_k
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import dialect, index_dtype, moving, numeric
from tracer.meanings.creation import Fill, ShapeOf
from tracer.meanings.elementwise import Cast
from tracer.meanings.indexing import Gather, GatherND, NonZero, OneHot
from tracer.meanings.slicing import Paste
from tracer.steps.record import Ref


@dialect.op("SHAPE")
def shape(op: Lowering) -> Ref:
    return op.emit(ShapeOf(dtype=index_dtype(op, "out_type")), op.input(0))


@dialect.op("RANK")
def rank(op: Lowering) -> Ref:
    return op.emit(ShapeOf("rank", "int32"), op.input(0))


@dialect.op("BROADCAST_ARGS")
def broadcast_args(op: Lowering) -> Ref:
    operands = op.inputs(2)
    shapes = [nonnegative_sizes(op, ref) for ref in operands]
    return op.literal(op.scope.broadcast(shapes), operands[0].fact.dtype)


@dialect.op("FILL")
def fill(op: Lowering) -> Ref:
    return op.emit(Fill(), *op.inputs(2))


@dialect.op("RANGE")
def range_of(op: Lowering) -> Ref:
    operands = op.inputs(3)
    for ref in operands:
        op.shape(ref, 0)
    return strict_range(op, *operands)


@moving("GATHER")
def gather(op: Lowering) -> Ref:
    meaning = Gather(op.attr("axis", 0), op.attr("batch_dims", 0), wraps=False)
    return op.emit(meaning, *op.inputs(2))


@numeric("EMBEDDING_LOOKUP")
def embedding_lookup(op: Lowering) -> Ref:
    ids, table = op.inputs(2)
    op.scope.shape(ids.fact, 1, "ids")
    if table.fact.dtype != "float32" and result_dtype(op) == "float32":  # with no scale
        return op.shaped("embedding", "N; _, ... -> N, ...", dtypes=["float32"])[0]
    rows = op.emit(Gather(), table, ids)
    return op.emit(Cast("float16"), rows) if result_dtype(op) == "float16" else rows


@moving("GATHER_ND")
def gather_nd(op: Lowering) -> Ref:
    return op.emit(GatherND(), *op.inputs(2))


@dialect.op("SCATTER_ND")
def scatter_nd(op: Lowering) -> Ref:
    indices, updates, sizes = op.inputs(3)
    return scattered_into_zeros(op, indices, updates, sizes)


@dialect.op("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(op: Lowering) -> Ref:
    data, update, starts = op.inputs(3)
    op.scope.equal(op.shape(starts, 1)[0], op.rank(data), what="starts and the rank")
    return op.emit(Paste(), data, update, starts)


@dialect.op("ONE_HOT")
def one_hot(op: Lowering) -> Ref:
    return op.emit(OneHot(op.attr("axis", 0)), *op.inputs(4))


@dialect.op("TOPK_V2")
def top_k(op: Lowering) -> list[Ref]:
    return emit_top_k(op, op.input(0), op.input(1), result_dtype(op, 1))


@dialect.op("WHERE")
def where(op: Lowering) -> Ref:
    return op.emit(NonZero(count_first=True), op.input(0))
