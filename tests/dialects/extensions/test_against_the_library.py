"""Each op of onnxruntime-extensions is run, and its results are held against the trace."""

import io
import json
import wave

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper
from onnxruntime_extensions import get_library_path
from PIL import Image

import tracer
from tracer.dialects.extensions import dialect
from tracer.dialects.registry import EXTENSIONS
from tracer.dims import Expr, greatest, least
from tracer.engine.record import Options
from tracer.engine.run import run

NOT_IN_THE_PACKAGE = {"GaussianBlur", "ImageDecoder", "ImageReader"}  # they need OpenCV


def words(*items):
    return np.array(items, object)


def ints(*items):
    return np.array(items, np.int64)


def picture():
    Image.new("RGB", (7, 5)).save(file := io.BytesIO(), "png")
    return np.frombuffer(file.getvalue(), np.uint8)


def sound():
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 16000, 0, "NONE", ""))
        writer.writeframes(bytes(200))
    return np.frombuffer(file.getvalue(), np.uint8)[None]


def spectrum(count, size, hop, **attributes):
    operands = [SIGNAL[:, :count], ints(size), ints(hop), np.ones(size, F), ints(size)]
    return "StftNorm", operands, [F], attributes


def sentencepiece():
    """A ModelProto: each piece has its text and its type."""
    pieces = [("<unk>", 2), ("<s>", 3), ("</s>", 3), ("\u2581", 1), ("a", 1), ("b", 1)]
    bodies = [b"\n%c%s\x18%c" % (len(text.encode()), text.encode(), kind) for text, kind in pieces]
    return b"".join(b"\n%c%s" % (len(body), body) for body in bodies)


TEXTS, TABLE = words("a b", "ab a b", "b"), words(["a", "b", "c"], ["d", "e", "f"])
IMAGE, SIGNAL = np.zeros((5, 7, 3), np.uint8), np.sin(np.arange(1603, dtype=np.float32))[None]
SPECIAL = ["<|endoftext|>", "<|startoftext|>", "<s>", "</s>", "<unk>", "<pad>"]
VOCABULARY = ["a", "b", "ab", "\u0120", "\u2581", "a</w>", "b</w>", *SPECIAL]
NUMBERED = {word: index for index, word in enumerate(VOCABULARY)}
BPE = {"vocab": json.dumps(NUMBERED), "merges": "#version: 0.2\na b"}
JSON = {
    "tokenizer_config": json.dumps({"tokenizer_class": "GPT2Tokenizer", "model_max_length": 64}),
    "tokenizer_vocab": json.dumps({"model": {"type": "BPE", "vocab": NUMBERED, "merges": ["a b"]}}),
}
BERT = {"vocab_file": "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\na\nb\n##b"}
TRIE = {"vocab": "1 'a' 1\n2 'b' 1\n3 ' ' 1"}
DECODER = {"id_vocab": "a\nb\nab", "byte_decoder": "97\t97\n98\t98"}
PIECES = {"model": sentencepiece()}
YES, NO = np.array([True]), np.array([False])
S, L, I32, F, U8, B = object, np.int64, np.int32, np.float32, np.uint8, bool

