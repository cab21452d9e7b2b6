"""A loop as one step, whose values come from running it.

That lets a loop in one model stand against a fused layer, or against unrolled steps, in the other.
A list of tensors is no array, so the steps that fill and read a loop's lists are part of it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from tracer.compare.arrays import numerics
from tracer.compare.steps.iterating import Loop, Run, can_run, is_list, stated_name
from tracer.engine.record import Trace
from tracer.facts.fact import Fact
from tracer.meanings.meaning import Array, Meaning
from tracer.steps.record import Ref, Step


class WholeLoop(Meaning):
    """Gives one result of a loop, from `operands`: the arrays that no iteration changes."""

    def __init__(self, loop: Loop, goal: Ref, operands: Sequence[Ref]) -> None:
        self.loop, self.goal, self.operands = loop, goal, operands

    def compute(self, result: Fact, /, *operands: Array) -> Array | None:
        return Run(self.loop, dict(zip(self.operands, operands))).result(self.goal)


def has_loops(trace: Trace) -> bool:
    # A loop whose edges lie in a flat graph has its step at no visit but behind its exits.
    return any(
        stated_name(step) == "loop"
        for visit in trace.visits()
        for step in (*visit.steps, *[ref.step for ref in visit.outputs if ref])
    )


def whole_loop(goal: Ref) -> WholeLoop | None:
    """None unless the tensor comes out of a loop all of whose steps have values."""
    end = None if is_list(goal) else _source_loop(goal)
    if end is None or not numerics.is_workable(goal.fact) or (loop := _loop(end)) is None:
        return None
    changing = _changing(loop)
    steps: set[Step] = set()
    operands: dict[Ref, None] = {}
    pending = [goal, *filter(None, [loop.condition])]
    while pending:
        ref = pending.pop()
        if not (ref is goal or ref in changing or is_list(ref)):
            operands[ref] = None
        elif loop.has_formula(ref) or ref.step in steps:
            continue
        elif ref.step and (ref.step in (end, loop.start) or can_run(ref.step)):
            steps.add(ref.step)
            pending += ref.step.operands
        else:
            return None
    return WholeLoop(loop, goal, list(operands))


def _source_loop(ref: Ref) -> Step | None:
    """The step that ends the loop which gives a tensor, or the list that it is taken from."""
    step = ref.step
    while step and stated_name(step) != "loop":
        source = step.operands[0] if step.operands else None
        step = source.step if source and is_list(source) else None
    return step


def _loop(end: Step) -> Loop | None:
    site = end.site
    # The site of a loop in a flat graph is its test, and has no body to hold a count.
    trips, condition = (site.bodies[-1].runs, None) if site.bodies else (None, site.inputs[0])
    if condition is None and not (isinstance(trips, int) and trips > 0):
        return None
    for ref in _upstream([*end.operands, *filter(None, [condition])]):
        if ref.step and ref.step.site is site and stated_name(ref.step) == "carried":
            return Loop(ref.step, end, trips if isinstance(trips, int) else None, condition)
    return None


def _upstream(goals: Sequence[Ref]) -> Iterator[Ref]:
    """Some tensors and all that they are made from, each after its own operands."""
    seen: set[Ref] = set()
    pending = [(goal, False) for goal in goals]
    while pending:
        ref, is_ready = pending.pop()
        if is_ready:
            yield ref
        elif ref not in seen:
            seen.add(ref)
            pending.append((ref, True))
            pending += [(one, False) for one in (ref.step.operands if ref.step else ())]


def _changing(loop: Loop) -> set[Ref]:
    """The tensors that can differ from one iteration to the next."""
    found = {*loop.start.results}
    for ref in _upstream([*loop.end.operands, *filter(None, [loop.condition])]):
        # A rule turns sizes that it read into a literal, which has no step to lead back by.
        is_literal = ref.step is None and ref.value is None and not ref.fact.is_concrete
        is_counted = is_literal and loop.has_formula(ref)
        if is_counted or (ref.step and not found.isdisjoint(ref.step.operands)):
            found.add(ref)
    return found
