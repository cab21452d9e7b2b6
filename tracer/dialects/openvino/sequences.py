"""Ops on sequences: recurrent layers, CTC decoders and Fourier transforms."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial

from tracer import dims
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.movement import stacked, unstacked
from tracer.dialects.idioms.operands import is_unknown, with_rank
from tracer.dialects.idioms.recurrent import DIRECTIONS, emit_recurrent, swap_batch_and_time
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.idioms.signals import (
    as_pairs,
    centred_window,
    emit_fourier,
    emit_stft,
    last_two_swapped,
    signal_from_frames,
)
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, element_type, flag, integer, number, word
from tracer.dialects.openvino.results import with_unknown_sizes
from tracer.dialects.openvino.table import dialect
from tracer.dims import Dim
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.fourier import AsComplex, Scaling
from tracer.meanings.movement import Split
from tracer.meanings.recurrent import USUAL_ACTIVATIONS, Recurrent, reversed_sequences
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.steps.record import Ref

_GATES = {"RNN": 1, "GRU": 3, "AUGRU": 3, "LSTM": 4}
_GATE_ORDERS = {"RNN": "h", "GRU": "zrh", "LSTM": "fico"}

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
    is_cell, name = op.node.op.endswith("Cell"), kind.lower()
    ways = DIRECTIONS.get(word(op, "direction", "forward")) or op.invalid(
        "its direction is unknown"
    )
    if is_cell:
        state, cost = "; ".join(["N, H"] * states), "N*G*H*(I + H)"
        signature = f"N, I; {state}; G*H, I; G*H, H; B*H -> {state}"
    else:
        sizes["D"] = len(ways)
        state, cost = "; ".join(["N, D, H"] * states), "N*T*D*G*H*(I + H)"
        signature = f"N, T, I; {state}; N; D, G*H, I; D, G*H, H; D, B*H -> N, D, T, H; {state}"
    is_whole = len(op.inputs()) == states + (4 if is_cell else 5)
    if kind == "AUGRU" or (kind == "LSTM" and op.node.version < 4) or not is_whole:
        return op.shaped(name, signature, sizes=sizes, cost=cost)
    if results := results_if_mismatched(op, name, signature, sizes=sizes, cost=cost):
        return results
    data, *given = op.inputs()
    if is_cell:
        return _one_direction(
            op, kind, op.emit(InsertAxes([0]), data), False, given[:-3], given[-3:]
        )[1:]
    first = zip(*[unstacked(op, one, 1, len(ways)) for one in given[:states]])
    weights = zip(*[unstacked(op, one, 0, len(ways)) for one in given[-3:]])
    data = swap_batch_and_time(op, data)
    runs = [
        _one_direction(op, kind, data, *one, given[states]) for one in zip(ways, first, weights)
    ]
    history, *last = (stacked(op, one, 1) for one in zip(*runs))
    return [op.emit(Transpose([2, 1, 0, 3]), history), *last]


def _one_direction(
    op: Lowering,
    kind: str,
    data: Ref,
    reverse: bool,
    states: Sequence[Ref],
    weights: Sequence[Ref],
    lengths: Ref | None = None,
) -> list[Ref]:
    usual, names = (
        USUAL_ACTIVATIONS[kind.lower()],
        re.findall("[a-z]+", word(op, "activations", "")),
    )
    activations = tuple(map(Pointwise, names[: len(usual)])) or usual
    is_plain = len(activations) == len(usual) and {*names} <= {"sigmoid", "tanh", "relu"}
    if is_plain:
        op.ignore("activations_alpha", "activations_beta")
    layer = Recurrent(kind.lower(), activations, reverse, number(op, "clip", 0.0))
    layer.unknown_variant = "" if is_plain else "activations"
    (kernel, state_kernel, bias), reset_bias = weights, None
    if kind == "GRU" and flag(op, "linear_before_reset"):
        bias, reset_bias = op.emit_all(Split(0, 2), bias, op.literal(op.shape(state_kernel)))
    extras = {"lengths": lengths, "reset_bias": reset_bias}
    return emit_recurrent(
        op, layer, _GATE_ORDERS[kind], data, [kernel, state_kernel, bias], states, **extras
    )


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
    if is_unknown(op, named):
        return with_unknown_sizes(op, named, {"RDFT": 1, "IRDFT": -1}.get(name, 0))
    signal = data if name == "RDFT" else op.emit(AsComplex(), data)
    shape = op.shape(signal)
    axes = op.scope.axes(op.ints(named), len(shape)) or op.invalid("it has no axes")
    lengths = [shape[axis] for axis in axes]
    if name == "IRDFT":
        lengths[-1] = 2 * (lengths[-1] - 1)
    for place, size in enumerate(op.sizes(given, len(axes)) if given else ()):
        lengths[place] = dims.select(dims.is_less(size, 0), lengths[place], size)
    made = emit_fourier(op, name.lower().replace("d", "f"), signal, axes, lengths)
    return cast(op, made, data.fact.dtype) if name == "IRDFT" else as_pairs(op, made, data)


def _frame_size(op: Lowering) -> Dim:
    (size,) = op.sizes(op.input(2), 1)
    op.scope.at_most(op.shape(op.input(1), 1)[0], size, what="window and frame")
    return size


@dialect.op("STFT")
def short_time_fourier(op: Lowering) -> list[Ref]:
    signal, size, (hop,) = op.input(0), _frame_size(op), op.sizes(op.input(3), 1)
    if not op.scope.at_most(1, hop, "negative-size", what="frame step"):
        return []
    made = emit_stft(op, signal, centred_window(op, with_rank(op, op.input(1), 1), size), size, hop)
    made = last_two_swapped(op, made) if flag(op, "transpose_frames") else made
    return [as_pairs(op, made, signal)]


@dialect.op("ISTFT")
def inverse_short_time_fourier(op: Lowering) -> list[Ref]:
    size, is_centred, data = _frame_size(op), flag(op, "center"), op.input(0)
    formula = "(T - 1)*S + F%2" if is_centred else "(T - 1)*S + F"
    signature = (
        f"..., F//2 + 1, T, _; _; [F]; [S]; [L] -> ..., {'L' if op.optional(4) else formula}"
    )
    if dims.is_never_zero((op.fact(data).shape or (2,))[-1] - 2):  # the runtime does not check it
        return op.shaped("istft", signature)
    if results := results_if_mismatched(op, "istft", signature):
        return results
    bins, (hop,) = last_two_swapped(op, op.emit(AsComplex(), data)), op.sizes(op.input(3), 1)
    length = (op.shape(bins)[-2] - 1) * hop + (size % 2 if is_centred else size)
    if given := op.optional(4):
        (length,) = op.sizes(given, 1)
    scaling: Scaling = "ortho" if flag(op, "normalized") else "backward"
    frames = cast(op, emit_fourier(op, "irfft", bins, [-1], [size], scaling), data.fact.dtype)
    window = centred_window(op, op.input(1), size)
    return [signal_from_frames(op, frames, window, hop, size // 2 if is_centred else 0, length)]
