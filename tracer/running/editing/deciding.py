"""Finds the small tensors whose values decide a shape, an axis, an error or a loop's count.

`--random-weights` must keep these. No op is known here by name: its rule is run again with one
operand's values changed, and if the result changes, those values decide. So do the values that they
are computed from.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from tracer.dims import Cause, CauseKind
from tracer.engine.record import Trace
from tracer.engine.replay import Replayer
from tracer.facts.fact import Fact, Items
from tracer.ir.dtypes import FLOATS
from tracer.ir.order import reach
from tracer.meanings.control import Choose, Control, LoopEnd
from tracer.meanings.creation import ShapeOf, Sizes
from tracer.meanings.elementwise import Copy, Pointwise
from tracer.running.addresses import is_tensor
from tracer.steps.graph import StepGraph
from tracer.steps.record import Ref, Visit

_SIZE_TYPES = ("int32", "int64", "bool")
_RANKS = range(1, 6)
_TRIAL_SIZE = 5040  # a size that most indices lie within, and most counts divide


def deciding_tensors(trace: Trace, visits: Iterable[Visit]) -> set[Ref]:
    graph, replayer, sites = trace.graph, Replayer(trace), dict.fromkeys(visits)
    asked: list[Ref | None] = []
    known: dict[Hashable, list[int]] = {}
    for visit in sites:
        if visit.bodies:
            asked += _settings(graph, visit)
        else:
            if (places := known.get(kind := _kind(visit))) is None:
                places = list(_deciding_places(replayer, visit))
                if not any(_has_floats(visit.inputs[place]) for place in places):
                    known[kind] = places
            asked += [visit.inputs[place] for place in places]
        if not any(visit.outputs):  # an assertion bounds the sizes
            asked += [ref for ref in visit.inputs if ref and _is_flag(ref)]
    for step in graph.steps:
        if step.site in sites and isinstance(step.meaning, Choose | LoopEnd):
            asked.append(step.operands[0 if isinstance(step.meaning, Choose) else -2])
    return reach(filter(None, asked), partial(_sources, graph))


def _kind(visit: Visit) -> Hashable:
    """A key that is equal for ops whose rules are given the same, so that one replay serves all.

    It leaves out the values of floats, which differ from layer to layer. So the answer for an op
    whose floats decide is not shared.
    """
    node, first = visit.node, dict[Ref | None, int]()
    operands = [
        (ref and _known_of(ref), first.setdefault(ref, place))
        for place, ref in enumerate(visit.inputs)
    ]
    attributes = id(node.attributes) if node.attributes else 0
    stated = tuple([value and (value.declared,) for value in node.outputs])
    return node.dialect, node.op, node.rule, node.version, attributes, stated, *operands


def _known_of(ref: Ref) -> Hashable:
    fact = ref.fact
    if fact.held is not None:
        return ref
    contents = _has_floats(ref) or fact.contents
    return fact.dtype, fact.shape, contents, ref.origin is None, ref.constant is None


def _has_floats(ref: Ref | None) -> bool:
    return ref is not None and ref.fact.dtype in FLOATS and ref.fact.is_concrete


def _settings(graph: StepGraph, visit: Visit) -> Iterator[Ref]:
    """The operands that an op with bodies reads itself: a count, a window or a known condition."""
    given = {ref for body in visit.bodies for ref in body.inputs}
    given.update(ref for step in visit.steps for ref in step.operands)
    for ref in filter(None, visit.inputs):
        is_setting = _is_counter(ref) or (visit.steps and _is_sizes(ref))
        if is_setting and ref not in given and all(s.site is not visit for s in graph.users(ref)):
            yield ref


def _sources(graph: StepGraph, ref: Ref) -> Sequence[Ref]:
    """The tensors that a tensor's values come from, as far as those can be sizes."""
    step, visit = graph.step_of(ref), ref.visit
    if step and isinstance(step.meaning, Control | Copy):
        return graph.sources(ref)
    read = [*step.operands] if step and not isinstance(step.meaning, ShapeOf | Sizes) else []
    if visit and not visit.bodies:  # a rule may read an operand's values without a step
        measured = [one.operands[0] for one in visit.steps if isinstance(one.meaning, ShapeOf)]
        read += [one for one in visit.inputs if one and one not in measured]
    return [one for one in read if _is_counter(one) or (ref.fact.contents and one.fact.contents)]


