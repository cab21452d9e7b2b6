"""Finds a program's constants: in its buffers, in a segment after it, or in a .ptd file."""

from __future__ import annotations

import struct
from collections.abc import Hashable
from functools import cached_property

from tracer.formats.executorch.schema import SLOT
from tracer.formats.source import Source
from tracer.ir.constant import Absent, Constant
from tracer.ir.graph import Notice
from tracer.ir.unread import Part, Unread
from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError, FlatTable, checked_item

# Each file's second header, and where in the file it says at which byte the segments begin.
_SEGMENT_BASES = {b"eh00": 24, b"FH01": 32}


class SegmentStorage:
    """The bytes of one program's weights. A segment is a run of bytes after the FlatBuffer."""

    def __init__(self, source: Source, buffer: FlatBuffer, program: FlatTable) -> None:
        self._source = source
        self._buffers = program.tables(SLOT["Program.constant_buffer"])
        self._looks_outside = False
        self.files: list[str] = []
        self.missing_count = 0  # of the constants whose bytes are not there
        self.shared: dict[Hashable, Constant] = {}  # the weights that delegates have read
        self.charge = buffer.charge
        self._buffer, self._program = buffer, program
        self._constants = self._segment_with_offsets(
            program.table(SLOT["Program.constant_segment"])
        )

    def _segment_with_offsets(
        self, listing: FlatTable | None
    ) -> tuple[memoryview, tuple[int, ...]]:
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
        segment, offsets = self._segment_with_offsets(
            listings[number] if number < len(listings) else None
        )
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
        file = self._source.namesake(".ptd")
        self._looks_outside = True
        self.files = [file] if self._external else []
        return self._external.get(name) or memoryview(b"")

    def named(self, key: str) -> memoryview | None:
        """Named data, from the program or else from its .ptd file. None if it is not all there."""
        return self._own[key] if key in self._own else self.external(key) or None

    @cached_property
    def _own(self) -> dict[str, memoryview | None]:
        return _named(self._buffer, self._program, "Program")

    @cached_property
    def _external(self) -> dict[str, memoryview | None]:
        """The named data in the .ptd file. A program names none, so we take the one of its name."""
        data = self._source.beside(self._source.namesake(".ptd"))
        if isinstance(data, str) or data[4:8] != b"FT01":
            return {}
        try:
            root = (buffer := FlatBuffer(data)).root()
            return _named(buffer, root, "FlatTensor")
        except FlatBufferError:
            return {}

    def delegated(self, place: FlatTable) -> memoryview | None:
        """A delegate's compiled program; None if the file lacks some of it."""
        index = place.scalar(SLOT["BackendDelegateDataReference.index"], "I")
        if place.scalar(SLOT["BackendDelegateDataReference.location"], "b"):
            return checked_item(self._whole_segments, index, "segment")
        inline = self._program.tables(SLOT["Program.backend_delegate_data"])
        return checked_item(inline, index, "delegate").blob(SLOT["BackendDelegateInlineData.data"])

    @cached_property
    def _whole_segments(self) -> list[memoryview | None]:
        return _complete_segments(self._buffer, self._program.tables(SLOT["Program.segments"]))

    @cached_property
    def _by_name(self) -> dict[str, memoryview | None]:
        return {**self._external, **self._own}

    @cached_property
    def key_ends(self) -> set[bytes]:
        """The last 64 letters of each key of the named data, where a hash would be."""
        return {key.encode()[-64:] for key in self._by_name}

    @cached_property
    def named_data(self) -> Unread:
        """What delegates can load by name, from the program or from its .ptd file."""
        parts: list[Part] = []
        for key, data in sorted(self._by_name.items()):
            parts += key.encode(), Absent("weights that are cut off") if data is None else data
        return Unread(lambda: parts)

    def notices(self) -> list[Notice]:
        where = "the file is cut short"
        if self._looks_outside:
            where = "they belong in a .ptd file of the same name beside it"
        message = f"the values of {self.missing_count} of its constants are missing: {where}"
        return [Notice("missing-weights", "warning", message)] if self.missing_count else []


def _segments(buffer: FlatBuffer, tables: list[FlatTable]) -> list[memoryview]:
    place = _SEGMENT_BASES.get(bytes(buffer.data[8:12]))
    if place is None:
        return []
    (base,) = struct.unpack("<Q", buffer.span(place, 8))
    starts = [base + segment.scalar(SLOT["DataSegment.offset"], "Q") for segment in tables]
    sizes = [segment.scalar(SLOT["DataSegment.size"], "Q") for segment in tables]
    return [buffer.data[start : start + size] for start, size in zip(starts, sizes)]


def _complete_segments(buffer: FlatBuffer, tables: list[FlatTable]) -> list[memoryview | None]:
    """As `_segments`, with None for one that is cut short."""
    sizes = [segment.scalar(SLOT["DataSegment.size"], "Q") for segment in tables]
    return [
        one if len(one) == size else None for one, size in zip(_segments(buffer, tables), sizes)
    ]


def _named(buffer: FlatBuffer, root: FlatTable, kind: str) -> dict[str, memoryview | None]:
    segments = dict(enumerate(_complete_segments(buffer, root.tables(SLOT[f"{kind}.segments"]))))
    return {
        entry.text(SLOT["NamedData.key"]): segments.get(
            entry.scalar(SLOT["NamedData.segment_index"], "I")
        )
        for entry in root.tables(SLOT[f"{kind}.named_data"])
    }
