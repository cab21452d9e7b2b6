"""Proves as much as it can of two models, at symbolic sizes, in up to three rounds.

First the steps are compared as the files spell them, which is quick and pairs them one by one. If
some are left, each op is given one spelling. If that is not enough either, both models are brought
to normal form.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from tracer import dims
from tracer.compare.pairing.plans import PairingPlan
from tracer.compare.pairing.sizing import TracePair
from tracer.compare.proof.constants import ComparisonCache
from tracer.compare.proof.mask_assumption import MaskAssumption, mask_assumption
from tracer.compare.proof.value_numbering import ValueNumbering
from tracer.compare.steps.flow import data_graph
from tracer.compare.steps.op_kinds import probe_dtype
from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS, WIDE_INTEGERS
from tracer.meanings.views import Digits, View, digits
from tracer.steps.graph import StepGraph
from tracer.steps.passes.normal_form import run_early_passes, run_late_passes
from tracer.steps.passes.packing import layer_sizes
from tracer.steps.passes.views import integers
from tracer.steps.record import Ref, Step


class Proof:
    """The rounds of a proof, and the steps that they leave unproved.

    With `crosses_layers` the proof goes on past a layer whose input is not proved. Without
    `rewrites` there is only the first round.
    """

    def __init__(
        self,
        symbolic: TracePair,
        plan: PairingPlan,
        crosses_layers: bool = True,
        rewrites: bool = True,
    ) -> None:
        self.traces = symbolic.before, symbolic.after
        self.spelt = [*map(data_graph, self.traces, plan.lone)]
        self.rounds: list[ValueNumbering] = []
        self.form: MaskAssumption | None = None
        # For each model, the steps that have no counterpart in the last round.
        self.unproved = [*self.spelt[0].steps], [*self.spelt[1].steps]
        if any(trace.errors for trace in self.traces):
            return
        before, after = self.spelt
        fed = {
            after.inputs[j]: (before.inputs[i], plan.axes.get(i))
            for i, j in plan.both()
            if _are_fed_alike(before.inputs[i], after.inputs[j])
        }
        kept = {
            ref: ours for ref, (ours, axes) in fed.items() if _input_view(ours, ref, axes) is None
        }
        compared = ComparisonCache({}, {})
        self._add(ValueNumbering(self.traces, self.spelt, kept, False, compared))
        if rewrites and any(self.unproved):
            if form := mask_assumption(self.spelt, plan):
                self.form, before, after = form, form.applied(0, before), form.applied(1, after)
            after, inputs = _fed_as_before(after, fed)
            unpacks = layer_sizes(before) != layer_sizes(after)
            halfway = [run_early_passes(before), run_early_passes(after)]
            if not form and _step_counts(halfway[0]) == _step_counts(halfway[1]):
                self._add(ValueNumbering(self.traces, halfway, inputs, False, compared))
                if not any(self.unproved):
                    return
                self.rounds.pop()
            normal = [run_late_passes(graph, unpacks) for graph in halfway]
            self._add(ValueNumbering(self.traces, normal, inputs, crosses_layers, compared))

    def _add(self, numbering: ValueNumbering) -> None:
        self.rounds.append(numbering)
        known, (before, after) = numbering.representative, numbering.graphs
        met = {known.get(ref) for step in after.steps for ref in step.results}
        met.update(before.inputs)
        taken = {*numbering.steps.values()}
        ours = [step for step in before.steps if step not in taken]
        theirs = [step for step in after.steps if step not in numbering.steps]
        self.unproved = (
            [step for step in ours if met.isdisjoint([known[ref] for ref in step.results])],
            [step for step in theirs if known.keys().isdisjoint(step.results)],
        )


def _step_counts(graph: StepGraph) -> Counter[tuple[type, str]]:
    return Counter([(type(step.meaning), step.function) for step in graph.steps])


def _are_fed_alike(ours: Ref, theirs: Ref) -> bool:
    """Whether two inputs have as many elements, in types that hold the same values."""
    dtypes = {probe_dtype(ours), probe_dtype(theirs)}
    are_types_alike = len(dtypes) == 1 or dtypes <= FLOATS or dtypes <= WIDE_INTEGERS
    counts = [ref.fact.shape and dims.product(ref.fact.shape) for ref in (ours, theirs)]
    return are_types_alike and (counts[0] == counts[1] or {*counts} == {(), 1})


def _input_view(ours: Ref, theirs: Ref, axes: Sequence[int | None] | None) -> Digits | None:
    """The view that makes AFTER's input from that of BEFORE. None if the two are laid out alike."""
    source, shape = ours.fact.shape, theirs.fact.shape
    if source is None or shape is None or axes is None:
        return None
    view = digits(source, [axis for axis in axes if axis is not None], shape)
    return None if view.keeps_order and source == shape else view


def _fed_as_before(
    graph: StepGraph, fed: Mapping[Ref, tuple[Ref, Sequence[int | None] | None]]
) -> tuple[StepGraph, dict[Ref, Ref]]:
    """Gives AFTER's graph inputs in BEFORE's layout, and maps each to BEFORE's input."""
    inputs, steps, partners = [], [], {}
    for ref in graph.inputs:
        inputs.append(ref)
        if ref not in fed:
            continue
        ours, users = fed[ref][0], graph.users(ref)
        if view := _input_view(ours, ref, fed[ref][1]):
            if not users or 0 in view.shape:
                continue
            inputs[-1] = Ref(Fact(ref.fact.dtype, ours.fact.shape), None, ref.origin)
            operands = [inputs[-1], integers(view.split), integers(view.shape)]
            steps.append(Step(View(view.order), operands, users[0].site, [ref]))
        partners[inputs[-1]] = ours
    return replace(graph, inputs=inputs, steps=[*steps, *graph.steps]), partners
