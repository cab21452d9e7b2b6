"""Chooses values to aim probes at, from the special points of the ops in two cones.

A number is *suspect* if only one model has it, or if the two use it in different kinds of op.
Suspect numbers are tried first.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tracer.compare.probing.probed_model import Cone, ProbedModel
from tracer.compare.probing.questions import TensorLink
from tracer.compare.probing.roots import Roots, carried_back, solved
from tracer.compare.steps.special_points import SpecialPoint, special_points
from tracer.compare.thresholds import LEAST_AIM, NO_LIMIT, NO_LIMIT_IN_HALF
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

_MOST_VALUES = 6  # of one special point
_ORDINARY = 10.0  # the scales that are tried reach this many times as far as the first probe
_FEWEST = 16  # elements


class TargetValue(NamedTuple):
    """A value that a tensor of one model should take in some trial."""

    side: int
    ref: Ref
    value: float
    is_suspect: bool
    is_needed: bool  # random probes are unlikely to stand in for it
    is_jump: bool
    has_rival: bool  # the other model has the same kind of op with another number


class TargetFinder:
    """The values to aim at in two cones, and the values of the roots that produce them."""

    def __init__(
        self,
        roots: Roots,
        after: ProbedModel,
        cones: Sequence[Cone],
        links: Mapping[Ref, TensorLink],
    ) -> None:
        self._roots, self._sides, self._links = roots, (roots.side, after), links
        self._ops = [{*cone.ops} for cone in cones]
        self._points = [
            [point for op in cone.ops for point in special_points(side.flow, op)]
            for side, cone in zip(self._sides, cones)
        ]
        self._ahead = [point for op in roots.ops for point in special_points(roots.side.flow, op)]

    def kinds(self) -> set[str]:
        return {point.kind for some in (*self._points, self._ahead) for point in some}

    def targets(self, is_half: bool, is_guarded: bool) -> list[TargetValue]:
        """All values to aim at, the most important first.

        `is_half` says that the cones use float16, and `is_guarded` that they test for NaN or Inf.
        """
        limit = NO_LIMIT_IN_HALF if is_half else NO_LIMIT
        found: list[TargetValue] = []
        for side, (own, others) in enumerate((self._points, self._points[::-1])):
            numbers = _NumbersByKind(others)
            for point in own:
                found += self._targets(side, point, numbers.like(point), limit, is_guarded)
        for point in self._ahead:
            found += self._targets(0, point, point.values, limit, is_guarded)
        return sorted(found, key=lambda one: (not one.is_needed, not one.is_suspect))

    def _targets(
        self, side: int, point: SpecialPoint, others: Array, limit: float, is_guarded: bool
    ) -> Iterator[TargetValue]:
        is_whole = "int" in (point.ref.fact.dtype or "")
        values = np.unique(point.values[abs(point.values) < (2**31 - 1 if is_whole else limit)])
        rivals = _nearest(values, others)
        gaps = abs(rivals - values)
        is_large, is_jump = len(values) > _MOST_VALUES, point.kind == "jump"
        is_inner = np.arange(len(values)) % max(len(values) - 1, 1) != 0
        # Of a large constant: what the other side lacks, and then both ends.
        for at in np.lexsort([is_inner & is_large, -gaps])[:_MOST_VALUES]:
            value, is_suspect = float(values[at]), bool(gaps[at])
            value = 0.0 if abs(value) < LEAST_AIM else value
            if point.kind in ("jump", "pole"):
                is_needed = is_jump or is_guarded
            else:
                is_needed = is_suspect and (
                    is_large or not self._is_covered(side, point.ref, values[at])
                )
            if point.kind == "bend" and not is_needed:
                continue
            has_rival = is_suspect and bool(value == values[at] and np.isfinite(rivals[at]))
            near = _neighbours(value, is_whole, is_suspect) if point.has_neighbours else []
            if near and has_rival and is_jump and not is_whole:
                near.insert(0, float(value + rivals[at]) / 2)
            for one in [value, *near] if point.kind != "clamp" or not value else near:
                yield TargetValue(
                    side,
                    point.ref,
                    one,
                    is_suspect,
                    is_needed,
                    is_jump and one == value,
                    has_rival,
                )

    def _is_covered(self, side: int, ref: Ref, value: float) -> bool:
        """Whether random probes, at the scales that are tried, already lie well on each side of a
        value.
        """
        usual = self._sides[side].value(ref)
        if usual is None or usual.dtype.kind != "f" or usual.size < _FEWEST:
            return False
        reach = max(abs(value) / _ORDINARY, 0.3)
        return bool(
            not 0 < abs(value) < 1 / _ORDINARY and usual.min() < -reach and usual.max() > reach
        )

    def root_value(self, target: TargetValue) -> tuple[Ref, Array] | None:
        """A root, and a value for it that brings the target's tensor to the target's value."""
        leaf = self.leaf_value(target)
        found = leaf and carried_back(self._sides[0], self._roots.ops, *leaf)
        return found if found and found[0] in self._roots.usual else None

    def leaf_value(self, target: TargetValue) -> tuple[Ref, Array] | None:
        """The same for a leaf of the cone. The leaf and its value are BEFORE's."""
        side = target.side
        found = carried_back(self._sides[side], self._ops[side], target.ref, np.array(target.value))
        if not side or found is None:
            return found
        leaf, wanted = found
        if (link := self._links.get(leaf)) is None:
            return None
        is_made = link.before.fact.size and (leaf in self._sides[1].flow.maker or wanted.ndim)
        return link.before, solved(link.make, link.before, wanted) if is_made else wanted


class _NumbersByKind:
    """The numbers of one model's special points, by the kind of op. All clamps are one kind."""

    def __init__(self, points: Sequence[SpecialPoint]) -> None:
        self._arrays: defaultdict[Hashable, list[Array]] = defaultdict(list)
        for point in points:
            self._arrays[self._kind(point)].append(point.values)
        self._all = {kind: np.unique(np.concatenate(some)) for kind, some in self._arrays.items()}

    def like(self, point: SpecialPoint) -> Array:
        """Those in ops of the same kind as a point of the other model.

        Of two constants with as many elements, only numbers at the same index count as shared.
        """
        kind, values = self._kind(point), point.values
        rivals = self._arrays[kind] if len(values) > 2 else ()
        if same_length := [one for one in rivals if len(one) == len(values)]:
            nearest = min(same_length, key=lambda one: np.sum(one != values))
            return np.setdiff1d(nearest, values[nearest != values])
        return self._all.get(kind, np.zeros(0))

    @staticmethod
    def _kind(point: SpecialPoint) -> Hashable:
        return point.kind, point.kind == "clamp" or point.function


def _neighbours(value: float, is_whole: bool, is_suspect: bool) -> list[float]:
    step = 1 if is_whole else abs(value) / 2 or 1
    may_be_whole = is_suspect and value % 1 == 0 and step > 1  # such as a position in a float
    return [value + 1] * may_be_whole + [value + step, value - step]


def _nearest(values: Array, others: Array) -> Array:
    """The nearest of the others to each value; infinite if there is none."""
    ends = np.concatenate([[-np.inf], np.sort(others), [np.inf]])
    places = np.searchsorted(ends, values)
    below, above = ends[places - 1], ends[places]
    return np.where(above - values <= values - below, above, below)
