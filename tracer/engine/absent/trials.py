"""Tries values for absent constants, on just the ops that could show them to be wrong."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from tracer.dims import CauseKind, Dim, least, symbols, unknown_cause
from tracer.engine.absent.axes import axis_guesses, takes_axes
from tracer.engine.absent.guess import Guess, lacks_bytes
from tracer.engine.absent.rewalk import GuessWalker
from tracer.engine.absent.sizes import SizeGuesser, takes_sizes
from tracer.engine.claims import claims, matches
from tracer.engine.record import Trace
from tracer.ir.constant import Constant
from tracer.ir.graph import Node, Value
from tracer.steps.finding import Requirement, errors_in
from tracer.steps.record import Ref, Visit

_LIKELY_SIZES = (512, 1, 513, 224, 2, 384, 299, 300, *range(3, 1100))


class OpInNeed(NamedTuple):
    """An op that lacks constants, its guesses, and the positions of the ops that can test them."""

    reader: Node
    first: int
    last: int
    guesses: list[Guess]


class GuessFault(NamedTuple):
    """An op that fails, contradicts its stored shape, or needs an impossible input size."""

    kind: str
    node: Node


class ConstantChoice:
    """The guess that was taken for an op, and the others that it had."""

    def __init__(self, need: OpInNeed, guess: Guess, others: Sequence[Guess] = ()) -> None:
        self.need, self.guess, self.others = need, guess, others
        self.guessed = {
            old: Constant(old.dtype, old.shape, list(elements))
            for value, elements in guess.values.items()
            if (old := value.constant)
        }


def guessed_constants(choices: Sequence[ConstantChoice]) -> dict[Constant, Constant]:
    values: dict[Constant, Constant] = {}
    for choice in choices:
        values.update(choice.guessed)
    return values


class GuessTrials:
    """Tests guesses. Each test covers at least `lookahead` positions past the op."""

    def __init__(self, plain: Trace, known: Collection[GuessFault], lookahead: int) -> None:
        self.walker = GuessWalker(plain.model, plain.options)
        self._known, self._lookahead = known, lookahead
        self._shared = _shared_constants(plain)
        self._plain = {ref.value: ref for visit in plain.visits() for ref in visit.inputs if ref}
        self.positions: dict[Node, int] = {}
        self._last_reads: dict[Value | Constant | None, int] = {}
        graph = plain.model.graph
        tops = {} if graph.is_gated else {node: at for at, node in enumerate(graph.nodes)}
        for visit in plain.visits():
            position = self.positions[visit.node] = tops.get(visit.top.node, 0)
            for value in filter(None, visit.node.inputs):
                self._last_reads[value.constant or value] = position

    def need(
        self, choices: Sequence[ConstantChoice], start: int, skipped: Collection[Node]
    ) -> OpInNeed | None:
        """The first op from a position on that has guesses."""
        walker = self.walker
        walker.set_guesses(guessed_constants(choices))
        for first in range(start, walker.length):
            around, last = None, first
            for visit in walker.at(first):
                if visit.node in skipped or not _lacks_constants(visit):
                    continue
                if (reach := self._evidence_end(visit, first)) > last or around is None:
                    last = reach
                    around = SizeGuesser(
                        walker.partial_trace(first, last), walker.refs, self._shared
                    )
                if guesses := _guesses(around, visit):
                    return OpInNeed(visit.node, first, last, guesses)
        return None

    def _evidence_end(self, reader: Visit, first: int) -> int:
        """The last position that reads a tensor in which only this op's unknowns are open."""
        resolve = self.walker.scope.knowledge.resolve
        results = [ref for ref in (*reader.outputs, *reader.top.outputs) if ref]
        own = {one for ref in results for dim in ref.fact.dims() for one in _unknowns(resolve(dim))}

        def carries(ref: Ref, follows: bool) -> bool:
            # Arithmetic on a short list of sizes gives each result a symbol of its own.
            is_list = follows and ref.fact.shape is not None and len(ref.fact.shape) < 2
            return is_list or any(set() < _unknowns(dim) <= own for dim in ref.fact.dims())

        return self._reach(first, first, set(results), carries)

    def affected(self, choice: ConstantChoice) -> tuple[int, int]:
        """The first and last positions whose operands the last choice has made known."""
        first = min(choice.need.first, *map(self.walker.first_read, choice.guessed))
        last = max(choice.need.last, *[self._last_reads.get(one, 0) for one in choice.guessed])
        reads = [
            ref for visit in self.walker.partial_trace(first, last).visits() for ref in visit.inputs
        ]
        given = {ref for ref in reads if ref and ref.constant in choice.guessed.values()}
        end = self._reach(
            first, last, given, lambda ref, follows: follows and self._is_newly_known(ref)
        )
        return first, end

    def _reach(
        self, position: int, last: int, carried: set[Ref], carries: Callable[[Ref, bool], bool]
    ) -> int:
        """The last read of these tensors, or of a later one that `carries` accepts.

        `carries` is also told whether that one is made from an accepted tensor.
        """
        last = min(max(last, position + self._lookahead), self.walker.length - 1)
        while position <= last < self.walker.length - 1:
            for visit in self.walker.at(position):
                follows = not carried.isdisjoint(visit.inputs)
                for ref in filter(None, visit.outputs):
                    if ref in carried or carries(ref, follows):
                        carried.add(ref)
                        last = max(last, self._last_reads.get(ref.value, 0))
            position += 1
        return last

    def _is_newly_known(self, ref: Ref) -> bool:
        return (old := self._plain.get(ref.value)) is None or logged(old) != logged(ref)

    def broken(self, choices: Sequence[ConstantChoice], first: int, last: int) -> Node | None:
        """An op that these choices break, up to a position. `first` is where they differ."""
        return self._broken(
            choices, min(first, self.walker.set_guesses(guessed_constants(choices))), last
        )

    def broken_by_last(self, choices: Sequence[ConstantChoice], last: int) -> Node | None:
        """As `broken`, where all choices but the last are known to break nothing."""
        *earlier, new = choices
        walker, first = self.walker, new.need.first
        # A file may store equal constants as one, which ops far ahead of this one then read too.
        # Most wrong guesses fail without them.
        if first - min(map(walker.first_read, new.guessed), default=first) > last - first:
            walker.set_guesses(guessed_constants(earlier))
            values = {one: new.guessed[one.constant] for one in new.guess.values if one.constant}
            with walker.guessing_from(first, values):
                if broken := self._broken(choices, first, last):
                    return broken
        return self.broken(choices, first, last)

    def _broken(self, choices: Sequence[ConstantChoice], first: int, last: int) -> Node | None:
        walker = self.walker
        for position in range(first, last + 1):
            for error in errors_in(walker.findings(position)):
                if error.site and GuessFault("error", error.site.node) not in self._known:
                    return error.site.node
        # Requirements that are far apart seldom clash, so they are compared only after a miss.
        part = walker.partial_trace(0 if self._lookahead else first, last)
        return next((one.node for one in faults(part, choices) if one not in self._known), None)

    def tensor_facts(self, first: int, last: int) -> list[object]:
        """What the last trial says of each tensor at these positions, and of its small contents."""
        visits = self.walker.partial_trace(first, last).visits()
        return [(logged(ref), ref.fact.contents) for one in visits for ref in one.outputs if ref]

    def has_gained(self, choices: Sequence[ConstantChoice], first: int, last: int) -> bool:
        """Whether the choices make more known about the operands of the ops at these positions."""
        self.walker.set_guesses(guessed_constants(choices))
        visits = self.walker.partial_trace(first, last).visits()
        return any(self._is_newly_known(ref) for visit in visits for ref in visit.inputs if ref)


