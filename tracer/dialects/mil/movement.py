"""Ops that reshape, join, cut and make tensors."""

from __future__ import annotations

from tracer.dialects.idioms import coreml as idioms
from tracer.dialects.idioms.movement import as_matrix, emit_range, reshaped, stacked
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import IOS17, Arguments, rule
from tracer.dims import Dim, product
from tracer.meanings.creation import Fill, Range, ShapeOf
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Reverse, Split, Tile
from tracer.meanings.reshaping import DropAxes, InsertAxes, Reshape, Transpose
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref


@rule("shape")
def shape(op: Lowering, given: Arguments) -> Ref:
    return op.emit(ShapeOf(dtype="int32"), given["x"])


@rule("reshape")
def reshape(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Reshape(zero_copies=True), given["x"], given["shape"])


@rule("reshape", since=IOS17)
def reshape_from_the_right(op: Lowering, given: Arguments) -> Ref:
    """A 0 copies the input's size, with axes aligned from the right.

    Past the input's rank it is 1.
    """
    data, target = given["x"], given["shape"]
    if data.fact.shape is not None and op.rank(data) == target.fact.size:
        return op.emit(Reshape(zero_copies=True), data, target)
    if 0 in (op.fact(target).contents or ()):
        sizes = op.sizes(target)
        old = ((1,) * len(sizes) + op.shape(data))[-len(sizes) :]
        target = op.literal([own if size == 0 else size for size, own in zip(sizes, old)])
    return op.emit(Reshape(), data, target)


@rule("reshape_like")
def reshape_like(op: Lowering, given: Arguments) -> Ref:
    sizes: list[Dim] = []
    for like, *bounds in zip(*map(given.each, ("ref_tensors", "begins", "ends", "end_masks"))):
        start, end, is_open = map(op.integer, bounds)
        sizes += op.shape(like)[start : None if is_open else end]
    return reshaped(op, given["x"], sizes)


@rule("flatten2d")
def flatten(op: Lowering, given: Arguments) -> Ref:
    return as_matrix(op, given["x"], given.integer("axis", 1))


@rule("expand_dims")
def expand_dims(op: Lowering, given: Arguments) -> Ref:
    return op.emit(InsertAxes(op.ints(given["axes"])), given["x"])


@rule("squeeze")
def squeeze(op: Lowering, given: Arguments) -> Ref:
    """A named axis that is not 1 is kept. For symbolic sizes, the declared rank decides."""
    data = given["x"]
    shape = op.shape(data)
    named = op.scope.axes(
        given.ints("axes") if given.get("axes") else range(len(shape)), len(shape)
    )
    ones = [axis for axis in named if shape[axis] == 1]
    flexible = [axis for axis in named if not isinstance(shape[axis], int)]
    stated = op.declared().shape if flexible else None
    if stated is not None and len(stated) == len(shape) - len(ones) - len(flexible):
        ones += flexible
    return op.emit(DropAxes(ones), data)


@rule("transpose")
def transpose(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Transpose(op.ints(given["perm"])), given["x"])


@rule("reverse")
def reverse(op: Lowering, given: Arguments) -> Ref:
    data = given["x"]
    return op.emit(Reverse(given.ints("axes") or list(range(op.rank(data)))), data)


@rule("concat")
def concat(op: Lowering, given: Arguments) -> Ref:
    parts = [
        op.emit(InsertAxes([0]), part) if part.fact.shape == () else part
        for part in given.each("values")
    ]
    return idioms.concat_or_interleave(op, parts, given.integer("axis"), given.flag("interleave"))


@rule("stack")
def stack(op: Lowering, given: Arguments) -> Ref:
    return stacked(op, given.each("values"), given.integer("axis"))


@rule("split")
def split(op: Lowering, given: Arguments) -> list[Ref]:
    count, sizes = len(op.node.outputs), given.get("split_sizes")
    if not count or given.integer("num_splits", count) != count:
        op.invalid(f"it makes {given.integer('num_splits', 0)} parts and has {count} results")
    return op.emit_all(Split(given.integer("axis"), count), given["x"], *filter(None, [sizes]))


@rule("tile")
def tile(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Tile(), given["x"], given["reps"])


@rule("pad")
def pad(op: Lowering, given: Arguments) -> Ref:
    mode, value = given.text("mode", "constant"), given.get("constant_val")
    values = [value] if value and mode == "constant" and value.fact.contents != (0,) else []
    amounts = op.sizes(given["pad"])
    return idioms.padded(op, given["x"], amounts, "edge" if mode == "replicate" else mode, *values)


def _sliced(op: Lowering, given: Arguments, data: Ref) -> Ref:
    masks = [given.ints(f"{name}_mask") for name in ("begin", "end", "squeeze")]
    bounds = op.sizes(given["begin"]), op.sizes(given["end"])
    return idioms.masked_slice(op, data, *bounds, given.ints("stride"), masks)


@rule("slice_by_index")
def slice_by_index(op: Lowering, given: Arguments) -> Ref:
    return _sliced(op, given, given["x"])


@rule("slice_update")
def slice_update(op: Lowering, given: Arguments) -> list[Ref]:
    """Slices a tensor of the elements' flat indices, to find where the update goes."""
    data, update = given["x"], given["update"]
    shape = op.shape(data)
    places = _sliced(op, given, reshaped(op, emit_range(op, product(shape)), shape))
    if places.fact.shape is not None and update.fact.shape is not None:
        op.scope.same_shape(op.shape(places), op.shape(update), "slice and update")
    return op.shaped("slice_update", "... -> ...", data, update, places, values=_updated)


def _updated(data: Array, update: Array, places: Array) -> Array:
    made = data.copy()
    made.put(places, update.reshape(places.shape))
    return made


@rule("slice_by_size")
def slice_by_size(op: Lowering, given: Arguments) -> Ref:
    data = given["x"]
    shape = op.shape(data)
    pairs = zip(op.sizes(given["begin"], len(shape)), shape)
    starts = [
        start + size if isinstance(start, int) and start < 0 else start for start, size in pairs
    ]
    return op.emit(Crop(), data, op.literal(starts), given["size"])


@rule("fill", "fill_like")
def fill(op: Lowering, given: Arguments) -> Ref:
    sizes = given["shape"] if op.name == "fill" else op.emit(ShapeOf(), given["ref_tensor"])
    return op.emit(Fill(), sizes, given.get("value") or op.literal(0.0, "float32"))


@rule("range_1d")
def range_1d(op: Lowering, given: Arguments) -> Ref:
    return op.emit(Range(), given["start"], given["end"], given["step"])
