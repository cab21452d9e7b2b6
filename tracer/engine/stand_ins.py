"""Stand-ins for a node, its tensors and its scope, which have only what like nodes share.

A rule that asks a stand-in for anything else, such as a name, a producer or a weight's values, is
stopped with `NotShared`. So the steps of a rule that ends are right for every like node.
"""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any, NoReturn, TypeVar, cast

from tracer.dialects.lowering import Lowering
from tracer.dims import Cause, CauseKind, Dim
from tracer.engine.refining import from_declared
from tracer.facts.fact import Fact
from tracer.facts.scope import Relation
from tracer.ir.constant import Constant
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.types import Declared
from tracer.steps.record import Ref, Visit
from tracer.steps.scope import TraceScope

SOME_ABSENT_WEIGHT = Cause(CauseKind.ABSENT)
SOME_DATA = Cause(CauseKind.DATA)  # any input: a model may take each of its weights as one
_Answer = TypeVar("_Answer")


class NotShared(Exception):
    """A rule needs something that differs between like nodes, so it must run for each."""


def _refuse(*_: object, **__: object) -> NoReturn:
    raise NotShared


class _StandIn:
    def __getattr__(self, name: str) -> NoReturn:
        raise NotShared


class HiddenContents:
    """The contents of a small weight, which a rule may only test for being known."""

    __iter__ = __len__ = __getitem__ = __eq__ = __hash__ = __add__ = __radd__ = __mul__ = _refuse

    def __bool__(self) -> bool:
        return True


class HiddenScales(_StandIn):
    """The quantisation of a node's tensor, which a rule may only pass on, as a step's `coding`."""

    __eq__ = __hash__ = _refuse

    def __init__(self, place: int) -> None:
        self.place = place  # among the node's inputs and then its outputs


class _StandInConstant(_StandIn):
    def __init__(self, constant: Constant) -> None:
        self.dtype, self.shape = constant.dtype, constant.shape
        if constant.coding is None:
            self.coding = None

    @property
    def size(self) -> int:
        return prod(self.shape)


class _StandInTensor(Ref):
    step = value = visit = likeness = cast(Any, property(_refuse))


def stand_in_tensor(ref: Ref, hides_contents: bool) -> Ref:
    fact: Any = ref.fact
    if hides_contents:
        hidden: Any = HiddenContents()
        fact = Fact(fact.dtype, fact.shape, hidden)
    constant: Any = None if ref.constant is None else _StandInConstant(ref.constant)
    return _StandInTensor(fact, None, shared_origin(ref), constant)


def shared_origin(ref: Ref) -> Cause | None:
    """Why a tensor's values are unknown, without saying which input or absent weight it is."""
    if (origin := ref.origin) is not None and ref.constant is not None:
        return SOME_ABSENT_WEIGHT
    return SOME_DATA if origin is not None and origin.kind is CauseKind.DATA else origin


class _StandInValue(_StandIn):
    """It tells whether it is quantised and, for a result, the type that the file declares."""

    def __init__(self, value: Value, place: int, is_result: bool) -> None:
        self._real, self._is_result, self.was_asked = value, is_result, False
        self.scales = HiddenScales(place) if value.quantization else None

    @property
    def quantization(self) -> HiddenScales | None:
        self.was_asked = True
        return self.scales

    @property
    def declared(self) -> Declared | None:
        self.was_asked = True
        return self._real.declared if self._is_result else _refuse()


class _StandInNode(_StandIn):
    def __init__(self, node: Node) -> None:
        self.dialect, self.op, self.rule = node.dialect, node.op, node.rule
        self.version, self.attributes, self._real = node.version, node.attributes, node
        self.values: list[_StandInValue | None] = []  # made when a rule first asks, as few do

    @property
    def inputs(self) -> list[_StandInValue | None]:
        return self._made_values()[: len(self._real.inputs)]

    @property
    def outputs(self) -> list[_StandInValue | None]:
        return self._made_values()[len(self._real.inputs) :]

    @property
    def was_asked_for_types(self) -> bool:
        return bool(self.values) and any(value.was_asked for value in self.values if value)

    def _made_values(self) -> list[_StandInValue | None]:
        if not self.values:
            count, real = (
                len(self._real.inputs),
                enumerate((*self._real.inputs, *self._real.outputs)),
            )
            self.values = [_StandInValue(one, at, at >= count) if one else None for at, one in real]
        return self.values


class StandInLowering(Lowering):
    """Puts a rule's questions to the real node, and keeps them with their answers."""

    __slots__ = ("_real", "questions", "stand_in")
    stand_in: _StandInNode

    def __init__(
        self, node: Node, operands: list[Ref | None], scope: StandInScope, ignored: frozenset[str]
    ) -> None:
        stand_in: Any = _StandInNode(node)
        self._real, self.stand_in = node, stand_in
        self.questions: list[tuple[Callable[..., object], tuple[object, ...], object]] = []
        Lowering.__init__(self, stand_in, operands, scope, scope, ignored)
        scope.site = Visit(self.node, None, operands)

    def ask(self, question: Callable[..., _Answer], *arguments: object) -> _Answer:
        answer = question(self._real, *arguments)
        self.questions.append((question, arguments, answer))
        return answer


class StandInScope(TraceScope):
    """Lets a rule prove things and repeat a requirement. A new symbol or finding is a node's own.

    It is the rule's `BodyTracer` too, and enters no body.
    """

    def __init__(self, scope: TraceScope) -> None:
        super().__init__()
        # What a rule can prove rests on these. A branch has requirements of its own.
        self.knowledge, self.requirements = scope.knowledge, scope.requirements
        self.version = scope.knowledge.version

    def _keep(self, relation: Relation, left: Dim, right: Dim, code: str) -> None:
        if (relation, left, right) not in self.requirements:
            raise NotShared

    def function(self, body: Graph | str) -> Graph:
        return _refuse() if isinstance(body, str) else body

    def declared(self, declared: Declared | None) -> Fact:
        if declared is None or declared.shape is None or declared.held:
            raise NotShared
        return from_declared(self, declared, Cause(CauseKind.UNSTATED))

    cause = unknown = report = attempt = _refuse
    ref = call = branch = switch = loop = _refuse
