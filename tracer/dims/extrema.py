"""Minimum, maximum and broadcast of dims, reduced as far as their bounds allow."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from math import gcd

from tracer.dims.bounds import at_most, greatest, least
from tracer.dims.expr import (
    Atom,
    Broadcast,
    Dim,
    Expr,
    Max,
    Min,
    canonical,
    compound,
    formula_length,
    polynomial,
)


def maximum(*dims: Dim) -> Dim:
    return _extremum(Max, dims)


def minimum(*dims: Dim) -> Dim:
    return _extremum(Min, dims)


def clamp(dim: Dim, low: Dim, high: Dim) -> Dim:
    return minimum(maximum(dim, low), high)


def broadcast(first: Dim, second: Dim) -> Dim:
    """The size that two sizes broadcast to, given that they do."""
    if first == second or second == 1:
        return first
    if first == 1:
        return second
    for one, other in sorted(
        [(first, second), (second, first)], key=lambda pair: formula_length(pair[0])
    ):
        if is_never_one(one) or (least(other) >= 1 and at_most(other, one)):
            return one
    if least(first) >= 1 and least(second) >= 1:
        return maximum(first, second)
    args: set[Dim] = set()
    for dim in (first, second):
        atom = dim.atom if isinstance(dim, Expr) else None
        args.update(atom.args if type(atom) is Broadcast else [dim])
    return compound(Broadcast, _ordered(args), min(map(least, args)), max(map(greatest, args)))


def is_never_one(dim: Dim) -> bool:
    """Whether a dim is proved never to be 1, so that it cannot be broadcast."""
    if isinstance(dim, int):
        return dim != 1
    return least(dim) > 1 or greatest(dim) < 1 or is_never_zero(dim - 1)


def is_never_zero(dim: Dim) -> bool:
    """Whether divisibility alone shows that `dim` is never 0, as for 2*N + 1."""
    if isinstance(dim, int):
        return dim != 0
    return dim.const % gcd(*[k for _, k in dim.terms]) != 0


def folded(dim: Dim) -> Dim:
    """Moves a sum into its one extremum if that is shorter: N - max(N - 5, 0) is min(N, 5)."""
    for kind in (Min, Max):
        if len(args := _spread(kind, dim)) > 1:
            return min(dim, _extremum(kind, args), key=formula_length)
    return dim


def _extremum(kind: type[Atom], dims: Iterable[Dim]) -> Dim:
    covers = (lambda one, other: at_most(other, one)) if kind is Max else at_most
    if len(kept := _undominated([[dim] for dim in dims], covers)) == 1:
        return kept[0]
    kept = _undominated([_spread(kind, dim) for dim in kept], covers)
    if len(kept) == 1:
        return kept[0]
    pick = max if kind is Max else min
    return compound(kind, _ordered(kept), pick(map(least, kept)), pick(map(greatest, kept)))


def _undominated(groups: list[list[Dim]], covers: Callable[[Dim, Dim], bool]) -> list[Dim]:
    """Drops each arg that another one always beats.

    A group is the args of one extremum, which were compared with each other when it was made.
    """
    kept: list[Dim] = []
    for group in groups:
        new = []
        for dim in group:
            if not any(covers(other, dim) for other in kept):
                kept = [other for other in kept if not covers(dim, other)]
                new.append(dim)
        kept += new
    return kept


def _spread(kind: type[Atom], dim: Dim) -> list[Dim]:
    """The args of which `dim` is the `kind`: 2*max(a, b) + c is the Max of 2*a + c and 2*b + c."""
    if isinstance(dim, int):
        return [dim]
    found = [(f[0], k) for f, k in dim.terms if len(f) == 1 and type(f[0]) in (Min, Max)]
    if len(found) != 1:
        return [dim]
    atom, k = found[0]
    if (type(atom) is kind) != (k > 0):
        return [dim]
    rest = dim - polynomial({(atom,): k})
    return [k * arg + rest for arg in atom.args]


def _ordered(dims: Iterable[Dim]) -> tuple[Dim, ...]:
    return tuple(sorted(dims, key=lambda dim: (isinstance(dim, int), canonical(dim))))
