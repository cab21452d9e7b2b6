"""Fourier transforms and their windows."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.aten.promotion import COMPLEX, category, complex_of, floating, real_of
from tracer.dialects.aten.table import Axes, Sizes, rule, shaped
from tracer.dialects.idioms.results import opaque
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.steps.record import Ref

_KINDS = ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft")

shaped("fft_fftshift fft_ifftshift", "... -> ...")


@rule(" ".join([f"fft_{kind}{rank}" for kind in _KINDS for rank in ("", "2", "n")]))
def transform(
    op: Lowering, x: Ref, n: Dim | None = None, s: Sizes | None = None, dim: Axes = None
) -> list[Ref]:
    name, shape = op.name.removeprefix("fft_"), list(op.shape(x))
    kind, lengths = name.rstrip("2n"), list(s or ([] if n is None else [n]))
    if dim is None:
        count = {"2": 2, "n": len(lengths) or len(shape)}.get(name[-1], 1)
        dim = list(range(-count, 0))
    axes = op.scope.axes([dim] if isinstance(dim, int) else dim, len(shape))
    is_to_real = kind in ("irfft", "hfft")
    if is_to_real and lengths[-1:] in ([], [-1]):
        shape[axes[-1]] = 2 * (shape[axes[-1]] - 1)
    for axis, length in zip(axes, lengths):
        shape[axis] = shape[axis] if length == -1 else length
    if kind in ("rfft", "ihfft"):
        shape[axes[-1]] = shape[axes[-1]] // 2 + 1
    dtype = (real_of if is_to_real else complex_of)(floating(x.fact.dtype))
    return opaque(op, name, tuple(shape), dtypes=[dtype])


@rule("_fft_r2c _fft_c2r _fft_c2c")
def primitive(
    op: Lowering,
    x: Ref,
    dim: Sequence[int],
    onesided: bool = False,
    last_dim_size: Dim | None = None,
) -> list[Ref]:
    shape = list(op.shape(x))
    for axis in op.scope.axes(dim, len(shape))[-1:]:
        whole = shape[axis] if last_dim_size is None else last_dim_size
        shape[axis] = whole // 2 + 1 if onesided else whole
    dtype = (real_of if op.name == "_fft_c2r" else complex_of)(x.fact.dtype)
    return opaque(op, op.name, tuple(shape), dtypes=[dtype])


@rule("stft")
def short_time(
    op: Lowering,
    x: Ref,
    n_fft: int,
    hop_length: int | None = None,
    window: Ref | None = None,
    center: bool | None = None,
    onesided: bool | None = None,
    return_complex: bool | None = None,
) -> list[Ref]:
    *batch, length = op.shape(x, 1 if op.rank(x) == 1 else 2)
    is_complex = any(category(one.fact.dtype) == COMPLEX for one in (x, window) if one)
    if op.node.op.endswith(".center") if center is None else center:
        length += n_fft // 2 * 2
    op.scope.at_most(n_fft, length, what="frame and the signal")
    bins = n_fft // 2 + 1 if onesided or (onesided is None and not is_complex) else n_fft
    shape = (*batch, bins, (length - n_fft) // (hop_length or n_fft // 4 or 1) + 1)
    if return_complex or (return_complex is None and is_complex):
        return opaque(op, "stft", shape, dtypes=[complex_of(x.fact.dtype)])
    return opaque(op, "stft", (*shape, 2), dtypes=[real_of(x.fact.dtype)])


@rule("istft")
def inverse_short_time(
    op: Lowering,
    x: Ref,
    n_fft: int,
    hop_length: int | None = None,
    center: bool = True,
    length: Dim | None = None,
    return_complex: bool = False,
) -> list[Ref]:
    *batch, _, frames = op.shape(x, 2 if op.rank(x) == 2 else 3)
    if length is None:
        length = (frames - 1) * (hop_length or n_fft // 4) + (n_fft % 2 if center else n_fft)
    dtype = x.fact.dtype if return_complex else real_of(x.fact.dtype)
    return opaque(op, "istft", (*batch, length), dtypes=[dtype])


@rule("hann_window hamming_window blackman_window bartlett_window kaiser_window")
def taper(op: Lowering, window_length: Dim, dtype: str | None = None) -> list[Ref]:
    return opaque(op, op.name, (window_length,), dtypes=[dtype or "float32"])


@rule("fft_fftfreq fft_rfftfreq")
def frequencies(op: Lowering, n: Dim, dtype: str | None = None) -> list[Ref]:
    count = n // 2 + 1 if op.name == "fft_rfftfreq" else n
    return opaque(op, op.name, (count,), dtypes=[dtype or "float32"])
