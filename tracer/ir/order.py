"""Follows the edges between native nodes, for code that runs before a trace or without one."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

from tracer.ir.graph import Graph, Node, Value

_Item = TypeVar("_Item")


def operands(node: Node) -> Iterator[Value]:
    """Every value that a node reads, those read inside its inline bodies included."""
    pending = [node]
    while pending:
        reader = pending.pop()
        yield from filter(None, reader.inputs)
        for body in reader.bodies():
            yield from body.outputs
            pending += body.nodes


def producers(nodes: Iterable[Node], back_edges: Collection[Value] = ()) -> dict[Value, Node]:
    return {one: node for node in nodes for one in node.outputs if one and one not in back_edges}


def ranks_from_outputs(graph: Graph) -> dict[Node, int]:
    """Numbers the nodes that the outputs need, by edges alone."""
    makers = producers(graph.nodes)
    ranks: dict[Node, int] = {}
    pending = list(graph.outputs)
    for value in pending:
        if (node := makers.get(value)) and node not in ranks:
            ranks[node] = len(ranks)
            pending += operands(node)
    return ranks


def running_order(nodes: Sequence[Node], back_edges: Collection[Value] = ()) -> list[Node]:
    """Sorts producers first, in the file's order if it can. The engine reports any cycle."""
    makers = producers(nodes, back_edges)

    def needs(node: Node) -> Iterator[Node]:
        yield from (makers[value] for value in operands(node) if value in makers)
        yield from node.after

    ordered: list[Node] = []
    unseen = set(nodes)
    for root in nodes:
        if root not in unseen:
            continue
        unseen.remove(root)
        stack = [(root, needs(root))]
        while stack:
            for needed in stack[-1][1]:
                if needed in unseen:
                    unseen.remove(needed)
                    stack.append((needed, needs(needed)))
                    break
            else:
                ordered.append(stack.pop()[0])
    return ordered


def reach(
    start: Iterable[_Item], step: Callable[[_Item], Iterable[_Item]], depth: int | None = None
) -> set[_Item]:
    """All that is at most `depth` steps away."""
    frontier = set(start)
    found, taken = set(frontier), 0
    while frontier and taken != depth:
        frontier = {one for item in frontier for one in step(item)} - found
        found |= frontier
        taken += 1
    return found