# The op, its operands, the types of its results, and its attributes.
CASES = [
    *[(op, [TABLE], [S], {}) for op in ("StringLower", "StringUpper", "StringStrip")],
    ("StringMapping", [TABLE], [S], {"map": "a\tb"}),
    ("StringRegexReplace", [TEXTS, words("a"), words("c")], [S], {}),
    ("StringECMARegexReplace", [TEXTS, words("a"), words("c")], [S], {}),
    ("StringConcat", [TABLE, TABLE], [S], {}),
    ("StringLength", [TABLE], [L], {}),
    ("StringToHashBucket", [TABLE, ints(5)], [L], {}),
    ("StringToHashBucketFast", [TABLE, ints(5)], [L], {}),
    ("StringSplit", [TEXTS, words(" "), YES], [L, S, L], {}),
    ("StringRegexSplitWithOffsets", [TEXTS, words(" "), words("")], [S, L, L, L], {}),
    ("StringECMARegexSplitWithOffsets", [TEXTS, words(" "), words("")], [S, L, L, L], {}),
    ("MaskedFill", [TEXTS, np.array([True, False, True])], [S], {}),
    ("RaggedTensorToSparse", [ints(0, 2, 5)], [L, L], {}),
    ("RaggedTensorToDense", [ints(0), ints(1, 2, 3, 4), ints(0), ints(0, 1, 4)], [L], {}),
    ("StringRaggedTensorToDense", [ints(0), TEXTS, ints(0, 0, 3), TEXTS], [S], {}),
    ("StringEqual", [TABLE, TABLE[:1]], [B], {}),
    ("StringEqual", [TABLE[:, :1], TABLE], [B], {}),
    ("StringEqual", [TEXTS, words("a")], [B], {}),
    ("StringJoin", [TABLE, words(" "), ints(0)], [S], {}),
    ("StringJoin", [TABLE, words(" "), ints(1)], [S], {}),
    ("StringJoin", [TEXTS, words(" "), ints(0)], [S], {}),
    ("StringToVector", [TABLE], [L], {"map": "a b\t1 2\nb\t3 4", "unk": "0 0"}),
    ("VectorToString", [ints([1, 2], [3, 4], [5, 6])], [S], {"map": "a\t1 2", "unk": "?"}),
    ("VectorToString", [ints(1, 2, 3)], [S], {"map": "a\t1", "unk": "?"}),
    ("VectorToString", [ints([1], [2])], [S], {"map": "a\t1", "unk": "?"}),
    ("BasicTokenizer", [TEXTS[:1]], [S], {}),
    ("BertTokenizer", [TEXTS[:1]], [L] * 4, BERT),
    ("BertTokenizer", [TEXTS[:2]], [L] * 3, BERT),
    ("HfBertTokenizer", [TEXTS[None, :2]], [L] * 4, BERT),
    ("BertTokenizerDecoder", [ints(5, 6, 7), ints([0, 1])], [S], BERT),
    ("BertTokenizerDecoder", [ints(5, 6), ints([0, 1], [0, 2])], [S], BERT | {"use_indices": 1}),
    ("WordpieceTokenizer", [TEXTS, ints(0, 2, 3)], [S, L, L, L], {
        "vocab": '{"a": 0, "b": 1}', "suffix_indicator": "##", "unknown_token": "?"
    }),
    ("SentencepieceTokenizer", [TEXTS, ints(0), F([0]), YES, YES, NO, NO], [I32, L, I32], PIECES),
    ("SentencepieceDecoder", [ints([4, 5])], [S], PIECES),
    *[
        (f"{name}Tokenizer", [TEXTS], [L] * (2 if name == "Spm" else 3), BPE | padding)
        for name in ("GPT2", "CLIP", "Roberta", "Spm")
        for padding in ({}, {"padding_length": 12})
    ],
    ("GPT2Tokenizer", [TABLE], [L], BPE),
    ("HfJsonTokenizer", [TEXTS], [L, L], JSON),
    ("TrieTokenizer", [TEXTS], [L], TRIE),
    ("TrieDetokenizer", [ints([1, 2, 3], [2, 1, 1])], [S], TRIE),
    ("BpeDecoder", [ints(0, 1, 2)], [S], DECODER),
    ("BpeDecoder", [ints([[0, 1, 2]])], [S], DECODER),
    ("DecodeImage", [picture()], [U8], {}),
    ("EncodeImage", [IMAGE], [U8], {"format": "png"}),
    ("DrawBoundingBoxes", [IMAGE, F([[1, 1, 3, 3, 0.5, 0]])], [U8], {}),
    ("AudioDecoder", [sound()], [F], {}),
    spectrum(1603, 400, 160),
    spectrum(1600, 400, 160),
    spectrum(1599, 64, 16, onesided=0),
    spectrum(96, 15, 8),
    ("SplitSignalSegments", [SIGNAL, ints(16000), ints(25), ints(10), F([-40])], [L], {}),
    ("MergeSignalSegments", [ints([0, 10], [12, 20], [900, 950]), ints(5)], [L], {}),
    ("SegmentExtraction", [ints(0, 1, 1, 2, 0)], [L, L], {}),
    ("SegmentSum", [np.ones((3, 4), F), ints(0, 0, 1)], [F], {}),
    ("Inverse", [np.eye(3, dtype=F)], [F], {}),
    ("NegPos", [SIGNAL], [F, F], {}),
]  # fmt: skip


def model_of(op, operands, types, attributes):
    """The first operand is the input, and the others are constants."""

    def info(name, dtype, shape=None):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, code, shape)

    domain = EXTENSIONS[op in ("DecodeImage", "EncodeImage", "DrawBoundingBoxes")]
    inputs = [f"x{index}" for index in range(len(operands))]
    outputs = [info(f"y{index}", dtype) for index, dtype in enumerate(types)]
    node = helper.make_node(op, inputs, [one.name for one in outputs], domain=domain, **attributes)
    constants = list(map(numpy_helper.from_array, operands[1:], inputs[1:]))
    fed = info("x0", operands[0].dtype, operands[0].shape)
    graph = helper.make_graph([node], "g", [fed], outputs, constants)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid(domain, 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=9)


@pytest.mark.parametrize("case", CASES, ids=[case[0] for case in CASES])
def test_the_shapes_and_types_are_those_of_a_run(case):
    model, options = model_of(*case), onnxruntime.SessionOptions()
    options.register_custom_ops_library(get_library_path())
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    trace = run(tracer.load(model), Options())
    assert not trace.findings
    sizes = {}
    for ref, real in zip(trace.main.outputs, session.run(None, {"x0": case[1][0]}), strict=True):
        assert ref.fact.dtype == ("string" if real.dtype == object else real.dtype.name)
        for dim, size in zip(ref.fact.shape, real.shape, strict=True):
            assert least(dim) <= size <= greatest(dim)
            if isinstance(dim, Expr):  # two that differ by a number must do so in the run
                gaps = [(dim - other, size - seen) for other, seen in sizes.items()]
                assert all(gap == real for gap, real in gaps if isinstance(gap, int))
                sizes[dim] = size


def test_every_rule_that_can_be_run_has_a_case():
    untested = set(dialect.names()) - {case[0] for case in CASES}
    assert untested == {*NOT_IN_THE_PACKAGE, "BlingFireSentenceBreaker"}  # it needs a trained model


@pytest.mark.parametrize(("vocabulary", "is_same"), [(BERT, True), ({"vocab_file": "b"}, False)])
def test_the_diff_minds_a_vocabulary(vocabulary, is_same):
    before, after = (
        model_of("BertTokenizer", [TEXTS[:1]], [L] * 3, one) for one in (BERT, vocabulary)
    )
    assert (tracer.diff(before, after).to_json()["verdict"] == "same") == is_same
