"""Copies, casts, and ops that regroup, permute or repeat axes."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.aten.promotion import complex_of, real_of
from tracer.dialects.aten.table import Axes, Sizes, axes_of, axis_of, cast, rule
from tracer.dialects.idioms.movement import moved_order, reshaped, stacked
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind, Dim
from tracer.ir.dtypes import bit_width
from tracer.meanings.blocks import DepthToSpace
from tracer.meanings.elementwise import Bitcast
from tracer.meanings.fourier import AsComplex, AsPairs
from tracer.meanings.movement import BroadcastTo, Reverse, Tile
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes, Transpose
from tracer.steps.record import Ref


@rule(
    "alias clone contiguous detach lift lift_fresh positive resolve_conj resolve_neg _lazy_clone "
    "requires_grad dim_order_ops._clone_dim_order et_copy._h2d_copy et_copy._d2h_copy "
    "to _to_copy type_as dim_order_ops._to_dim_order_copy prims.convert_element_type "
    "quantized_decomposed.convert_element_type"
)
def copied(
    op: Lowering,
    x: Ref | None = None,
    dtype: str | None = None,
    other: Ref | None = None,
    a: Ref | None = None,
) -> Ref:
    return cast(op, x or a or op.input(0), other.fact.dtype if other else dtype)


@rule("copy")
def overwritten(op: Lowering, x: Ref, src: Ref) -> Ref:
    return expanded_to(op, cast(op, src, x.fact.dtype), op.shape(x))


def expanded_to(op: Lowering, x: Ref, shape: Sizes) -> Ref:
    """Broadcasts `x` to `shape`, unless it has that shape already."""
    is_so = op.fact(x).shape == tuple(shape)
    return x if is_so else op.emit(BroadcastTo(), x, op.literal(shape))


@rule("view _unsafe_view reshape _reshape _reshape_alias executorch_prim.et_view")
def view(
    op: Lowering, x: Ref, size: Sizes | None = None, shape: Sizes = (), dtype: str | None = None
) -> Ref:
    op.ignore("stride")
    if dtype is None:
        return reshaped(op, x, shape if size is None else size)
    old, new = bit_width(x.fact.dtype) or 1, bit_width(dtype) or 1
    if new > old:
        x = unflatten(op, x, -1, [-1, new // old])
    bits = op.emit(Bitcast(dtype, x.fact.dtype), x)
    return op.emit(Flatten(-2, -1), bits) if old > new else bits


@rule("view_as reshape_as")
def view_as(op: Lowering, x: Ref, other: Ref) -> Ref:
    return reshaped(op, x, op.shape(other))


@rule("flatten ravel")
def flatten(op: Lowering, x: Ref, start_dim: int = 0, end_dim: int = -1) -> Ref:
    if x.fact.shape is not None and axis_of(op, x, start_dim) > axis_of(op, x, end_dim):
        op.invalid(f"its start {start_dim} comes after its end {end_dim}")
    return op.emit(Flatten(start_dim, end_dim), x)


@rule("unflatten")
def unflatten(op: Lowering, x: Ref, dim: int, sizes: Sizes) -> Ref:
    shape, axis = op.shape(x), op.scope.axis(dim, op.rank(x))
    return reshaped(op, x, [*shape[:axis], *sizes, *shape[axis + 1 :]])


@rule("unsqueeze")
def unsqueeze(op: Lowering, x: Ref, dim: int) -> Ref:
    return op.emit(InsertAxes([dim]), x)


@rule("squeeze")
def squeeze(op: Lowering, x: Ref, dim: Axes = None) -> Ref:
    shape = op.shape(x)
    axes = [] if dim == [] else axes_of(op, x, dim) or list(range(len(shape)))
    for size in (shape[axis] for axis in axes):
        # torch.export assumed that a symbolic size is not 1, and kept the axis.
        if {one.cause.kind for one in dims.symbols(size)} == {CauseKind.INPUT}:
            op.scope.at_most(2, size, what="axis that the export did not squeeze")
    return op.emit(DropAxes(axes, lenient=True), x)


@rule("atleast_1d atleast_2d atleast_3d")
def at_least(op: Lowering) -> list[Ref]:
    return [at_least_rank(op, one, int(op.name[-2])) for one in op.inputs()]


def at_least_rank(op: Lowering, x: Ref, rank: int) -> Ref:
    """NumPy's atleast_1d, 2d and 3d."""
    x = with_leading_ones(op, x, min(rank, 2))
    return unsqueeze(op, x, 2) if op.rank(x) < rank else x


def with_leading_ones(op: Lowering, x: Ref, rank: int) -> Ref:
    """Adds leading axes of size 1 until `x` has at least this rank."""
    lacking = rank - op.rank(x)
    return op.emit(InsertAxes(list(range(lacking))), x) if lacking > 0 else x


@rule("permute")
def permute(op: Lowering, x: Ref, dims: Sequence[int]) -> Ref:
    return op.emit(Transpose(dims), x)


