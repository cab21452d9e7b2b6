"""Sizes as Python numbers: where they come from, their arithmetic, and assertions on them."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.aten.promotion import (
    FLOAT,
    INTEGER,
    apply,
    category,
    result_type,
    tensor,
    where,
)
from tracer.dialects.aten.table import Operand, Scalar, Sizes, cast, dialect, positional, rule
from tracer.dialects.dataflow import require
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.dims import CauseKind, Dim, Expr
from tracer.facts.details import ModelAssertion
from tracer.facts.fact import Fact
from tracer.meanings.creation import ShapeOf
from tracer.meanings.indexing import Gather
from tracer.steps.record import Ref

_FUNCTIONS = {
    **{name: name for name in ("add", "sub", "mul", "floordiv", "mod", "pow", "neg", "abs")},
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "sym_max": "max",
    "sym_min": "min",
    "and": "bit_and",
    "or": "bit_or",
    "xor": "bit_xor",
    "sym_not": "not",
    "not": "not",
    "lshift": "shift_left",
    "rshift": "shift_right",
}
_MATH = "sqrt log2 sin cos tan sinh cosh tanh asin acos atan"
_ON_FLOATS = {"truediv": "div"} | {f"sym_{name}": name for name in _MATH.split()}
_ROUNDINGS = {name: name for name in ("trunc", "floor", "ceil", "round")} | {"sym_int": "trunc"}


def _qualified(*names: str) -> list[str]:
    return [f"{space}.{name}" for space in ("operator", "executorch_prim") for name in names]


def _python_type(numbers: list[Operand]) -> str:
    return ("bool", "int64", "float64", "complex128")[category(result_type(numbers))]


@rule(" ".join(_qualified(*_FUNCTIONS, *_ON_FLOATS)))
def arithmetic(op: Lowering, a: Operand, b: Operand | None = None) -> Ref:
    name, numbers = op.name.partition(".")[2], [a] if b is None else [a, b]
    if name in _ON_FLOATS:
        return apply(op, _ON_FLOATS[name], *numbers, dtype="float64")
    dtype = _python_type(numbers)
    if dtype == "bool" and name in ("add", "sub", "mul", "neg"):
        dtype = "int64"
    return apply(op, _FUNCTIONS[name], *numbers, dtype=dtype)


@rule(" ".join(_qualified(*_ROUNDINGS)))
def rounded(op: Lowering, a: Scalar) -> Ref:
    rounding = _ROUNDINGS[op.name.partition(".")[2]]
    return cast(op, apply(op, rounding, a, dtype=_python_type([a])), "int64")


@rule(" ".join(_qualified("sym_float", "pos")))
def converted(op: Lowering, a: Scalar) -> Ref:
    return tensor(op, a, "float64" if op.name.endswith("float") else _python_type([a]))


@rule(" ".join(_qualified("sym_ite")))
def if_then_else(op: Lowering, b: Scalar, t: Scalar, f: Scalar) -> Ref:
    return where(op, tensor(op, b, "bool"), t, f, _python_type([t, f]))


@dialect.op("operator.sym_sum")
def sym_sum(op: Lowering) -> Ref:
    terms = [n for one in positional(op) for n in (one if isinstance(one, list) else [one])]
    return apply(op, "add", 0, *terms, dtype="int64")


@rule("sym_size size")
def size_of(op: Lowering, x: Ref, dim: int) -> Ref:
    if x.fact.shape is None:
        return op.literal(op.scope.unknown(op.scope.lost(x.fact)))
    axis = op.scope.axis(dim, op.rank(x))
    return op.emit(Gather(), op.emit(ShapeOf(), x), op.literal(axis))


@rule("sym_numel numel")
def count_of(op: Lowering, x: Ref) -> Ref:
    return op.emit(ShapeOf("size"), x)


@dialect.op("sym_stride", "sym_storage_offset", "sym_is_contiguous")
def memory_layout(op: Lowering) -> list[Ref]:
    if op.name == "sym_is_contiguous":
        return op.stated(Fact("bool", ()))
    unknown = op.scope.unknown(
        op.scope.cause(CauseKind.UNTRACKED, "it depends on the layout in memory")
    )
    return op.stated(Fact("int64", (), (unknown,)))


@rule("item _local_scalar_dense")
def item(op: Lowering, x: Ref) -> Ref:
    dtype = {INTEGER: "int64", FLOAT: "float64"}.get(category(x.fact.dtype))
    return cast(op, reshaped(op, x, []), dtype)


@rule("_assert_scalar _assert_async _functional_assert_async _functional_assert_scalar")
def asserted(
    op: Lowering, x: Operand, assert_msg: str = "", dep_token: Ref | None = None
) -> Ref | None:
    (holds, *_) = op.fact(tensor(op, x, "bool")).contents or (None,)
    if holds == 0:
        op.scope.fail(
            "assertion", ModelAssertion(message=assert_msg or "an assertion in the model fails")
        )
    if isinstance(holds, Expr):
        require(op.scope, holds)
    return dep_token


@rule("sym_constrain_range sym_constrain_range_for_size")
def constrained(op: Lowering, size: Dim, min: int | None = None, max: int | None = None) -> None:
    least = 0 if min is None and op.name.endswith("size") else min
    if least is not None:
        op.scope.at_most(least, size, "out-of-range", what="size")
    if max is not None and dims.greatest(size) > max and max < 2**62:
        op.scope.at_most(size, max, "out-of-range", what="size")


@rule("_assert_tensor_metadata")
def asserted_metadata(op: Lowering, a: Ref, size: Sizes | None = None) -> None:
    op.ignore("stride", "dtype")
    if size is not None:
        op.scope.same_shape(op.shape(a, len(size)), tuple(size), "tensor and its asserted size")
