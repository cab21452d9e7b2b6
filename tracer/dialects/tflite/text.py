"""The custom ops on text that MediaPipe and the Task Library ship kernels for."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.lowering import Lowering
from tracer.dialects.tflite.table import dialect, size_option
from tracer.facts.fact import Fact
from tracer.steps.record import Ref


@dialect.op("NGramHash")
def ngram_hash(op: Lowering) -> list[Ref]:
    sizes = {"G": len(op.attr("ngram_lengths"))}
    return op.shaped("ngram_hash", "* -> 1, G, tokens?", dtypes=["int32"], sizes=sizes)


@dialect.op("TFSentencepieceTokenizeOp")
def sentencepiece(op: Lowering) -> list[Ref]:
    return op.shaped("sentencepiece", "*; *texts -> tokens?; texts + 1", dtypes=["int32"])


@dialect.op("RaggedTensorToTensor")
def ragged_to_dense(op: Lowering) -> list[Ref]:
    """A size of -1, or no shape at all, stands for the longest row."""
    stated, values = op.inputs(2)
    partitions = op.attr("row_partition_types")
    ragged = len(partitions) + (partitions[:1] != ["FIRST_DIM_SIZE"])
    sizes = op.sizes(stated)[:ragged] if op.rank(stated) else [-1] * ragged
    outer = [size if dims.least(size) >= 0 else op.scope.data_size("longest") for size in sizes]
    return op.stated(Fact(values.fact.dtype, (*outer, *op.shape(values)[1:])))


@dialect.op("tftext:WhitespaceTokenizer")
def whitespace_tokens(op: Lowering) -> list[Ref]:
    """One result is padded. More are a ragged tensor, with row splits for each axis of the text."""
    if len(op.node.outputs) == 1:
        return op.shaped("tokenize", "... -> ..., tokens?")
    shape = op.shape(op.input(0), len(op.node.outputs) - 1)
    splits = [Fact("int64", (dims.product(shape[: axis + 1]) + 1,)) for axis in range(len(shape))]
    return op.stated(Fact("string", (op.scope.data_size("tokens"),)), *splits)


@dialect.op("tftext:Ngrams")
def ngrams(op: Lowering) -> list[Ref]:
    _, *splits = op.inputs()
    if splits:
        joined = Fact("string", (op.scope.data_size("ngrams"),))
        return op.stated(joined, *[Fact("int64", op.shape(one, 1)) for one in splits])
    sizes = {"width": size_option(op, "width")}
    return op.shaped("ngrams", "..., N -> ..., max(N - width + 1, 0)", sizes=sizes)
