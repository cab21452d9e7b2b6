"""The ways to prepare a graph for probes, where it has loops, branches or sizes from data."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from tracer.compare.steps import branches
from tracer.compare.steps.loops import whole_loops, whole_selections
from tracer.ir.dtypes import FLOATS
from tracer.meanings.meaning import Meaning
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.reshaping import Regrouping
from tracer.steps.graph import StepGraph
from tracer.steps.passes.rewriting import Pass, Rewriter
from tracer.steps.record import Ref, Step


class ControlReading(Struct, frozen=True):
    """One such way. If a comparison is undecided under one, the next is tried."""

    runs_loops: bool = False  # a loop that can be run becomes one step
    runs_branches: bool = True
    runs_selections: bool = False  # likewise for the steps on a size that depends on data
    # Where such sizes were given numbers: the first tensor of each size, and those that hold one.
    shaped: Sequence[Ref] = ()
    held: Mapping[Ref, Ref] = field(default_factory=dict)

    def with_ends(self, graph: StepGraph) -> StepGraph:
        """Adds the tensors that decide sizes from data as outputs, so that no pass drops them."""
        firsts = (*self.shaped, *self.held)
        own = [ref for ref in firsts if ref in graph.maker or ref in graph.inputs]
        return replace(graph, outputs=[*graph.outputs, *own]) if own else graph

    def applied(self, graph: StepGraph) -> StepGraph:
        graph = _without_repeats(graph) if self.shaped or self.held else graph
        graph = whole_loops(graph) if self.runs_loops else graph
        graph = whole_selections(graph) if self.runs_selections else graph
        return branches.with_values(graph) if self.runs_branches else branches.as_anchors(graph)


USUAL = ControlReading()


def _without_repeats(graph: StepGraph) -> StepGraph:
    """Merges repeated steps on integers.

    An exporter writes a NonZero for each use of a mask, and an optimiser keeps only one of them.
    """
    firsts: dict[Hashable, Step] = {}

    def earlier(_: Rewriter, step: Step) -> list[Ref] | None:
        meaning = step.meaning
        if meaning.varies or step.site.unread or step.results[0].fact.dtype in FLOATS:
            return None
        data, result = step.operands[0], step.results[0]
        is_idle = data.fact.size is not None and data.fact.shape == result.fact.shape
        if isinstance(meaning, BroadcastTo | Regrouping) and is_idle:
            return [data]
        operands = [repr(ref.fact) if ref.fact.is_concrete else ref for ref in step.operands]
        first = firsts.setdefault((repr(meaning), *operands), step)
        return None if first is step else [*first.results]

    return Pass("repeats", [(Meaning, earlier)])(graph)
