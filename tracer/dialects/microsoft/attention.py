"""Attention whose cache grows by concatenation. It lowers to its products and its softmax."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import applied, biased, scaled
from tracer.dialects.idioms.movement import reshaped, stacked, unstacked
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.parts import combined, one_of, positive, vector, wants
from tracer.dialects.microsoft.table import dialect
from tracer.dims import Dim
from tracer.meanings.contract import MatMul
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Concat, Split
from tracer.meanings.quantization import Dequantize
from tracer.meanings.reduce import Softmax
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.steps.record import Ref

_HEADS_FIRST = Transpose([0, 2, 1, 3])


def _by_head(op: Lowering, data: Ref) -> Ref:
    """From (batch, length, heads*size) to (batch, heads, length, size)."""
    batch, length, hidden = op.shape(data, 3)
    heads = positive(op, "num_heads")
    size = op.scope.divide(hidden, heads, what="head count", axis=2)
    return op.emit(_HEADS_FIRST, reshaped(op, data, [batch, length, heads, size]))


def _masked(op: Lowering, scores: Ref, mask: Ref | None) -> Ref:
    batch, _, length, total = op.shape(scores, 4)
    filler = op.attr("mask_filter_value", -10000.0)
    shape = mask and op.fact(mask).shape
    if mask and shape and len(shape) in (2, 3) and shape[1:] != (1,):
        if len(shape) == 3:
            op.scope.same_shape((batch, length, total), shape, "scores and mask")
        else:
            # Attention drops a mask of one column, so only a wider one has to fit.
            op.scope.stretch_to(shape, (batch, total), "mask")
        kept = applied(op, "greater", mask, 0)
        terms = [op.literal(value, scores.fact.dtype) for value in (0.0, filler)]
        penalty = op.emit(Pointwise("where"), kept, *terms)
        scores = combined(op, scores, op.emit(InsertAxes([1, 2][: 4 - len(shape)]), penalty))
    elif mask:
        if shape and len(shape) == 1:
            one_of(op, shape[0], (batch, 2 * batch, 3 * batch + 2), "mask lengths and batch")
        (scores,) = op.shaped("mask_by_lengths", "...; * -> ...", scores, mask)
    if op.attr("unidirectional", 0):
        (scores,) = op.shaped("causal_mask", "... -> ...", scores)
    return scores


def _attended(
    op: Lowering, query: Ref, key: Ref, value: Ref, mask: Ref | None, bias: Ref | None
) -> tuple[Ref, Ref]:
    """The result and the scores, of operands that are (batch, heads, length, size)."""
    batch, heads, length, size = op.shape(query, 4)
    keys, values = op.shape(key, 4), op.shape(value, 4)
    op.scope.same_shape((batch, heads), keys[:2], "query and key")
    op.scope.same_shape(keys[:3], values[:3], "key and value")
    scores = op.emit(MatMul(transpose_right=True), query, key)
    if scale := op.attr("scale", 0.0) or (isinstance(size, int) and size and size**-0.5):
        scores = scaled(op, scores, scale)
    else:
        root = op.emit(Pointwise("sqrt"), op.literal(size, scores.fact.dtype))
        scores = op.emit(Pointwise("div"), scores, root)
    if bias:
        op.scope.same_shape((length, keys[2]), op.shape(bias, 4)[2:], "scores and attention bias")
    scores = _masked(op, combined(op, scores, bias), mask)
    mixed = op.emit(MatMul(), op.emit(Softmax([-1]), scores), value)
    return reshaped(op, op.emit(_HEADS_FIRST, mixed), [batch, length, heads * values[3]]), scores


def projected_widths(op: Lowering, width: Dim) -> list[Dim]:
    """The query's, the key's and the value's share of a merged projection."""
    widths: list[Dim] = op.attr("qkv_hidden_sizes", None)
    if not widths:
        return [op.scope.divide(width, 3, what="query, key and value", axis=1)] * 3
    return widths if len(widths) == 3 else op.invalid(f"its qkv_hidden_sizes are {widths}")


def _self_attention(
    op: Lowering, data: Ref, weights: Ref, mask: Ref | None, past: Ref | None, bias: Ref | None
) -> list[Ref | None]:
    op.shape(data, 3)
    widths = projected_widths(op, op.shape(weights, 2)[1])
    merged = biased(op, op.emit(MatMul(), data, weights), vector(op, op.optional(2)))
    parts = op.emit_all(Split(2, 3), merged, op.literal(widths))
    query, key, value = (_by_head(op, part) for part in parts)
    if op.attr("past_present_share_buffer", 0) and past:
        signature = "B,N,S,H; B,N,S,H; B,N,S,H; 2,B,N,T,H -> B,S,N*H; 2,B,N,T,H"
        rest = filter(None, op.operands[3:])
        return [*op.shaped("attention_in_buffer", signature, query, key, value, past, *rest)]
    if op.attr("do_rotary", 0):
        signature = "*q; *k; * -> *q; *k"
        query, key = op.shaped("rotary_embedding", signature, query, key, past)
    if past:
        op.shape(past, 5)
        halves = zip(unstacked(op, past, 0, 2), (key, value))
        key, value = (op.emit(Concat(2), old, new) for old, new in halves)
    result, _ = _attended(op, query, key, value, mask, bias)
    return [result, stacked(op, [key, value], 0) if wants(op, 1) else None]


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


