"""The conditions that a verdict of "same" can depend on. A `side` is 0 for BEFORE, 1 for AFTER."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from tracer.compare.details import LostEpsilon, LostWholeNumber
from tracer.dims import Dim
from tracer.steps.finding import Requirement
from tracer.steps.record import Ref, Visit

PortRole: TypeAlias = Literal["input", "output"]
RuntimeQuirk: TypeAlias = Literal["dilated-same-pool", "topk-ties", "whole-quotient"]
UntestedCase: TypeAlias = Literal[
    "empty-cache", "empty-selection", "unequal-selections", "hidden-threshold", "underflow"
]


class RoundedWeights(NamedTuple):
    side: int
    storage: tuple[str, int]  # its name and its bits
    error: float = 0  # RMS, as a share of the weights; 0 if it was not measured


class QuantisedActivations(NamedTuple):
    dtype: str | None


class CodedPort(NamedTuple):
    """An input or an output that holds integer codes for the real numbers within `limits`."""

    role: PortRole
    side: int
    port: Ref
    dtype: str
    limits: tuple[float, float]


class SlightFactor(NamedTuple):
    """A batch norm was folded with this factor too many."""

    factor: float


class FloatRange(NamedTuple):
    dtype: str
    most: float


class FiniteValues(NamedTuple):
    input: Ref | None  # None for the results of layers


class UsualMask(NamedTuple):
    """A fused attention takes only the count of a mask's ones."""

    op: Visit
    mask: Ref
    positions: Sequence[Ref]  # the inputs that must count on from the cache
    has_cache: bool


class PositionLimit(NamedTuple):
    """AFTER looks positions up in a table, and BEFORE works out their angles."""

    rows: int | None  # of a RoPE table, if a proof found one
    input: Ref | None = None  # else the input that is looked up


class UsualBoxes(NamedTuple):
    """Two non-maximum suppressions agree only on ordinary boxes, or on positive scores."""

    what: Literal["boxes", "scores"]


class FlagSetting(NamedTuple):
    """The value of a boolean input that only one model has."""

    name: str
    value: bool
    is_only: bool = False  # of a fault: the models agree on the other value


class ColourOrder(NamedTuple):
    port: Ref
    after: object
    before: object = None  # None if BEFORE's file states none


class MovedPorts(NamedTuple):
    role: PortRole
    places: Sequence[tuple[Ref, int | None]]  # BEFORE's tensor, and its position in AFTER


class LinkedSize(NamedTuple):
    name: str
    size: Dim


class RefusedSizes(NamedTuple):
    sizes: Mapping[str, int]


class UntestedSizes(NamedTuple):
    """A test at these sizes was due, and would have taken too much time or memory."""

    sizes: Mapping[str, int]


class StateFeedback(NamedTuple):
    """`side` keeps as state what the other model's caller must feed back."""

    side: int
    input: Ref
    output: Ref | None
    start: Literal["empty", "zeros", "stated"] | None


class BeamOrder(NamedTuple):
    input: Ref


class LoneState(NamedTuple):
    """A variable, or an initial value, that only one side has and that need not matter."""

    what: Literal["reset", "kept", "unread", "unset"]
    side: int
    name: str


Condition: TypeAlias = (
    RoundedWeights | QuantisedActivations | CodedPort | SlightFactor | FloatRange | FiniteValues
    | LostEpsilon | LostWholeNumber | UsualMask | PositionLimit | UsualBoxes | FlagSetting
    | ColourOrder | MovedPorts | LinkedSize | RefusedSizes | UntestedSizes | Requirement
    | StateFeedback | BeamOrder | LoneState | RuntimeQuirk | UntestedCase
    | Literal["long-loops", "mask-values", "masked-query", "signatures"]
)  # fmt: skip


def condition_kind(condition: Condition) -> str:
    """Conditions of one kind are worded together."""
    if isinstance(condition, LoneState):
        return condition.what
    return condition if isinstance(condition, str) else type(condition).__name__
