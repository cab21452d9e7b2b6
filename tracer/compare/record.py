"""What a comparison of two models leaves behind. Only tracer.render makes sentences of it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.facts.fact import Shape
from tracer.meanings.meaning import Array
from tracer.meanings.views import digits
from tracer.steps.record import Ref, Visit

Status: TypeAlias = Literal["same", "different", "undecided"]


@dataclass(frozen=True, slots=True)
class Arrangement:
    """How before's tensor becomes after's: reshape to `split`, transpose, reshape to `shape`."""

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


@dataclass(slots=True, eq=False)
class Match:
    """Two tensors that hold the same numbers, or would but for a difference upstream.

    A ref whose `value` is None lies inside a fused op. A quantised one holds them as reals.
    """

    before: Ref
    after: Ref
    arrangement: Arrangement | None  # None: as they are, with a shape that is not all numbers


@dataclass(slots=True, eq=False)
class PortPair:
    """An input or an output, and what it became. A side is None where that model has none."""

    before: Ref | None
    after: Ref | None
    arrangement: Arrangement | None = None  # None where the shapes are unknown or do not fit
    basis: str = ""  # what paired them: "map", "name", "shape", "use" or "position"
    positions: tuple[int | None, int | None] = (None, None)  # among the inputs, or the outputs
    # The shapes before any size was chosen for the comparison.
    shapes: tuple[Shape | None, Shape | None] = (None, None)
    frozen: Sequence[int] = ()  # before's dynamic axes that are fixed in after
    is_state: tuple[bool, bool] = (False, False)  # whether a side is a variable

    @property
    def is_variable(self) -> bool:
        """Whether it is state in each model that has it."""
        return all(flag or not ref for flag, ref in zip(self.is_state, (self.before, self.after)))


@dataclass(frozen=True, slots=True)
class Witness:
    """One element on which the two sides disagree, on the same probe."""

    index: tuple[int, ...]  # in before's tensor
    before: float
    after: float


@dataclass(frozen=True, slots=True)
class RareInput:
    """What two tensors part on, where ordinary random values do not tell them apart."""

    kind: str  # see tracer.render.diff.inputs
    tensor: Ref | None = None
    value: float | None = None


@dataclass(slots=True, eq=False)
class Reason:
    """Why a region is different or undecided, or a condition. docs/diff.md lists the kinds."""

    kind: str
    details: Mapping[str, Any] = field(default_factory=dict)
    witness: Witness | None = None
    # The ops that are most to blame, where they can be told from the rest of the region.
    before: Visit | None = None
    after: Visit | None = None


@dataclass(slots=True, eq=False)
class Region:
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


@dataclass(slots=True, eq=False)
class Comparison:
    before: Trace  # both at the sizes that were compared
    after: Trace
    inputs: Sequence[PortPair]
    outputs: Sequence[PortPair]
    regions: Sequence[Region]  # in running order
    matches: Sequence[Match]  # in running order
    sizes: Sequence[Mapping[str, int]] = ()  # each choice of before's dynamic dims that was tested
    conditions: Sequence[Reason] = ()  # what a "same" depends on
    shrunk: Mapping[Dim, int] = field(default_factory=dict)  # a long side, and what stood for it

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
