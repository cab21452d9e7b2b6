"""Builds the graphs of an .ort model. Their ops are ONNX's, and onnxruntime's own.

The format has no functions and no Constant nodes. It lists nodes in the order in which the
optimiser made them, which need not be one in which they can run.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Sequence
from functools import partial
from typing import Any

from tracer.formats.faults import Faults
from tracer.formats.limits import check_op_count
from tracer.formats.origins import modules_in_name
from tracer.formats.ort.schema import SLOT
from tracer.formats.ort.tensors import declared_types, dense_constants, required, sparse_constants
from tracer.formats.sharing import AttributePool
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order
from tracer.ir.origin import Origin
from tracer.wire.flatbuffer import FlatBufferError, FlatTable
from tracer.wire.flatcolumns import FlatColumns, by_kind, grouped

_MOST_NESTING = 100
# By AttributeType: the field that holds the value, and the type code of its numbers.
_NUMBER = {1: ("f", "f"), 2: ("i", "q")}
_NUMBERS = {6: ("floats", "f"), 7: ("ints", "q")}
_STRING, _TENSOR, _GRAPH, _STRINGS, _TENSORS = 3, 4, 5, 8, 9
_FUSED = 1  # a node that stands for what an execution provider has compiled


class OrtGraphReader:
    def __init__(self, faults: Faults) -> None:
        self._faults = faults
        self._pool = AttributePool()

    def graph(self, table: FlatTable, name: str, outer: ChainMap[str, Value]) -> Graph:
        """`outer` has the values of the enclosing graphs, by name."""
        if len(outer.maps) > _MOST_NESTING:
            raise InputError(f"the model's subgraphs are nested more than {_MOST_NESTING} deep")
        stored = FlatColumns.of(table, SLOT["Graph.nodes"])
        check_op_count(len(stored))
        infos = FlatColumns.of(table, SLOT["Graph.node_args"])
        stated = declared_types(infos.tables(SLOT["ValueInfo.type"]))
        types = dict(zip(infos.texts(SLOT["ValueInfo.name"]), stated))
        constants = self._constants(table)
        own = {value.id: value for value in constants}
        scope = outer.new_child(own)

        def define(name: str) -> Value:
            if name in own:
                self._faults.duplicate(name, "tensors")
            value = own[name] = Value(name, types.get(name))
            return value

        inputs = [define(one) for one in table.texts(SLOT["Graph.inputs"]) if one not in own]
        names, counts = stored.nested_texts(SLOT["Node.outputs"])
        results = grouped([define(one) if one else None for one in names], counts)
        nodes = self._nodes(stored, results, scope)
        outputs = [_named(one, scope) for one in table.texts(SLOT["Graph.outputs"])]
        return Graph(name, inputs, outputs, running_order(nodes), constants)

    def _constants(self, graph: FlatTable) -> list[Value]:
        dense = FlatColumns.of(graph, SLOT["Graph.initializers"])
        sparse = FlatColumns.of(graph, SLOT["Graph.sparse_initializers"])
        names = dense.texts(SLOT["Tensor.name"])
        names += required(sparse, "SparseTensor.values").texts(SLOT["Tensor.name"])
        constants = dense_constants(dense, self._faults) + sparse_constants(sparse, self._faults)
        return [Value(name, None, constant) for name, constant in zip(names, constants)]

    def _nodes(
        self, tables: FlatColumns, results: list[list[Value | None]], scope: ChainMap[str, Value]
    ) -> list[Node]:
        read, counts = tables.nested_texts(SLOT["Node.inputs"])
        own = scope.maps[0].get
        operands = grouped(
            [own(one) or _named(one, scope) if one else None for one in read], counts
        )
        ops, domains = tables.texts(SLOT["Node.op_type"]), tables.texts(SLOT["Node.domain"])
        names = [
            name or next((one.id for one in made if one), op)
            for name, made, op in zip(tables.texts(SLOT["Node.name"]), results, ops)
        ]
        dialects = ["onnx" if domain in ("", "ai.onnx") else domain for domain in domains]
        attributes = self._attributes(tables, names, scope)
        # The kernel is chosen by this version, and not by the model's opset.
        versions = tables.scalars(SLOT["Node.since_version"], "i")
        nodes = list(map(Node, names, dialects, ops, operands, results, attributes, versions))
        for node, domain, kind in zip(nodes, domains, tables.scalars(SLOT["Node.type"], "i")):
            if domain and (not domain.startswith("ai.onnx") or domain == "ai.onnx.contrib"):
                node.extension = "custom"
            if kind == _FUSED:
                node.rule, node.extension = f"compiled {node.op}", "custom"
            if node.name[:1] == "/":
                node.stated_origin = partial(_origin, node.name)
        return nodes

    def _attributes(
        self, nodes: FlatColumns, names: list[str], scope: ChainMap[str, Value]
    ) -> list[dict[str, Any]]:
        tables, counts = nodes.nested(SLOT["Node.attributes"])
        kinds = tables.scalars(SLOT["Attribute.type"], "i")
        values = by_kind(tables, kinds, partial(self._attribute_values, scope))
        pairs = list(zip(tables.texts(SLOT["Attribute.name"]), values))
        found = []
        for name, stated in zip(names, grouped(pairs, counts)):
            found.append(attributes := self._pool.shared(dict(stated)) if stated else {})
            if len(attributes) < len(stated):
                raise FlatBufferError(f"the node {name!r} has two attributes of one name")
        return found

    def _attribute_values(
        self, scope: ChainMap[str, Value], kind: int, tables: FlatColumns
    ) -> Sequence[Any]:
        if kind in _NUMBER:
            field, code = _NUMBER[kind]
            return tables.scalars(SLOT[f"Attribute.{field}"], code, 0.0 if code == "f" else 0)
        if kind in _NUMBERS:
            field, code = _NUMBERS[kind]
            return list(map(list, tables.numbers(SLOT[f"Attribute.{field}"], code)))
        if kind == _STRING:
            return tables.texts(SLOT["Attribute.s"], "backslashreplace")
        if kind == _STRINGS:
            return grouped(*tables.nested_texts(SLOT["Attribute.strings"]))
        if kind == _TENSOR:
            return dense_constants(required(tables, "Attribute.t"), self._faults)
        if kind == _TENSORS:
            tensors, counts = tables.nested(SLOT["Attribute.tensors"])
            return grouped(dense_constants(tensors, self._faults), counts)
        names = tables.texts(SLOT["Attribute.name"])
        if kind == _GRAPH:
            graphs = required(tables, "Attribute.g")
            return [self.graph(graphs.row(row), name, scope) for row, name in enumerate(names)]
        raise FlatBufferError(
            f"the attribute {names[0]!r} has the type {kind}, which the format lacks"
        )


def _named(name: str, scope: ChainMap[str, Value]) -> Value:
    """The value of a name. If nothing makes it, it is a new one, for the engine to report."""
    return scope.get(name) or scope.setdefault(name, Value(name))


def _origin(name: str) -> Origin:
    return Origin(modules_in_name(name))
