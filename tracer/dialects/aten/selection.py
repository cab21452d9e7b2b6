"""Sorting, searching and counting, and bags of embeddings."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.aten.promotion import apply, result_type, tensor
from tracer.dialects.aten.table import Operand, axis_of, rule, shaped
from tracer.dialects.aten.views import flatten, with_leading_ones
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.facts.fact import Shape
from tracer.meanings import selections
from tracer.meanings.indexing import GatherElements, TopK
from tracer.meanings.meaning import Array
from tracer.meanings.movement import with_size
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.selections import bags
from tracer.steps.record import Ref

shaped("equal allclose is_nonzero", "-> ()", "bool")


@rule("topk")
def top_k(op: Lowering, x: Ref, k: Dim, dim: int = -1, largest: bool = True) -> list[Ref]:
    op.ignore("sorted")  # a sorted result is also a valid unsorted one
    if x.fact.shape != ():
        return op.emit_all(TopK(dim, largest), x, op.literal([k]))
    return [reshaped(op, one, []) for one in top_k(op, with_leading_ones(op, x, 1), 1, dim)]


@rule("sort argsort msort")
def sort(op: Lowering, x: Ref, dim: int = -1, descending: bool = False) -> list[Ref]:
    op.ignore("stable")
    axis = axis_of(op, x, 0 if op.name == "msort" else dim)
    both = top_k(op, x, (op.shape(x) or (1,))[axis], axis, descending)
    return both[1:] if op.name == "argsort" else both


@rule("bucketize searchsorted")
def search(
    op: Lowering,
    x: Operand,
    boundaries: Ref | None = None,
    sorted_sequence: Ref | None = None,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Ref | None = None,
) -> list[Ref]:
    rows = boundaries or sorted_sequence or op.invalid("it has nothing to search in")
    rows = op.emit(GatherElements(-1), rows, sorter) if sorter else rows
    wanted = tensor(op, x, result_type([rows, x]))
    values = partial(selections.search_sorted_rows, "right" if right else side or "left")
    dtypes = ["int32" if out_int32 else "int64"]
    return op.shaped("search_sorted", "*; ... -> ...", rows, wanted, dtypes=dtypes, values=values)


@rule("isin")
def is_in(
    op: Lowering,
    elements: Ref | None = None,
    test_elements: Ref | None = None,
    element: Operand = 0,
    test_element: Operand = 0,
    invert: bool = False,
) -> Ref:
    op.ignore("assume_unique")
    pair = [elements or element, test_elements or test_element]
    sought, among = (tensor(op, one, result_type(pair)) for one in pair)
    matches = apply(op, "equal", op.emit(InsertAxes([-1]), sought), flatten(op, among))
    found = op.emit(Reduce("any", [-1]), matches)
    return apply(op, "not", found) if invert else found


@rule("_unique _unique2 unique_dim unique_consecutive unique_dim_consecutive")
def unique(
    op: Lowering,
    x: Ref,
    dim: int | None = None,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> list[Ref]:
    shape = op.shape(x)
    axis = None if dim is None else op.scope.axis(dim, len(shape))
    total = dims.product(shape) if axis is None else shape[axis]
    count = op.scope.data_size("unique", total)
    if axis is not None:
        # A result that is not asked for may be empty or full, depending on the kernel.
        inverse = total if return_inverse else op.scope.data_size("inverse", total)
        counts = count if return_counts else op.scope.data_size("counts", total)
        shapes = [with_size(shape, axis, count), (inverse,), (counts,)]
    else:
        shapes = [(count,), shape if return_inverse else (0,), (count if return_counts else 0,)]
    is_modelled = axis is None and "consecutive" not in op.name
    values = partial(_unique, return_inverse, return_counts) if is_modelled else None
    return with_shapes(op, op.name, *shapes, dtypes=(0, "int64"), operands=[x], values=values)


def _unique(has_inverse: bool, has_counts: bool, data: Array) -> list[Array]:
    """The CPU kernel always sorts."""
    found, _, inverse, counts = selections.unique(0, True, data.ravel())
    inverse = inverse.reshape(data.shape) if has_inverse else inverse[:0]
    return [found, inverse, counts if has_counts else counts[:0]]


@rule("bincount")
def bincount(op: Lowering, weights: Ref | None = None, minlength: Dim = 0) -> list[Ref]:
    is_float32 = weights and weights.fact.dtype == "float32"
    dtype = "float32" if is_float32 else "float64" if weights else "int64"
    bins = dims.maximum(op.scope.data_size("bins"), minlength)
    return with_shapes(op, "bincount", (bins,), dtypes=[dtype])


@rule("histc")
def histogram(op: Lowering, bins: Dim = 100) -> list[Ref]:
    return with_shapes(op, "histogram", (bins,))


@rule("nonzero_static")
def padded_nonzero(op: Lowering, x: Ref, size: Dim) -> list[Ref]:
    return with_shapes(op, op.name, (size, op.rank(x)), dtypes=["int64"])


@rule("tril_indices triu_indices")
def triangle_indices(
    op: Lowering, row: int, col: int, offset: int = 0, dtype: str | None = None
) -> list[Ref]:
    def summed(last: int) -> int:
        """The sum of min(n, col) for n from 1 to `last`."""
        ramp = min(max(last, 0), col)
        return ramp * (ramp + 1) // 2 + max(last - col, 0) * col

    edge = offset - (op.name == "triu_indices")
    below = summed(row + edge) - summed(edge)
    count = below if op.name == "tril_indices" else row * col - below
    values = partial(_triangle, op.name, row, offset, col)
    return with_shapes(op, op.name, (2, count), dtypes=[dtype or "int64"], values=values)


def _triangle(function: str, rows: int, offset: int, columns: int, *_: Array) -> Array:
    import numpy as np

    return np.stack(getattr(np, function)(rows, offset, columns))


@rule("quantile nanquantile")
def quantile(
    op: Lowering, x: Ref, q: Operand, dim: int | None = None, keepdim: bool = False
) -> list[Ref]:
    shape = op.shape(x)
    axes = range(len(shape)) if dim is None else [axis_of(op, x, dim)]
    kept = [1 if i in axes else size for i, size in enumerate(shape) if keepdim or i not in axes]
    return with_shapes(op, op.name, (*(op.shape(q) if isinstance(q, Ref) else ()), *kept))


@rule("embedding_bag _embedding_bag _embedding_bag_forward_only")
def embedding_bag(
    op: Lowering,
    weight: Ref,
    indices: Ref,
    offsets: Ref,
    mode: int = 0,
    per_sample_weights: Ref | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> list[Ref]:
    """The other results are for gradients, and their sizes depend on the kernel that runs."""
    shape = (op.shape(offsets, 1)[0] - int(include_last_offset), op.shape(weight, 2)[1])
    function = {0: "sum", 1: "mean"}.get(mode, "max")
    skipped = None if op.name[0] == "_" and padding_idx == -1 else padding_idx
    values = partial(_bags, function, include_last_offset, skipped)
    operands = [weight, indices, offsets, per_sample_weights]
    made = with_shapes(op, "embedding_bag", shape, operands=operands, values=values)
    ranks = (1, 1, 2 if function == "max" else 1)
    others: list[Shape] = [tuple([op.scope.data_size("kept") for _ in range(n)]) for n in ranks]
    dtype = indices.fact.dtype if indices.fact.dtype == offsets.fact.dtype else "int64"
    return [*made, *with_shapes(op, "bag_records", *others, dtypes=[dtype])]


def _bags(
    function: str, has_end: bool, skipped: int | None, table: Array, picks: Array, *rest: Array
) -> Array:
    starts, weights = rest[0], rest[1] if len(rest) > 1 else None
    if has_end and starts[-1] != len(picks):
        raise ValueError("the last offset is not the end, and PyTorch's kernels differ on that")
    made = bags(function, table, picks, starts, weights, skipped and skipped % len(table))
    return made[:-1] if has_end else made
