"""Recurrent layers and their cells."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.dialects.idioms.movement import unstacked
from tracer.dialects.idioms.recurrent import (
    emit_recurrent,
    merged_biases,
    swap_batch_and_time,
    zeros,
)
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.keras.activations import pointwise_named
from tracer.dialects.keras.masks import mask_of
from tracer.dialects.keras.table import (
    apply_layer,
    arguments,
    dialect,
    give_up_as_custom,
    in_compute_dtype,
    layout,
    setting,
    tensors_in,
)
from tracer.dialects.keras.weights import built_size, weight
from tracer.dialects.keras.windows import for_each_rank, layer_window
from tracer.dialects.lowering import Lowering
from tracer.facts.fact import Fact
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.layout import spatial_axes
from tracer.meanings.movement import Concat, Reverse
from tracer.meanings.recurrent import GATES, IDENTITY, Recurrent
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.meanings.state import ReadState, Variable, WriteState
from tracer.steps.record import Ref

# For each layer: its function, and its numbers of gates and of states.
_KINDS = {"SimpleRNN": ("rnn", 1, 1), "GRU": ("gru", 3, 1), "LSTM": ("lstm", 4, 2)}
_MERGES = {"sum": "add", "mul": "mul", "ave": "mean"}


def _sequences_and_states(op: Lowering, states: str = "initial_state") -> tuple[Ref, list[Ref]]:
    """The sequences and the initial states. Keras 2 lists both in the first argument."""
    data, *rest = tensors_in(arguments(op, "sequences", states, "mask")[:2])
    return in_compute_dtype(op, data), rest


def _returned(op: Lowering, results: Sequence[Ref]) -> list[Ref]:
    """The results that the layer gives: its output, and its states if it returns those."""
    # a stateful layer is accounted for only in `_kept_states`
    if not op.node.attributes.get("stateful"):
        op.ignore("stateful")
    return list(results if op.attr("return_state", False) else results[:1])


@dialect.op(*_KINDS, "CuDNNGRU", "CuDNNLSTM")
def recurrent(op: Lowering) -> list[Ref]:
    name, gates, count = _KINDS[op.node.op.removeprefix("CuDNN")]
    (data, states), units = _sequences_and_states(op), setting(op, "units")
    features = op.shape(data, 3)[2]
    if data.fact.shape is not None:
        features = built_size(op, data, -1)
    kernel = weight(op, "kernel", (None, gates * units), features)
    mixing = weight(op, "recurrent_kernel", (units, gates * units))
    stored = op.attr("weights", {})
    bias = next((op.input(stored[role]) for role in stored if role.endswith("bias")), None)
    steps = "T, N" if op.attr("time_major", False) else "N, T"
    result = f"{steps}, units" if op.attr("return_sequences", False) else "N, units"
    carried = "; N, units" * count
    signature = (
        f"{steps}, features; features, gates; units, gates; * {carried} -> {result} {carried}"
    )
    operands, cost = [data, kernel, mixing, bias, *states], "N * T * (features + units) * gates"
    if op.node.op.startswith("CuDNN"):  # its weights are in cuDNN's order
        return _returned(op, op.shaped(name, signature, *operands, cost=cost))
    results = results_if_mismatched(op, name, signature, *operands, cost=cost)
    return _returned(op, results or _emit_layer(op, name, data, [kernel, mixing], states))


def _emit_layer(
    op: Lowering, name: str, data: Ref, kernels: list[Ref], states: list[Ref]
) -> list[Ref]:
    is_batch_first, mask = not op.attr("time_major", False), mask_of(op)
    layer = Recurrent(name, _activations(op, name), op.attr("go_backwards", False))
    layer.unknown_variant = "a mask that is not stated" if mask is True else ""
    zeroes, present = op.attr("zero_output_for_mask", False), None
    if isinstance(mask, Ref):
        layer.repeats_when_masked = not zeroes
        if zeroes and layer.reverse and op.node.attributes.get("unroll"):
            # Keras then applies the mask to the reversed results without reversing it.
            layer.unknown_variant = "a mask on an unrolled backward layer"
        present = op.emit(Transpose([1, 0]), mask) if is_batch_first else mask
    bias, reset_bias = _biases(op, name, data)
    weights = [*[op.emit(Transpose([1, 0]), one) for one in kernels], bias]
    data, extras = (
        swap_batch_and_time(op, data, is_batch_first),
        {"mask": present, "reset_bias": reset_bias},
    )
    handles, states = ([], states) if states else _kept_states(op, name, data)
    history, *last = emit_recurrent(op, layer, GATES[name], data, weights, states, **extras)
    for handle, state in zip(handles, last):
        op.emit_all(WriteState(), handle, state)
    if not op.attr("return_sequences", False):
        final = op.literal(0 if layer.reverse else -1)
        return [op.emit(Gather(0), history, final) if present else last[0], *last]
    history = swap_batch_and_time(op, history, is_batch_first)
    return [op.emit(Reverse([int(is_batch_first)]), history) if layer.reverse else history, *last]


def _kept_states(op: Lowering, name: str, data: Ref) -> tuple[list[Ref], list[Ref]]:
    """The handles and values of a stateful layer's states. Files do not store them; they start at
    0.

    We do not follow the states of a layer that is wrapped in another.
    """
    is_alone = op.node is op.scope.visit.node
    if not (is_alone and op.node.attributes.get("stateful") and op.attr("stateful", False)):
        return [], []
    first = zeros(op, data, op.shape(data)[1], setting(op, "units"))
    names = [f"{op.node.name}/{one}" for one in ("hc" if name == "lstm" else "h")]
    handles = [op.emit(Variable(one, Fact("resource", ())), first) for one in names]
    held = Fact(first.fact.dtype, first.fact.shape)
    return handles, [op.emit(ReadState(held), handle) for handle in handles]


def _activations(op: Lowering, name: str) -> tuple[Pointwise, ...]:
    def named(key: str, default: str) -> Pointwise:
        given = op.attr(key, default) or "linear"
        return IDENTITY if given == "linear" else pointwise_named(op, str(given))

    main, gate = named("activation", "tanh"), named("recurrent_activation", "sigmoid")
    return {"rnn": (main,), "gru": (gate, main), "lstm": (gate, main, main)}[name]


def _biases(op: Lowering, name: str, data: Ref) -> tuple[Ref | None, Ref | None]:
    """The bias, and a GRU's `reset_bias`."""
    units, resets_product = setting(op, "units"), op.attr("reset_after", False)
    rows = len(GATES[name]) * units
    if not op.attr("use_bias", True):
        return None, zeros(op, data, units) if resets_product else None
    if not resets_product:
        return weight(op, "bias", [rows]), None
    input_bias, state_bias = unstacked(op, weight(op, "bias", [2, rows]), 0, 2)
    return merged_biases(op, input_bias, state_bias, True)


