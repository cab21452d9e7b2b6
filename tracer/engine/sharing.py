"""Lets a node copy the steps of an earlier node that is like it, instead of running its rule.

Two nodes are of one *kind* if they have the same op, the same attribute object, and operands of
which the same is known. Most nodes of a deep model are like an earlier one. The steps of a kind are
recorded once, as a `Pattern`.

So a reader gains by giving equal attributes one object, and likewise equal declared types.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tracer.dims import unknown_cause
from tracer.engine.element_types import TypeChecks
from tracer.engine.node_checks import NodeChecks
from tracer.engine.patterns import Pattern, recorded
from tracer.engine.stand_ins import StandInScope, shared_origin, stand_in_tensor
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Node
from tracer.steps.record import Likeness, Ref
from tracer.steps.scope import TraceScope

_MOST_TRIES = 2  # the first node of a kind may add a requirement, which the second finds there

_Kind: TypeAlias = tuple[object, ...]
# Splits a kind into several, by something more that its rule reads.
_Split: TypeAlias = Callable[[Node, Sequence[Ref | None]], _Kind]


class StepSharing:
    """The patterns of one walk."""

    def __init__(self, checks: NodeChecks, scope: TraceScope, types: TypeChecks) -> None:
        self._checks, self._scope, self._types = checks, scope, types
        self._stand_in_scope = StandInScope(scope)
        self._seen_attributes: dict[int, object] = {}  # kept alive, since their ids are in kinds
        self._likenesses: dict[tuple[object, ...], Likeness] = {}
        self._kinds: dict[_Kind, Pattern | _Split] = {}
        self._failures: dict[_Kind, int] = {}

    def pattern_for(self, node: Node, operands: Sequence[Ref | None]) -> Pattern | None:
        """None if the node's rule must run. This is called for every node, so it must be fast."""
        scope, last = self._scope, self._stand_in_scope
        if scope.knowledge.version != last.version or scope.requirements is not last.requirements:
            self._kinds, self._failures, self._stand_in_scope = {}, {}, StandInScope(scope)
        attributes, values = id(node.attributes) if node.attributes else 0, node.outputs
        given = 1 if len(values) == 1 else tuple(map(bool, values))
        kind: _Kind = node.op, node.dialect, node.rule, node.version, attributes, given
        for ref in operands:
            kind += (None if ref is None else ref.likeness or self._likeness(ref),)
        found = self._kinds.get(kind)
        while not isinstance(found, Pattern):
            if found is not None:
                found = self._kinds.get(kind := (*kind, found, *found(node, operands)))
            elif attributes not in self._seen_attributes:
                self._seen_attributes[attributes] = node.attributes
                return None
            elif (found := self._new_pattern(kind, node, operands)) is None:
                return None
        if found.questions and not found.is_answered_alike(node):
            return None
        for value in values:
            if value is not None and value.declared is not None:
                result = found.results[0 if given == 1 else values.index(value)]
                if result is not None and value.declared.dtype not in (result.fact.dtype, None):
                    return None
        return found

    def _new_pattern(
        self, kind: _Kind, node: Node, operands: Sequence[Ref | None]
    ) -> Pattern | None:
        if (failures := self._failures.get(kind, 0)) == _MOST_TRIES:
            return None
        shows_scalars = _scalars in kind
        pattern = self._recorded(node, operands, shows_scalars)
        if pattern is None:
            self._failures[kind] = failures + 1
            if failures + 1 == _MOST_TRIES and not shows_scalars and _scalars(node, operands):
                self._kinds[kind] = _scalars
            return None
        if pattern.reads_types and _stated_types not in kind:
            self._kinds[kind] = _stated_types
            kind = (*kind, _stated_types, *_stated_types(node, operands))
        self._kinds[kind] = pattern
        return pattern

    def _recorded(
        self, node: Node, operands: Sequence[Ref | None], shows_scalars: bool
    ) -> Pattern | None:
        stand_ins: list[Ref | None] = []
        for ref in operands:
            if ref is None:
                stand_ins.append(None)
            elif (likeness := ref.likeness) and likeness.can_be_shared:
                is_shown = shows_scalars and _is_float_scalar(ref)
                stand_ins.append(stand_in_tensor(ref, likeness.hides_contents and not is_shown))
            else:
                return None
        if self._checks.faults(node):
            return None
        pattern = recorded(node, stand_ins, self._stand_in_scope)
        if pattern is None or not self._types.is_sound(node, operands, pattern.results):
            return None
        for result in pattern.results:
            if result is not None and not self._likeness(result).can_be_shared:
                return None
        return pattern

    def _likeness(self, ref: Ref) -> Likeness:
        fact, constant = ref.fact, ref.constant
        contents: object = fact.contents
        # Small weights (floats, or their codes) differ by layer, and few rules read them.
        if contents and (
            fact.dtype in FLOATS or (constant and ref.value and ref.value.quantization)
        ):
            contents = True
        stored = None if constant is None else (constant.dtype, constant.coding is None)
        is_plain = fact.held is None
        known = fact.dtype, fact.shape, contents, fact.cause, shared_origin(ref), stored, is_plain
        if (likeness := self._likenesses.get(known)) is None:
            # An unknown size could be filled in from the type that the file stores for each node.
            is_known = not any(map(unknown_cause, fact.shape or ()))
            likeness = self._likenesses[known] = Likeness(is_plain and is_known, contents is True)
        ref.likeness = likeness
        return likeness


def _stated_types(node: Node, _: Sequence[Ref | None]) -> _Kind:
    """What the stand-ins of a node's values tell: the results' types, and which are quantised."""
    stated: _Kind = ()
    for value in node.outputs:
        if value is not None:
            stated += id(value.declared), value.quantization is None
    for value in node.inputs:
        stated += (value is None or value.quantization is None,)
    return stated


def _scalars(_: Node, operands: Sequence[Ref | None]) -> _Kind:
    """The values of the float scalars, such as a sum's first value. Text tells -0.0 from 0.0."""
    values: _Kind = ()
    for ref in operands:
        if ref is not None and _is_float_scalar(ref):
            values += ref.fact.contents, str(ref.fact.contents)
    return values


def _is_float_scalar(ref: Ref) -> bool:
    return ref.fact.shape == () and ref.fact.dtype in FLOATS and bool(ref.fact.contents)
