"""Lets a node copy the steps of an earlier node that is like it, instead of running its rule.

Two nodes are alike if they have the same op, the same attribute object, and operands of which the
same is known. Most nodes of a deep model are like an earlier one. For the first, the rule is run on
stand-ins (`stand_ins.py`), and its steps are kept as a `Pattern`.

So a reader gains by giving equal attributes one object, and likewise equal declared types.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import rule_for
from tracer.dims import unknown_cause
from tracer.engine.element_types import TypeChecks
from tracer.engine.node_checks import NodeChecks
from tracer.engine.settling import is_settled
from tracer.engine.stand_ins import (
    SOME_ABSENT_WEIGHT,
    HiddenContents,
    HiddenScales,
    NotShared,
    StandInLowering,
    StandInScope,
    StandInTensor,
    has_hidden_contents,
    shared_origin,
)
from tracer.facts.scope import Unknowable
from tracer.ir.constant import Absent, Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Node, Value
from tracer.meanings.elementwise import Copy
from tracer.steps.record import Ref, Step, Visit
from tracer.steps.scope import TraceScope

_MOST_TRIES = 2  # the first node of a kind may add a requirement, which the second finds there
_BY_STATED_TYPES = -1  # the rule reads what the file states of its tensors, so that is in the key


class Pattern:
    """The steps of every node of one kind, as they were made on stand-ins."""

    def __init__(self, op: StandInLowering, results: Sequence[Ref | None]) -> None:
        """`results` has a tensor for each of the node's outputs that is not left out."""
        self.results, self.unread = results, op.unread() if op.node.attributes else ()
        self.questions = op.questions  # a node must answer them alike to follow the pattern
        self.reads_types = op.node.was_asked_for_types()
        scaled = [_take_scales(step) for step in op.steps]
        self._only_step: Step | None = None
        if scaled == [None] and len(results) == 1:  # the usual case, which needs no places
            step = op.steps[0]
            if [*step.operands] == op.operands and step.results == results:
                self._only_step = step
                return
        made = [ref for step in op.steps for ref in step.results]
        used = [*[ref for step in op.steps for ref in step.operands], *filter(None, results)]
        known = {*op.operands, *made}
        self._literals = [ref for ref in dict.fromkeys(used) if ref not in known]
        places = {ref: place for place, ref in enumerate([*op.operands, *self._literals, *made])}
        self._steps: list[tuple[Any, list[int], Sequence[Ref], int | None]] = [
            (step.meaning, [places[ref] for ref in step.operands], step.results, scales)
            for step, scales in zip(op.steps, scaled)
        ]
        self._outputs = [places[ref] if ref else None for ref in results]

    def follow(self, visit: Visit, refs: dict[Value, Ref]) -> None:
        """Gives the visit steps of its own, and enters their results in `refs`."""
        visit.unread, inputs, values = self.unread, visit.inputs, visit.node.outputs
        if (model := self._only_step) and (value := values[0]):
            step, like = Step(model.meaning, inputs, visit), model.results[0]  # type: ignore[arg-type]
            refs[value] = ref = Ref(like.fact, step, like.origin, None, value, visit, like.likeness)
            visit.outputs = step.results = (ref,)
            visit.steps = (step,)
            return
        tensors: list[Ref] = [*inputs]  # type: ignore[list-item]  # no step reads one that is None
        for like in self._literals:
            constant = like.constant and _own_constant(like.constant, visit.node)
            tensors.append(Ref(like.fact, None, like.origin, constant, None, None, like.likeness))
        visit.steps = steps = []
        for meaning, places, likes, scales in self._steps:
            if scales is not None:
                coded: Any = (*visit.node.inputs, *values)[scales]
                meaning = type(meaning)(meaning.dtype, None, (), coded.quantization)
            operands = []
            for place in places:  # a comprehension would be a call of a function
                operands.append(tensors[place])
            results: list[Ref] = []
            steps.append(step := Step(meaning, operands, visit, results))
            for like in likes:
                results.append(Ref(like.fact, step, like.origin, None, None, None, like.likeness))
            tensors += results
        visit.outputs = outputs = []
        for value, at in zip(values, self._outputs):
            outputs.append(output := None if at is None else tensors[at])
            if value and output:
                refs[value], output.value, output.visit = output, value, visit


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


