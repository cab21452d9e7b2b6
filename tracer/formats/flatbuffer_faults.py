"""Says what is left of a FlatBuffer model that cannot be read."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from tracer.formats.faults import ReadableOps, bytes_missing, truncated
from tracer.formats.source import Bytes
from tracer.ir.errors import InputError
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, FlatTable

_LARGEST_FLATBUFFER = 1 << 31


def unreadable(
    subject: str,
    data: Bytes,
    error: FlatBufferError,
    to_ops: Sequence[int],
    vectors: Sequence[int],
    within: Sequence[int] = (),
) -> InputError:
    """The error for a damaged or truncated file, with the number of ops that can still be read.

    `to_ops` are the slots that lead from the root to the ops. `within` are the slots of any single
    tables before those, and `vectors` are the slots of the root's own vectors. Ops are counted but
    not named, since their types are at the end of the file.
    """
    if not 0 < error.needed < _LARGEST_FLATBUFFER:
        return InputError(f"{subject} is damaged: {error}")
    needed, count = error.needed, 0
    with suppress(FlatBufferError):
        root = FlatBuffer(data).root()
        needed = max([needed, *[root.target(slot) + 4 for slot in vectors]])
        for slot in within:
            root = root.table(slot) or root
        count = _readable_ops(root, to_ops)
    extent = bytes_missing(len(data), needed) + " (or an offset in it is damaged)"
    return truncated(subject, extent, ReadableOps(count))


def _readable_ops(table: FlatTable, to_ops: Sequence[int]) -> int:
    """In the first subgraph or method."""
    tables = table.readable_tables(to_ops[0])
    if len(to_ops) == 1:
        return sum(1 for _ in tables)
    first = next(tables, None)
    return _readable_ops(first, to_ops[1:]) if first else 0
