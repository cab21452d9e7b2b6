"""Recognises a quantise op in one model against explicit rounding arithmetic in the other.

On probes the op does not round and the arithmetic does, so their difference proves no fault.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from tracer.compare.faults.settings import label
from tracer.compare.probing.probed_model import Cone
from tracer.compare.steps.flow import DataFlow
from tracer.meanings.quantization import DynamicQuantize, FakeQuantize, Quantize
from tracer.steps.record import Step, Visit


class ManualRounding:
    """Looks at both whole models once, so that each fault costs only as much as its cones."""

    def __init__(self, flows: Sequence[DataFlow]) -> None:
        self._flows = flows

    def explains(self, cones: Sequence[Cone]) -> bool:
        """Whether one cone is quantised by an op where the other model rounds by arithmetic."""
        for flow, cone, other, sites in zip(self._flows, cones, cones[::-1], self._sites):
            refs = [*cone.leaves, *[ref for op in cone.ops for ref in op.results]]
            steps = [*cone.ops, *[step for ref in refs for step in flow.skipped.get(ref, ())]]
            if _rounds(cone.ops):
                continue
            is_quantized = any(isinstance(step.meaning, FakeQuantize | Quantize) for step in steps)
            if (is_quantized and _rounds(other.ops)) or any(step.site in sites for step in steps):
                return True
        return False

    @cached_property
    def _sites(self) -> list[set[Visit]]:
        """Each model's ops with a scale that is chosen at run time, if the other model rounds.

        With such a scale, the other model's rounding may lie outside the cone.
        """
        pairs = zip(map(_dynamic_sites, self._flows), self._flows[::-1])
        return [sites if sites and _rounds(other.ops) else set() for sites, other in pairs]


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
