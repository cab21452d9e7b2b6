"""RNN, GRU and LSTM layers and cells."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer.dialects.aten.products import linear
from tracer.dialects.aten.promotion import apply
from tracer.dialects.aten.table import rule
from tracer.dialects.lowering import Lowering
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Split
from tracer.meanings.recurrence import Recurrence
from tracer.steps.record import Ref

_GATES = {"lstm": "ifco", "gru": "rzh", "rnn_tanh": "h", "rnn_relu": "h"}


@rule(" ".join(_GATES))
def layers(
    op: Lowering,
    params: Sequence[Ref],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool = False,
    data: Ref | None = None,
) -> list[Ref]:
    """An LSTM's hidden state is narrower than its cell where it has a projection."""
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
    is_projected = len(params) != num_layers * directions * (4 if has_biases else 2)
    values = None
    if not (data or is_projected or is_random or op.name == "rnn_relu"):
        recurrence = Recurrence(gates, "bidirectional" if bidirectional else "forward", True)
        values = partial(_stacked, recurrence, num_layers, batch_first)
    return op.shaped(op.name, signature, sizes=sizes, cost=cost, values=values, random=is_random)


def _stacked(
    recurrence: Recurrence, count: int, batch_first: bool, data: Array, *rest: Array
) -> list[Array]:
    """`rest` is the first states, then each layer's weights, direction after direction."""
    import numpy as np

    states = 1 + ("c" in recurrence.gates)
    ways = len(rest[0]) // count
    each = (len(rest) - states) // (count * ways)
    data, finals = data.swapaxes(0, int(batch_first)), []
    for layer in range(count):
        own = rest[states + layer * ways * each :][: ways * each]
        fed, kept, *biases = (np.stack(own[place::each]) for place in range(each))
        first: list[Array | None] = [one[layer * ways :][:ways] for one in rest[:states]]
        pair = (biases[0], biases[1]) if biases else None
        history, *last = recurrence.run(data, (fed, kept), pair, first)
        data = history.swapaxes(1, 2).reshape(*data.shape[:2], -1)
        finals.append(last)
    return [data.swapaxes(0, int(batch_first)), *[np.concatenate(one) for one in zip(*finals)]]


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
        return [_gated(op, hidden, *[op.emit_all(Split(-1, 3), one) for one in (fed, kept)])]
    total = apply(op, "add", fed, kept)
    if op.name != "lstm_cell":
        return [apply(op, op.name.split("_")[1], total)]
    squashes = ("sigmoid", "sigmoid", "tanh", "sigmoid")
    gates = zip(squashes, op.emit_all(Split(-1, 4), total))
    admit, forget, new, show = (apply(op, squash, gate) for squash, gate in gates)
    state = apply(op, "add", apply(op, "mul", forget, *memory), apply(op, "mul", admit, new))
    return [apply(op, "mul", show, apply(op, "tanh", state)), state]


def _gated(op: Lowering, hidden: Ref, fed: Sequence[Ref], kept: Sequence[Ref]) -> Ref:
    reset, update = (apply(op, "sigmoid", apply(op, "add", fed[i], kept[i])) for i in (0, 1))
    new = apply(op, "tanh", apply(op, "add", fed[2], apply(op, "mul", reset, kept[2])))
    return apply(op, "add", new, apply(op, "mul", update, apply(op, "sub", hidden, new)))
