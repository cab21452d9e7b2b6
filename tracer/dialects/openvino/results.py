"""Results that follow the first operand, and whose values are not modelled."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.steps.record import Ref


def alike(op: Lowering, name: str) -> Ref:
    """A result with the first operand's type and shape."""
    return op.shaped(name, "... -> ...")[0]


def of_rank(op: Lowering, because: Ref, change: int | None = 0) -> Ref:
    """The first operand with `change` more axes, whose sizes rest on the open operand `because`."""
    data = op.input(0).fact
    rank = None if data.shape is None or change is None else max(len(data.shape) + change, 0)
    return op.vague(because, data.dtype, rank)
