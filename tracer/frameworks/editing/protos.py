"""Walks over protobuf messages of any schema."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any


def messages(root: Any) -> Iterator[Any]:
    """A message and all that it holds. Each may be changed before its own fields are entered."""
    pending = [root]
    for message in pending:
        yield message
        for name, is_map in _message_fields(message.DESCRIPTOR):
            held = getattr(message, name)
            if hasattr(held, "DESCRIPTOR"):
                pending += [held] if message.HasField(name) else []
            elif held:
                pending += [held[key] for key in sorted(held)] if is_map else held


@cache
def _message_fields(descriptor: Any) -> list[tuple[str, bool]]:
    """The names of the fields that hold messages, and whether each is a map."""
    found = []
    for field in descriptor.fields:
        if kind := field.message_type:
            is_map = kind.GetOptions().map_entry
            if not is_map or kind.fields_by_name["value"].message_type:
                found.append((field.name, is_map))
    return found


def keep_only(root: Any, fields: Mapping[str, str]) -> None:
    """Clears every field, at any depth, that is not listed under the name of its message."""
    root.DiscardUnknownFields()

    @cache
    def dropped(descriptor: Any) -> list[str]:
        kept = fields.get(descriptor.name, "").split()
        return [field.name for field in descriptor.fields if field.name not in kept]

    for message in messages(root):
        for name in dropped(message.DESCRIPTOR):
            message.ClearField(name)
