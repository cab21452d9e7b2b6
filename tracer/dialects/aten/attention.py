"""Scaled dot-product attention, as the products and the softmax that it stands for."""

from __future__ import annotations

import math

from tracer.dialects.aten.indexing import repeat_interleave
from tracer.dialects.aten.promotion import apply, scaled, where
from tracer.dialects.aten.slicing import against_diagonal
from tracer.dialects.aten.table import Operand, rule, shaped
from tracer.dialects.idioms.results import opaque
from tracer.dialects.lowering import Lowering
from tracer.meanings.contract import MatMul
from tracer.meanings.reduce import Softmax
from tracer.steps.record import Ref

shaped("_transformer_encoder_layer_fwd", "... -> ...")
# ExecuTorch's kernels for language models. Updating a cache in place gives a dummy result.
shaped("llama.sdpa_with_kv_cache llama.custom_sdpa", "... -> ...")
shaped("llama.update_cache llama.update_cache_with_indices", "-> 1")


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
) -> list[Ref]:
    """The other results of the GPU kernels are for gradients, and stay as the file states them."""
    op.ignore("compute_log_sumexp", "return_debug_mask")
    is_flash, attn_mask = "flash" in op.name, attn_mask or attn_bias
    if enable_gqa or is_flash:
        key, value = _for_each_head(op, key, query), _for_each_head(op, value, query)
    if scale is None:
        width = op.shape(query)[-1]
        scale = apply(op, "reciprocal", apply(op, "sqrt", width, dtype="float64"))
    scores = scaled(op, op.emit(MatMul(transpose_right=True), query, key), scale)
    if is_causal:
        rows, columns = op.shape(scores)[-2:]
        attn_mask = against_diagonal(op, "less_equal", rows, columns)
    if attn_mask:
        op.scope.stretch_to(op.shape(attn_mask), op.shape(scores), "mask")
        if attn_mask.fact.dtype == "bool":
            attn_mask = where(op, attn_mask, 0, -math.inf, scores.fact.dtype)
        scores = apply(op, "add", scores, attn_mask, dtype=scores.fact.dtype)
    weights = op.emit(Softmax([op.rank(scores) - 1]), scores)
    if dropout_p:
        (weights,) = op.shaped("dropout", "... -> ...", weights, random=True)
    result = op.emit(MatMul(), weights, value)
    if not op.name.endswith("cpu"):
        return [result, weights] if op.name.endswith("math") else [result]
    wide = "float64" if result.fact.dtype == "float64" else "float32"
    return [result, *opaque(op, "attention_totals", op.shape(result)[:-1], dtypes=[wide])]


def _for_each_head(op: Lowering, shared: Ref, query: Ref) -> Ref:
    heads, own = (op.shape(one)[op.scope.axis(-3, op.rank(one))] for one in (query, shared))
    times = op.scope.divide(heads, own, what="key and value heads")
    return shared if times == 1 else repeat_interleave(op, times, shared, -3)


@rule("_native_multi_head_attention")
def multi_head(
    op: Lowering, num_head: int, need_weights: bool = True, average_attn_weights: bool = True
) -> list[Ref]:
    weights = "N, L, S" if average_attn_weights else "N, heads, L, S"
    signature = f"N, L, E; N, S, E; N, S, E -> N, L, E; {weights if need_weights else '0'}"
    return op.shaped("multi_head_attention", signature, sizes={"heads": num_head})


@rule("_grouped_mm transformers.grouped_mm_fallback")
def grouped_product(op: Lowering, out_dtype: str | None = None) -> list[Ref]:
    """The experts of a mixture: offsets cut a factor of rank 2 into one part for each group."""
    signature = {
        (2, 2): "M, K; K, N; G -> G, M, N",
        (2, 3): "M, K; G, K, N -> M, N",
        (3, 2): "G, M, K; K, N -> M, N",
    }.get((op.rank(op.input(0)), op.rank(op.input(1))), "G, M, K; G, K, N -> G, M, N")
    return op.shaped("grouped_matmul", signature, dtypes=[out_dtype or 0])
