"""Lowers attention to the same steps for every format, and splits and merges its heads."""

from __future__ import annotations

from math import isclose

from msgspec.structs import replace

from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.meanings.attention import Attention, Rotary
from tracer.meanings.indexing import Gather
from tracer.meanings.linear_attention import LinearAttention
from tracer.meanings.movement import BroadcastTo
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.meanings.rounding import rounded
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref


def heads_first(op: Lowering, data: Ref) -> Ref:
    """From (batch, length, heads, size) to (batch, heads, length, size), or back."""
    return op.emit(Transpose([0, 2, 1, 3]), data)


def split_heads(op: Lowering, data: Ref, heads: Dim) -> Ref:
    """From (batch, length, heads*size) to (batch, heads, length, size)."""
    batch, length, hidden = op.shape(data, 3)
    size = op.scope.divide(hidden, heads, what="head count", axis=2)
    return heads_first(op, reshaped(op, data, [batch, length, heads, size]))


def merge_heads(op: Lowering, data: Ref) -> Ref:
    """From (batch, heads, length, size) to (batch, length, heads*size)."""
    batch, heads, length, size = op.shape(data, 4)
    return reshaped(op, heads_first(op, data), [batch, length, heads * size])


def emit_attention(
    op: Lowering,
    meaning: Attention,
    query: Ref,
    key: Ref,
    value: Ref,
    mask: Ref | None = None,
    *,
    start: Ref | Dim = 0,
    lengths: Ref | None = None,
    sinks: Ref | None = None,
) -> list[Ref]:
    """Emits an Attention, leaving out the settings and operands that have no effect."""
    shapes = [op.fact(one).shape or () for one in (query, key, value)]
    has_window = meaning.behind is not None or meaning.ahead is not None
    if not has_window or start == 0:
        first = None
    else:
        first = start if isinstance(start, Ref) else op.literal(start)
    extras = {"mask": mask, "start": first, "lengths": lengths, "sinks": sinks}
    can_hide_all = mask or first or lengths or meaning.behind is not None
    meaning = replace(
        meaning,
        scale=_scale(meaning.scale, op.fact(query)),
        softcap=rounded(meaning.softcap, "float32") or 0.0,
        grouped=meaning.grouped and len({shape[-3:-2] for shape in shapes}) > 1,
        extras=_given(extras),
        unattended=meaning.unattended if can_hide_all or meaning.scores else "nan",
    )
    return op.emit_all(meaning, query, key, value, *filter(None, extras.values()))


def _scale(given: float | None, query: Fact) -> float | None:
    """Normalises the scale, so that 1/sqrt(size) is one number whether it is stated or implied."""
    size = query.shape[-1] if query.shape else 0
    usual = size**-0.5 if isinstance(size, int) and size else None
    if given is None or (usual and isclose(given, usual, rel_tol=1e-6)):
        return usual
    return rounded(given, "float32")


def emit_linear_attention(op: Lowering, query: Ref, key: Ref, value: Ref) -> list[Ref]:
    """Lowers a LinearAttention node, given its query, key and value with their heads split."""
    rule, heads = op.attr("update_rule", "gated_delta"), op.shape(value)[1]
    if rule not in ("linear", "gated", "delta", "gated_delta"):
        op.invalid(f"its update_rule is {rule!r}")
    op.ignore("chunk_size")
    extras = {
        "state": op.optional(3),
        "decay": op.input(4) if "gated" in rule else None,
        "rate": op.input(5) if "delta" in rule else None,
    }
    op.scope.divide(heads, op.shape(key)[1], what="value heads and key heads")
    scale = _scale(op.attr("scale", 0.0) or None, op.fact(query))
    meaning = LinearAttention(scale, _given(extras), any(op.node.outputs[2:]))
    read, *states = op.emit_all(meaning, query, key, value, *filter(None, extras.values()))
    return [merge_heads(op, read), *states]


def _given(extras: dict[str, Ref | None]) -> tuple[str, ...]:
    return tuple([name for name, ref in extras.items() if ref])


def repeat_shared_heads(op: Lowering, shared: Ref, heads: Dim) -> Ref:
    """Repeats each key or value head for the query heads that share it."""
    *batch, groups, length, size = op.shape(shared)
    each = op.scope.divide(heads, groups, what="key and value heads")
    if each == 1:
        return shared
    target = op.literal([*batch, groups, each, length, size])
    repeated = op.emit(BroadcastTo(), op.emit(InsertAxes([-3]), shared), target)
    return reshaped(op, repeated, [*batch, heads, length, size])


def used_cache_rows(op: Lowering, cache: Ref, count: Ref) -> Ref:
    """The first `count` rows of a cache (batch, heads, length, size)."""
    if op.fact(count).contents == op.shape(cache, 4)[2:3]:
        return cache
    return op.emit(Crop([2]), cache, op.literal([0]), count)


def angles_at(op: Lowering, positions: Ref | None, *tables: Ref) -> list[Ref]:
    """Cosines and sines as (batch, 1, length, pairs), looked up at `positions` if there are any."""
    rows = [op.emit(Gather(), table, positions) if positions else table for table in tables]
    return [op.emit(InsertAxes([-3]), one) for one in rows]


def emit_rotary(op: Lowering, data: Ref, heads: Dim, angles: list[Ref], interleaved: bool) -> Ref:
    """Applies a rotary embedding to (batch, heads, length, size) or (batch, length, heads*size)."""
    if op.rank(data) == 4:
        return op.emit(Rotary(interleaved), data, *angles)
    rotated = op.emit(Rotary(interleaved), split_heads(op, data, heads), *angles)
    return reshaped(op, heads_first(op, rotated), op.shape(data))
