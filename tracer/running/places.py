"""The tensors of a trace by their addresses, and who reads each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tracer.engine.record import Trace
from tracer.frameworks.calls import callee
from tracer.steps.record import Body, Ref, Step, Visit

Item = TypeVar("Item")

_HANDLES = frozenset({"sequence", "optional", "map", "tuple", "token", "resource", "variant"})


def is_tensor(ref: Ref) -> bool:
    return ref.fact.held is None and ref.fact.dtype not in _HANDLES


def opened(visit: Visit, body: Body) -> Body | None:
    """The body of a plain call."""
    return visit.bodies[0] if len(visit.bodies) == 1 and callee(visit.node, body.graph) else None


def flattened(trace: Trace) -> Iterator[tuple[str, Body, Visit]]:
    """The visits outside loops and branches, each with its prefix. A call follows its ops."""
    stack: list[tuple[str, Body, Iterator[Visit], Visit | None]]
    stack = [("", trace.main, iter(trace.main.visits), None)]
    while stack:
        prefix, body, visits, call = stack[-1]
        for visit in visits:
            if inner := opened(visit, body):
                stack.append((f"{prefix}{visit.node.name}/", inner, iter(inner.visits), visit))
                break
            yield prefix, body, visit
        else:
            stack.pop()
            if call:
                yield stack[-1][0], stack[-1][1], call


def results(visit: Visit) -> list[Ref]:
    """The tensors that an op computes."""
    is_source = visit.is_constant or not (visit.inputs or visit.steps)
    return [] if is_source else [ref for ref in visit.outputs if ref and is_tensor(ref)]


def addresses(trace: Trace) -> dict[Ref, str]:
    """The computed tensors that a runtime may be able to show, in running order."""
    last = {
        prefix + ref.native.id: ref  # TFLite may write a tensor twice
        for prefix, _, visit in flattened(trace)
        for ref in results(visit)
    }
    return {ref: address for address, ref in last.items()}


def readers(trace: Trace) -> defaultdict[Ref, list[Step]]:
    found: defaultdict[Ref, list[Step]] = defaultdict(list)
    for visit in trace.visits():
        for step in visit.steps:
            for ref in step.operands:
                found[ref].append(step)
    return found


def followers(trace: Trace) -> dict[Ref, list[Ref]]:
    """Every tensor, with those that are computed from it directly."""
    found: dict[Ref, list[Ref]] = {}
    for visit in trace.visits():
        links = [(step.operands, step.results) for step in visit.steps]
        inner = [ref for body in visit.bodies for ref in body.outputs]
        if not visit.steps or any(body.runs != 1 for body in visit.bodies):
            links.append(([*filter(None, visit.inputs), *inner], [*filter(None, visit.outputs)]))
        for operands, made in links:
            for ref in (*operands, *made):
                found.setdefault(ref, [])
            for ref in operands:
                found[ref] += made
    return found


def reach(
    start: Iterable[Item], step: Callable[[Item], Iterable[Item]], depth: int | None = None
) -> set[Item]:
    """All that is at most `depth` steps away."""
    frontier = set(start)
    found, taken = set(frontier), 0
    while frontier and taken != depth:
        frontier = {one for item in frontier for one in step(item)} - found
        found |= frontier
        taken += 1
    return found
