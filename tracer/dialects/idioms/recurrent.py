"""Converts a recurrent layer's operands to the one layout of tracer.meanings.recurrent."""

from __future__ import annotations

from collections.abc import Sequence

from msgspec.structs import replace

from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.creation import Fill
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Concat, Reverse, Split
from tracer.meanings.recurrent import EXTRAS, GATES, Recurrent
from tracer.meanings.reshaping import Transpose
from tracer.steps.record import Ref

# Whether each direction of a layer runs in reverse.
DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


def emit_recurrent(
    op: Lowering,
    layer: Recurrent,
    order: str,
    data: Ref,
    weights: Sequence[Ref | None],
    states: Sequence[Ref | None] = (),
    **extras: Ref | None,
) -> list[Ref]:
    """Emits one direction of a recurrent layer. A missing bias or state is zero.

    `weights` are the input kernel, the state kernel and the bias, with their gates in `order`.
    """
    gates, (steps, batch, _) = GATES[layer.function], op.shape(data, 3)
    kernel, state_kernel, bias = (one and reorder_gates(op, one, order, gates) for one in weights)
    assert kernel and state_kernel
    rows, out = op.shape(state_kernel, 2)
    widths = [out, rows // 4] if layer.function == "lstm" else [out]
    given = zip([*states, None, None], widths)
    first = [state or zeros(op, data, batch, width) for state, width in given]
    if (lengths := extras.get("lengths")) and {*(op.fact(lengths).contents or [None])} == {steps}:
        del extras["lengths"]
    named = {name: ref for name in EXTRAS if (ref := extras.get(name))}
    operands = data, kernel, state_kernel, bias or zeros(op, data, rows), *first, *named.values()
    return op.emit_all(replace(layer, extras=tuple(named)), *operands)


def reorder_gates(op: Lowering, blocks: Ref, order: str, wanted: str) -> Ref:
    """Reorders equal blocks of rows, one for each letter, from `order` to `wanted`."""
    if order == wanted:
        return blocks
    parts = dict(zip(order, op.emit_all(Split(0, len(order)), blocks)))
    return op.emit(Concat(0), *[parts[letter] for letter in wanted])


def merged_biases(
    op: Lowering, input_bias: Ref, state_bias: Ref, resets_product: bool
) -> tuple[Ref, Ref | None]:
    """Adds the input's bias to the state's, and gives a GRU's `reset_bias` apart.

    If the reset gate scales the state's product, the last block of the state's bias is scaled too.
    It then cannot be merged, and becomes the `reset_bias`.
    """
    reset_bias = None
    if resets_product:
        *gates, reset_bias = op.emit_all(Split(0, 3), state_bias)
        state_bias = op.emit(Concat(0), *gates, zeros(op, state_bias, *op.shape(reset_bias)))
    return op.emit(Pointwise("add"), input_bias, state_bias), reset_bias


def with_forget_bias(op: Lowering, bias: Ref, amount: float, order: str) -> Ref:
    """Adds a number to the forget gate's part of an LSTM's bias."""
    if not amount:
        return bias
    parts = dict(zip(order, op.emit_all(Split(0, 4), bias)))
    parts["f"] = applied(op, "add", parts["f"], amount)
    return op.emit(Concat(0), *parts.values())


def zeros(op: Lowering, like: Ref, *shape: Dim) -> Ref:
    """Zeros of this shape, with the element type of `like`."""
    return op.emit(Fill(), op.literal(shape), op.literal(0, like.fact.dtype))


def swap_batch_and_time(op: Lowering, data: Ref, is_swapped: bool = True) -> Ref:
    """Turns (batch, steps, width) into (steps, batch, width), or back."""
    return op.emit(Transpose([1, 0, 2]), data) if is_swapped else data


def joined(op: Lowering, parts: Sequence[Ref], axis: int = -1) -> Ref:
    """Concatenates the parts. A single part needs no step."""
    return op.emit(Concat(axis), *parts) if len(parts) > 1 else parts[0]


def in_computed_order(op: Lowering, history: Ref, is_reversed: bool) -> Ref:
    """The results in the order in which they were computed: reversed, for a backward layer."""
    return op.emit(Reverse([0]), history) if is_reversed else history
