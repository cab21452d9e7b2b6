"""Reading and writing at indices that tensors hold."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.aten.promotion import scaled, tensor, where
from tracer.dialects.aten.slicing import sliced
from tracer.dialects.aten.table import Operand, Scalar, axis_of, cast, rule, shaped
from tracer.dialects.aten.views import (
    broadcast_all,
    expanded_to,
    flatten,
    moved,
    unsqueeze,
    with_leading_ones,
)
from tracer.dialects.idioms.movement import emit_range, reshaped, stacked, unstacked
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.creation import ShapeOf
from tracer.meanings.indexing import (
    Gather,
    GatherElements,
    GatherND,
    NonZero,
    OneHot,
    ScatterElements,
    ScatterND,
)
from tracer.meanings.meaning import Array
from tracer.meanings.movement import BroadcastTo, with_size
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref

_MASKS = ("bool", "uint8")
_REDUCTIONS = {"sum": "add", "prod": "mul", "multiply": "mul", "amax": "max", "amin": "min"}

shaped("as_strided_scatter diagonal_scatter put index_reduce", "... -> ...")


def _by_axis(op: Lowering, x: Ref, indices: Sequence[Ref | None]) -> dict[int, Ref]:
    """The integer indices for each indexed axis. A mask becomes one index tensor per axis."""
    shape, axis = op.shape(x), 0
    found: dict[int, Ref] = {}
    for index in indices:
        if index and index.fact.dtype in _MASKS:
            mask = op.shape(index)
            op.scope.same_shape(shape[axis : axis + len(mask)], mask, "mask and what it selects")
            places = unstacked(op, op.emit(NonZero(), index), 0, len(mask)) if mask else []
            found |= dict(enumerate(places, axis))
            axis += len(mask)
            continue
        if index:
            found[axis] = index
        axis += 1
    if axis > len(shape):
        op.scope.fail_rank("input", shape, axis)
    return found


def _coordinates(op: Lowering, indices: dict[int, Ref]) -> tuple[Ref, list[int], list[int]]:
    """Stacks the indices into coordinates for GatherND or ScatterND.

    It also gives the axes that the indices take in that result, and the axes where NumPy's advanced
    indexing puts them.
    """
    columns = broadcast_all(op, [cast(op, index, "int64") for index in indices.values()])
    leading, axes = list(range(op.rank(columns[0]))), list(indices)
    start = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    return stacked(op, columns, -1), leading, [start + axis for axis in leading]


@rule("index _unsafe_index")
def indexed(op: Lowering, x: Ref, indices: Sequence[Ref | None]) -> Ref:
    found = _by_axis(op, x, indices)
    if len(found) < 2:
        return op.emit(Gather(min(found)), x, *found.values()) if found else x
    coordinates, leading, places = _coordinates(op, found)
    front = moved(op, x, list(found), list(range(len(found))))
    return moved(op, op.emit(GatherND(), front, coordinates), leading, places)


@rule("index_put _unsafe_index_put _index_put_impl")
def put(
    op: Lowering, x: Ref, indices: Sequence[Ref | None], values: Ref, accumulate: bool = False
) -> Ref:
    op.ignore("unsafe")
    values, mask = cast(op, values, x.fact.dtype), indices[0] if len(indices) == 1 else None
    if mask and mask.fact.dtype == "bool" and values.fact.size == 1 and not accumulate:
        own = op.shape(mask)
        op.scope.same_shape(op.shape(x)[: len(own)], own, "mask and what it selects")
        spread = reshaped(op, mask, [*own, *[1] * (op.rank(x) - len(own))])
        return where(op, spread, reshaped(op, values, []), x, x.fact.dtype)
    found = _by_axis(op, x, indices)
    coordinates, leading, places = _coordinates(op, found)
    front = moved(op, x, list(found), list(range(len(found))))
    picks, rest = op.shape(coordinates)[:-1], op.shape(front)[len(found) :]
    if (extra := op.rank(values) - len(picks + rest)) > 0:
        values = reshaped(op, values, op.shape(values)[extra:])
    values = moved(op, with_leading_ones(op, values, len(picks + rest)), places, leading)
    if any(index and index.fact.dtype in _MASKS for index in indices):
        # How many elements a mask picks is known only at run time.
        picked = op.emit(GatherND(), front, coordinates)
        values = op.emit(BroadcastTo(), values, op.emit(ShapeOf(), picked))
    else:
        values = expanded_to(op, values, picks + rest)
    written = op.emit(ScatterND("add" if accumulate else "none"), front, coordinates, values)
    return moved(op, written, list(range(len(found))), list(found))


def _put_along(op: Lowering, x: Ref, dim: int, index: Ref, values: Ref, adds: bool = False) -> Ref:
    indices = [*[None] * axis_of(op, x, dim), index]
    written = put(op, with_leading_ones(op, x, 1), indices, values, adds)
    return written if op.rank(x) else reshaped(op, written, [])


@rule("index_copy index_add index_fill")
def index_write(
    op: Lowering,
    x: Ref,
    dim: int,
    index: Ref,
    source: Ref | None = None,
    value: Operand = 0,
    alpha: Scalar = 1,
) -> Ref:
    values = scaled(op, source, alpha) if source else tensor(op, value, x.fact.dtype)
    return _put_along(op, x, dim, with_leading_ones(op, index, 1), values, op.name == "index_add")


@rule("select_scatter")
def select_scatter(op: Lowering, x: Ref, src: Ref, dim: int, index: Dim) -> Ref:
    return _put_along(op, x, dim, op.literal([index]), unsqueeze(op, src, axis_of(op, x, dim)))


@rule("slice_scatter")
def slice_scatter(
    op: Lowering,
    x: Ref,
    src: Ref,
    dim: int = 0,
    start: Dim | None = None,
    end: Dim | None = None,
    step: Dim = 1,
) -> Ref:
    shape, axis = op.shape(x), op.scope.axis(dim, op.rank(x))
    places = sliced(op, emit_range(op, shape[axis]), 0, start, end, step)
    part = with_size(shape, axis, op.shape(places)[0])
    op.scope.same_shape(part, op.shape(src, len(part)), "slice and what is written to it")
    return cast(op, src, x.fact.dtype) if part == shape else _put_along(op, x, axis, places, src)


@rule("index_select")
def index_select(op: Lowering, x: Ref, dim: int, index: Ref) -> Ref:
    if x.fact.shape == ():
        return x
    return op.emit(Gather(dim), x, index if op.shape(index) else with_leading_ones(op, index, 1))


@rule("take")
def take(op: Lowering, x: Ref, index: Ref) -> Ref:
    return op.emit(Gather(), flatten(op, x), index)


@rule("gather")
def gather(op: Lowering, x: Ref, dim: int, index: Ref) -> Ref:
    if index.fact.size == 0:
        return with_shapes(op, "gather", op.shape(index))[0]
    if () not in (x.fact.shape, index.fact.shape):
        return op.emit(GatherElements(dim), x, index)
    picked = op.emit(
        GatherElements(dim), with_leading_ones(op, x, 1), with_leading_ones(op, index, 1)
    )
    return reshaped(op, picked, op.shape(index))


@rule("take_along_dim")
def take_along(op: Lowering, x: Ref, indices: Ref, dim: int | None = None) -> Ref:
    if dim is None:
        return take(op, x, flatten(op, indices))
    axis, shapes = axis_of(op, x, dim), [op.shape(x), op.shape(indices, op.rank(x))]
    common = op.scope.broadcast([with_size(shape, axis, 1) for shape in shapes])
    pairs = zip((x, indices), shapes)
    x, indices = (
        expanded_to(op, one, with_size(common, axis, shape[axis])) for one, shape in pairs
    )
    return gather(op, x, axis, indices)


@rule("scatter scatter_add scatter_reduce")
def scatter(
    op: Lowering,
    x: Ref,
    dim: int,
    index: Ref,
    src: Ref | None = None,
    value: Scalar = 0,
    reduce: str = "none",
    include_self: bool = True,
) -> Ref:
    picks = op.shape(index)
    if 0 in picks:
        return x
    if not picks or not op.rank(x):
        return with_shapes(op, op.name, op.shape(x))[0]
    if src is None:
        src = expanded_to(op, tensor(op, value, x.fact.dtype), picks)
    elif op.shape(src, len(picks)) != picks:  # the source may be larger than the indices
        src = op.emit(Crop(), src, op.literal([0] * len(picks)), op.literal(picks))
    reduction = "add" if op.name == "scatter_add" else _REDUCTIONS.get(reduce, reduce)
    return op.emit(ScatterElements(dim, reduction, include_self), x, index, src)


@rule("nonzero argwhere")
def nonzero(op: Lowering, x: Ref) -> Ref:
    return op.emit(NonZero(count_first=True), x)


@rule("masked_select")
def masked_select(op: Lowering, x: Ref, mask: Ref) -> Ref:
    x, mask = (flatten(op, one) for one in broadcast_all(op, [x, mask]))
    return indexed(op, x, [mask])


@rule("masked_scatter")
def masked_scatter(op: Lowering, x: Ref, mask: Ref, source: Ref) -> list[Ref]:
    shape = op.scope.broadcast([op.shape(x), op.shape(mask)])
    return with_shapes(op, op.name, shape, operands=[x, mask, source], values=_filled_in_order)


def _filled_in_order(data: Array, mask: Array, source: Array) -> Array:
    import numpy as np

    made, mask = (one.copy() for one in np.broadcast_arrays(data, mask != 0))
    made[mask] = source.ravel()[np.arange(mask.sum())]
    return made


@rule("one_hot")
def one_hot(op: Lowering, x: Ref, num_classes: Dim = -1) -> Ref:
    depth = op.scope.data_size("classes", low=1) if num_classes == -1 else num_classes
    return op.emit(OneHot(), x, op.literal(depth), op.literal(1), op.literal(0))


@rule("repeat_interleave")
def repeat_interleave(
    op: Lowering,
    repeats: Ref | Dim,
    x: Ref | None = None,
    dim: int | None = None,
    output_size: Dim | None = None,
) -> Ref:
    if x is None:
        x = cast(op, emit_range(op, op.shape(op.input(0), 1)[0]), op.input(0).fact.dtype)
    x = flatten(op, x) if dim is None else x
    shape, axis = op.shape(x), op.scope.axis(dim or 0, op.rank(x))
    if isinstance(repeats, Ref) and repeats.fact.size != 1:
        op.scope.equal(op.shape(repeats, 1)[0], shape[axis], what="repeats and their axis")
        if output_size is None:
            is_known = op.is_known(repeats) or repeats.origin is None
            output_size = sum(op.ints(repeats)) if is_known else op.scope.data_size("repeats")
        longer, operands = with_size(shape, axis, output_size), [x, repeats, op.literal(axis)]
        return with_shapes(op, "repeat", longer, operands=operands, values=_repeated)[0]
    times = op.scope.count(op.sizes(repeats, 1)[0] if isinstance(repeats, Ref) else repeats)
    copies = expanded_to(
        op, unsqueeze(op, x, axis + 1), (*shape[: axis + 1], times, *shape[axis + 1 :])
    )
    return flatten(op, copies, axis, axis + 1)


def _repeated(data: Array, counts: Array, axis: Array) -> Array:
    return data.repeat(counts, axis.item())
