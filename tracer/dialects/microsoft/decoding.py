"""GroupQueryAttention, which has shared key heads and writes into a cache."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.arithmetic import applied, scaled_and_biased
from tracer.dialects.idioms.attention import (
    angles_at,
    emit_attention,
    merge_heads,
    split_heads,
    used_cache_rows,
)
from tracer.dialects.idioms.movement import emit_range, reshaped
from tracer.dialects.idioms.operands import positive_attr, with_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.microsoft.table import dialect
from tracer.dims import Dim
from tracer.meanings.attention import Attention, Rotary, Stage, WriteCache
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.movement import Split
from tracer.meanings.reduce import Norm
from tracer.meanings.reshaping import InsertAxes
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref


def head_sizes(op: Lowering, rank: int) -> dict[str, Dim]:
    """The signature's N query heads, G key heads and head size H.

    Without a key operand, the query holds query, key and value packed together.
    """
    heads, groups = positive_attr(op, "num_heads"), positive_attr(op, "kv_num_heads")
    op.scope.divide(heads, groups, what="query heads and key heads")
    count = heads if op.optional(1) else heads + 2 * groups
    width = op.shape(op.input(0), rank)[-1]
    size = op.scope.divide(width, count, what="head count", axis=rank - 1)
    return {"N": heads, "G": groups, "H": size}


@dialect.op("GroupQueryAttention")
def group_query_attention(op: Lowering) -> list[Ref]:
    past = op.optional(3)
    is_coded = past and past.fact.dtype not in (None, op.input(0).fact.dtype)
    if is_coded or op.optional(12) or op.attr("sliding_window_cache", 0):
        return _with_special_cache(op)
    op.ignore("k_quant_type", "v_quant_type", "kv_cache_bit_width")
    if past:
        op.scope.same_shape(op.shape(past, 4), op.shape(op.input(4), 4), "past key and value")
    query, key, value = _query_key_value(op)
    query, key = _normalized(op, query, "q", 14), _normalized(op, key, "k", 15)
    (batch, heads, length, _), total = op.shape(query), op.input(6)
    lengths = applied(op, "add", reshaped(op, op.input(5), [batch]), 1)
    counts = op.optional(16)  # how many of each sequence's queries are not padding
    start = _past_length(op, lengths, counts or length)
    if op.attr("do_rotary", 0):
        query, key = _rotated(op, query, key, start, 7, _positions_given(op, length))
    op.ignore("rotary_interleaved")
    key, value = (_zero_padding(op, one, counts) for one in (key, value))
    first = start if op.shape(key)[2] == length else _past_length(op, lengths, op.shape(key)[2])
    present = [
        _updated_cache(op, op.optional(3 + at), one, first) for at, one in enumerate((key, value))
    ]
    key, value = (used_cache_rows(op, one, total) for one in present)
    if bias := op.optional(10):
        scores = (length, op.shape(key)[2])
        op.scope.same_shape(scores, op.shape(bias, 4)[2:], "scores and attention bias")
    sinks = op.literal(0.0, query.fact.dtype) if op.attr("smooth_softmax", 0) == 1 else None
    if given := op.optional(11):
        op.shape(given, 1)
        sinks = reshaped(op, given, [heads, 1, 1])
    mixed, *shown = emit_attention(
        op,
        _attention_meaning(op),
        query,
        key,
        value,
        bias,
        start=start,
        lengths=lengths,
        sinks=sinks,
    )
    return [merge_heads(op, mixed), *present, *shown]


def _attention_meaning(op: Lowering) -> Attention:
    window = op.attr("local_window_size", -1)  # it includes the query's own position
    stages: dict[int, Stage] = {1: "visible", 2: "weights"}
    return Attention(
        op.attr("scale", 0.0) or None,
        max(op.attr("softcap", 0.0), 0.0),
        window - 1 if window >= 0 else None,
        0 if op.attr("causal", 1) else None,
        grouped=True,
        unattended="zero",
        scores=stages.get(op.attr("qk_output", 0)),
    )


def _query_key_value(op: Lowering) -> list[Ref]:
    """The query, the key and the value, with their heads split."""
    sizes = head_sizes(op, 3)
    counts = [sizes["N"], sizes["G"], sizes["G"]]
    if not op.optional(1):
        widths = op.literal([count * sizes["H"] for count in counts])
        parts = op.emit_all(Split(2, 3), with_rank(op, op.input(0), 3), widths)
    else:
        parts = op.inputs(3)
        batch, length, _ = op.shape(parts[0], 3)
        # An empty key means that the op reads a cache which another layer has filled.
        new = op.shape(parts[1], 3)[1]
        wanted = (batch, length if dims.least(new) > 0 else new, sizes["G"] * sizes["H"])
        for name, part in zip(("key", "value"), parts[1:]):
            op.scope.same_shape(wanted, op.shape(part, 3), f"query and {name}")
    return [split_heads(op, part, count) for part, count in zip(parts, counts)]


def _normalized(op: Lowering, data: Ref, name: str, index: int) -> Ref:
    epsilon = op.attr(f"{name}_norm_epsilon", op.attr("qk_norm_epsilon", 1e-6))
    if not (gain := op.optional(index)):
        return data
    return scaled_and_biased(op, op.emit(Norm("rms", [3], epsilon), data), gain, None, 3)


def _past_length(op: Lowering, lengths: Ref, new: Ref | Dim) -> Ref:
    """How many past tokens each sequence has. At least 0, since a first prompt may be padded."""
    count = new if isinstance(new, Ref) else op.literal(new, lengths.fact.dtype)
    return applied(op, "max", op.emit(Pointwise("sub"), lengths, count), 0)


def _positions_given(op: Lowering, length: Dim) -> Ref | None:
    """The position ids, if given. For a first prompt, the kernel counts up from the first id."""
    given, total = op.optional(9), op.input(6)
    if not given:
        return None
    given = op.emit(Crop([1]), with_rank(op, given, 2), op.literal([0]), op.literal([length]))
    if op.optional(16):
        return given
    first = op.emit(Crop(), given, op.literal([0, 0]), op.literal([1, 1]))
    counted = op.emit(Pointwise("add"), first, emit_range(op, length))
    is_prompt = op.emit(Pointwise("equal"), total, op.literal(length, total.fact.dtype))
    return op.emit(Pointwise("where"), is_prompt, counted, given)


def _rotated(
    op: Lowering, query: Ref, key: Ref, start: Ref, tables: int, positions: Ref | None = None
) -> list[Ref]:
    """Rotates the query and the key. `tables` is the cosines' operand index; the sines follow."""
    length = op.shape(query)[2]
    if not positions:
        offsets = emit_range(op, length, dtype=start.fact.dtype)
        positions = op.emit(Pointwise("add"), op.emit(InsertAxes([1]), start), offsets)
    cos, sin = (with_rank(op, op.input(tables + at), 2) for at in (0, 1))
    op.scope.same_shape(op.shape(cos), op.shape(sin), "cosines and sines")
    angles = angles_at(op, positions, cos, sin)
    rotary = Rotary(bool(op.attr("rotary_interleaved", 0)))
    is_empty = op.shape(key)[2] == 0
    return [op.emit(rotary, query, *angles), key if is_empty else op.emit(rotary, key, *angles)]


