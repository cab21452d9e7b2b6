"""Resolves the (layer, call, result) triples by which one model's layers name tensors."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tracer.formats.keras.calls import CallResult, LayerCall
from tracer.formats.keras.layers import KerasLayer, is_model
from tracer.formats.limits import ResultCount
from tracer.ir.errors import InputError
from tracer.ir.graph import Node, Value


class LayerWiring:
    """Finds the `Value` that each `CallResult` of one model refers to."""

    def __init__(
        self,
        model: KerasLayer,
        calls: Mapping[KerasLayer, Sequence[LayerCall]],
        nodes: Mapping[KerasLayer, Sequence[Node]],
        outputs: Sequence[CallResult],
        results: ResultCount,
    ) -> None:
        self._model, self._results = model, results
        self._nodes = {layer.name: made for layer, made in nodes.items()}
        if len(self._nodes) < len(nodes):
            twice = next(layer for layer in nodes if self._nodes[layer.name] is not nodes[layer])
            raise InputError(f"two layers of the Keras model {model.name} are named {twice.name}")
        uses = [
            operand
            for made in calls.values()
            for call in made
            for operand in call.operands
            if isinstance(operand, CallResult)
        ]
        # A nested model's own construction may count as its call 0. Keras 2 counts it for models
        # that have an input, so the indices in use tell. Keras 3 counts it only in
        # `output_layers`, and only for Functional models.
        nested = [layer for layer in nodes if is_model(layer)]
        self._skips_everywhere: set[str] = set()
        self._skips_in_outputs: set[str] = set()
        if any(use.declared for use in uses):
            self._skips_in_outputs = {layer.name for layer in nested if not layer.is_sequential}
        else:
            from_zero = {use.layer for use in (*uses, *outputs) if use.call == 0}
            self._skips_everywhere = {layer.name for layer in nested} - from_zero
        self.literals: list[Value] = []
        # The results of code that we cannot see.
        self.opaque = {
            node.outputs[0]
            for layer, made in nodes.items()
            if layer.class_name == "Lambda" or (layer.is_custom and not is_model(layer))
            for node in made
        }

    def operands(self, node: Node, call: LayerCall) -> Iterator[Value]:
        for place, operand in enumerate(call.operands):
            if isinstance(operand, CallResult):
                yield self.value(operand)
            else:
                self.literals.append(Value(f"{_stem(node)}/input_{place}", constant=operand))
                yield self.literals[-1]

    def output(self, use: CallResult) -> Value:
        if use.call and use.layer in self._skips_in_outputs:
            use = use._replace(call=use.call - 1)
        return self.value(use)

    def value(self, use: CallResult) -> Value:
        made = self._nodes.get(use.layer)
        index = use.call - (use.layer in self._skips_everywhere)
        if made is None or index >= len(made):
            what = "the layer" if made is None else f"call {use.call} of the layer"
            raise InputError(
                f"the Keras model {self._model.name} uses {what} {use.layer}, but has none"
            )
        node = made[index]
        if use.result >= len(node.outputs):
            more = range(len(node.outputs), use.result + 1)
            self._results.add(len(more))
            node.outputs = [*node.outputs, *(Value(f"{_stem(node)}:{place}") for place in more)]
        value = node.outputs[use.result]
        assert value is not None
        value.declared = use.declared if use.declared and not value.name else value.declared
        return value


def _stem(node: Node) -> str:
    first = node.outputs[0]
    return first.id.removesuffix(":0") if first else node.name
