"""Ops that make a tensor from sizes and numbers."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.aten.promotion import FLOAT, apply, category, result_type, tensor
from tracer.dialects.aten.slicing import compare_to_diagonal
from tracer.dialects.aten.table import Operand, Scalar, Sizes, argument, cast, rule
from tracer.dialects.idioms.movement import emit_range
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.creation import Fill, Range, ShapeOf
from tracer.steps.record import Ref


@rule(
    "full zeros ones empty empty_strided empty_permuted new_full new_zeros new_ones new_empty "
    "new_empty_strided full_like zeros_like ones_like empty_like fill zero "
    "dim_order_ops._empty_dim_order"
)
def filled(
    op: Lowering,
    x: Ref | None = None,
    size: Sizes | None = None,
    fill_value: Operand | None = None,
    value: Operand | None = None,
    dtype: str | None = None,
) -> Ref:
    """Fills a tensor. The contents of an `empty` one are undefined, so zeros are a valid result."""
    op.ignore("stride", "physical_layout")
    given = next((one for one in (fill_value, value) if one is not None), float("ones" in op.name))
    dtype = dtype or (x.fact.dtype if x else result_type([given]))
    shape = op.emit(ShapeOf(), x or op.input(0)) if size is None else op.literal(size)
    return op.emit(Fill(), shape, tensor(op, given, dtype))


@rule("scalar_tensor")
def scalar_tensor(op: Lowering, s: Scalar, dtype: str | None = None) -> Ref:
    return tensor(op, s, dtype or "float32")


@rule("arange")
def arange(
    op: Lowering, end: Scalar, start: Scalar = 0, step: Scalar = 1, dtype: str | None = None
) -> Ref:
    """The element count is computed in int64 or float64, whatever the result's type."""
    own = result_type([start, end, step])
    wide = "float64" if category(own) >= FLOAT and dtype != "int64" else "int64"
    return op.emit(
        Range(dtype or own, divides_in_double=True),
        *[tensor(op, one, wide) for one in (start, end, step)],
    )


@rule("linspace logspace")
def linspace(
    op: Lowering,
    start: Operand,
    end: Operand,
    steps: Dim,
    base: float = 10.0,
    dtype: str | None = None,
) -> Ref:
    places = emit_range(op, op.scope.count(steps, "step count"))
    span = apply(op, "sub", end, start, dtype="float64")
    step = apply(op, "div", span, dims.maximum(steps - 1, 1))
    line = apply(op, "add", apply(op, "mul", places, step), start, dtype="float64")
    line = apply(op, "pow", base, line) if op.name == "logspace" else line
    return cast(op, line, dtype or "float32")


@rule("eye")
def eye(op: Lowering, n: Dim, m: Dim | None = None, dtype: str | None = None) -> Ref:
    rows, columns = op.scope.count(n), op.scope.count(n if m is None else m)
    return cast(op, compare_to_diagonal(op, "equal", rows, columns), dtype or "float32")


@rule(
    "rand randn randint randperm rand_like randn_like randint_like bernoulli poisson uniform "
    "exponential geometric cauchy log_normal random normal_functional"
)
def random(
    op: Lowering, x: Ref | None = None, size: Sizes = (), n: Dim = 0, dtype: str | None = None
) -> list[Ref]:
    usual = "int64" if op.name in ("randint", "randperm") else "float32"
    shape = op.shape(x) if x else (n,) if op.name == "randperm" else tuple(size)
    return with_shapes(op, op.name, shape, dtypes=[dtype or (0 if x else usual)], random=True)


@rule("normal")
def normal(
    op: Lowering, x: Ref | None = None, size: Sizes = (), dtype: str | None = None
) -> list[Ref]:
    given = (x, argument(op, "mean"), argument(op, "std"))
    tensors = [one for one in given if isinstance(one, Ref)]
    shape = op.scope.broadcast([tuple(size), *map(op.shape, tensors)])
    dtype = dtype or (tensors[0].fact.dtype if tensors else "float32")
    return with_shapes(op, "normal", shape, dtypes=[dtype], random=True)


@rule("multinomial")
def multinomial(op: Lowering, x: Ref, num_samples: Dim) -> list[Ref]:
    return with_shapes(op, op.name, (*op.shape(x)[:-1], num_samples), dtypes=["int64"], random=True)
