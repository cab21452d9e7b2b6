"""Ops that reshape, broadcast, join or pad, and their dynamic forms, whose sizes are operands."""

from __future__ import annotations

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import (
    axes_of,
    axis_of,
    integer,
    integers,
    result_shape,
    result_type,
    shape_operand,
)
from tracer.dialects.stablehlo.table import dialect
from tracer.facts.fact import Fact, Shape
from tracer.ir.types import Interval
from tracer.meanings.creation import Range, ShapeOf
from tracer.meanings.movement import BroadcastTo, Concat, Pad, Reverse, with_size
from tracer.meanings.reshaping import DropAxes, InsertAxes, Reshape, Transpose
from tracer.steps.record import Ref


@dialect.op("reshape")
def reshape(op: Lowering) -> Ref:
    target = result_shape(op)
    dynamic = [size for size in target if not isinstance(size, int)]
    if len(dynamic) == 1:  # a bounded size, which the element count gives
        target = tuple([size if isinstance(size, int) else -1 for size in target])
    return reshaped(op, op.input(0), target)


@dialect.op("dynamic_reshape", "tensor.reshape")
def dynamic_reshape(op: Lowering) -> Ref:
    data, target = op.inputs(2)
    return op.emit(Reshape(), data, shape_operand(op, target))


@dialect.op("chlo.dynamic_reshape")
def lenient_reshape(op: Lowering) -> Ref:
    return op.emit(Reshape(), *op.inputs(2))


@dialect.op("transpose")
def transpose(op: Lowering) -> Ref:
    return op.emit(Transpose(integers(op, "permutation")), op.input(0))


@dialect.op("reverse")
def reverse(op: Lowering) -> Ref:
    return op.emit(Reverse(integers(op, "dimensions")), op.input(0))


@dialect.op("concatenate")
def concatenate(op: Lowering) -> Ref:
    return op.emit(Concat(integer(op, "dimension")), *op.inputs())


@dialect.op("broadcast")
def broadcast(op: Lowering) -> Ref:
    data = op.input(0)
    target = (*integers(op, "broadcast_sizes"), *op.shape(data))
    return op.emit(BroadcastTo(), data, op.literal(target))


@dialect.op("broadcast_in_dim")
def broadcast_in_dim(op: Lowering) -> Ref:
    target = result_shape(op)
    data = _with_result_axes(op, len(target))
    shape = op.shape(data)
    if shape:  # a bounded size in the result is the operand's
        target = tuple([new if isinstance(new, int) else old for old, new in zip(shape, target)])
    return data if shape == target else op.emit(BroadcastTo(), data, op.literal(target))


@dialect.op("dynamic_broadcast_in_dim")
def dynamic_broadcast_in_dim(op: Lowering) -> Ref:
    target = shape_operand(op, op.input(1))
    sizes = op.sizes(target)
    data = _with_result_axes(op, len(sizes))
    return data if op.shape(data) == sizes else op.emit(BroadcastTo(), data, target)


def _with_result_axes(op: Lowering, rank: int) -> Ref:
    """The operand with its axes where the result has them. A scalar stays one."""
    data, axes = op.input(0), axes_of(op, "broadcast_dimensions", rank)
    op.shape(data, len(axes))
    if axes != sorted(axes) or data.fact.shape is None:
        data = op.emit(Transpose(sorted(range(len(axes)), key=axes.__getitem__)), data)
    new = [axis for axis in range(rank) if axis not in axes]
    return op.emit(InsertAxes(new), data) if new and axes else data


@dialect.op("iota")
def iota(op: Lowering) -> Ref:
    return _iota_of_shape(op, result_shape(op))


@dialect.op("dynamic_iota")
def dynamic_iota(op: Lowering) -> Ref:
    return _iota_of_shape(op, op.sizes(shape_operand(op, op.input(0))))


def _iota_of_shape(op: Lowering, shape: Shape) -> Ref:
    axis = axis_of(op, "iota_dimension", len(shape))
    bounds = [op.literal(bound) for bound in (0, shape[axis], 1)]
    line = op.emit(Range(result_dtype(op)), *bounds)
    if len(shape) == 1:
        return line
    line = op.emit(InsertAxes([other for other in range(len(shape)) if other != axis]), line)
    return op.emit(BroadcastTo(), line, op.literal(shape))


@dialect.op("pad")
def pad(op: Lowering) -> Ref:
    names = ("edge_padding_low", "edge_padding_high", "interior_padding")
    rank = len(integers(op, names[0]))
    return _padded(op, *[op.literal(integers(op, name, rank, 0)) for name in names])


@dialect.op("dynamic_pad")
def dynamic_pad(op: Lowering) -> Ref:
    return _padded(op, *op.inputs(5)[2:])


def _padded(op: Lowering, before: Ref, after: Ref, between: Ref) -> Ref:
    data, value = op.inputs(2)
    op.scope.shape(value.fact, 0, "padding value")
    gaps = [op.scope.count(gap, "interior padding") for gap in op.sizes(between)]
    op.shape(data, len(gaps))
    interior = gaps if any(gap != 0 for gap in gaps) else ()
    return op.emit(Pad(interior=interior), data, before, after, value)


@dialect.op("get_dimension_size")
def get_dimension_size(op: Lowering) -> Ref:
    data = op.input(0)
    if data.fact.shape is None:
        return op.stated(Fact("int32", (), op.scope.unknown_shape(1, op.scope.lost(data.fact))))[0]
    return size_along(op, data, axis_of(op, "dimension", op.rank(data)), "int32")


def size_along(op: Lowering, data: Ref, axis: int, dtype: str) -> Ref:
    return op.emit(DropAxes([0]), op.emit(ShapeOf("shape", dtype, axis, axis + 1), data))


@dialect.op("set_dimension_size")
def set_dimension_size(op: Lowering) -> list[Ref]:
    data, given = op.inputs(2)
    shape = op.shape(data)
    axis = axis_of(op, "dimension", len(shape))
    size = op.scope.count(op.sizes(given, 1)[0])
    # The size may grow again, as far as the bound that the type carries.
    limit = shape[axis] if isinstance(shape[axis], int) else _bound(op, axis)
    if limit is not None:
        op.scope.at_most(size, limit, "out-of-range", what="size", axis=axis)
    return op.stated(Fact(data.fact.dtype, with_size(shape, axis, size)))


def _bound(op: Lowering, axis: int) -> int | None:
    value = op.node.inputs[0]
    stated = value.declared.shape if value and value.declared else None
    dim = stated[axis] if stated and axis < len(stated) else None
    return dim.high if isinstance(dim, Interval) else None


@dialect.op("bitcast")
def bitcast(op: Lowering) -> list[Ref]:
    """MHLO's view of the same memory, whose layouts are not followed."""
    return op.stated(result_type(op))
