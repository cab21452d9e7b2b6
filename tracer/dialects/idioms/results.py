"""Results whose shapes a rule works out itself, or whose types the file declares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.facts.fact import Shape
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.meanings.elementwise import Cast
from tracer.steps.record import Ref


def with_shapes(
    op: Lowering,
    name: str,
    *shapes: Sequence[Dim],
    dtypes: Sequence[str | int | None] = (0,),
    operands: Sequence[Ref | None] = (),
    **more: Any,
) -> list[Ref]:
    """Emits a ShapeOnly with results of these shapes.

    It reads `operands`, by default the node's. Pass `values=` to give it values.
    """
    runs = {f"result{index}": tuple(shape) for index, shape in enumerate(shapes)}
    signature = "-> " + "; ".join([f"*{run}" for run in runs])
    return op.shaped(name, signature, *operands, dtypes=dtypes, sizes=runs, **more)


def sizes_around(op: Lowering, data: Ref, axis: int) -> dict[str, Dim | Shape]:
    """Binds the signature names `*before, size, *after` to the data's shape around `axis`."""
    shape = op.shape(data)
    axis = op.scope.axis(axis, len(shape))
    return {"before": shape[:axis], "size": shape[axis], "after": shape[axis + 1 :]}


def result_dtype(op: Lowering, index: int = 0) -> str | None:
    """The element type that the file declares for a result, if it declares one."""
    outputs = op.node.outputs
    value = outputs[index] if index < len(outputs) else None
    return value.declared.dtype if value and value.declared else None


def cast_to_declared(op: Lowering) -> Ref:
    """A complete rule for a cast to the declared type. Floats saturate to integers."""
    data, dtype = op.input(0), result_dtype(op)
    return op.emit(Cast(dtype, data.fact.dtype in FLOATS and dtype in INTEGERS), data)


def as_declared(op: Lowering) -> list[Ref]:
    """Results with the types that the file declares, for an op that runs a hidden program."""
    return op.hidden(*map(op.declared, range(len(op.node.outputs))))


def results_if_mismatched(
    op: Lowering, name: str, signature: str, *operands: Ref | None, **more: Any
) -> list[Ref]:
    """Checks the operands against a signature, before a rule lowers the op to several steps.

    An error then names the op's own axes, and not those of some inner step. If the operands do not
    fit, or one has an unknown rank, this returns shape-only results for the rule to return.
    Otherwise it returns an empty list and leaves no step behind.
    """
    reported, read = len(op.scope.findings), op.read
    results = op.shaped(name, signature, *operands, **more)
    is_ranked = all(ref.fact.shape is not None for ref in op.steps[-1].operands)
    if len(op.scope.findings) > reported or not is_ranked:
        return results
    op.steps.pop()
    op.read = read
    return []
