"""Reads the subgraphs that one entry point can reach, and no others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from tracer.formats.origins import origin_named
from tracer.formats.source import Bytes
from tracer.formats.tflite.blockwise import read_coding
from tracer.formats.tflite.dangling import dangling
from tracer.formats.tflite.lists import LIST_OPS, as_tensorflow
from tracer.formats.tflite.operators import read_code, read_operator
from tracer.formats.tflite.placeholders import forget_placeholders
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage
from tracer.formats.tflite.tensors import read_tensor, states_dynamic_dims, states_ranks, unwritten
from tracer.formats.tflite.variables import link_reads
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order
from tracer.ir.origin import Origin
from tracer.ir.types import Declared
from tracer.wire.flatbuffer import FlatTable, listed

if TYPE_CHECKING:
    from tracer.formats.tflite.debugging import DebugMetadata

# The options that hold subgraph indices, and the attributes that hold those subgraphs' names.
_CALLS = {
    "subgraph": "callee",
    "branch_subgraph_indices": "branches",
    "called_computations": "called_computations",
    **{
        f"{role}_subgraph_index": role
        for role in (
            *("body", "comparator", "cond", "decomposition"),
            *("else", "init", "then", "update_computation"),
        )
    },
}
_SORT = "sort the ops; a delegate does that for itself, but LiteRT's own kernels read stale memory"


class Subgraphs:
    def __init__(self, model: FlatTable, storage: BufferStorage, data: Bytes) -> None:
        self._model, self._data = model, data
        self._tables = model.tables(SLOT["Model.subgraphs"])
        self._codes = [read_code(code) for code in model.tables(SLOT["Model.operator_codes"])]
        self._storage = storage
        self._pending: list[int] = []
        given = [table.text(SLOT["SubGraph.name"]) for table in self._tables]
        counts = Counter(given)
        self.names = [
            name if name and counts[name] == 1 else f"{name or 'subgraph'}#{index}"
            for index, name in enumerate(given)
        ]

    def read(self, main: int) -> tuple[Graph, dict[str, Graph]]:
        """The graph to trace, and by name all that it calls."""
        graph, called = self._graph(main, is_main=True), dict[str, Graph]()
        for index in self._pending:  # which grows meanwhile
            if self.names[index] not in called:
                called[self.names[index]] = self._graph(index, is_main=False)
        return graph, called

    def custom_ops(self) -> Iterator[Node]:
        """Those of every subgraph, reached or not."""
        slot = SLOT["Operator.opcode_index"]
        for table in self._tables if any(code.is_custom for code in self._codes) else ():
            for index, operator in enumerate(table.tables(SLOT["SubGraph.operators"])):
                code = listed(self._codes, operator.scalar(slot, "I"), "operator code")
                if code.is_custom:
                    yield read_operator(index, operator, code, self._storage)

    def _graph(self, index: int, is_main: bool) -> Graph:
        table = listed(self._tables, index, "subgraph")
        tensors = _SubgraphTensors(table.tables(SLOT["SubGraph.tensors"]), self._storage)
        fed, returned = _sides(table, "SubGraph")
        inputs = [tensors.given(number, is_main) for number in fed]
        operators = enumerate(table.tables(SLOT["SubGraph.operators"]))
        nodes = [self._node(place, operator, tensors) for place, operator in operators]
        self._add_origins(table, nodes)
        if tensors.has_early_reads:
            ordered = running_order(nodes)
            self._storage.damage.out_of_order(nodes, ordered, _SORT, "warning")
            nodes = ordered
        outputs = [tensors.read(number) for number in returned if number != -1]
        tensors.unbind_dangling(nodes)
        if not states_dynamic_dims(tensors.tables):
            forget_placeholders(nodes)
        link_reads(nodes)
        return Graph(self.names[index], inputs, outputs, nodes, list(tensors.constants))

    def _add_origins(self, subgraph: FlatTable, nodes: list[Node]) -> None:
        for node in nodes:
            if node.outputs and node.outputs[0] and (name := node.outputs[0].name):
                node.stated_origin = partial(_origin, name)
        if (index := subgraph.scalar(SLOT["SubGraph.debug_metadata_index"], "i", -1)) >= 0:
            for node, operator in zip(nodes, subgraph.tables(SLOT["SubGraph.operators"])):
                place = operator.scalar(SLOT["Operator.debug_metadata_index"], "i", -1)
                node.stated_origin = partial(self._debug.origin, index, place, node.origin)

    @cached_property
    def _debug(self) -> DebugMetadata:
        from tracer.formats.tflite.debugging import DebugMetadata

        return DebugMetadata(self._model, self._data)

    def _node(self, index: int, operator: FlatTable, tensors: _SubgraphTensors) -> Node:
        code = listed(
            self._codes, operator.scalar(SLOT["Operator.opcode_index"], "I"), "operator code"
        )
        node = read_operator(index, operator, code, self._storage)
        read, written = _sides(operator, "Operator")
        node.inputs = [None if i == -1 else tensors.read(i) for i in read]
        if code.op == "ethos-u":  # its operands without data are scratch memory
            for value in filter(None, node.inputs):
                self._storage.stripped.pop(value, None)
        node.outputs = [None if i == -1 else tensors.write(i) for i in written]
        # LiteRT lets an op without options work in place.
        if node.attributes and not code.is_custom and set(written).intersection(read) - {-1}:
            message, advice = "it writes a tensor that it reads", "give its result a new tensor"
            self._storage.damage.add("invalid-graph", message, advice, node)
        if code.op in LIST_OPS:
            as_tensorflow(node)
        if not code.is_custom and not _CALLS.keys().isdisjoint(node.attributes):
            node.attributes = {
                _CALLS.get(key, key): self._called(option) if key in _CALLS else option
                for key, option in node.attributes.items()
            }
        return node

    def _called(self, index: Any) -> Any:
        if isinstance(index, list):
            return [self._called(each) for each in index]
        name = listed(self.names, index, "subgraph")
        self._pending.append(index)
        return name


def _sides(table: FlatTable, kind: str) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The tensors that a subgraph or an operator reads, and those that it writes."""
    return table.numbers(SLOT[f"{kind}.inputs"], "i"), table.numbers(SLOT[f"{kind}.outputs"], "i")


