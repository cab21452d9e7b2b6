"""Attention and MultiHeadAttention, their variants, and their forms of padding mask."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.dialects.idioms.arithmetic import applied, biased, cast
from tracer.dialects.idioms.attention import (
    emit_attention,
    merge_heads,
    split_heads,
    used_cache_rows,
)
from tracer.dialects.idioms.movement import emit_range, reshaped, stacked, unstacked
from tracer.dialects.idioms.operands import positive_attr, with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import as_vector, dialect, has_output, require_one_of
from tracer.dims import Dim
from tracer.meanings.attention import Attention, WriteCache
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Concat, Split
from tracer.meanings.products import MatMul
from tracer.meanings.quantization import Dequantize
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.slicing import Slice
from tracer.steps.record import Ref

_LOWEST = -3.4028234663852886e38  # the score that the kernels give a future key


def _split_heads(op: Lowering, data: Ref) -> Ref:
    return split_heads(op, data, positive_attr(op, "num_heads"))


def _attended(
    op: Lowering,
    parts: Sequence[Ref],
    mask: Ref | None,
    bias: Ref | None,
    past: Ref | Dim,
    new: Dim,
) -> list[Ref]:
    """Attends with a query, key and value whose heads are split. Gives the result and the scores.

    The first `past` keys come from a cache, and `new` ones follow.
    """
    query, key, value = parts
    (batch, heads, length, _), keys = op.shape(query, 4), op.shape(key, 4)
    op.scope.same_shape((batch, heads), keys[:2], "query and key")
    op.scope.same_shape(keys[:3], op.shape(value, 4)[:3], "key and value")
    if bias:
        op.scope.same_shape((length, keys[2]), op.shape(bias, 4)[2:], "scores and attention bias")
    filler, dtype = op.attr("mask_filter_value", -10000.0), query.fact.dtype
    is_causal = bool(op.attr("unidirectional", 0))
    mask = mask and _padding_mask(op, mask, batch, length, keys[2])
    if mask and (bias or filler > _LOWEST):
        mask = op.emit(Pointwise("where"), mask, *[op.literal(n, dtype) for n in (0.0, filler)])
    if is_causal and (new != length or (mask and bias and filler <= _LOWEST)):
        mask, is_causal = _with_causal_mask(op, mask, query, keys[2], past), False
    meaning = Attention(
        op.attr("scale", 0.0) or None,
        ahead=0 if is_causal else None,
        unattended="even",
        scores="masked" if has_output(op, 3) else None,
    )
    mask = op.emit(Pointwise("add"), mask, bias) if mask and bias else mask or bias
    mixed, *scores = emit_attention(op, meaning, query, key, value, mask, start=past)
    return [merge_heads(op, mixed), *scores]


def _padding_mask(op: Lowering, mask: Ref, batch: Dim, queries: Dim, keys: Dim) -> Ref | None:
    """Converts any form of padding mask to booleans that broadcast to the scores, or to None."""
    shape = op.fact(mask).shape
    if shape and shape[1:] == (1,) and "MultiHead" not in op.name:
        return None  # the kernel ignores a mask of one column
    if shape and len(shape) == 3:
        op.scope.same_shape((batch, queries, keys), shape, "scores and mask")
        return op.emit(InsertAxes([1]), applied(op, "greater", mask, 0))
    if shape and len(shape) == 2:
        op.scope.broadcast_to(shape, (batch, keys), "mask")
        return op.emit(InsertAxes([1, 2]), applied(op, "greater", mask, 0))
    if shape and len(shape) == 1:
        require_one_of(op, shape[0], (batch, 2 * batch, 3 * batch + 2), "mask lengths and batch")
        return _within_bounds(op, mask, batch, keys)
    # Only the GPU takes a mask of four axes.
    sizes = {"B": batch, "S": queries, "T": keys}
    return op.shaped("attention_mask", "* -> B,1,S,T", mask, sizes=sizes, dtypes=["bool"])[0]


def _within_bounds(op: Lowering, bounds: Ref, batch: Dim, keys: Dim) -> Ref:
    """A mask from each sequence's end, and from its start if the vector is twice the batch."""
    count = op.shape(bounds)[0]
    places = emit_range(op, keys, dtype=bounds.fact.dtype)

    def compared(function: str, first: Dim) -> Ref:
        part = bounds
        if count != batch:
            part = op.emit(Slice([0], [1]), part, op.literal([first]), op.literal([first + batch]))
        return op.emit(Pointwise(function), places, op.emit(InsertAxes([1, 2, 3]), part))

    before_end = compared("less", 0)
    if count in (batch, 3 * batch + 2):
        return before_end
    if count == 2 * batch:
        return op.emit(Pointwise("and"), before_end, compared("greater_equal", batch))
    # Which form it has depends on the sizes.
    return op.shaped("attention_mask", "...; * -> ...", before_end, bounds)[0]


