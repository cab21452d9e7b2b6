"""Turns a NeuralNetwork into a graph.

Branches and loops overwrite the blobs around them by name. Here what they write becomes their
results, and what a loop overwrites is carried through it.
"""

from __future__ import annotations

from collections import ChainMap, Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from tracer.formats.coreml.description import COLOURS, feature_type
from tracer.formats.coreml.layers import layer_node, plain_fields
from tracer.formats.sharing import AttributePool
from tracer.ir.constant import Constant
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.types import Declared, DeclaredDim
from tracer.wire.protobuf import Document

_Blobs = ChainMap[str, Value]


def network_graph(document: Document, kind: str, network: Any, description: Any) -> Graph:
    inputs = [Value(one.name, _input_type(one, network)) for one in description.input]
    blobs = ChainMap({value.id: value for value in inputs})
    reader = _LayerReader(document, network, [feature.name for feature in description.output])
    nodes = _preprocessing(network, description, blobs, reader.constants)
    nodes += reader.nodes(network, blobs)
    if kind == "neuralNetworkClassifier":
        nodes.append(_classification(kind, network, description, blobs))
    outputs = [blobs.get(feature.name) or Value(feature.name) for feature in description.output]
    for feature, value in zip(description.output, outputs):
        # Under the rank-5 mapping, the description does not say which axes an output keeps.
        if feature.type.HasField("multiArrayType") and network.arrayInputShapeMapping:
            value.declared = value.declared or feature_type(feature)
    return Graph("main", inputs, outputs, nodes, reader.constants)


def _input_type(feature: Any, network: Any) -> Declared:
    """An input's type as the layers get it. Older models map it to (sequence, batch, C, H, W)."""
    declared = feature_type(feature)
    is_image = feature.type.HasField("imageType")
    if network.imageInputShapeMapping if is_image else network.arrayInputShapeMapping:
        return declared
    # Any sequence and batch can be fed, though the description has neither.
    accepted = tuple([_of_rank_5(shape, None) for shape in declared.accepted])
    return replace(declared, shape=_of_rank_5(declared.shape or (), 1), accepted=accepted)


def _of_rank_5(shape: tuple[DeclaredDim, ...], lead: int | None) -> tuple[DeclaredDim, ...]:
    if len(shape) <= 1:
        shape = (shape[0], 1, 1) if shape else (None, None, None)
    return (lead,) * (5 - len(shape)) + shape


def _preprocessing(
    network: Any, description: Any, blobs: _Blobs, constants: list[Value]
) -> list[Node]:
    """A node for each image's scaler or mean image. Its result replaces the image in `blobs`."""
    images = {
        feature.name: COLOURS.get(feature.type.imageType.colorSpace, [])
        for feature in description.input
        if feature.type.HasField("imageType")
    }
    nodes = []
    for step in network.preprocessing:
        image = step.featureName or next(iter(images), "")
        if image not in images or not (step.HasField("scaler") or step.HasField("meanImage")):
            continue
        name = f"{image}/preprocessing"
        node = Node(name, "coreml", "scaler", [blobs[image]], [result := Value(name)], {})
        if step.HasField("scaler"):
            node.attributes = {**plain_fields(step.scaler), "_colours": images[image]}
        else:
            means = list(step.meanImage.meanImage)
            mean = Value(f"{name}/meanImage", constant=Constant("float32", (len(means),), means))
            node.op, node.inputs = "meanImage", [blobs[image], mean]
            constants.append(mean)
        blobs[image] = result
        nodes.append(node)
    return nodes


def _classification(kind: str, network: Any, description: Any, blobs: _Blobs) -> Node:
    """Makes the label, and the dictionary of probabilities unless a layer's blob has its name."""
    last = [name for layer in network.layers[-1:] for name in layer.output[:1]]
    source = network.labelProbabilityLayerName or next(iter(last), "")
    made = [Value(one.name, feature_type(one)) for one in description.output]
    predicted = (description.predictedFeatureName, description.predictedProbabilitiesName)
    made = [value for value in made if value.id in predicted and value.id not in blobs]
    inputs = [blobs.get(source) or Value(source)]
    blobs.update({value.id: value for value in made})
    name = description.predictedFeatureName or kind
    return Node(name, "coreml", kind, inputs, made, {}, rule="model classes")


