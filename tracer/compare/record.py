"""The result of comparing two models. It is data: only tracer.render makes sentences of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct, field

from tracer.compare.conditions import Condition, FlagSetting
from tracer.compare.details import Detail, ShapePair
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.meanings.meaning import Array
from tracer.meanings.views import digits
from tracer.steps.record import Ref, Step, Visit

Status: TypeAlias = Literal["same", "different", "undecided"]
# docs/diff.md explains each kind. Some are a fault or a doubt, by how sure the check is.
ReasonKind: TypeAlias = Literal[
    "layout", "flatten-order", "weights", "weight-shape", "weight-order", "scale", "bias",
    "constant", "padding", "window", "activation", "axis", "slice", "attention", "operands",
    "wiring", "resize", "epsilon", "attribute", "op", "added", "removed", "preprocessing",
    "overflow", "underflow", "cast", "range", "head-cut", "input-shape", "output-shape",
    "output-added", "output-removed", "state-lone", "state-write", "state-crossed",
    "state-initial", "state-output", "length", "pinned-dim", "size-limit", "shape-error",
    "feeding", "labels", "reading", "list", "recurrence", "spectrum", "selection", "branch",
    "padded", "values",
    # These are only ever doubts.
    "not-modelled", "absent", "state", "arm", "in-loop", "follows", "rounding", "rotary-table",
    "unreached", "discarded", "no-effect", "too-long", "outside", "metadata", "unchecked",
]  # fmt: skip


class Arrangement(Struct, frozen=True):
    """How BEFORE's tensor becomes AFTER's: reshape to `split`, transpose, reshape to `shape`."""

    split: tuple[int, ...]
    order: tuple[int, ...]
    shape: tuple[int, ...]

    def apply(self, before: Array) -> Array:
        return before.reshape(self.split).transpose(self.order).reshape(self.shape)

    def is_like(self, other: Arrangement) -> bool:
        """Whether both put the elements in one order."""
        ours, theirs = (digits(way.split, way.order, ()) for way in (self, other))
        return ours == theirs

    @property
    def keeps_order(self) -> bool:
        """Whether the elements stay in their row-major order."""
        moved = [axis for axis in self.order if self.split[axis] != 1]
        return moved == sorted(moved)


class Match(Struct, eq=False):
    """Two tensors that hold the same numbers, or would if no earlier op differed.

    A ref whose `value` is None lies inside a fused op. A quantised tensor counts as the real
    numbers that its codes stand for.
    """

    before: Ref
    after: Ref
    arrangement: Arrangement | None  # None: as they are, with a shape that is not all numbers


class PortPair(Struct, eq=False):
    """An input or an output, and what it became. A side is None where that model has none."""

    before: Ref | None
    after: Ref | None
    arrangement: Arrangement | None = None  # None where the shapes are unknown or do not fit
    basis: str = ""  # what paired them: "map", "name", "shape", "use" or "position"
    positions: tuple[int | None, int | None] = (None, None)  # among the inputs, or the outputs
    # The shapes before any size was chosen for the comparison.
    shapes: ShapePair = (None, None)
    frozen: Sequence[int] = ()  # BEFORE's dynamic axes that are fixed in AFTER
    is_state: tuple[bool, bool] = (False, False)  # whether a side is a variable

    @property
    def is_variable(self) -> bool:
        """Whether it is state in each model that has it."""
        return all(flag or not ref for flag, ref in zip(self.is_state, (self.before, self.after)))


class Witness(Struct, frozen=True):
    """One element on which the two sides disagree, on the same probe."""

    index: tuple[int, ...]  # in BEFORE's tensor
    before: float
    after: float


class RareInput(Struct, frozen=True):
    """The input on which two tensors differ, where ordinary random values show no difference."""

    kind: str  # see tracer.render.diff.words
    tensor: Ref | None = None
    value: float | None = None


class Onset(NamedTuple):
    """The models differ once a size is at least this number."""

    size: str
    number: int
    counts_tokens: bool


class FailingSizes(NamedTuple):
    """The models differ at some sizes and agree at others, and no onset was found."""

    differ_at: Mapping[str, int]
    agree_at: Mapping[str, int]


class Reason(Struct, eq=False):
    """A fault, which makes a region different, or a doubt, which leaves it undecided."""

    kind: ReasonKind
    detail: Detail | None = None
    # The ops that are most to blame, where they can be told from the rest of the region.
    before: Visit | None = None
    after: Visit | None = None
    witness: Witness | None = None
    # Where it shows, if that is not everywhere.
    rare: RareInput | None = None
    sizes: Onset | FailingSizes | None = None
    flag: FlagSetting | None = None
    variable: str | None = None  # it is in what is stored there
    results: ShapePair | None = None  # if they differ

    @staticmethod
    def on_side(kind: ReasonKind, side: int, op: Step, detail: Detail | None = None) -> Reason:
        """One that blames a step of one model: 0 is BEFORE, and 1 is AFTER."""
        return Reason.between(kind, None if side else op, op if side else None, detail)

    @staticmethod
    def between(
        kind: ReasonKind, ours: Step | None, theirs: Step | None, detail: Detail | None = None
    ) -> Reason:
        """One that blames the native ops of two steps."""
        return Reason(kind, detail, ours.site if ours else None, theirs.site if theirs else None)


class Region(Struct, eq=False):
    """The smallest groups of native ops that correspond. Either side may be empty.

    The visits are the innermost ones, in running order. Ops whose results nothing uses are in no
    region, and neither are those that only make constants, unless these feed a difference.
    """

    before: Sequence[Visit]
    after: Sequence[Visit]
    status: Status = "same"
    reasons: Sequence[Reason] = ()  # at least one, unless the status is "same"
    rewrites: Sequence[str] = ()  # such as "batch-norm-folded"
    is_proved: bool = False  # at every size, with no probe; else it was tested


class Comparison(Struct, eq=False):
    """The regions of two models, with their inputs, outputs and conditions."""

    before: Trace  # both at the sizes that were compared
    after: Trace
    inputs: Sequence[PortPair]
    outputs: Sequence[PortPair]
    regions: Sequence[Region]  # in running order
    matches: Sequence[Match]  # in running order
    sizes: Sequence[Mapping[str, int]] = ()  # each choice of BEFORE's dynamic dims that was tested
    conditions: Sequence[Condition] = ()  # what a "same" depends on
    shrunk: Mapping[Dim, int] = field(default_factory=dict)  # a long side, and its size in tests

    @property
    def verdict(self) -> Status:
        statuses = {region.status for region in self.regions}
        if "different" in statuses:
            return "different"
        return "undecided" if "undecided" in statuses else "same"

    def listed_ports(self) -> dict[str, list[PortPair]]:
        """By "input", "output" and "state". A variable is listed once, for its read."""
        return {
            "input": [port for port in self.inputs if not port.is_variable],
            "output": [port for port in self.outputs if not port.is_variable],
            "state": [port for port in self.inputs if port.is_variable],
        }

    def having(self, status: Status) -> list[Region]:
        return [region for region in self.regions if region.status == status]
