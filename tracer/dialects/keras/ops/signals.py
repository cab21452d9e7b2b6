"""Fourier transforms, and the frames of a signal."""

from __future__ import annotations

from typing import Any

from tracer import dims
from tracer.dialects.idioms.results import around
from tracer.dialects.keras.ops.binding import function, ints_of, shaped, sizes_of
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.steps.record import Ref

shaped("tf.signal.fft tf.signal.ifft tf.signal.fft2d tf.signal.ifft2d(input)", "... -> ...")


def _frame_count(op: Lowering, size: Dim, length: int, step: int, pads_end: bool) -> Dim:
    if step < 1:
        op.invalid(f"its frames are {step} samples apart")
    return dims.ceil_div(size, step) if pads_end else dims.maximum((size - length) // step + 1, 0)


@function(
    "ops.ExtractSequences(x! sequence_length sequence_stride pad_end=false axis=-1)",
    "tf.signal.frame(signal! frame_length frame_step pad_end=false axis=-1)",
)
def frames(op: Lowering, data: Ref, length: Any, step: Any, pads_end: bool, axis: int) -> list[Ref]:
    width, stride = ints_of(op, [length, step])
    size = op.shape(data)[op.scope.axis(axis, op.rank(data))]
    count = _frame_count(op, size, width, stride, pads_end)
    sizes = around(op, data, axis) | {"count": count, "width": width}
    return op.shaped("frames", "* -> *before, count, width, *after", data, sizes=sizes)


@function("tf.signal.stft(signals! frame_length frame_step fft_length=null pad_end=false)")
def tf_stft(op: Lowering, data: Ref, length: Any, step: Any, fft: Any, pads_end: bool) -> list[Ref]:
    width, stride = ints_of(op, [length, step])
    (transform,) = sizes_of(op, fft or 1 << (width - 1).bit_length())
    count = _frame_count(op, op.shape(data)[-1], width, stride, pads_end)
    sizes = {"count": count, "bins": transform // 2 + 1}
    dtype = "complex128" if data.fact.dtype == "float64" else "complex64"
    return op.shaped("stft", "..., _ -> ..., count, bins", data, dtypes=[dtype], sizes=sizes)


@function("ops.FFT ops.FFT2 ops.IFFT2(x)")
def fourier(op: Lowering, parts: list[Ref]) -> list[Ref]:
    return op.shaped(op.name, "...; ... -> ...; ...", *parts)


@function("ops.RFFT(x! fft_length=null)")
def real_fourier(op: Lowering, data: Ref, length: int | None) -> list[Ref]:
    sizes = {"bins": (length or op.shape(data)[-1]) // 2 + 1}
    return op.shaped("rfft", "..., _ -> ..., bins; ..., bins", data, sizes=sizes)


@function("ops.IRFFT(x fft_length=null)")
def inverse_real_fourier(op: Lowering, parts: list[Ref], length: int | None) -> list[Ref]:
    sizes = {"T": length or 2 * (op.shape(parts[0])[-1] - 1)}
    return op.shaped("irfft", "..., bins; ..., bins -> ..., T", *parts, sizes=sizes)


@function("ops.STFT(x! sequence_stride fft_length center)")
def stft(op: Lowering, data: Ref, stride: int, length: int, is_centred: bool) -> list[Ref]:
    padded = op.shape(data)[-1] + (length // 2 * 2 if is_centred else 0)
    sizes = {"frames": (padded - length) // stride + 1, "bins": length // 2 + 1}
    return op.shaped("stft", "..., _ -> ..., frames, bins; ..., frames, bins", data, sizes=sizes)
