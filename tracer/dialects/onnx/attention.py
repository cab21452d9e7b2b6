"""Attention, and the ops that keep a language model's state."""

from __future__ import annotations

from tracer.dialects.idioms.operands import rank_of
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.dims import Dim
from tracer.steps.record import Ref


@dialect.op("Attention")
def attention(op: Lowering) -> list[Ref]:
    query, _, _ = op.inputs(3)
    sizes: dict[str, Dim] = {} if op.optional(4) else {"past": 0}
    if op.rank(query) == 3:
        sizes |= {"heads": op.attr("q_num_heads"), "kv_heads": op.attr("kv_num_heads")}
        given = "batch, S, heads*size; batch, L, kv_heads*size; batch, L, kv_heads*v_size"
        result = "batch, S, heads*v_size"
    else:
        given = "batch, heads, S, size; batch, kv_heads, L, size; batch, kv_heads, L, v_size"
        result = "batch, heads, S, v_size"
    caches = "batch, kv_heads, {0}, size; batch, kv_heads, {0}, v_size"
    signature = (
        f"{given}; *; {caches.format('past')}; batch"
        f" -> {result}; {caches.format('past + L')}; batch, heads, S, past + L"
    )
    cost = "batch*heads*S*(past + L)*(size + v_size)"
    return op.shaped("attention", signature, dtypes=(0, 0, 2, 0), sizes=sizes, cost=cost)


@dialect.op("RotaryEmbedding")
def rotary_embedding(op: Lowering) -> list[Ref]:
    op.inputs(3)
    return op.shaped("rotary_embedding", "...; *table; *table -> ...")


@dialect.op("TensorScatter")
def tensor_scatter(op: Lowering) -> list[Ref]:
    cache, update = op.inputs(2)
    if rank_of(cache) is not None and rank_of(update) is not None:
        axis = op.scope.axis(op.attr("axis", -2), op.rank(cache))
        shape, part = list(op.shape(cache)), op.shape(update, op.rank(cache))
        op.scope.at_most(part[axis], shape[axis], what="update and cache", axis=axis)
        shape[axis] = part[axis]
        op.scope.same_shape(tuple(shape), part, "cache and update")
    return op.shaped("tensor_scatter", "... -> ...")


@dialect.op("CausalConvWithState")
def causal_conv(op: Lowering) -> list[Ref]:
    state = "batch, C, (K - 1)*dilation"
    signature = f"batch, C, L; C, 1, K; C; {state} -> batch, C, L; {state}"
    sizes = {"dilation": op.attr("dilation", 1)}
    return op.shaped("causal_conv", signature, sizes=sizes, cost="batch*C*L*K")


@dialect.op("LinearAttention")
def linear_attention(op: Lowering) -> list[Ref]:
    heads, key_heads = op.attr("q_num_heads"), op.attr("kv_num_heads")
    value_heads = op.attr("v_num_heads", 0)
    sizes = {
        "heads": heads,
        "k_heads": key_heads,
        "v_heads": value_heads or key_heads,
        "out_heads": value_heads or heads,
    }
    state = "v_heads, size, v_size"
    signature = (
        "batch, T, heads*size; batch, T, k_heads*size; batch, T, v_heads*v_size;"
        f" batch, {state}; batch, T, _; batch, T, _"
        f" -> batch, T, out_heads*v_size; batch, {state}; batch, T, {state}"
    )
    dtypes = (0, 3 if op.optional(3) else 0)
    return op.shaped("linear_attention", signature, dtypes=dtypes, sizes=sizes)
