"""Fused recurrent layers. Each keeps its state in a variable tensor of a fixed size."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec import Struct

from tracer import dims
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.recurrent import emit_recurrent, joined, swap_batch_and_time
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import ACTIVATIONS, dialect, quantized, real_operand
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.ir.dtypes import INTEGERS
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Pad
from tracer.meanings.quantization import Dequantize, Quantize
from tracer.meanings.recurrent import GATES, IDENTITY, SIGMOID, TANH, Recurrent
from tracer.meanings.reshaping import DropAxes, InsertAxes
from tracer.meanings.state import ReadState, Variable, WriteState
from tracer.steps.record import Ref

# Signatures name the batch B, the steps T, the features F, the cells C and the result's width W.
_GATES = "C, F; " * 4 + "{recurrent}; " * 4 + "C; " * 7 + "W, C; W"
_LSTM_COST = "4*B*C*(F + W)"
_ACTIVATIONS = {**ACTIVATIONS, "NONE": IDENTITY, "TANH": TANH}


class _OperandPositions(Struct, frozen=True):
    """Where the operands of one direction start."""

    weights: int
    state: int
    norms: int | None = None


def _leading_axes(op: Lowering, default: bool = False) -> str:
    return "T, B" if op.attr("time_major", default) else "B, T"


def _fits_states(op: Lowering, steps: str, *directions: _OperandPositions) -> bool:
    """Whether the stored states fit the batch. The kernel checks only their element counts."""
    batch, reported = op.shape(op.input(0))[steps == "T, B"], len(op.scope.findings)
    for places in directions:
        recurrent = op.shape(op.input(places.weights + 7))
        for index, width in ((places.state, recurrent[-1]), (places.state + 1, recurrent[0])):
            if (shape := op.fact(op.input(index)).shape) is not None:
                what = "stored state and the one that this batch needs"
                op.scope.equal(dims.product(shape), batch * width, what=what, operand=index)
    return len(op.scope.findings) == reported


@dialect.op("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM")
def lstm(op: Lowering) -> list[Ref]:
    if op.attr("kernel_type", "FULL") == "BASIC":
        signature = "B, F; B, C; 4*C, F + C; 4*C; B, C -> B, C; B, C; B, F + C; B, 4*C"
        return op.shaped("lstm_cell", signature, dtypes=[0, 4, 0, 4], cost="4*B*C*(F + C)")
    steps = "B" if op.name == "LSTM" else _leading_axes(op)
    op.ignore("diagonal_recurrent_tensors")
    gates = _GATES.format(recurrent="W" if op.rank(op.input(8)) == 1 else "C, W")
    cost = _LSTM_COST if steps == "B" else f"T*{_LSTM_COST}"
    signature = f"{steps}, F; {gates} -> {steps}, W"
    return _layer(op, "lstm", steps, signature, cost, [_OperandPositions(1, 18, 20)])


@dialect.op("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(op: Lowering) -> list[Ref]:
    steps, forward = _leading_axes(op, default=True), _GATES.format(recurrent="C, W")
    backward = forward.replace("C", "C2").replace("W", "W2")
    signature = f"{steps}, F; {forward}; {backward} -> {_bidirectional_results(op, steps)}"
    directions = [_OperandPositions(1, 35), _OperandPositions(18, 37)]
    cost = "4*T*B*(C*(F + W) + C2*(F + W2))"
    return _layer(op, "lstm", steps, signature, cost, directions, aux=39)


def _bidirectional_results(op: Lowering, steps: str) -> str:
    return f"{steps}, W + W2" if op.attr("merge_outputs", False) else f"{steps}, W; {steps}, W2"


@dialect.op("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN")
def rnn(op: Lowering) -> list[Ref]:
    steps = "B" if op.name == "RNN" else _leading_axes(op)
    signature, cost = f"{steps}, F; W, F; W, W; W; B, W -> {steps}, W", steps.replace(", ", "*")
    return _layer(op, "rnn", steps, signature, f"{cost}*W*(F + W)", [_OperandPositions(1, 4)])


@dialect.op("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(op: Lowering) -> list[Ref]:
    steps = _leading_axes(op)
    operands = f"{steps}, F; W, F; W, W; W; B, W; W2, F; W2, W2; W2; B, W2"
    signature, cost = (
        f"{operands} -> {_bidirectional_results(op, steps)}",
        "T*B*(W*(F + W) + W2*(F + W2))",
    )
    directions = [_OperandPositions(1, 4), _OperandPositions(5, 8)]
    return _layer(op, "rnn", steps, signature, cost, directions, aux=9)


def _layer(
    op: Lowering,
    function: str,
    steps: str,
    signature: str,
    cost: str,
    directions: Sequence[_OperandPositions],
    aux: int | None = None,
) -> list[Ref]:
    """`steps` is the data's leading axes, and `aux` the place of a second sequence of data."""
    if results := results_if_mismatched(op, function, signature, cost=cost):
        return results
    is_fit = function == "rnn" or _fits_states(op, steps, *directions)
    if not is_fit or (aux and _optional(op, aux)):
        return op.shaped(function, signature, cost=cost)
    data = real_operand(op, 0)
    data = (
        op.emit(InsertAxes([0]), data)
        if steps == "B"
        else swap_batch_and_time(op, data, steps == "B, T")
    )
    made = [_direction(op, function, data, one, bool(way)) for way, one in enumerate(directions)]
    made = [joined(op, made)] if op.attr("merge_outputs", False) else made
    if steps == "B":
        made = [op.emit(DropAxes([0]), one) for one in made]
    made = [swap_batch_and_time(op, one, steps == "B, T") for one in made]
    return [quantized(op, one) for one in made] if op.input(0).fact.dtype in INTEGERS else made


