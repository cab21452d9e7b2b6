"""Tries a fix by tracing the model again with it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import TypeAlias

from msgspec.structs import replace

from tracer.analyses.diagnose.edits import NewInput, StepEdit
from tracer.analyses.diagnose.record import Fix
from tracer.analyses.diagnose.repeats import without_repeats
from tracer.analyses.diagnose.reshapes import similar_target_edit
from tracer.dialects.lowering import Rewrite
from tracer.dims import spell
from tracer.engine.claims import claims, contradicts
from tracer.engine.naming import value_name
from tracer.engine.record import Options, Trace
from tracer.engine.resuming import ResumableWalker
from tracer.engine.walk import walked
from tracer.facts.fact import Fact
from tracer.facts.scope import Relation, Unknowable
from tracer.ir.graph import Model, Node
from tracer.meanings.meaning import Meaning
from tracer.meanings.reshaping import Reshape
from tracer.steps.finding import Finding
from tracer.steps.record import Ref, Step, TracedBody, Visit
from tracer.steps.scope import TraceScope

_BUDGET = 300_000  # ops, over all the trials for one model: a few seconds
_FEWEST_TRIALS = 8
_MOST_PASSING = 4
# Warnings for a wrong size that the runtime tolerates. A fix must not bring about one of these.
_TOLERATED = ("dropped-elements", "empty-result", "out-of-range")
_Failure: TypeAlias = tuple[Node, str]  # an op, and the severity of its finding


def fits(meaning: Meaning, step: Step, changed: Mapping[int, Fact] | None = None) -> bool:
    """Whether the step alone has no error after a change. This is far cheaper than a trace."""
    scope = TraceScope()
    facts = [(changed or {}).get(place, ref.fact) for place, ref in enumerate(step.operands)]
    try:
        meaning.infer(scope, *facts)
    except Unknowable:
        return False
    # A free size can be made to fit anything, which proves nothing.
    pins_a_size = any(
        one.relation is Relation.EQUAL and int in (type(one.left), type(one.right))
        for one in scope.requirements.values()
    )
    return not scope.findings and not pins_a_size


def most_trials(trace: Trace) -> int:
    return max(_FEWEST_TRIALS, _BUDGET // sum(1 for _ in trace.visits()))


class FixTrials:
    """Tries the fixes for one trace, within a budget of further traces."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._left = most_trials(trace)
        self._failing = _failures(trace.findings)
        self._walker: _TrialWalker | None = None

    def best(self, fixes: Iterable[Fix], error: Finding) -> Fix | None:
        """The first fix that passes and agrees with the file's shapes; else the first to pass."""
        passed: list[Fix] = []
        for fix in fixes:
            if self._left <= 0 or len(passed) == _MOST_PASSING:
                break
            self._left -= 1
            allowed = self._failing - {(error.visit.node, "error")}
            try:
                trial = self._traced(fix, allowed)
            except _FixFailed:
                continue
            if _failures(trial.findings) <= allowed:
                fix.errors_left = len(without_repeats(trial.errors))
                passed.append(fix)
                # A file that holds a wrong target may have stored the shapes that follow from it.
                if fix.cause.startswith(("target", "input")) or not _contradicts_file(trial):
                    return fix
        return passed[0] if passed else None

    def _traced(self, fix: Fix, allowed: set[_Failure]) -> Trace:
        """The trace with a fix. Like changes to other Reshapes are added to `fix.edits`."""
        trace, first = self._trace, fix.edits[0]
        if isinstance(first, NewInput):
            options = replace(trace.options, inputs=_with_input(trace, first), dims={})
            return _TrialWalker(trace.model, options, 0).traced({}, allowed)
        rewrites: dict[Node, Rewrite] = {}
        further: dict[Node, StepEdit] = {}
        if fix.cause == "target":
            nodes = [step.site.node for step in trace.steps() if isinstance(step.meaning, Reshape)]
            rewrites |= dict.fromkeys(nodes, partial(_similarly_edited, further))
        edits = [edit for edit in fix.edits if isinstance(edit, StepEdit)]
        edited = {edit.site.node for edit in edits}
        for node in edited:
            rewrites[node] = partial(_edited, [one for one in edits if one.site.node is node])
        start = self._first_affected(edited)
        if self._walker is None or self._walker.start > start:
            self._walker = _TrialWalker(trace.model, trace.options, start)
        trial = self._walker.traced(rewrites, allowed)
        fix.edits = [*fix.edits, *further.values()]
        return trial

    def _first_affected(self, edited: set[Node]) -> int:
        """The place in the main graph of the first op that is edited or fails, or holds one."""
        nodes = edited | {node for node, _ in self._failing}
        first = next((visit for visit in self._trace.visits() if visit.node in nodes), None)
        if first is None or self._trace.model.graph.is_gated:
            return 0
        return self._trace.main.visits.index(first.top)


