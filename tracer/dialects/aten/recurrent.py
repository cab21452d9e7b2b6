"""RNN, GRU and LSTM layers and cells."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.aten.products import linear
from tracer.dialects.aten.promotion import apply
from tracer.dialects.aten.table import rule
from tracer.dialects.idioms.movement import stacked, unstacked
from tracer.dialects.idioms.recurrent import (
    emit_recurrent,
    joined,
    merged_biases,
    swap_batch_and_time,
    zeros,
)
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.lowering import Lowering
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Split
from tracer.meanings.recurrent import USUAL_ACTIVATIONS, Recurrent
from tracer.steps.record import Ref

_GATES = {"lstm": "ifco", "gru": "rzh", "rnn_tanh": "h", "rnn_relu": "h"}


@rule(" ".join(_GATES))
def layers(
    op: Lowering,
    hx: Ref | Sequence[Ref],
    params: Sequence[Ref],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool = False,
    data: Ref | None = None,
) -> list[Ref]:
    """A stack of recurrent layers. With a projection, an LSTM's state is narrower than its cell."""
    steps = "rows" if data else "batch, steps" if batch_first else "steps, batch"
    states = "layers*directions, batch, out"
    states += "; layers*directions, batch, hidden" if op.name == "lstm" else ""
    weights = "gates*hidden, width; gates*hidden, out"
    signature = f"{steps}, width; {'*; ' if data else ''}{states}; {weights}"
    gates, directions = _GATES[op.name], 1 + bidirectional
    sizes = {"gates": len(gates), "layers": num_layers, "directions": directions}
    inputs = "width + (layers - 1)*directions*out + layers*out"
    cost = f"{steps.replace(', ', '*')}*directions*gates*hidden*({inputs})"
    signature += f" -> {steps}, directions*out; {states}"
    is_random = bool(train and dropout and num_layers > 1)
    if data or is_random:  # packed sequences, or dropout
        return op.shaped(op.name, signature, sizes=sizes, cost=cost, random=is_random)
    if results := results_if_mismatched(op, op.name, signature, sizes=sizes, cost=cost):
        return results
    count = num_layers * directions
    each = len(params) // max(count, 1)
    if each * count != len(params) or each - 2 * has_biases not in (2, 3):
        op.invalid(f"its {len(params)} weights do not make {count} layers")
    first = [unstacked(op, one, 0, count) for one in ([hx] if isinstance(hx, Ref) else hx)]
    flow, last = swap_batch_and_time(op, op.input(0), batch_first), []
    for start in range(0, count, directions):
        runs = [
            _one_direction(
                op, flow, params[at * each :][:each], [one[at] for one in first], at > start
            )
            for at in range(start, start + directions)
        ]
        flow = joined(op, [run[0] for run in runs])
        last += [run[1:] for run in runs]
    return [
        swap_batch_and_time(op, flow, batch_first),
        *[stacked(op, one, 0) for one in zip(*last)],
    ]


def _one_direction(
    op: Lowering, data: Ref, weights: Sequence[Ref], states: Sequence[Ref], reverse: bool
) -> list[Ref]:
    """`weights` are the two kernels, then optionally two biases, then optionally a projection."""
    function, bias, reset_bias = op.name[:4].rstrip("_"), None, None
    if len(weights) > 3:
        bias, reset_bias = merged_biases(op, weights[2], weights[3], function == "gru")
    elif function == "gru":
        reset_bias = zeros(op, data, op.shape(weights[1], 2)[1])
    activations = (Pointwise("relu"),) if op.name == "rnn_relu" else USUAL_ACTIVATIONS[function]
    extras = {"reset_bias": reset_bias, "projection": weights[-1] if len(weights) % 2 else None}
    layer = Recurrent(function, activations, reverse)
    return emit_recurrent(op, layer, _GATES[op.name], data, [*weights[:2], bias], states, **extras)


@rule(" ".join([f"{name}_cell" for name in _GATES]))
def cell(
    op: Lowering,
    x: Ref,
    hx: Ref | Sequence[Ref],
    w_ih: Ref,
    w_hh: Ref,
    b_ih: Ref | None = None,
    b_hh: Ref | None = None,
) -> list[Ref]:
    hidden, *memory = [hx] if isinstance(hx, Ref) else hx
    fed, kept = linear(op, x, w_ih, b_ih), linear(op, hidden, w_hh, b_hh)
    if op.name == "gru_cell":
        return [_gru_step(op, hidden, *[op.emit_all(Split(-1, 3), one) for one in (fed, kept)])]
    total = apply(op, "add", fed, kept)
    if op.name != "lstm_cell":
        return [apply(op, op.name.split("_")[1], total)]
    activations = ("sigmoid", "sigmoid", "tanh", "sigmoid")
    gates = zip(activations, op.emit_all(Split(-1, 4), total))
    input_gate, forget, new, output_gate = (
        apply(op, activation, gate) for activation, gate in gates
    )
    state = apply(op, "add", apply(op, "mul", forget, *memory), apply(op, "mul", input_gate, new))
    return [apply(op, "mul", output_gate, apply(op, "tanh", state)), state]


def _gru_step(op: Lowering, hidden: Ref, fed: Sequence[Ref], kept: Sequence[Ref]) -> Ref:
    reset, update = (apply(op, "sigmoid", apply(op, "add", fed[i], kept[i])) for i in (0, 1))
    new = apply(op, "tanh", apply(op, "add", fed[2], apply(op, "mul", reset, kept[2])))
    return apply(op, "add", new, apply(op, "mul", update, apply(op, "sub", hidden, new)))
