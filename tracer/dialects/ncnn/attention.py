"""Attention, on blobs of (heads, steps, width), and rotary embedding."""

from __future__ import annotations

from tracer.dialects.idioms.attention import emit_attention
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.table import at_rank, blobs, dialect, weight, with_bias
from tracer.meanings.attention import Attention, Rotary
from tracer.meanings.movement import Concat
from tracer.meanings.products import MatMul
from tracer.meanings.reshaping import Transpose
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref


def _projected(op: Lowering, name: str, data: Ref) -> Ref:
    product = op.emit(MatMul(transpose_right=True), data, weight(op, f"{name}_weight"))
    return with_bias(op, product, 1, f"{name}_bias")


@dialect.op("MultiHeadAttention")
def multi_head_attention(op: Lowering) -> list[Ref]:
    op.ignore("kdim", "vdim")
    has_mask, has_cache = bool(op.attr("attn_mask", 0)), bool(op.attr("kv_cache", 0))
    given = blobs(op, 1 + has_mask + 2 * has_cache)
    count = len(given) - has_mask - 2 * has_cache
    embed, heads = op.attr("embed_dim"), positive_attr(op, "num_heads", 1)
    if embed % heads:
        op.invalid(f"its embed_dim {embed} does not make {heads} heads")
    query, key, value = (
        _projected(op, name, at_rank(op, given[min(place, count - 1)], 2))
        for place, name in enumerate("qkv")
    )
    caches = []
    if has_cache:
        key, value = (_cached(op, *pair, count) for pair in zip(given[-2:], (key, value)))
        caches = [op.emit(Transpose([1, 0]), one) for one in (key, value)]

    def by_head(data: Ref) -> Ref:
        split = reshaped(op, data, [op.shape(data)[0], heads, embed // heads])
        return op.emit(Transpose([1, 0, 2]), split)

    mask = given[count] if has_mask else None
    meaning = Attention(op.attr("scale", None))
    (mixed,) = emit_attention(op, meaning, by_head(query), by_head(key), by_head(value), mask)
    merged = reshaped(op, op.emit(Transpose([1, 0, 2]), mixed), [op.shape(query)[0], embed])
    return [_projected(op, "out", merged), *caches]


def _cached(op: Lowering, cache: Ref, fresh: Ref, sources: int) -> Ref:
    """Self-attention appends to its cache.

    Cross-attention reuses its cache unless that is empty.
    """
    past = op.emit(Transpose([1, 0]), at_rank(op, cache, 2))
    if op.shape(past)[0] == 0:
        return fresh
    return op.emit(Concat(0), past, fresh) if sources == 1 else past


@dialect.op("SDPA")
def scaled_dot_product_attention(op: Lowering) -> list[Ref]:
    has_mask, has_cache = bool(op.attr("attn_mask", 0)), bool(op.attr("kv_cache", 0))
    given = blobs(op, 3 + has_mask + 2 * has_cache)
    query, *pair = [at_rank(op, one, 3) for one in given[:3]]
    if has_cache:
        pasts = [at_rank(op, one, 3) for one in given[3 + has_mask :]]
        pair = [op.emit(Concat(1), past, fresh) for past, fresh in zip(pasts, pair)]
    meaning, (key, value) = Attention(op.attr("scale", 0.0) or None, grouped=True), pair
    return [
        *emit_attention(op, meaning, query, key, value, given[3] if has_mask else None),
        key,
        value,
    ]


@dialect.op("RotaryEmbed")
def rotary_embedding(op: Lowering) -> Ref:
    """It reads only the top-left part of each table. A table may have a column per element."""
    data, *tables = blobs(op, 3)[:3]
    interleaved, shape = bool(op.attr("interleaved", 0)), op.fact(data).shape or ()
    known = [op.fact(table).shape or () for table in tables]
    is_plain = len(shape) in (2, 3) and {*map(len, known)} == {2}
    if not is_plain or shape[-1] % 2 != 0 or not isinstance(known[0][1], int):
        return op.shaped("rotary_embedding", "...; *; * -> ...")[0]
    per_element = not interleaved and known[0][1] == shape[-1]
    needed = shape[-2], shape[-1] if per_element else shape[-1] // 2
    corner = op.literal([0, 0]), op.literal(needed)
    tables = [t if own == needed else op.emit(Crop(), t, *corner) for t, own in zip(tables, known)]
    return op.emit(Rotary(interleaved, per_element), data, *tables)
