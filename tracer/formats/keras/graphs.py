"""Builds a graph from a model's layers. A nested model becomes a function that nodes call."""

from __future__ import annotations

from typing import Any

from tracer.formats.keras.calls import CallResult, LayerCall, call_results_in, parse_call
from tracer.formats.keras.layers import (
    KerasLayer,
    WeightsByLayer,
    declared_type,
    is_model,
    leaf_layers,
    result_count,
)
from tracer.formats.keras.wiring import LayerWiring
from tracer.formats.limits import ResultCount
from tracer.formats.sharing import AttributePool
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order
from tracer.ir.types import Declared

_OP_LAMBDAS = ("TFOpLambda", "SlicingOpLambda")


class KerasGraphReader:
    """Makes the graph of a model, and collects its nested models in `functions`."""

    def __init__(self, root: KerasLayer, weights: WeightsByLayer, version: int) -> None:
        self._version = version
        self._results, self._attributes = ResultCount(), AttributePool()
        self.functions: dict[str, Graph] = {}
        self._function_names: dict[KerasLayer, str] = {}
        self._weights = weights
        self._beside_masks = _classes_beside_masks(root)

    def graph(self, model: KerasLayer) -> Graph:
        calls, inputs, outputs = (
            _sequential_calls(model) if model.is_sequential else _functional_calls(model)
        )
        nodes = {
            layer: [self._node(layer, call, index) for index, call in enumerate(made)]
            for layer, made in calls.items()
        }
        wiring = LayerWiring(model, calls, nodes, outputs, self._results)
        constants = [*self._weights.get(model, {}).values()]
        for layer, made in calls.items():
            weights = [*self._weights.get(layer, {}).values()]
            constants += weights
            for node, call in zip(nodes[layer], made):
                node.inputs = [*wiring.operands(node, call), *weights]
                _declare_from_build(layer, node, wiring)
        listed = [node for made in nodes.values() for node in made]
        return Graph(
            model.name,
            [wiring.value(use) for use in inputs],
            [wiring.output(use) for use in outputs],
            listed if _is_in_order(listed) else running_order(listed),
            constants + wiring.literals,
        )

    def _node(self, layer: KerasLayer, call: LayerCall, index: int) -> Node:
        attributes = self._config(layer)
        attributes["args"], attributes["kwargs"] = call.args, call.kwargs
        if attributes.get("name") == layer.name and layer.class_name != "InputLayer":
            del attributes["name"]  # the node has it, and like layers differ in nothing else
        if self._beside_masks:
            attributes["_beside_masks"] = self._beside_masks
        if weights := self._weights.get(layer):
            first = len(call.operands)
            attributes["weights"] = {name: first + place for place, name in enumerate(weights)}
        if is_model(layer.wrapped or layer):
            count = len(self.functions[self._function(layer.wrapped or layer)].outputs)
        else:
            count = result_count(layer, call.kwargs)
        self._results.add(count)
        stem = f"{layer.name}@{index}" if index else layer.name
        outputs = [Value(f"{stem}:0")]
        if count > 1:
            outputs += [Value(f"{stem}:{place}") for place in range(1, count)]
        if layer.class_name == "InputLayer":
            outputs[0].name, outputs[0].declared = layer.name, _input_type(layer)
        if layer.class_name == "Lambda":
            outputs[0].declared = _lambda_result(layer)
        dialect = "keras" if is_model(layer) or not layer.is_custom else layer.module
        attributes = self._attributes.shared(attributes)
        node = Node(layer.name, dialect, layer.class_name, (), outputs, attributes, self._version)
        node.label, node.rule = f"call {index + 1}" if index else None, _rule(layer)
        if layer.class_name == "TensorFlowOpLayer":
            from tracer.formats.keras.graph_ops import unwrap_graph_op

            unwrap_graph_op(node, call)
        return node

    def _config(self, layer: KerasLayer) -> dict[str, Any]:
        """A new dict with the layer's config, as the rules expect it."""
        if is_model(layer):
            return {"function": self._function(layer)}
        config = dict(layer.config)
        if layer.build_config:
            config["build_config"] = layer.build_config
        if inner := layer.wrapped:
            name = _rule(inner) or inner.class_name
            foreign = inner.is_custom and not is_model(inner)
            name = f"{inner.module}.{name}" if foreign else name
            config["layer"] = {"class_name": name, "config": self._config(inner)}
        return config

    def _function(self, model: KerasLayer) -> str:
        if model not in self._function_names:
            graph, name = self.graph(model), model.name
            while name in self.functions:  # names are unique only within one model
                name += "'"
            self.functions[name], self._function_names[model] = graph, name
        return self._function_names[model]


