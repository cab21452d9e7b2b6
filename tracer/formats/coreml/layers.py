"""Turns one NeuralNetwork layer into a node.

Its weights become operands after its inputs, and the attribute `_weights` has their names. The file
stores them flat, so their shapes come from the layer's parameters.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any

from google.protobuf.message import Message

from tracer.formats.coreml.network_schema import ENUMS, FIRST_LAYER_FIELD
from tracer.formats.faults import UNREADABLE
from tracer.formats.sharing import AttributePool
from tracer.ir.constant import Absent, Coding, Constant
from tracer.ir.graph import Node, Value
from tracer.ir.types import Declared
from tracer.ir.unread import Unread
from tracer.wire.protobuf import Document

# The bits of an element in each field; None where the quantisation says.
_BITS = {"floatValue": 32, "float16Value": 16, "rawValue": None, "int8RawValue": None}
_SCALARS = (int, float, bool, str)
_CONSTANTS = ("loadConstant", "loadConstantND")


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
    load = partial(_stored_bytes, document, weights, field)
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


def _stored_bytes(document: Document, weights: Any, field: str) -> bytes | memoryview:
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


def kind_of(layer: Any) -> tuple[str, Any]:
    """A layer's type and its parameters."""
    for field, parameters in layer.ListFields():
        if field.number >= FIRST_LAYER_FIELD:
            return field.name, parameters
    return "unknown layer", None


def layer_node(
    document: Document, layer: Any, inputs: list[Value], constants: list[Value], pool: AttributePool
) -> Node:
    """The layer's node. Its weights are also added to `constants`."""
    kind, parameters = kind_of(layer)
    outputs = [Value(name) for name in layer.output[:]]
    for value, tensor in zip(outputs, layer.outputTensor[:]):
        sizes = (
            tensor.dimValue if len(tensor.dimValue) == tensor.rank else [0] * min(tensor.rank, 8)
        )
        value.declared = Declared(None, tuple([n if n > 0 else None for n in sizes]) or None)
    stored_weights: dict[str, Any] = {}
    attributes = {} if parameters is None else plain_fields(parameters, stored_weights)
    node = Node(layer.name, "coreml", kind, inputs, outputs, attributes)
    node.extension = "custom" if kind == "custom" else None
    if parameters is None:
        node.payload = Unread(lambda: [document.data])
    elif kind == "custom" and parameters.parameters:  # a map, which the file keeps in no order
        entries = parameters.parameters
        attributes["parameters"] = {str(one.key): plain_fields(one.value) for one in entries}
    weights = {}
    for path, stored in stored_weights.items():
        if path == "bias" and not getattr(parameters, "hasBias", True):
            continue
        shape = weight_shape(kind, parameters, path)
        axis = int(path == "weights" and getattr(parameters, "isDeconvolution", False))
        constant = weight_constant(document, stored, shape, axis)
        if isinstance(constant.payload, Absent) and len(inputs) > 1:
            continue  # they come as an input
        if shape is not None and constant.shape != shape:
            attributes["_misfit"] = (path, constant.size, shape)
        weights[path] = Value(f"{layer.name}/{path}", constant=constant)
    data = weights["data"].constant if kind in _CONSTANTS and weights else None
    if data and not data.coding and len(outputs) == 1 and "_misfit" not in attributes:
        outputs[0].constant = data
    else:
        attributes["_weights"] = tuple(weights)
        node.inputs = [*inputs, *weights.values()]
        constants += weights.values()
    node.attributes = pool.shared(attributes)
    return node


def plain_fields(
    message: Any, weights: dict[str, Any] | None = None, prefix: str = ""
) -> dict[str, Any]:
    """The fields that are set, less weights and nested networks. `weights` gets those by path."""
    found: dict[str, Any] = {}
    weights = {} if weights is None else weights
    for field, value in message.ListFields():
        name, inner = field.name, field.message_type and field.message_type.name
        if type(value) in _SCALARS:
            names = ENUMS.get(field.full_name)
            found[name] = dict(enumerate(names.split())).get(value, value) if names else value
        elif not inner:
            found[name] = value[:]
        elif inner != "Network":
            path = prefix + name
            is_single = isinstance(value, Message)
            items = {path: value} if is_single else {f"{path}/{n}": x for n, x in enumerate(value)}
            if inner == "Weights":
                weights.update(items)
                continue
            parts = [plain_fields(item, weights, f"{place}/") for place, item in items.items()]
            if inner != "LSTMWeights":
                found[name] = parts[0] if is_single else parts
    return found
