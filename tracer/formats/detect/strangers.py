"""Says what it can about a file whose content has no mark: by its name, its folder, its start."""

from __future__ import annotations

import re

from tracer.formats.detect import kinds
from tracer.formats.detect.folders import holds_model
from tracer.formats.detect.kinds import Kind
from tracer.formats.source import Source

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
_QUOTED = 60  # characters; a server's error text is often saved in the place of a model
_XML_DECLARATION = re.compile(r"<\?xml[^>]*>")


def described(kind: Kind, source: Source) -> Kind:
    """A more telling kind for a file that is only known to be binary, text, JSON or XML."""
    path, head = source.path or "", source.data[:4096]
    for ending, what, models, usual in _WEIGHTS:
        if found := re.search(f"(?:{ending})\\Z", path):
            near = (path[: found.start()] + model for model in models)
            model = next(filter(holds_model, near), usual)
            return Kind(what, f"it holds no graph; give {model}")
    if not head.strip(b"\0"):
        return Kind("blank at its start", "the export or download that wrote it did not finish")
    text = _XML_DECLARATION.sub("", head.decode(errors="replace")).strip()
    start = " ".join((text.partition("\n")[0] if kind is kinds.OTHER_TEXT else text).split())
    start = start[:_QUOTED]
    if kind is not kinds.OTHER_BINARY and start.isprintable() and "\ufffd" not in start and start:
        return Kind(f"{kind.what} (it begins {start!r})", kind.cure)
    if kind is kinds.OTHER_BINARY and path.endswith(kinds.MODEL_ENDINGS):
        return Kind(
            "in no known model format",
            "it may be encrypted, or damaged by being copied as text (Git's autocrlf, "
            "PowerShell's `>`); copy or download it again",
        )
    return kind
