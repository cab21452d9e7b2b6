"""Results for a rule that cannot model an op's values, or does not know an operand's."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.steps.record import Ref


def shaped_like_input(op: Lowering, name: str) -> Ref:
    """A result with the first operand's type and shape."""
    return op.shaped(name, "... -> ...")[0]


def with_unknown_sizes(op: Lowering, because: Ref, change: int | None = 0) -> Ref:
    """A result whose sizes are unknown, since the values of the operand `because` are.

    Its rank is the first operand's plus `change`. With no `change`, the rank is unknown too.
    """
    data = op.input(0).fact
    rank = None if data.shape is None or change is None else max(len(data.shape) + change, 0)
    return op.vague(because, data.dtype, rank)
