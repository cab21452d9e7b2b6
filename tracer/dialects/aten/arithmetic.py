"""Pointwise arithmetic, comparisons and logic."""

from __future__ import annotations

import math

from tracer.dialects.aten.promotion import (
    COMPLEX,
    FLOAT,
    apply,
    category,
    complex_of,
    floating,
    real_of,
    result_type,
    scaled,
    tensor,
    where,
)
from tracer.dialects.aten.slicing import nonzero_by_axis
from tracer.dialects.aten.table import Operand, Scalar, cast, rule
from tracer.dialects.idioms.arithmetic import made_finite
from tracer.dialects.lowering import Lowering
from tracer.dims import Expr
from tracer.ir.dtypes import FLOATS
from tracer.meanings.elementwise import Pointwise
from tracer.steps.record import Ref


def _table(entries: str) -> dict[str, str]:
    """Parses entries `op=function`, or just `op` if the function has the same name."""
    return {one.partition("=")[0]: one.rpartition("=")[2] for one in entries.split()}


_SAME_TYPE = _table("neg negative=neg sign sgn=sign floor ceil trunc fix=trunc bitwise_not=bit_not")
_SAME_TYPE |= _table("conj _conj=conj conj_physical=conj _conj_physical=conj")
_PREDICATES = _table("isnan isinf isfinite isneginf isposinf isreal signbit")
_TO_REAL = _table("abs absolute=abs real imag angle")
_TO_FLOAT = _table(
    "sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh asin "
    "acos atan asinh acosh atanh arcsin=asin arccos=acos arctan=atan arcsinh=asinh arccosh=acosh "
    "arctanh=atanh erf erfc erfinv sigmoid lgamma digamma i0 sinc special_expit=sigmoid "
    "special_erf=erf special_erfc=erfc special_erfinv=erfinv special_expm1=expm1 special_exp2=exp2 "
    "special_log1p=log1p special_gammaln=lgamma special_digamma=digamma special_psi=digamma "
    "special_i0=i0 special_sinc=sinc special_i0e=i0e special_i1=i1 special_i1e=i1e "
    "special_erfcx=erfcx special_ndtr=ndtr special_ndtri=ndtri special_log_ndtr=log_ndtr "
    "special_entr=entr special_bessel_j0 special_bessel_j1 special_bessel_y0 special_bessel_y1 "
    "special_modified_bessel_i0=i0 special_modified_bessel_i1=i1 special_modified_bessel_k0 "
    "special_modified_bessel_k1"
)
_BINARY = _table(
    "mul multiply=mul remainder=mod fmod=rem maximum=max minimum=min fmax "
    "fmin gcd lcm nextafter hypot logaddexp logaddexp2 igamma igammac "
    "bitwise_and=bit_and bitwise_or=bit_or bitwise_xor=bit_xor __and__=bit_and __or__=bit_or "
    "__xor__=bit_xor bitwise_left_shift=shift_left bitwise_right_shift=shift_right "
    "__lshift__=shift_left __rshift__=shift_right eq=equal ne=not_equal lt=less le=less_equal "
    "gt=greater ge=greater_equal not_equal less less_equal greater greater_equal"
)
_BINARY_TO_FLOAT = _table(
    "true_divide=div atan2 arctan2=atan2 copysign xlogy special_xlogy=xlogy "
    "special_xlog1py=xlog1py special_zeta=zeta"
)


@rule(" ".join(_SAME_TYPE))
def same_type_unary(op: Lowering, x: Ref) -> Ref:
    function = _SAME_TYPE[op.name]
    if function == "sign" and x.fact.dtype in FLOATS:  # PyTorch's sign of NaN is 0
        x = made_finite(op, x, 0.0, None, None)
    return apply(op, "not" if (function, x.fact.dtype) == ("bit_not", "bool") else function, x)


@rule(" ".join(_PREDICATES))
def predicate(op: Lowering, x: Ref) -> Ref:
    return op.emit(Pointwise(_PREDICATES[op.name], dtype="bool"), x)


@rule(" ".join(_TO_REAL))
def to_real(op: Lowering, x: Ref) -> Ref:
    dtype = floating(x.fact.dtype) if op.name == "angle" else x.fact.dtype
    real = real_of(dtype)
    return op.emit(Pointwise(_TO_REAL[op.name], dtype=None if real == x.fact.dtype else real), x)


@rule(" ".join(_TO_FLOAT))
def to_float(op: Lowering, x: Ref) -> Ref:
    return apply(op, _TO_FLOAT[op.name], x, dtype=floating(x.fact.dtype))


@rule(" ".join(_BINARY))
def binary(op: Lowering, x: Operand, other: Operand) -> Ref:
    function, dtype = _BINARY[op.name], result_type([x, other])
    return apply(op, function.removeprefix("bit_") if dtype == "bool" else function, x, other)


@rule(" ".join(_BINARY_TO_FLOAT))
def binary_to_float(op: Lowering, x: Operand, other: Operand) -> Ref:
    return apply(op, _BINARY_TO_FLOAT[op.name], x, other, dtype=floating(result_type([x, other])))


@rule("ldexp")
def times_power_of_two(op: Lowering, x: Ref, other: Ref) -> Ref:
    dtype = floating(result_type([x, other]))
    return apply(op, "mul", x, apply(op, "exp2", other, dtype=dtype), dtype=dtype)


@rule("heaviside")
def heaviside(op: Lowering, x: Ref, values: Ref) -> Ref:
    return apply(op, "heaviside", x, values)


