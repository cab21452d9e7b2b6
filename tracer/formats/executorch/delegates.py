"""A delegate's graph where it can be read, and else all the bytes that decide what it computes."""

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
from tracer.wire.flatbuffer import FlatBufferError, FlatTable, listed

if TYPE_CHECKING:
    from tracer.formats.executorch.xnnpack import Delegated

_LOST = Absent("the part of the file that is cut off")
# XNNPACK's graph calls each weight by a string that ends in its SHA-256.
_WEIGHT_KEY = re.compile(rb"([0-9a-f]{64})\0")
XNNPACK = "XnnpackBackend"


class DelegateBlob:
    def __init__(self, table: FlatTable, storage: SegmentStorage, number: int) -> None:
        self.backend = table.text(SLOT["BackendDelegate.id"])
        self.payload = Unread(partial(_parts, table, storage))
        self.notices: list[Notice] = []
        self.inside = self._read(table, storage, number) if self.backend == XNNPACK else None

    def _read(self, table: FlatTable, storage: SegmentStorage, number: int) -> Delegated | None:
        """The backend heeds none of its compile specs."""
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


def nesting_call(name: str, inside: Delegated, given: Sequence[int], registers: Registers) -> Node:
    """The graph sees each tensor's axes in the order in which they lie in memory."""
    read, written = (
        [listed(given, place, "delegate argument") for place in places]
        for places in (inside.inputs, inside.outputs)
    )
    arguments: dict[str, Any] = {"body": inside.graph}
    arguments["inputs"] = [registers.value(index) for index in read]
    orders = [registers.entry(index).order for index in (*read, *written)]
    if any(orders):
        arguments["orders"] = orders
    results = [registers.write(index, is_inferred=True) for index in written]
    return call_node(name, XNNPACK, "executorch.delegate", arguments, results)


def _parts(delegate: FlatTable, storage: SegmentStorage) -> Iterator[Part]:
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
