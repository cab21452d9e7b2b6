"""Origins from MLIR's locations, which a TFLite file's debug metadata holds too."""

from __future__ import annotations

from collections.abc import Callable

from msgspec import Struct

from tracer.formats.origins import authors_line
from tracer.ir.origin import Origin
from tracer.wire.mlir.locations import Key, Location

_MOST_NAMES = 16  # of the ops that were fused into one


class _LocationSummary(Struct):
    """What a location says, with all those inside it."""

    names: tuple[str, ...] = ()
    first: str = ""  # of the author's lines in it
    last: str = ""
    is_node_def: bool = False  # it has TensorFlow's name for a node: "conv/Conv2D@function"


_NOTHING = _LocationSummary()


class Locations:
    """Reads each location once: the ops of one function share their callers."""

    def __init__(self, look_up: Callable[[Key], Location]) -> None:
        self._look_up = look_up
        self._summaries: dict[Key | Location, _LocationSummary] = {}

    def origin(self, key: Key) -> Origin:
        summary = self._summaries.get(key) or self._summary(key)
        return Origin((), summary.first, summary.names)

    def _summary(self, key: Key) -> _LocationSummary:
        """Sums up the inner locations first. A stack does it, since they may nest without limit."""
        summaries, location = self._summaries, self._look_up(key)
        summaries[key] = _NOTHING  # for a location that contains itself
        stack: list[tuple[Key | Location, Location, list[_LocationSummary]]] = [(key, location, [])]
        while stack:
            outer, location, done = stack[-1]
            while len(done) < len(location.parts):
                part = location.parts[len(done)]
                if (summary := summaries.get(part)) is None:
                    summaries[part] = _NOTHING
                    stack.append(
                        (part, part if isinstance(part, Location) else self._look_up(part), [])
                    )
                    break
                done.append(summary)
            else:
                summaries[outer] = _joined(location, done)
                stack.pop()
        return summaries[key]


def _joined(location: Location, parts: list[_LocationSummary]) -> _LocationSummary:
    if location.position:
        line = authors_line([location.position])
        return _LocationSummary((), line, line)
    first = last = ""
    for part in parts:
        if part.first:
            first, last = first or part.first, part.last
    if location.name and not location.name.endswith(":"):  # "Conv2D:" is an op's type
        name, at, _ = location.name.partition("@")
        names = tuple(filter(None, name.split(";"))) if ";" in name or not name else (name,)
        return _LocationSummary(names, first, last, bool(at))
    if location.is_fused:
        names = tuple(dict.fromkeys([name for part in parts for name in part.names]))
        return _LocationSummary(names[:_MOST_NAMES], first, last)
    if len(parts) == 2 and parts[0].is_node_def:
        # TensorFlow nests its stack inside out: the "callee" is the line that began the export.
        first = last = parts[1].last
    return _LocationSummary(next((part.names for part in parts if part.names), ()), first, last)
