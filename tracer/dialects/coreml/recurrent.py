"""Recurrent layers. Their blobs are (sequence, batch, size, 1, 1)."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer.dialects.coreml.table import FLOAT, Layer, rule
from tracer.dialects.lowering import Lowering
from tracer.meanings.meaning import Array
from tracer.meanings.recurrence import Recurrence
from tracer.steps.record import Ref

# Each kind's name, gates and directions.
_KINDS = {
    "simpleRecurrent": ("rnn", 1, 1),
    "gru": ("gru", 3, 1),
    "uniDirectionalLSTM": ("lstm", 4, 1),
    "biDirectionalLSTM": ("lstm", 4, 2),
}
_GATES = ("inputGate", "forgetGate", "blockInput", "outputGate")
_USUAL: list[dict[str, object]] = [{"sigmoid": {}}, {"tanh": {}}, {"tanh": {}}]
_NO_CLIP = 500  # what coremltools writes for none; a cell grows by less than 1 in a step


@rule(*_KINDS)
def recurrent(op: Lowering, layer: Layer) -> list[Ref]:
    name, gates, directions = _KINDS[op.name]
    is_whole = op.attr("sequenceOutput", False) or op.attr("params", {}).get("sequenceOutput")
    sizes = {"width": op.attr("inputVectorSize"), "hidden": op.attr("outputVectorSize")}
    states = "; 1, batch, hidden, 1, 1" * 4
    signature = (
        "steps, batch, width, 1, 1"
        f" -> {'steps' if is_whole else 1}, batch, {directions}*hidden, 1, 1{states}"
    )
    cost = f"steps*batch*{directions * gates}*hidden*(width + hidden)"
    values = None
    if recurrence := _recurrence(op):
        values = partial(_values, recurrence, is_whole, sizes["hidden"], op.attr("_weights"))
    made = op.shaped(name, signature, dtypes=[FLOAT], sizes=sizes, cost=cost, values=values)
    return made[: len(op.node.outputs)]


def _recurrence(op: Lowering) -> Recurrence | None:
    """None for a layer with other activations or options than the usual."""
    direction = "reverse" if op.attr("reverseInput", False) else "forward"
    if op.name == "simpleRecurrent":
        return Recurrence("h", direction) if op.attr("activation", {}) == _USUAL[1] else None
    options = op.attr("params", {})
    is_usual = (
        (op.attr("activations", None) or op.attr("activationsForwardLSTM", None)) == _USUAL
        and options.get("cellClipThreshold", 0) >= _NO_CLIP
        and options.keys() <= {"sequenceOutput", "hasBiasVectors", "cellClipThreshold"}
    )
    direction = "bidirectional" if op.name == "biDirectionalLSTM" else direction
    return Recurrence("ifco", direction) if is_usual else None


def _values(
    recurrence: Recurrence, is_whole: bool, hidden: int, names: Sequence[str], *arrays: Array
) -> list[Array]:
    """The operands are the data, each direction's states if any are given, and the weights."""
    import numpy as np

    count = len(arrays) - len(names)
    data, given = arrays[0][..., 0, 0], [blob.reshape(1, -1, hidden) for blob in arrays[1:count]]
    weights = {name.lower(): weight for name, weight in zip(names, arrays[count:])}
    ways, gates = (["0/", "1/"] if recurrence.direction == "bidirectional" else [""]), [""]
    if recurrence.gates != "h":
        ways, gates = [f"weightParams/{way}" for way in ways], list(_GATES)

    def gathered(part: str) -> Array:
        paths = [f"{way}{gate}{part}".lower() for way in ways for gate in gates]
        blocks = [weights.get(path, np.zeros(hidden, data.dtype)) for path in paths]
        return np.concatenate(blocks).reshape(len(ways), len(gates) * hidden, -1)

    kernels, bias = (gathered("WeightMatrix"), gathered("RecursionMatrix")), gathered("BiasVector")
    kinds = 1 if recurrence.gates == "h" else 2
    states = [np.concatenate(given[kind::kinds]) if given else None for kind in range(kinds)]
    history, *last = recurrence.run(data, kernels, (bias[..., 0], 0 * bias[..., 0]), states)
    # A layer that reads its input in reverse gives its results in the order that it makes them.
    history = history[::-1] if recurrence.direction == "reverse" else history
    outputs = np.concatenate(list((history if is_whole else last[0][None]).swapaxes(0, 1)), -1)
    finals = [state[way][None] for way in range(len(ways)) for state in last]
    return [result[..., None, None] for result in (outputs, *finals)]
