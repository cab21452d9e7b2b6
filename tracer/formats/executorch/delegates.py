"""All the bytes that decide what a delegate computes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from tracer.formats.executorch.schema import SLOT
from tracer.formats.executorch.storage import Storage
from tracer.ir.constant import Absent
from tracer.ir.unread import Part, Unread
from tracer.wire.flatbuffer import FlatBufferError, Table

_LOST = Absent("the part of the file that is cut off")
# XNNPACK's graph calls each weight by a string that ends in its SHA-256.
_WEIGHT_KEY = re.compile(rb"([0-9a-f]{64})\0")


def delegate_payload(delegate: Table, storage: Storage) -> Unread:
    return Unread(partial(_parts, delegate, storage))


def _parts(delegate: Table, storage: Storage) -> Iterator[Part]:
    """Only a backend knows which of the named data it loads, so all of that counts."""
    try:
        place = delegate.table(SLOT["BackendDelegate.processed"])
        program = storage.delegated(place) if place else memoryview(b"")
        yield _LOST if program is None else program
        for setting in delegate.tables(SLOT["BackendDelegate.compile_specs"]):
            yield from (setting.blob(SLOT[f"CompileSpec.{one}"]) for one in ("key", "value"))
        if program and not _weight_keys(program) <= storage.key_ends:
            yield Absent("weights from a .ptd file of the program's name")
        yield storage.named_data
    except FlatBufferError:
        yield _LOST


def _weight_keys(program: memoryview) -> set[bytes]:
    if bytes(program[4:8]) != b"XH00":
        return set()
    start, size = (int.from_bytes(program[at : at + 4], "little") for at in (10, 14))
    return {*_WEIGHT_KEY.findall(program[start : start + size])}
