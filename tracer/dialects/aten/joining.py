"""Ops that join, pad or rotate tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from tracer.dialects.aten.promotion import apply, promoted, tensor, where
from tracer.dialects.aten.slicing import compare_to_diagonal, diagonal, sliced
from tracer.dialects.aten.table import Scalar, Sizes, axis_of, cast, rule
from tracer.dialects.aten.views import at_least_rank, flatten, moved, transpose, unsqueeze
from tracer.dialects.idioms.movement import reshaped, stacked
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import maximum
from tracer.meanings.movement import Concat, Pad, Reverse, with_size
from tracer.meanings.selections import rolled
from tracer.steps.record import Ref

PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
_NAMED_PADS = {
    f"{name}_pad{count}d": mode
    for name, mode in (("reflection", "reflect"), ("replication", "replicate"))
    for count in (1, 2, 3)
}
_MOST_DIFFERENCES = 1024  # each order takes three steps, so a higher one gets only its shape


def _in_common_type(op: Lowering, tensors: Sequence[Ref]) -> list[Ref]:
    if not tensors:
        op.invalid("it has no tensors")
    dtypes = [one.fact.dtype for one in tensors if one.fact.dtype]
    return [cast(op, one, reduce(promoted, dtypes) if dtypes else None) for one in tensors]


@rule("cat concat concatenate")
def concatenated(op: Lowering, tensors: Sequence[Ref], dim: int = 0) -> Ref:
    # PyTorch skips empty vectors among tensors of any rank, such as a cache that starts empty.
    parts = _in_common_type(op, tensors)
    kept = [one for one in parts if op.fact(one).shape != (0,)]
    return op.emit(Concat(dim), *kept) if kept else parts[0]


@rule("stack")
def stack(op: Lowering, tensors: Sequence[Ref], dim: int = 0) -> Ref:
    return stacked(op, _in_common_type(op, tensors), dim)


@rule("hstack vstack row_stack dstack column_stack")
def stack_along(op: Lowering, tensors: Sequence[Ref]) -> Ref:
    if op.name == "column_stack":
        columns = [one if op.rank(one) > 1 else reshaped(op, one, [-1, 1]) for one in tensors]
        return concatenated(op, columns, 1)
    rank, axis = {"hstack": (1, 1), "dstack": (3, 2)}.get(op.name, (2, 0))
    parts = [at_least_rank(op, one, rank) for one in _in_common_type(op, tensors)]
    return concatenated(op, parts, min(axis, op.rank(parts[0]) - 1))


@rule("pad constant_pad_nd")
def padded(
    op: Lowering, x: Ref, pad: Sizes, mode: str = "constant", value: Scalar | None = None
) -> Ref:
    """`pad` holds (before, after) pairs, starting from the last axis."""
    rank = op.rank(x)
    if len(pad) % 2 or len(pad) > 2 * rank or mode not in PAD_MODES:
        op.invalid(f"{list(pad)} is not valid {mode} padding for rank {rank}")
    amounts = [*pad, *[0] * (2 * rank - len(pad))]
    before, after = op.literal(amounts[0::2][::-1]), op.literal(amounts[1::2][::-1])
    filling = [] if value is None or value == 0 else [tensor(op, value, x.fact.dtype)]
    return op.emit(Pad(PAD_MODES[mode], strict=True), x, before, after, *filling)


@rule(" ".join(_NAMED_PADS))
def named_pad(op: Lowering, x: Ref, padding: Sizes) -> Ref:
    return padded(op, x, padding, _NAMED_PADS[op.name])


@rule("block_diag")
def block_diagonal(op: Lowering, tensors: Sequence[Ref]) -> Ref:
    blocks = [at_least_rank(op, one, 2) for one in _in_common_type(op, tensors)]
    widths = [op.shape(block, 2)[1] for block in blocks]
    pads = [[sum(widths[:index]), sum(widths[index + 1 :])] for index in range(len(blocks))]
    return concatenated(op, [padded(op, block, pad) for block, pad in zip(blocks, pads)])


@rule("roll")
def roll(op: Lowering, x: Ref, shifts: Sizes, dims: Sequence[int] = ()) -> Ref:
    if not dims:
        return reshaped(op, roll(op, flatten(op, x), shifts, [0]), op.shape(x))
    if len(shifts) != len(dims):
        op.invalid(f"it has {len(shifts)} shifts for {len(dims)} axes")
    shape, given = op.shape(x), [x, op.literal(shifts), op.literal(dims)]
    for shift, dim in zip(shifts, dims):
        size = shape[op.scope.axis(dim, len(shape))]
        if size != 0:
            cut = -shift % size if isinstance(size, int) else -shift
            x = op.emit(Concat(dim), sliced(op, x, dim, cut), sliced(op, x, dim, 0, cut))
    # The two parts of a symbolic axis add up to its size, but their formulas may not simplify to
    # that. A ShapeOnly then restores the shape.
    return x if op.shape(x) == shape else op.shaped("roll", "... -> ...", *given, values=rolled)[0]


@rule("rot90")
def rotated(op: Lowering, x: Ref, k: int = 1, dims: Sequence[int] = (0, 1)) -> Ref:
    axes_by_turns = [[], dims[1:], dims, dims[:1]]
    flipped = op.emit(Reverse(axes_by_turns[k % 4]), x)
    return transpose(op, flipped, *dims) if k % 2 else flipped


@rule("diff")
def differences(
    op: Lowering,
    x: Ref,
    n: int = 1,
    dim: int = -1,
    prepend: Ref | None = None,
    append: Ref | None = None,
) -> Ref:
    axis = axis_of(op, x, dim)
    if n and (prepend or append):
        x = concatenated(op, [*filter(None, (prepend, x, append))], axis)
    if n > _MOST_DIFFERENCES:
        shape = op.shape(x)
        return with_shapes(op, "diff", with_size(shape, axis, maximum(shape[axis] - n, 0)))[0]
    for _ in range(n):
        function = "xor" if x.fact.dtype == "bool" else "sub"
        x = apply(op, function, sliced(op, x, axis, 1), sliced(op, x, axis, 0, -1))
    return x


@rule("diag_embed diag diagflat")
def diagonal_matrix(op: Lowering, x: Ref, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Ref:
    offset = op.attr("diagonal", offset)
    if op.name == "diag" and op.rank(x) == 2:
        return diagonal(op, x, offset)
    x = flatten(op, x) if op.name == "diagflat" else x
    row = padded(op, x, [max(offset, 0), max(-offset, 0)])
    size = op.shape(row)[-1]
    on_it = compare_to_diagonal(op, "equal", size, size, offset)
    matrix = where(op, on_it, unsqueeze(op, row, -2), 0, x.fact.dtype)
    return moved(op, matrix, [-2, -1], [dim1, dim2])
