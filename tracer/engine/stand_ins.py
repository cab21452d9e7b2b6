"""Stand-ins for a node, its tensors and its scope, which have only what like nodes share.

A rule that asks a stand-in for anything else, such as a name, a producer or a weight's values, is
stopped with `NotShared`. So the steps of a rule that ends are right for every like node.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

from tracer.dialects.lowering import Lowering
from tracer.dims import Cause, CauseKind, Dim
from tracer.engine.settling import from_declared
from tracer.facts.fact import Fact
from tracer.facts.scope import Relation
from tracer.ir.constant import Constant
from tracer.ir.dtypes import FLOATS
from tracer.ir.graph import Graph, Node, Value
from tracer.ir.types import Declared
from tracer.steps.record import Ref
from tracer.steps.scope import TraceScope

SOME_ABSENT_WEIGHT = Cause(CauseKind.ABSENT)
_Answer = TypeVar("_Answer")


class NotShared(Exception):
    """A rule needs something that differs between like nodes, so it must run for each."""


def _refuse(*_: object, **__: object) -> NoReturn:
    raise NotShared


_NOT_SHARED: Any = property(_refuse)


class HiddenContents:
    """The contents of a small weight. They differ by layer, and few rules read them."""

    __iter__ = __len__ = __getitem__ = __eq__ = __hash__ = __add__ = __radd__ = __mul__ = _refuse

    def __bool__(self) -> bool:
        return True


def has_hidden_contents(ref: Ref) -> bool:
    """Whether a small tensor holds weights: floats, or their codes."""
    is_coded = ref.constant and ref.value and ref.value.quantization
    return bool(ref.fact.contents and (ref.fact.dtype in FLOATS or is_coded))


class HiddenScales:
    """The quantisation of a node's tensor, which a rule may only pass on, as a step's `coding`."""

    scale = zero_point = axis = _NOT_SHARED
    __eq__ = __hash__ = _refuse

    def __init__(self, place: int) -> None:
        self.place = place  # among the node's inputs and then its outputs


def shared_origin(ref: Ref) -> Cause | None:
    """Why a tensor's values are unknown, without saying which weight is absent."""
    return SOME_ABSENT_WEIGHT if ref.constant and ref.origin else ref.origin


class StandInConstant(Constant):
    __slots__ = ("_real",)
    payload = high_first = file_bytes = blocks = _NOT_SHARED
    coding: Any = property(lambda self: self._real.coding and _refuse())

    def __init__(self, constant: Constant) -> None:
        self.dtype, self.shape, self._real = constant.dtype, constant.shape, constant


class StandInTensor(Ref):
    __slots__ = ()
    step = value = visit = likeness = _NOT_SHARED

    def __init__(self, ref: Ref, hides_contents: bool) -> None:
        self.fact, self.origin = ref.fact, shared_origin(ref)
        self.constant = ref.constant and StandInConstant(ref.constant)
        if hides_contents:
            hidden: Any = HiddenContents()
            self.fact = Fact(ref.fact.dtype, ref.fact.shape, hidden)


class StandInOperand(Value):
    """It tells only whether it is quantised, and notes that it was asked."""

    __slots__ = ("_real", "scales", "was_asked")
    id = declared = constant = name = aliases = _NOT_SHARED
    quantization: Any = property(lambda self: self._asked().quantization and self.scales)

    def __init__(self, value: Value, place: int) -> None:
        self._real, self.was_asked = value, False
        self.scales = HiddenScales(place) if value.quantization else None

    def _asked(self) -> Value:
        self.was_asked = True
        return self._real


class StandInResult(StandInOperand):
    """It also tells the type that the file declares."""

    __slots__ = ()
    declared: Any = property(lambda self: self._asked().declared)


class StandInNode(Node):
    __slots__ = ()
    name = after = label = stated_origin = extension = payload = _NOT_SHARED
    inputs: list[StandInOperand | None]
    outputs: list[StandInResult | None]

    def __init__(self, node: Node) -> None:
        self.dialect, self.op, self.rule = node.dialect, node.op, node.rule
        self.version, self.attributes = node.version, node.attributes
        operands, results = enumerate(node.inputs), enumerate(node.outputs, len(node.inputs))
        self.inputs = [StandInOperand(value, at) if value else None for at, value in operands]
        self.outputs = [StandInResult(value, at) if value else None for at, value in results]

    def was_asked_for_types(self) -> bool:
        return any(value.was_asked for value in (*self.inputs, *self.outputs) if value)


class StandInLowering(Lowering):
    """Puts a rule's questions to the real node, and keeps them with their answers."""

    __slots__ = ("_real", "questions")
    node: StandInNode

    def __init__(
        self,
        node: Node,
        operands: Sequence[Ref | None],
        scope: StandInScope,
        ignored: frozenset[str],
    ) -> None:
        super().__init__(StandInNode(node), operands, scope, scope, ignored)
        self._real = node
        self.questions: list[tuple[Callable[..., object], tuple[object, ...], object]] = []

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
