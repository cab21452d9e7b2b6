"""The details of a fault or a doubt: one small record for each thing that a report can say.

`tracer.render.diff.reasons` matches on the `Detail` union, so mypy fails on a record that has no
sentence. A `side` is 0 for BEFORE and 1 for AFTER.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from tracer.dims import Dim
from tracer.facts.fact import Shape
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Visit

ShapePair: TypeAlias = tuple[Shape | None, Shape | None]  # BEFORE and AFTER

# --- Ops and their settings ---


class ChangedSetting(NamedTuple):
    """One op has another attribute, or another single number."""

    what: str
    before: object
    after: object


class LoneOps(NamedTuple):
    """The kinds of op that only BEFORE has, and those that only AFTER has."""

    before: Sequence[str]
    after: Sequence[str]


class WrongMove(NamedTuple):
    """A reshape or a transpose in AFTER, and the transpose that would make the models agree."""

    fix: Literal["instead", "ahead", "reshape"]  # transpose in its place, ahead of it, or never
    order: Sequence[int]
    is_transpose: bool
    source: Shape
    result: Shape


class WrongAxes(NamedTuple):
    before: Sequence[int]
    after: Sequence[int]
    wanted: Sequence[int]  # BEFORE's axes, in AFTER's layout
    shapes: ShapePair


class WrongSlice(NamedTuple):
    before: Sequence[Shape | None]  # of the op's results
    after: Sequence[Shape | None]


class WrongWiring(NamedTuple):
    wanted: Sequence[Ref]
    read: Sequence[Ref]


class SwappedOperands(NamedTuple):
    first: int
    second: int


class ChangedComparison(NamedTuple):
    before: tuple[str, float | None]  # the function, and its number if it has one
    after: tuple[str, float | None]


class ChangedRule(NamedTuple):
    """How an op rounds, or which of several equal elements it takes."""

    what: Literal["rounding", "ties"]
    before: str
    after: str


class ChangedClamp(NamedTuple):
    before: tuple[float, float]
    after: tuple[float, float]


class LoneEpsilon(NamedTuple):
    side: int
    number: float


class ChangedElement(NamedTuple):
    """The first element in which two constants of one shape differ."""

    at: tuple[int, ...]
    before: object
    after: object
    changed: int
    total: int


# --- Factors, shifts and weights ---


class ScaleShift(NamedTuple):
    """AFTER = BEFORE * factor + shift, for each channel or for all at once."""

    factors: Sequence[float]
    shifts: Sequence[float]
    typical: float | None = None  # the size of an ordinary element of BEFORE's tensor

    @property
    def is_scaled(self) -> bool:
        """Beside a shift, a factor that is nearly 1 may be an error of the fit."""
        return max(abs(one - 1) for one in self.factors) > (5e-3 if any(self.shifts) else 1e-5)


class Preprocessing(NamedTuple):
    is_folded: bool  # into the first weights
    is_reversed: bool  # RGB against BGR
    line: ScaleShift | None = None
    gains: Sequence[float] = ()  # a factor on each input channel of the weights


class ChangedWeights(NamedTuple):
    changed: int
    total: int
    row: int | None = None  # the output channel, if all changes are in one
    factor: float | None = None  # on the rest of the witness's row
    likeness: float | None = None  # the median |cosine| of the rows, if most weights differ
    gains: Sequence[float] = ()  # a factor on each input channel, if that is all that differs


class WeightOrder(NamedTuple):
    """The same weights in another order."""

    how: Literal[
        "transposed", "reshaped", "reversed", "flipped", "inputs-reversed", "nibbles", "shuffled"
    ]
    axes: Sequence[int] = ()  # the permutation that mends them, or the one axis that is reversed
    shape: Shape | None = None  # that they have in AFTER, if it takes a reshape to get there
    source: Shape | None = None  # that they were reshaped from


class WeightShapes(NamedTuple):
    shapes: ShapePair
    widths: tuple[int, int]


class CoarseCodes(NamedTuple):
    step: float
    peak: float  # the largest weight


class WrongZeroPoint(NamedTuple):
    step: float
    steps: int


class WrongScale(NamedTuple):
    step: float
    wanted: float
    has_same_codes: bool


class TunedWeights(NamedTuple):
    storage: tuple[str, int]  # its name and its bits
    error: float


# --- Narrow types ---

RangeProblem: TypeAlias = Literal[
    "scale", "empty", "wiped", "shared", "saturated",  # faults
    "narrowed", "coarse", "faint", "clips", "rectifies", "wasted",  # doubts
]  # fmt: skip


class BadRange(NamedTuple):
    """A quantised range of AFTER's."""

    problem: RangeProblem
    before: tuple[float, float] | None
    after: tuple[float, float]
    step: float
    values: tuple[float, float]  # the least and the greatest that it has to hold


class FloatOverflow(NamedTuple):
    tensor: Ref
    dtype: str
    most: float
    value: float
    is_certain: bool  # on every input; else on ordinary ones


class LostConstant(NamedTuple):
    """A number that became 0 or infinite in float16."""

    function: str
    before: float
    after: float


class LostEpsilon(NamedTuple):
    """An epsilon that became 0 in float16."""

    before: float


class LostFractions(NamedTuple):
    dtype: str


