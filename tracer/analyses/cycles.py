"""Finds cycles in a graph.

The walk reports a cycle and a dangling input alike, as a tensor that no op has made yet. Here the
two are told apart.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from tracer.engine.record import Trace
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import operands, producers
from tracer.steps.finding import Finding, OpCycle, UnmadeInput

_MOST_SEARCHES = 20  # each may cross the whole graph


def with_cycles(trace: Trace, findings: Sequence[Finding]) -> list[Finding]:
    """The findings, with one `cycle` in the place of the unmade inputs that it explains."""
    unmade = {one: one.details.value for one in findings if isinstance(one.details, UnmadeInput)}
    awaited = list(_late_control_inputs(trace))
    if not unmade and not awaited:
        return list(findings)
    visits = {visit.node: visit for visit in trace.visits()}
    graphs = {trace.main.graph, *[body.graph for one in visits.values() for body in one.bodies]}
    back_edges = {value for graph in graphs for value in graph.back_edges}
    makers = producers(visits, back_edges)
    # Formats that run in the file's order make a value for each name that is read too early.
    by_name = {(visits[node].parent, value.id): node for value, node in makers.items()}
    for finding, value in unmade.items():
        if maker := by_name.get((finding.site and finding.site.parent, value.id)):
            makers.setdefault(value, maker)
    late = [makers[value] for value in unmade.values() if value in makers] + awaited
    cycles: list[Finding] = []
    explained: set[Node | None] = set()
    for node in list(dict.fromkeys(late))[:_MOST_SEARCHES]:
        if node in visits and node not in explained and (ops := _cycle_through(node, makers)):
            explained.update(ops)
            cycles.append(Finding("cycle", "error", visits[ops[0]], OpCycle(ops=ops)))
    kept = [f for f in findings if f not in unmade or makers.get(unmade[f]) not in explained]
    return cycles + kept


def _late_control_inputs(trace: Trace) -> Iterator[Node]:
    """The nodes that a control edge waits for, but that come after the node that waits."""
    graphs: list[Graph] = [trace.model.graph, *trace.model.functions.values()]
    for graph in graphs:
        if waiting := [node for node in graph.nodes if node.after]:
            place = {node: index for index, node in enumerate(graph.nodes)}
            for node in waiting:
                yield from (one for one in node.after if place.get(one, -1) >= place[node])


def _cycle_through(last: Node, makers: Mapping[Value, Node]) -> list[Node] | None:
    """The shortest cycle that ends in `last`, in the direction in which the data flows."""
    readers: dict[Node, Node] = {}
    pending = [last]
    for node in pending:
        for needed in (*[makers[v] for v in operands(node) if v in makers], *node.after):
            if needed is last:
                ops = [node]
                while ops[-1] is not last:
                    ops.append(readers[ops[-1]])
                return ops
            if needed not in readers:
                readers[needed] = node
                pending.append(needed)
    return None
