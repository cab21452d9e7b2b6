"""Traces branches. A known condition picks one arm; otherwise all are traced and joined."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from tracer import dims
from tracer.dialects.control import Arm
from tracer.dims import CauseKind, Dim, Expr
from tracer.dims.logic import positive_factors
from tracer.facts.joining import VARIES, joined
from tracer.facts.scope import Broken
from tracer.meanings.control import Choose
from tracer.meanings.meaning import Meaning
from tracer.steps.applying import apply
from tracer.steps.finding import Finding, errors_in
from tracer.steps.record import Ref
from tracer.steps.scope import BranchFindings, TraceScope


def only_element(scope: TraceScope, ref: Ref) -> Dim | None:
    """The one integer or bool that a tensor holds; None if its contents are unknown."""
    contents = scope.knowledge.refresh(ref.fact).contents
    only = contents[0] if contents and len(contents) == 1 else None
    return only if isinstance(only, int | Expr) else None


def as_condition(scope: TraceScope, ref: Ref) -> Dim | None:
    """A one-element tensor as a condition: a dim that is 0 or 1. None if it is unknown."""
    value = only_element(scope, ref)
    if value is None or ref.fact.dtype == "bool":
        return value
    return dims.negation(dims.is_equal(value, 0))


def assume(scope: TraceScope, condition: Dim | None) -> None:
    """Learns that a condition holds. Call it inside `scope.attempt()`, which forgets it again."""
    for test in positive_factors(1 if condition is None else condition):
        scope.knowledge.learn_nonnegative(test.args[0] - 1)


def branch(scope: TraceScope, condition: Ref, then: Arm, otherwise: Arm) -> list[Ref]:
    holds = as_condition(scope, condition)
    if isinstance(holds, int):
        return list(then() if holds else otherwise())
    guards = [None, None] if holds is None else [holds, dims.negation(holds)]
    return _all_arms(scope, condition, [then, otherwise], guards, [1, 0], 2)


def switch(scope: TraceScope, index: Ref, arms: Sequence[Arm]) -> list[Ref]:
    place = only_element(scope, index)
    if isinstance(place, int):
        return list(arms[place if 0 <= place < len(arms) else -1]())
    guards = [None if place is None else dims.is_equal(place, i) for i in range(len(arms) - 1)]
    guards.append(None)
    picks = [pick for pick, guard in enumerate(guards) if guard != 0]
    possible = [arms[pick] for pick in picks]
    return _all_arms(scope, index, possible, [guards[pick] for pick in picks], picks, len(arms))


def _all_arms(
    scope: TraceScope,
    chooser: Ref,
    arms: Sequence[Arm],
    guards: Sequence[Dim | None],
    picks: Sequence[int],
    count: int,
) -> list[Ref]:
    """Traces each arm under its guard, and joins the results of those that have no error.

    `picks` has the value of `chooser` that selects each arm, out of `count` values.
    """
    attempts: list[BranchFindings] = []
    earlier = len(scope.visit.bodies)
    sound: list[tuple[Sequence[Ref], Dim | None]] = []
    for arm, guard in zip(arms, guards):
        with scope.attempt() as attempt:
            assume(scope, guard)
            try:
                results = arm()
            except Broken:
                results = ()
        attempts.append(attempt)
        if not errors_in(attempt.findings):
            sound.append((results, guard))
    picks = [pick for pick, attempt in zip(picks, attempts) if not errors_in(attempt.findings)]
    for body in scope.visit.bodies[earlier:]:
        body.runs = None
    for attempt in attempts:
        if sound:
            attempt.findings[:] = map(as_warning, attempt.findings)
        scope.accept(attempt, certain=False)
    if not sound:
        raise Broken(scope.cause(CauseKind.ERROR))
    # Wherever the model runs, it has taken a sound arm.
    refresh = scope.knowledge.refresh
    cause = scope.cause(CauseKind.UNTRACKED, "its branches give results of different rank")
    facts = [refresh(ref.fact) for ref in sound[-1][0]]
    for results, guard in reversed(sound[:-1]):
        cover = partial(dim_for_both, scope, guard, {})
        facts = [joined(refresh(r.fact), fact, cover, cause) for r, fact in zip(results, facts)]
    operands = [chooser, *[ref for results, _ in sound for ref in results]]
    return step_results(scope, Choose(facts, picks, count), operands)


def as_warning(finding: Finding) -> Finding:
    """An error in an arm that need not run is a warning."""
    if finding.severity != "error":
        return finding
    return replace(finding, severity="warning", in_branch=True)


def dim_for_both(
    scope: TraceScope,
    guard: Dim | None,
    made: dict[tuple[Dim, Dim], Dim],
    first: Dim,
    second: Dim,
    floor: float,
) -> Dim:
    """A dim that is `first` where `guard` holds and `second` elsewhere."""
    if first == second or VARIES in (first, second):
        return first if first == second else VARIES
    if guard is not None and all(one.cause.kind is CauseKind.INPUT for one in dims.symbols(guard)):
        return dims.select(guard, first, second)
    if (first, second) not in made:
        cause = (
            dims.unknown_cause(first) or dims.unknown_cause(second) or scope.cause(CauseKind.JOIN)
        )
        low = max(floor, min(dims.least(first), dims.least(second)))
        made[first, second] = scope.unknown(cause, low, dims.maximum(first, second))
    return made[first, second]


def step_results(scope: TraceScope, meaning: Meaning, operands: Sequence[Ref]) -> list[Ref]:
    """Makes a step, and gives its results."""
    return list(apply(scope, meaning, operands).results)
