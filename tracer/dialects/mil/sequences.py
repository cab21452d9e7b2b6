"""RNN, GRU and LSTM."""

from __future__ import annotations

from tracer.dialects.idioms.recurrent import DIRECTIONS, emit_recurrent, in_computed_order, joined
from tracer.dialects.idioms.results import results_if_mismatched
from tracer.dialects.lowering import Lowering
from tracer.dialects.mil.table import Arguments, rule
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Split
from tracer.meanings.recurrent import IDENTITY, USUAL_ACTIVATIONS, Recurrent
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref

_GATES = {"rnn": "h", "gru": "rhz", "lstm": "ifoc"}
_ORDER = ("x", "weight_ih", "weight_hh", "initial_h", "initial_c")
_ACTIVATIONS = {
    **{name: Pointwise(name) for name in ("sigmoid", "tanh", "relu")},
    "linear": IDENTITY,
    "hard_sigmoid": Pointwise("hard_sigmoid", (0.2, 0.5)),
}
_SETTINGS = {
    "rnn": ("activation",),
    "gru": ("recurrent_activation", "activation"),
    "lstm": ("recurrent_activation", "cell_activation", "activation"),
}


@rule(*_GATES)
def recurrent(op: Lowering, given: Arguments) -> list[Ref]:
    direction, is_whole = given.text("direction", "forward"), given.flag("output_sequence")
    state = "batch, directions*hidden"
    signature = (
        f"steps, batch, width; gates*hidden, width; gates*hidden, hidden; {state}; {state}"
        f" -> {'steps' if is_whole else 1}, {state}; {state}; {state}"
    )
    reversals = DIRECTIONS.get(direction) or op.invalid(f"its direction {direction!r} is unknown")
    sizes = {"gates": len(_GATES[op.name]), "directions": len(reversals)}
    cost = "steps*batch*directions*gates*hidden*(width + hidden)"
    if results := results_if_mismatched(
        op, op.name, signature, *map(given.get, _ORDER), sizes=sizes, cost=cost
    ):
        return results
    states = [one for one in map(given.get, _ORDER[3:]) if one]
    parts = [op.emit_all(Split(1, 2), one) if len(reversals) == 2 else [one] for one in states]
    runs = [
        _one_direction(op, given, "_back" * index, reverse, [one[index] for one in parts])
        for index, reverse in enumerate(reversals)
    ]
    history, *last = (joined(op, one) for one in zip(*runs))
    if not is_whole:
        return [op.emit(InsertAxes([0]), last[0]), *last]
    return [in_computed_order(op, history, direction == "reverse"), *last]


def _one_direction(
    op: Lowering, given: Arguments, suffix: str, reverse: bool, states: list[Ref]
) -> list[Ref]:
    """A GRU applies its reset gate before the product, as in coremltools' tests of the runtime."""
    usual = zip(_SETTINGS[op.name], USUAL_ACTIVATIONS[op.name])
    names = [given.text(setting, one.function).lower() for setting, one in usual]
    activations = tuple([_ACTIVATIONS.get(one) or Pointwise(f"Core ML's {one}") for one in names])
    layer = Recurrent(op.name, activations, reverse, cell_clip=given.number("clip", 0.0))
    weights = given[f"weight_ih{suffix}"], given[f"weight_hh{suffix}"], given.get(f"bias{suffix}")
    peepholes = given.get(f"peephole{suffix}")
    return emit_recurrent(
        op, layer, _GATES[op.name], given["x"], weights, states, peepholes=peepholes
    )
