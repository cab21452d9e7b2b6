"""Which nodes of a TensorFlow graph lie inside its Switch/Merge conditionals and loops."""

from __future__ import annotations

from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import producers

_CONTROL_FLOW = frozenset(
    {"Enter", "Exit", "Switch", "_SwitchN", "Merge", "NextIteration", "LoopCond"}
)


def is_control_flow(node: Node) -> bool:
    return node.dialect == "tensorflow" and node.op.removeprefix("Ref") in _CONTROL_FLOW


def nodes_in_frames(graph: Graph) -> set[Node]:
    """The nodes whose results exist once per iteration, or under a condition only."""
    if not graph.is_gated:
        return set()
    makers = producers(graph.nodes)
    conditions = {value for value, node in makers.items() if node.op == "LoopCond"}
    depths: dict[Node | None, int] = {}
    for node in graph.nodes:
        needs = [makers.get(value) for value in node.inputs if value]
        depth = max([depths.get(one, 0) for one in (*needs, *node.after)], default=0)
        depths[node] = max(depth + _depth_change(node, graph, conditions), 0)
    return {node for node in graph.nodes if depths[node]}


def _depth_change(node: Node, graph: Graph, conditions: set[Value]) -> int:
    """1 if a node enters a loop or a conditional, -1 if it leaves one, and otherwise 0."""
    op = node.op.removeprefix("Ref")
    if op in ("Switch", "_SwitchN"):
        return int(conditions.isdisjoint(node.inputs))
    if op == "Merge":
        return -int(graph.back_edges.isdisjoint(node.inputs))
    return (op == "Enter") - (op == "Exit")