def _deciding_places(replayer: Replayer, visit: Visit) -> Iterator[int]:
    places = [place for place, ref in enumerate(visit.inputs) if ref and ref.fact.contents]
    for inputs in (
        (visit.inputs, *_filled_in(visit.inputs), *_emptied(visit.inputs)) if places else ()
    ):
        age = len(replayer.knowledge.symbols)
        before = replayer.replay(visit, inputs)
        if before is None and inputs is not visit.inputs:
            continue
        for place in places:
            ref = inputs[place]
            assert ref is not None
            for other in _changed(ref, visit):
                after = replayer.replay(visit, [*inputs[:place], other, *inputs[place + 1 :]])
                is_same = _outcome(replayer, before, age) == _outcome(replayer, after, age)
                if not is_same or (before and after and _is_axis(ref, before, after)):
                    yield place
                    break


def _filled_in(inputs: Sequence[Ref | None]) -> list[list[Ref | None]]:
    """Copies of the operands with made-up ranks and values in the place of unknown ones.

    A rule stops at an unknown operand, so it would not show which others it reads.
    """

    def filled(ref: Ref | None, rank: int) -> Ref | None:
        if ref is None or not is_tensor(ref):
            return ref
        fact = ref.fact
        if fact.shape is None:
            return Ref(Fact(fact.dtype, (_TRIAL_SIZE,) * rank), None, ref.origin)
        if ref.origin and fact.is_small and len(fact.shape) < 2 and not fact.is_concrete:
            one = 1.0 if "float" in str(fact.dtype) else 1
            return Ref(replace(fact, contents=(one,) * (fact.size or 0)))
        return ref

    lacks_rank = any(ref and is_tensor(ref) and ref.fact.shape is None for ref in inputs)
    tries = [[filled(ref, rank) for ref in inputs] for rank in (_RANKS if lacks_rank else [0])]
    return [one for one in tries if one != list(inputs)]


def _emptied(inputs: Sequence[Ref | None]) -> Iterator[list[Ref | None]]:
    """The operands with the contents of lists unknown, so that a rule reads the stated shapes."""
    lists = {ref for ref in inputs if ref and isinstance(ref.fact.held, Items)}
    if lists:
        blanks = {ref: Fact(ref.fact.dtype, ref.fact.shape, None, ref.origin) for ref in lists}
        yield [Ref(blanks[ref], None, ref.origin) if ref in blanks else ref for ref in inputs]


def _changed(ref: Ref, visit: Visit) -> Iterator[Ref]:
    """Copies of an operand with other values."""
    fact, contents = ref.fact, ref.fact.contents or ()
    if fact.dtype not in _SIZE_TYPES and fact.is_concrete:
        # A rule may need a scale to be known, and not use it.
        numbers = [one for one in contents if isinstance(one, int | float)]
        others = [one ^ 1 if isinstance(one, int) else 2 * one + (one >= 0) for one in numbers]
        yield Ref(replace(fact, contents=tuple(others)))
        return
    yield Ref(Fact(fact.dtype, fact.shape), None, Cause(CauseKind.DATA))
    # A rule may do without a bound or a claim, and still heed it. No divisor can be 0.
    if fact.is_concrete and not any(isinstance(one.meaning, Pointwise) for one in visit.steps):
        yield Ref(replace(fact, contents=(0,) * len(contents)))


def _outcome(replayer: Replayer, visit: Visit | None, age: int) -> object:
    """The results' shapes, with None for a size that the rule had to make a symbol for."""

    def shapes(fact: Fact) -> object:
        dims = replace(fact, contents=None).dims()
        known = [None if replayer.knowledge.is_newer(dim, age) else dim for dim in dims]
        return fact.shape is None, known

    return visit and [shapes(ref.fact) for ref in visit.outputs if ref]


def _is_axis(ref: Ref, before: Visit, after: Visit) -> bool:
    """Whether the operand is an axis that leaves the shape alone.

    Such an axis becomes a field of the meaning, so hiding its value changes the op's steps.
    """
    if not _is_sizes(ref) or any(ref in step.operands for step in before.steps):
        return False
    return [type(s.meaning) for s in before.steps] != [type(s.meaning) for s in after.steps]


def _is_sizes(ref: Ref) -> bool:
    return ref.fact.dtype in _SIZE_TYPES and bool(ref.fact.contents)


def _is_counter(ref: Ref) -> bool:
    return ref.fact.size == 1 and ref.fact.dtype in _SIZE_TYPES


def _is_flag(ref: Ref) -> bool:
    return ref.fact.size == 1 and ref.fact.dtype == "bool"
