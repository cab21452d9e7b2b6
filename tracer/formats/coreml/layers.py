"""Turns one NeuralNetwork layer into a node.

Its weights become operands after its inputs, and the attribute `_weights` has their names. The file
stores them flat, so their shapes come from the layer's parameters.
"""

from __future__ import annotations

from typing import Any

from google.protobuf.message import Message

from tracer.formats.coreml.network_schema import ENUMS, FIRST_LAYER_FIELD
from tracer.formats.coreml.weights import weight_constant, weight_shape
from tracer.formats.sharing import AttributePool
from tracer.ir.constant import Absent
from tracer.ir.graph import Node, Value
from tracer.ir.types import Declared
from tracer.ir.unread import Unread
from tracer.wire.protobuf import Document

_SCALARS = (int, float, bool, str)
_CONSTANTS = ("loadConstant", "loadConstantND")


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
    attributes = {} if parameters is None else plain(parameters, stored_weights)
    node = Node(layer.name, "coreml", kind, inputs, outputs, attributes)
    node.extension = "custom" if kind == "custom" else None
    if parameters is None:
        node.payload = Unread(lambda: [document.data])
    elif kind == "custom" and parameters.parameters:  # a map, which the file keeps in no order
        entries = parameters.parameters
        attributes["parameters"] = {str(one.key): plain(one.value) for one in entries}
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


def plain(message: Any, weights: dict[str, Any] | None = None, prefix: str = "") -> dict[str, Any]:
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
            parts = [plain(item, weights, f"{place}/") for place, item in items.items()]
            if inner != "LSTMWeights":
                found[name] = parts[0] if is_single else parts
    return found
