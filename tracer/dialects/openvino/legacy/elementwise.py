"""Legacy activations, arithmetic, normalisations and reductions."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import applied, scaled
from tracer.dialects.idioms.movement import copy_input
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import (
    element_type,
    flag,
    integer,
    number,
    numbers,
    word,
)
from tracer.dialects.openvino.elementwise import BINARY
from tracer.dialects.openvino.legacy.layer import layer, per_channel, port_inputs
from tracer.dialects.openvino.reductions import REDUCTIONS, l2_normalized, reduced
from tracer.dialects.openvino.results import shaped_like_input
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.movement import with_size
from tracer.meanings.quantization import FakeQuantize
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref

_FUNCTIONS = {"logistic": "sigmoid", "hardsigmoid": "hard_sigmoid"}
_COEFFICIENTS = {
    "elu": {"alpha": 1.0},
    "hard_sigmoid": {"alpha": 0.2, "beta": 0.5},
    "selu": {"alpha": 1.67326, "gamma": 1.0507},
}
_OPERATIONS = {
    **{name: name for name in BINARY.values()},
    **{f"logical_{name}": name for name in ("and", "or", "xor", "not")},
    "sum": "add",
    "prod": "mul",
    "squared_diff": "squared_difference",
    "floor_mod": "mod",
    "select": "where",
}
_REDUCTIONS = REDUCTIONS | {
    "ReduceAnd": "all",
    "ReduceOr": "any",
    "ReduceLogSum": "log_sum",
    "ReduceLogSumExp": "log_sum_exp",
    "ReduceSumSquare": "sum_square",
}
_ACTIVATIONS = "Ceil ELU HardSigmoid Logistic Neg Not Reciprocal ReLU ReLU6 Selu Softplus Softsign"


@layer("Activation", "TanH", "Tanh", *_ACTIVATIONS.split())
def activation(op: Lowering) -> Ref:
    name, data = word(op, "type", op.node.op), op.input(0)
    function = _FUNCTIONS.get(name, name)
    if function == "relu" and (slope := number(op, "negative_slope", 0)):
        return op.emit(Pointwise("leaky_relu", (slope,)), data)
    if function in ("relu6", "clamp"):
        limits = number(op, "min", 0), number(op, "max", number(op, "n", 6))
        return op.emit(Pointwise("clip", limits), data)
    given = [number(op, key, default) for key, default in _COEFFICIENTS.get(function, {}).items()]
    return op.emit(Pointwise(function, tuple(given), data.fact.dtype), data)


layer("Copy")(copy_input)


@layer("Convert")
def convert(op: Lowering) -> Ref:
    return op.emit(Cast(element_type(op, "precision", op.declared().dtype)), op.input(0))


@layer("Power")
def power(op: Lowering) -> Ref:
    data = scaled(op, op.input(0), number(op, "scale", 1), number(op, "shift", 0))
    exponent = number(op, "power", 1)
    return data if exponent == 1 else applied(op, "pow", data, exponent)


@layer("Eltwise")
def eltwise(op: Lowering) -> Ref:
    operation, operands = word(op, "operation", "sum") or "sum", op.inputs()
    if weights := numbers(op, "coeff"):
        operands = [scaled(op, *pair) for pair in zip(operands, weights)]
    meaning = Pointwise(_OPERATIONS.get(operation, operation), dtype=op.declared().dtype)
    return op.emit(meaning, *operands)


@layer("ScaleShift")
def scale_shift(op: Lowering) -> Ref:
    return per_channel(op, "add", per_channel(op, "mul", op.input(0), "weights", 1), "biases", 2)


@layer("PReLU")
def prelu(op: Lowering) -> Ref:
    op.ignore("channel_shared")  # the count of the slopes says as much
    return per_channel(op, "prelu", op.input(0), "weights", 1)


@layer("Normalize")
def normalize(op: Lowering) -> Ref:
    op.ignore("channel_shared")
    data = op.input(0)
    axes = range(1, op.rank(data)) if flag(op, "across_spatial") else [1]
    return per_channel(op, "mul", l2_normalized(op, data, axes, number(op, "eps", 0)), "weights", 1)


@layer("BatchNormalization", "Bias", "LRN", "Norm", "PowerFile", "ScatterUpdate")
def shaped_as_its_input(op: Lowering) -> Ref:
    name = op.node.op.lower()
    return shaped_like_input(op, "lrn" if name == "norm" else name)


@layer("Quantize")
def quantize(op: Lowering) -> Ref:
    return op.emit(FakeQuantize(int(number(op, "levels", 256))), *op.inputs())


@layer("LogSoftMax", "LogSoftmax")
def log_softmax(op: Lowering) -> Ref:
    return op.emit(Softmax([integer(op, "axis", -1)], log=True), op.input(0))


@layer(*_REDUCTIONS)
def reduce(op: Lowering) -> Ref:
    return reduced(op, _REDUCTIONS[op.node.op], keep=flag(op, "keep_dims", True))


@layer("ArgMax")
def arg_max(op: Lowering) -> list[Ref]:
    shape, best = op.shape(port_inputs(op)[0]), integer(op, "top_k", 1)
    if "axis" in op.node.attributes:
        axis = op.scope.axis(integer(op, "axis"), len(shape))
        return with_shapes(op, "argmax", with_size(shape, axis, best))
    rows = 2 if flag(op, "out_max_val") else 1
    return with_shapes(op, "argmax", [*shape[:1], rows, best, *[1] * (len(shape) - 3)])