def _is_in_order(nodes: list[Node]) -> bool:
    """Keras lists layers in running order, unless one is called twice. Sorting is slow."""
    made: set[Value | None] = set()
    for node in nodes:
        for value in node.inputs:
            if value and value not in made and not value.constant:
                return False
        made.update(node.outputs)
    return True


def _classes_beside_masks(root: KerasLayer) -> list[str]:
    """The classes of the model's layers, if one of those makes a mask."""
    layers = [layer.wrapped or layer for _, layer in leaf_layers(root)]
    if any(one.class_name == "Masking" or one.config.get("mask_zero") for one in layers):
        return sorted({one.class_name for one in layers})
    return []


def _rule(layer: KerasLayer) -> str | None:
    """The name of the layer's rule, where that is not its class."""
    if is_model(layer):
        return "Functional"
    if layer.class_name in _OP_LAMBDAS:
        return "tf." + str(layer.config.get("function")).removeprefix("compat.v1.")
    return f"ops.{layer.class_name}" if layer.is_op else None


def _functional_calls(
    model: KerasLayer,
) -> tuple[dict[KerasLayer, list[LayerCall]], list[CallResult], list[CallResult]]:
    """The calls, the inputs and the outputs of a Functional model."""
    calls = {
        layer: [LayerCall()]
        if layer.class_name == "InputLayer"
        else [parse_call(layer, entry) for entry in layer.calls]
        for layer in model.members
    }
    inputs, outputs = (
        call_results_in(model.config.get(f"{side}_layers")) for side in ("input", "output")
    )
    if not inputs or not outputs:
        raise InputError(f"the Keras model {model.name} lists no inputs or no outputs")
    return calls, inputs, outputs


def _sequential_calls(
    model: KerasLayer,
) -> tuple[dict[KerasLayer, list[LayerCall]], list[CallResult], list[CallResult]]:
    """The calls, the input and the output of a Sequential model."""
    layers = model.members
    if layers[0].class_name != "InputLayer":
        layers = [_implied_input(model), *layers]
    calls, named = {layers[0]: [LayerCall()]}, {layers[0].name: layers[0]}
    first = last = CallResult(layers[0].name, 0, 0)
    for layer in layers[1:]:
        # A layer that is added twice is written twice.
        known = named.setdefault(layer.name, layer)
        if (known.class_name, known.config) != (layer.class_name, layer.config):
            raise InputError(f"two layers of the Keras model {model.name} are named {layer.name}")
        made = calls.setdefault(known, [])
        made.append(LayerCall([{"input": 0}], {}, [last]))
        last = CallResult(layer.name, len(made) - 1, 0)
    return calls, [first], [last]


def _implied_input(model: KerasLayer) -> KerasLayer:
    """An InputLayer for a Sequential model that has none, with any shape that is stated."""
    first = model.members[0]
    name = f"{first.name}_input"
    while is_model(first):
        first = first.members[0]
    shape = (
        _input_shape(first)
        or model.config.get("build_input_shape")
        or model.build_config.get("input_shape")
    )
    dtype = first.config.get("dtype")
    config = {"batch_shape": shape, "dtype": dtype if isinstance(dtype, str) else "float32"}
    return KerasLayer("InputLayer", name, config, "", {}, [])


def _input_shape(layer: KerasLayer) -> Any:
    return layer.config.get("batch_shape") or layer.config.get("batch_input_shape")


def _input_type(layer: KerasLayer) -> Declared:
    return declared_type(layer.config.get("dtype") or "float32", _input_shape(layer))


def _lambda_result(layer: KerasLayer) -> Declared | None:
    """The `output_shape` that a Lambda states, with a batch axis added. Its code is not run."""
    shape = layer.config.get("output_shape")
    is_plain = layer.config.get("output_shape_type", "raw") == "raw"
    return declared_type(None, [None, *shape]) if is_plain and isinstance(shape, list) else None


def _declare_from_build(layer: KerasLayer, node: Node, wiring: LayerWiring) -> None:
    """Declares the shape of a Lambda's or a custom layer's result, if `layer` reads it.

    We cannot see their code, but the file says which input shape the next layer was built for.
    """
    source = node.inputs[0] if node.inputs else None
    if source and source.declared is None and source in wiring.opaque and len(layer.calls) <= 1:
        stated = declared_type(None, layer.build_config.get("input_shape"))
        source.declared = stated if stated.shape is not None else None
