"""What is known of one value. A fact is never changed once it is made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from math import prod
from typing import NamedTuple, TypeAlias

from msgspec import Struct

from tracer.dims import Cause, Dim, Expr

Shape: TypeAlias = tuple[Dim, ...]

MOST_CONTENTS = 128  # elements; enough for the pads, indices and sizes that decide shapes


class Limit(NamedTuple):
    """A formula holds while size <= most. The model may well run past that, with other shapes."""

    size: Dim
    most: int


class Ratio(Struct, frozen=True):
    """A float that is top/bottom: exactly within its limits, or after one more rounding."""

    top: Dim
    bottom: Dim  # positive
    exact: bool = True
    limits: tuple[Limit, ...] = ()  # they are listed only if a size comes to rest on the float
    factor: float | None = None  # for a size times a float that is only near a fraction: the float


# A bool is 0 or 1. None is an element that is not known.
Element: TypeAlias = Dim | float | Ratio | None
_SYMBOLIC = frozenset({Expr, Ratio, type(None)})


class Items(Struct):
    """What a list of tensors holds."""

    length: Dim
    element: Fact | None  # true of every item; None while nothing has been written
    each: tuple[Fact, ...] | None = None  # item by item, where that is known


class Fact(Struct):
    """What is known of a tensor."""

    dtype: str | None
    shape: Shape | None  # None: the rank is unknown, or the value is no tensor
    contents: tuple[Element, ...] | None = None  # row-major; only with a small, concrete shape
    cause: Cause | None = None  # why the rank is unknown
    # A list's items; or the members of a tuple, an optional (none or one) or a resource (one).
    held: Items | tuple[Fact, ...] | None = None

    @property
    def size(self) -> int | None:
        """The element count, if it is a number."""
        if self.shape is None:
            return None
        count = 1
        for dim in self.shape:
            if not isinstance(dim, int):
                return None
            count *= dim
        return count

    @property
    def sizes(self) -> tuple[int, ...]:
        """The shape as numbers. Raises ValueError unless it is all numbers."""
        if self.size is None:
            raise ValueError("a size is not a number")
        return self.shape  # type: ignore[return-value]

    @property
    def is_small(self) -> bool:
        size = self.size
        if size == 0:  # NumPy refuses an empty array whose other sizes overflow
            return prod([dim for dim in self.shape or () if isinstance(dim, int) and dim]) < 1 << 56
        return size is not None and size <= MOST_CONTENTS

    @property
    def is_concrete(self) -> bool:
        """Whether every element is a known number."""
        contents = self.contents
        return contents is not None and _SYMBOLIC.isdisjoint(map(type, contents))

    def dims(self) -> Iterator[Dim]:
        """Every dim in the shape, the contents and whatever is held."""
        yield from self.shape or ()
        for element in self.contents or ():
            if isinstance(element, Ratio):
                yield from (element.top, element.bottom)
            elif isinstance(element, int | Expr):
                yield element
        inner: Iterable[Fact | None] = ()
        if isinstance(self.held, Items):
            yield self.held.length
            inner = (self.held.element, *(self.held.each or ()))
        for fact in self.held if isinstance(self.held, tuple) else inner:
            yield from fact.dims() if fact else ()

    def mapped(self, change: Callable[[Expr], Dim]) -> Fact:
        """The same fact with each symbolic dim changed."""

        def dim(old: Dim) -> Dim:
            return old if isinstance(old, int) else change(old)

        def element(old: Element) -> Element:
            if isinstance(old, Ratio):
                limits = tuple([Limit(dim(size), most) for size, most in old.limits])
                return Ratio(dim(old.top), dim(old.bottom), old.exact, limits, old.factor)
            return change(old) if isinstance(old, Expr) else old

        held = self.held
        if isinstance(held, Items):
            each = held.each and tuple([fact.mapped(change) for fact in held.each])
            held = Items(dim(held.length), held.element and held.element.mapped(change), each)
        elif held:
            held = tuple([fact.mapped(change) for fact in held])
        shape = self.shape and tuple(map(dim, self.shape))
        contents = self.contents and tuple(map(element, self.contents))
        return Fact(self.dtype, shape, contents, self.cause, held)
