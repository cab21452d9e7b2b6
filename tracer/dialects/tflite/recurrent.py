"""Fused recurrent layers. Each keeps its state in a variable tensor of a fixed size."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import dialect
from tracer.steps.record import Ref

# Signatures name the batch B, the steps T, the features F, the cells C and the result's width W.
_GATES = "C, F; " * 4 + "{recurrent}; " * 4 + "C; " * 7 + "W, C; W"
_LSTM_COST = "4*B*C*(F + W)"


def _steps(op: Lowering, default: bool = False) -> str:
    return "T, B" if op.attr("time_major", default) else "B, T"


def _check_states(op: Lowering, result: Ref, first: int, gates: int, batch_axis: int) -> None:
    """Only their element counts matter. Operand `gates` is the direction's first weight."""
    batch, recurrent = op.shape(result)[batch_axis], op.shape(op.input(gates + 7))
    for index, width in ((first, recurrent[-1]), (first + 1, recurrent[0])):
        if (shape := op.fact(op.input(index)).shape) is not None:
            what = "stored state and the one that this batch needs"
            op.scope.equal(dims.product(shape), batch * width, what=what, operand=index)


@dialect.op("LSTM")
def lstm(op: Lowering) -> list[Ref]:
    if op.attr("kernel_type", "FULL") == "BASIC":
        signature = "B, F; B, C; 4*C, F + C; 4*C; B, C -> B, C; B, C; B, F + C; B, 4*C"
        return op.shaped("lstm_cell", signature, dtypes=[0, 4, 0, 4], cost="4*B*C*(F + C)")
    signature = f"B, F; {_GATES.format(recurrent='C, W')} -> B, W"
    results = op.shaped("lstm_cell", signature, cost=_LSTM_COST)
    _check_states(op, results[0], 18, 1, 0)
    return results


@dialect.op("UNIDIRECTIONAL_SEQUENCE_LSTM")
def unidirectional_lstm(op: Lowering) -> list[Ref]:
    steps, is_diagonal = _steps(op), op.rank(op.input(8)) == 1
    gates = _GATES.format(recurrent="W" if is_diagonal else "C, W")
    results = op.shaped("lstm", f"{steps}, F; {gates} -> {steps}, W", cost=f"T*{_LSTM_COST}")
    _check_states(op, results[0], 18, 1, steps == "T, B")
    return results


@dialect.op("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(op: Lowering) -> list[Ref]:
    steps, forward = _steps(op, default=True), _GATES.format(recurrent="C, W")
    backward = forward.replace("C", "C2").replace("W", "W2")
    signature = f"{steps}, F; {forward}; {backward} -> {_both_ways(op, steps)}"
    results = op.shaped("lstm", signature, cost="4*T*B*(C*(F + W) + C2*(F + W2))")
    for first, gates in ((35, 1), (37, 18)):
        _check_states(op, results[0], first, gates, steps == "T, B")
    return results


def _both_ways(op: Lowering, steps: str) -> str:
    return f"{steps}, W + W2" if op.attr("merge_outputs", False) else f"{steps}, W; {steps}, W2"


@dialect.op("RNN")
def rnn(op: Lowering) -> list[Ref]:
    return op.shaped("rnn_cell", "B, F; W, F; W, W; W; B, W -> B, W", cost="B*W*(F + W)")


@dialect.op("UNIDIRECTIONAL_SEQUENCE_RNN")
def unidirectional_rnn(op: Lowering) -> list[Ref]:
    steps = _steps(op)
    return op.shaped("rnn", f"{steps}, F; W, F; W, W; W; B, W -> {steps}, W", cost="T*B*W*(F + W)")


@dialect.op("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(op: Lowering) -> list[Ref]:
    steps = _steps(op)
    operands = f"{steps}, F; W, F; W, W; W; B, W; W2, F; W2, W2; W2; B, W2"
    cost = "T*B*(W*(F + W) + W2*(F + W2))"
    return op.shaped("rnn", f"{operands} -> {_both_ways(op, steps)}", cost=cost)


@dialect.op("SVDF")
def svdf(op: Lowering) -> list[Ref]:
    """Each of the W units sums `rank` of the K filters, which remember M steps."""
    if (rank := op.attr("rank")) < 1:
        op.invalid(f"its rank is {rank}")
    units = op.scope.divide(op.shape(op.input(1), 2)[0], rank, what="filters and rank")
    signature = "B, F; K, F; K, M; W; B, K*M -> B, W"
    return op.shaped("svdf", signature, sizes={"W": units}, cost="B*K*(F + M)")
