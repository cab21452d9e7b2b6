"""Names what is wrong with quantised weights whose codes are right: a scale or a zero point."""

from __future__ import annotations

from typing import Literal

import numpy as np

from tracer.compare.details import CoarseCodes, WrongScale, WrongZeroPoint
from tracer.compare.pairing.weights import WeightRelation
from tracer.compare.steps.closeness import Closeness, have_same_codes
from tracer.compare.steps.known import Known
from tracer.compare.steps.layers import Layer
from tracer.compare.steps.slabs import ranges
from tracer.meanings.meaning import Array

_FEWEST = 8  # weights with one scale, to tell anything of it


def misread_codes(
    before: Layer, after: Layer, found: WeightRelation
) -> CoarseCodes | WrongScale | WrongZeroPoint | Literal["scale-axis"] | None:
    """The details of a fault, judged by the weights that share the witness's scale."""
    close = found.closeness
    if after.glimpse.error is None:
        return None
    if _has_wrong_axis(before, after):
        return "scale-axis"
    if close.is_too_coarse and not close.misfits:
        return CoarseCodes(close.step, close.peak)
    if found.witness is None:
        return None
    (row, column), slabs = found.witness.index, (before.slabs(), after.slabs())
    ends = next(
        one for one in ranges(after.rows, after.rows * after.columns, *slabs) if one[1] > row
    )
    left, right = (one.read(*ends) for one in slabs)
    at = row - ends[0], column
    steps = _steps(right)
    block, step = steps == steps[at], float(steps[at])
    # A whole tensor may share the scale, and one row have another zero point.
    if block[at[0]].sum() >= _FEWEST:
        block[np.arange(len(block)) != at[0]] = False
    ours, theirs = (np.asarray(one.array)[block].astype(float) for one in (left, right))
    is_same = left.error is not None and have_same_codes(left, right)
    if is_same and not np.isclose(wanted := float(_steps(left)[at]), step, 1e-3, 0):
        return WrongScale(step, wanted, has_same_codes=True)
    if len(ours) < _FEWEST or not step:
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


def _steps(known: Known) -> Array:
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
