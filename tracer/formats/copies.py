"""Private copies of a model's files, for a process that outlives them.

People export again while a browser or a notebook still holds the model. Windows refuses to replace
a mapped file. Elsewhere its new bytes show through, and a read past its new end kills the process.
"""

from __future__ import annotations

import os
from contextlib import suppress

from tracer.formats.source import Bytes, Source, chunks, mapped, spooled
from tracer.ir.errors import InputError

MOST_COPIED = 512 << 20  # of one model; more would be a wait, and could fill the temporary folder


class Copier:
    """Opens the files of one model: as copies while there is room, and then in place."""

    def __init__(self) -> None:
        self._room = MOST_COPIED

    def __call__(self, path: str) -> Bytes:
        # With no room, or a file that grows meanwhile, the mapping is the best that there is.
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
