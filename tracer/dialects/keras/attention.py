"""Attention layers, as projections, two products and a softmax."""

from __future__ import annotations

from collections.abc import Sequence
from string import ascii_lowercase

from tracer.dialects.idioms.arithmetic import applied
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.keras.calls import arguments, computed, foreign, listed, setting, tensors_in
from tracer.dialects.keras.dense import projected
from tracer.dialects.keras.table import dialect
from tracer.dialects.keras.weights import built_size, weight
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.contract import Einsum, MatMul
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Tile
from tracer.meanings.reduce import Reduce, Softmax
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref


@dialect.op("Attention", "AdditiveAttention")
def attention(op: Lowering) -> list[Ref]:
    is_scaled = setting(op, "use_scale")
    given = [computed(op, one) for one in tensors_in(arguments(op, "inputs"))]
    if len(given) not in (2, 3):
        op.invalid(f"it needs 2 or 3 inputs and has {len(given)}")
    query, value, key = *given[:2], given[-1]
    if op.node.op == "Attention" and op.attr("score_mode", "dot") == "dot":
        scores = op.emit(MatMul(transpose_right=True), query, key)
        if is_scaled:
            scores = op.emit(Pointwise("mul"), scores, weight(op, "scale", ()))
    else:
        pair = op.emit(InsertAxes([-2]), query), op.emit(InsertAxes([-3]), key)
        terms = op.shaped("additive_score", "... -> ...", op.emit(Pointwise("add"), *pair))[0]
        scores = op.emit(Reduce("sum", [-1]), terms)
    scores = op.emit(Softmax([-1]), scores)
    return [op.emit(MatMul(), scores, value), scores]


def _inputs(op: Lowering) -> list[Ref]:
    query, value, key, _ = arguments(op, "query", "value", "key", "return_attention_scores")
    if not isinstance(query, Ref) or not isinstance(value, Ref):
        foreign(op)
    if not op.node.attributes.get("sliding_window"):
        op.ignore("sliding_window")
    return [computed(op, one) for one in (query, key or value, value)]


def _heads(op: Lowering, data: Ref, part: str, heads: Dim, depth: Dim) -> Ref:
    bias = "yz" if op.attr("use_bias", True) else None
    return projected(op, data, "...x,xyz->...yz", (heads, depth), bias, part)


def _attended(op: Lowering, parts: Sequence[Ref], axes: Sequence[int], depth: int) -> list[Ref]:
    """From the (..., heads, depth) of query, key and value, to the mixed values and the scores."""
    query, key, value = parts
    rank = op.rank(query)
    target = ascii_lowercase[:rank]
    source = "".join(c.upper() if axis in axes else c for axis, c in enumerate(target))
    batch = "".join(c for axis, c in enumerate(target[:-1]) if axis not in axes)
    product = batch + "".join(side[axis] for side in (target, source) for axis in axes)
    query = applied(op, "mul", query, depth**-0.5)
    scores = op.emit(Einsum(f"{source},{target}->{product}"), key, query)
    scores = op.emit(Softmax(range(-len(axes), 0)), scores)
    return [op.emit(Einsum(f"{product},{source}->{target}"), scores, value), scores]


def _merged(op: Lowering, query: Ref, mixed: Ref, sizes: Sequence[Dim]) -> Ref:
    if op.attr("use_gate", False):
        *_, heads, depth = op.shape(mixed)
        gate = _heads(op, query, "gate", heads, depth)
        mixed = op.emit(Pointwise("mul"), mixed, op.emit(Pointwise("sigmoid"), gate))
    letters = ascii_lowercase[: len(sizes)]
    bias = letters if op.attr("use_bias", True) else None
    equation = f"...yz,yz{letters}->...{letters}"
    return projected(op, mixed, equation, sizes, bias, "attention_output")


@dialect.op("MultiHeadAttention")
def multi_head_attention(op: Lowering) -> list[Ref]:
    heads, depth = setting(op, "num_heads"), setting(op, "key_dim")
    inputs, depths = _inputs(op), (depth, depth, op.attr("value_dim", None) or depth)
    parts = [
        _heads(op, data, part, heads, size)
        for data, part, size in zip(inputs, ("query", "key", "value"), depths)
    ]
    rank, given = op.rank(inputs[0]), op.attr("attention_axes", None)
    axes = range(1, rank - 1) if given is None else op.scope.axes(listed(given), rank)
    mixed, scores = _attended(op, parts, axes, depth)
    sizes = listed(op.attr("output_shape", None) or built_size(op, inputs[0], -1, "query"))
    return [_merged(op, inputs[0], mixed, sizes), scores]


@dialect.op("GroupedQueryAttention")
def grouped_query_attention(op: Lowering) -> list[Ref]:
    heads, shared = setting(op, "num_query_heads"), setting(op, "num_key_value_heads")
    (query, key, value), depth = _inputs(op), setting(op, "head_dim")
    repeats = op.scope.divide(heads, shared, what="key and value heads")
    parts = [_heads(op, query, "query", heads, depth)]
    for data, part in ((key, "key"), (value, "value")):
        few = op.emit(InsertAxes([3]), _heads(op, data, part, shared, depth))
        many = op.emit(Tile(), few, op.literal([1, 1, 1, repeats, 1]))
        parts.append(reshaped(op, many, (*op.shape(data, 3)[:2], heads, depth)))
    mixed, scores = _attended(op, parts, [1], depth)
    return [_merged(op, query, mixed, [built_size(op, query, -1, "query")]), scores]
