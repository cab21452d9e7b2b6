"""Finds the loops in a TensorFlow 1 graph. Each is the nodes between an Enter and an Exit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from msgspec import Struct, field

from tracer.dialects import dataflow
from tracer.dialects.registry import Rule
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import running_order

_MOST_NESTED = 32


class LoopLevel(Struct, eq=False):
    """The graph's top level, or one loop. An inner loop is one placeholder among its `nodes`."""

    name: str
    outer: LoopLevel | None = None
    depth: int = 0
    nodes: list[Node] = field(default_factory=list)
    loops: dict[Node, LoopLevel] = field(default_factory=dict)  # by their placeholders
    merges: list[Node] = field(default_factory=list)  # one for each carried value
    exits: list[Node] = field(default_factory=list)
    test: Node | None = None


def nested(graph: Graph, rules: Mapping[Node, Rule | None]) -> LoopLevel:
    """The top level, with each node put into the loop that it belongs to."""
    top = LoopLevel("")
    frames: dict[tuple[LoopLevel, str], LoopLevel] = {}
    home: dict[Value | Node | None, LoopLevel] = {}  # where a value, or a control edge, is seen
    for node in graph.nodes:
        # The deepest, since the TFJS converter cuts a loop's constants loose from it.
        sources = [home.get(source, top) for source in (*node.inputs, *node.after)]
        frame = seen_in = max(sources, key=lambda one: one.depth, default=top)
        rule = rules.get(node)
        if rule is dataflow.leave and frame.outer:
            frame.exits.append(node)
            seen_in = frame.outer
        elif (
            rule is dataflow.merge and frame.outer and not graph.back_edges.isdisjoint(node.inputs)
        ):
            frame.merges.append(node)
        else:
            frame.nodes.append(node)
        if rule is dataflow.loop_test:
            frame.test = node
        elif rule is dataflow.enter:
            if frame.depth >= _MOST_NESTED:
                raise InputError(f"its loops are nested more than {_MOST_NESTED} deep")
            name = str(node.attributes.get(dataflow.FRAME))
            seen_in = frames.setdefault((frame, name), LoopLevel(name, frame, frame.depth + 1))
        home.update(dict.fromkeys((node, *node.outputs), seen_in))
    for (outer, _), frame in sorted(frames.items(), key=lambda item: -item[1].depth):
        placeholder = _placeholder(frame)
        outer.loops[placeholder] = frame
        outer.nodes.append(placeholder)
    for frame in (top, *frames.values()):
        frame.nodes = running_order(frame.nodes, graph.back_edges) if frame.loops else frame.nodes
    return top


def _placeholder(frame: LoopLevel) -> Node:
    """A node that reads all that the loop reads from outside, and makes all that leaves it."""
    members = [*frame.merges, *frame.nodes, *frame.exits]
    inside = {*members, *[value for node in members for value in node.outputs]}
    inputs = [value for node in members for value in node.inputs if value not in inside]
    after = [before for node in members for before in node.after if before not in inside]
    outputs = [value for node in frame.exits for value in node.outputs]
    return Node(frame.name, "", "", inputs, outputs, {}, after=after)


def split_at_test(frame: LoopLevel) -> tuple[Sequence[Node], Sequence[Node]]:
    """The nodes that work out whether a loop goes on, and the rest."""
    wanted: set[Value | Node | None] = {frame.test}
    header = set()
    for node in reversed(frame.nodes):
        if node in wanted or not wanted.isdisjoint(filter(None, node.outputs)):
            header.add(node)
            wanted.update(node.inputs, node.after)
    return (
        [node for node in frame.nodes if node in header],
        [node for node in frame.nodes if node not in header],
    )
