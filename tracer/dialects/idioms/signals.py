"""Fourier transforms in one spelling, and the short-time ones as steps."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.fourier import AsPairs, Fourier, Frames, OverlapAdd, Scaling
from tracer.meanings.movement import BroadcastTo, Pad
from tracer.steps.record import Ref


def transformed(
    op: Lowering,
    function: str,
    data: Ref,
    axes: Sequence[int],
    lengths: Sequence[Dim] | None = None,
    scaling: Scaling = "backward",
) -> Ref:
    """Without `lengths`, the data are taken as they are."""
    if (rank := rank_of(data)) is not None:
        axes = op.scope.axes(axes, rank)
    if lengths is None:
        lengths = [op.shape(data)[axis] for axis in axes]
        if function == "irfft":
            lengths[-1] = 2 * (lengths[-1] - 1)
    meaning = Fourier(function, tuple(axes), scaling)
    return op.emit(meaning, data, op.literal(lengths))


def as_pairs(op: Lowering, numbers: Ref, like: Ref) -> Ref:
    return cast(op, op.emit(AsPairs(), numbers), like.fact.dtype)


def padded_last(op: Lowering, data: Ref, before: Dim, after: Dim, mode: str = "constant") -> Ref:
    """Pads the last axis. A negative amount crops."""
    if before == after == 0:
        return data
    others = [0] * (op.rank(data) - 1)
    return op.emit(Pad(mode), data, op.literal([*others, before]), op.literal([*others, after]))


def centred(op: Lowering, window: Ref, size: Dim) -> Ref:
    """A window in the middle of a frame that may be longer."""
    spare = size - op.shape(window, 1)[0]
    return padded_last(op, window, spare // 2, spare - spare // 2)


def short_time(
    op: Lowering,
    signal: Ref,
    window: Ref | None,
    size: Dim,
    hop: Dim,
    is_half: bool = True,
    scaling: Scaling = "backward",
) -> Ref:
    """(..., samples) to (..., frames, bins)."""
    frames = op.emit(Frames(op.rank(signal) - 1), signal, op.literal([size, hop]))
    if window:
        frames = op.emit(Pointwise("mul"), frames, window)
    return transformed(op, "rfft" if is_half else "fft", frames, [-1], [size], scaling)


def overlapped(op: Lowering, frames: Ref, window: Ref, hop: Dim, start: Dim, length: Dim) -> Ref:
    """Undoes the framing and the window: `length` samples from `start` on, and 0 past the end."""
    step = op.literal([hop])
    signal = op.emit(OverlapAdd(), op.emit(Pointwise("mul"), frames, window), step)
    squares = op.emit(Pointwise("square"), window)
    each = op.emit(BroadcastTo(), squares, op.literal(op.shape(frames)[-2:]))
    signal = op.emit(Pointwise("div_no_nan"), signal, op.emit(OverlapAdd(), each, step))
    return padded_last(op, signal, -start, start + length - op.shape(signal)[-1])
