"""Things that do not stop a model from running, and that stop or slow a conversion."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tracer.analyses.effects import outside_effects
from tracer.analyses.parameters import constants_of
from tracer.engine.record import Trace
from tracer.ir.graph import Node, Value
from tracer.ir.order import operands
from tracer.meanings.elementwise import Cast, Copy, Pointwise
from tracer.meanings.reshaping import Transpose
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Step, Visit

HIGHEST_RANK = 5  # Core ML's limit, and that of most LiteRT kernels


def lints(trace: Trace, *, reads_weights: bool = False) -> Iterator[Finding]:
    yield from outside_effects(trace)
    yield from _transposes(trace)
    yield from _extensions(trace)
    yield from _high_ranks(trace)
    yield from _unused(trace)
    yield from _non_finite(trace) if reads_weights else ()


def _lint(code: str, visits: Sequence[Visit], **details: Any) -> Iterator[Finding]:
    """One finding for all the ops of a kind; none if there are none."""
    if visits:
        yield Finding(code, "warning", visits[0], {"lint": True, "ops": visits} | details)


def _transposes(trace: Trace) -> Iterator[Finding]:
    steps = [step for visit in trace.visits() for step in visit.steps]
    readers: defaultdict[Ref, int] = defaultdict(int)
    for ref in (*trace.main.outputs, *[ref for step in steps for ref in set(step.operands)]):
        readers[ref] += 1
    cancelling: set[Step] = set()
    idle: set[Step] = set()
    for step in filter(_is_whole_transpose, steps):
        order, shape = _order(step), step.operands[0].fact.shape or ()
        earlier = _transpose_before(step, readers)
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


def _transpose_before(step: Step, readers: dict[Ref, int]) -> Step | None:
    """The transpose that feeds this one through ops that no order of axes matters to."""
    ref = step.operands[0]
    while (source := ref.step) is not None and not _is_whole_transpose(source):
        tensors = [one for one in source.operands if one.fact.size != 1]
        is_blind = isinstance(source.meaning, Copy | Cast | Pointwise) and len(tensors) == 1
        if not is_blind or (readers[ref] > 1 and not isinstance(source.meaning, Copy)):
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


def _unused(trace: Trace) -> Iterator[Finding]:
    graph, visits = trace.model.graph, trace.main.visits
    makers = {value: visit.node for visit in visits for value in visit.node.outputs}
    # An op without results, or one that is given state, runs for its effect.
    pending = [visit.node for visit in visits if not visit.node.outputs or _takes_state(visit)]
    pending += [makers[value] for value in graph.outputs if value in makers]
    live: set[Node] = set(pending)
    read: set[Value] = set(graph.outputs)
    while pending:
        node = pending.pop()
        values = list(operands(node))
        read.update(values)
        needed = {*node.after, *[makers[value] for value in values if value in makers]} - live
        live |= needed
        pending += needed
    dead = [visit for visit in visits if visit.node not in live and visit.inputs]
    yield from _lint("dead-op", dead)
    if unused := [value for value in graph.inputs if value not in read]:
        yield Finding("unused-input", "warning", None, {"lint": True, "inputs": unused})


def _takes_state(visit: Visit) -> bool:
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