class _SubgraphTensors:
    """Operators run in the file's order, so a tensor is the value last written to it."""

    def __init__(self, tables: list[FlatTable], storage: BufferStorage) -> None:
        self.tables = tables
        self.constants: dict[Value, None] = {}
        self.has_early_reads = False
        self._storage = storage
        self._states_ranks = states_ranks(tables)
        self._current: dict[int, Value] = {}
        self._dataless: dict[Value, Declared | None] = {}  # with the types that the file states

    def write(self, index: int) -> Value:
        value = read_tensor(index, listed(self.tables, index, "tensor"), self._storage)
        value.constant = None
        if (early := self._current.get(index)) and early in self._storage.stripped:
            # It was read before it is made: the ops are out of order, or in a cycle.
            self.has_early_reads = True
            del self._storage.stripped[early], self.constants[early]
            early.constant, early.declared, value = None, value.declared, early
        self._current[index] = value
        return value

    def given(self, index: int, is_main: bool) -> Value:
        value = self._current.get(index) or self.write(index)
        declared = value.declared
        if is_main and not self._states_ranks and declared and declared.shape is None:
            value.declared = replace(declared, shape=())  # as the interpreter takes it
        return value

    def read(self, index: int) -> Value:
        value = self._current.get(index)
        if value is None:
            table = listed(self.tables, index, "tensor")
            value = self._current[index] = read_tensor(index, table, self._storage)
            if value.constant is None:
                self._dataless[value] = value.declared
                value.constant = unwritten(table, value, self._storage)
                value.declared = Declared(value.constant.dtype, value.constant.shape)
            constant = value.constant
            constant.coding = read_coding(table, constant.shape, self.tables, self._storage)
            self.constants[value] = None
        return value

    def unbind_dangling(self, nodes: list[Node]) -> None:
        """Leaves the activations that no op makes without a value, for the engine to report."""
        stripped = self._storage.stripped
        suspects = {value: stated for value, stated in self._dataless.items() if value in stripped}
        for value in dangling(nodes, suspects) if suspects else ():
            del stripped[value], self.constants[value]
            value.constant, value.declared = None, suspects[value]


def _origin(name: str) -> Origin:
    """A tensor has the names of the ops that the converter fused to make it."""
    return origin_named(*filter(None, name.split(";")))
