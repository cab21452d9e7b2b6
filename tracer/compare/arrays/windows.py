"""Convolution and pooling with NumPy. Everything works on channels-last arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tracer.meanings.layout import spatial_axes
from tracer.meanings.meaning import Array
from tracer.meanings.window import Conv, ConvTranspose, Pool, Window


@dataclass(frozen=True, slots=True)
class Slide:
    """A window's way along one axis, with its padding worked out."""

    taps: int
    stride: int
    dilation: int
    pads: tuple[int, int]
    size: int  # of the data
    count: int  # of the result

    @property
    def reach(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def tail(self) -> int:
        """The padding after the data that is really read; negative if some data is not."""
        return (self.count - 1) * self.stride + self.reach - self.size - self.pads[0]


def channels_last(layout: str) -> list[int]:
    """The order of axes that makes (N, *space, C), of those that the layout has."""
    ends = [[layout.index(letter)] if letter in layout else [] for letter in "NC"]
    return [*ends[0], *spatial_axes(layout), *ends[1]]


def slides(
    meaning: Conv | ConvTranspose | Pool,
    data: Sequence[int],
    taps: Sequence[Any],
    result: Sequence[int],
) -> list[Slide]:
    window, found = meaning.window, []
    places = zip(spatial_axes(meaning.data), spatial_axes(result_layout(meaning)), taps)
    for index, (source, target, tap) in enumerate(places):
        size, count = data[source], result[target]
        size = (size - 1) * _spread(window, index) + 1
        is_backward = isinstance(meaning, ConvTranspose)
        pads: Any = window.pads(index, count if is_backward else size, tap)
        dilation = window.dilations[index] if window.dilations and tap > 1 else 1
        found.append(Slide(tap, window.stride(index), dilation, tuple(pads), size, count))
    return found


def result_layout(meaning: Conv | ConvTranspose | Pool) -> str:
    return getattr(meaning, "result", None) or meaning.data


def _spread(window: Window, index: int) -> int:
    return window.input_dilations[index] if window.input_dilations else 1


def grouped(meaning: Conv | ConvTranspose, kernel: Array, channels: int) -> Array:
    """The kernel as (groups, outputs, *taps, inputs), where both count within a group."""
    layout = meaning.kernel
    for letter in "GOI":
        if letter not in layout:
            kernel, layout = kernel[..., None], layout + letter
    kernel = kernel.transpose([*map(layout.index, "GO"), *spatial_axes(layout), layout.index("I")])
    if "G" in meaning.kernel:
        return kernel
    if isinstance(meaning, Conv):
        return kernel.reshape(channels // kernel.shape[-1], -1, *kernel.shape[2:])
    groups: Any = meaning.groups
    return np.moveaxis(kernel.reshape(*kernel.shape[1:-1], groups, -1), -2, 0)


def padded(data: Array, ways: Sequence[Slide], first: int = 1, value: float = 0) -> Array:
    """Exactly what the windows read. The spatial axes start at `first`."""
    amounts = [(0, 0)] * data.ndim
    amounts[first : first + len(ways)] = [(way.pads[0], way.tail) for way in ways]
    return widened(data, amounts, value)


def widened(data: Array, amounts: Sequence[tuple[int, int]], value: float = 0) -> Array:
    """Pads with a value; a negative amount crops."""
    if any(max(pair) > 0 for pair in amounts):
        shape = [n + max(a, 0) + max(b, 0) for n, (a, b) in zip(data.shape, amounts)]
        whole = np.full_like(data, value, shape=shape)
        inner = [slice(max(a, 0), max(a, 0) + n) for n, (a, _) in zip(data.shape, amounts)]
        whole[tuple(inner)], data = data, whole
    return data[tuple([slice(max(-a, 0), b if b < 0 else None) for a, b in amounts])]


def spread_out(data: Array, gaps: Sequence[int], value: float = 0) -> Array:
    """The data with `gap - 1` values between neighbours, on each axis."""
    if all(gap == 1 for gap in gaps):
        return data
    whole = np.full([(n - 1) * gap + 1 for n, gap in zip(data.shape, gaps)], value, data.dtype)
    whole[tuple([slice(None, None, gap) for gap in gaps])] = data
    return whole


def _taps(ways: Sequence[Slide], counts: Sequence[int]) -> Iterator[tuple[Any, Any]]:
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


def convolved(meaning: Conv, shape: Sequence[int], data: Array, kernel: Array) -> Array:
    kernel = grouped(meaning, kernel, data.shape[meaning.data.index("C")])
    ways = slides(meaning, data.shape, kernel.shape[2:-1], shape)
    gaps = [1, *[_spread(meaning.window, index) for index in range(len(ways))], 1]
    data = padded(spread_out(data.transpose(channels_last(meaning.data)), gaps), ways)
    total: Any = 0
    for tap, spans in _taps(ways, [way.count for way in ways]):
        total += _mixed(data[:, *spans], kernel[:, :, *tap])
    return np.transpose(total, np.argsort(channels_last(result_layout(meaning))))


def deconvolved(meaning: ConvTranspose, shape: Sequence[int], data: Array, kernel: Array) -> Array:
    kernel = grouped(meaning, kernel, data.shape[meaning.data.index("C")])
    ways = slides(meaning, data.shape, kernel.shape[2:-1], shape)
    order = channels_last(meaning.data)
    data = data.transpose(order)
    sizes = [(way.size - 1) * way.stride + way.reach for way in ways]
    total = np.zeros((len(data), *sizes, prod(kernel.shape[:2])), np.result_type(data, kernel))
    for tap, spans in _taps(ways, data.shape[1:-1]):
        total[:, *spans] += _mixed(data, kernel[:, :, *tap])
    crops = [(-way.pads[0], way.count + way.pads[0] - n) for way, n in zip(ways, sizes)]
    return widened(total, [(0, 0), *crops, (0, 0)]).transpose(np.argsort(order))


POOLS: dict[str, tuple[Any, float]] = {
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
    **dict.fromkeys(("sum", "mean", "l1", "l2"), (np.add, 0)),
}


def pooled(meaning: Pool, shape: Sequence[int], data: Array) -> Array:
    ways, order = slides(meaning, data.shape, meaning.size, shape), channels_last(meaning.data)
    first, function = int("N" in meaning.data), meaning.function
    combine, neutral = POOLS[function]

    def folded(whole: Array, lead: int) -> Array:
        counts = [way.count for way in ways]
        parts = (whole[(*[slice(None)] * lead, *spans)] for _, spans in _taps(ways, counts))
        total = next(parts).copy("K")
        for part in parts:
            combine(total, part, out=total)
        return total

    data = (data if data.dtype.kind == "f" else data.astype(np.float64)).transpose(order)
    data = data * data if function == "l2" else abs(data) if function == "l1" else data
    total = folded(padded(data, ways, first, neutral), first)
    if function == "mean":
        # What a rounded-up window reads past the stated padding is never counted.
        ones = np.ones([way.size for way in ways], data.dtype)
        ones = widened(ones, [way.pads for way in ways], int(meaning.counts_pads))
        counts = folded(widened(ones, [(0, way.tail - way.pads[1]) for way in ways]), 0)
        total /= counts[..., None] if "C" in meaning.data else counts
    return (np.sqrt(total) if function == "l2" else total).transpose(np.argsort(order))
