"""The rarer ops on sliding windows, with NumPy. Data is (N, C, *space)."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod

import numpy as np

from tracer.meanings.kernels.sampling import sampled
from tracer.meanings.kernels.windows import afforded, each_tap, padded, widened
from tracer.meanings.layout import Slide
from tracer.meanings.meaning import Array


def patches(data: Array, ways: Sequence[Slide], value: float = 0) -> Array:
    """What each window holds, as (N, C, taps, *places). `value` is in the padding."""
    whole = padded(data, ways, 2, value)
    spans = each_tap(ways, [way.places for way in ways])
    return np.stack([whole[:, :, *span] for _, span in spans], 2)


def overlapped(columns: Array, ways: Sequence[Slide]) -> Array:
    """The image in which patches (N, C * taps, places) add up."""
    counts = [way.places for way in ways]
    parts = columns.reshape(len(columns), -1, *[way.taps for way in ways], *counts)
    sizes = [way.pads[0] + way.size + way.tail for way in ways]
    shape = *parts.shape[:2], *sizes
    count = prod([*shape[:2], *[way.size for way in ways]])
    total = np.zeros(afforded(shape, count), columns.dtype)
    for tap, span in each_tap(ways, counts):
        total[:, :, *span] += parts[:, :, *tap]
    return widened(total, [(0, 0), (0, 0), *[(-way.pads[0], -way.tail) for way in ways]])


def peak_places(data: Array, ways: Sequence[Slide], column_major: bool = False) -> Array:
    """Where in its own channel each window's first maximum lies, as a flat index."""
    space = data.shape[2:]
    numbers = np.arange(prod(space)).reshape(space, order="F" if column_major else "C")
    places = patches(numbers[None, None], ways, -1)
    peaks = patches(data.astype(float), ways, -np.inf)
    is_peak = (peaks == peaks.max(2, keepdims=True)) & (places >= 0)
    return np.take_along_axis(places, is_peak.argmax(2, keepdims=True), 2)[:, :, 0]


def deformably_convolved(
    data: Array, kernel: Array, offsets: Array, mask: Array | None, ways: Sequence[Slide]
) -> Array:
    """`offsets` is (N, offset groups * taps * rank, *places), and `mask` the same without rank."""
    batch, channels = data.shape[:2]
    taps, counts = [way.taps for way in ways], [way.places for way in ways]
    shifts = offsets.reshape(-1, prod(taps), len(ways), prod(counts))
    at_tap, at_place = (np.indices(one).reshape(len(ways), -1) for one in (taps, counts))
    places = [
        at_tap[axis, :, None] * way.dilation
        + (at_place[axis] * way.stride - way.pads[0])
        + shifts[:, :, axis]
        for axis, way in enumerate(ways)
    ]
    columns = sampled(data.reshape(len(shifts), -1, *data.shape[2:]), places, "linear")
    if mask is not None:
        columns = columns * mask.reshape(len(shifts), 1, prod(taps), -1)
    groups = channels // kernel.shape[1]
    rows = kernel.reshape(groups, len(kernel) // groups, -1)
    made = rows @ columns.reshape(batch, groups, -1, prod(counts))
    return np.reshape(made, (batch, -1, *counts))


def adaptive(function: str, data: Array, sizes: Sequence[int]) -> Array:
    """The "mean", "max" or flat "argmax" of windows that cut the last axes into `sizes` parts."""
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