def _with_causal_mask(
    op: Lowering, mask: Ref | None, query: Ref, keys: Dim, past: Ref | Dim
) -> Ref:
    """Applies the kernel's causal mask, which overwrites `mask` and lets the last query see all."""
    length, dtype = op.shape(query)[2], query.fact.dtype
    rows = op.emit(InsertAxes([1]), emit_range(op, length))
    start = cast(op, past, "int64") if isinstance(past, Ref) else op.literal(past)
    own = op.emit(Pointwise("add"), rows, start)
    is_seen = op.emit(Pointwise("less_equal"), emit_range(op, keys), own)
    is_last = op.emit(Pointwise("equal"), rows, op.literal(length - 1))
    is_seen = op.emit(Pointwise("or"), is_seen, is_last)
    if mask and mask.fact.dtype == "bool":
        return op.emit(Pointwise("and"), is_seen, mask)
    terms = mask or op.literal(0.0, dtype), op.literal(_LOWEST, dtype)
    return op.emit(Pointwise("where"), is_seen, *terms)


def _projected_widths(op: Lowering, width: Dim) -> list[Dim]:
    """The widths of the query, the key and the value within a merged projection."""
    widths: list[Dim] = op.attr("qkv_hidden_sizes", None)
    if not widths:
        return [op.scope.divide(width, 3, what="query, key and value", axis=1)] * 3
    return widths if len(widths) == 3 else op.invalid(f"its qkv_hidden_sizes are {widths}")


def _self_attention(
    op: Lowering, data: Ref, weights: Ref, mask: Ref | None, past: Ref | None, bias: Ref | None
) -> list[Ref | None]:
    op.shape(data, 3)
    widths = _projected_widths(op, op.shape(weights, 2)[1])
    merged = biased(op, op.emit(MatMul(), data, weights), as_vector(op, op.optional(2)))
    parts = op.emit_all(Split(2, 3), merged, op.literal(widths))
    query, key, value = (_split_heads(op, part) for part in parts)
    if op.attr("past_present_share_buffer", 0) and past:
        signature = "B,N,S,H; B,N,S,H; B,N,S,H; 2,B,N,T,H -> B,S,N*H; 2,B,N,T,H"
        rest = filter(None, op.operands[3:])
        return [
            *op.shaped("attention_in_buffer", signature, query, key, value, past, *rest, cost="?")
        ]
    if op.attr("do_rotary", 0):
        signature = "*q; *k; * -> *q; *k"
        query, key = op.shaped("rotary_embedding", signature, query, key, past)
    held, new = op.shape(past, 5)[3] if past else 0, op.shape(key, 4)[2]
    if past:
        halves = zip(unstacked(op, past, 0, 2), (key, value))
        key, value = (op.emit(Concat(2), old, fresh) for old, fresh in halves)
    result, *_ = _attended(op, (query, key, value), mask, bias, held, new)
    return [result, stacked(op, [key, value], 0) if has_output(op, 1) else None]


@dialect.op("Attention", "DecoderMaskedSelfAttention")
def attention(op: Lowering) -> list[Ref | None]:
    data, weights = op.inputs(2)
    return _self_attention(op, data, weights, op.optional(3), op.optional(4), op.optional(5))


@dialect.op("QAttention")
def quantized_attention(op: Lowering) -> list[Ref | None]:
    def real(index: int, axis: int | None) -> Ref:
        factors = filter(None, (op.input(index + 3), op.optional(index + 6)))
        return op.emit(Dequantize(op.input(2).fact.dtype, axis), op.input(index), *factors)

    return _self_attention(op, real(0, None), real(1, 1), op.optional(5), op.optional(8), None)


def _query_key_value(op: Lowering, bias: Ref | None) -> list[Ref]:
    """The query, key and value with their bias added and their heads split, from any packing."""
    query, key, value = op.input(0), op.optional(1), op.optional(2)
    if value and key:
        parts = [query, key, value]
    elif key:
        parts = [query, *_unpacked(op, key, 2)]
    else:
        parts = _unpacked(op, query, 3)
    op.shape(parts[0], 3)
    # In cross attention the keys and values come from a cache, already split and biased.
    is_cached = len(parts[1].fact.shape or ()) == 4
    if is_cached:
        op.scope.same_shape(op.shape(parts[1]), op.shape(parts[2], 4), "key and value")
    if bias:
        width = op.shape(parts[0], 3)[2]
        widths = [width, width, -1 if is_cached else op.shape(parts[2], 3)[2]]
        op.shape(bias, 1)
        biases = op.emit_all(Split(0, 3), bias, op.literal(widths))
        count = 1 if is_cached else 3
        parts[:count] = [biased(op, part, one) for part, one in zip(parts[:count], biases)]
    return [
        part if is_cached and index else _split_heads(op, part) for index, part in enumerate(parts)
    ]


