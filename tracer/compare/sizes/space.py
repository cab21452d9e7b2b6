"""The sizes that meet some needs. They are found by evaluating the needs, not by solving them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeAlias

from tracer import dims
from tracer.analyses.sizes import period_of
from tracer.compare.sizes.needs import distinct, names_in, substituted
from tracer.compare.thresholds import ENDLESS_SIZE
from tracer.dims import Dim
from tracer.dims.substitution import implied_bounds
from tracer.facts.scope import Relation
from tracer.steps.finding import Requirement

Sizes: TypeAlias = dict[str, int]

_SCANNED = 2048  # sizes of one symbol that are tried in turn


class Space:
    def __init__(
        self, names: Sequence[str], links: Mapping[str, Dim], needs: Iterable[Requirement]
    ) -> None:
        self.links, self.free = links, [name for name in names if name not in links]
        linked = [substituted(one, links) for one in needs]
        self.is_empty = any(not names_in(n.left, n.right) and not n.holds_at({}) for n in linked)
        self.needs = [n for n in distinct(linked) if {*names_in(n.left, n.right)} <= {*self.free}]
        self._about: dict[str, list[Requirement]] = {name: [] for name in self.free}
        for need in self.needs:
            for name in names_in(need.left, need.right):
                self._about[name].append(need)

    def whole(self, sizes: Sizes) -> Sizes:
        """With the sizes that follow from the free ones."""
        return sizes | {name: dims.evaluate(size, sizes) for name, size in self.links.items()}

    def needs_about(self, name: str) -> Sequence[Requirement]:
        return self._about[name]

    def allows(self, sizes: Sizes) -> bool:
        return not self.is_empty and all(need.holds_at(sizes) for need in self.needs)

    def refusal(self, sizes: Sizes, name: str, size: int) -> Requirement | None:
        """The first need that is broken once one of some allowed sizes is changed."""
        moved = sizes | {name: size}
        return next((need for need in self._about[name] if not need.holds_at(moved)), None)

    def near(self, wishes: Sizes) -> Sizes | None:
        """Allowed sizes, each as little above its wish as can be, and else below it."""
        if self.is_empty:
            return None
        return self._one_by_one(wishes) or self._all_alike(wishes)

    def _one_by_one(self, wishes: Sizes) -> Sizes | None:
        sizes: Sizes = {}
        for name in self.free:
            settled = {name, *sizes} if self._about[name] else set()
            needs = [n for n in self._about[name] if settled.issuperset(names_in(n.left, n.right))]
            taken = {*sizes.values()} - {wishes[name]} if needs else set()
            for size in _candidates(wishes[name], _least(name, needs), taken):
                sizes[name] = size
                if all(need.holds_at(sizes) for need in needs):
                    break
            else:
                return None
        return sizes

    def _all_alike(self, wishes: Sizes) -> Sizes | None:
        """For a need in several sizes that few meet, as a dense layer has of an image's area."""
        for batch in (2, 1):
            for size in range(1, _SCANNED):
                sizes = {name: batch if wishes[name] <= 2 else size for name in self.free}
                if self.allows(sizes):
                    return sizes
        return None

    def next_size(self, sizes: Sizes, name: str, start: int, step: int = 1) -> int | None:
        """The first size from `start` on, up or down, that one of some allowed sizes can have."""
        tried = range(start, max(start + step * _SCANNED, 0), step)
        return next((size for size in tried if not self.refusal(sizes, name, size)), None)

    def limit(self, sizes: Sizes, name: str) -> int | None:
        """The most that one of some allowed sizes can be. None if it has no bound."""
        period = period_of(self._about[name])
        # In periods, over which the needs that are no bounds repeat.
        good, bad = 0, max(ENDLESS_SIZE // period, 1)
        if not self.refusal(sizes, name, sizes[name] + bad * period):
            return None
        while bad - good > 1:
            middle = (good + bad) // 2
            is_refused = self.refusal(sizes, name, sizes[name] + middle * period)
            good, bad = (good, middle) if is_refused else (middle, bad)
        last = sizes[name] + good * period
        return self.next_size(sizes, name, last + min(period, _SCANNED) - 1, -1)


def _least(name: str, needs: Sequence[Requirement]) -> int:
    """Where a search may start, for a model that needs a second of sound."""
    slacks = (n.right - n.left for n in needs if n.relation is Relation.AT_MOST)
    return int(max([dims.least(implied_bounds(one).get(name, 1)) for one in slacks], default=1))


def _candidates(wish: int, least: int, taken: set[int]) -> Iterator[int]:
    """Sizes that differ come first, so that a swap shows. 1 broadcasts, and so comes last."""
    start = max(wish, least)
    near = chain(range(start, start + _SCANNED), range(start - 1, max(start - _SCANNED, 1), -1))
    return chain((size for size in near if size not in taken), sorted(taken, reverse=True), [1])
