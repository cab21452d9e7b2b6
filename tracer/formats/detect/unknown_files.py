"""Guesses what an unrecognised file is, from its name, its folder and its first bytes."""

from __future__ import annotations

import re

from tracer.formats.detect import kinds
from tracer.formats.detect.folders import holds_model
from tracer.formats.detect.kinds import FileKind
from tracer.formats.source import Bytes, Source
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError

# (the end of a name, what it is, its model's path from that name, the usual kinds of model)
_WEIGHTS = (
    (r"group\d+-shard\d+of\d+(\.bin)?", "a TFJS weight shard", ["model.json"], "the model.json"),
    (
        r"(variables[/\\]variables)?\.data-\d+-of-\d+",
        "the data of a TensorFlow checkpoint",
        ["saved_model.pb", ".meta"],
        "the SavedModel's folder, the .meta file or a frozen .pb",
    ),
    (
        r"weights[/\\]weight\.bin",
        "the weights of a Core ML package",
        ["model.mlmodel"],
        "the .mlpackage",
    ),
    (r"[._]data|\.weights?", "a file of weights", ["", ".onnx"], "the .onnx that refers to it"),
    (r"\.bin", "a file of weights", [".xml", ".param"], "the .xml, .param or model.json with it"),
)
# Signatures that are so weak that they count only after every other format is ruled out.
_WEAK_SIGNATURES = (
    (rb"N\xef\x01\0", kinds.NNEF_TENSOR),
    # Two versions and a count of levels, all 0; then the size of a TensorDesc, and its type.
    (rb"\0{16}[\x02-\x7f]\0{3}\x08[\0-\x20]\x10", kinds.PADDLE_WEIGHTS),
    # The format's version, that of opt in 16 bytes, and the size of the graph.
    (rb"(?s)[\x01\x02]\0(?=[\w.+-]{4})[\w.+\0-]{15}\0.{4}\0{4}", kinds.PADDLE_LITE),
)
_MNN_OPS, _MNN_TENSOR_NAMES = 3, 7  # slots of its root table
_QUOTED = 60  # characters; a server's error text is often saved in the place of a model
_XML_DECLARATION = re.compile(r"<\?xml[^>]*>")


def guess_kind(kind: FileKind, source: Source) -> FileKind:
    """A more exact kind for a file that is only known to be binary, text, JSON or XML."""
    path, head = source.path or "", source.data[:4096]
    if kind is kinds.OTHER_BINARY and (marked := _kind_by_weak_signature(source.data)):
        return marked
    for ending, what, models, usual in _WEIGHTS:
        if found := re.search(f"(?:{ending})\\Z", path):
            near = (path[: found.start()] + model for model in models)
            model = next(filter(holds_model, near), usual)
            return FileKind(what, f"it holds no graph; give {model}")
    if not head.strip(b"\0"):
        return FileKind("blank at its start", "the export or download that wrote it did not finish")
    text = _XML_DECLARATION.sub("", head.decode(errors="replace")).strip()
    start = " ".join((text.partition("\n")[0] if kind is kinds.OTHER_TEXT else text).split())
    start = start[:_QUOTED]
    if kind is not kinds.OTHER_BINARY and start.isprintable() and "\ufffd" not in start and start:
        return FileKind(f"{kind.what} (it begins {start!r})", kind.advice)
    if kind is kinds.OTHER_BINARY and path.endswith(kinds.MODEL_ENDINGS):
        return FileKind(
            "in no known model format",
            "it may be encrypted, or damaged by being copied as text (Git's autocrlf, "
            "PowerShell's `>`); copy or download it again",
        )
    return kind


def _kind_by_weak_signature(data: Bytes) -> FileKind | None:
    if _is_mnn(data):
        return kinds.MNN
    return next((kind for start, kind in _WEAK_SIGNATURES if re.match(start, data[:32])), None)


def _is_mnn(data: Bytes) -> bool:
    """A flatbuffer with no identifier, whose root lists ops and the names of tensors."""
    buffer = FlatBuffer(data)
    try:
        net = buffer.root()
        names, op = net.target(_MNN_TENSOR_NAMES), next(net.readable_tables(_MNN_OPS), None)
        if not names or op is None:
            return False
        first = names + 4 + int.from_bytes(buffer.span(names + 4, 4), "little")
        size = int.from_bytes(buffer.span(first, 4), "little")
        return (
            bool(re.fullmatch(rb"[^\0-\x1f]*\0", buffer.span(first + 4, size + 1)))
            and not buffer.flaw
        )
    except FlatBufferError:
        return False
