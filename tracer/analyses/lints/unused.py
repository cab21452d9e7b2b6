"""Ops and inputs that nothing depends on."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tracer.analyses.lints.record import DeadOps, UnusedInputs, lint
from tracer.dims import CauseKind
from tracer.effects.known import effect_of
from tracer.ir.graph import Node
from tracer.ir.order import reach
from tracer.meanings.elementwise import Cast, Copy
from tracer.steps.finding import Finding
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Visit, visits_of

_OF_DATA = (CauseKind.DATA, CauseKind.UNKNOWN_OP)


def unused(graph: StepGraph) -> Iterator[Finding]:
    """A warning for the dead ops, and one for the unused inputs.

    An op counts as a whole, with its bodies, since that is what a user can take out of the file.
    Its native operands count, and not those of its steps: a rule may use only their sizes.
    """
    visits = {visit.node: visit for visit in graph.main.visits}

    def reads(visit: Visit) -> list[Ref]:
        return [*filter(None, visit.inputs), *graph.captures(visit).values()]

    def needs(node: Node) -> list[Node]:
        return [*_makers(reads(visits[node])), *node.after] if node in visits else []

    live = reach(_needed_ops(graph), needs)
    dead = [visit for node, visit in visits.items() if node not in live and visit.inputs]
    yield from lint("dead-op", dead if any(map(_works_on_data, dead)) else (), DeadOps())
    read = {ref for node in live & visits.keys() for ref in reads(visits[node])}
    used = {ref.value for ref in (*read, *graph.outputs, *_state_values(graph))}
    if unused := [value for value in graph.main.graph.inputs if value not in used]:
        yield Finding("unused-input", "warning", None, UnusedInputs(inputs=unused))


def _works_on_data(visit: Visit) -> bool:
    """Whether a dead op is worth a warning. Exporters leave views, casts and size arithmetic."""
    idle = [s for s in visit.steps if s.is_move or isinstance(s.meaning, Copy | Cast)]
    if visit.steps and len(idle) == len(visit.steps) and not visit.bodies:
        return False
    return any(ref and ref.origin and ref.origin.kind in _OF_DATA for ref in visit.outputs)


def _needed_ops(graph: StepGraph) -> Iterator[Node]:
    """The ops that make an output or a variable's value, and those that run for their effect."""
    yield from _makers([*graph.outputs, *_state_values(graph)])
    yield from (step.site.top.node for step in graph.effects)
    yield from graph.main.graph.in_place
    # A write, an initialiser or an assertion has no result, whatever its op passes on.
    yield from (step.site.top.node for step in graph.steps if not step.results)
    for visit in visits_of(graph.main):
        is_top_end = not visit.parent and (not visit.node.outputs or _takes_state(visit))
        if is_top_end or effect_of(visit.node):
            yield visit.top.node


def _state_values(graph: StepGraph) -> list[Ref]:
    """The tensors that variables start with, or are left with."""
    return [ref for one in graph.state for ref in (one.initial, one.written) if ref]


def _makers(refs: Iterable[Ref]) -> list[Node]:
    return [ref.visit.top.node for ref in refs if ref.visit]


def _takes_state(visit: Visit) -> bool:
    """Whether an op uses a variable. A file keeps such reads for its savers, or to be fetched."""
    return any(ref and ref.fact.dtype == "resource" for ref in visit.inputs)
