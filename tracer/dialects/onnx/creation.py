"""Ops that make tensors from sizes, or at random."""

from __future__ import annotations

from functools import partial

from tracer.dialects.idioms.movement import emit_range, reshaped
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect, dtype_attr
from tracer.meanings.creation import Fill, Range
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.shape_only import ShapeOnly
from tracer.steps.record import Ref


@dialect.op("Constant")
def constant(op: Lowering) -> None:
    """The reader makes a constant of every Constant that has a value, so this one has none."""
    op.invalid("it holds no value")


@dialect.op("ConstantOfShape")
def constant_of_shape(op: Lowering) -> Ref:
    value = op.attr("value", None)
    filler = op.literal(0.0, "float32") if value is None else op.constant(value)
    return op.emit(Fill(), op.input(0), filler)


@dialect.op("Range")
def arange(op: Lowering) -> Ref:
    return op.emit(Range(divides_in_double=True), *op.inputs(3))


@dialect.op("EyeLike")
def eye_like(op: Lowering) -> list[Ref]:
    dtypes, values = [dtype_attr(op, "dtype") or 0], partial(_eye, op.attr("k", 0))
    return op.shaped("eye", "R, C -> R, C", dtypes=dtypes, values=values)


def _eye(offset: int, like: Array) -> Array:
    import numpy as np

    return np.eye(len(like), like.shape[1], offset)


@dialect.op("Trilu")
def trilu(op: Lowering) -> Ref:
    data, offset = op.input(0), op.optional(1)
    function = "greater_equal" if op.attr("upper", 1) else "less_equal"
    if len(op.fact(data).shape or ()) < 2 or data.fact.dtype in (None, "string"):
        return op.shaped("triangle", "..., R, C -> ..., R, C")[0]
    rows, columns = op.shape(data)[-2:]
    diagonal = op.emit(InsertAxes([1]), emit_range(op, rows))
    if offset:
        diagonal = op.emit(Pointwise("add"), diagonal, reshaped(op, offset, []))
    is_kept = op.emit(Pointwise(function), emit_range(op, columns), diagonal)
    return op.emit(Pointwise("where"), is_kept, data, op.literal(0, data.fact.dtype))


@dialect.op("RandomNormal", "RandomUniform")
def random(op: Lowering) -> list[Ref]:
    dtypes, sizes = [dtype_attr(op, "dtype", "float32")], {"shape": tuple(op.attr("shape"))}
    return op.emit_all(
        ShapeOnly(op.node.op, "-> *shape", dtypes, sizes, (), _distribution(op), True)
    )


@dialect.op("RandomNormalLike", "RandomUniformLike", "Bernoulli")
def random_like(op: Lowering) -> list[Ref]:
    dtypes = [dtype_attr(op, "dtype") or 0]
    meaning = ShapeOnly(op.node.op, "... -> ...", dtypes, {}, (), _distribution(op), True)
    return op.emit_all(meaning, op.input(0))


def _distribution(op: Lowering) -> dict[str, float | None]:
    """A distribution's settings with defaults filled in, since an optimiser may write them out."""
    usual = {"mean": 0.0, "scale": 1.0} if "Normal" in op.node.op else {"low": 0.0, "high": 1.0}
    return {name: op.attr(name, value) for name, value in {**usual, "seed": None}.items()}


@dialect.op("Multinomial")
def multinomial(op: Lowering) -> list[Ref]:
    dtypes, sizes = [dtype_attr(op, "dtype", "int32")], {"S": op.attr("sample_size", 1)}
    return op.shaped("multinomial", "N, _ -> N, S", dtypes=dtypes, sizes=sizes, random=True)
