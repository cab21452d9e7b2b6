"""Tells whether two layers have the same weights, up to rounding and a factor per output channel.

Folding a batch norm into a layer leaves such factors. They are not judged here. AFTER's probe is
scaled by them, and the ops that follow must make up for that, or their test fails.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from tracer.compare.arrays.tolerance import spread_indices
from tracer.compare.record import Witness
from tracer.compare.steps.closeness import Closeness, have_same_codes
from tracer.compare.steps.constant_values import ConstantValue, StoredForm
from tracer.compare.steps.layers import Matrix
from tracer.compare.steps.slabs import SlabReader, slab_ranges
from tracer.compare.thresholds import (
    CONSTANT_TOLERANCE,
    FACTOR_DEVIATIONS,
    FEWEST_STEPS,
    HALF_STEP,
    MOST_OFF,
)
from tracer.meanings.meaning import Array

_FEW_LEVELS = 32  # a row is coarse if its largest weight is fewer half steps from 0
_MOST_ROWS = 4096  # the most rows that are searched for a permutation


class WeightRelation(Struct, eq=False):
    """How one layer's weights follow from another's.

    If it `holds`, after[row] = scale[row] * before[rows[row]] + shift[row].
    """

    holds: bool
    scale: Array | None = None  # None: all 1
    doubt: Array | None = None  # how far rounding may have moved each scale
    rows: Array | None = None  # None: in the same order
    shift: Array | None = None
    shift_doubt: Any = 0
    closeness: Closeness = field(default_factory=Closeness)
    misfits: int = 0  # weights that are off by more than rounding
    wrong_rows: list[int] = field(default_factory=list)
    witness: Witness | None = None  # in the matrix, and in the files' own numbers
    witness_scale: float = 1  # the factor that the rest of its row has


def weight_relation(before: Matrix, after: Matrix) -> WeightRelation:
    """Fits AFTER's weights to BEFORE's row by row.

    If that fails, it tries the rows in another order.
    """
    ours, theirs = _rows(before), _rows(after)
    if _is_coded(before) != _is_coded(after):
        return _fitted_to_codes(before, after)
    found = fitted(before, ours, theirs)
    if found.holds or before.rows > _MOST_ROWS or before.columns < 3 or len(found.wrong_rows) < 2:
        return found
    some = spread_indices(before.columns, 256)
    left, right = (
        unit_rows(layer.sample(np.arange(layer.rows), some)) for layer in (before, after)
    )
    rows = abs(right @ left.T).argmax(1)
    if len(set(rows.tolist())) < len(rows) or (rows == np.arange(len(rows))).all():
        return found
    whole = ours.read(0, before.rows)
    moved = fitted(before, SlabReader(lambda a, b: whole.moved(lambda m: m[rows[a:b]])), theirs)
    moved.rows = rows
    return moved if moved.holds else found


def start_alike(before: Matrix, after: Matrix) -> bool:
    """Whether the first rows of two layers are equal as they are.

    If so, weights that a proof has found equal are in the same order too, and need not be read
    again.
    """
    both = before.slabs(), after.slabs()
    ends = next(slab_ranges(before.rows, before.rows * before.columns, *both))
    left, right = (slabs.read(*ends) for slabs in both)
    found = Closeness()
    found.add(left, right)
    return found.holds and bool(np.std(np.asarray(left.array), 1).all())


def _rows(layer: Matrix) -> SlabReader:
    slabs = layer.slabs()
    if not _is_coded(layer):
        return slabs

    def read(start: int, stop: int) -> ConstantValue:
        codes: Any = slabs.read(start, stop).array
        storage = StoredForm(codes.dtype.name, 8)
        return ConstantValue(codes.astype(np.float32), storage, np.float32(0.5), codes=codes)

    return slabs._replace(read=read)


def _is_coded(layer: Matrix) -> bool:
    """Whether it is a table of quantised rows that are scaled only after the look-up."""
    array = layer.first_weights.array if layer.kind == "table" else None
    return array is not None and array.dtype.name in ("int8", "uint8")


def _fitted_to_codes(before: Matrix, after: Matrix) -> WeightRelation:
    """Fits real weights to codes.

    Each row's mean is taken off first, since a zero point shifts it.
    """
    means = np.zeros((2, before.rows), np.float32)

    def centred(side: int, slabs: SlabReader) -> SlabReader:
        def read(start: int, stop: int) -> ConstantValue:
            known: Any = slabs.read(start, stop)
            mean = means[side, start:stop] = known.array.mean(1)
            wider = None if known.error is None else 1.5 * known.error  # the mean is off too
            return replace(known, array=known.array - mean[:, None], error=wider)  # type: ignore[no-any-return]

        return slabs._replace(read=read)

    found = fitted(before, centred(0, _rows(before)), centred(1, _rows(after)))
    found.shift = means[1] - means[0] * (1 if found.scale is None else found.scale)
    step = 1 if _is_coded(after) else 2 * found.closeness.peak / 255
    found.shift_doubt = step * min(FACTOR_DEVIATIONS / before.columns**0.5, 1)
    return found


def fitted(layer: Matrix, ours: SlabReader, theirs: SlabReader) -> WeightRelation:
    """Fits a factor to each row of two matrices that have the shape of a layer's weights."""
    count = layer.rows
    scale, doubt = np.ones(count, np.float32), np.zeros(count, np.float32)
    found = WeightRelation(True)
    for start, stop in slab_ranges(count, count * layer.columns, ours, theirs):
        left, right = ours.read(start, stop), theirs.read(start, stop)
        if not np.array_equal(left.array, right.array):  # type: ignore[arg-type]
            scale[start:stop], doubt[start:stop] = _fit(found, start, left, right)
    found.holds = found.closeness.holds
    found.scale = None if (abs(scale - 1) <= doubt + 1e-6).all() else scale
    found.doubt = doubt if doubt.any() else None
    return found


