"""Activations, as layers and fused into others."""

from __future__ import annotations

import math

from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.table import blob, dialect
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.steps.record import Ref

_LARGEST = 3.4028234663852886e38

dialect.pointwise(AbsVal="abs", BNLL="softplus", Erf="erf", Mish="mish", Sigmoid="sigmoid")
dialect.pointwise(Softplus="softplus", Swish="swish", TanH="tanh")


def activated(op: Lowering, data: Ref) -> Ref:
    """Applies the layer's fused activation. ncnn ignores a type that it does not know."""
    kind, given = op.attr("activation_type", 0), op.attr("activation_params", [])
    needed = {2: 1, 3: 2, 6: 2}.get(kind, 0)
    if len(given) < needed:
        op.invalid(f"its activation needs {needed} parameters and has {len(given)}")
    if kind == 3:
        return applied(op, "clip", data, *given[:2])
    if kind == 6:
        return _hard_swish(op, data, *given[:2])
    function = {1: "relu", 2: "leaky_relu", 4: "sigmoid", 5: "mish"}.get(kind)
    return op.emit(Pointwise(function, tuple(given[:needed])), data) if function else data


def _hard_swish(op: Lowering, data: Ref, alpha: float, beta: float) -> Ref:
    if math.isclose(alpha, 1 / 6, rel_tol=1e-5) and beta == 0.5:
        return op.emit(Pointwise("hard_swish"), data)
    return op.emit(Pointwise("mul"), data, op.emit(Pointwise("hard_sigmoid", (alpha, beta)), data))


@dialect.op("HardSwish")
def hard_swish(op: Lowering) -> Ref:
    return _hard_swish(op, blob(op), op.attr("alpha", 0.2), op.attr("beta", 0.5))


def _with_parameters(layer: str, function: str, defaults: dict[str, float]) -> None:
    @dialect.op(layer)
    def rule(op: Lowering) -> Ref:
        params = tuple([op.attr(name, default) for name, default in defaults.items()])
        return op.emit(Pointwise(function, params), blob(op))


_with_parameters("CELU", "celu", {"alpha": 1.0})
_with_parameters("ELU", "elu", {"alpha": 0.1})
_with_parameters("HardSigmoid", "hard_sigmoid", {"alpha": 0.2, "beta": 0.5})
_with_parameters("SELU", "selu", {"alpha": 1.67326324, "lambda": 1.050700987})
_with_parameters("Shrink", "shrink", {"bias": 0.0, "lambd": 0.5})


@dialect.op("ReLU")
def relu(op: Lowering) -> Ref:
    slope = op.attr("slope", 0.0)
    return op.emit(Pointwise("leaky_relu", (slope,)) if slope else Pointwise("relu"), blob(op))


@dialect.op("GELU")
def gelu(op: Lowering) -> Ref:
    return op.emit(Pointwise("gelu_tanh" if op.attr("fast_gelu", 0) else "gelu"), blob(op))


@dialect.op("Clip")
def clip(op: Lowering) -> Ref:
    return applied(op, "clip", blob(op), op.attr("min", -_LARGEST), op.attr("max", _LARGEST))


@dialect.op("Threshold")
def threshold(op: Lowering) -> Ref:
    return op.emit(Cast("float32"), applied(op, "greater", blob(op), op.attr("threshold", 0.0)))
