"""Layers on the height and the width, and the preprocessing of image inputs."""

from __future__ import annotations

from tracer.dialects.coreml.table import FLOAT, LayerInputs, edges, rule
from tracer.dialects.coreml.windows import as_batch
from tracer.dialects.idioms import coreml as idioms
from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.meanings.blocks import DepthToSpace
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref

_COORDINATES = {
    "DEFAULT": "asymmetric",
    "ALIGN_CORNERS_TRUE": "align_corners",
    "ALIGN_CORNERS_FALSE": "half_pixel",
    "STRICT_ALIGN_ENDPOINTS_MODE": "align_corners",
    "ALIGN_ENDPOINTS_MODE": "centred_align_corners",
    "UPSAMPLE_MODE": "asymmetric",
}


def _pair(op: Lowering, field: str, default: int) -> list[int]:
    pair: list[int] = op.attr(field, [default] * 2)
    return pair if len(pair) == 2 else op.invalid(f"its {field} {pair} is not a height and width")


@rule("scaler")
def scale_pixels(op: Lowering, layer: LayerInputs) -> Ref:
    op.ignore("redBias", "greenBias", "blueBias", "grayBias")
    biases = [op.attr(f"{colour}Bias", 0.0) for colour in op.attr("_colours")]
    image = scaled(op, layer[0], op.attr("channelScale", 0) or 1)
    vector = op.literal(biases, FLOAT) if any(biases) else None
    return idioms.per_channel(op, "add", -3, "bias", image, vector)


@rule("meanImage")
def subtract_mean(op: Lowering, layer: LayerInputs) -> Ref:
    image = layer[0]
    return op.emit(Pointwise("sub"), image, reshaped(op, layer[1], op.shape(image)[-3:]))


@rule("padding")
def padding(op: Lowering, layer: LayerInputs) -> Ref:
    amounts = [amount for pair in edges(op, op.attr("paddingAmounts", {})) for amount in pair]
    for field, mode in (("reflection", "reflect"), ("replication", "edge")):
        if op.attr(field, None) is not None:
            return idioms.padded(op, layer[0], amounts, mode)
    value = op.attr("constant", {}).get("value")
    values = [op.literal(value, FLOAT)] if value else []
    return idioms.padded(op, layer[0], amounts, "constant", *values)


@rule("crop")
def crop(op: Lowering, layer: LayerInputs) -> Ref:
    offset, border = _pair(op, "offset", 0), edges(op, op.attr("cropAmounts", {}))
    if layer.count == 1:
        return idioms.padded(op, layer[0], [-n for pair in border for n in pair], "constant")
    sizes = op.literal(op.shape(op.input(1))[-2:])
    return op.emit(Crop([-2, -1]), layer[0], op.literal(offset), sizes)


@rule("upsample")
def upsample(op: Lowering, layer: LayerInputs) -> Ref:
    whole, spacing = _pair(op, "scalingFactor", 1), op.attr("linearUpsampleMode", "DEFAULT")
    scales = op.attr("fractionalScalingFactor", whole)
    if op.attr("mode", "NN") == "NN":
        return idioms.upsampled(op, layer[0], scales, "nearest", "asymmetric")
    return idioms.upsampled(op, layer[0], scales, "linear", _COORDINATES.get(spacing, "unknown"))


@rule("resizeBilinear")
def resize(op: Lowering, layer: LayerInputs) -> Ref:
    method = op.attr("mode", {}).get("samplingMethod", "STRICT_ALIGN_ENDPOINTS_MODE")
    coordinates = _COORDINATES.get(method, "offset_corners")
    return idioms.resized(op, layer[0], _pair(op, "targetSize", 1), "linear", coordinates)


@rule("cropResize")
def crop_resize(op: Lowering, layer: LayerInputs) -> list[Ref]:
    """A box of five numbers starts with its image's index. One of four applies to every image."""
    images = "1" if op.shape(op.input(1), 5)[2] == 5 else "N"
    signature = f"..., N, C, _, _; R, 1, _, 1, 1 -> R, {images}, C, h, w"
    sizes = dict(zip("hw", _pair(op, "targetSize", 1)))
    return op.shaped("crop_and_resize", signature, dtypes=[FLOAT], sizes=sizes)


@rule("reorganizeData")
def reorganize(op: Lowering, layer: LayerInputs) -> Ref:
    mode = op.attr("mode", "SPACE_TO_DEPTH")
    how = mode != "PIXEL_SHUFFLE", mode == "SPACE_TO_DEPTH"
    meaning = DepthToSpace(op.attr("blockSize"), "NCHW", *how)
    return as_batch(op, layer[0], lambda data: op.emit(meaning, data))
