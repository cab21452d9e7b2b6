"""The passes in their order.

They give the *normal form*, which is one for all spellings of a model. A graph in normal form
computes the same as the original, but for rounding, at every size at which that runs.
"""

from __future__ import annotations

from tracer.steps.graph import StepGraph
from tracer.steps.passes.affines import scales
from tracer.steps.passes.attention import attention
from tracer.steps.passes.idioms import idioms
from tracer.steps.passes.layout import joins, layout
from tracer.steps.passes.packing import packing
from tracer.steps.passes.pads import plain_pads
from tracer.steps.passes.positions import positions
from tracer.steps.passes.precision import codes, precision
from tracer.steps.passes.pruning import constants, identities, sizes, unused
from tracer.steps.passes.rotary import rotary
from tracer.steps.passes.spelling import spelling

EARLY_PASSES = (unused, constants, sizes, identities, precision, codes, spelling)
# Idioms come ahead of scales, which would fold a Gelu's factors into the layers around it.
LATE_PASSES = (rotary, layout, joins, packing, positions, plain_pads, idioms, attention, scales)


def run_early_passes(graph: StepGraph) -> StepGraph:
    """The first half of the passes, which is cheap and gives each op one spelling."""
    for one in EARLY_PASSES:
        graph = one(graph)
    return graph


def run_late_passes(graph: StepGraph, unpacks: bool) -> StepGraph:
    """The second half, which must follow the first. `unpacks` takes packed layers apart."""
    for one in LATE_PASSES:
        graph = one(graph) if unpacks or one is not packing else graph
    return graph
