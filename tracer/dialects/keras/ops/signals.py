"""Fourier transforms, and the frames of a signal."""

from __future__ import annotations

from typing import Any

from tracer import dims
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.movement import stacked
from tracer.dialects.idioms.signals import centred_window, emit_fourier, emit_stft, padded_last
from tracer.dialects.keras.ops.binding import function, ints_of, sizes_of
from tracer.dialects.lowering import Lowering
from tracer.meanings.creation import Fill
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.fourier import HAMMING, HANN, AsComplex, CosineWindow, Frames
from tracer.meanings.movement import Pad, with_size
from tracer.steps.record import Ref


@function("tf.signal.fft tf.signal.ifft tf.signal.fft2d tf.signal.ifft2d(input!)")
def tf_fourier(op: Lowering, data: Ref) -> Ref:
    name = op.name.removeprefix("tf.signal.")
    return emit_fourier(op, name.removesuffix("2d"), data, [-2, -1] if "2d" in name else [-1])


@function(
    "ops.ExtractSequences(x! sequence_length sequence_stride pad_end=false axis=-1)",
    "tf.signal.frame(signal! frame_length frame_step pad_end=false axis=-1)",
)
def frames(op: Lowering, data: Ref, length: Any, step: Any, pads_end: bool, axis: int) -> Ref:
    (width, stride), axis = ints_of(op, [length, step]), op.scope.axis(axis, op.rank(data))
    if pads_end and stride > 0:
        size, before = op.shape(data)[axis], [0] * op.rank(data)
        after = with_size(
            tuple(before), axis, (dims.ceil_div(size, stride) - 1) * stride + width - size
        )
        data = op.emit(Pad(), data, op.literal(before), op.literal(after))
    return op.emit(Frames(axis, may_be_empty=not pads_end), data, op.literal([width, stride]))


@function("tf.signal.stft(signals! frame_length frame_step fft_length=null pad_end=false)")
def tf_stft(op: Lowering, data: Ref, length: Any, step: Any, fft: Any, pads_end: bool) -> Ref:
    (width,) = ints_of(op, length)
    # For an odd length, TensorFlow's periodic window equals the symmetric one.
    window = op.emit(CosineWindow(HANN, width % 2 == 0, data.fact.dtype), op.literal(width))
    tapered = op.emit(Pointwise("mul"), frames(op, data, width, step, pads_end, -1), window)
    return emit_fourier(
        op, "rfft", tapered, [-1], sizes_of(op, fft or 1 << (width - 1).bit_length())
    )


def _to_complex(op: Lowering, parts: list[Ref]) -> Ref:
    return op.emit(AsComplex(), stacked(op, parts, op.rank(parts[0])))


def _from_complex(op: Lowering, numbers: Ref, like: Ref) -> list[Ref]:
    return [op.emit(Pointwise(part, dtype=like.fact.dtype), numbers) for part in ("real", "imag")]


@function("ops.FFT ops.FFT2 ops.IFFT2(x)")
def fourier(op: Lowering, parts: list[Ref]) -> list[Ref]:
    name = op.name.removeprefix("ops.").lower()
    made = emit_fourier(
        op, name.rstrip("2"), _to_complex(op, parts), [-2, -1] if "2" in name else [-1]
    )
    return _from_complex(op, made, parts[0])


@function("ops.RFFT(x! fft_length=null)")
def real_fourier(op: Lowering, data: Ref, length: int | None) -> list[Ref]:
    return _from_complex(
        op, emit_fourier(op, "rfft", data, [-1], [length] if length else None), data
    )


@function("ops.IRFFT(x fft_length=null)")
def inverse_real_fourier(op: Lowering, parts: list[Ref], length: int | None) -> Ref:
    made = emit_fourier(op, "irfft", _to_complex(op, parts), [-1], [length] if length else None)
    return cast(op, made, parts[0].fact.dtype)


@function("ops.STFT(x! sequence_length sequence_stride fft_length window=null center=true)")
def stft(
    op: Lowering, data: Ref, width: int, stride: int, length: int, taper: Any, is_centred: bool
) -> list[Ref]:
    if is_centred:
        data = padded_last(op, data, length // 2, length // 2, "reflect")
    size, dtype = op.literal([width]), data.fact.dtype
    if taper is None and width == length:
        window = op.emit(Fill(), size, op.literal(1, dtype))
    elif taper in ("hann", "hamming") and width % 2 == 0:
        window = op.emit(CosineWindow(HANN if taper == "hann" else HAMMING, True, dtype), size)
    else:  # Keras's back ends disagree on odd-length windows, and on a short rectangular one
        (window,) = op.shaped("window", "[n] -> n", size, dtypes=[dtype])
    return _from_complex(
        op, emit_stft(op, data, centred_window(op, window, length), length, stride), data
    )
