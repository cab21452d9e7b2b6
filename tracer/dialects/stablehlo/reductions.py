"""Reductions over whole axes and over windows, and the other ops with a scalar region."""

from __future__ import annotations

import math
from collections.abc import Sequence
from string import ascii_lowercase, digits

from tracer.dialects.idioms.results import result_dtype, with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.stablehlo.arguments import axes_of, integer, integers, padding_of
from tracer.dialects.stablehlo.regions import (
    arg_extremum,
    combiner,
    region,
    sort_order,
    trace_on_scalars,
)
from tracer.dialects.stablehlo.table import dialect
from tracer.dims import Dim
from tracer.facts.fact import Fact, Shape
from tracer.ir.dtypes import INTEGERS, integer_range
from tracer.ir.graph import Graph
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import GatherElements, TopK
from tracer.meanings.layout import channels_first, channels_last
from tracer.meanings.reduce import Reduce
from tracer.meanings.window import Pool, Window
from tracer.steps.record import Ref

_REDUCTIONS = {"add": "sum", "mul": "prod", "min": "min", "max": "max", "and": "all", "or": "any"}


def inputs_and_initials(
    op: Lowering, operands: Sequence[Ref]
) -> tuple[Sequence[Ref], Sequence[Ref]]:
    """The tensors to reduce, and the scalar that each starts from."""
    count, odd = divmod(len(operands), 2)
    if odd or not count:
        op.invalid("it needs one initial value for each input")
    for initial in operands[count:]:
        op.scope.shape(initial.fact, 0, "initial value")
    return operands[:count], operands[count:]


def common_shape(op: Lowering, tensors: Sequence[Ref]) -> Shape:
    shape = op.shape(tensors[0])
    for other in tensors[1:]:
        shape = op.scope.same_shape(shape, op.shape(other, len(shape)), "inputs")
    return shape


def _reducer_function(body: Graph, initial: Ref) -> str | None:
    function = combiner(body)
    is_bitwise = function in ("and", "or") and initial.fact.dtype != "bool"
    return function if function in _REDUCTIONS and not is_bitwise else None


def _with_initial(op: Lowering, function: str, result: Ref, initial: Ref) -> Ref:
    """Combines the result with the initial value, unless that is the function's identity."""
    dtype = initial.fact.dtype or ""
    low, high = integer_range(dtype) if dtype in INTEGERS else (-math.inf, math.inf)
    identity = {"add": 0, "mul": 1, "min": high, "max": low, "and": 1, "or": 0}[function]
    if initial.fact.contents == (identity,):
        return result
    return op.emit(Pointwise(function), result, initial)


def _opaque(op: Lowering, name: str, shape: Shape, dtypes: Sequence[str | None]) -> list[Ref]:
    """A result of one shape for each type."""
    return with_shapes(op, name, *[shape] * len(dtypes), dtypes=dtypes)


@dialect.op("reduce")
def reduce(op: Lowering) -> Sequence[Ref]:
    tensors, initials = inputs_and_initials(op, op.inputs())
    body, shape = region(op, "body"), common_shape(op, tensors)
    axes = axes_of(op, "dimensions", len(shape))
    if function := _reducer_function(body, initials[0]):
        reduced = op.emit(Reduce(_REDUCTIONS[function], axes, False, result_dtype(op)), tensors[0])
        return [_with_initial(op, function, reduced, initials[0])]
    if len(tensors) == 2 and _is_iota_along(tensors[1], axes) and (extremum := arg_extremum(body)):
        index = Reduce(f"arg{extremum}", axes, False, tensors[1].fact.dtype)
        return op.emit(Reduce(extremum, axes), tensors[0]), op.emit(index, tensors[0])
    kept = tuple([size for axis, size in enumerate(shape) if axis not in axes])
    return _opaque(op, "reduce", kept, trace_on_scalars(op, body, [*initials, *initials]))


def _is_iota_along(indices: Ref, axes: list[int]) -> bool:
    return (
        indices.visit is not None and [indices.visit.node.attributes.get("iota_dimension")] == axes
    )


@dialect.op("reduce_window")
def reduce_window(op: Lowering) -> Sequence[Ref]:
    sizes = integers(op, "window_dimensions")
    return pooled(op, op.inputs(), region(op, "body"), sizes, _window(op, len(sizes)))


