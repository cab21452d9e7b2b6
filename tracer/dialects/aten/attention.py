"""Attention, and the ops with which ExecuTorch keeps a language model's cache."""

from __future__ import annotations

from tracer.dialects.aten.indexing import put
from tracer.dialects.aten.promotion import scaled
from tracer.dialects.aten.table import ComputedNumber, Operand, cast, rule, shaped
from tracer.dialects.idioms.arithmetic import biased
from tracer.dialects.idioms.attention import emit_attention, heads_first, merge_heads, split_heads
from tracer.dialects.idioms.movement import emit_range
from tracer.dialects.idioms.operands import with_rank
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim, Expr
from tracer.meanings.attention import Attention, WriteCache
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.experts import GroupedMatMul
from tracer.meanings.movement import Split
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import Reduce
from tracer.meanings.reshaping import InsertAxes
from tracer.steps.record import Ref

shaped("_transformer_encoder_layer_fwd", "... -> ...")


@rule(
    "scaled_dot_product_attention _scaled_dot_product_attention_math "
    "_scaled_dot_product_flash_attention_for_cpu _scaled_dot_product_flash_attention "
    "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention"
)
def attention(
    op: Lowering,
    query: Ref,
    key: Ref,
    value: Ref,
    attn_mask: Ref | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: Operand | None = None,
    enable_gqa: bool = False,
    attn_bias: Ref | None = None,
    dropout_mask: Ref | None = None,
) -> list[Ref]:
    """The GPU kernels' other results are for gradients, and keep the types that the file states."""
    op.ignore("compute_log_sumexp", "return_debug_mask")
    mask, is_math = attn_mask or attn_bias, op.name.endswith("math")
    if mask and is_math:
        mask = cast(op, mask, query.fact.dtype)  # this kernel adds the mask even if it is boolean
    if isinstance(scale, Ref | ComputedNumber | Expr):
        query, scale = scaled(op, query, scale), 1.0
    meaning = Attention(
        None if scale is None else float(scale),
        ahead=0 if is_causal else None,
        grouped=enable_gqa or "flash" in op.name,
        unattended="zero",
        scores="weights" if is_math else None,
    )
    # The GPU's flash kernel aligns the last query with the last key. The other kernels align the
    # first with the first.
    is_aligned_at_end = is_causal and op.name.endswith("flash_attention")
    start = op.shape(key, 4)[2] - op.shape(query, 4)[2] if is_aligned_at_end else 0
    results = emit_attention(op, meaning, query, key, value, mask, start=start)
    if dropout_p or dropout_mask:
        results = [op.shaped("dropout", "... -> ...", one, random=True)[0] for one in results]
    if not op.name.endswith("cpu"):
        return results
    wide = "float64" if query.fact.dtype == "float64" else "float32"
    return [
        *results,
        *with_shapes(op, "attention_totals", op.shape(results[0])[:-1], dtypes=[wide]),
    ]


