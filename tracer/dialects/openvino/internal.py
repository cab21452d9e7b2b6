"""Ops of no opset, which front ends and fusing passes leave in saved models."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.attention import (
    angles_at,
    heads_first,
)
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.idioms.operands import is_unknown
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, element_type, flag, integer, number, word
from tracer.dialects.openvino.results import shaped_like_input
from tracer.dialects.openvino.table import dialect
from tracer.dims import CauseKind
from tracer.meanings.attention import Rotary
from tracer.meanings.elementwise import Pointwise
from tracer.meanings.indexing import Gather
from tracer.meanings.movement import with_size
from tracer.meanings.products import MatMul
from tracer.meanings.reduce import Norm
from tracer.meanings.reshaping import DropAxes
from tracer.meanings.slicing import Crop, Slice
from tracer.steps.record import Ref

dialect.shaped("MOE MOECompressed VLSDPA", "... -> ...", cost="?")
dialect.shaped("GatedDeltaNet", "*; *; *values; *state -> *values; *state")


def _as_output_type(op: Lowering, result: Ref) -> Ref:
    return cast(op, result, element_type(op, "output_type", result.fact.dtype))


@dialect.op("RMS")
def rms(op: Lowering) -> Ref:
    result = op.emit(Norm("rms", [-1], number(op, "epsilon")), op.input(0))
    if scale := op.optional(1):
        result = op.emit(Pointwise("mul"), result, scale)
    return _as_output_type(op, result)


@dialect.op("RMSNorm")
def rms_norm(op: Lowering) -> Ref:
    data, axes = op.inputs(2)
    if is_unknown(op, axes):
        return shaped_like_input(op, "rms_norm")
    result = op.emit(Norm("rms", op.ints(axes), number(op, "epsilon")), data)
    scale = op.optional(2)
    return op.emit(Pointwise("mul"), result, scale) if scale else result


@dialect.op("GLU", "SwiGLU")
def gated_linear_unit(op: Lowering) -> Ref:
    shape = op.shape(op.input(0))
    axis = op.scope.axis(integer(op, "axis", -1), len(shape))
    (result,) = with_shapes(op, "glu", with_size(shape, axis, count(op, "split_lengths")))
    return _as_output_type(op, result)


@dialect.op("FullyConnected")
def fully_connected(op: Lowering) -> Ref:
    result, bias = op.emit(MatMul(transpose_right=True), *op.inputs(2)), op.optional(2)
    if bias and bias.fact.size != 0:
        result = op.emit(Pointwise("add"), result, bias)
    return _as_output_type(op, result)


@dialect.op("FullyConnectedCompressed", "FullyConnectedQuantized", "FullyConnectedQuantizedLegacy")
def quantized_fully_connected(op: Lowering) -> Ref:
    (result,) = op.shaped("quantized_dense", "..., K; O, K -> ..., O", cost="rest*K*O")
    return _as_output_type(op, result)


@dialect.op("GatherCompressed")
def gather_compressed(op: Lowering) -> list[Ref]:
    data, indices, axis, _ = op.inputs(4)
    meaning = Gather(op.integer(axis), integer(op, "batch_dims", 0), checked=False)
    rows = op.shape(op.emit(meaning, data, indices))
    return with_shapes(op, "gather_compressed", rows, dtypes=[3])  # the scales' type


@dialect.op("RoPE")
def rotary_embedding(op: Lowering) -> list[Ref]:
    """A rotary embedding, with the slicing and the transposes that were fused into it."""
    shape = list(op.shape(op.input(0)))
    if _rotates_halves(op):
        return [_halves_rotated(op)]
    if flag(op, "config.is_qwen") or flag(op, "config.is_chatglm"):
        shape = [*shape[:2], count(op, "config.head_cnt"), count(op, "config.head_size")]
        swaps = flag(op, "config.support_2d_rope")
    else:
        width = integer(op, "config.slice_stop", 0) - integer(op, "config.slice_start", 0)
        shape[-1:] = [width] if width > 0 else shape[-1:]
        # Releases before output_trans0213 transposed every interleaved result.
        after = flag(op, "config.output_trans0213", flag(op, "config.is_interleaved"))
        swaps = after or flag(op, "config.input_trans0213")
    if swaps:
        shape[1:3] = shape[1:3][::-1]
    return with_shapes(op, "rotary_embedding", shape)


def _rotates_halves(op: Lowering) -> bool:
    """Whether it has the form that Llama and GPT-NeoX use. Only that form has values."""
    kinds = [name for name in op.node.attributes if name.startswith("config.is_")]
    if any(flag(op, name) for name in [*kinds, "config.output_trans0213"]) or not op.optional(2):
        return False
    data, *tables = (op.fact(one).shape or () for one in op.inputs(3))
    gathers = integer(op, "config.gather_position_arg_id", 0) > 0
    is_plain = all(len(one) > 1 and not (gathers and {*one[:-2]} - {1}) for one in tables)
    return is_plain and len(data) == 4


def _halves_rotated(op: Lowering) -> Ref:
    op.ignore("config.head_cnt", "config.head_size", "config.use_rope_cache")
    op.ignore("config.support_2d_rope", "config.support_3d_rope")
    data, *tables = op.inputs(3)
    start, stop = integer(op, "config.slice_start", 0), integer(op, "config.slice_stop", 0)
    if stop > start:
        data = op.emit(Crop([3]), data, op.literal([start]), op.literal([stop - start]))
    if flag(op, "config.input_trans0213"):
        data = heads_first(op, data)
    turned = count(op, "config.rotary_ndims")
    per_element = integer(op, "config.cos_sin_ndims", turned) != turned // 2
    place = integer(op, "config.gather_position_arg_id", 0)
    angles = []
    for table in tables:
        columns = op.literal([turned if per_element else turned // 2])
        table = op.emit(Crop([-1]), table, op.literal([0]), columns)
        if place > 0:
            rows, positions = reshaped(op, table, op.shape(table)[-2:]), op.input(place)
            if op.rank(positions) == 4:
                table = op.emit(Gather(), rows, op.emit(DropAxes([3]), positions))
            else:
                (table,) = angles_at(op, positions, rows)
        elif op.shape(table)[-2:-1] not in ((1,), op.shape(data)[2:3]):
            length = op.literal(op.shape(data)[2:3])
            table = op.emit(Slice([-2], [1]), table, op.literal([0]), length)
        angles.append(table)
    return op.emit(Rotary(per_element=per_element), data, *angles)


@dialect.op("GroupQueryAttention")
def group_query_attention(op: Lowering) -> list[Ref]:
    """The cache's length is unknown: a static cache is written in place, a dynamic one grows."""
    query, key, _, past = op.inputs(4)
    batch, _, length, width = op.shape(query, 4)
    heads = count(op, "num_heads")
    cached = past if len(past.fact.shape or ()) == 4 else key
    total = op.scope.unknown(op.scope.cause(CauseKind.UNTRACKED, "the cache may grow or stay"))
    cache = (batch, count(op, "kv_num_heads"), total, op.shape(cached, 4)[3])
    shapes = [(batch, length, heads * width), cache, cache]
    if word(op, "qk_output", "none") != "none":
        shapes.append((batch, heads, length, op.scope.data_size("total")))
    stored = cached.fact.dtype
    return with_shapes(
        op, "group_query_attention", *shapes, dtypes=[0, stored, stored, 0], cost="?"
    )


@dialect.op("PagedAttentionExtension")
def paged_attention(op: Lowering) -> list[Ref]:
    """Queries, keys and values come as (tokens, heads * size), and a value's size may differ."""
    (tokens, queries), (_, keys), (_, values) = (op.shape(ref, 2) for ref in op.inputs(3))
    width = op.scope.divide(queries * values, keys, what="head count")
    scores, diversity = op.scope.data_size("scores"), op.scope.data_size("diversity")
    return with_shapes(op, "paged_attention", [tokens, width], [scores], [diversity], cost="?")
