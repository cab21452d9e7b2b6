"""Resolves value names, through enclosing graphs and ahead of nodes that come too late."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from tracer.ir.graph import Value


class DefinedValues:
    """The values that one graph has defined so far. The empty name is an operand left out."""

    def __init__(self, results: Callable[[], set[str]], outer: DefinedValues | None) -> None:
        self.own: dict[str, Value | None] = {"": None}
        self.early: dict[str, Value] = {}  # read before the node that makes them
        self.unsorted = False
        self._results, self._outer = cache(results), outer  # the names that its nodes will make

    def find(self, name: str) -> Value | None:
        chain: list[DefinedValues] = []
        names: DefinedValues | None = self
        while names is not None:
            if name in names.own:
                return names.own[name]
            chain.append(names)
            names = names._outer
        # What no graph ever makes is dangling: a value without a source, for the engine to report.
        owner = next((names for names in chain if name in names._results()), chain[-1])
        owner.unsorted = True
        value = owner.own[name] = owner.early[name] = Value(name)
        return value
