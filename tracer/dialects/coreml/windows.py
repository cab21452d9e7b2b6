"""Convolutions and pools."""

from __future__ import annotations

from collections.abc import Callable

from tracer.dialects.coreml.table import LayerInputs, edges, rule
from tracer.dialects.idioms.coreml import per_channel
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window
from tracer.steps.record import Ref

_SIDES = ("Depth", "Height", "Width")
_FACES = (("Front", "Back"), ("Top", "Bottom"), ("Left", "Right"))


def as_batch(op: Lowering, data: Ref, lower: Callable[[Ref], Ref]) -> Ref:
    """Applies `lower`, which needs (N, C, H, W), with all leading axes merged into N."""
    if data.fact.shape is not None and op.rank(data) == 4:
        return lower(data)
    shape = op.shape(data)
    op.scope.axis(-3, len(shape))
    if len(shape) == 3:
        return op.emit(DropAxes([0]), lower(op.emit(InsertAxes([0]), data)))
    if len(shape) == 5 and shape[0] == 1:
        return op.emit(InsertAxes([0]), lower(op.emit(DropAxes([0]), data)))
    result = lower(op.emit(Flatten(0, -4), data))
    return reshaped(op, result, shape[:-3] + op.shape(result)[1:])


def _window(op: Lowering) -> Window:
    window = Window(op.attr("stride", ()), op.attr("dilationFactor", ()))
    if (same := op.attr("same", None)) is not None:
        window.padding = "same_lower" if same.get("asymmetryMode") == "TOP_LEFT_HEAVY" else "same"
    elif (complete := op.attr("includeLastPixel", None)) is not None:
        amounts = complete.get("paddingAmounts", [0, 0])
        window.padding = [(amount, amount) for amount in amounts]
        window.rounding = "ceil_inside" if any(amounts) else "ceil"
    else:
        window.padding = edges(op, op.attr("valid", {}).get("paddingAmounts", {}))
    return window


def _window_3d(op: Lowering) -> Window:
    strides = [op.attr(f"stride{side}", 1) for side in _SIDES]
    dilations = [op.attr(f"dilation{side}", 1) for side in _SIDES]
    pads = [
        (op.attr(f"customPadding{near}", 0), op.attr(f"customPadding{far}", 0))
        for near, far in _FACES
    ]
    kind = op.attr("paddingType", "CUSTOM")
    return Window(strides, dilations, {"SAME": "same", "VALID": "valid"}.get(kind, pads))


def _convolved(op: Lowering, layer: LayerInputs, data: Ref, window: Window, space: str) -> Ref:
    op.ignore("kernelSize", *[f"kernel{side}" for side in _SIDES])
    kernel = layer[1] if layer.count > 1 else layer.weight("weights")
    groups, stated = op.attr("nGroups", 0) or 1, op.attr("outputShape", [])
    if op.attr("isDeconvolution", False):
        meaning = ConvTranspose(window, f"NC{space}", f"IO{space}", groups, checked=False)
        result = op.emit(meaning, data, kernel, *([op.literal(stated)] if stated else []))
    else:
        result = op.emit(Conv(window, f"NC{space}", f"OI{space}", groups), data, kernel)
    return per_channel(op, "add", 1, "bias", result, layer.optional("bias"))


@rule("convolution")
def convolution(op: Lowering, layer: LayerInputs) -> Ref:
    return as_batch(op, layer[0], lambda data: _convolved(op, layer, data, _window(op), "HW"))


@rule("convolution3d")
def convolution_3d(op: Lowering, layer: LayerInputs) -> Ref:
    return _convolved(op, layer, layer[0], _window_3d(op), "DHW")


def _function(op: Lowering) -> str:
    return {"AVERAGE": "mean", "L2": "l2"}.get(op.attr("type", "MAX"), "max")


@rule("pooling")
def pooling(op: Lowering, layer: LayerInputs) -> Ref:
    function, size, window = _function(op), op.attr("kernelSize", [3, 3]), _window(op)
    counts_pads = not op.attr("avgPoolExcludePadding", False) and function == "mean"
    if op.attr("globalPooling", False):
        return op.emit(Reduce(function, [-2, -1], True), layer[0])
    meaning = Pool(function, size, window, "NCHW", counts_pads)
    return as_batch(op, layer[0], lambda data: op.emit(meaning, data))


@rule("pooling3d")
def pooling_3d(op: Lowering, layer: LayerInputs) -> Ref:
    function, size = _function(op), [op.attr(f"kernel{side}") for side in _SIDES]
    counts_pads = not op.attr("countExcludePadding", False) and function == "mean"
    return op.emit(Pool(function, size, _window_3d(op), "NCDHW", counts_pads), layer[0])


@rule("globalPooling3d")
def global_pooling_3d(op: Lowering, layer: LayerInputs) -> Ref:
    return op.emit(Reduce(_function(op), [-3, -2, -1], True), layer[0])
