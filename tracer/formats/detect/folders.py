"""Finds the models in a folder, among their weights and whatever else lies there."""

from __future__ import annotations

import os

from tracer.formats.detect import kinds
from tracer.formats.detect.identify import identify
from tracer.formats.detect.kinds import Kind
from tracer.formats.source import Source, mapped
from tracer.ir.errors import InputError

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
MOST_LISTED = 12

# An LFS pointer or an empty file has no content to go by. With such a name it is a model that
# failed to arrive, which a check must report and not pass over.
MODEL_ENDINGS = (
    ".mlmodel",
    ".onnx",
    ".tflite",
    ".keras",
    ".mlir",
    ".pb",
    ".pbtxt",
    ".meta",
    ".pt2",
    ".pte",
    "model.json",
)
_FAILED_TO_ARRIVE = (
    kinds.LFS_POINTER,
    kinds.EMPTY,
    kinds.CUT_SHORT,
    kinds.CUT_ZIP,
    kinds.CUT_GZIP,
    kinds.HTML,
)
_SAVED_MODEL_PARTS = ("fingerprint.pb", "keras_metadata.pb")


def holds_model(path: str) -> bool:
    """Whether a file is, or is meant to be, a model in a format that we read."""
    kind = _kind_of(path)
    if kind.is_model:
        return kind.reader is not None
    named = path.endswith(MODEL_ENDINGS) and not path.endswith(_SAVED_MODEL_PARTS)
    return named and kind in _FAILED_TO_ARRIVE


def find_models(folder: str) -> list[str]:
    """The models at any depth below `folder`, in name order. A model that is a folder is one."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if _package_file(parent):
            found.append(parent)
            folders.clear()
            continue
        if _saved_model_file(parent):
            found.append(parent)
            names = [name for name in names if name not in SAVED_MODEL_FILES]
        paths = (os.path.join(parent, name) for name in sorted(names) if not name.startswith("."))
        found += filter(holds_model, paths)
    return found


def model_in(folder: str) -> str:
    """The one model file that a folder stands for."""
    if file := _saved_model_file(folder) or _package_file(folder):
        return file
    try:
        names = sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from error
    paths = [os.path.join(folder, name) for name in names]
    models = list(filter(holds_model, paths)) or find_models(folder)
    if len(models) == 1:
        return _saved_model_file(models[0]) or _package_file(models[0]) or models[0]
    if models:
        raise several_models(folder, models, "give one of them")
    for path in paths:
        kind = _kind_of(path)
        if kind.is_model or kind in (kinds.CHECKPOINT, kinds.SAFETENSORS, kinds.GGUF):
            raise InputError(kind.refusal(path))
    raise InputError(f"{folder} is a folder with no model in it")


def several_models(holder: str, models: list[str], cure: str) -> InputError:
    listed = "".join(f"\n  {path}" for path in models[:MOST_LISTED])
    more = f"\n  and {len(models) - MOST_LISTED} more" if len(models) > MOST_LISTED else ""
    return InputError(f"{holder} holds {len(models)} models; {cure}:{listed}{more}")


def _saved_model_file(folder: str) -> str | None:
    paths = (os.path.join(folder, name) for name in SAVED_MODEL_FILES)
    return next(filter(os.path.isfile, paths), None)


def _package_file(folder: str) -> str | None:
    """The model in a Core ML package, which its writers keep in one place and name as they like."""
    inner = os.path.join(folder, "Data", "com.apple.CoreML")
    try:
        names = [name for name in os.listdir(inner) if name.endswith(".mlmodel") and name[0] != "."]
    except OSError:
        return None
    return os.path.join(inner, names[0]) if len(names) == 1 else None


def _kind_of(path: str) -> Kind:
    if not os.path.isfile(path):  # opening a pipe would block
        return kinds.OTHER_BINARY
    try:
        return identify(Source(mapped(path), path))[0]
    except InputError:
        return kinds.CUT_SHORT
