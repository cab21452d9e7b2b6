"""Replaces atoms in a dim, and evaluates it at given sizes."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from math import gcd, inf

from tracer.dims.bounds import greatest, least, symbol
from tracer.dims.cause import Cause
from tracer.dims.division import floor_div
from tracer.dims.expr import (
    Atom,
    Broadcast,
    Dim,
    Expr,
    FloorDiv,
    Max,
    Min,
    Positive,
    Symbol,
    add_up,
    as_expr,
    compound,
)
from tracer.dims.extrema import broadcast, maximum, minimum


def positive(dim: Dim) -> Dim:
    """1 where `dim` is above 0, and else 0."""
    low, high = least(dim), greatest(dim)
    if low > 0 or high <= 0:
        return int(low > 0)
    assert isinstance(dim, Expr)
    if (low, high) == (0, 1):
        return dim
    common = gcd(*[k for _, k in dim.terms])
    return compound(Positive, (floor_div(dim - 1, common) + 1,), 0, 1)


def all_atoms(dim: Dim) -> Iterator[Atom]:
    """Every atom in a dim, those inside others included, with repeats."""
    if isinstance(dim, Expr):
        for atom in dim.atoms():
            yield atom
            for arg in atom.args:
                yield from all_atoms(arg)


def symbols(dim: Dim) -> Iterator[Symbol]:
    """Every symbol in a dim, with repeats."""
    return (atom for atom in all_atoms(dim) if isinstance(atom, Symbol))


def unknown_cause(dim: Dim) -> Cause | None:
    """Why a dim cannot be stated; None if it is a number or all its symbols have names."""
    if not isinstance(dim, Expr) or dim.is_named:
        return None
    cause = next((found.cause for found in symbols(dim) if not found.cause.named), None)
    dim.is_named = cause is None
    return cause


def substitute(dim: Dim, values: Mapping[str, Dim]) -> Dim:
    """Puts `values` in place of the atoms that they name, and simplifies again."""
    if isinstance(dim, int) or not values:
        return dim
    replaced = {atom: _replaced(atom, values) for atom in dim.atoms()}
    if all(value is None for value in replaced.values()):
        return dim
    terms: list[Dim] = [dim.const]
    for factors, k in dim.terms:
        term: Dim = k
        for atom in factors:
            term *= as_expr(atom) if (value := replaced[atom]) is None else value
        terms.append(term)
    return add_up(terms)


def evaluate(dim: Dim, sizes: Mapping[str, int]) -> int:
    """Raises KeyError for a symbol without a size, and ZeroDivisionError as Python would."""
    if isinstance(dim, int):
        return dim
    total = dim.const
    for factors, term in dim.terms:
        for atom in factors:
            if not atom.args:
                term *= sizes[atom]
                continue
            args = [evaluate(arg, sizes) for arg in atom.args]
            term *= _CONCRETE[type(atom)](args)
        total += term
    return total


def narrowed(old: Symbol, low: float, high: float) -> Dim:
    """The same symbol within tighter bounds, or the one value that is left."""
    low, high = max(low, old.low), min(high, old.high)
    if low == high:
        return int(low)
    new = symbol(old, old.cause, low, high)
    atom = new.atom
    assert isinstance(atom, Symbol)
    atom.limit = old.limit
    return new


def implied_bounds(slack: Dim) -> dict[str, Dim]:
    """The symbols narrowed by `slack >= 0`, as far as it bounds single symbols."""
    found: dict[str, Dim] = {}
    for one, low, high in _implied(slack):
        known = found.get(one, as_expr(one))
        if isinstance(known, Expr) and isinstance(atom := known.atom, Symbol):
            is_tighter = low > atom.low or high < atom.high
            if is_tighter and low <= atom.high and high >= atom.low:
                found[one] = narrowed(atom, low, high)
    return found


def _implied(slack: Dim) -> Iterator[tuple[Symbol, float, float]]:
    if isinstance(slack, int) or len(slack.terms) != 1:
        return
    factors, k = slack.terms[0]
    end = -(slack.const // k) if k > 0 else slack.const // -k
    if len(factors) > 1:
        if k > 0 and end >= 1 and all(atom.low >= 0 for atom in factors):
            for atom in factors:
                yield from _implied(as_expr(atom) - 1)
        return
    atom, sign = factors[0], 1 if k > 0 else -1
    if isinstance(atom, Symbol):
        yield (atom, end, inf) if k > 0 else (atom, -inf, end)
    elif type(atom) is FloorDiv and isinstance(divisor := atom.args[1], int):
        edge = end * divisor if k > 0 else end * divisor + divisor - 1
        yield from _implied(sign * (atom.args[0] - edge))
    elif type(atom) is Positive and end == (k > 0):
        yield from _implied(atom.args[0] - 1 if k > 0 else -atom.args[0])
    elif type(atom) in (Min, Max):
        slacks = [sign * (arg - end) for arg in atom.args]
        if (type(atom) is Min) != (k > 0):  # one arg must reach the bound, and not all
            slacks = [one for one in slacks if greatest(one) >= 0]
            slacks = slacks if len(slacks) == 1 else []
        for one in slacks:
            yield from _implied(one)


def _replaced(atom: Atom, values: Mapping[str, Dim]) -> Dim | None:
    if atom in values:
        # A narrowed symbol is its own value once it has been put in.
        value = values[atom]
        return None if isinstance(value, Expr) and value.atom is atom else value
    args = [substitute(arg, values) for arg in atom.args]
    if all(new is old for new, old in zip(args, atom.args)):
        return None
    if type(atom) is FloorDiv:
        return None if args[1] == 0 else floor_div(*args)
    if type(atom) is Positive:
        return positive(args[0])
    if type(atom) is Broadcast:
        return reduce(broadcast, args)
    return maximum(*args) if type(atom) is Max else minimum(*args)


_CONCRETE: dict[type[Atom], Callable[[list[int]], int]] = {
    FloorDiv: lambda args: args[0] // args[1],
    Min: min,
    Max: max,
    Broadcast: lambda args: max(args) if min(args) else 0,
    Positive: lambda args: int(args[0] > 0),
}
