"""Finds the stretches of a sequence that are one block, over and over."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

# A block's length is guessed from where its first items come again. Three items are seldom alike
# by chance, and eight guesses get past the attention heads within a transformer's layer.
_GUESSES = 8


class Repetition(NamedTuple):
    start: int
    period: int
    times: int


def repetitions(items: Sequence[int]) -> Iterator[Repetition]:
    """Stretches that do not overlap, from the left; at each start, the one that covers most."""
    total = len(items)
    again = _next_alike(items)
    start = 0
    while start < total:
        best, other = None, again[start]
        for _ in range(_GUESSES):
            period = other - start
            if period <= 0 or other + period > total:
                break
            if items[other - 1] == items[other + period - 1]:
                times = _times(items, start, period)
                if times > 1 and (best is None or times * period > best.times * best.period):
                    best = Repetition(start, period, times)
            other = again[other]
        if best:
            yield best
        start += best.times * best.period if best else 1


def _next_alike(items: Sequence[int]) -> list[int]:
    """For each place, the next at which the same three items start; failing that, the same one."""
    again = [0] * len(items)
    latest: dict[object, int] = {}
    triples = list(zip(items, [*items[1:], -1], [*items[2:], -1, -1]))
    for place in reversed(range(len(items))):
        triple, item = triples[place], items[place]
        again[place] = latest.get(triple) or latest.get(item, 0)
        latest[triple] = latest[item] = place
    return again


def _times(items: Sequence[int], start: int, period: int) -> int:
    end, total = start + period, len(items)
    while end < total and items[end] == items[end - period]:
        end += 1
    return (end - start) // period
