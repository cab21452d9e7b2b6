"""Pointwise layers, activations and reductions."""

from __future__ import annotations

from tracer.dialects.coreml.table import FLOAT, LayerInputs, rule
from tracer.dialects.idioms import coreml as idioms
from tracer.dialects.idioms.arithmetic import applied, scaled
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import Copy, Pointwise
from tracer.meanings.floats import exact_ratio
from tracer.meanings.reduce import Cumulative, Reduce, Softmax
from tracer.steps.record import Ref

_SAME_NAME = (
    "ceil floor sign round exp2 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf "
    "min max"
)
_FUNCTIONS = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"{name}Broadcastable": name for name in ("add", "min", "max", "mod", "pow")},
    "subtractBroadcastable": "sub",
    "multiplyBroadcastable": "mul",
    "divideBroadcastable": "div",
    "floorDivBroadcastable": "floordiv",
    "average": "mean",
}
# With only one input, these use their field alpha as the second.
_WITH_ALPHA = {
    "add": "add",
    "multiply": "mul",
    "equal": "equal",
    "notEqual": "not_equal",
    "lessThan": "less",
    "lessEqual": "less_equal",
    "greaterThan": "greater",
    "greaterEqual": "greater_equal",
}
# Each activation's function, and how many of alpha and beta it takes.
ACTIVATIONS = {
    **{name: (name, 0) for name in ("tanh", "sigmoid", "softsign", "softplus")},
    "ReLU": ("relu", 0),
    "leakyReLU": ("leaky_relu", 1),
    "thresholdedReLU": ("relu_from", 1),
    "ELU": ("elu", 1),
    "sigmoidHard": ("hard_sigmoid", 2),
}
_REDUCTIONS = {
    **{f"reduce{name}": name.lower() for name in ("L1", "L2", "Max", "Min", "Sum", "Prod", "Mean")},
    "reduceLogSum": "log_sum",
    "reduceSumSquare": "sum_square",
    "reduceLogSumExp": "log_sum_exp",
}
_LETTERS = {"C": -3, "H": -2, "W": -1}
EPSILON = 1e-6


