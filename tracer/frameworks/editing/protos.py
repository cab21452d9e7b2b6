"""Walks over protobuf messages of any schema."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any


def messages(root: Any) -> Iterator[Any]:
    """A message and all that it holds. Each may be changed before its own fields are entered."""
    pending = [root]
    for message in pending:
        yield message
        for field in message.DESCRIPTOR.fields:
            if not (kind := field.message_type):
                continue
            held = getattr(message, field.name)
            if hasattr(held, "DESCRIPTOR"):
                pending += [held] if message.HasField(field.name) else []
            elif not kind.GetOptions().map_entry:
                pending += held
            elif kind.fields_by_name["value"].message_type:
                pending += [held[key] for key in sorted(held)]


def keep_only(root: Any, fields: Mapping[str, str]) -> None:
    """Clears every field, at any depth, that is not listed under the name of its message."""
    root.DiscardUnknownFields()
    for message in messages(root):
        kept = fields.get(message.DESCRIPTOR.name, "").split()
        for field in message.DESCRIPTOR.fields:
            if field.name not in kept:
                message.ClearField(field.name)
