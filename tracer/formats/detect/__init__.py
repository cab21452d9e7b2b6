"""Finds out what a file is from its content, and hands it to the one reader that it needs."""

from __future__ import annotations

import os
import sys

from tracer.formats.detect import kinds
from tracer.formats.detect.folders import find_models, holds_model, model_in
from tracer.formats.detect.identify import identify
from tracer.formats.source import Bytes, Choices, Source, chunks, mapped, spooled
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

__all__ = ["find_models", "holds_model", "load", "read"]

_ZERO_TAIL = bytes(512)  # download managers give a file its whole size at the start


def load(path: str, choices: Choices) -> Model:
    """Reads a model file, the model in a folder, or standard input if `path` is "-"."""
    if path == "-":
        model = read(Source(_standard_input()), choices)
    else:
        file = model_in(path) if os.path.isdir(path) else path
        if choices.is_copied:
            from tracer.formats.copies import copied

            model = read(copied(file), choices)
        else:
            model = read(Source(mapped(file), file), choices)
    model.name = path
    return model


def read(source: Source, choices: Choices) -> Model:
    """Reads a model of any format from its bytes."""
    kind, source = identify(source)
    if kind is kinds.ZIP:
        from tracer.formats.detect.zipped import model_in_zip

        kind, source = identify(model_in_zip(source))
    if kind is kinds.TRUNCATED_GZIP:
        raise _truncated_gzip_error(source)
    if kind in (kinds.OTHER_BINARY, kinds.OTHER_TEXT, kinds.OTHER_JSON, kinds.OTHER_XML):
        from tracer.formats.detect.unknown_files import guess_kind

        kind = guess_kind(kind, source)
    if kind in kinds.TENSOR_FILES and not choices.takes_tensors:
        raise InputError(kind.refusal(source.name))
    try:
        return kind.read(source, choices)
    except InputError as error:
        is_chosen = choices.signature or choices.module  # then the choice may be the fault
        if kind.reader and not is_chosen and source.data[-len(_ZERO_TAIL) :] == _ZERO_TAIL:
            hint = "The file ends in zeros, as one does whose download or copy did not finish"
            raise InputError(f"{error}. {hint}") from error
        raise


def _truncated_gzip_error(unpacked: Source) -> InputError:
    """The error for a truncated gzip file, with the number of ops in the part that unpacks."""
    from tracer.formats.faults import ReadableOps, TruncatedFileError, truncated

    try:
        kind, source = identify(Source(unpacked.data))
        nodes = kind.read(source, Choices()).graph.nodes
        remains = ReadableOps(len(nodes), nodes[-1].op, nodes[-1].name) if nodes else ReadableOps(0)
    except InputError as error:
        remains = error.remains if isinstance(error, TruncatedFileError) else ReadableOps(0)
    extent = f"its gzip stream stops after {len(unpacked.data):,} unpacked bytes"
    return truncated(unpacked.name, extent, remains)


def _standard_input() -> Bytes:
    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("'-' reads a model from standard input, but nothing is piped in")
    return spooled(chunks(sys.stdin.buffer), "standard input")
