"""The interface through which a rule asks the engine to trace calls, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Protocol, TypeAlias

from tracer.dims import Dim
from tracer.facts.fact import Fact
from tracer.ir.graph import Graph, Value
from tracer.ir.types import Declared
from tracer.steps.record import Ref

Arm: TypeAlias = Callable[[], Sequence[Ref]]
# Takes the iteration number and the carried values. Gives the next carried values, and then any
# results that are stacked over the iterations.
LoopBody: TypeAlias = Callable[[Ref, list[Ref]], Sequence[Ref]]
LoopTest: TypeAlias = Callable[[list[Ref]], Ref]


class BodyTracer(Protocol):
    """The engine's side of control flow. A rule reaches it as `op.control`."""

    def ref(self, value: Value) -> Ref:
        """The Ref for a value of the current graph, at this call site."""

    def function(self, body: Graph | str) -> Graph:
        """Gives an inline body unchanged, or looks a function of the model up by name."""

    def call(self, body: Graph | str, arguments: Sequence[Ref]) -> list[Ref]:
        """Traces a body at this call site, and nests its ops under the current one."""

    def branch(self, condition: Ref, then: Arm, otherwise: Arm) -> list[Ref]:
        """Takes the arm that a known condition picks, or traces both and joins their results."""

    def switch(self, index: Ref, arms: Sequence[Arm]) -> list[Ref]:
        """As `branch`, by index. One that is out of range takes the last arm."""

    def loop(
        self,
        entry: Sequence[Ref],
        body: LoopBody,
        *,
        limit: Dim | None = None,
        test: LoopTest | None = None,
    ) -> list[Ref]:
        """Runs at most `limit` times, while `test` of the carried values holds.

        Gives the final carried values, then the other results stacked on a new first axis.
        `body` and `test` are called several times, so they must keep no state.
        """

    def declared(self, declared: Declared | None) -> Fact:
        """A stated type as a fact, with a fresh symbol for each dynamic dim."""
