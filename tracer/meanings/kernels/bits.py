"""Pointwise functions that depend on how a type is laid out in bits."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tracer.meanings.meaning import Array


def total_order(x: Array) -> Array:
    """Maps floats to integers in IEEE 754's total order: -NaN < -inf < -0 < 0 < inf < NaN."""
    if x.dtype.kind != "f":
        return x
    bits = x.view(f"i{x.itemsize}")
    return np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _in_total_order(compare: np.ufunc) -> Callable[[Array, Array], Any]:
    return lambda a, b: compare(total_order(a), total_order(b))


def _shift_right(kind: str) -> Callable[[Array, Array], Any]:
    """A right shift that reads the bits as a signed ("i") or an unsigned ("u") integer."""
    return lambda x, by: x.astype(f"{kind}{x.itemsize}") >> by.astype(f"{kind}{x.itemsize}")


def _saturating(function: np.ufunc) -> Callable[[Array, Array], Any]:
    def made(a: Array, b: Array) -> Any:
        limits = np.iinfo(a.dtype)
        return np.clip(function(a.astype(np.int64), b), limits.min, limits.max)

    return made


def _count_set_bits(x: Array) -> Any:
    return sum([x >> place & 1 for place in range(8 * x.itemsize)])


def _leading_zeros(x: Array) -> Any:
    return sum([x >> place == 0 for place in range(8 * x.itemsize)])


def _reduce_precision(x: Array, exponent_bits: int, mantissa_bits: int) -> Any:
    """Rounds to the nearest number of a float type with these widths and no subnormals."""
    fraction, exponent = np.frexp(x.astype(float))
    steps = 2.0 ** (min(mantissa_bits, 52) + 1)
    near = np.ldexp(np.rint(fraction * steps) / steps, exponent)
    if exponent_bits >= np.finfo(x.dtype).nexp:
        return near
    most = 2.0 ** (2 ** (exponent_bits - 1))
    return near * np.where(abs(near) >= most, np.inf, abs(near) >= 4 / most)


_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")

BIT_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f"{name}_total_order": _in_total_order(getattr(np, name)) for name in _COMPARISONS},
    "popcnt": _count_set_bits,
    "count_leading_zeros": _leading_zeros,
    "reduce_precision": _reduce_precision,
    "shift_right_logical": _shift_right("u"),
    "shift_right_arithmetic": _shift_right("i"),
    "add_saturating": _saturating(np.add),
    "sub_saturating": _saturating(np.subtract),
    "mul_saturating": _saturating(np.multiply),
}
