"""Ops along time: recurrences, decoders and Fourier transforms."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from tracer import dims
from tracer.dialects.idioms.operands import is_open
from tracer.dialects.idioms.results import opaque
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, element_type, flag, integer, number, word
from tracer.dialects.openvino.results import of_rank
from tracer.dialects.openvino.table import dialect
from tracer.dims import Dim
from tracer.meanings.meaning import Array
from tracer.meanings.recurrence import Recurrence, reversed_sequences
from tracer.steps.record import Ref

_GATES = {"RNN": 1, "GRU": 3, "AUGRU": 3, "LSTM": 4}
# The order of the gates, and the usual activations.
_USUAL = {
    "RNN": ("h", "tanh"),
    "GRU": ("zrh", "sigmoid,tanh"),
    "LSTM": ("fico", "sigmoid,tanh,tanh"),
}

dialect.shaped("CTCGreedyDecoder", "T, N, _; T, N -> N, T, 1, 1")
dialect.shaped("CTCLoss", "N, T, _; N; N, T; N -> N")
dialect.shaped("GatherTree", "T, N, B; T, N, B; N -> T, N, B")


@dialect.op(*[kind + form for kind in _GATES for form in ("Cell", "Sequence")])
def recurrent(op: Lowering) -> list[Ref]:
    kind = op.node.op.removesuffix("Cell").removesuffix("Sequence")
    gates, states = _GATES[kind], 2 if kind == "LSTM" else 1
    # The reset gate's product has a bias of its own when it comes first.
    biases = gates + (gates == 3 and flag(op, "linear_before_reset"))
    sizes = {"H": count(op, "hidden_size"), "G": gates, "B": biases}
    if op.node.op.endswith("Cell"):
        state = "; ".join(["N, H"] * states)
        signature = f"N, I; {state}; G*H, I; G*H, H; B*H -> {state}"
        name, cost = f"{kind.lower()}_cell", "N*G*H*(I + H)"
        return op.shaped(name, signature, sizes=sizes, cost=cost, values=_values(op, kind))
    sizes["D"] = 2 if word(op, "direction", "forward") == "bidirectional" else 1
    state = "; ".join(["N, D, H"] * states)
    signature = f"N, T, I; {state}; N; D, G*H, I; D, G*H, H; D, B*H -> N, D, T, H; {state}"
    cost = "N*T*D*G*H*(I + H)"
    return op.shaped(kind.lower(), signature, sizes=sizes, cost=cost, values=_values(op, kind))


def _values(op: Lowering, kind: str) -> Callable[..., list[Array]] | None:
    """None with clipping, unusual activations, or the peepholes of the first LSTM ops."""
    gates, usual = _USUAL.get(kind, ("", ""))
    is_cell, state_count = op.node.op.endswith("Cell"), 2 if kind == "LSTM" else 1
    is_usual = re.findall("[a-z]+", word(op, "activations", usual)) == usual.split(",")
    is_old = kind == "LSTM" and op.node.version < 4
    is_whole = len(op.inputs()) == state_count + (4 if is_cell else 5)
    if not gates or not is_usual or is_old or not is_whole or number(op, "clip", 0.0):
        return None
    resets = kind == "GRU" and flag(op, "linear_before_reset")
    recurrence = Recurrence(gates, word(op, "direction", "forward"), resets)

    def sequence(data: Array, *given: Array) -> list[Array]:
        *states, lengths, kernel, carried, bias = given
        rows, hidden = carried.shape[1:]
        late = 0 * bias[:, :rows]
        if resets:
            late[:, -hidden:] = bias[:, rows:]
        first: list[Array | None] = [state.swapaxes(0, 1) for state in states]
        weights = (kernel, carried), (bias[:, :rows], late)
        history, *last = recurrence.run(data.swapaxes(0, 1), *weights, first, lengths)
        return [history.transpose(2, 1, 0, 3), *[state.swapaxes(0, 1) for state in last]]

    def cell(*given: Array) -> list[Array]:
        import numpy as np

        tensors, weights = [one[:, None] for one in given[:-3]], [one[None] for one in given[-3:]]
        return [one[:, 0] for one in sequence(*tensors, np.ones(len(given[0])), *weights)[1:]]

    return cell if is_cell else sequence


@dialect.op("CTCGreedyDecoderSeqLen")
def greedy_decoder(op: Lowering) -> list[Ref]:
    dtypes = [
        element_type(op, f"{of}_type", "int32") for of in ("classes_index", "sequence_length")
    ]
    return op.shaped("ctc_greedy_decoder", "N, T, _; N -> N, T; N", dtypes=dtypes)


@dialect.op("ReverseSequence")
def reverse_sequence(op: Lowering) -> Ref:
    data, lengths = op.inputs(2)
    shape = op.shape(data)
    named = integer(op, "batch_axis", 0), integer(op, "seq_axis", 1)
    batch, steps = op.scope.axes(named, len(shape))
    op.scope.equal(shape[batch], op.shape(lengths, 1)[0], what="batch and lengths", axis=batch)
    values = partial(reversed_sequences, batch, steps)
    return op.shaped("reverse_sequence", "... -> ...", values=values)[0]


@dialect.op("DFT", "IDFT", "RDFT", "IRDFT")
def fourier(op: Lowering) -> Ref:
    """A complex tensor is a real one with a last axis of 2. A signal size of -1 is the default."""
    name, (data, named), given = op.node.op, op.inputs(2), op.optional(2)
    if is_open(op, named):
        return of_rank(op, named, {"RDFT": 1, "IRDFT": -1}.get(name, 0))
    shape = list(op.shape(data))
    if name != "RDFT":
        op.scope.equal(shape.pop(op.scope.axis(-1, len(shape))), 2, what="complex axis")
    axes = op.scope.axes(op.ints(named), len(shape)) or op.invalid("it has no axes")
    if name == "IRDFT":
        shape[axes[-1]] = 2 * (shape[axes[-1]] - 1)
    for axis, size in zip(axes, op.sizes(given, len(axes)) if given else ()):
        shape[axis] = dims.select(dims.is_less(size, 0), shape[axis], size)
    if name == "RDFT":
        shape[axes[-1]] = shape[axes[-1]] // 2 + 1
    return opaque(op, name.lower(), shape if name == "IRDFT" else [*shape, 2])[0]


def _frame_size(op: Lowering) -> Dim:
    (size,) = op.sizes(op.input(2), 1)
    op.scope.at_most(op.shape(op.input(1), 1)[0], size, what="window and frame")
    return size


@dialect.op("STFT")
def short_time_fourier(op: Lowering) -> list[Ref]:
    signal, size, (hop,) = op.input(0), _frame_size(op), op.sizes(op.input(3), 1)
    shape = op.shape(signal)
    op.scope.at_most(size, shape[op.scope.axis(-1, len(shape))], what="frame and signal")
    if not op.scope.at_most(1, hop, "negative-size", what="frame step"):
        return []
    frames, bins = "(L - F)//S + 1", "F//2 + 1"
    grid = f"{bins}, {frames}" if flag(op, "transpose_frames") else f"{frames}, {bins}"
    return op.shaped("stft", f"..., L; _; [F]; [S] -> ..., {grid}, 2")


@dialect.op("ISTFT")
def inverse_short_time_fourier(op: Lowering) -> list[Ref]:
    _frame_size(op)
    length = "(T - 1)*S + F%2" if flag(op, "center") else "(T - 1)*S + F"
    given = "..., F//2 + 1, T, _; _; [F]; [S]; [L]"
    return op.shaped("istft", f"{given} -> ..., {'L' if op.optional(4) else length}")
