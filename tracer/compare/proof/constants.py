"""Tells whether a constant of each model holds the same numbers, but for rounding in storage."""

from __future__ import annotations

from collections.abc import Hashable
from math import isfinite, sin
from typing import NamedTuple

import numpy as np

from tracer.compare.pairing.keys import hashable
from tracer.compare.steps.closeness import Closeness, closeness
from tracer.compare.steps.constants import ConstantEvaluator, is_leaf, own_coding
from tracer.compare.steps.slabs import SLAB, first_rows
from tracer.compare.thresholds import CONSTANT_TOLERANCE
from tracer.ir.constant import Absent, release_behind
from tracer.meanings.elementwise import Copy
from tracer.meanings.meaning import Array
from tracer.meanings.reshaping import Regrouping
from tracer.meanings.views import View
from tracer.steps.graph import in_order
from tracer.steps.record import Ref, Step

_UNRELATED = 1.2  # random rows of one length are 1.41 times that apart; rounding to 0 makes it 1
_FEWEST_SAMPLED = 64
_FEW_BYTES = 1 << 14  # up to this many, a copy is quicker than a call of NumPy
_SIGNATURE = [sin(n * n) for n in range(1, 17)]  # any numbers without a pattern


class ComparisonCache(NamedTuple):
    """The results of comparing constants.

    All rounds of a proof share them, to read weights once.
    """

    closeness: dict[Hashable, Closeness | None]  # by the `_computation_key` of two large constants
    copies: dict[tuple[Ref, Ref], bool]


class ConstantComparer:
    """Compares constants of BEFORE with constants of AFTER, by the cheapest test that decides."""

    def __init__(
        self, before: ConstantEvaluator, after: ConstantEvaluator, cache: ComparisonCache
    ) -> None:
        self.sides, self._cached_closeness = (before, after), cache.closeness
        self.rounded: list[Closeness] = []  # the pairs that are equal only within rounding
        self._copies = cache.copies
        # Once glibc has freed a block this large, it keeps twice as much for reuse. Otherwise it
        # returns each slab's arrays to the system, and page faults take up to half of the time.
        np.empty(16 * SLAB, np.float32)

    def are_alike(self, ours: Ref, theirs: Ref, is_exact: bool = False) -> bool:
        """Whether two constants are equal within rounding. Their shapes must broadcast.

        Constants whose bytes are missing count as equal here. A later check makes their region
        undecided.
        """
        if self._are_copies(ours, theirs):
            return True
        left, right = map(first_rows, self.sides, (ours, theirs))
        if left.array is None or right.array is None:
            return (left.is_absent or right.is_absent) and ours.fact.size == theirs.fact.size
        if None in (ours.fact.size, theirs.fact.size) and left.array.shape != right.array.shape:
            return False  # such as two hash tables, whose lengths the trace does not know
        if (left.array.dtype.kind in "iu") != (right.array.dtype.kind in "iu"):
            return False
        if is_exact or "O" in (left.array.dtype.kind, right.array.dtype.kind):
            old, new = self.sides[0][ours].array, self.sides[1][theirs].array
            if old is None or new is None:
                return False
            is_fitting = old.shape == new.shape or 1 in (old.size, new.size)
            return is_fitting and bool(np.all(old == new))
        if (ours.fact.size or 0) > SLAB and _look_unrelated(left.array, right.array):
            return False
        found = self._closeness(ours, theirs)
        if found and found.holds and found.is_rounded:
            self.rounded.append(found)
        return found is not None and found.holds

    def signature(self, side: int, ref: Ref) -> float:
        """A number that is nearly the same for nearly equal constants, to sort candidates by."""
        array = first_rows(self.sides[side], ref).array
        if array is None or array.dtype.kind not in "fiu":
            return 0
        some = array.flat[: len(_SIGNATURE)].tolist()
        return float(sum([x * weight for x, weight in zip(some, _SIGNATURE) if isfinite(x)]))

    def _closeness(self, *pair: Ref) -> Closeness | None:
        if (pair[0].fact.size or 0) <= SLAB:
            return closeness(self.sides, pair[0], pair[1], CONSTANT_TOLERANCE)
        key = *map(_computation_key, self.sides, pair), pair[0].fact.shape == pair[1].fact.shape
        if key not in self._cached_closeness:
            self._cached_closeness[key] = closeness(
                self.sides, pair[0], pair[1], CONSTANT_TOLERANCE
            )
        return self._cached_closeness[key]

    def _are_copies(self, *goal: Ref) -> bool:
        """Whether the same steps make both constants from the same bytes. Nothing is decoded."""
        if goal[0].constant and goal[1].constant:
            return self._have_equal_bytes(goal[0], goal[1])
        pending = [(goal[0], goal[1])]
        met = {*pending}
        for pair in pending:
            ours, theirs = (
                None if is_leaf(ref, step := side.step_of(ref)) else step
                for side, ref in zip(self.sides, pair)
            )
            if ours is None and theirs is None:
                if not self._have_equal_bytes(*pair):
                    return False
                continue
            if ours is None or theirs is None or pair[0].fact.shape != pair[1].fact.shape:
                return False
            if ours.results.index(pair[0]) != theirs.results.index(pair[1]):
                return False
            is_same = hashable(ours.meaning) == hashable(theirs.meaning)
            if not is_same or len(ours.operands) != len(theirs.operands):
                return False
            pending += [one for one in zip(ours.operands, theirs.operands) if one not in met]
            met.update(zip(ours.operands, theirs.operands))
        return True

    def _have_equal_bytes(self, ours: Ref, theirs: Ref) -> bool:
        if (ours, theirs) not in self._copies:
            self._copies[ours, theirs] = _have_equal_bytes(ours, theirs)
        return self._copies[ours, theirs]


