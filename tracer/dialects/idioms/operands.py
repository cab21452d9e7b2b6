"""Questions about an operand, and demands on it."""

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
    """The operand of an op that takes one rank only, which it has even if nothing else says so."""
    shape = op.shape(data, rank)
    return reshaped(op, data, shape) if data.fact.shape is None else data


def ensured(op: Lowering, data: Ref, wanted: Sequence[int | None] | None) -> Ref:
    """The operand of an op that asserts as much of a shape as is given."""
    if wanted is None:
        return data
    shape = op.shape(data, len(wanted))
    for axis, size in enumerate(wanted):
        if size is not None:
            op.scope.equal(shape[axis], size, what="input and the ensured shape", axis=axis)
    return reshaped(op, data, shape) if data.fact.shape is None else data


def depends_on_data(op: Lowering, ref: Ref) -> bool:
    """Whether the values are unknown, and no folding of constants would give them."""
    return ref.origin is not None and not op.is_known(ref)


def is_open(op: Lowering, ref: Ref) -> bool:
    """Whether an operand that gives structure, such as axes, cannot be had as numbers."""
    return depends_on_data(op, ref) and ref.fact.size != 0


def counts(op: Lowering, ref: Ref, count: int | None = None) -> Shape:
    """An integer tensor's elements, none of which may be negative."""
    return tuple([op.scope.count(size) for size in op.sizes(ref, count)])
