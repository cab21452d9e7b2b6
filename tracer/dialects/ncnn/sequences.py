"""Recurrent layers and spectrograms."""

from __future__ import annotations

from collections.abc import Sequence

from tracer import dims
from tracer.dialects.idioms.movement import reshaped, unstacked
from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.idioms.recurrent import DIRECTIONS, emit_recurrent, joined
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.idioms.signals import (
    centred_window,
    emit_fourier,
    emit_stft,
    last_two_swapped,
    padded_last,
    signal_from_frames,
)
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.table import (
    at_rank,
    blob,
    blobs,
    dialect,
    enum_attr,
    stored,
    weight,
)
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.fourier import HAMMING, HANN, AsComplex, AsPairs, CosineWindow, Scaling
from tracer.meanings.movement import Split
from tracer.meanings.recurrent import USUAL_ACTIVATIONS, Recurrent
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import DropAxes, InsertAxes
from tracer.steps.record import Ref

_GATES = {"RNN": "h", "GRU": "rzh", "LSTM": "ifoc"}


@dialect.op(*_GATES)
def recurrent(op: Lowering) -> list[Ref]:
    data, *states = [at_rank(op, one, 2) for one in blobs(op)]
    sizes = {"directions": enum_attr(op, "direction", (1, 1, 2)), "out": op.attr("num_output")}
    sizes["hidden"] = op.attr("hidden_size", sizes["out"])
    names = [n for n in ("weight_xc", "bias_c", "weight_hc", "weight_hr") if stored(op, n)]
    weights: list[Ref | None] = [weight(op, name) for name in names]
    weights += [None] * (4 - len(weights))
    carried = "directions, out; directions, hidden" if op.name == "LSTM" else "directions, out"
    if len(states) != (2 if op.name == "LSTM" else 1):  # ncnn takes all of them or none
        states = []
    given = f"steps, width; directions, rows, width; *; *; *; {carried}"
    signature = f"{given} -> steps, directions*out; {carried}"
    cost = "steps*directions*rows*(width + out)"
    operands = data, *weights, *states
    if results := results_if_mismatched(
        op, op.name.lower(), signature, *operands, sizes=sizes, cost=cost
    ):
        return results
    reversals, data = (
        enum_attr(op, "direction", list(DIRECTIONS.values())),
        op.emit(InsertAxes([1]), data),
    )
    own = zip(*[unstacked(op, one, 0, len(reversals)) for one in weights if one])
    first = [op.emit_all(Split(0, len(reversals)), one) for one in states]
    runs = [
        _one_direction(op, data, reversals[index], parts, [one[index] for one in first])
        for index, parts in enumerate(own)
    ]
    history, *last = zip(*runs)
    return [op.emit(DropAxes([1]), joined(op, history)), *[joined(op, one, 0) for one in last]]


def _one_direction(
    op: Lowering, data: Ref, reverse: bool, weights: Sequence[Ref], states: Sequence[Ref]
) -> list[Ref]:
    """ncnn stores the input's and the state's bias summed.

    A GRU's fourth block is its reset_bias.
    """
    kernel, bias, state_kernel, *projection = weights
    bias, extras = reshaped(op, bias, [-1]), dict(zip(["projection"], projection))
    if op.name == "GRU":
        sizes = op.literal(op.shape(state_kernel))
        bias, extras["reset_bias"] = op.emit_all(Split(0, 2), bias, sizes)
    layer = Recurrent(op.name.lower(), USUAL_ACTIVATIONS[op.name.lower()], reverse)
    return emit_recurrent(
        op, layer, _GATES[op.name], data, [kernel, state_kernel, bias], states, **extras
    )


def _window(op: Lowering, points: int) -> Ref:
    coefficients = enum_attr(op, "window_type", ((1.0,), HANN, HAMMING))
    meaning = CosineWindow(coefficients, True, "float32", lone_is_one=False)
    return centred_window(
        op, op.emit(meaning, op.literal(positive_attr(op, "winlen", points))), points
    )


def _normalized(op: Lowering, function: str, data: Ref, window: Ref) -> Ref:
    """With normalized=2, scales by the window's L2 norm."""
    if op.attr("normalized", 0) != 2:
        return data
    return op.emit(Pointwise(function), data, op.emit(Reduce("l2", None), window))


@dialect.op("Spectrogram")
def spectrogram(op: Lowering) -> Ref:
    data, points = at_rank(op, blob(op), 1), positive_attr(op, "n_fft", 0)
    mode = enum_attr(op, "pad_type", ("constant", "edge", "reflect"), 2)
    if op.attr("center", 1) == 1:
        data = padded_last(op, data, points // 2, points // 2, mode)
    window, hop = _window(op, points), positive_attr(op, "hoplen", points // 4)
    scaling: Scaling = "ortho" if op.attr("normalized", 0) == 1 else "backward"
    made = emit_stft(op, data, window, points, hop, bool(op.attr("onesided", 1)), scaling)
    made = last_two_swapped(op, _normalized(op, "div", made, window))
    if not (power := op.attr("power", 0)):
        return op.emit(AsPairs(), made)
    made = op.emit(Pointwise("abs", dtype="float32"), made)
    return op.emit(Pointwise("square"), made) if power == 2 else made


@dialect.op("InverseSpectrogram")
def inverse_spectrogram(op: Lowering) -> list[Ref]:
    points, is_centred = positive_attr(op, "n_fft", 0), op.attr("center", 1)
    hop, (bins, count, _) = positive_attr(op, "hoplen", points // 4), op.shape(blob(op), 3)
    length = dims.maximum((count - 1) * hop + (points % 2 if is_centred else points), 0)
    returns = op.attr("returns", 0)
    signature = f"_, _, 2 -> {'length' if returns else 'length, 2'}"
    # For half a spectrum, ncnn's imaginary results also depend on the imaginary parts of the two
    # end bins, which an irfft ignores. So only the real results have values.
    if bins != points and (bins != points // 2 + 1 or returns != 1):
        return op.shaped("inverse_spectrogram", signature, sizes={"length": length})
    scaling: Scaling = "ortho" if op.attr("normalized", 0) == 1 else "backward"
    spectra, window = last_two_swapped(op, op.emit(AsComplex(), blob(op))), _window(op, points)
    frames = emit_fourier(
        op, "ifft" if bins == points else "irfft", spectra, [1], [points], scaling
    )
    frames = _normalized(op, "mul", frames, window)
    signal = signal_from_frames(
        op, frames, window, hop, points // 2 if is_centred == 1 else 0, length
    )
    part = Pointwise("real" if returns == 1 else "imag", dtype="float32")
    return [op.emit(part if returns else AsPairs(), signal)]
