"""Finds how the elements of one tensor are arranged in another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import islice, permutations
from math import prod
from operator import itemgetter
from typing import TypeAlias

import numpy as np

from tracer.compare.record import Arrangement
from tracer.meanings.meaning import Array

FixedShape: TypeAlias = tuple[int, ...]

_MOST_AXES = 5  # longer than 1, for which every order is tried
_SAMPLES = 48


def as_is(before: FixedShape, after: FixedShape) -> Arrangement:
    """The arrangement that only reshapes."""
    return Arrangement(before, tuple(range(len(before))), after)


def _without_ones(shape: FixedShape) -> FixedShape:
    return tuple([size for size in shape if size != 1])


def usual_orders(axes: Sequence[int]) -> list[tuple[int, ...]]:
    """Some axes as they are, with the channels moved to the end, and moved to the front."""
    orders = [tuple(axes)]
    for lead in (1, 0) if len(axes) > 1 else ():  # with a batch axis, and without
        head, rest = axes[:lead], axes[lead:]
        orders += [(*head, *rest[1:], rest[0]), (*head, rest[-1], *rest[:-1])]
    return orders


def usual_arrangements(before: FixedShape, after: FixedShape) -> list[Arrangement]:
    """The usual orders of axes that turn one shape into the other."""
    orders = usual_orders(range(len(before)))
    fits = [
        order
        for order in orders
        if _without_ones(tuple([before[i] for i in order])) == _without_ones(after)
    ]
    fits.sort(key=lambda order: tuple([before[axis] for axis in order]) != after)
    return [Arrangement(before, order, after) for order in dict.fromkeys(fits)]


@lru_cache(maxsize=512)
def transposing(before: FixedShape, after: FixedShape) -> tuple[Arrangement, ...]:
    """The ways to get one shape from the other by ordering axes, the usual ones first."""
    if sorted(_without_ones(before)) != sorted(_without_ones(after)):
        return ()
    found = [*usual_arrangements(before, after), *_reordered(before, after)]
    return _distinct([one for one in found if is_transposing(one)])


def is_transposing(arrangement: Arrangement) -> bool:
    moved = tuple([arrangement.split[axis] for axis in arrangement.order])
    return _without_ones(moved) == _without_ones(arrangement.shape)


def _orders(shape: FixedShape) -> Iterator[FixedShape]:
    ones = [axis for axis, size in enumerate(shape) if size == 1]
    others = [axis for axis, size in enumerate(shape) if size != 1]
    for order in islice(permutations(others), None if len(others) <= _MOST_AXES else 1):
        yield (*ones, *order)


def _reordered(before: FixedShape, after: FixedShape) -> Iterator[Arrangement]:
    return (Arrangement(before, order, after) for order in _orders(before))


def _distinct(found: list[Arrangement]) -> tuple[Arrangement, ...]:
    kept: dict[object, Arrangement] = {}
    for one in found:
        moved = tuple([axis for axis in one.order if one.split[axis] != 1])
        kept.setdefault(None if one.keeps_order else (one.split, moved), one)
    return tuple(kept.values())


@lru_cache(maxsize=256)
def _samples(before: FixedShape, after: FixedShape) -> tuple[tuple[Arrangement, ...], Array, Array]:
    """The arrangements to try, some flat indices into `after`, and where each has those in
    `before`.
    """
    found = [*transposing(before, after), *_reordered(before, after)]
    for order in _orders(after):
        split = tuple([after[axis] for axis in order])
        found.append(Arrangement(split, tuple(np.argsort(order).tolist()), after))
    size, ways = prod(after), _distinct(found)
    places = np.random.default_rng(0).integers(0, size, _SAMPLES) if size > _SAMPLES else None
    places = np.arange(size) if places is None else places
    sources = []
    for way in ways:
        moved = np.unravel_index(places, [way.split[axis] for axis in way.order] or [1])
        steps = [prod(way.split[axis + 1 :]) for axis in way.order] or [1]
        sources.append(sum(at * step for at, step in zip(moved, steps)))
    return ways, places, np.array(sources)


def closest(before: Array, after: Array, most: int = 1) -> list[tuple[float, Arrangement]]:
    """The `most` arrangements under which two tensors of one size differ least, each with its gap.

    The gap is measured on a sample. It is 0 for equal tensors, and near 1 for unrelated ones.
    """
    if not before.size:
        return [(0, as_is(before.shape, after.shape))]
    ways, places, sources = _samples(before.shape, after.shape)
    gaps = _gaps(before.flat[sources], after.flat[places])
    return sorted(zip(gaps, ways), key=itemgetter(0))[:most]


def closest_of_each(
    candidates: Iterable[tuple[int, Array]], after: Array
) -> list[tuple[int, float, Arrangement]]:
    """As `closest`, for some numbered tensors at once. It stops at the first that is equal."""
    tried, rows = [], []
    for number, before in candidates:
        if not before.size:
            return [(number, 0, as_is(before.shape, after.shape))]
        ways, places, sources = _samples(before.shape, after.shape)
        tried.append((number, ways))
        rows.append(before.flat[sources])
        if len(rows) == 1:
            theirs = after.flat[places]  # the places depend only on the size
        # The first element nearly always tells, and is much quicker to compare.
        if theirs.item(0) in rows[-1][:, 0].tolist() and (rows[-1] == theirs).all(1).any():
            break
    gaps, found, end = _gaps(np.concatenate(rows), theirs) if rows else [], [], 0
    for number, ways in tried:
        own = gaps[end : (end := end + len(ways))]
        found.append((number, least := min(own), ways[own.index(least)]))
    return found


def _gaps(rows: Array, sample: Array) -> list[float]:
    """The mean relative difference of each row from a sample. NaN counts as unrelated."""
    ours, theirs = rows * np.ones(1), sample * np.ones(1)
    with np.errstate(all="ignore"):
        gaps = np.fmin(abs(ours - theirs) / (abs(ours) + abs(theirs)) * 1.4, 1.0)
    gaps[ours == theirs] = 0
    return [*map(float, gaps.mean(1))]
