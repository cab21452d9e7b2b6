"""A model's ops without those that the passes remove, and how many each pass removed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from tracer.engine.record import Trace
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Graph
from tracer.steps.graph import StepGraph, all_read
from tracer.steps.passes.affines import biases, scales
from tracer.steps.passes.pads import pads
from tracer.steps.passes.precision import precision
from tracer.steps.passes.pruning import constants, identities, sizes, unused
from tracer.steps.passes.spelling import arithmetic
from tracer.steps.passes.views import transposes
from tracer.steps.record import Ref, TracedBody, Visit, visits_of

# The passes that leave each op as the file has it, or remove it whole.
_PASSES: Mapping[str, Sequence[Callable[[StepGraph], StepGraph]]] = {
    "unused": [unused],
    "constants": [constants],
    "sizes": [sizes],
    "identities": [identities, precision],
    "transposes": [transposes],
    "pads": [pads],
    "biases": [arithmetic, biases],
    "scales": [scales],
}
_FOLDING = ("constants", "sizes")


class Simplified(Struct):
    trace: Trace  # its main body has the ops that are left
    counts: dict[str, int]  # of the ops that each pass removed; constants are no ops


def simplified(trace: Trace) -> Simplified:
    graph, main = trace.graph, trace.main
    visits, marked = graph.inlined(), {finding.site for finding in trace.findings}
    counts, removed = {"calls": len(graph.calls)}, dict[Visit, str]()
    inputs = {*main.inputs}
    left = {one for one in visits if not one.is_constant and inputs.isdisjoint(one.outputs)}
    left -= marked
    for name, passes in _PASSES.items():
        for one in passes:
            graph = one(graph)
        gone = left - _remaining_ops(graph, follows_operands=name == "unused")
        if name == "constants":
            gone -= {one for one in gone if any(ref and ref.origin for ref in one.outputs)}
        removed.update(dict.fromkeys(gone, name))
        counts[name] = len(gone)
        left -= gone
    wiring = _Rewiring(graph, removed)
    kept = [one if one in marked else wiring.rewired(one) for one in visits if one not in removed]
    body = TracedBody(main.graph, main.inputs, kept, main.outputs)
    read = {*main.outputs, *[ref for visit in visits_of(body) for ref in all_read(visit)]}
    body.visits = [visit for visit in kept if not visit.is_constant or visit.outputs[0] in read]
    values, old = {ref.value for ref in read}, main.graph
    nodes = [visit.node for visit in body.visits]
    stored = [value for value in old.constants if value in values]
    body.graph = Graph(old.name, old.inputs, old.outputs, nodes, stored)
    return Simplified(replace(trace, main=body), counts)


def _remaining_ops(graph: StepGraph, follows_operands: bool) -> set[Visit]:
    """The native ops that still have a step, in themselves or in a body.

    With `follows_operands`, an op also stays if a remaining op reads it. No step may read it, when
    the trace knows its result.
    """
    pending: list[Visit | None] = [step.site for step in graph.steps]
    if follows_operands:
        refs = [*graph.outputs, *[ref for step in graph.steps for ref in step.operands]]
        pending += [ref.visit for ref in refs]
    sites: set[Visit] = set()
    for visit in pending:
        if visit and visit not in sites:
            sites.add(visit)
            pending.append(visit.parent)
            if follows_operands and not visit.bodies:
                pending += [ref.visit for ref in visit.inputs if ref]
    return sites


class _Rewiring:
    """Connects the remaining ops to each other, past the removed ones."""

    def __init__(self, graph: StepGraph, removed: Mapping[Visit, str]) -> None:
        self._graph, self._removed = graph, removed
        self._stand_ins: dict[Ref, Ref] = {}
        for visit in visits_of(graph.main):
            for ref in filter(None, visit.outputs) if visit in removed else ():
                self._stand_ins[ref] = self._stand_in(ref, visit)

    def _stand_in(self, ref: Ref, visit: Visit) -> Ref:
        """What is shown for the result of a removed op."""
        fact = ref.fact
        if self._removed[visit] in _FOLDING:
            if ref.origin or not fact.dtype or not fact.size:
                return ref
            return replace(ref, constant=Constant(fact.dtype, fact.sizes, Absent("a folded op")))
        operands = [one for one in visit.inputs if one and one.origin]
        choices = (self._graph.current(ref), *operands)
        source = next((one for one in choices if one.value and one is not ref), ref)
        return self._stand_ins.get(source, source)

    def rewired(self, visit: Visit) -> Visit:
        inputs = [ref and self._stand_ins.get(ref, ref) for ref in visit.inputs]
        if inputs == [*visit.inputs] and not visit.parent:
            return visit
        node = replace(visit.node, inputs=[ref.value if ref else None for ref in inputs])
        return replace(visit, node=node, inputs=inputs, parent=None)
