"""The weights of NeuralNetwork layers, which are stored flat, beside the sizes that shape them."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

from tracer.formats.faults import UNREADABLE
from tracer.ir.constant import Absent, Coding, Constant
from tracer.wire.protobuf import Document

# The bits of an element in each field; None where the quantisation says.
_BITS = {"floatValue": 32, "float16Value": 16, "rawValue": None, "int8RawValue": None}


def weight_shape(kind: str, layer: Any, field: str) -> tuple[int, ...] | None:
    """The shape of one of a layer's weights; None if the layer's parameters do not give one."""
    match kind, field:
        case "convolution", "weights":
            taps = layer.kernelSize or (3, 3)
            if layer.isDeconvolution:
                return layer.kernelChannels, layer.outputChannels // (layer.nGroups or 1), *taps
            return layer.outputChannels, layer.kernelChannels, *taps
        case "convolution3d", "weights":
            taps, groups = (layer.kernelDepth, layer.kernelHeight, layer.kernelWidth), layer.nGroups
            if layer.isDeconvolution:  # as coremltools writes them; the specification swaps two
                return layer.inputChannels, layer.outputChannels // (groups or 1), *taps
            return layer.outputChannels, layer.inputChannels // (groups or 1), *taps
        case "innerProduct", "weights":
            return layer.outputChannels, layer.inputChannels
        case "embedding", "weights":
            return layer.outputChannels, layer.inputDim
        case "embeddingND", "weights":
            return layer.embeddingSize, layer.vocabSize
        case "batchedMatmul", "weights":
            return layer.weightMatrixSecondDimension, layer.weightMatrixFirstDimension
        case "convolution" | "convolution3d" | "innerProduct" | "embedding", "bias":
            return (layer.outputChannels,)
        case "batchnorm", _:
            return (layer.channels,)
        case "scale", _:
            return tuple(layer.shapeScale if field == "scale" else layer.shapeBias)
        case "bias" | "loadConstantND", _:
            return tuple(layer.shape)
        case "loadConstant", _:
            return 1, 1, *layer.shape
        case "layerNormalization", _:
            return tuple(layer.normalizedShape)
    return None


def weight_constant(
    document: Document, weights: Any, shape: tuple[int, ...] | None, axis: int
) -> Constant:
    """Weights as a constant, flat if they do not fill `shape`. Scales lie along `axis`."""
    field, size = _stored_field(document, weights)
    bits = _BITS[field] or weights.quantization.numberOfBits
    load = partial(_stored, document, weights, field)
    if not _BITS[field] and not 1 <= bits <= 8:  # a custom layer's own bytes
        return Constant("uint8", (size,), load)
    if shape is not None and min(shape, default=0) < 0:
        shape = None
    dtype = "float16" if bits == 16 else "float32"
    if not size and shape and prod(shape):
        return Constant(dtype, shape, Absent("the weights that the file leaves out"))
    if shape is None or (prod(shape) * bits + 7) // 8 != size:
        shape = (size * 8 // bits,)
    if bits <= 8:
        codes = "int8" if field == "int8RawValue" and bits == 8 else f"uint{bits}"
        return Constant(codes, shape, load, bits < 8, _coding(weights.quantization, shape, axis))
    return Constant(dtype, shape, load)


def _stored_field(document: Document, weights: Any) -> tuple[str, int]:
    """The field that holds the weights, and its length in bytes."""
    skimmed = document.skimmed_lengths(weights) if weights.skimmed else {}
    for name in _BITS:
        width = 4 if name == "floatValue" else 1
        if size := skimmed.get(name) or len(getattr(weights, name)) * width:
            return name, size
    return "floatValue", 0


def _stored(document: Document, weights: Any, field: str) -> bytes | memoryview:
    data = document.payload(weights, field)
    if data and isinstance(data, bytes | memoryview):
        return data
    floats = data or document.whole(weights).floatValue  # in the message, or not packed in the file
    return struct.pack(f"<{len(floats)}f", *floats)


def _coding(quantization: Any, shape: tuple[int, ...], axis: int) -> Coding:
    """How quantised weights become real numbers: by a look-up table, or by scale and bias."""
    if table := quantization.lookupTableQuantization.floatValue:
        return Coding(palette=_floats(table))
    scale, bias = quantization.linearQuantization.scale, quantization.linearQuantization.bias
    is_per_channel = len(scale) > 1 and shape[axis : axis + 1] == (len(scale),)
    block = tuple([int(is_per_channel and place == axis) for place in range(len(shape))])
    if not (is_per_channel or len(scale) == 1) or len(bias) not in (0, 1, len(scale)):
        return Coding(block, Constant("float32", (), UNREADABLE))
    return Coding(block, _floats(scale), offset=_floats(bias) if bias else None)


def _floats(numbers: Sequence[float]) -> Constant:
    return Constant("float32", () if len(numbers) == 1 else (len(numbers),), lambda: list(numbers))
