"""Things that do not stop a model from running, and that stop or slow a conversion."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tracer.analyses.effects import outside_effects
from tracer.analyses.parameters import constants_of
from tracer.effects.known import effect_of
from tracer.engine.record import Trace
from tracer.ir.graph import Node
from tracer.ir.order import reach
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.reshaping import Transpose
from tracer.steps.finding import Finding
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Step, Visit, visits_of

HIGHEST_RANK = 5  # Core ML's limit, and that of most LiteRT kernels


def lints(trace: Trace, *, reads_weights: bool = False) -> Iterator[Finding]:
    yield from outside_effects(trace)
    yield from _transposes(trace.graph)
    yield from _extensions(trace)
    yield from _high_ranks(trace)
    yield from _unused(trace.graph)
    yield from _non_finite(trace) if reads_weights else ()


def _lint(code: str, visits: Sequence[Visit], **details: Any) -> Iterator[Finding]:
    """One finding for all the ops of a kind; none if there are none."""
    if visits:
        yield Finding(code, "warning", visits[0], {"lint": True, "ops": visits} | details)


def _transposes(graph: StepGraph) -> Iterator[Finding]:
    steps, outputs = [*filter(_is_whole_transpose, graph.steps)], set(graph.outputs)
    cancelling: set[Step] = set()
    idle: set[Step] = set()
    for step in steps:
        order, shape = _order(step), step.operands[0].fact.shape or ()
        earlier = _transpose_before(graph, step, outputs)
        undone = earlier and [_order(earlier)[axis] for axis in order] == sorted(order)
        if earlier and undone and earlier not in cancelling:
            cancelling |= {earlier, step}
        moved = [axis for axis in order if shape[axis] != 1]
        # Moving axes of size 1 is a reshape; with a free batch that is nobody's mistake.
        if order == sorted(order) or (moved == sorted(moved) and step.results[0].fact.size):
            idle.add(step)
    visits = [step.site for step in steps if step in cancelling or step in idle]
    counts = {"cancelling": len(cancelling), "idle": len(idle - cancelling)}
    yield from _lint("needless-transpose", visits, **counts)


def _is_whole_transpose(step: Step) -> bool:
    """Whether a step is a Transpose op of the file, and no part of some other op's lowering."""
    is_ranked = bool(step.operands) and step.operands[0].fact.shape is not None
    is_native = len(step.site.steps) == 1 and bool(step.results)
    return isinstance(step.meaning, Transpose) and is_ranked and is_native


def _order(step: Step) -> list[int]:
    rank = len(step.operands[0].fact.shape or ())
    order = step.meaning.order if isinstance(step.meaning, Transpose) else None
    return list(range(rank))[::-1] if order is None else [axis % rank for axis in order]


def _transpose_before(graph: StepGraph, step: Step, outputs: set[Ref]) -> Step | None:
    """The transpose that feeds this one through ops that no order of axes matters to."""
    ref = step.operands[0]
    while (source := graph.step_of(ref)) is not None and not _is_whole_transpose(source):
        tensors = [one for one in source.operands if one.fact.size != 1]
        is_blind = isinstance(source.meaning, Copy | Cast | Pointwise) and len(tensors) == 1
        is_shared = ref in outputs or len(set(graph.users(ref))) > 1
        if not is_blind or (is_shared and not isinstance(source.meaning, Copy)):
            return None
        ref = tensors[0]
    return source


def _extensions(trace: Trace) -> Iterator[Finding]:
    visits = {visit.node: visit for visit in trace.visits() if visit.node.extension}
    for kind in ("flex", "custom"):
        yield from _lint(f"{kind}-op", [v for v in visits.values() if v.node.extension == kind])


def _high_ranks(trace: Trace) -> Iterator[Finding]:
    ranks = {
        visit: max(len(ref.fact.shape or ()) for ref in visit.outputs if ref)
        for visit in trace.visits()
        if any(visit.outputs) and not visit.is_constant
    }
    high = [visit for visit, rank in ranks.items() if rank > HIGHEST_RANK]
    yield from _lint("high-rank", high, rank=max(ranks.values(), default=0))


def _unused(graph: StepGraph) -> Iterator[Finding]:
    """An op counts as a whole, with its bodies: that is what a user can take out of the file.

    Its native operands count, and not those of its steps, since a rule may keep only their sizes.
    """
    visits = {visit.node: visit for visit in graph.main.visits}

    def reads(visit: Visit) -> list[Ref]:
        return [*filter(None, visit.inputs), *graph.captures(visit).values()]

    def needs(node: Node) -> list[Node]:
        return [*_makers(reads(visits[node])), *node.after] if node in visits else []

    live = reach(_ends(graph), needs)
    dead = [visit for node, visit in visits.items() if node not in live and visit.inputs]
    yield from _lint("dead-op", dead)
    read = {ref for node in live & visits.keys() for ref in reads(visits[node])}
    used = {ref.value for ref in (*read, *graph.outputs, *_kept(graph))}
    if unused := [value for value in graph.main.graph.inputs if value not in used]:
        yield Finding("unused-input", "warning", None, {"lint": True, "inputs": unused})


def _ends(graph: StepGraph) -> Iterator[Node]:
    """The ops that make an output or a variable's value, and those that run for their effect."""
    yield from _makers([*graph.outputs, *_kept(graph)])
    yield from (step.site.top.node for step in graph.effects)
    yield from graph.main.graph.in_place
    # A write, an initialiser or an assertion has no result, whatever its op passes on.
    yield from (step.site.top.node for step in graph.steps if not step.results)
    for visit in visits_of(graph.main):
        is_top_end = not visit.parent and (not visit.node.outputs or _takes_state(visit))
        if is_top_end or effect_of(visit.node):
            yield visit.top.node


def _kept(graph: StepGraph) -> list[Ref]:
    return [ref for one in graph.state for ref in (one.initial, one.written) if ref]


def _makers(refs: Iterable[Ref]) -> list[Node]:
    return [ref.visit.top.node for ref in refs if ref.visit]


def _takes_state(visit: Visit) -> bool:
    """A file keeps the reads of its variables for its savers, and for their users to fetch."""
    return any(ref and ref.fact.dtype == "resource" for ref in visit.inputs)


def _non_finite(trace: Trace) -> Iterator[Finding]:
    import numpy as np

    readers = {one: visit for visit in trace.visits() for one in constants_of(visit)}
    found: dict[Visit, tuple[int, int]] = {}
    for constant, visit in readers.items():
        # A lone NaN or infinity is a mask's fill, or a reduction's start.
        array = constant.read() if "float" in constant.dtype and constant.size > 1 else None
        if array is not None and not np.isfinite(array).all():
            found[visit] = int(np.isnan(array).sum()), int(np.isinf(array).sum())
    totals = [sum(column) for column in zip(*found.values())]
    yield from _lint("non-finite-weight", list(found), counts=totals)
