"""Resizing with NumPy: one matrix of weights for each axis."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from tracer.meanings.meaning import Array

# Where result element x lies in the data, from the scale and the two sizes.
_PLACES: dict[str, Callable[[Array, float, int, int], Any]] = {
    "half_pixel": lambda x, scale, old, new: (x + 0.5) / scale - 0.5,
    "pytorch_half_pixel": lambda x, scale, old, new: ((x + 0.5) / scale - 0.5) * (new > 1),
    "half_pixel_symmetric": lambda x, scale, old, new: (x + 0.5 - new / 2) / scale + old / 2 - 0.5,
    "align_corners": lambda x, scale, old, new: x * (old - 1) / max(new - 1, 1),
    "asymmetric": lambda x, scale, old, new: x / scale,
    "tf_half_pixel_for_nn": lambda x, scale, old, new: (x + 0.5) / scale,
}
_ROUNDINGS: dict[str, Callable[[Array], Any]] = {
    "floor": np.floor,
    "ceil": np.ceil,
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
}
_OPTIONS = frozenset({"antialias", "cubic_coeff_a", "exclude_outside", "scales"})


def is_known(mode: str, coordinates: str, nearest: str, options: Mapping[str, Any]) -> bool:
    return (
        coordinates in _PLACES
        and mode in ("nearest", "linear", "cubic")
        and (mode != "nearest" or nearest in (*_ROUNDINGS, "simple"))
        and _OPTIONS.issuperset(options)
    )


def source_places(coordinates: str, scale: float, old: int, new: int) -> Array:
    return np.asarray(_PLACES[coordinates](np.arange(new), scale, old, new))


def nearest(data: Array, axis: int, places: Array, scale: float, rounding: str) -> Array:
    rounded = _ROUNDINGS.get(rounding) or (np.ceil if scale < 1 else np.floor)
    # A place that is a tie on paper must not hang on how the division rounded.
    indices: Array = rounded(places.round(5)).clip(0, data.shape[axis] - 1).astype(int)
    return np.asarray(data.take(indices, axis))


def interpolated(
    data: Array, axis: int, places: Array, scale: float, mode: str, options: Mapping[str, Any]
) -> Array:
    weights = _weights(mode, options, places, data.shape[axis], scale)
    weights = weights.astype(np.result_type(data, np.float32))
    return np.moveaxis(np.tensordot(data, weights, (axis, 1)), -1, axis)


def _weights(
    mode: str, options: Mapping[str, Any], places: Array, size: int, scale: float
) -> Array:
    squeeze = min(scale, 1) if options.get("antialias") else 1
    margin = int(2 / squeeze) + 2
    taps = np.arange(-margin, size + margin)
    away = abs(taps - places[:, None]) * squeeze
    if mode == "linear":
        weights = np.maximum(1 - away, 0)
    else:
        a = options.get("cubic_coeff_a", -0.75)
        near = ((a + 2) * away - (a + 3)) * away**2 + 1
        far = a * (((away - 5) * away + 8) * away - 4)
        weights = np.where(away <= 1, near, np.where(away < 2, far, 0))
    if options.get("exclude_outside") or squeeze < 1:
        weights = weights * ((taps >= 0) & (taps < size))
    inside = weights[:, margin:-margin].copy()
    inside[:, 0] += weights[:, :margin].sum(1)
    inside[:, -1] += weights[:, -margin:].sum(1)
    return np.asarray(inside / inside.sum(1, keepdims=True))
