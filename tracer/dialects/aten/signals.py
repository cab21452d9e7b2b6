"""Fourier transforms and their windows."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.aten.joining import PAD_MODES
from tracer.dialects.aten.promotion import COMPLEX, apply, category, complex_of, floating, real_of
from tracer.dialects.aten.table import Axes, Sizes, cast, rule
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.signals import (
    centred_window,
    emit_fourier,
    emit_stft,
    last_two_swapped,
    padded_last,
    signal_from_frames,
)
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.creation import Fill
from tracer.meanings.fourier import BLACKMAN, HAMMING, HANN, AsPairs, CosineWindow, Scaling
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
# For each scaling: the one with which the opposite direction divides by the same amount.
_OPPOSITE: dict[Scaling, Scaling] = {"backward": "forward", "ortho": "ortho", "forward": "backward"}


@rule("fft_fftshift fft_ifftshift")
def shift(op: Lowering, x: Ref, dim: Axes = None) -> list[Ref]:
    def values(data: Array) -> Array:
        import numpy as np

        return np.asarray(getattr(np.fft, op.name.removeprefix("fft_"))(data, dim))

    return op.shaped(op.name, "... -> ...", values=values)


@rule(" ".join([f"fft_{kind}{rank}" for kind in _KINDS for rank in ("", "2", "n")]))
def transform(
    op: Lowering,
    x: Ref,
    n: Dim | None = None,
    s: Sizes | None = None,
    dim: Axes = None,
    norm: Scaling | None = None,
) -> Ref:
    name, shape = op.name.removeprefix("fft_"), op.shape(x)
    kind, given = name.rstrip("2n"), list(s or ([] if n is None else [n]))
    if dim is None:
        count = {"2": 2, "n": len(given) or len(shape)}.get(name[-1], 1)
        dim = list(range(-count, 0))
    axes = op.scope.axes([dim] if isinstance(dim, int) else dim, len(shape))
    lengths = [shape[axis] for axis in axes]
    if kind in ("irfft", "hfft"):
        lengths[-1] = 2 * (lengths[-1] - 1)
    lengths = [own if new == -1 else new for own, new in zip(lengths, [*given, *[-1] * len(axes)])]
    x, scaling = cast(op, x, floating(x.fact.dtype)), norm or "backward"
    if scaling not in _OPPOSITE:
        op.invalid(f"its norm {norm!r} is unknown")
    if kind == "hfft":
        return _transform_and_cast(
            op, "irfft", apply(op, "conj", x), axes, lengths, _OPPOSITE[scaling]
        )
    if kind == "ihfft":
        return apply(
            op, "conj", _transform_and_cast(op, "rfft", x, axes, lengths, _OPPOSITE[scaling])
        )
    return _transform_and_cast(op, kind, x, axes, lengths, scaling)


def _transform_and_cast(
    op: Lowering, function: str, x: Ref, axes: Sequence[int], lengths: Sizes, scaling: Scaling
) -> Ref:
    dtype = (real_of if function == "irfft" else complex_of)(x.fact.dtype)
    return cast(op, emit_fourier(op, function, x, axes, lengths, scaling), dtype)


@rule("_fft_r2c _fft_c2r _fft_c2c")
def fft_primitive(
    op: Lowering,
    x: Ref,
    dim: Sequence[int],
    normalization: int,
    onesided: bool = False,
    forward: bool = True,
    last_dim_size: Dim | None = None,
) -> Ref:
    """`normalization` is 0 for none, 1 to divide by the root of the length, 2 by the length."""
    lengths = [op.shape(x)[axis] for axis in op.scope.axes(dim, op.rank(x))]
    function = "rfft" if onesided else "fft" if forward else "ifft"
    if last_dim_size is not None:
        function, lengths[-1:] = "irfft", [last_dim_size]
    scaling = list(_OPPOSITE)[normalization % 3]
    return _transform_and_cast(
        op, function, x, dim, lengths, _OPPOSITE[scaling] if function[0] == "i" else scaling
    )


def _window(op: Lowering, x: Ref, window: Ref | None, length: int | None, size: int) -> Ref:
    ones = op.literal([length or size]), op.literal(1, real_of(x.fact.dtype))
    return centred_window(op, window or op.emit(Fill(), *ones), size)


@rule("stft")
def stft(
    op: Lowering,
    x: Ref,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Ref | None = None,
    center: bool | None = None,
    pad_mode: str = "reflect",
    normalized: bool = False,
    onesided: bool | None = None,
    return_complex: bool | None = None,
    align_to_window: bool | None = None,
) -> Ref:
    op.shape(x, 1 if op.rank(x) == 1 else 2)
    is_complex = any(category(one.fact.dtype) == COMPLEX for one in (x, window) if one)
    if op.node.op.endswith(".center") if center is None else center:
        x = padded_last(op, x, n_fft // 2, n_fft // 2, PAD_MODES.get(pad_mode, pad_mode))
    if align_to_window:
        spare = (n_fft - (win_length or n_fft)) // 2
        x = padded_last(op, x, spare, spare)
    if window or (win_length or n_fft) != n_fft:
        window = _window(op, x, window, win_length, n_fft)
        x = cast(op, x, complex_of(x.fact.dtype)) if is_complex else x
    is_half, hop = not is_complex if onesided is None else onesided, hop_length or n_fft // 4 or 1
    made = emit_stft(op, x, window, n_fft, hop, is_half, "ortho" if normalized else "backward")
    made = last_two_swapped(op, made)
    if return_complex or (return_complex is None and is_complex):
        return cast(op, made, complex_of(x.fact.dtype))
    return cast(op, op.emit(AsPairs(), made), real_of(x.fact.dtype))


@rule("istft")
def istft(
    op: Lowering,
    x: Ref,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Ref | None = None,
    center: bool = True,
    normalized: bool = False,
    length: Dim | None = None,
    return_complex: bool = False,
) -> Ref:
    op.ignore("onesided")  # a real result uses only the first half of the bins anyway
    count, hop = op.shape(x, 2 if op.rank(x) == 2 else 3)[-1], hop_length or n_fft // 4
    if length is None:
        length = (count - 1) * hop + (n_fft % 2 if center else n_fft)
    function, bins = "ifft" if return_complex else "irfft", last_two_swapped(op, x)
    frames = _transform_and_cast(
        op, function, bins, [-1], [n_fft], "ortho" if normalized else "backward"
    )
    window = _window(op, x, window, win_length, n_fft)
    return signal_from_frames(op, frames, window, hop, n_fft // 2 if center else 0, length)


@rule("hann_window hamming_window blackman_window")
def cosine_window(
    op: Lowering,
    window_length: Dim,
    periodic: bool = True,
    alpha: float = HAMMING[0],
    beta: float = HAMMING[1],
    dtype: str | None = None,
) -> Ref:
    coefficients = {"hann_window": HANN, "blackman_window": BLACKMAN}.get(op.name, (alpha, beta))
    meaning = CosineWindow(coefficients, periodic, dtype or "float32")
    return op.emit(meaning, op.literal(window_length))


@rule("bartlett_window kaiser_window")
def other_window(op: Lowering, window_length: Dim, dtype: str | None = None) -> list[Ref]:
    return with_shapes(op, op.name, (window_length,), dtypes=[dtype or "float32"])


@rule("fft_fftfreq fft_rfftfreq")
def frequencies(op: Lowering, n: Dim, dtype: str | None = None) -> list[Ref]:
    count = n // 2 + 1 if op.name == "fft_rfftfreq" else n
    return with_shapes(op, op.name, (count,), dtypes=[dtype or "float32"])