def _nested(layer: Any) -> list[Any]:
    """The networks inside a branch or a loop."""
    if layer.HasField("branch"):
        return [layer.branch.ifBranch, layer.branch.elseBranch]
    return [layer.loop.conditionNetwork, layer.loop.bodyNetwork] if layer.HasField("loop") else []


def _all_layers(*networks: Any) -> Iterator[Any]:
    pending = list(networks)
    while pending:
        for layer in pending.pop().layers:
            yield layer
            pending += _nested(layer)


def _reads(*networks: Any) -> Counter[str]:
    """How often each blob is read in these networks."""
    return Counter(
        name for layer in _all_layers(*networks) for name in (*layer.input, layer.loop.conditionVar)
    )


class _LayerReader:
    """Reads the layers of a network and of those nested in it. A blob is a named tensor."""

    def __init__(self, document: Document, network: Any, outputs: list[str]) -> None:
        self._document, self._network, self._outputs = document, network, outputs
        self._pool = AttributePool()
        self.constants: list[Value] = []

    @cached_property
    def _reads(self) -> Counter[str]:
        """How often each blob is read in the whole model."""
        return _reads(self._network) + Counter(self._outputs)

    def nodes(self, network: Any, blobs: _Blobs) -> list[Node]:
        nodes, own = [], blobs.maps[0]  # a ChainMap is slow
        for layer in network.layers:
            inputs = [own.get(name) or blobs.get(name) or Value(name) for name in layer.input[:]]
            node = layer_node(self._document, layer, inputs, self.constants, self._pool)
            if node.op == "branch":
                self._branch(node, layer, blobs)
            elif node.op == "loop":
                self._loop(node, layer, blobs)
            own.update({value.id: value for value in node.outputs if value})
            nodes.append(node)
        return nodes

    def _made_for_others(self, layer: Any, blobs: _Blobs) -> tuple[list[str], list[str]]:
        """The blobs that a layer's networks overwrite, and the new ones that are read outside."""
        networks = _nested(layer)
        written = dict.fromkeys(name for inner in _all_layers(*networks) for name in inner.output)
        inside = _reads(*networks) + Counter([layer.loop.conditionVar])
        new = [name for name in written if name not in blobs and self._reads[name] > inside[name]]
        return [name for name in written if name in blobs], new

    def _branch(self, node: Node, layer: Any, blobs: _Blobs) -> None:
        old, new = self._made_for_others(layer, blobs)
        arms = {"ifBranch": blobs.new_child(), "elseBranch": blobs.new_child()}
        nodes = {key: self.nodes(getattr(layer.branch, key), seen) for key, seen in arms.items()}
        # A blob that only one arm makes is of no use after the other.
        names = [name for name in old + new if all(name in seen for seen in arms.values())]
        node.outputs = [Value(name) for name in names]
        node.attributes = {
            key: Graph(f"{node.name}/{key}", [], [seen[name] for name in names], nodes[key])
            for key, seen in arms.items()
        }

    def _loop(self, node: Node, layer: Any, blobs: _Blobs) -> None:
        loop = layer.loop
        carried, new = self._made_for_others(layer, blobs)
        attributes = {**node.attributes, "_carried": len(carried)}
        tested = blobs.new_child({name: Value(name) for name in carried})
        before = dict(tested.maps[0])
        if flag := attributes.pop("conditionVar", ""):
            nodes = self.nodes(loop.conditionNetwork, tested)
            result = [tested.get(flag) or Value(flag)]
            name = f"{node.name}/conditionNetwork"
            attributes["conditionNetwork"] = Graph(name, list(before.values()), result, nodes)
        # The body sees what the condition has written.
        inputs = [Value(name) for name in carried]
        seen = tested.new_child({one.id: one for one in inputs if tested[one.id] is before[one.id]})
        nodes = self.nodes(loop.bodyNetwork, seen)
        names = carried + [name for name in new if name in seen]
        outputs = [seen[name] for name in names]
        attributes["bodyNetwork"] = Graph(f"{node.name}/bodyNetwork", inputs, outputs, nodes)
        attributes["_breaks"] = any(
            one.HasField("loopBreak") for one in _all_layers(loop.bodyNetwork)
        )
        node.inputs = [*node.inputs, *[blobs[name] for name in carried]]
        node.outputs, node.attributes = [Value(name) for name in names], attributes
