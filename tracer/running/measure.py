"""Runs both models of a comparison on the same samples, and measures the error between them.

The outputs are scored on every sample. Fetching the tensors inside costs several plain runs,
so that is done only for the worst sample, and for a few more in a small model.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np

from tracer.compare.measured import (
    FloatLayers,
    Measurement,
    NonFinite,
    RuntimeFailure,
    is_quantised,
)
from tracer.compare.record import Comparison, Region
from tracer.engine.naming import value_name
from tracer.frameworks.runtimes.protocol import RunResult
from tracer.ir.errors import InputError
from tracer.meanings.meaning import Array
from tracer.running.accuracy.float_layers import FloatLayerSearch
from tracer.running.accuracy.layers import PairedLayers, sizes_of
from tracer.running.accuracy.outputs import OutputScorer
from tracer.running.accuracy.ranking import LayerRanking
from tracer.running.accuracy.sides import (
    MeasuredModel,
    TwinTensors,
    all_twins,
    non_padding,
    output_twins,
    zero_padding,
)
from tracer.running.data.reading import SampleStream
from tracer.running.distance import ErrorSums
from tracer.running.pair import RunningPair, Sample
from tracer.running.process import RunSettings
from tracer.running.scales import TOLERANCES
from tracer.steps.record import Ref, Visit

_NAMES = ("before", "after")
_DECIDED_BY_DATA = {"range", "rounding"}  # reasons why a quantised model is undecided
_PRECISION_FAULTS = {"range", "overflow", "underflow", "cast"}  # kinds of difference
_MOST_INSPECTED, _ENOUGH_ELEMENTS = 8, 1 << 19
# At a decoder's later steps the two caches differ already, and no layer is to blame. So such a
# step is inspected only if it is this many times worse than the prefills.
_LATER_STEP = 10


def measure(
    comparison: Comparison,
    data: SampleStream,
    settings: RunSettings,
    tolerance: float | None,
    progress: Callable[[str], None] | None = None,
) -> Measurement:
    with RunningPair(comparison, data, settings, progress) as pair, np.errstate(all="ignore"):
        return _Measurer(comparison, pair, tolerance, progress).measured(settings.seed)


class _Measurer:
    def __init__(
        self,
        comparison: Comparison,
        pair: RunningPair,
        tolerance: float | None,
        progress: Callable[[str], None] | None,
    ) -> None:
        self._comparison, self._pair, self._tolerance = comparison, pair, tolerance
        self._progress = progress or (lambda _: None)
        self._sides = MeasuredModel(comparison.before), MeasuredModel(comparison.after)
        self._ends, self._twins = output_twins(comparison), all_twins(comparison, self._sides)
        self._result = Measurement(pair.runtimes, {}, None)

    def measured(self, seed: int) -> Measurement:
        pair, result, (before, after) = self._pair, self._result, self._sides
        worst = self._score_outputs()
        feeds = next(iter(pair.first), worst).feeds[0]
        inputs = [ref.native for ref in before.trace.main.inputs if ref.native.id in feeds]
        result.inputs = {value_name(value): feeds[value.id].shape for value in inputs}
        result.runtimes, result.seed = pair.runtimes, seed if pair.uses_seed else None
        result.source = pair.source
        if result.failures:
            return result
        alike = [one for one in pair.first if one is not worst and sizes_of(one) == sizes_of(worst)]
        samples = [worst, *alike]
        self._progress("comparing the tensors inside")
        layers = PairedLayers(self._sides, self._twins, self._ends, worst)
        ranking = LayerRanking(layers)
        self._inspect(samples, ranking)
        result.layers = list(ranking.errors.values())
        if first := result.first:
            agreeing = {
                ref for one in result.tensors if one.agrees for ref in (one.before, one.after)
            }
            since = (
                _ops_since_agreement(first.before, before, agreeing),
                _ops_since_agreement(first.after, after, agreeing),
            )
            result.suspects = _in_first_suspect_region(*since, self._comparison)
        doubts = {why.kind for one in self._comparison.having("undecided") for why in one.reasons}
        is_accurate = result.is_quantised and result.verdict == "same"
        result.is_decisive = is_accurate and bool(doubts) and doubts <= _DECIDED_BY_DATA
        faulty = self._faulty_regions()
        nodes = {op.node for region in faulty for op in (*region.before, *region.after)}
        for one in result.layers:
            if any(op.node in nodes for op in (*one.before, *one.after)):
                one.cause = None
        is_narrowed = any(one.after in after.precisions for one in self._ends)
        has_loss = result.verdict == "different" or result.is_inconclusive
        if has_loss and is_narrowed and len(layers.all) > 1:
            search = FloatLayerSearch(layers, self._sides, samples, self._tolerance, self._progress)
            result.float_layers = (
                FloatLayers("other-fault") if faulty else search.fewest(ranking, result)
            )
        return result

    def _faulty_regions(self) -> list[Region]:
        """The regions that differ at any precision, which no change to the quantisation can fix."""
        different = self._comparison.having("different")
        return [
            one for one in different if any(r.kind not in _PRECISION_FAULTS for r in one.reasons)
        ]

    def _score_outputs(self) -> Sample:
        """Scores the outputs on all samples, and returns the sample with the largest error."""
        result, sides = self._result, self._sides
        scorers = [OutputScorer(one, sides, self._tolerance) for one in self._ends]
        worst, most = None, -math.inf
        for sample in self._pair.samples():
            self._note_failures(sample.outputs)
            self._check_numbers(sample)
            errors = [
                scorer.add(*shown, sample)
                for scorer in scorers
                if (shown := scorer.twins.shown(sides, sample.outputs))
            ]
            error = sum(errors) / (_LATER_STEP if sample.step else 1)
            if worst is None or error > most:
                worst, most = sample, error
            result.is_made_up = sample.is_made_up
            result.samples += 0 if sample.step or result.failures else sample.count
        result.scored = [one for scorer in scorers if (one := scorer.scored())]
        result.unmeasured = len([one for one in self._ends if one.before.step]) - len(result.scored)
        assert worst is not None
        return worst

    def _check_numbers(self, sample: Sample) -> None:
        """Refuses data with NaN for a quantised model, which cannot hold it and is not at fault."""
        if sample.is_made_up or not any(is_quantised(e.precision(self._sides)) for e in self._ends):
            return
        for ref in self._sides[0].trace.main.inputs:
            if _has_nan(sample.feeds[0].get(ref.native.id)) and any(
                _has_nan(one.array) for one in sample.outputs[0].tensors.values()
            ):
                cause = (
                    f"has NaN for {value_name(ref.native)}, which reaches the first model's outputs"
                )
                raise InputError(f"{sample.name} {cause}")

    def _note_failures(self, outcomes: Sequence[RunResult]) -> None:
        self._result.failures = [
            RuntimeFailure(name, runtime, outcome.failure.kind, outcome.failure.message)
            for name, runtime, outcome in zip(_NAMES, self._pair.runtimes, outcomes)
            if outcome.failure
        ]

    def _inspect(self, samples: Sequence[Sample], ranking: LayerRanking) -> None:
        """Fetches the tensors inside both models for a few samples, and measures each pair."""
        result, sides = self._result, self._sides
        matched = {ref for one in self._twins for ref in (one.before, one.after)}
        wanted = [[key for ref, key in side.addresses.items() if ref in matched] for side in sides]
        all_sums: dict[TwinTensors, ErrorSums] = {}
        elements = 0
        for sample in samples[:_MOST_INSPECTED]:
            shown = self._inner(sample, wanted)
            if result.failures:
                break
            errors: dict[TwinTensors, float] = {}
            for twins in self._twins:
                if arrays := twins.shown(sides, shown):
                    sums = ErrorSums(holds_mask=twins.before in sides[0].masks)
                    flags = non_padding(arrays[0].shape, sample)
                    sums = all_sums.setdefault(twins, sums)
                    errors[twins] = sums.add(*zero_padding(*arrays, flags))
                    elements += arrays[0].size
            ranking.add(sample, shown, errors)
            result.inspected += sample.count
            if any(sums.is_broken for sums in all_sums.values()):
                # Now every float is exposed, matched or not, since any may be the first NaN.
                floats = [
                    [key for ref, key in side.addresses.items() if ref in matched or _is_float(ref)]
                    for side in sides
                ]
                shown = shown if floats == wanted else self._inner(sample, floats)
                result.non_finite = list(self._first_non_finite(sample, shown))
                break
            if elements > _ENOUGH_ELEMENTS:
                break
        result.tensors = []
        for twins, sums in all_sums.items():
            precision = twins.precision(sides)
            limit = TOLERANCES[precision] if self._tolerance is None else self._tolerance
            result.tensors.append(sums.measured(twins.before, twins.after, precision, limit))

    def _inner(
        self, sample: Sample, wanted: Sequence[Sequence[str]]
    ) -> tuple[RunResult, RunResult]:
        shown = self._pair.inner(0, sample, wanted[0]), self._pair.inner(1, sample, wanted[1])
        self._note_failures(shown)
        return shown

    def _first_non_finite(self, sample: Sample, shown: Sequence[RunResult]) -> Iterator[NonFinite]:
        """The first NaN or Inf in each model, except an Inf in a mask or in both models."""
        for at, (side, other) in enumerate((self._sides, self._sides[::-1])):
            twins: Mapping[Ref, Ref] = {
                (one.before, one.after)[at]: (one.after, one.before)[at] for one in self._twins
            }
            for ref in side.addresses:
                array = side.reals(ref, shown[at])
                if array is None or array.dtype.kind not in "fc" or np.isfinite(array).all():
                    continue
                twin = other.reals(twins[ref], shown[1 - at]) if ref in twins else None
                if twin is not None and np.isinf(twin).sum() == (~np.isfinite(array)).sum():
                    continue
                array, _ = zero_padding(array, array, non_padding(array.shape, sample))
                infinite = array == np.inf if ref in side.masks else np.isinf(array)
                nans, infinities = int(np.isnan(array).sum()), int(infinite.sum())
                if nans or infinities:
                    peak = float(np.abs(twin).max()) if twin is not None and twin.size else math.nan
                    what, known = "NaN" if nans else "Inf", peak if peak < math.inf else None
                    yield NonFinite(_NAMES[at], ref, what, nans or infinities, known)
                    break


def _has_nan(array: Array | None) -> bool:
    return array is not None and array.dtype.kind == "f" and bool(np.isnan(array).any())


def _is_float(ref: Ref) -> bool:
    return bool(ref.origin) and "float" in (ref.fact.dtype or "")


def _in_first_suspect_region(
    before: list[Visit], after: list[Visit], comparison: Comparison
) -> tuple[Sequence[Visit], Sequence[Visit]]:
    """Of the suspect ops, those in the first region that is different or undecided."""
    for region in (*comparison.having("different"), *comparison.having("undecided")):
        members = {*region.before, *region.after}
        ours, theirs = ([one for one in side if one in members] for side in (before, after))
        if ours or theirs:
            return ours or before, theirs or after
    return before, after


def _ops_since_agreement(last: Ref, side: MeasuredModel, agreeing: Collection[Ref]) -> list[Visit]:
    """The ops between the last tensors that agree and the tensor `last`."""
    found: set[Visit] = set()
    pending = [last]
    while pending:
        visit: Visit | None = pending.pop().visit
        if visit and visit.inputs and visit not in found:
            found.add(visit)
            pending += [ref for ref in visit.inputs if ref and ref.origin and ref not in agreeing]
    return [visit for visit in side.trace.visits() if visit in found]
