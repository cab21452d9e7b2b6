"""Recurrent layers and spectrograms."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.table import (
    blob,
    blobs,
    chosen,
    dialect,
    positive,
    stored,
    viewed,
    weight,
)
from tracer.meanings.meaning import Array
from tracer.meanings.recurrence import Recurrence
from tracer.meanings.window import Window
from tracer.steps.record import Ref

_GATES = {"RNN": "h", "GRU": "rzh", "LSTM": "ifoc"}


@dialect.op(*_GATES)
def recurrent(op: Lowering) -> list[Ref]:
    data, *states = [viewed(op, one, 2) for one in blobs(op)]
    sizes = {"ways": chosen(op, "direction", (1, 1, 2)), "out": op.attr("num_output")}
    sizes["hidden"] = op.attr("hidden_size", sizes["out"])
    names = [n for n in ("weight_xc", "bias_c", "weight_hc", "weight_hr") if stored(op, n)]
    weights: list[Ref | None] = [weight(op, name) for name in names]
    weights += [None] * (4 - len(weights))
    carried = "ways, out; ways, hidden" if op.name == "LSTM" else "ways, out"
    if len(states) != (2 if op.name == "LSTM" else 1):  # ncnn takes all of them or none
        states = []
    signature = f"steps, width; ways, rows, width; *; *; *; {carried} -> steps, ways*out; {carried}"
    cost = "steps*ways*rows*(width + out)"
    direction = chosen(op, "direction", ("forward", "reverse", "bidirectional"))
    recurrence = Recurrence(_GATES[op.name], direction, resets_product=True)
    values = None if weights[3] else partial(_recurred, recurrence)
    operands = data, *weights, *states
    return op.shaped(op.name.lower(), signature, *operands, sizes=sizes, cost=cost, values=values)


def _recurred(
    recurrence: Recurrence, data: Array, own: Array, bias: Array, carried: Array, *states: Array
) -> list[Array]:
    """A bias is the sum of the data's and the state's, but for a GRU's fourth: its new gate's."""
    fed, kept = bias[:, : len(recurrence.gates)], 0 * bias[:, : len(recurrence.gates)]
    if recurrence.gates == _GATES["GRU"]:
        kept[:, 2] = bias[:, 3]
    biases = fed.reshape(len(bias), -1), kept.reshape(len(bias), -1)
    first: list[Array | None] = [state[:, None] for state in states]
    first = first or [None] * (1 + ("c" in recurrence.gates))
    history, *last = recurrence.run(data[:, None], (own, carried), biases, first)
    return [history.reshape(len(data), -1), *[state[:, 0] for state in last]]


@dialect.op("Spectrogram")
def spectrogram(op: Lowering) -> list[Ref]:
    data, points = viewed(op, blob(op), 1), positive(op, "n_fft")
    pad = points // 2 if op.attr("center", 1) == 1 else 0
    window = Window([positive(op, "hoplen", points // 4)], (), [(pad, pad)])
    sizes = {
        "frames": window.positions(op.scope, 0, op.shape(data)[0], points, 0),
        "bins": points // 2 + 1 if op.attr("onesided", 1) else points,
    }
    result = "bins, frames" if op.attr("power", 0) else "bins, frames, 2"
    return op.shaped("spectrogram", f"_ -> {result}", data, sizes=sizes)


@dialect.op("InverseSpectrogram")
def inverse_spectrogram(op: Lowering) -> list[Ref]:
    points = positive(op, "n_fft")
    hop = positive(op, "hoplen", points // 4)
    length = (op.shape(blob(op), 3)[1] - 1) * hop + (points % 2 if op.attr("center", 1) else points)
    result = "length" if op.attr("returns", 0) else "length, 2"
    sizes = {"length": dims.maximum(length, 0)}
    return op.shaped("inverse_spectrogram", f"_, _, 2 -> {result}", sizes=sizes)
