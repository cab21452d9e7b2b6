"""Turns <layers> and <edges> into a graph.

A legacy layer's blobs become its last operands, as vectors; its `blobs` attribute names them.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any
from xml.etree.ElementTree import Element

from tracer.formats.openvino import document
from tracer.formats.openvino.document import integer
from tracer.formats.openvino.metadata import origin_of
from tracer.formats.openvino.port_maps import Boundary, Port, back_edges, port_map
from tracer.formats.openvino.weights import OpenVinoWeights, blobs
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order
from tracer.ir.types import Declared

_DEEPEST_BODY = 32
_BODIES = {"body": "port_map", "then_body": "then_port_map", "else_body": "else_port_map"}
_SOURCES = ("Parameter", "Input", "Const", "Constant")


def read_graph(net: Element, weights: OpenVinoWeights, *, legacy: bool) -> Graph:
    reader = _OpenVinoGraphReader(weights, legacy, net.get("precision", "FP32" if legacy else None))
    return reader.read(net, net.get("name", ""))


@dataclass(slots=True)
class _OpenVinoGraphReader:
    weights: OpenVinoWeights
    legacy: bool
    precision: str | None
    depth: int = 0
    boundary: Boundary = field(default_factory=Boundary)
    nodes: dict[int, Node] = field(default_factory=dict)
    made: dict[Port, Value] = field(default_factory=dict)
    inputs: list[Value] = field(default_factory=list)
    outputs: list[Value] = field(default_factory=list)
    constants: list[Value] = field(default_factory=list)

    def read(self, element: Element, name: str) -> Graph:
        layers = [(integer(layer, "id"), layer) for layer in element.iterfind("layers/layer")]
        for number, layer in layers:
            if number in self.nodes:
                raise InputError(f"two layers have the id {number}")
            try:
                self.nodes[number] = self._node(number, layer)
            except InputError as error:
                raise InputError(f"layer {number} ({layer.get('name')}): {error}") from error
        feeds = self._feeds(element)
        for number, layer in layers:
            self._connect(number, layer, feeds)
        if self.legacy:
            self._add_legacy_outputs(set(feeds.values()))
        nodes = running_order(list(self.nodes.values()))
        return Graph(name, self.inputs, self.outputs, nodes, self.constants)

    def _node(self, number: int, layer: Element) -> Node:
        op, name = layer.get("type"), layer.get("name") or str(number)
        if not op:
            raise InputError("it has no type")
        # Early versions name the element after the layer, as in <convolution_data>.
        data = next((child for child in layer if child.tag.endswith("data")), Element("data"))
        outputs = self._results(number, name, layer)
        attributes: dict[str, Any] = {}
        if op in _SOURCES:
            self._source(number, name, layer, data, outputs)
            operands: list[Value | None] = []
        else:
            attributes = {key: document.attribute(key, text) for key, text in data.items()}
            operands = self._blobs(number, name, layer, attributes)
            self._bodies(name, layer, attributes)
        version = layer.get("version", "")
        node = Node(name, "openvino", op, operands, outputs, attributes, _opset(op, version))
        node.label = f"layer {number}"
        node.stated_origin = origin_of(name, layer, data)
        # The first v10 files kept legacy layers for ops that had no opset yet.
        if self.legacy or (version == "experimental" and not node.version):
            node.rule = f"legacy.{op}"
        elif version == "extension" and not node.version:
            node.extension = "custom"
        return node

    def _results(self, number: int, name: str, layer: Element) -> list[Value]:
        ports = _ports(layer, "output")
        precision = layer.get("precision", self.precision)
        values = []
        for index, port in enumerate(ports):
            key = number, integer(port, "id")
            if key in self.made:
                raise InputError(f"two of its outputs have the id {key[1]}")
            names = document.tensor_names(port.get("names"))
            self.made[key] = Value(
                f"{number}:{key[1]}",
                document.port_type(port, precision),
                name=names[0] if names else name if len(ports) == 1 else f"{name}.{index}",
                aliases=names,
            )
            values.append(self.made[key])
        return values

    def _source(
        self, number: int, name: str, layer: Element, data: Element, outputs: list[Value]
    ) -> None:
        if len(outputs) != 1:
            raise InputError(f"it needs one output, and has {len(outputs)}")
        value, port = outputs[0], _ports(layer, "output")[0]
        place = next(iter(blobs(layer)), data)
        dtype = document.dtype(data.get("element_type")) or self._dtype(place, port, layer)
        text = data.get("shape")
        shape = document.port_dims(port) if text is None else document.shape(text)
        value.name, value.declared = name, Declared(dtype, shape)
        if layer.get("type") in ("Parameter", "Input"):
            self.boundary.parameters[number, None] = len(self.inputs)
            self.inputs.append(value)
            return
        sizes = tuple(size for size in shape or () if isinstance(size, int))
        if dtype is None or sizes != shape:
            raise InputError("a constant needs an element type and a static shape")
        value.constant = self.weights.constant(place, dtype, sizes)

    def _dtype(self, *holders: Element) -> str | None:
        """The first precision that is stated. Versions differ in where they state it."""
        stated = [*[holder.get("precision") for holder in holders], self.precision]
        return next(filter(None, map(document.dtype, stated)), None)

    def _blobs(
        self, number: int, name: str, layer: Element, attributes: dict[str, Any]
    ) -> list[Value | None]:
        values: list[Value | None] = []
        for blob in blobs(layer):
            dtype = self._dtype(blob, layer, *_ports(layer, "output")) or "float32"
            constant = self.weights.constant(blob, dtype, None)
            value = Value(f"{number}:{blob.tag}", constant=constant, name=f"{name}/{blob.tag}")
            self.constants.append(value)
            values.append(value)
            attributes["blobs"] = [*attributes["blobs"], blob.tag] if values[1:] else [blob.tag]
        return values

    def _bodies(self, name: str, layer: Element, attributes: dict[str, Any]) -> None:
        for element in layer:
            if element.tag not in _BODIES:
                continue
            if self.depth == _DEEPEST_BODY:
                raise InputError(f"bodies are nested more than {_DEEPEST_BODY} deep")
            inner = _OpenVinoGraphReader(self.weights, self.legacy, self.precision, self.depth + 1)
            attributes[element.tag] = inner.read(element, f"{name}/{element.tag}")
            tag = _BODIES[element.tag]
            attributes[tag] = port_map(layer, tag, inner.boundary)
            if element.tag == "body":
                attributes["back_edges"] = back_edges(layer, inner.boundary)

    def _feeds(self, element: Element) -> dict[Port, Value]:
        feeds: dict[Port, Value] = {}
        for edge in element.iterfind("edges/edge"):
            start = integer(edge, "from-layer"), integer(edge, "from-port")
            end = integer(edge, "to-layer"), integer(edge, "to-port")
            if start not in self.made:
                raise InputError(
                    f"an edge leaves layer {start[0]} by port {start[1]}: no such port"
                )
            if end[0] not in self.nodes:
                raise InputError(f"an edge leads to layer {end[0]}, which does not exist")
            feeds[end] = self.made[start]
        return feeds

    def _connect(self, number: int, layer: Element, feeds: dict[Port, Value]) -> None:
        node = self.nodes[number]
        operands = []
        for port in _ports(layer, "input"):
            key = number, integer(port, "id")
            operands.append(feeds.get(key) or self._open_port(key, port, node))
        node.inputs = [*operands, *node.inputs]
        if node.op == "Result" and operands:
            value = operands[0]
            names = document.tensor_names(layer.get("output_names"))
            if names and value.constant is None and value not in self.inputs:
                value.name = names[0]
            value.aliases = tuple(dict.fromkeys((*value.aliases, *names)))
            self.boundary.results[number, None] = len(self.outputs)
            self.outputs.append(value)

    def _open_port(self, key: Port, port: Element, node: Node) -> Value:
        """A legacy body has no input layers: its port map feeds the ports that have no edge."""
        if not (self.legacy and self.depth):
            raise InputError(f"no edge leads to port {key[1]} of {node.label} ({node.name})")
        self.boundary.parameters[key] = len(self.inputs)
        self.inputs.append(Value(f"{key[0]}:{key[1]}", document.port_type(port, None)))
        return self.inputs[-1]

    def _add_legacy_outputs(self, read: set[Value]) -> None:
        """A net's outputs are what no layer reads. A body's port map may pick any port."""
        for key, value in self.made.items():
            if self.depth or (value not in read and value.constant is None):
                self.boundary.results[key] = len(self.outputs)
                self.outputs.append(value)


def _ports(layer: Element, side: str) -> list[Element]:
    holder = layer.find(side)
    return [] if holder is None else holder.findall("port")


def _opset(op: str, version: str) -> int:
    """0 for a legacy layer, and for an extension or internal op, which belongs to no opset."""
    number = version.removeprefix("opset")
    if number != version and number.isdecimal() and len(number) < 4:
        return int(number)
    # These were written as extensions before they joined opset 6, and load as its ops.
    adopted = op in ("GRUCell", "RNNCell", "Proposal") or op.startswith("ExperimentalDetectron")
    return 6 if adopted and version in ("experimental", "extension") else 0
