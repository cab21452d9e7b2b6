"""Reads a delegate: a part of the program that was compiled for a backend.

XNNPACK's graph can be read. Of any other, the diff gets all the bytes that decide its results.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from tracer.formats.executorch.registers import Registers
from tracer.formats.executorch.schema import SLOT
from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.torch.calls import call_node
from tracer.ir.constant import Absent
from tracer.ir.graph import Node, Notice
from tracer.ir.unread import Part, Unread
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, checked_item

if TYPE_CHECKING:
    from tracer.formats.executorch.xnnpack import DelegateGraph

_CUT_OFF = Absent("the part of the file that is cut off")
# XNNPACK's graph calls each weight by a string that ends in its SHA-256.
_WEIGHT_KEY = re.compile(rb"([0-9a-f]{64})\0")
XNNPACK = "XnnpackBackend"


class DelegateBlob:
    """One delegate. `body` is its graph, if that can be read."""

    def __init__(self, table: FlatTable, storage: SegmentStorage, number: int) -> None:
        self.backend = table.text(SLOT["BackendDelegate.id"])
        self.payload = Unread(partial(_parts, table, storage))
        self.notices: list[Notice] = []
        self.body = self._read(table, storage, number) if self.backend == XNNPACK else None

    def _read(self, table: FlatTable, storage: SegmentStorage, number: int) -> DelegateGraph | None:
        """Reads an XNNPACK graph. That backend ignores its compile specs, so they are not read."""
        from tracer.formats.executorch import xnnpack

        subject = f"the graph of XNNPACK delegate {number}"
        try:
            place = table.table(SLOT["BackendDelegate.processed"])
            if (data := storage.delegated(place) if place else memoryview(b"")) is not None:
                return xnnpack.read(data, storage, f"d{number}")
            message = f"{subject} is missing: the file is cut short"
            notice = Notice("missing-weights", "warning", message)
        except FlatBufferError as error:
            advice = "export or fetch the program again"
            notice = Notice("invalid-graph", "error", f"{subject} is damaged: {error}", advice)
        except xnnpack.schema.NewerError as error:
            message = f"{subject} is shown as one op, since trace does not know {error}"
            notice = Notice("newer-version", "note", message)
        self.notices.append(notice)
        return None


def call_with_body(
    name: str, body: DelegateGraph, given: Sequence[int], registers: Registers
) -> Node:
    """The node that calls a delegate's graph, which sees axes in their order in memory."""
    read, written = (
        [checked_item(given, place, "delegate argument") for place in places]
        for places in (body.inputs, body.outputs)
    )
    arguments: dict[str, Any] = {"body": body.graph}
    arguments["inputs"] = [registers.value(index) for index in read]
    orders = [registers.entry(index).order for index in (*read, *written)]
    if any(orders):
        arguments["orders"] = orders
    results = [registers.write(index, is_inferred=True) for index in written]
    return call_node(name, XNNPACK, "executorch.delegate", arguments, results)


def _parts(delegate: FlatTable, storage: SegmentStorage) -> Iterator[Part]:
    """A delegate's bytes. Only its backend knows which named data it loads, so all is included."""
    try:
        place = delegate.table(SLOT["BackendDelegate.processed"])
        program = storage.delegated(place) if place else memoryview(b"")
        yield _CUT_OFF if program is None else program
        for setting in delegate.tables(SLOT["BackendDelegate.compile_specs"]):
            yield from (setting.blob(SLOT[f"CompileSpec.{one}"]) for one in ("key", "value"))
        if program and not _weight_keys(program) <= storage.key_ends:
            yield Absent("weights from a .ptd file of the program's name")
        yield storage.named_data
    except FlatBufferError:
        yield _CUT_OFF


def _weight_keys(program: memoryview) -> set[bytes]:
    if bytes(program[4:8]) != b"XH00":
        return set()
    start, size = (int.from_bytes(program[at : at + 4], "little") for at in (10, 14))
    return {*_WEIGHT_KEY.findall(program[start : start + size])}
