"""Turns a loop into one step, whose values come from running it.

So a loop in one model can match a fused layer, or unrolled steps, in the other. A probe cannot
stand for a list of tensors, so the steps that fill and read the loop's lists are part of that step.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf

from msgspec import field

from tracer import dims
from tracer.compare.steps.probe_evaluator import CLAMPS, ProbeEvaluator, can_be_probed
from tracer.facts.fact import Fact, Items
from tracer.facts.scope import Scope
from tracer.meanings.control import Control, LoopEnd
from tracer.meanings.creation import ShapeOf
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.quantization import FakeQuantize
from tracer.meanings.recurrent import Recurrent
from tracer.meanings.window import Conv, ConvTranspose
from tracer.steps.evaluator import MOST_ELEMENTS, Held
from tracer.steps.graph import StepGraph, in_order
from tracer.steps.passes.rewriting import swept
from tracer.steps.record import Ref, Step

# Of one run, in elements and multiply-accumulates. A comparison takes a dozen runs or more.
_MOST_WORK = 1 << 29
_MOST_STEPS = 1 << 15
# Random boxes test a suppression badly, and a layer's cost at an unknown size cannot be limited.
_NEVER_RUN = NonMaxSuppression, Recurrent, Conv, ConvTranspose


class _LoopRecorder(ProbeEvaluator):
    """Records which steps run, and for each clamp the least and the greatest value that it gets."""

    met: dict[Step, tuple[float, float]]

    def run(self, step: Step, operands: Sequence[Held]) -> Sequence[Held]:
        low, high = self.met.get(step, (inf, -inf))
        if step.function in CLAMPS and type(step.meaning) is Pointwise:
            for ref, array in zip(step.operands, operands):
                if ref.origin and array.size:
                    low, high = min(low, array.min()), max(high, array.max())
        self.met[step] = low, high
        return super().run(step, operands)


class WholeLoop(Meaning, eq=False):
    """Computes one result of a loop. Its operands are the tensors that no iteration changes."""

    graph: StepGraph
    goal: Ref
    steps: Sequence[Step]
    operands: Sequence[Ref]
    work: int
    met: dict[Step, tuple[float, float]] = field(default_factory=dict)  # on all probes so far
    has_given_up: bool = False  # on some probe, because the run took too long

    __repr__ = object.__repr__

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        given = dict(zip(self.operands, operands))
        watcher = _LoopRecorder(given, self.graph.step_of, budget=self.work)
        watcher.met = self.met
        if (value := watcher.value(self.goal)) is None:
            self.has_given_up |= watcher.budget < 0
            raise ValueError("the loop gave no values within its budget")
        return value  # type: ignore[no-any-return]


class WholeSelection(WholeLoop):
    """The same for the steps from a selection, such as NonZero, until sizes are known again."""

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return self.goal.fact


def whole_loops(graph: StepGraph) -> StepGraph:
    """The graph with one step for each result of a loop that can be run."""
    wholes = {ref: step for ref in graph.maker if (step := _whole_loop(graph, ref))}
    return swept(graph, graph, (graph.maker | wholes).get, "loops") if wholes else graph


def _is_list(ref: Ref) -> bool:
    return isinstance(ref.fact.held, Items)


def _whole_loop(graph: StepGraph, goal: Ref) -> Step | None:
    """The step for a tensor that a loop gives.

    None if it is no such tensor, or the loop cannot be run.
    """
    end = None if _is_list(goal) else _source_loop(graph, goal)
    if end is None or not can_be_probed(goal.fact, MOST_ELEMENTS):
        return None
    # The site of a loop in a flat graph is its test, and has no body to hold a count.
    trips = _most_trips(end) if end.site.bodies else None
    if end.site.bodies and not trips:
        return None
    changing = {*graph.maker[end.operands[-3]].results}
    for step in in_order([end], graph.maker.get):
        changing.update(() if changing.isdisjoint(step.operands) else step.results)

    def inner_step(ref: Ref) -> Step | None:
        return graph.step_of(ref) if ref is goal or ref in changing or _is_list(ref) else None

    steps = in_order([goal], inner_step)
    if not all(map(_can_run, steps)):
        return None
    if isinstance(trips, int) and trips * len(steps) > _MOST_STEPS:
        return None
    operands = [*dict.fromkeys(ref for one in steps for ref in one.operands if not inner_step(ref))]
    work = _MOST_WORK if trips else _MOST_WORK // 8  # one that never ends must give up soon
    return Step(WholeLoop(graph, goal, steps, operands, work), operands, end.site, [goal])


def _most_trips(end: Step) -> int | None:
    """An upper bound on a loop's iterations. None unless the sizes fix or bound their number."""
    trips = end.site.bodies[-1].runs
    if trips is None or any(one.cause.site is end.site for one in dims.symbols(trips)):
        return None
    return int(most) if (most := dims.greatest(trips)) < inf else None


def _can_run(step: Step) -> bool:
    """Whether running a step tests it.

    It does not for FakeQuantize, since probes are not clamped.
    """
    if type(step.meaning) is FakeQuantize:
        return False
    return not step.site.unread and (step.meaning.has_values or isinstance(step.meaning, Control))


def _source_loop(graph: StepGraph, ref: Ref) -> Step | None:
    """The step that ends the loop which gives a tensor, or the list that it is taken from."""
    step = graph.maker.get(ref)
    while step and type(step.meaning) is not LoopEnd:
        # A TensorArray's first operand is its handle, and its last is the flow with the items.
        lists = [*filter(_is_list, step.operands)]
        step = graph.maker.get(lists[-1]) if lists and lists[0] is step.operands[0] else None
    return step


def whole_selections(graph: StepGraph) -> StepGraph:
    """The graph with the tensors whose size depends on data hidden inside single steps."""
    maker = graph.maker

    def is_open(ref: Ref) -> bool:
        return ref in maker and (ref.fact.size is None or ref in formulas)

    formulas: set[Ref] = set()
    wholes = {}
    for step in graph.steps:
        is_inner = any(map(is_open, step.operands))
        formulas.update(step.results if is_inner and type(step.meaning) is ShapeOf else ())
        for goal in step.results:
            if goal in graph.outputs if is_open(goal) else is_inner:
                if (whole := _whole_selection(graph, goal, is_open)) is None:
                    return graph
                wholes[goal] = whole
    return swept(graph, graph, (maker | wholes).get, "selections") if wholes else graph


def _whole_selection(graph: StepGraph, goal: Ref, is_open: Callable[[Ref], bool]) -> Step | None:
    steps = in_order([goal], lambda ref: graph.maker[ref] if ref is goal or is_open(ref) else None)
    for one in steps:
        if one.site.unread or not one.meaning.has_values or isinstance(one.meaning, _NEVER_RUN):
            return None
    operands = [*dict.fromkeys(ref for one in steps for ref in one.operands if not is_open(ref))]
    whole = WholeSelection(graph, goal, steps, operands, _MOST_WORK)
    return Step(whole, operands, graph.maker[goal].site, [goal])
