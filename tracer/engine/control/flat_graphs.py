"""Walks a graph whose branches and loops are made of edges, as in TensorFlow 1.

Such a graph has Switch and Merge nodes where others have bodies, so its log is not nested.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from math import inf
from typing import Protocol

from tracer.dialects import dataflow
from tracer.dialects.registry import rule_for
from tracer.dims import Cause, CauseKind
from tracer.engine.control.branches import step_results
from tracer.engine.control.flat_branches import BranchGuards, copied_from
from tracer.engine.control.flat_loops import LoopLevel, nested, split_at_test
from tracer.engine.control.loops import Loop
from tracer.engine.limits import InlinedOps
from tracer.facts.fact import Fact
from tracer.facts.scope import Unknowable
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.order import ranks_from_outputs
from tracer.meanings.control import LoopStart
from tracer.meanings.shape_only import Stated
from tracer.steps.record import Ref, TracedBody, Visit
from tracer.steps.scope import TraceScope


class NodeWalker(Protocol):
    """The walk of plain nodes, which this one steers."""

    scope: TraceScope
    refs: dict[Value, Ref]
    expansion: InlinedOps

    def walk(self, nodes: Iterable[Node], parent: Visit | None) -> list[Visit]: ...

    def ref(self, value: Value) -> Ref: ...

    def bind(self, visit: Visit, results: Sequence[Ref | None], cause: Cause | None) -> None: ...


def walk_flat_graph(walker: NodeWalker, graph: Graph, parent: Visit | None) -> list[Visit]:
    flat = _FlatWalk(walker, graph, parent)
    top = nested(graph, flat.rules)
    return flat.walk(top, top.nodes, BranchGuards(walker.scope))


class _FlatWalk:
    """Walks the nodes of each loop level, each under the branch conditions that it depends on."""

    def __init__(self, walker: NodeWalker, graph: Graph, parent: Visit | None) -> None:
        self.walker, self.graph, self.parent = walker, graph, parent
        # Asking for the rule of a source, which has no inputs, would load the whole dialect.
        self.rules = {node: rule_for(node)[0] for node in graph.nodes if node.inputs}

    @cached_property
    def ranks(self) -> dict[Node, int]:
        return ranks_from_outputs(self.graph)

    def walk(self, frame: LoopLevel, nodes: Sequence[Node], guards: BranchGuards) -> list[Visit]:
        visits: list[Visit] = []
        for node in nodes:
            rule = self.rules.get(node)
            is_merge = rule is dataflow.merge and bool(node.inputs)
            guard = guards.of_merge(node) if is_merge else guards.of_node(node)
            errors = guards.errors_of_all(node) if is_merge else []
            if guard == ():
                self.walker.scope.findings += errors
                made = self._visits(frame, node, is_merge, guards)
            else:
                with guards.under(guard):
                    self.walker.scope.findings += errors
                    made = self._visits(frame, node, is_merge, guards)
            visits += made
            exits = frame.loops[node].exits if node in frame.loops else ()
            guards.mark([node, *node.outputs, *exits], guard)
            chooser = (
                made[0].inputs[1] if rule is dataflow.fork and len(made[0].inputs) > 1 else None
            )
            # Both ways out of a loop's own fork are taken, each in its time.
            if chooser and not (frame.test and chooser.value in frame.test.outputs):
                guards.fork(node, chooser, guard)
        return visits

    def _visits(
        self, frame: LoopLevel, node: Node, is_merge: bool, guards: BranchGuards
    ) -> list[Visit]:
        if loop := frame.loops.get(node):
            back_edges = self.graph.back_edges
            if loop.test and not any(back_edges.issuperset(one.inputs) for one in loop.merges):
                return _FlatLoop(self, loop, loop.test).visits()
            return self.walk(loop, [*loop.merges, *loop.nodes, *loop.exits], guards)
        if not is_merge:
            return self.walker.walk([node], self.parent)
        visit = self.start(node, node.inputs)
        self.finish(visit, guards.merged(node, visit.inputs))
        return [visit]

    def start(self, node: Node, inputs: Sequence[Value | None]) -> Visit:
        visit = self.walker.scope.site = Visit(node, self.parent)
        visit.inputs = [self.walker.ref(value) if value else None for value in inputs]
        return visit

    def finish(self, visit: Visit, results: Sequence[Ref], cause: Cause | None = None) -> None:
        steps = [ref.step for ref in results if ref.step and ref.step.site is visit]
        visit.steps = list(dict.fromkeys(steps))
        self.walker.bind(visit, results, cause)


class _FlatLoop:
    """Presents the nodes of one TensorFlow 1 loop to `Loop`, as a test and a body."""

    def __init__(self, flat: _FlatWalk, frame: LoopLevel, test: Node) -> None:
        self._flat, self._frame, self._walker = flat, frame, flat.walker
        self._header, self._rest = split_at_test(frame)
        self._guards = BranchGuards(flat.walker.scope)
        # Each pass is kept as this visit's body, so that `Loop` can pick the one to show.
        self._site = Visit(test, flat.parent)
        self._entries: dict[Node, Ref] = {}
        self._nexts: dict[Node, Value] = {}
        for merge in frame.merges:
            for value in filter(None, merge.inputs):
                if value in flat.graph.back_edges:
                    self._nexts[merge] = value
                else:
                    self._entries[merge] = flat.walker.ref(value)
        # In an order that the file's does not sway, so that two copies of a loop can be compared.
        self._changing = sorted(frame.merges, key=lambda node: flat.ranks.get(node, inf))

    def visits(self) -> list[Visit]:
        scope, site = self._walker.scope, self._site
        scope.site, earlier = site, len(scope.findings)
        finals, cause = dict(self._entries), None
        try:
            self._changing = self._changed()
            site.inputs = [self._entries[merge] for merge in self._changing]
            loop = Loop(scope, site.inputs, self._body, None, self._test)
            finals.update(zip(self._changing, loop.results()))
        except Unknowable as lost:
            finals, cause = {}, lost.cause
        visits = self._shown()
        by_node = {visit.node: visit for visit in visits}
        for finding in scope.findings[earlier:]:  # some come from passes that are not shown
            finding.site = by_node.get(finding.visit.node, finding.visit)
        return visits + self._exits(finals, cause)

    def _changed(self) -> list[Node]:
        """The merges whose values change. Leaving out the others keeps weights constant."""
        scope = self._walker.scope
        # Of these nothing is known, so no branch can be decided as if for the first iteration.
        blank = Fact(None, None, None, scope.cause(CauseKind.JOIN))
        entry = step_results(scope, LoopStart([blank] * len(self._changing)), ())
        with scope.attempt():
            self._test(entry)
            made = self._body(None, entry)
        return [
            merge
            for merge, before, after in zip(self._changing, entry, made)
            if copied_from(before) is not copied_from(after)
        ]

    def _test(self, carried: list[Ref]) -> Ref:
        flat, frame, walker = self._flat, self._frame, self._walker
        walker.expansion.add(len(frame.nodes), walker.scope)
        shown = TracedBody(flat.graph, carried, [])
        self._site.bodies = (shown,)
        self._guards = BranchGuards(walker.scope)
        for merge, ref in (self._entries | dict(zip(self._changing, carried))).items():
            visit = flat.start(merge, ())
            visit.inputs = [self._entries[merge]]
            flat.finish(
                visit,
                [ref, *step_results(walker.scope, Stated("place", [Fact("int32", ())]), [ref])],
            )
            shown.visits.append(visit)
        shown.visits += flat.walk(frame, self._header, self._guards)
        walker.scope.site = self._site
        return walker.ref(next(filter(None, self._site.node.outputs)))

    def _body(self, _: Ref | None, carried: list[Ref]) -> list[Ref]:
        self._site.bodies[-1].visits += self._flat.walk(self._frame, self._rest, self._guards)
        self._walker.scope.site = self._site
        return [self._walker.ref(self._nexts[merge]) for merge in self._changing]

    def _shown(self) -> list[Visit]:
        """The visits of the pass that the log shows, with their back edges connected."""
        site, refs = self._site, self._walker.refs
        visits, site.bodies = site.bodies[-1].visits, ()
        for visit in visits:
            pairs = zip(visit.node.outputs, visit.outputs)
            refs.update((value, ref) for value, ref in pairs if value and ref)
        for place, visit in enumerate(visits):
            if visit.node in self._entries:
                visit.inputs = [refs.get(value) if value else None for value in visit.node.inputs]
            elif visit.node is site.node:
                site.inputs, site.outputs, site.steps = visit.inputs, visit.outputs, visit.steps
                for ref in filter(None, site.outputs):
                    ref.visit = visits[place] = site
        return visits

    def _exits(self, finals: Mapping[Node, Ref], cause: Cause | None) -> list[Visit]:
        flat, frame = self._flat, self._frame
        merged = {merge.outputs[0]: ref for merge, ref in finals.items()}
        leaving = {
            value: merged[node.inputs[0]]
            for node in frame.nodes
            if flat.rules.get(node) is dataflow.fork and node.inputs and node.inputs[0] in merged
            for value in node.outputs
        }
        visits = []
        for node in frame.exits:
            visit = flat.start(node, node.inputs)
            results = [leaving.get(value, ref) for value, ref in zip(node.inputs, visit.inputs)]
            flat.finish(visit, [] if cause else list(filter(None, results)), cause)
            visits.append(visit)
        return visits
