"""The changes that a fix is made of. All but a new input shape rewrite one step of one op."""

from __future__ import annotations

from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from tracer.facts.fact import Fact, Shape
from tracer.meanings.meaning import Meaning
from tracer.meanings.reshaping import Reshape, Transpose
from tracer.meanings.window import Conv, ConvTranspose, Pool
from tracer.steps.applying import FROM_SIZES, apply
from tracer.steps.record import Ref, Visit
from tracer.steps.scope import TraceScope


class NewInput(Struct):
    """Another shape for one of the model's inputs."""

    tensor: Ref
    shape: Shape


class StepEdit(Struct):
    """A change to one step of the op at `site`."""

    site: Visit
    meaning: Meaning  # identifies the step among those of the op

    def apply(self, scope: TraceScope, meaning: Meaning, operands: list[Ref]) -> Meaning:
        """Changes the operands in place, and returns the meaning to apply to them."""
        raise NotImplementedError


Edit: TypeAlias = NewInput | StepEdit


class TransposedOperand(StepEdit):
    place: int
    tensor: Ref
    order: list[int]

    def apply(self, scope: TraceScope, meaning: Meaning, operands: list[Ref]) -> Meaning:
        step = apply(scope, Transpose(self.order), [operands[self.place]])
        operands[self.place] = step.results[0]
        return meaning


class ReshapedOperand(StepEdit):
    place: int
    tensor: Ref
    shape: Shape

    def apply(self, scope: TraceScope, meaning: Meaning, operands: list[Ref]) -> Meaning:
        step = apply(scope, Reshape(), [operands[self.place], _literal(self.shape)])
        operands[self.place] = step.results[0]
        return meaning


class NewTarget(StepEdit):
    """Another target shape for a Reshape."""

    target: Shape

    def apply(self, scope: TraceScope, meaning: Meaning, operands: list[Ref]) -> Meaning:
        operands[1] = _literal(self.target)
        return meaning


class ReorderedAmounts(StepEdit):
    """The per-axis lists that follow the data, such as pads or scales, in another order."""

    tensor: Ref  # the data
    count: int  # of the lists
    order: list[int]

    def apply(self, scope: TraceScope, meaning: Meaning, operands: list[Ref]) -> Meaning:
        for place in range(1, self.count + 1):
            fact = operands[place].fact
            row = tuple([(fact.contents or ())[axis] for axis in self.order])
            operands[place] = Ref(Fact(fact.dtype, fact.shape, row), None, FROM_SIZES)
        return meaning


class NewField(StepEdit):
    """Another value for one field of a step's meaning, such as its axis."""

    field: str
    value: Any

    @property
    def old(self) -> Any:
        return getattr(self.meaning, self.field)

    def apply(self, scope: TraceScope, meaning: Meaning, operands: list[Ref]) -> Meaning:
        return with_field(meaning, self.field, self.value)


class NewWindow(StepEdit):
    """Another value for one field of a convolution's or a pool's window."""

    field: str
    value: Any

    def apply(self, scope: TraceScope, meaning: Meaning, operands: list[Ref]) -> Meaning:
        assert isinstance(meaning, Conv | ConvTranspose | Pool)
        return replace(meaning, window=replace(meaning.window, **{self.field: self.value}))


def with_field(meaning: Meaning, field: str, value: object) -> Meaning:
    return replace(meaning, **{field: value})


def _literal(sizes: Shape) -> Ref:
    return Ref(Fact("int64", (len(sizes),), tuple(sizes)), None, FROM_SIZES)
