"""The addresses of a trace's tensors, by which a runtime is asked for them.

An address is a tensor's id, after the names of the calls that it is inside.
"""

from __future__ import annotations

from typing import NamedTuple

from tracer.engine.record import Trace
from tracer.frameworks.calls import callee
from tracer.ir.dtypes import NO_TENSORS
from tracer.meanings.elementwise import Copy
from tracer.meanings.state import WriteState
from tracer.steps.record import Ref, TracedBody, Visit


class CallSite(NamedTuple):
    """Where an op is: inside which calls, and in which body."""

    prefix: str  # the names of the calls round an op, each with a slash
    body: TracedBody


def is_tensor(ref: Ref) -> bool:
    return ref.fact.held is None and ref.fact.dtype not in NO_TENSORS


def called_body(visit: Visit, body: TracedBody) -> TracedBody | None:
    """The body that a visit calls, or None if it is not a plain call."""
    return visit.bodies[0] if len(visit.bodies) == 1 and callee(visit.node, body.graph) else None


def call_sites(trace: Trace) -> dict[Visit, CallSite]:
    """The call site of each visit outside loops and branches, in the log's order."""
    inside: dict[Visit | None, CallSite] = {None: CallSite("", trace.main)}
    found = {}
    for visit in trace.visits():
        if place := inside.get(visit.parent):
            found[visit] = place
            if body := called_body(visit, place.body):
                inside[visit] = CallSite(f"{place.prefix}{visit.node.name}/", body)
    return found


def computed_tensors(visit: Visit) -> list[Ref]:
    """The tensors that an op computes."""
    is_source = visit.is_constant or not (visit.inputs or visit.steps)
    return [] if is_source else [ref for ref in visit.outputs if ref and is_tensor(ref)]


def _is_stored(ref: Ref, visit: Visit) -> bool:
    """Whether a result is only a copy of what its op writes to a variable, which OpenVINO hides."""
    is_copy = ref.step is not None and type(ref.step.meaning) is Copy
    return is_copy and any(type(step.meaning) is WriteState for step in visit.steps)


def addresses(trace: Trace) -> dict[Ref, str]:
    """The computed tensors that a runtime may be able to show, in running order."""
    last = {
        place.prefix + ref.native.id: ref  # TFLite may write a tensor twice
        for visit, place in call_sites(trace).items()
        for ref in computed_tensors(visit)
        if not _is_stored(ref, visit)
    }
    graph, found = trace.graph, {ref: address for address, ref in last.items()}
    order = {ref: graph.place[graph.maker[ref]] if ref in graph.maker else -1 for ref in found}
    return {ref: found[ref] for ref in sorted(found, key=order.__getitem__)}
