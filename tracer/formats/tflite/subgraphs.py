"""Reads the subgraphs that one entry point can reach, and no others."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from tracer.formats.origins import origin_named
from tracer.formats.source import Bytes
from tracer.formats.tflite.operators import LIST_OPS, OperatorReader, list_as_tensorflow
from tracer.formats.tflite.options import options_of
from tracer.formats.tflite.placeholders import forget_placeholders
from tracer.formats.tflite.schema import SLOT
from tracer.formats.tflite.storage import BufferStorage
from tracer.formats.tflite.tensors import SubgraphTensors
from tracer.formats.tflite.wiring import TensorValues, link_variable_reads
from tracer.ir.graph import Graph, Node
from tracer.ir.order import running_order
from tracer.ir.origin import Origin
from tracer.wire.flatbuffer import FlatTable, checked_item
from tracer.wire.flatcolumns import FlatColumns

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
    """A model's subgraphs. Each has a unique name, by which ops call it."""

    def __init__(self, model: FlatTable, storage: BufferStorage, data: Bytes) -> None:
        self._model, self._data = model, data
        self._tables = model.tables(SLOT["Model.subgraphs"])
        self._operators = OperatorReader(model, storage)
        self._storage = storage
        self._callers = set(filter(_calls_subgraphs, self._operators.ops))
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
        """The custom ops of every subgraph, even of those that are not traced."""
        for table in self._tables if self._operators.has_custom_ops else ():
            nodes = self._operators.nodes(FlatColumns.of(table, SLOT["SubGraph.operators"]))
            yield from (node for node in nodes if node.extension)

    def _graph(self, index: int, is_main: bool) -> Graph:
        table = checked_item(self._tables, index, "subgraph")
        tensors = SubgraphTensors(table, self._storage)
        operators = FlatColumns.of(table, SLOT["SubGraph.operators"])
        self._storage.tables_read.append(("Operator", operators))
        nodes, wiring = self._operators.nodes(operators), TensorValues(tensors, self._storage)
        inputs = [wiring.given(one, is_main) for one in table.numbers(SLOT["SubGraph.inputs"], "i")]
        wiring.connect(nodes, operators)
        for node in nodes:
            if node.op in LIST_OPS:
                list_as_tensorflow(node)
            elif node.op in self._callers and not node.extension:
                self._name_callees(node)
        self._add_origins(table, operators, nodes)
        if wiring.has_early_reads:
            ordered = running_order(nodes)
            self._storage.damage.out_of_order(nodes, ordered, _SORT, "warning")
            nodes = ordered
        returned = table.numbers(SLOT["SubGraph.outputs"], "i")
        outputs = list(filter(None, map(wiring.read, returned)))
        wiring.unbind_dangling(nodes)
        if not tensors.states_dynamic_dims:
            forget_placeholders(nodes)
        if "READ_VARIABLE" in self._operators.ops:
            link_variable_reads(nodes)
        return Graph(self.names[index], inputs, outputs, nodes, list(wiring.constants))

    def _add_origins(self, subgraph: FlatTable, operators: FlatColumns, nodes: list[Node]) -> None:
        for node in nodes:
            if node.outputs and node.outputs[0] and (name := node.outputs[0].name):
                node.stated_origin = partial(_origin, name)
        if (index := subgraph.scalar(SLOT["SubGraph.debug_metadata_index"], "i", -1)) >= 0:
            places = operators.scalars(SLOT["Operator.debug_metadata_index"], "i", -1)
            for node, place in zip(nodes, places):
                node.stated_origin = partial(self._debug.origin, index, place, node.origin)

    @cached_property
    def _debug(self) -> DebugMetadata:
        from tracer.formats.tflite.debugging import DebugMetadata

        return DebugMetadata(self._model, self._data)

    def _name_callees(self, node: Node) -> None:
        """Replaces the indices of subgraphs in a node's attributes by their names."""
        node.attributes = {
            _CALLS.get(key, key): self._called(option) if key in _CALLS else option
            for key, option in node.attributes.items()
        }

    def _called(self, index: Any) -> Any:
        """The name of a subgraph, or of each in a list. They are noted to be read later."""
        if isinstance(index, list):
            return [self._called(each) for each in index]
        name = checked_item(self.names, index, "subgraph")
        self._pending.append(index)
        return name


def _calls_subgraphs(op: str) -> bool:
    options = options_of(op)
    return options is not None and any(field.name in _CALLS for field in options.fields)


def _origin(name: str) -> Origin:
    """A tensor's name lists the ops that the converter fused to make it, joined by ";"."""
    return origin_named(*filter(None, name.split(";")))
