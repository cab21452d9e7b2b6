"""Ops that make a tensor from sizes, and ops on segments, embedding bags and strings."""

from __future__ import annotations

from functools import partial

from tracer.dialects.idioms.operands import is_unknown
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, element_type, flag, word
from tracer.dialects.openvino.table import dialect
from tracer.ir.dtypes import INTEGERS
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Cast
from tracer.meanings.meaning import Array
from tracer.meanings.selections import bags
from tracer.steps.record import Ref

dialect.shaped("EmbeddingSegmentsSum", "_, ...; I; I; [B]; *; I -> B, ...")
dialect.shaped(
    "SparseFillEmptyRows", "M; [R, _]; M, 2 -> filled <= M + R, 2; filled; R", 2, 0, "bool"
)
dialect.shaped("StringTensorPack", "...; ...; _ -> ...", "string")
dialect.shaped("StringTensorUnpack", "... -> ...; ...; symbols?", "int32", "int32", "uint8")


@dialect.op("Range")
def range_(op: Lowering) -> Ref:
    """For an integer result, float limits are truncated before they are used."""
    limits = op.inputs(3)
    dtype = element_type(op, "output_type", limits[0].fact.dtype)
    if dtype in INTEGERS:
        limits = [x if x.fact.dtype in INTEGERS else op.emit(Cast(dtype), x) for x in limits]
    return op.emit(Range(dtype), *limits)


@dialect.op("Eye")
def eye(op: Lowering) -> list[Ref]:
    signature = "[R]; [C]; *; [...] -> ..., R, C" if op.optional(3) else "[R]; [C] -> R, C"
    return op.shaped("eye", signature, dtypes=[element_type(op, "output_type", None)], values=_eye)


def _eye(rows: Array, columns: Array, offset: Array, *batch: Array) -> Array:
    import numpy as np

    matrix = np.eye(rows.item(), columns.item(), offset.item())
    return np.broadcast_to(matrix, (*batch[0], *matrix.shape)) if batch else matrix


@dialect.op("EmbeddingBagOffsets", "EmbeddingBagOffsetsSum")
def bags_at_offsets(op: Lowering) -> list[Ref]:
    values = partial(_bags_at_offsets, word(op, "reduction", "sum"))
    return op.shaped("embedding_bag", "_, ...; I; B; *; I -> B, ...", values=values)


def _bags_at_offsets(function: str, table: Array, picks: Array, *others: Array) -> Array:
    starts, *default = others[:2]
    weights = others[2] if len(others) > 2 else None
    return bags(function, table, picks, starts, weights, None, default[0].item() if default else -1)


@dialect.op("EmbeddingBagPacked", "EmbeddingBagPackedSum")
def packed_bags(op: Lowering) -> list[Ref]:
    values = partial(_packed_bags, word(op, "reduction", "sum"))
    return op.shaped("packed_embedding_bag", "_, ...; B, I; B, I -> B, ...", values=values)


def _packed_bags(function: str, table: Array, picks: Array, weights: Array | None = None) -> Array:
    import numpy as np

    return bags(function, table, picks.ravel(), np.arange(len(picks)) * picks.shape[1], weights)


@dialect.op("RandomUniform")
def random_uniform(op: Lowering) -> list[Ref]:
    dtypes = [element_type(op, "output_type", None)]
    return op.shaped("random_uniform", "[...] -> ...", dtypes=dtypes, random=True)


@dialect.op("Multinomial")
def multinomial(op: Lowering) -> list[Ref]:
    dtypes = [element_type(op, "convert_type")]
    return op.shaped("multinomial", "N, _; [S] -> N, S", dtypes=dtypes, random=True)


@dialect.op("Histc")
def histogram(op: Lowering) -> list[Ref]:
    dtype = 0 if flag(op, "preserve_input_type", True) else "int32"
    return op.shaped("histogram", "* -> B", dtypes=[dtype], sizes={"B": count(op, "bins", 100)})


@dialect.op("SegmentMax")
def segment_max(op: Lowering) -> list[Ref]:
    if op.optional(2):
        return op.shaped("segment_max", "I, ...; I; [S] -> S, ...")
    if is_unknown(op, op.input(1)):
        return op.shaped("segment_max", "I, ...; I -> segments?, ...")
    segments = max(op.ints(op.input(1)), default=-1) + 1
    return op.shaped("segment_max", "I, ...; I -> S, ...", sizes={"S": segments})
