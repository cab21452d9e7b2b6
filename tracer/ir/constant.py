"""Constant tensors, whose bytes are touched only when something asks for them."""

from __future__ import annotations

import mmap
import struct
import sys
from collections.abc import Callable, Sequence
from math import prod
from typing import TYPE_CHECKING, Any, TypeAlias

from msgspec import Struct

from tracer.ir.dtypes import STRUCT_CODES, bit_width

if TYPE_CHECKING:
    from numpy.typing import NDArray

# Little-endian row-major bytes (in which types of fewer than 8 bits are packed), or the elements
# themselves. A list or tuple that is too short repeats its last element.
Payload: TypeAlias = bytes | memoryview | list[Any] | tuple[Any, ...]

_MOST_REPEATS = 1 << 27  # of a last element: a few bytes can stand for terabytes
_MOST_HELD, _LEAST_RELEASED = 1 << 24, 1 << 18  # bytes; small constants share their pages


class Absent(Struct, frozen=True):
    """Stands for bytes that the model refers to and does not have."""

    where: str  # a file's name, or a phrase such as "the elided constants"


class Constant(Struct, eq=False):
    dtype: str
    shape: tuple[int, ...]
    payload: Payload | Callable[[], Payload] | Absent
    high_first: bool = False  # packed elements fill each byte from its high bits down
    coding: Coding | None = None
    file_bytes: int | None = None  # where the reader widens what the file stores
    blocks: Blocks | None = None  # how it stores them, where that is known

    @property
    def stored_as(self) -> str:
        return self.blocks.name if self.blocks else self.dtype

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def byte_count(self) -> int:
        return (self.size * (bit_width(self.dtype) or 0) + 7) // 8

    def load(self) -> Payload | None:
        payload = self.payload
        if isinstance(payload, Absent):
            return None
        return payload() if callable(payload) else payload

    def elements(self) -> tuple[Any, ...] | None:
        """The elements in row-major order; None if they are absent or cannot be decoded."""
        payload, size = self.load(), prod(self.shape)
        if payload is None:
            return None
        if isinstance(payload, (list, tuple)):
            return None if size - len(payload) > _MOST_REPEATS else _filled(payload, size)
        if (code := STRUCT_CODES.get(self.dtype)) and len(payload) == size * struct.calcsize(code):
            return struct.unpack(f"<{size}{code}", payload)
        array = self.read()
        return None if array is None else tuple(array.ravel().tolist())

    def read(self) -> NDArray[Any] | None:
        """The tensor as an array, widened where NumPy lacks its type; None as for `elements`."""
        from tracer.ir.arrays import from_bytes, from_elements

        payload = self.load()
        if payload is None:
            return None
        if isinstance(payload, list | tuple):
            if self.size - len(payload) > _MOST_REPEATS:
                return None
            return from_elements(payload, self.dtype, self.shape)
        if len(payload) != self.byte_count:
            return None
        return from_bytes(payload, self.dtype, self.shape, self.high_first)


def _filled(elements: Sequence[Any], size: int) -> tuple[Any, ...]:
    last = elements[-1] if elements else 0
    return (*elements[:size], *[last] * (size - len(elements)))


class Quantization(Struct, frozen=True):
    """real = scale * (stored - zero_point): per tensor, or per index along `axis`."""

    scale: Sequence[float]
    zero_point: Sequence[int]
    axis: int | None = None


class Coding(Struct, frozen=True):
    """The tensors that make real numbers of a constant's codes, where no op has them as operands.

    real = palette[code], or real = scale * (code - zero_point) + offset.
    """

    block: tuple[int, ...] = ()  # how many codes share a scale, along each axis
    scale: Constant | None = None
    zero_point: Constant | None = None
    offset: Constant | None = None
    palette: Constant | None = None

    def parts(self) -> list[Constant]:
        return [one for one in (self.scale, self.zero_point, self.offset, self.palette) if one]


class Blocks(Struct, frozen=True):
    """Runs of codes that lie in the file together with their scales, as GGUF's do."""

    name: str  # such as "Q4_K"
    length: int  # elements in a block
    bits: int  # of a code
    decode: Callable[[int, int], NDArray[Any] | None]  # whole blocks, from one element to another


def release_behind(data: bytes | memoryview, start: int, stop: int) -> None:
    """For a reader that goes on from `start` to `stop`: now and then, unloads a mapped file.

    Its pages can still be read, and no longer count as this process's memory.
    """
    mapping = data.obj if isinstance(data, memoryview) else None
    is_due = (start - 1) // _MOST_HELD != stop // _MOST_HELD and len(data) > _LEAST_RELEASED
    if is_due and isinstance(mapping, mmap.mmap) and sys.platform != "win32":
        mapping.madvise(mmap.MADV_DONTNEED)
