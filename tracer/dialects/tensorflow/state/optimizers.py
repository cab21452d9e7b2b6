"""Optimiser steps, on reference variables and on resources, with dense or sparse gradients."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect
from tracer.facts.fact import Fact
from tracer.steps.record import Ref

# A letter for each operand: v is the variable or one of its slots, s a scalar, and g the gradient.
# A sparse gradient is followed by its indices.
_OPERANDS = {
    "Adadelta": "vvvsssg",
    "Adagrad": "vvsg",
    "AdagradDA": "vvvgssss",
    "AdagradV2": "vvssg",
    "Adam": "vvvssssssg",
    "AdamWithAmsgrad": "vvvvssssssg",
    "AdaMax": "vvvsssssg",
    "AddSign": "vvssssg",
    "CenteredRMSProp": "vvvvssssg",
    "Ftrl": "vvvgssss",
    "FtrlV2": "vvvgsssss",
    "GradientDescent": "vsg",
    "KerasMomentum": "vvsgs",
    "Momentum": "vvsgs",
    "PowerSign": "vvssssg",
    "ProximalAdagrad": "vvsssg",
    "ProximalGradientDescent": "vsssg",
    "RMSProp": "vvvssssg",
}
_DENSE_ONLY = ("Adam", "AdamWithAmsgrad", "AdaMax", "AddSign", "GradientDescent", "PowerSign")
_RESOURCE_ONLY = ("AdamWithAmsgrad", "KerasMomentum")
_NAMES = [
    f"{storage}{sparsity}Apply{method}"
    for method in _OPERANDS
    for storage in (("Resource",) if method in _RESOURCE_ONLY else ("Resource", ""))
    for sparsity in (("",) if method in _DENSE_ONLY else ("", "Sparse"))
]


def _stored(op: Lowering, ref: Ref) -> Fact:
    fact = op.fact(ref)
    if fact.dtype != "resource":
        return fact
    return fact.held[0] if isinstance(fact.held, tuple) and fact.held else Fact(None, None)


@dialect.op(*_NAMES)
def step(op: Lowering) -> list[Ref]:
    variant, _, method = op.name.partition("Apply")
    roles = _OPERANDS[method].replace("g", "gi" if "Sparse" in variant else "g")
    facts = [_stored(op, ref) for ref in op.inputs(len(roles))]
    variable = facts[0]
    for role, fact in zip(roles, facts):
        if role == "s":
            op.scope.shape(fact, 0, "hyperparameter")
        elif role != "i" and variable.shape is not None and fact.shape is not None:
            wanted = variable.shape
            if role == "g" and "i" in roles:
                wanted = op.scope.shape(facts[roles.index("i")], 1, "indices") + wanted[1:]
            what = "variable and its gradient" if role == "g" else "variable and its slot"
            op.scope.same_shape(wanted, fact.shape, what)
    if "Resource" in variant:
        return op.stated()
    return op.stated(Fact(variable.dtype, variable.shape, None, variable.cause))