@dialect.op(*for_each_rank("ConvLSTM{}D"))
def conv_lstm(op: Lowering) -> list[Ref]:
    (data, states), order = _sequences_and_states(op), layout(op)
    (size, window), filters = layer_window(op), setting(op, "filters")
    batch, steps, *rest = op.shape(data, len(order) + 1)
    state, channel = [batch, *rest], order.index("C")
    kernel = weight(op, "kernel", (*size, None, 4 * filters), built_size(op, data, channel + 1))
    op.scope.equal(
        state[channel], op.shape(kernel)[-2], "channels", what="kernel", axis=channel + 1
    )
    state[channel] = filters
    for index, axis in enumerate(spatial_axes(order)):
        state[axis] = window.positions(op.scope, index, state[axis], size[index], axis + 1)
    result = (batch, steps, *state[1:]) if op.attr("return_sequences", False) else tuple(state)
    signature = "*; *; *state; *state -> *result; *state; *state"
    sizes = {"state": tuple(state), "result": result}
    return _returned(
        op, op.shaped("conv_lstm", signature, data, kernel, *states, sizes=sizes, cost="?")
    )


def _cells(op: Lowering, cell: dict[str, Any]) -> list[dict[str, Any]]:
    """The cells of a stack, or the single cell, each as the config of the equivalent layer."""
    cells = cell["config"]["cells"] if cell["class_name"] == "StackedRNNCells" else [cell]
    for one in cells:
        if one["class_name"].removesuffix("Cell") not in _KINDS:
            give_up_as_custom(op, one["class_name"])
    return [{**one, "class_name": one["class_name"].removesuffix("Cell")} for one in cells]


