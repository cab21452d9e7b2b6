"""Fourier transforms and their windows. A last axis of 1 or 2 holds real or complex numbers."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.operands import rank_of, with_rank
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.signals import as_pairs, emit_fourier, emit_stft
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.deferred import vague
from tracer.dialects.onnx.table import dialect, dtype_attr, known_ints
from tracer.meanings.fourier import BLACKMAN, HAMMING, HANN, AsComplex, CosineWindow
from tracer.meanings.meaning import Array
from tracer.meanings.reshaping import DropAxes, InsertAxes
from tracer.steps.record import Ref

_WINDOWS = {"HannWindow": HANN, "HammingWindow": (25 / 46, 21 / 46), "BlackmanWindow": BLACKMAN}


@dialect.op(*_WINDOWS)
def window(op: Lowering) -> Ref:
    coefficients = _WINDOWS[op.node.op]
    if op.node.op == "HammingWindow" and op.node.version >= 29:
        coefficients = tuple(map(op.attr, ("alpha", "beta"), HAMMING))
    periodic, dtype = bool(op.attr("periodic", 1)), dtype_attr(op, "output_datatype", "float32")
    return op.emit(CosineWindow(coefficients, periodic, dtype, lone_is_one=False), op.input(0))


@dialect.op("MelWeightMatrix")
def mel_weights(op: Lowering) -> list[Ref]:
    op.inputs(5)
    signature, dtype = (
        "[bins]; [length] -> length//2 + 1, bins",
        dtype_attr(op, "output_datatype", "float32"),
    )
    return op.shaped(op.node.op, signature, dtypes=[dtype], values=_mel_triangles)


def _mel_triangles(*operands: Array) -> Array:
    """Each triangle's corners are rounded down to whole bins of the spectrum."""
    import numpy as np

    count, length, rate, *edges = (one.item() for one in operands)
    low, high = np.log1p(np.array(edges) / 700)
    hertz = 700 * np.expm1(low + np.arange(count + 2) * (high - low) / (count + 2))
    corners = (length + 1) * hertz // rate
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(length // 2 + 1)[:, None]
    rising, falling = (bins - left) / (peak - left), (right - bins) / (right - peak)
    weights = np.where(bins == peak, 1, np.where(bins < peak, rising, falling))
    return np.maximum(weights, 0).astype(np.float32)


def _without_last_axis(op: Lowering, data: Ref) -> Ref:
    """Removes the signal's last axis, which holds a real number or a (real, imaginary) pair."""
    parts = op.shape(data)[-1]
    return op.emit(DropAxes([-1]) if parts == 1 else AsComplex(may_be_real=parts != 2), data)


@dialect.op("DFT")
def dft(op: Lowering) -> Ref:
    data, length, given = op.input(0), op.optional(1), op.optional(2)
    if given and known_ints(op, given) is None:
        return vague(op, given, data.fact.dtype, rank_of(data))
    rank = op.rank(data)
    axis = op.integer(given) if given else op.attr("axis", 1 if op.node.version < 20 else -2)
    axis = op.scope.axis(axis, rank)
    is_bare = rank == 2 and axis == 1  # onnxruntime also takes a real signal as (batch, length)
    if axis == rank - 1 and not is_bare:
        op.invalid("its axis is the one that holds the real and imaginary parts")
    function = "i" * bool(op.attr("inverse", 0)) + "r" * bool(op.attr("onesided", 0)) + "fft"
    signal = data if is_bare else _without_last_axis(op, data)
    made = emit_fourier(op, function, signal, [axis], op.sizes(length, 1) if length else None)
    if function == "irfft":
        if op.shape(made)[axis] // 2 + 1 != op.shape(signal)[axis]:
            # For a spectrum of another length, onnxruntime's values differ from NumPy's.
            return with_shapes(op, "dft", (*op.shape(made), 1))[0]
        return op.emit(InsertAxes([-1]), cast(op, made, data.fact.dtype))
    return as_pairs(op, made, data)


@dialect.op("STFT")
def stft(op: Lowering) -> Ref:
    data, step = op.inputs(2)
    # torch exports a real signal without its last axis, and onnxruntime accepts that.
    signal = data if rank_of(data) == 2 else _without_last_axis(op, with_rank(op, data, 3))
    weights, given = op.optional(2), op.optional(3)
    frame = op.shape(weights, 1)[0] if weights else op.shape(signal)[1]
    if given:
        (stated,) = op.sizes(given, 1)
        frame = op.scope.equal(frame, stated, what="window and frame_length") if weights else stated
    (hop,) = op.sizes(step, 1)
    if hop == 0:
        op.invalid("its frame_step is 0")
    weights = weights and with_rank(op, weights, 1)
    spectra = emit_stft(op, signal, weights, frame, hop, bool(op.attr("onesided", 1)))
    return as_pairs(op, spectra, data)
