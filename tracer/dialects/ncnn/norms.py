"""Normalisations, reductions and scans."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, scaled, scaled_and_biased
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import positive_attr, rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.elementwise import per_channel
from tracer.dialects.ncnn.table import (
    at_rank,
    axis_of,
    batched,
    blob,
    dialect,
    enum_attr,
    first_of,
    stored,
    unbatched,
    weight,
)
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.reduce import BatchNorm, Cumulative, Norm, Reduce, Softmax
from tracer.meanings.response_norm import ResponseNorm
from tracer.steps.record import Ref

# indexed by `operation`
_REDUCTIONS = "sum l1 sum_square mean max min prod l1 l2 log_sum log_sum_exp"
_TOO_OLD = "it is from an old converter that numbered axes differently, and ncnn refuses it"


@dialect.op("LRN")
def local_response_norm(op: Lowering) -> Ref:
    if rank_of(blob(op)) not in (1, 2, 3):
        return op.shaped("lrn", "... -> ...")[0]
    data, size = at_rank(op, blob(op), 3), positive_attr(op, "local_size", 5)
    axes, reach = [1, 2] if op.attr("region_type", 0) else [0], (size // 2, (size - 1) // 2)
    alpha = op.attr("alpha", 1.0) / size ** len(axes)
    meaning = ResponseNorm(axes, reach, op.attr("bias", 1.0), alpha, op.attr("beta", 0.75))
    return _in_input_rank(op, op.emit(meaning, data))


@dialect.op("BatchNorm")
def batch_norm(op: Lowering) -> Ref:
    op.ignore("channels")
    vectors = [weight(op, name) for name in ("slope", "bias", "mean", "var")]
    return op.emit(BatchNorm(0, op.attr("eps", 0.0)), blob(op), *vectors)


def _with_channels(op: Lowering) -> Ref:
    """The blob with at least three axes, for layers that treat a matrix as one channel."""
    return at_rank(op, blob(op), max(op.rank(blob(op)), 3))


def _in_input_rank(op: Lowering, result: Ref) -> Ref:
    return at_rank(op, result, op.rank(blob(op)))


def _affine(op: Lowering, data: Ref) -> Ref:
    return scaled_and_biased(op, data, stored(op, "gamma"), stored(op, "beta"), 0)


@dialect.op("InstanceNorm")
def instance_norm(op: Lowering) -> Ref:
    op.ignore("channels")
    data = _with_channels(op)
    norm = Norm("standard", list(range(1, op.rank(data))), op.attr("eps", 0.001), channel_axis=0)
    return _in_input_rank(op, _affine(op, op.emit(norm, data)))


@dialect.op("GroupNorm")
def group_norm(op: Lowering) -> Ref:
    data, rank = blob(op), op.rank(blob(op))
    op.scope.equal(op.shape(data)[0], op.attr("channels", 0), "channels", what="scale", axis=0)
    axes, groups = list(range(1, rank + 1)), positive_attr(op, "group", 1)
    normed = op.emit(Norm("standard", axes, op.attr("eps", 0.001), groups), batched(op, data, rank))
    return _affine(op, unbatched(op, normed))


@dialect.op("LayerNorm", "RMSNorm")
def layer_norm(op: Lowering) -> Ref:
    """It normalises the fewest inner axes that make up affine_size, and never the channels."""
    data, size = blob(op), op.attr("affine_size", 0)
    shape = op.shape(data)
    runs = [shape[-count:] for count in range(1, max(len(shape), 2))]
    gaps = [dims.product(run) - size for run in runs]
    possible = [run for run, gap in zip(runs, gaps) if dims.least(gap) <= 0 <= dims.greatest(gap)]
    run = (possible or runs[-1:])[0]
    if len(runs) > 1 and possible and dims.product(run) != size:
        return op.shaped("norm_of_unknown_axes", "... -> ...")[0]
    function = "standard" if op.name == "LayerNorm" else "rms"
    axes = list(range(len(shape) - len(run), len(shape)))
    result = op.emit(Norm(function, axes, op.attr("eps", 0.001)), data)
    for name, combine in (("gamma", "mul"), ("beta", "add")):
        if vector := stored(op, name):
            if len(run) == 1:
                result = op.emit(PerChannel(combine, -1, name), result, vector)
            else:
                result = op.emit(Pointwise(combine), result, reshaped(op, vector, run))
    return result


@dialect.op("Normalize")
def normalize(op: Lowering) -> Ref:
    data, epsilon, mode = _with_channels(op), op.attr("eps", 0.0001), op.attr("eps_mode", 0)
    axes = [0] * bool(op.attr("across_channel", 1))
    axes += range(1, op.rank(data)) if op.attr("across_spatial", 0) else ()
    factors, is_shared = weight(op, "scale"), op.attr("channel_shared", 0)
    if not axes:
        return blob(op)
    if mode:
        normed = op.emit(Norm("l2", axes, epsilon * epsilon if mode == 1 else epsilon), data)
    else:
        total = applied(op, "add", op.emit(Reduce("sum_square", axes, True), data), epsilon)
        normed = op.emit(Pointwise("mul"), data, applied(op, "rsqrt", total))
    if is_shared and factors.fact.size != 1:
        factors = first_of(op, factors)
    return _in_input_rank(op, per_channel(op, "mul", normed, factors, "scale"))


@dialect.op("MVN")
def mean_variance_norm(op: Lowering) -> Ref:
    data, epsilon = _with_channels(op), op.attr("eps", 0.0001)
    first = 0 if op.attr("across_channels", 0) else 1
    mean = Reduce("mean", list(range(first, op.rank(data))), True)
    result = op.emit(Pointwise("sub"), data, op.emit(mean, data))
    if op.attr("normalize_variance", 0):
        deviation = applied(op, "sqrt", op.emit(mean, applied(op, "square", result)))
        result = op.emit(Pointwise("div"), result, applied(op, "add", deviation, epsilon))
    return result


@dialect.op("Softmax")
def softmax(op: Lowering) -> Ref:
    data, axis = blob(op), op.attr("axis", 0)
    if not op.attr("fixbug0", 0) and axis:
        op.invalid(_TOO_OLD)
    if (rank := op.rank(data)) > 1 and not -rank <= axis < rank:
        message = f"its input has no axis {axis}, so ncnn passes it on unchanged"
        op.scope.report("no-effect", "warning", message)
        return data
    return op.emit(Softmax([axis_of(op, data)]), data)


@dialect.op("CumulativeSum")
def cumulative_sum(op: Lowering) -> Ref:
    return op.emit(Cumulative("sum", axis_of(op, blob(op))), blob(op))


@dialect.op("Reduction")
def reduction(op: Lowering) -> Ref:
    data, axes = blob(op), op.attr("axes", [])
    function = enum_attr(op, "operation", _REDUCTIONS.split())
    if not op.attr("fixbug0", 0) and axes:
        op.invalid(_TOO_OLD)
    is_whole = op.attr("reduce_all", 1) or op.rank(data) == 1
    axes = None if is_whole else sorted(set(op.scope.axes(axes, op.rank(data))))
    result = op.emit(Reduce(function, axes, bool(op.attr("keepdims", 0))), data)
    result = reshaped(op, result, [1]) if result.fact.shape == () else result
    return scaled(op, result, op.attr("coeff", 1.0))
