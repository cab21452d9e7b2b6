"""Scores one output over all samples, by the usual figures for its kind: top-1, KL or cosine."""

from __future__ import annotations

import math

import numpy as np

from tracer.compare.measured import AxisPart, Classes, ScoredOutput, is_quantised
from tracer.compare.thresholds import (
    CHANNEL_SLACK,
    CLEAR_LEAD,
    LEAST_COSINE,
    LEAST_LOGIT_SPREAD,
    MASKED_SCORE,
    MOST_FLIPS,
    MOST_KL,
    MOST_KL_IF_UNSURE,
    MOST_LOGIT_SPREAD,
    MOST_UNSURE,
    QUANTISED_ERROR,
    SLIGHT_SCORE,
)
from tracer.meanings.meaning import Array
from tracer.running.accuracy.kinds import (
    OutputKind,
    computing_step,
    concat_parts,
    function_of,
    kind_of,
)
from tracer.running.accuracy.parts import is_blurred, parts, worst_channel
from tracer.running.accuracy.sides import MeasuredModel, TwinTensors, non_padding, zero_padding
from tracer.running.distance import NEGLIGIBLE, ErrorSums, are_comparable
from tracer.running.pair import Sample
from tracer.running.scales import TOLERANCES

# An int8 softmax gives 0 for less than half its step of 1/256. That must not make KL infinite.
_LEAST_PROBABILITY = 1 / 512
_BY_CLASS_ALONE = ("probabilities", "labels")


