"""Conditions on sizes, as dims that are 0 or 1, and the arithmetic that branches on a sign.

A condition that bounds cannot decide stays exact, so `Where(N == 1, 1, N)` still comes out as N.
"""

from __future__ import annotations

from tracer.dims.bounds import greatest, least
from tracer.dims.division import floor_div
from tracer.dims.expr import Atom, Dim, Expr, Positive, exact_div
from tracer.dims.extrema import folded, is_never_zero, maximum, minimum
from tracer.dims.substitution import implied_bounds, positive, substitute


def is_less(small: Dim, large: Dim) -> Dim:
    return positive(large - small)


def is_equal(first: Dim, second: Dim) -> Dim:
    gap = first - second
    return 0 if is_never_zero(gap) else positive(gap + 1) * positive(1 - gap)


def negation(condition: Dim) -> Dim:
    match positive_factors(condition):
        case [test]:
            return positive(1 - test.args[0])
    return 1 - condition


def conjunction(first: Dim, second: Dim) -> Dim:
    if first == second:
        return first
    # Only a decided answer is taken: a narrowed symbol must not leave its assumption.
    for one, other in ((first, second), (second, first)):
        if isinstance(decided := substitute(other, implied(one)), int):
            return one * decided
    return first * second


def disjunction(first: Dim, second: Dim) -> Dim:
    return negation(conjunction(negation(first), negation(second)))


def select(condition: Dim, yes: Dim, no: Dim) -> Dim:
    """One of two dims, by a condition."""
    if isinstance(condition, int):
        return yes if condition else no
    gain = yes - no
    if substitute(gain, implied(condition)) == 0:
        return no
    if substitute(gain, implied(negation(condition))) == 0:
        return yes
    match [test.args[0] for test in positive_factors(condition)]:
        case [margin] if gain in (margin, margin - 1):
            return maximum(yes, no)
        case [margin] if -gain in (margin, margin - 1):
            return minimum(yes, no)
        case [above, below] if above + below == 2 and exact_div(gain, above - 1) is not None:
            return no  # the condition is an equality, and the two agree where it holds
    return folded(no + condition * gain)


def positive_factors(condition: Dim) -> list[Atom]:
    """The Positive atoms whose product is `condition`; none if it has another form."""
    if isinstance(condition, Expr) and len(condition.terms) == 1 and not condition.const:
        factors, k = condition.terms[0]
        if k == 1 and all(type(atom) is Positive for atom in factors):
            return list(factors)
    return []


def implied(condition: Dim) -> dict[str, Dim]:
    """Substitutions that are sound wherever `condition` holds."""
    found: dict[str, Dim] = {}
    for test in positive_factors(condition):
        found |= implied_bounds(substitute(test.args[0] - 1, found))
        found[test] = 1
    return found


def absolute(dim: Dim) -> Dim:
    return maximum(dim, -dim)


def sign(dim: Dim) -> Dim:
    return positive(dim) - positive(-dim)


def trunc_div(top: Dim, bottom: Dim) -> Dim:
    """Division that rounds toward zero, as in C."""
    if (exact := exact_div(top, bottom)) is not None:
        return exact
    size = absolute(bottom)
    quotient = floor_div(maximum(top, 0), size) - floor_div(maximum(-top, 0), size)
    return quotient * (1 if least(bottom) >= 0 else -1 if greatest(bottom) <= 0 else sign(bottom))