def _window(op: Lowering, rank: int) -> Window:
    return Window(
        integers(op, "window_strides", rank, 1),
        integers(op, "window_dilations", rank, 1),
        padding_of(op, rank),
        input_dilations=integers(op, "base_dilations", rank, 1),
        clamps=True,
    )


def pooled(
    op: Lowering, operands: Sequence[Ref], body: Graph, sizes: Sequence[Dim], window: Window
) -> Sequence[Ref]:
    tensors, initials = inputs_and_initials(op, operands)
    function = _reducer_function(body, initials[0])
    on_flags = {"and": "min", "or": "max"}.get(function or "")
    pool = _pool(op, on_flags or _REDUCTIONS.get(function or "", ""), sizes, window)
    if function and result_dtype(op) in (None, tensors[0].fact.dtype):
        return [_with_initial(op, function, op.emit(pool, tensors[0]), initials[0])]
    shape = pool.infer(op.scope, Fact(None, common_shape(op, tensors))).shape or ()
    return _opaque(op, "reduce_window", shape, trace_on_scalars(op, body, [*initials, *initials]))


def _pool(op: Lowering, function: str, sizes: Sequence[Dim], window: Window) -> Pool:
    """The pool as other formats have it, if its window leaves a batch and a channel axis alone."""
    columns = list(zip(sizes, window.strides, window.dilations, window.input_dilations))
    if any(isinstance(number, int) and number < 1 for column in columns for number in column):
        op.invalid("its window's sizes, strides and dilations must be positive")
    rank, pads = len(sizes), [window.pads(axis, 0, 0) for axis in range(len(sizes))]
    idle = [column == (1, 1, 1, 1) and pad == (0, 0) for column, pad in zip(columns, pads)]
    if not 3 <= rank <= 5 or not idle[0] or not (idle[1] or idle[-1]):
        return Pool(function, sizes, window, (digits + ascii_lowercase)[:rank])
    part = slice(1, -1) if idle[-1] else slice(2, None)
    inner = Window(
        window.strides[part],
        window.dilations[part],
        pads[part],
        input_dilations=window.input_dilations[part],
        clamps=True,
    )
    layout = channels_last(rank - 2) if idle[-1] else channels_first(rank - 2)
    return Pool(function, sizes[part], inner, layout)


@dialect.op("select_and_scatter")
def select_and_scatter(op: Lowering) -> list[Ref]:
    data, source, initial = op.inputs(3)
    shape = op.shape(data)
    sizes = integers(op, "window_dimensions", len(shape), 1)
    windows = _pool(op, "", sizes, _window(op, len(shape))).infer(op.scope, op.fact(data))
    op.scope.same_shape(windows.shape or (), op.shape(source, len(shape)), "windows and source")
    op.scope.shape(initial.fact, 0, "initial value")
    trace_on_scalars(op, region(op, "select"), [data, data])
    dtypes = trace_on_scalars(op, region(op, "scatter"), [initial, initial])
    return _opaque(op, "select_and_scatter", shape, dtypes)


@dialect.op("sort")
def sort(op: Lowering) -> list[Ref]:
    tensors = op.inputs()
    shape = common_shape(op, tensors)
    axis, body = op.scope.axis(integer(op, "dimension", -1), len(shape)), region(op, "comparator")
    has_one_order = op.attr("is_stable", False) or len(tensors) == 1
    if has_one_order and (order := sort_order(body)):
        meaning = TopK(axis, order[0], "int64", orders_bits=order[1])
        keys, places = op.emit_all(meaning, tensors[0], op.literal([shape[axis]]))
        return [keys, *[op.emit(GatherElements(axis), ref, places) for ref in tensors[1:]]]
    trace_on_scalars(op, body, [ref for ref in tensors for _ in range(2)])
    return _opaque(op, "sort", shape, [ref.fact.dtype for ref in tensors])


@dialect.op("map")
def map_(op: Lowering) -> list[Ref]:
    tensors = op.inputs()
    shape = common_shape(op, tensors)
    return _opaque(op, "map", shape, trace_on_scalars(op, region(op, "computation"), tensors))


@dialect.op("topk", "chlo.top_k")
def top_k(op: Lowering) -> list[Ref]:
    op.ignore("is_stable")
    meaning = TopK(-1, bool(op.attr("largest", True)), "int32", orders_bits=True)
    return op.emit_all(meaning, op.input(0), op.literal(integer(op, "k")))