def has_guesses(trace: Trace) -> bool:
    refs = {ref.value: ref for one in trace.visits() for ref in one.inputs if ref and ref.value}
    around = SizeGuesser(trace, refs, ())
    return any(_guesses(around, visit) for visit in trace.visits() if _lacks_constants(visit))


def _guesses(around: SizeGuesser, visit: Visit) -> list[Guess]:
    return list(around.guesses(visit)) or axis_guesses(around, visit)


def _lacks_constants(visit: Visit) -> bool:
    origins = (ref.origin for ref in visit.inputs if ref and ref.origin and ref.fact.is_small)
    return (
        any(origin.kind is CauseKind.ABSENT for origin in origins)
        and any(ref and lacks_bytes(ref.fact) for ref in visit.outputs)
        and (takes_sizes(visit) or takes_axes(visit))
    )


def _unknowns(dim: Dim) -> set[str]:
    return {one for one in symbols(dim) if not one.cause.named}


def _shared_constants(trace: Trace) -> set[Constant]:
    refs = (ref for visit in trace.visits() for ref in visit.inputs if ref and ref.origin)
    reads = Counter(ref.constant for ref in refs if ref.constant and ref.fact.contents)
    return {constant for constant, count in reads.items() if count > 1}


def faults(trace: Trace, choices: Sequence[ConstantChoice]) -> Iterator[GuessFault]:
    """The ops that fail, disagree with the file, or need a size that no input can have."""
    yield from (GuessFault("error", one.site.node) for one in trace.errors if one.site)
    guessed = set() if trace.changed else {choice.need.reader for choice in choices}
    for visit, _, shape, claim in claims(trace):
        # The file's writer had the constant, so it knew all the numbers at the op that reads it.
        if not matches(shape, claim, exactly=visit.node in guessed):
            yield GuessFault("claim", visit.node)
    by_symbol: defaultdict[str, list[Requirement]] = defaultdict(list)
    for one in trace.requirements:
        names = {*symbols(one.left), *symbols(one.right)}
        if len(names) == 1 and (name := names.pop()).cause.kind is CauseKind.INPUT:
            by_symbol[name] += [] if one.conditional else [one]
    for key, needs in by_symbol.items():
        fits = (all(one.holds_at({key: size}) for one in needs) for size in _LIKELY_SIZES)
        if not any(fits) and (site := needs[-1].site):
            yield GuessFault("size", site.node)


def logged(ref: Ref) -> object:
    """What the log says of a tensor."""
    fact = ref.fact
    sizes = [None if unknown_cause(dim) or least(dim) < 0 else dim for dim in fact.dims()]
    return fact.shape is None, tuple(sizes)
