"""Binds the arguments of keras.ops nodes, and of TensorFlow functions wrapped as Keras 2 layers.

A rule is registered with a *spelling* such as "ops.Sum tf.math.reduce_sum(x|input_tensor
axis=null)". That lists the functions, and then their parameters in the rule's order. `|` separates
a parameter's alternative names, `=` gives its default in JSON, `!` makes its value a tensor, and a
leading `*` collects the remaining arguments.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

from tracer.dialects.keras.promotion import promoted, tensor
from tracer.dialects.keras.table import dialect, give_up_as_custom, resolved
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.steps.record import Ref

Function: TypeAlias = Callable[..., Ref | Sequence[Ref]]
_F = TypeVar("_F", bound=Function)


def function(*spellings: str) -> Callable[[_F], _F]:
    """Registers a rule under one or more spellings."""

    def register(rule: _F) -> _F:
        for spelling in spellings:
            names, _, parameters = spelling.removesuffix(")").partition("(")
            dialect.op(*names.split())(_binding(rule, parameters.split()))
        return rule

    return register


def _binding(rule: Function, parameters: list[str]) -> Callable[[Lowering], Ref | Sequence[Ref]]:
    return lambda op: rule(op, *_bound(op, parameters))


def _bound(op: Lowering, parameters: list[str]) -> list[Any]:
    attributes = op.node.attributes
    args, kwargs = list(attributes["args"]), dict(attributes["kwargs"])
    values = []
    for parameter in parameters:
        spelled, has_default, default = parameter.partition("=")
        names = spelled.strip("*!").split("|")
        if spelled.startswith("*"):
            value, args = args, []
        elif keyword := next((name for name in names if name in kwargs), None):
            value = kwargs.pop(keyword)
        # keras.ops keep non-tensor arguments in the config
        elif names[0] in attributes and is_keras(op):
            value = op.attr(names[0])
        elif args:
            value = args.pop(0)
        else:
            value = json.loads(default) if has_default else give_up_as_custom(op)
        if value is None and has_default:
            value = json.loads(default)
        value = resolved(op, value)
        values.append(tensor(op, value) if spelled.endswith("!") and value is not None else value)
    if all(value is None or value is False for key, value in kwargs.items() if key != "name"):
        op.ignore("kwargs")
    return values


def is_keras(op: Lowering) -> bool:
    """Whether the function is one of keras.ops, and not one of TensorFlow."""
    return op.name.startswith("ops.")


def ops(names: str) -> str:
    return " ".join(f"ops.{name}" for name in names.split())


def sizes_of(op: Lowering, value: Any) -> list[Dim]:
    """A number, a tensor, or a list of either, as dims."""
    if isinstance(value, list):
        return [size for member in value for size in sizes_of(op, member)]
    return list(op.sizes(value)) if isinstance(value, Ref) else [int(value)]


def ints_of(op: Lowering, value: Any) -> list[int]:
    if isinstance(value, list):
        return [number for member in value for number in ints_of(op, member)]
    return op.ints(value) if isinstance(value, Ref) else [int(value)]


def shaped(
    spelling: str,
    signature: str,
    *dtypes: str | int,
    floats: bool = False,
    values: Callable[..., Any] | None = None,
) -> None:
    """Registers functions of tensors whose shapes follow a signature."""

    def rule(op: Lowering, *given: Any) -> Sequence[Ref]:
        operands = promoted(op, given, "float32") if floats else [tensor(op, one) for one in given]
        return op.shaped(op.name, signature, *operands, dtypes=dtypes or (0,), values=values)

    function(spelling)(rule)
