"""An HDF5 file's tensors and text attributes, as h5py lists them in a process of its own.

Keras stores each tensor in one piece, which stays in the mapped file.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

from msgspec import Struct, field

from tracer.formats.faults import UNREADABLE, bytes_missing, ops_in_text, truncated
from tracer.formats.keras.layers import LAYER_IN_TEXT
from tracer.formats.limits import unpacking_limit
from tracer.formats.source import Bytes, spooled
from tracer.ir.constant import Constant, release_behind
from tracer.ir.errors import InputError

_MAGIC = b"\x89HDF\r\n\x1a\n"
_CONFIG_WITHIN = 1 << 24  # bytes; Keras writes the config ahead of the weights
_WORKER = os.path.join(os.path.dirname(__file__), "hdf5_worker.py")
_SETTINGS = {"HDF5_PLUGIN_PRELOAD": "::", "OPENBLAS_NUM_THREADS": "1"}  # "::" is no plugins


class HdfContents(Struct):
    """An HDF5 file's tensors and text attributes, by their paths without the leading slash."""

    tensors: dict[str, Constant] = field(default_factory=dict)
    attributes: dict[str, list[str]] = field(default_factory=dict)

    def text(self, path: str) -> str | None:
        return next(iter(self.attributes.get(path, ())), None)

    def names(self, path: str) -> list[str]:
        """A list of names. Keras splits a long one over several numbered attributes."""
        found, part = list(self.attributes.get(path, ())), 0
        while f"{path}{part}" in self.attributes:
            found += self.attributes[f"{path}{part}"]
            part += 1
        return found


def read_hdf5(data: Bytes | memoryview, subject: str) -> HdfContents:
    view = memoryview(data)
    if (needed := _stated_size(view)) > len(view):
        remains = ops_in_text(bytes(view[:_CONFIG_WITHIN]), LAYER_IN_TEXT)
        raise truncated(subject, bytes_missing(len(view), needed), remains)
    if find_spec("h5py") is None:
        raise InputError(f"reading {subject} needs h5py: pip install h5py")
    return _HdfReader(view, subject).contents()


def _stated_size(data: memoryview) -> int:
    """The size that the file should have, which is the third address in its superblock."""
    start = 0 if data[:8] == _MAGIC else 512
    block = bytes(data[start : start + 64])
    if not block.startswith(_MAGIC):
        return 0
    if len(block) < 64:
        return start + 64
    width, first = {0: (block[13], 24), 1: (block[13], 28)}.get(block[8], (block[9], 12))
    return int.from_bytes(block[first + 2 * width : first + 3 * width], "little")


class _HdfReader:
    """Starts the worker process, sends it the bytes that it asks for, and reads its messages."""

    def __init__(self, data: memoryview, subject: str) -> None:
        self._data, self._subject = data, subject
        self._packed_size = 0  # of the tensors that are compressed, in chunks or big-endian

    def contents(self) -> HdfContents:
        found = HdfContents()
        for kind, path, *rest in self._messages("list", len(self._data)):
            if kind == "text":
                found.attributes[path] = rest[0]
            else:
                found.tensors[path] = self._tensor(path, *rest)
        if self._packed_size > (limit := unpacking_limit(len(self._data))):
            raise InputError(f"{self._subject} unpacks to more than the limit of {limit >> 20} MB")
        return found

    def _tensor(self, path: str, shape: list[int], dtype: str, start: int | None) -> Constant:
        tensor = Constant(dtype, tuple(shape), UNREADABLE)
        if start is not None:
            tensor.payload = self._data[start : start + tensor.byte_count]
            if len(tensor.payload) < tensor.byte_count:
                raise InputError(f"{self._subject} is damaged: {path[:200]!r} reaches past its end")
        elif dtype != "string":
            tensor.payload = partial(self._unpacked_part, self._packed_size, tensor.byte_count)
            self._packed_size += tensor.byte_count
        return tensor

    def _unpacked_part(self, start: int, count: int) -> memoryview:
        return memoryview(self._unpacked)[start : start + count]

    @cached_property
    def _unpacked(self) -> Bytes:
        """All tensors that need unpacking, end to end. One process unpacks them all at once."""
        parts = (message[-1] for message in self._messages("unpack", self._packed_size))
        with suppress(InputError):
            if len(whole := spooled(parts, self._subject)) == self._packed_size:
                return whole
        return UNREADABLE

    def _messages(self, job: str, most_bytes: int) -> Iterator[list[Any]]:
        command = [sys.executable, "-P", _WORKER, job, str(len(self._data)), str(most_bytes)]
        pipe, last = subprocess.PIPE, 1
        with (
            suppress(BrokenPipeError),
            subprocess.Popen(
                command,
                stdin=pipe,
                stdout=pipe,
                stderr=subprocess.DEVNULL,
                env=os.environ | _SETTINGS,
            ) as worker,
        ):
            assert worker.stdin and worker.stdout
            try:
                while (line := worker.stdout.readline()).endswith(b"\n"):
                    match message := json.loads(line):
                        case ["read", start, count]:
                            worker.stdin.write(self._data[start : start + count])
                            worker.stdin.flush()
                            # HDF5's tables lie between the weights, whose pages get mapped too.
                            release_behind(self._data, last, last := start + count)
                        case ["bytes", count]:
                            yield [*message, worker.stdout.read(count)]
                        case ["refused", path, fault]:
                            raise InputError(
                                f"{self._subject} is refused: {path[:200]!r} {fault}. Keras writes "
                                "no such thing; if you trust the file, load it and save it again"
                            )
                        case ["damaged", cause]:
                            raise InputError(f"{self._subject} is damaged: {cause[:200]}")
                        case ["done"]:
                            return
                        case _:
                            yield message
            finally:
                worker.kill()
        if last == 1:  # it never asked for a byte
            raise InputError("h5py does not start: `python -c 'import h5py'` shows why")
        raise InputError(f"{self._subject} is damaged: the HDF5 library crashed or hung on it")
