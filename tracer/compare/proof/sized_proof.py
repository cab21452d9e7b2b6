"""Carries a proof over to the traces at concrete sizes, on which the tests run.

The proof is about symbolic sizes and rewritten graphs. The tests use each model as its file spells
it.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

from tracer import dims
from tracer.compare.proof.proving import Proof
from tracer.compare.proof.value_numbering import ValueNumbering
from tracer.compare.record import Arrangement, Match
from tracer.compare.steps.flow import DataFlow
from tracer.engine.record import Trace
from tracer.facts.fact import Fact
from tracer.meanings.views import Digits, View, digits, reshaping
from tracer.steps.graph import StepGraph, in_order
from tracer.steps.record import Ref, Step, Visit


class LayerProof(NamedTuple):
    """Says that a layer of AFTER has the same weights and settings as this layer of BEFORE."""

    before: Step
    way: Arrangement | None  # how AFTER's result arranges that of BEFORE
    is_assumed: bool  # a test must still show that both layers get equal inputs


class SizedProof:
    """The tensors and layers of two data flows that are proved equal. Keys are AFTER's."""

    def __init__(
        self,
        proof: Proof,
        flows: Sequence[DataFlow],
        sizes: Mapping[str, int],
        skipped: Mapping[Step, bool],
    ) -> None:
        """`skipped` has layers whose inputs are not tested at these sizes, and count as equal."""
        self.matches: dict[Ref, Match] = {}
        self.layers: dict[Step, LayerProof] = {}
        self.covered: set[Step] = set()  # the steps of both models that need no test
        self.is_whole = True  # false if an assumed layer is not among the flows' steps
        self.skipped: dict[Step, bool] = {}  # the argument, with AFTER's steps in the flow as keys
        self._flows, self._sizes, self._skipped = flows, sizes, skipped
        # For a tensor of either flow: its representative, and how it is a view of that.
        self._views: dict[Ref, tuple[Ref, Digits | None]] = {}
        self._at_sizes: dict[Ref, Ref] = {}
        self._reshaping = cache(reshaping)  # most tensors have one of a few shapes
        self._arrangement_between = cache(_arrangement_between)
        if any(flow.errors for flow in flows):
            return
        for trace, flow in zip(proof.traces, flows):
            self._at_sizes |= {} if trace is flow.trace else _counterparts(trace, flow.trace)
        for numbering in proof.rounds:
            self._views = dict(self._views_in(proof.spelt, numbering))
            self._add_matches()
            self._add_layers(proof.spelt, numbering)
        self.covered = self._covered()

    def stated(self, ref: Ref) -> Fact:
        """What is known of a tensor at symbolic sizes."""
        return next((old for old, new in self._at_sizes.items() if new is ref), ref).fact

    def root(self, ref: Ref) -> Ref | None:
        """A tensor's representative in the proof.

        Those with the same one hold the same elements.
        """
        return self._views[ref][0] if ref in self._views else None

    def match(self, before: Ref, after: Ref) -> Match | None:
        """How one tensor is a rearrangement of the other. None unless that is proved."""
        if (root := self.root(before)) is None or root is not self.root(after):
            return None
        ours, theirs = self._views[before][1], self._views[after][1]
        if ours is None or theirs is None:
            return Match(before, after, None) if ours is theirs else None
        way = self._arrangement_between(ours, theirs)
        return Match(before, after, way) if way else None

    def _views_in(
        self, spelt: Sequence[StepGraph], numbering: ValueNumbering
    ) -> Iterator[tuple[Ref, tuple[Ref, Digits | None]]]:
        known = numbering.representative
        for written, graph, flow in zip(spelt, numbering.graphs, self._flows):
            for ref in (*written.inputs, *written.maker):
                root, view = _source(graph, ref)
                if root not in known or (own := self._counterpart(flow, ref)) not in flow.data:
                    continue
                if own.fact.size:
                    yield own, (known[root], self._concrete_view(view, own))
                elif view is None:
                    yield own, (known[root], None)

    def _add_matches(self) -> None:
        """Matches each tensor of AFTER with the first equal, unmatched one of BEFORE."""
        before, after = self._flows
        offered: dict[Ref | None, list[Ref]] = {}
        for ref in (*before.inputs, *_computed_tensors(before)):
            offered.setdefault(self.root(ref), []).append(ref)
        offered.pop(None, None)
        taken = {*before.inputs, *[match.before for match in self.matches.values()]}
        for ref in _computed_tensors(after):
            if ref not in self.matches and (equals := offered.get(self.root(ref))):
                counterpart = next((one for one in equals if one not in taken), equals[-1])
                if match := self.match(counterpart, ref):
                    self.matches[ref] = match
                    taken.add(counterpart)

    def _add_layers(self, spelt: Sequence[StepGraph], numbering: ValueNumbering) -> None:
        for step, counterpart in numbering.steps.items():
            if not numbering.weights(1, step):
                continue
            ours, theirs = (
                self._layer(spelt, numbering, 0, counterpart),
                self._layer(spelt, numbering, 1, step),
            )
            if ours and theirs:
                way = ours[1] and theirs[1] and self._arrangement_between(ours[1], theirs[1])
                found = LayerProof(
                    ours[0], way, step in numbering.assumed and step not in self._skipped
                )
                if step in self._skipped:
                    self.skipped[theirs[0]] = self._skipped[step]
                self.layers.setdefault(theirs[0], found)
            elif step in numbering.assumed:
                self.is_whole = False

    def _layer(
        self, spelt: Sequence[StepGraph], numbering: ValueNumbering, side: int, step: Step
    ) -> tuple[Step, Digits | None] | None:
        """Finds a layer of the normal form in the data flow.

        It also gives the flow's result as a view of the result in normal form.
        """
        graph, flow, weights = (
            numbering.graphs[side],
            self._flows[side],
            numbering.weights(side, step),
        )
        while weights:
            for written in spelt[side].users(weights):
                if written.site is step.site and not written.is_move:
                    own = self._counterpart(flow, result := written.results[0])
                    view = _source(graph, result)[1]
                    view = self._concrete_view(view, own) if own.fact.size else None
                    return (flow.maker[own], view) if own in flow.maker else None
            source = graph.step_of(weights)
            weights = source.operands[0] if source and source.operands else None
        return None

    def _counterpart(self, flow: DataFlow, ref: Ref) -> Ref:
        return flow.graph.current(self._at_sizes.get(ref, ref))

    def _concrete_view(self, view: Digits | None, own: Ref) -> Digits:
        if view is None or view.keeps_order:
            return self._reshaping(own.fact.shape)
        split = [dims.substitute(size, self._sizes) for size in view.split]
        return digits(split, view.order, own.fact.sizes)

    def _covered(self) -> set[Step]:
        goals: list[list[Ref | Step]] = [[m.before for m in self.matches.values()], [*self.matches]]
        stops: set[Ref] = set()
        for theirs, (ours, _, is_assumed) in self.layers.items():
            for ends, step in zip(goals, (ours, theirs)):
                stops.update(step.results if is_assumed else ())
                ends += [] if is_assumed else [step]
        makers = [{r: s for r, s in flow.maker.items() if r not in stops} for flow in self._flows]
        return {step for ends, maker in zip(goals, makers) for step in in_order(ends, maker.get)}