@rule("polygamma special_polygamma mvlgamma")
def gamma_of_order(op: Lowering, x: Ref, n: int = 0, p: int = 0) -> Ref:
    function = op.name.removeprefix("special_")
    return op.emit(Pointwise(function, (n or p,), floating(x.fact.dtype)), x)


@rule("logical_and logical_or logical_xor logical_not")
def logical(op: Lowering, x: Ref, other: Ref | None = None) -> Ref:
    return apply(op, op.name.removeprefix("logical_"), *filter(None, (x, other)), dtype="bool")


@rule("add sub subtract rsub")
def add(op: Lowering, x: Operand, other: Operand, alpha: Scalar = 1) -> Ref:
    dtype = result_type([x, other])
    first, second = (other, x) if op.name == "rsub" else (x, other)
    function = "sub" if op.name != "add" else "or" if dtype == "bool" else "add"
    return apply(op, function, first, scaled(op, tensor(op, second, dtype), alpha), dtype=dtype)


@rule("div divide floor_divide")
def divide(op: Lowering, x: Operand, other: Operand, rounding_mode: str | None = None) -> Ref:
    dtype = result_type([x, other])
    if rounding_mode == "floor" or op.name == "floor_divide":
        divisors = op.fact(other).contents or [None] if isinstance(other, Ref) else [other]
        is_whole = category(dtype) < FLOAT or all(map(_is_whole, divisors))
        return apply(op, "floordiv" if is_whole else "floordiv_unrounded", x, other)
    quotient = apply(op, "div", x, other, dtype=dtype if rounding_mode else floating(dtype))
    return apply(op, "trunc", quotient) if rounding_mode and category(dtype) >= FLOAT else quotient


def _is_whole(number: object) -> bool:
    return number.is_integer() if isinstance(number, float) else isinstance(number, int | Expr)


@rule("pow float_power square")
def power(op: Lowering, x: Operand, exponent: Operand = 2) -> Ref:
    dtype = result_type([x, exponent])
    if op.name == "float_power":
        dtype = "complex128" if category(dtype) == COMPLEX else "float64"
    return apply(op, "pow", x, exponent, dtype=dtype)


@rule("round special_round")
def rounded(op: Lowering, x: Ref, decimals: int = 0) -> Ref:
    if not decimals:
        return apply(op, "round", x)
    return apply(op, "div", apply(op, "round", scaled(op, x, 10.0**decimals)), 10.0**decimals)


@rule("frac")
def fraction(op: Lowering, x: Ref) -> Ref:
    return apply(op, "sub", x, apply(op, "trunc", x))


@rule("deg2rad rad2deg")
def angles(op: Lowering, x: Ref) -> Ref:
    return apply(op, "mul", x, math.pi / 180 if op.name == "deg2rad" else 180 / math.pi)


@rule("clamp clip clamp_min clamp_max")
def clamp(op: Lowering, x: Ref, min: Operand | None = None, max: Operand | None = None) -> Ref:
    bounds = [bound for bound in (min, max) if bound is not None]
    if not bounds:
        op.invalid("it has neither a min nor a max")
    return apply(op, "clip" if len(bounds) == 2 else "min" if min is None else "max", x, *bounds)


@rule("where")
def choose(
    op: Lowering, condition: Ref, x: Operand | None = None, other: Operand | None = None
) -> Ref | list[Ref]:
    if x is None and other is None:
        return nonzero_by_axis(op, condition)
    if x is None or other is None:
        op.invalid("it has only one of the two values to choose from")
    return where(op, cast(op, condition, "bool"), x, other)


@rule("masked_fill")
def masked_fill(op: Lowering, x: Ref, mask: Ref, value: Operand) -> Ref:
    return where(op, mask, value, x, x.fact.dtype)


@rule("addcmul addcdiv")
def add_product(op: Lowering, x: Ref, tensor1: Ref, tensor2: Ref, value: Scalar = 1) -> Ref:
    dtype = result_type([x, tensor1, tensor2])
    term = apply(op, op.name.removeprefix("addc"), tensor1, tensor2, dtype=dtype)
    return apply(op, "add", x, scaled(op, term, value), dtype=dtype)


@rule("lerp")
def lerp(op: Lowering, x: Ref, end: Ref, weight: Operand) -> Ref:
    return apply(op, "add", x, apply(op, "mul", apply(op, "sub", end, x), weight))


@rule("logit special_logit")
def logit(op: Lowering, x: Ref, eps: float | None = None) -> Ref:
    x = cast(op, x, floating(x.fact.dtype))
    x = x if eps is None else apply(op, "clip", x, eps, 1 - eps)
    return apply(op, "log", apply(op, "div", x, apply(op, "sub", 1, x)))


@rule("nan_to_num")
def nan_to_num(
    op: Lowering,
    x: Ref,
    nan: float | None = None,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Ref:
    return made_finite(op, x, nan, posinf, neginf)


@rule("isclose")
def is_close(
    op: Lowering,
    x: Ref,
    other: Ref,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
) -> Ref:
    return op.emit(Pointwise("isclose", (rtol, atol, equal_nan), "bool"), x, other)


@rule("complex")
def from_parts(op: Lowering, real: Ref, imag: Ref) -> Ref:
    return op.emit(Pointwise("complex", dtype=complex_of(real.fact.dtype)), real, imag)


@rule("polar")
def polar(op: Lowering, abs: Ref, angle: Ref) -> Ref:
    return from_parts(op, *[apply(op, "mul", abs, apply(op, f, angle)) for f in ("cos", "sin")])
