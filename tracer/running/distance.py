"""Measures the error between two tensors, summed over any number of samples in fixed memory."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tracer.compare.measured import Measured
from tracer.compare.thresholds import MASKED_SCORE, NO_LIMIT
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

# Where a tensor is nearly 0 through cancellation, rounding is as large as the signal.
NEGLIGIBLE = 1e-6
_SAFE = 1e15  # the sum of the squares of smaller numbers fits in a float32


def decibels(signal: float, noise: float) -> float:
    """The ratio of two root mean squares, in dB."""
    if not (signal and noise):
        return -math.inf if noise else math.inf
    return 20 * (math.log10(signal) - math.log10(noise))


def are_comparable(first: Array, second: Array) -> bool:
    """Whether two arrays can be compared element by element."""
    is_alike = (first.dtype.kind == "c") == (second.dtype.kind == "c")
    return is_alike and first.squeeze().shape == second.squeeze().shape


@dataclass(slots=True)
class AxisSums:
    """Sums for each index of one axis."""

    signal: Array  # of squares
    noise: Array
    peak: Array  # the greatest magnitude in before
    max_error: Array
    total: Array  # of before
    count: int = 0  # of the elements at one index

    def add(self, first: Array, error: Array, axis: int) -> None:
        shape = (math.prod(first.shape[:axis]), first.shape[axis], -1)
        for array, power, peak in (
            (first.reshape(shape), self.signal, self.peak),
            (error.reshape(shape), self.noise, self.max_error),
        ):
            power += np.einsum("ijk,ijk->j", array, array)
            np.maximum(peak, np.abs(array).max((0, 2)), out=peak)
        self.total += first.reshape(shape).sum((0, 2), np.float64)
        self.count += first.size // first.shape[axis]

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
        one, twin, is_broken = self._finite(_floats(first), _floats(second.reshape(first.shape)))
        error = twin - one
        signal, other, noise = map(_norm, (one, twin, error))
        self.signal, self.other = math.hypot(self.signal, signal), math.hypot(self.other, other)
        self.noise = math.hypot(self.noise, noise)
        self.max_error = max(self.max_error, _peak(error))
        self.is_broken |= is_broken
        for axis in sorted(self._axes):
            size = one.shape[axis] if axis < one.ndim else 0
            slices = self.slices.setdefault(axis, AxisSums(*np.zeros((5, size))))
            if size and size == len(slices.signal):
                slices.add(one, error, axis)
            else:
                self._axes.remove(axis)
                del self.slices[axis]
        return math.inf if is_broken else noise / (signal or NEGLIGIBLE)

    def _finite(self, one: Array, twin: Array) -> tuple[Array, Array, bool]:
        """Both arrays with 0 where they are masked or not finite, and a flag.

        The flag says that one has a NaN or Inf where the other has something else.
        """
        most = _SAFE if self._masked == -NO_LIMIT else -self._masked
        if _peak(one) < most and _peak(twin) < most:
            return one, twin, False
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


def _floats(array: Array) -> Array:
    if array.dtype.kind == "c":
        array = np.stack([array.real, array.imag], -1)
    return np.atleast_1d(array).astype(np.result_type(array.dtype, np.float32), copy=False)


def _peak(array: Array) -> float:
    """The greatest magnitude, or NaN if any element is NaN."""
    return float(np.maximum(array.max(), -array.min()))


def _norm(array: Array) -> float:
    scale = 1.0 if array.dtype == np.float32 else _peak(array) or 1.0  # so that no square overflows
    flat = np.ravel(array if scale == 1 else array / scale)
    return scale * math.sqrt(np.einsum("i,i", flat, flat, dtype=np.float64))
