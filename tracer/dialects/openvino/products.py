"""Matrix products and attention."""

from __future__ import annotations

from functools import partial

from tracer.dialects.idioms.attention import emit_attention
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, flag
from tracer.dialects.openvino.table import dialect
from tracer.dims import ceil_div
from tracer.meanings.algebra import linear_algebra
from tracer.meanings.attention import Attention
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.products import Einsum, MatMul
from tracer.steps.record import Ref


@dialect.op("MatMul")
def matmul(op: Lowering) -> Ref:
    return op.emit(MatMul(flag(op, "transpose_a"), flag(op, "transpose_b")), *op.inputs(2))


@dialect.op("Einsum")
def einsum(op: Lowering) -> Ref:
    return op.emit(Einsum(op.attr("equation")), *op.inputs())


@dialect.op("GroupedMatMul")
def grouped_matmul(op: Lowering) -> list[Ref]:
    if op.optional(2):
        return op.shaped("grouped_matmul", "M, K; G, N, K; G -> M, N", cost="M*N*K")
    return op.shaped("grouped_matmul", "G, M, K; G, N, K -> G, M, N", cost="G*M*N*K")


@dialect.op("Inverse")
def inverse(op: Lowering) -> list[Ref]:
    values = None if flag(op, "adjoint") else partial(linear_algebra, "inv", False)
    return op.shaped("inverse", "..., M, M -> ..., M, M", values=values)


@dialect.op("ScaledDotProductAttention")
def attention(op: Lowering) -> Ref:
    query, key, value = op.inputs(3)
    mask, scale, sink = (op.optional(index) for index in (3, 4, 5))
    is_causal, factor = flag(op, "causal"), None
    if scale and scale.fact.size == 1 and op.is_known(scale):
        factor = float(op.numbers(scale)[0])
    elif scale and scale.fact.size == 1:
        query, factor = op.emit(Pointwise("mul"), query, reshaped(op, scale, [])), 1.0
    # Causality takes the place of a mask, and a scalar 0 stands for none.
    if is_causal or (mask and mask.fact.shape == () and mask.fact.contents == (0,)):
        mask = None
    if mask:
        query = _broadcast_to_mask(op, query, mask)
    meaning = Attention(factor, ahead=0 if is_causal else None)
    return emit_attention(op, meaning, query, key, value, mask, sinks=sink)[0]


def _broadcast_to_mask(op: Lowering, query: Ref, mask: Ref) -> Ref:
    """The query, broadcast to a mask that has a larger batch or more rows."""
    own, rows = op.fact(query).shape, (op.fact(mask).shape or ())[:-1]
    if own is None or op.scope.broadcast([own[:-1], rows]) == own[:-1]:
        return query
    return op.emit(BroadcastTo(both_ways=True), query, op.literal([*rows, 1]))


@dialect.op("SparseAttention")
def sparse_attention(op: Lowering) -> list[Ref]:
    (_, heads, length, _), _, (_, shared, source, _) = (op.shape(x, 4) for x in op.inputs(3))
    op.scope.divide(heads, shared, what="key heads", axis=1)
    if flag(op, "causal", True):
        op.scope.at_most(length, source, what="queries and keys", axis=2)
    sizes = {"Q": ceil_div(length, count(op, "query_block_size", 1))}
    signature = "N, H, L, E; N, G, S, E; N, G, S, V; N, A, Q, _; N, A, Q -> N, H, L, V"
    return op.shaped("sparse_attention", signature, sizes=sizes, cost="?")


def _check_key_lengths(op: Lowering) -> None:
    op.scope.broadcast_to(op.shape(op.input(2), 1), op.shape(op.input(0))[:1], "key lengths")


@dialect.op("SparseAttentionIndexer")
def sparse_attention_indexer(op: Lowering) -> list[Ref]:
    _check_key_lengths(op)
    blocks = count(op, "token_budget") // count(op, "key_block_size")
    return op.shaped(
        "sparse_attention_indexer",
        "N, A*H, L, D; N, _, D; _; N, L, A*H -> N, A, L, B; N, A, L",
        dtypes=["int32"],
        sizes={"A": count(op, "num_selection_heads", 1), "B": blocks},
        cost="?",
    )


@dialect.op("QSAPrepare")
def prepare_index_keys(op: Lowering) -> list[Ref]:
    _check_key_lengths(op)
    # An empty constant turns the rotation or the normalisation off.
    rotation, scale = (op.input(index).fact.size != 0 for index in (3, 5))
    angles, pending = ("N, L, R", "N, 2*R") if rotation else ("*", "*empty")
    return op.shaped(
        "qsa_prepare",
        f"N, L, D; N, P, D; _; {angles}; {angles}; {'D' if scale else '*'}; N, K - 1, D; {pending}"
        f" -> N, blocks <= P + (L + K - 1)//K, D; N, K - 1, D; {pending}",
        sizes={"K": count(op, "key_block_size")},
    )
