"""The ops of onnxruntime-extensions: text, tokenisers, images and sound. They have no values."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dialects.registry import Dialect
from tracer.steps.record import Ref

dialect = Dialect()
shaped = dialect.shaped

# Text

shaped(
    "StringLower StringUpper StringStrip StringMapping StringRegexReplace StringECMARegexReplace",
    "... -> ...",
)
shaped("StringConcat", "...; ... -> ...")
shaped("StringLength StringToHashBucket StringToHashBucketFast", "... -> ...", "int64")
shaped("StringSplit", "N -> words?, 2; words; 2", "int64", "string", "int64")
shaped(
    "StringRegexSplitWithOffsets StringECMARegexSplitWithOffsets",
    "N, ... -> tokens?; tokens; tokens; N + 1",
    "string",
    "int64",
)
shaped("MaskedFill", "...; ... -> kept <= rest")
shaped("RaggedTensorToSparse", "_ -> values?, 2; 2", "int64")
shaped("RaggedTensorToDense StringRaggedTensorToDense", "*; *; *; ... -> rest - 1, longest?", 1)


@dialect.op("StringEqual")
def equal(op: Lowering) -> list[Ref]:
    """The result has the shape of the operand with more elements, or of the first at a tie."""
    first, second = map(op.shape, op.inputs(2))
    surplus = dims.product(first) - dims.product(second)
    if dims.least(surplus) >= 0 or dims.greatest(surplus) < 0:
        return with_shapes(
            op, op.name, first if dims.least(surplus) >= 0 else second, dtypes=["bool"]
        )
    if len(first) == len(second):
        return with_shapes(op, op.name, op.scope.broadcast([first, second]), dtypes=["bool"])
    return op.shaped(op.name, "-> *", dtypes=["bool"])


@dialect.op("StringJoin")
def join(op: Lowering) -> list[Ref]:
    shape = op.shape(op.input(0))
    if len(shape) < 2:
        return with_shapes(op, op.name, [1])
    if not op.is_known(op.input(2)):
        return [op.vague(op.input(2), "string", len(shape) - 1)]
    axis = op.scope.axis(op.integer(op.input(2)), len(shape))
    return with_shapes(op, op.name, shape[:axis] + shape[axis + 1 :])


def _vector_length(op: Lowering) -> int:
    """Each line of the map is a text, a tab, and numbers."""
    first = str(op.attr("map")).lstrip("\n").partition("\n")[0]
    return len(first.rpartition("\t")[2].split())


@dialect.op("StringToVector")
def to_vector(op: Lowering) -> list[Ref]:
    return op.shaped(op.name, "... -> ..., K", dtypes=["int64"], sizes={"K": _vector_length(op)})


@dialect.op("VectorToString")
def from_vector(op: Lowering) -> list[Ref]:
    length = _vector_length(op)
    signature = "... -> ..." if length == 1 and op.rank(op.input(0)) < 2 else "..., K -> ..."
    return op.shaped(op.name, signature, dtypes=["string"], sizes={"K": length})


# Tokenisers

shaped("BasicTokenizer BlingFireSentenceBreaker", "-> pieces?", "string")
shaped("BertTokenizer", "-> tokens?; tokens; tokens; tokens, 2", "int64")
shaped("HfBertTokenizer", "-> 1, tokens?; 1, tokens; 1, tokens; tokens, 2", "int64")
shaped("SentencepieceTokenizer", "... -> tokens?; rest + 1; tokens", "int32", "int64", "int32")
shaped("WordpieceTokenizer", "-> tokens?; rows?; rows - 1; rows - 1", "string", "int64")
shaped("SentencepieceDecoder", "-> 1", "string")


@dialect.op(*[f"{name}Tokenizer" for name in ("GPT2", "CLIP", "Roberta", "Spm", "HfJson", "Trie")])
def padded_tokens(op: Lowering) -> list[Ref]:
    """The ids, the mask and the offsets. Without a stated length, the longest text decides."""
    length = (
        -1 if op.name in ("HfJsonTokenizer", "TrieTokenizer") else op.attr("padding_length", -1)
    )
    tokens = op.scope.data_size("tokens") if length == -1 else length
    signature = "... -> ..., tokens; ..., tokens; ..., tokens, 2"
    return op.shaped(op.name, signature, dtypes=["int64"], sizes={"tokens": tokens})


@dialect.op("BpeDecoder", "TrieDetokenizer")
def texts(op: Lowering) -> list[Ref]:
    return with_shapes(op, op.name, op.shape(op.input(0))[:-1] or [1], dtypes=["string"])


@dialect.op("BertTokenizerDecoder")
def spans(op: Lowering) -> list[Ref]:
    if not op.attr("use_indices", 0):
        return op.shaped(op.name, "-> 1", dtypes=["string"])
    is_table = op.rank(op.input(1)) == 2
    count = dims.product(op.shape(op.input(1))) // 2 if is_table else 0
    return with_shapes(op, op.name, [count], dtypes=["string"])


# Images, sound and numbers

shaped("DecodeImage ImageDecoder", "_ -> height?, width?, 3", "uint8")
shaped("ImageReader", "-> 1, height?, width?, 3", "uint8")
shaped("EncodeImage", "_, _, 3 -> bytes?", "uint8")
shaped("DrawBoundingBoxes", "H, W, 3; _, 6 -> H, W, 3")
shaped("GaussianBlur", "N, H, W, C -> N, H, W, C")
shaped("AudioDecoder", "-> 1, samples?", "float32")
shaped("SplitSignalSegments MergeSignalSegments", "-> segments?, 2", "int64")
shaped("SegmentExtraction", "... -> segments <= rest, 2; segments")
shaped("SegmentSum", "N, ...; N -> segments?, ...")
shaped("Inverse", "M, N -> M, N")
shaped("NegPos", "... -> ...; ...")


@dialect.op("StftNorm")
def power_spectrum(op: Lowering) -> list[Ref]:
    """The signal is padded by half a window at each end."""
    signal, size, hop = op.inputs(3)
    shape = op.shape(signal)
    op.scope.equal(shape[op.scope.axis(0, len(shape))], 1, what="batch and 1", axis=0)
    (length,), (step,) = op.sizes(size, 1), op.sizes(hop, 1)
    if step == 0:
        op.invalid("its hop is 0")
    bins = length // 2 + 1 if op.attr("onesided", 1) else length
    return with_shapes(op, op.name, [1, bins, dims.product(shape) // step + 1])
