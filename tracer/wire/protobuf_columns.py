"""Reads many small messages of one type a field at a time, which is twice as fast as one by one.

Protobuf merges messages that are simply joined, and a repeated field then has the items of all.
So the messages are joined with a separator that adds an end mark to each field, and parsed once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from tracer.wire.protobuf import Document, WireError
from tracer.wire.protobuf_skim import DELIMITED

_BATCH = 512  # messages; each batch then reuses the memory of the one before
_MARK = "\0"


class Column(NamedTuple):
    """One field of some messages: the items of each message in turn, each followed by `end`."""

    items: list[Any]
    end: object
    count_of_messages: int

    def lasts(self) -> list[Any]:
        """Each message's value of a single string field. The last one counts, as in protobuf."""
        items, end, count = self
        if len(items) == count:
            return [""] * count
        if len(items) == 2 * count and items[1::2].count(end) == count:
            return items[::2]
        previous = [end, *items]
        return ["" if last == end else last for last, one in zip(previous, items) if one == end]


def columns(document: Document, name: str, raws: Sequence[bytes]) -> Iterator[dict[str, Column]]:
    """The columns of each batch of `raws`, by field. Raises WireError.

    The schema's message `name` has repeated fields of strings or bytes, with numbers below 16.
    """
    message = document.schema[name]
    fields = message.DESCRIPTOR.fields
    ends = {one.name: _MARK if one.type == one.TYPE_STRING else _MARK.encode() for one in fields}
    separator = b"".join(bytes([one.number << 3 | DELIMITED, 1, ord(_MARK)]) for one in fields)
    for start in range(0, len(raws), _BATCH):
        batch, found = raws[start : start + _BATCH], None
        with suppress(DecodeError):
            merged = message.FromString(separator.join([*batch, b""]))
            found = {
                field: Column(getattr(merged, field)[:], end, len(batch))
                for field, end in ends.items()
            }
        if found and all(one.items.count(one.end) == len(batch) for one in found.values()):
            yield found
        else:  # a message is damaged, has text that is no UTF-8, or holds the mark itself
            yield _one_by_one(document, name, batch)


def _one_by_one(document: Document, name: str, raws: Sequence[bytes]) -> dict[str, Column]:
    try:
        messages = [document.decode(name, raw) for raw in raws]
    except WireError:
        document.locate_damage()
        raise
    found = {}
    for field in document.schema[name].DESCRIPTOR.fields:
        items = [item for one in messages for item in (*getattr(one, field.name), None)]
        found[field.name] = Column(items, None, len(raws))
    return found
