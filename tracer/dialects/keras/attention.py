"""Attention layers, and the function that they are built on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from string import ascii_lowercase
from typing import Any

from tracer import dims
from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.attention import emit_attention, heads_first
from tracer.dialects.idioms.movement import emit_range, reshaped
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.keras.dense import projected
from tracer.dialects.keras.masks import without_values
from tracer.dialects.keras.ops.binding import function
from tracer.dialects.keras.promotion import promoted, tensor
from tracer.dialects.keras.table import (
    arguments,
    as_list,
    carries_mask,
    dialect,
    give_up_as_custom,
    in_compute_dtype,
    setting,
    tensors_in,
)
from tracer.dialects.keras.weights import built_size, weight
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.attention import Attention, Unattended
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import Reduce, Softmax
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.steps.record import Ref

_HIDDEN = -1e30  # like Keras's own filler, so low that adding a score does not change it
_RETURNS_SCORES, _CAUSAL = "return_attention_scores", "use_causal_mask"
_MASKS = ("query_mask", "value_mask", "key_mask", "attention_mask")


def _all_of(op: Lowering, masks: Sequence[Ref | None]) -> Ref | None:
    given = [cast(op, mask, "bool") for mask in masks if mask]
    return reduce(partial(op.emit, Pointwise("and")), given) if given else None


def _causal_mask(op: Lowering, queries: Dim, keys: Dim) -> Ref:
    rows = op.emit(InsertAxes([1]), emit_range(op, queries))
    return op.emit(Pointwise("less_equal"), emit_range(op, keys), rows)


def _where(op: Lowering, mask: Ref | None, data: Ref, otherwise: float) -> Ref:
    if mask is None:
        return data
    return op.emit(Pointwise("where"), mask, data, op.literal(otherwise, data.fact.dtype))


def _as_score_mask(op: Lowering, mask: Any, axis: int) -> Ref | None:
    """Adds an axis to a mask of queries or of keys, so that it broadcasts to the scores."""
    is_tensor = isinstance(mask, Ref)
    return op.emit(InsertAxes([axis]), cast(op, mask, "bool")) if is_tensor else None


def _drops_out(op: Lowering, training: Any) -> bool:
    return bool(training and op.attr("dropout", 0))


def _without_values(op: Lowering, results: Sequence[Ref]) -> list[Ref]:
    """Results with shapes only: for a layer that uses dropout, or a mask that we cannot follow."""
    return [without_values(op, ref) for ref in results]


@dialect.op("Attention", "AdditiveAttention")
def attention(op: Lowering) -> list[Ref]:
    is_scaled = setting(op, "use_scale")
    names = "inputs", "mask", "training", _RETURNS_SCORES, _CAUSAL
    inputs, masks, training, returns_scores, is_causal = arguments(op, *names)
    is_causal = op.attr("causal", False) or is_causal
    given = [*tensors_in(inputs)]
    if len(given) not in (2, 3):
        op.invalid(f"it needs 2 or 3 inputs and has {len(given)}")
    query, value, key = (in_compute_dtype(op, one) for one in (*given[:2], given[-1]))
    query_mask, value_mask, *_ = *as_list(masks), None
    mask = _as_score_mask(op, value_mask, -2)
    if op.node.op == "Attention" and op.attr("score_mode", "dot") == "dot":
        if is_scaled:
            query = op.emit(Pointwise("mul"), query, weight(op, "scale", ()))
        unattended: Unattended = "zero" if op.node.version >= 3 else "even"
        meaning = Attention(1.0, ahead=0 if is_causal else None, unattended=unattended)
        meaning.scores = "weights" if returns_scores else None
        mixed, *shares = emit_attention(op, meaning, query, key, value, mask)
    else:
        scores = _additive_scores(op, query, key, is_scaled)
        mask = _all_of(op, [mask, _causal_mask(op, *op.shape(scores)[-2:]) if is_causal else None])
        weights = op.emit(Softmax([-1]), _where(op, mask, scores, -1e9))
        shares = [_where(op, mask, weights, 0) if op.node.version >= 3 else weights]
        mixed = op.emit(MatMul(), shares[0], value)
    results = [_where(op, _as_score_mask(op, query_mask, -1), mixed, 0), *shares]
    is_unstated = not (query_mask or value_mask) and any(map(carries_mask, given[:2]))
    return _without_values(op, results) if is_unstated or _drops_out(op, training) else results


def _additive_scores(op: Lowering, query: Ref, key: Ref, is_scaled: bool) -> Ref:
    def times(data: Ref, name: str, *sizes: Dim) -> Ref:
        return op.emit(Pointwise("mul"), data, weight(op, name, [None] * len(sizes), *sizes))

    pair = op.emit(InsertAxes([-2]), query), op.emit(InsertAxes([-3]), key)
    sums = op.emit(Pointwise("add"), *pair)
    if op.node.op == "Attention":
        terms = op.emit(Pointwise("tanh"), times(sums, "scale") if is_scaled else sums)
        return times(op.emit(Reduce("sum", [-1]), terms), "concat_score_weight")
    op.ignore("score_mode")
    terms = op.emit(Pointwise("tanh"), sums)
    terms = times(terms, "scale", op.shape(terms)[-1]) if is_scaled else terms
    return op.emit(Reduce("sum", [-1]), terms)


def _project_to_heads(op: Lowering, data: Ref, part: str, heads: Dim, depth: Dim) -> Ref:
    bias = "yz" if op.attr("use_bias", True) else None
    return projected(op, data, "...x,xyz->...yz", (heads, depth), bias, part)


def _inputs(op: Lowering) -> list[Ref]:
    """The query, the key and the value."""
    query, value, key = arguments(op, "query", "value", "key")
    if not isinstance(query, Ref) or not isinstance(value, Ref):
        give_up_as_custom(op)
    return [query, key or value, value]


def _project_inputs(
    op: Lowering, inputs: Sequence[Ref], sizes: Sequence[tuple[Dim, Dim]]
) -> list[Ref]:
    named = zip(inputs, ("query", "key", "value"), sizes)
    return [
        _project_to_heads(op, in_compute_dtype(op, data), part, *size) for data, part, size in named
    ]


def _attended(op: Lowering, parts: Sequence[Ref], axes: Sequence[int]) -> list[Ref]:
    """Attends with a query, key and value of (..., heads, depth).

    Gives the result and the scores.
    """
    inputs, rank = _inputs(op), op.rank(parts[0])
    masks = _MASKS if op.node.version >= 3 else _MASKS[-1:]
    names = ("query", "value", "key", *masks, _RETURNS_SCORES, "training", _CAUSAL)
    given = dict(zip(names, arguments(op, *names)))
    returns_scores, is_causal = given[_RETURNS_SCORES], given[_CAUSAL]
    window = op.attr("sliding_window", None)
    if not op.node.attributes.get("softmax_robust_masking"):  # Keras 2 writes its default
        op.ignore("softmax_robust_masking")
    # Keras 3 has two implementations, which differ for a query whose keys are all masked.
    zeroes = op.node.version >= 3 and (returns_scores or rank != 4 or op.attr("dropout", 0))
    meaning = Attention(grouped=True, unattended="zero" if zeroes else "even")
    meaning.scores = "weights" if returns_scores else None
    attached = [
        _as_score_mask(op, given.get(name), axis) for name, axis in zip(_MASKS, (-1, -2, -2))
    ]
    is_plain = rank == 4 and list(axes) == [1]
    if is_plain:
        meaning.behind = window - 1 if window else None
        meaning.ahead = 0 if is_causal else meaning.behind
    mask = _all_of(op, [given["attention_mask"], *attached * is_plain])
    results = _over_axes(op, meaning, parts, mask, axes)
    # Whether MultiHeadAttention applies an explicit query_mask depends on the Keras release.
    is_in_doubt = attached[0] is not None and op.node.op == "MultiHeadAttention"
    is_unstated = is_in_doubt or any(map(carries_mask, inputs))
    has_unusual_mask = not is_plain and (window or is_causal or any(attached))
    if is_unstated or has_unusual_mask or _drops_out(op, given["training"]):
        return _without_values(op, results)
    return results


def _over_axes(
    op: Lowering, meaning: Attention, parts: Sequence[Ref], mask: Ref | None, axes: Sequence[int]
) -> list[Ref]:
    """Attends over `axes` merged into one. The scores are (..., heads, *query axes, *key axes)."""
    rank, count = op.rank(parts[0]), len(axes)
    order = [axis for axis in range(rank - 1) if axis not in axes] + [*axes, rank - 1]
    lead = rank - 1 - count
    parts = [op.emit(Transpose(order), part) for part in parts]
    shapes = [op.shape(part) for part in parts]
    spans = [shape[lead:-1] for shape in shapes]
    flat = tuple(map(dims.product, spans[:2]))
    while mask and 2 * count <= op.rank(mask) < lead + 2 * count:
        mask = op.emit(InsertAxes([-2 * count - 1]), mask)
    if count != 1:
        op.scope.same_shape(spans[1], spans[2], "key and value")
        targets = [(*shape[:lead], dims.product(shape[lead:-1]), shape[-1]) for shape in shapes]
        parts = [reshaped(op, part, target) for part, target in zip(parts, targets)]
        if mask:
            mask = op.emit(BroadcastTo(both_ways=True), mask, op.literal(spans[0] + spans[1]))
            mask = reshaped(op, mask, op.shape(mask)[: op.rank(mask) - 2 * count] + flat)
    mixed, *scores = emit_attention(op, meaning, parts[0], parts[1], parts[2], mask)
    if count != 1:
        *batch, _, width = op.shape(mixed)
        mixed = reshaped(op, mixed, (*batch, *spans[0], width))
        scores = [reshaped(op, one, (*batch, *spans[0], *spans[1])) for one in scores]
    return [op.emit(Transpose([order.index(axis) for axis in range(rank)]), mixed), *scores]


def _output_projection(op: Lowering, query: Ref, mixed: Ref, sizes: Sequence[Dim]) -> Ref:
    if op.attr("use_gate", False):
        *_, heads, depth = op.shape(mixed)
        gate = _project_to_heads(op, query, "gate", heads, depth)
        mixed = op.emit(Pointwise("mul"), mixed, op.emit(Pointwise("sigmoid"), gate))
    letters = ascii_lowercase[: len(sizes)]
    bias = letters if op.attr("use_bias", True) else None
    equation = f"...yz,yz{letters}->...{letters}"
    return projected(op, mixed, equation, sizes, bias, "attention_output")


@dialect.op("MultiHeadAttention")
def multi_head_attention(op: Lowering) -> list[Ref]:
    heads, depth = setting(op, "num_heads"), setting(op, "key_dim")
    inputs, depths = _inputs(op), (depth, depth, op.attr("value_dim", None) or depth)
    query = in_compute_dtype(op, inputs[0])
    parts = _project_inputs(op, [query, *inputs[1:]], [(heads, size) for size in depths])
    rank, given = op.rank(query), op.attr("attention_axes", None)
    axes = range(1, rank - 1) if given is None else op.scope.axes(as_list(given), rank)
    mixed, *scores = _attended(op, parts, axes)
    sizes = as_list(op.attr("output_shape", None) or built_size(op, query, -1, "query"))
    return [_output_projection(op, query, mixed, sizes), *scores]


@dialect.op("GroupedQueryAttention")
def grouped_query_attention(op: Lowering) -> list[Ref]:
    heads, shared = setting(op, "num_query_heads"), setting(op, "num_key_value_heads")
    inputs, depth = _inputs(op), setting(op, "head_dim")
    query = in_compute_dtype(op, with_rank(op, inputs[0], 3))
    parts = _project_inputs(op, [query, *inputs[1:]], [(n, depth) for n in (heads, shared, shared)])
    mixed, *scores = _attended(op, parts, [1])
    return [_output_projection(op, query, mixed, [built_size(op, query, -1, "query")]), *scores]


@function("ops.DotProductAttention(query key value bias=null mask=null scale=null is_causal=false)")
def dot_product_attention(op: Lowering, *given: Any) -> Ref:
    *parts, bias, mask, scale, is_causal = given
    query, key, value = (heads_first(op, with_rank(op, one, 4)) for one in promoted(op, parts))
    if not op.node.attributes.get("attn_logits_soft_cap"):  # only some back ends apply it
        op.ignore("attn_logits_soft_cap")
    if isinstance(scale, Ref):
        query, scale = op.emit(Pointwise("mul"), query, cast(op, scale, query.fact.dtype)), 1.0
    mask = _all_of(op, [mask and tensor(op, mask)])
    bias = bias and cast(op, tensor(op, bias), query.fact.dtype)
    meaning = Attention(scale, ahead=0 if is_causal else None, grouped=True, unattended="even")
    if bias and mask:
        lengths = op.shape(query)[2], op.shape(key)[2]
        mask = _all_of(op, [mask, _causal_mask(op, *lengths) if is_causal else None])
        meaning.ahead, bias = None, _where(op, mask, cast(op, bias, "float32"), _HIDDEN)
    return heads_first(op, emit_attention(op, meaning, query, key, value, bias or mask)[0])
