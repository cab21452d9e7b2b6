"""Builds graphs. Their ops are ONNX's, and onnxruntime's own.

The format has no functions and no Constant nodes, and lists nodes in the order in which the
optimiser made them.
"""

from __future__ import annotations

from collections import ChainMap
from functools import partial
from typing import Any

from tracer.formats.faults import Faults
from tracer.formats.limits import check_op_count
from tracer.formats.origins import modules_in_name
from tracer.formats.ort.schema import SLOT
from tracer.formats.ort.tensors import declared, dense, needed, sparse
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order
from tracer.ir.origin import Origin
from tracer.ir.types import Declared
from tracer.wire.flatbuffer import FlatBufferError, FlatTable

_MOST_NESTING = 100
# By AttributeType: the field that holds the value, and the type code of its numbers.
_NUMBER = {1: ("f", "f"), 2: ("i", "q")}
_NUMBERS = {6: ("floats", "f"), 7: ("ints", "q")}
_STRING, _TENSOR, _GRAPH, _STRINGS, _TENSORS = 3, 4, 5, 8, 9
_FUSED = 1  # a node that stands for what an execution provider has compiled


class OrtGraphReader:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._shared: dict[str, dict[str, Any]] = {}

    def graph(self, table: FlatTable, name: str, outer: ChainMap[str, Value]) -> Graph:
        if len(outer.maps) > _MOST_NESTING:
            raise InputError(f"the model's subgraphs are nested more than {_MOST_NESTING} deep")
        stored = table.tables(SLOT["Graph.nodes"])
        check_op_count(len(stored))
        names = outer.new_child()
        infos = {
            one.text(SLOT["ValueInfo.name"]): one for one in table.tables(SLOT["Graph.node_args"])
        }

        def defined(name: str) -> Value:
            if name in names.maps[0]:
                self._faults.duplicate(name, "tensors")
            value = names[name] = Value(name, _stated(infos.get(name)))
            return value

        constants = self._constants(table)
        names.update({value.id: value for value in constants})
        given = table.texts(SLOT["Graph.inputs"])
        inputs = [defined(one) for one in given if one not in names.maps[0]]
        results = [
            [defined(one) if one else None for one in node.texts(SLOT["Node.outputs"])]
            for node in stored
        ]
        nodes = [self._node(node, made, names) for node, made in zip(stored, results)]
        outputs = [_named(one, names) for one in table.texts(SLOT["Graph.outputs"])]
        return Graph(name, inputs, outputs, running_order(nodes), constants)

    def _constants(self, table: FlatTable) -> list[Value]:
        name, faults = SLOT["Tensor.name"], self._faults
        return [
            Value(one.text(name), None, dense(one, faults))
            for one in table.tables(SLOT["Graph.initializers"])
        ] + [
            Value(needed(one, "SparseTensor.values").text(name), None, sparse(one, faults))
            for one in table.tables(SLOT["Graph.sparse_initializers"])
        ]

    def _node(
        self, table: FlatTable, results: list[Value | None], names: ChainMap[str, Value]
    ) -> Node:
        op, domain = table.text(SLOT["Node.op_type"]), table.text(SLOT["Node.domain"])
        name = table.text(SLOT["Node.name"]) or next((one.id for one in results if one), op)
        inputs = [_named(one, names) if one else None for one in table.texts(SLOT["Node.inputs"])]
        stated = table.tables(SLOT["Node.attributes"])
        attributes = {
            one.text(SLOT["Attribute.name"]): self._attribute(one, names) for one in stated
        }
        if len(attributes) < len(stated):
            raise FlatBufferError(f"the node {name!r} has two attributes of one name")
        if not any(map(_holds_tables, attributes.values())):  # like nodes then share their steps
            attributes = self._shared.setdefault(repr(attributes), attributes)
        # The kernel is chosen by this version, and not by the model's opset.
        version = table.scalar(SLOT["Node.since_version"], "i")
        dialect = "onnx" if domain in ("", "ai.onnx") else domain
        node = Node(name, dialect, op, inputs, results, attributes, version)
        if domain and (not domain.startswith("ai.onnx") or domain == "ai.onnx.contrib"):
            node.extension = "custom"
        if table.scalar(SLOT["Node.type"], "i") == _FUSED:
            node.rule, node.extension = f"compiled {op}", "custom"
        if name.startswith("/"):
            node.stated_origin = partial(_origin, name)
        return node

    def _attribute(self, table: FlatTable, names: ChainMap[str, Value]) -> Any:
        kind = table.scalar(SLOT["Attribute.type"], "i")
        if kind in _NUMBER:
            field, code = _NUMBER[kind]
            return table.scalar(SLOT[f"Attribute.{field}"], code, 0.0 if code == "f" else 0)
        if kind in _NUMBERS:
            field, code = _NUMBERS[kind]
            return list(table.numbers(SLOT[f"Attribute.{field}"], code))
        if kind == _STRING:
            return table.text(SLOT["Attribute.s"], "backslashreplace")
        if kind == _STRINGS:
            return table.texts(SLOT["Attribute.strings"])
        if kind == _TENSOR:
            return dense(needed(table, "Attribute.t"), self._faults)
        if kind == _TENSORS:
            return [dense(one, self._faults) for one in table.tables(SLOT["Attribute.tensors"])]
        name = table.text(SLOT["Attribute.name"])
        if kind == _GRAPH:
            return self.graph(needed(table, "Attribute.g"), name, names)
        raise FlatBufferError(f"the attribute {name!r} has the type {kind}, which the format lacks")


def _named(name: str, names: ChainMap[str, Value]) -> Value:
    """What nothing makes is a value without a source, for the engine to report."""
    return names.maps[0].get(name) or names.get(name) or names.setdefault(name, Value(name))


def _stated(info: FlatTable | None) -> Declared | None:
    return declared(info.table(SLOT["ValueInfo.type"])) if info else None


def _holds_tables(attribute: Any) -> bool:
    first = attribute[0] if attribute and type(attribute) is list else attribute
    return type(first) not in (int, float, str, list)


def _origin(name: str) -> Origin:
    return Origin(modules_in_name(name))
