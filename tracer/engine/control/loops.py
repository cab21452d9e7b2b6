"""Traces loops: repeats the body until the carried shapes stop changing, and counts the trips."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from math import inf

from tracer import dims
from tracer.dialects.control import LoopBody, LoopTest
from tracer.dims import CauseKind, Dim
from tracer.engine.control.branches import as_condition, as_warning, step_results
from tracer.engine.control.widening import LoopCarried
from tracer.facts.fact import Fact
from tracer.facts.scope import Broken, Unknowable
from tracer.meanings.control import LoopEnd, LoopStart
from tracer.meanings.slicing import OPEN
from tracer.steps.applying import literal
from tracer.steps.finding import Finding, errors_in
from tracer.steps.record import Ref
from tracer.steps.scope import TraceScope

_MOST_PASSES = 64  # a change can take a pass to reach each next carried value
_MOST_UNROLLED = 128  # iterations that are followed one by one, where no formula gives a size


class Loop:
    """One loop at one call site."""

    def __init__(
        self,
        scope: TraceScope,
        entry: Sequence[Ref],
        body: LoopBody,
        limit: Dim | None,
        test: LoopTest | None,
    ) -> None:
        self._scope, self._entry, self._body, self._test = scope, entry, body, test
        self._limit = None if limit is None else dims.maximum(limit, 0)
        self._site = scope.visit

    def results(self) -> list[Ref]:
        """The final carried values, and then the results that are stacked over the iterations."""
        scope, site = self._scope, self._site
        earlier = site.bodies
        carried = LoopCarried(scope, [scope.knowledge.refresh(ref.fact) for ref in self._entry])
        last = inf if self._limit is None else dims.maximum(self._limit - 1, 0)
        first: list[Finding] | None = None
        second: list[Fact] = []
        for _ in range(_MOST_PASSES):
            site.bodies = earlier
            try:
                with scope.attempt() as attempt:
                    number = scope.knowledge.new("i", scope.cause(CauseKind.JOIN), 0, last)
                    condition, made, steering = self._iteration(number, carried.facts)
                    facts = [scope.knowledge.refresh(ref.fact) for ref in made]
                    if first is None:
                        first, second = attempt.findings, facts[: len(self._entry)]
                    if carried.widen(facts):
                        break
            except Unknowable:
                scope.accept(attempt, certain=False)
                raise
        else:
            raise Unknowable(scope.cause(CauseKind.UNTRACKED, "its carried shapes never settle"))
        trips = self._trips(carried, condition)
        if trips == 0:  # as in a branch that is not taken, nothing in the body can fail
            attempt.findings[:] = [one for one in attempt.findings if one.severity != "error"]
        elif not errors_in(attempt.findings):
            # Widening hides what is wrong with the first iteration alone.
            errors = errors_in(first)
            attempt.findings += errors if dims.least(trips) > 0 else map(as_warning, errors)
            if not errors and isinstance(trips, int) and trips > 1:
                attempt.findings += self._later_errors(carried, second, trips)
        scope.accept(attempt, certain=dims.least(trips) > 0)
        for body in site.bodies[len(earlier) :]:
            body.runs = trips
        finals = self._finals(carried, facts, trips)
        stacks = [self._stack(carried, fact, trips) for fact in facts[len(finals) :]]
        results = [scope.knowledge.refresh(fact) for fact in (*finals, *stacks)]
        most = OPEN if self._limit is None else self._limit
        limit = literal(Fact("int64", (), (most,)))
        return step_results(scope, LoopEnd(results), [*made, *steering, limit])

    def _iteration(
        self, number: Dim, facts: Sequence[Fact]
    ) -> tuple[Dim | None, Sequence[Ref], tuple[Ref, Ref]]:
        """Whether it runs, the body's results, and the tensors of its number and its test."""
        scope, start = self._scope, LoopStart([Fact("int64", (), (number,)), *facts])
        counter, *refs = step_results(scope, start, self._entry)
        test = self._test(refs) if self._test else literal(Fact("bool", (), (1,)))
        condition = as_condition(scope, test)
        made = self._body(counter, refs)
        if len(made) < len(refs):
            scope.fail_invalid(f"its body takes {len(refs)} values and gives {len(made)}")
        return condition, made, (counter, test)

    def _later_errors(
        self, carried: LoopCarried, second: Sequence[Fact], trips: int
    ) -> list[Finding]:
        """The errors of the second or the last iteration, which symbols for all iterations hide."""
        site, shown = self._site, self._site.bodies
        for number, facts in ((1, second), (trips - 1, carried.finals(trips - 1))):
            with suppress(Unknowable), self._scope.attempt() as trial:
                self._iteration(number, facts)
            site.bodies = shown
            if errors := errors_in(trial.findings):
                return errors
        return []

    def _trips(self, carried: LoopCarried, condition: Dim | None) -> Dim:
        """How many iterations run: a formula where they can be counted, or else a new symbol."""
        limit, count = self._limit, None
        if condition is not None and condition in carried.nexts:
            # The flag is carried: it was set before the loop, and then by each iteration.
            flag = carried.nexts[condition]
            further = 0 if flag == 0 else carried.passes(flag)
            if further is not None:
                count = carried.starts[condition] * (further + 1)
            elif flag == 1 and limit is not None:
                count = carried.starts[condition] * limit
        elif condition is not None and not carried.varies(condition):
            count = 0 if condition == 0 else None if limit is None else condition * limit
        elif condition is not None:
            count = carried.passes(condition)
        if count is None:
            return self._scope.data_size("trips", inf if limit is None else limit)
        return count if limit is None else dims.minimum(count, limit)

    def _finals(self, carried: LoopCarried, after: Sequence[Fact], trips: Dim) -> list[Fact]:
        finals = carried.finals(trips)
        if dims.least(trips) > 0:
            finals = [
                final if any(map(carried.varies, fact.dims())) else fact
                for final, fact in zip(finals, after)
            ]
        is_open = any(carried.varies(dim) for fact in finals for dim in fact.shape or ())
        return (is_open and self._unrolled()) or finals

    def _unrolled(self) -> list[Fact] | None:
        """The final facts, by following each iteration, if the loop visibly ends soon."""
        scope, site = self._scope, self._site
        shown = site.bodies
        facts = [ref.fact for ref in self._entry]
        try:
            with scope.attempt() as attempt:
                for number in range(_MOST_UNROLLED + 1):
                    if self._limit == number:
                        return facts
                    site.bodies = ()
                    condition, made, _ = self._iteration(number, facts)
                    if condition == 0 and not isinstance(self._limit, dims.Expr):
                        return facts
                    has_failed = bool(errors_in(attempt.findings))
                    if condition != 1 or isinstance(self._limit, dims.Expr) or has_failed:
                        break
                    facts = [ref.fact for ref in made[: len(facts)]]
        except Broken:
            pass
        finally:
            site.bodies = shown
        return None

    def _stack(self, carried: LoopCarried, fact: Fact, trips: Dim) -> Fact:
        """The fact of a result that is stacked over the iterations."""
        if fact.shape is None:
            return Fact(fact.dtype, None, None, fact.cause)
        scope = self._scope
        shape = [
            scope.unknown(dims.unknown_cause(dim) or scope.cause(CauseKind.JOIN))
            if carried.varies(dim)
            else dim
            for dim in fact.shape
        ]
        return Fact(fact.dtype, (trips, *shape))
