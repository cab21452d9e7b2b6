"""Says what is left of a truncated zip or gzip file.

A zip lists its members at its end, so here they are found by their own headers, from the start.
"""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tracer.formats import torch
from tracer.formats.detect import kinds
from tracer.formats.detect.identify import identify
from tracer.formats.detect.zipped import HEAD, MOST_PROBED, begins_model, is_hidden
from tracer.formats.faults import CutShortError, Remains, bytes_missing, ops_in_text, truncated
from tracer.formats.limits import unpacking_limit
from tracer.formats.source import Bytes, Choices, Source, spooled
from tracer.ir.errors import InputError
from tracer.wire.paging import WINDOW, Pages, windows

_HEADER = struct.Struct("<4s2xHH8xI4xHH")  # mark, flags, method, packed size, two more sizes
_DESCRIPTOR = struct.Struct("<8xI4x")  # after the data of a streamed member: its packed size
_ZIP64 = struct.Struct("<H10xQ")  # an extra field: its kind, and the packed size
_IS_STREAMED = 8


class _Member(NamedTuple):
    name: str
    method: int
    start: int
    end: int | None  # None where it is not stated; past the file's end if the member is cut


def refusal(kind: kinds.Kind, source: Source) -> InputError:
    """For CUT_GZIP, the source holds what could be unpacked."""
    data = source.data
    if kind is kinds.CUT_GZIP:
        extent = f"its gzip stream stops after {len(data):,} unpacked bytes"
        return truncated(source.name, extent, _ops_in(data))
    members = list(_members(data))
    return truncated(source.name, _extent(members, len(data)), _ops_among(members, data))


def _extent(members: list[_Member], size: int) -> str:
    if not members:
        return f"its {size:,} bytes stop before the zip archive's first member"
    name, _, _, end = members[-1]
    place = f"its member {len(members):,}, {name[:120]!r}"
    if end is None:
        return f"the zip archive stops in {place}, after {size:,} bytes"
    if end > size:
        return f"the zip archive stops in {place}; {bytes_missing(size, end)}"
    return f"the zip archive is whole up to {place}, but its list of members is cut or damaged"


def _members(data: Bytes) -> Iterator[_Member]:
    position, pages = 0, Pages(data)
    while position + _HEADER.size <= len(data):
        mark, flags, method, size, name_size, extra_size = _HEADER.unpack_from(data, position)
        if mark != b"PK\3\4":
            return
        pages.passed(position)
        extra = position + _HEADER.size + name_size
        name, start = data[extra - name_size : extra].decode(errors="replace"), extra + extra_size
        if flags & _IS_STREAMED:
            end = _streamed_end(data, start, pages)
        elif size == 0xFFFFFFFF:
            field, size = _ZIP64.unpack(data[extra : extra + _ZIP64.size].ljust(_ZIP64.size))
            end = start + size if field == 1 and start <= len(data) else None
        else:
            end = start + size
        yield _Member(name, method, start, end)
        if end is None:
            return
        position = end
        if flags & _IS_STREAMED:  # the descriptor's two sizes take 4 bytes each, or 8
            position += _DESCRIPTOR.size
            position += 0 if data[position : position + 2] == b"PK" else 8


def _streamed_end(data: Bytes, start: int, pages: Pages) -> int | None:
    """The mark of a descriptor may also occur in the data, but not with the right size after it."""
    end = pages.find(data, b"PK\7\x08", start)
    while 0 <= end <= len(data) - _DESCRIPTOR.size:
        if _DESCRIPTOR.unpack_from(data, end)[0] == (end - start) % (1 << 32):
            return end
        end = pages.find(data, b"PK\7\x08", end + 1)
    return None


def _ops_among(members: list[_Member], data: Bytes) -> Remains:
    """Those of the first member that is a model."""
    for member in islice((one for one in members if not is_hidden(one.name)), MOST_PROBED):
        is_program = torch.program_in(member.name) is not None
        if is_program or begins_model(member.name, next(_unpacked(member, data, HEAD), b"")):
            whole = spooled(
                _unpacked(member, data, WINDOW), member.name, unpacking_limit(len(data))
            )
            return ops_in_text(whole, torch.OP) if is_program else _ops_in(whole)
    return Remains(0)


def _unpacked(member: _Member, data: Bytes, step: int) -> Iterator[bytes]:
    """As much of a member as there is, in parts of at most `step` bytes."""
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    for packed in windows(data, member.start, min(member.end or len(data), len(data))):
        if member.method == zipfile.ZIP_STORED:
            yield from (packed[at : at + step] for at in range(0, len(packed), step))
            continue
        try:
            while part := inflater.decompress(packed, step):
                yield part
                packed = inflater.unconsumed_tail
        except zlib.error:
            return


def _ops_in(data: Bytes) -> Remains:
    """The ops of a model file, whole or not."""
    try:
        kind, source = identify(Source(data))
        nodes = kind.read(source, Choices()).graph.nodes
    except CutShortError as error:
        return error.remains
    except InputError:
        return Remains(0)
    return Remains(len(nodes), nodes[-1].op, nodes[-1].name) if nodes else Remains(0)
