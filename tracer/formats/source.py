"""What a reader is given: the file's bytes, its neighbours, and the user's choices."""

from __future__ import annotations

import errno
import json
import mmap
import os
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from io import BufferedIOBase
from itertools import chain
from typing import IO, TypeAlias

from msgspec import Struct

from tracer.formats.limits import LARGEST_STREAM
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.graph import Notice
from tracer.ir.unread import Part, Unread

Bytes: TypeAlias = bytes | mmap.mmap

LFS_POINTER = b"version https://git-lfs.github.com/spec/"
GZIP_MAGIC = b"\x1f\x8b\x08"

_KEPT_IN_MEMORY = 1 << 20
_FEWEST_OPEN_FILES = 128  # half of what macOS allows by default
MISSING, _OUTSIDE = "is missing", "lies outside the model's folder"
_GZIPPED = "is gzipped and must be unpacked first"


class Choices(Struct, frozen=True):
    """What the user asked of the reader."""

    signature: str | None = None  # a SavedModel or TFLite signature, or an MLIR function
    module: int | None = None  # which of a log's modules, counting from 1
    is_copied: bool = False  # the model must outlast changes to its files
    takes_tensors: bool = False  # a file of tensors, which has no graph, will do

    def __post_init__(self) -> None:
        if self.signature == "":
            raise InputError("--signature needs a name")

    def refuse_untaken(self, taken: Collection[str], subject: str) -> None:
        """Refuses a choice that no reader used. `taken` joins the models' `choices_taken`."""
        if self.signature is not None and "signature" not in taken:
            raise InputError(f"--signature: there are no signatures to choose from in {subject}")
        if self.module is not None and "module" not in taken:
            raise InputError(f"--module: there are no MLIR modules to choose from in {subject}")


def other_signatures(traced: str, others: Sequence[str]) -> list[Notice]:
    """The note on the entry points that were not traced, if there are any."""
    message = f"this is {traced}; --signature chooses another: {', '.join(others)}"
    return [Notice("other-signatures", "note", message)] if others else []


class Source(Struct, frozen=True):
    """A model's bytes, and the means to open the files that it refers to."""

    data: Bytes
    path: str | None = None  # None for standard input
    # For a model in an archive: unpacks a member by its path from the model's folder.
    neighbours: Callable[[str], Bytes | None] | None = None
    copier: Callable[[str], Bytes] | None = None  # opens neighbours in the place of `mapped`

    @property
    def name(self) -> str:
        return self.path or "standard input"

    def text(self) -> str:
        """The bytes as text, whichever editor or shell saved them."""
        return decoded(self.data)

    def namesake(self, extension: str) -> str:
        """The name of the file beside the model that differs from it only in its extension."""
        name = os.path.basename(self.path or "model")
        if name.endswith((".xml.txt", ".param.txt")):  # as browsers save them
            name = name.removesuffix(".txt")
        return os.path.splitext(name)[0] + extension

    def unread(self, name: str) -> Unread:
        """A file beside the model that an op loads for itself, to be compared but not decoded."""

        def parts() -> list[Part]:
            data = self.beside(name)
            return [Absent(name) if isinstance(data, str) else memoryview(data)]

        return Unread(parts)

    def beside(self, name: str) -> Bytes | str:
        """Maps a file that the model refers to, or says why not: "is missing", for one."""
        if self.path is None:
            return MISSING
        parts = name.replace("\\", "/").split("/")
        if not parts[0] or ".." in parts or ":" in parts[0] or "\0" in name:
            return _OUTSIDE
        try:
            if self.neighbours:
                data = self.neighbours("/".join(parts))
            elif not os.path.isfile(path := os.path.join(os.path.dirname(self.path), *parts)):
                return _GZIPPED if os.path.isfile(f"{path}.gz") else MISSING
            elif belongs_to(self.path, path):
                data = (self.copier or mapped)(path)
            else:
                return "is a link that leads outside the model's folder"
        except InputError as error:
            return f"cannot be read ({error})"
        return MISSING if data is None else _download_fault(data[:4096]) or data


def _download_fault(head: bytes) -> str | None:
    """Why these bytes are not the weight file, if a failed download left something else."""
    if head.startswith(LFS_POINTER):
        return "is only a Git LFS pointer"
    if re.match(rb"(?i)\s*<(?:!doctype html|html[ >])", head):
        return "is an HTML page"
    if head.startswith(GZIP_MAGIC):
        import zlib

        with suppress(zlib.error):  # weights may start with these three bytes by chance
            if zlib.decompressobj(wbits=31).decompress(head):
                return _GZIPPED
    return None


def belongs_to(model: str, path: str) -> bool:
    """Whether a file, with links followed, is in the model's folder or where the model really is.

    A Hugging Face cache links each file in REPO/snapshots/REVISION/ to one in REPO/blobs/.
    """
    folder = os.path.realpath(os.path.dirname(model))
    homes = [folder, os.path.dirname(os.path.realpath(model))]
    repository, is_cached, _ = folder.rpartition(f"{os.sep}snapshots{os.sep}")
    if is_cached:
        homes.append(os.path.join(repository, "blobs"))
    return os.path.realpath(path).startswith(tuple(os.path.join(home, "") for home in homes))


def mapped(path: str) -> Bytes:
    """The file's bytes, paged in as they are used."""
    try:
        with open(path, "rb") as file:
            _allow_more_files(file.fileno())
            try:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            except (ValueError, OSError) as error:  # an empty file or a pipe
                if getattr(error, "errno", None) == errno.ENOMEM:
                    raise
                return spooled(chunks(file), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def _allow_more_files(in_use: int) -> None:
    """Each mapping keeps its file open, and a model may have a file for each of its weights."""
    if sys.platform != "win32" and in_use >= _FEWEST_OPEN_FILES:
        import resource

        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < allowed < 2 * in_use:
            wanted = 4 * in_use if most == resource.RLIM_INFINITY else min(4 * in_use, most)
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


def chunks(file: IO[bytes] | BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: file.read(1 << 20), b"")


def spooled(parts: Iterable[bytes], name: str, limit: int = LARGEST_STREAM) -> Bytes:
    """Joins the parts: in memory if they are small, and else in a mapped temporary file."""
    pending, first, size = iter(parts), [], 0
    for part in pending:
        first.append(part)
        size += len(part)
        if size > min(_KEPT_IN_MEMORY, limit):
            break
    else:
        return b"".join(first)

    from tempfile import gettempdir

    try:
        return _in_temporary_file(chain(first, pending), name, limit)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        advice = "set TMPDIR to another folder"
        raise InputError(f"no room for {name} in {gettempdir()}: {advice}") from error


def _in_temporary_file(parts: Iterable[bytes], name: str, limit: int) -> Bytes:
    from tempfile import TemporaryFile

    with TemporaryFile() as file:
        for part in parts:
            if file.tell() + len(part) > limit:
                raise InputError(
                    f"{name} gives more than the limit of {limit >> 20:,} MB: "
                    "unpack it first, or save it as a plain file"
                )
            file.write(part)
        file.flush()
        _allow_more_files(file.fileno())
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def decoded(data: Bytes) -> str:
    """Bytes as text. PowerShell's `>` and Notepad write UTF-16, and other editors add a BOM."""
    return str(data, json.detect_encoding(bytes(data[:4])), "replace")
