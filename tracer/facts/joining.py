"""Joins two facts into one that is true of both: where branches meet, and for a list's items."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import TypeAlias

from tracer.dims import Cause, CauseKind, Dim, Expr, symbol
from tracer.facts.fact import Element, Fact, Items

# In a list's element, a dim that differs from item to item. It equals nothing, not even itself,
# so whoever takes an item out puts a fresh symbol in its place.
VARIES = symbol("?*", Cause(CauseKind.UNTRACKED, "differs between a list's items"), 0)

# Gives a dim that covers two, and is told the least value that such a dim can have.
Cover: TypeAlias = Callable[[Dim, Dim, float], Dim]


def joined(first: Fact, second: Fact, cover: Cover, cause: Cause) -> Fact:
    """`cause` is why the rank is unknown, should the two differ in it."""
    dtype = first.dtype if first.dtype == second.dtype else None
    held = _held(first, second, cover, cause)
    if first.shape is None or second.shape is None:
        is_tensor = first.shape is not None or second.shape is not None
        lost = first.cause or second.cause or (cause if is_tensor else None)
        return Fact(dtype, None, None, lost, held)
    if len(first.shape) != len(second.shape):
        return Fact(dtype, None, None, cause, held)
    shape = tuple([cover(a, b, 0) for a, b in zip(first.shape, second.shape)])
    contents = None
    if first.contents is not None and second.contents is not None and first.shape == second.shape:
        contents = tuple([_element(a, b, cover) for a, b in zip(first.contents, second.contents)])
    return Fact(dtype, shape, contents, None, held)


def common_item(element: Fact | None, item: Fact, cause: Cause) -> Fact:
    """A list's element once `item` is in the list too. Contents are not kept."""
    item = Fact(item.dtype, item.shape, None, item.cause, item.held)
    return (
        joined(element, item, lambda a, b, _: a if a == b else VARIES, cause) if element else item
    )


def _element(first: Element, second: Element, cover: Cover) -> Element:
    if isinstance(first, int | Expr) and isinstance(second, int | Expr):
        return cover(first, second, -inf)
    return first if first == second else None


def _held(first: Fact, second: Fact, cover: Cover, cause: Cause) -> Items | tuple[Fact, ...] | None:
    one, other = first.held, second.held
    if isinstance(one, Items) and isinstance(other, Items):
        element = common_item(one.element, other.element, cause) if other.element else one.element
        each = one.each if one.each == other.each else None
        return Items(cover(one.length, other.length, 0), element, each)
    if isinstance(one, tuple) and isinstance(other, tuple):
        if len(one) == len(other):
            return tuple([joined(a, b, cover, cause) for a, b in zip(one, other)])
        if first.dtype == "optional":  # what it holds, if it holds anything
            return one or other
    return None
