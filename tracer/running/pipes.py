"""The pipes between a command and its worker. A frame is a length, and then that many bytes.

A worker imports this module first, so it imports no reader and no framework.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from io import BufferedIOBase
from queue import SimpleQueue
from shutil import rmtree
from typing import IO

import numpy as np

from tracer.running.stopping import exit_with_parent

READY = b"the worker is ready\n"  # Python's start-up may have printed something ahead of it
_LENGTH = 8  # bytes
_PIPE_SIZE = 1 << 20  # bytes; with the usual 64 KB, most of the time goes to switching processes


def write_frames(pipe: IO[bytes], frames: Iterable[bytes | bytearray | memoryview]) -> None:
    for frame in frames:
        pipe.write(len(frame).to_bytes(_LENGTH))
        pipe.write(frame)
    pipe.flush()


def read_frames(pipe: IO[bytes]) -> Iterator[memoryview]:
    """Yields frames until the other end is closed."""
    assert isinstance(pipe, BufferedIOBase)
    while len(length := pipe.read(_LENGTH)) == _LENGTH:
        # A bytearray would be filled with zeros first, and take its memory in small pages.
        frame = np.empty(int.from_bytes(length), np.uint8).data
        if pipe.readinto(frame) < len(frame):
            return
        yield frame


def serve(folder: str) -> None:
    """The worker's main loop. When the command closes the pipe, it deletes `folder` and exits."""
    inbox: SimpleQueue[memoryview] = SimpleQueue()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a runtime that reads its input must not wait
    os.dup2(2, 1)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):  # the system may allow less
            fcntl.fcntl(replies, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)

    def read_until_closed() -> None:
        for frame in read_frames(requests):
            inbox.put(frame)
        rmtree(folder, ignore_errors=True)

    exit_with_parent(read_until_closed)
    from tracer.frameworks.runtimes.worker import answers

    replies.write(READY)
    for answer in answers(iter(inbox.get, None)):
        write_frames(replies, answer)
