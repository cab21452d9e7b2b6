"""NumPy values for the less common sliding-window ops. Data is (N, C, *space)."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from tracer.meanings.kernels.sampling import sampled
from tracer.meanings.kernels.windows import checked_shape, each_tap, pad_or_crop, padded
from tracer.meanings.layout import Slide
from tracer.meanings.meaning import Array


def patches(data: Array, slides: Sequence[Slide], value: float = 0) -> Array:
    """The contents of each window, as (N, C, taps, *positions). The padding holds `value`."""
    whole = padded(data, slides, 2, value)
    spans = each_tap(slides, [slide.places for slide in slides])
    return np.stack([whole[:, :, *span] for _, span in spans], 2)


def add_patches(columns: Array, slides: Sequence[Slide]) -> Array:
    """Adds patches (N, C * taps, positions) back into an image."""
    counts = [slide.places for slide in slides]
    parts = columns.reshape(len(columns), -1, *[slide.taps for slide in slides], *counts)
    sizes = [slide.pads[0] + slide.size + slide.tail for slide in slides]
    shape = *parts.shape[:2], *sizes
    count = prod([*shape[:2], *[slide.size for slide in slides]])
    total = np.zeros(checked_shape(shape, count), columns.dtype)
    for tap, span in each_tap(slides, counts):
        total[:, :, *span] += parts[:, :, *tap]
    return pad_or_crop(
        total, [(0, 0), (0, 0), *[(-slide.pads[0], -slide.tail) for slide in slides]]
    )


def window_argmax(data: Array, slides: Sequence[Slide], column_major: bool = False) -> Array:
    """The flat index, within its channel, of each window's first maximum."""
    space = data.shape[2:]
    numbers = np.arange(prod(space)).reshape(space, order="F" if column_major else "C")
    places = patches(numbers[None, None], slides, -1)
    peaks = patches(data.astype(float), slides, -np.inf)
    is_peak = (peaks == peaks.max(2, keepdims=True)) & (places >= 0)
    return np.take_along_axis(places, is_peak.argmax(2, keepdims=True), 2)[:, :, 0]


def convolve_deformable(
    data: Array, kernel: Array, offsets: Array, mask: Array | None, slides: Sequence[Slide]
) -> Array:
    """Deformable convolution.

    `offsets` is (N, offset groups * taps * rank, *positions). `mask` is the same without `rank`.
    """
    batch, channels = data.shape[:2]
    taps, counts = [slide.taps for slide in slides], [slide.places for slide in slides]
    shifts = offsets.reshape(-1, prod(taps), len(slides), prod(counts))
    at_tap, at_place = (np.indices(one).reshape(len(slides), -1) for one in (taps, counts))
    places = [
        at_tap[axis, :, None] * slide.dilation
        + (at_place[axis] * slide.stride - slide.pads[0])
        + shifts[:, :, axis]
        for axis, slide in enumerate(slides)
    ]
    columns = sampled(data.reshape(len(shifts), -1, *data.shape[2:]), places, "linear")
    if mask is not None:
        columns = columns * mask.reshape(len(shifts), 1, prod(taps), -1)
    groups = channels // kernel.shape[1]
    rows = kernel.reshape(groups, len(kernel) // groups, -1)
    made = rows @ columns.reshape(batch, groups, -1, prod(counts))
    return np.reshape(made, (batch, -1, *counts))


def adaptive(function: str, data: Array, sizes: Sequence[int]) -> Array:
    """Adaptive pooling of the last axes to `sizes`: "mean", "max" or a flat "argmax"."""
    space = data.shape[-len(sizes) :]
    places = np.broadcast_to(np.arange(prod(space)).reshape(space), data.shape)
    for axis, count in zip(range(-1, -len(sizes) - 1, -1), sizes[::-1]):
        size = data.shape[axis]
        spans = [range(at * size // count, -(-(at + 1) * size // count)) for at in range(count)]
        parts = [data.take(span, axis) for span in spans]
        if function == "argmax":
            firsts = [one.argmax(axis, keepdims=True) + at[0] for one, at in zip(parts, spans)]
            places = np.take_along_axis(places, np.concatenate(firsts, axis), axis)
        data = np.stack([(np.mean if function == "mean" else np.max)(p, axis) for p in parts], axis)
    return places if function == "argmax" else data