def _fit(
    found: WeightRelation, start: int, left: ConstantValue, right: ConstantValue
) -> tuple[Array, Array]:
    """The factor of each row of a slab, and how far rounding may have moved that factor."""
    given: list[Any] = [left.array, right.array]
    ours, theirs = (np.asarray(one, np.result_type(one, np.float32)) for one in given)
    left, right = replace(left, array=ours), replace(right, array=theirs)
    peak = abs(ours).max(1, keepdims=True)
    shape = ours / np.where(peak > 0, peak, 1)  # rows of dead channels would underflow
    power = np.maximum(_products(shape, shape), 1)
    top = _products(shape, theirs) / power
    doubt, floor = 0 * top, CONSTANT_TOLERANCE * abs(top) + 1e-30
    is_copied = have_same_codes(left, right)
    if left.error is not None and not is_copied and _are_mostly_equal(ours, theirs):
        top = peak  # most weights were copied, so the factor is exactly 1
    elif left.storage or right.storage:
        scaled = left.times(np.where(peak > 0, top / peak, 1))
        bounds = [one.float_bound if is_copied else one.bound for one in (scaled, right)]
        error = np.broadcast_to(sum([one for one in bounds if one is not None]), ours.shape)
        if not (is_kept := theirs.any(1, keepdims=True)).all():
            # A row that became 0 has lost its factor, and its step may be any number.
            most = max(found.closeness.peak, abs(theirs).max()) / (2 * FEWEST_STEPS)
            if not most and right.error is not None and peak.any():
                found.closeness.note_step(right, float(peak.max()))
            error = np.where(is_kept, error, np.minimum(error, most))
        top, doubt = _within_rounding(shape, theirs, error, power, top)
        floor = floor + doubt * abs(shape)
    scale = np.where(peak > 0, top / peak, 1)
    wrong = found.closeness.add(left.times(scale), right, floor)
    if wrong is not None:
        _note_misfits(found, start, wrong, ours, theirs)
    return scale[:, 0], np.where(peak > 0, doubt / peak, 0)[:, 0]


def _are_mostly_equal(ours: Array, theirs: Array) -> bool:
    return bool(np.count_nonzero(ours != theirs) < MOST_OFF * np.count_nonzero(ours))


def _products(left: Array, right: Array) -> Array:
    return np.einsum("ij,ij->i", left, right)[:, None]  # type: ignore[no-any-return]


def _within_rounding(
    shape: Array, theirs: Array, error: Array, power: Array, top: Array
) -> tuple[Array, Array]:
    """Refines the factor of each row, and says how far rounding may have moved it.

    `shape` is BEFORE's row scaled to a peak of 1, and `top` is the least-squares factor from it to
    AFTER's row.
    """
    # Rounding errors add up like noise, but never to more than their sum.
    moves = abs(shape) * error
    noise = FACTOR_DEVIATIONS * np.sqrt(_products(moves, moves))
    doubt = np.minimum(moves.sum(1, keepdims=True), noise) / power
    # Clipping and a palette draw numbers inwards, by about the share of their power that is lost.
    rest = np.minimum(abs(theirs - top * shape), 2 * error)
    doubt += np.minimum(np.nan_to_num(_products(rest, rest) / (power * abs(top))), abs(top))
    # In a row with only a few levels the errors are not like noise. There each weight allows an
    # interval of factors, and the factor lies where all the intervals overlap.
    if len(rows := np.flatnonzero(abs(top[:, 0]) < _FEW_LEVELS * error[:, 0])):
        ours = shape[rows]
        middles, radii = theirs[rows] / ours, HALF_STEP * error[rows] / abs(ours)
        low = np.where(ours != 0, middles - radii, -np.inf).max(1, keepdims=True)
        high = np.where(ours != 0, middles + radii, np.inf).min(1, keepdims=True)
        fits = (low <= high) & np.isfinite(high - low)
        top[rows] = np.where(fits, (low + high) / 2, top[rows])
        doubt[rows] = np.where(fits, (high - low) / 2, doubt[rows])
    return top, doubt


def _note_misfits(
    found: WeightRelation, start: int, wrong: Array, ours: Array, theirs: Array
) -> None:
    """Records the rows that do not fit, and the worst weight as a witness."""
    rows = np.flatnonzero(wrong.any(1))
    found.wrong_rows += (start + rows).tolist()
    ours, theirs = ours[rows], theirs[rows]
    # The median, since one changed weight must not drag its row's factor along.
    is_large = abs(ours) > 0.01 * abs(ours).max(1, keepdims=True)
    ratios = np.sort(np.where(is_large, theirs / ours, np.nan), 1)
    scale = np.nan_to_num(ratios[np.arange(len(ratios)), is_large.sum(1) // 2], nan=1.0)[:, None]
    gaps = np.nan_to_num(abs(theirs - scale * ours), nan=np.inf)
    is_far = gaps > 0.01 * gaps.max(1, keepdims=True)
    found.misfits += max(int((is_far & wrong[rows]).sum()), len(rows))
    if found.witness is None:
        at = np.unravel_index(gaps.argmax(), gaps.shape)
        place = start + int(rows[at[0]]), int(at[1])
        found.witness = Witness(place, float(ours[at]), float(theirs[at]))
        found.witness_scale = float(scale[at[0], 0])


def unit_rows(rows: Array) -> Array:
    """Each row scaled to length 1."""
    rows = np.nan_to_num(rows.astype(np.float64))
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300))
