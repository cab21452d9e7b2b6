"""Whether a constant of each model holds the same numbers, up to how they were stored."""

from __future__ import annotations

import numpy as np

from tracer.compare.arrays.tolerance import typical
from tracer.compare.pairing.identical import plain
from tracer.compare.steps.constants import Constants, Known, is_leaf
from tracer.compare.thresholds import CONSTANT_TOLERANCE
from tracer.ir.constant import Absent
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

_BLOCK = 1 << 17  # elements at a time, to stay in the cache
_SIGNATURE = np.random.default_rng(0).standard_normal(16)


class ConstantPairs:
    def __init__(self, before: Constants, after: Constants) -> None:
        self.sides = before, after
        self._copies: dict[tuple[Ref, Ref], bool] = {}

    def are_alike(self, ours: Ref, theirs: Ref, is_exact: bool = False) -> bool:
        """Their shapes must broadcast. Missing bytes are alike: the region gets its doubt later."""
        if self._are_copies(ours, theirs):
            return True
        left, right = self.sides[0][ours], self.sides[1][theirs]
        if left.array is None or right.array is None:
            return (left.is_absent or right.is_absent) and ours.fact.size == theirs.fact.size
        if not {left.array.dtype.kind, right.array.dtype.kind} <= {*"fc"} or is_exact:
            is_kin = (left.array.dtype.kind in "iu") == (right.array.dtype.kind in "iu")
            return is_kin and bool((left.array == right.array).all())
        return _are_near(left, right)

    def signature(self, side: int, ref: Ref) -> float:
        """A number that is near for alike constants, to sort many of one shape by."""
        array = self.sides[side][ref].array
        if array is None or array.dtype.kind not in "fiu":
            return 0
        some = np.nan_to_num(array.flat[: len(_SIGNATURE)].astype(float))
        return float(some @ _SIGNATURE[: len(some)])

    def _are_copies(self, *goal: Ref) -> bool:
        """The same steps on the same bytes. Nothing need be decoded to see that."""
        pending = [(goal[0], goal[1])]
        met = {*pending}
        for pair in pending:
            ours, theirs = (
                None if is_leaf(ref, step := side.step_of(ref)) else step
                for side, ref in zip(self.sides, pair)
            )
            if ours is None and theirs is None:
                if pair not in self._copies:
                    self._copies[pair] = _have_equal_bytes(*pair)
                if not self._copies[pair]:
                    return False
                continue
            if ours is None or theirs is None or pair[0].fact.shape != pair[1].fact.shape:
                return False
            forms = [
                (plain(step.meaning), len(step.operands), step.results.index(ref))
                for step, ref in zip((ours, theirs), pair)
            ]
            if forms[0] != forms[1]:
                return False
            pending += [one for one in zip(ours.operands, theirs.operands) if one not in met]
            met.update(zip(ours.operands, theirs.operands))
        return True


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
    if not (isinstance(old, bytes | memoryview) and isinstance(new, bytes | memoryview)):
        return plain(left) == plain(right)
    first, second = np.frombuffer(old, np.uint8), np.frombuffer(new, np.uint8)
    starts = range(0, len(first), 4 * _BLOCK)
    parts = (slice(start, start + 4 * _BLOCK) for start in starts)
    return len(first) == len(second) and all(np.array_equal(first[p], second[p]) for p in parts)


def _are_near(ours: Known, theirs: Known) -> bool:
    assert ours.array is not None and theirs.array is not None
    floor = CONSTANT_TOLERANCE * typical(ours.array) if ours.array.size > 1 else 0
    bounds = [bound for known in (ours, theirs) if (bound := known.bound) is not None]
    arrays: list[Array] = [*np.broadcast_arrays(*np.atleast_1d(ours.array, theirs.array, *bounds))]
    rows = max(_BLOCK * len(arrays[0]) // max(arrays[0].size, 1), 1)
    for start in range(0, len(arrays[0]), rows):
        left, right, *errors = (array[start : start + rows] for array in arrays)
        if not (is_equal := left == right).all():
            gaps = abs(left - right)
            allowed = CONSTANT_TOLERANCE * abs(left) + floor + 1.02 * sum(errors)
            if not (is_equal | ((gaps <= allowed) & np.isfinite(gaps))).all():
                return False
    return True
