"""Sizes that pass through floats. Each result has the limits within which no rounding changes it.

Float32 holds every integer up to 2**24, times any power of two. Sizes are not followed through
narrower floats, nor through a step whose limit a size of 65,536 would pass.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from tracer import dims
from tracer.dims import Dim, Expr
from tracer.dims.expr import all_terms
from tracer.facts.fact import Element, Limit, Ratio
from tracer.facts.scope import Scope
from tracer.meanings.rounding import PRECISION, ROUNDINGS, last_agreeing, rounded

_USUAL_SIZE = 65_536
_SMALL = 2**24 // _USUAL_SIZE  # a usual size times a multiplier up to this is exact in float32
_LARGEST_DENOMINATOR = 1000
_MOST_TWOS = 2**64  # keeps clear of the ends of the exponent's range
_MOST_CARRIED = 16  # limits


def from_size(size: Dim, dtype: str | None) -> Element:
    if isinstance(size, int):
        return rounded(size, dtype)
    return converted(Ratio(size, 1), dtype)


def converted(number: Ratio, dtype: str | None) -> Ratio | None:
    """The same number in another float type."""
    if not number.exact or dtype not in PRECISION:
        return None
    return replace(number, limits=(*number.limits, *_held_exactly(number.top, dtype)))


def to_size(scope: Scope, element: Element, rounding: str, dtype: str | None) -> Dim | None:
    """The integer that "floor", "ceil", "trunc" or "round" makes of a float of type `dtype`."""
    if isinstance(element, float):
        return ROUNDINGS[rounding](element) if math.isfinite(element) else None
    if not isinstance(element, Ratio):
        return element
    whole = _whole(element, rounding, dtype) if dtype in PRECISION else None
    return whole.top if whole and scope.rely_on(whole.limits) else None


def scaled(scope: Scope, size: Dim, scale: Element, dtype: str = "float32") -> Dim | None:
    """floor(size * scale), with the product rounded to `dtype` first: 10 by 0.7 gives 7."""
    factor = from_size(size, dtype)
    if isinstance(factor, float) and isinstance(scale, int | float):
        return to_size(scope, rounded(factor * scale, dtype), "floor", dtype)
    return to_size(scope, combine(scope, "mul", [factor, scale], dtype), "floor", dtype)


def combine(scope: Scope, function: str, operands: Sequence[Element], dtype: str | None) -> Element:
    """A pointwise function on floats of which at least one is symbolic."""
    if dtype not in PRECISION or not (result := _combined(function, operands, dtype)):
        return None
    carried = [limit for one in operands if isinstance(one, Ratio) for limit in one.limits]
    limits = tuple(dict.fromkeys([*carried, *result.limits]))
    if isinstance(result.top, int) and result.bottom == 1:
        return float(result.top) if scope.rely_on(limits) else None
    if len(limits) > _MOST_CARRIED:
        return replace(result, limits=()) if scope.rely_on(limits) else None
    return replace(result, limits=limits)


def exact_ratio(element: Element) -> Ratio | None:
    """The element as a ratio that arithmetic can go on with."""
    if isinstance(element, Ratio):
        return element if element.exact else None
    if isinstance(element, int | Expr):
        return Ratio(element, 1)
    if element is None or not math.isfinite(element):
        return None
    top, bottom = element.as_integer_ratio()
    return Ratio(top, bottom) if bottom == 1 or abs(top) <= _SMALL else None


def has_sure_sign(number: Ratio) -> bool:
    """Whether the sign is right past the limits too, since only the number itself is rounded."""
    return all(isinstance(dims.exact_div(number.top, size), int) for size, _ in number.limits)


def within(size: Dim, most: int) -> tuple[Limit, ...]:
    """The limits that keep a size of either sign within `most` of 0."""
    below = (Limit(-size, most),) if dims.least(size) < -most else ()
    return Limit(size, most), *below


def _combined(function: str, operands: Sequence[Element], dtype: str) -> Ratio | None:
    if function in ROUNDINGS:
        return _whole(operands[0], function, dtype) if isinstance(operands[0], Ratio) else None
    ratios = [exact_ratio(one) for one in operands]
    if function == "mul" and None in ratios:
        return _nearly(operands, dtype)
    match function, ratios:
        case "neg", [Ratio(top, bottom)]:
            return Ratio(-top, bottom)
        case "mul", [Ratio(a, b), Ratio(c, d)]:
            return _ratio(a * c, b * d, dtype)
        case "div" | "floordiv", [Ratio(a, b), Ratio(c, d)] if dims.least(c) >= 1:
            quotient = _ratio(a * d, b * c, dtype)
            return quotient if function == "div" else quotient and _whole(quotient, "floor", dtype)
        case "mod", [Ratio(a, b), Ratio(c, d)] if dims.least(c) >= 1:
            return _ratio(a * d % (c * b), b * d, dtype)
        case "add" | "sub" | "min" | "max", [Ratio(a, b), Ratio(c, d)]:
            left, right = a * d, c * b * (-1 if function == "sub" else 1)
            pick = {"min": dims.minimum, "max": dims.maximum}.get(function)
            return _ratio(pick(left, right) if pick else left + right, b * d, dtype)
    return None


def _ratio(top: Dim, bottom: Dim, dtype: str) -> Ratio | None:
    common = math.gcd(*[k for side in (top, bottom) for _, k in all_terms(side)])
    top, bottom = top // common, bottom // common
    if (whole := dims.exact_div(top, bottom)) is not None:
        top, bottom = whole, 1
    if not isinstance(bottom, int) or bottom.bit_count() > 1:
        return Ratio(top, bottom, False)
    limits = _held_exactly(top, dtype)
    return Ratio(top, bottom, True, limits) if _are_wide(limits) and bottom < _MOST_TWOS else None


def _held_exactly(top: Dim, dtype: str) -> tuple[Limit, ...]:
    """Factors of two cost a float no precision."""
    twos = math.gcd(_MOST_TWOS, *[k for _, k in all_terms(top)])
    return within(top // twos, 2 ** PRECISION[dtype])


def _whole(number: Ratio, rounding: str, dtype: str) -> Ratio | None:
    """The float rounded to an integer."""
    top, bottom = number.top, number.bottom
    limits: tuple[Limit, ...] = ()
    if number.factor is not None and isinstance(bottom, int):
        times = round(number.factor * bottom)
        limits = (
            Limit(top // times, last_agreeing(number.factor, times, bottom, rounding, dtype)),
        )
    elif not number.exact:
        # A quotient is off by less than top/bottom / 2**precision. If it is no integer it is at
        # least 1/bottom from one, and if it is no half, at least half of that from one.
        limits = within(top, 2 ** (PRECISION[dtype] - (rounding == "round")))
    if not _are_wide(limits):
        return None
    if rounding == "round":
        halves = 2 * top + bottom
        size = halves // (2 * bottom) - dims.is_equal(halves % (4 * bottom), 2 * bottom)
    elif rounding == "ceil":
        size = dims.ceil_div(top, bottom)
    elif rounding == "floor" or dims.least(top) >= 0:
        size = top // bottom
    else:
        size = dims.trunc_div(top, bottom)
    return Ratio(size, 1, True, (*number.limits, *limits))


def _nearly(operands: Sequence[Element], dtype: str) -> Ratio | None:
    """A size times a float such as 0.7, which is only near the fraction that was meant."""
    from fractions import Fraction

    match sorted(operands, key=lambda one: isinstance(one, float)):
        case [Ratio(top, 1, True), float(scale)] if 0 < scale < math.inf and dims.least(top) >= 0:
            meant = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
            if abs(Fraction(scale) - meant) * 2 ** PRECISION[dtype] <= meant:
                return Ratio(top * meant.numerator, meant.denominator, False, factor=scale)
    return None


def _are_wide(limits: Sequence[Limit]) -> bool:
    """Whether each symbol may have any usual size, while the others have their least."""
    for size, most in limits:
        symbols = list(dims.symbols(size))
        lows = {str(one): int(max(one.low, 1)) for one in symbols}
        for sizes in [lows | {one: int(min(one.high, _USUAL_SIZE))} for one in symbols] or [{}]:
            if dims.greatest(dims.substitute(size, sizes)) > most:
                return False
    return True
