"""Compares two constants: whether they hold the same numbers, up to rounding in storage.

A number that was rounded to an integer code lies within half a step of it. A symmetric quantiser
clips its largest numbers by up to a whole step, so a few may lie that far off. Quantisers that tune
their codes or scales on data go further, and the files do not tell that from a slight fault.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from tracer.compare import thresholds
from tracer.compare.arrays.tolerance import typical_magnitude
from tracer.compare.steps.constant_values import ConstantValue, StoredForm
from tracer.compare.steps.constants import ConstantEvaluator
from tracer.compare.steps.slabs import SLAB, long_axis, slab_ranges, slabs_of
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref


class Closeness(Struct, eq=False):
    """The result of comparing two constants. It is built up slab by slab, with `add`."""

    tolerance: float = thresholds.CONSTANT_TOLERANCE
    misfits: int = 0  # numbers that are off by more than rounding
    storages: tuple[StoredForm | None, StoredForm | None] = (None, None)
    peak: float = 0  # the largest number
    step: float = 0  # the largest quantisation step that has moved a number
    _is_tuned: bool = True
    _noise: float = 0
    _power: float = 0

    @property
    def holds(self) -> bool:
        """Whether the constants are equal within rounding."""
        return not self.misfits and not self.is_too_coarse

    @property
    def may_be_tuned(self) -> bool:
        """Whether there are misfits, and all are of the kind that tuning the codes (as GPTQ does)
        causes.
        """
        return bool(self.misfits) and self._is_tuned and not self.is_too_coarse

    @property
    def error(self) -> float:
        """The root mean square of the differences, as a share of that of the numbers."""
        return float(np.sqrt(self._noise / self._power)) if self._power else 0

    @property
    def is_rounded(self) -> bool:
        """Whether it takes a narrow storage to explain the differences."""
        return self.coarsest is not None and self.error > self.tolerance

    @property
    def coarsest(self) -> StoredForm | None:
        return min(filter(None, self.storages), key=lambda one: one.bits, default=None)

    @property
    def is_too_coarse(self) -> bool:
        """Whether the quantisation step is too large to have been chosen for these numbers."""
        storage = self.coarsest
        if storage is None or storage.bits > 16:  # an int32 bias takes its step from its layer
            return False
        # The levels of a float or a palette lie further apart towards its ends.
        bits = min(storage.bits, 2 if storage.is_fitted else 3 if "float" in storage.name else 16)
        fewest = min(2 ** (bits - 1) * thresholds.LEAST_RANGE_USED, thresholds.FEWEST_STEPS)
        return bool(self.step * fewest > self.peak)

    def add(self, ours: ConstantValue, theirs: ConstantValue, floor: Any = None) -> Array | None:
        """Compares one slab. Gives a mask of the misfits, or None if there are none.

        `floor` is an error that every number may have. By default it is the tolerance times a
        typical number.
        """
        left, right = np.broadcast_arrays(*np.atleast_1d(ours.array, theirs.array))  # type: ignore[arg-type]
        self.storages = ours.storage or self.storages[0], theirs.storage or self.storages[1]
        errors = [one.error for one in (ours, theirs) if one.error is not None]
        if len(errors) != 1 and _are_identical(left, right):
            return None
        if left.dtype.kind not in "fc" and right.dtype.kind not in "fc":
            return self._counted(left != right, False)
        if left.flags.c_contiguous != right.flags.c_contiguous:
            # One is a transposed view. Copy it once here, or each later step would be slow.
            left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
        if len(errors) == 2 and have_same_codes(ours, theirs):
            errors = []
        elif len(errors) == 2 and np.all(errors[0] == errors[1]):
            del errors[1]  # with one step size, two roundings differ only at a tie
        if floor is None:
            floor = self.tolerance * typical_magnitude(left) if left.size > 1 else 0
        wide = np.result_type(left, right, np.float32)
        numbers, gaps = left.astype(wide, copy=False), np.subtract(left, right, dtype=wide)
        if wide.kind == "c":
            numbers, gaps = abs(numbers), abs(gaps)
        # In place, here and below: to make an array costs about as much as to fill it.
        self._measure(np.abs(gaps, out=gaps), numbers, errors)
        slack = sum([one.slack for one in (ours, theirs) if one.slack is not None])
        absolute = sum(errors) * np.float32(thresholds.HALF_STEP) + floor + slack
        if (errors or not (ours.share or theirs.share)) and (gaps < absolute).all():
            return None
        allowed = abs(numbers)
        allowed *= self.tolerance + ours.share + theirs.share
        allowed += absolute
        if (is_near := gaps < allowed).all():
            return None
        at = np.unravel_index(np.flatnonzero(~is_near), gaps.shape)
        few = [_picked(one, gaps.shape, at) for one in (ours, theirs)]
        pair: list[Any] = [one.array for one in few]
        flushed = sum([one.float_bound for one in few if one.share])
        excess = np.nan_to_num(
            gaps[at] - np.maximum(allowed[at], flushed), nan=np.inf, posinf=np.inf
        )
        excess[(pair[0] == pair[1]) | (np.isnan(pair[0]) & np.isnan(pair[1]))] = 0
        is_wrong, is_tuned = excess > 0, False
        if errors:
            is_wrong, is_tuned = _beyond_rounding((ours, theirs), few, excess, gaps.size)
            is_tuned = is_tuned and not (is_wrong.any() and _is_systematic(left - right))
        wrong = np.zeros(gaps.shape, bool)
        wrong[at] = is_wrong
        return self._counted(wrong, is_tuned)

    def note_step(self, wiped: ConstantValue, peak: float) -> None:
        """Records the step of numbers up to `peak` that were all rounded to 0."""
        self.step, self.peak = max(self.step, 2 * float(np.max(wiped.error))), max(self.peak, peak)

    def _measure(self, gaps: Array, numbers: Array, errors: list[Any]) -> None:
        noise, power = (float(np.dot(flat := one.ravel("K"), flat)) for one in (gaps, numbers))
        if np.isfinite(noise + power):
            self._noise, self._power = self._noise + noise, self._power + power
        if errors:
            self.peak = max(self.peak, float(numbers.max()), -float(numbers.min()))
        for error in errors:
            if 2 * np.max(error) * thresholds.FEWEST_STEPS > self.peak:
                # A channel of zeros may have any step.
                self.step = max(self.step, 2 * float(np.minimum(error, 2 * gaps).max()))

    def _counted(self, wrong: Array, is_tuned: bool) -> Array | None:
        if not (count := np.count_nonzero(wrong)):
            return None
        self.misfits, self._is_tuned = self.misfits + int(count), self._is_tuned and is_tuned
        return wrong


def _are_identical(left: Array, right: Array) -> bool:
    """The first few numbers nearly always tell, which saves a pass over the rest."""
    return np.array_equal(left.flat[:8], right.flat[:8]) and np.array_equal(left, right)


def have_same_codes(ours: ConstantValue, theirs: ConstantValue) -> bool:
    """Whether two quantised constants have the same codes, so that only their scales can differ."""
    left, right = ours.codes, theirs.codes
    if left is None or right is None or np.shape(left) != np.shape(right):
        return False
    if np.size(left) < thresholds.FEWEST_EQUAL_CODES:
        return False
    shifts = np.subtract(left, right, dtype=np.float32)  # int8 codes are uint8 ones less 128
    return bool(shifts.min() == shifts.max())


def _is_systematic(differences: Array) -> bool:
    """Whether neighbours are off in the same direction, as in a block with a wrong zero point."""
    signs = np.sign(differences)
    along = [np.moveaxis(signs, axis, 0) for axis, size in enumerate(signs.shape) if size > 1]
    if any(np.mean(one[1:] * one[:-1]) > thresholds.MOST_AGREEMENT for one in along):
        return True
    lines = [one for one in along if len(one) >= thresholds.FEWEST_EQUAL_CODES]
    return any((abs(one.sum(0)) == len(one)).any() for one in lines)


def _picked(known: ConstantValue, shape: tuple[int, ...], at: tuple[Array, ...]) -> ConstantValue:
    whole = replace(known, array=np.broadcast_to(known.array, shape))  # type: ignore[arg-type]
    return whole.moved(lambda array: array[at])


def _beyond_rounding(
    sides: tuple[ConstantValue, ConstantValue], few: list[ConstantValue], excess: Array, count: int
) -> tuple[Array, bool]:
    """Checks the `few` numbers that are off by half a step plus `excess`.

    It gives a mask of those that rounding and clipping do not explain, and whether tuned codes
    might.
    """
    half, is_clipped = np.zeros(len(excess), np.float32), np.zeros(len(excess), bool)
    for whole, own, other in zip(sides, few, few[::-1]):
        if own.error is None:
            continue
        half = np.maximum(half, own.error)
        if own.codes is not None:
            is_end = (own.codes == np.min(whole.codes)) | (own.codes == np.max(whole.codes))
            is_outside = is_end & (own.array * (other.array - own.array) >= 0)  # type: ignore[operator]
            is_clipped |= is_outside
            is_rare = np.count_nonzero(is_outside) <= thresholds.MOST_OUTLIERS * count + 1
            if own.storage and own.storage.is_fitted and is_rare:
                excess = np.where(is_outside & np.isfinite(excess), 0, excess)
    is_off = (excess > 0) & ~is_clipped
    share = (np.count_nonzero(is_off) - 1) / count
    is_wrong = (excess > half) | (is_off & (share > thresholds.MOST_OFF))
    is_spread = thresholds.LEAST_TUNED < share <= thresholds.MOST_TUNED
    is_slight = excess <= (2 * thresholds.MOST_TUNED_STEPS - 1) * half
    return is_wrong, bool((is_slight & (is_clipped | is_spread))[is_wrong].all())


def closeness(
    sides: tuple[ConstantEvaluator, ConstantEvaluator], ours: Ref, theirs: Ref, tolerance: float
) -> Closeness | None:
    """Compares two constants, as far as the first slab with a misfit. Their shapes must broadcast.

    None if one of them cannot be read.
    """
    found, size = Closeness(tolerance), ours.fact.size or 0
    if size > SLAB and ours.fact.shape == theirs.fact.shape:
        axis = long_axis(ours)
        both = slabs_of(sides[0], ours, axis), slabs_of(sides[1], theirs, axis)
        ends = slab_ranges(ours.fact.sizes[axis], size, *both)
        pairs: Any = ((both[0].read(*one), both[1].read(*one)) for one in ends)
    else:
        pairs = [(sides[0][ours], sides[1][theirs])]
    for left, right in pairs:
        if left.array is None or right.array is None:
            return None
        if found.add(left, right) is not None:
            break
    return found


def are_equal(
    sides: tuple[ConstantEvaluator, ConstantEvaluator], ours: Ref, theirs: Ref
) -> bool | None:
    """Whether two constants are equal within rounding. None if that cannot be decided."""
    shapes = [
        ref.fact.shape if ref.fact.size else getattr(side[ref].array, "shape", None)
        for side, ref in zip(sides, (ours, theirs))
    ]
    found = closeness(sides, ours, theirs, thresholds.TOLERANCE) if shapes[0] == shapes[1] else None
    return None if found is None or found.may_be_tuned else found.holds
