"""Float rounding without NumPy, and the sizes for which it cannot change a scaled size."""

from __future__ import annotations

import math
import struct
from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache
from typing import Any

PRECISION = {"float32": 24, "float64": 53}  # bits of significand
ROUNDINGS: dict[str, Callable[[Any], int]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "round": round,  # half to even
}


def rounded(number: float, dtype: str | None) -> float | None:
    """The nearest value of a float type."""
    code = {"float16": "<e", "float32": "<f", "float64": "<d"}.get(dtype or "")
    if code is None:
        return number if number in (0, math.inf, -math.inf) and dtype == "bfloat16" else None
    try:
        nearest: float = struct.unpack(code, struct.pack(code, number))[0]
    except OverflowError:
        return math.copysign(math.inf, number)
    return nearest


@lru_cache(maxsize=256)
def largest_agreeing_size(factor: float, top: int, bottom: int, rounding: str, dtype: str) -> int:
    """The greatest size up to which size*factor in `dtype` and size*top/bottom round alike.

    Trying every size would be too slow. Take the sizes with one remainder modulo `bottom` whose
    products lie between two powers of two. For all of them the fraction is equally far from an
    integer, the floats are evenly spaced, and the product drifts from the fraction in one
    direction. So if the first size agrees, those that disagree are at the end, and bisection finds
    them.
    """
    from fractions import Fraction

    to_integer = ROUNDINGS[rounding]
    # Past this size, the float type no longer holds every integer.
    end = int((1 << PRECISION[dtype]) / Fraction(max(factor, 1))) + 1
    period = 2 * bottom if rounding == "round" else bottom

    def differs(size: int) -> bool:
        product = rounded(size * factor, dtype)
        return product == math.inf or to_integer(product) != to_integer(
            Fraction(size * top, bottom)
        )

    start, power = 1, Fraction(2) ** math.frexp(factor)[1]
    while start < end:
        stop = math.ceil(power / Fraction(factor))
        for first in range(start, min(start + period, stop)):
            sizes = range(first, min(stop, end), period)
            if sizes and differs(first):
                end = first
            elif sizes and differs(sizes[-1]):
                end = sizes[bisect_left(sizes, True, key=differs)]
        start, power = stop, 2 * power
    return end - 1