def _run_cells(
    op: Lowering, cell: dict[str, Any], data: Ref, states: list[Ref], sequences: bool
) -> list[Ref]:
    layers = _cells(op, cell)
    finals: list[Ref] = []
    folders: dict[str, dict[str, int]] = {}
    for role, place in op.attr("weights", {}).items():
        folders.setdefault(role.rpartition("/")[0], {})[role] = place
    weights = list(folders.values()) if len(folders) == len(layers) else [{}] * len(layers)
    mask = mask_of(op)
    for index, (layer, own) in enumerate(zip(layers, weights)):
        count = _KINDS[layer["class_name"]][2]
        data, *final = apply_layer(
            op,
            layer,
            [data, *states[len(finals) : len(finals) + count]],
            own,
            return_sequences=sequences or index + 1 < len(layers),
            return_state=True,
            zero_output_for_mask=op.attr("zero_output_for_mask", False),
            unroll=op.node.attributes.get("unroll"),
            _mask=mask,
            go_backwards=op.attr("go_backwards", False) and not index,
            time_major=op.attr("time_major", False),
        )
        finals += final
        if isinstance(mask, Ref) and op.attr("go_backwards", False) and not index:
            mask = op.emit(Reverse([0 if op.attr("time_major", False) else 1]), mask)
    return [data, *finals]


@dialect.op("RNN")
def rnn(op: Lowering) -> list[Ref]:
    sequences = op.attr("return_sequences", False)
    return _returned(op, _run_cells(op, setting(op, "cell"), *_sequences_and_states(op), sequences))


@dialect.op("SimpleRNNCell", "GRUCell", "LSTMCell", "StackedRNNCells")
def one_step(op: Lowering) -> list[Ref]:
    data, states = _sequences_and_states(op, "states")
    config = {key: op.attr(key) for key in op.unread() if key != "kwargs"}
    cell = {"class_name": op.node.op, "config": config | {"dtype": data.fact.dtype}}
    return _run_cells(op, cell, op.emit(InsertAxes([1]), data), states, False)


@dialect.op("Bidirectional")
def bidirectional(op: Lowering) -> list[Ref]:
    (data, states), layer = _sequences_and_states(op), setting(op, "layer")
    mirrored = {**layer["config"], "go_backwards": not layer["config"].get("go_backwards")}
    layers = layer, op.attr("backward_layer", None) or {**layer, "config": mirrored}
    halves = states[: len(states) // 2], states[len(states) // 2 :]
    runs, mask = [], mask_of(op)
    for direction, one, initial in zip(("forward", "backward"), layers, halves):
        # An explicit backward layer keeps its own name, so its weights' paths lack "backward".
        stored, folder = op.attr("weights", {}), f"/{one['config'].get('name')}/"
        weights = {role: at for role, at in stored.items() if direction in role}
        weights = weights or {role: at for role, at in stored.items() if folder in f"/{role}"}
        runs.append(apply_layer(op, one, [data, *initial], weights, _mask=mask))
    (ahead, *first), (back, *second) = runs
    if layer["config"].get("return_sequences"):
        back = op.emit(Reverse([0 if layer["config"].get("time_major") else 1]), back)
    mode = op.attr("merge_mode", "concat")
    if mode is None:
        return [ahead, back, *first, *second]
    if mode != "concat" and mode not in _MERGES:
        op.invalid(f"its merge mode {mode!r} is unknown")
    merge = Concat(-1) if mode == "concat" else Pointwise(_MERGES[mode])
    return [op.emit(merge, ahead, back), *first, *second]