@rule("transpose swapdims mT")
def transpose(op: Lowering, x: Ref, dim0: int = -2, dim1: int = -1) -> Ref:
    if x.fact.shape is None:
        return op.emit(Transpose(None), x)  # with an unknown rank, any order gives the same fact
    if not x.fact.shape and op.name == "mT":
        return x
    first, second = axis_of(op, x, dim0), axis_of(op, x, dim1)
    swap = {first: second, second: first}
    return permute(op, x, [swap.get(axis, axis) for axis in range(op.rank(x))])


@rule("swapaxes")
def swap_axes(op: Lowering, x: Ref, axis0: int, axis1: int) -> Ref:
    return transpose(op, x, axis0, axis1)


@rule("t numpy_T")
def reversed_axes(op: Lowering, x: Ref) -> Ref:
    if op.name == "t" and len(x.fact.shape or ()) > 2:
        op.shape(x, 2)
    return op.emit(Transpose(None), x)


@rule("movedim moveaxis")
def moved(op: Lowering, x: Ref, source: Axes, destination: Axes) -> Ref:
    sources, targets = axes_of(op, x, source) or [], axes_of(op, x, destination) or []
    if len(sources) != len(targets):
        op.invalid(f"it moves {len(sources)} axes to {len(targets)} places")
    order = moved_order(op.rank(x), sources, targets)
    return x if order == sorted(order) else permute(op, x, order)


@rule("flip fliplr flipud")
def flip(op: Lowering, x: Ref, dims: Sequence[int] = ()) -> Ref:
    axes = {"fliplr": [1], "flipud": [0]}.get(op.name) or axes_of(op, x, dims) or []
    return op.emit(Reverse(axes), x)


@rule("expand broadcast_to")
def expand(op: Lowering, x: Ref, size: Sizes) -> Ref:
    own = op.shape(x) if -1 in size else ()
    new = len(size) - len(own)
    target = [own[axis - new] if n == -1 and axis >= new else n for axis, n in enumerate(size)]
    return expanded_to(op, x, target)


@rule("expand_as")
def expand_as(op: Lowering, x: Ref, other: Ref) -> Ref:
    return expanded_to(op, x, op.shape(other))


@rule("broadcast_tensors")
def broadcast_all(op: Lowering, tensors: Sequence[Ref]) -> list[Ref]:
    shape = op.scope.broadcast([op.shape(one) for one in tensors])
    return [expanded_to(op, one, shape) for one in tensors]


@rule("meshgrid")
def meshgrid(op: Lowering, tensors: Sequence[Ref], indexing: str = "ij") -> list[Ref]:
    axes = list(range(len(tensors)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    lines = [[-1 if axis == own else 1 for axis in range(len(axes))] for own in axes]
    return broadcast_all(op, [reshaped(op, one, line) for one, line in zip(tensors, lines)])


@rule("cartesian_prod")
def cartesian_product(op: Lowering, tensors: Sequence[Ref]) -> Ref:
    columns = [flatten(op, one) for one in meshgrid(op, tensors)]
    return columns[0] if len(columns) == 1 else stacked(op, columns, 1)


@rule("repeat tile")
def repeat(op: Lowering, x: Ref, repeats: Sizes = (), dims: Sizes = ()) -> Ref:
    if op.name == "tile":
        repeats = [*[1] * (op.rank(x) - len(dims)), *dims]
    return op.emit(Tile(), with_leading_ones(op, x, len(repeats)), op.literal(repeats))


@rule("pixel_shuffle pixel_unshuffle")
def pixel_shuffle(op: Lowering, x: Ref, upscale_factor: int = 0, downscale_factor: int = 0) -> Ref:
    block, shape = upscale_factor or downscale_factor, op.shape(x)
    if block < 1:
        op.invalid(f"its factor is {block}")
    meaning = DepthToSpace(block, "NCHW", blocks_first=False, inverse=op.name != "pixel_shuffle")
    if len(shape) < 3 or len(shape) == 4:
        return op.emit(meaning, x)
    images = op.emit(meaning, reshaped(op, x, [dims.product(shape[:-3]), *shape[-3:]]))
    return reshaped(op, images, shape[:-3] + op.shape(images)[1:])


@rule("channel_shuffle native_channel_shuffle")
def channel_shuffle(op: Lowering, x: Ref, groups: Dim) -> Ref:
    return op.emit(Flatten(1, 2), transpose(op, unflatten(op, x, 1, [groups, -1]), 1, 2))


@rule("view_as_real")
def as_real(op: Lowering, x: Ref) -> Ref:
    return cast(op, op.emit(AsPairs(), x), real_of(x.fact.dtype))


@rule("view_as_complex")
def as_complex(op: Lowering, x: Ref) -> Ref:
    return cast(op, op.emit(AsComplex(), x), complex_of(x.fact.dtype))


@rule("as_strided resize")
def restrided(op: Lowering, x: Ref, size: Sizes) -> list[Ref]:
    """These read raw memory, whose layout the graph does not show, so they have no values."""
    return with_shapes(op, op.name, tuple(size))
