"""Convolution and pooling with NumPy. Everything works on channels-last arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tracer.meanings.kernels.reductions import norm_order
from tracer.meanings.layout import Slide, spatial_axes
from tracer.meanings.meaning import Array

# A window's numbers can ask for any amount of work on a tiny tensor. Past these it has no values.
_ALWAYS_MADE, _MOST_GROWTH = 1 << 24, 64  # elements of a padded tensor, and its ratio to the data
_MOST_IDLE_TAPS = 1 << 16  # of a window that is larger than all of its data


def is_affordable(shape: Sequence[int], count: int) -> bool:
    """Whether a tensor of this shape may be made on the way from or to `count` elements."""
    return prod(filter(None, shape)) <= max(_ALWAYS_MADE, _MOST_GROWTH * count)


def afforded(shape: Sequence[int], count: int) -> Sequence[int]:
    if not is_affordable(shape, count):
        raise OverflowError("nearly all of this tensor would be padding")
    return shape


def grouped(kernel: Array, stored: str, channels: int, input_groups: int | None = None) -> Array:
    """The kernel as (groups, outputs, *taps, inputs), where both count within a group.

    Without a G in the `stored` layout, the groups are cut from its outputs, or given
    `input_groups` from its inputs.
    """
    layout = stored
    for letter in "GOI":
        if letter not in layout:
            kernel, layout = kernel[..., None], layout + letter
    kernel = kernel.transpose([*map(layout.index, "GO"), *spatial_axes(layout), layout.index("I")])
    if "G" in stored:
        return kernel
    if input_groups is None:
        return kernel.reshape(channels // kernel.shape[-1], -1, *kernel.shape[2:])
    return np.moveaxis(kernel.reshape(*kernel.shape[1:-1], input_groups, -1), -2, 0)


def padded(data: Array, ways: Sequence[Slide], first: int = 1, value: float = 0) -> Array:
    """Exactly what the windows read. The spatial axes start at `first`."""
    amounts = [(0, 0)] * data.ndim
    amounts[first : first + len(ways)] = [(way.pads[0], way.tail) for way in ways]
    return widened(data, amounts, value)


def widened(data: Array, amounts: Sequence[tuple[int, int]], value: float = 0) -> Array:
    """Pads with a value; a negative amount crops."""
    if any(max(pair) > 0 for pair in amounts):
        shape = [n + max(a, 0) + max(b, 0) for n, (a, b) in zip(data.shape, amounts)]
        whole = np.full_like(data, value, shape=afforded(shape, data.size))
        inner = [slice(max(a, 0), max(a, 0) + n) for n, (a, _) in zip(data.shape, amounts)]
        whole[tuple(inner)], data = data, whole
    return data[tuple([slice(max(-a, 0), b if b < 0 else None) for a, b in amounts])]


def spread_out(data: Array, gaps: Sequence[int], value: float = 0) -> Array:
    """The data with `gap - 1` values between neighbours, on each axis."""
    if all(gap == 1 for gap in gaps):
        return data
    shape = [max((n - 1) * gap + 1, 0) for n, gap in zip(data.shape, gaps)]
    whole = np.full(afforded(shape, data.size), value, data.dtype)
    whole[tuple([slice(None, None, gap) for gap in gaps])] = data
    return whole


_COMBINERS: dict[str, tuple[np.ufunc, float]] = {
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
    "prod": (np.multiply, 1),
}


def neutral_of(function: str) -> float:
    """The element that leaves a pool's result as it is."""
    return _COMBINERS[function][1] if function in _COMBINERS else 0


def each_tap(ways: Sequence[Slide], counts: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """Each tap's index, and the slices that it reads."""
    for tap in product(*[range(way.taps) for way in ways]):
        starts = [at * way.dilation for at, way in zip(tap, ways)]
        spans = zip(starts, counts, ways)
        yield tap, [slice(at, at + (n - 1) * way.stride + 1, way.stride) for at, n, way in spans]


def _mixed(data: Array, weights: Array) -> Array:
    """(..., groups * inputs) by (groups, outputs, inputs)."""
    groups, outputs, inputs = weights.shape
    if inputs == 1 and groups > 1:
        made = data[..., None] * weights[..., 0]
    else:
        rows = data.reshape(-1, groups, inputs).swapaxes(0, 1)
        made = (rows @ np.ascontiguousarray(weights).swapaxes(1, 2)).swapaxes(0, 1)
    return np.reshape(made, (*data.shape[:-1], groups * outputs))


def convolved(data: Array, kernel: Array, ways: Sequence[Slide]) -> Array:
    data = padded(data, ways)
    total: Any = 0
    for tap, spans in each_tap(ways, [way.places for way in ways]):
        total += _mixed(data[:, *spans], kernel[:, :, *tap])
    return np.asarray(total)


def deconvolved(data: Array, kernel: Array, ways: Sequence[Slide]) -> Array:
    sizes = [(way.size - 1) * way.stride + way.reach for way in ways]
    shape = len(data), *sizes, prod(kernel.shape[:2])
    count = prod([shape[0], *[way.places for way in ways], shape[-1]])
    total = np.zeros(afforded(shape, count), np.result_type(data, kernel))
    for tap, spans in each_tap(ways, data.shape[1:-1]):
        total[:, *spans] += _mixed(data, kernel[:, :, *tap])
    crops = [(-way.pads[0], way.places + way.pads[0] - n) for way, n in zip(ways, sizes)]
    return widened(total, [(0, 0), *crops, (0, 0)])


def pooled(
    data: Array, ways: Sequence[Slide], first: int, function: str, counts_pads: bool
) -> Array:
    """The spatial axes start at `first`."""
    combine, neutral = _COMBINERS.get(function, (np.add, 0))
    if not 0 < prod([way.taps for way in ways]) <= max(_MOST_IDLE_TAPS, data.size):
        raise ValueError("the window is empty, or nearly all of it is padding")

    def folded(whole: Array, lead: int) -> Array:
        counts = [way.places for way in ways]
        parts = (whole[(*[slice(None)] * lead, *spans)] for _, spans in each_tap(ways, counts))
        total = next(parts).copy("K")
        for part in parts:
            combine(total, part, out=total)
        return total

    data = data if data.dtype.kind == "f" else data.astype(np.float64)
    order = norm_order(function)
    data = abs(data) ** order if order else data
    total = folded(padded(data, ways, first, neutral), first)
    if function == "mean":
        # What a rounded-up window reads past the stated padding is never counted.
        ones = np.ones([way.size for way in ways], data.dtype)
        ones = widened(ones, [way.pads for way in ways], int(counts_pads))
        counts = folded(widened(ones, [(0, way.tail - way.pads[1]) for way in ways]), 0)
        total /= counts[..., None] if total.ndim > first + len(ways) else counts
    return total ** (1 / order) if order else total
