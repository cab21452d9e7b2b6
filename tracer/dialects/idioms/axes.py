"""Ops that take their axes as an operand. Where data decides those, only the rank is known."""

from __future__ import annotations

from tracer.dialects.idioms.operands import is_open, rank_of
from tracer.dialects.lowering import Lowering
from tracer.meanings.movement import Split
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.steps.record import Ref


def expand_dims(op: Lowering) -> Ref:
    """A complete rule for an op that inserts an axis, which its second operand gives."""
    data, axis = op.inputs(2)
    if is_open(op, axis):
        rank = rank_of(data)
        return op.vague(axis, data.fact.dtype, None if rank is None else rank + 1)
    return op.emit(InsertAxes([op.integer(axis)]), data)


def transposed(op: Lowering, data: Ref, order: Ref) -> Ref:
    if is_open(op, order):
        return op.vague(order, data.fact.dtype, order.fact.size or rank_of(data))
    return op.emit(Transpose(op.ints(order)), data)


def split_along(op: Lowering, axis: Ref, count: int, data: Ref, *sizes: Ref) -> list[Ref]:
    if is_open(op, axis):
        return [op.vague(axis, data.fact.dtype, rank_of(data)) for _ in range(count)]
    return op.emit_all(Split(op.integer(axis), count), data, *sizes)
