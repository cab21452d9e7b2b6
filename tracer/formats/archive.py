"""Zip and gzip archives, read in place and within a size limit."""

from __future__ import annotations

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any

from tracer.formats.limits import unpacking_limit
from tracer.formats.source import Bytes, chunks, spooled
from tracer.ir.errors import InputError
from tracer.wire.paging import Pages

# zipfile reports damage in all of these ways.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # the others cannot be unpacked in steps
_HEADER = struct.Struct("<26xHH")  # a local header; it ends in the sizes of two more fields


class Archive:
    """A zip archive in memory or in a mapped file. `is_appended` allows other data before it."""

    def __init__(self, data: Bytes, is_appended: bool = False) -> None:
        self._data = data
        try:
            self._zip = zipfile.ZipFile(MappedReader(data))
            # In a truncated file, zipfile may find the directory of an inner archive.
            start = min((member.header_offset for member in self._zip.infolist()), default=0)
            if start and not is_appended:
                raise zipfile.BadZipFile
        except (*_DAMAGE, OverflowError) as error:
            raise InputError(
                f"the zip archive is truncated or damaged: its {len(data):,} bytes do not end in a "
                "list of its members. Copy or download it again"
            ) from error
        self.names = self._zip.namelist()
        self._bytes_left = unpacking_limit(len(data))  # for all members together
        self._unpacked: dict[str, Bytes] = {}

    def read(self, name: str, limit: int) -> bytes:
        """A whole member. Raises InputError if it has more than `limit` bytes."""
        limit = min(limit, self._bytes_left)
        data = self.head(name, limit + 1)
        if len(data) > limit:
            raise InputError(f"{name} in the archive unpacks to more than {limit >> 20} MB")
        return data

    def head(self, name: str, count: int) -> bytes:
        with self._opened(name) as member:
            return member.read(count)

    def unpacked(self, name: str) -> Bytes:
        """A member of any size, which stays out of memory if it is large."""
        if name not in self._unpacked:
            with self._opened(name) as member:
                self._unpacked[name] = spooled(chunks(member), name, self._bytes_left)
            self._bytes_left -= len(self._unpacked[name])
        return self._unpacked[name]

    def view(self, name: str) -> memoryview:
        """A member's bytes, which stay in the file unless they are compressed."""
        member = self._zip.getinfo(name)
        header = self._data[member.header_offset : member.header_offset + _HEADER.size]
        if member.compress_type != zipfile.ZIP_STORED or len(header) < _HEADER.size:
            return memoryview(self.unpacked(name))
        start = member.header_offset + _HEADER.size + sum(_HEADER.unpack(header))
        return memoryview(self._data)[start : start + member.compress_size]

    @contextmanager
    def _opened(self, name: str) -> Iterator[IO[bytes]]:
        try:
            if self._zip.getinfo(name).compress_type not in _METHODS:
                raise ValueError("it is not packed with deflate; unpack the archive first")
            with self._zip.open(name) as member:
                yield member
        except InputError:
            raise
        except (*_DAMAGE, OverflowError) as error:
            raise InputError(f"cannot unpack {name} from the archive: {error}") from error


def gunzipped(data: Bytes, name: str) -> tuple[Bytes, bool]:
    """A gzip file's contents, and whether they are complete. A truncated file gives a part."""
    import gzip

    is_whole = True

    def parts() -> Iterator[bytes]:
        nonlocal is_whole
        with gzip.open(io.BufferedReader(MappedReader(data))) as file:
            try:
                yield from iter(partial(file.read1, 1 << 20), b"")
            except EOFError:
                is_whole = False

    try:
        unpacked = spooled(parts(), name, unpacking_limit(len(data)))
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file: {error}") from error
    return unpacked, is_whole


class MappedReader(io.RawIOBase):
    """A file over mapped bytes. BytesIO would copy them all."""

    def __init__(self, data: Bytes) -> None:
        self._data = data
        self._position = 0
        self._pages = Pages(data)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = (0, self._position, len(self._data))[whence] + offset
        if position < 0:
            raise OSError("seek before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        chunk = self._data[self._position : self._position + len(buffer)]
        buffer[: len(chunk)] = chunk
        self._position += len(chunk)
        self._pages.passed(min(self._position, len(self._data)))
        return len(chunk)
