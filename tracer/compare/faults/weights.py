"""Names the fault in a layer's weights: other numbers, another order, or wrongly decoded codes."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import Literal

import numpy as np

from tracer.compare.arrays.tolerance import spread_indices
from tracer.compare.details import (
    ChangedWeights,
    CoarseCodes,
    Detail,
    WeightOrder,
    WeightShapes,
    WrongScale,
    WrongZeroPoint,
)
from tracer.compare.pairing.weights import WeightRelation, unit_rows
from tracer.compare.record import Reason, ReasonKind
from tracer.compare.steps.closeness import Closeness, have_same_codes
from tracer.compare.steps.constant_values import ConstantValue
from tracer.compare.steps.layers import Layer, fixed_shape
from tracer.compare.steps.slabs import slab_ranges
from tracer.meanings.meaning import Array

_FEWEST_IN_BLOCK = 8  # weights with one scale, from which that scale can be judged


def misread_codes(
    before: Layer, after: Layer, found: WeightRelation
) -> CoarseCodes | WrongScale | WrongZeroPoint | Literal["scale-axis"] | None:
    """Finds a wrong scale or zero point, from the weights that share the witness's scale."""
    close = found.closeness
    if after.first_weights.error is None:
        return None
    if _has_wrong_axis(before, after):
        return "scale-axis"
    if close.is_too_coarse and not close.misfits:
        return CoarseCodes(close.step, close.peak)
    if found.witness is None:
        return None
    (row, column), slabs = found.witness.index, (before.slabs(), after.slabs())
    ends = next(
        one for one in slab_ranges(after.rows, after.rows * after.columns, *slabs) if one[1] > row
    )
    left, right = (one.read(*ends) for one in slabs)
    at = row - ends[0], column
    steps = _steps(right)
    block, step = steps == steps[at], float(steps[at])
    # A whole tensor may share the scale, and one row have another zero point.
    if block[at[0]].sum() >= _FEWEST_IN_BLOCK:
        block[np.arange(len(block)) != at[0]] = False
    ours, theirs = (np.asarray(one.array)[block].astype(float) for one in (left, right))
    is_same = left.error is not None and have_same_codes(left, right)
    if is_same and not np.isclose(wanted := float(_steps(left)[at]), step, 1e-3, 0):
        return WrongScale(step, wanted, has_same_codes=True)
    if len(ours) < _FEWEST_IN_BLOCK or not step:
        return None
    # A factor on a whole row is no fault of the layer's, since a later op may make up for it.
    if is_row := block[at[0]].all() and ours.std() > 0:
        ours = ours * np.polyfit(ours, theirs, 1)[0]
    worst = int(abs(theirs - ours).argmax())
    shifts = (theirs - ours) / step
    if (count := round(np.median(shifts))) and _is_rounding(shifts - count, worst):
        return WrongZeroPoint(step, abs(count))
    factor = float(ours @ theirs / (theirs @ theirs))
    is_alike = not is_row and np.corrcoef(ours, theirs)[0, 1] > 0.9
    if is_alike and abs(factor - 1) > 0.02 and _is_rounding((theirs - ours / factor) / step, worst):
        return WrongScale(step, step * factor, has_same_codes=False)
    return None


def _steps(known: ConstantValue) -> Array:
    return np.broadcast_to(2 * np.asarray(known.error), np.asarray(known.array).shape)


def _is_rounding(steps: Array, worst: int) -> bool:
    """Whether little is left of the differences, and of the `worst` too."""
    return bool(np.mean(abs(steps) < 0.7) > 0.85 and abs(steps[worst]) < 1.1)


def _has_wrong_axis(before: Layer, after: Layer) -> bool:
    """Only a square matrix can take its scales along either axis."""
    if after.rows != after.columns:
        return False
    ours, theirs = (layer.slabs().read(0, layer.rows) for layer in (before, after))
    steps = _steps(theirs)
    if theirs.error is None or (steps == steps.T).all():
        return False
    found = Closeness()
    found.add(ours, theirs.times(steps.T / steps))
    return found.holds


def weight_fault(before: Layer, after: Layer, found: WeightRelation) -> Reason:
    changed = ChangedWeights(found.misfits, before.rows * before.columns)
    detail: Detail | None = misread_codes(before, after, found)
    if detail is None and found.misfits * 8 > changed.total:
        detail = _rearranged(before, after, changed)
    elif detail is None:
        is_one_row = len(found.wrong_rows) == 1 < found.misfits
        is_folded = found.misfits * 4 < before.columns and abs(found.witness_scale - 1) > 0.05
        detail = changed._replace(
            row=found.wrong_rows[0] if is_one_row else None,
            factor=found.witness_scale if is_folded else None,
        )
    kind: ReasonKind = "weight-order" if isinstance(detail, WeightOrder) else "weights"
    return Reason(kind, detail, before.op.site, after.op.site, found.witness)


