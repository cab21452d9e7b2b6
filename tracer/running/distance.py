"""Measures the error between two tensors, summed over any number of samples in fixed memory."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np
from msgspec import Struct

from tracer.compare.measured import Measured
from tracer.compare.thresholds import MASKED_SCORE, NO_LIMIT
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

# Where a tensor is nearly 0 through cancellation, rounding is as large as the signal.
NEGLIGIBLE = 1e-6
_SAFE = 1e15  # the sum of the squares of smaller numbers fits in a float32
_BLOCK = 1 << 16  # elements; a block of both tensors and of their error stays in the cache


def decibels(signal: float, noise: float) -> float:
    """The ratio of two root mean squares, in dB."""
    if not (signal and noise):
        return -math.inf if noise else math.inf
    return 20 * (math.log10(signal) - math.log10(noise))


def are_comparable(first: Array, second: Array) -> bool:
    """Whether two arrays can be compared element by element."""
    is_alike = (first.dtype.kind == "c") == (second.dtype.kind == "c")
    return is_alike and first.squeeze().shape == second.squeeze().shape


class AxisSums(Struct):
    """Sums for each index of one axis."""

    signal: Array  # of squares
    noise: Array
    peak: Array  # the greatest magnitude in before
    max_error: Array
    total: Array  # of before
    count: int = 0  # of the elements at one index

    def add(self, first: Array, error: Array | None, axis: int, indices: slice) -> None:
        """Adds a block that has these indices of the axis. `error` is None if it is all 0."""
        shape = (math.prod(first.shape[:axis]), first.shape[axis], -1)
        for array, power, peak in (
            (first, self.signal, self.peak),
            (error, self.noise, self.max_error),
        ):
            if array is not None:
                rows = array.reshape(shape)
                power[indices] += np.einsum("ijk,ijk->j", rows, rows)
                np.maximum(peak[indices], np.abs(rows).max((0, 2)), out=peak[indices])
        self.total[indices] += first.reshape(shape).sum((0, 2), np.float64)

    @property
    def variation(self) -> float:
        """The norm of before, once each index has its own mean taken off."""
        return math.sqrt(max(float((self.signal - self.total**2 / self.count).sum()), 0))


class ErrorSums:
    """Running sums of the signal in before's tensor, and of the error in after's.

    Each of the `axes` also gets sums for each index, as long as its size stays the same. With
    `holds_mask` the tensor feeds a softmax, so all very low scores count as equal.
    """

    def __init__(self, axes: Iterable[int] = (), *, holds_mask: bool = False) -> None:
        self.signal = self.other = self.noise = self.max_error = 0.0  # the first three are norms
        self.is_broken = False
        self.fits = True
        self.shapes: tuple[tuple[int, ...], tuple[int, ...]] = ((), ())
        self.slices: dict[int, AxisSums] = {}
        self._axes, self._masked = set(axes), MASKED_SCORE if holds_mask else -NO_LIMIT

    def add(self, first: Array, second: Array) -> float:
        """Adds a sample, and returns its error as a share of its signal."""
        if self.fits:
            self.shapes, self.fits = (first.shape, second.shape), are_comparable(first, second)
        if not are_comparable(first, second):
            return math.inf
        if not first.size:
            return 0.0
        ours, theirs = _numbers(first), _numbers(second.reshape(first.shape))
        self._count_axes(ours.shape)
        *norms, broken = zip(*[self._add_block(ours, theirs, at) for at in _blocks(ours.shape)])
        signal, other, noise = (math.hypot(*each) for each in norms)
        self.signal, self.other = math.hypot(self.signal, signal), math.hypot(self.other, other)
        self.noise = math.hypot(self.noise, noise)
        self.is_broken |= any(broken)
        return math.inf if any(broken) else noise / (signal or NEGLIGIBLE)

    def _count_axes(self, shape: tuple[int, ...]) -> None:
        """Counts a sample's elements for each axis, and drops an axis whose size has changed."""
        for axis in sorted(self._axes):
            size = shape[axis] if axis < len(shape) else 0
            slices = self.slices.setdefault(axis, AxisSums(*np.zeros((5, size))))
            if size and size == len(slices.signal):
                slices.count += math.prod(shape) // size
            else:
                self._axes.remove(axis)
                del self.slices[axis]

    def _add_block(
        self, ours: Array, theirs: Array, block: tuple[slice, ...]
    ) -> tuple[float, float, float, bool]:
        """Returns the norms of both blocks and of their error, and whether they are broken."""
        one, twin, is_broken = _floats(ours[block]), _floats(theirs[block]), False
        most = _SAFE if self._masked == -NO_LIMIT else -self._masked
        with np.errstate(all="ignore"):
            error = twin - one
        if not _peak(one) + (max_error := _peak(error)) < most:
            one, twin, is_broken = self._finite(one, twin)
            max_error = _peak(error := twin - one)
        self.max_error = max(self.max_error, max_error)
        for axis, slices in self.slices.items():
            slices.add(one, error if max_error else None, axis, block[axis])
        signal = _norm(one)
        other, noise = (_norm(twin), _norm(error)) if max_error else (signal, 0.0)
        return signal, other, noise, is_broken

    def _finite(self, one: Array, twin: Array) -> tuple[Array, Array, bool]:
        """Both arrays with 0 where they are masked or not finite, and a flag.

        The flag says that one has a NaN or Inf where the other has something else.
        """
        masked = (one <= self._masked) & (twin <= self._masked)
        finite = np.isfinite(one) & np.isfinite(twin) & ~masked
        alike = masked | (one == twin) | (np.isnan(one) & np.isnan(twin))
        one, twin = (np.where(finite, array, 0).astype(np.float64) for array in (one, twin))
        return one, twin, not (finite | alike).all()

    @property
    def peak(self) -> float:
        """The greatest magnitude in before, if an axis is summed."""
        return max([float(one.peak.max()) for one in self.slices.values()], default=0)

    @property
    def sqnr(self) -> float:
        return decibels(self.signal, self.noise)

    def measured(self, before: Ref, after: Ref, precision: str, tolerance: float) -> Measured:
        """The figures so far, and whether they are within the tolerance."""
        result = Measured(
            before, after, math.nan, math.nan, math.nan, False, self.is_broken, precision, tolerance
        )
        result.shapes = self.shapes
        if not self.fits:
            return result
        signal, other, noise = self.signal, self.other, self.noise
        result.max_error, result.sqnr, result.cosine = self.max_error, self.sqnr, float(not noise)
        if signal and other:  # by the law of cosines, which keeps its digits near 1
            turn = (noise - signal + other) / signal * (noise + signal - other) / other / 2
            result.cosine = min(max(1 - turn, -1), 1)
        is_close = noise <= tolerance * signal
        result.is_negligible = not is_close and self.max_error <= min(tolerance, NEGLIGIBLE)
        result.agrees = not self.is_broken and (is_close or result.is_negligible)
        return result


def _blocks(shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
    """Cuts a shape into blocks of at most `_BLOCK` elements, each with a slice for every axis."""
    cuts, room = [], _BLOCK
    for size in reversed(shape):
        cuts.append([slice(start, start + room) for start in range(0, size, room)])
        room = max(room // size, 1)
    return product(*reversed(cuts))


def _numbers(array: Array) -> Array:
    """The array with at least one axis, and with a last axis for the parts of complex numbers."""
    is_complex = array.dtype.kind == "c"
    return np.stack([array.real, array.imag], -1) if is_complex else np.atleast_1d(array)


def _floats(array: Array) -> Array:
    return np.ascontiguousarray(array, np.result_type(array.dtype, np.float32))


def _peak(array: Array) -> float:
    """The greatest magnitude, or NaN if any element is NaN."""
    return float(np.maximum(array.max(), -array.min()))


def _norm(array: Array) -> float:
    scale = 1.0 if array.dtype == np.float32 else _peak(array) or 1.0  # so that no square overflows
    flat = np.ravel(array if scale == 1 else array / scale).astype(np.float64, copy=False)
    return scale * math.sqrt(flat @ flat)
