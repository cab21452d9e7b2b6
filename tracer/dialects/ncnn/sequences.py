"""Recurrent layers, attention and spectrograms."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.idioms.arithmetic import scaled
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.lowering import Lowering
from tracer.dialects.ncnn.table import (
    blob,
    blobs,
    chosen,
    dialect,
    positive,
    stored,
    viewed,
    weight,
    with_bias,
)
from tracer.dims import Dim
from tracer.meanings.contract import MatMul
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.meaning import Array
from tracer.meanings.movement import Concat, Tile
from tracer.meanings.recurrence import Recurrence
from tracer.meanings.reduce import Softmax
from tracer.meanings.reshaping import InsertAxes, Transpose
from tracer.meanings.window import Window
from tracer.steps.record import Ref

_GATES = {"RNN": "h", "GRU": "rzh", "LSTM": "ifoc"}

dialect.shaped("RotaryEmbed", "...; *; * -> ...")


@dialect.op(*_GATES)
def recurrent(op: Lowering) -> list[Ref]:
    data, *states = [viewed(op, one, 2) for one in blobs(op)]
    sizes = {"ways": chosen(op, "direction", (1, 1, 2)), "out": op.attr("num_output")}
    sizes["hidden"] = op.attr("hidden_size", sizes["out"])
    names = [n for n in ("weight_xc", "bias_c", "weight_hc", "weight_hr") if stored(op, n)]
    weights: list[Ref | None] = [weight(op, name) for name in names]
    weights += [None] * (4 - len(weights))
    carried = "ways, out; ways, hidden" if op.name == "LSTM" else "ways, out"
    if len(states) != (2 if op.name == "LSTM" else 1):  # ncnn takes all of them or none
        states = []
    signature = f"steps, width; ways, rows, width; *; *; *; {carried} -> steps, ways*out; {carried}"
    cost = "steps*ways*rows*(width + out)"
    direction = chosen(op, "direction", ("forward", "reverse", "bidirectional"))
    recurrence = Recurrence(_GATES[op.name], direction, resets_product=True)
    values = None if weights[3] else partial(_recurred, recurrence)
    operands = data, *weights, *states
    return op.shaped(op.name.lower(), signature, *operands, sizes=sizes, cost=cost, values=values)


def _recurred(
    recurrence: Recurrence, data: Array, own: Array, bias: Array, carried: Array, *states: Array
) -> list[Array]:
    """A bias is the sum of the data's and the state's, but for a GRU's fourth: its new gate's."""
    fed, kept = bias[:, : len(recurrence.gates)], 0 * bias[:, : len(recurrence.gates)]
    if recurrence.gates == _GATES["GRU"]:
        kept[:, 2] = bias[:, 3]
    biases = fed.reshape(len(bias), -1), kept.reshape(len(bias), -1)
    first: list[Array | None] = [state[:, None] for state in states]
    first = first or [None] * (1 + ("c" in recurrence.gates))
    history, *last = recurrence.run(data[:, None], (own, carried), biases, first)
    return [history.reshape(len(data), -1), *[state[:, 0] for state in last]]


def _attended(op: Lowering, query: Ref, key: Ref, value: Ref, mask: Ref | None) -> Ref:
    """On (heads, steps, width), with the query already scaled."""
    scores = op.emit(MatMul(transpose_right=True), query, key)
    if mask:
        op.scope.stretch_to(op.shape(mask), op.shape(scores), "mask")
        scores = op.emit(Pointwise("add"), scores, mask)
    return op.emit(MatMul(), op.emit(Softmax([2]), scores), value)


def _projected(op: Lowering, name: str, data: Ref) -> Ref:
    product = op.emit(MatMul(transpose_right=True), data, weight(op, f"{name}_weight"))
    return with_bias(op, product, 1, f"{name}_bias")


@dialect.op("MultiHeadAttention")
def multi_head_attention(op: Lowering) -> list[Ref]:
    op.ignore("kdim", "vdim")
    has_mask, has_cache = bool(op.attr("attn_mask", 0)), bool(op.attr("kv_cache", 0))
    given = blobs(op, 1 + has_mask + 2 * has_cache)
    count = len(given) - has_mask - 2 * has_cache
    embed, heads = op.attr("embed_dim"), positive(op, "num_heads", 1)
    if embed % heads:
        op.invalid(f"its embed_dim {embed} does not make {heads} heads")
    query, key, value = (
        _projected(op, name, viewed(op, given[min(place, count - 1)], 2))
        for place, name in enumerate("qkv")
    )
    caches = []
    if has_cache:
        key, value = (_cached(op, *pair, count) for pair in zip(given[-2:], (key, value)))
        caches = [op.emit(Transpose([1, 0]), one) for one in (key, value)]

    def by_head(data: Ref) -> Ref:
        parted = reshaped(op, data, [op.shape(data)[0], heads, embed // heads])
        return op.emit(Transpose([1, 0, 2]), parted)

    query = scaled(op, query, op.attr("scale", (embed // heads) ** -0.5))
    mask = given[count] if has_mask else None
    mixed = _attended(op, by_head(query), by_head(key), by_head(value), mask)
    merged = reshaped(op, op.emit(Transpose([1, 0, 2]), mixed), [op.shape(query)[0], embed])
    return [_projected(op, "out", merged), *caches]


def _cached(op: Lowering, cache: Ref, fresh: Ref, sources: int) -> Ref:
    """Self-attention appends to its cache. Cross-attention keeps one that is not empty."""
    past = op.emit(Transpose([1, 0]), viewed(op, cache, 2))
    if op.shape(past)[0] == 0:
        return fresh
    return op.emit(Concat(0), past, fresh) if sources == 1 else past


@dialect.op("SDPA")
def scaled_dot_product_attention(op: Lowering) -> list[Ref]:
    has_mask, has_cache = bool(op.attr("attn_mask", 0)), bool(op.attr("kv_cache", 0))
    given = blobs(op, 3 + has_mask + 2 * has_cache)
    query, *pair = [viewed(op, one, 3) for one in given[:3]]
    if has_cache:
        pasts = [viewed(op, one, 3) for one in given[3 + has_mask :]]
        pair = [op.emit(Concat(1), past, fresh) for past, fresh in zip(pasts, pair)]
    heads, _, width = op.shape(query)
    if scale := op.attr("scale", 0.0):
        query = scaled(op, query, scale)
    else:
        factor = op.emit(Pointwise("rsqrt"), op.literal(width, "float32"))
        query = op.emit(Pointwise("mul"), query, factor)
    key, value = (_for_each_head(op, one, heads) for one in pair)
    return [_attended(op, query, key, value, given[3] if has_mask else None), *pair]


def _for_each_head(op: Lowering, data: Ref, heads: Dim) -> Ref:
    groups, *rest = op.shape(data)
    if groups == heads:
        return data
    each = op.scope.divide(heads, groups, what="count of key heads", axis=0)
    repeated = op.emit(Tile(), op.emit(InsertAxes([1]), data), op.literal([1, each, 1, 1]))
    return reshaped(op, repeated, [heads, *rest])


@dialect.op("Spectrogram")
def spectrogram(op: Lowering) -> list[Ref]:
    data, points = viewed(op, blob(op), 1), positive(op, "n_fft")
    pad = points // 2 if op.attr("center", 1) == 1 else 0
    window = Window([positive(op, "hoplen", points // 4)], (), [(pad, pad)])
    sizes = {
        "frames": window.positions(op.scope, 0, op.shape(data)[0], points, 0),
        "bins": points // 2 + 1 if op.attr("onesided", 1) else points,
    }
    result = "bins, frames" if op.attr("power", 0) else "bins, frames, 2"
    return op.shaped("spectrogram", f"_ -> {result}", data, sizes=sizes)


@dialect.op("InverseSpectrogram")
def inverse_spectrogram(op: Lowering) -> list[Ref]:
    points = positive(op, "n_fft")
    hop = positive(op, "hoplen", points // 4)
    length = (op.shape(blob(op), 3)[1] - 1) * hop + (points % 2 if op.attr("center", 1) else points)
    result = "length" if op.attr("returns", 0) else "length, 2"
    sizes = {"length": dims.maximum(length, 0)}
    return op.shaped("inverse_spectrogram", f"_, _, 2 -> {result}", sizes=sizes)
