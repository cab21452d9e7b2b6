"""Lowers Fourier transforms, including short-time ones, to the same steps for every format."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.operands import rank_of, with_rank
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.fourier import (
    HANN,
    AsPairs,
    CosineWindow,
    Fourier,
    Frames,
    OverlapAdd,
    Scaling,
)
from tracer.meanings.movement import BroadcastTo, Pad
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Ref


def emit_fourier(
    op: Lowering,
    function: str,
    data: Ref,
    axes: Sequence[int],
    lengths: Sequence[Dim] | None = None,
    scaling: Scaling = "backward",
) -> Ref:
    """Emits a Fourier transform. By default, the lengths follow from the data's own sizes."""
    if (rank := rank_of(data)) is not None:
        axes = op.scope.axes(axes, rank)
    if lengths is None:
        lengths = [op.shape(data)[axis] for axis in axes]
        if function == "irfft":
            lengths[-1] = 2 * (lengths[-1] - 1)
    if rank is not None:  # a transform of one sample changes nothing
        pairs = list(zip(axes, lengths))
        pairs[:-1] = [(a, n) for a, n in pairs[:-1] if (n, op.shape(data)[a]) != (1, 1)]
        axes, lengths = [a for a, _ in pairs], [n for _, n in pairs]
    meaning = Fourier(function, tuple(axes), scaling)
    return op.emit(meaning, data, op.literal(lengths))


def as_pairs(op: Lowering, numbers: Ref, like: Ref) -> Ref:
    """Complex numbers as (real, imaginary) pairs, in the element type of `like`."""
    return cast(op, op.emit(AsPairs(), numbers), like.fact.dtype)


def last_two_swapped(op: Lowering, data: Ref) -> Ref:
    """Turns (..., frames, bins) into (..., bins, frames), or back."""
    last = op.rank(data) - 1
    return op.emit(Transpose([*range(last - 1), last, last - 1]), data)


def padded_last(op: Lowering, data: Ref, before: Dim, after: Dim, mode: str = "constant") -> Ref:
    """Pads the last axis. A negative amount crops."""
    if before == after == 0:
        return data
    others = [0] * (op.rank(data) - 1)
    return op.emit(Pad(mode), data, op.literal([*others, before]), op.literal([*others, after]))


def centred_window(op: Lowering, window: Ref, size: Dim) -> Ref:
    """Pads a window with zeros on both sides, to the size of a frame."""
    spare = size - op.shape(window, 1)[0]
    return padded_last(op, window, spare // 2, spare - spare // 2)


def emit_stft(
    op: Lowering,
    signal: Ref,
    window: Ref | None,
    size: Dim,
    hop: Dim,
    is_half: bool = True,
    scaling: Scaling = "backward",
) -> Ref:
    """The short-time Fourier transform, from (..., samples) to (..., frames, bins)."""
    frames = op.emit(Frames(op.rank(signal) - 1), signal, op.literal([size, hop]))
    if window:
        frames = op.emit(Pointwise("mul"), frames, window)
    return emit_fourier(op, "rfft" if is_half else "fft", frames, [-1], [size], scaling)


def signal_from_frames(
    op: Lowering, frames: Ref, window: Ref, hop: Dim, start: Dim, length: Dim
) -> Ref:
    """Rebuilds a signal from windowed frames, as the last part of an inverse STFT.

    It gives `length` samples from `start` on, with zeros past the end.
    """
    step = op.literal([hop])
    signal = op.emit(OverlapAdd(), op.emit(Pointwise("mul"), frames, window), step)
    squares = op.emit(Pointwise("square"), window)
    each = op.emit(BroadcastTo(), squares, op.literal(op.shape(frames)[-2:]))
    signal = op.emit(Pointwise("div_no_nan"), signal, op.emit(OverlapAdd(), each, step))
    return padded_last(op, signal, -start, start + length - op.shape(signal)[-1])


def audio_spectrogram(op: Lowering, audio: Ref, size: int, hop: int, is_squared: bool) -> Ref:
    """TensorFlow's AudioSpectrogram, from (samples, channels) to (channels, frames, bins)."""
    if size < 1:
        op.invalid(f"its window is {size} samples")
    signal = op.emit(Transpose([1, 0]), with_rank(op, audio, 2))
    frames = op.emit(Frames(1, may_be_empty=True), signal, op.literal([size, hop]))
    window = op.emit(CosineWindow(HANN, True, "float32"), op.literal(size))
    tapered, length = op.emit(Pointwise("mul"), frames, window), 1 << (size - 1).bit_length()
    bins = op.emit(
        Pointwise("abs", dtype="float32"), emit_fourier(op, "rfft", tapered, [2], [length])
    )
    return op.emit(Pointwise("square"), bins) if is_squared else bins
