"""Strings."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.arithmetic import reduced
from tracer.dialects.tensorflow.table import (
    dialect,
    emit_results,
    fact_without_steps,
    shaped,
    sizes_vector,
)
from tracer.facts.fact import Fact
from tracer.ir.dtypes import bit_width
from tracer.meanings.elementwise import Pointwise
from tracer.steps.record import Ref

_SPLITS = "Tsplits=int64"

shaped(
    "AsString DecodeBase64 DecodeCompressed DecodeJSONExample EncodeBase64 RegexReplace"
    " StaticRegexReplace StringLower StringStrip StringUpper UnicodeTranscode",
    "*s -> *s",
    "string",
)
shaped("RegexFullMatch StaticRegexFullMatch", "*s -> *s", "bool")
shaped("StringLength UnicodeScript", "*s -> *s", "int32")
shaped("StringToNumber", "*s -> *s", "out_type=float32")
shaped(
    "StringToHashBucket StringToHashBucketFast StringToHashBucketStrong _TensorToHashBucketFast",
    "*s -> *s",
    "int64",
)
shaped("StringFormat SerializeTensor", "-> ()", "string")
shaped("Fingerprint", "N,*rest -> N,8", "uint8")
shaped("StringNGrams", "_; S -> ngrams?; S", "string", 1)
shaped("UnicodeEncode", "_; S -> S-1", "string")
shaped("UnicodeDecode", "*s -> s+1; chars?", _SPLITS, "int32")
shaped("UnicodeDecodeWithOffsets", "*s -> s+1; chars?; chars", _SPLITS, "int32", "int64")


@dialect.op("StringJoin", "Substr")
def pointwise_on_strings(op: Lowering) -> Ref:
    params = op.attr("separator", "") if op.name == "StringJoin" else op.attr("unit", "BYTE")
    meaning = Pointwise(op.name, (params,), "string", broadcasts=op.name == "Substr")
    return op.emit(meaning, *op.inputs())


@dialect.op("ReduceJoin")
def reduce_join(op: Lowering) -> list[Ref]:
    return emit_results(op, fact_without_steps(op, reduced(op, "join", op.input(0), op.input(1))))


@dialect.op("StringSplit", "StringSplitV2")
def string_split(op: Lowering) -> list[Ref]:
    (rows,) = op.shape(op.input(0), 1)
    tokens = op.scope.data_size("tokens")
    dense = sizes_vector([rows, op.scope.data_size("longest")])
    return emit_results(op, Fact("int64", (tokens, 2)), Fact("string", (tokens,)), dense)


@dialect.op("DecodeRaw", "DecodePaddedRaw")
def decode_raw(op: Lowering) -> list[Ref]:
    dtype = op.attr("out_type")
    count: dims.Dim
    if length := op.optional(1):
        width = max((bit_width(dtype) or 8) // 8, 1)
        count = op.scope.divide(op.sizes(length, 1)[0], width, what="bytes per element")
    else:
        count = op.scope.data_size("elements")
    return op.shaped(op.name, "*s -> *s,count", dtypes=[dtype], sizes={"count": count})
