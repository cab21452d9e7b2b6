"""Which ops a log shows, and with which columns."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from tracer.engine.naming import suggestions
from tracer.ir.graph import Node


class DisplayOptions(Struct, frozen=True):
    """What the user asked to be shown."""

    everything: bool = False  # constants too, and whole names
    types: Sequence[str] = ()  # patterns, any of which an op's type must match
    names: Sequence[str] = ()  # parts of a name, or patterns
    layout: bool = False
    cost: bool = False
    fold: bool = False  # one copy of each repeat, and no shape arithmetic

    @property
    def is_filtered(self) -> bool:
        return bool(self.types or self.names)

    def admits(self, node: Node) -> bool:
        """Whether a node passes --op and --name."""
        spellings = [text.lower() for text in (node.op, node.op.rpartition(".")[2])]
        if self.types and not _any_match(spellings, self.types, "{}"):
            return False
        return not self.names or any(_is_named(node, pattern) for pattern in self.names)

    def misses(self, nodes: Sequence[Node]) -> list[str]:
        """A sentence for each pattern that no node matches, with what may have been meant."""
        types, names = [node.op for node in nodes], [node.name for node in nodes]
        names += [node.origin.path for node in nodes if node.origin.path]
        filters = [
            ("--op", one, DisplayOptions(types=[one]), types, "op type") for one in self.types
        ]
        filters += [
            ("--name", one, DisplayOptions(names=[one]), names, "op name") for one in self.names
        ]
        return [
            f"{flag} {pattern!r} matches no op; {suggestions(pattern.strip('*'), known, kind)}"
            for flag, pattern, alone, known, kind in filters
            if not any(map(alone.admits, nodes))
        ]


def _is_named(node: Node, pattern: str) -> bool:
    """Whether a --name pattern matches a node's name, its module's class, or its source line."""
    origin = node.origin
    if any(pattern == module.kind for module in origin.modules if pattern):
        return True
    source = origin.source if ".py" in pattern else ""
    names = [node.name, node.label, origin.module, *origin.names, source]
    # "layers.2" does not mean layers.25, nor "net.py:3" line 31.
    frames = ("*{}", "*{}[!0-9]*") if re.search(r"[.:]\d+$", pattern) else ("*{}*",)
    texts = [name.lower() for name in names if name]
    return any(_any_match(texts, [pattern], frame) for frame in frames)


def _any_match(texts: Sequence[str], patterns: Sequence[str], frame: str) -> bool:
    # Only * and ? are wildcards: brackets are common in names.
    wild = [frame.format(pattern.lower().replace("[", "[[]")) for pattern in patterns]
    return any(fnmatchcase(text, pattern) for text in texts for pattern in wild)
