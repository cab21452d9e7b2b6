"""Finds the models in a folder, among their weights and whatever else lies there."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from tracer.formats.detect import kinds
from tracer.formats.detect.identify import identify
from tracer.formats.detect.kinds import FileKind
from tracer.formats.source import Source, mapped
from tracer.ir.errors import InputError

SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
MOST_LISTED = 12

# A file of one of these kinds with a model's name is a model that did not arrive whole. A check
# must report it, and not skip it.
_FAILED_DOWNLOADS = (
    kinds.LFS_POINTER,
    kinds.EMPTY,
    kinds.TRUNCATED,
    kinds.TRUNCATED_ZIP,
    kinds.TRUNCATED_GZIP,
    kinds.HTML,
)
_SIGNS_OF_A_MODEL = (kinds.CHECKPOINT, kinds.LFS_POINTER)


def holds_model(path: str) -> bool:
    """Whether a file is, or is meant to be, a model in a format that we read."""
    kind = _kind_of(path)
    if kind.is_model:
        return kind.reader is not None
    if path.endswith(kinds.SURE_ENDINGS):  # whatever it holds, such as a server's error text
        return os.path.isfile(path) or _is_broken_link(path)
    if kind is kinds.MLIR_IN_LOG:
        return path.endswith(".mlir")
    named = path.endswith(kinds.MODEL_ENDINGS) and kinds.may_name_model(path)
    return named and kind in _FAILED_DOWNLOADS


def _is_broken_link(path: str) -> bool:
    return os.path.islink(path) and not os.path.exists(path)


def find_models(folder: str, on_error: Callable[[OSError], None] | None = None) -> list[str]:
    """The models at any depth below `folder`, in name order. A model that is a folder is one."""
    found = []
    for parent, folders, names in os.walk(folder, onerror=on_error):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        if "blobs" in folders and "snapshots" in folders:  # a Hugging Face cache has each in both
            folders.remove("blobs")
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
    if len(models) > 1:  # a real model wins over a file that has only a model's name
        models = [path for path in models if not _is_model_by_name_only(path)] or models
        # It also wins over the .h5 that it was converted from.
        models = [path for path in models if _kind_of(path) is not kinds.KERAS_H5] or models
    if len(models) == 1:
        return _saved_model_file(models[0]) or _package_file(models[0]) or models[0]
    if models:
        raise several_models(folder, models, "give one of them")
    return _next_best(folder, paths)


def _is_model_by_name_only(path: str) -> bool:
    if not path.endswith(kinds.SURE_ENDINGS) or os.path.isdir(path):
        return False
    kind = _kind_of(path)
    return not kind.is_model and kind not in _FAILED_DOWNLOADS


def _next_best(folder: str, paths: list[str]) -> str:
    """In a folder with no plain model: the file that may hold one, or shows why there is none."""
    found = {path: _kind_of(path) for path in paths if os.path.isfile(path)}
    if tensors := _tensor_files(found):
        if len(tensors) > 1:
            raise several_models(folder, tensors, "give one of them")
        return tensors[0]
    likely = [
        path
        for path, kind in found.items()
        if kind in (kinds.ZIP, kinds.MLIR_IN_LOG, kinds.HDF5) or kinds.may_name_model(path)
    ]
    for path, kind in found.items():
        if kind.reader is None and (kind.is_model or kind in _SIGNS_OF_A_MODEL):
            raise InputError(kind.refusal(path))
    if len(likely) == 1:
        return likely[0]
    raise InputError(f"{folder} is a folder with no model in it")


def _tensor_files(found: dict[str, FileKind]) -> list[str]:
    """The files of tensors, with one path for each set of shards or of GGUF parts."""
    indexes = [path for path, kind in found.items() if kind is kinds.SAFETENSORS_INDEX]
    wholes: dict[str, str] = {}
    for path, kind in found.items():
        if kind is kinds.GGUF or (kind is kinds.SAFETENSORS and not indexes):
            wholes.setdefault(re.sub(r"-\d{5}(?=-of-\d{5}\.gguf\Z)", "", path), path)
    return [*indexes, *wholes.values()]


def several_models(holder: str, models: list[str], advice: str) -> InputError:
    listed = "".join(f"\n  {path}" for path in models[:MOST_LISTED])
    more = f"\n  and {len(models) - MOST_LISTED} more" if len(models) > MOST_LISTED else ""
    return InputError(f"{holder} holds {len(models)} models; {advice}:{listed}{more}")


def _saved_model_file(folder: str) -> str | None:
    paths = (os.path.join(folder, name) for name in SAVED_MODEL_FILES)
    return next(filter(os.path.isfile, paths), None)


def _package_file(folder: str) -> str | None:
    """The model in a Core ML package. Its folder is fixed, and its name is not."""
    inner = os.path.join(folder, "Data", "com.apple.CoreML")
    try:
        names = [name for name in os.listdir(inner) if name.endswith(".mlmodel") and name[0] != "."]
    except OSError:
        return None
    return os.path.join(inner, names[0]) if len(names) == 1 else None


def _kind_of(path: str) -> FileKind:
    if not os.path.isfile(path):  # opening a pipe would block
        return kinds.OTHER_BINARY
    try:
        return identify(Source(mapped(path), path))[0]
    except InputError:
        return kinds.TRUNCATED
