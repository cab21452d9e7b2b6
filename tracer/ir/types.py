"""Types as a file states them. The engine checks them, and does not trust them."""

from __future__ import annotations

from typing import TypeAlias

from msgspec import Struct

MOST_RANK = 128  # for readers and the engine alike; NumPy stops at 64


class Interval(Struct, frozen=True):
    """A dynamic dim with bounds, and the name that the file gives it, if any."""

    low: int
    high: int | None
    name: str | None = None


class DeclaredFormula(Struct, frozen=True):
    """A dynamic dim that the runtime holds to an expression in named sizes, such as "32*s0"."""

    text: str  # as tracer.dims.parsing reads it
    ranges: tuple[Interval, ...] = ()  # of the names in it


# A size, the file's text for a dim ("batch", "past + seq"), bounds, or None for a nameless one.
DeclaredDim: TypeAlias = int | str | Interval | DeclaredFormula | None


class Declared(Struct, frozen=True):
    """A type as the file states it."""

    dtype: str | None
    shape: tuple[DeclaredDim, ...] | None  # None: the file states no rank
    # What a sequence, optional, resource or variant holds (one type), or a tuple's members.
    held: tuple[Declared, ...] = ()
    # All the shapes that an input may have, where a model lists them apart from `shape`.
    accepted: tuple[tuple[DeclaredDim, ...], ...] = ()
