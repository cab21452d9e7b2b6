"""The numbers behind a failed shape check. tracer.steps.finding has other findings' details."""

from __future__ import annotations

from enum import Enum

from msgspec import Struct

from tracer.dims import Dim
from tracer.facts.fact import Shape


class Relation(Enum):
    EQUAL = "=="
    AT_MOST = "<="
    DIVIDES = "divides"
    BROADCASTS = "broadcasts"


class Details(Struct):
    """What a finding's sentence quotes. Each subclass lists its fields."""

    def key(self) -> object:
        """Equal for two findings that say the same thing about different ops."""
        return self


class ReshapeSizes(Details):
    shape: Shape
    target: Shape  # with -1 for the free axis


class WindowSizes(Details):
    """One spatial axis, and the window that slides over it."""

    size: Dim
    padded: Dim
    reach: Dim  # the window's length, with its dilation


class GroupSizes(Details):
    """A convolution whose outputs are not a multiple of its groups."""

    channels: Dim  # of the input
    per_group: Dim  # the input channels that the kernel is for


class ModelAssertion(Details):
    """A check that the model itself makes."""

    message: str
    is_final: bool = False  # the ops after it rely on it, so their errors only repeat this one


ClashContext = ReshapeSizes | WindowSizes | GroupSizes | ModelAssertion


class SizeClash(Details):
    """`left relation right` is required, and is false."""

    relation: Relation
    left: Dim
    right: Dim
    what: str = ""  # the sizes, in a few words: "head count"
    axis: int | None = None
    operand: int | None = None
    context: ClashContext | None = None

    @property
    def quoted(self) -> tuple[Dim, Dim]:
        """The two sizes that the error names."""
        if isinstance(self.context, GroupSizes):
            return self.context.per_group, self.context.channels
        return self.left, self.right


class WrongRank(Details):
    what: str  # the operand: "kernel"
    shape: Shape
    rank: int  # the one that is needed

    def key(self) -> object:
        return self.what, self.rank


class WrongAxis(Details):
    axis: int
    rank: int


class RuntimeShape(Details):
    """A runtime gives a result another shape than the specification does."""

    runtime: str
    shape: Shape
    specified: Shape
    reason: str = ""
