"""Lets the protobuf library edit a file of any size without holding its weights.

Each large field of weights is swapped for a short token, and back again as the result is written.
A token is 32 ASCII characters, so it also parses as packed floats, doubles or integers.
"""

from __future__ import annotations

import mmap
import re
import secrets
from collections.abc import Callable, Container, Iterator
from typing import Any, NamedTuple, TypeAlias

from tracer.wire.paging import Pages, windows
from tracer.wire.protobuf_skim import DELIMITED, MAX_DEPTH, WireError, fields, varint_bytes

_SMALL_FIELD = 1024


class ByteRange(NamedTuple):
    data: bytes | mmap.mmap
    start: int
    end: int


_Parts: TypeAlias = list[bytes | ByteRange]


class Spliced:
    """A serialised message, of which the weights are still in their files."""

    def __init__(self, parts: _Parts) -> None:
        self._parts = parts
        self.size = _size(parts)

    def __iter__(self) -> Iterator[bytes]:
        for part in self._parts:
            yield from windows(*part) if isinstance(part, ByteRange) else (part,)


class Splicer:
    """Swaps weights for tokens and back. `weights` has the full names of the fields to swap.

    Each such field holds bytes or packed numbers.
    """

    def __init__(self, weights: Container[str]) -> None:
        self._weights = weights
        self._prefix = secrets.token_hex(12).encode()
        self._spans: list[ByteRange] = []

    def token(self, span: ByteRange) -> bytes:
        self._spans.append(span)
        return b"%b%08x" % (self._prefix, len(self._spans) - 1)

    def parse(self, kind: Any, data: bytes | mmap.mmap) -> Any:
        """The message of a class, with tokens. Raises WireError, or the library's DecodeError."""
        parts = self._rewritten(
            kind.DESCRIPTOR,
            ByteRange(data, 0, len(data)),
            lambda span: span.end - span.start > _SMALL_FIELD,
            lambda span: [self.token(span)],
        )
        return kind.FromString(b"".join(Spliced(parts)))

    def serialized(self, message: Any) -> Spliced:
        """The message's bytes, with the weights back in the place of the tokens."""
        data, tokens = message.SerializeToString(), re.compile(self._prefix + b"(.{8})")
        parts = self._rewritten(
            message.DESCRIPTOR,
            ByteRange(data, 0, len(data)),
            lambda span: tokens.search(*span) is not None,
            # The library joins the pieces of a packed field, so one may have several tokens.
            lambda span: [
                self._spans[int(piece, 16)] if place % 2 else piece
                for place, piece in enumerate(tokens.split(data[span.start : span.end]))
            ],
        )
        return Spliced(parts)

    def _rewritten(
        self,
        descriptor: Any,
        message: ByteRange,
        is_entered: Callable[[ByteRange], bool],
        swapped: Callable[[ByteRange], _Parts],
        depth: int = 0,
    ) -> _Parts:
        """A message's bytes, with `swapped` applied to each weight field that `is_entered`."""
        if depth > MAX_DEPTH:
            raise WireError(f"is nested more than {MAX_DEPTH} messages deep")
        data, parts, pages = (
            message.data,
            list[bytes | ByteRange](),
            Pages(message.data, message.start),
        )
        kept = previous = message.start  # the fields from `kept` to `previous` stay as they are
        for number, wire, start, end in fields(*message):
            field, span = descriptor.fields_by_number.get(number), ByteRange(data, start, end)
            may_hold = field and (field.message_type or field.full_name in self._weights)
            if may_hold and wire == DELIMITED and is_entered(span):
                if field.message_type:
                    new = self._rewritten(field.message_type, span, is_entered, swapped, depth + 1)
                else:
                    new = swapped(span)
                head = varint_bytes(number << 3 | DELIMITED) + varint_bytes(_size(new))
                parts += [data[kept:previous] + head, *new]
                kept = end
            pages.passed(previous := end)
        return [*parts, data[kept:previous]]


def _size(parts: _Parts) -> int:
    return sum([one.end - one.start if isinstance(one, ByteRange) else len(one) for one in parts])
