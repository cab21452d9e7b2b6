"""Branches in a TensorFlow 1 graph: which outputs of which Switch nodes make each node run."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import TypeAlias

from msgspec import Struct

from tracer import dims
from tracer.dialects.dataflow import require
from tracer.dims import CauseKind, Dim
from tracer.engine.control.branches import (
    as_condition,
    as_warning,
    assume,
    dim_for_both,
    only_element,
    step_results,
)
from tracer.facts.fact import Fact
from tracer.facts.joining import joined
from tracer.ir.graph import Node, Value
from tracer.meanings.control import Choose
from tracer.meanings.elementwise import Copy
from tracer.meanings.shape_only import Stated
from tracer.steps.finding import Finding
from tracer.steps.record import Ref
from tracer.steps.scope import TraceScope


class GuardedChoice(Struct, frozen=True):
    """A Switch on `chooser` sends its data to this output."""

    chooser: Ref
    output: int
    condition: Dim | None  # under which the chooser picks this output, if that is followed


# Choices in the order in which they were made; None for what is dead.
BranchGuard: TypeAlias = tuple[GuardedChoice, ...] | None


class BranchGuards:
    """The choices that each node depends on, in one pass over one loop level.

    A node that depends on none runs whenever its level does.
    """

    def __init__(self, scope: TraceScope) -> None:
        self._scope = scope
        self._guards: dict[Value | Node | None, BranchGuard] = {}
        # The errors under each guard, with the warnings that were given in their place.
        self._failures: list[tuple[frozenset[GuardedChoice], Finding, Finding]] = []

    def of_node(self, node: Node) -> BranchGuard:
        if not self._guards:
            return ()
        picks: dict[Ref, GuardedChoice] = {}
        for source in (*node.inputs, *node.after):
            guard = self._guards.get(source, ())
            if guard is None or any(
                picks.setdefault(c.chooser, c).output != c.output for c in guard
            ):
                return None
        return tuple(picks.values())

    def of_merge(self, node: Node) -> BranchGuard:
        """The choices that all of a merge's operands share, leaving out those that never arrive."""
        live = [
            guard for value in node.inputs if (guard := self._guards.get(value, ())) is not None
        ]
        return tuple([c for c in live[0] if all(c in guard for guard in live)]) if live else None

    def mark(self, sources: Sequence[Value | Node | None], guard: BranchGuard) -> None:
        if guard != ():
            self._guards.update(dict.fromkeys(sources, guard))

    def fork(self, node: Node, chooser: Ref, guard: BranchGuard) -> None:
        if guard is None:
            return
        chooser = copied_from(chooser)
        for output, condition in enumerate(self._conditions(chooser, len(node.outputs))):
            if isinstance(condition, int):
                self.mark([node.outputs[output]], guard if condition else None)
            else:
                self.mark(
                    [node.outputs[output]], (*guard, GuardedChoice(chooser, output, condition))
                )

    def _conditions(self, chooser: Ref, count: int) -> Sequence[Dim | None]:
        if chooser.fact.dtype == "bool" and count == 2:
            holds = as_condition(self._scope, chooser)
            return [None, None] if holds is None else [dims.negation(holds), holds]
        place = only_element(self._scope, chooser)
        if place is None:
            return [None] * count
        picked = [dims.is_equal(place, output) for output in range(count - 1)]
        return [*picked, 1 - sum(picked)]  # an index that is out of range takes the last

    @contextmanager
    def under(self, guard: BranchGuard) -> Iterator[None]:
        """Traces nodes that run only after these choices.

        What is learned inside is forgotten afterwards. Errors become warnings, and are dropped if
        the nodes never run.
        """
        scope = self._scope
        with scope.attempt() as attempt:
            for choice in guard or ():
                assume(scope, choice.condition)
            yield
        if guard is None:
            return
        findings, attempt.findings = attempt.findings, []
        for finding in findings:
            warning = as_warning(finding)
            if warning is not finding:
                self._failures.append((frozenset(guard), finding, warning))
            if finding.code != "assertion":  # that is a requirement, which the merge keeps
                attempt.findings.append(warning)
        scope.accept(attempt, certain=False)

    def errors_of_all(self, node: Node) -> list[Finding]:
        """If every way to a merge fails, takes back their warnings and gives the errors."""
        arms = self._arms(node)
        if any(not self._failed(own, guard) for _, own, guard in arms):
            return []
        failed = [one for _, own, guard in arms for one in self._failed(own, guard)]
        self._failures = [one for one in self._failures if one not in failed]
        warnings = {warning for _, _, warning in failed}
        self._scope.findings[:] = [one for one in self._scope.findings if one not in warnings]
        return list(dict.fromkeys(error for _, error, _ in failed))

    def merged(self, node: Node, operands: Sequence[Ref | None]) -> list[Ref]:
        """A merge's two results: the value, and the index of the operand that arrived.

        Operands behind an error are left out, since a model that runs did not come that way.
        """
        scope, arms = self._scope, self._arms(node)
        sound = [
            (place, ref, _conjunction(own))
            for place, own, guard in arms
            if (ref := operands[place]) and not self._failed(own, guard)
        ] or [(place, ref, None) for place, ref in enumerate(operands) if ref]
        if len(sound) == 1:
            place, ref, condition = sound[0]
            if len(arms) > 1:
                require(scope, condition)
            return [ref, Ref(Fact("int32", (), (place,)))]
        refresh, cause = scope.knowledge.refresh, scope.cause(CauseKind.JOIN)
        fact = refresh(sound[-1][1].fact)
        for _, ref, condition in reversed(sound[:-1]):
            fact = joined(
                refresh(ref.fact), fact, partial(dim_for_both, scope, condition, {}), cause
            )
        facts, places = [fact, Fact("int32", ())], [place for place, _, _ in sound]
        choices = [own[0] for place, own, _ in arms if own and place in places]
        picks = [choice.output for choice in choices]
        if len({*picks}) < len(sound) or len({choice.chooser for choice in choices}) > 1:
            return step_results(scope, Stated("merge", facts), [ref for _, ref, _ in sound])
        results = [one for at, ref, _ in sound for one in (ref, Ref(Fact("int32", (), (at,))))]
        return step_results(
            scope, Choose(facts, picks, max(picks) + 1), [choices[0].chooser, *results]
        )

    def _arms(self, node: Node) -> list[tuple[int, list[GuardedChoice], tuple[GuardedChoice, ...]]]:
        """Each live operand's place, the choices that set it apart, and its whole guard."""
        common = self.of_merge(node) or ()
        guards = [self._guards.get(value, ()) for value in node.inputs]
        return [
            (place, [choice for choice in guard if choice not in common], guard)
            for place, guard in enumerate(guards)
            if guard is not None
        ]

    def _failed(
        self, own: Sequence[GuardedChoice], guard: Sequence[GuardedChoice]
    ) -> list[tuple[frozenset[GuardedChoice], Finding, Finding]]:
        return [
            one for one in self._failures if one[0].issubset(guard) and not one[0].isdisjoint(own)
        ]


def copied_from(ref: Ref) -> Ref:
    """What a tensor is a copy of."""
    while ref.step and type(ref.step.meaning) is Copy:
        ref = ref.step.operands[0]
    return ref


def _conjunction(choices: Sequence[GuardedChoice]) -> Dim | None:
    conditions = [choice.condition for choice in choices if choice.condition is not None]
    if not choices or len(conditions) < len(choices):
        return None
    return reduce(dims.conjunction, conditions)
