"""The calls that are inlined, so that the tensors inside them can be fetched or extracted.

A tensor's *address* is its id, after the names of the calls that it is inside, each with a slash.
"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from tracer.ir.graph import Graph, Model, Node

_CALLEE_KEYS = {
    ("tensorflow", "PartitionedCall"): "f",
    ("tensorflow", "StatefulPartitionedCall"): "f",
    ("stablehlo", "func.call"): "callee",
    ("stablehlo", "call"): "callee",
}


def callee(node: Node, graph: Graph) -> str | None:
    """The name of the function that a node calls, if the call can be inlined."""
    key = _CALLEE_KEYS.get((node.dialect, node.rule or node.op))
    # In a frame or under a Switch, the body's constants would run outside it.
    name = None if key is None or graph.is_gated else node.attributes.get(key)
    return name if isinstance(name, str) else None


class FunctionCall(NamedTuple):
    prefix: str  # of the addresses beside the call
    node: Node
    function: str
    body: Graph

    @property
    def inner_prefix(self) -> str:
        return f"{self.prefix}{self.node.name}/"


def calls(model: Model, functions: Container[str]) -> Iterator[FunctionCall]:
    """Each call of one of `functions`, outer calls first. A recursive call is left out."""
    pending: list[tuple[str, Graph, tuple[str, ...]]] = [("", model.graph, ())]
    for prefix, graph, callers in pending:
        for node in graph.nodes:
            name = callee(node, graph)
            if name and name in model.functions and name in functions and name not in callers:
                yield (call := FunctionCall(prefix, node, name, model.functions[name]))
                pending.append((call.inner_prefix, call.body, (*callers, name)))