def _zero_padding(op: Lowering, data: Ref, counts: Ref | None) -> Ref:
    """Sets the tokens past each sequence's count to zero."""
    if not counts:
        return data
    places = op.emit(InsertAxes([1]), emit_range(op, op.shape(data)[2], dtype=counts.fact.dtype))
    is_kept = op.emit(Pointwise("less"), places, op.emit(InsertAxes([1, 2, 3]), counts))
    return op.emit(Pointwise("where"), is_kept, data, op.literal(0.0, data.fact.dtype))


def _updated_cache(op: Lowering, past: Ref | None, new: Ref, start: Ref) -> Ref:
    """Writes new rows into the cache. A past longer than the sequence is a fixed-size buffer."""
    if not past:
        past = op.emit(Crop([2]), new, op.literal([0]), op.literal([0]))
    return op.emit(WriteCache(2), with_rank(op, past, 4), new, start, op.input(6))


def _with_special_cache(op: Lowering) -> list[Ref]:
    """A quantised or a sliding-window cache, for which we model shapes but no values."""
    sizes = head_sizes(op, 3)
    past = op.optional(3)
    sizes["T"] = total = op.scope.count(op.sizes(op.input(6), 1)[0], "total sequence length")
    held = op.shape(past, 4)[2] if past else 0
    sizes["M"] = held if op.attr("sliding_window_cache", 0) else dims.maximum(total, held)
    sizes["C"] = (sizes["H"] + 1) // 2 if op.attr("kv_cache_bit_width", 0) == 4 else sizes["H"]
    key = op.optional(1)
    new = "B,S,G*H" if key and dims.least(op.shape(key, 3)[1]) > 0 else "B,L,G*H"
    signature = (
        f"B,S,_; {new}; {new}; B,G,P,C; B,G,P,C; *; *; Q,R; Q,R; *; _,_,S,_; N"
        " -> B,S,N*H; B,G,M,C; B,G,M,C; B,N,S,T"
    )
    dtypes = [0, 3, 3, 0] if past else [0]
    cost = "2*B*N*S*T*H"
    return op.shaped("group_query_attention", signature, sizes=sizes, dtypes=dtypes, cost=cost)
