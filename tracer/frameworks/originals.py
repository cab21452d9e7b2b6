"""A model's file as its framework should see it: found in its folder, and unpacked."""

from __future__ import annotations

import os

from tracer.formats.detect.folders import model_in
from tracer.formats.detect.identify import identify
from tracer.formats.source import Source, belongs_to, mapped
from tracer.ir.errors import InputError


def reopen(path: str) -> Source:
    """The model's file, opened again for a framework. Refuses a pipe, and a model in an archive."""
    if path == "-" or not (os.path.isfile(path) or os.path.isdir(path)):
        raise InputError("this command reads the model twice, so it needs a file and not a pipe")
    file = model_in(path) if os.path.isdir(path) else path
    kind, source = identify(Source(mapped(file), os.path.abspath(file)))
    if kind.reader is None:
        raise InputError(f"no framework reads a model inside an archive; unpack {path} first")
    return source


def folder_of(source: Source) -> str:
    return os.path.dirname(source.path or "")


def check_beside(source: Source, name: str) -> str:
    """The path of a file that a runtime is to open. Raises InputError unless it is the model's."""
    if isinstance(fault := source.beside(name), str):
        raise InputError(f"the model is not run, since its file {name} {fault}")
    return os.path.join(folder_of(source), name)


def asset_path(source: Source, name: str) -> str:
    """The path of a SavedModel's asset, which may be any file or folder in the model's folder."""
    name = f"assets/{os.path.basename(name)}"
    if not belongs_to(source.path or "", path := os.path.join(folder_of(source), name)):
        raise InputError(f"the model is not run, since its file {name} leads outside its folder")
    return path
