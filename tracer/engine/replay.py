"""Runs one node's rule again on other operands, without changing the trace."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.engine.record import Options, Trace
from tracer.engine.walk import Walker
from tracer.steps.finding import errors_in
from tracer.steps.record import Ref, Visit


class Replayer:
    def __init__(self, trace: Trace) -> None:
        self._walker = Walker(trace.model, Options(ignore_declared=True, rules=trace.options.rules))
        self.knowledge = self._walker.scope.knowledge = trace.knowledge.unlearned()

    def replay(self, visit: Visit, inputs: Sequence[Ref | None]) -> Visit | None:
        """The visit as it would be with these operands; None if they are an error."""
        scope = self._walker.scope
        again = scope.site = Visit(visit.node, None, inputs)
        with scope.attempt() as attempt:
            self._walker.lower(again)
        self.knowledge.forget()
        return None if errors_in(attempt.findings) else again
