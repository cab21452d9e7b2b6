"""Reductions and running totals."""

from __future__ import annotations

import math

from tracer import dims
from tracer.dialects.aten.promotion import apply, floating, real_of, where, widened
from tracer.dialects.aten.table import Axes, axes_of, axis_of, cast, rule
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.meanings.reduce import Cumulative, Reduce
from tracer.steps.record import Ref


def reduced(
    op: Lowering, function: str, x: Ref, dim: Axes, keep: bool = False, dtype: str | None = None
) -> Ref:
    return op.emit(Reduce(function, axes_of(op, x, dim), keep, dtype), x)


@rule("sum prod nansum mean nanmean")
def sum_or_mean(
    op: Lowering, x: Ref, dim: Axes = None, keepdim: bool = False, dtype: str | None = None
) -> Ref:
    x = cast(op, x, dtype or widened(x.fact.dtype))
    if not op.name.startswith("nan"):
        return reduced(op, op.name, x, dim, keepdim)
    is_number = apply(op, "equal", x, x)
    summed = reduced(op, "sum", where(op, is_number, x, 0), dim, keepdim)
    if op.name == "nansum":
        return summed
    return apply(
        op, "div", summed, reduced(op, "sum", cast(op, is_number, x.fact.dtype), dim, keepdim)
    )


@rule("any all")
def any_or_all(op: Lowering, x: Ref, dim: Axes = None, keepdim: bool = False) -> Ref:
    flags = cast(op, x, "bool")
    result = flags if dim == [] else reduced(op, op.name, flags, dim, keepdim)
    return cast(op, result, "uint8") if x.fact.dtype == "uint8" else result


@rule("count_nonzero")
def count_nonzero(op: Lowering, x: Ref, dim: Axes = None) -> Ref:
    return reduced(op, "sum", cast(op, cast(op, x, "bool"), "int64"), dim)


@rule("amax amin aminmax")
def extreme(op: Lowering, x: Ref, dim: Axes = None, keepdim: bool = False) -> list[Ref]:
    return [reduced(op, name, x, dim, keepdim) for name in ("min", "max") if name in op.name]


@rule("argmax argmin")
def arg_extreme(op: Lowering, x: Ref, dim: Axes = None, keepdim: bool = False) -> Ref:
    return reduced(op, op.name, x, dim, keepdim, "int64")


@rule("max min median nanmedian mode")
def value_and_index(
    op: Lowering, x: Ref, dim: Axes = None, keepdim: bool = False, other: Ref | None = None
) -> list[Ref]:
    if other:
        return [apply(op, op.name, x, other)]
    dim = -1 if op.name == "mode" and dim is None else dim
    values = reduced(op, op.name, x, dim, keepdim)
    if dim is None:
        return [values]
    return [values, reduced(op, f"arg{op.name}", x, dim, keepdim, "int64")]


@rule("kthvalue")
def kth_value(op: Lowering, x: Ref, k: int, dim: int = -1, keepdim: bool = False) -> list[Ref]:
    values = reduced(op, f"smallest {k}", x, dim, keepdim)
    return [values, reduced(op, f"argsmallest {k}", x, dim, keepdim, "int64")]


@rule("logsumexp special_logsumexp")
def log_sum_exp(op: Lowering, x: Ref, dim: Axes, keepdim: bool = False) -> Ref:
    return reduced(op, "log_sum_exp", cast(op, x, floating(x.fact.dtype)), dim, keepdim)


@rule("var std var_mean std_mean")
def variance(
    op: Lowering,
    x: Ref,
    dim: Axes = None,
    unbiased: bool = True,
    correction: float | None = None,
    keepdim: bool = False,
) -> list[Ref]:
    shape, correction = op.shape(x), int(unbiased) if correction is None else correction
    gaps = apply(op, "sub", x, reduced(op, "mean", x, dim, True))
    dtype = real_of(x.fact.dtype)
    if dtype != x.fact.dtype:
        gaps = op.shaped("abs", "... -> ...", gaps, dtypes=[dtype])[0]
    squares = apply(op, "mul", gaps, gaps)
    spread = reduced(op, "sum" if correction else "mean", squares, dim, keepdim)
    if correction:
        count = dims.product([shape[axis] for axis in axes_of(op, x, dim) or range(len(shape))])
        freedom = apply(op, "max", apply(op, "sub", count, correction, dtype=dtype), 0)
        spread = apply(op, "div", spread, freedom)
    spread = apply(op, "sqrt", spread) if op.name.startswith("std") else spread
    return [spread, reduced(op, "mean", x, dim, keepdim)] if "mean" in op.name else [spread]


@rule("linalg_vector_norm norm frobenius_norm")
def vector_norm(
    op: Lowering,
    x: Ref,
    ord: float | None = None,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: str | None = None,
    p: float | None = None,
) -> Ref:
    order = next((one for one in (ord, p) if one is not None), 2)
    x = cast(op, x, dtype)
    if order in (1, 2) or x.fact.dtype != real_of(x.fact.dtype):
        return reduced(op, f"l{order:g}", x, dim, keepdim, real_of(x.fact.dtype))
    if order == 0:
        return reduced(op, "sum", cast(op, cast(op, x, "bool"), x.fact.dtype), dim, keepdim)
    sizes = apply(op, "abs", x)
    if math.isinf(order):
        return reduced(op, "max" if order > 0 else "min", sizes, dim, keepdim)
    powers = reduced(op, "sum", apply(op, "pow", sizes, order), dim, keepdim)
    return apply(op, "pow", powers, 1 / order)


@rule("linalg_norm linalg_matrix_norm")
def matrix_norm(
    op: Lowering,
    x: Ref,
    ord: float | str | None = None,
    dim: Axes = None,
    keepdim: bool = False,
    dtype: str | None = None,
) -> Ref:
    dim = dim or ([-2, -1] if op.name == "linalg_matrix_norm" else None)
    if ord is None or ord == "fro":
        return vector_norm(op, x, 2, dim, keepdim, dtype)
    if not isinstance(ord, str) and len(axes_of(op, x, dim) or op.shape(x)) < 2:
        return vector_norm(op, x, ord, dim, keepdim, dtype)
    return reduced(op, f"matrix norm {ord}", x, dim, keepdim, real_of(dtype or x.fact.dtype))


@rule("cumsum cumprod logcumsumexp")
def cumulative(op: Lowering, x: Ref, dim: int, dtype: str | None = None) -> Ref:
    function = "log_sum_exp" if op.name == "logcumsumexp" else op.name.removeprefix("cum")
    x = cast(op, x, dtype or widened(x.fact.dtype))
    axis = dim if x.fact.shape is None else axis_of(op, x, dim)
    return x if x.fact.shape == () else op.emit(Cumulative(function, axis), x)


@rule("cummax cummin")
def cumulative_extreme(op: Lowering, x: Ref, dim: int) -> list[Ref]:
    values = op.emit(Cumulative(op.name.removeprefix("cum"), dim), x)
    return [values, *with_shapes(op, f"{op.name}_indices", op.shape(x), dtypes=["int64"])]
