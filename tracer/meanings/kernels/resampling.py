"""Resizing with NumPy, one axis at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from math import ceil
from typing import Any, NamedTuple

import numpy as np

from tracer.meanings.elementwise import aligned_to_axis
from tracer.meanings.meaning import Array


class AxisMapping(NamedTuple):
    """How a resize maps one axis of the result to the data. `arithmetic` is as in Resize."""

    old: int
    new: int
    stated_scale: float | None
    arithmetic: str
    region: tuple[float, float] = (0, 1)  # the part that "tf_crop_and_resize" reads, from 0 to 1

    @property
    def scale(self) -> float:
        return self.stated_scale or self.new / self.old

    def back(self, x: Array) -> Any:
        """Converts a distance in the result to a distance in the data."""
        number = x.dtype.type
        if self.arithmetic == "float32_product":
            return x * number(1 / self.stated_scale if self.stated_scale else self.old / self.new)
        return x / number(self.scale)

    def between_corners(self, x: Array) -> Any:
        if self.arithmetic == "float32_product":
            return x * x.dtype.type((self.old - 1) / (self.new - 1) if self.new > 1 else self.old)
        return x * (self.old - 1) / max(self.new - 1, 1)

    def centred(self, x: Array) -> Any:
        number = x.dtype.type
        kept = number(self.new) / (number(self.scale) * number(self.old))
        offset = number(self.old / 2) * (number(1) - kept)
        return (offset + (x.astype(float) + 0.5) / number(self.scale) - 0.5).astype(x.dtype)

    def in_region(self, x: Array) -> Any:
        (start, end), last = np.array(self.region, x.dtype), x.dtype.type(self.old - 1)
        if self.new == 1:
            return x + (start + end) / 2 * last
        return start * last + x * (end - start) * last / (self.new - 1)


# For each coordinate mode: the position in the data of result element x.
_PLACES: dict[str, Callable[[AxisMapping, Array], Any]] = {
    "half_pixel": lambda axis, x: axis.back(x + 0.5) - 0.5,
    "pytorch_half_pixel": lambda axis, x: (axis.back(x + 0.5) - 0.5) * (axis.new > 1),
    "half_pixel_symmetric": AxisMapping.centred,
    "align_corners": AxisMapping.between_corners,
    "centres_on_corners": lambda axis, x: axis.between_corners(x + 0.5),
    "centred_align_corners": lambda axis, x: (
        axis.between_corners(x) if axis.new > 1 else x + (axis.old - 1) / 2
    ),
    "offset_corners": lambda axis, x: (x + 0.5) * max(axis.old - 1, 1) / axis.new,
    "asymmetric": AxisMapping.back,
    "tf_half_pixel_for_nn": lambda axis, x: axis.back(x + 0.5),
    "tf_crop_and_resize": AxisMapping.in_region,
}
_SHIFTING = ("centres_on_corners", "offset_corners")  # these shift even at a scale of 1
_ROUNDINGS: dict[str, Callable[[Array, float], Any]] = {
    "floor": lambda x, margin: np.floor(x),
    "ceil": lambda x, margin: np.ceil(x),
    "round_prefer_floor": lambda x, margin: np.ceil(x - 0.5 - margin),
    "round_prefer_ceil": lambda x, margin: np.floor(x + 0.5 + margin),
}
# The radius of each filter, in pixels. TensorFlow's box and Gaussian filters are left out: their
# weight jumps to 0 at the edge, so the runtime's rounding decides whether a tap there counts.
_RADII = {"linear": 1, "cubic": 2, "mitchell": 2, "overlap": 1}
_RADII |= {f"lanczos{radius}": radius for radius in (1, 3, 5)}
_OPTIONS = frozenset(
    {"antialias", "cubic_coeff_a", "exclude_outside", "scales", "roi", "extrapolation_value"}
)


def is_known(mode: str, coordinates: str, nearest: str, options: Mapping[str, Any]) -> bool:
    return (
        coordinates in _PLACES
        and mode in ("nearest", *_RADII)
        and (mode != "nearest" or nearest in (*_ROUNDINGS, "simple"))
        and _OPTIONS.issuperset(options)
    )


def keeps_equal_size(mode: str, coordinates: str) -> bool:
    """Whether an axis is left as it is at a scale of 1. Some filters blur it."""
    return mode != "mitchell" and coordinates not in _SHIFTING


def source_places(coordinates: str, axis: AxisMapping) -> Array:
    if axis.arithmetic == "exact":  # rounded, so that division error cannot break an exact tie
        return np.asarray(_PLACES[coordinates](axis, np.arange(axis.new, dtype=float)).round(5))
    return np.asarray(_PLACES[coordinates](axis, np.arange(axis.new, dtype=np.float32)), float)


def nearest(
    data: Array, axis: int, places: Array, scale: float, rounding: str, tie_margin: float
) -> Array:
    rounded = _ROUNDINGS.get(rounding) or _ROUNDINGS["ceil" if scale < 1 else "floor"]
    return np.asarray(data.take(rounded(places, tie_margin).astype(int), axis, mode="clip"))


def interpolated(
    data: Array, axis: int, places: Array, scale: float, mode: str, options: Mapping[str, Any]
) -> Array:
    """Resamples one axis. A tap outside reads the edge, or with "exclude_outside" is skipped."""
    squeeze = min(scale, 1) if options.get("antialias") else 1
    reach = ceil((1 + 1 / scale) / 2 if mode == "overlap" else _RADII[mode] / squeeze)
    taps = np.floor(places).astype(int) + np.arange(1 - reach, reach + 1)[:, None]
    if mode == "overlap":  # how much of each pixel the result's pixel covers
        weights = np.clip((1 + 1 / scale) / 2 - abs(taps - places), 0, min(1 / scale, 1))
    else:
        weights = filter_weights(mode, options, abs(taps - places) * squeeze)
    if options.get("exclude_outside"):
        weights = weights * ((taps >= 0) & (taps < data.shape[axis]))
    weights = (weights / weights.sum(0)).astype(np.result_type(data, np.float32))
    total: Any = 0
    for tap, weight in zip(taps, weights):
        total += data.take(tap, axis, mode="clip") * aligned_to_axis(weight, axis, data)
    return np.asarray(total)


def filter_weights(mode: str, options: Mapping[str, Any], away: Array) -> Array:
    if mode.startswith("lanczos"):
        return np.where(away < _RADII[mode], np.sinc(away) * np.sinc(away / _RADII[mode]), 0)
    if mode == "mitchell":
        near = (7 / 6 * away - 2) * away**2 + 8 / 9
        far = ((-7 / 18 * away + 2) * away - 10 / 3) * away + 16 / 9
        return np.where(away < 1, near, np.where(away < 2, far, 0))
    if mode != "cubic":
        return np.asarray(np.maximum(1 - away, 0))
    a = options.get("cubic_coeff_a", -0.75)
    near = ((a + 2) * away - (a + 3)) * away**2 + 1
    far = a * (((away - 5) * away + 8) * away - 4)
    return np.where(away <= 1, near, np.where(away < 2, far, 0))
