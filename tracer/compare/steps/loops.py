"""A loop as one step, whose values come from running it.

That lets a loop in one model stand against a fused layer, or against unrolled steps, in the other.
A list of tensors is no array, so the steps that fill and read a loop's lists are part of it.
"""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.steps.unrounded import ProbeEvaluator, is_workable
from tracer.engine.record import Trace
from tracer.facts.fact import Fact, Items
from tracer.meanings.control import Control, LoopEnd
from tracer.meanings.meaning import Array, Meaning
from tracer.steps.graph import StepGraph, in_order
from tracer.steps.passes.rewriting import swept
from tracer.steps.record import Ref, Step

# Of one run, in elements and multiply-accumulates. A comparison takes a dozen runs or more.
_MOST_WORK = 1 << 29
_MOST_STEPS = 1 << 15


class WholeLoop(Meaning):
    """Gives one result of a loop, from `operands`: the arrays that no iteration changes."""

    def __init__(self, graph: StepGraph, goal: Ref, operands: Sequence[Ref], work: int) -> None:
        self.graph, self.goal, self.operands, self.work = graph, goal, operands, work

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        given = dict(zip(self.operands, operands))
        value = ProbeEvaluator(given, self.graph.step_of, budget=self.work).value(self.goal)
        if value is None:
            raise ValueError("the loop gave no values within its budget")
        return value  # type: ignore[no-any-return]


def has_loops(trace: Trace) -> bool:
    return any(type(step.meaning) is LoopEnd for step in trace.graph.steps)


def whole_loops(graph: StepGraph) -> StepGraph:
    wholes = {ref: step for ref in graph.maker if (step := _whole_loop(graph, ref))}
    return swept(graph, graph, (graph.maker | wholes).get, "loops") if wholes else graph


def _is_list(ref: Ref) -> bool:
    return isinstance(ref.fact.held, Items)


def _whole_loop(graph: StepGraph, goal: Ref) -> Step | None:
    """None unless the tensor comes out of a loop all of whose steps have values."""
    end = None if _is_list(goal) else _source_loop(graph, goal)
    if end is None or not is_workable(goal.fact):
        return None
    # The site of a loop in a flat graph is its test, and has no body to hold a count.
    trips = end.site.bodies[-1].runs if end.site.bodies else None
    if end.site.bodies and not (isinstance(trips, int) and trips > 0):
        return None
    changing = {*graph.maker[end.operands[-3]].results}
    for step in in_order([end], graph.maker.get):
        changing.update(() if changing.isdisjoint(step.operands) else step.results)

    def inner_step(ref: Ref) -> Step | None:
        return graph.step_of(ref) if ref is goal or ref in changing or _is_list(ref) else None

    steps = in_order([goal], inner_step)
    if any(
        one.site.unread or not (one.meaning.has_values or isinstance(one.meaning, Control))
        for one in steps
    ):
        return None
    if isinstance(trips, int) and trips * len(steps) > _MOST_STEPS:
        return None
    operands = [*dict.fromkeys(ref for one in steps for ref in one.operands if not inner_step(ref))]
    work = _MOST_WORK if trips else _MOST_WORK // 8  # one that never ends must give up soon
    return Step(WholeLoop(graph, goal, operands, work), operands, end.site, [goal])


def _source_loop(graph: StepGraph, ref: Ref) -> Step | None:
    """The step that ends the loop which gives a tensor, or the list that it is taken from."""
    step = graph.maker.get(ref)
    while step and type(step.meaning) is not LoopEnd:
        # A TensorArray's first operand is its handle, and its last is the flow with the items.
        lists = [*filter(_is_list, step.operands)]
        step = graph.maker.get(lists[-1]) if lists and lists[0] is step.operands[0] else None
    return step
