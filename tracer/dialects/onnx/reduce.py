"""Reductions, global pools, cumulative sums and softmaxes."""

from __future__ import annotations

from functools import partial

from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.deferred import deferred, vague
from tracer.dialects.onnx.table import axes_from, dialect, known_ints
from tracer.facts.fact import Fact
from tracer.meanings.meaning import Array
from tracer.meanings.reduce import Cumulative, Reduce, Softmax
from tracer.steps.record import Ref

_REDUCTIONS = {
    "ReduceL1": "l1",
    "ReduceL2": "l2",
    "ReduceLogSum": "log_sum",
    "ReduceLogSumExp": "log_sum_exp",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum_square",
}
_GLOBAL_POOLS = {"GlobalAveragePool": "mean", "GlobalMaxPool": "max"}


@dialect.op(*_REDUCTIONS)
def reduction(op: Lowering) -> Ref:
    data, given, keep = op.input(0), op.optional(1), bool(op.attr("keepdims", 1))
    axes, rank = op.attr("axes", ()) if given is None else known_ints(op, given), rank_of(data)
    if given and axes is None:
        count = 0 if keep else given.fact.size
        return vague(op, given, data.fact.dtype, None if count is None else rank and rank - count)
    everything = () if op.attr("noop_with_empty_axes", 0) else None
    # onnxruntime accepts any axes for a scalar.
    axes = axes if axes and rank != 0 else everything
    return op.emit(Reduce(_REDUCTIONS[op.node.op], axes, keep), data)


@dialect.op("ArgMax", "ArgMin")
def arg_extreme(op: Lowering) -> Ref:
    function = op.node.op.lower() + ("_last" if op.attr("select_last_index", 0) else "")
    keep = bool(op.attr("keepdims", 1))
    axis, sizes = op.attr("axis", 0), op.input(0).fact.shape
    if sizes and sizes[op.scope.axis(axis, len(sizes))] == 0:
        op.scope.at_most(1, 0, "out-of-range", what="result", axis=axis)
    return op.emit(Reduce(function, [axis], keep, "int64"), op.input(0))


@dialect.op(*_GLOBAL_POOLS, "GlobalLpPool")
def global_pool(op: Lowering) -> Ref:
    data = op.input(0)
    function = _GLOBAL_POOLS.get(op.node.op) or f"l{op.attr('p', 2):g}"
    return op.emit(Reduce(function, range(2, rank_of(data) or 0), keep=True), data)


@dialect.op("CumSum", "CumProd")
def cumulative(op: Lowering) -> Ref:
    data, given = op.inputs(2)
    function = op.node.op.removeprefix("Cum").lower()
    if known_ints(op, given) is None:
        return deferred(op, Fact(data.fact.dtype, data.fact.shape, None, data.fact.cause))
    flags = bool(op.attr("exclusive", 0)), bool(op.attr("reverse", 0))
    return op.emit(Cumulative(function, op.integer(given), *flags), data)


@dialect.op("LogCumSumExp")
def log_cum_sum_exp(op: Lowering) -> Ref:
    return op.emit(Cumulative("log_sum_exp", op.attr("axis", 0)), op.input(0))


@dialect.op("Softmax", "LogSoftmax", "Hardmax")
def softmax(op: Lowering) -> Ref:
    data = op.input(0)
    if op.node.version >= 13:
        axes = [_softmax_axis(op, -1)]
    else:  # older versions work on all axes from `axis` on
        axes = axes_from(op, data, _softmax_axis(op, 1))
    if op.node.op == "Hardmax":
        values = None if data.fact.shape is None else partial(_hardmax, axes)
        return op.shaped("hardmax", "... -> ...", sizes={"axes": tuple(axes)}, values=values)[0]
    return op.emit(Softmax(axes, log=op.node.op == "LogSoftmax"), data)


def _softmax_axis(op: Lowering, default: int) -> int:
    axis: int = op.attr("axis", default)
    narrow = (axis + 2**31) % 2**32 - 2**31
    if narrow == axis or op.node.op == "Hardmax":
        return axis
    what = f"its axis is {axis}, which onnxruntime cuts to 32 bits and so takes for {narrow}"
    op.scope.report("invalid-op", "warning", what)
    return narrow


def _hardmax(axes: list[int], data: Array) -> Array:
    """1 at the first maximum over `axes`, which are adjacent, and 0 elsewhere."""
    import numpy as np

    first = axes[0] % data.ndim
    rows = data.reshape(*data.shape[:first], -1, *data.shape[first + len(axes) :])
    marks = np.zeros_like(rows)
    np.put_along_axis(marks, rows.argmax(first, keepdims=True), 1, first)
    return marks.reshape(data.shape)
