"""The input sizes that meet some requirements. They are found by trying numbers, not by solving."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeAlias

from tracer import dims
from tracer.analyses.sizes import period_of
from tracer.compare.sizes.requirements import distinct, names_in, substituted
from tracer.compare.thresholds import ENDLESS_SIZE
from tracer.dims import Dim
from tracer.dims.substitution import implied_bounds
from tracer.facts.scope import Relation
from tracer.steps.finding import Requirement

SymbolSizes: TypeAlias = dict[str, int]

_SCANNED = 2048  # sizes of one symbol that are tried in turn


class SizeSpace:
    """The values that the free symbols may take.

    `links` gives the other symbols in terms of them.
    """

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

    def whole(self, sizes: SymbolSizes) -> SymbolSizes:
        """Sizes for the free symbols, together with the linked sizes that follow from them."""
        return sizes | {name: dims.evaluate(size, sizes) for name, size in self.links.items()}

    def requirements_on(self, name: str) -> Sequence[Requirement]:
        return self._about[name]

    def allows(self, sizes: SymbolSizes) -> bool:
        return not self.is_empty and all(need.holds_at(sizes) for need in self.needs)

    def refusal(self, sizes: SymbolSizes, name: str, size: int) -> Requirement | None:
        """The first requirement that fails if one of some valid sizes is changed to `size`."""
        moved = sizes | {name: size}
        return next((need for need in self._about[name] if not need.holds_at(moved)), None)

    def near(self, preferred: SymbolSizes) -> SymbolSizes | None:
        """Valid sizes near the preferred ones: each as little above as possible, or else below."""
        if self.is_empty:
            return None
        return self._one_by_one(preferred) or self._all_alike(preferred)

    def _one_by_one(self, preferred: SymbolSizes) -> SymbolSizes | None:
        sizes: SymbolSizes = {}
        for name in self.free:
            chosen = {name, *sizes} if self._about[name] else set()
            needs = [n for n in self._about[name] if chosen.issuperset(names_in(n.left, n.right))]
            taken = {*sizes.values()} - {preferred[name]} if needs else set()
            for size in _candidates(preferred[name], _least(name, needs), taken):
                sizes[name] = size
                if all(need.holds_at(sizes) for need in needs):
                    break
            else:
                return None
        return sizes

    def _all_alike(self, preferred: SymbolSizes) -> SymbolSizes | None:
        """Tries one number for all sizes but the batch.

        That suits a dense layer on an image's area.
        """
        for batch in (2, 1):
            for size in range(1, _SCANNED):
                sizes = {name: batch if preferred[name] <= 2 else size for name in self.free}
                if self.allows(sizes):
                    return sizes
        return None

    def next_size(self, sizes: SymbolSizes, name: str, start: int, step: int = 1) -> int | None:
        """The first valid size for one symbol from `start` on, going up or down."""
        tried = range(start, max(start + step * _SCANNED, 0), step)
        return next((size for size in tried if not self.refusal(sizes, name, size)), None)

    def limit(self, sizes: SymbolSizes, name: str) -> int | None:
        """The largest valid size for one symbol, with the others fixed. None if it has no bound."""
        period = period_of(self._about[name])
        # Bisect in whole periods. Requirements on remainders repeat, so only a bound can fail.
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
    """A lower bound from which to search, since an audio model may need thousands of samples."""
    slacks = (n.right - n.left for n in needs if n.relation is Relation.AT_MOST)
    return int(max([dims.least(implied_bounds(one).get(name, 1)) for one in slacks], default=1))


def _candidates(preferred_size: int, least: int, taken: set[int]) -> Iterator[int]:
    """The sizes to try for one symbol, in order.

    Sizes that no other symbol has come first, so that swapped axes show. 1 comes last, since it
    broadcasts and so hides mistakes.
    """
    start = max(preferred_size, least)
    near = chain(range(start, start + _SCANNED), range(start - 1, max(start - _SCANNED, 1), -1))
    return chain((size for size in near if size not in taken), sorted(taken, reverse=True), [1])
