"""RNN, GRU and LSTM."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.idioms.movement import stacked, unstacked
from tracer.dialects.idioms.recurrent import (
    DIRECTIONS,
    emit_recurrent,
    merged_biases,
    reorder_gates,
    swap_batch_and_time,
    zeros,
)
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.dims import Expr, least
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Split
from tracer.meanings.recurrent import USUAL_ACTIVATIONS, Recurrent, reversed_sequences
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.steps.record import Ref

_GATES = {"RNN": "h", "GRU": "zrh", "LSTM": "iofc"}
# For each activation: its function, and onnxruntime's defaults for its alpha and beta.
_ACTIVATIONS: dict[str, tuple[str, tuple[float, ...]]] = {
    "affine": ("affine", (0.0, 0.0)),
    "leakyrelu": ("leaky_relu", (0.01,)),
    "thresholdedrelu": ("thresholded_relu", (0.0,)),
    "scaledtanh": ("scaled_tanh", (0.0, 0.0)),
    "hardsigmoid": ("hard_sigmoid", (0.2, 0.5)),
    "elu": ("elu", (1.0,)),
}


@dialect.op(*_GATES)
def recurrent(op: Lowering) -> list[Ref]:
    data, direction = op.inputs(3)[0], op.attr("direction", "forward")
    reversals = DIRECTIONS.get(direction) or op.invalid(f"its direction {direction!r} is unknown")
    is_batch_first = bool(op.attr("layout", 0))
    if results := _check_operands(op, len(reversals), is_batch_first):
        return results

    def by_direction(place: int, axis: int = 0) -> list[Ref | None]:
        given = op.optional(place)
        return [*unstacked(op, given, axis, len(reversals))] if given else [None] * len(reversals)

    data = swap_batch_and_time(op, data, is_batch_first)
    weights = zip(*map(by_direction, (1, 2, 3, 7)))
    states = zip(*[by_direction(place, int(is_batch_first)) for place in (5, 6)])
    runs = [_one_direction(op, data, *one) for one in zip(_layers(op, reversals), weights, states)]
    history, *last = zip(*runs)
    whole = stacked(op, history, 1)
    whole = op.emit(Transpose([2, 0, 1, 3]), whole) if is_batch_first else whole
    return [whole, *[stacked(op, one, int(is_batch_first)) for one in last]]


def _check_operands(op: Lowering, directions: int, is_batch_first: bool) -> list[Ref]:
    sizes = {"gates": len(_GATES[op.node.op]), "directions": directions}
    if hidden := op.attr("hidden_size", None):
        sizes["hidden"] = hidden
    if is_batch_first:
        data, state = "batch, steps, width", "batch, directions, hidden"
        history = "batch, steps, directions, hidden"
    else:
        data, state = "steps, batch, width", "directions, batch, hidden"
        history = "steps, directions, batch, hidden"
    weights = "directions, gates*hidden, width; directions, gates*hidden, hidden"
    others = f"directions, 2*gates*hidden; batch; {state}; {state}; directions, 3*hidden"
    signature = f"{data}; {weights}; {others} -> {history}; {state}; {state}"
    cost = "steps*batch*directions*gates*hidden*(width + hidden)"
    return results_if_mismatched(op, op.node.op.lower(), signature, sizes=sizes, cost=cost)


def _layers(op: Lowering, reversals: Sequence[bool]) -> list[Recurrent]:
    op.ignore("output_sequence")  # in opset 1, it only says whether the first result is optional
    function = op.node.op.lower()
    each = len(USUAL_ACTIVATIONS[function])
    activations = _activations(op) or [*USUAL_ACTIVATIONS[function]] * len(reversals)
    if len(activations) < each * len(reversals):
        op.invalid(f"it needs {each * len(reversals)} activations and has {len(activations)}")
    clip, coupled = op.attr("clip", 0.0), "f" if op.attr("input_forget", 0) else ""
    return [
        Recurrent(
            function, tuple(activations[index * each :][:each]), reverse, clip, coupled=coupled
        )
        for index, reverse in enumerate(reversals)
    ]


def _activations(op: Lowering) -> list[Pointwise]:
    """The activations. Only one that needs an alpha or a beta takes the next from those lists."""
    numbers = [iter(op.attr(f"activation_{name}", ())) for name in ("alpha", "beta")]
    named = [_ACTIVATIONS.get(one, (one, ())) for one in map(str.lower, op.attr("activations", ()))]
    return [Pointwise(name, tuple(map(next, numbers, defaults))) for name, defaults in named]


def _one_direction(
    op: Lowering,
    data: Ref,
    layer: Recurrent,
    weights: Sequence[Ref | None],
    states: Sequence[Ref | None],
) -> list[Ref]:
    kernel, state_kernel, bias, peepholes = weights
    resets_product, reset_bias = bool(op.attr("linear_before_reset", 0)), None
    if bias:
        input_bias, state_bias = op.emit_all(Split(0, 2), bias)
        bias, reset_bias = merged_biases(op, input_bias, state_bias, resets_product)
    elif resets_product:
        reset_bias = zeros(op, data, op.shape(op.input(2))[2])
    history, *last = emit_recurrent(
        op,
        layer,
        _GATES[op.node.op],
        data,
        [kernel, state_kernel, bias],
        states,
        lengths=op.optional(4),
        reset_bias=reset_bias,
        peepholes=peepholes and reorder_gates(op, peepholes, "iof", "ifo"),
    )
    return [history, *[_zero_if_empty(op, new) if any(states) else new for new in last]]


def _zero_if_empty(op: Lowering, state: Ref) -> Ref:
    """For a sequence of length 0, onnxruntime's final state is zeros and not the initial state."""
    lengths = op.optional(4)
    known = (lengths and op.fact(lengths).contents) or [0]
    if not lengths or all(isinstance(one, int | Expr) and least(one) > 0 for one in known):
        return state
    has_steps = op.emit(InsertAxes([1]), applied(op, "greater", lengths, 0))
    return op.emit(Pointwise("where"), has_steps, state, op.literal(0, state.fact.dtype))


@dialect.op("ReverseSequence")
def reverse_sequence(op: Lowering) -> list[Ref]:
    is_batch_first = not op.attr("batch_axis", 1)
    data, axes = ("batch, steps, ...", (0, 1)) if is_batch_first else ("steps, batch, ...", (1, 0))
    values = partial(reversed_sequences, *axes)
    return op.shaped("reverse_sequence", f"{data}; batch -> {data}", *op.inputs(2), values=values)
