"""RNN, GRU and LSTM."""

from __future__ import annotations

from functools import partial

from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import Arguments, rule
from tracer.meanings.meaning import Array
from tracer.meanings.recurrence import Recurrence
from tracer.steps.record import Ref

_GATES = {"rnn": "h", "gru": "rhz", "lstm": "ifoc"}
_ORDER = (
    *("x", "weight_ih", "weight_hh", "initial_h", "initial_c", "bias"),
    *("weight_ih_back", "weight_hh_back", "bias_back"),
)
_USUAL = {"recurrent_activation": "sigmoid", "cell_activation": "tanh", "activation": "tanh"}


@rule(*_GATES)
def recurrent(op: Lowering, given: Arguments) -> list[Ref]:
    direction, is_whole = given.text("direction", "forward"), given.flag("output_sequence")
    state = "batch, directions*hidden"
    signature = (
        f"steps, batch, width; gates*hidden, width; gates*hidden, hidden; {state}; {state}"
        f" -> {'steps' if is_whole else 1}, {state}; {state}; {state}"
    )
    # The specification of the GRU leaves open where its reset gate and its one bias apply.
    is_usual = (
        op.name != "gru"
        and all(given.text(name, usual).lower() == usual for name, usual in _USUAL.items())
        and not any(map(given.get, ("peephole", "peephole_back", "clip")))
    )
    names = [name for name in _ORDER if given.get(name)]
    values = partial(_values, Recurrence(_GATES[op.name], direction), is_whole, names)
    return given.shaped(
        op.name,
        signature,
        *_ORDER,
        sizes={"gates": len(_GATES[op.name]), "directions": 1 + (direction == "bidirectional")},
        cost="steps*batch*directions*gates*hidden*(width + hidden)",
        values=values if is_usual else None,
    )


def _values(
    recurrence: Recurrence, is_whole: bool, names: list[str], *arrays: Array
) -> list[Array]:
    import numpy as np

    given = dict(zip(names, arrays))
    ways = ["", "_back"] if recurrence.direction == "bidirectional" else [""]
    zeros = np.zeros(len(given["weight_ih"]), arrays[0].dtype)
    own, carried, bias = (
        np.stack([given.get(name + way, zeros) for way in ways])
        for name in ("weight_ih", "weight_hh", "bias")
    )
    states: list[Array | None] = [
        np.stack(np.split(given[name], len(ways), -1))
        for name in ("initial_h", "initial_c")
        if name in given
    ]
    history, *last = recurrence.run(given["x"], (own, carried), (bias, 0 * bias), states)
    # An op that reads its input in reverse gives its results in the order that it makes them.
    history = history[::-1] if recurrence.direction == "reverse" else history
    hidden, *cell = (np.concatenate(list(state), -1) for state in last)
    outputs = np.concatenate(list(history.swapaxes(0, 1)), -1) if is_whole else hidden[None]
    return [outputs, hidden, *cell]
