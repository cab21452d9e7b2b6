"""Tells whether rounding explains why two results differ.

It perturbs the inputs and the constants by as much as rounding can, and measures how far the
results move.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tracer.compare.thresholds import (
    COARSE_ROUNDING_MARGIN,
    LAST_DIGITS,
    MOST_BEYOND_MARGIN,
    ROUNDING_MARGIN,
)
from tracer.meanings.meaning import Array

_ROUNDS = 3  # each perturbs one way and then the other, so that a near threshold is crossed


class Perturbation:
    """One random perturbation. The same seed with `direction` -1 gives the opposite one."""

    def __init__(self, seed: int, direction: int = 1) -> None:
        self.random, self.direction = np.random.default_rng(seed), direction
        self._key = np.uint32(self.random.integers(1 << 30, 1 << 32) | 1)

    def signs(self, shape: Sequence[int]) -> Array:
        drawn = self.random.integers(0, 2, shape, np.int8) * np.float32(2) - np.float32(1)
        return np.asarray(drawn * self.direction)

    def perturbed(self, array: Array) -> Array:
        """Moves the last digits of each float that may have been rounded.

        Short numbers such as 0.5 or 999 stay as they are, and equal numbers move alike. So a true
        tie stays a tie, which tells `x > 0.1` from `x >= 0.1`. A tie that rounding made is broken.
        """
        if array.dtype.kind != "f":
            return array
        digits = array.astype(np.float32).view(np.uint32) & np.uint32(0x7FFFFF)
        is_rounded = (digits & 0xFF != 0) & (array != np.rint(array))
        mixed = (digits * self._key) >> 16
        moves = np.where(mixed & 1, 1, -1) * (0.5 + mixed / 2**17) * is_rounded
        return np.asarray(array * (1 + self.direction * LAST_DIGITS * moves))


def is_rounding(
    excess: Array,
    exact: Sequence[Array],
    perturbed: Callable[[Perturbation], Sequence[Array] | None],
    is_coarse: bool,
    is_rare: bool,
) -> bool:
    """Whether perturbing moves two results by about as much as they differ beyond the tolerance.

    A result that turns from NaN into a number counts as moved by any amount.
    """
    movement = np.zeros(excess.shape)
    for perturbation in (
        Perturbation(seed, direction) for seed in range(_ROUNDS) for direction in (1, -1)
    ):
        moves: Any = 0
        for old, new in zip(exact, perturbed(perturbation) or exact):
            gaps = np.nan_to_num(abs(new - 1.0 * old), posinf=0)
            moves = moves + np.where(np.isfinite(new) > np.isfinite(old), np.inf, gaps)
        movement = np.maximum(movement, moves)
        if _is_within(excess, movement, is_coarse, is_rare):
            return True
    return False


def _is_within(excess: Array, movement: Array, is_coarse: bool, is_rare: bool) -> bool:
    """Whether each excess is within some multiple of how far perturbing has moved that element.

    `is_rare` says that the probe is one of many, on which all elements may be off in one direction.
    """
    if not is_coarse:
        return bool((excess <= ROUNDING_MARGIN * movement).all())
    # One element's errors may cancel in every round by chance, so the mean movement counts too.
    mean = np.sqrt(np.mean(np.square(np.nan_to_num(movement, posinf=0))))
    if is_rare and (excess <= COARSE_ROUNDING_MARGIN * (movement + mean)).all():
        return True
    strays = np.mean(excess > (COARSE_ROUNDING_MARGIN - 1) * movement + mean)
    return bool(
        strays <= MOST_BEYOND_MARGIN and excess.max() <= COARSE_ROUNDING_MARGIN * movement.max()
    )
