"""When two arrays of floats count as equal."""

from __future__ import annotations

from typing import Any

import numpy as np

from tracer.compare.thresholds import NO_LIMIT
from tracer.meanings.meaning import Array


def spread_indices(size: int, most: int) -> Array:
    """Up to `most` indices, evenly over a size."""
    return np.arange(size) if size <= most else np.arange(most, dtype=np.int64) * size // most


def typical_magnitude(array: Array) -> float:
    """The magnitude of a typical element. Zeros and the huge numbers of masks are left out."""
    flat = array.reshape(-1) if array.flags.c_contiguous else array.flat  # `flat` is slow
    some = abs(flat[spread_indices(array.size, 509)] * np.ones(1))
    some = np.sort(some[(some > 0) & (some < NO_LIMIT)])
    return float(some[len(some) * 2 // 5]) if len(some) else 0.0


def excess_of(ours: Array, theirs: Array, tolerance: float, skips_overflow: bool = False) -> Any:
    """How far each element is off beyond the tolerance. None if no element is."""
    if np.array_equal(ours, theirs):
        return None
    if ours.dtype.kind not in "fc" and theirs.dtype.kind not in "fc":
        return np.asarray(ours != theirs, float)
    with np.errstate(all="ignore"):
        gaps, floor = np.asarray(abs(ours - theirs)), tolerance * typical_magnitude(ours)
        if gaps.max() <= floor:
            return None
        excess = np.asarray(gaps - (tolerance * abs(ours) + floor))
        if excess.max() <= 0:
            return None
    is_odd = ~np.isfinite(excess)
    is_alike = (ours == theirs) | ((ours != ours) & (theirs != theirs)) | skips_overflow
    excess = np.where(is_odd, np.where(is_alike, 0, np.inf), excess)
    return excess if excess.max() > 0 else None
