"""Reads the index of a TensorFlow checkpoint, which is a table in LevelDB's format."""

from __future__ import annotations

from collections.abc import Iterator

from tracer.wire.protobuf_skim import Buffer, TruncatedError, WireError, varint

_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_FOOTER = 48
_MOST_UNFOLDING = 64  # of a block's keys; writers store every 16th key whole


def read_table(data: Buffer) -> dict[bytes, bytes]:
    """Every key with its value. Raises WireError."""
    if len(data) < _FOOTER or data[-len(_MAGIC) :] != _MAGIC:
        raise TruncatedError("is truncated, or is no checkpoint index")
    footer = bytes(data[-_FOOTER:])
    position = varint(footer, varint(footer, 0)[1])[1]  # past the unused metaindex
    table: dict[bytes, bytes] = {}
    unread = len(data)
    for _, handle in _entries(_block(data, footer[position:])):
        block = _block(data, handle)
        unread -= len(block)
        if unread < 0:
            raise WireError("is damaged: its blocks overlap")
        table.update(_entries(block))
    return table


def _block(data: Buffer, handle: bytes) -> bytes:
    offset, position = varint(handle, 0)
    end = offset + varint(handle, position)[0]
    if end >= len(data):
        raise WireError("is damaged: a block lies past its end")
    if data[end]:  # TensorFlow writes checkpoints with compression off
        raise WireError("is compressed")
    return bytes(data[offset:end])


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each key is stored as the length that it shares with the one before, and the rest."""
    restarts = int.from_bytes(block[-4:], "little")
    end = len(block) - 4 * (restarts + 1)
    position, key, allowance = 0, b"", _MOST_UNFOLDING * len(block)
    while position < end:
        shared, position = varint(block, position)
        fresh, position = varint(block, position)
        length, position = varint(block, position)
        key = key[:shared] + block[position : position + fresh]
        position += fresh + length
        if position > end:
            raise WireError("is damaged: an entry is longer than its block")
        allowance -= len(key)
        if allowance < 0:
            raise WireError("is damaged: its keys repeat the same bytes over and over")
        yield key, block[position - length : position]
