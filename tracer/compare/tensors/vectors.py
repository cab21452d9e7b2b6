"""Pairs vectors: biases and the weights of norms. These look alike, so the nearest is tried."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from tracer.compare.pairing.weights import WeightRelation
from tracer.compare.record import Witness
from tracer.compare.steps.constant_values import ConstantValue
from tracer.compare.tensors.links import WeightLink, WeightLinks, in_order
from tracer.compare.tensors.stored import StoredWeight
from tracer.meanings.meaning import Array

_FEWEST = 8  # numbers, to be known again after a change
_NEAR = 0.1  # of the usual distance of a vector's numbers from their median
_MOST_SORTED = 1 << 24


class VectorPart(NamedTuple):
    """A vector, or some of its elements."""

    weight: StoredWeight
    rows: Array | None = None
    way: str = ""


class VectorPairing:
    def __init__(self, links: WeightLinks) -> None:
        """Pair the matrices first: a bias is packed and ordered as the rows of its layer are."""
        self._links = links
        self._known = {one: one.whole() for side in links.sides for one in side if not one.views}
        self._by_size: defaultdict[tuple[int, int], list[StoredWeight]] = defaultdict(list)
        for weight in self._known:
            self._by_size[weight.side, weight.size].append(weight)
        self._placings: defaultdict[tuple[int, int], dict[object, tuple[int, Array, str]]]
        self._placings = defaultdict(dict)
        for link in links.all:
            if link.wide:
                side, count, rows = link.wide
                way = next((one for one in link.ways if one != "transposed"), "")
                self._placings[side, len(rows)][count, rows.tobytes()] = count, rows, way
        self._pools: dict[tuple[int, int], tuple[list[VectorPart], Array]] = {}

    def __contains__(self, weight: StoredWeight) -> bool:
        return weight in self._known

    def numbers(self, weight: StoredWeight) -> Array:
        return np.asarray(self._known[weight].array).real.astype(np.float64)

    def known(self, weight: StoredWeight) -> ConstantValue:
        return self._known[weight]

    def pair(self) -> None:
        for weight, known in self._known.items():
            if self._links.is_open(weight) and (link := self.found(weight, known)):
                self._links.add(link)

    def pair_reshaped(self) -> None:
        """A vector may have more axes on one side, as a bias has for each head or group."""
        links = self._links
        for weight in links.open():
            is_sought = weight.views and self._by_size[1 - weight.side, weight.size]
            if is_sought and (link := self.found(weight, weight.whole())):
                link.ways.append("reshaped")
                links.add(link)

    def pair_loosely(self) -> None:
        """What is left may be scaled, or stored plus 1 as Gemma's norms are, or changed."""
        links = self._links
        for weight, known in self._known.items():
            if not (links.is_open(weight) and weight.is_real and weight.size >= _FEWEST):
                continue
            more = replace(known, array=self.numbers(weight) + 1, slack=known.bound, error=None)
            if (link := self.found(weight, more)) and np.ptp(self.numbers(weight)):
                link.ways.append("plus-one")
                links.add(link)
            elif link := self.like(weight, known):
                links.add(link)

    def found(self, weight: StoredWeight, known: ConstantValue) -> WeightLink | None:
        """Links `weight` to the other side's vector that holds `known`: its numbers, or ones made
        from them.
        """
        places, pool = self._pool(1 - weight.side, weight.size)
        gaps = abs(pool - np.nan_to_num(np.asarray(known.array).real)).sum(1)
        same_named = self._links.same_named.get(weight)
        nearest = [places[at] for at in np.flatnonzero(gaps <= gaps.min(initial=np.inf))]
        nearest.sort(
            key=lambda one: (one.weight is not same_named, bool(self._links.of[one.weight]))
        )
        named = [place for place in places if place.weight is same_named][:1]
        for place in [*nearest[:1], *named]:
            if self._links.may_pair(weight, place.weight):
                link = self._link(weight, known, place)
                if link.fits:
                    return link
        return None

    def like(self, weight: StoredWeight, known: ConstantValue) -> WeightLink | None:
        """A vector without a partner that is these numbers but for a factor, or a few changes."""
        ours = np.asarray(known.array).real
        usual = np.median(abs(ours - np.median(ours)))
        for place, theirs in zip(*self._pool(1 - weight.side, weight.size)) if usual else ():
            taken = sum([link.count for link in self._links.of[place.weight]])
            if taken + weight.size > place.weight.size:
                continue
            if not self._links.may_pair(weight, place.weight):
                continue
            factor = float(np.median(theirs[ours != 0] / ours[ours != 0]))
            if factor and np.median(abs(theirs / factor - ours)) < _NEAR * usual:
                scaled = self._link(weight, known.times(factor), place)
                scaled.relation.scale = np.array([1 / factor if weight.side else factor])
                return scaled if scaled.fits else self._link(weight, known, place)
        return None

    def _pool(self, side: int, size: int) -> tuple[list[VectorPart], Array]:
        if (side, size) not in self._pools:
            places = list(self._places(side, size))
            rows = [self.numbers(w)[slice(None) if at is None else at] for w, at, _ in places]
            self._pools[side, size] = places, np.nan_to_num(np.reshape(rows, (len(rows), size)))
        return self._pools[side, size]

    def _places(self, side: int, size: int) -> Iterator[VectorPart]:
        yield from map(VectorPart, self._by_size[side, size])
        for count, rows, way in self._placings[side, size].values():
            yield from (VectorPart(weight, rows, way) for weight in self._by_size[side, count])

    def _link(self, weight: StoredWeight, known: ConstantValue, place: VectorPart) -> WeightLink:
        other, rows, way = place
        theirs = self._known[other] if rows is None else self._known[other].moved(lambda a: a[rows])
        found = compared(*((theirs, known) if weight.side else (known, theirs)))
        wide = None if rows is None else (other.side, other.size, rows)
        return WeightLink(in_order(weight, other), found, [way] * bool(way), wide)


