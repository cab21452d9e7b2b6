"""Ops on strings."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.onnx.table import dialect
from tracer.meanings.elementwise import Pointwise
from tracer.steps.record import Ref

dialect.pointwise(StringConcat="string_concat")
dialect.shaped("StringSplit", "... -> ..., parts?; ...", "string", "int64")


@dialect.op("RegexFullMatch")
def regex_full_match(op: Lowering) -> Ref:
    return op.emit(Pointwise("regex_full_match", (op.attr("pattern", ""),), "bool"), op.input(0))


@dialect.op("StringNormalizer")
def string_normalizer(op: Lowering) -> list[Ref]:
    if not op.attr("stopwords", ()):
        return op.shaped("normalize_strings", "... -> ...")
    shape = op.shape(op.input(0))
    count = shape[op.scope.axis(-1, len(shape))]
    # If every word is dropped, one empty string is left.
    sizes = {"kept": op.scope.data_size("words", dims.maximum(count, 1), low=1)}
    return op.shaped("normalize_strings", "..., _ -> ..., kept", sizes=sizes)


@dialect.op("TfIdfVectorizer")
def tf_idf(op: Lowering) -> list[Ref]:
    sizes = {"ngrams": max(op.attr("ngram_indexes"), default=-1) + 1}
    signature = "() -> ngrams" if op.input(0).fact.shape == () else "..., _ -> ..., ngrams"
    return op.shaped("tf_idf", signature, dtypes=["float32"], sizes=sizes)
