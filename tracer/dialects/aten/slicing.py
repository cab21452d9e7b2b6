"""Ops that take regular parts of a tensor."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from tracer import dims
from tracer.dialects.aten.promotion import apply, where
from tracer.dialects.aten.table import Sizes, as_number, axis_of, rule
from tracer.dialects.aten.views import moved, unsqueeze, with_leading_ones
from tracer.dialects.idioms.movement import emit_range, unstacked
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.indexing import Gather, GatherND, NonZero
from tracer.meanings.movement import Concat, Split
from tracer.meanings.slicing import OPEN, Crop, Slice
from tracer.steps.record import Ref


@rule("slice")
def sliced(
    op: Lowering,
    x: Ref,
    dim: int = 0,
    start: Dim | None = None,
    end: Dim | None = None,
    step: Dim = 1,
) -> Ref:
    if as_number(op, step) < 1:
        op.invalid(f"its step is {step}")
    bounds = [0 if start is None else start], [OPEN if end is None else end]
    return op.emit(Slice([dim], [as_number(op, step)]), x, *map(op.literal, bounds))


@rule("narrow")
def narrow(op: Lowering, x: Ref, dim: int, start: Dim | Ref, length: Dim) -> Ref:
    first = op.sizes(start, 1)[0] if isinstance(start, Ref) else start
    size = op.shape(x)[op.scope.axis(dim, op.rank(x))]
    first = dims.select(dims.is_less(first, 0), first + size, first)
    return op.emit(Crop([dim]), x, op.literal([first]), op.literal([op.scope.count(length)]))


@rule("select")
def select(op: Lowering, x: Ref, dim: int, index: Dim) -> Ref:
    return op.emit(Gather(dim), x, op.literal(index))


@rule("unbind")
def unbind(op: Lowering, x: Ref, dim: int = 0) -> list[Ref]:
    return unstacked(op, x, dim, len(op.node.outputs)) if op.node.outputs else []


@rule("nonzero_numpy")
def nonzero_by_axis(op: Lowering, x: Ref) -> list[Ref]:
    return unstacked(op, op.emit(NonZero(), with_leading_ones(op, x, 1)), 0, op.rank(x) or 1)


@rule("split unsafe_split split_with_sizes unsafe_split_with_sizes")
def split(
    op: Lowering, x: Ref, split_size: Dim | Sizes = (), split_sizes: Sizes = (), dim: int = 0
) -> list[Ref]:
    if isinstance(split_size, Sequence):
        sizes = [op.scope.count(size, "part") for size in split_size or split_sizes]
    else:
        # The export has fixed the number of parts.
        count, total = len(op.node.outputs), op.shape(x)[op.scope.axis(dim, op.rank(x))]
        last = total - split_size * (count - 1)
        op.scope.at_most(last, split_size, what="last part and the size of a part")
        if count > 1 and split_size != 0:
            op.scope.at_most(1, last, "negative-size", what="last part")
        sizes = [*[split_size] * (count - 1), dims.maximum(last, 0)]
    return op.emit_all(Split(dim, len(sizes)), x, op.literal(sizes))


@rule("chunk unsafe_chunk")
def chunk(op: Lowering, x: Ref, chunks: int, dim: int = 0) -> list[Ref]:
    if chunks < 1:
        op.invalid(f"it cannot make {chunks} chunks")
    total = op.shape(x)[op.scope.axis(dim, op.rank(x))]
    return split(op, x, dims.ceil_div(total, chunks), dim=dim)


@rule("tensor_split hsplit vsplit dsplit")
def tensor_split(
    op: Lowering,
    x: Ref,
    sections: Dim = 0,
    indices: Sizes = (),
    tensor_indices_or_sections: Ref | None = None,
    dim: int = 0,
) -> list[Ref]:
    dim = {"hsplit": int(op.rank(x) > 1), "dsplit": 2}.get(op.name, dim)
    total, count = op.shape(x)[op.scope.axis(dim, op.rank(x))], len(op.node.outputs)
    if tensor_indices_or_sections and op.rank(tensor_indices_or_sections):
        indices = op.sizes(tensor_indices_or_sections, count - 1)
    if not indices:
        if op.name != "tensor_split":
            op.scope.divide(total, count, "split-size", axis=dim)
        indices = [i * (total // count) + dims.minimum(i, total % count) for i in range(1, count)]
    return [sliced(op, x, dim, start, end) for start, end in pairwise([0, *indices, OPEN])]


@rule("unfold")
def unfold(op: Lowering, x: Ref, dimension: int, size: Dim, step: Dim) -> Ref:
    axis = axis_of(op, x, dimension)
    if not op.rank(x):
        return narrow(op, unsqueeze(op, x, 0), 0, 0, size)
    total = op.shape(x)[axis]
    op.scope.at_most(size, total, "out-of-range", what="window", axis=axis)
    starts = unsqueeze(op, emit_range(op, total - size + 1, 0, step), 1)
    windows = op.emit(Gather(axis), x, apply(op, "add", starts, emit_range(op, size)))
    return moved(op, windows, axis + 1, -1)


@rule("diagonal linalg_diagonal")
def diagonal(
    op: Lowering, x: Ref, offset: int = 0, dim1: int | None = None, dim2: int | None = None
) -> Ref:
    usual = (0, 1) if op.name != "linalg_diagonal" else (-2, -1)
    axes = [default if dim is None else dim for dim, default in zip((dim1, dim2), usual)]
    x = moved(op, x, op.scope.axes(axes, op.rank(x)), [0, 1])
    (rows, columns), starts = op.shape(x)[:2], (max(-offset, 0), max(offset, 0))
    count = dims.maximum(dims.minimum(rows - starts[0], columns - starts[1]), 0)
    places = [unsqueeze(op, emit_range(op, start + count, start), 1) for start in starts]
    return moved(op, op.emit(GatherND(), x, op.emit(Concat(1), *places)), 0, -1)


def compare_to_diagonal(op: Lowering, test: str, rows: Dim, columns: Dim, offset: Dim = 0) -> Ref:
    """A boolean matrix of test(column, row + offset), where `test` names a comparison."""
    down = unsqueeze(op, emit_range(op, rows + offset, offset), 1)
    return apply(op, test, emit_range(op, columns), down)


@rule("tril triu")
def triangle(op: Lowering, x: Ref, diagonal: Dim = 0) -> Ref:
    rows, columns = op.shape(x, max(op.rank(x), 2))[-2:]
    test = "less_equal" if op.name == "tril" else "greater_equal"
    return where(op, compare_to_diagonal(op, test, rows, columns, diagonal), x, 0, x.fact.dtype)
