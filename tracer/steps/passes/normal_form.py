"""The passes in their order. Two spellings of one model should come out as the same steps."""

from __future__ import annotations

from tracer.steps.graph import StepGraph
from tracer.steps.passes.affines import scales
from tracer.steps.passes.attention import attention
from tracer.steps.passes.codes import codes
from tracer.steps.passes.idioms import idioms
from tracer.steps.passes.layout import joins, layout
from tracer.steps.passes.packing import packing
from tracer.steps.passes.pads import plain_pads
from tracer.steps.passes.positions import positions
from tracer.steps.passes.precision import precision
from tracer.steps.passes.pruning import constants, identities, sizes, unused
from tracer.steps.passes.rotary import rotary
from tracer.steps.passes.spelling import spelling

_EARLY = (unused, constants, sizes, identities, precision, codes, spelling)
# Idioms come ahead of scales, which would fold a Gelu's factors into the layers around it.
_LATE = (rotary, layout, joins, packing, positions, plain_pads, idioms, attention, scales)
PASSES = (*_EARLY, *_LATE)


def normal_form(graph: StepGraph) -> StepGraph:
    """It computes what the graph does, but for rounding, at every size at which that runs."""
    return finished(respelt(graph), unpacks=True)


def respelt(graph: StepGraph) -> StepGraph:
    """The first half of the way, which is cheap: one spelling for each op."""
    for one in _EARLY:
        graph = one(graph)
    return graph


def finished(graph: StepGraph, unpacks: bool) -> StepGraph:
    """The normal form of a graph that is respelt."""
    for one in _LATE:
        graph = one(graph) if unpacks or one is not packing else graph
    return graph