class OutputScorer:
    """Collects the figures of one output. A user's `tolerance` replaces all the usual limits."""

    def __init__(
        self,
        twins: TwinTensors,
        sides: tuple[MeasuredModel, MeasuredModel],
        tolerance: float | None,
    ) -> None:
        self.twins, self._side, self._tolerance = twins, sides[0], tolerance
        self._precision = twins.precision(sides)
        self._concat = concat_parts(twins.before, self._side.graph)
        self.kind: OutputKind | None = None  # known from the first sample on
        self._sums, self._classes = ErrorSums(), Classes()
        self._is_made_up = False
        self._is_classifier = True  # it has one row for a sample, and not one for a token or pixel
        self._rows, self._cosines, self._spreads = 0, 0.0, 0.0

    def add(self, first: Array, second: Array, sample: Sample) -> float:
        """Adds a sample, and returns a figure that is larger for a worse one."""
        if self.kind is None:
            self.kind = kind_of(self.twins.before, self._side.graph, self._side.roles, first)
            axes = [self.kind.axis, *(self._concat or ())[:1]]
            self._sums = ErrorSums(() if self.kind.name == "cache" else axes)
        (name, axis), self._is_made_up = self.kind, sample.is_made_up
        flags = non_padding(first.shape, sample, None if name == "values" else axis)
        second = second.reshape(first.shape) if are_comparable(first, second) else second
        share = self._sums.add(*zero_padding(first, second, flags))
        if name == "labels" and share < math.inf:
            counts = np.broadcast_to(True if flags is None else flags, first.shape)
            others = int(np.count_nonzero(counts & (first != second)))
            self._classes.add(int(counts.sum()), others, others)
            return float(others)
        if name in ("values", "cache") or share == math.inf or axis >= first.ndim:
            return share
        ours, theirs = (_rows(array, axis, flags) for array in (first, second))
        if not ours.size:
            return share
        self._rows += len(ours)
        self._is_classifier &= len(ours) <= sample.count and not sample.step
        if name == "embedding":
            self._cosines += float(_cosines(ours, theirs).sum())
            return share
        return self._add_scores(ours, theirs, name == "probabilities")

    def _add_scores(self, ours: Array, theirs: Array, are_probabilities: bool) -> float:
        rows, picked = np.arange(len(ours)), theirs.argmax(1)
        if are_probabilities:
            weights, least = ours, min(_LEAST_PROBABILITY, 1 / ours.shape[1] / 8)
            theirs = np.where(theirs > 0, theirs, np.minimum(ours, _LEAST_PROBABILITY))
            theirs = np.log(np.maximum(theirs / (theirs.sum(1, keepdims=True) + 1e-30), least))
            ours = np.log(np.maximum(ours, least))
        else:
            ours, theirs = _log_softmax(ours), _log_softmax(theirs)
            weights = np.exp(ours)
        # Classes that are masked out are no part of the spread.
        spreads = ours.std(1, where=ours > MASKED_SCORE)
        leads = ours.max(1) - ours[rows, picked]
        divergence = max(float(np.einsum("ij,ij->", weights, ours - theirs)), 0)
        # Among coordinates, a lead of half a unit is a near tie.
        units = np.where(spreads > MOST_LOGIT_SPREAD, spreads, np.minimum(spreads, 2))
        flips = int((leads > CLEAR_LEAD * units).sum())
        self._classes.add(len(ours), int((leads > 0).sum()), flips)
        self._classes.unsure += int((weights.max(1) < 0.5).sum())
        self._classes.divergence = (self._classes.divergence or 0) + divergence
        self._spreads += float(spreads.sum())
        return divergence / len(ours)

    def scored(self) -> ScoredOutput | None:
        """The output's figures and whether they pass.

        None if no sample had the output, or if rounding changed a size that depends on data.
        """
        is_coarse = is_quantised(self._precision)
        may_vary = is_coarse and self.twins.before.fact.size is None
        if self.kind is None or (may_vary and not self._sums.fits):
            return None
        (name, axis), sums, rows = self.kind, self._sums, self._rows or 1
        # A dense layer may as well give coordinates or features, which no softmax ever reads.
        are_scores = name == "probabilities" or (
            name == "logits" and LEAST_LOGIT_SPREAD <= self._spreads / rows <= MOST_LOGIT_SPREAD
        )
        by_use = self._tolerance is None and not (is_coarse and self._is_made_up)
        share = TOLERANCES[self._precision] if self._tolerance is None else self._tolerance
        if by_use and is_coarse and not are_scores and name in ("values", "logits"):
            share = min(share, QUANTISED_ERROR)
        elif by_use and is_coarse and name == "embedding":  # the error that this cosine allows
            share = max(share, math.sqrt(2 * (1 - LEAST_COSINE)))
        whole = sums.measured(self.twins.before, self.twins.after, self._precision, share)
        result = ScoredOutput(whole, name)
        # Each ratio is an error's power over the most that is allowed.
        limit_ratios = result.limit_ratios
        if whole.is_broken or not sums.fits:
            limit_ratios["whole"] = math.inf
        elif not (whole.is_negligible or (by_use and is_coarse and name in _BY_CLASS_ALONE)):
            limit_ratios["whole"] = _limit_ratio(whole.sqnr, share)
        if self._classes.rows:
            result.classes = classes = self._classes
            if by_use:
                limit_ratios["top-1"] = classes.flips / max(MOST_FLIPS * classes.rows, 1)
            if by_use and are_scores:
                limit_ratios["kl"] = (classes.kl or 0) / MOST_KL
        elif self._rows:
            result.row_cosine = self._cosines / rows
            if by_use and not whole.is_negligible:
                limit_ratios["cosine"] = (1 - result.row_cosine) / (1 - LEAST_COSINE)
        if sums.fits and name in ("values", "logits", "embedding"):
            self._score_parts(result, axis, share, is_coarse)
        whole.agrees = result.limit_ratio <= 1
        if whole.agrees and by_use and is_coarse and name in ("values", "logits"):
            result.is_blurred = not are_scores and is_blurred(sums, axis, share * CHANNEL_SLACK)
        if not whole.agrees and by_use and is_coarse and are_scores:
            result.is_inconclusive = self._is_inconclusive(result)
        return result

    def _is_inconclusive(self, result: ScoredOutput) -> bool:
        """Whether the samples, and not the quantisation, may be why the classes differ.

        On samples unlike those that a classifier was trained on, many classes are about equally
        likely, and rounding moves them several times as much as usual.
        """
        failed = {name for name, ratio in result.limit_ratios.items() if ratio > 1}
        classes = self._classes
        is_unsure = self._is_classifier and classes.unsure > MOST_UNSURE * classes.rows
        return is_unsure and failed <= {"top-1", "kl"} and (classes.kl or 0) <= MOST_KL_IF_UNSURE

    def _score_parts(self, result: ScoredOutput, axis: int, share: float, is_coarse: bool) -> None:
        # After an activation all channels have one unit, so small ones are just inactive.
        last = function_of(computing_step(self.twins.before, self._side.graph))
        has_units = result.kind != "embedding" and last not in ("relu", "relu6", "sigmoid", "clip")
        found = [
            (one, share) for one in parts(self._sums, self._concat, axis if has_units else None)
        ]
        if result.kind == "values" and (channel := worst_channel(self._sums, axis)):
            found.append((channel, share * CHANNEL_SLACK))

        def limit_ratio(part: AxisPart, limit: float) -> float:
            # The scores of a detector that sees nothing are all near 0, and may be lost.
            is_score = is_coarse and part.peak <= 1 < self._sums.peak
            is_too_small = part.max_error <= (SLIGHT_SCORE if is_score else min(share, NEGLIGIBLE))
            return 0 if is_too_small else _limit_ratio(part.sqnr, limit)

        if found:
            result.part, limit = max(found, key=lambda one: limit_ratio(*one))
            result.limit_ratios["part"] = limit_ratio(result.part, limit)


def _limit_ratio(sqnr: float, share: float) -> float:
    error = 10 ** min(-sqnr / 20, 100)
    return (error / share) ** 2 if share else math.inf if error else 0


def _rows(array: Array, axis: int, flags: Array | None) -> Array:
    """The array as a matrix, with a row for each token, sample or pixel that is not padding."""
    rows = np.moveaxis(array, axis, -1).reshape(-1, array.shape[axis])
    if flags is not None:
        rows = rows[np.broadcast_to(flags, array.shape).take(0, axis).ravel()]
    finite: Array = np.nan_to_num(rows.astype(np.float32, copy=False)).clip(-1e15, 1e15)
    return finite


def _cosines(ours: Array, theirs: Array) -> Array:
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    products = np.einsum("ij,ij->i", ours, theirs)
    cosines: Array = np.where(lengths > 0, products / (lengths + 1e-38), (ours == theirs).all(1))
    return cosines


def _log_softmax(rows: Array) -> Array:
    rows = rows - rows.max(1, keepdims=True)
    logs: Array = rows - np.log(np.exp(rows).sum(1, keepdims=True))
    return logs
