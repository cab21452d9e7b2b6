"""Where a program's constants lie: in its buffers, in a segment after it, or in a .ptd file."""

from __future__ import annotations

import struct

from tracer.formats.executorch.schema import SLOT
from tracer.formats.source import Source
from tracer.ir.graph import Notice
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, Table

# Each file's second header, and where in the file it says at which byte the segments begin.
_SEGMENT_BASES = {b"eh00": 24, b"FH01": 32}


class Storage:
    def __init__(self, source: Source, buffer: FlatBuffer, program: Table) -> None:
        self._source = source
        self._buffers = program.tables(SLOT["Program.constant_buffer"])
        self._external: dict[str, memoryview] | None = None
        self.files: list[str] = []
        self.lacking = 0
        self._buffer, self._program = buffer, program
        self._constants = self._listed(program.table(SLOT["Program.constant_segment"]))

    def _listed(self, listing: Table | None) -> tuple[memoryview, tuple[int, ...]]:
        """A segment, and where in it each tensor starts."""
        if listing is None:
            return memoryview(b""), ()
        index = listing.scalar(SLOT["SubsegmentOffsets.segment_index"], "I")
        segments = _segments(self._buffer, self._program.tables(SLOT["Program.segments"]))
        segment = segments[index] if index < len(segments) else memoryview(b"")
        return segment, listing.numbers(SLOT["SubsegmentOffsets.offsets"], "Q")

    def mutable(self, number: int, index: int) -> memoryview:
        """As `stored`, for the first value of a mutable buffer."""
        listings = self._program.tables(SLOT["Program.mutable_data_segments"])
        segment, offsets = self._listed(listings[number] if number < len(listings) else None)
        return segment[offsets[index] :] if index < len(offsets) else memoryview(b"")

    def stored(self, index: int) -> memoryview:
        """The bytes from the start of a constant on; none if the file lacks them."""
        segment, offsets = self._constants
        if index < len(offsets):
            return segment[offsets[index] :]
        if index < len(self._buffers):
            return self._buffers[index].blob(SLOT["Buffer.storage"])
        return memoryview(b"")

    def external(self, name: str) -> memoryview:
        """A program does not name its .ptd files, so only one with its own stem is trusted."""
        if self._external is None:
            file = self._source.namesake(".ptd")
            data = self._source.beside(file)
            self._external = {}
            if not isinstance(data, str) and data[4:8] == b"FT01":
                self._external = _named(FlatBuffer(data))
                self.files.append(file)
        return self._external.get(name, memoryview(b""))

    def notices(self) -> list[Notice]:
        where = "the file is cut short"
        if self._external is not None:
            where = "they belong in a .ptd file of the same name beside it"
        message = f"the values of {self.lacking} of its constants are missing: {where}"
        return [Notice("missing-weights", "warning", message)] if self.lacking else []


def _segments(buffer: FlatBuffer, listed: list[Table]) -> list[memoryview]:
    place = _SEGMENT_BASES.get(bytes(buffer.data[8:12]))
    if place is None:
        return []
    (base,) = struct.unpack("<Q", buffer.span(place, 8))
    starts = [base + segment.scalar(SLOT["DataSegment.offset"], "Q") for segment in listed]
    sizes = [segment.scalar(SLOT["DataSegment.size"], "Q") for segment in listed]
    return [buffer.data[start : start + size] for start, size in zip(starts, sizes)]


def _named(buffer: FlatBuffer) -> dict[str, memoryview]:
    try:
        root = buffer.root()
        segments = _segments(buffer, root.tables(SLOT["FlatTensor.segments"]))
        places = {
            entry.text(SLOT["NamedData.key"]): entry.scalar(SLOT["NamedData.segment_index"], "I")
            for entry in root.tables(SLOT["FlatTensor.named_data"])
        }
    except FlatBufferError:
        return {}
    return {name: segments[index] for name, index in places.items() if index < len(segments)}
