"""Describes a part of a model to extract, for any format. Tensors are named by their addresses."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from msgspec import Struct
from numpy.typing import NDArray

from tracer.ir.constant import Constant
from tracer.ir.errors import InputError
from tracer.ir.graph import Graph, Node, Value


class Scrambler(Protocol):
    """Gives the values to store in the place of a model's own. Structure is returned unchanged."""

    known_ops: set[tuple[str, str]]  # the dialect and name of each op that has a rule
    blanked: list[str]  # the writers name here what they replaced without knowing its meaning

    def tensor(
        self, name: str, dtype: str, shape: tuple[int, ...], values: NDArray[Any] | None
    ) -> NDArray[Any]:
        """New values for a tensor.

        `name` is its id, or "". Either array may be one element, which then fills the shape.
        """

    def number(self, value: float) -> float:
        """A new value for a float in an attribute."""


class PortType(Struct, frozen=True):
    dtype: str | None
    shape: Sequence[int | str | None] | None


class CutPort(Struct, frozen=True):
    """An input or an output."""

    address: str
    value: Value
    type: PortType


class CutNode(Struct, frozen=True):
    """One op of the part. `prefix` has the names of the calls that it is inside."""

    prefix: str
    graph: Graph
    node: Node
    operands: Mapping[Value, str]  # all that it reads, in its bodies too

    @property
    def name(self) -> str:
        return self.prefix + self.node.name


class Cut(Struct, frozen=True):
    """The part: its ops, its inputs and outputs, and the constants to add."""

    pieces: Sequence[CutNode]  # in running order
    inputs: Sequence[CutPort]
    outputs: Sequence[CutPort]
    constants: Sequence[tuple[CutPort, Constant]]  # tensors that the file does not have as such
    scrambler: Scrambler | None = None


def bad_data_error(name: str) -> InputError:
    subject = name or "a tensor"
    return InputError(f"--random-weights cannot replace {subject}: its data does not fit its shape")


def bad_attribute_error(attribute: str, node: str, op: str) -> InputError:
    return InputError(
        f"--random-weights cannot replace the attribute {attribute} of {node} ({op}), "
        "which may hold weights; cut that op away"
    )


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
