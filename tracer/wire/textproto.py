"""Reads protobuf's text format by a `ProtoSchema`, stepping over large inline weights."""

from __future__ import annotations

import mmap
import re
from collections import defaultdict
from functools import reduce
from itertools import chain
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from tracer.wire.paging import WINDOW, Pages, count, line_at
from tracer.wire.protobuf import Document
from tracer.wire.protobuf_schema import SKIMMED_FIELD, ProtoSchema
from tracer.wire.protobuf_skim import DELIMITED, TruncatedError, WireError, varint_bytes
from tracer.wire.textproto_strings import string_spans, unescaped, unescaped_length
from tracer.wire.transcode import Fields, SchemaField, check_depth

_SMALL_BULK = 1024  # bytes of text; shape constants are far smaller, and weights larger

_GAP = rb"(?:[\s,;]++|#[^\n]*+)*+"
_SPACE = re.compile(_GAP)
_KEY = re.compile(_GAP + rb"(?:(\w++|\[[\w./]++\])\s*+:?" + _GAP + rb"|([}>])|\Z)")
# Braces and all that is between them. It ignores strings and comments, so it may end too early or
# too late: it only makes a key for the messages that were seen before.
_BRACES = reduce(lambda inner, _: rb"\{(?:[^{}]++|%b)*+\}" % inner, range(6), rb"\{[^{}]*+\}")
# A whole field, as protobuf itself writes one: its name, and a string, a message or a word.
_USUAL_FIELD = re.compile(
    rb"""\s*+(\w++):?+ *+(?:"((?:[^"\\]++|\\.)*+)"(?=\s*+[^\s"'])|(%b|[\w.+-]++(?=\s)))""" % _BRACES
)
_MOST_REMEMBERED = 4096  # values of one field
_WORD = re.compile(rb"[\w.+-]++")
# Each number has something after it, so a run never stops in one that a window has cut.
_RUN = re.compile(rb"(\w++)\s*+:\s*+[\w.+-]++(?=.)(?:\s++\1\s*+:\s*+[\w.+-]++(?=.))*+", re.DOTALL)
_WIDTHS = {FieldDescriptor.TYPE_FLOAT: 4, FieldDescriptor.TYPE_DOUBLE: 8}
_SKIMMED_TAG = varint_bytes(SKIMMED_FIELD << 3 | DELIMITED)


class TextDocument(Document):
    """A file in text format. As in a binary one, large weights stay in the file until needed."""

    def __init__(self, schema: ProtoSchema, text: bytes | mmap.mmap) -> None:
        super().__init__(schema, text)
        self._text, self._fields = text, Fields(schema)

    def parse(self, name: str) -> Any:
        encoded, _ = _TextProtoParser(self._text, self._fields, _SMALL_BULK).message(name, 0, 0)
        return self.decode(name, encoded)

    def payload(self, message: Any, field: str) -> bytes | memoryview:
        found: bytes = getattr(self.whole(message), field)
        return found

    def integer_count(self, message: Any, field: str) -> int:
        return len(getattr(message, field)) + self.skimmed_lengths(message).get(field, 0)

    def whole(self, message: Any) -> Any:
        if len(message.skimmed) < 2:
            return message
        name, parser = (
            message.DESCRIPTOR.full_name,
            _TextProtoParser(self._text, self._fields, None),
        )
        return self.decode(name, parser.message(name, message.skimmed[0], 1)[0])


