"""Recurrent layers. Their blobs are (sequence, batch, size, 1, 1)."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.coreml.elementwise import ACTIVATIONS
from tracer.dialects.coreml.table import FLOAT, LayerInputs, rule
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.recurrent import (
    emit_recurrent,
    in_computed_order,
    joined,
    with_forget_bias,
    zeros,
)
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.recurrent import GATES, USUAL_ACTIVATIONS, Recurrent
from tracer.meanings.reshaping import DropAxes, InsertAxes
from tracer.steps.record import Ref

# For each layer: its function, and its numbers of gates and of directions.
_KINDS = {
    "simpleRecurrent": ("rnn", 1, 1),
    "gru": ("gru", 3, 1),
    "uniDirectionalLSTM": ("lstm", 4, 1),
    "biDirectionalLSTM": ("lstm", 4, 2),
}
_GATE_NAMES = {
    "rnn": ("",),
    "gru": ("updateGate", "resetGate", "outputGate"),
    "lstm": ("inputGate", "forgetGate", "blockInput", "outputGate"),
}
_NO_CLIP = 500  # coremltools writes this for no clip; a cell grows by under 1 per step
_UNSTATED_CLIP = 50.0


@rule(*_KINDS)
def recurrent(op: Lowering, layer: LayerInputs) -> list[Ref]:
    name, gates, directions = _KINDS[op.name]
    is_whole = op.attr("sequenceOutput", False) or op.attr("params", {}).get("sequenceOutput")
    sizes = {"width": op.attr("inputVectorSize"), "hidden": op.attr("outputVectorSize")}
    states = "; 1, batch, hidden, 1, 1" * 4
    signature = (
        "steps, batch, width, 1, 1"
        f" -> {'steps' if is_whole else 1}, batch, {directions}*hidden, 1, 1{states}"
    )
    cost = f"steps*batch*{directions * gates}*hidden*(width + hidden)"
    if made := results_if_mismatched(op, name, signature, dtypes=[FLOAT], sizes=sizes, cost=cost):
        return made[: len(op.node.outputs)]
    data, is_reversed = op.emit(DropAxes([3, 4]), layer[0]), op.attr("reverseInput", False)
    given = [reshaped(op, one, [-1, sizes["hidden"]]) for one in layer.inputs()[1:]]
    if directions == 1:
        folder = "weightParams/" * (name == "lstm")
        runs = [_one_direction(op, layer, data, folder, "activations", is_reversed, given)]
    else:
        runs = [
            _one_direction(
                op, layer, data, "weightParams/0/", "activationsForwardLSTM", False, given[:2]
            ),
            _one_direction(
                op, layer, data, "weightParams/1/", "activationsBackwardLSTM", True, given[2:]
            ),
        ]
    last = [op.emit(InsertAxes([0]), state) for run in runs for state in run[1:]]
    if is_whole:
        outputs = in_computed_order(op, joined(op, [run[0] for run in runs]), is_reversed)
    else:
        outputs = joined(op, last[::2])
    return [op.emit(InsertAxes([3, 4]), one) for one in [outputs, *last][: len(op.node.outputs)]]


def _one_direction(
    op: Lowering,
    layer: LayerInputs,
    data: Ref,
    folder: str,
    setting: str,
    reverse: bool,
    states: Sequence[Ref],
) -> list[Ref]:
    """`folder` is the prefix of this direction's weights, and `setting` its activations' field."""
    name, hidden, options = _KINDS[op.name][0], op.attr("outputVectorSize"), op.attr("params", {})
    gates = _GATE_NAMES[name]

    def blocks(part: str, gates: Sequence[str], *shape: Dim) -> Ref | None:
        paths = [folder + (gate + part if gate else part[0].lower() + part[1:]) for gate in gates]
        found = [reshaped(op, one, shape) for one in map(layer.optional, paths) if one]
        return joined(op, found, 0) if len(found) == len(gates) else None

    kernel = blocks("WeightMatrix", gates, hidden, op.attr("inputVectorSize"))
    state_kernel = blocks("RecursionMatrix", gates, hidden, hidden)
    if not kernel or not state_kernel:
        op.invalid("a gate has no weights")
    flags = [op.attr(key, False) for key in ("hasBiasVector", "hasBiasVectors")]
    bias = (
        blocks("BiasVector", gates, hidden) if any(flags) or options.get("hasBiasVectors") else None
    )
    if options.get("forgetBias"):
        bias = with_forget_bias(op, bias or zeros(op, data, 4 * hidden), 1.0, "ifco")
    peepholes = None
    if options.get("hasPeepholeVectors"):
        peepholes = blocks("PeepholeVector", [*gates[:2], gates[3]], hidden)
    listed = [op.attr("activation", {})] if name == "rnn" else op.attr(setting, [])
    meaning = Recurrent(name, tuple(map(_activation, listed)), reverse)
    if name == "lstm":
        clip = options.get("cellClipThreshold") or _UNSTATED_CLIP
        meaning.cell_clip = clip if clip < _NO_CLIP else 0.0
        meaning.coupled = "f" if options.get("coupledInputAndForgetGate") else ""
    if len(listed) != len(USUAL_ACTIVATIONS[name]):
        meaning.unknown_variant = "activations"
    weights = kernel, state_kernel, bias
    return emit_recurrent(op, meaning, GATES[name], data, weights, states, peepholes=peepholes)


def _activation(setting: dict[str, Any]) -> Pointwise:
    kind = next(iter(setting), "none")
    fields = setting.get(kind, {})
    functions = {**ACTIVATIONS, "linear": ("affine", 2), "scaledTanh": ("scaled_tanh", 2)}
    function, count = functions.get(kind, (f"Core ML's {kind}", 0))
    return Pointwise(function, tuple([fields.get(name, 0.0) for name in ("alpha", "beta")[:count]]))
