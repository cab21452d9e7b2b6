"""Decodes a FlexBuffer, which is a FlatBuffer without a schema, to plain Python values."""

from __future__ import annotations

import struct
from typing import Any

from tracer.wire.flatbuffer import FlatBuffer, FlatBufferError

_NULL, _INT, _UINT, _FLOAT, _KEY, _STRING = range(6)
MAP, _VECTOR, _BLOB, _BOOL, _BOOL_VECTOR = 9, 10, 25, 26, 36
_INDIRECT = range(6, 9)  # an int, a uint or a float behind an offset
_TYPED_VECTORS = range(11, 16)  # of ints, uints, floats, keys, strings
_FIXED_VECTORS = range(16, 25)  # 2, 3 or 4 ints, uints or floats, with no length
_DEEPEST = 64  # the limit of the reference verifier


def decode(data: bytes | memoryview, raw_strings: bool = False) -> Any:
    """Maps become dicts and vectors lists. `raw_strings` gives strings as bytes."""
    reader = _FlexBufferReader(bytes(data), raw_strings)
    packed, width = reader.buffer.span(len(data) - 2, 2)
    return reader.value(len(data) - 2 - width, width, packed, 0)


class _FlexBufferReader:
    def __init__(self, data: bytes, raw_strings: bool) -> None:
        self.data = data
        self.buffer = FlatBuffer(data)
        self.raw_strings = raw_strings

    def number(self, at: int, width: int, kind: int = _UINT) -> Any:
        if width not in ((4, 8) if kind == _FLOAT else (1, 2, 4, 8)):
            raise FlatBufferError(f"it has a number that is {width} bytes wide")
        raw = self.buffer.span(at, width)
        if kind == _FLOAT:
            return struct.unpack("<f" if width == 4 else "<d", raw)[0]
        return int.from_bytes(raw, "little", signed=kind == _INT)

    def value(self, at: int, parent_width: int, packed: int, depth: int) -> Any:
        self.buffer.charge(8)
        kind, width = packed >> 2, 1 << (packed & 3)
        if kind == _NULL:
            return None
        if kind == _BOOL:
            return bool(self.number(at, parent_width))
        if kind <= _FLOAT:
            return self.number(at, parent_width, kind)
        start = at - self.number(at, parent_width)
        if kind in _INDIRECT:
            return self.number(start, width, kind - _INDIRECT.start + _INT)
        if kind == _KEY:
            return self.copied(start, self.data.find(0, start) - start).decode("utf-8", "replace")
        if kind in (_STRING, _BLOB):
            raw = self.copied(start, self.number(start - width, width))
            return raw if kind == _BLOB or self.raw_strings else raw.decode("utf-8", "replace")
        if depth > _DEEPEST:
            raise FlatBufferError("it is nested too deeply")
        items = self.vector(start, width, kind, depth + 1)
        if kind != MAP:
            return items
        keys_at = start - 3 * width
        keys_start = keys_at - self.number(keys_at, width)
        keys_width = self.number(keys_at + width, width)
        return dict(zip(self.vector(keys_start, keys_width, _VECTOR + _KEY, depth + 1), items))

    def copied(self, start: int, size: int) -> bytes:
        if size < 0:
            raise FlatBufferError("it has a key with no end")
        self.buffer.charge(size)
        return bytes(self.buffer.span(start, size))

    def vector(self, start: int, width: int, kind: int, depth: int) -> list[Any]:
        if kind in _FIXED_VECTORS:
            extra, member = divmod(kind - _FIXED_VECTORS.start, 3)
            return [self.number(start + i * width, width, member + _INT) for i in range(extra + 2)]
        count = self.number(start - width, width)
        self.buffer.check(start, count * width)
        if kind in (MAP, _VECTOR):
            types = bytes(self.buffer.span(start + count * width, count))
        elif kind in _TYPED_VECTORS:
            # A typed vector does not say how wide its strings' lengths are, so read up to the 0.
            types = bytes([min(kind - _VECTOR, _KEY) << 2]) * count
        elif kind == _BOOL_VECTOR:
            types = bytes([_BOOL << 2]) * count
        else:
            raise FlatBufferError(f"it has a value of the unknown type {kind}")
        return [self.value(start + i * width, width, t, depth) for i, t in enumerate(types)]
