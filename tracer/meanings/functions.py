"""The shared vocabulary of pointwise functions, defined by their NumPy forms.

Each takes its operands and then its `params`. A name that is not here is still a valid pointwise
function: it has a shape, and no values.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from tracer.meanings.kernels.bits import BIT_FUNCTIONS
from tracer.meanings.meaning import Array

# atanh(erf(x)) / x as a polynomial in x*x, fitted up to 4. The relative error of erf is under 1e-7.
_ERF_TERMS = (
    *(1.41902011e-07, -5.66916201e-06, 8.76406015e-05, -0.000619791246),
    *(-0.000191825348, 0.102769054, 1.12837927),
)


def _atanh_erf(x: Array) -> Any:
    squares = np.minimum(x * x, 16)
    return x * reduce(lambda total, term: total * squares + term, _ERF_TERMS)


def _erf(x: Array) -> Any:
    return np.tanh(_atanh_erf(x))


def _power(x: Array, exponent: Array) -> Any:
    if exponent.size == 1 and exponent.item() in (2, 3):  # many times faster than `power`
        return (x * x if exponent.item() == 2 else x * x * x) * np.ones(exponent.shape, x.dtype)
    return np.power(x, exponent)


def _variadic(function: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    return lambda *operands: reduce(function, operands)


def _zero_checked(function: Callable[[Array, Array], Any]) -> Callable[[Array, Array], Any]:
    """Makes integer division by 0 an error: runtimes refuse it, or disagree on the result."""

    def divided(a: Array, b: Array) -> Any:
        if a.dtype.kind in "iu" and a.size and not b.all():
            raise ZeroDivisionError
        return function(a, b)

    return divided


def _div(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _softplus(x: Array) -> Any:
    return np.logaddexp(x, 0)


def _elu(x: Array, alpha: float = 1.0) -> Any:
    return np.where(x > 0, x, alpha * np.expm1(x))


def _lgamma(x: float) -> float:
    return math.inf if x <= 0 and x % 1 == 0 else math.lgamma(x)


def _erfinv(x: float) -> float:
    from statistics import NormalDist

    if -1 < x < 1:
        return math.copysign(NormalDist().inv_cdf((1 - abs(x)) / 2) / math.sqrt(2), x)
    return x * math.inf if abs(x) == 1 else math.nan


_SAME_NAME = (
    "abs sign floor ceil trunc sqrt cbrt square exp exp2 expm1 log log2 log10 log1p sin cos tan "
    "sinh cosh tanh equal not_equal less less_equal greater greater_equal isnan isinf isfinite "
    "where real imag conj hypot copysign heaviside logaddexp logaddexp2 nextafter gcd lcm fmax "
    "fmin sinc i0 signbit isposinf isneginf deg2rad rad2deg angle"
)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    **{f"a{name}h": getattr(np, f"arc{name}h") for name in ("sin", "cos", "tan")},
    **{name: _variadic(getattr(np, f"logical_{name}")) for name in ("and", "or", "xor")},
    **{f"bit_{name}": getattr(np, f"bitwise_{name}") for name in ("and", "or", "xor")},
    **BIT_FUNCTIONS,
    "not": np.logical_not,
    "bit_not": np.invert,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "add": _variadic(np.add),
    "mul": _variadic(np.multiply),
    "min": _variadic(np.minimum),
    "max": _variadic(np.maximum),
    "mean": lambda *operands: sum(operands) / len(operands),
    "sub": np.subtract,
    "div": _zero_checked(_div),  # integers round toward zero
    "div_no_nan": lambda a, b: np.where(b == 0, 0, a / np.where(b == 0, 1, b)),
    "mul_no_nan": lambda a, b: np.where(b == 0, 0, a) * b,
    "xdivy": lambda a, b: np.where(a == 0, 0, a / b),
    "xlogy": lambda a, b: np.where(a == 0, 0, a * np.log(b)),
    "xlog1py": lambda a, b: np.where(a == 0, 0, a * np.log1p(b)),
    "lgamma": np.vectorize(_lgamma, otypes="d"),
    "isclose": np.isclose,
    "nan_to_num": lambda x, nan, high, low: np.nan_to_num(x, True, nan, high, low),
    "floordiv": _zero_checked(lambda a, b: np.floor(a / b) if a.dtype.kind == "f" else a // b),
    "floordiv_unrounded": np.floor_divide,  # in float32, 1.5 / 0.3 rounds up to 5, but this gives 4
    "mod": _zero_checked(np.mod),  # with the divisor's sign
    "rem": _zero_checked(np.fmod),  # with the dividend's sign
    "pow": _power,
    # exp(b * log(a)), where the logarithm is NaN from 0 down, and exp makes that its largest value.
    "pow_by_log": lambda a, b: np.where(a > 0, abs(a) ** b, 2.4061436e38),
    "complex": lambda real, imag: real + 1j * imag,
    "neg": np.negative,
    "round": np.rint,  # half to even
    "round_away": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "round_to": lambda x, decimals: np.rint(x * 10.0**decimals) / 10.0**decimals,
    "reciprocal": lambda x: 1 / x,
    "reciprocal_no_nan": lambda x: np.where(x == 0, 0, 1 / x),
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "squared_difference": lambda a, b: (a - b) ** 2,
    "erf": _erf,
    "erfinv": np.vectorize(_erfinv, otypes="d"),
    "erfc": lambda x: 2 / (1 + np.exp(2 * _atanh_erf(x))),
    "clip": lambda x, low, high: np.minimum(np.maximum(x, low), high),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "leaky_relu": lambda x, alpha: np.where(x >= 0, x, x * alpha),
    "general_relu": lambda x, slope, high, threshold: np.where(
        x > threshold, np.minimum(x, np.inf if high is None else high), slope * (x - threshold)
    ),
    "prelu": lambda x, slope: np.where(x >= 0, x, x * slope),
    "thresholded_relu": lambda x, alpha: np.where(x > alpha, x, 0),
    "relu_from": lambda x, alpha: np.where(x >= alpha, x, 0),
    "shrink": lambda x, bias, limit: np.where(abs(x) > limit, x - np.sign(x) * bias, 0),
    "isinf_signed": lambda x, negative, positive: np.isinf(x) & np.where(x < 0, negative, positive),
    "sigmoid": _sigmoid,
    "log_sigmoid": lambda x: -_softplus(-x),
    "hard_sigmoid": lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "swish": lambda x, beta=1.0: x * _sigmoid(beta * x),
    "mish": lambda x: x * np.tanh(_softplus(x)),
    "softplus": _softplus,
    "squareplus": lambda x, b=4.0: (x + np.sqrt(x * x + b)) / 2,
    "sparse_plus": lambda x: np.where(x < 1, np.maximum(x + 1, 0) ** 2 / 4, x),
    "sparse_sigmoid": lambda x: np.clip((x + 1) / 2, 0, 1),
    "hard_shrink": lambda x, limit=0.5: np.where(abs(x) > limit, x, 0),
    "soft_shrink": lambda x, limit=0.5: x - np.clip(x, -limit, limit),
    "tanh_shrink": lambda x: x - np.tanh(x),
    "affine": lambda x, alpha, beta: alpha * x + beta,
    "scaled_tanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "elu": _elu,
    "celu": lambda x, alpha=1.0: alpha * _elu(x / alpha),
    "selu": lambda x, alpha=1.6732632423543772, gamma=1.0507009873554805: gamma * _elu(x, alpha),
    "gelu": lambda x: x / 2 * (1 + _erf(x / math.sqrt(2))),
    "gelu_tanh": lambda x: (
        x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    ),
}
