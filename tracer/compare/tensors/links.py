"""Records which weights hold the same numbers, and in what form."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, field

from tracer.compare.pairing.weights import WeightRelation
from tracer.compare.tensors.stored import StoredWeight, WeightView
from tracer.meanings.meaning import Array

# Codes of so few bits may have this share of misfits, and be only a doubt.
# llama.cpp's IQ3_S leaves 5 numbers in 100,000 far off.
_COARSE_BITS, _MOST_STRAYS = 3, 1e-3
_UNLIKE = 0.05  # the factors that are fitted to the codes of one scale lie closer than this


class WeightLink(Struct, eq=False):
    """A weight of the source file and its partner. docs/tensors.md lists the `ways`."""

    weights: tuple[StoredWeight, StoredWeight]
    relation: WeightRelation  # from the source to the other
    ways: list[str] = field(default_factory=list)
    # Where one's rows are only some of the other's, or in another order: the side that has them
    # all, its count of rows, and which are the narrow one's.
    wide: tuple[int, int, Array] | None = None
    folded: Sequence[StoredWeight] = ()  # those that went into its factors or its numbers
    rows: int = 0  # of the matrices that were fitted
    views: tuple[WeightView, WeightView] | None = None  # those matrices
    # What is wrong besides its numbers.
    fault: Literal["shape", "unrelated", "scaled", "batch-norm", "weight-norm"] | None = None

    @property
    def fits(self) -> bool:
        """Whether the numbers agree, or could after tuning by a quantiser or folding by a
        converter.
        """
        found, storage = self.relation, self.relation.closeness.coarsest
        is_coarse = storage and storage.bits <= _COARSE_BITS
        is_stray = is_coarse and 0 < found.misfits <= _MOST_STRAYS * self.count
        return (
            "recomputed" in self.ways
            or found.holds
            or found.closeness.may_be_tuned
            or bool(is_stray)
        )

    @property
    def is_codes(self) -> bool:
        """Whether one side has codes, whose scale is applied to the data later on."""
        has_unit_steps = any(np.all(one.first_weights.error == 0.5) for one in self.weights)
        return self.relation.scale is not None and (
            self.relation.shift is not None or has_unit_steps
        )

    @property
    def is_unexplained(self) -> bool:
        """Whether something that was not identified has gone into its numbers."""
        scale = self.relation.scale
        if "codes" in self.ways and scale is not None and not self.folded:
            return bool(np.ptp(scale) > _UNLIKE * abs(scale).max())
        return "scaled" in self.ways or "recomputed" in self.ways

    @property
    def count(self) -> int:
        return min([weight.size for weight in self.weights])


class WeightLinks:
    def __init__(self, sides: Sequence[Sequence[StoredWeight]]) -> None:
        self.sides = [
            [one for one in side if one.first_weights.array is not None] for side in sides
        ]
        self.of: defaultdict[StoredWeight, list[WeightLink]] = defaultdict(list)
        self.all: list[WeightLink] = []
        self.same_named = _same_named(*self.sides)

    def add(self, link: WeightLink) -> None:
        self.all.append(link)
        for weight in (*link.weights, *link.folded):
            self.of[weight].append(link)

    def fold(self, link: WeightLink, way: str, weights: Sequence[StoredWeight]) -> None:
        link.ways.append(way)
        link.folded = [*link.folded, *weights]
        for weight in weights:
            self.of[weight].append(link)

    def is_open(self, weight: StoredWeight) -> bool:
        """Whether it has no partner yet."""
        return not self.of[weight]

    def has_room(self, weight: StoredWeight) -> bool:
        return sum([link.count for link in self.of[weight]]) < weight.size

    def open(self) -> list[StoredWeight]:
        return [weight for side in self.sides for weight in side if self.is_open(weight)]

    def may_pair(self, one: StoredWeight, other: StoredWeight) -> bool:
        """False if each of the two has the same name as some other weight."""
        names = self.same_named
        return one not in names or other not in names or names[one] is other


def in_order(one: StoredWeight, other: StoredWeight) -> tuple[StoredWeight, StoredWeight]:
    return (other, one) if one.side else (one, other)


def _same_named(
    ours: Iterable[StoredWeight], theirs: Iterable[StoredWeight]
) -> dict[StoredWeight, StoredWeight]:
    """Maps each weight to the other side's of that name, allowing for a prefix."""
    ours, theirs, found = [*ours], [*theirs], dict[StoredWeight, StoredWeight]()
    for short, long in ((ours, theirs), (theirs, ours)):
        endings: defaultdict[str, list[StoredWeight]] = defaultdict(list)
        for weight in long:
            parts = weight.name.split(".")
            for start in range(min(max(len(parts) - 2, 1), 4)):  # "0.weight" could be any layer's
                endings[".".join(parts[start:])].append(weight)
        for weight in short:
            rivals = endings.get(weight.name, ())
            rivals = [one for one in rivals if one.name == weight.name] or rivals
            if weight.name and len(rivals) == 1 and weight not in found and rivals[0] not in found:
                found |= {weight: rivals[0], rivals[0]: weight}
    return found
