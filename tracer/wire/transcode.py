"""Writes fields in the protobuf wire format, so that text and JSON share the binary reader."""

from __future__ import annotations

import math
import struct
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from msgspec import Struct

from tracer.wire.protobuf_schema import ProtoSchema
from tracer.wire.protobuf_skim import DELIMITED, FIXED32, FIXED64, VARINT, WireError, varint_bytes

_MAX_DEPTH = 100
_STRINGS = (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES)
_BOOLEANS = {"true": 1, "True": 1, "t": 1, "false": 0, "False": 0, "f": 0}
_FLOAT32_MAX = 3.4028235677973366e38  # the least magnitude that rounds to infinity


class SchemaField(Struct, eq=False):
    """One field of a message, and how to encode its values."""

    name: str
    number: int
    tag: bytes
    type: int  # a FieldDescriptor.TYPE_ constant
    message: str | None
    enum: dict[str, int]
    bulk: bool
    is_string: bool  # text or bytes, and no message

    def delimited(self, value: bytes) -> bytes:
        if self.tag[0] & 7 != DELIMITED:
            raise ValueError(self.name)
        return self.tag + varint_bytes(len(value)) + value

    def scalar(self, value: Any) -> bytes:
        """Encodes a number, a bool or an enum, given as itself or as text. Raises ValueError."""
        if self.tag[0] & 7 == DELIMITED or not isinstance(value, str | int | float):
            raise ValueError(self.name)
        if self.type == FieldDescriptor.TYPE_DOUBLE:
            return self.tag + struct.pack("<d", _real(value))
        if self.type == FieldDescriptor.TYPE_FLOAT:
            real = _real(value)
            return self.tag + struct.pack(
                "<f", real if abs(real) < _FLOAT32_MAX else real * math.inf
            )
        if isinstance(value, str):
            if self.enum and value.isidentifier():
                value = self.enum.get(value, 0)  # a name from a newer schema
            else:
                value = _BOOLEANS[value] if value in _BOOLEANS else _integer(value)
        elif isinstance(value, float) and not value.is_integer():
            raise ValueError(self.name)
        if self.type == FieldDescriptor.TYPE_FIXED64:
            return self.tag + struct.pack("<Q", int(value) % 2**64)
        return self.tag + varint_bytes(int(value))


def check_depth(depth: int) -> None:
    if depth > _MAX_DEPTH:
        raise WireError(f"is nested more than {_MAX_DEPTH} messages deep")


def _real(value: str | float) -> float:
    if isinstance(value, str) and not value.lower().endswith("inf"):
        return float(value.rstrip("fF"))
    return float(str(value))


def _integer(text: str) -> int:
    digits = text.lstrip("-")
    return int(text, 8 if digits.startswith("0") and digits.isdecimal() else 0)


class Fields(dict[str, dict[str, SchemaField]]):
    """Each message's fields, by their names and their camelCase names."""

    def __init__(self, schema: ProtoSchema) -> None:
        self._schema = schema

    def __missing__(self, message: str) -> dict[str, SchemaField]:
        layout = self._schema.layouts[message]
        found = self[message] = {}
        for field in self._schema.pool.FindMessageTypeByName(message).fields:
            if field.number in layout.names:
                enum = field.enum_type.values if field.enum_type else ()
                found[field.name] = found[field.camelcase_name] = SchemaField(
                    field.name,
                    field.number,
                    varint_bytes(field.number << 3 | _WIRE_TYPES.get(field.type, VARINT)),
                    field.type,
                    layout.messages.get(field.number),
                    {value.name: value.number for value in enum},
                    field.number in layout.bulk,
                    field.type in _STRINGS and field.number not in layout.messages,
                )
        return found


_WIRE_TYPES = {
    FieldDescriptor.TYPE_DOUBLE: FIXED64,
    FieldDescriptor.TYPE_FIXED64: FIXED64,
    FieldDescriptor.TYPE_FLOAT: FIXED32,
    FieldDescriptor.TYPE_STRING: DELIMITED,
    FieldDescriptor.TYPE_BYTES: DELIMITED,
    FieldDescriptor.TYPE_MESSAGE: DELIMITED,
}
