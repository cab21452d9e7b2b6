"""How far two tensors are apart."""

from __future__ import annotations

import math

import numpy as np

from tracer.compare.measured import Measured
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

# Where a tensor is all but 0 through cancellation, rounding is as large as the signal.
_NEGLIGIBLE = 1e-6
# Below this a number stands for minus infinity, which formats spell in their own ways.
_MASKED = -1e30


def distance(
    before: Ref, after: Ref, first: Array, second: Array, precision: str, tolerance: float
) -> Measured:
    result = Measured(
        before, after, math.nan, math.nan, math.nan, False, False, precision, tolerance
    )
    result.shapes = first.shape, second.shape
    if [n for n in first.shape if n != 1] != [n for n in second.shape if n != 1]:
        return result
    one, twin = _reals(first), _reals(second)
    if one.shape != twin.shape:  # one is complex
        return result
    masked = (one <= _MASKED) & (twin <= _MASKED)
    finite = np.isfinite(one) & np.isfinite(twin) & ~masked
    alike = masked | (one == twin) | (np.isnan(one) & np.isnan(twin))
    result.is_broken = not (finite | alike).all()
    one, twin = one[finite], twin[finite]
    scale = max(np.abs(one).max(initial=0), np.abs(twin).max(initial=0)) or 1.0
    one, twin = one / scale, twin / scale  # so that no square overflows
    signal, other, noise = (float(np.linalg.norm(part)) for part in (one, twin, one - twin))
    result.max_error = float(np.abs(one - twin).max(initial=0) * scale)
    result.cosine = (
        min(float(one @ twin) / (signal * other), 1) if signal * other else float(not noise)
    )
    result.sqnr = (
        math.inf if not noise else 20 * math.log10(signal / noise) if signal else -math.inf
    )
    is_close = noise <= tolerance * signal
    result.is_negligible = not is_close and result.max_error <= min(tolerance, _NEGLIGIBLE)
    result.agrees = not result.is_broken and (is_close or result.is_negligible)
    return result


def _reals(array: Array) -> Array:
    flat = np.ravel(array)
    parts = np.concatenate([flat.real, flat.imag]) if flat.dtype.kind == "c" else flat
    return parts.astype(np.float64)
