"""Records the steps of one node, by running its rule on stand-ins, and copies them for others."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

from msgspec.structs import replace

from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import rule_for
from tracer.engine.refining import is_refined
from tracer.engine.stand_ins import (
    SOME_ABSENT_WEIGHT,
    SOME_DATA,
    HiddenContents,
    HiddenScales,
    NotShared,
    StandInLowering,
    StandInScope,
)
from tracer.facts.scope import Unknowable
from tracer.ir.constant import Absent, Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Node, Value
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref, Step, Visit


class Pattern:
    """The steps of every node of one kind, as they were made on stand-ins."""

    def __init__(self, op: StandInLowering, results: Sequence[Ref | None]) -> None:
        """`results` has a tensor for each of the node's outputs that is not left out."""
        self.results, self.unread = results, op.unread() if op.node.attributes else ()
        self.questions = op.questions  # a node must answer them alike to follow the pattern
        self.reads_types = op.stand_in.was_asked_for_types
        scaled = [*map(_take_scales, op.steps)] if self.reads_types else [None] * len(op.steps)
        self._only_step: Step | None = None
        if scaled == [None] and len(results) == 1:  # the usual case, which needs no places
            step = op.steps[0]
            if [*step.operands] == op.operands and step.results == results:
                self._only_step, self._data_place = step, _data_place(step)
                return
        made = [ref for step in op.steps for ref in step.results]
        used = [*[ref for step in op.steps for ref in step.operands], *filter(None, results)]
        known = {*op.operands, *made}
        self._literals = [ref for ref in dict.fromkeys(used) if ref not in known]
        if any(ref.origin is SOME_DATA for ref in self._literals):
            raise NotShared
        places = {ref: place for place, ref in enumerate([*op.operands, *self._literals, *made])}
        self._steps: list[tuple[Any, Any, Sequence[Ref], int | None, int]] = [
            (
                step.meaning,
                _picker([places[ref] for ref in step.operands]),
                step.results,
                scales,
                _data_place(step),
            )
            for step, scales in zip(op.steps, scaled)
        ]
        self._outputs = [places[ref] if ref else None for ref in results]

    def is_answered_alike(self, node: Node) -> bool:
        for question, arguments, answer in self.questions:
            if question(node, *arguments) != answer:
                return False
        return True

    def follow(self, visit: Visit, refs: dict[Value, Ref]) -> None:
        """Gives the visit steps of its own, and enters their results in `refs`."""
        inputs, values = visit.inputs, visit.node.outputs
        if self.unread:
            visit.unread = self.unread
        if (model := self._only_step) is not None and (value := values[0]) is not None:
            step, like = Step(model.meaning, inputs, visit), model.results[0]  # type: ignore[arg-type]
            if (origin := like.origin) is SOME_DATA:
                origin = step.operands[self._data_place].origin
            refs[value] = ref = Ref(like.fact, step, origin, None, value, visit, like.likeness)
            visit.outputs = step.results = (ref,)
            visit.steps = (step,)
            return
        tensors: list[Ref] = [*inputs]  # type: ignore[list-item]  # no step reads one that is None
        for like in self._literals:
            constant = like.constant and _own_constant(like.constant, visit.node)
            tensors.append(Ref(like.fact, None, like.origin, constant, None, None, like.likeness))
        visit.steps = steps = []
        coded: Any = (*visit.node.inputs, *values)
        for meaning, pick, likes, scales, data_place in self._steps:
            if scales is not None:
                meaning = type(meaning)(meaning.dtype, None, (), coded[scales].quantization)
            # Tuples take less memory than lists, and every later scan of the steps is faster.
            operands = (tensors[pick],) if type(pick) is int else pick(tensors)
            steps.append(step := Step(meaning, operands, visit))
            first = len(tensors)
            for like in likes:
                origin = operands[data_place].origin if like.origin is SOME_DATA else like.origin
                tensors.append(Ref(like.fact, step, origin, None, None, None, like.likeness))
            step.results = (tensors[first],) if len(likes) == 1 else tuple(tensors[first:])
        visit.outputs = outputs = []
        for value, at in zip(values, self._outputs):
            outputs.append(output := None if at is None else tensors[at])
            if value is not None and output is not None:
                refs[value], output.value, output.visit = output, value, visit


def _picker(places: list[int]) -> int | Callable[[list[Ref]], tuple[Ref, ...]]:
    """A step's one operand's place, or a function that picks its operands from the tensors."""
    if len(places) == 1:
        return places[0]
    return itemgetter(*places) if places else lambda _: ()


def _data_place(step: Step) -> int:
    """Where a step's first operand from data is. The results take their origin from that one."""
    for place, ref in enumerate(step.operands):
        if ref.origin is SOME_DATA:
            return place
    for ref in step.results:
        if ref.origin is SOME_DATA:
            raise NotShared
    return 0


def _take_scales(step: Step) -> int | None:
    """Takes hidden scales out of a plain Quantize or Dequantize, and tells whose they were."""
    meaning: Any = step.meaning
    if not isinstance(scales := getattr(meaning, "coding", None), HiddenScales):
        return None
    meaning.coding = None
    if meaning != type(meaning)(meaning.dtype):
        raise NotShared
    return scales.place


def _own_constant(constant: Constant, node: Node) -> Constant:
    """A weight that the rule made up, since the file lacks it, is another one in each layer."""
    is_made_up = isinstance(constant.payload, Absent) and constant not in node.attributes.values()
    return replace(constant) if is_made_up else constant


def recorded(node: Node, stand_ins: list[Ref | None], scope: StandInScope) -> Pattern | None:
    """Runs a node's rule on stand-ins for its operands. None if the steps are the node's own."""
    rule, irrelevant = rule_for(node)
    if rule is None:
        return None
    op = StandInLowering(node, [*stand_ins], scope, irrelevant)
    try:
        made = rule(op)
        op.operands = stand_ins  # a rule may have put others in their place
        pattern = Pattern(op, _results(op, made, node.outputs))
    except (NotShared, Unknowable, InputError):
        return None
    except Exception:  # the rule is faulty, which the walk reports when it runs it again
        if os.environ.get("TRACE_DEBUG"):
            raise
        return None
    return None if _keeps_hidden_parts(op) else pattern


def _results(
    op: Lowering, made: Ref | Sequence[Ref | None] | None, values: Sequence[Value | None]
) -> list[Ref | None]:
    """A tensor for each output. Raises NotShared if the walk would have more to do for one."""
    given = (made,) if isinstance(made, Ref) else made or ()
    results: list[Ref | None] = []
    for place, value in enumerate(values):
        ref = given[place] if value and place < len(given) else None
        if ref and (ref in op.operands or ref in results):
            ref = op.emit(Copy(), ref)
        if value and not (ref and is_refined(ref)):
            raise NotShared
        results.append(ref)
    for step in op.steps:
        for ref in step.results:
            if ref.origin is SOME_ABSENT_WEIGHT:
                raise NotShared
    return results


def _keeps_hidden_parts(op: StandInLowering) -> bool:
    """Whether the rule put hidden contents or scales anywhere: in a result, or in a meaning.

    The stand-ins let go of them. One that is still alive is then held by something else.
    """
    watches: list[Callable[[], object]] = []
    for ref in op.operands:
        if ref and isinstance(ref.fact.contents, HiddenContents):
            watches.append(weakref.ref(ref.fact.contents))
            ref.fact.contents = None
    for value in op.stand_in.values:
        if value and value.scales:
            watches.append(weakref.ref(value.scales))
            value.scales = None
    return bool(watches) and any(watch() is not None for watch in watches)
