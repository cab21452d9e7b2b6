"""The process in which h5py reads a file, since a damaged one can crash libhdf5 or make it loop.

It runs as a script, and imports nothing of ours. It never learns the file's name: each line that
it prints is a JSON message, and ["read", start, count] is answered with those bytes.

Keras writes groups and plain datasets. All else that HDF5 has for reaching another file, or for
loading a library, is refused before it is followed.
"""

from __future__ import annotations

import faulthandler
import gc
import io
import json
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NoReturn

import h5py  # type: ignore[import-untyped]
from h5py import h5a, h5d, h5g, h5l, h5o, h5t

_TRAINING = ("optimizer_weights", "optimizer")  # groups at the root
_OWN_FILTERS = (1, 2, 3, 32000)  # deflate, shuffle, checksums and LZF, which need no plugin
_ATTRIBUTES = (b"model_config", b"keras_version", b"backend", b"layer_names", b"weight_names")
_BLOCK, _MOST_BLOCKS = 1 << 15, 256  # HDF5 jumps between its tables, a few hundred bytes at a time
_LONGEST_PATH = 4096
_SECONDS_PER_MEMBER = 2  # of CPU; a sound group or dataset takes under a millisecond
_LEAST_BYTES_PER_SECOND = 10_000_000
_LARGEST_TEXT = 256 << 20
_OWN_MEMORY = 1 << 30  # beside a few copies of what is read
_DAMAGE = (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError, MemoryError)


def _send(*message: object) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")


def _exit_with(*message: object) -> NoReturn:
    _send(*message)
    sys.stdout.flush()
    raise SystemExit


def _allow_time_for(byte_count: int = 0) -> None:
    """Ends the process unless this is called again in time. No handler stops a loop in C."""
    seconds = _SECONDS_PER_MEMBER + byte_count / _LEAST_BYTES_PER_SECOND
    if sys.platform == "win32":  # which has only the clock
        faulthandler.dump_traceback_later(10 * seconds, exit=True)
    else:
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)


@lru_cache(_MOST_BLOCKS)
def _fetch(start: int, count: int) -> bytes:
    _send("read", start, count)
    sys.stdout.flush()
    return sys.stdin.buffer.read(count)


class _RemoteFile(io.RawIOBase):
    """The file, whose bytes come from the parent process."""

    def __init__(self, size: int) -> None:
        self._size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = (0, self._position, self._size)[whence] + offset
        return self._position

    def readinto(self, buffer: Any) -> int:
        """Reads to the end of a block at most."""
        if self._position >= self._size:
            return 0
        offset = self._position % _BLOCK
        start = self._position - offset
        block = _fetch(start, min(_BLOCK, self._size - start))
        count = min(len(buffer), len(block) - offset)
        buffer[:count] = memoryview(block)[offset : offset + count]
        self._position += count
        return count


def _members(file: Any) -> Iterator[tuple[str, Any]]:
    """Each group, whose path ends in a slash, and each dataset."""
    pending: list[tuple[str, Any, bytes]] = [("", file.id, b"/")]
    seen: set[int] = set()
    while pending:
        _allow_time_for()
        path, parent, name = pending.pop()
        member = h5o.open(parent, name)
        if isinstance(member, h5d.DatasetID):
            _check_storage(member, path)
            yield path, member
        elif isinstance(member, h5g.GroupID):
            if hash(member) in seen or len(path) > _LONGEST_PATH:  # the hash is of its address
                _exit_with("refused", path, "is a group in two places, or nested too deeply")
            seen.add(hash(member))
            folder = f"{path}/" if path else ""
            yield folder, member
            pending += [(inner, member, name) for inner, name in _links(member, folder)][::-1]


def _links(group: Any, folder: str) -> Iterator[tuple[str, bytes]]:
    """The path and the name of each member of a group. Only hard links are allowed."""
    links: list[tuple[bytes, int]] = []
    group.links.iterate(lambda name, link: links.append((name, link.type)), info=True)
    for name, kind in links:
        _allow_time_for()
        path = folder + name.decode(errors="replace")
        if path in _TRAINING:
            continue
        if b"/" in name:  # HDF5 would follow it as a path
            _exit_with("damaged", f"a name holds a slash: {path!r}")
        if kind == h5l.TYPE_SOFT:
            _exit_with("refused", path, "is a soft link, which may loop or lead out of the file")
        if kind != h5l.TYPE_HARD:
            _exit_with("refused", path, "is a link to another file")
        yield path, name


