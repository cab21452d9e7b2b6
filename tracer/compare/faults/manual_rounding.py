"""Recognises a quantise op in one model against explicit rounding arithmetic in the other.

On probes the op does not round and the arithmetic does, so their difference proves no fault.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.faults.settings import label
from tracer.compare.probing.probed_model import Cone
from tracer.compare.steps.flow import DataFlow
from tracer.meanings.quantization import DynamicQuantize, FakeQuantize, Quantize
from tracer.steps.record import Step, Visit


def is_rounded_by_hand(flows: Sequence[DataFlow], cones: Sequence[Cone]) -> bool:
    for ours, theirs in ((0, 1), (1, 0)):
        flow, cone = flows[ours], cones[ours]
        refs = [*cone.leaves, *[ref for op in cone.ops for ref in op.results]]
        steps = [*cone.ops, *[step for ref in refs for step in flow.skipped.get(ref, ())]]
        if _rounds(cone.ops):
            continue
        is_quantized = any(isinstance(step.meaning, FakeQuantize | Quantize) for step in steps)
        if is_quantized and _rounds(cones[theirs].ops):
            return True
        # With a scale that is chosen at run time, the rounding may lie outside the cone.
        sites = _dynamic_sites(flow)
        if any(step.site in sites for step in steps) and _rounds(flows[theirs].ops):
            return True
    return False


def _dynamic_sites(flow: DataFlow) -> set[Visit]:
    """The ops that choose a scale at run time, and those that apply it. Probes take it for 1."""
    graph = flow.trace.graph
    steps = [step for step in graph.steps if type(step.meaning) is DynamicQuantize]
    sites, factors = {step.site for step in steps}, [r for step in steps for r in step.results[1:]]
    for factor in factors:
        for user in graph.users(factor):
            sites.add(user.site)
            is_factor = all(ref is factor or ref not in graph.data for ref in user.operands)
            factors += user.results if is_factor else ()
    return sites


def _rounds(ops: Sequence[Step]) -> bool:
    return any(label(op).startswith("round") for op in ops)