@rule("copy")
def copy(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(Copy(), layer[0])


@rule(*_FUNCTIONS)
def pointwise(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(Pointwise(_FUNCTIONS[op.name]), *layer.inputs())


@rule(*_WITH_ALPHA)
def with_alpha(op: Lowering, layer: LayerInputs) -> Ref:
    function, alpha = _WITH_ALPHA[op.name], op.attr("alpha", 0.0)
    if layer.count == 1:
        return applied(op, function, layer[0], alpha)
    return op.emit(Pointwise(function), *layer.inputs())


@rule("logicalAnd", "logicalOr", "logicalXor", "logicalNot")
def logical(op: Lowering, layer: LayerInputs) -> Ref:
    truths = [layer.typed(index, "bool") for index in range(1 if op.name == "logicalNot" else 2)]
    return op.emit(Pointwise(op.name.removeprefix("logical").lower()), *truths)


@rule("whereBroadcastable")
def where(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(Pointwise("where"), layer.typed(0, "bool"), layer[1], layer[2])


@rule("clip")
def clip(op: Lowering, layer: LayerInputs) -> Ref:
    bounds = [op.literal(op.attr(name, 0.0), FLOAT) for name in ("minVal", "maxVal")]
    return op.emit(Pointwise("clip"), layer[0], *bounds)


@rule("unary")
def unary(op: Lowering, layer: LayerInputs) -> Ref:
    data = scaled(op, layer[0], op.attr("scale", 0) or 1, op.attr("shift", 0.0))
    kind, alpha, epsilon = op.attr("type", "SQRT"), op.attr("alpha", 0.0), op.attr("epsilon", 0)
    if function := {"POWER": "pow", "THRESHOLD": "max"}.get(kind):
        return applied(op, function, data, alpha)
    if function := {"RSQRT": "rsqrt", "INVERSE": "reciprocal", "LOG": "log"}.get(kind):
        return idioms.with_epsilon(op, function, data, epsilon or EPSILON)
    return op.emit(Pointwise(str(kind).lower()), data)


@rule("activation")
def activation(op: Lowering, layer: LayerInputs) -> Ref:
    kind = next((key for key in op.node.attributes if not key.startswith("_")), None)
    fields = op.attr(kind) if kind else op.invalid("it names no activation")
    data, alpha, beta = layer[0], fields.get("alpha", 0.0), fields.get("beta", 0.0)
    if kind == "linear":
        return scaled(op, data, alpha, beta)
    if kind == "scaledTanh":
        return idioms.scaled_tanh(op, data, alpha, beta)
    if kind == "PReLU":
        return idioms.per_channel(op, "prelu", -3, "slope", data, layer.weight("PReLU/alpha"))
    if kind == "parametricSoftplus":
        factors = layer.weight(f"{kind}/alpha"), layer.weight(f"{kind}/beta")
        return idioms.parametric_softplus(op, data, -3, *factors)
    function, count = ACTIVATIONS[kind or ""]
    return op.emit(Pointwise(function, (alpha, beta)[:count]), data)


@rule("gelu")
def gelu(op: Lowering, layer: LayerInputs) -> Ref:
    return idioms.gelu(op, layer[0], op.attr("mode", "EXACT"))


@rule("clampedReLU")
def clamped_relu(op: Lowering, layer: LayerInputs) -> Ref:
    return idioms.clamped_relu(op, layer[0], op.attr("alpha", 0.0), op.attr("beta", 0.0))


@rule("softmax", "softmaxND")
def softmax(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(Softmax([op.attr("axis", -3 if op.name == "softmax" else 0)]), layer[0])


@rule("cumSum")
def cumulative_sum(op: Lowering, layer: LayerInputs) -> Ref:
    stated = op.attr("axis", 0)
    axis = op.integer(layer[1]) if layer.count > 1 else stated
    how = op.attr("excludeFinalSum", False), op.attr("reverse", False)
    return op.emit(Cumulative("sum", axis, *how), layer[0])


@rule("reduce")
def reduce_letters(op: Lowering, layer: LayerInputs) -> Ref:
    data, mode, epsilon = layer[0], str(op.attr("mode", "SUM")), op.attr("epsilon", 0)
    axes = [_LETTERS.get(letter, 0) for letter in str(op.attr("axis", "CHW"))]
    if mode == "LOGSUM":  # the sum of the logarithms, unlike reduceLogSum
        data, mode = idioms.with_epsilon(op, "log", data, epsilon or EPSILON), "SUM"
    function = {"AVG": "mean", "SUMSQUARE": "sum_square"}.get(mode, mode.lower())
    return op.emit(Reduce(function, axes, True, "int64" if mode == "ARGMAX" else None), data)


@rule(*_REDUCTIONS)
def reduce(op: Lowering, layer: LayerInputs) -> Ref:
    axes = op.attr("axes", None)
    axes = None if op.attr("reduceAll", False) else axes
    function = _REDUCTIONS[op.name]
    # Sizes are reduced as integers, since a float sum or product would depend on its order.
    is_on_sizes = function in ("sum", "prod", "min", "max") and _holds_sizes(op, layer[0])
    data = layer.indices(0) if is_on_sizes else layer[0]
    return op.emit(Reduce(function, axes, op.attr("keepDims", False)), data)


def _holds_sizes(op: Lowering, blob: Ref) -> bool:
    ratios = [exact_ratio(one) for one in op.fact(blob).contents or ()]
    return bool(ratios) and all(one is not None and one.bottom == 1 for one in ratios)


@rule("argMax", "argMin")
def reduce_to_index(op: Lowering, layer: LayerInputs) -> Ref:
    keep = not op.attr("removeDim", False)
    return op.emit(Reduce(op.name.lower(), [op.attr("axis", 0)], keep, "int64"), layer[0])