def _check_storage(dataset: Any, path: str) -> None:
    """Refuses a dataset that needs other files or plugins.

    Call it first: asking a virtual dataset for its shape may already open its sources.
    """
    storage = dataset.get_create_plist()
    if storage.get_layout() == h5d.VIRTUAL:
        _exit_with("refused", path, "is a virtual dataset, which may be made of other files")
    if storage.get_external_count():
        _exit_with("refused", path, "keeps its data in another file")
    for index in range(storage.get_nfilters()):
        if (code := storage.get_filter(index)[0]) not in _OWN_FILTERS:
            _exit_with("refused", path, f"needs the filter {code}, which may load a plugin")


def _place(dataset: Any) -> tuple[str, int | None]:
    """The element type, and where the little-endian elements lie if they are stored as they are."""
    dtype, is_plain = _element_type(dataset.get_type().encode())
    return dtype, dataset.get_offset() if is_plain and dataset.get_storage_size() else None


@cache
def _element_type(encoded: bytes) -> tuple[str, bool]:
    """A type's name, and whether its bytes are those of NumPy's little-endian type."""
    kind = h5t.decode(encoded)
    stored = kind.dtype
    if stored.str == "|V2":  # NumPy has no such type, so it is stored as opaque
        return "bfloat16", True
    if stored.kind not in "biufc" or stored.name in ("float128", "complex256"):
        return "string", False
    return stored.name, kind == h5t.py_create(stored.newbyteorder("<"), logical=True)


def _attribute_sizes(group: Any) -> dict[bytes, int]:
    sizes: dict[bytes, int] = {}
    h5a.iterate(group, lambda name, stated: sizes.update({name: stated.data_size}), info=True)
    return sizes


def _text(item: object) -> str:
    raw = item if isinstance(item, bytes) else str(item).encode(errors="surrogateescape")
    return raw.decode(errors="replace")


def _list(file: Any, size: int) -> None:
    """Sends the place of each tensor, and the attributes that Keras writes."""
    for path, member in _members(file):
        if isinstance(member, h5d.DatasetID):
            _send("tensor", path, member.shape or (), *_place(member))
            continue
        for key, byte_count in _attribute_sizes(member).items():
            if key.startswith(_ATTRIBUTES):
                _allow_time_for(min(size, _LARGEST_TEXT))
                # Most layers have no weights, and reading an attribute costs more than all else.
                stored = h5py.Group(member).attrs[key] if byte_count else None
                texts = getattr(stored, "flat", [stored]) if byte_count else ()
                _send("text", path + _text(key), [*map(_text, texts)])


def _unpack(file: Any) -> None:
    """Sends the bytes of the tensors that are compressed, chunked or big-endian, in order."""
    for _, member in _members(file):
        if isinstance(member, h5d.DatasetID):
            dtype, start = _place(member)
            if start is None and dtype != "string":
                dataset = h5py.Dataset(member)
                _allow_time_for(dataset.nbytes)
                array = dataset[...].astype(member.dtype.newbyteorder("<"), copy=False)
                _send("bytes", array.nbytes)
                sys.stdout.buffer.write(array.tobytes())


def main(job: str, size: int, most_bytes: int) -> None:
    if sys.platform != "win32":
        import resource

        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_DATA, (_OWN_MEMORY + 4 * most_bytes,) * 2)
    _allow_time_for()
    gc.disable()  # nothing here makes a cycle
    try:
        file = h5py.File(io.BufferedReader(_RemoteFile(size), _BLOCK), "r")
        if job == "list":
            _list(file, size)
        else:
            _unpack(file)
    except _DAMAGE as error:
        _exit_with("damaged", str(error.args[-1]) if error.args else "it states an impossible size")
    _exit_with("done")


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
