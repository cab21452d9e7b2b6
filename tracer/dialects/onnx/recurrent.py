"""RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.meanings.meaning import Array
from tracer.meanings.recurrence import Recurrence, reversed_sequences
from tracer.steps.record import Ref

_GATES = {"RNN": "h", "GRU": "zrh", "LSTM": "iofc"}
_ACTIVATIONS = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}


@dialect.op(*_GATES)
def recurrent(op: Lowering) -> list[Ref]:
    op.inputs(3)
    sizes = {
        "gates": len(_GATES[op.node.op]),
        "directions": 2 if op.attr("direction", "forward") == "bidirectional" else 1,
    }
    if hidden := op.attr("hidden_size", None):
        sizes["hidden"] = hidden
    if op.attr("layout", 0):
        data, state = "batch, steps, width", "batch, directions, hidden"
        history = "batch, steps, directions, hidden"
    else:
        data, state = "steps, batch, width", "directions, batch, hidden"
        history = "steps, directions, batch, hidden"
    weights = "directions, gates*hidden, width; directions, gates*hidden, hidden"
    others = f"directions, 2*gates*hidden; batch; {state}; {state}; directions, 3*hidden"
    signature = f"{data}; {weights}; {others} -> {history}; {state}; {state}"
    cost = "steps*batch*directions*gates*hidden*(width + hidden)"
    return op.shaped(op.node.op.lower(), signature, sizes=sizes, cost=cost, values=_values(op))


def _values(op: Lowering) -> Callable[..., list[Array]] | None:
    """None with peepholes, clipping, coupled gates or activations other than the usual."""
    usual = _ACTIVATIONS[op.node.op]
    is_usual = list(op.attr("activations", usual)) in (usual, usual * 2)
    if not is_usual or op.optional(7) or op.attr("clip", None) or op.attr("input_forget", 0):
        return None
    direction, resets = op.attr("direction", "forward"), op.attr("linear_before_reset", 0)
    recurrence = Recurrence(_GATES[op.node.op], direction, bool(resets))
    places = [place for place, ref in enumerate(op.operands) if ref]
    is_batch_first = op.attr("layout", 0)

    def swapped(array: Any) -> Any:
        return array.swapaxes(0, 1) if is_batch_first and array is not None else array

    def values(*arrays: Array) -> list[Array]:
        given, rows = dict(zip(places, arrays)), arrays[1].shape[1]
        biases = (given[3][:, :rows], given[3][:, rows:]) if 3 in given else None
        state_places = (5, 6) if "c" in recurrence.gates else (5,)
        states = [swapped(given.get(place)) for place in state_places]
        kernels = given[1], given[2]
        history, *last = recurrence.run(swapped(given[0]), kernels, biases, states, given.get(4))
        history = history.transpose(2, 0, 1, 3) if is_batch_first else history
        return [history, swapped(last[0]), swapped(last[-1])]

    return values


@dialect.op("ReverseSequence")
def reverse_sequence(op: Lowering) -> list[Ref]:
    is_batch_first = not op.attr("batch_axis", 1)
    data, axes = ("batch, steps, ...", (0, 1)) if is_batch_first else ("steps, batch, ...", (1, 0))
    values = partial(reversed_sequences, *axes)
    return op.shaped("reverse_sequence", f"{data}; batch -> {data}", *op.inputs(2), values=values)
