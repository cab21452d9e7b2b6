"""Reads and checks an op's arguments: its attributes, its size operands and its result's type."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind, Dim
from tracer.facts.details import WrongAxis
from tracer.facts.fact import Fact, Shape
from tracer.steps.record import Ref


def integer(op: Lowering, name: str, default: int | None = None) -> int:
    value = op.attr(name) if default is None else op.attr(name, default)
    return value if isinstance(value, int) else op.invalid(f"its {name} is not a number")


def integers(
    op: Lowering, name: str, count: int | None = None, default: int | None = None
) -> list[int]:
    """A list of `count` numbers. One that is left out is empty, or all `default`."""
    values = op.attr(name, [])
    values = [values] if isinstance(values, int) else values
    if not isinstance(values, list | tuple) or not all(isinstance(n, int) for n in values):
        op.invalid(f"its {name} is not a list of numbers")
    if count is not None and default is not None and not values:
        return [default] * count
    if count is not None and len(values) != count:
        op.invalid(f"its {name} {list(values)} should have {count} entries")
    return list(values)


def axis_of(op: Lowering, name: str, rank: int, default: int | None = None) -> int:
    return checked_axes(op, [integer(op, name, default)], rank)[0]


def axes_of(op: Lowering, name: str, rank: int, count: int | None = None) -> list[int]:
    return checked_axes(op, integers(op, name, count), rank)


def checked_axes(op: Lowering, axes: list[int], rank: int) -> list[int]:
    """StableHLO never counts an axis from the end, and never names one twice."""
    for axis in axes:
        if not 0 <= axis < rank:
            op.scope.fail("axis", WrongAxis(axis=axis, rank=rank))
    return axes if len(set(axes)) == len(axes) else op.invalid(f"its axes {axes} repeat")


def padding_of(op: Lowering, count: int) -> list[tuple[Dim, Dim]]:
    given = op.attr("padding", None) or [0] * 2 * count
    rows = given if isinstance(given, list | tuple) else [given]
    flat = [amount for row in rows for amount in (row if isinstance(row, list) else [row])]
    if len(flat) != 2 * count or not all(isinstance(amount, int) for amount in flat):
        op.invalid(f"its padding should have a pair for each of {count} axes")
    return pairs(flat)


def pairs(flat: Sequence[Dim]) -> list[tuple[Dim, Dim]]:
    return list(zip(flat[::2], flat[1::2]))


def shape_operand(op: Lowering, sizes: Ref) -> Ref:
    """An operand that is a shape. Unlike in other formats, no entry may be negative."""
    given = op.sizes(sizes)
    if sizes.fact.contents == given and all(dims.least(size) >= 0 for size in given):
        return sizes
    return op.literal([op.scope.count(size) for size in given])


def result_type(op: Lowering) -> Fact:
    return op.declared() if op.node.outputs else op.invalid("it has no result")


def result_shape(op: Lowering) -> Shape:
    return op.scope.shape(result_type(op))


def result_types(op: Lowering, name: str) -> list[Fact]:
    """The types of an opaque op's results. Their dynamic dims are unknown on its account."""
    scope = op.scope
    cause = scope.cause(CauseKind.UNKNOWN_OP, name)
    return [
        op.declared(index).mapped(lambda dim: scope.unknown(cause, 0, dims.greatest(dim)))
        for index in range(len(op.node.outputs))
    ]