def compared(ours: ConstantValue, theirs: ConstantValue) -> WeightRelation:
    """The relation of two flat tensors, with no factor allowed between them."""
    found = WeightRelation(True)
    wrong = found.closeness.add(ours, theirs)
    found.holds = found.closeness.holds
    if wrong is not None:
        left, right = (np.asarray(one.array).real.astype(np.float64) for one in (ours, theirs))
        at = int(np.where(wrong, np.nan_to_num(abs(left - right), nan=np.inf), -1).argmax())
        found.misfits, found.witness = int(wrong.sum()), Witness((at,), left[at], right[at])
    return found


def pair_shuffled(links: WeightLinks) -> None:
    """The same numbers in an order that no view has, as after a Flatten in another layout."""
    left: defaultdict[int, list[list[StoredWeight]]] = defaultdict(lambda: [[], []])
    for weight in links.open():
        if weight.is_real and _FEWEST <= weight.size <= _MOST_SORTED:
            left[weight.size][weight.side].append(weight)
    for ours, theirs in left.values():
        keys = {one: _quantiles(one) for one in (*ours, *theirs) if ours and theirs}
        for weight in ours if theirs else ():
            other = min(theirs, key=lambda one: abs(keys[one] - keys[weight]).sum())
            is_near = np.allclose(keys[weight], keys[other], 1e-2) and np.ptp(keys[weight])
            if is_near and links.is_open(other) and links.may_pair(weight, other):
                found = compared(_sorted(weight), _sorted(other))
                if found.holds:
                    links.add(WeightLink((weight, other), found, ["shuffled"]))


def _quantiles(weight: StoredWeight) -> Array:
    numbers = np.sort(np.asarray(weight.whole().array))
    return numbers[[len(numbers) * part // 8 for part in (0, 1, 2, 5, 6, 7)]]


def _sorted(weight: StoredWeight) -> ConstantValue:
    known = weight.whole()
    order = np.argsort(np.asarray(known.array))
    return known.moved(lambda array: array[order])