def _unpacked(op: Lowering, packed: Ref, count: int) -> list[Ref]:
    if op.rank(packed) == 3:
        return op.emit_all(Split(2, count), packed)
    batch, length, heads, _, size = op.shape(packed, 5)
    parts = unstacked(op, packed, 3, count)
    return [reshaped(op, part, [batch, length, heads * size]) for part in parts]


def _multi_head(op: Lowering, bias: int, mask: int, is_shared: bool) -> list[Ref]:
    """`bias` and `mask` are operand indices.

    After the mask come the attention bias, the past key, the past value and the past length.
    """
    query, key, value = _query_key_value(op, op.optional(bias))
    past_key, past_value = op.optional(mask + 2), op.optional(mask + 3)
    if bool(past_key) != bool(past_value):
        op.invalid("it has only one of the past key and the past value")
    past: Ref | Dim = 0
    new, present = op.shape(key, 4)[2], [key, value]
    if past_key and past_value and is_shared:
        past = op.input(mask + 4)
        op.scope.equal(op.shape(past_key, 4)[2], op.shape(past_value, 4)[2], what="caches", axis=2)
        pairs = (past_key, key), (past_value, value)
        present = [
            op.emit(WriteCache(2), with_rank(op, old, 4), fresh, past) for old, fresh in pairs
        ]
        total = op.emit(Pointwise("add"), past, op.literal(new, past.fact.dtype))
        key, value = (used_cache_rows(op, _by_beam(op, one), total) for one in present)
    elif past_key and past_value:
        past = op.shape(past_key, 4)[2]
        key, value = op.emit(Concat(2), past_key, key), op.emit(Concat(2), past_value, value)
        present = [key, value]
    masks = op.optional(mask), op.optional(mask + 1)
    result, *scores = _attended(op, (query, key, value), *masks, past, new)
    return [result, *present, *scores]


def _by_beam(op: Lowering, cache: Ref) -> Ref:
    """In a beam search, an operand says from which beam each position of the cache is read."""
    beams = op.optional(9)
    if not beams or (op.fact(beams).shape or ())[1:2] == (1,):
        return cache
    return op.shaped("cache_by_beam", "...; * -> ...", cache, beams)[0]


@dialect.op("MultiHeadAttention")
def multi_head_attention(op: Lowering) -> list[Ref]:
    return _multi_head(op, bias=3, mask=4, is_shared=bool(op.optional(8)))


@dialect.op("DecoderMaskedMultiHeadAttention")
def decoder_masked_attention(op: Lowering) -> list[Ref]:
    op.ignore("output_qk")
    return _multi_head(op, bias=10, mask=3, is_shared=op.attr("past_present_share_buffer", 0))


@dialect.op("PackedAttention")
def packed_attention(op: Lowering) -> list[Ref]:
    width = _projected_widths(op, op.shape(op.input(1), 2)[1])[2]
    return op.shaped("packed_attention", "T,D; D,W; W -> T,V", sizes={"V": width}, cost="?")


@dialect.op("PackedMultiHeadAttention")
def packed_multi_head_attention(op: Lowering) -> list[Ref]:
    signature = "T,D; T,D; T,V -> T,V" if op.optional(1) else "T,N,3,H -> T,N*H"
    return op.shaped("packed_attention", signature, cost="?")


@dialect.op("QOrderedAttention")
def ordered_attention(op: Lowering) -> list[Ref]:
    sizes = {"V": (op.attr("qkv_hidden_sizes", None) or op.shape(op.input(0), 3))[-1]}
    return op.shaped("ordered_attention", "B,S,_ -> B,S,V", sizes=sizes, cost="?")


@dialect.op("DecoderAttention")
def decoder_attention(op: Lowering) -> list[Ref]:
    cache = "B,N,cached?,D//N"  # four flag operands decide its length
    signature = f"S,B,D; _,B,D; D,D; D,2*D; 3*D -> S,B,D; {cache}; {cache}"
    return op.shaped(
        "decoder_attention", signature, sizes={"N": positive_attr(op, "num_heads")}, cost="?"
    )


@dialect.op("GatedRelativePositionBias")
def gated_position_bias(op: Lowering) -> list[Ref]:
    signature = "*; *; *; *; *; *; B,S" if op.optional(6) else "B,S,_"
    sizes = {"N": positive_attr(op, "num_heads")}
    return op.shaped("gated_position_bias", f"{signature} -> B,N,S,S", sizes=sizes)


dialect.shaped("LongformerAttention QOrderedLongformerAttention", "B,S,D -> B,S,D", cost="?")
dialect.shaped("RelativePositionBias", "_,N; [Q]; [K] -> 1,N,Q,K")
dialect.shaped("RemovePadding", "B,S,D; B -> tokens <= B*S, D; B,S; B+1; 1", 0, "int32")
dialect.shaped("RestorePadding", "_,D; B,S -> B,S,D")
