"""Tells whether a model's files have changed."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TypeAlias

from tracer.ir.graph import Model

Stamps: TypeAlias = dict[str, tuple[int, int, int] | None]  # the time, the size and the inode

_MOST_WATCHED = 256  # files in a model's folder


def files_under(paths: Sequence[str], models: Sequence[Model] = ()) -> list[str]:
    """The files to watch: each path, what is in it if it is a folder, and the weights."""
    files = [file for path in paths for file in islice(_walk(path), _MOST_WATCHED)]
    for model in models:
        if model.name in paths:
            folder = model.name if os.path.isdir(model.name) else os.path.dirname(model.name)
            files += [os.path.join(folder, name) for name in model.weight_files[:_MOST_WATCHED]]
    return list(dict.fromkeys(files))


def _walk(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in sorted(names))


def stamps_of(files: Sequence[str]) -> Stamps:
    """Each file's time, size and inode; None for one that is missing."""
    stamps: Stamps = {}
    for file in files:
        try:
            status = os.stat(file)
            stamps[file] = status.st_mtime_ns, status.st_size, status.st_ino
        except (OSError, ValueError):
            stamps[file] = None
    return stamps


def overwritten(stamps: Stamps) -> list[str]:
    """The files that were written in place. One that was deleted or replaced stays as mapped."""
    pairs = [(file, stamps[file], now) for file, now in stamps_of(list(stamps)).items()]
    return [file for file, old, now in pairs if old and now and old != now and old[2] == now[2]]
