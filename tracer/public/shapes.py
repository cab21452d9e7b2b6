"""Sizes and shapes, as users get them: a plain `int` where a size is a number, else a `Dim`."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import NoReturn, SupportsIndex

from tracer import dims
from tracer.ir.errors import InputError
from tracer.render.words import dim_text, tuple_text


class Undecided(TypeError):
    """A question about a symbolic size, whose answer is not the same for all its values."""


class Dim:
    """A size that is a formula in named sizes, such as `(H + 1)//2`. It equals its own text.

    + - * // and % work on it. An ordering that does not hold for all sizes raises TypeError.
    """

    __slots__ = ("_formula",)

    def __init__(self, formula: dims.Expr) -> None:
        self._formula = formula

    @property
    def symbols(self) -> tuple[str, ...]:
        """The names that it depends on, in order."""
        return tuple(sorted(set(map(str, dims.symbols(self._formula)))))

    def evaluate(self, /, **sizes: SupportsIndex) -> int:
        """Its value: `dim.evaluate(H=224)`. Raises InputError for a missing or invalid size."""
        if missing := [name for name in self.symbols if name not in sizes]:
            raise InputError(f"{self} needs a size for {', '.join(missing)}")
        numbers = {name: checked_size(sizes[name]) for name in self.symbols}
        for one in dims.symbols(self._formula):  # the formula was simplified within these bounds
            if not one.low <= numbers[one] <= one.high:
                raise InputError(f"{self} is not stated for {one}={numbers[one]}")
        try:
            return dims.evaluate(self._formula, numbers)
        except ZeroDivisionError:
            raise InputError(f"{self} divides by zero at these sizes") from None

    def __repr__(self) -> str:
        return dim_text(self._formula)

    def __eq__(self, other: object) -> bool:
        return str(self) == str(other) if isinstance(other, Dim | str) else NotImplemented

    def __hash__(self) -> int:
        return hash(str(self))

    def __bool__(self) -> bool:
        return self._is_positive(dims.absolute(self._formula), f"{self} != 0")

    def __lt__(self, other: int | Dim) -> bool:
        return self._is_positive(formula_of(other) - self._formula, f"{self} < {other}")

    def __le__(self, other: int | Dim) -> bool:
        return self._is_positive(formula_of(other) - self._formula + 1, f"{self} <= {other}")

    def __gt__(self, other: int | Dim) -> bool:
        return self._is_positive(self._formula - formula_of(other), f"{self} > {other}")

    def __ge__(self, other: int | Dim) -> bool:
        return self._is_positive(self._formula - formula_of(other) + 1, f"{self} >= {other}")

    @staticmethod
    def _is_positive(gap: dims.Dim, question: str) -> bool:
        if dims.least(gap) <= 0 < dims.greatest(gap):
            raise Undecided(f"whether {question} depends on the sizes")
        return dims.least(gap) > 0

    def _with(self, other: int | Dim, combine: Callable[..., dims.Dim]) -> int | Dim:
        if isinstance(other, float):
            self._no_number()
        made = combine(self._formula, formula_of(other))
        return made if isinstance(made, int) else type(self)(made)

    def __add__(self, other: int | Dim) -> int | Dim:
        return self._with(other, operator.add)

    def __sub__(self, other: int | Dim) -> int | Dim:
        return self._with(other, operator.sub)

    def __mul__(self, other: int | Dim) -> int | Dim:
        return self._with(other, operator.mul)

    def __floordiv__(self, other: int | Dim) -> int | Dim:
        return self._with(other, operator.floordiv)

    def __mod__(self, other: int | Dim) -> int | Dim:
        return self._with(other, operator.mod)

    def __rsub__(self, other: int) -> int | Dim:
        return self._with(other, lambda ours, theirs: theirs - ours)

    def __rfloordiv__(self, other: int) -> int | Dim:
        return self._with(other, lambda ours, theirs: theirs // ours)

    def __rmod__(self, other: int) -> int | Dim:
        return self._with(other, lambda ours, theirs: theirs % ours)

    def __neg__(self) -> int | Dim:
        return self * -1

    def _no_number(self, *_: object) -> NoReturn:
        raise Undecided(f"{self} is a symbolic size, which only + - * // % with integers work on")

    __radd__, __rmul__ = __add__, __mul__
    __int__ = __float__ = __truediv__ = __rtruediv__ = _no_number


class Shape(tuple[int | Dim | None, ...]):
    """A tuple of sizes, with None for one that is not known."""

    __slots__ = ()

    def evaluate(self, /, **sizes: SupportsIndex) -> tuple[int | None, ...]:
        """The shape at given sizes: `shape.evaluate(N=1, H=224)`. Spare names are allowed."""
        return tuple([dim.evaluate(**sizes) if isinstance(dim, Dim) else dim for dim in self])

    def __repr__(self) -> str:
        return tuple_text(["?" if dim is None else str(dim) for dim in self])


def shape_of(sizes: Iterable[dims.Dim | None]) -> Shape:
    def public(size: dims.Dim | None) -> int | Dim | None:
        if not isinstance(size, dims.Expr):
            return size
        return None if dims.unknown_cause(size) else Dim(size)

    return Shape(map(public, sizes))


def formula_of(size: SupportsIndex | Dim) -> dims.Dim:
    """The engine's dim for a size. Raises TypeError if it is not an integer or a Dim."""
    return size._formula if isinstance(size, Dim) else operator.index(size)


def checked_size(size: object) -> int:
    """The size as an int. It takes NumPy's integers too, and raises InputError for the rest."""
    if not isinstance(size, SupportsIndex) or size.__index__() < 0:
        raise InputError(f"a size cannot be {size!r}")
    return size.__index__()
