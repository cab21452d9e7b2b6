"""Resolves value names, through enclosing graphs and ahead of nodes that come too late."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracer.ir.graph import Value


class DefinedValues:
    """The values that one graph has defined so far. The empty name is an operand left out."""

    def __init__(self, nodes: Sequence[Any], outer: DefinedValues | None) -> None:
        self.own: dict[str, Value | None] = {"": None}
        self.early: dict[str, Value] = {}  # read before the node that makes them
        self.unsorted = False
        self._nodes, self._outer = nodes, outer
        self._results: set[str] | None = None

    def find(self, name: str) -> Value | None:
        chain: list[DefinedValues] = []
        names: DefinedValues | None = self
        while names is not None:
            if name in names.own:
                return names.own[name]
            chain.append(names)
            names = names._outer
        # What no graph ever makes is dangling: a value without a source, for the engine to report.
        owner = next((names for names in chain if names._will_make(name)), chain[-1])
        owner.unsorted = True
        value = owner.own[name] = owner.early[name] = Value(name)
        return value

    def _will_make(self, name: str) -> bool:
        if self._results is None:
            self._results = {result for node in self._nodes for result in node.output}
        return name in self._results
