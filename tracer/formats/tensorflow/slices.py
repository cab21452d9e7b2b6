"""Tensors that a checkpoint stores in pieces, as it does partitioned and sharded variables."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import partial
from math import prod
from typing import Any, TypeAlias

from tracer.formats.faults import UNREADABLE
from tracer.ir.constant import Absent, Constant, Payload
from tracer.ir.dtypes import bit_width

# A block of a tensor: the indices along each axis.
Box: TypeAlias = Sequence[range]

_WHOLE = -1  # in the place of a length
_SPAN = re.compile(rb"-|(\d{1,18}),(\d{1,18})")


def asked_box(spec: bytes, shape: Sequence[int]) -> Box | None:
    """The block that a restoring op asks for. `4 3 0,2:-` is rows 0 and 1 of a 4 x 3 tensor."""
    if not spec:
        return [range(size) for size in shape]
    spans = [*map(_SPAN.fullmatch, spec.rpartition(b" ")[2].split(b":"))]
    if not all(spans):
        return None
    return _box([(int(one[1] or 0), int(one[2] or _WHOLE)) for one in spans if one], shape)


def stored_piece(key: bytes, stated: Any, shape: Sequence[int]) -> tuple[bytes, Box | None]:
    """The checkpoint key (in TensorFlow's OrderedCode) and the block of a TensorSliceProto."""
    spans = [(one.start, one.length if one.HasField("length") else _WHOLE) for one in stated.extent]
    name = re.sub(rb"[\x00\xff]", lambda byte: byte[0] + bytes([byte[0][0] ^ 0xFF]), key)
    rank = len(spans).to_bytes((len(spans).bit_length() + 7) // 8, "big")
    numbers = b"".join(_signed(number) for span in spans for number in span)
    return b"\0" + name + b"\0\1" + bytes([len(rank)]) + rank + numbers, _box(spans, shape)


def _signed(number: int) -> bytes:
    """A signed number in OrderedCode: big-endian, with one leading bit flipped for each byte."""
    count = max(number, ~number).bit_length() // 7 + 1
    return (number % (1 << 8 * count) ^ ((1 << count) - 1) << 7 * count).to_bytes(count, "big")


def _box(spans: Sequence[tuple[int, int]], shape: Sequence[int]) -> Box | None:
    box = [
        range(size) if length == _WHOLE else range(start, start + length)
        for (start, length), size in zip(spans, shape)
    ]
    fits = all(0 <= one.start <= one.stop <= size for one, size in zip(box, shape))
    return box if fits and len(spans) == len(shape) else None


def overlap(one: Box, other: Box) -> Box:
    return [range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other)]


def assembled_block(dtype: str, asked: Box, pieces: Iterable[tuple[Box, Constant]]) -> Constant:
    """The block `asked` as one constant, put together from the pieces that overlap it."""
    pieces, shape = list(pieces), tuple(map(len, asked))
    if len(pieces) == 1 and pieces[0][0] == asked:
        return pieces[0][1]
    for _, piece in pieces:
        if isinstance(piece.payload, Absent):
            return Constant(dtype, shape, piece.payload)
    return Constant(dtype, shape, partial(_assembled, dtype, asked, pieces))


def _assembled(dtype: str, asked: Box, pieces: Sequence[tuple[Box, Constant]]) -> Payload:
    import numpy as np

    shape, width = tuple(map(len, asked)), (bit_width(dtype) or 0) // 8
    covered = sum(prod(map(len, overlap(box, asked))) for box, _ in pieces)
    if covered != prod(shape) or not (width or dtype == "string"):
        return UNREADABLE
    kind = np.dtype(f"V{width}" if width else object)
    whole, is_set = np.empty(shape, kind), np.zeros(shape, bool)
    for box, piece in pieces:
        data, shared = piece.load(), overlap(box, asked)
        is_raw = isinstance(data, bytes | memoryview)
        if data is None or len(data) != piece.size * (width or 1) or is_raw != bool(width):
            return UNREADABLE
        items = np.frombuffer(data, kind) if isinstance(data, bytes | memoryview) else data
        place = _within(shared, asked)
        whole[place] = np.asarray(items, kind).reshape(piece.shape)[_within(shared, box)]
        is_set[place] = True
    if not is_set.all():
        return UNREADABLE
    return whole.tobytes() if width else list(whole.flat)


def _within(part: Box, box: Box) -> tuple[slice, ...]:
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(part, box))
