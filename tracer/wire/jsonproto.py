"""Turns protobuf's JSON form into its wire form. Fields outside the schema are left out."""

from __future__ import annotations

import base64
import marshal
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from tracer.wire.protobuf_schema import ProtoSchema
from tracer.wire.protobuf_skim import WireError
from tracer.wire.transcode import Fields, SchemaField, check_depth


class JsonEncoder:
    """Takes camelCase or snake_case keys, enums as names or numbers, and bytes as base64 or lists.

    A map is a repeated message whose name ends in `Entry`.
    """

    def __init__(self, schema: ProtoSchema) -> None:
        self._fields = Fields(schema)
        self._entries: dict[tuple[str, str, bytes], bytes] = {}

    def encode(self, message: str, members: Any, depth: int = 0) -> bytes:
        """Raises WireError."""
        if not isinstance(members, dict):
            raise WireError(f"is damaged: a {message} must be an object, not {members!r:.40}")
        check_depth(depth)
        known = self._fields[message]
        parts = []
        for key, given in members.items():
            field = known.get(key)
            if field is None or given is None:
                continue
            if field.message is None:
                parts += _scalars(field, given)
            elif isinstance(given, dict) and field.message.endswith("Entry"):
                for name, value in given.items():
                    parts.append(field.delimited(self._entry(field.message, name, value, depth)))
            else:
                for item in given if isinstance(given, list) else [given]:
                    parts.append(field.delimited(self.encode(field.message, item, depth + 1)))
        return b"".join(parts)

    def _entry(self, message: str, name: str, value: Any, depth: int) -> bytes:
        key = message, name, marshal.dumps(value, 2)  # most attributes recur on many nodes
        if key not in self._entries:
            self._entries[key] = self.encode(message, {"key": name, "value": value}, depth + 1)
        return self._entries[key]


def _scalars(field: SchemaField, given: Any) -> list[bytes]:
    items = given if isinstance(given, list) else [given]
    try:
        if field.type == FieldDescriptor.TYPE_STRING:
            return [field.delimited(str(item).encode(errors="replace")) for item in items]
        if field.type != FieldDescriptor.TYPE_BYTES:
            return [field.scalar(item) for item in items]
        if items and isinstance(items[0], int):
            items = [items]
        return [field.delimited(_bytes(item)) for item in items]
    except (ValueError, TypeError):
        raise WireError(f"is damaged: {field.name} cannot be {given!r:.40}") from None


def _bytes(given: Any) -> bytes:
    if isinstance(given, list):
        return bytes(given)
    if not isinstance(given, str):
        raise TypeError(given)
    return base64.urlsafe_b64decode(given + "==")