def _computed_tensors(flow: DataFlow) -> Iterator[Ref]:
    """The results of the steps that do more than rearrange elements."""
    return (ref for op in flow.ops if not op.is_move for ref in op.results)


def _source(graph: StepGraph, ref: Ref) -> tuple[Ref, Digits | None]:
    """What the passes have replaced a tensor by, and the view that gives it from there, if any."""
    ref, view = graph.current(ref), None
    while (step := graph.maker.get(ref) or ref.step) and isinstance(step.meaning, View):
        sizes: Any = [one.fact.contents for one in step.operands[1:]]
        own = Digits(sizes[0], step.meaning.order, sizes[1])
        if (both := own.then(view) if view else own) is None:
            break
        ref, view = graph.current(step.operands[0]), both
    return ref, view


def _arrangement_between(ours: Digits, theirs: Digits) -> Arrangement | None:
    """How one view of a tensor gives another. Where it can, this keeps the axes whole."""
    source: Any = ours.shape
    shape: Any = theirs.shape
    way: Any = ours.inverse(()).then(theirs) if len(ours.order) + len(theirs.order) > 2 else theirs
    if way is None or way.keeps_order:
        return way and Arrangement(source, tuple(range(len(source))), shape)
    pieces = way._replace(shape=(prod(shape),)).pieces(source)
    order = [piece.source_axis for piece in pieces or ()]
    if pieces is None or len({*order}) < len(order):
        return Arrangement(*way)
    ones = [axis for axis in range(len(source)) if axis not in order]
    return Arrangement(source, (*ones, *order), shape)


def _counterparts(symbolic: Trace, sized: Trace) -> dict[Ref, Ref]:
    """Maps the tensors of a model's symbolic trace to those of its trace at concrete sizes.

    A tensor may have none: in a branch that the sizes rule out, or inside an op that lowers to
    other steps at these sizes.
    """
    found = dict(zip(symbolic.main.inputs, sized.main.inputs))
    visits: dict[Visit | None, Visit | None] = {None: None}
    places = {(visit.parent, visit.node): visit for visit in sized.visits()}
    for visit in symbolic.visits():
        counterpart = (
            places.get((visits[visit.parent], visit.node)) if visit.parent in visits else None
        )
        if counterpart is None:
            continue
        visits[visit] = counterpart
        if [type(one.meaning) for one in visit.steps] == [
            type(one.meaning) for one in counterpart.steps
        ]:
            for ours, theirs in zip(visit.steps, counterpart.steps):
                found.update(zip(ours.results, theirs.results))
        for left, right in zip(visit.outputs, counterpart.outputs):
            if left and right:
                found.setdefault(left, right)
    return found
