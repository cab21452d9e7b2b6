"""Type promotion, and pointwise functions of tensors and Python numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import reduce

from tracer.dialects.aten.table import ComputedNumber, Operand, cast
from tracer.dialects.lowering import Lowering
from tracer.dims import Expr
from tracer.ir.dtypes import bit_width
from tracer.meanings.elementwise import Pointwise
from tracer.steps.record import Ref

BOOL, INTEGER, FLOAT, COMPLEX = range(4)
_DEFAULTS = ("bool", "int64", "float32", "complex64")
_COMPLEX = {"float16": "complex32", "float64": "complex128"}
_REAL = {"complex32": "float16", "complex64": "float32", "complex128": "float64"}


def category(dtype: str | None) -> int:
    """A dtype's category for promotion: BOOL, INTEGER, FLOAT or COMPLEX."""
    if dtype == "bool":
        return BOOL
    if dtype in _REAL:
        return COMPLEX
    return INTEGER if "int" in (dtype or "") else FLOAT


def floating(dtype: str | None) -> str | None:
    """The result type of a function such as sqrt: float32 for integers and booleans."""
    return "float32" if category(dtype) < FLOAT else dtype


def widened(dtype: str | None) -> str | None:
    """The type in which PyTorch sums and multiplies: int64 for integers and booleans."""
    return "int64" if category(dtype) < FLOAT else dtype


def real_of(dtype: str | None) -> str | None:
    return _REAL.get(dtype or "", dtype)


def complex_of(dtype: str | None) -> str | None:
    return dtype if dtype is None or dtype in _REAL else _COMPLEX.get(dtype, "complex64")


def promoted(first: str, second: str) -> str:
    """torch.promote_types."""
    low, high = sorted((first, second), key=lambda dtype: (category(dtype), bit_width(dtype)))
    if category(low) == FLOAT and category(high) == COMPLEX:
        return complex_of(promoted(low, _REAL[high])) or high
    if low == high or category(low) != category(high):
        return high
    if bit_width(low) == bit_width(high):  # int8 with uint8, or float16 with bfloat16
        return "int16" if category(low) == INTEGER else "float32"
    return high


def result_type(operands: Sequence[Operand]) -> str | None:
    """torch.result_type. Rank-0 tensors and Python numbers matter only if of a higher category."""
    tiers: list[list[str]] = [[], [], []]  # tensors with axes, those of rank 0, numbers
    for one in operands:
        if not isinstance(one, Ref):
            tiers[2].append(_DEFAULTS[_number_category(one)])
        elif one.fact.dtype is None:
            return None
        else:
            tiers[1 if one.fact.shape == () else 0].append(one.fact.dtype)
    dtype, *weaker = [reduce(promoted, tier) for tier in tiers if tier]
    for other in weaker:
        if category(other) == COMPLEX and category(dtype) == FLOAT:
            dtype = complex_of(dtype) or other
        elif category(other) > category(dtype):
            dtype = other
    return dtype


def _number_category(number: Operand) -> int:
    if isinstance(number, ComputedNumber):
        return category(number.ref.fact.dtype)
    return {bool: BOOL, float: FLOAT, str: COMPLEX}.get(type(number), INTEGER)


def tensor(op: Lowering, one: Operand, dtype: str | None) -> Ref:
    """Converts a tensor or a Python number to a tensor of `dtype`."""
    if isinstance(one, ComputedNumber):
        one = one.ref
    if isinstance(one, Expr):
        made = (r for r in op.operands if r and r.fact.shape == () and r.fact.contents == (one,))
        one = next(made, None) or op.literal(one)
    if isinstance(one, Ref):
        return cast(op, one, dtype)
    if isinstance(one, str):
        return op.literal(None, dtype)
    if category(dtype) >= FLOAT:
        if dtype == "bfloat16":  # a literal cannot be rounded to it
            return cast(op, op.literal(float(one), "float32"), dtype)
        return op.literal(float(one), dtype)
    whole = int(one) if math.isfinite(one) else None
    return op.literal(int(bool(one)) if dtype == "bool" else whole, dtype)


def apply(op: Lowering, function: str, *operands: Operand, dtype: str | None = None) -> Ref:
    """Applies a pointwise function in `dtype`, or by default in the operands' promoted type."""
    dtype = dtype or result_type(operands)
    if dtype == "float16" and function in ("mul", "div") and _is_beyond_half(operands[-1]):
        return cast(op, apply(op, function, *operands, dtype="float32"), dtype)
    return op.emit(Pointwise(function), *[tensor(op, one, dtype) for one in operands])


def _is_beyond_half(factor: Operand) -> bool:
    """Whether a Python factor is outside float16's normal range. PyTorch keeps it in float32."""
    return isinstance(factor, int | float) and factor != 0 and not 2**-14 <= abs(factor) <= 65504


def scaled(op: Lowering, x: Ref, factor: Operand) -> Ref:
    return x if factor == 1 else apply(op, "mul", x, factor, dtype=x.fact.dtype)


def where(op: Lowering, test: Ref, yes: Operand, no: Operand, dtype: str | None = None) -> Ref:
    dtype = dtype or result_type([yes, no])
    return op.emit(Pointwise("where"), test, tensor(op, yes, dtype), tensor(op, no, dtype))
