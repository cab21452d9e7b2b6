"""Legacy layers that reshape, cut, pad, repeat or gather. Most take their sizes as attributes."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import is_unknown
from tracer.dialects.idioms.results import as_declared, with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, integer, integers, number, word
from tracer.dialects.openvino.legacy.layer import layer, port_inputs, size_from_port
from tracer.dialects.openvino.movement import masked_slice, squeeze
from tracer.dims import Dim
from tracer.meanings.creation import Fill, ShapeOf
from tracer.meanings.indexing import Gather, OneHot
from tracer.meanings.movement import BroadcastTo, Pad, Split, Tile
from tracer.meanings.reshaping import Flatten, Reshape, Transpose
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref


@layer("Reshape", "Flatten")
def reshape(op: Lowering) -> Ref:
    data, *given = port_inputs(op)
    if given:
        op.ignore("dim")
        return op.emit(Reshape(zero_copies=True), data, given[0])
    if op.node.op == "Flatten":
        op.ignore("num_axes")
        return op.emit(Flatten(integer(op, "axis", 0), integer(op, "end_axis", -1)), data)
    target: list[Dim] = [*integers(op, "dim")] or [*(op.declared().shape or [-1])]
    start, replaced = integer(op, "axis", 0), integer(op, "num_axes", -1)
    if (start, replaced) != (0, -1) and len(target) != len(op.declared().shape or ()):
        # As in Caffe, the target stands for some of the axes only.
        rank = op.rank(data)
        start += rank + 1 if start < 0 else 0
        rest = () if replaced < 0 else op.shape(data)[start + replaced :]
        target = [*[0] * start, *target, *rest]
    return op.emit(Reshape(zero_copies=True), data, op.literal(target))


@layer("Squeeze")
def squeeze_(op: Lowering) -> Ref:
    result = squeeze(op)
    return reshaped(op, result, [1]) if _stands_for_a_scalar(op, result) else result


def _stands_for_a_scalar(op: Lowering, result: Ref) -> bool:
    """The first versions have no scalars, and write (1,)."""
    return result.fact.shape == () and op.declared().shape == (1,)


@layer("Permute")
def permute(op: Lowering) -> Ref:
    return op.emit(Transpose(integers(op, "order", None)), op.input(0))


@layer("Split", "Slice")
def split(op: Lowering) -> list[Ref]:
    """The parts keep the proportions that the output ports have."""
    op.ignore("num_split", "out_sizes", "slice_point")
    data, parts = op.input(0), len(op.node.outputs)
    shape = op.shape(data)
    axis = op.scope.axis(integer(op, "axis", 1), len(shape))
    sizes = [op.scope.shape(op.declared(index), len(shape))[axis] for index in range(parts)]
    if len(set(sizes)) == 1 and parts > 1:
        return op.emit_all(Split(axis, parts), data)
    return op.emit_all(Split(axis, parts), data, op.literal(sizes))


@layer("Crop")
def crop(op: Lowering) -> Ref:
    data, *like = port_inputs(op)
    shape = op.shape(data)
    axes = op.scope.axes(integers(op, "axis", None), len(shape))
    starts = integers(op, "offset") or integers(op, "crop_begin", [0] * len(axes))
    sizes: list[Dim] = [*integers(op, "dim")]
    if like:
        sizes = [op.shape(like[0], len(shape))[axis] for axis in axes]
    elif not sizes:
        ends = integers(op, "crop_end", None)
        sizes = [shape[axis] - start - end for axis, start, end in zip(axes, starts, ends)]
    return op.emit(Crop(axes), data, op.literal(starts), op.literal(sizes))


@layer("StridedSlice")
def strided(op: Lowering) -> Ref:
    """Here a 0 in the first two masks ignores a bound; in the opsets a 1 does."""
    masks = {f"{kind}_mask": integers(op, f"{kind}_mask") for kind in ("new_axis", "shrink_axis")}
    masks["ellipsis_mask"] = integers(op, "ellipsis_mask")
    masks |= {name: [1 - bit for bit in integers(op, name)] for name in ("begin_mask", "end_mask")}
    result = masked_slice(op, masks)
    return reshaped(op, result, [1]) if _stands_for_a_scalar(op, result) else result


@layer("Pad")
def pad(op: Lowering) -> Ref:
    data = op.input(0)
    amounts = [op.literal(integers(op, name, None)) for name in ("pads_begin", "pads_end")]
    value = op.literal(number(op, "pad_value", 0), data.fact.dtype)
    return op.emit(Pad(word(op, "pad_mode", "constant")), data, *amounts, value)


@layer("Tile")
def tile(op: Lowering) -> Ref:
    data = op.input(0)
    repeats = [1] * op.rank(data)
    repeats[op.scope.axis(integer(op, "axis"), len(repeats))] = count(op, "tiles")
    return op.emit(Tile(), data, op.literal(repeats))


@layer("Expand")
def expand(op: Lowering) -> Ref:
    return op.emit(BroadcastTo(both_ways=True), *op.inputs(2))


@layer("Fill")
def fill(op: Lowering) -> Ref:
    return op.emit(Fill(), *op.inputs(2))


@layer("Shape")
def shape_of(op: Lowering) -> Ref:
    return op.emit(ShapeOf(dtype=op.declared().dtype), op.input(0))


@layer("Gather")
def gather(op: Lowering) -> Ref:
    data, indices = op.inputs(2)
    if indices.fact.shape == (1,) and len(op.declared().shape or (1,)) < op.rank(data):
        indices = reshaped(op, indices, ())  # a scalar index, written as (1,)
    return op.emit(Gather(integer(op, "axis", 0), checked=False), data, indices)


@layer("OneHot")
def one_hot(op: Lowering) -> Ref:
    values = [number(op, "on_value", 1), number(op, "off_value", 0)]
    on, off = (op.literal(value, op.declared().dtype) for value in values)
    depth = op.literal(count(op, "depth"))
    return op.emit(OneHot(integer(op, "axis", -1)), op.input(0), depth, on, off)


@layer("Memory")
def memory(op: Lowering) -> list[Ref]:
    """One layer of a pair reads the state, and the other, which has no output, writes it."""
    op.ignore("id", "index", "size")
    return as_declared(op)


@layer("Unique")
def unique(op: Lowering) -> list[Ref]:
    """Every result is padded to the input's length."""
    total = dims.product(op.shape(op.input(0)))
    return with_shapes(op, "unique", *[[total]] * len(op.node.outputs))


@layer("SparseSegmentMean", "SparseSegmentSqrtN", "SparseSegmentSum")
def sparse_segments(op: Lowering) -> list[Ref]:
    return op.shaped(op.node.op.lower(), "_, ...; I; I -> I, ...")


@layer("SparseFillEmptyRows")
def fill_empty_rows(op: Lowering) -> list[Ref]:
    dense = op.input(2)
    rows, filled = (
        size_from_port(op) if is_unknown(op, dense) else op.sizes(dense, 2)[0],
        size_from_port(op),
    )
    return with_shapes(op, "sparse_fill_empty_rows", [filled, 2], [filled], [rows])
