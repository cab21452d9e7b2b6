"""Traces both models at input sizes that both accept. Sizes are named by BEFORE's symbols."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from tracer import dims
from tracer.compare.pairing.plans import Interfaces, PairingPlan
from tracer.compare.sizes.links import SymbolLinks, mask_lengths
from tracer.compare.sizes.preferred import preferred_sizes
from tracer.compare.sizes.requirements import distinct, names_in, size_requirements
from tracer.compare.sizes.space import SizeSpace, SymbolSizes
from tracer.dims import Dim
from tracer.engine.record import Trace
from tracer.engine.run import run
from tracer.facts.fact import Shape
from tracer.facts.scope import Relation
from tracer.steps.finding import Requirement
from tracer.steps.record import Visit


class TracePair(Struct):
    """Both models, traced with the same input sizes. `sizes` has those that are numbers."""

    before: Trace
    after: Trace
    sizes: dict[str, int]

    @property
    def both_run(self) -> bool:
        return not self.before.errors and not self.after.errors


class Sizing:
    """Chooses sizes that both models accept, or else that BEFORE accepts, and traces at them."""

    def __init__(
        self, interfaces: Interfaces, plan: PairingPlan, shrunk: Mapping[Dim, int] | None = None
    ) -> None:
        """`shrunk` maps some fixed sizes of the inputs to smaller ones to use instead."""
        self.shrunk, self._with_shapes = shrunk or {}, interfaces.with_shapes
        self._traces, self._inputs, self._plan = interfaces.traces, interfaces.inputs, plan
        self._stated = [[ref.fact for ref in trace.main.inputs] for trace in self._traces]
        self.fixed, self._lone_sizes = self._fixed(), self._lone_links()
        self.unlinked = self._traced(self.fixed)  # no symbol is replaced by others yet
        before = self.unlinked.before
        self.names = names_in(*[n for ref in before.main.inputs for n in ref.fact.shape or ()])
        self.needs = size_requirements(before), size_requirements(self.unlinked.after)
        for theirs, shared in ((self.needs[1], self._shared_names()), ([], [])):
            self.links = SymbolLinks(self.names)
            self.links.learn(self.needs[0], may_pin=True)
            self.links.learn([*theirs, *shared, *self.needs[0]])
            for trace in (before, self.unlinked.after) if self.names else ():
                self.links.learn(mask_lengths(trace, self.links))
            self.unpinned = self.links.values  # as they are until AFTER's requirements fix some
            self.links.learn([*theirs, *shared], may_pin=True)
            self.space = SizeSpace(self.names, self.links.values, [*self.needs[0], *theirs])
            self._preferred = preferred_sizes(before, self.links.values)
            preferred = next(self._preferred)
            if (found := self.space.near(preferred)) is not None:
                break
        self.sizes = found or preferred  # of the free symbols, for the first test

    def symbolic(self) -> TracePair:
        """The traces for the proof: with the same free symbols, and the same upper bounds on them.

        Then a slice of a table of 512 positions has length T in both, and not min(T, 512) in one.
        """
        free = self._traced(self.fixed | self.links.values) if self.links.values else self.unlinked
        ours, theirs = _upper_bounds(free.before), _upper_bounds(free.after)
        most = {name: min(high, theirs.get(name, high)) for name, high in (theirs | ours).items()}
        if ours == theirs:
            return free
        before, after = (
            run(one.model, replace(one.options, most=most)) for one in (free.before, free.after)
        )
        return TracePair(before, after, free.sizes)

    def first(self) -> TracePair:
        """The traces for the first test. If a model fails at the chosen sizes, others are tried.

        That can happen because a requirement inside a branch or a loop shows only at concrete
        sizes.
        """
        tried = [(self.sizes, self.at(self.sizes))]
        is_hopeless = bool(self.unlinked.before.errors or self.unlinked.after.errors)
        while not (is_hopeless or tried[-1][1].both_run) and (
            preferred := next(self._preferred, None)
        ):
            sizes = self.space.near(preferred)
            if sizes and all(sizes != old for old, _ in tried):
                tried.append((sizes, self.at(sizes)))
        self.sizes, sized = min(
            tried, key=lambda one: (bool(one[1].before.errors), not one[1].both_run)
        )
        return sized

    def at(self, sizes: SymbolSizes) -> TracePair:
        """The traces with these numbers for the free symbols."""
        return self._traced(self.fixed | self.space.whole(sizes)) if self.names else self.unlinked

    def reported(self, sizes: SymbolSizes) -> SymbolSizes:
        """The sizes to report: the free ones, and the linked ones that are not mere copies."""
        links = self.links.values
        copies = {name for name, size in links.items() if [str(size)] == names_in(size)}
        whole = self.fixed | self.space.whole(sizes)
        return {name: size for name, size in whole.items() if name not in copies}

    def are_declared_apart(self, name: str, size: Dim) -> bool:
        """Whether two sizes are axes of one input, and AFTER's file does not give them one name."""
        both = {name, str(size)}
        shapes = ({*map(str, one.shape or ())} for one in self._inputs[0])
        shared = ({str(need.left), str(need.right)} for need in self._shared_names())
        return any(both <= shape for shape in shapes) and both not in shared

    def _axis_pairs(self) -> Iterator[tuple[Dim, Dim]]:
        """Each size of BEFORE's inputs, with what AFTER declares for it: 1 for an axis that it
        lacks.
        """
        for i, j in self._plan.both():
            if i in self._plan.axes:
                theirs = dict(zip(self._plan.axes[i], self._stated[1][j].shape or ()))
                shape = self._inputs[0][i].shape or ()
                yield from ((size, theirs.get(axis, 1)) for axis, size in enumerate(shape))

    def _fixed(self) -> SymbolSizes:
        """BEFORE's symbols that are fixed numbers in AFTER's file."""
        return {
            str(ours): theirs
            for ours, theirs in self._axis_pairs()
            if isinstance(theirs, int) and [str(ours)] == names_in(ours)
        }

    def _lone_links(self) -> dict[str, Dim]:
        """The sizes of inputs that only AFTER has, if its requirements tie them to the others."""
        facts, lone = self._stated[1], self._plan.lone[1]
        paired = names_in(*[theirs for _, theirs in self._axis_pairs()])
        own = names_in(*[size for j in sorted(lone) for size in facts[j].shape or ()])
        if not (own := [name for name in own if name not in paired]):
            return {}
        links = SymbolLinks([*paired, *own])
        links.learn(size_requirements(self._traces[1]))
        tied = {name: links.values[name] for name in own if name in links.values}
        return {name: size for name, size in tied.items() if {*names_in(size)} <= {*paired}}

    def _shared_names(self) -> list[Requirement]:
        """Requirements that the sizes are equal which have one name in AFTER's file."""
        firsts: dict[Dim, Dim] = {}
        found = []
        for ours, theirs in self._axis_pairs():
            if not isinstance(theirs, int):
                size = dims.substitute(ours, self.fixed)
                first = firsts.setdefault(theirs, size)
                found += [Requirement(Relation.EQUAL, size, first, "shared-name", None)]
        return distinct(found)

    def _traced(self, sizes: Mapping[str, Dim]) -> TracePair:
        """Traces both models with these values for symbols.

        An input of unknown rank takes its partner's shape.
        """
        named = {str(n): dims.substitute(ours, sizes) for ours, n in self._axis_pairs()}
        named |= {name: dims.substitute(size, named) for name, size in self._lone_sizes.items()}
        olds: dict[int, Shape] = {}
        news: dict[int, Shape] = {}
        for i, j, _ in self._plan.pairs:
            ours = None if i is None else self._inputs[0][i].shape
            theirs = None if j is None else self._inputs[1][j].shape
            if ours is not None:
                ours = tuple([dims.substitute(size, sizes) for size in ours])
            if ours is not None and i in self._plan.axes:
                theirs = tuple([1 if axis is None else ours[axis] for axis in self._plan.axes[i]])
            elif theirs is not None:
                theirs = tuple([n if isinstance(n, int) else named.get(str(n), 1) for n in theirs])
            if i is not None and (shape := theirs if ours is None else ours) is not None:
                olds[i] = shape
            if j is not None and (shape := ours if theirs is None else theirs) is not None:
                news[j] = shape
        olds, news = (
            {place: tuple([self.shrunk.get(n, n) for n in shape]) for place, shape in side.items()}
            for side in (olds, news)
        )
        numbers = {name: size for name, size in sizes.items() if isinstance(size, int)}
        return TracePair(self._with_shapes(0, olds), self._with_shapes(1, news), numbers)


def _upper_bounds(trace: Trace) -> dict[str, int]:
    sizes = [n for ref in trace.main.inputs for n in trace.knowledge.refresh(ref.fact).shape or ()]
    highs = {str(size): dims.greatest(size) for size in sizes if [str(size)] == names_in(size)}
    return {name: int(high) for name, high in highs.items() if high < inf}


def same_op(trace: Trace, visit: Visit) -> Visit | None:
    """Finds in a trace the op that `visit` is in another trace of the same model."""
    return next((one for one in trace.visits() if one.node is visit.node), None)
