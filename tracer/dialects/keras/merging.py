"""Layers that merge several tensors into one."""

from __future__ import annotations

from string import ascii_lowercase

from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.keras.promotion import promoted
from tracer.dialects.keras.table import (
    compute_dtype,
    dialect,
    give_up_as_custom,
    inputs_of,
    per_axis,
    setting,
)
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Concat
from tracer.meanings.products import Einsum
from tracer.meanings.reduce import Norm
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref

_FUNCTIONS = {
    "Add": "add",
    "Subtract": "sub",
    "Multiply": "mul",
    "Average": "mean",
    "Maximum": "max",
    "Minimum": "min",
}


@dialect.op(*_FUNCTIONS)
def merge(op: Lowering) -> Ref:
    """Unlike NumPy, Keras aligns the batch axes: a lower rank gets new axes after its first."""
    function = _FUNCTIONS[op.node.op]
    parts = promoted(op, inputs_of(op), compute_dtype(op) if function == "mean" else None)
    rank = max(map(op.rank, parts))
    for index, part in enumerate(parts):
        if 0 < op.rank(part) < rank:
            parts[index] = op.emit(InsertAxes(range(1, 1 + rank - op.rank(part))), part)
    return op.emit(Pointwise(function), *parts)


@dialect.op("Concatenate")
def concatenate(op: Lowering) -> Ref:
    axis = op.attr("axis", -1)
    return op.emit(Concat(-1 if axis is None else axis), *promoted(op, inputs_of(op)))


@dialect.op("Dot")
def dot(op: Lowering) -> Ref:
    parts, terms = promoted(op, inputs_of(op)), []
    if len(parts) != 2:
        op.invalid(f"it needs 2 inputs and has {len(parts)}")
    letters = iter(ascii_lowercase[2:])
    for index, given in enumerate(per_axis(op, setting(op, "axes"), 2)):
        rank = op.rank(parts[index])
        axis = op.scope.axis(given, rank) or op.invalid("it multiplies along the batch axis")
        terms.append(
            "".join(["a", *["b" if at == axis else next(letters) for at in range(1, rank)]])
        )
        if op.attr("normalize", False):
            parts[index] = op.emit(Norm("l2", [axis], 1e-12), parts[index])
    kept = "".join(term[1:].replace("b", "") for term in terms)
    result = op.emit(Einsum(f"{','.join(terms)}->a{kept}", broadcasts=False), *parts)
    return result if kept else op.emit(InsertAxes([1]), result)


@dialect.op("CustomScaleLayer")
def scaled_residual(op: Lowering) -> Ref:
    """A custom layer of InceptionResNetV2 in keras.applications."""
    scale, parts = setting(op, "scale"), inputs_of(op)
    if len(parts) != 2:
        give_up_as_custom(op)
    return op.emit(Pointwise("add"), parts[0], applied(op, "mul", parts[1], scale))
