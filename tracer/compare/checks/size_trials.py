"""Chooses the further sizes at which to test the steps that were not proved.

An edge is a number that a step holds a size against, such as the length of a window.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from tracer import dims
from tracer.compare.pairing.sizing import Sizing
from tracer.compare.proof.remainder import Remainder, UnprovedPart, Work
from tracer.compare.sizes.edges import TABLES, SizeThreshold
from tracer.compare.sizes.links import cache_lengths
from tracer.compare.sizes.needs import names_in
from tracer.compare.sizes.space import Sizes
from tracer.compare.sizes.wishes import roles_of
from tracer.compare.thresholds import ENDLESS_SIZE, PAST_AN_EDGE

_MOST_ELEMENTS, _LARGEST_TENSOR = 1 << 28, 1 << 26  # of one trial
_MOST_BRANCHES = 16  # tests on sizes that are tried at their very numbers


@dataclass
class SizeTrial:
    sizes: Sizes  # of the free symbols
    parts: Sequence[UnprovedPart]
    edges: Sequence[SizeThreshold] = ()  # those that it is for
    grown: str | None = None  # the symbol that was taken past them

    @cached_property
    def lone(self) -> list[set[SizeThreshold]]:
        """For each side, the edges that only it has. The first part that has an edge decides."""
        sides: dict[SizeThreshold, int] = {}
        for part in self.parts:
            sides = {edge: side for side in (0, 1) for edge in part.lone[side]} | sides
        return [{edge for edge in sides if sides[edge] == side} for side in (0, 1)]


class SizeTrials:
    def __init__(self, sizing: Sizing, remainder: Remainder) -> None:
        self.space, self.remainder, self._first = sizing.space, remainder, sizing.sizes
        before = sizing.unlinked.before
        self.roles = roles_of(before, self.space.links)
        self._caches = cache_lengths(before, self.space.links)
        self._tables = [e for steps in remainder.steps for e in steps if e.kind == "table"]
        self._starts: dict[str, Sizes] = {}
        self.untested: list[tuple[SizeThreshold, Sizes]] = []  # each would be too much work
        self.too_large: list[Sizes] = []  # likewise, of the trials that are for no threshold

    def plain(self) -> Iterator[SizeTrial]:
        """The other parity, size 1, and an empty cache.

        At a stride of 2, "same" padding is (0, 1) on an even size and (1, 1) on an odd one. A
        size one over a multiple stays odd where halving rounds up, and one under where it rounds
        down.
        """
        first, parts = self._first, self.remainder.chosen(None)
        if not parts:
            return
        odd = {name: size + 1 for name, size in first.items()}
        strided = [
            name for name, size in first.items() if self.roles[name] != "tokens" and size > 31
        ]
        under = odd | {name: first[name] - 1 for name in strided}
        ones = {name: odd[name] if name in self._caches else 1 for name in first}
        # A decoder's two uses, its first run and its later ones, are at odd sizes themselves.
        is_decoder = bool(self._caches) and all(
            role in ("batch", "tokens") or name in self._caches for name, role in self.roles.items()
        )
        found = [self.space.near(wish) for wish in ([] if is_decoder else [odd, under]) + [ones]]
        empty = (self.space.near(odd) or first) | dict.fromkeys(self._caches, 0)
        found.append(empty if self.space.allows(empty) else self.space.near(odd))
        work = self.remainder.work(parts)
        most = 4 * work.at(first)[0] + _LARGEST_TENSOR
        for sizes in filter(None, found):
            if work.at(sizes)[0] <= most:
                yield SizeTrial(sizes, parts)
            else:
                self.too_large.append(sizes)

    def at_edges(self) -> Iterator[SizeTrial]:
        """Sizes past the edges, many at once. Then the exact sizes of the branches."""
        goals: dict[str, dict[SizeThreshold, int]] = {}
        for edge in self.remainder.edges:
            if found := self.cheapest(edge):
                goals.setdefault(found[0], {})[edge] = found[1]
        for name, own in goals.items():
            yield from self._past(name, {e: n for e, n in own.items() if not self._is_passed(e)})
        exact = [(name, e) for name, own in goals.items() for e in own if e.kind == "branch"]
        exact += [(name, e) for name, own in goals.items() for e in own if self._is_new_chunk(e)]
        for count, (name, edge) in enumerate(exact):
            start, parts = self.start(name), self.remainder.chosen([edge])
            crossing, work = self.crossing(edge, name) or 1, self.remainder.work(parts)
            for size in (crossing - 1, crossing):
                if not size or self.space.refusal(start, name, size):
                    continue
                if count < _MOST_BRANCHES and _is_affordable(work, start | {name: size}):
                    yield SizeTrial(start | {name: size}, parts, [edge])
                else:
                    self.untested.append((edge, start | {name: size}))

    def past_short_edge(self) -> SizeTrial | None:
        """A trial for the edges that only one side has, if the first sizes are already past one."""
        lone = {edge for part in self.remainder.parts for side in part.lone for edge in side}
        edges = [edge for edge in self.remainder.edges if edge in lone and edge.kind == "bound"]
        edges = [edge for edge in edges if self._is_past(edge, 0)]
        if not edges or not (found := self.cheapest(edges[0])):
            return None
        name, size = found
        return SizeTrial(self.start(name) | {name: size}, self.remainder.chosen(edges), edges, name)

    def _is_new_chunk(self, edge: SizeThreshold) -> bool:
        return edge.kind == "chunk" and not self._is_passed(edge)

    def _is_passed(self, edge: SizeThreshold) -> bool:
        """Whether the first sizes are already far enough past an edge."""
        return self._is_past(edge, 0 if edge.kind == "chunk" else edge.number * PAST_AN_EDGE + 1)

    def _is_past(self, edge: SizeThreshold, margin: float) -> bool:
        try:
            return dims.evaluate(edge.size, self._first) > edge.number + margin
        except (KeyError, ZeroDivisionError):
            return False

    def _past(self, name: str, goals: dict[SizeThreshold, int]) -> Iterator[SizeTrial]:
        start, left = self.start(name), sorted(goals, key=goals.__getitem__)
        while left:
            sizes = start | {name: goals[left[-1]]}
            for edges in (left, left[-1:]):
                parts = self.remainder.chosen(edges)
                if _is_affordable(work := self.remainder.work(parts), sizes):
                    break
            else:
                self.untested.append((left[-1], sizes))
                sizes = self._affordable(work, name, sizes) if edges[0].kind in TABLES else start
            left = left[: -len(edges)]
            yield from [SizeTrial(sizes, parts, edges, name)] if sizes[name] > start[name] else ()

    def _affordable(self, work: Work, name: str, sizes: Sizes) -> Sizes:
        """Smaller sizes that can be tested, since two tables may differ well before their ends."""
        size = sizes[name]
        while size > 1 and not _is_affordable(work, sizes | {name: 8 * size}):
            size //= 2
        return sizes | {name: self.space.next_size(sizes, name, size, -1) or 1}

    def cheapest(self, edge: SizeThreshold) -> tuple[str, int] | None:
        """The symbol to take past an edge, and its size. A long cache costs less than a long
        sequence.
        """
        goals = [(n, self._goal(edge, n)) for n in names_in(edge.size) if n in self._first]
        found = [(name, size) for name, size in goals if size]
        if len(found) < 2:
            return found[0] if found else None
        work = self.remainder.work(self.remainder.chosen([edge]))
        return min(found, key=lambda one: work.at(self.start(one[0]) | {one[0]: one[1]}))

    def start(self, name: str) -> Sizes:
        """The sizes from which one symbol grows. The batch, and sizes that add to it, are kept
        small.
        """
        if name not in self._starts:
            sums = [names_in(edge.size) for edge in self.remainder.edges]
            least = {one: 2 for names in sums if name in names for one in names}
            least |= {one: 1 for one, role in self.roles.items() if role == "batch"}
            wishes = {k: n if k == name else least.get(k, n) for k, n in self._first.items()}
            self._starts[name] = self.space.near(wishes) or self._first
        return self._starts[name]

    def crossing(self, edge: SizeThreshold, name: str) -> int | None:
        """The least size of a symbol at which an edge is passed."""
        start = self.start(name)

        def value(size: int) -> int:
            return dims.evaluate(edge.size, start | {name: size})

        try:
            is_remainder = value(ENDLESS_SIZE**2) < ENDLESS_SIZE  # all else grows without end
            if is_remainder or value(ENDLESS_SIZE) <= edge.number:
                return None
            return 1 + bisect_left(
                range(1, ENDLESS_SIZE), True, key=lambda n: value(n) > edge.number
            )
        except (KeyError, ZeroDivisionError):
            return None

    def _goal(self, edge: SizeThreshold, name: str) -> int | None:
        """An odd size well past an edge, as far as the models allow. None if they end before it."""
        start = self.start(name)
        if (crossing := self.crossing(edge, name)) is None:
            return None
        ends = [end - 1 for table in self._tables if (end := self.crossing(table, name))]
        most = min([self.space.limit(start, name) or ENDLESS_SIZE, *ends])
        wish = min(int(crossing * (1 + PAST_AN_EDGE)) + 1 | 1, most)
        size = self.space.next_size(start, name, wish)
        if size is None or size > most:
            size = self.space.next_size(start, name, wish, -1)
        return size if size and (size >= crossing or edge.kind in TABLES) else None


def _is_affordable(work: Work, sizes: Sizes) -> bool:
    total, largest = work.at(sizes)
    return total <= _MOST_ELEMENTS and largest <= _LARGEST_TENSOR
