"""Chooses the further sizes at which to test the steps that were not proved.

A size threshold is a number that a step holds a size against, such as the length of a window.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from tracer import dims
from tracer.compare.pairing.sizing import Sizing
from tracer.compare.proof.unproved_parts import TrialCost, UnprovedPart, UnprovedParts
from tracer.compare.sizes.links import cache_lengths
from tracer.compare.sizes.preferred import roles_of
from tracer.compare.sizes.requirements import names_in
from tracer.compare.sizes.size_thresholds import TABLE_KINDS, SizeThreshold
from tracer.compare.sizes.space import SymbolSizes
from tracer.compare.thresholds import ENDLESS_SIZE, PAST_AN_EDGE

_MOST_ELEMENTS, _LARGEST_TENSOR = 1 << 28, 1 << 26  # of one trial
_MOST_BRANCHES = 16  # tests on sizes that are tried at their very numbers


class SizeTrial(Struct, dict=True):
    sizes: SymbolSizes  # of the free symbols
    parts: Sequence[UnprovedPart]
    thresholds: Sequence[SizeThreshold] = ()  # those that it is for
    grown: str | None = None  # the symbol that was taken past them

    @cached_property
    def lone(self) -> list[set[SizeThreshold]]:
        """For each side, the thresholds that only it has, judged by the first part with each."""
        sides: dict[SizeThreshold, int] = {}
        for part in self.parts:
            sides = {threshold: side for side in (0, 1) for threshold in part.lone[side]} | sides
        return [{threshold for threshold in sides if sides[threshold] == side} for side in (0, 1)]


class SizeTrials:
    def __init__(self, sizing: Sizing, remainder: UnprovedParts) -> None:
        self.space, self.remainder, self._first = sizing.space, remainder, sizing.sizes
        before = sizing.unlinked.before
        self.roles = roles_of(before, self.space.links)
        self._caches = cache_lengths(before, self.space.links)
        self._tables = [e for steps in remainder.steps for e in steps if e.kind == "table"]
        self._starts: dict[str, SymbolSizes] = {}
        self.untested: list[tuple[SizeThreshold, SymbolSizes]] = []  # each would be too much work
        self.too_large: list[SymbolSizes] = []  # likewise, of the trials that are for no threshold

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

    def at_thresholds(self) -> Iterator[SizeTrial]:
        """Sizes past the thresholds, many at once. Then the exact sizes of the branches."""
        goals: dict[str, dict[SizeThreshold, int]] = {}
        for threshold in self.remainder.thresholds:
            if found := self.cheapest(threshold):
                goals.setdefault(found[0], {})[threshold] = found[1]
        for name, own in goals.items():
            yield from self._past(name, {e: n for e, n in own.items() if not self._is_passed(e)})
        exact = [(name, e) for name, own in goals.items() for e in own if e.kind == "branch"]
        exact += [(name, e) for name, own in goals.items() for e in own if self._is_new_chunk(e)]
        for count, (name, threshold) in enumerate(exact):
            start, parts = self.start(name), self.remainder.chosen([threshold])
            crossing, work = self.crossing(threshold, name) or 1, self.remainder.work(parts)
            for size in (crossing - 1, crossing):
                if not size or self.space.refusal(start, name, size):
                    continue
                if count < _MOST_BRANCHES and _is_affordable(work, start | {name: size}):
                    yield SizeTrial(start | {name: size}, parts, [threshold])
                else:
                    self.untested.append((threshold, start | {name: size}))

    def past_short_threshold(self) -> SizeTrial | None:
        """A trial for thresholds that only one side has, if the first sizes are past one."""
        lone = {
            threshold for part in self.remainder.parts for side in part.lone for threshold in side
        }
        thresholds = [
            threshold
            for threshold in self.remainder.thresholds
            if threshold in lone and threshold.kind == "bound"
        ]
        thresholds = [threshold for threshold in thresholds if self._is_past(threshold, 0)]
        if not thresholds or not (found := self.cheapest(thresholds[0])):
            return None
        name, size = found
        return SizeTrial(
            self.start(name) | {name: size}, self.remainder.chosen(thresholds), thresholds, name
        )

    def _is_new_chunk(self, threshold: SizeThreshold) -> bool:
        return threshold.kind == "chunk" and not self._is_passed(threshold)

    def _is_passed(self, threshold: SizeThreshold) -> bool:
        """Whether the first sizes are already far enough past a threshold."""
        return self._is_past(
            threshold, 0 if threshold.kind == "chunk" else threshold.number * PAST_AN_EDGE + 1
        )

    def _is_past(self, threshold: SizeThreshold, margin: float) -> bool:
        try:
            return dims.evaluate(threshold.size, self._first) > threshold.number + margin
        except (KeyError, ZeroDivisionError):
            return False

    def _past(self, name: str, goals: dict[SizeThreshold, int]) -> Iterator[SizeTrial]:
        start, left = self.start(name), sorted(goals, key=goals.__getitem__)
        while left:
            sizes = start | {name: goals[left[-1]]}
            for thresholds in (left, left[-1:]):
                parts = self.remainder.chosen(thresholds)
                if _is_affordable(work := self.remainder.work(parts), sizes):
                    break
            else:
                self.untested.append((left[-1], sizes))
                sizes = (
                    self._affordable(work, name, sizes)
                    if thresholds[0].kind in TABLE_KINDS
                    else start
                )
            left = left[: -len(thresholds)]
            yield from (
                [SizeTrial(sizes, parts, thresholds, name)] if sizes[name] > start[name] else ()
            )

    def _affordable(self, work: TrialCost, name: str, sizes: SymbolSizes) -> SymbolSizes:
        """Smaller sizes that can be tested, since two tables may differ well before their ends."""
        size = sizes[name]
        while size > 1 and not _is_affordable(work, sizes | {name: 8 * size}):
            size //= 2
        return sizes | {name: self.space.next_size(sizes, name, size, -1) or 1}

    def cheapest(self, threshold: SizeThreshold) -> tuple[str, int] | None:
        """The symbol to take past a threshold, and its size. A long cache costs less than a long
        sequence.
        """
        goals = [
            (n, self._goal(threshold, n)) for n in names_in(threshold.size) if n in self._first
        ]
        found = [(name, size) for name, size in goals if size]
        if len(found) < 2:
            return found[0] if found else None
        work = self.remainder.work(self.remainder.chosen([threshold]))
        return min(found, key=lambda one: work.at(self.start(one[0]) | {one[0]: one[1]}))

    def start(self, name: str) -> SymbolSizes:
        """The sizes from which one symbol grows. The batch, and sizes that add to it, are kept
        small.
        """
        if name not in self._starts:
            sums = [names_in(threshold.size) for threshold in self.remainder.thresholds]
            least = {one: 2 for names in sums if name in names for one in names}
            least |= {one: 1 for one, role in self.roles.items() if role == "batch"}
            wishes = {k: n if k == name else least.get(k, n) for k, n in self._first.items()}
            self._starts[name] = self.space.near(wishes) or self._first
        return self._starts[name]

    def crossing(self, threshold: SizeThreshold, name: str) -> int | None:
        """The least size of a symbol at which a threshold is passed."""
        start = self.start(name)

        def value(size: int) -> int:
            return dims.evaluate(threshold.size, start | {name: size})

        try:
            is_remainder = value(ENDLESS_SIZE**2) < ENDLESS_SIZE  # all else grows without end
            if is_remainder or value(ENDLESS_SIZE) <= threshold.number:
                return None
            return 1 + bisect_left(
                range(1, ENDLESS_SIZE), True, key=lambda n: value(n) > threshold.number
            )
        except (KeyError, ZeroDivisionError):
            return None

    def _goal(self, threshold: SizeThreshold, name: str) -> int | None:
        """An odd size well past a threshold, as far as the models allow. None if they end first."""
        start = self.start(name)
        if (crossing := self.crossing(threshold, name)) is None:
            return None
        ends = [end - 1 for table in self._tables if (end := self.crossing(table, name))]
        most = min([self.space.limit(start, name) or ENDLESS_SIZE, *ends])
        wish = min(int(crossing * (1 + PAST_AN_EDGE)) + 1 | 1, most)
        size = self.space.next_size(start, name, wish)
        if size is None or size > most:
            size = self.space.next_size(start, name, wish, -1)
        return size if size and (size >= crossing or threshold.kind in TABLE_KINDS) else None


def _is_affordable(work: TrialCost, sizes: SymbolSizes) -> bool:
    total, largest = work.at(sizes)
    return total <= _MOST_ELEMENTS and largest <= _LARGEST_TENSOR
