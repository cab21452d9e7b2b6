"""Settles absent constants op by op: the most usual value with which the model still runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from tracer.dims import Kind, least, symbols, unknown_cause
from tracer.engine.absent.axes import axis_guesses
from tracer.engine.absent.guess import Guess, lacks_bytes
from tracer.engine.absent.sizes import Surroundings
from tracer.engine.claims import claims, matches
from tracer.engine.record import Assumption, Options, Trace
from tracer.engine.replay import Replayer
from tracer.engine.walk import trace_once
from tracer.ir.constant import Constant
from tracer.ir.graph import Node
from tracer.steps.finding import Requirement
from tracer.steps.record import Ref, Visit

_BUDGET = 200_000  # ops, over all the traces of one search: a few seconds
_REVISED = 4  # earlier choices that are tried again when an op has no value that fits
_LIKELY_SIZES = (512, 1, 513, 224, 2, 384, 299, 300, *range(3, 1100))


@dataclass(slots=True)
class _Choice:
    reader: Node
    guess: Guess
    others: list[Guess]


def with_assumptions(plain: Trace) -> Trace:
    """The trace again, with values for the absent constants that its shapes lack."""
    options = plain.options
    if not options.inputs and not options.dims:
        return _Search(plain, []).finished()
    # The file's own shapes are evidence only at its own sizes, so start from those.
    free = _Search(trace_once(plain.model, replace(options, inputs={}, dims={})), [])
    search = _Search(plain, free.choices)
    if len(search.trace.errors) > len(plain.errors):
        # Other values may suit these sizes. If none do, the sizes are at fault.
        other = _Search(plain, [])
        if not other.refuted and len(other.choices) >= len(free.choices):
            return other.finished()
    return search.finished()


class _Search:
    def __init__(self, plain: Trace, choices: list[_Choice]) -> None:
        self.choices = choices
        self.trace = trace_once(plain.model, _supposing(plain, choices)) if choices else plain
        self.refuted = False  # some op has guesses, and none of them fits
        self._abandoned: set[Node] = set()
        self._plain = plain
        self._known_faults = set(_faults(self.trace, ()))
        self._traces_left = max(20, _BUDGET // sum(1 for _ in plain.visits()))
        while self._traces_left > 0 and (found := self._next_need()):
            reader, guesses = found
            fits = self._choose(self.choices, reader, guesses)
            if fits != 1 and not (fits == 0 and self._revise(reader)):
                self._abandoned.add(reader)
                self.refuted |= fits == 0

    def _next_need(self, trace: Trace | None = None) -> tuple[Node, list[Guess]] | None:
        trace = trace or self.trace
        around, replayer = Surroundings(trace), Replayer(trace)
        for visit in trace.visits():
            if visit.node not in self._abandoned and _is_in_need(visit):
                guesses = list(around.guesses(visit))
                guesses = guesses or axis_guesses(replayer, around, visit)
                if guesses:
                    return visit.node, guesses
        return None

    def _tried(self, choices: list[_Choice]) -> tuple[Trace, Node | None]:
        """The trace with these choices, and an op that they break."""
        self._traces_left -= 1
        trace = trace_once(self.trace.model, _supposing(self._plain, choices))
        faults = _faults(trace, {choice.reader for choice in choices})
        return trace, next((fault[1] for fault in faults if fault not in self._known_faults), None)

    def _choose(self, earlier: list[_Choice], reader: Node, guesses: list[Guess]) -> int:
        """Takes the first usual guess that fits, or the only one. Gives 0, 1, or 2 for several."""
        fitting: list[tuple[Trace, list[_Choice]]] = []
        for guess in guesses:
            if self._traces_left <= 0 or len(fitting) > 1:
                return 2
            choices = [*earlier, _Choice(reader, guess, [g for g in guesses if g is not guess])]
            trace, broken = self._tried(choices)
            if broken is not None or (fitting and _are_alike(fitting[0][0], trace)):
                continue
            if not guess.is_usual and not guess.is_exhaustive:
                return 2  # a value that was never tried may fit as well
            fitting.append((trace, choices))
            if guess.is_usual:
                break
        if len(fitting) == 1:
            self.trace, self.choices = fitting[0]
        return len(fitting)

    def _revise(self, reader: Node) -> bool:
        """Changes one earlier choice, so that `reader` has a value that fits."""
        places = list(range(len(self.choices)))
        for place in dict.fromkeys([*places[::-1][:_REVISED], *places[:1]]):
            old = self.choices[place]
            for guess in [guess for guess in old.others if guess.is_usual][:_REVISED]:
                if self._traces_left <= 0:
                    return False
                choices = list(self.choices)
                choices[place] = _Choice(old.reader, guess, [old.guess])
                trace, broken = self._tried(choices)
                need = None if broken else self._next_need(trace)
                if need and need[0] is reader and self._choose(choices, *need) == 1:
                    return True
        return False

    def finished(self) -> Trace:
        plain, trace = self._plain, self.trace
        if not self.choices:
            return plain
        assumptions = []
        visits = {visit.node: visit for visit in (*plain.visits(), *trace.visits())}
        for place, choice in enumerate(self.choices):
            guess, witnesses = choice.guess, []
            for other in choice.others if guess.is_exhaustive else choice.others[:1]:
                swapped = list(self.choices)
                swapped[place] = _Choice(choice.reader, other, [])
                witnesses.append(self._tried(swapped)[1] if self._traces_left > 0 else None)
                if witnesses[-1] is None:
                    break
            deduced = guess.is_exhaustive and all(witnesses)
            witness = witnesses[0] if witnesses else None
            reader = visits.get(choice.reader) or Visit(choice.reader, None)
            for value, elements in guess.values.items():
                nested = _nested(list(elements), value.constant.shape if value.constant else ())
                assumptions.append(
                    Assumption(value, nested, guess.convention, reader, deduced, witness)
                )
        return replace(trace, assumptions=assumptions, assumed=_gained(plain, trace))


def _is_in_need(visit: Visit) -> bool:
    is_lost = any(ref and lacks_bytes(ref.fact) for ref in visit.outputs)
    origins = (ref.origin for ref in visit.inputs if ref and ref.fact.is_small)
    return is_lost and any(origin and origin.kind is Kind.ABSENT for origin in origins)


def _supposing(plain: Trace, choices: list[_Choice]) -> Options:
    supposed = {
        value.constant: Constant(value.constant.dtype, value.constant.shape, list(elements))
        for choice in choices
        for value, elements in choice.guess.values.items()
        if value.constant
    }
    return replace(plain.options, supposed=supposed)


def _faults(trace: Trace, guessed: Collection[Node]) -> list[tuple[str, Node]]:
    """The ops that fail, disagree with the file, or need a size that no input can have."""
    faults = [("error", finding.site) for finding in trace.errors]
    for visit, _, shape, claim in claims(trace):
        # The file's writer had the constant, so it knew all the numbers at the op that reads it.
        if not matches(shape, claim, exactly=visit.node in guessed and not trace.changed):
            faults.append(("claim", visit))
    by_symbol: defaultdict[str, list[Requirement]] = defaultdict(list)
    for one in trace.requirements:
        names = {*symbols(one.left), *symbols(one.right)}
        if len(names) == 1 and (name := names.pop()).cause.kind is Kind.INPUT:
            by_symbol[name] += [] if one.conditional else [one]
    for key, needs in by_symbol.items():
        if not any(all(one.holds_at({key: size}) for one in needs) for size in _LIKELY_SIZES):
            faults.append(("size", needs[-1].site))
    return [(kind, site.node) for kind, site in faults if site]


def _gained(plain: Trace, trace: Trace) -> set[Ref]:
    """The results whose shapes the plain trace could not prove."""
    proved = {
        (visit.node, place, _claim(ref))
        for visit in plain.visits()
        for place, ref in enumerate(visit.outputs)
        if ref and ref not in plain.adopted
    }
    return {
        ref
        for visit in trace.visits()
        for place, ref in enumerate(visit.outputs)
        if ref and not visit.is_constant and (visit.node, place, _claim(ref)) not in proved
    }


def _are_alike(first: Trace, second: Trace) -> bool:
    """Whether two traces say the same of every tensor, and of its small contents."""

    def said(trace: Trace) -> list[object]:
        refs = [ref for visit in trace.visits() if not visit.is_constant for ref in visit.outputs]
        return [(_claim(ref), ref.fact.contents) for ref in refs if ref]

    return said(first) == said(second)


def _claim(ref: Ref) -> object:
    """What the log says of a tensor."""
    fact = ref.fact
    sizes = [None if unknown_cause(dim) or least(dim) < 0 else dim for dim in fact.dims()]
    return fact.shape is None, tuple(sizes)


def _nested(elements: list[Any], shape: tuple[int, ...]) -> Any:
    for size in reversed(shape):
        elements = [elements[start : start + size] for start in range(0, len(elements), size)]
    return elements[0]
