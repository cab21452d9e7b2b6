"""What running both models on the same inputs showed. `tracer.running` fills it in."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from tracer.compare.record import Status
from tracer.steps.record import Ref, Visit


@dataclass(slots=True, eq=False)
class Measured:
    """A tensor and its twin, as reals in one layout. The figures are NaN if the sizes differ."""

    before: Ref
    after: Ref
    max_error: float
    cosine: float
    sqnr: float  # in dB; infinite if they are equal
    agrees: bool
    is_broken: bool = False  # one has a NaN or an Inf where the other has not
    precision: str = "float32"  # the coarsest type that either is computed from
    tolerance: float = 0.0  # of the error, as a share of the signal; both as root mean squares
    shapes: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
    is_negligible: bool = False  # it agrees only because both are all but 0


@dataclass(frozen=True, slots=True)
class NonFinite:
    side: str  # "before" or "after"
    ref: Ref
    what: str  # "NaN" or "Inf"
    count: int
    twin_peak: float | None = None  # the greatest magnitude in its twin, if that is finite


@dataclass(frozen=True, slots=True)
class Stop:
    """A runtime that gave no result."""

    side: str
    runtime: str
    kind: str  # "refused", "crashed" or "timeout"
    message: str


@dataclass(slots=True, eq=False)
class Measurement:
    runtimes: tuple[str, str]
    inputs: Mapping[str, tuple[int, ...]]  # before's
    seed: int | None  # None if all inputs were the user's
    tensors: Sequence[Measured] = ()  # in running order
    outputs: Sequence[Measured] = ()  # from runs with nothing exposed
    unmeasured: int = 0  # outputs that are random, or that a runtime does not give as an array
    non_finite: Sequence[NonFinite] = ()  # the first on each side
    stops: Sequence[Stop] = ()
    # On each side, the ops between the tensors that agree and the first that does not.
    suspects: tuple[Sequence[Visit], Sequence[Visit]] = ((), ())
    _by_visit: dict[Visit, list[Measured]] = field(default_factory=dict)

    @property
    def first(self) -> Measured | None:
        return next((one for one in (*self.tensors, *self.outputs) if not one.agrees), None)

    @property
    def verdict(self) -> Status:
        """A tensor that parts inside, while the outputs agree, leaves it undecided."""
        if any(not one.agrees for one in self.outputs) or any(t.is_broken for t in self.tensors):
            return "different"
        return "undecided" if self.first or self.stops or self.unmeasured > 0 else "same"

    def joined(self, static: Status) -> Status:
        """The verdict of both. One input that agrees proves nothing, and overturns nothing."""
        verdicts = (static, self.verdict)
        if "different" in verdicts:
            return "different"
        return "undecided" if "undecided" in verdicts else "same"

    def of(self, visits: Collection[Visit]) -> Measured | None:
        """The worst that was measured at the results of some ops, of either model."""
        if not self._by_visit:
            for one in self.tensors:
                for ref in (one.before, one.after):
                    if ref.visit:
                        self._by_visit.setdefault(ref.visit, []).append(one)
        found = [one for visit in visits for one in self._by_visit.get(visit, ())]
        return min(found, key=lambda one: (one.agrees, not one.is_broken, one.sqnr), default=None)
