"""Chooses values for absent constants, op by op: the most usual with which the model still runs.

A guess is tried only on the ops that follow closely, and one whole trace then checks all of them.
If that finds a fault, the search starts again and looks further ahead.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from tracer.engine.absent.trials import (
    ConstantChoice,
    GuessTrials,
    OpInNeed,
    faults,
    guessed_constants,
    has_guesses,
    logged,
)
from tracer.engine.record import Assumption, Trace
from tracer.engine.walk import trace_once
from tracer.ir.graph import Node
from tracer.steps.record import Ref, Visit

_BUDGET = 200_000  # ops, over all the trials of one search: a few seconds
_FEWEST_TRACES = 20
_WITNESS_BUDGET = 250  # further ops to walk, to name one that a usual value makes fit
_MOST_WITNESSED = 32  # assumptions, the first ones, for which such an op is looked for
_LOOKAHEADS = (0, 32, 512)  # and at last the whole model
_REVISED = 4  # earlier choices that are tried again when an op has no value that fits


def with_assumptions(plain: Trace) -> Trace:
    """The trace again, with values for the absent constants that its shapes lack."""
    options = plain.options
    if not options.inputs and not options.dims:
        return _GuessSearch(plain, []).finished()
    # The file's own shapes are evidence only at its own sizes, so start from those.
    free = _GuessSearch(trace_once(plain.model, replace(options, inputs={}, dims={})), [])
    search = _GuessSearch(plain, free.choices)
    if len(search.trace.errors) > len(plain.errors):
        # Other values may suit these sizes. If none do, the sizes are at fault.
        other = _GuessSearch(plain, [])
        if not other.refuted and len(other.choices) >= len(free.choices):
            return other.finished()
    return search.finished()


class _GuessSearch:
    """One search. It runs when it is made, and leaves its `choices` and their `trace`."""

    def __init__(self, plain: Trace, choices: list[ConstantChoice]) -> None:
        self._plain, self.choices = plain, choices
        self.trace = start = self._traced() if choices else plain
        self.refuted = False  # some op has guesses, and none of them fits
        self._trials: GuessTrials | None = None
        self._budget = max(_BUDGET, _FEWEST_TRACES * sum(1 for _ in plain.visits()))
        if not choices and not has_guesses(plain):
            return
        known, length = set(faults(start, ())), len(plain.model.graph.nodes)
        for lookahead in (*[one for one in _LOOKAHEADS if one < length], length):
            self._trials = trials = GuessTrials(plain, known, lookahead)
            self._abandoned: set[Node] = set()
            while self._sweep(trials):
                pass
            if self.choices is not choices:
                self.trace = self._traced()
            if self.trace is start or known.issuperset(faults(self.trace, self.choices)):
                return
            self.trace, self.choices, self.refuted = start, choices, False

    def _traced(self) -> Trace:
        options = replace(self._plain.options, guessed=guessed_constants(self.choices))
        return trace_once(self._plain.model, options)

    def _can_try(self, trials: GuessTrials) -> bool:
        return trials.walker.walked < self._budget

    def _sweep(self, trials: GuessTrials) -> bool:
        """Goes through the model once. True if it chose a value, which may help an earlier op."""
        before, position = self.choices, 0
        while self._can_try(trials) and (
            need := trials.need(self.choices, position, self._abandoned)
        ):
            position = need.first
            fits, last = self._choose(trials, self.choices, need)
            if fits != 1 and not (fits == 0 and self._revise(trials, need, last)):
                self._abandoned.add(need.reader)
                self.refuted |= fits == 0
        return self.choices is not before

    def _choose(
        self, trials: GuessTrials, earlier: list[ConstantChoice], need: OpInNeed
    ) -> tuple[int, int]:
        """Takes the first usual guess that fits, or the only one.

        Gives 0, 1, or 2 for several, and the last position at which a guess failed.
        """
        fitting: list[tuple[object, list[ConstantChoice]]] = []
        failed_at = need.first
        for guess in need.guesses:
            if not self._can_try(trials) or len(fitting) > 1:
                return 2, failed_at
            choices = [
                *earlier,
                ConstantChoice(need, guess, [g for g in need.guesses if g is not guess]),
            ]
            last, facts = need.last, None
            broken = trials.broken_by_last(choices, last)
            if not broken and guess.is_exhaustive and not guess.is_usual:
                # It is taken only if no other fits, which any op that it affects may show.
                first, last = trials.affected(choices[-1])
                broken, facts = (
                    trials.broken(choices, first, last),
                    trials.tensor_facts(first, last),
                )
            if broken:
                failed_at = max(failed_at, trials.positions.get(broken, last))
                continue
            if fitting and fitting[0][0] == facts:
                continue
            if not guess.is_usual and not guess.is_exhaustive:
                return 2, failed_at  # a value that was never tried may fit as well
            fitting.append((facts, choices))
            if guess.is_usual:
                break
        if len(fitting) == 1:
            self.choices = fitting[0][1]
        return len(fitting), failed_at

    def _revise(self, trials: GuessTrials, need: OpInNeed, failed_at: int) -> bool:
        """Changes one earlier choice, so that an op has a value that fits."""
        if not trials.has_gained(self.choices, need.first, failed_at):
            return False
        places = list(range(len(self.choices)))
        for place in dict.fromkeys([*places[::-1][:_REVISED], *places[:1]]):
            old = self.choices[place]
            for guess in [guess for guess in old.others if guess.is_usual][:_REVISED]:
                if not self._can_try(trials):
                    return False
                choices = list(self.choices)
                choices[place] = ConstantChoice(old.need, guess, [old.guess])
                first, last = min(old.need.first, need.first), max(old.need.last, need.first)
                if trials.broken(choices, first, last):
                    continue
                again = trials.need(choices, first, self._abandoned)
                is_same = again is not None and again.reader is need.reader
                if again and is_same and self._choose(trials, choices, again)[0] == 1:
                    return True
        return False

    def finished(self) -> Trace:
        """The trace with the chosen values, each recorded as an assumption."""
        plain, trace = self._plain, self.trace
        if not self.choices or self._trials is None:
            return plain
        assumptions = []
        visits = {visit.node: visit for visit in (*plain.visits(), *trace.visits())}
        for choice, witnesses in zip(self.choices, self._witnesses(self._trials)):
            guess, node = choice.guess, choice.need.reader
            deduced = guess.is_exhaustive and all(witnesses)
            witness = witnesses[0] if witnesses else None
            reader = visits.get(node) or Visit(node, None)
            for value, elements in guess.values.items():
                nested = _nested(list(elements), value.constant.shape if value.constant else ())
                assumptions.append(
                    Assumption(value, nested, guess.convention, reader, deduced, witness)
                )
        return replace(trace, assumptions=assumptions, assumed=_newly_known(plain, trace))

    def _witnesses(self, trials: GuessTrials) -> Sequence[list[Node | None]]:
        """For each choice, the op that fails with each other value, until one makes no op fail.

        If every other value makes an op fail, the choice is deduced and not only assumed.
        """
        found: list[list[Node | None]] = [[] for _ in self.choices]
        spare, end = _WITNESS_BUDGET, trials.walker.length - 1
        # From the last to the first, the walk ahead of each op can stay as it is.
        for place, choice in reversed(list(enumerate(self.choices))):
            need, is_exhaustive = choice.need, choice.guess.is_exhaustive
            if place >= _MOST_WITNESSED and not is_exhaustive:
                continue
            last = end if is_exhaustive or end - need.last <= spare else need.last
            for other in choice.others if is_exhaustive else choice.others[:1]:
                swapped = list(self.choices)
                swapped[place] = ConstantChoice(need, other)
                can_try = self._can_try(trials)
                found[place].append(trials.broken(swapped, need.first, last) if can_try else None)
                if found[place][-1] is None:
                    spare -= 0 if is_exhaustive else last - need.last
                    break
        return found


def _newly_known(plain: Trace, trace: Trace) -> set[Ref]:
    """The results whose shapes are known only thanks to the guesses."""
    proved = {
        (visit.node, place, logged(ref))
        for visit in plain.visits()
        for place, ref in enumerate(visit.outputs)
        if ref and ref not in plain.adopted
    }
    return {
        ref
        for visit in trace.visits()
        for place, ref in enumerate(visit.outputs)
        if ref and not visit.is_constant and (visit.node, place, logged(ref)) not in proved
    }


def _nested(elements: list[Any], shape: tuple[int, ...]) -> Any:
    for size in reversed(shape):
        elements = [elements[start : start + size] for start in range(0, len(elements), size)]
    return elements[0]
