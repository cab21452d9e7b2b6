"""The ops of TensorFlow Text and SentencePiece that converters accept."""

from __future__ import annotations

from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.sparse import sparse
from tracer.dialects.tensorflow.table import dialect, emit_results, shaped
from tracer.facts.fact import Fact
from tracer.steps.record import Ref

_SPLITS = "Tsplits=int64"

shaped("NormalizeUTF8WithOffsetsMap", "*s -> *s; *s", "string", "variant")
shaped("RegexSplitWithOffsets", "N -> tokens?; tokens; tokens; N+1", "string", "int64")
shaped(
    "WhitespaceTokenizeWithOffsets UnicodeScriptTokenizeWithOffsets",
    "_; S -> chars?; ends?; ends-1; ends-1; S",
    *("int32", 1, "int64", "int64", 1),
)
shaped(
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    "N -> tokens?; N+1; tokens; tokens",
    "string",
    "int64",
    "int32",
)
shaped("SplitMergeTokenizeWithOffsets", "N -> tokens?; N+1; tokens; tokens", "string", "int64")
shaped("TokenizerFromLogits", "N -> tokens?; N+1; tokens; tokens", "string", "int64")
shaped("CaseFoldUTF8 NormalizeUTF8", "*s -> *s")
shaped("FindSourceOffsets", "*; *s -> *s", "int64")
shaped("ConstrainedSequence", "N,_,_ -> states?; N+1", "int32", _SPLITS)
shaped("MaxSpanningTree", "N; N,M,M -> N; N,M", 1, "int32")
shaped("RougeL", "_; S; _; S -> S-1; S-1; S-1", "float32")
shaped("SentenceFragments", "N -> fragments?; fragments; fragments; fragments; N", "int64")
shaped("SentencepieceIdToStringOp", "*; *s -> *s", "string")
shaped("SentencepieceStringToIdOp", "*; *s -> *s", "int32")
shaped("SentencepieceOp", "-> ()", "resource")
shaped("SentencepiecePieceToId", "*s -> *s", "int32")
shaped("SentencepieceIdToPiece", "*s -> *s", "string")
shaped("SentencepieceEncodeDense", "N -> N,longest?; N", "out_type=int32", "int32")
shaped("SentencepieceDecode", "N,_; N -> N", "string")
shaped("SentencepieceVocabSizeOp SentencepieceGetPieceSize", "-> ()", "int32")
shaped("SentencepieceDetokenizeOp", "*; _; S -> S-1", "string")


@dialect.op("WordpieceTokenizeWithOffsets")
def wordpieces(op: Lowering) -> list[Ref]:
    rows = "N+1" if op.attr("output_row_partition_type", "") == "row_splits" else "N"
    signature = f"N -> pieces?; {rows}; pieces; pieces"
    return op.shaped(op.name, signature, dtypes=["string", "int64"])


@dialect.op("SentencepieceTokenizeOp", "SentencepieceTokenizeWithOffsetsOp")
def sentence_pieces(op: Lowering) -> list[Ref]:
    rows = "rows?" if op.attr("return_nbest", False) else "N+1"
    offsets = "; pieces; pieces" * ("Offsets" in op.name)
    dtypes = [op.attr("out_type", "int32"), op.attr("Tsplits", "int64"), "int64"]
    return op.shaped(op.name, f"*; N -> pieces?; {rows}{offsets}", dtypes=dtypes)


@dialect.op("TFText>NgramsStringJoin")
def ngrams(op: Lowering) -> list[Ref]:
    values, *splits = op.inputs()
    outer = () if splits else op.shape(values)[:-1]
    joined = Fact("string", (*outer, op.scope.data_size("ngrams")))
    return emit_results(op, joined, *[Fact(one.fact.dtype, op.shape(one, 1)) for one in splits])


@dialect.op("SentencepieceEncodeSparse")
def sparse_pieces(op: Lowering) -> list[Ref]:
    shape = (*op.shape(op.input(0), 1), op.scope.data_size("longest"))
    return emit_results(op, *sparse(op, op.attr("out_type", "int32"), shape, None))
