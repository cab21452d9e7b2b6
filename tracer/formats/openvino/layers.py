"""Turns <layers> and <edges> into a graph.

A legacy layer's blobs become its last operands, as vectors; its `blobs` attribute names them.
"""

from __future__ import annotations

from collections.abc import Mapping
from operator import lt
from typing import Any
from xml.etree.ElementTree import Element

from tracer.formats.openvino import document
from tracer.formats.openvino.document import integers, tensor_names
from tracer.formats.openvino.kinds import BODIES, KindReader, LayerKind
from tracer.formats.openvino.metadata import origin_of
from tracer.formats.openvino.port_maps import Boundary, Port, back_edges, port_map
from tracer.formats.openvino.repeats import KIND, OWN
from tracer.formats.openvino.weights import OpenVinoWeights
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order

_DEEPEST_BODY = 32


class NetReader:
    """Holds what the main graph and the bodies in it share."""

    def __init__(self, net: Element, weights: OpenVinoWeights, *, legacy: bool) -> None:
        self.weights, self.legacy = weights, legacy
        self.kinds: dict[str | None, LayerKind] = {}  # by number, as far as they have been read
        self._net, self._kind_reader = net, KindReader(net, legacy)
        self._repeated = {one.get("id"): one[0] for one in net.iter(KIND) if len(one)}

    def graph(self) -> Graph:
        return _LayersReader(self, 0).read(self._net, self._net.get("name", ""))

    def read_kind(self, layer: Element) -> LayerKind:
        if (number := layer.get(KIND)) not in self._repeated:
            return self._kind_reader.read(layer)
        kind = self.kinds[number] = self._kind_reader.read(self._repeated[number])
        return kind


