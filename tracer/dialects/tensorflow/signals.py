"""Fourier transforms and audio."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.operands import nonnegative_sizes, require_min_rank
from tracer.dialects.idioms.signals import audio_spectrogram, emit_fourier
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.table import dialect, emit_results, result_like, shaped
from tracer.facts.fact import Fact
from tracer.steps.record import Ref

shaped("Mfcc", "C,T,_; () -> C,T,dct_coefficient_count", sizes={"dct_coefficient_count": 13})
shaped("EncodeWav", "_,_; () -> ()", "string")


@dialect.op(*[a + b + c for a in ("", "Batch") for b in ("FFT", "IFFT") for c in ("", "2D", "3D")])
def complex_fft(op: Lowering) -> Ref:
    data, rank = op.input(0), int(op.name[-2]) if op.name.endswith("D") else 1
    if data.fact.shape is None:
        return result_like(op, data)
    require_min_rank(op, data, rank)
    op.ignore("Tcomplex")
    return emit_fourier(op, "ifft" if "IFFT" in op.name else "fft", data, range(-rank, 0))


@dialect.op("RFFT", "RFFT2D", "RFFT3D", "IRFFT", "IRFFT2D", "IRFFT3D")
def real_fft(op: Lowering) -> list[Ref]:
    """The input is cropped to the stated lengths. It may be shorter only if it is empty."""
    data, name = op.input(0), op.name
    rank = int(name[-2]) if name.endswith("D") else 1
    signal = nonnegative_sizes(op, op.input(1), rank)
    spectrum = (*signal[:-1], signal[-1] // 2 + 1 if signal[-1] != 0 else 0)
    op.ignore("Treal", "Tcomplex")
    function, needed, dtype = "rfft", signal, op.attr("Tcomplex", "complex64")
    if name.startswith("I"):
        function, needed, dtype = "irfft", spectrum, op.attr("Treal", "float32")
    if data.fact.shape is None:
        return [result_like(op, data, dtype)]
    require_min_rank(op, data, rank)
    shape = op.shape(data)
    for axis, length in enumerate(needed, len(shape) - rank):
        if dims.least(shape[axis]) >= 1:
            op.scope.at_most(length, shape[axis], what="transform length and input", axis=axis)
    return [cast(op, emit_fourier(op, function, data, range(-rank, 0), signal), dtype)]


@dialect.op("FFTND", "IFFTND", "RFFTND", "IRFFTND")
def fft_on_axes(op: Lowering) -> list[Ref]:
    data, lengths, axes = op.inputs(3)
    places, function = op.ints(axes), op.name.removesuffix("ND").lower()
    op.ignore("Treal", "Tcomplex")
    return [emit_fourier(op, function, data, places, nonnegative_sizes(op, lengths, len(places)))]


def _frames(op: Lowering, length: dims.Dim, window: int, step: int) -> dims.Dim:
    if window < 1 or step < 1:
        op.invalid(f"its window is {window} samples and its step {step}")
    return dims.maximum((length - window) // step + 1, 0)


@dialect.op("AudioSpectrogram")
def spectrogram(op: Lowering) -> Ref:
    settings = op.attr("window_size"), op.attr("stride"), op.attr("magnitude_squared", False)
    return audio_spectrogram(op, op.input(0), *settings)


@dialect.op("AudioMicrofrontend")
def microfrontend(op: Lowering) -> list[Ref]:
    (length,), rate = op.shape(op.input(0), 1), op.attr("sample_rate", 16000)
    window, step = op.attr("window_size", 25), op.attr("window_step", 10)  # milliseconds
    frames = _frames(op, length, window * rate // 1000, step * rate // 1000)
    kept = dims.ceil_div(frames, max(op.attr("frame_stride", 1), 1))
    stacked = 1 + op.attr("left_context", 0) + op.attr("right_context", 0)
    shape = kept, op.attr("num_channels", 32) * stacked
    return emit_results(op, Fact(op.attr("out_type", "uint16"), shape))


@dialect.op("DecodeWav")
def decode_wav(op: Lowering) -> list[Ref]:
    sizes = {name: op.attr(f"desired_{name}", -1) for name in ("samples", "channels")}
    sizes = {name: size for name, size in sizes.items() if size >= 0}
    signature = "() -> samples?,channels?; ()"
    return op.shaped("DecodeWav", signature, dtypes=["float32", "int32"], sizes=sizes)
