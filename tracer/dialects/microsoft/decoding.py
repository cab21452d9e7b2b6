"""Attention that writes into a cache, and the rotary embeddings that go with it."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.parts import positive
from tracer.dialects.microsoft.table import dialect
from tracer.dims import Dim
from tracer.steps.record import Ref


def _heads(op: Lowering, rank: int) -> dict[str, Dim]:
    """N query heads and G key heads, of size H. Without a key, the query packs all three."""
    heads, groups = positive(op, "num_heads"), positive(op, "kv_num_heads")
    op.scope.divide(heads, groups, what="query heads and key heads")
    count = heads if op.optional(1) else heads + 2 * groups
    width = op.shape(op.input(0), rank)[-1]
    size = op.scope.divide(width, count, what="head count", axis=rank - 1)
    return {"N": heads, "G": groups, "H": size}


@dialect.op("GroupQueryAttention")
def group_query_attention(op: Lowering) -> list[Ref]:
    sizes = _heads(op, 3)
    past = op.optional(3)
    sizes["T"] = total = op.scope.count(op.sizes(op.input(6), 1)[0], "total sequence length")
    held = op.shape(past, 4)[2] if past else 0
    # A past that is longer than the sequence is a buffer, and is written in place.
    sizes["M"] = held if op.attr("sliding_window_cache", 0) else dims.maximum(total, held)
    sizes["C"] = (sizes["H"] + 1) // 2 if op.attr("kv_cache_bit_width", 0) == 4 else sizes["H"]
    key = op.optional(1)
    # An empty key reads a cache that another layer has filled.
    new = "B,S,G*H" if key and dims.least(op.shape(key, 3)[1]) > 0 else "B,L,G*H"
    signature = (
        f"B,S,_; {new}; {new}; B,G,P,C; B,G,P,C; *; *; Q,R; Q,R; *; _,_,S,_; N"
        " -> B,S,N*H; B,G,M,C; B,G,M,C; B,N,S,T"
    )
    dtypes = [0, 3, 3, 0] if past else [0]
    cost = "2*B*N*S*T*H"
    return op.shaped("group_query_attention", signature, sizes=sizes, dtypes=dtypes, cost=cost)


@dialect.op("SparseAttention")
def sparse_attention(op: Lowering) -> list[Ref]:
    signature = "B,S,_; B,S,G*H; B,S,G*H; B,G,M,H; B,G,M,H -> B,S,N*H; B,G,M,H; B,G,M,H"
    return op.shaped("sparse_attention", signature, sizes=_heads(op, 3))


@dialect.op("DynamicSparseAttention")
def dynamic_sparse_attention(op: Lowering) -> list[Ref]:
    sizes = _heads(op, 3)
    if not op.optional(3):
        sizes["M"] = op.sizes(op.input(10), 1)[0]
    signature = "B,S,_; *; *; B,G,M,H; B,G,M,H -> B,S,N*H; B,G,M,H; B,G,M,H; *"
    cache = 3 if op.optional(3) else 0
    dtypes = ["bfloat16" if op.attr("output_bf16", 0) else 0, cache, cache, "int32"]
    return op.shaped("dynamic_sparse_attention", signature, sizes=sizes, dtypes=dtypes)


@dialect.op("PagedAttention", "SparsePagedAttention")
def paged_attention(op: Lowering) -> list[Ref]:
    sizes = _heads(op, 2)
    sizes["V"] = op.attr("v_head_size", 0) or sizes["H"]
    signature = "T,_; T,G*H; T,_; *keys; *values -> T,N*V; *keys; *values"
    return op.shaped("paged_attention", signature, sizes=sizes, dtypes=[0, 3, 4])


def _capacity(op: Lowering) -> int:
    """How many entries an indexer selects for each query."""
    if op.attr("policy_mode") == "qsa":
        return positive(op, "token_budget") + positive(op, "compress_ratio") - 1
    return positive(op, "index_topk")


@dialect.op("SparseAttentionIndexer")
def sparse_indexer(op: Lowering) -> list[Ref]:
    grown = "P+S" if op.attr("policy_mode") == "qsa" else "keys?"
    length = "P" if op.optional(12) else grown
    signature = f"B,S,_; *; H; H; *; *; *; B,P,H -> B,S,C; B,{length},H; 2,B,buffered?,2*H"
    return op.shaped("sparse_indexer", signature, sizes={"C": _capacity(op)}, dtypes=["int32", 0])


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
    return op.shaped("packed_sparse_indexer", signature, sizes=sizes, dtypes=dtypes)


@dialect.op("PackedSparseAttentionIndexerMerge")
def merge_selections(op: Lowering) -> list[Ref]:
    sizes = {"C": op.attr("max_output_entries")}
    return op.shaped("merge_selections", "R,_; R; N -> N,C; N; N", sizes=sizes)


def _rotated(op: Lowering, name: str, positions: str) -> list[Ref]:
    shape = op.fact(op.input(0)).shape
    data = "..." if shape is None else "B,N,S,H" if len(shape) == 4 else "B,S,D"
    if shape:
        whole = shape[-1]
        heads, turned = op.attr("num_heads", 0), op.attr("rotary_embedding_dim", 0)
        if len(shape) == 4 and not turned:
            op.scope.equal(whole // 2, op.shape(op.input(2), 2)[1], what="half a head and cache")
        elif len(shape) == 3 and (heads or not turned):
            op.scope.divide(whole, heads or 2 * op.shape(op.input(2), 2)[1], what="heads", axis=2)
    return op.shaped(name, f"{data}; {positions}; M,R; M,R -> {data}")


@dialect.op("RotaryEmbedding")
def rotary_embedding(op: Lowering) -> list[Ref]:
    # One position is the offset of the whole sequence.
    is_table = len(op.fact(op.input(1)).shape or ()) == 2
    return _rotated(op, "rotary_embedding", "B,S" if is_table else "*")


@dialect.op("MRotaryEmbedding")
def multimodal_rotary_embedding(op: Lowering) -> list[Ref]:
    shape = op.fact(op.input(0)).shape
    if shape and len(shape) == 4 and not op.attr("rotary_embedding_dim", 0):
        op.scope.divide(shape[3], 2, what="pairs to rotate", axis=3)
    return _rotated(op, "multimodal_rotary_embedding", "3,B,S")


dialect.shaped(
    "GemmaRotaryEmbedding", "B,S,H; B,N,S,H; B,N,S,H; B,G,S,H; B,G,S,H -> B,N,S,H; B,G,S,H", 1
)
