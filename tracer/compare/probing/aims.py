"""Turns the marks of two cones into values for their roots.

A number that only one side has, or that the two use in unlike ops, is a suspect and comes first.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tracer.compare.probing.questions import Link
from tracer.compare.probing.roots import Roots, carried_back, solved
from tracer.compare.probing.side import Cone, Side
from tracer.compare.steps.marks import Mark, marks
from tracer.compare.thresholds import LEAST_AIM, NO_LIMIT, NO_LIMIT_IN_HALF
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

_MOST_VALUES = 6  # of one mark
_ORDINARY = 50.0  # random probes pass a clamp up to here


class Target(NamedTuple):
    """A value that a tensor of one side should take."""

    side: int
    ref: Ref
    value: float
    is_suspect: bool
    is_needed: bool  # random probes are unlikely to stand in for it
    is_jump: bool


class Aims:
    def __init__(
        self, roots: Roots, after: Side, cones: Sequence[Cone], links: Mapping[Ref, Link]
    ) -> None:
        self._roots, self._sides, self._links = roots, (roots.side, after), links
        self._ops = {*roots.ops, *cones[0].ops}, {*cones[1].ops}
        self._marks = [
            [mark for op in cone.ops for mark in marks(side.flow, op)]
            for side, cone in zip(self._sides, cones)
        ]
        self._ahead = [mark for op in roots.ops for mark in marks(roots.side.flow, op)]

    def kinds(self) -> set[str]:
        return {mark.kind for some in (*self._marks, self._ahead) for mark in some}

    def targets(self, is_half: bool, is_guarded: bool) -> list[Target]:
        limit = NO_LIMIT_IN_HALF if is_half else NO_LIMIT
        found = [
            target
            for side, (own, others) in enumerate((self._marks, self._marks[::-1]))
            for mark in own
            for target in _targets(side, mark, _alike(mark, others), limit, is_guarded)
        ]
        for mark in self._ahead:
            found += _targets(0, mark, mark.values, limit, is_guarded)
        return sorted(found, key=lambda one: (not one.is_needed, not one.is_suspect))

    def root_value(self, target: Target) -> tuple[Ref, Array] | None:
        ref, wanted = target.ref, np.array(target.value)
        if target.side:
            leaf = carried_back(self._sides[1], self._ops[1], ref, wanted)
            if leaf is None or leaf[0] not in self._links:
                return None
            link, wanted = self._links[leaf[0]], leaf[1]
            ref = link.before
            if ref.fact.size and (leaf[0] in self._sides[1].flow.maker or wanted.ndim):
                wanted = solved(link.make, ref, wanted)
        found = carried_back(self._sides[0], self._ops[0], ref, wanted)
        return found if found and found[0] in self._roots.usual else None


def _alike(mark: Mark, others: Sequence[Mark]) -> Array:
    """The other side's numbers for the same purpose. All clamps are alike, however spelt.

    Of two constants with one size, only the numbers that are in the same place count.
    """
    arrays = [
        one.values
        for one in others
        if one.kind == mark.kind and (mark.kind == "clamp" or one.function == mark.function)
    ]
    if len(mark.values) > 2 and (twins := [one for one in arrays if len(one) == len(mark.values)]):
        twin = min(twins, key=lambda one: np.sum(one != mark.values))
        return np.setdiff1d(twin, mark.values[twin != mark.values])
    return np.concatenate([np.zeros(0), *arrays])


def _targets(
    side: int, mark: Mark, others: Array, limit: float, is_guarded: bool
) -> Iterator[Target]:
    is_whole = "int" in (mark.ref.fact.dtype or "")
    values = np.unique(mark.values[abs(mark.values) < (2**31 - 1 if is_whole else limit)])
    gaps = _distances(values, others)
    is_large, is_jump = len(values) > _MOST_VALUES, mark.kind == "jump"
    is_inner = np.isin(np.arange(len(values)), [0, len(values) - 1], invert=True)
    # Of a large constant: what the other side lacks, and then both ends.
    for at in np.lexsort([is_inner & is_large, -gaps])[:_MOST_VALUES]:
        value, is_suspect = float(values[at]), bool(gaps[at])
        value = 0.0 if abs(value) < LEAST_AIM else value
        is_rare = is_whole or is_large or not 1 / _ORDINARY < abs(value or 1) < _ORDINARY
        is_needed = is_jump or (is_guarded if mark.kind == "pole" else is_suspect and is_rare)
        step = 1 if is_whole else abs(value) / 2 or 1
        near = [value + step, value - step] if mark.has_neighbours else []
        if near and not is_whole and is_suspect and value % 1 == 0 and step > 1:
            near.insert(0, value + 1)  # it may be an integer in a float
        for one in [value, *near] if mark.kind != "clamp" or not value else near:
            yield Target(side, mark.ref, one, is_suspect, is_needed, is_jump and one == value)


def _distances(values: Array, others: Array) -> Array:
    """From each value to the nearest of the others."""
    ends = np.concatenate([[-np.inf], np.sort(others), [np.inf]])
    places = np.searchsorted(ends, values)
    return np.asarray(np.minimum(ends[places] - values, values - ends[places - 1]))
