"""Ranks the layers by the error that each one adds itself.

Before's layer is evaluated on the inputs that after's layer really got. The distance from that to
after's result is the layer's own error, whatever went wrong in earlier layers.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from tracer.compare.measured import OwnError
from tracer.frameworks.runtimes.protocol import RunResult
from tracer.meanings.meaning import Array
from tracer.running.accuracy.causes import EXPLAINS, cause_of
from tracer.running.accuracy.kinds import channel_axis, concat_parts
from tracer.running.accuracy.layers import PairedLayer, PairedLayers
from tracer.running.accuracy.parts import least_sqnr
from tracer.running.accuracy.sides import TwinTensors, non_padding, zero_padding
from tracer.running.distance import NEGLIGIBLE, ErrorSums
from tracer.running.pair import Sample

_MOST_EXPLAINED = 10
_FLOAT32_NOISE = 1e-5  # as a share of the signal; float32 sums in another order differ so much
_HARMLESS = 50  # dB; what float16 leaves of a sum


class LayerRanking:
    """Collects each layer's own error over the samples."""

    def __init__(self, layers: PairedLayers) -> None:
        self._layers, (self._before, _) = layers, layers.sides
        self._all_sums: dict[PairedLayer, ErrorSums] = {}
        self._seen: dict[Sample, Mapping[PairedLayer, Array]] = {}  # before's values

    def add(
        self, sample: Sample, shown: Sequence[RunResult], errors: Mapping[TwinTensors, float]
    ) -> None:
        """Adds a sample. `errors` has the error of each pair, as a share of its signal."""
        layers = self._layers
        ours, theirs = (self._values(side, sample, shown[side]) for side in (0, 1))
        both = [layer for layer in layers.all if layer in ours and layer in theirs]
        equal = {layer for layer in both if errors.get(layer.twins, math.inf) <= _FLOAT32_NOISE}
        for layer in both:
            true, got = ours[layer], theirs[layer]
            if layer in equal and equal.issuperset(layer.sources[0]):
                expected: Array | None = true  # before's runtime has had the same inputs
            else:
                expected = layers.result(layer, 0, layers.evaluator(layer, 0, theirs, sample))
            if expected is None:
                continue
            with_error = got if expected is true else _with_own_error(true, got, expected)
            if layer.results[1].fact.dtype == "float16":  # an overflow ahead may hide its own
                with_error = np.where(
                    np.isfinite(true.astype(np.float16)), with_error, true * np.inf
                )
            sums = self._all_sums.setdefault(layer, self._sums(layer))
            sums.add(*zero_padding(true, with_error, non_padding(layer.shape, sample)))
        self._seen[sample] = ours

    def _values(self, side: int, sample: Sample, shown: RunResult) -> dict[PairedLayer, Array]:
        """Each layer's result in one model. One that the runtime does not show is evaluated."""
        layers, values = self._layers, dict[PairedLayer, Array]()
        for layer in layers.all:
            seen = shown.tensors.get(layers.sides[side].addresses[layer.results[side]])
            if seen is not None and seen.array is not None:
                found = layers.reals(layer, side, seen.array)
            else:
                found = layers.result(layer, side, layers.evaluator(layer, side, values, sample))
            if found is not None:
                values[layer] = found
        return values

    def _axis(self, layer: PairedLayer) -> int:
        return channel_axis(layer.results[0], self._before.roles, len(layer.shape))

    def _sums(self, layer: PairedLayer) -> ErrorSums:
        ref = layer.results[0]
        axes = [self._axis(layer), *(concat_parts(ref, self._before.graph) or ())[:1]]
        return ErrorSums(axes, holds_mask=ref in self._before.masks)

    def _sqnr(self, layer: PairedLayer, sums: ErrorSums) -> float:
        if sums.is_broken:
            return -math.inf
        if sums.max_error <= NEGLIGIBLE and sums.signal <= sums.noise:
            return math.inf
        concat = concat_parts(layer.results[0], self._before.graph)
        return least_sqnr(sums, concat, self._axis(layer))

    def is_lost_in_storing(self, layer: PairedLayer) -> bool:
        """Whether rounding its result is much of its error. Its readers must then be kept too."""
        sums = self._sums(layer)
        for values in self._seen.values():
            true = values.get(layer)
            if true is None or (stored := self._layers.rounded(layer, true)) is None:
                return True
            sums.add(true, stored)
        return self._sqnr(layer, sums) <= self.errors[layer].sqnr + EXPLAINS

    @cached_property
    def errors(self) -> dict[PairedLayer, OwnError]:
        """Each layer's own error, the worst first."""
        errors: dict[PairedLayer, OwnError] = {}
        for layer, sums in self._all_sums.items():
            sqnr = self._sqnr(layer, sums)
            errors[layer] = OwnError(layer.ops(0), layer.ops(1), layer.twins.before, sqnr)
        ranked = sorted(errors, key=lambda layer: errors[layer].sqnr)
        for at, layer in enumerate(ranked):
            error = errors[layer]
            error.is_broken = self._all_sums[layer].is_broken
            if at < _MOST_EXPLAINED and error.sqnr < _HARMLESS:
                error.cause = cause_of(self._layers, layer, self._seen, error)
        return {layer: errors[layer] for layer in ranked}


def _with_own_error(true: Array, got: Array, expected: Array) -> Array:
    """The true result, with only the layer's own error added.

    The error is measured against this. If earlier layers have wiped out the signal, any error
    would look large beside what is left of it.
    """
    offset = true - expected
    is_finite = np.isfinite(offset)
    return got + offset if is_finite.all() else np.where(is_finite, got + offset, true)