class Patterns:
    """The patterns of one walk, by the kind of node."""

    def __init__(self, checks: NodeChecks, scope: TraceScope, types: TypeChecks) -> None:
        self._checks, self._scope, self._types = checks, scope, types
        self._stand_in_scope = StandInScope(scope)
        self._seen_attributes: dict[int, object] = {}  # kept alive, since their ids are in keys
        self._likenesses: dict[tuple[object, ...], object] = {}
        self._hiding: set[object] = set()  # the likenesses that leave a tensor's contents out
        self._kinds: dict[tuple[object, ...], Pattern | int] = {}  # or how many tries have failed

    def find(self, node: Node, operands: Sequence[Ref | None]) -> Pattern | None:
        """The node's pattern, if it has one. The types that it declares must fit the pattern's."""
        scope, last = self._scope, self._stand_in_scope
        if scope.knowledge.version != last.version or scope.requirements is not last.requirements:
            self._kinds, self._stand_in_scope = {}, StandInScope(scope)
        attributes, values = id(node.attributes) if node.attributes else 0, node.outputs
        given = 1 if len(values) == 1 else tuple(map(bool, values))
        kind: tuple[object, ...] = node.op, node.dialect, node.rule, node.version, attributes, given
        for ref in operands:
            kind += (ref and (ref.likeness or self._likeness(ref)),)
        found = self._kinds.get(kind, 0)
        if is_by_types := found is _BY_STATED_TYPES:
            found = self._kinds.get(kind := kind + _stated_types(node), 0)
        if isinstance(found, int):
            if found >= _MOST_TRIES or attributes not in self._seen_attributes:
                self._seen_attributes[attributes] = node.attributes
                return None
            pattern = None if self._checks.faults(node) else self._recorded(node, operands)
            if not pattern or not self._types.is_sound(node, operands, pattern.results):
                self._kinds[kind] = found + 1
                return None
            if not is_by_types and pattern.reads_types:
                self._kinds[kind] = _BY_STATED_TYPES
                kind += _stated_types(node)
            found = self._kinds[kind] = pattern
        for question, arguments, answer in found.questions:
            if question(node, *arguments) != answer:
                return None
        place = 0
        for value in values:
            if value and value.declared:
                result = found.results[place]
                if result and value.declared.dtype not in (result.fact.dtype, None):
                    return None
            place += 1  # noqa: SIM113 (`enumerate` would take a tenth of this function's time)
        return found

    def _likeness(self, ref: Ref) -> object:
        """One object for all tensors of which the same is known, the values of weights apart."""
        fact, constant = ref.fact, ref.constant
        contents = (fact.contents and has_hidden_contents(ref)) or fact.contents
        stored = constant and (constant.dtype, constant.coding is None)
        known = (fact.dtype, fact.shape, contents, fact.cause, shared_origin(ref), stored)
        is_plain = fact.held is None
        ref.likeness = self._likenesses.setdefault(known, object()) if is_plain else object()
        if contents is True:
            self._hiding.add(ref.likeness)
        return ref.likeness

    def _recorded(self, node: Node, operands: Sequence[Ref | None]) -> Pattern | None:
        """Runs the node's rule on stand-ins. None if its steps may not hold for like nodes."""
        rule, irrelevant = rule_for(node)
        # An unknown size is nearly always handed on, and then the rule would run in vain.
        if rule is None or any(map(_has_unknown_size, filter(None, operands))):
            return None
        stand_ins = [ref and StandInTensor(ref, ref.likeness in self._hiding) for ref in operands]
        op = StandInLowering(node, [*stand_ins], self._stand_in_scope, irrelevant)
        op.scope.site = Visit(op.node, None, stand_ins)
        try:
            results = _results_of(op, rule(op), stand_ins)
            op.operands = stand_ins  # a rule may have put others in their place
            pattern = Pattern(op, results)
        except (NotShared, Unknowable, InputError):
            return None
        except Exception:  # the rule is faulty, which the walk reports when it runs it again
            if os.environ.get("TRACE_DEBUG"):
                raise
            return None
        if _keeps_hidden_parts(op):
            return None
        for result in filter(None, results):
            self._likeness(result)
        return pattern


def _results_of(
    op: Lowering, made: Ref | Sequence[Ref | None] | None, operands: Sequence[Ref | None]
) -> list[Ref | None]:
    """A tensor for each output. Raises NotShared if the walk would have more to do for one."""
    given = (made,) if isinstance(made, Ref) else made or ()
    results: list[Ref | None] = []
    for place, value in enumerate(op.node.outputs):
        ref = given[place] if value and place < len(given) else None
        if ref and (ref in operands or ref in results):
            ref = op.emit(Copy(), ref)
        # An unknown size could be filled in from the type that the file stores for each node.
        if value and not (ref and is_settled(ref) and not _has_unknown_size(ref)):
            raise NotShared
        results.append(ref)
    for step in op.steps:
        for ref in step.results:
            if ref.origin is SOME_ABSENT_WEIGHT:
                raise NotShared
    return results


def _stated_types(node: Node) -> tuple[object, ...]:
    """What the stand-ins of a node's values tell."""
    stated: tuple[object, ...] = ()
    for value in node.outputs:
        stated += (id(value.declared), value.quantization is None) if value else ()
    for value in node.inputs:
        stated += (value and value.quantization is None,)
    return stated


def _has_unknown_size(ref: Ref) -> bool:
    return any(map(unknown_cause, ref.fact.shape or ()))


def _keeps_hidden_parts(op: StandInLowering) -> bool:
    """Whether the rule put hidden contents or scales anywhere: in a result, or in a meaning.

    The stand-ins let go of them. One that is still alive is then held by something else.
    """
    watches: list[weakref.ref[Any]] = []
    for ref in op.operands:
        if ref and isinstance(ref.fact.contents, HiddenContents):
            watches.append(weakref.ref(ref.fact.contents))
            ref.fact.contents = None
    for value in (*op.node.inputs, *op.node.outputs):
        if value and value.scales:
            watches.append(weakref.ref(value.scales))
            value.scales = None
    return any(watch() is not None for watch in watches)
