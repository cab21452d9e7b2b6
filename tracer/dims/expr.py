"""Integer polynomials over atoms, in a normal form: equal sums of products compare equal.

A constant is always a plain `int`. An atom *is* its canonical text, so that hashing, comparing and
sorting run at C speed; its bounds ride along and take no part in equality.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import ClassVar, TypeAlias

from tracer.dims.cause import Cause


class Atom(str):
    """A factor that polynomial arithmetic does not look into."""

    __slots__ = ("args", "high", "low", "names")
    args: tuple[Dim, ...]
    low: float  # an int, or an infinity
    high: float
    names: frozenset[str] | None  # the symbols that it rests on; cached by tracer.dims.bounds


class Symbol(Atom):
    """A size that is not a number: a free input dim, or a size that depends on data."""

    __slots__ = ("cause", "limit")
    cause: Cause
    limit: Expr | None  # an upper bound in other symbols


class FloorDiv(Atom):
    __slots__ = ()


class Min(Atom):
    __slots__ = ()


class Max(Atom):
    __slots__ = ()


class Broadcast(Atom):
    """The one of its args that is not 1. It differs from Max where an arg can be 0."""

    __slots__ = ()


class Positive(Atom):
    """1 where its arg is above 0, and else 0."""

    __slots__ = ()


Monomial: TypeAlias = tuple[Atom, ...]


class Expr:
    """A dim that is not a constant. It has no order and no truth value: ask for its bounds."""

    __slots__ = ("_hash", "_weight", "const", "is_named", "least", "terms")

    # These two rest on bounds and factoring, which are built on this class. tracer.dims sets them.
    floor_div: ClassVar[Callable[[Dim, Dim], Dim]]
    spell: ClassVar[Callable[[Dim], str]]

    def __init__(self, terms: tuple[tuple[Monomial, int], ...], const: int) -> None:
        self.terms = terms
        self.const = const
        self.least: float | None = None  # cached by tracer.dims.bounds
        self.is_named = False  # True once tracer.dims.substitution has found no unknown in it
        self._hash: int | None = None
        self._weight = 0

    @property
    def atom(self) -> Atom | None:
        """The atom that this expression is, if it is just one."""
        (factors, coefficient), *others = self.terms
        is_bare = not others and not self.const and coefficient == 1 and len(factors) == 1
        return factors[0] if is_bare else None

    def atoms(self) -> Iterator[Atom]:
        for factors, _ in self.terms:
            yield from factors

    def __eq__(self, other: object) -> bool:
        if other is self:
            return True
        return type(other) is Expr and self.const == other.const and self.terms == other.terms

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((self.terms, self.const))
        return self._hash

    def __bool__(self) -> bool:
        raise TypeError("a symbolic dim has no truth value")

    def __repr__(self) -> str:
        return Expr.spell(self)

    def __add__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            return Expr(self.terms, self.const + other) if other else self
        terms = dict(self.terms)
        for factors, coefficient in other.terms:
            terms[factors] = terms.get(factors, 0) + coefficient
        return polynomial(terms, self.const + other.const)

    __radd__ = __add__

    def __neg__(self) -> Expr:
        return Expr(tuple([(factors, -k) for factors, k in self.terms]), -self.const)

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: int) -> Dim:
        return -self + other

    def __mul__(self, other: Dim) -> Dim:
        if isinstance(other, int):
            if other in (0, 1):
                return self if other else 0
            scaled = tuple([(factors, k * other) for factors, k in self.terms])
            return Expr(scaled, self.const * other)
        terms: dict[Monomial, int] = {}
        for left, j in all_terms(self):
            for right, k in all_terms(other):
                factors = tuple(sorted(left + right))
                terms[factors] = terms.get(factors, 0) + j * k
        return polynomial(terms)

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return Expr.floor_div(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return Expr.floor_div(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: int) -> Dim:
        return other - self * (other // self)


Dim: TypeAlias = int | Expr


def all_terms(dim: Dim) -> tuple[tuple[Monomial, int], ...]:
    """The terms of a dim, with its constant as the term that has no factors."""
    terms, const = ((), dim) if isinstance(dim, int) else (dim.terms, dim.const)
    return (*terms, ((), const)) if const else terms


def polynomial(terms: dict[Monomial, int], const: int = 0) -> Dim:
    const += terms.pop((), 0)
    kept = sorted([term for term in terms.items() if term[1]])
    return Expr(tuple(kept), const) if kept else const


def add_up(dims: Iterable[Dim]) -> Dim:
    """The sum, in one pass. `sum` sorts the terms again for each dim, which is quadratic."""
    const, exprs = 0, []
    for dim in dims:
        if isinstance(dim, int):
            const += dim
        else:
            exprs.append(dim)
    if len(exprs) < 2:
        return exprs[0] + const if exprs else const
    terms: dict[Monomial, int] = {}
    for expr in exprs:
        for factors, coefficient in all_terms(expr):
            terms[factors] = terms.get(factors, 0) + coefficient
    return polynomial(terms, const)


def as_expr(atom: Atom) -> Expr:
    """An atom as an expression."""
    return Expr((((atom,), 1),), 0)


def compound(kind: type[Atom], args: tuple[Dim, ...], low: float, high: float) -> Dim:
    """An atom over args that are already simplified, or the one value that its bounds allow."""
    if low == high:
        return int(low)
    # "~" sorts compound atoms after the symbols.
    atom = kind(f"~{kind.__name__}({','.join(map(canonical, args))})")
    atom.args, atom.low, atom.high, atom.names = args, low, high, None
    return as_expr(atom)


def canonical(dim: Dim) -> str:
    return "+".join(["*".join((*factors, str(k))) for factors, k in all_terms(dim)])


def formula_length(dim: Dim) -> int:
    """How long an expression is, to choose between forms and to cap their growth."""
    if isinstance(dim, int):
        return (dim != 0) + 2 * (abs(dim) > 1)
    if not dim._weight:
        lengths = [sum(map(len, factors)) + 1 + 2 * (abs(k) > 1) for factors, k in dim.terms]
        dim._weight = sum(lengths) + formula_length(dim.const)
    return dim._weight


def linear_in(dim: Expr, atom: Atom) -> tuple[Dim, Dim] | None:
    """Writes `dim` as slope * atom + rest. None if the atom occurs squared."""
    slope: dict[Monomial, int] = {}
    rest: dict[Monomial, int] = {}
    for factors, k in dim.terms:
        if atom not in factors:
            rest[factors] = k
        elif factors.count(atom) > 1:
            return None
        else:
            slope[tuple([factor for factor in factors if factor != atom])] = k
    return polynomial(slope), polynomial(rest, dim.const)


def exact_div(top: Dim, bottom: Dim) -> Dim | None:
    """The polynomial q for which top == q * bottom, if there is one."""
    if bottom == 0:
        return None
    lead, lead_k = max(all_terms(bottom), key=_degree_order)
    quotient: Dim = 0
    while top != 0:
        factors, k = max(all_terms(top), key=_degree_order)
        if k % lead_k or any(factors.count(atom) < lead.count(atom) for atom in lead):
            return None
        left = list(factors)
        for atom in lead:
            left.remove(atom)
        term = polynomial({tuple(left): k // lead_k})
        quotient, top = quotient + term, top - term * bottom
    return quotient


def _degree_order(term: tuple[Monomial, int]) -> tuple[int, Monomial]:
    return len(term[0]), term[0]
