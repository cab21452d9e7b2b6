"""Builds graphs from GraphProtos and FunctionProtos.

A local function is read once for each set of attributes and of omitted operands that it is called
with. References are replaced as it is read, so no later stage meets one.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from msgspec import Struct, field

from tracer.formats.faults import Faults, repeated
from tracer.formats.onnx.attributes import AttributeDecoder, Bodies, Reference, literal
from tracer.formats.onnx.checks import check_order
from tracer.formats.onnx.origins import add_origins
from tracer.formats.onnx.scopes import DefinedValues
from tracer.formats.onnx.tensors import TensorReader
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order
from tracer.ir.types import Declared
from tracer.wire.protobuf import Document
from tracer.wire.protobuf_columns import Column, columns

_MAX_NESTING = 100
_MAX_INSTANCES = 100_000
_NO_ATTRIBUTES: Mapping[str, Any] = {}


class GraphContext(Struct, frozen=True):
    """What the nodes of the main graph, or of one instance of a function, have in common."""

    opsets: Mapping[str, int]  # by dialect
    arguments: Mapping[str, Any] = field(default_factory=dict)


def dialect_of(domain: str) -> str:
    return "onnx" if domain in ("", "ai.onnx") else domain


def opsets_of(imports: Iterable[Any]) -> dict[str, int]:
    """The version of each dialect; the highest, where a file names a domain twice."""
    ascending = sorted(imports, key=lambda opset: int(opset.version))
    return {dialect_of(opset.domain): opset.version for opset in ascending}


def _first_id(values: Iterable[Value | None]) -> str | None:
    for value in values:
        if value:
            return value.id
    return None


class OnnxGraphReader:
    def __init__(
        self,
        document: Document,
        decoder: AttributeDecoder,
        tensors: TensorReader,
        faults: Faults,
        functions: Iterable[Any],
    ) -> None:
        self._document = document
        self._decoder, self._tensors, self._faults = decoder, tensors, faults
        self._functions = {(dialect_of(f.domain), f.name, f.overload): f for f in functions}
        self._shared: dict[tuple[bytes, ...], Mapping[str, Any]] = {}
        self._instances: dict[tuple[Any, ...], str] = {}
        self._instance_counts: Counter[str] = Counter()
        self._called: list[tuple[str, Any, Mapping[str, Any], tuple[bool, ...]]] = []
        self._depth = 0
        self.domains: dict[str, Node] = {}  # those that are not imported, with a node of each

    def graph(self, proto: Any, context: GraphContext, outer: DefinedValues | None = None) -> Graph:
        names = DefinedValues(partial(self._results, proto.node), outer)
        dense, sparse = self._tensors.dense, self._tensors.sparse
        constants = [Value(tensor.name, None, dense(tensor)) for tensor in proto.initializer]
        constants += [Value(s.values.name, None, sparse(s)) for s in proto.sparse_initializer]
        self._define(constants, names, "warning")  # onnxruntime takes the last
        # An input that has an initializer is a weight: before IR version 4, every weight was one.
        inputs = [
            Value(info.name, self._decoder.declared(info.type))
            for info in proto.input
            if not names.own.get(info.name)
        ]
        self._define(inputs, names)
        nodes = self._nodes(proto.node, names, context)
        self._declare((*proto.input, *proto.value_info, *proto.output), names, inputs)
        outputs = [names.find(info.name) or Value("") for info in proto.output]
        return Graph(proto.name, inputs, outputs, nodes, constants)

    def functions(self, opsets: Mapping[str, int]) -> dict[str, Graph]:
        """The instances that the graphs read so far call, directly or not."""
        instances = {}
        for key, proto, given, present in self._called:  # grows as the bodies are read
            defaults = dict(map(self._decoder.attribute, proto.attribute_proto))
            context = GraphContext(
                {**opsets, **opsets_of(proto.opset_import)}, {**defaults, **given}
            )
            names = DefinedValues(partial(self._results, proto.node), None)
            inputs = [Value(name) for name, is_there in zip(proto.input, present) if is_there]
            names.own.update(dict.fromkeys(proto.input))
            names.own.update({value.id: value for value in inputs if value.id})
            nodes = self._nodes(proto.node, names, context)
            self._declare(proto.value_info, names, inputs)
            outputs = [names.find(name) or Value("") for name in proto.output]
            instances[key] = Graph(proto.name, inputs, outputs, nodes)
        return instances

    def _results(self, raws: Sequence[bytes]) -> set[str]:
        """The names of all that some nodes make."""
        outputs = [batch["output"] for batch in columns(self._document, "NodeColumns", raws)]
        return {name for items, end, _ in outputs for name in items if name != end}

    def _define(
        self, values: Sequence[Value], names: DefinedValues, severity: str = "error"
    ) -> None:
        named = {value.id: value for value in values if value.id}
        names.own.update(named)
        if len(named) < len(values):
            for name in repeated(value.id for value in values if value.id):
                self._faults.duplicate(name, "tensors", severity=severity)

    def _declare(self, infos: Iterable[Any], names: DefinedValues, inputs: Sequence[Value]) -> None:
        given = set(inputs)
        for info in infos:
            value = names.own.get(info.name)
            if value is None or value in given:
                continue
            declared = self._decoder.declared(info.type)
            if value.constant:  # it has a type of its own, so only a contradiction is news
                if declared and declared.dtype not in (value.constant.dtype, None):
                    value.declared = Declared(declared.dtype, None)
            elif value.declared is None or (declared and declared.shape is not None):
                value.declared = declared

    def _nodes(
        self, raws: Sequence[bytes], names: DefinedValues, context: GraphContext
    ) -> list[Node]:
        nodes: list[Node] = []
        given_names: list[str] = []
        for batch in columns(self._document, "NodeColumns", raws):
            own_names = batch["name"].lasts()
            nodes += self._batch(batch, own_names, names, context)
            given_names += filter(None, own_names)
        add_origins(self._document, nodes, raws)
        if len(set(given_names)) < len(given_names):
            last = {node.name: node for node in nodes}
            for name in repeated(given_names):
                self._faults.duplicate(name, "nodes", last[name])
        if not names.unsorted:
            return nodes
        ordered = running_order(nodes)
        check_order(nodes, ordered, not self._depth, self._faults)
        return ordered

    def _batch(
        self,
        batch: Mapping[str, Column],
        own_names: Sequence[str],
        names: DefinedValues,
        context: GraphContext,
    ) -> list[Node]:
        """The nodes of one batch. Reading a large model spends most of its time in this loop."""
        nodes = []
        shared, functions, own, opsets = self._shared, self._functions, names.own, context.opsets
        default_version = opsets["onnx"]
        read, made, stated = (iter(batch[one].items) for one in ("input", "output", "attribute"))
        end, end_of_attributes = batch["input"].end, batch["attribute"].end
        singles = [batch[one].lasts() for one in ("op_type", "domain", "overload")]
        for own_name, op, domain, overload in zip(own_names, *singles):
            inputs: list[Value | None] = []
            for name in read:
                if name == end:
                    break
                inputs.append(own[name] if name in own else names.find(name))
            raws: list[bytes] = []
            for raw in stated:
                if raw == end_of_attributes:
                    break
                raws.append(raw)
            attributes = shared.get(tuple(raws)) if raws else _NO_ATTRIBUTES
            if attributes is None:
                attributes = self._attributes(tuple(raws), names, context)
            outputs: list[Value | None] = []
            for name in made:
                if name == end:
                    break
                value = own[name] = self._known(name, names) if name in own else Value(name)
                outputs.append(value)
            name = own_name or _first_id(outputs) or op
            node = Node(name, "onnx", op, tuple(inputs), outputs, attributes, default_version)
            if domain:
                node.dialect = dialect_of(domain)
                node.version = opsets.get(node.dialect, 1)
                if node.dialect not in opsets:
                    self.domains.setdefault(node.dialect, node)
                is_standard = domain.startswith("ai.onnx") and domain != "ai.onnx.contrib"
                node.extension = None if is_standard else "custom"
            if functions and (called := (node.dialect, op, overload)) in functions:
                self._make_call(node, called)
                node.extension = None
            elif op == "Constant" and node.dialect == "onnx" and outputs and outputs[0]:
                outputs[0].constant = literal(attributes)
            nodes.append(node)
        return nodes

    def _known(self, name: str, names: DefinedValues) -> Value | None:
        """A result whose name is not new: it is left out, was read too early, or is made twice."""
        if not name or name in names.early:
            return names.early.pop(name, None)
        # onnxruntime refuses the model. A trace takes the tensor that was made last.
        self._faults.duplicate(name, "tensors")
        return Value(name)

    def _attributes(
        self, raw: tuple[bytes, ...], names: DefinedValues, context: GraphContext
    ) -> Mapping[str, Any]:
        attributes: dict[str, Any] = {}
        shareable = True
        for name, value in map(self._decoder.attribute, raw):
            if type(value) is Reference:
                value, shareable = context.arguments.get(value.name), False
            if type(value) is Bodies:
                value, shareable = self._bodies(value, names, context), False
            if value is not None:
                attributes[name] = value
        if shareable:
            self._shared[raw] = attributes
        return attributes

    def _bodies(
        self, bodies: Bodies, names: DefinedValues, context: GraphContext
    ) -> Graph | list[Graph]:
        if self._depth >= _MAX_NESTING:
            raise InputError(f"the model's subgraphs are nested more than {_MAX_NESTING} deep")
        self._depth += 1
        graphs = [self.graph(proto, context, names) for proto in bodies.graphs]
        self._depth -= 1
        return graphs[0] if bodies.single else graphs

    def _make_call(self, node: Node, called: tuple[str, str, str]) -> None:
        # Equal attributes are one object, so their identities tell instances apart.
        given = sorted((name, id(value)) for name, value in node.attributes.items())
        present = tuple(map(bool, node.inputs))
        signature = (called, present, *given)
        key = self._instances.get(signature)
        if key is None:
            if len(self._instances) >= _MAX_INSTANCES:
                raise InputError(f"the model's functions expand to over {_MAX_INSTANCES:,} bodies")
            key = ":".join(filter(None, called))
            self._instance_counts[key] += 1
            if self._instance_counts[key] > 1:
                key += f"#{self._instance_counts[key]}"
            self._instances[signature] = key
            self._called.append((key, self._functions[called], node.attributes, present))
        node.dialect, node.rule = "onnx", "local function"
        node.attributes = {**node.attributes, "local function": key}