class _LayersReader:
    """Reads one graph: the net, or the body of a layer."""

    def __init__(self, net: NetReader, depth: int) -> None:
        self._net, self._depth = net, depth
        self.boundary = Boundary()
        self._nodes: dict[int, Node] = {}  # by the layer's id
        self._results: dict[Port, Value] = {}
        self._inputs: list[Value] = []
        self._outputs: list[Value] = []
        self._blobs: list[Value] = []

    def read(self, element: Element, name: str) -> Graph:
        layers, known, nodes = _children(element, "layers", "layer"), self._net.kinds, self._nodes
        numbers, kinds = integers(layers, "id"), []
        for number, layer in zip(numbers, layers):
            if number in nodes:
                raise InputError(f"two layers have the id {number}")
            try:
                kinds.append(known.get(layer.get(KIND)) or self._net.read_kind(layer))
                nodes[number] = self._node(number, layer, kinds[-1])
            except InputError as error:
                raise InputError(f"layer {number} ({layer.get('name')}): {error}") from error
        feeds, go_forward = self._edges(element)
        for (number, node), kind in zip(nodes.items(), kinds):
            operands = []
            for port in kind.input_ids:
                operands.append(feeds.get((number, port)) or self._open_port(number, port, kind))
            node.inputs = [*operands, *node.inputs] if node.inputs else operands
            if kind.op == "Result" and operands:
                self._add_output(number, operands[0], kind.element)
        if self._net.legacy:
            self._add_legacy_outputs(set(feeds.values()))
        ordered = list(nodes.values())
        if not go_forward or numbers != sorted(numbers):
            ordered = running_order(ordered)
        return Graph(name, self._inputs, self._outputs, ordered, self._blobs)

    def _node(self, number: int, layer: Element, kind: LayerKind) -> Node:
        """The node of a layer, as yet without the operands that edges bring."""
        name, outputs = layer.get("name") or str(number), []
        for port, declared, names, suffix in kind.outputs:
            aliases = tensor_names(layer.get("names") if names == OWN else names) if names else ()
            title = aliases[0] if aliases else name + suffix
            value = Value(f"{number}:{port}", declared, None, title, aliases)
            self._results[number, port] = value
            outputs.append(value)
        fused = layer.get("value", "") if kind.fused_names == OWN else kind.fused_names
        node = Node(
            name,
            "openvino",
            kind.op,
            (),
            outputs,
            kind.attributes,
            kind.opset,
            (),
            f"layer {number}",
            origin_of(name, fused),
            kind.rule,
            kind.extension,
        )
        if kind.constant:
            value.name, value.constant = name, self._net.weights.constant(kind.constant, layer)
        elif kind.is_input:
            value.name, self.boundary.parameters[number, None] = name, len(self._inputs)
            self._inputs.append(value)
        elif kind.blobs or kind.has_bodies:
            constant = self._net.weights.constant
            node.inputs = blobs = [
                Value(f"{number}:{tag}", None, constant(blob, layer), f"{name}/{tag}")
                for tag, blob in kind.blobs
            ]
            self._blobs += blobs
            if kind.has_bodies:
                node.attributes = {**kind.attributes, **self._bodies(name, kind.element)}
        return node

    def _bodies(self, name: str, layer: Element) -> Mapping[str, Any]:
        """The layer's bodies and their port maps, as attributes."""
        attributes: dict[str, Any] = {}
        for element in layer:
            if element.tag not in BODIES:
                continue
            if self._depth == _DEEPEST_BODY:
                raise InputError(f"bodies are nested more than {_DEEPEST_BODY} deep")
            inner = _LayersReader(self._net, self._depth + 1)
            attributes[element.tag] = inner.read(element, f"{name}/{element.tag}")
            tag = BODIES[element.tag]
            attributes[tag] = port_map(layer, tag, inner.boundary)
            if element.tag == "body":
                attributes["back_edges"] = back_edges(layer, inner.boundary)
        return attributes

    def _edges(self, element: Element) -> tuple[dict[Port, Value], bool]:
        """The value that each input port gets, and whether every edge leads to a higher id."""
        edges = _children(element, "edges", "edge")
        starts, start_ports, ends, end_ports = [
            integers(edges, name) for name in ("from-layer", "from-port", "to-layer", "to-port")
        ]
        if missing := set(ends).difference(self._nodes):
            raise InputError(f"an edge leads to layer {min(missing)}, which does not exist")
        try:
            values = list(map(self._results.__getitem__, zip(starts, start_ports)))
        except KeyError as error:
            layer, port = error.args[0]
            raise InputError(f"an edge leaves layer {layer} by port {port}: no such port") from None
        return dict(zip(zip(ends, end_ports), values)), all(map(lt, starts, ends))

    def _add_output(self, number: int, value: Value, result: Element) -> None:
        names = tensor_names(result.get("output_names"))
        if names and value.constant is None and value not in self._inputs:
            value.name = names[0]
        value.aliases = tuple(dict.fromkeys((*value.aliases, *names)))
        self.boundary.results[number, None] = len(self._outputs)
        self._outputs.append(value)

    def _open_port(self, number: int, port: int, kind: LayerKind) -> Value:
        """A legacy body has no input layers: its port map feeds the ports that have no edge."""
        if not (self._net.legacy and self._depth):
            node = self._nodes[number]
            raise InputError(f"no edge leads to port {port} of {node.label} ({node.name})")
        self.boundary.parameters[number, port] = len(self._inputs)
        self._inputs.append(Value(f"{number}:{port}", document.port_type(kind.inputs[port], None)))
        return self._inputs[-1]

    def _add_legacy_outputs(self, read: set[Value]) -> None:
        """A net's outputs are what no layer reads. A body's port map may pick any port."""
        for key, value in self._results.items():
            if self._depth or (value not in read and value.constant is None):
                self.boundary.results[key] = len(self._outputs)
                self._outputs.append(value)


def _children(element: Element, holder: str, tag: str) -> list[Element]:
    """As the path "holder/tag", which takes ten times as long."""
    return [child for one in element.findall(holder) for child in one.findall(tag)]
