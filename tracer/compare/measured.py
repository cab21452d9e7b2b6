"""What running both models on the same inputs showed. `tracer.running` fills it in."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from math import log10
from typing import Literal, NamedTuple, TypeAlias

from msgspec import Struct, field

from tracer.compare.record import Status
from tracer.compare.thresholds import SLIGHT_FACTOR, TOLERANCE
from tracer.steps.record import Ref, Visit


def is_quantised(precision: str) -> bool:
    return precision.startswith("int")


class Measured(Struct, eq=False):
    """The error between two matching tensors. The figures are NaN if their sizes differ."""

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
    is_negligible: bool = False  # it agrees only because both are nearly 0


class AxisPart(NamedTuple):
    """Some indices along one axis of before's tensor."""

    axis: int
    indices: Sequence[int]
    sqnr: float
    peak: float  # the greatest magnitude in it
    max_error: float


class Classes(Struct):
    """Sums over rows of scores. A row is a sample's, a token's or a pixel's."""

    rows: int = 0
    agreeing: int = 0  # on the top class
    flips: int = 0  # where it changed although it had a clear lead
    unsure: int = 0  # where before's top class has less than half of the probability
    divergence: float | None = None  # None for labels, which come without their scores

    def add(self, rows: int, changed: int, flips: int) -> None:
        self.rows += rows
        self.agreeing += rows - changed
        self.flips += flips

    @property
    def kl(self) -> float | None:
        return None if self.divergence is None else self.divergence / self.rows


class ScoredOutput(Struct, eq=False):
    """The figures of one output over all samples."""

    whole: Measured  # it agrees if no limit ratio is over 1
    kind: str  # "logits", "probabilities", "labels", "embedding", "cache" or "values"
    classes: Classes | None = None
    row_cosine: float | None = None  # the mean, for an embedding
    part: AxisPart | None = None  # the worst
    is_blurred: bool = False  # its error is small beside its size, but not beside its variation
    is_inconclusive: bool = False  # it is past a limit, on samples that before is unsure of
    # How much of its limit each figure takes: "whole", "top-1", "kl", "cosine" and "part".
    limit_ratios: dict[str, float] = field(default_factory=dict)

    @property
    def limit_ratio(self) -> float:
        return max(self.limit_ratios.values(), default=0)


class HalfOverflow(NamedTuple):
    peak: float  # what the layer reaches, beyond float16's range
    kind: Literal["overflow"] = "overflow"


class CoarseWeights(NamedTuple):
    bits: int
    has_one_scale: bool  # for all channels
    kind: Literal["coarse-weights"] = "coarse-weights"


class RoundedTensor(NamedTuple):
    """A layer's input or result, which is quantised to the range from `low` to `high`."""

    kind: Literal["mask", "clipping", "shared-scale", "wide-range", "outlier-channel", "rounding"]
    is_result: bool
    low: float
    high: float
    step: float
    least: float  # of its own numbers
    most: float
    clipped: float = 0  # the share of its numbers that lie outside the range
    large: float = 0  # the peak of the part, or of the channels, that dwarf the rest
    small: float = 0  # the peak of the rest
    channels: Sequence[int] = ()


MeasuredCause: TypeAlias = HalfOverflow | CoarseWeights | RoundedTensor  # see docs/accuracy.md


class OwnError(Struct, eq=False):
    """What one layer adds to the error, on the inputs that it really got."""

    before: Sequence[Visit]
    after: Sequence[Visit]
    result: Ref  # before's, in the comparison's trace
    sqnr: float
    is_broken: bool = False  # it makes a NaN or an Inf
    cause: MeasuredCause | None = None

    @property
    def is_exact(self) -> bool:
        """Whether the error is as small as that of summing float32 in another order."""
        return self.sqnr > -20 * log10(TOLERANCE)


class Exclusion(NamedTuple):
    """The option, and the op names, with which a quantiser leaves some layers in float."""

    quantiser: str
    option: str
    names: Sequence[str]


class FloatLayers(NamedTuple):
    """The outcome of the search for layers to keep in float. The other fields are for "found"."""

    outcome: Literal["found", "other-fault", "no-list", "not-reproduced", "no-values", "too-large"]
    layers: Sequence[Sequence[Visit]] = ()  # before's ops
    among: int = 0  # layers
    samples: int = 0  # on which it was tried
    outputs: Sequence[ScoredOutput] = ()  # in that trial
    exclusion: Exclusion | None = None


class NonFinite(Struct, frozen=True):
    """The first tensor of a model that has NaN or Inf."""

    side: str  # "before" or "after"
    ref: Ref
    what: str  # "NaN" or "Inf"
    count: int
    twin_peak: float | None = None  # the greatest magnitude in its twin, if that is finite