def part_fault(before: Layer, after: Layer, found: WeightRelation) -> Reason:
    """The fault in a few weights of a layer that is one part of the other side's fused layer."""
    changed = ChangedWeights(found.misfits, min(before.rows, after.rows) * after.columns)
    return Reason("weights", changed, before.op.site, after.op.site, found.witness)


def width_fault(before: Layer, after: Layer) -> Reason:
    shapes = WeightShapes(
        (fixed_shape(before.weights), fixed_shape(after.weights)), (before.rows, after.rows)
    )
    return Reason.between("weight-shape", before.op, after.op, shapes)


def _rearranged(
    before: Layer, after: Layer, changed: ChangedWeights
) -> ChangedWeights | WeightOrder:
    """Describes weights of which many differ. They may be the same numbers in another order."""
    ours, theirs = before.matrix(before.known.array), after.matrix(after.known.array)
    some, alike = spread_indices(len(ours), 32), _likeness(ours[:64], theirs[:64])
    storage = after.first_weights.storage
    least = 0.97 if storage and storage.bits <= 4 else 0.995
    for how, matrix in _undone(before, after):
        if _likeness(ours[some], matrix[some]) > max(least, alike + 0.4 * (1 - least)):
            return how
    if gains := _gains(ours, theirs, before.taps):
        return changed._replace(likeness=alike, gains=gains)
    if np.allclose(np.sort(ours, None), np.sort(theirs, None), 1e-2, 1e-2 * ours.std()):
        return WeightOrder("shuffled")
    return changed._replace(likeness=alike)


def _undone(before: Layer, after: Layer) -> Iterator[tuple[WeightOrder, Array]]:
    """AFTER's matrix with each of the usual mistakes undone."""
    stored, shape = after.known.array, fixed_shape(after.weights)
    assert stored is not None
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    cube = after.matrix(stored).reshape(after.rows, *after.taps, -1)
    for axis in axes if (storage := after.known.storage) and storage.bits == 4 else ():
        if shape[axis] % 2 == 0:
            yield (
                WeightOrder("nibbles"),
                after.matrix(stored.take(np.arange(shape[axis]) ^ 1, axis)),
            )
    if after.taps:
        flipped = np.flip(cube, tuple(range(1, cube.ndim - 1)))
        yield WeightOrder("flipped"), flipped.reshape(after.rows, -1)
    yield WeightOrder("inputs-reversed"), cube[..., ::-1].reshape(after.rows, -1)
    for axis in axes:
        yield WeightOrder("reversed", [axis]), after.matrix(np.flip(stored, axis))
    for moved in list(permutations(axes))[1:120]:
        order = [moved[axes.index(axis)] if axis in axes else axis for axis in range(len(shape))]
        other = tuple([shape[axis] for axis in order])
        if other == shape:
            yield WeightOrder("transposed", order), after.matrix(stored.transpose(order))
            continue
        back = np.argsort(order).tolist()
        how = WeightOrder("reshaped", back, shape, other)
        yield how, after.matrix(stored.reshape(other).transpose(back))
        how = WeightOrder("transposed", order, shape)
        yield how, after.matrix(stored.transpose(order).reshape(shape))


def _gains(ours: Array, theirs: Array, taps: tuple[int, ...]) -> list[float] | None:
    """The factor on each input channel, relative to the first, if that is all that differs."""
    channels = ours.shape[1] // int(np.prod(taps))
    ours, theirs = (one[:64].reshape(min(len(one), 64), -1, channels) for one in (ours, theirs))
    with np.errstate(all="ignore"):
        ratios = (ours * theirs).sum(1) / (ours * ours).sum(1)
        gains = np.median(ratios / ratios[:, :1], 0)
    fits = _likeness((ours * gains).reshape(len(ours), -1), theirs.reshape(len(ours), -1)) > 0.9995
    return gains.tolist() if fits and len(ours) > 2 and np.ptp(gains) > 5e-3 else None


def _likeness(ours: Array, theirs: Array) -> float:
    """The median |cosine| of the rows."""
    return float(np.median(abs((unit_rows(ours) * unit_rows(theirs)).sum(-1))))
