"""Attention to some blocks or pages of a cache, and the ops that select them."""

from __future__ import annotations

from tracer.dialects.idioms.operands import positive_attr
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.decoding import head_sizes
from tracer.dialects.microsoft.table import dialect
from tracer.steps.record import Ref


@dialect.op("SparseAttention")
def sparse_attention(op: Lowering) -> list[Ref]:
    signature = "B,S,_; B,S,G*H; B,S,G*H; B,G,M,H; B,G,M,H -> B,S,N*H; B,G,M,H; B,G,M,H"
    return op.shaped("sparse_attention", signature, sizes=head_sizes(op, 3), cost="?")


@dialect.op("DynamicSparseAttention")
def dynamic_sparse_attention(op: Lowering) -> list[Ref]:
    sizes = head_sizes(op, 3)
    if not op.optional(3):
        sizes["M"] = op.sizes(op.input(10), 1)[0]
    signature = "B,S,_; *; *; B,G,M,H; B,G,M,H -> B,S,N*H; B,G,M,H; B,G,M,H; *"
    cache = 3 if op.optional(3) else 0
    dtypes = ["bfloat16" if op.attr("output_bf16", 0) else 0, cache, cache, "int32"]
    return op.shaped("dynamic_sparse_attention", signature, sizes=sizes, dtypes=dtypes, cost="?")


@dialect.op("PagedAttention", "SparsePagedAttention")
def paged_attention(op: Lowering) -> list[Ref]:
    sizes = head_sizes(op, 2)
    sizes["V"] = op.attr("v_head_size", 0) or sizes["H"]
    signature = "T,_; T,G*H; T,_; *keys; *values -> T,N*V; *keys; *values"
    return op.shaped("paged_attention", signature, sizes=sizes, dtypes=[0, 3, 4], cost="?")


def _capacity(op: Lowering) -> int:
    """How many entries an indexer selects for each query."""
    if op.attr("policy_mode") == "qsa":
        return positive_attr(op, "token_budget") + positive_attr(op, "compress_ratio") - 1
    return positive_attr(op, "index_topk")


@dialect.op("SparseAttentionIndexer")
def sparse_indexer(op: Lowering) -> list[Ref]:
    grown = "P+S" if op.attr("policy_mode") == "qsa" else "keys?"
    length = "P" if op.optional(12) else grown
    signature = f"B,S,_; *; H; H; *; *; *; B,P,H -> B,S,C; B,{length},H; 2,B,buffered?,2*H"
    return op.shaped(
        "sparse_indexer", signature, sizes={"C": _capacity(op)}, dtypes=["int32", 0], cost="?"
    )


@dialect.op("PackedSparseAttentionIndexer")
def packed_sparse_indexer(op: Lowering) -> list[Ref]:
    sizes = {
        "C": op.attr("max_output_entries", 0) or _capacity(op),
        "U": op.attr("state_update_capacity", 0),
    }
    signature = (
        f"T,_; *; H; H; {'*; ' * 8} B,M,H; *buffer; *gates; B,2"
        " -> T,C; T; B,M,H; *buffer; *gates; B,2; B,U,H; T; B"
    )
    dtypes: list[str | int] = ["int32", "int32", 12, 13, 14, "int32", 0, "int32"]
    return op.shaped("packed_sparse_indexer", signature, sizes=sizes, dtypes=dtypes, cost="?")


@dialect.op("PackedSparseAttentionIndexerMerge")
def merge_selections(op: Lowering) -> list[Ref]:
    sizes = {"C": op.attr("max_output_entries")}
    return op.shaped("merge_selections", "R,_; R; N -> N,C; N; N", sizes=sizes)
