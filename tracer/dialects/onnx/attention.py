"""Attention, and the ops that keep a language model's state."""

from __future__ import annotations

from functools import partial
from math import inf

from tracer.dialects.idioms.attention import (
    angles_at,
    emit_attention,
    emit_linear_attention,
    emit_rotary,
    merge_heads,
    split_heads,
)
from tracer.dialects.idioms.operands import rank_of, with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.dims import Dim
from tracer.ir.dtypes import ONNX_DTYPES
from tracer.meanings.attention import Attention, Stage, WriteCache
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat, Pad
from tracer.steps.record import Ref

_STAGES: dict[int, Stage] = {0: "scaled", 1: "capped", 2: "masked", 3: "weights"}


@dialect.op("Attention")
def attention(op: Lowering) -> list[Ref]:
    query, key, value = op.inputs(3)
    mask, past_key, past_value, lengths = (op.optional(index) for index in range(3, 7))
    if is_flat := op.rank(query) == 3:
        query = split_heads(op, query, op.attr("q_num_heads"))
        key, value = (split_heads(op, one, op.attr("kv_num_heads")) for one in (key, value))
    else:
        op.ignore("q_num_heads", "kv_num_heads")
        query, key, value = (with_rank(op, one, 4) for one in (query, key, value))
    op.scope.same_shape(op.shape(query)[:1], op.shape(key)[:1], "query and key")
    op.scope.same_shape(op.shape(key)[:3], op.shape(value)[:3], "key and value")
    start: Ref | Dim = 0
    if bool(past_key) != bool(past_value):
        op.invalid("it has only one of the past key and the past value")
    if past_key and past_value:
        past_key = with_rank(op, past_key, 4)
        start = op.shape(past_key)[2]
        key, value = op.emit(Concat(2), past_key, key), op.emit(Concat(2), past_value, value)
    elif lengths:  # the queries are aligned with the last of the valid keys
        op.scope.same_shape(op.shape(query)[:1], op.shape(lengths, 1), "batch and lengths")
        start = op.emit(Pointwise("sub"), lengths, op.literal(op.shape(query)[2]))
    mask = mask and _pad_mask(op, mask, op.shape(key)[2])
    meaning = _attention_meaning(op, query.fact.dtype)
    mixed, *scores = emit_attention(
        op, meaning, query, key, value, mask, start=start, lengths=lengths
    )
    return [merge_heads(op, mixed) if is_flat else mixed, key, value, *scores]


def _attention_meaning(op: Lowering, dtype: str | None) -> Attention:
    precision = ONNX_DTYPES.get(op.node.attributes.get("softmax_precision", 0))
    if precision in (dtype, "float32", "float64"):
        op.ignore("softmax_precision")  # at this precision it adds no rounding error
    mode = op.attr("qk_matmul_output_mode", 0)
    stage = _STAGES.get(mode) or op.invalid(f"its qk_matmul_output_mode is {mode}")
    behind, ahead = op.attr("left_window_size", -1), op.attr("right_window_size", -1)
    return Attention(
        op.attr("scale", None),
        max(op.attr("softcap", 0.0), 0.0),
        behind if behind >= 0 else None,
        0 if op.attr("is_causal", 0) else ahead if ahead >= 0 else None,
        grouped=True,
        unattended="zero_at_lowest",
        scores=stage if any(op.node.outputs[3:]) else None,
    )


def _pad_mask(op: Lowering, mask: Ref, keys: Dim) -> Ref | None:
    """Pads a mask that is shorter than the keys, so that it hides the remaining keys."""
    shape = op.fact(mask).shape
    if not shape or shape[-1] == keys:
        return mask
    if not op.scope.at_most(shape[-1], keys, what="mask and keys", axis=len(shape) - 1):
        return None
    none, dtype = [0] * len(shape), mask.fact.dtype
    hidden = op.literal(0 if dtype == "bool" else -inf, dtype)
    return op.emit(Pad(), mask, op.literal(none), op.literal([*none[1:], keys - shape[-1]]), hidden)


@dialect.op("RotaryEmbedding")
def rotary_embedding(op: Lowering) -> Ref:
    data, cos, sin = op.inputs(3)
    if rank_of(data) is None:
        return op.shaped("rotary_embedding", "... -> ...")[0]
    heads = op.attr("num_heads") if op.rank(data) == 3 else 1
    op.ignore("num_heads")
    positions = op.optional(3)
    tables = [with_rank(op, table, 2 if positions else 3) for table in (cos, sin)]
    whole = op.shape(data, 3 if op.rank(data) == 3 else 4)[-1]
    size = op.scope.divide(whole, heads, what="head count", axis=2)
    pairs = (op.attr("rotary_embedding_dim", 0) or size) // 2
    op.scope.equal(pairs, op.shape(tables[0])[-1], what="half a head and cache")
    angles = angles_at(op, positions, *tables)
    return emit_rotary(op, data, heads, angles, bool(op.attr("interleaved", 0)))


@dialect.op("TensorScatter")
def tensor_scatter(op: Lowering) -> Ref:
    cache, update = op.inputs(2)
    axis, mode, rank = op.attr("axis", -2), op.attr("mode", "linear"), rank_of(cache)
    if mode not in ("linear", "circular"):
        op.invalid(f"its mode is {mode!r}")
    if rank is not None and (axis := op.scope.axis(axis, rank)) == 0:
        op.invalid("its axis is the batch")
    starts = op.optional(2) or op.literal(0)
    return op.emit(WriteCache(axis, mode == "circular"), cache, update, starts)


@dialect.op("CausalConvWithState")
def causal_conv(op: Lowering) -> list[Ref]:
    state = "batch, C, (K - 1)*dilation"
    signature = f"batch, C, L; C, 1, K; C; {state} -> batch, C, L; {state}"
    sizes = {"dilation": op.attr("dilation", 1)}
    is_plain, has_bias = op.attr("activation", "none") == "none", bool(op.optional(2))
    values = partial(_causal_conv_values, sizes["dilation"], is_plain, has_bias)
    return op.shaped("causal_conv", signature, sizes=sizes, cost="batch*C*L*K", values=values)


def _causal_conv_values(
    dilation: int, is_plain: bool, has_bias: bool, *operands: Array
) -> list[Array]:
    import numpy as np

    from tracer.meanings.functions import FUNCTIONS

    data, kernel, *others = operands
    length, taps = data.shape[2], kernel.shape[2]
    past, *_ = *others[has_bias:], np.zeros((*data.shape[:2], (taps - 1) * dilation))
    whole = np.concatenate([past, data], 2, dtype=data.dtype)
    made = sum(kernel[..., tap] * whole[..., tap * dilation :][..., :length] for tap in range(taps))
    made = made + others[0][:, None] if has_bias else made
    return [np.asarray(made) if is_plain else FUNCTIONS["swish"](made), whole[..., length:]]


@dialect.op("LinearAttention")
def linear_attention(op: Lowering) -> list[Ref]:
    heads, key_heads = op.attr("q_num_heads"), op.attr("kv_num_heads")
    counts = (heads, key_heads, op.attr("v_num_heads", 0) or key_heads)
    return emit_linear_attention(
        op, *[split_heads(op, *pair) for pair in zip(op.inputs(3), counts)]
    )
