"""Activations, as layers and as settings of other layers, and layers that act only in training."""

from __future__ import annotations

from typing import Any

from tracer.dialects.keras.masks import mask_of, without_values
from tracer.dialects.keras.table import (
    apply_layer,
    arguments,
    as_list,
    dialect,
    float_input,
    inputs_of,
)
from tracer.dialects.keras.weights import built_size, weight
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Split
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref

_SAME_NAME = (
    "relu relu6 elu celu selu gelu sigmoid log_sigmoid tanh softplus softsign swish mish "
    "hard_swish hard_shrink soft_shrink tanh_shrink sparse_plus sparse_sigmoid squareplus"
)
POINTWISE = {
    **{name: Pointwise(name) for name in _SAME_NAME.split()},
    "silu": Pointwise("swish"),
    "hard_silu": Pointwise("hard_swish"),
    "hard_tanh": Pointwise("clip", (-1.0, 1.0)),
    "exponential": Pointwise("exp"),
    "gelu_new": Pointwise("gelu_tanh"),
    "leaky_relu": Pointwise("leaky_relu", (0.2,)),
    "hard_sigmoid": Pointwise("hard_sigmoid", (1 / 6, 0.5)),
}


def activated(op: Lowering, data: Ref) -> Ref:
    """Applies the activation that the layer's config names."""
    activation: Any = op.attr("activation", None) or "linear"
    if isinstance(activation, dict):
        if isinstance(activation.get("config"), dict):
            return apply_layer(op, activation, [data])[0]
        activation = activation.get("config")
    name = str(activation).removesuffix("_v2")
    if name == "linear":
        return data
    if name in ("softmax", "log_softmax"):
        return op.emit(Softmax([-1], name == "log_softmax"), data)
    if name == "sparsemax":
        return op.shaped(name, "... -> ...", data)[0]
    if name == "glu":
        return gated(op, data, -1)
    if name not in POINTWISE:
        message = f"Its activation {name} is custom, and is taken to keep the shape, as Keras does."
        op.scope.report("custom-activation", "note", message)
    return op.emit(pointwise_named(op, name), data)


def pointwise_named(op: Lowering, name: str) -> Pointwise:
    if name == "hard_sigmoid" and op.node.version < 3:
        return Pointwise(name, (0.2, 0.5))
    return POINTWISE.get(name) or Pointwise(f"custom {name}")


def gated(op: Lowering, data: Ref, axis: int) -> Ref:
    value, gate = op.emit_all(Split(axis, 2), data)
    return op.emit(Pointwise("mul"), value, op.emit(Pointwise("sigmoid"), gate))


@dialect.op("Activation")
def activation(op: Lowering) -> Ref:
    return activated(op, inputs_of(op)[0])


@dialect.op("ReLU")
def relu(op: Lowering) -> Ref:
    data, ceiling = inputs_of(op)[0], op.attr("max_value", None)
    slope, threshold = op.attr("negative_slope", 0), op.attr("threshold", 0)
    if slope or threshold:
        return op.emit(Pointwise("general_relu", (slope, ceiling, threshold)), data)
    if ceiling in (None, 6):
        return op.emit(Pointwise("relu6" if ceiling else "relu"), data)
    return op.emit(Pointwise("clip", (0.0, ceiling)), data)


@dialect.op("LeakyReLU")
def leaky_relu(op: Lowering) -> Ref:
    slope = op.attr("negative_slope", op.attr("alpha", 0.3))
    return op.emit(Pointwise("leaky_relu", (slope,)), float_input(op))


@dialect.op("ELU")
def elu(op: Lowering) -> Ref:
    return op.emit(Pointwise("elu", (op.attr("alpha", 1.0),)), float_input(op))


@dialect.op("ThresholdedReLU")
def thresholded_relu(op: Lowering) -> Ref:
    return op.emit(Pointwise("thresholded_relu", (op.attr("theta", 1.0),)), float_input(op))


@dialect.op("PReLU")
def prelu(op: Lowering) -> Ref:
    data, shared = float_input(op), as_list(op.attr("shared_axes", None))
    axes = range(1, op.rank(data))
    sizes = [1 if axis in shared else built_size(op, data, axis) for axis in axes]
    return op.emit(Pointwise("prelu"), data, weight(op, "alpha", [None] * len(sizes), *sizes))


@dialect.op("Softmax")
def softmax(op: Lowering) -> Ref:
    result = op.emit(Softmax(as_list(op.attr("axis", -1))), float_input(op))
    return without_values(op, result) if mask_of(op) else result


@dialect.op(
    *["Identity", "Layer", "ActivityRegularization", "GaussianNoise", "GaussianDropout"],
    *["Dropout", "AlphaDropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"],
)
def unchanged(op: Lowering) -> list[Ref]:
    if "Dropout" in op.name and arguments(op, "inputs", "training")[1] is True:
        return op.shaped("dropout", "... -> ...", *inputs_of(op), random=True)
    op.ignore("data_format")
    return inputs_of(op)
