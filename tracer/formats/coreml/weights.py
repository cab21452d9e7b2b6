"""The weights of NeuralNetwork layers, which are stored flat, beside the sizes that shape them."""

from __future__ import annotations

import struct
from functools import partial
from math import prod
from typing import Any

from tracer.formats.faults import UNREADABLE
from tracer.ir.constant import Absent, Constant, Payload
from tracer.wire.protobuf import Document

# The bits of an element in each field; None where the quantisation says.
_BITS = {"floatValue": 32, "float16Value": 16, "rawValue": None, "int8RawValue": None}


def weight_shape(kind: str, layer: Any, field: str) -> tuple[int, ...] | None:
    """The shape that a layer gives one of its weights; None for those that are only a run."""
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
    """Weights that do not fill `shape` stay flat. Quantised ones have a scale along `axis`."""
    sizes = document.skimmed_lengths(weights) or {
        name: len(getattr(weights, name)) * (4 if name == "floatValue" else 1) for name in _BITS
    }
    field = next((name for name in _BITS if sizes.get(name)), "floatValue")
    size, bits = sizes.get(field, 0), _BITS[field] or weights.quantization.numberOfBits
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
        how = weights.quantization, field == "int8RawValue", shape, axis
        return Constant(dtype, shape, lambda: _dequantized(load(), *how))
    return Constant(dtype, shape, load)


def _stored(document: Document, weights: Any, field: str) -> bytes | memoryview:
    data = document.payload(weights, field)
    if data and isinstance(data, bytes | memoryview):
        return data
    floats = data or document.whole(weights).floatValue  # in the message, or not packed in the file
    return struct.pack(f"<{len(floats)}f", *floats)


def _dequantized(
    data: bytes | memoryview, quantization: Any, is_signed: bool, shape: tuple[int, ...], axis: int
) -> Payload:
    import numpy as np

    width, count = quantization.numberOfBits, prod(shape)
    codes: Any = np.frombuffer(data, np.int8 if is_signed and width == 8 else np.uint8)
    if width < 8:  # packed from the high bits down
        rows = np.unpackbits(codes, count=count * width).reshape(count, width)
        codes = np.packbits(rows, axis=1) >> (8 - width)
    along = (-1, *[1] * (len(shape) - 1 - axis))
    linear = quantization.linearQuantization
    try:
        codes = codes.reshape(shape)
        if table := quantization.lookupTableQuantization.floatValue:
            real = np.array(table)[codes]
        else:
            real = codes * np.reshape(linear.scale, along) + np.reshape(linear.bias or [0], along)
    except (IndexError, ValueError):
        return UNREADABLE
    return bytes(real.astype("<f4").tobytes())
