"""Finds parts of a tensor to score separately, so that a large part cannot hide a small one."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tracer.compare.measured import AxisPart
from tracer.compare.thresholds import FEWEST_SCORED, UNIT_GAP
from tracer.meanings.meaning import Array
from tracer.running.accuracy.kinds import ConcatParts
from tracer.running.distance import NEGLIGIBLE, AxisSums, ErrorSums, decibels

_BYTE_STEP = 1 / 255  # of a range from 0 to the values; eight bits can do no better


def parts(sums: ErrorSums, concat: ConcatParts | None, channels: int | None) -> Iterator[AxisPart]:
    """The tensors that were concatenated, and the channels that are far smaller than the rest."""
    slices = sums.slices.get(concat.axis) if concat else None
    if concat and slices and concat.edges[-1] == len(slices.signal):
        for start, stop in pairwise(concat.edges):
            if (stop - start) * slices.count >= FEWEST_SCORED:
                yield _part(slices, concat.axis, np.arange(start, stop))
        if concat.axis == channels:
            return
    slices = None if channels is None else sums.slices.get(channels)
    if channels is not None and slices and slices.count >= FEWEST_SCORED:
        peaks = np.sort(slices.peak[slices.peak > 0])[::-1]
        for gap in np.flatnonzero(peaks[:-1] > UNIT_GAP * peaks[1:])[:1]:
            yield _part(slices, channels, np.flatnonzero(slices.peak < peaks[gap]))


def worst_channel(sums: ErrorSums, axis: int) -> AxisPart | None:
    """The channel with the largest relative error, of those with half the usual signal or more."""
    slices = sums.slices.get(axis)
    if not slices or slices.count < FEWEST_SCORED or len(slices.signal) < 2 or not sums.signal:
        return None
    live = np.flatnonzero(slices.signal >= slices.signal.mean() / 4)
    shares = np.nan_to_num(slices.noise[live] / slices.signal[live])
    return _part(slices, axis, live[[shares.argmax()]])


def is_blurred(sums: ErrorSums, axis: int, share: float) -> bool:
    """Whether the error is large compared with the variation within each channel.

    Results of 300 ± 5 that are off by 20 still have a high SQNR, but are useless.
    """
    slices = sums.slices.get(axis)
    if not slices or slices.count < FEWEST_SCORED:
        return False
    return sums.noise > max(share * slices.variation, _BYTE_STEP * sums.signal)


def least_sqnr(sums: ErrorSums, concat: ConcatParts | None, channels: int) -> float:
    """The lowest SQNR of the whole tensor, its concatenated parts, and its median channel.

    One huge channel can make the whole look good, but it does not move the median.
    """
    found = [one.sqnr for one in parts(sums, concat, None) if one.max_error > NEGLIGIBLE]
    slices = sums.slices.get(channels)
    if slices and (live := slices.signal > 0).sum() * slices.count >= FEWEST_SCORED:
        found.append(decibels(1, math.sqrt(np.median(slices.noise[live] / slices.signal[live]))))
    return min([sums.sqnr, *found])


def _part(slices: AxisSums, axis: int, indices: Array) -> AxisPart:
    sqnr = decibels(*[math.sqrt(sums[indices].sum()) for sums in (slices.signal, slices.noise)])
    peak, max_error = float(slices.peak[indices].max()), float(slices.max_error[indices].max())
    return AxisPart(axis, indices.tolist(), sqnr, peak, max_error)
