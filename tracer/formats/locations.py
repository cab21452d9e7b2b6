"""Origins from MLIR's locations, which a TFLite file's debug metadata holds too."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from tracer.formats.origins import authors_line
from tracer.ir.origin import Origin
from tracer.wire.mlir.locations import Key, Location

_MOST_NAMES = 16  # of the ops that were fused into one


class _MessageSummary(NamedTuple):
    names: tuple[str, ...] = ()
    first: str = ""  # of the author's lines in it
    last: str = ""
    is_node_def: bool = False  # it has TensorFlow's name for a node: "conv/Conv2D@function"


class Locations:
    """Reads each location once: the ops of one function share their callers."""

    def __init__(self, look_up: Callable[[Key], Location]) -> None:
        self._look_up = look_up
        self._read: dict[Key | Location, _MessageSummary] = {}

    def origin(self, key: Key) -> Origin:
        read = self._read
        pending: list[tuple[Key | Location, Location | None]] = [(key, None)]
        while pending:
            part, opened = pending.pop()
            if opened:
                read[part] = _joined(opened, [read[one] for one in opened.parts])
            elif part not in read:
                read[part] = _MessageSummary()  # for a location that contains itself
                location = part if isinstance(part, Location) else self._look_up(part)
                pending.append((part, location))
                pending += [(one, None) for one in location.parts]
        return Origin((), read[key].first, read[key].names)


def _joined(location: Location, parts: list[_MessageSummary]) -> _MessageSummary:
    if location.position:
        line = authors_line([location.position])
        return _MessageSummary((), line, line)
    placed = [part for part in parts if part.first] or [_MessageSummary()]
    first, last = placed[0].first, placed[-1].last
    if location.name and not location.name.endswith(":"):  # "Conv2D:" is an op's type
        name, at, _ = location.name.partition("@")
        return _MessageSummary(tuple(filter(None, name.split(";"))), first, last, bool(at))
    if location.is_fused:
        names = dict.fromkeys([name for part in parts for name in part.names])
        return _MessageSummary(tuple(names)[:_MOST_NAMES], first, last)
    if len(parts) == 2 and parts[0].is_node_def:
        # TensorFlow nests its stack inside out: the "callee" is the line that began the export.
        first = last = parts[1].last
    return _MessageSummary(next((part.names for part in parts if part.names), ()), first, last)
