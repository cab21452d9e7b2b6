"""Pointwise arithmetic on single elements, which may be numbers, symbolic sizes or unknown.

This is how the trace follows a model's shape computations without NumPy.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce

from tracer import dims
from tracer.dims import Dim, Expr
from tracer.facts.fact import Element, Limit, Ratio
from tracer.facts.scope import Scope
from tracer.ir.dtypes import FLOATS, INTEGERS, integer_range
from tracer.meanings import floats
from tracer.meanings.rounding import rounded

_COMPARISONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "equal": dims.is_equal,
    "not_equal": lambda a, b: dims.negation(dims.is_equal(a, b)),
    "less": dims.is_less,
    "greater": lambda a, b: dims.is_less(b, a),
    "less_equal": lambda a, b: dims.is_less(a, b + 1),
    "greater_equal": lambda a, b: dims.is_less(b, a + 1),
}


def _xor(first: Dim, second: Dim) -> Dim:
    return dims.select(first, 1 - second, second)


_ON_BOOLS: dict[str, Callable[..., Dim]] = {
    "and": dims.conjunction,
    "or": dims.disjunction,
    "xor": _xor,
    "not": dims.negation,
    "equal": lambda a, b: 1 - _xor(a, b),
}
_SAME_ON_BOOLS = {"min": "and", "mul": "and", "max": "or", "not_equal": "xor"}
_ON_INTEGERS: dict[str, Callable[..., Dim | None]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "floordiv", "mod")},
    **_COMPARISONS,
    **dict.fromkeys(("floor", "ceil", "round", "trunc"), lambda a: a),
    "square": lambda a: a * a,
    "div": dims.trunc_div,
    "rem": lambda a, b: a - b * dims.trunc_div(a, b),
    "min": dims.minimum,
    "max": dims.maximum,
    "abs": dims.absolute,
    "sign": dims.sign,
    "relu": lambda a: dims.maximum(a, 0),
    "clip": dims.clamp,
    "pow": lambda a, b: (
        dims.product([a] * b) if _is_natural_below(b, 9 if type(a) is Expr else 64) else None
    ),
    "bit_and": lambda a, b: _bit_and(a, b) if isinstance(b, int) else _bit_and(b, a),
    "shift_left": lambda a, b: a * 2**b if _is_natural_below(b, 31) else None,
    "shift_right": lambda a, b: a // 2**b if _is_natural_below(b, 31) else None,
}
# Only functions that IEEE 754 rounds correctly, so that every runtime gives the same value.
_ON_FLOATS: dict[str, Callable[..., float]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "mod", "abs")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "trunc", "sqrt")},
    "div": operator.truediv,
    "reciprocal": lambda a: 1 / a,
    "square": lambda a: a * a,
    "round": round,
    "rem": math.fmod,
    "min": min,
    "max": max,
    "relu": lambda a: max(a, 0),
    "clip": lambda a, low, high: min(max(a, low), high),
}
_VARIADIC = ("add", "mul", "min", "max", "and", "or")


def apply(scope: Scope, function: str, operands: Sequence[Element], dtype: str | None) -> Element:
    """Applies a function to one element of each operand. The result is None if it is not known.

    `dtype` is the operands' type; for "where", it is that of the two choices.
    """
    if function == "where":
        return _where(*operands)
    if function in _VARIADIC and len(operands) != 2:
        return reduce(lambda a, b: apply(scope, function, (a, b), dtype), operands)
    if None in operands:
        absorbing = {"and": 0, "or": 1}.get(function)
        return absorbing if absorbing in operands else None
    try:
        if dtype in FLOATS:
            return _on_floats(scope, function, operands, dtype)
        if dtype == "bool":
            on_bools = _ON_BOOLS.get(_SAME_ON_BOOLS.get(function, function.removeprefix("bit_")))
            return on_bools(*operands) if on_bools else None
        if dtype in INTEGERS and all(isinstance(one, int | Expr) for one in operands):
            result = _ON_INTEGERS[function](*operands) if function in _ON_INTEGERS else None
            return None if result is None else _in_integer_type(scope, result, dtype)
    except (ArithmeticError, ValueError):
        pass  # division by zero and the like, where runtimes differ
    return None


def cast(scope: Scope, element: Element, source: str | None, target: str | None) -> Element:
    """Converts one element to another type. The result is None if it is not known."""
    if element is None or source == target:
        return element
    if target == "bool":
        return apply(scope, "not_equal", (element, 0.0 if source in FLOATS else 0), source)
    if target in INTEGERS:
        size = floats.to_size(scope, element, "trunc", source)
        # A float that is out of range has no defined result; an integer wraps.
        fitted = None if size is None else _in_integer_type(scope, size, target)
        return fitted if source not in FLOATS or fitted == size else None
    if isinstance(element, Ratio):
        return floats.converted(element, target)
    if isinstance(element, float):
        return rounded(element, target)
    return floats.from_size(element, target)


def _where(condition: Element, yes: Element, no: Element) -> Element:
    if isinstance(condition, int):
        return yes if condition else no
    if isinstance(condition, Expr) and isinstance(yes, int | Expr) and isinstance(no, int | Expr):
        return dims.select(condition, yes, no)
    return yes if yes == no else None


def _on_floats(scope: Scope, function: str, operands: Sequence[Element], dtype: str) -> Element:
    numbers = [one for one in operands if isinstance(one, int | float)]
    if len(numbers) == len(operands):
        if function in _COMPARISONS:
            first, second = numbers
            order = (first > second) - (first < second)
            return None if math.isnan(first + second) else _COMPARISONS[function](order, 0)
        if function == "floordiv":
            return apply(scope, "floor", [apply(scope, "div", operands, dtype)], dtype)
        if function == "pow" and numbers[1] in (0.5, 1, 2):
            power = math.pow(*numbers)
            return power if rounded(power, dtype) == power else None
        on_floats = _ON_FLOATS.get(function)
        return rounded(on_floats(*numbers), dtype) if on_floats else None
    if function not in _COMPARISONS:
        return floats.combine(scope, function, operands, dtype)
    left, right = map(floats.exact_ratio, operands)
    if left is None or right is None:
        return None
    is_of_sign = right.top == 0 and floats.has_sure_sign(left)
    if not (is_of_sign or scope.rely_on(left.limits + right.limits)):
        return None
    return _COMPARISONS[function](left.top * right.bottom, right.top * left.bottom)


def _in_integer_type(scope: Scope, size: Dim, dtype: str) -> Dim | None:
    """An integer as `dtype` holds it. A number wraps; a formula that may overflow is None."""
    low, high = integer_range(dtype)
    if isinstance(size, int):
        return (size - low) % (high - low + 1) + low
    # A narrow or unsigned type would overflow at ordinary sizes, so the formula is dropped.
    if high < 2**31 - 1 and dims.greatest(size) > high:
        return None
    limits = [Limit(size, high)]
    if dims.least(size) < low:
        if low > -(2**31):
            return None
        limits.append(Limit(-size, -low))
    return size if scope.rely_on(limits) else None


def _bit_and(size: Dim, mask: Dim) -> Dim | None:
    """size & mask. A symbolic size needs a mask of the form -2**k or 2**k - 1."""
    if not isinstance(mask, int):
        return None
    if isinstance(size, int):
        return size & mask
    if mask < 0:
        return size // -mask * -mask if (-mask).bit_count() == 1 else None
    return size % (mask + 1) if (mask + 1).bit_count() == 1 else None


def _is_natural_below(exponent: Dim, limit: int) -> bool:
    return isinstance(exponent, int) and 0 <= exponent < limit