class _TextProtoParser:
    """Turns text into wire bytes, and skips weights of more than `bulk_limit` bytes.

    A message or a field that is None is not in the schema: only its syntax is checked.
    """

    def __init__(self, text: bytes | mmap.mmap, fields: Fields, bulk_limit: int | None) -> None:
        self._text, self._fields, self._bulk_limit = text, fields, bulk_limit
        self._pages = Pages(text)
        # The wire bytes of short values by their text, for each field. Most attributes recur.
        self._seen: defaultdict[SchemaField, dict[bytes, bytes]] = defaultdict(dict)

    def message(self, name: str | None, start: int, depth: int) -> tuple[bytes, int]:
        """The wire bytes of the message whose fields begin at `start`, and its end."""
        check_depth(depth)
        text, known = self._text, self._fields[name] if name else {}
        parts = []
        position, skimmed = start, False
        lengths: dict[int, int] = {}  # of the bulk, by field
        while True:
            usual = _USUAL_FIELD.match(text, position, position + _SMALL_BULK)
            field = known.get(usual[1].decode()) if usual else None
            if usual and field and (encoded := self._short_field(field, usual, depth)):
                parts.append(encoded)
                position = usual.end()
                continue
            key = _KEY.match(text, position)
            if key is None or (key[2] and not depth):
                raise self._unexpected(position, "a field's name")
            if not key[1]:
                break
            field = known.get(key[1].decode())
            if field and field.bulk and (large := self._past_large(field, key)):
                (position, length), skimmed = large, True
                if length:
                    lengths[field.number] = length
            else:
                encoded, position = self._values(field, key.end(), depth)
                parts.append(encoded)
        if depth and not key[2]:
            raise self._unexpected(position, "a closing brace")
        if skimmed:
            mark = b"".join(map(varint_bytes, (start, position, *chain(*lengths.items()))))
            parts.append(_SKIMMED_TAG + varint_bytes(len(mark)) + mark)
        self._pages.passed(position)
        return b"".join(parts), key.end()

    def _short_field(self, field: SchemaField, usual: re.Match[bytes], depth: int) -> bytes | None:
        """The wire bytes of a match of `_USUAL_FIELD`, or None if it needs the general parser."""
        quoted, other = usual.group(2, 3)
        if other is None:
            return _string(field, unescaped(quoted)) if field.is_string else None
        if field.bulk:  # it may be the first of a long run
            return None
        seen = self._seen[field]
        if (encoded := seen.get(other)) is None:
            encoded, end = self._value(field, usual.start(3), depth)
            if end != usual.end():
                return None
            if len(seen) == _MOST_REMEMBERED:
                seen.clear()
            seen[other] = encoded
        return encoded

    def _past_large(
        self, field: SchemaField, key: re.Match[bytes]
    ) -> tuple[int, int | None] | None:
        """Where a long string, list or run of one field ends, and its length in a binary file.

        An integer counts as one byte.
        """
        if self._bulk_limit is None:
            return None
        text, start = self._text, key.end()
        first = text[start : start + 1]
        if first == b'"':
            spans = string_spans(text, start, self._pages)
            end = spans[-1][1] + 1
        elif first == b"[" and _WORD.match(text, self._past_space(start + 1)):
            end = self._pages.find(text, b"]", start) + 1
        else:
            end = self._past_run(key)
        if end - start <= self._bulk_limit:
            return None
        if first == b'"':
            return end, unescaped_length(text, spans)
        if count(text, b"#", start, end):  # a comment may hold commas
            return end, None
        numbers = 1 + count(text, b"," if first == b"[" else b":", start, end)
        return end, numbers * _WIDTHS.get(field.type, 1)

    def _past_run(self, key: re.Match[bytes]) -> int:
        end, position = 0, key.start(1)
        while (run := _RUN.match(self._text, position, position + WINDOW)) and run[1] == key[1]:
            end = run.end()
            position = self._past_space(end)
            self._pages.passed(end)
        return end

    def _values(self, field: SchemaField | None, position: int, depth: int) -> tuple[bytes, int]:
        if self._text[position : position + 1] != b"[":
            return self._value(field, position, depth)
        parts = []
        position = self._past_space(position + 1)
        while self._text[position : position + 1] != b"]":
            encoded, position = self._value(field, position, depth)
            parts.append(encoded)
            position = self._past_space(position)
        return b"".join(parts), position + 1

    def _value(self, field: SchemaField | None, position: int, depth: int) -> tuple[bytes, int]:
        text = self._text
        first = text[position : position + 1]
        if first in (b"{", b"<") and (field is None or field.message):
            inner, end = self.message(field.message if field else None, position + 1, depth + 1)
            return field.delimited(inner) if field else b"", end
        try:
            if first in (b'"', b"'") and not (field and field.message):
                spans = string_spans(text, position, self._pages)
                end = spans[-1][1] + 1
                if field is None:
                    return b"", end
                return _string(field, b"".join(unescaped(text[a:b]) for a, b in spans)), end
            if word := _WORD.match(text, position):
                return field.scalar(word[0].decode()) if field else b"", word.end()
        except WireError:
            raise
        except ValueError:
            pass
        raise self._unexpected(position, f"a value for {field.name}" if field else "a value")

    def _past_space(self, position: int) -> int:
        space = _SPACE.match(self._text, position)
        return space.end() if space else position

    def _unexpected(self, position: int, wanted: str) -> WireError:
        position = self._past_space(position)
        found = self._text[position : position + 30].split(b"\n")[0].decode(errors="replace")
        if position >= len(self._text):
            return TruncatedError(f"is truncated: it ends where {wanted} should be")
        line = line_at(self._text, position)
        return WireError(f"is damaged at line {line:,}: expected {wanted}, found {found!r}")


def _string(field: SchemaField, value: bytes) -> bytes:
    if field.type == FieldDescriptor.TYPE_STRING and not value.isascii():
        value = value.decode(errors="backslashreplace").encode()
    return field.delimited(value)
