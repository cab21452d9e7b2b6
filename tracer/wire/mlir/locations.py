"""Parses a `loc(...)`: names, positions, call sites and fused locations, one inside another."""

from __future__ import annotations

import re
from typing import TypeAlias

from msgspec import Struct, field

from tracer.wire.mlir.scanner import STRING, unquoted

# A text with the line that makes it a file, an alias, what opens or closes a group, and the
# attribute of a fused location.
_PART = re.compile(
    rf"({STRING})(?::(\d+))?(\s*\()?|(#[\w$.]+)|([(\[])|([)\]])|<(?:{STRING}|[^<>\"])*+>"
)
_NAMED = re.compile(r'"([^"\\]*)"\((#[\w$.]+)\)')  # as nearly all are that ops refer to

Key: TypeAlias = str | int  # of a location that is kept apart: an alias, or an index


class Location(Struct, eq=False):
    name: str = ""
    position: tuple[str, object] | None = None  # a file and a line
    parts: list[Location | Key] = field(default_factory=list)  # a callee before its caller
    is_fused: bool = False


def parsed_location(text: str) -> Location:
    if named := _NAMED.fullmatch(text):
        return Location(named[1], None, [named[2]])
    opened = [Location()]
    for quoted, line, has_child, alias, opening, closing in _PART.findall(text):
        if closing and opened[1:]:
            opened.pop()
        elif alias:
            opened[-1].parts.append(alias)
        elif line:
            opened[-1].parts.append(Location(position=(unquoted(quoted), line)))
        elif quoted or opening:
            part = Location(quoted and unquoted(quoted), is_fused=opening == "[")
            opened[-1].parts.append(part)
            if has_child or opening:
                opened.append(part)
    # The parentheses of `loc(...)` add nothing.
    top = opened[0]
    while len(top.parts) == 1 and not top.name and isinstance(top.parts[0], Location):
        top = top.parts[0]
    return top
