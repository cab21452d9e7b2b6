"""Results whose shapes a rule works out, or whose types the file chooses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.facts.fact import Shape
from tracer.steps.record import Ref


def opaque(
    op: Lowering,
    name: str,
    *shapes: Sequence[Dim],
    dtypes: Sequence[str | int | None] = (0,),
    **more: Any,
) -> list[Ref]:
    """Results of these shapes, whose values are a function of all operands that is not modelled."""
    runs = {f"result{index}": tuple(shape) for index, shape in enumerate(shapes)}
    signature = "-> " + "; ".join([f"*{run}" for run in runs])
    return op.shaped(name, signature, dtypes=dtypes, sizes=runs, **more)


def around(op: Lowering, data: Ref, axis: int) -> dict[str, Dim | Shape]:
    """A shape as the signature names `*before, size, *after`."""
    shape = op.shape(data)
    axis = op.scope.axis(axis, len(shape))
    return {"before": shape[:axis], "size": shape[axis], "after": shape[axis + 1 :]}


def result_dtype(op: Lowering, index: int = 0) -> str | None:
    """The element type of a result, for the ops that may choose it."""
    outputs = op.node.outputs
    value = outputs[index] if index < len(outputs) else None
    return value.declared.dtype if value and value.declared else None


def as_declared(op: Lowering) -> list[Ref]:
    """The results of an op whose work is hidden, so that only the file can give their types."""
    return op.hidden(*map(op.declared, range(len(op.node.outputs))))