def _look_unrelated(ours: Array, theirs: Array) -> bool:
    """Whether the first rows already look unrelated, so that the rest need not be read."""
    if ours.shape != theirs.shape or ours.size < _FEWEST_SAMPLED or ours.dtype.kind != "f":
        return False
    gap, *sizes = map(np.linalg.norm, (ours - theirs, ours, theirs))
    return bool(gap > _UNRELATED * max(sizes))


def _have_equal_bytes(ours: Ref, theirs: Ref) -> bool:
    forms = [
        (ref.fact.dtype, ref.fact.shape, ref.fact.contents, ref.value and ref.value.quantization)
        for ref in (ours, theirs)
    ]
    if forms[0] != forms[1] or ours.fact.is_concrete:
        return forms[0] == forms[1]
    left, right = ours.constant, theirs.constant
    if left is None or right is None or Absent in (type(left.payload), type(right.payload)):
        return False
    old, new = left.load(), right.load()
    if (left.high_first, left.coding) != (right.high_first, right.coding):
        return False
    if not (old and isinstance(old, bytes | memoryview) and isinstance(new, bytes | memoryview)):
        return hashable(left) == hashable(right)
    if len(old) <= _FEW_BYTES:
        return bytes(old) == bytes(new)
    first, second = np.frombuffer(old, np.uint8), np.frombuffer(new, np.uint8)
    for start in range(0, len(first) if len(first) == len(second) else 0, 4 * SLAB):
        stop = start + 4 * SLAB
        for data in (old, new):
            release_behind(data, start, stop)
        if not np.array_equal(first[start:stop], second[start:stop]):
            return False
    return len(first) == len(second)


def _computation_key(constants: ConstantEvaluator, goal: Ref) -> Hashable:
    """A key for how a constant is computed from stored tensors. Reshapes are left out of it.

    So the two uses of a tied embedding have one key, and its weights are compared once.
    """

    def step_of(ref: Ref) -> Step | None:
        return None if constants.is_leaf(ref) else constants.step_of(ref)

    numbers: dict[Ref, Hashable] = {}
    lines: list[Hashable] = []

    def name(ref: Ref) -> Hashable:
        if ref in numbers:
            return numbers[ref]
        if ref.fact.is_concrete and not own_coding(ref):
            return ref.fact.dtype, hashable(ref.fact.contents)
        return (ref.constant, ref.value if own_coding(ref) else None) if ref.constant else ref

    for step in in_order([goal], step_of):
        meaning = step.meaning
        if isinstance(meaning, Copy | Regrouping) or (
            type(meaning) is View and len(meaning.order) < 2
        ):
            numbers[step.results[0]] = name(step.operands[0])
            continue
        lines.append((hashable(meaning), *[(name(ref), ref.fact.shape) for ref in step.operands]))
        numbers.update({ref: (len(lines), place) for place, ref in enumerate(step.results)})
    return name(goal), *lines
