"""Sparse tensors, each of which is three operands: indices [N,R], values [N] and a dense shape."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.operands import nonnegative_sizes, require_min_rank
from tracer.dialects.idioms.shape_vectors import holds_sizes, picked, sizes_made_dense
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import (
    dialect,
    emit_results,
    fact_with_sizes,
    shaped,
    sizes_vector,
)
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.movement import with_size
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import Reshape
from tracer.meanings.selections import dense_from_sparse
from tracer.steps.record import Ref

_ONE, _OTHER = "N,R; N; R", "M,R; M; R"

shaped(
    "SparseSoftmax SparseDenseCwiseAdd SparseDenseCwiseDiv SparseDenseCwiseMul", f"{_ONE} -> N", 1
)
shaped(
    "SparseSparseMaximum SparseSparseMinimum",
    f"{_ONE}; {_OTHER} -> entries <= N+M,R; entries",
    "int64",
    1,
)
shaped("SparseTensorDenseAdd", "N,_; N; [*s]; *s -> *s", 1)
shaped("SparseAddGrad", "K; N,R; M,R; K,R -> N; M")
shaped("SparseSliceGrad", "K; N,R; R; K,R -> N")
shaped("SparseFillEmptyRowsGrad RaggedFillEmptyRowsGrad", "N; _ -> N; ()", 1)
shaped(
    "SparseFillEmptyRows",
    "N,R; N; [rows,*others] -> filled <= N+rows,R; filled; rows; N",
    *("int64", 1, "bool", "int64"),
)
shaped("SparseBincount", "N,_; N; [*rows,last]; [n] -> *rows,n", 4)
shaped("SetSize", "N,_; N; [*rows,last] -> *rows", "int32")
shaped("SerializeSparse", f"{_ONE} -> 3", "out_type=string")
shaped("SerializeManySparse", "N,_; N; [rows,*others] -> rows,3", "out_type=string")
shaped("AddSparseToTensorsMap", f"{_ONE} -> ()", "int64", random=True)
shaped("AddManySparseToTensorsMap", "N,_; N; [rows,*others] -> rows", "int64", random=True)
shaped(
    "DeserializeSparse DeserializeManySparse TakeManySparseFromTensorsMap",
    "-> entries?,rank?; entries; rank",
    *("int64", "dtype=", "int64"),
)
shaped(
    "DenseCountSparseOutput RaggedCountSparseOutput SparseCountSparseOutput",
    "-> entries?,rank?; entries; rank",
    *("int64", "output_type=", "int64"),
)


def sparse(op: Lowering, dtype: str | None, shape: Sequence[Dim], count: Dim | None) -> list[Fact]:
    """The facts of a sparse tensor's indices, values and dense shape."""
    count = op.scope.data_size("entries") if count is None else count
    return [Fact("int64", (count, len(shape))), Fact(dtype, (count,)), sizes_vector(shape)]


@dialect.op("SparseToDense")
def to_dense(op: Lowering) -> list[Ref]:
    indices, shape, values, rest = op.inputs(4)
    if dense := sizes_made_dense(op, indices, shape, values, rest):
        return [dense]
    return emit_results(op, fact_with_sizes(op, shape, values.fact.dtype), values=dense_from_sparse)


@dialect.op("SparseReorder")
def reorder(op: Lowering) -> list[Ref]:
    indices, values = op.inputs(2)
    is_column = op.is_known(indices) and indices.fact.shape == (values.fact.size, 1)
    if not is_column or not holds_sizes(values):
        return op.shaped(op.name, f"{_ONE} -> N,R; N", dtypes=["int64", 1])
    places = op.ints(indices)
    order = sorted(range(len(places)), key=places.__getitem__)
    return [picked(op, indices, order), picked(op, values, order)]


@dialect.op("SparseReshape")
def reshape(op: Lowering) -> list[Ref]:
    indices, old, new = op.inputs(3)
    if new.fact.size is None:
        return op.shaped("SparseReshape", "N,R; R; K -> N,K; K")
    before = Fact(None, None) if old.fact.size is None else fact_with_sizes(op, old, None)
    op.scope.origin = new.origin or old.origin
    shape = Reshape().infer(op.scope, before, op.fact(new)).shape or ()
    places, _, dense = sparse(op, None, shape, op.shape(indices, 2)[0])
    return emit_results(op, places, dense)


