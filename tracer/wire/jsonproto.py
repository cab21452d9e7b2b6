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
        self._maps: dict[tuple[SchemaField, bytes], bytes] = {}

    def encode(self, message: str, members: Any, depth: int = 0) -> bytes:
        """The wire bytes of the message that a JSON object stands for. Raises WireError."""
        if not isinstance(members, dict):
            raise WireError(f"is damaged: a {message} must be an object, not {members!r:.40}")
        check_depth(depth)
        known = self._fields[message]
        parts = []
        for key, given in members.items():
            field = known.get(key)
            if field is None or given is None:
                continue
            if type(given) is str and field.type == FieldDescriptor.TYPE_STRING:
                parts.append(field.delimited(given.encode(errors="replace")))
            elif field.message is None:
                parts += _scalars(field, given)
            elif isinstance(given, dict) and field.message.endswith("Entry"):
                parts.append(self._map(field, field.message, given, depth))
            else:
                for item in given if isinstance(given, list) else [given]:
                    parts.append(field.delimited(self.encode(field.message, item, depth + 1)))
        return b"".join(parts)

    def _map(self, field: SchemaField, entry: str, members: dict[str, Any], depth: int) -> bytes:
        key = field, marshal.dumps(members, 2)  # most nodes have the attributes of an earlier one
        if key not in self._maps:
            entries = ({"key": name, "value": value} for name, value in members.items())
            encoded = (self.encode(entry, one, depth + 1) for one in entries)
            self._maps[key] = b"".join(map(field.delimited, encoded))
        return self._maps[key]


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
