"""Samples images at fractional pixel positions, with NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from tracer.meanings.kernels.resampling import filter_weights
from tracer.meanings.meaning import Array


def sampled(
    data: Array, places: Sequence[Array], mode: str, outside: str = "zeros", corners: bool = False
) -> Array:
    """Samples (N, C, *space) at `places`: an array (N, *points) for each spatial axis.

    The result is (N, C, *points). The other arguments are as in GridSample.
    """
    batch = np.arange(len(data)).reshape(-1, *[1] * (places[0].ndim - 1))
    pixels = np.moveaxis(data, 1, -1)
    taps = [_taps(at, size, mode, outside, corners) for at, size in zip(places, data.shape[2:])]
    total: Any = 0
    for corner in product(*taps):
        indices, weights = zip(*corner)
        total = total + pixels[(batch, *indices)] * np.prod(weights, 0)[..., None]
    return np.moveaxis(np.asarray(total), -1, 1)


def _taps(
    places: Array, size: int, mode: str, outside: str, corners: bool
) -> list[tuple[Array, Array]]:
    """The pixels that are read along one axis, and their weights."""

    def moved(at: Array) -> Array:
        """Applies the `outside` mode. A position that is still outside reads a zero."""
        low, span = (0, max(size - 1, 1)) if corners else (-0.5, size)
        if outside == "reflection":  # at the outer pixels' centres, or at their edges
            turns, rest = np.divmod(abs(at - low), span)
            at = np.where(turns % 2, span - rest, rest) + low
        elif outside == "one_reflection":
            span = size - corners
            at = span - abs(abs(at - low) - span) + low
        is_free = outside == "zeros" or (outside == "one_reflection" and corners)
        return at if is_free else inside(at)

    def inside(at: Array) -> Array:
        return np.asarray(np.clip(np.nan_to_num(at), 0, size - 1))

    if mode != "cubic":
        places = moved(places)
    if mode.startswith("nearest"):
        places = np.rint(places) if mode == "nearest" else np.floor(places + 0.5)
    found = []
    for offset in {"linear": (0, 1), "cubic": (-1, 0, 1, 2)}.get(mode, (0,)):
        tap = np.floor(places) + offset
        weight = filter_weights(mode, {}, abs(tap - places))
        tap = moved(tap) if mode == "cubic" else tap
        if (mode, outside) == ("cubic", "one_reflection") and (tap != inside(tap)).any():
            raise IndexError("what ncnn reads there depends on its kernel")
        found.append((inside(tap).astype(int), weight * (tap == inside(tap))))
    return found
