"""Less common ops on dense tensors: searching, counting, stitching, and arithmetic on shapes."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.operands import is_unknown, nonnegative_sizes, with_rank
from tracer.dialects.idioms.shape_vectors import holds_sizes, picked
from tracer.dialects.idioms.slicing import MASKS
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow import op_values
from tracer.dialects.tensorflow.indexing import sliced
from tracer.dialects.tensorflow.table import (
    declared_fact,
    dialect,
    emit_results,
    fact_with_sizes,
    fact_without_steps,
    result_like,
    shaped,
    sizes_vector,
)
from tracer.facts.fact import Element, Fact
from tracer.meanings import selections
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.movement import Concat, with_size
from tracer.meanings.recurrent import reversed_sequences
from tracer.steps.record import Ref

shaped("LinSpace", "(); (); [n] -> n", values=op_values.evenly_spaced)
shaped(
    "Bucketize", "*s -> *s", "int32", values=selections.bucket_numbers, settings={"boundaries": ()}
)
shaped("PopulationCount", "*s -> *s", "uint8")
for _name, _side in (("LowerBound", "left"), ("UpperBound", "right")):
    shaped(
        _name,
        "B,_; B,N -> B,N",
        "out_type=int32",
        values=partial(selections.search_sorted_rows, _side),
    )
shaped("InTopK", "B,_; B -> B", "bool", values=op_values.in_top_k, settings={"k": 1})
shaped("InTopKV2", "B,_; B -> B", "bool", values=partial(op_values.in_top_k, None))
shaped("NthElement", "*b,_; () -> *b", values=op_values.nth_element, settings={"reverse": False})
shaped("UnravelIndex", "*s; R -> R,*s", values=op_values.unravelled)
shaped("Bincount", "*; [n] -> n", 2, values=op_values.flat_bincount)
shaped("HistogramFixedWidth", "*; 2; [n] -> n", "dtype=int32")
for _name in ("Add", "Sub", "Update"):
    shaped(
        f"Inplace{_name}",
        "N,*each; K; K,*each -> N,*each",
        values=partial(op_values.with_rows, _name),
    )
shaped("_ParallelConcatUpdate", "N,*each; 1,*each -> N,*each")
shaped("IsotonicRegression", "*s -> *s; *s", "output_dtype=float32", "int32")
shaped("TopKUnique TopKWithUnique", "B,_ -> B,k; B,k", 0, "int32", sizes={"k": None})
shaped("KthOrderStatistic", "B,_ -> B")
shaped("MakeUnique", "B,N -> B,N")
shaped("NearestNeighbors", "N,D; M,D; [k] -> N,min(k,M); N,min(k,M)", "int64", "float32")
shaped("KmeansPlusPlusInitialization", "_,D; [n] -> n,D")
shaped("KMC2ChainInitialization", "_ -> ()", "int64")


@dialect.op("Empty")
def empty(op: Lowering) -> list[Ref]:
    return emit_results(op, fact_with_sizes(op, op.input(0), op.attr("dtype")))


@dialect.op("_ParallelConcatStart")
def parallel_concat_start(op: Lowering) -> list[Ref]:
    return emit_results(op, declared_fact(op, op.attr("shape"), op.attr("dtype")))


@dialect.op("ParallelConcat")
def parallel_concat(op: Lowering) -> Ref:
    op.ignore("shape")
    return op.emit(Concat(0), *op.inputs())


@dialect.op("_UnaryOpsComposition")
def unary_composition(op: Lowering) -> Ref:
    data = op.input(0)
    for name in op.attr("op_names"):
        function = {"Inv": "reciprocal", "Rint": "round"}.get(name, name.lower())
        data = op.emit(Pointwise(function), data)
    return data


@dialect.op("Roll")
def roll(op: Lowering) -> list[Ref]:
    data, shifts, axes = op.inputs(3)
    if not holds_sizes(data) or not op.is_known(shifts) or axes.fact.contents not in ((0,), (-1,)):
        return op.shaped(op.name, "*s; *axes; *axes -> *s", values=selections.rolled)
    count, shift = data.fact.size or 0, op.integer(shifts)
    return [picked(op, data, [(place - shift) % count for place in range(count)])]


@dialect.op("ReverseSequence")
def reverse_sequence(op: Lowering) -> Ref:
    (data, lengths), axes = op.inputs(2), [op.attr("batch_dim", 0), op.attr("seq_dim")]
    if data.fact.shape is not None:
        shape = op.shape(data)
        batch, _ = op.scope.axes(axes, len(shape))
        op.scope.equal(shape[batch], op.shape(lengths, 1)[0], what="batch and lengths", axis=batch)
    return result_like(op, data, values=partial(reversed_sequences, *axes))


@dialect.op("TensorStridedSliceUpdate")
def slice_update(op: Lowering) -> Ref:
    data, starts, ends, strides, value = op.inputs(5)
    part = fact_without_steps(op, sliced(op, data, starts, ends, strides)).shape
    if part is not None and value.fact.shape is not None:
        given = op.shape(value)
        while len(given) > len(part) and given[0] == 1:
            given = given[1:]
        op.scope.broadcast_to(given, part, "value")
    masks = [op.attr(name, 0) for name in MASKS]
    return result_like(op, data, values=partial(op_values.with_slice, dict(zip(MASKS, masks))))


@dialect.op("ApproxTopK")
def approximate_top_k(op: Lowering) -> list[Ref]:
    data = op.input(0)
    shape = op.shape(data)
    axis = op.scope.axis(op.attr("reduction_dimension", -1), len(shape))
    count = op.attr("k")
    if not op.attr("aggregate_to_topk", True):
        count = op.scope.data_size("candidates", shape[axis])
    return emit_results(
        op, *[Fact(t, with_size(shape, axis, count)) for t in (data.fact.dtype, "int32")]
    )


@dialect.op("Unique", "UniqueV2", "UniqueWithCounts", "UniqueWithCountsV2")
def unique(op: Lowering) -> list[Ref]:
    data, axes = op.input(0), op.optional(1)
    given = op.ints(axes) if axes else []
    data = data if given else with_rank(op, data, 1)
    found, _, *others = op.emit_all(selections.Unique(given[0] if given else 0, False), data)
    index = op.attr("out_idx", "int32")
    return [found, *[cast(op, one, index) for one in others[: 1 + ("Counts" in op.name)]]]


@dialect.op("ListDiff")
def list_difference(op: Lowering) -> list[Ref]:
    given, removed = op.inputs(2)
    index = op.attr("out_idx", "int32")
    if not (op.is_known(given) and op.is_known(removed)):
        return op.shaped(
            "ListDiff", "N; _ -> kept <= N; kept", dtypes=[0, index], values=op_values.list_diff
        )
    gone = op.numbers(removed)
    kept = {place: one for place, one in enumerate(op.numbers(given)) if one not in gone}
    return [op.literal(list(kept.values()), given.fact.dtype), op.literal(list(kept), index)]


@dialect.op("InvertPermutation")
def invert_permutation(op: Lowering) -> Ref:
    order = op.input(0)
    if not op.is_known(order):
        return op.shaped("InvertPermutation", "N -> N", values=op_values.inverse_permutation)[0]
    given = op.ints(order)
    if sorted(given) != list(range(len(given))):
        op.invalid(f"{given} is not a permutation")
    return op.literal(sorted(range(len(given)), key=given.__getitem__), order.fact.dtype)


@dialect.op("BroadcastArgs")
def broadcast_shapes(op: Lowering) -> list[Ref]:
    dtype = op.input(0).fact.dtype
    if any(one.fact.size is None for one in op.inputs(2)):
        return op.shaped("BroadcastArgs", "A; B -> max(A,B)")
    return emit_results(
        op,
        sizes_vector(
            op.scope.broadcast([nonnegative_sizes(op, one) for one in op.inputs(2)]), dtype
        ),
    )


@dialect.op("DataFormatVecPermute", "DataFormatDimMap")
def in_other_format(op: Lowering) -> Ref:
    data = op.input(0)
    source, target = op.attr("src_format", "NHWC"), op.attr("dst_format", "NCHW")
    if sorted(source) != sorted(target):
        op.invalid(f"{target!r} is not a permutation of {source!r}")
    if op.name == "DataFormatDimMap":
        return op.emit(Gather(), op.literal(list(map(target.index, source)), data.fact.dtype), data)
    if op.shape(data)[:1] == (len(source) - 2,):  # only the spatial sizes are given
        source, target = ([c for c in one if c not in "NC"] for one in (source, target))
    return op.emit(Gather(), data, op.literal(list(map(source.index, target))))


@dialect.op("DenseBincount")
def dense_bincount(op: Lowering) -> list[Ref]:
    data, size, weights = op.inputs(3)
    made = Fact(weights.fact.dtype, op.shape(data)[:-1] + nonnegative_sizes(op, size, 1))
    return emit_results(
        op, made, values=partial(op_values.bincount, op.attr("binary_output", False))
    )


@dialect.op("DynamicPartition")
def partition(op: Lowering) -> list[Ref]:
    data, groups = op.inputs(2)
    shape, outer, count = op.shape(data), op.shape(groups), op.attr("num_partitions")
    op.scope.same_shape(outer, shape[: len(outer)], "data and partitions")
    if count > len(op.node.outputs):
        op.invalid(f"it cannot have {count} results")
    sizes: list[dims.Dim]
    if op.is_known(groups):
        given = op.ints(groups)
        members = [[at for at, own in enumerate(given) if own == one] for one in range(count)]
        if len(outer) == 1:
            return [picked(op, data, places) for places in members]
        sizes = list(map(len, members))
    else:
        sizes = [op.scope.data_size("part", dims.product(outer)) for _ in range(count)]
    parts = [Fact(data.fact.dtype, (size, *shape[len(outer) :])) for size in sizes]
    return emit_results(op, *parts, values=partial(op_values.partitioned, count))


@dialect.op("DynamicStitch", "ParallelDynamicStitch")
def stitch(op: Lowering) -> Ref:
    operands = op.inputs()
    indices, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    each = op.shape(parts[0])[op.rank(indices[0]) :]
    for places, part in zip(indices, parts):
        op.scope.same_shape(op.shape(places) + each, op.shape(part), "indices and data")
    dtype = parts[0].fact.dtype
    if any(is_unknown(op, one) for one in indices):
        made = Fact(dtype, (op.scope.data_size("stitched"), *each))
        return emit_results(op, made, values=op_values.stitched)[0]
    # The gradient of a reduction stitches shape vectors, so the contents are followed.
    placed: dict[int, Element] = {}
    for places, part in zip(indices, parts):
        given = op.ints(places)
        placed |= zip(given, (not each and op.fact(part).contents) or [None] * len(given))
    made = Fact(dtype, (max(placed, default=-1) + 1, *each))
    if not each and made.is_small and any(one is not None for one in placed.values()):
        made.contents = tuple(map(placed.get, range(made.size or 0)))
    return emit_results(op, made, values=op_values.stitched)[0]