def _optional(op: Lowering, index: int) -> Ref | None:
    """An optional operand as real numbers. One with no elements counts as left out."""
    ref = op.optional(index)
    return real_operand(op, index) if ref and ref.fact.size != 0 else None


def _gate_weights(op: Lowering, first: int | None, count: int = 4) -> list[Ref]:
    """Each gate's weights. A coupled input gate has none, and gets the forget gate's."""
    found = [] if first is None else [_optional(op, first + gate) for gate in range(count)]
    given = [one for one in found if one]
    return given[:1] * (count - len(given)) + given


def _direction(
    op: Lowering, function: str, data: Ref, places: _OperandPositions, reverse: bool
) -> Ref:
    """Emits one direction of a layer, and the writes of its last states."""
    name, first = op.attr("fused_activation_function", "NONE"), places.weights
    activation, extras = _ACTIVATIONS.get(name) or Pointwise(f"TFLite's {name}"), {}
    layer = Recurrent(function, (activation,), reverse)
    weights: list[Ref | None]
    if function == "rnn":
        weights = [real_operand(op, first + place) for place in range(3)]
    else:
        layer.activations = SIGMOID, activation, activation
        layer.unknown_variant = _kernel_fault(op, name, op.shape(data)[1])
        layer.cell_clip = op.attr("cell_clip", 0.0)
        layer.projection_clip = op.attr("proj_clip", 0.0) * bool(op.optional(first + 15))
        layer.coupled = "" if _optional(op, first) else "i"
        kernels = [_matrix(op, one) for one in _gate_weights(op, first + 4)]
        parts = _gate_weights(op, first), kernels, _gate_weights(op, first + 11)
        weights = [joined(op, one or op.invalid("a gate has no weights"), 0) for one in parts]
        vectors = {
            "peepholes": _gate_weights(op, first + 8, 3),
            "norm_scales": _gate_weights(op, places.norms),
        }
        extras = {key: joined(op, one) if one else None for key, one in vectors.items()}
        extras["projection"] = _optional(op, first + 15)
        extras["projection_bias"] = extras["projection"] and _optional(op, first + 16)
    indices = range(places.state, places.state + (2 if function == "lstm" else 1))
    handles, states = zip(*[_read_state(op, index, op.shape(data)[1]) for index in indices])
    history, *last = emit_recurrent(op, layer, GATES[function], data, weights, states, **extras)
    for index, handle, state in zip(indices, handles, last):
        stored, value = op.input(index), op.node.inputs[index]
        if stored.fact.dtype in INTEGERS and value:
            state = op.emit(Quantize(stored.fact.dtype, coding=value.quantization), state)
        if handle:
            op.emit_all(WriteState(), handle, reshaped(op, state, op.shape(stored)))
    return history


def _kernel_fault(op: Lowering, activation: str, batch: Dim) -> str:
    """Names a setting with which LiteRT's LSTM reads the wrong memory. Its values are unknown."""
    if activation == "NONE":  # it takes a scratch buffer for the cell
        return "no activation"
    if op.attr("merge_outputs", False) and not op.attr("time_major", True) and batch != 1:
        return "merged outputs with the batch first"  # it steps through states by the merged width
    return ""


def _matrix(op: Lowering, kernel: Ref) -> Ref:
    """The recurrent kernel as a matrix. The file may store only its diagonal."""
    if op.rank(kernel) != 1:
        return kernel
    (size,) = op.shape(kernel)
    rows = op.emit(InsertAxes([1]), kernel)
    wide = op.emit(Pad(), rows, op.literal([0, 0]), op.literal([0, size]))
    flat = op.emit(Pad(), reshaped(op, wide, [-1]), op.literal([0]), op.literal([-size]))
    return reshaped(op, flat, [size, size])


def _read_state(op: Lowering, index: int, batch: Dim) -> tuple[Ref | None, Ref]:
    """A state's handle, unless the graph makes that state, and its value as (batch, width)."""
    state, value, handle = op.input(index), op.node.inputs[index], None
    if state.constant and value:
        handle = op.emit(Variable(value.name or value.id, Fact("resource", ())), state)
        held = Fact(state.fact.dtype, state.fact.shape)
        state = op.emit(ReadState(held, is_incidental=True), handle)
    if state.fact.dtype in INTEGERS and value:
        state = op.emit(Dequantize("float32", coding=value.quantization), state)
    return handle, reshaped(op, state, [batch, -1])


@dialect.op("SVDF")
def svdf(op: Lowering) -> list[Ref]:
    """Each of the W units sums `rank` of the K filters, which remember M steps."""
    if (rank := op.attr("rank")) < 1:
        op.invalid(f"its rank is {rank}")
    units = op.scope.divide(op.shape(op.input(1), 2)[0], rank, what="filters and rank")
    signature = "B, F; K, F; K, M; W; B, K*M -> B, W"
    return op.shaped("svdf", signature, sizes={"W": units}, cost="B*K*(F + M)")
