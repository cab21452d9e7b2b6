"""Integer division, rewritten so that one size has one form however an exporter computed it."""

from __future__ import annotations

from math import gcd, inf

from tracer.dims import bounds
from tracer.dims.expr import Dim, Expr, FloorDiv, compound, exact_div, formula_length, polynomial


def floor_div(top: Dim, bottom: Dim) -> Dim:
    """top // bottom, true wherever `bottom` is not 0."""
    if isinstance(bottom, Expr):
        return _by_expression(top, bottom)
    if isinstance(top, int):
        return top // bottom
    if bottom < 0:
        top, bottom = -top, -bottom
    if bottom == 1:
        return top
    # (k*d*y + x) // d == k*y + x//d
    carried, remainder = divmod(top.const, bottom)
    whole = polynomial({f: k // bottom for f, k in top.terms if k % bottom == 0}, carried)
    terms = [(factors, k) for factors, k in top.terms if k % bottom]
    if not terms:
        return whole
    # (g*x + r) // (g*d) == (x + r//g) // d
    common = gcd(bottom, *[k for _, k in terms])
    rest = Expr(tuple([(factors, k // common) for factors, k in terms]), remainder // common)
    return whole + _reduced(rest, bottom // common)


def ceil_div(top: Dim, bottom: Dim) -> Dim:
    if isinstance(bottom, Expr) and (exact := exact_div(top, bottom)) is not None:
        return exact
    if bounds.least(bottom) >= 1:
        return floor_div(top + bottom - 1, bottom)
    return -floor_div(-top, bottom)


def halves_merged(dim: Dim) -> Dim:
    """Uses x//b == x//(2*b) + (x + b)//(2*b) if that is shorter: x + x % 2 is 2*((x + 1)//2)."""
    for factors, k in dim.terms if isinstance(dim, Expr) else ():
        if k < 0 and len(factors) == 1 and type(factors[0]) is FloorDiv:
            top, bottom = factors[0].args
            if isinstance(bottom, int) and bottom % 2 == 0:
                same = floor_div(top, bottom // 2) - floor_div(top + bottom // 2, bottom)
                dim = min(dim, dim + k * (same - polynomial({factors: 1})), key=formula_length)
    return dim


def _reduced(top: Expr, bottom: int) -> Dim:
    floors = [
        (factors[0], k)
        for factors, k in top.terms
        if len(factors) == 1 and type(factors[0]) is FloorDiv and type(factors[0].args[1]) is int
    ]
    if len(floors) == 1 and abs(floors[0][1]) == 1:
        # (x//b + y) // d == (x + b*y) // (b*d), so stacked strides stay one division.
        atom, sign = floors[0]
        inner, divisor = atom.args
        others = top - polynomial({(atom,): sign})
        inner = inner if sign > 0 else divisor - 1 - inner
        return floor_div(inner + divisor * others, divisor * bottom)
    if top.terms[0][1] < 0:
        return -floor_div(bottom - 1 - top, bottom)
    low, high = bounds.least(top), bounds.greatest(top)
    return compound(FloorDiv, (top, bottom), _floor(low, bottom), _floor(high, bottom))


def _by_expression(top: Dim, bottom: Expr) -> Dim:
    if (exact := exact_div(top, bottom)) is not None:
        return exact
    factor = _common_factor(top, bottom)
    if factor != 1:
        smaller, divisor = exact_div(top, factor), exact_div(bottom, factor)
        assert smaller is not None and divisor is not None
        return floor_div(smaller, divisor)
    if bounds.least(bottom) < 0 or bounds.least(top) < 0:
        return compound(FloorDiv, (top, bottom), -inf, inf)
    if bounds.at_most(top + 1, bottom):
        return 0
    low: float = 1 if bounds.at_most(bottom, top) else 0
    if (largest := bounds.greatest(bottom)) not in (0, inf):
        low = max(low, bounds.least(top) // largest)
    high = _floor(bounds.greatest(top), max(1, int(bounds.least(bottom))))
    return compound(FloorDiv, (top, bottom), low, high)


def _common_factor(*dims: Dim) -> Dim:
    """The greatest single term that divides every one of the dims."""
    terms = [term for dim in dims if isinstance(dim, Expr) for term in dim.terms]
    consts = [dim if isinstance(dim, int) else dim.const for dim in dims]
    shared = () if any(consts) else set.intersection(*[set(factors) for factors, _ in terms])
    return polynomial({tuple(sorted(shared)): gcd(*consts, *[k for _, k in terms])})


def _floor(bound: float, divisor: int) -> float:
    return bound if bound in (inf, -inf) else bound // divisor