def _separate(op: Lowering, bias: Ref | None) -> list[Ref]:
    """Query, key and value by head and with their bias, however the op is given them."""
    query, key, value = op.input(0), op.optional(1), op.optional(2)
    if value and key:
        parts = [query, key, value]
    elif key:
        parts = [query, *_unpacked(op, key, 2)]
    else:
        parts = _unpacked(op, query, 3)
    op.shape(parts[0], 3)
    # Keys and values of cross attention come from a cache, by head and with their bias.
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
    return [part if is_cached and index else _by_head(op, part) for index, part in enumerate(parts)]


def _unpacked(op: Lowering, packed: Ref, count: int) -> list[Ref]:
    if op.rank(packed) == 3:
        return op.emit_all(Split(2, count), packed)
    batch, length, heads, _, size = op.shape(packed, 5)
    parts = unstacked(op, packed, 3, count)
    return [reshaped(op, part, [batch, length, heads * size]) for part in parts]


def _multi_head(op: Lowering, bias: int, mask: int, is_shared: bool) -> list[Ref]:
    """After the mask come the attention bias, the past key and the past value."""
    query, key, value = _separate(op, op.optional(bias))
    past_key, past_value = op.optional(mask + 2), op.optional(mask + 3)
    if bool(past_key) != bool(past_value):
        op.invalid("it has only one of the past key and the past value")
    if past_key and past_value:
        if is_shared:
            return _in_buffer(op, query, key, value, mask + 2)
        key, value = op.emit(Concat(2), past_key, key), op.emit(Concat(2), past_value, value)
    result, scores = _attended(op, query, key, value, op.optional(mask), op.optional(mask + 1))
    return [result, key, value, scores]


def _in_buffer(op: Lowering, query: Ref, key: Ref, value: Ref, past: int) -> list[Ref]:
    signature = (
        "B,N,S,H; B,N,L,H; B,N,L,V; B,N,M,H; B,N,M,V; [P] -> B,S,N*V; B,N,M,H; B,N,M,V; B,N,S,P+L"
    )
    caches = [op.input(index) for index in range(past, past + 3)]
    rest = [ref for ref in op.operands[3:] if ref and ref not in caches]
    operands = (query, key, value, *caches, *rest)
    return op.shaped("attention_in_buffer", signature, *operands, cost="B*N*S*(P+L)*(H+V)")


@dialect.op("MultiHeadAttention")
def multi_head_attention(op: Lowering) -> list[Ref]:
    return _multi_head(op, bias=3, mask=4, is_shared=bool(op.optional(8)))


@dialect.op("DecoderMaskedMultiHeadAttention")
def decoder_masked_attention(op: Lowering) -> list[Ref]:
    op.ignore("output_qk")
    return _multi_head(op, bias=10, mask=3, is_shared=op.attr("past_present_share_buffer", 0))


@dialect.op("PackedAttention")
def packed_attention(op: Lowering) -> list[Ref]:
    width = projected_widths(op, op.shape(op.input(1), 2)[1])[2]
    return op.shaped("packed_attention", "T,D; D,W; W -> T,V", sizes={"V": width})


@dialect.op("PackedMultiHeadAttention")
def packed_multi_head_attention(op: Lowering) -> list[Ref]:
    signature = "T,D; T,D; T,V -> T,V" if op.optional(1) else "T,N,3,H -> T,N*H"
    return op.shaped("packed_attention", signature)


@dialect.op("QOrderedAttention")
def ordered_attention(op: Lowering) -> list[Ref]:
    sizes = {"V": (op.attr("qkv_hidden_sizes", None) or op.shape(op.input(0), 3))[-1]}
    return op.shaped("ordered_attention", "B,S,_ -> B,S,V", sizes=sizes)


@dialect.op("DecoderAttention")
def decoder_attention(op: Lowering) -> list[Ref]:
    cache = "B,N,cached?,D//N"  # four flags, which are operands, choose its length
    signature = f"S,B,D; _,B,D; D,D; D,2*D; 3*D -> S,B,D; {cache}; {cache}"
    return op.shaped("decoder_attention", signature, sizes={"N": positive(op, "num_heads")})


@dialect.op("GatedRelativePositionBias")
def gated_position_bias(op: Lowering) -> list[Ref]:
    signature = "*; *; *; *; *; *; B,S" if op.optional(6) else "B,S,_"
    sizes = {"N": positive(op, "num_heads")}
    return op.shaped("gated_position_bias", f"{signature} -> B,N,S,S", sizes=sizes)


dialect.shaped("LongformerAttention QOrderedLongformerAttention", "B,S,D -> B,S,D")
dialect.shaped("RelativePositionBias", "_,N; [Q]; [K] -> 1,N,Q,K")
dialect.shaped("RemovePadding", "B,S,D; B -> tokens <= B*S, D; B,S; B+1; 1", 0, "int32")
dialect.shaped("RestorePadding", "_,D; B,S -> B,S,D")
