"""The shape rules that TensorLists and TensorArrays share. Both keep `Items` in a scalar's fact.

An item that was never written reads as zeros, with the shape of the other items or the one that the
op is given. So a list's `element` describes what has been written, or else a shape that is stated
in full.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind, Dim
from tracer.facts.fact import Fact, Items
from tracer.facts.joining import VARIES, common_item
from tracer.meanings.creation import Range
from tracer.meanings.lists import any_item
from tracer.steps.record import Ref

# an element shape as an op is given it, with None for unknowns
Hint: TypeAlias = Sequence[Dim | None] | None


def empty(length: Dim, dtype: str | None, hint: Hint) -> Items:
    sizes = [size for size in hint or () if size is not None]
    is_whole = hint is not None and len(sizes) == len(hint)
    return Items(length, Fact(dtype, tuple(sizes)) if is_whole else None)


def item(op: Lowering, items: Items, dtype: str | None, hint: Hint) -> Fact:
    """The fact of any one item. `hint` fills in the sizes that the list does not know."""
    element = items.element or Fact(dtype, None)
    if element.shape is not None:
        if hint is not None and len(hint) == len(element.shape):
            shape = tuple(map(_better_size, element.shape, hint))
            element = Fact(element.dtype, shape, None, None, element.held)
        return any_item(op.scope, Items(items.length, element))
    cause = element.cause or op.scope.cause(CauseKind.UNSTATED, "nothing was written to the list")
    if hint is None:
        return Fact(dtype, None, None, cause)
    return Fact(dtype, tuple([op.scope.unknown(cause) if size is None else size for size in hint]))


def _better_size(written: Dim, hinted: Dim | None) -> Dim:
    return written if hinted is None or not dims.unknown_cause(written) else hinted


def stacked(count: Dim, one: Fact) -> Fact:
    return one if one.shape is None else Fact(one.dtype, (count, *one.shape))


def concatenated(op: Lowering, items: Items, one: Fact) -> list[Fact]:
    """The items joined on their first axis, and each one's length there."""
    lengths = Fact("int64", (items.length,))
    if one.shape is None:
        return [one, lengths]
    op.scope.axis(0, len(one.shape))
    firsts = [fact.shape[0] for fact in items.each or () if fact.shape]
    if firsts and len(firsts) == items.length:
        total = sum(firsts[1:], firsts[0])
    elif items.element and items.element.shape and items.element.shape[0] != VARIES:
        total = items.length * one.shape[0]
    else:
        total = op.scope.data_size("rows")
    return [Fact(one.dtype, (total, *one.shape[1:])), lengths]


def row(op: Lowering, tensor: Ref) -> Fact:
    """The fact of one slice along a tensor's first axis."""
    fact = op.fact(tensor)
    if fact.shape is None:
        return fact
    op.scope.axis(0, len(fact.shape))
    return Fact(fact.dtype, fact.shape[1:])


def pieces(op: Lowering, tensor: Ref, lengths: Ref) -> Items:
    """The items made by cutting a tensor along its first axis."""
    (count,), rest = op.shape(lengths, 1), row(op, tensor)
    if rest.shape is None:
        return Items(count, rest)
    if not op.fact(lengths).contents:
        return Items(count, Fact(rest.dtype, (VARIES, *rest.shape)))
    sizes = op.sizes(lengths)
    op.scope.equal(op.shape(tensor)[0], sum(sizes[1:], sizes[0]), what="rows and summed lengths")
    each = tuple([Fact(rest.dtype, (size, *rest.shape)) for size in sizes])
    first = sizes[0] if len(set(sizes)) == 1 else VARIES
    return Items(count, Fact(rest.dtype, (first, *rest.shape)), each)


def written(op: Lowering, items: Items, one: Fact, length: Dim) -> Items:
    """The items after `one` has been written at some index."""
    return Items(length, common_item(items.element, one, op.scope.cause(CauseKind.JOIN)))


def needed_length(op: Lowering, indices: Ref) -> Dim:
    """The length that a list needs to hold all of these indices."""
    fact, step = op.fact(indices), indices.step
    if fact.contents:
        return dims.maximum(*op.sizes(indices), -1) + 1
    if step and type(step.meaning) is Range:
        start, _, delta = (op.fact(ref).contents for ref in step.operands)
        if start == (0,) and delta == (1,):
            return op.shape(indices, 1)[0]
    return 0 if fact.size == 0 else op.scope.data_size("length")
