"""Spares the rule of a node that is like an earlier one, as most nodes of a deep model are.

Two nodes are alike if they have one op, one attribute object, and operands of which the same is
known. The rule is run on stand-ins that have *only* what such nodes share. If it ends without
reaching for anything else, its steps hold for every node of that kind.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from operator import itemgetter
from types import MappingProxyType
from typing import Any, NoReturn, TypeAlias, cast

from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import rule_for
from tracer.dims import Cause, unknown_cause
from tracer.engine.element_types import TypeChecks
from tracer.engine.node_checks import NodeChecks
from tracer.engine.settling import is_settled
from tracer.facts.fact import Fact
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Node, Value
from tracer.meanings.meaning import Meaning
from tracer.steps.record import Ref, Step, Visit
from tracer.steps.scope import TraceScope

_MOST_TRIES = 2  # the first node of a kind may add a requirement, which the second finds there

# An operand that was left out is None, and no step picks it.
_Picker: TypeAlias = Callable[[list[Ref | None]], Sequence[Ref]]
# A step's meaning, what picks its operands from the tensors so far, and its result.
_Recipe: TypeAlias = tuple[Meaning, _Picker, Fact, Cause | None]


class Pattern:
    """The steps of every node of one kind. The last one makes the node's result."""

    __slots__ = ("attributes", "declarable", "likeness", "literals", "recipes", "unread")

    def __init__(self, op: Lowering, likeness: object) -> None:
        made = [step.results[0] for step in op.steps]
        used = dict.fromkeys(ref for step in op.steps for ref in step.operands)
        others = {*op.operands, *made}
        self.literals = [ref for ref in used if ref not in others]
        places = {ref: place for place, ref in enumerate([*op.operands, *self.literals, *made])}
        self.recipes: list[_Recipe] = [
            (step.meaning, _picker([places[one] for one in step.operands]), ref.fact, ref.origin)
            for step, ref in zip(op.steps, made)
        ]
        self.unread, self.likeness = op.unread(), likeness
        self.declarable = (made[-1].fact.dtype, None)  # the types that a file may store for it
        self.attributes = op.node.attributes  # kept alive, since its id is in a key

    def follow(self, visit: Visit) -> Ref:
        """Gives the visit steps of its own, and returns their result."""
        tensors = [*visit.inputs]
        for literal in self.literals:
            tensors.append(Ref(literal.fact, None, literal.origin, literal.constant))
        steps = []
        for meaning, pick, fact, origin in self.recipes:
            step = Step(meaning, pick(tensors), visit)
            result = Ref(fact, step, origin)
            step.results = (result,)
            steps.append(step)
            tensors.append(result)
        visit.steps, visit.unread, result.likeness = steps, self.unread, self.likeness
        return result


