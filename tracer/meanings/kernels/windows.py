"""Convolution and pooling with NumPy. Everything works on channels-last arrays."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tracer.meanings.kernels.reductions import norm_order
from tracer.meanings.layout import Slide, spatial_axes
from tracer.meanings.meaning import Array

# A window's attributes can ask for any amount of work on a tiny tensor. Past these limits, the step
# gets no values.
# A padded tensor may have this many elements, or be this many times the size of the data.
_ALWAYS_ALLOWED, _MOST_GROWTH = 1 << 24, 64
_MOST_IDLE_TAPS = 1 << 16  # for a window that has more taps than the data has elements


def is_affordable(shape: Sequence[int], count: int) -> bool:
    """Whether a temporary of this shape is small enough, for a tensor of `count` elements."""
    return prod(filter(None, shape)) <= max(_ALWAYS_ALLOWED, _MOST_GROWTH * count)


def checked_shape(shape: Sequence[int], count: int) -> Sequence[int]:
    """Gives the shape back, or raises OverflowError if it is not affordable."""
    if not is_affordable(shape, count):
        raise OverflowError("nearly all of this tensor would be padding")
    return shape


def grouped(kernel: Array, stored: str, channels: int, input_groups: int | None = None) -> Array:
    """Rearranges a kernel to (groups, outputs, *taps, inputs), with channels counted per group.

    If the `stored` layout has no G, the groups are split from its outputs; or, given
    `input_groups`, from its inputs.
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


def padded(data: Array, slides: Sequence[Slide], first: int = 1, value: float = 0) -> Array:
    """Pads or crops the data to exactly what the windows read. Spatial axes start at `first`."""
    amounts = [(0, 0)] * data.ndim
    amounts[first : first + len(slides)] = [(slide.pads[0], slide.tail) for slide in slides]
    return pad_or_crop(data, amounts, value)


def pad_or_crop(data: Array, amounts: Sequence[tuple[int, int]], value: float = 0) -> Array:
    """Pads with a value; a negative amount crops."""
    if any(max(pair) > 0 for pair in amounts):
        shape = [n + max(a, 0) + max(b, 0) for n, (a, b) in zip(data.shape, amounts)]
        whole = np.full_like(data, value, shape=checked_shape(shape, data.size))
        inner = [slice(max(a, 0), max(a, 0) + n) for n, (a, _) in zip(data.shape, amounts)]
        whole[tuple(inner)], data = data, whole
    return data[tuple([slice(max(-a, 0), b if b < 0 else None) for a, b in amounts])]


def spread_out(data: Array, gaps: Sequence[int], value: float = 0) -> Array:
    """Puts `gap - 1` copies of `value` between neighbours, on each axis."""
    if all(gap == 1 for gap in gaps):
        return data
    shape = [max((n - 1) * gap + 1, 0) for n, gap in zip(data.shape, gaps)]
    whole = np.full(checked_shape(shape, data.size), value, data.dtype)
    whole[tuple([slice(None, None, gap) for gap in gaps])] = data
    return whole


_COMBINERS: dict[str, tuple[np.ufunc, float]] = {
    "max": (np.maximum, -np.inf),
    "min": (np.minimum, np.inf),
    "prod": (np.multiply, 1),
}


def neutral_of(function: str) -> float:
    """The padding value that does not change a pool's result."""
    return _COMBINERS[function][1] if function in _COMBINERS else 0


def each_tap(slides: Sequence[Slide], counts: Sequence[int]) -> Iterator[tuple[Any, Any]]:
    """For each element of the kernel: its index, and the slices of the data that it meets."""
    for tap in product(*[range(slide.taps) for slide in slides]):
        starts = [at * slide.dilation for at, slide in zip(tap, slides)]
        spans = zip(starts, counts, slides)
        yield (
            tap,
            [slice(at, at + (n - 1) * slide.stride + 1, slide.stride) for at, n, slide in spans],
        )


def _grouped_product(data: Array, weights: Array) -> Array:
    """Multiplies data (..., groups * inputs) by one tap's weights (groups, outputs, inputs)."""
    groups, outputs, inputs = weights.shape
    if inputs == 1 and groups > 1:
        made = data[..., None] * weights[..., 0]
    else:
        rows = data.reshape(-1, groups, inputs).swapaxes(0, 1)
        made = (rows @ np.ascontiguousarray(weights).swapaxes(1, 2)).swapaxes(0, 1)
    return np.reshape(made, (*data.shape[:-1], groups * outputs))


def convolved(data: Array, kernel: Array, slides: Sequence[Slide]) -> Array:
    data = padded(data, slides)
    total: Any = 0
    for tap, spans in each_tap(slides, [slide.places for slide in slides]):
        total += _grouped_product(data[:, *spans], kernel[:, :, *tap])
    return np.asarray(total)


def deconvolved(data: Array, kernel: Array, slides: Sequence[Slide]) -> Array:
    sizes = [(slide.size - 1) * slide.stride + slide.reach for slide in slides]
    shape = len(data), *sizes, prod(kernel.shape[:2])
    count = prod([shape[0], *[slide.places for slide in slides], shape[-1]])
    total = np.zeros(checked_shape(shape, count), np.result_type(data, kernel))
    for tap, spans in each_tap(slides, data.shape[1:-1]):
        total[:, *spans] += _grouped_product(data, kernel[:, :, *tap])
    crops = [(-slide.pads[0], slide.places + slide.pads[0] - n) for slide, n in zip(slides, sizes)]
    return pad_or_crop(total, [(0, 0), *crops, (0, 0)])


def pooled(
    data: Array, slides: Sequence[Slide], first: int, function: str, counts_pads: bool
) -> Array:
    """Pools the data, whose spatial axes start at `first`."""
    combine, neutral = _COMBINERS.get(function, (np.add, 0))
    if not 0 < prod([slide.taps for slide in slides]) <= max(_MOST_IDLE_TAPS, data.size):
        raise ValueError("the window is empty, or nearly all of it is padding")

    def folded(whole: Array, lead: int) -> Array:
        for axis, slide in enumerate(slides, lead):
            whole = _folded_along(whole.swapaxes(0, axis), slide, combine).swapaxes(0, axis)
        return whole

    data = data if data.dtype.kind == "f" else data.astype(np.float64)
    order = norm_order(function)
    data = abs(data) ** order if order else data
    total = folded(padded(data, slides, first, neutral), first)
    if function == "mean":
        # What a rounded-up window reads past the stated padding is never counted.
        ones = np.ones([slide.size for slide in slides], data.dtype)
        ones = pad_or_crop(ones, [slide.pads for slide in slides], int(counts_pads))
        counts = folded(pad_or_crop(ones, [(0, slide.tail - slide.pads[1]) for slide in slides]), 0)
        total = total / (counts[..., None] if total.ndim > first + len(slides) else counts)
    return total ** (1 / order) if order else total


def _folded_along(runs: Array, slide: Slide, combine: np.ufunc) -> Array:
    """Combines the taps of each window along the first axis, in about log2(taps) passes.

    `runs[i]` combines `length` taps from place i on, and each pass doubles that length. A window
    is made of one run for each bit of its number of taps.
    """
    parts, done, length = [], 0, 1
    while True:
        if slide.taps & length:
            parts.append(runs[done * slide.dilation :: slide.stride][: slide.places])
            done += length
        if done == slide.taps:
            return np.asarray(reduce(combine, parts))
        gap, length = length * slide.dilation, 2 * length
        runs = combine(runs[:-gap], runs[gap:])