class RuntimeFailure(Struct, frozen=True):
    """A runtime that gave no result."""

    side: str
    runtime: str
    kind: str  # "refused", "crashed" or "timeout"
    message: str


class Measurement(Struct, eq=False):
    """All that `diff --run` measured."""

    runtimes: tuple[str, str]
    inputs: Mapping[str, tuple[int, ...]]  # before's
    seed: int | None  # None if all inputs were the user's
    source: str | None = None  # how the user's data was read
    is_made_up: bool = False  # no input was the user's
    samples: int = 0
    inspected: int = 0  # the samples on which the tensors and the layers were measured
    tensors: Sequence[Measured] = ()  # in running order
    scored: Sequence[ScoredOutput] = ()  # from runs with nothing exposed
    layers: Sequence[OwnError] = ()  # the worst first
    float_layers: FloatLayers | None = None
    is_decisive: bool = False  # real data has answered all that the graphs left undecided
    unmeasured: int = 0  # outputs that are random, or that a runtime does not give as an array
    non_finite: Sequence[NonFinite] = ()  # the first on each side
    failures: Sequence[RuntimeFailure] = ()
    # On each side, the ops between the tensors that agree and the first that does not.
    suspects: tuple[Sequence[Visit], Sequence[Visit]] = ((), ())
    _by_visit: dict[Visit, list[Measured]] = field(default_factory=dict)
    _layer_of: dict[Visit | None, OwnError] = field(default_factory=dict)

    @property
    def outputs(self) -> list[Measured]:
        return [one.whole for one in self.scored]

    @property
    def first(self) -> Measured | None:
        """The first tensor that does not agree."""
        return next((one for one in (*self.tensors, *self.outputs) if not one.agrees), None)

    @property
    def is_quantised(self) -> bool:
        return any(is_quantised(one.precision) for one in self.outputs)

    @property
    def is_noise(self) -> bool:
        """Whether a quantised model ran on made-up input, which says nothing of its accuracy."""
        return self.is_made_up and self.is_quantised

    @property
    def verdict(self) -> Status:
        """The verdict of the measurement alone."""
        if self._differs():
            return "different"
        return "undecided" if self.is_noise or self._leaves_doubt() else "same"

    def _differs(self) -> bool:
        apart = [one.whole for one in self.scored if not (one.whole.agrees or one.is_inconclusive)]
        apart += [one for one in self.tensors if one.is_broken]
        return any(not (self.is_made_up and is_quantised(one.precision)) for one in apart)

    def _leaves_doubt(self) -> bool:
        """Whether something was not measured, or a tensor inside does not agree.

        Two such tensors do not count: a quantised one, which may be far off at no cost to the
        outputs, and one that is off only by the slight factor that the diff allows a batch norm.
        """
        slight = -20 * log10(SLIGHT_FACTOR)
        inner = [
            one
            for one in self.tensors
            if one.is_broken or not (is_quantised(one.precision) or one.sqnr > slight)
        ]
        is_apart = any(not one.agrees for one in (*inner, *self.outputs))
        return is_apart or self.is_blurred or bool(self.failures) or self.unmeasured > 0

    @property
    def is_blurred(self) -> bool:
        """Whether an output's error hides how it varies. The samples may also be too alike."""
        return any(one.is_blurred for one in self.scored)

    @property
    def is_inconclusive(self) -> bool:
        """Whether an output is past a limit that a sound copy may also pass on these samples."""
        return any(one.is_inconclusive for one in self.scored)

    def joined(self, static: Status) -> Status:
        """Combines this verdict with that of the graphs.

        Samples that agree cancel no difference.
        """
        if static == "different" or self._differs():
            return "different"
        is_open = static == "undecided" and not self.is_decisive
        return "undecided" if is_open or self._leaves_doubt() else "same"

    def own_error(self, visits: Collection[Visit]) -> OwnError | None:
        """The worst of the layers that end in some ops of before."""
        if not self._layer_of:
            self._layer_of = {one.result.visit: one for one in reversed(self.layers)}
        found = [self._layer_of[visit] for visit in visits if visit in self._layer_of]
        return min(found, key=lambda one: one.sqnr, default=None)

    def of(self, visits: Collection[Visit]) -> Measured | None:
        """The worst that was measured at the results of some ops, of either model."""
        if not self._by_visit:
            for one in self.tensors:
                for ref in (one.before, one.after):
                    if ref.visit:
                        self._by_visit.setdefault(ref.visit, []).append(one)
        found = [one for visit in visits for one in self._by_visit.get(visit, ())]
        return min(found, key=lambda one: (one.agrees, not one.is_broken, one.sqnr), default=None)
