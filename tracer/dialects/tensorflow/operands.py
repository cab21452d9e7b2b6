"""Ways of reading operands and attributes that many TensorFlow ops share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tracer import dims
from tracer.dialects.idioms.results import opaque
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.creation import Fill
from tracer.steps.record import Ref


def sized_by(op: Lowering, sizes: Ref, dtype: str | None) -> Fact:
    """The type of a tensor whose shape is the contents of `sizes`."""
    op.scope.origin = sizes.origin
    return Fill().infer(op.scope, op.fact(sizes), Fact(dtype, ()))


def declared_by(op: Lowering, shape: Sequence[int | None] | None, dtype: str | None) -> Fact:
    """The type that a shape attribute states. What it leaves open depends on data."""
    if shape is None:
        return Fact(dtype, None, None, op.scope.cause(dims.CauseKind.DATA))
    return Fact(dtype, tuple([op.scope.data_size("n") if n is None else n for n in shape]))


def result(
    op: Lowering, *facts: Fact, random: bool = False, values: Callable[..., Any] | None = None
) -> list[Ref]:
    """Results whose shapes the rule has worked out, and which the operands' values settle."""
    if any(fact.shape is None or fact.contents for fact in facts):
        op.ignore(*op.unread())
        return op.stated(*facts, values=values)
    shapes, dtypes = [fact.shape or () for fact in facts], [fact.dtype for fact in facts]
    return opaque(op, op.name, *shapes, dtypes=dtypes, random=random, values=values)


def alike(
    op: Lowering, data: Ref, dtype: str | None = None, values: Callable[..., Any] | None = None
) -> Ref:
    """A result with the shape of `data`, and other values."""
    fact = op.fact(data)
    return result(op, Fact(dtype or fact.dtype, fact.shape, None, fact.cause), values=values)[0]


def unspecified(op: Lowering, dtype: str | None) -> Ref:
    """Scratch space, or a result that is switched off."""
    cause = op.scope.cause(dims.CauseKind.KERNEL)
    return Ref(Fact(dtype, None, None, cause), None, op.scope.cause(dims.CauseKind.DATA))


def type_only(op: Lowering, made: Ref, dtype: str | None = None) -> Fact:
    """The type of what the steps so far have made. They are dropped, as their values are wrong."""
    op.steps.clear()
    fact = op.fact(made)
    return Fact(dtype or fact.dtype, fact.shape, None, fact.cause)


def vector(sizes: Sequence[Dim], dtype: str | None = "int64") -> Fact:
    return Fact(dtype, (len(sizes),), tuple(sizes))


def dtype_of(op: Lowering, source: str | int) -> Any:
    """A dtype, an operand's index, or "attribute=default" (no default where it is required)."""
    if isinstance(source, int) or "=" not in source:
        return source
    name, _, default = source.partition("=")
    return op.attr(name, default or None)


def signed(
    names: str,
    signature: str,
    *dtypes: str | int,
    sizes: dict[str, int | None] | None = None,
    values: Callable[..., Any] | None = None,
    settings: dict[str, Any] | None = None,
    **options: Any,
) -> None:
    """As Dialect.shaped, with `dtypes` as for `dtype_of`.

    `sizes` has the attributes that the signature names, each with its default if it has one.
    `settings` has those that `values` takes before the operands, each with its default.
    """

    def rule(op: Lowering) -> Sequence[Ref]:
        bound = {
            name: op.attr(name) if default is None else op.attr(name, default)
            for name, default in (sizes or {}).items()
        }
        types = [dtype_of(op, source) for source in dtypes or (0,)]
        given = [op.attr(name, default) for name, default in (settings or {}).items()]
        computed = values and partial(values, *given)
        return op.shaped(op.name, signature, dtypes=types, sizes=bound, values=computed, **options)

    dialect.op(*names.split())(rule)
