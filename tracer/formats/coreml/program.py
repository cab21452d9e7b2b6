"""Turns a function of an ML Program into a graph.

MIL names its arguments. They are all operands here, and the attribute `_parameters` has the name
of each. Those that are small constants are attributes too, so that they show with their op.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from tracer.formats.coreml.description import feature_type
from tracer.formats.coreml.values import MilValueReader
from tracer.formats.sharing import AttributePool
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.types import Declared
from tracer.ir.unread import Unread
from tracer.wire.protobuf import WireError

# The file keeps arguments in no order. These come first, as listed, and then the rest by name.
_TENSORS = (
    "x input data source_val quantized_data values loop_vars pred cond ls probabilities query key "
    "y a b weight weight_ih weight_hh bias indices index updates update value mean variance gamma"
)
_PLACES = {name: place for place, name in enumerate(_TENSORS.split())}
_MOST_SHOWN = 10  # elements


def function_graph(name: str, function: Any, signature: Any, literals: MilValueReader) -> Graph:
    """A function's graph. `signature` describes its inputs, with the bounds of flexible sizes."""
    blocks = function.block_specializations
    if function.opset not in blocks:
        raise WireError(f"is damaged: its function {name} has no block for {function.opset!r}")
    digits = function.opset.removeprefix("CoreML")
    reader = _BlockReader(literals, int(digits) if digits.isdecimal() and len(digits) < 9 else 0)
    features = {feature.name: feature_type(feature) for feature in signature.input}
    inputs = [
        Value(one.name, _with_bounds(literals.declared(one.type), features.get(one.name)))
        for one in function.inputs
    ]
    return reader.graph(name, blocks[function.opset], inputs, ChainMap())


def _with_bounds(declared: Declared, feature: Declared | None) -> Declared:
    """The program's type of an input, with the bounds that the description gives it."""
    if feature is None:
        return declared
    declared = replace(declared, accepted=feature.accepted)
    if feature.shape is None or declared.shape is None or len(feature.shape) != len(declared.shape):
        return declared
    # Without bounds, the description has only a default for a size that the program leaves open.
    pairs = zip(declared.shape, feature.shape)
    is_flexible = not all(isinstance(size, int) for size in feature.shape)
    shape = [bound if size is None and is_flexible else size for size, bound in pairs]
    return replace(declared, shape=tuple(shape))


class _BlockReader:
    def __init__(self, literals: MilValueReader, version: int) -> None:
        self._literals, self._version = literals, version
        self._pool = AttributePool()

    def graph(
        self, name: str, block: Any, inputs: list[Value], outer: ChainMap[str, Value]
    ) -> Graph:
        names = outer.new_child({value.id: value for value in inputs})
        constants: list[Value] = []
        nodes = [self._node(operation, names, constants) for operation in block.operations]
        outputs = [names.get(output) or Value(output) for output in block.outputs]
        return Graph(name, inputs, outputs, nodes, constants)

    def _variables(self, variables: Any) -> list[Value]:
        return [Value(one.name, self._literals.declared(one.type)) for one in variables[:]]

    def _node(self, operation: Any, names: ChainMap[str, Value], constants: list[Value]) -> Node:
        kind, outputs = operation.type, self._variables(operation.outputs)
        stated = operation.attributes
        given = stated["name"].immediateValue.tensor.strings.values if "name" in stated else ()
        name = given[0] if given else outputs[0].id if outputs else kind
        node = Node(name, "mil", kind, (), outputs, {}, self._version)
        if kind == "const":
            if len(outputs) != 1 or "val" not in stated:
                raise WireError(f"is damaged: the const {name} has no value")
            outputs[0].constant = self._literals.constant(outputs[0].id, stated["val"])
        else:
            arguments = self._arguments(operation, name, names, constants)
            node.inputs = [value for _, value in arguments]
            attributes = _attributes(arguments)
            if kind == "custom_layer":
                node.extension = "custom"
                node.payload = Unread(partial(_settings, stated))
            if operation.blocks:
                attributes["blocks"] = [
                    self.graph(f"{name}/{index}", block, self._variables(block.inputs), names)
                    for index, block in enumerate(operation.blocks)
                ]
            node.attributes = self._pool.shared(attributes)
        own = names.maps[0]
        for value in outputs:
            if value.id in own:
                self._literals.faults.duplicate(value.id, "variables")
            own[value.id] = value
        return node

    def _arguments(
        self, operation: Any, name: str, names: Mapping[str, Value], constants: list[Value]
    ) -> list[tuple[str, Value]]:
        def literal(label: str, value: Any) -> Value:
            path = f"{name}/{label}"
            constants.append(Value(path, constant=self._literals.constant(path, value)))
            return constants[-1]

        arguments = []
        for parameter in sorted(operation.inputs):
            bindings = operation.inputs[parameter].arguments[:]
            for index, binding in enumerate(bindings):
                if binding.HasField("value"):
                    label = parameter if len(bindings) == 1 else f"{parameter}/{index}"
                    arguments.append((parameter, literal(label, binding.value)))
                else:
                    arguments.append((parameter, names.get(binding.name) or Value(binding.name)))
        if operation.type.startswith("constexpr_"):  # before iOS 18, their operands are attributes
            stated = operation.attributes
            arguments += [(key, literal(key, stated[key])) for key in sorted({*stated} - {"name"})]
        return sorted(arguments, key=lambda pair: _PLACES.get(pair[0], len(_PLACES)))


def _settings(stated: Any) -> Iterator[bytes]:
    """A custom layer's class and parameters, which are attributes of any type."""
    for key in sorted({*stated} - {"name"}):
        yield from (str(key).encode(), stated[key].SerializeToString(deterministic=True))


def _attributes(arguments: list[tuple[str, Value]]) -> dict[str, Any]:
    """A node's attributes: the names of its parameters, and the values of small constant ones."""
    parameters = tuple([parameter for parameter, _ in arguments])
    attributes: dict[str, Any] = {"_parameters": parameters}
    for parameter, value in arguments:
        constant = value.constant
        if constant is None or parameter in _PLACES or constant.size > _MOST_SHOWN:
            continue
        if parameters.count(parameter) == 1 and (elements := constant.elements()) is not None:
            attributes[parameter] = list(elements) if constant.shape else elements[0]
    return attributes
