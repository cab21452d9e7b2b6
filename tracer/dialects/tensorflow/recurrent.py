"""Fused recurrent cells, and CTC."""

from __future__ import annotations

from tracer.dialects.idioms.recurrent import emit_recurrent, joined, with_forget_bias
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.sparse import sparse
from tracer.dialects.tensorflow.table import dialect, emit_results, shaped
from tracer.facts.fact import Fact
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import BroadcastTo, Split
from tracer.meanings.recurrent import USUAL_ACTIVATIONS, Recurrent
from tracer.meanings.reshaping import DropAxes, InsertAxes, Transpose
from tracer.steps.record import Ref

# The states, the kernel, the peepholes and the bias. Peepholes may be unused, so any shape fits.
_LSTM = "B,U; B,U; I+U,4*U; *; *; *; 4*U"
_GRU = "B,I; B,U; I+U,2*U; I+U,U; 2*U; U"

shaped("LSTMBlockCellGrad", f"B,I; {_LSTM} -> B,U; B,4*U; U; U; U")
shaped(
    "BlockLSTMGrad BlockLSTMGradV2",
    f"(); T,B,I; {_LSTM} -> T,B,I; B,U; B,U; I+U,4*U; U; U; U; 4*U",
    1,
)
shaped("GRUBlockCellGrad", f"{_GRU} -> B,I; B,U; B,U; B,2*U")
shaped("CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3", "*x; *h; *c; *w -> *x; *h; *c; *w")
shaped("CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2", "-> params?", 3)
shaped("CudnnRNNParamsSize", "-> 1", "S=")
shaped("CTCLoss CTCLossV2", "T,B,C; L,2; L; B -> B; T,B,C")


def _kernels(op: Lowering, joint: Ref, data: Ref) -> list[Ref]:
    """Splits the one stored matrix into the input kernel and the state kernel."""
    sizes = op.literal([op.shape(data)[-1], -1])
    return op.emit_all(Split(1, 2), op.emit(Transpose([1, 0]), joint), sizes)


@dialect.op("LSTMBlockCell", "BlockLSTM", "BlockLSTMV2")
def block_lstm(op: Lowering) -> list[Ref]:
    is_cell, is_second = op.name == "LSTMBlockCell", op.name.endswith("V2")
    given, made = ("B,I", "B,U") if is_cell else ("(); T,B,I", "T,B,U")
    signature = f"{given}; {_LSTM} -> " + "; ".join([made] * 7)
    cost = f"{made.replace(',', '*')}*4*(I+U)"
    if results := results_if_mismatched(op, op.name, signature, dtypes=[1], cost=cost):
        return results
    data, cell, state, joint, *peepholes, bias = op.inputs(9 - is_cell)[-8:]
    data, lengths = op.emit(InsertAxes([0]), data) if is_cell else data, None
    if not is_cell:
        lengths = op.emit(BroadcastTo(), op.input(0), op.literal(op.shape(state)[:1]))
    order = "ifco" if is_second else "icfo"
    bias = with_forget_bias(op, bias, op.attr("forget_bias", 0.0 if is_second else 1.0), order)
    clip = max(op.attr("cell_clip", 0.0 if is_second else 3.0), 0.0)
    history, _, _, input_gate, forget_gate, candidate, output_gate, cells = emit_recurrent(
        op,
        Recurrent("lstm", USUAL_ACTIVATIONS["lstm"], cell_clip=clip, shows_gates=True),
        order,
        data,
        [*_kernels(op, joint, data), bias],
        [state, cell],
        lengths=lengths,
        peepholes=joined(op, peepholes) if op.attr("use_peephole", False) else None,
    )
    results = [
        input_gate,
        cells,
        forget_gate,
        output_gate,
        candidate,
        op.emit(Pointwise("tanh"), cells),
        history,
    ]
    return [op.emit(DropAxes([0]), one) for one in results] if is_cell else results


@dialect.op("GRUBlockCell")
def block_gru(op: Lowering) -> list[Ref]:
    if results := results_if_mismatched(
        op, op.name, f"{_GRU} -> B,U; B,U; B,U; B,U", cost="B*(I+U)*3*U"
    ):
        return results
    data, state, *parts = op.inputs(6)
    weights = *_kernels(op, joined(op, parts[:2]), data), joined(op, parts[2:])
    layer = Recurrent("gru", USUAL_ACTIVATIONS["gru"], shows_gates=True)
    made = emit_recurrent(op, layer, "rzh", op.emit(InsertAxes([0]), data), weights, [state])
    update, reset, candidate = (op.emit(DropAxes([0]), one) for one in made[2:])
    return [reset, update, candidate, made[1]]


@dialect.op("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
def cudnn_rnn(op: Lowering) -> list[Ref]:
    directions = 2 if op.attr("direction", "unidirectional") == "bidirectional" else 1
    steps, state = ("T,B", "L,B,U") if op.attr("time_major", True) else ("B,T", "B,L,U")
    cell = "*c" if op.attr("rnn_mode", "lstm") == "lstm" else "()"
    signature = f"{steps},_; {state}; *c; _ -> {steps},{directions}*U; {state}; {cell}; *; *"
    return op.shaped(op.name, signature, dtypes=[0, 0, 0, 0, "int8"], cost="?")


@dialect.op("CudnnRNNParamsToCanonical", "CudnnRNNParamsToCanonicalV2")
def cudnn_weights(op: Lowering) -> list[Ref]:
    dtype, scope = op.input(3).fact.dtype, op.scope
    kernels = op.attr("num_params_weights", None) or op.attr("num_params")
    ranks = [2 if index < kernels else 1 for index in range(len(op.node.outputs))]
    shapes = [tuple([scope.data_size("n") for _ in range(rank)]) for rank in ranks]
    return emit_results(op, *[Fact(dtype, shape) for shape in shapes])


@dialect.op("CTCGreedyDecoder", "CTCBeamSearchDecoder")
def ctc_decode(op: Lowering) -> list[Ref]:
    scores, lengths = op.inputs(2)
    steps, batch, _ = op.shape(scores, 3)
    batch = op.scope.equal(batch, op.shape(lengths, 1)[0], what="batch and lengths")
    paths = [
        sparse(op, "int64", [batch, op.scope.data_size("longest", steps)], None)
        for _ in range(len(op.node.outputs) // 3)
    ]
    decoded = [fact for column in zip(*paths) for fact in column]
    return emit_results(op, *decoded, Fact(scores.fact.dtype, (batch, len(paths))))
