"""Follows symbolic sizes through float arithmetic, such as floor(H * 0.5).

A size that is held in a float is a Ratio. It carries limits: the sizes up to which float rounding
cannot change the result. Float32 holds every integer up to 2**24, times any power of two. A size
becomes unknown in a narrower float, or if a size of 65,536 would break a limit.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from msgspec.structs import replace

from tracer import dims
from tracer.dims import Dim, Expr
from tracer.dims.expr import all_terms
from tracer.facts.fact import Element, Limit, Ratio
from tracer.facts.scope import Scope
from tracer.meanings.rounding import PRECISION, ROUNDINGS, largest_agreeing_size, rounded

_USUAL_SIZE = 65_536
_LARGEST_MULTIPLIER = (
    2**24 // _USUAL_SIZE
)  # a usual size times a multiplier up to this is exact in float32
_LARGEST_DENOMINATOR = 1000
_MOST_TWOS = 2**64  # stays well inside the range of the exponent
_MOST_LIMITS = 16  # limits on one Ratio; more are handed to the scope


def from_size(size: Dim, dtype: str | None) -> Element:
    """Converts an integer size to a float type."""
    if isinstance(size, int):
        return rounded(size, dtype)
    return converted(Ratio(size, 1), dtype)


def converted(number: Ratio, dtype: str | None) -> Ratio | None:
    """The same number in another float type, or None if that may round it."""
    if not number.exact or dtype not in PRECISION:
        return None
    return replace(number, limits=(*number.limits, *_exactness_limits(number.top, dtype)))


def to_size(scope: Scope, element: Element, rounding: str, dtype: str | None) -> Dim | None:
    """The integer that "floor", "ceil", "trunc" or "round" makes of a float of type `dtype`."""
    if isinstance(element, float):
        return ROUNDINGS[rounding](element) if math.isfinite(element) else None
    if not isinstance(element, Ratio):
        return element
    whole = _to_integer(element, rounding, dtype) if dtype in PRECISION else None
    return whole.top if whole and scope.rely_on(whole.limits) else None


def scaled(scope: Scope, size: Dim, scale: Element, dtype: str = "float32") -> Dim | None:
    """floor(size * scale), with the product rounded to `dtype` first: 10 by 0.7 gives 7."""
    factor = from_size(size, dtype)
    if isinstance(factor, float) and isinstance(scale, int | float):
        return to_size(scope, rounded(factor * scale, dtype), "floor", dtype)
    return to_size(scope, combine(scope, "mul", [factor, scale], dtype), "floor", dtype)


def combine(scope: Scope, function: str, operands: Sequence[Element], dtype: str | None) -> Element:
    """Applies a pointwise function to floats, of which at least one is symbolic."""
    if dtype not in PRECISION or not (result := _combined(function, operands, dtype)):
        return None
    carried = [limit for one in operands if isinstance(one, Ratio) for limit in one.limits]
    limits = tuple(dict.fromkeys([*carried, *result.limits]))
    if isinstance(result.top, int) and result.bottom == 1:
        return float(result.top) if scope.rely_on(limits) else None
    if len(limits) > _MOST_LIMITS:
        return replace(result, limits=()) if scope.rely_on(limits) else None
    return replace(result, limits=limits)


def exact_ratio(element: Element) -> Ratio | None:
    """The element as an exact Ratio, or None if it is unknown or was rounded."""
    if isinstance(element, Ratio):
        return element if element.exact else None
    if isinstance(element, int | Expr):
        return Ratio(element, 1)
    if element is None or not math.isfinite(element):
        return None
    top, bottom = element.as_integer_ratio()
    return Ratio(top, bottom) if bottom == 1 or abs(top) <= _LARGEST_MULTIPLIER else None


def has_sure_sign(number: Ratio) -> bool:
    """Whether the sign is right even past the limits.

    It is if each limit is on the number itself, up to a constant factor: rounding keeps a sign.
    """
    return all(isinstance(dims.exact_div(number.top, size), int) for size, _ in number.limits)


def within(size: Dim, most: int) -> tuple[Limit, ...]:
    """The limits that keep a size between -most and most."""
    below = (Limit(-size, most),) if dims.least(size) < -most else ()
    return Limit(size, most), *below


def _combined(function: str, operands: Sequence[Element], dtype: str) -> Ratio | None:
    """`combine` on Ratios, without the limits that the operands already carry."""
    if function in ROUNDINGS:
        return _to_integer(operands[0], function, dtype) if isinstance(operands[0], Ratio) else None
    ratios = [exact_ratio(one) for one in operands]
    if function == "mul" and None in ratios:
        return _times_near_fraction(operands, dtype)
    match function, ratios:
        case "neg", [Ratio(top, bottom)]:
            return Ratio(-top, bottom)
        case "mul", [Ratio(a, b), Ratio(c, d)]:
            return _reduced_ratio(a * c, b * d, dtype)
        case "div" | "floordiv", [Ratio(a, b), Ratio(c, d)] if dims.least(c) >= 1:
            quotient = _reduced_ratio(a * d, b * c, dtype)
            return (
                quotient
                if function == "div"
                else quotient and _to_integer(quotient, "floor", dtype)
            )
        case "mod", [Ratio(a, b), Ratio(c, d)] if dims.least(c) >= 1:
            return _reduced_ratio(a * d % (c * b), b * d, dtype)
        case "add" | "sub" | "min" | "max", [Ratio(a, b), Ratio(c, d)]:
            left, right = a * d, c * b * (-1 if function == "sub" else 1)
            pick = {"min": dims.minimum, "max": dims.maximum}.get(function)
            return _reduced_ratio(pick(left, right) if pick else left + right, b * d, dtype)
    return None


def _reduced_ratio(top: Dim, bottom: Dim, dtype: str) -> Ratio | None:
    """top / bottom in lowest terms. It is exact only if `bottom` is a power of two."""
    common = math.gcd(*[k for side in (top, bottom) for _, k in all_terms(side)])
    top, bottom = top // common, bottom // common
    if (whole := dims.exact_div(top, bottom)) is not None:
        top, bottom = whole, 1
    if not isinstance(bottom, int) or bottom.bit_count() > 1:
        return Ratio(top, bottom, False)
    limits = _exactness_limits(top, dtype)
    return (
        Ratio(top, bottom, True, limits)
        if _allow_usual_sizes(limits) and bottom < _MOST_TWOS
        else None
    )


def _exactness_limits(top: Dim, dtype: str) -> tuple[Limit, ...]:
    """The limits within which `dtype` holds an integer exactly. Factors of two need no bits."""
    twos = math.gcd(_MOST_TWOS, *[k for _, k in all_terms(top)])
    return within(top // twos, 2 ** PRECISION[dtype])


def _to_integer(number: Ratio, rounding: str, dtype: str) -> Ratio | None:
    """Rounds a symbolic float to an integer, with the limits within which that is exact."""
    top, bottom = number.top, number.bottom
    limits: tuple[Limit, ...] = ()
    if number.factor is not None and isinstance(bottom, int):
        times = round(number.factor * bottom)
        limits = (
            Limit(
                top // times, largest_agreeing_size(number.factor, times, bottom, rounding, dtype)
            ),
        )
    elif not number.exact:
        # A float quotient is off by less than top/bottom / 2**precision. A true quotient that is
        # not an integer is at least 1/bottom from one, so a small `top` cannot round across it.
        # "round" turns at halves, which may be twice as close.
        limits = within(top, 2 ** (PRECISION[dtype] - (rounding == "round")))
    if not _allow_usual_sizes(limits):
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


def _times_near_fraction(operands: Sequence[Element], dtype: str) -> Ratio | None:
    """A size times a float such as 0.7, read as the fraction (7/10) that the float is close to."""
    from fractions import Fraction

    match sorted(operands, key=lambda one: isinstance(one, float)):
        case [Ratio(top, 1, True), float(scale)] if 0 < scale < math.inf and dims.least(top) >= 0:
            meant = Fraction(scale).limit_denominator(_LARGEST_DENOMINATOR)
            if abs(Fraction(scale) - meant) * 2 ** PRECISION[dtype] <= meant:
                return Ratio(top * meant.numerator, meant.denominator, False, factor=scale)
    return None


def _allow_usual_sizes(limits: Sequence[Limit]) -> bool:
    """Whether the limits let each symbol reach _USUAL_SIZE while the others are smallest."""
    for size, most in limits:
        symbols = list(dims.symbols(size))
        lows = {str(one): int(max(one.low, 1)) for one in symbols}
        for sizes in [lows | {one: int(min(one.high, _USUAL_SIZE))} for one in symbols] or [{}]:
            if dims.greatest(dims.substitute(size, sizes)) > most:
                return False
    return True
