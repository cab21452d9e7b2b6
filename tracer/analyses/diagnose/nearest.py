"""Searches for the nearest sizes that meet some requirements, by trying one after another."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations, takewhile
from typing import TypeAlias

from msgspec.structs import replace

from tracer.dims import symbols
from tracer.facts.scope import Relation
from tracer.steps.finding import Requirement

Sizes: TypeAlias = dict[str, int]

_FARTHEST = 4096  # from the given size
_LONGEST_RUN = 64  # of neighbouring sizes that strides round to the same result
_MOST_CHOICES = 6  # single sizes that are tried, and likewise pairs of sizes


class SizeSearch:
    """Searches outward from the input sizes of a failing trace."""

    def __init__(
        self,
        requirements: Iterable[Requirement],
        sizes: Sizes,
        stated: Sizes,
        neighbours: Collection[tuple[object, object]],
    ) -> None:
        """`stated` has the file's sizes where they differ; `neighbours` are adjacent axes."""
        self._sizes, self._stated, self._neighbours = sizes, stated, neighbours
        needs = [
            one
            for one in requirements
            if not one.conditional and _names(one) and _names(one) <= sizes.keys()
        ]
        # Shrinking a size to 1 lets it broadcast, which is seldom what was meant.
        self._broken = [_without_broadcast(one) for one in needs if not one.holds_at(sizes)]
        self._needs = [*self._broken, *[one for one in needs if one.holds_at(sizes)]]
        involved = {name for one in self._broken for name in _names(one)}
        self._suspects = [name for name in sizes if name in involved]

    def changes(self) -> list[Sizes]:
        """The nearest change downward and the nearest upward, of as few sizes as will do."""
        found = self._one_by_one() or self._together()
        if self._stated in found:
            return [self._stated]
        return [change for change in found if not self._collapses(change)]

    def works(self, change: Sizes, needs: Sequence[Requirement] | None = None) -> bool:
        sizes = self._sizes | change
        return all(one.holds_at(sizes) for one in (self._needs if needs is None else needs))

    def _one_by_one(self) -> list[Sizes]:
        """Moves each size to where its own requirements hold."""
        down: Sizes = {}
        up: Sizes = {}
        for name in self._suspects:
            own = [one for one in self._needs if _names(one) == {name}]
            if self.works({}, own):
                continue
            lower, upper = self._moved([name], -1, own), self._moved([name], 1, own)
            if not (lower and upper) and (only := lower or upper):
                lower = upper = self._rounded([name], only[name], own)
            down |= lower
            up |= upper
        return [change for change in (down, up) if change and self.works(change)]

    def _together(self) -> list[Sizes]:
        """For requirements on several sizes: changes one, or a pair like height and width."""
        if self._stated and self.works(self._stated):
            return [self._stated]
        sizes = self._sizes
        pairs = [pair for pair in combinations(self._suspects, 2) if pair in self._neighbours]
        pairs = pairs[:_MOST_CHOICES]
        if squares := next(filter(None, map(self._squares, pairs)), None):
            return squares
        equal = {name for a, b in pairs if sizes[a] == sizes[b] for name in (a, b)}
        singles = [(name,) for name in reversed(self._suspects) if name not in equal]
        choices = [*singles[:_MOST_CHOICES], *pairs]
        moves = [self._moved(names, sign, self._needs) for names in choices for sign in (-1, 1)]
        nearest = sorted(filter(None, moves), key=self._distance)[:2]
        # A size of 1 broadcasts with anything, which is seldom what was meant.
        return [one for one in nearest if 1 not in one.values()] or nearest

    def _squares(self, pair: Sequence[str]) -> list[Sizes]:
        """The square sizes that work: the nearest below and above, or else only the smallest."""

        def first(sides: range) -> list[int]:
            fits = (side for side in sides if self.works(dict.fromkeys(pair, side)))
            return [side] if (side := next(fits, None)) else []

        # A target such as [-1, 400] takes larger images too, and moves the excess into the batch.
        if any(one.relation is Relation.DIVIDES for one in self._broken):
            sides = first(range(2, _FARTHEST))
        else:
            given = min(self._sizes[name] for name in pair)
            sides = first(range(given, max(given - _FARTHEST, 1), -1))
            sides = sides + first(range(given + 1, given + _FARTHEST))
        return [self._rounded(pair, side, self._needs) for side in _distinct(sides)]

    def _rounded(self, names: Sequence[str], size: int, needs: Sequence[Requirement]) -> Sizes:
        """Of the neighbouring sizes that work too, the one with most factors of 2: 224, not 193."""

        def works(other: int) -> bool:
            return self.works(dict.fromkeys(names, other), needs)

        below = takewhile(works, range(size - 1, max(size - _LONGEST_RUN - 1, 0), -1))
        run = [*below, *takewhile(works, range(size, size + _LONGEST_RUN + 1))]
        is_bound = len(run) > _LONGEST_RUN or max(run) >= 2 * min(run)  # a least or a most size
        return dict.fromkeys(names, size if is_bound else max(run, key=lambda one: one & -one))

    def _moved(self, names: Sequence[str], sign: int, needs: Sequence[Requirement]) -> Sizes:
        """The first sizes that work, when all of `names` go up or down together; else nothing."""
        room = _FARTHEST if sign > 0 else min(_FARTHEST, *[self._sizes[name] for name in names])
        for step in range(1, room):
            change = {name: self._sizes[name] + sign * step for name in names}
            if self.works(change, needs):
                return change
        return {}

    def _distance(self, change: Sizes) -> float:
        pairs = [(self._sizes[name], new) for name, new in change.items()]
        return max(max(pair) / min(pair) for pair in pairs)

    def _collapses(self, change: Sizes) -> bool:
        """Whether two branches meet only at a size of 1, where no stride has any effect."""
        shared = [set(symbols(one.left)) & set(symbols(one.right)) for one in self._broken]
        return any(change.get(name) == 1 for names in shared for name in names)


def _names(one: Requirement) -> set[str]:
    return {str(name) for side in (one.left, one.right) for name in symbols(side)}


def _without_broadcast(one: Requirement) -> Requirement:
    return replace(one, relation=Relation.EQUAL) if one.relation is Relation.BROADCASTS else one


def _distinct(sides: list[int]) -> list[int]:
    """Drops the second of two consecutive sizes, since both would be rounded to the same one."""
    return sides[:1] if len(sides) == 2 and sides[1] == sides[0] + 1 else sides
