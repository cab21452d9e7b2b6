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
    operands: Sequence[Ref | None] = (),
    **more: Any,
) -> list[Ref]:
    """Results of these shapes from `operands`, by default the node's. `values` may model them."""
    runs = {f"result{index}": tuple(shape) for index, shape in enumerate(shapes)}
    signature = "-> " + "; ".join([f"*{run}" for run in runs])
    return op.shaped(name, signature, *operands, dtypes=dtypes, sizes=runs, **more)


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


def misfit(
    op: Lowering, name: str, signature: str, *operands: Ref | None, **more: Any
) -> list[Ref]:
    """Checks the operands of an op of many steps, so that an error speaks of the op's own axes.

    If they do not fit, or one has no rank, this gives the results, which then have only shapes.
    Otherwise it gives none and leaves no step.
    """
    reported, read = len(op.scope.findings), op.read
    results = op.shaped(name, signature, *operands, **more)
    is_ranked = all(ref.fact.shape is not None for ref in op.steps[-1].operands)
    if len(op.scope.findings) > reported or not is_ranked:
        return results
    op.steps.pop()
    op.read = read
    return []