@dialect.op("SparseAdd")
def add(op: Lowering) -> list[Ref]:
    signature = f"{_ONE}; {_OTHER} -> entries <= N+M,R; entries"
    return [*op.shaped("SparseAdd", signature, dtypes=["int64", 1]), op.input(2)]


@dialect.op("SparseTensorDenseMatMul")
def matmul(op: Lowering) -> list[Ref]:
    left = "K,M" if op.attr("adjoint_a", False) else "M,K"
    right = "N,K" if op.attr("adjoint_b", False) else "K,N"
    return op.shaped(op.name, f"E,2; E; [{left}]; {right} -> M,N", dtypes=[1], cost="E*N")


@dialect.op("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse")
def reduce(op: Lowering) -> list[Ref]:
    _, values, shape, axes = op.inputs(4)
    meaning = Reduce("sum", op.ints(axes), op.attr("keep_dims", False))
    made = meaning.infer(op.scope, fact_with_sizes(op, shape, values.fact.dtype))
    if op.name.endswith("Sparse"):
        return emit_results(op, *sparse(op, made.dtype, op.scope.shape(made), None))
    return emit_results(op, made)


@dialect.op("SparseConcat")
def concat(op: Lowering) -> list[Ref]:
    operands = op.inputs()
    count = len(operands) // 3
    values, shapes = (
        operands[count : 2 * count],
        [nonnegative_sizes(op, s) for s in operands[2 * count :]],
    )
    axis = op.scope.axis(op.attr("concat_dim"), len(shapes[0]))
    for shape in shapes:
        op.scope.same_shape(with_size(shapes[0], axis, 0), with_size(shape, axis, 0))
    joined = with_size(shapes[0], axis, sum(shape[axis] for shape in shapes))
    entries = sum(op.shape(one, 1)[0] for one in values)
    return emit_results(op, *sparse(op, op.input(count).fact.dtype, joined, entries))


@dialect.op("SparseSlice")
def box(op: Lowering) -> list[Ref]:
    _, values, *given = op.inputs(5)
    if any(one.fact.size is None for one in given):
        signature = f"{_ONE} -> entries <= N,R; entries; R"
        return op.shaped("SparseSlice", signature, dtypes=["int64", 1, "int64"])
    columns = zip(*[nonnegative_sizes(op, one, given[0].fact.size) for one in given])
    shape = [dims.clamp(whole - start, 0, size) for whole, start, size in columns]
    return emit_results(op, *sparse(op, values.fact.dtype, shape, None))


@dialect.op("SparseSplit")
def split(op: Lowering) -> list[Ref]:
    along, _, values, dense = op.inputs(4)
    shape, count = nonnegative_sizes(op, dense), len(op.node.outputs) // 3
    axis = op.scope.axis(op.integer(along), len(shape))
    # The first parts each take one element of the remainder.
    sizes = [dims.ceil_div(shape[axis] - index, count) for index in range(count)]
    parts = [sparse(op, values.fact.dtype, with_size(shape, axis, size), None) for size in sizes]
    return emit_results(op, *[fact for column in zip(*parts) for fact in column])


@dialect.op("SparseCross", "SparseCrossV2", "SparseCrossHashed")
def cross(op: Lowering) -> list[Ref]:
    count = op.attr("N")
    rows = op.sizes(op.input(2 * count), 2) if count else op.shape(op.input(0), 2)
    dtype = op.attr("out_type", "int64" if op.name.endswith("Hashed") else "string")
    return emit_results(op, *sparse(op, dtype, [rows[0], op.scope.data_size("longest")], None))


@dialect.op("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
def set_operation(op: Lowering) -> list[Ref]:
    if op.name.startswith("Dense"):
        require_min_rank(op, op.input(0), 2)
        values, shape = op.input(0), op.shape(op.input(0))
    else:
        values, shape = op.input(1), nonnegative_sizes(op, op.input(2))
    if op.name.startswith("DenseToDense"):
        op.scope.same_shape(shape[:-1], op.shape(op.input(1), len(shape))[:-1], "sets")
    dense = [*shape[:-1], op.scope.data_size("longest")]
    return emit_results(op, *sparse(op, values.fact.dtype, dense, None))


@dialect.op("EditDistance")
def edit_distance(op: Lowering) -> list[Ref]:
    guess = nonnegative_sizes(op, op.input(2))
    truth = nonnegative_sizes(op, op.input(5), len(guess))
    return emit_results(op, Fact("float32", tuple(map(dims.maximum, guess[:-1], truth[:-1]))))
