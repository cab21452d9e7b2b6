"""Reductions over segments of the first axis, and ragged tensors."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.idioms.operands import depends_on_data, nonnegative_sizes, require_min_rank
from tracer.dialects.idioms.shape_vectors import sizes_by_segment
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect, emit_results, shaped, sizes_vector
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings import selections
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

_KINDS = ("Sum", "Prod", "Min", "Max")
_SPARSE = [f"SparseSegment{kind}" for kind in ("Sum", "Mean", "SqrtN")]


def _each(names: list[str], suffix: str) -> str:
    return " ".join(name + suffix for name in names)


def _of_picked_rows(function: str, data: Array, rows: Array, *segments: Array) -> Array:
    return selections.sorted_segments(function, data[rows], *segments)


shaped(_each([f"Segment{kind}" for kind in _KINDS], "V2"), "N,*each; N; [n] -> n,*each")
for _name in _SPARSE:
    _values = partial(_of_picked_rows, _name.removeprefix("SparseSegment").lower())
    shaped(f"{_name}WithNumSegments", "_,*each; K; K; [n] -> n,*each", values=_values)
shaped(_each(_SPARSE, "Grad"), "_,*each; K; K; [n] -> n,*each")
shaped(_each(_SPARSE, "GradV2"), "_,*each; K; K; () -> unique <= K,*each; unique", 0, 1)
shaped("RaggedBincount", "S; *; [n] -> S-1,n", 3)
shaped("RaggedTensorToVariantGradient", "*; *; [*s] -> *s", "Tvalues=")
shaped("RaggedFillEmptyRows", "N; N; [R] -> filled <= N+R; filled; R; N", 0, 1, "bool", "int64")
shaped("RaggedCross", "-> crossed?; splits?", "out_values_type=", "out_row_splits_type=")


@dialect.op(*[f"Segment{kind}" for kind in (*_KINDS, "Mean")], *_SPARSE)
def sorted_segments(op: Lowering) -> list[Ref]:
    is_sparse = op.name in _SPARSE
    data, ids, sizes = op.input(0), op.input(2 if is_sparse else 1), {}
    if not depends_on_data(op, ids):
        sizes["segments"] = max(op.ints(ids), default=-1) + 1
    function = op.name.partition("Segment")[2].lower()
    is_fixed = sizes and not is_sparse
    if is_fixed and (merged := sizes_by_segment(op, function, data, ids, sizes["segments"])):
        return [merged]
    operands = "_,*each; K; K" if is_sparse else "K,*each; K"
    values = partial(_of_picked_rows if is_sparse else selections.sorted_segments, function)
    return op.shaped(op.name, f"{operands} -> segments?,*each", sizes=sizes, values=values)


@dialect.op(*[f"UnsortedSegment{kind}" for kind in (*_KINDS, "Join")])
def unsorted_segments(op: Lowering) -> list[Ref]:
    data, ids, count = op.inputs(3)
    shape, outer = op.shape(data), op.shape(ids)
    op.scope.same_shape(outer, shape[: len(outer)], "data and segment ids")
    (segments,), function = (
        nonnegative_sizes(op, count, 1),
        op.name.removeprefix("UnsortedSegment").lower(),
    )
    if merged := sizes_by_segment(op, function, data, ids, segments):
        return [merged]
    values = None if function == "join" else partial(selections.unsorted_segments, function)
    return emit_results(op, Fact(data.fact.dtype, (segments, *shape[len(outer) :])), values=values)


def _splits(op: Lowering, rows: Dim | None = None) -> Fact:
    count = op.scope.data_size("rows") if rows is None else rows
    return Fact(op.attr("Tsplits", "int64"), (count + 1,))


def _row_count(op: Lowering, splits: Ref) -> Dim:
    return op.scope.count(op.shape(splits, 1)[0] - 1, "row count")


@dialect.op("RaggedRange")
def ragged_range(op: Lowering) -> list[Ref]:
    shapes = [shape for shape in map(op.shape, op.inputs(3)) if shape] or [(1,)]
    for shape in shapes:
        op.scope.same_shape(shapes[0], shape)
    values = Fact(op.input(0).fact.dtype, (op.scope.data_size("values"),))
    return emit_results(op, _splits(op, shapes[0][0]), values)


def _ragged_rank(op: Lowering, name: str) -> int:
    rank: int = op.attr(name)
    return rank if 0 <= rank <= 254 else op.invalid(f"its ragged rank is {rank}")


@dialect.op("RaggedGather")
def ragged_gather(op: Lowering) -> list[Ref]:
    *_, values, indices = op.inputs()
    picks = op.shape(indices)
    splits = [
        _splits(op, dims.product(picks[: level + 1]) if level < len(picks) else None)
        for level in range(_ragged_rank(op, "OUTPUT_RAGGED_RANK"))
    ]
    shape = (op.scope.data_size("values"), *op.shape(values)[1:])
    return emit_results(op, *splits, Fact(values.fact.dtype, shape))


@dialect.op("RaggedTensorToSparse")
def ragged_to_sparse(op: Lowering) -> list[Ref]:
    *splits, values = op.inputs()
    require_min_rank(op, values, 1, "values")
    shape = op.shape(values)
    longest = [op.scope.data_size("longest") for _ in splits]
    dense, count = [_row_count(op, op.input(0)), *longest, *shape[1:]], dims.product(shape)
    indices = Fact("int64", (count, len(dense)))
    return emit_results(op, indices, Fact(values.fact.dtype, (count,)), sizes_vector(dense))


@dialect.op("RaggedTensorToTensor")
def ragged_to_dense(op: Lowering) -> list[Ref]:
    """A stated size of -1 means the longest row's. A scalar shape means -1 for every axis."""
    stated, values, _, first = op.inputs(4)
    kinds = op.attr("row_partition_types")
    rows: Dim | None = None
    if kinds[:1] == ["FIRST_DIM_SIZE"]:
        kinds, rows = kinds[1:], nonnegative_sizes(op, first, 1)[0]
    elif kinds[:1] == ["ROW_SPLITS"]:
        rows = _row_count(op, first)
    natural = [rows, *[None] * len(kinds), *op.shape(values)[1:]]
    given = op.sizes(stated, len(natural)) if op.rank(stated) else [-1] * len(natural)
    shape: list[Dim] = []
    for size, own in zip(given, natural):
        if dims.least(size) < 0:
            size = own if own is not None and size == -1 else op.scope.data_size("longest")
        shape.append(size)
    return emit_results(op, Fact(values.fact.dtype, tuple(shape)))


@dialect.op("RaggedTensorToVariant")
def ragged_to_variant(op: Lowering) -> list[Ref]:
    first, *others = op.inputs()
    if not op.attr("batched_input"):
        return emit_results(op, Fact("variant", ()))
    return emit_results(
        op, Fact("variant", (_row_count(op, first),) if others else op.shape(first)[:1])
    )


@dialect.op("RaggedTensorFromVariant")
def ragged_from_variant(op: Lowering) -> list[Ref]:
    outer = op.fact(op.input(0)).shape or ()
    splits = [
        _splits(op, dims.product(outer[: level + 1]) if level < len(outer) else None)
        for level in range(_ragged_rank(op, "output_ragged_rank"))
    ]
    values = Fact(op.attr("Tvalues"), None, None, op.scope.cause(dims.CauseKind.DATA))
    return emit_results(op, *splits, values)
