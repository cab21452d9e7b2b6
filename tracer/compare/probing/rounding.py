"""Whether rounding explains why two results differ. That is measured, by shaking the numbers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracer.compare.thresholds import COARSE_SWAYS, LAST_DIGITS, MOST_STRAYS, SWAYS
from tracer.meanings.meaning import Array

_ROUNDS = 3  # each shakes one way and then the other, so that a threshold is crossed


class Shake:
    def __init__(self, seed: int, way: int = 1) -> None:
        self.random, self.way = np.random.default_rng(seed), way
        self._key = np.uint32(self.random.integers(1 << 30, 1 << 32) | 1)

    def signs(self, shape: Sequence[int]) -> Array:
        drawn = self.random.integers(0, 2, shape, np.int8) * np.float32(2) - np.float32(1)
        return np.asarray(drawn * self.way)

    def nudged(self, array: Array) -> Array:
        """Moves the last digits of each float that may have been rounded.

        Short numbers, like 0.5 or 999, stay, and equal ones move alike. So a true tie survives,
        as of `x > 0.1` against `x >= 0.1`, and one that rounding made does not.
        """
        if array.dtype.kind != "f":
            return array
        digits = array.astype(np.float32).view(np.uint32) & np.uint32(0x7FFFFF)
        is_rounded = (digits & 0xFF != 0) & (array != np.rint(array))
        mixed = (digits * self._key) >> 16
        moves = np.where(mixed & 1, 1, -1) * (0.5 + mixed / 2**17) * is_rounded
        return np.asarray(array * (1 + self.way * LAST_DIGITS * moves))


def is_rounding(
    excess: Array,
    exact: Sequence[Array],
    shaken: Callable[[Shake], Sequence[Array] | None],
    is_coarse: bool,
    is_rare: bool,
) -> bool:
    """Whether shaking moves two results by their excess. Out of NaN is infinitely far."""
    sway = np.zeros(excess.shape)
    for shake in (Shake(seed, way) for seed in range(_ROUNDS) for way in (1, -1)):
        moves: Any = 0
        for old, new in zip(exact, shaken(shake) or exact):
            gaps = np.nan_to_num(abs(new - 1.0 * old), posinf=0)
            moves = moves + np.where(np.isfinite(new) > np.isfinite(old), np.inf, gaps)
        sway = np.maximum(sway, moves)
        if _is_within(excess, sway, is_coarse, is_rare):
            return True
    return False


def _is_within(excess: Array, sway: Array, is_coarse: bool, is_rare: bool) -> bool:
    """`is_rare` says that the probe is one of many, and its elements may all err in one way."""
    if not is_coarse:
        return bool((excess <= SWAYS * sway).all())
    # Errors that add up can cancel in every shake, so an element may borrow from the rest.
    mean = np.sqrt(np.mean(np.square(np.nan_to_num(sway, posinf=0))))
    if is_rare and (excess <= COARSE_SWAYS * (sway + mean)).all():
        return True
    strays = np.mean(excess > (COARSE_SWAYS - 1) * sway + mean)
    return bool(strays <= MOST_STRAYS and excess.max() <= COARSE_SWAYS * sway.max())
