"""Provable bounds of a dim. They are sound, and often tight; there is no solver."""

from __future__ import annotations

from math import inf

from tracer.dims.cause import Cause
from tracer.dims.expr import (
    Atom,
    Dim,
    Expr,
    FloorDiv,
    Max,
    Min,
    Monomial,
    Positive,
    Symbol,
    as_expr,
    exact_div,
    linear_in,
)

# Atoms eliminated in one proof. Each may split it into cases, so the work is exponential in this.
_DEPTH = 4
_FEW_ARGS = 2  # so few cases are tried sooner than it is seen that they need not be


def symbol(name: str, cause: Cause, low: float = 1, high: float | Expr = inf) -> Expr:
    """A new symbol. Symbols with one name are one symbol, so a trace keeps its names unique."""
    atom = Symbol(name)
    atom.args, atom.cause, atom.low, atom.names = (), cause, low, None
    if isinstance(high, Expr):
        atom.high, atom.limit = greatest(high), high
    else:
        atom.high, atom.limit = high, None
    return as_expr(atom)


def least(dim: Dim) -> float:
    """An int that `dim` never goes below, or -inf."""
    if isinstance(dim, int):
        return dim
    if dim.least is None:
        dim.least = _least(dim, _DEPTH)
    return dim.least


def greatest(dim: Dim) -> float:
    """An int that `dim` never goes above, or inf."""
    if isinstance(dim, int):
        return dim
    if len(dim.terms) > 1:
        return -least(-dim)
    ((factors, k),) = dim.terms
    end = _term_range(factors)[k > 0]
    return inf if end in (inf, -inf) else k * end + dim.const


def at_most(small: Dim, large: Dim) -> bool:
    """Whether small <= large is proved. False means unproved, not disproved."""
    if type(small) is Expr and type(large) is Expr and len(small.terms) == len(large.terms) == 1:
        ours, theirs = small.terms[0][0], large.terms[0][0]
        if len(ours) == len(theirs) == 1 and _names(ours[0]).isdisjoint(_names(theirs[0])):
            return greatest(small) <= least(large)
    return least(large - small) >= 0


def _names(atom: Atom) -> frozenset[str]:
    """The symbols that an atom rests on, those in the limit of a symbol included."""
    if atom.names is None:
        parts = (*atom.args, _limit(atom))
        inner = [_names(one) for part in parts if isinstance(part, Expr) for one in part.atoms()]
        atom.names = frozenset(() if atom.args else [str(atom)]).union(*inner)
    return atom.names


def _is_apart(atom: Atom, dim: Dim) -> bool:
    """Whether the two have no symbol in common, so that neither says anything of the other."""
    return isinstance(dim, int) or all(_names(atom).isdisjoint(_names(one)) for one in dim.atoms())


def product_range(*ranges: tuple[float, float]) -> tuple[float, float]:
    low: float = 1
    high: float = 1
    for ends in ranges:
        corners = [a * b if a and b else 0 for a in (low, high) for b in ends]
        low, high = min(corners), max(corners)
    return low, high


def _term_range(factors: Monomial) -> tuple[float, float]:
    if len(factors) == 1:
        return factors[0].low, factors[0].high
    return product_range(*[(atom.low, atom.high) for atom in factors])


def _by_intervals(dim: Dim) -> float:
    """A lower bound from the atoms' own bounds, term by term."""
    if isinstance(dim, int):
        return dim
    total: float = dim.const
    for factors, k in dim.terms:
        end = _term_range(factors)[k < 0]
        if end in (inf, -inf):
            return -inf
        total += k * end
    return total


def _least(dim: Dim, depth: int) -> float:
    best = _by_intervals(dim)
    if isinstance(dim, int) or len(dim.terms) == 1 or not depth:
        return best
    open_atoms = [atom for atom in dim.atoms() if atom.args or _limit(atom) is not None]
    if not open_atoms:
        return max(best, _by_shifting(dim))
    # The longest atom is inside no other; a limit is only of use before its symbols are gone.
    atom = max(open_atoms, key=lambda atom: (not atom.args, len(atom)))
    if (parts := linear_in(dim, atom)) is not None:
        best = max(best, _without(atom, parts[0], parts[1], depth - 1))
    return max(best, _by_shifting(dim))


def _limit(atom: Atom) -> Expr | None:
    return atom.limit if isinstance(atom, Symbol) else None


def _without(atom: Atom, slope: Dim, rest: Dim, depth: int) -> float:
    """A lower bound of slope * atom + rest, from what the atom is made of."""
    sign = 1 if _by_intervals(slope) >= 0 else -1 if _by_intervals(-slope) >= 0 else 0
    if type(atom) is FloorDiv:
        return _without_floor(atom, slope, rest, sign, depth)
    if (limit := _limit(atom)) is not None:
        return _least(slope * limit + rest, depth) if sign < 0 else -inf
    if len(atom.args) > _FEW_ARGS and isinstance(slope, int) and _is_apart(atom, rest):
        end, others = atom.low if slope > 0 else atom.high, _least(rest, depth)
        return -inf if end in (inf, -inf) or others == -inf else slope * end + others
    cases = (0, 1) if type(atom) is Positive else atom.args
    each = [_least(slope * case + rest, depth) for case in cases]
    # A maximum is at least each of its args; otherwise we only know that it is one of them.
    return max(each) if (type(atom), sign) in ((Max, 1), (Min, -1)) else min(each)


def _without_floor(atom: Atom, slope: Dim, rest: Dim, sign: int, depth: int) -> float:
    top, bottom = atom.args
    # A divisor that is never negative is at least 1 wherever the division is defined.
    if not sign or least(bottom) < 0:
        return -inf
    # top - bottom + 1 <= bottom * (top // bottom) <= top
    multiple = top - bottom + 1 if sign > 0 else top
    if isinstance(bottom, int):
        scaled = _least(slope * multiple + bottom * rest, depth)
        return -(-scaled // bottom) if scaled > -inf else -inf
    if (times := exact_div(slope, bottom)) is not None:
        return _least(times * multiple + rest, depth)
    return _least(slope * top + rest, depth) if sign < 0 and least(top) >= 0 else -inf


def _by_shifting(dim: Expr) -> float:
    """With each atom as its lower bound plus a surplus, `N*M - M` has no negative term left."""
    if all(len(factors) == 1 for factors, _ in dim.terms) or all(k > 0 for _, k in dim.terms):
        return -inf
    if any(atom.low == -inf for atom in dim.atoms()) or max(len(f) for f, _ in dim.terms) > 6:
        return -inf
    # One bound per name: an expression may hold an older copy of a symbol, with looser bounds.
    lows = {atom: int(atom.low) for atom in dim.atoms()}
    shifted: Dim = dim.const
    for factors, k in dim.terms:
        term: Dim = k
        for atom in factors:
            term *= as_expr(atom) + lows[atom]
        shifted += term
    if isinstance(shifted, int):
        return shifted
    return shifted.const if all(k > 0 for _, k in shifted.terms) else -inf
