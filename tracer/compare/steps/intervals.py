"""Interval arithmetic: the bounds of a pointwise function's result, from those of its operands."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import inf, isnan
from typing import Any, NamedTuple

import numpy as np

from tracer.dims.bounds import product_range
from tracer.meanings.functions import FUNCTIONS


class Bound(NamedTuple):
    """An interval that holds all values of a tensor.

    An infinite end means that there is no limit.
    """

    low: float
    high: float

    @property
    def size(self) -> float:
        """The largest magnitude in the interval."""
        return max(-self.low, self.high)

    @property
    def least(self) -> float:
        """The least magnitude in the interval."""
        return max(self.low, -self.high, 0)

    def holds(self, value: float) -> bool:
        return self.low <= value <= self.high

    def clipped(self, low: float, high: float) -> Bound:
        return Bound(min(max(self.low, low), high), min(max(self.high, low), high))


UNBOUNDED = Bound(-inf, inf)

# Functions that are monotone in all operands alike, so their extremes are at the intervals' ends.
MONOTONE = frozenset(
    {"add", "neg", "min", "max", "mean", "clip", "relu", "relu6", "floor", "ceil", "trunc", "round"}
    | {"round_away", "sign", "sigmoid", "hard_sigmoid", "log_sigmoid", "tanh", "erf", "atan"}
    | {"exp", "exp2", "expm1", "sinh", "softplus", "elu", "selu", "affine", "scaled_tanh"}
)
_ON_POSITIVES = frozenset({"sqrt", "rsqrt", "log", "log2", "log10"})
_GATED = frozenset({"gelu", "gelu_tanh", "swish", "hard_swish", "mish"})  # x times 0 to 1
_WITHIN_ONE = frozenset({"sin", "cos", "softsign"})


def hull(bounds: Sequence[Bound]) -> Bound:
    return Bound(min(one.low for one in bounds), max(one.high for one in bounds))


def product(*bounds: Bound) -> Bound:
    return Bound(*product_range(*bounds))


def pointwise(function: str, given: Sequence[Bound], params: Sequence[Any] = ()) -> Bound | None:
    """The bounds of a pointwise function's result. None if there is no rule for the function."""
    first, last = given[0], given[-1]
    if function in _ON_POSITIVES:
        return _at_ends(function, [first.clipped(0, inf)], params)
    if function in MONOTONE:
        return _at_ends(function, given, params)
    if function in _GATED:
        return Bound(min(first.low, 0), max(first.high, 0))
    if function in _WITHIN_ONE:
        return Bound(-1, 1)
    match function:
        case "sub":
            return Bound(first.low - last.high, first.high - last.low)
        case "mul":
            return reduce(product, given)
        case "abs":
            return Bound(first.least, first.size)
        case "square":
            return _power(first, 2)
        case "squared_difference":
            return _power(Bound(first.low - last.high, first.high - last.low), 2)
        case "pow" if last.low == last.high:
            return _power(first, last.low)
        case "reciprocal":
            return _power(first, -1)
        case "div":
            return (inverse := _power(last, -1)) and product(first, inverse)
        case "floordiv":
            return (exact := pointwise("div", given)) and pointwise("floor", [exact])
        case "mod" | "rem":
            is_positive = last.low > 0 and (function == "mod" or first.low >= 0)
            return Bound(0 if is_positive else -last.size, last.size)
        case "where":
            return hull(given[1:])
        case "leaky_relu" | "prelu":
            slope = Bound(params[0], params[0]) if params else last
            return hull([first.clipped(0, inf), product(first.clipped(-inf, 0), slope)])
    return None


def _at_ends(function: str, given: Sequence[Bound], params: Sequence[Any]) -> Bound | None:
    with np.errstate(all="ignore"):
        ends = FUNCTIONS[function](*[np.array(one, float) for one in given], *params).tolist()
    return None if any(map(isnan, ends)) else Bound(min(ends), max(ends))


def _power(base: Bound, exponent: float) -> Bound | None:
    if exponent % 1:
        base = base.clipped(0, inf)
    elif exponent % 2 == 0:
        base = Bound(base.least, base.size)
    if exponent < 0 and base.low <= 0 <= base.high:
        return None
    with np.errstate(all="ignore"):
        return Bound(*sorted((np.array(base, float) ** exponent).tolist()))
