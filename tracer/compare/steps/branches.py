"""Rewrites a branch for testing, in one of two ways.

As an op with values, it can match a Where, a negated condition or an inlined arm. But a probe then
tests only the arm that it picks. As an anchor, it has every arm compared. But the other model then
needs a branch too.
"""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import field
from msgspec.structs import replace

from tracer.facts.fact import Fact
from tracer.meanings.control import Choose
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array, Meaning
from tracer.steps.graph import StepGraph
from tracer.steps.passes.rewriting import swept
from tracer.steps.record import Ref, Step


class Branch(Meaning):
    """One result of a branch, as an op with values.

    Operands: the condition, and each arm's result.
    """

    choice: Choose
    taken: set[int] = field(default_factory=set)  # the arms that some probe has picked

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        if (arm := self.choice.arm(operands[0])) is None:
            raise ValueError("that arm cannot run")
        self.taken.add(arm)
        return operands[1 + arm]

    @property
    def is_covered(self) -> bool:
        return len(self.taken) == len(self.choice.picks)


def with_values(graph: StepGraph) -> StepGraph:
    """The graph with a Branch for each result of a Choose that has the same shape in every arm."""
    made: dict[Ref, Step] = {}
    for step in graph.steps:
        if type(choice := step.meaning) is Choose and step not in graph.effects:
            some = {ref: [step.operands[0], *graph.sources(ref)] for ref in step.results}
            if all(_have_same_shape(ref, operands[1:]) for ref, operands in some.items()):
                made |= {r: Step(Branch(choice), ones, step.site, [r]) for r, ones in some.items()}
    return swept(graph, graph, (graph.maker | made).get, "branches") if made else graph


def as_anchors(graph: StepGraph) -> StepGraph:
    """The graph with a Choose for each Where on a single condition, and no negated conditions."""
    made: dict[Ref, Step] = {}
    for old in graph.steps:
        step = _unnegated(graph, _as_choice(graph, old))
        made |= {} if step is old or old in graph.effects else dict.fromkeys(step.results, step)
    return swept(graph, graph, (graph.maker | made).get, "branches") if made else graph


def _as_choice(graph: StepGraph, step: Step) -> Step:
    if type(step.meaning) is not Pointwise or step.meaning.function != "where":
        return step
    (condition, *arms), (ref,) = step.operands, step.results
    is_branch = condition in graph.data and condition.fact.size == 1 and _have_same_shape(ref, arms)
    return replace(step, meaning=Choose([ref.fact], [1, 0], 2)) if is_branch else step


def _unnegated(graph: StepGraph, step: Step) -> Step:
    if type(step.meaning) is not Choose or [*step.meaning.picks] != [1, 0]:
        return step
    chooser, *arms = step.operands
    maker, width = graph.maker.get(chooser), len(step.results)
    if maker is None or maker.meaning != Pointwise("not"):
        return step
    return replace(step, operands=[maker.operands[0], *arms[width:], *arms[:width]])


def _have_same_shape(result: Ref, arms: Sequence[Ref]) -> bool:
    fact = result.fact
    is_array = fact.size is not None and fact.held is None
    return is_array and all(arm.fact.shape == fact.shape for arm in arms)