@rule("_native_multi_head_attention")
def multi_head(
    op: Lowering,
    query: Ref,
    key: Ref,
    value: Ref,
    embed_dim: int,
    num_head: int,
    qkv_weight: Ref,
    qkv_bias: Ref,
    proj_weight: Ref,
    proj_bias: Ref,
    mask: Ref | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> list[Ref]:
    """Its mask is true for hidden keys. It is (queries, keys), (batch, keys) for type 1, or 4-D."""

    def linear(data: Ref, weight: Ref, bias: Ref) -> Ref:
        return biased(op, op.emit(MatMul(transpose_right=True), data, weight), bias)

    op.scope.equal(op.shape(query, 3)[2], embed_dim, what="input and embed_dim", axis=2)
    weights, biases = (op.emit_all(Split(0, 3), one) for one in (qkv_weight, qkv_bias))
    parts = map(linear, (query, key, value), weights, biases)
    query, key, value = (split_heads(op, part, num_head) for part in parts)
    if mask:
        mask = op.emit(Pointwise("not"), cast(op, mask, "bool"))
        if op.rank(mask) == 2 and mask_type != 0:
            mask = op.emit(InsertAxes([1, 2]), mask)
    meaning = Attention(scores="weights" if need_weights else None)
    mixed, *shares = emit_attention(op, meaning, query, key, value, mask)
    if shares and average_attn_weights:
        shares = [op.emit(Reduce("mean", [1]), shares[0])]
    result = linear(merge_heads(op, mixed), proj_weight, proj_bias)
    return [result, *(shares or [op.literal([], query.fact.dtype)])]


def _position(op: Lowering, start: Dim) -> Ref:
    """The start position as a tensor.

    One that the graph computes is taken from the first scalar operand, since its symbol has no
    value in the evaluator.
    """
    scalars = [ref for ref in op.inputs() if ref.fact.shape == ()]
    return op.literal(start) if isinstance(start, int) else scalars[0]


@rule("llama.custom_sdpa")
def attention_on_cache(
    op: Lowering,
    query: Ref,
    key: Ref,
    value: Ref,
    start_pos: Dim,
    attn_mask: Ref | None = None,
    drpout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> Ref:
    """Without a mask, only the keys up to the last query are used. The kernel ignores dropout."""
    query, key, value = (heads_first(op, with_rank(op, one, 4)) for one in (query, key, value))
    start, lengths = _position(op, start_pos), None
    if not attn_mask and not is_causal:
        lengths = op.emit(Pointwise("add"), start, op.literal(op.shape(query)[2]))
    meaning = Attention(scale, ahead=0 if is_causal else None, grouped=True, unattended="zero")
    first = 0 if start_pos == 0 else start
    (mixed,) = emit_attention(
        op, meaning, query, key, value, attn_mask, start=first, lengths=lengths
    )
    return heads_first(op, mixed)


@rule("llama.sdpa_with_kv_cache")
def attention_with_cache(
    op: Lowering,
    query: Ref,
    key: Ref,
    value: Ref,
    key_cache: Ref,
    value_cache: Ref,
    start_pos: Dim,
    seq_len: Dim,
    attn_mask: Ref | None = None,
    drpout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
) -> list[Ref]:
    """Its results are the attention's, and then the two updated caches."""
    pairs = (key_cache, key), (value_cache, value)
    key, value = (op.emit(WriteCache(1), *pair, _position(op, start_pos)) for pair in pairs)
    mixed = attention_on_cache(op, query, key, value, start_pos, attn_mask, 0, is_causal, scale)
    return [mixed, key, value]


@rule("llama.update_cache llama.update_cache_with_indices")
def update_cache(
    op: Lowering, value: Ref, cache: Ref, start_pos: Dim, indices: Ref | None = None
) -> list[Ref]:
    """Its results are a placeholder, and then the updated cache."""
    if indices:
        batch = op.emit(InsertAxes([1]), emit_range(op, op.shape(indices, 2)[0]))
        written = put(op, cache, [batch, indices], value)
    else:
        written = op.emit(WriteCache(1), cache, value, _position(op, start_pos))
    return [op.shaped("placeholder", "-> 1", value)[0], written]


@rule("_grouped_mm transformers.grouped_mm_fallback")
def grouped_product(op: Lowering, out_dtype: str | None = None) -> list[Ref]:
    """The matrix product of a mixture of experts. Offsets cut a rank-2 factor into groups."""
    if [op.rank(one) for one in op.inputs()] == [2, 3, 1]:
        return [cast(op, op.emit(GroupedMatMul(), *op.inputs()), out_dtype)]
    signature = {
        (2, 2): "M, K; K, N; G -> G, M, N",
        (2, 3): "M, K; G, K, N -> M, N",
        (3, 2): "G, M, K; K, N -> M, N",
    }.get((op.rank(op.input(0)), op.rank(op.input(1))), "G, M, K; G, K, N -> G, M, N")
    return op.shaped("grouped_matmul", signature, dtypes=[out_dtype or 0], cost="?")
