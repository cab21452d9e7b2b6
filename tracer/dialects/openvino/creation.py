"""Ops that make a tensor from sizes, and those on segments, bags and strings."""

from __future__ import annotations

from tracer.dialects.idioms.operands import is_open
from tracer.dialects.lowering import Lowering
from tracer.dialects.openvino.attributes import count, element_type, flag
from tracer.dialects.openvino.table import dialect
from tracer.ir.dtypes import INTEGERS
from tracer.meanings.creation import Range
from tracer.meanings.elementwise import Cast
from tracer.steps.record import Ref

dialect.shaped("EmbeddingBagOffsets EmbeddingBagOffsetsSum", "_, ...; I; B; *; I -> B, ...")
dialect.shaped("EmbeddingBagPacked EmbeddingBagPackedSum", "_, ...; B, I; B, I -> B, ...")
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
    return op.shaped("eye", signature, dtypes=[element_type(op, "output_type", None)])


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
    if is_open(op, op.input(1)):
        return op.shaped("segment_max", "I, ...; I -> segments?, ...")
    segments = max(op.ints(op.input(1)), default=-1) + 1
    return op.shaped("segment_max", "I, ...; I -> S, ...", sizes={"S": segments})
