"""Checks on operands and attributes, and rules for axes that are given as an operand.

If such axes depend on the model's input data, only the result's rank is known.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.facts.fact import Shape
from tracer.meanings.movement import Split
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.steps.record import Ref


def rank_of(ref: Ref) -> int | None:
    shape = ref.fact.shape
    return None if shape is None else len(shape)


def require_min_rank(op: Lowering, data: Ref, fewest: int, what: str = "input") -> None:
    if data.fact.shape is not None and len(data.fact.shape) < fewest:
        op.scope.fail_rank(what, data.fact.shape, fewest)


def with_rank(op: Lowering, data: Ref, rank: int) -> Ref:
    """Requires exactly this rank. If the operand's rank was unknown, the result has it."""
    shape = op.shape(data, rank)
    return reshaped(op, data, shape) if data.fact.shape is None else data


def with_required_shape(op: Lowering, data: Ref, wanted: Sequence[int | None] | None) -> Ref:
    """Requires the sizes in `wanted`, where None allows any, and gives the operand."""
    if wanted is None:
        return data
    shape = op.shape(data, len(wanted))
    for axis, size in enumerate(wanted):
        if size is not None:
            op.scope.equal(shape[axis], size, what="input and the ensured shape", axis=axis)
    return reshaped(op, data, shape) if data.fact.shape is None else data


def depends_on_data(op: Lowering, ref: Ref) -> bool:
    """Whether the values are unknown, and would still be after folding constants."""
    return ref.origin is not None and not op.is_known(ref)


def is_unknown(op: Lowering, ref: Ref) -> bool:
    """Whether an operand that gives axes or the like is unknown. An empty one is known."""
    return depends_on_data(op, ref) and ref.fact.size != 0


def nonnegative_sizes(op: Lowering, ref: Ref, count: int | None = None) -> Shape:
    """An integer tensor's elements, each of which is required not to be negative."""
    return tuple([op.scope.count(size) for size in op.sizes(ref, count)])


def positive_attr(op: Lowering, name: str, *default: int) -> int:
    """An attribute that counts something, such as heads, and so must be at least 1."""
    count: int = op.attr(name, *default)
    return count if count > 0 else op.invalid(f"its {name} is {count}")


def expand_dims(op: Lowering) -> Ref:
    """A complete rule for an op that inserts an axis, which its second operand gives."""
    data, axis = op.inputs(2)
    if is_unknown(op, axis):
        rank = rank_of(data)
        return op.vague(axis, data.fact.dtype, None if rank is None else rank + 1)
    return op.emit(InsertAxes([op.integer(axis)]), data)


def transposed(op: Lowering, data: Ref, order: Ref) -> Ref:
    if is_unknown(op, order):
        return op.vague(order, data.fact.dtype, order.fact.size or rank_of(data))
    return op.emit(Transpose(op.ints(order)), data)


def split_along(op: Lowering, axis: Ref, count: int, data: Ref, *sizes: Ref) -> list[Ref]:
    if is_unknown(op, axis):
        return [op.vague(axis, data.fact.dtype, rank_of(data)) for _ in range(count)]
    return op.emit_all(Split(op.integer(axis), count), data, *sizes)
