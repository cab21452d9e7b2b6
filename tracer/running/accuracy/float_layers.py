"""Searches for the fewest layers to keep in float, by evaluating mixtures of the two models.

In a trial, each kept layer comes from before, and all others from after. A tensor stays unrounded
only if its producer and all its readers are kept, since quantisers follow that rule.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from functools import cache
from itertools import accumulate
from typing import TypeAlias

from tracer.compare.measured import FloatLayers, Measurement, ScoredOutput
from tracer.meanings.meaning import Array, Meaning
from tracer.running.accuracy.layers import PairedLayer, PairedLayers
from tracer.running.accuracy.outputs import OutputScorer
from tracer.running.accuracy.quantisers import exclusion
from tracer.running.accuracy.ranking import LayerRanking
from tracer.running.accuracy.sides import MeasuredModel
from tracer.running.pair import Sample
from tracer.steps.evaluator import Held
from tracer.steps.record import Ref

# A trial has few samples, and a quantiser rounds a little differently, so it needs a margin.
_MOST_LIMIT_RATIO = 0.5
# Work is counted in multiply-accumulates, of which NumPy does some 2e10 in a second.
_STEP_WORK, _ELEMENT_WORK = 1e6, 30
_TRIAL_WORK, _SEARCH_WORK, _MOST_TRIAL_WORK = 4e9, 4e10, 5e11
# A sample with one row of scores tells little: on three photos, a search soon finds a lucky list.
_FEWEST_SAMPLES, _FEWEST_ROWS = 3, 8
_FEWEST_RUNS, _MOST_TRIALS = 32, 40  # a run is one sample in one trial
_MOST_CONSTANT_BYTES = 128 << 20  # of decoded weights that are kept from trial to trial

_Values: TypeAlias = dict[Sample, dict[PairedLayer, dict[int, Array]]]  # as each side holds them


class FloatLayerSearch:
    """The search. `samples` have the sizes that `layers` was traced at, with the worst first."""

    def __init__(
        self,
        layers: PairedLayers,
        sides: tuple[MeasuredModel, MeasuredModel],
        samples: Sequence[Sample],
        tolerance: float | None,
        progress: Callable[[str], None],
    ) -> None:
        self._layers, self._sides, self._tolerance = layers, sides, tolerance
        self._progress, self._work = progress, _work(layers)
        self._samples, self._trials_left = samples, 0
        self._passed: Sequence[ScoredOutput] = ()
        self._constants: dict[tuple[PairedLayer, int], dict[Ref, Held]] = {}
        self._room = _MOST_CONSTANT_BYTES

    def fewest(self, ranking: LayerRanking, measured: Measurement) -> FloatLayers:
        errors, spreads = ranking.errors, cache(ranking.is_lost_in_storing)

        def with_readers(layers: Sequence[PairedLayer]) -> list[PairedLayer]:
            groups = [[layer, *layer.readers] if spreads(layer) else [layer] for layer in layers]
            return list(dict.fromkeys([layer for group in groups for layer in group]))

        rows = [one.classes.rows / measured.samples for one in measured.scored if one.classes]
        fewest = max(math.ceil(_FEWEST_ROWS / min(rows, default=math.inf)), _FEWEST_SAMPLES)
        self._samples = self._samples[: max(int(_TRIAL_WORK / self._work), fewest)]
        # An overflow needs no trial to show: a later norm may hide it on these very samples.
        needed = with_readers([layer for layer in errors if errors[layer].is_broken])
        if obstacle := self._obstacle(measured, has_overflow=bool(needed)):
            return obstacle
        runs = max(int(_SEARCH_WORK / self._work), _FEWEST_RUNS)
        self._trials_left = min(runs // max(len(self._samples), fewest), _MOST_TRIALS)
        ranked = [layer for layer in errors if layer not in needed]
        count = self._fewest_worst_layers(
            lambda count: self._restores([*needed, *with_readers(ranked[:count])]),
            0 if needed else _count_for_half_the_error([errors[layer].sqnr for layer in ranked]),
            len(ranked),
        )
        if count is None:
            return FloatLayers("no-list")
        extra = [layer for layer in with_readers(ranked[:count]) if layer not in needed]
        kept = {*needed, *self._pruned(extra, needed)}
        left = [layer for layer in self._layers.all if layer not in kept]
        if all(layer in errors and errors[layer].is_exact for layer in left):
            return FloatLayers("no-list")
        chosen = [layer for layer in self._layers.all if layer in kept]
        listed = exclusion(self._layers, chosen)
        ops = [layer.ops(0) for layer in chosen]
        return FloatLayers(
            "found", ops, len(self._layers.all), len(self._samples), self._passed, listed
        )

    def _obstacle(self, measured: Measurement, *, has_overflow: bool) -> FloatLayers | None:
        """Why no search is possible, if so. A trial with no layer kept must show the loss."""
        if self._work > _MOST_TRIAL_WORK:
            return FloatLayers("too-large")
        tried = {layer.twins.before for layer in self._layers.all if layer.is_output}
        if any(not one.agrees and one.before not in tried for one in measured.outputs):
            return FloatLayers("no-values")
        for samples in self._samples[:1], self._samples:
            if (untouched := self._trial((), samples)) is None:
                return FloatLayers("no-values")
            if has_overflow or any(one.limit_ratio > 1 for one in untouched):
                return None
        return FloatLayers("not-reproduced")

    def _fewest_worst_layers(
        self, restores: Callable[[int], bool], count: int, most: int
    ) -> int | None:
        """How many of the worst layers it takes: doubling from `count`, then halving the gap."""
        too_few = 0
        while not restores(count):
            if count >= most:
                return None
            too_few, count = count, min(count * 2 or 1, most)
        while count - too_few > 1 + count // 8 and self._trials_left > 0:
            middle = (count + too_few) // 2
            too_few, count = (too_few, middle) if restores(middle) else (middle, count)
        return count

    def _pruned(self, kept: list[PairedLayer], needed: list[PairedLayer]) -> list[PairedLayer]:
        """Tries to drop runs of layers from the list: long runs first, the least suspect first."""
        size = 2 * math.ceil(len(kept) / max(self._trials_left, 1))
        while size := size // 2:
            for start in reversed(range(0, len(kept), size)):
                rest = kept[:start] + kept[start + size :]
                if self._trials_left > 0 and (rest or needed) and self._restores(rest + needed):
                    kept = rest
        return kept

    def _restores(self, kept: Collection[PairedLayer]) -> bool:
        outputs = self._trial(set(kept), self._samples)
        if outputs is None or any(one.limit_ratio > _MOST_LIMIT_RATIO for one in outputs):
            return False
        self._passed = outputs
        return True

    def _trial(
        self, kept: Collection[PairedLayer], samples: Sequence[Sample]
    ) -> list[ScoredOutput] | None:
        """Scores the outputs with these layers in float. None if a layer cannot be evaluated."""
        self._progress(f"trying {len(kept)} of {len(self._layers.all)} layers in float")
        self._trials_left -= 1
        ends = [layer for layer in self._layers.all if layer.is_output]
        scorers = {one: OutputScorer(one.twins, self._sides, self._tolerance) for one in ends}
        outputs: list[ScoredOutput] = []
        for some in filter(None, (samples[:1], samples[1:])):
            if _is_hopeless(outputs, len(samples)):
                break
            if not self._run(kept, some, scorers):
                return None
            outputs = [one for scorer in scorers.values() if (one := scorer.scored())]
        return outputs if 0 < len(outputs) == len(scorers) else None

    def _run(
        self,
        kept: Collection[PairedLayer],
        samples: Sequence[Sample],
        scorers: dict[PairedLayer, OutputScorer],
    ) -> bool:
        values: _Values = {sample: {} for sample in samples}
        unread = {layer: set(layer.readers) for layer in self._layers.all}
        for layer in self._layers.all:
            self._evaluate(layer, kept, values)
            if layer.is_output and not self._score(scorers[layer], layer, values):
                return False
            for source in {*layer.sources[0], *layer.sources[1]}:
                unread[source].remove(layer)
                for own in () if unread[source] else values.values():
                    own.pop(source, None)
        return True

    def _evaluate(self, layer: PairedLayer, kept: Collection[PairedLayer], values: _Values) -> None:
        """Evaluates one layer on all samples in turn, so that its weights are decoded only once."""
        layers, side = self._layers, int(layer not in kept)
        readers = {int(one not in kept) for one in layer.readers}
        constants = self._constants.get((layer, side))
        for sample, own in values.items():
            given = {one.results[side]: own.get(one, {}).get(side) for one in layer.sources[side]}
            evaluator = layers.evaluator_from(side, given | (constants or {}), sample)
            held = evaluator.value(layer.results[side])
            own[layer] = layers.handed_on(layer, side, held, readers)
            if constants is None:
                constants = self._note_constants(layer, side, evaluator.values)

    def _note_constants(
        self, layer: PairedLayer, side: int, values: dict[Ref, Held]
    ) -> dict[Ref, Held]:
        data = self._layers.sides[side].graph.data
        read = {ref for step in layer.steps[side] for ref in step.operands if ref in values}
        constants = {ref: values[ref] for ref in read if ref not in data or ref.fact.is_concrete}
        size = sum(getattr(held, "nbytes", 0) for held in constants.values())
        if size <= self._room:
            self._constants[layer, side], self._room = constants, self._room - size
        return constants

    def _score(self, scorer: OutputScorer, layer: PairedLayer, values: _Values) -> bool:
        for sample, own in values.items():
            expected = self._sides[0].reals(layer.twins.before, sample.outputs[0])
            side = max(own[layer], default=None)
            got = None if side is None else self._layers.reals(layer, side, own[layer][side])
            if expected is None or got is None:
                return False
            scorer.add(expected, got, sample)
        return True


def _is_hopeless(first: Sequence[ScoredOutput], count: int) -> bool:
    """Whether one sample puts a mean over `count` past its limit, however good the others are."""
    return any(one.limit_ratios.get(mean, 0) > count for one in first for mean in ("kl", "cosine"))


def _count_for_half_the_error(sqnrs: Sequence[float]) -> int:
    """How many of the worst layers add half of all the error."""
    sums = list(accumulate(10 ** (-max(sqnr, 0) / 10) for sqnr in sqnrs))
    return bisect_left(sums, sums[-1] / 2) + 1 if sums else 0


def _work(layers: PairedLayers) -> float:
    """The estimated work of one trial on one sample."""
    work = _STEP_WORK
    for step in [step for layer in layers.all for step in layer.steps[1]]:
        facts = [ref.fact for ref in (step.results[0], *step.operands)]
        work += _STEP_WORK + _ELEMENT_WORK * (facts[0].size or 0)
        if type(step.meaning).macs is not Meaning.macs and all(one.size for one in facts):
            macs = step.meaning.macs(*facts)
            work += macs if isinstance(macs, int) else 0
    return work