class LostWholeNumber(NamedTuple):
    """A type holds whole numbers from `least` to `most`, and a tensor goes on to `reach`."""

    dtype: str
    least: int
    most: int
    reach: float
    number: int  # the first that it cannot hold
    becomes: int
    role: str
    source: Ref | None  # the input that has these numbers
    is_input: bool  # the type is that of this input


# --- Attention, recurrent layers, spectra and boxes ---

AttentionWhat: TypeAlias = Literal[
    "head size", "causal", "window", "ahead", "mask", "grouping", "cap", "scale",
    "interleaved", "turned", "base", "frequency", "positions", "table",  # of RoPE
]  # fmt: skip


class ChangedAttention(NamedTuple):
    what: AttentionWhat
    before: float | str | None
    after: float | str | None
    pair: int = 0  # which frequency


class RecurrentMistake(NamedTuple):
    """One of the usual mistakes in converting a recurrent layer."""

    what: Literal["reset", "direction", "gates", "no-bias", "double-bias", "states", "forget"]
    side: int = 0  # the model that gives the other's results once this change is made to it
    moves: Sequence[tuple[str, str]] = ()  # a gate, and the gate whose weights it gets
    is_bias: bool = False  # only the biases moved


class RecurrentWeights(NamedTuple):
    what: str
    gates: Sequence[str]
    before: float
    after: float


class SpectrumRelation(NamedTuple):
    name: str  # what AFTER's result is of BEFORE's, such as "square"


class WindowSample(NamedTuple):
    sample: int
    before: float  # as a share of the window's peak
    after: float


class PaddedBoxes(NamedTuple):
    side: int


# --- Sizes ---


class TiedAxes(NamedTuple):
    name: str
    size: Dim  # that it must equal


class PinnedSize(NamedTuple):
    name: str
    least: int
    most: int
    others: Mapping[str, int]  # the sizes at which that holds


class ShorterLimit(NamedTuple):
    size: Dim
    before: int
    after: int | None


class ChangedThreshold(NamedTuple):
    """The number that each side holds a size against. None for a side that has none."""

    kind: str  # that of a SizeThreshold
    size: Dim
    before: int | None
    after: int | None


class UntestedThreshold(NamedTuple):
    size: Dim
    number: int
    sizes: Mapping[str, int]  # that a test would need


class SelectionCuts(NamedTuple):
    """The lengths to which only one side cuts a size that depends on data."""

    before: Sequence[int]
    after: Sequence[int]


class UntestedNumber(NamedTuple):
    """A threshold in a loop, or on a size that depends on data, that no test reached."""

    number: float


# --- Inputs, outputs and state ---


class InputShapes(NamedTuple):
    shapes: ShapePair


class LoneOutput(NamedTuple):
    side: int
    ref: Ref | None


class HeadCut(NamedTuple):
    at: Ref
    ops: Sequence[Visit]


class ListItem(NamedTuple):
    at: int


class StatedUsage(NamedTuple):
    """What the two files say of an input or an output, such as its labels."""

    what: str
    port: Ref  # AFTER's
    before: object
    after: object
    at: int | None = None  # the first place at which two lists differ


class StateOf(NamedTuple):
    name: str
    side: int | None = None


class CrossedState(NamedTuple):
    name: str
    other: str  # the variable that the value belongs in


class InitialState(NamedTuple):
    name: str
    shapes: ShapePair
    element: tuple[int, float, float] | None  # its place, and its value on each side


class UncarriedState(NamedTuple):
    """One side updates a variable. The other takes it as an input, and has no output for it."""

    name: str
    side: int
    input: Ref


# --- What cannot be compared ---


class ModelError(NamedTuple):
    error: Finding
    side: int
    is_in_both: bool = False


class UnreadAttributes(NamedTuple):
    names: Sequence[str]


class UncomparedEffect(NamedTuple):
    what: str  # such as "reads a file"


# The details that need no fields.
Remark: TypeAlias = Literal[
    "guard",  # only one side catches NaN or Inf
    "loop",  # a loop was run, and gave other values
    "scale-axis",  # the scales of quantised weights lie along the wrong axis
    "differs",  # something differs, and what is missing or not modelled may hide it
    "repeat",  # the ops were left out, since they repeat some that were tested
    "biases",  # the biases moved as a quantiser moves them
    "withheld",  # the numbers must not be shown
]

Detail: TypeAlias = (
    ChangedSetting | LoneOps | WrongMove | WrongAxes | WrongSlice | WrongWiring | SwappedOperands
    | ChangedComparison | ChangedRule | ChangedClamp | LoneEpsilon | ChangedElement
    | ScaleShift | Preprocessing | ChangedWeights | WeightOrder | WeightShapes
    | CoarseCodes | WrongZeroPoint | WrongScale | TunedWeights
    | BadRange | FloatOverflow | LostConstant | LostEpsilon | LostFractions | LostWholeNumber
    | ChangedAttention | RecurrentMistake | RecurrentWeights | SpectrumRelation | WindowSample
    | PaddedBoxes | TiedAxes | PinnedSize | ShorterLimit | ChangedThreshold | UntestedThreshold
    | SelectionCuts | UntestedNumber | InputShapes | LoneOutput | HeadCut | ListItem | StatedUsage
    | StateOf | CrossedState | InitialState | UncarriedState
    | ModelError | UnreadAttributes | UncomparedEffect | Remark
)  # fmt: skip