class Patterns:
    def __init__(self, checks: NodeChecks, scope: TraceScope, types: TypeChecks) -> None:
        self._checks, self._scope, self._types = checks, scope, types
        self._attributes: set[int] = set()
        self._likenesses: dict[tuple[object, ...], object] = {}
        self._kinds: dict[tuple[object, ...], Pattern | int] = {}  # or how many tries have failed
        self._sealed = _Sealed(scope)

    def find(self, node: Node, operands: Sequence[Ref | None]) -> Pattern | None:
        """The pattern for a node that has one result, if there is one yet."""
        attributes = id(node.attributes) if node.attributes else 0
        if attributes not in self._attributes:
            self._attributes.add(attributes)
            return None
        scope, sealed = self._scope, self._sealed
        if scope.knowledge.version != sealed.version or scope.requirements is not sealed.kept:
            self._kinds, self._sealed = {}, _Sealed(scope)
        parts: list[object] = [node.dialect, node.op, node.rule, node.version, attributes]
        for ref in operands:
            parts.append(ref and (ref.likeness or self.likeness(ref)))
        kind = tuple(parts)
        found = self._kinds.get(kind, 0)
        if isinstance(found, Pattern):
            return found
        pattern = self._recorded(node, operands) if found < _MOST_TRIES else None
        self._kinds[kind] = pattern or found + 1
        return pattern

    def likeness(self, ref: Ref) -> object:
        """One object for all tensors of which the same is known, the values of floats apart."""
        fact = ref.fact
        is_plain = fact.held is None
        contents = bool(fact.contents) if fact.dtype in FLOATS else fact.contents
        known = (fact.dtype, fact.shape, contents, fact.cause, ref.origin)
        ref.likeness = self._likenesses.setdefault(known, object()) if is_plain else object()
        return ref.likeness

    def _recorded(self, node: Node, operands: Sequence[Ref | None]) -> Pattern | None:
        # An unknown size is nearly always handed on, and then the rule would have run in vain.
        sizes = [dim for ref in operands if ref for dim in ref.fact.shape or ()]
        if any(map(unknown_cause, sizes)) or self._checks.faults(node):
            return None
        rule, irrelevant = rule_for(node)
        stand_ins = [ref and _stand_in(ref) for ref in operands]
        no_control: Any = None
        self._sealed.site = self._scope.site
        op = Lowering(_nameless(node), stand_ins, self._sealed, no_control, irrelevant)
        try:
            made = rule(op) if rule else None
        except Exception:  # it reached for what a stand-in lacks; a real fault will recur
            return None
        results = [made] if isinstance(made, Ref) else made or ()
        if not results or not results[0] or not _is_general(op, results[0]) or _keeps_floats(op):
            return None
        if not self._types.is_sound(node, operands, results[0]):
            return None
        return Pattern(op, self.likeness(results[0]))


def _is_general(op: Lowering, result: Ref) -> bool:
    """Whether the steps are a plain chain that ends in `result`, and can be copied as they are."""
    if not op.steps or any(len(step.results) != 1 for step in op.steps):
        return False
    made = [step.results[0] for step in op.steps]
    # An unknown size could be taken from the type that the file stores for each node.
    is_known = not any(map(unknown_cause, result.fact.shape or ()))
    return made[-1] is result and is_settled(result) and is_known


def _keeps_floats(op: Lowering) -> bool:
    """Whether the rule put an operand's unread floats anywhere: in a result, or in a meaning."""
    for ref in op.operands:
        if ref and ref.fact.contents and ref.fact.dtype in FLOATS:
            watch = weakref.ref(ref.fact.contents)
            ref.fact.contents = None
            if watch() is not None:
                return True
    return False


class _Sealed(TraceScope):
    """Lets a rule prove things and repeat a requirement, but make nothing that has a site."""

    def __init__(self, scope: TraceScope) -> None:
        super().__init__()
        read_only: Any = MappingProxyType(scope.requirements)
        self.knowledge, self.requirements = scope.knowledge, read_only
        # What a rule can prove rests on these two. A branch has requirements of its own.
        self.version, self.kept = scope.knowledge.version, scope.requirements

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise LookupError

    cause = unknown = report = attempt = _refuse


class _Unread:
    """Stands for float contents. Weights differ from layer to layer, and few rules read them."""

    def __eq__(self, other: object) -> NoReturn:
        raise LookupError


def _stand_in(ref: Ref) -> Ref:
    """A tensor with no producer, name or bytes: to ask for one raises AttributeError."""
    fact, blank = ref.fact, Ref.__new__(Ref)
    if fact.contents and fact.dtype in FLOATS:
        unread: Any = _Unread()
        fact = Fact(fact.dtype, fact.shape, unread)
    blank.fact, blank.origin = fact, ref.origin
    return blank


def _nameless(node: Node) -> Node:
    blank = Node.__new__(Node)
    blank.dialect, blank.op, blank.rule = node.dialect, node.op, node.rule
    blank.version, blank.attributes = node.version, node.attributes
    blank.outputs = (Value.__new__(Value),)
    return blank


def _picker(places: list[int]) -> _Picker:
    """An itemgetter of one place would give the item, and not a sequence."""
    if len(places) > 1:
        return itemgetter(*places)
    return cast(_Picker, itemgetter(slice(places[0], places[0] + 1) if places else slice(0)))
