"""Fourier transforms, and the framing and windows of short-time transforms.

Complex numbers have complex types here. AsComplex and AsPairs convert from and to real pairs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

from tracer import dims
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.meaning import Array, Meaning

# Which direction divides by the length. With "ortho", both divide by its square root.
Scaling: TypeAlias = Literal["backward", "ortho", "forward"]


def _complex_type(dtype: str | None) -> str | None:
    return dtype and ("complex128" if dtype in ("float64", "complex128") else "complex64")


def _real_type(dtype: str | None) -> str | None:
    return dtype and ("float64" if dtype in ("float64", "complex128") else "float32")


class Fourier(Meaning):
    """A discrete Fourier transform along `axes`.

    Operands: data, and the signal's length on each of `axes`. The data is cut or padded to that
    length. "rfft" gives, and "irfft" takes, the first half of the spectrum along the last axis.
    """

    function: str  # "fft", "ifft", "rfft" or "irfft"
    axes: Sequence[int]
    scaling: Scaling = "backward"

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        data, lengths = operands
        dtype = (_real_type if self.function == "irfft" else _complex_type)(data.dtype)
        if data.shape is None:
            return Fact(dtype, None, None, scope.lost(data))
        shape = list(data.shape)
        axes = scope.axes(self.axes, len(shape))
        for axis, length in zip(axes, scope.sizes(lengths, len(axes))):
            shape[axis] = scope.count(length)
        if self.function == "rfft" and axes and shape[axes[-1]] != 0:
            shape[axes[-1]] = shape[axes[-1]] // 2 + 1
        return Fact(dtype, tuple(shape))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, lengths = operands[0], operands[1].ravel().tolist()
        if self.function == "rfft" and data.dtype.kind == "c":
            whole = np.fft.fftn(data, lengths, self.axes, self.scaling)
            return whole.take(range(lengths[-1] // 2 + 1), self.axes[-1])
        return np.asarray(
            getattr(np.fft, f"{self.function}n")(data, lengths, self.axes, self.scaling)
        )


class AsComplex(Meaning):
    """Turns a last axis of (real, imaginary) pairs into complex numbers."""

    may_be_real: bool = False  # the axis may hold the real parts alone

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        if data.shape is None:
            return Fact(_complex_type(data.dtype), None, None, scope.lost(data))
        axis = scope.axis(-1, len(data.shape))
        check = scope.at_most if self.may_be_real else scope.equal
        check(data.shape[axis], 2, what="complex axis", axis=axis)
        return Fact(_complex_type(data.dtype), data.shape[:-1])

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        (pairs,) = operands
        numbers = np.array(pairs[..., 0], np.result_type(pairs, np.complex64))
        numbers.imag = pairs[..., 1:].sum(-1)
        return numbers


class AsPairs(Meaning):
    """Turns complex numbers into a last axis of (real, imaginary) pairs."""

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        (data,) = operands
        shape = None if data.shape is None else (*data.shape, 2)
        return Fact(_real_type(data.dtype), shape, None, data.cause)

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        return np.stack([operands[0].real, operands[0].imag], -1)


class Frames(Meaning):
    """Cuts a signal into frames, which may overlap.

    Operands: data, and [size, hop]. The axis is replaced by two: the frames, and their samples.
    """

    axis: int
    may_be_empty: bool = False  # a signal shorter than a frame gives no frames, and no error

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        shape, (size, hop) = scope.shape(operands[0]), scope.sizes(operands[1], 2)
        axis = scope.axis(self.axis, len(shape))
        if dims.greatest(hop) < 1:
            scope.fail_invalid(f"its frames are {hop} samples apart")
        count = (shape[axis] - size) // hop + 1
        if self.may_be_empty:
            count = dims.maximum(count, 0)
        elif not scope.at_most(size, shape[axis], what="frame and signal", axis=axis):
            count = 1
        return Fact(operands[0].dtype, (*shape[:axis], count, size, *shape[axis + 1 :]))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        data, (size, hop) = operands
        starts = np.arange(0, data.shape[self.axis] - size + 1, hop)
        return data.take(starts[:, None] + np.arange(size), self.axis)


class OverlapAdd(Meaning):
    """Adds up frames (..., count, size) that start `hop` apart. Operands: frames and [hop]."""

    keeps_dtype = True

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        shape, (hop,) = scope.shape(operands[0]), scope.sizes(operands[1], 1)
        count, size = shape[scope.axis(-2, len(shape)) :]
        return Fact(operands[0].dtype, (*shape[:-2], (count - 1) * hop + size))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        frames, (hop,) = operands
        *batch, count, size = frames.shape
        signal = np.zeros((*batch, (count - 1) * hop + size), frames.dtype)
        for place in range(count):
            signal[..., place * hop : place * hop + size] += frames[..., place, :]
        return signal


class CosineWindow(Meaning):
    """A window such as Hann's: a0 - a1*cos(t) + a2*cos(2*t) - ... Operand: the length."""

    coefficients: Sequence[float]
    periodic: bool  # t would reach 2*pi one sample past the end; otherwise at the last sample
    dtype: str | None
    lone_is_one: bool = True  # a window of one sample is 1, whatever the formula gives

    def infer(self, scope: Scope, /, *operands: Fact) -> Fact:
        return Fact(self.dtype, (scope.count(scope.sizes(operands[0], 1)[0]),))

    def compute(self, result: Fact, /, *operands: Array) -> Array:
        import numpy as np

        length = int(operands[0].item())
        turn = 2 * np.pi * np.arange(length) / (length - (not self.periodic))
        terms = [(-1) ** k * a * np.cos(k * turn) for k, a in enumerate(self.coefficients)]
        window: Array = np.ones(1) if length == 1 and self.lone_is_one else np.sum(terms, 0)
        return window if self.dtype == "float64" else window.astype(np.float32)


HANN, HAMMING, BLACKMAN = (0.5, 0.5), (0.54, 0.46), (0.42, 0.5, 0.08)
