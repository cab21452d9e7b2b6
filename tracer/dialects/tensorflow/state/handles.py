"""The facts of what resource and variant handles hold.

A *template* is a fact that stands for many tensors. A size in it is VARIES if it can differ from
one use to the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind
from tracer.facts.fact import Fact, Items
from tracer.facts.joining import VARIES
from tracer.steps.record import Ref

PartialShape: TypeAlias = Sequence[int | None] | None


def template(op: Lowering, dtype: str | None, shape: PartialShape) -> Fact:
    """The template of all the tensors that a shape attribute allows."""
    if shape is None:
        return Fact(
            dtype, None, None, op.scope.cause(CauseKind.UNSTATED, "its state has no stated rank")
        )
    return Fact(dtype, tuple([VARIES if size is None else size for size in shape]))


def templates(op: Lowering, dtypes: str, shapes: str) -> list[Fact]:
    """Templates from two list attributes. The shapes may be left out."""
    types = op.attr(dtypes)
    stated = op.attr(shapes, None) or [None] * len(types)
    return [template(op, dtype, shape) for dtype, shape in zip(types, stated)]


def instance(op: Lowering, fact: Fact) -> Fact:
    """One tensor that a template allows, with a fresh symbol for each size that varies."""
    if fact.shape is None or VARIES not in fact.shape:
        return fact
    shape = [op.scope.data_size("n") if size == VARIES else size for size in fact.shape]
    return Fact(fact.dtype, tuple(shape), None, None, fact.held)


def members(op: Lowering, handle: Ref) -> tuple[Fact, ...]:
    """The templates of the tensors that a handle holds, if they are known."""
    held = op.fact(handle).held
    return held if isinstance(held, tuple) else ()


def unknown_member(op: Lowering, handle: Ref, dtype: str | None) -> Fact:
    """The fact of a tensor that comes from a handle whose contents the trace does not know."""
    unstated = op.scope.cause(CauseKind.UNSTATED, "the file does not say what its handle holds")
    return Fact(dtype, None, None, handle.fact.cause or unstated)


def new_handle(op: Lowering, held: Items | tuple[Fact, ...] | None, is_resource: bool) -> Fact:
    """The fact of a new handle. Before TensorFlow had resources, a handle was a pair of strings."""
    op.ignore(*op.node.attributes)
    dtype, shape = ("resource", ()) if is_resource else ("string", (2,))
    return Fact(dtype, shape, None, None, held)


def only_changes_state(op: Lowering) -> None:
    """The rule of an op that only changes state."""
    op.ignore(*op.node.attributes)
    op.stated()
