"""Brings a recurrent layer's operands into the one layout of tracer.meanings.recurrent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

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


def recurred(
    op: Lowering,
    layer: Recurrent,
    order: str,
    data: Ref,
    weights: Sequence[Ref | None],
    states: Sequence[Ref | None] = (),
    **extras: Ref | None,
) -> list[Ref]:
    """`weights` are the two kernels and the bias, whose gates are in `order`.

    A bias or a state that is left out is zero.
    """
    gates, (steps, batch, _) = GATES[layer.function], op.shape(data, 3)
    kernel, state_kernel, bias = (one and reordered(op, one, order, gates) for one in weights)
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


def reordered(op: Lowering, blocks: Ref, order: str, wanted: str) -> Ref:
    """Rows in equal blocks, one for each letter of `order`, in the order that is `wanted`."""
    if order == wanted:
        return blocks
    parts = dict(zip(order, op.emit_all(Split(0, len(order)), blocks)))
    return op.emit(Concat(0), *[parts[letter] for letter in wanted])


def merged_biases(
    op: Lowering, fed: Ref, carried: Ref, resets_product: bool
) -> tuple[Ref, Ref | None]:
    """The data's bias and the state's as one, and a GRU's `reset_bias`, which is the last block."""
    reset_bias = None
    if resets_product:
        *gates, reset_bias = op.emit_all(Split(0, 3), carried)
        carried = op.emit(Concat(0), *gates, zeros(op, carried, *op.shape(reset_bias)))
    return op.emit(Pointwise("add"), fed, carried), reset_bias


def with_forget_bias(op: Lowering, bias: Ref, amount: float, order: str) -> Ref:
    """An LSTM's bias, with a number added to the forget gate's."""
    if not amount:
        return bias
    parts = dict(zip(order, op.emit_all(Split(0, 4), bias)))
    parts["f"] = applied(op, "add", parts["f"], amount)
    return op.emit(Concat(0), *parts.values())


def zeros(op: Lowering, like: Ref, *shape: Dim) -> Ref:
    return op.emit(Fill(), op.literal(shape), op.literal(0, like.fact.dtype))


def swapped(op: Lowering, data: Ref, is_swapped: bool = True) -> Ref:
    """(batch, steps, width) as (steps, batch, width), or the other way."""
    return op.emit(Transpose([1, 0, 2]), data) if is_swapped else data


def joined(op: Lowering, parts: Sequence[Ref], axis: int = -1) -> Ref:
    return op.emit(Concat(axis), *parts) if len(parts) > 1 else parts[0]


def in_turn(op: Lowering, history: Ref, is_reversed: bool) -> Ref:
    """The results in the order that they are made, as some layers give them."""
    return op.emit(Reverse([0]), history) if is_reversed else history
