"""Finds why a layer adds error, by comparing each rounding in it with the numbers it rounds."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tracer.compare.measured import (
    CoarseWeights,
    HalfOverflow,
    MeasuredCause,
    OwnError,
    RoundedTensor,
)
from tracer.compare.steps.constants import ConstantEvaluator
from tracer.compare.thresholds import MASKED_SCORE
from tracer.ir.arrays import finite_range
from tracer.meanings.indexing import Gather
from tracer.meanings.meaning import Array
from tracer.meanings.products import Einsum, MatMul
from tracer.meanings.quantization import DynamicQuantize, FakeQuantize, Quantize
from tracer.meanings.window import Conv, ConvTranspose
from tracer.running.accuracy.kinds import ConcatParts, channel_axis, computing_step, concat_parts
from tracer.running.accuracy.layers import PairedLayer, PairedLayers
from tracer.running.accuracy.parts import least_sqnr
from tracer.running.distance import ErrorSums
from tracer.running.pair import Sample
from tracer.running.scales import as_reals, range_of
from tracer.steps.evaluator import Evaluator
from tracer.steps.record import Ref, Step

EXPLAINS = 6  # dB; a rounding whose error is within this of the layer's is its cause
_MUCH_LARGER = 8  # what is so many times larger costs the rest three of its bits


class _Rounded(NamedTuple):
    """Numbers, and the evenly spaced levels that they are rounded to."""

    numbers: Array
    low: Array
    high: Array
    step: Array
    axis: int
    concat: ConcatParts | None
    is_result: bool
    holds_mask: bool

    def sqnr(self, *, clips: bool = True) -> float:
        numbers = self.numbers
        kept = np.clip(numbers, self.low, self.high) if clips else numbers
        sums = ErrorSums([self.axis, *(self.concat or ())[:1]], holds_mask=self.holds_mask)
        sums.add(numbers, np.rint((kept - self.low) / self.step) * self.step + self.low)
        return least_sqnr(sums, self.concat, self.axis)


def cause_of(
    layers: PairedLayers,
    layer: PairedLayer,
    seen: Mapping[Sample, Mapping[PairedLayer, Array]],
    error: OwnError,
) -> MeasuredCause | None:
    """The likely cause of a layer's error. `seen` has before's values on the measured samples."""
    roundings: dict[Ref, list[_Rounded]] = {}
    for sample, values in seen.items():
        expected, got = (layers.evaluator(layer, side, values, sample) for side in (0, 1))
        if error.is_broken and (overflow := _overflow(layer, expected)):
            return overflow
        for ref, one in *_fed(layers, layer, expected), *_roundings(layers, layer, expected, got):
            roundings.setdefault(ref, []).append(one)
    found = map(_stacked, roundings.values())
    worst = min(found, key=_Rounded.sqnr, default=None)
    weights = _coarse_weights(layers, layer)
    if worst and (worst.sqnr() < error.sqnr + EXPLAINS or not (weights or worst.is_result)):
        return _fault_of(worst)
    return weights


def _stacked(samples: Sequence[_Rounded]) -> _Rounded:
    """Stacks samples along a new first axis. One row alone cannot show an outlier channel."""
    first = samples[0]
    alike = [one[:4] for one in samples if one.numbers.shape == first.numbers.shape]
    numbers, low, high, step = (
        np.stack([np.array(one, ndmin=first.numbers.ndim) for one in arrays])
        for arrays in zip(*alike)
    )
    concat = first.concat and ConcatParts(first.concat.axis + 1, first.concat.edges)
    axis = first.axis + 1
    return _Rounded(numbers, low, high, step, axis, concat, first.is_result, first.holds_mask)


def _overflow(layer: PairedLayer, expected: Evaluator) -> MeasuredCause | None:
    types = {ref.fact.dtype for step in layer.steps[1] for ref in step.results}
    for step in layer.steps[0] if "float16" in types else ():
        held = expected.value(step.results[0])
        if isinstance(held, np.ndarray) and held.dtype.kind == "f":
            peak = float(np.abs(held).max(initial=0, where=np.isfinite(held)))
            if peak > finite_range("float16")[1]:
                return HalfOverflow(peak)
    return None


def _fed(
    layers: PairedLayers, layer: PairedLayer, expected: Evaluator
) -> Iterator[tuple[Ref, _Rounded]]:
    """The rounding of a quantised input, which happens before the model and so has no step."""
    before, after = layers.sides
    ours, theirs = (
        [ref for ref in side.trace.main.inputs if any(ref in step.operands for step in steps)]
        for side, steps in zip(layers.sides, layer.steps)
    )
    span = range_of(theirs[0], after.graph) if len(ours) == len(theirs) == 1 else None
    if span and np.ndim(held := expected.value(ours[0])) and held.size:
        (low, high), (least, most) = np.array(span), finite_range(theirs[0].fact.dtype)
        numbers, step = as_reals(held, before.scale(ours[0])), (high - low) / (most - least)
        axis = channel_axis(ours[0], before.roles, numbers.ndim)
        yield theirs[0], _Rounded(numbers, low, high, step, axis, None, False, False)


def _roundings(
    layers: PairedLayers, layer: PairedLayer, expected: Evaluator, got: Evaluator
) -> Iterator[tuple[Ref, _Rounded]]:
    before, after = layers.sides
    last = computing_step(layer.results[1], after.graph)
    for step in layer.steps[1]:
        if not isinstance(step.meaning, Quantize | FakeQuantize | DynamicQuantize):
            continue
        levels, ref, side = _levels(step, got), step.operands[0], after
        numbers = got.value(ref)
        is_result = computing_step(ref, after.graph) is last and last in layer.steps[1]
        if levels and is_result and levels[2].size == 1:
            # The range may do a ReLU's work, and before's result has had that done.
            numbers, ref, side = layers.result(layer, 0, expected), layer.results[0], before
        if levels and isinstance(numbers, np.ndarray) and numbers.ndim and numbers.size:
            numbers = np.where(np.isfinite(numbers), numbers, 0)
            axis = channel_axis(ref, side.roles, numbers.ndim)
            concat = concat_parts(ref, side.graph)
            rounded = _Rounded(numbers, *levels, axis, concat, is_result, ref in side.masks)
            yield step.results[0], rounded


def _levels(step: Step, got: Evaluator) -> tuple[Array, Array, Array] | None:
    """A quantiser's lowest level, its highest level, and the distance between two levels."""
    meaning, operands = step.meaning, [*map(got.value, step.operands)]
    if any(one is None for one in operands):
        return None
    if isinstance(meaning, FakeQuantize):
        low, high = operands[1:3]
        return low, high, np.maximum((high - low) / (meaning.levels - 1), 1e-30)
    dtype = step.results[0].fact.dtype or ""
    if isinstance(meaning, Quantize) and "int" in dtype and (meaning.coding or operands[1:]):
        scale, zero = meaning.factors(*operands)
    elif isinstance(meaning, DynamicQuantize):
        scale, zero = map(got.value, step.results[1:])
    else:
        return None
    low, high = ((end - np.float32(zero)) * scale for end in finite_range(dtype))
    return np.asarray(low), np.asarray(high), np.asarray(np.maximum(scale, 1e-30))


