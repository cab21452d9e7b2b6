"""Checks on an operand, and rules for axes that are given as an operand.

If such axes depend on the model's input data, only the result's rank is known.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.facts.fact import Shape
from tracer.steps.record import Ref


def rank_of(ref: Ref) -> int | None:
    shape = ref.fact.shape
    return None if shape is None else len(shape)


def needs_rank(op: Lowering, data: Ref, fewest: int, what: str = "input") -> None:
    if data.fact.shape is not None and len(data.fact.shape) < fewest:
        op.scope.fail_rank(what, data.fact.shape, fewest)


def ranked(op: Lowering, data: Ref, rank: int) -> Ref:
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


def is_open(op: Lowering, ref: Ref) -> bool:
    """Whether an operand that gives axes or the like is unknown. An empty one is known."""
    return depends_on_data(op, ref) and ref.fact.size != 0


def counts(op: Lowering, ref: Ref, count: int | None = None) -> Shape:
    """An integer tensor's elements, each of which is required not to be negative."""
    return tuple([op.scope.count(size) for size in op.sizes(ref, count)])


def positive_attr(op: Lowering, name: str, *default: int) -> int:
    """An attribute that counts something, such as heads, and so must be at least 1."""
    count: int = op.attr(name, *default)
    return count if count > 0 else op.invalid(f"its {name} is {count}")
