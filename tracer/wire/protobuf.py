"""Reads a protobuf file by a `ProtoSchema`, leaving its weights where they are.

A large file is skimmed first, so the protobuf library sees only its structure: no weight is read
or copied until someone asks for it, and the library's limit of 2 GB does not apply.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from tracer.wire.paging import WINDOW, Pages
from tracer.wire.protobuf_schema import SKIMMED_FIELD, ProtoSchema
from tracer.wire.protobuf_skim import (
    DELIMITED,
    Buffer,
    Skim,
    TruncatedError,
    WireError,
    fields,
    readable_fields,
)

__all__ = ["Document", "ProtoSchema", "TruncatedError", "WireError"]

SKIM_ABOVE = 8 << 20  # the library copies a smaller file faster than Python can walk it
_SMALL_FIELD = 1024
_HIGH_BYTES = bytes(range(128, 256))
_DEEPEST_OP = 16  # messages around an op, not counting other ops


class Document:
    """One file. A message with bulk fields lacks them when its field `skimmed` is set."""

    def __init__(self, schema: ProtoSchema, data: Buffer, skim_above: int = SKIM_ABOVE) -> None:
        self.schema, self._data, self._skim_above = schema, data, skim_above
        self._root = ""  # the message that the whole file was parsed as

    @property
    def data(self) -> memoryview:
        return memoryview(self._data)

    def parse(self, name: str) -> Any:
        """The whole file as the message `name`. Raises WireError."""
        self._root = name
        try:
            if len(self._data) <= self._skim_above:
                return self.schema[name].FromString(self.data)
            return self.schema[name].FromString(self._skim(self._data, name, _SMALL_FIELD))
        except DecodeError:
            return self._parse_field_by_field(name, self._data)

    def decode(self, name: str, raw: bytes) -> Any:
        """The message in a `raw<name>` field. Raises WireError."""
        try:
            return self.schema[name].FromString(raw)
        except DecodeError:
            pass
        try:
            return self._parse_field_by_field(name, raw, keep_bulk=True)
        except WireError:
            raise WireError(f"is damaged: it holds a malformed {name}") from None

    def locate_damage(self) -> None:
        """Walks every field of the file, and raises a WireError that says where it breaks."""
        self._skim(self._data, self._root, 0)

    def payload(self, message: Any, field: str) -> bytes | memoryview:
        """A bulk field of bytes, not copied if it is still in the file. Empty if it is not set."""
        if len(message.skimmed) < 2:
            kept: bytes = getattr(message, field)
            return kept
        wanted = message.DESCRIPTOR.fields_by_name[field].number
        found: bytes | memoryview = b""
        for number, wire, start, end in fields(self._data, *self._span(message)):
            if number == wanted and wire == DELIMITED:
                found = memoryview(self._data)[start:end]
        return found

    def skimmed_lengths(self, message: Any) -> dict[str, int]:
        """How many bytes each bulk field takes that was left in the file."""
        names = self.schema.layouts[message.DESCRIPTOR.full_name].names
        pairs = zip(message.skimmed[2::2], message.skimmed[3::2])
        return {names.get(number, ""): length for number, length in pairs}

    def integer_count(self, message: Any, field: str) -> int:
        """How many integers a bulk field lists. Each ends in a byte below 128."""
        if len(message.skimmed) < 2:
            return len(getattr(message, field))
        wanted, total = message.DESCRIPTOR.fields_by_name[field].number, 0
        pages = Pages(self._data, self._span(message)[0])
        for number, _, start, end in fields(self._data, *self._span(message)):
            for first in range(start, end, WINDOW) if number == wanted else ():
                part = bytes(self._data[first : min(first + WINDOW, end)])
                total += len(part.translate(None, _HIGH_BYTES))
                pages.passed(first)
        return total

    def remains(self, name: str, wanted: str) -> tuple[int, Any]:
        """How many whole `wanted` messages a truncated `name` holds, and the last of them."""
        count, last, pages = 0, (0, 0), Pages(self._data)
        for last in self._spans(name, wanted, 0, len(self._data), 0):
            count += 1
            pages.passed(last[1])
        try:
            skim = Skim(self._data, self.schema.layouts, 0, SKIMMED_FIELD)
            return count, self.decode(wanted, skim.copy(wanted, *last))
        except WireError:
            return count, self.schema[wanted]()

    def _spans(
        self, name: str, wanted: str, start: int, end: int, depth: int
    ) -> Iterator[tuple[int, int]]:
        messages = self.schema.layouts[name].messages
        for number, wire, first, stop in readable_fields(self._data, start, end):
            inner = messages.get(number) if wire == DELIMITED else None
            if inner == wanted:
                if stop <= len(self._data):
                    yield first, stop
            elif inner and depth < _DEEPEST_OP:
                yield from self._spans(inner, wanted, first, stop, depth + 1)

    def whole(self, message: Any) -> Any:
        """The message with its bulk fields, which this copies. Raises WireError."""
        if len(message.skimmed) < 2:
            return message
        start, end = self._span(message)
        return self.decode(message.DESCRIPTOR.full_name, bytes(self._data[start:end]))

    def _span(self, message: Any) -> tuple[int, int]:
        start, end = message.skimmed[:2]
        return start, min(end, len(self._data))

    def _skim(self, data: Buffer, name: str, small: int, keep_bulk: bool = False) -> bytes:
        layouts = self.schema.layouts
        if keep_bulk:
            layouts = {key: layout.without_bulk() for key, layout in layouts.items()}
        return Skim(data, layouts, small, SKIMMED_FIELD).copy(name, 0, len(data))

    def _parse_field_by_field(self, name: str, data: Buffer, keep_bulk: bool = False) -> Any:
        """Walks every field, which finds where the damage is, or mends names that are no UTF-8."""
        try:
            return self.schema[name].FromString(self._skim(data, name, 0, keep_bulk))
        except DecodeError:
            raise WireError("is damaged, or nested too deeply for protobuf") from None
