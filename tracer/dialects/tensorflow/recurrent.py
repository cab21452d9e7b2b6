"""Fused recurrent cells, and CTC."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.operands import result, signed
from tracer.dialects.tensorflow.sparse import sparse
from tracer.dialects.tensorflow.table import dialect
from tracer.facts.fact import Fact
from tracer.steps.record import Ref

# The states, the kernel, the peepholes and the bias. Unused peepholes are not looked at.
_LSTM = "B,U; B,U; I+U,4*U; *; *; *; 4*U"
_GRU = "B,I; B,U; I+U,2*U; I+U,U; 2*U; U"

signed("LSTMBlockCell", f"B,I; {_LSTM} -> " + "; ".join(["B,U"] * 7), cost="B*(I+U)*4*U")
signed("LSTMBlockCellGrad", f"B,I; {_LSTM} -> B,U; B,4*U; U; U; U")
signed(
    "BlockLSTM BlockLSTMV2",
    f"(); T,B,I; {_LSTM} -> " + "; ".join(["T,B,U"] * 7),
    1,
    cost="T*B*(I+U)*4*U",
)
signed(
    "BlockLSTMGrad BlockLSTMGradV2",
    f"(); T,B,I; {_LSTM} -> T,B,I; B,U; B,U; I+U,4*U; U; U; U; 4*U",
    1,
)
signed("GRUBlockCell", f"{_GRU} -> B,U; B,U; B,U; B,U", cost="B*(I+U)*3*U")
signed("GRUBlockCellGrad", f"{_GRU} -> B,I; B,U; B,U; B,2*U")
signed("CudnnRNNBackprop CudnnRNNBackpropV2 CudnnRNNBackpropV3", "*x; *h; *c; *w -> *x; *h; *c; *w")
signed("CudnnRNNCanonicalToParams CudnnRNNCanonicalToParamsV2", "-> params?", 3)
signed("CudnnRNNParamsSize", "-> 1", "S=")
signed("CTCLoss CTCLossV2", "T,B,C; L,2; L; B -> B; T,B,C")


@dialect.op("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
def cudnn_rnn(op: Lowering) -> list[Ref]:
    ways = 2 if op.attr("direction", "unidirectional") == "bidirectional" else 1
    steps, state = ("T,B", "L,B,U") if op.attr("time_major", True) else ("B,T", "B,L,U")
    cell = "*c" if op.attr("rnn_mode", "lstm") == "lstm" else "()"
    signature = f"{steps},_; {state}; *c; _ -> {steps},{ways}*U; {state}; {cell}; *; *"
    return op.shaped(op.name, signature, dtypes=[0, 0, 0, 0, "int8"])


@dialect.op("CudnnRNNParamsToCanonical", "CudnnRNNParamsToCanonicalV2")
def cudnn_weights(op: Lowering) -> list[Ref]:
    dtype, scope = op.input(3).fact.dtype, op.scope
    kernels = op.attr("num_params_weights", None) or op.attr("num_params")
    ranks = [2 if index < kernels else 1 for index in range(len(op.node.outputs))]
    shapes = [tuple([scope.data_size("n") for _ in range(rank)]) for rank in ranks]
    return result(op, *[Fact(dtype, shape) for shape in shapes])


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
    return result(op, *decoded, Fact(scores.fact.dtype, (batch, len(paths))))
