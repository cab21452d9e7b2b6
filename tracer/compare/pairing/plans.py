"""Which input of after stands for which of before, and in what layout."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, permutations
from typing import Any

from tracer import dims
from tracer.compare.pairing import ports
from tracer.compare.pairing.ports import Axes, Pairing
from tracer.engine.naming import all_values, spellings
from tracer.engine.record import Options, Trace
from tracer.engine.run import refuse_idle_rules, run
from tracer.facts.fact import Fact, Shape
from tracer.ir.graph import Model
from tracer.steps.record import Ref

_MOST_GUESSED = 3  # inputs that only position tells apart, for every order to be tried
_ANY = dims.symbol("n", dims.Cause(dims.Kind.INPUT))


@dataclass(slots=True)
class Plan:
    pairs: list[Pairing]
    axes: dict[int, Axes]  # by before's place

    def both(self) -> Iterator[tuple[int, int]]:
        """The places of the inputs that both models have."""
        return ((i, j) for i, j, _ in self.pairs if i is not None and j is not None)


class Interfaces:
    """Both models as the files and the user state them, before any size is chosen."""

    def __init__(self, before: Model, after: Model, options: Options) -> None:
        ours, theirs = _split(before, after, options)
        self.traces = run(before, ours), run(after, theirs)
        refuse_idle_rules(*[trace.idle_rules() for trace in self.traces])
        self.values = [[ref.native for ref in trace.main.inputs] for trace in self.traces]
        self.inputs = [_facts(trace, trace.main.inputs) for trace in self.traces]
        self.outputs = [_facts(trace, trace.main.outputs) for trace in self.traces]
        is_fixed = all(fact.size is not None for fact in self.inputs[0])
        self.is_user_sized = is_fixed and bool(options.inputs or options.dims)

    def plans(self, mapping: Mapping[str, str]) -> Iterator[Plan]:
        """The likeliest plan, and then those that the files leave just as possible."""
        pairs = self._pairs(mapping)
        first = self._plan(pairs)
        yield first
        yield from map(self._plan, self._other_pairs(pairs))
        if self.traces[0].model.format != self.traces[1].model.format:
            for to_last in (True, False):
                other = self._with_channels_moved(first, to_last)
                if other.axes != first.axes:
                    yield other

    def misfits(self, plan: Plan, i: int, j: int) -> bool:
        """Whether the files fix an input at shapes that are not one another's."""
        has_ranks = self._stated(i) is not None and self.inputs[1][j].shape is not None
        return has_ranks and (0, plan.axes.get(i)) not in self._layouts(i, j)

    def _pairs(self, mapping: Mapping[str, str]) -> list[Pairing]:
        ours, theirs = self.inputs

        def is_equal(i: int, j: int) -> bool:
            return ours[i].dtype == theirs[j].dtype and ours[i].shape == theirs[j].shape

        def is_alike(i: int, j: int) -> bool:
            return ports.is_same_kind(ours[i], theirs[j]) and fits(i, j)

        def fits(i: int, j: int) -> bool:
            return ports.fits(ours[i], theirs[j])

        rungs = [("shape", is_equal), ("shape", is_alike), ("shape", fits)]
        olds, news = self.values
        return ports.paired(olds, news, mapping, rungs, lambda i, j: len(olds) == len(news))

    def _other_pairs(self, pairs: list[Pairing]) -> Iterator[list[Pairing]]:
        """The other orders of the inputs that were paired by position."""
        guessed = {i: j for i, j in Plan(pairs, {}).both() if (i, j, "position") in pairs}
        if len(guessed) > _MOST_GUESSED:
            return
        for order in islice(permutations(guessed.values()), 1, None):
            moved = dict(zip(guessed, order))
            if all(ports.fits(self.inputs[0][i], self.inputs[1][j]) for i, j in moved.items()):
                yield [(i, moved[i], "use") if i in moved else (i, j, by) for i, j, by in pairs]

    def _plan(self, pairs: list[Pairing]) -> Plan:
        plan = Plan(pairs, {})
        for i, j in plan.both():
            if found := self._layouts(i, j):
                plan.axes[i] = found[0][1]
        return plan

    def _with_channels_moved(self, plan: Plan, to_last: bool) -> Plan:
        """Equal sizes can hide that the channels moved."""
        axes = dict(plan.axes)
        for i, j in plan.both():
            shape = self.inputs[1][j].shape or ()
            rank = len(shape)
            moved = (0, *range(2, rank), 1) if to_last else (0, rank - 1, *range(1, rank - 1))
            is_fixed = all(isinstance(size, int) for size in shape[1:])
            if rank > 2 and is_fixed and (0, moved) in self._layouts(i, j):
                axes[i] = moved
        return Plan(plan.pairs, axes)

    def _layouts(self, i: int, j: int) -> list[tuple[int, Axes]]:
        return ports.layouts(self._stated(i), self.inputs[1][j].shape)

    def _stated(self, place: int) -> Shape | None:
        """Before's shape. A size that the user chose says nothing about the layout."""
        trace, shape = self.traces[0], self.inputs[0][place].shape
        declared = self.values[0][place].declared
        olds = (declared and declared.shape) or ()
        if trace.main.inputs[place] not in trace.changed or not shape or len(olds) != len(shape):
            return shape
        theirs = [size for fact in self.inputs[1] for size in fact.shape or ()]

        def stated(size: dims.Dim, old: Any) -> dims.Dim:
            if size == old or size in theirs:
                return size
            return old if isinstance(old, int) else _ANY

        return tuple(map(stated, shape, olds))


def _facts(trace: Trace, refs: Sequence[Ref]) -> list[Fact]:
    return [trace.knowledge.refresh(ref.fact) for ref in refs]


def _split(before: Model, after: Model, options: Options) -> tuple[Options, Options]:
    """Sizes are for before. A constant or a result's shape is for whichever model has its name.

    A name that neither has goes to before, whose trace refuses it.
    """
    given = {*options.constants, *options.shapes}
    ours, theirs = (_known_names(given, model) for model in (before, after))

    def with_names(names: set[str]) -> Options:
        constants = {name: one for name, one in options.constants.items() if name in names}
        shapes = {name: one for name, one in options.shapes.items() if name in names}
        return replace(options, constants=constants, shapes=shapes)

    return with_names(ours | (given - theirs)), replace(with_names(theirs), inputs={}, dims={})


def _known_names(names: set[str], model: Model) -> set[str]:
    values = all_values(model) if names else ()
    return names.intersection([name for value in values for name in spellings(value)])
