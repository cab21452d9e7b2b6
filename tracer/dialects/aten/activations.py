"""Activations and dropout."""

from __future__ import annotations

import math

from tracer.dialects.aten.promotion import apply, scaled, where
from tracer.dialects.aten.table import Scalar, axis_of, cast, rule
from tracer.dialects.idioms.movement import filled_like, reshaped
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import PerChannel, Pointwise
from tracer.meanings.movement import Split
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref

_PLAIN = {
    **{name: Pointwise(name) for name in ("relu", "relu6", "mish", "selu", "log_sigmoid")},
    "silu": Pointwise("swish"),
    "hardswish": Pointwise("hard_swish"),
    "hardsigmoid": Pointwise("hard_sigmoid", (1 / 6, 0.5)),
}


@rule(" ".join(_PLAIN))
def plain_activation(op: Lowering, x: Ref) -> Ref:
    return op.emit(_PLAIN[op.name], x)


@rule("gelu")
def gelu(op: Lowering, x: Ref, approximate: str = "none") -> Ref:
    return apply(op, "gelu_tanh" if approximate == "tanh" else "gelu", x)


@rule("leaky_relu")
def leaky_relu(op: Lowering, x: Ref, negative_slope: float = 0.01) -> Ref:
    return op.emit(Pointwise("leaky_relu", (negative_slope,)), x)


@rule("rrelu")
def random_relu(
    op: Lowering, x: Ref, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False
) -> Ref:
    return _random_like(op, "rrelu", x) if training else leaky_relu(op, x, (lower + upper) / 2)


@rule("prelu")
def prelu(op: Lowering, x: Ref, weight: Ref) -> Ref:
    if weight.fact.size == 1:
        return apply(op, "prelu", x, reshaped(op, weight, []))
    return op.emit(PerChannel("prelu", 1, "slope"), x, weight)


@rule("_prelu_kernel")
def broadcast_prelu(op: Lowering, x: Ref, weight: Ref) -> Ref:
    return apply(op, "prelu", x, weight)


@rule("elu celu")
def elu(op: Lowering, x: Ref, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Ref:
    if input_scale == 1:
        return scaled(op, op.emit(Pointwise(op.name, (alpha,)), x), scale)
    below = scaled(op, apply(op, "expm1", scaled(op, x, input_scale)), alpha)
    return scaled(op, where(op, apply(op, "greater", x, 0), x, below), scale)


@rule("hardtanh")
def hardtanh(op: Lowering, x: Ref, min_val: Scalar = -1, max_val: Scalar = 1) -> Ref:
    return apply(op, "clip", x, min_val, max_val, dtype=x.fact.dtype)


@rule("softplus")
def softplus(op: Lowering, x: Ref, beta: float = 1, threshold: float = 20) -> Ref:
    steep = scaled(op, x, beta)
    smooth = scaled(op, apply(op, "softplus", steep), 1 / beta if beta else math.inf)
    if threshold >= 20:  # past it, the function equals x in float32
        return smooth
    return where(op, apply(op, "greater", steep, threshold), x, smooth)


@rule("threshold")
def thresholded(op: Lowering, x: Ref, threshold: Scalar, value: Scalar) -> Ref:
    return where(op, apply(op, "less_equal", x, threshold), value, x, x.fact.dtype)


@rule("hardshrink softshrink")
def shrink(op: Lowering, x: Ref, lambd: float = 0.5) -> Ref:
    if op.name == "softshrink":
        return apply(op, "sub", x, apply(op, "clip", x, -lambd, lambd))
    return where(op, apply(op, "less_equal", apply(op, "abs", x), lambd), 0, x)


@rule("glu")
def gated(op: Lowering, x: Ref, dim: int = -1) -> Ref:
    value, gate = op.emit_all(Split(dim, 2), x)
    return apply(op, "mul", value, apply(op, "sigmoid", gate))


@rule("softmax _softmax _safe_softmax special_softmax log_softmax _log_softmax special_log_softmax")
def softmax(
    op: Lowering, x: Ref, dim: int, dtype: str | None = None, half_to_float: bool = False
) -> Ref:
    axis = dim if x.fact.shape is None else axis_of(op, x, dim)
    x = cast(op, x, "float32" if half_to_float else dtype)
    axes = [axis] if x.fact.shape != () else []
    return op.emit(Softmax(axes, "log" in op.name, "safe" in op.name), x)


@rule("dropout feature_dropout alpha_dropout feature_alpha_dropout native_dropout")
def dropout(op: Lowering, x: Ref, p: float, train: bool | None) -> list[Ref]:
    is_random = train is not False and p != 0
    if op.name != "native_dropout":
        return [_random_like(op, op.name, x) if is_random else x]
    if is_random:
        return with_shapes(op, "dropout", op.shape(x), op.shape(x), dtypes=(0, "bool"), random=True)
    return [x, filled_like(op, x, 1, "bool")]


def _random_like(op: Lowering, name: str, x: Ref) -> Ref:
    return op.shaped(name, "... -> ...", x, random=True)[0]