class _FixFailed(Exception):
    """The fix leaves its error, or makes another."""


class _TrialWalker(ResumableWalker):
    """Traces the ops ahead of `start` once, and the rest again for each fix.

    It stops at the first op that shows a fix to be wrong, as most are.
    """

    def __init__(self, model: Model, options: Options, start: int) -> None:
        super().__init__(model, options)
        self.start = start
        self._allowed: set[_Failure] = set()
        self._ahead = self.walk(model.graph.nodes[:start], None)
        self._point = self.point()

    def traced(self, rewrites: Mapping[Node, Rewrite], allowed: set[_Failure]) -> Trace:
        """The trace with some steps rewritten. It is valid only until the next call."""
        self.go_back(self._point)
        self.set_rewrites(rewrites)
        self._allowed = allowed
        return walked(self)

    def main(self) -> TracedBody:
        graph = self.model.graph
        self.scope.site = None
        rest = self._walk_graph(graph, None, self.start)
        self.scope.site = None
        outputs = [self.ref(value) for value in graph.outputs]
        return TracedBody(graph, self.inputs, self._ahead + rest, outputs)

    def lower(self, visit: Visit) -> None:
        reported = len(self.scope.findings)
        super().lower(visit)
        # An error in a body or a loop frame may still become a warning, if that need not run.
        is_final = visit.parent is None and not self.model.graph.is_gated
        if is_final and not _failures(self.scope.findings[reported:]) <= self._allowed:
            raise _FixFailed


def _failures(findings: Iterable[Finding]) -> set[_Failure]:
    """The ops that fail, or that run only because a runtime lets a wrong size pass."""
    return {
        (one.site.node, one.severity)
        for one in findings
        if one.site and (one.severity == "error" or one.code in _TOLERATED)
    }


def _contradicts_file(trace: Trace) -> bool:
    return any(contradicts(shape, claim) for _, _, shape, claim in claims(trace))


def _with_input(trace: Trace, edit: NewInput) -> dict[str | None, Sequence[int | str | None]]:
    shapes = {ref: ref.fact.shape for ref in trace.main.inputs if not ref.constant}
    return {
        value_name(ref.native): [size if isinstance(size, int) else spell(size) for size in sizes]
        for ref, sizes in (shapes | {edit.tensor: edit.shape}).items()
        if sizes is not None
    }


def _edited(
    edits: Sequence[StepEdit], scope: TraceScope, meaning: Meaning, given: Sequence[Ref]
) -> tuple[Meaning, Sequence[Ref]]:
    operands = list(given)
    for edit in edits:
        if meaning == edit.meaning:
            meaning = edit.apply(scope, meaning, operands)
    return meaning, operands


def _similarly_edited(
    made: dict[Node, StepEdit], scope: TraceScope, meaning: Meaning, operands: Sequence[Ref]
) -> tuple[Meaning, Sequence[Ref]]:
    """Fixes a later Reshape too: a size that is baked into one is usually baked into others."""
    edit = similar_target_edit(scope, meaning, operands) if isinstance(meaning, Reshape) else None
    if edit is None:
        return meaning, operands
    made[scope.visit.node] = edit
    return _edited([edit], scope, meaning, operands)
