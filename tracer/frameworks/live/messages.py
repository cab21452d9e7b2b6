"""Serialises a protobuf message of any size. The library stops at 2 GB; the readers do not."""

from __future__ import annotations

from typing import Any

from google.protobuf.message import EncodeError

from tracer.wire.protobuf_skim import varint_bytes

_LENGTH_DELIMITED = 2


def serialized(message: Any) -> bytes:
    return b"".join(_pieces(message))


def _pieces(message: Any) -> list[bytes]:
    try:
        return [message.SerializeToString()]
    except (EncodeError, ValueError):  # which of the two depends on the library's version
        return in_pieces(message)


def in_pieces(message: Any) -> list[bytes]:
    """The same bytes, with each field serialised apart."""
    pieces = []
    for field, value in message.ListFields():
        inner = field.message_type
        if isinstance(value, bytes):
            parts = [[value]]
        elif inner is not None and not inner.GetOptions().map_entry:
            parts = [_pieces(one) for one in ([value] if hasattr(value, "ListFields") else value)]
        else:
            pieces.append(type(message)(**{field.name: value}).SerializeToString())
            continue
        for part in parts:
            key = varint_bytes(field.number << 3 | _LENGTH_DELIMITED)
            pieces += [key + varint_bytes(sum(map(len, part))), *part]
    return pieces
