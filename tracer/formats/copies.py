"""Private copies of a model's files, for a process that outlives them.

People export again while a browser or a notebook still holds the model. Windows refuses to replace
a mapped file. Elsewhere its new bytes show through, and a read past its new end kills the process.
"""

from __future__ import annotations

import os
from contextlib import suppress

from tracer.formats.source import Bytes, Source, chunks, mapped, spooled
from tracer.ir.errors import InputError

MOST_COPIED = 512 << 20  # of one model; more would be slow, and could fill the temporary folder


class Copier:
    """Opens one model's files: as copies up to `MOST_COPIED` bytes, and after that in place."""

    def __init__(self) -> None:
        self._room = MOST_COPIED

    def __call__(self, path: str) -> Bytes:
        # If the disk is full, or the file grows meanwhile, it is mapped instead.
        with suppress(OSError, InputError):
            if os.path.isfile(path) and os.path.getsize(path) <= self._room:
                with open(path, "rb") as file:
                    copy = spooled(chunks(file), path, self._room)
                self._room -= len(copy)
                return copy
        return mapped(path)


def copied(path: str) -> Source:
    copier = Copier()
    return Source(copier(path), path, copier=copier)