def _fault_of(rounded: _Rounded) -> MeasuredCause:
    numbers, axis, concat = rounded.numbers, rounded.axis, rounded.concat
    sizes, step = np.abs(numbers), float(rounded.step.max())
    low, high = float(rounded.low.min()), float(rounded.high.max())
    least, most = float(numbers.min()), float(numbers.max())
    found = RoundedTensor("rounding", rounded.is_result, low, high, step, least, most)
    if rounded.holds_mask and low < MASKED_SCORE:
        return found._replace(kind="mask")
    if rounded.sqnr(clips=False) > rounded.sqnr() + 3:
        beyond = (numbers < rounded.low - step) | (numbers > rounded.high + step)
        return found._replace(kind="clipping", clipped=float(beyond.mean()))
    if concat and concat.edges[-1] == numbers.shape[concat.axis]:
        each = _peaks(sizes, concat.axis)
        peaks = [float(each[a:b].max()) for a, b in pairwise(concat.edges) if a < b]
        if max(peaks) > _MUCH_LARGER * min(peaks):
            return found._replace(kind="shared-scale", large=max(peaks), small=min(peaks))
    if max(-low, high) > _MUCH_LARGER * sizes.max():
        return found._replace(kind="wide-range")
    each = _peaks(sizes, axis)
    usual = float(np.median(each[each > 0])) if each.any() else math.inf
    if each.max() > _MUCH_LARGER * usual:
        large = each > max(_MUCH_LARGER * usual, each.max() / _MUCH_LARGER)
        channels = sorted(np.flatnonzero(large).tolist(), key=lambda at: -each[at])
        found = found._replace(large=float(each.max()), small=float(each[~large].max()))
        return found._replace(kind="outlier-channel", channels=channels)
    return found


def _peaks(sizes: Array, axis: int) -> Array:
    peaks: Array = np.moveaxis(sizes, axis, 0).reshape(sizes.shape[axis], -1).max(1)
    return peaks


def _coarse_weights(layers: PairedLayers, layer: PairedLayer) -> MeasuredCause | None:
    graph = layers.sides[1].graph
    weights: list[Ref] = [
        ref
        for step in layer.steps[1]
        if isinstance(step.meaning, MatMul | Einsum | Conv | ConvTranspose | Gather)
        for ref in step.operands[:2]
        if ref not in graph.data
    ]
    for ref in sorted(weights, key=lambda ref: -(ref.fact.size or 0))[:1]:
        known = ConstantEvaluator(graph.step_of)[ref]
        if known.storage and known.storage.bits <= 8:
            is_shared = known.error is not None and np.ptp(known.error) == 0
            return CoarseWeights(known.storage.bits, bool(is_shared))
    return None
