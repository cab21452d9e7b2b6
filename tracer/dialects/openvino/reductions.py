"""Reductions, scans and normalisations."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.arithmetic import applied, cast, scaled_and_biased
from tracer.dialects.idioms.operands import is_unknown
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, flag, integer, integers, number, word
from tracer.dialects.openvino.results import shaped_like_input, with_unknown_sizes
from tracer.dialects.openvino.table import dialect
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.reduce import BatchNorm, Cumulative, Norm, Reduce, Softmax
from tracer.meanings.response_norm import ResponseNorm
from tracer.steps.record import Ref

REDUCTIONS = {
    **{f"Reduce{name}": name.lower() for name in ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum")},
    "ReduceLogicalAnd": "all",
    "ReduceLogicalOr": "any",
}


@dialect.op(*REDUCTIONS)
def reduce(op: Lowering) -> Ref:
    return reduced(op, REDUCTIONS[op.node.op], keep=flag(op, "keep_dims"))


def reduced(op: Lowering, function: str, *, keep: bool) -> Ref:
    data, axes = op.inputs(2)
    if not is_unknown(op, axes):
        return op.emit(Reduce(function, op.ints(axes), keep), data)
    size = axes.fact.size
    if data.fact.shape is not None and size == len(data.fact.shape):
        return op.emit(Reduce(function, None, keep), data)  # no axis repeats, so this is all
    return with_unknown_sizes(op, axes, 0 if keep else size and -size)


@dialect.op("SoftMax", "Softmax", "LogSoftmax")
def softmax(op: Lowering) -> Ref:
    return op.emit(Softmax([integer(op, "axis", 1)], op.node.op.startswith("Log")), op.input(0))


@dialect.op("CumSum")
def cumulative_sum(op: Lowering) -> Ref:
    axis = op.optional(1)
    if axis and is_unknown(op, axis):
        return shaped_like_input(op, "cumsum")
    modes = flag(op, "exclusive"), flag(op, "reverse")
    return op.emit(Cumulative("sum", op.integer(axis) if axis else 0, *modes), op.input(0))


@dialect.op("BatchNormInference")
def batch_norm(op: Lowering) -> Ref:
    operands = op.inputs(5)
    if op.node.version < 5 and len(operands[0].fact.shape or (1,)) == 1:
        operands.insert(0, operands.pop(2))  # the first version takes the data third
    if (epsilon := number(op, "epsilon")) < 0:
        op.invalid(f"its epsilon {epsilon:g} is negative")
    return op.emit(BatchNorm(1, epsilon), *operands)


@dialect.op("GroupNormalization")
def group_norm(op: Lowering) -> Ref:
    data, scale, bias = op.inputs(3)
    axes = range(1, op.rank(data))
    normed = op.emit(Norm("standard", axes, number(op, "epsilon"), count(op, "num_groups")), data)
    return scaled_and_biased(op, normed, scale, bias, 1)


@dialect.op("MVN")
def mean_variance_norm(op: Lowering) -> Ref:
    data, given = op.input(0), op.optional(1)
    if data.fact.shape is None or (given and is_unknown(op, given)):
        return shaped_like_input(op, "mvn")
    axes: Sequence[int] = op.ints(given) if given else integers(op, "reduction_axes")
    first = 1 if flag(op, "across_channels") else 2
    if not given and not axes:
        axes = range(first, op.rank(data))
    epsilon = number(op, "eps", 1e-9)
    is_inside = word(op, "eps_mode", "inside_sqrt") == "inside_sqrt"
    scales = flag(op, "normalize_variance", True)
    if scales and is_inside:
        return op.emit(Norm("standard", axes, epsilon), data)
    centred = op.emit(Pointwise("sub"), data, op.emit(Reduce("mean", axes, True), data))
    if not scales:
        return centred
    variance = op.emit(Reduce("mean", axes, True), op.emit(Pointwise("square"), centred))
    deviation = applied(op, "add", op.emit(Pointwise("sqrt"), variance), epsilon)
    return op.emit(Pointwise("div"), centred, deviation)


@dialect.op("NormalizeL2")
def normalize(op: Lowering) -> Ref:
    data, axes = op.inputs(2)
    if is_unknown(op, axes):
        return shaped_like_input(op, "l2_normalize")
    if axes.fact.size == 0:  # then each element is 1, unless it is 0
        op.ignore("eps", "eps_mode")
        return cast(op, cast(op, data, "bool"), data.fact.dtype)
    if word(op, "eps_mode", "add") == "max":
        return op.emit(Norm("l2", op.ints(axes), number(op, "eps")), data)
    return l2_normalized(op, data, op.ints(axes), number(op, "eps"))


@dialect.op("GRN")
def global_response_norm(op: Lowering) -> Ref:
    return l2_normalized(op, op.input(0), [1], number(op, "bias", 1))


def l2_normalized(op: Lowering, data: Ref, axes: Sequence[int], epsilon: float) -> Ref:
    squares = applied(op, "add", op.emit(Reduce("sum_square", axes, True), data), epsilon)
    return op.emit(Pointwise("div"), data, op.emit(Pointwise("sqrt"), squares))


@dialect.op("LRN")
def local_response_norm(op: Lowering) -> Ref:
    axes, size = op.optional(1), integer(op, "size", 1)
    along = op.ints(axes) if axes and op.is_known(axes) else []
    if along not in ([1], [2, 3]) or size < 1 or size % 2 == 0:
        return shaped_like_input(op, "lrn")
    bias, alpha, beta = (number(op, name, 1.0) for name in ("bias", "alpha", "beta"))
    whole = bias // 1  # the CPU plugin keeps the bias in an integer
    meaning = ResponseNorm(along, (size // 2, size // 2), whole, alpha / size ** len(along), beta)
    return op.emit(meaning, op.input(0))
