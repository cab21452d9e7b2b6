"""The `tensor` dialect, and the loads of globals that IREE and ml_program write."""

from __future__ import annotations

from collections.abc import Iterator

from tracer import dims
from tracer.dialects.idioms.movement import reshaped, stacked
from tracer.dialects.idioms.results import result_dtype
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import (
    checked_axes,
    integer,
    result_shape,
    result_type,
    result_types,
)
from tracer.dialects.stablehlo.slicing import sliced
from tracer.dialects.stablehlo.table import dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact, Shape
from tracer.meanings.creation import Fill, ShapeOf
from tracer.meanings.elementwise import Cast
from tracer.meanings.indexing import Gather
from tracer.meanings.movement import Concat
from tracer.meanings.reshaping import DropAxes
from tracer.steps.record import Ref

_DYNAMIC = (None, -(2**63))  # an entry that an operand gives, in the short and the generic form

dialect.shaped("tensor.insert_slice", "*; ... -> ...", 1)
dialect.shaped("tensor.insert", "(); ... -> ...", 1)


@dialect.op("tensor.from_elements")
def from_elements(op: Lowering) -> Ref:
    vector = stacked(op, op.inputs(), 0) if op.operands else op.literal([], result_dtype(op))
    shape = result_shape(op)
    return vector if len(shape) == 1 else reshaped(op, vector, shape)


@dialect.op("tensor.extract")
def extract(op: Lowering) -> Ref:
    data, *indices = op.inputs()
    op.shape(data, len(indices))
    for index in indices:
        data = op.emit(Gather(), data, index)
    return data


@dialect.op("tensor.rank")
def rank(op: Lowering) -> Ref:
    return op.emit(ShapeOf("rank"), op.input(0))


@dialect.op("tensor.cast")
def cast(op: Lowering) -> Ref:
    """A cast to a type with more static sizes asserts them."""
    data, target = op.input(0), result_type(op).shape
    if target is None:
        return data
    shape = op.shape(data, len(target))
    for axis, size in enumerate(target):
        if isinstance(size, int):
            op.scope.equal(shape[axis], size, what="operand and the type it is cast to", axis=axis)
    return data if data.fact.shape is not None else op.stated(Fact(data.fact.dtype, target))[0]


@dialect.op("builtin.unrealized_conversion_cast", "unrealized_conversion_cast")
def conversion_cast(op: Lowering) -> Ref | list[Ref]:
    if len(op.operands) != 1 or len(op.node.outputs) != 1:
        return op.stated(*result_types(op, op.node.op))
    return op.emit(Cast(result_dtype(op)), op.input(0))


@dialect.op("quant.scast", "tensor.bitcast")
def reinterpreted(op: Lowering) -> list[Ref]:
    return op.shaped("bitcast", "... -> ...", dtypes=[result_dtype(op)])


def _size_operands(op: Lowering, start: int) -> Iterator[Dim]:
    """The sizes that the operands from `start` on hold; there must be as many as are asked for."""
    while True:
        yield op.sizes(op.input(start), 1)[0]
        start += 1


def _result_sizes(op: Lowering, start: int) -> Shape:
    """The result's shape, whose dynamic sizes are the operands from `start` on."""
    given = _size_operands(op, start)
    return tuple(
        [n if isinstance(n, int) else op.scope.count(next(given)) for n in result_shape(op)]
    )


@dialect.op("tensor.empty")
def empty(op: Lowering) -> list[Ref]:
    return op.stated(Fact(result_dtype(op), _result_sizes(op, 0)))


@dialect.op("tensor.splat")
def splat(op: Lowering) -> Ref:
    return op.emit(Fill(), op.literal(_result_sizes(op, 1)), op.input(0))


@dialect.op("tensor.concat")
def concat(op: Lowering) -> Ref:
    return op.emit(Concat(integer(op, "dim")), *op.inputs())


@dialect.op("tensor.collapse_shape")
def collapse_shape(op: Lowering) -> Ref:
    data, groups = op.input(0), op.attr("reassociation")
    shape = op.shape(data)
    sizes = [dims.product([shape[i] for i in checked_axes(op, g, len(shape))]) for g in groups]
    return reshaped(op, data, sizes)


@dialect.op("tensor.expand_shape")
def expand_shape(op: Lowering) -> Ref:
    op.ignore("static_output_shape")
    data, groups = op.input(0), op.attr("reassociation")
    if len(op.operands) > 1:
        return reshaped(op, data, _result_sizes(op, 1))
    target = list(result_shape(op))
    for size, group in zip(op.shape(data), groups):  # the older form: one dynamic size a group
        checked_axes(op, group, len(target))
        fixed = dims.product([target[axis] for axis in group if isinstance(target[axis], int)])
        for axis in group:
            if not isinstance(target[axis], int):
                target[axis] = op.scope.divide(size, fixed, axis=axis)
    return reshaped(op, data, target)


@dialect.op("tensor.extract_slice")
def extract_slice(op: Lowering) -> Ref:
    given = _size_operands(op, 1)
    starts, sizes, strides = (
        [next(given) if entry in _DYNAMIC else entry for entry in op.attr(f"static_{name}")]
        for name in ("offsets", "sizes", "strides")
    )
    spans = [dims.maximum((size - 1) * stride + 1, 0) for size, stride in zip(sizes, strides)]
    box = sliced(op, op.input(0), starts, [a + n for a, n in zip(starts, spans)], strides)
    # The result's type may leave out axes of size 1.
    kept, dropped = list(result_shape(op)), []
    for axis, size in enumerate(op.attr("static_sizes")):
        if size == 1 and kept[:1] != [1]:
            dropped.append(axis)
        else:
            del kept[:1]
    return op.emit(DropAxes(dropped), box) if dropped else box


@dialect.op("util.global.address")
def address(op: Lowering) -> list[Ref]:
    return op.stated(Fact("resource", ()))


@dialect.op(
    "util.global.load",
    "util.global.load.indirect",
    "ml_program.global_load",
    "ml_program.global_load_const",
)
def load(op: Lowering) -> list[Ref]:
    """A global that may change. The reader has made the others constants."""
    return op.stated(result_type(op))
