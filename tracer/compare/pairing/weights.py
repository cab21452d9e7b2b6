"""Whether two layers have the same weights, up to a factor per output channel and to rounding.

The factors are what folding a batch norm leaves behind. They are not judged here: after's result
is scaled by them, and whatever follows the layers has to make up for that.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tracer.compare.arrays.tolerance import spread
from tracer.compare.record import Witness
from tracer.compare.steps.layers import Layer
from tracer.meanings.meaning import Array

_FLOAT = 1e-5  # of a row's largest weight: a few roundings of float32
_BLOCK = 1 << 16  # elements at a time, to stay in the cache
_FEW_LEVELS = 32  # half steps, up to a row's largest weight
_MOST_ROWS = 4096  # that are searched for a permutation


@dataclass(slots=True, eq=False)
class Relation:
    """after[row] = scale[row] * before[rows[row]] + shift[row], if it `holds`."""

    holds: bool
    scale: Array | None = None  # None: all 1
    doubt: Array | None = None  # how far rounding may have moved each scale
    rows: Array | None = None  # None: in the same order
    shift: Array | None = None
    shift_doubt: Any = 0
    misfits: int = 0  # weights that are off by more than rounding
    witness: Witness | None = None


def relation(before: Layer, after: Layer) -> Relation:
    (ours, first), (theirs, second) = _weights(before), _weights(after)
    errors = [first, second]
    if _is_coded(before) != _is_coded(after):
        means = ours.mean(1), theirs.mean(1)
        wider = [None if error is None else 1.5 * error for error in errors]
        found = _fitted(ours - means[0][:, None], theirs - means[1][:, None], wider)
        found.shift = means[1] - means[0] * (1 if found.scale is None else found.scale)
        found.shift_doubt = np.ptp(theirs) / 255 * min(3 / ours.shape[1] ** 0.5, 1)
        return found
    found = _fitted(ours, theirs, [None, None] if _is_coded(before) else errors)
    if found.holds or len(ours) > _MOST_ROWS or ours.shape[1] < 3 or found.misfits < 3:
        return found
    some = spread(ours.shape[1], 256)
    rows = abs(unit(theirs[:, some]) @ unit(ours[:, some]).T).argmax(1)
    if len(set(rows.tolist())) == len(rows):
        moved = _fitted(ours[rows], theirs, [None if first is None else first[rows], second])
        moved.rows = rows
        return moved if moved.holds else found
    return found


def _weights(layer: Layer) -> tuple[Array, Array | None]:
    """The matrix, and how far rounding may have moved each element."""
    bound = 0.5 if _is_coded(layer) else layer.known.bound
    return layer.matrix(layer.known.array), None if bound is None else layer.matrix(bound)


def _is_coded(layer: Layer) -> bool:
    """Whether it is a table of quantised rows, which are scaled after they are looked up."""
    array = layer.known.array
    return layer.kind == "table" and array is not None and array.dtype.name in ("int8", "uint8")


def _fitted(ours: Array, theirs: Array, errors: list[Array | None]) -> Relation:
    count = max(_BLOCK // ours.shape[1], 64 if ours.strides[0] < ours.strides[1] else 1)
    found = Relation(True, np.ones(len(ours), np.float32), np.zeros(len(ours), np.float32))
    for start in range(0, len(ours), count):
        part = slice(start, start + count)
        if not np.array_equal(ours[part], theirs[part]):
            bounds = [None if error is None else error[part] for error in errors]
            _fit(found, part, ours[part], theirs[part], bounds)
    assert found.scale is not None and found.doubt is not None
    found.holds = not found.misfits
    if (abs(found.scale - 1) <= found.doubt + 1e-6).all():
        found.scale = None
    if not found.doubt.any():
        found.doubt = None
    return found


def _fit(found: Relation, part: slice, ours: Array, theirs: Array, errors: list[Any]) -> None:
    assert found.scale is not None and found.doubt is not None
    ours, theirs = (np.asarray(one, np.result_type(one, np.float32)) for one in (ours, theirs))
    peak = abs(ours).max(1, keepdims=True)
    shape = ours / np.where(peak > 0, peak, 1)  # rows of dead channels would underflow
    power = np.maximum(np.einsum("ij,ij->i", shape, shape)[:, None], 1)
    top = np.einsum("ij,ij->i", shape, theirs)[:, None] / power
    allowed, doubt = _FLOAT * abs(top) + 1e-30, 0 * top
    if errors[0] is not None or errors[1] is not None:
        factors = abs(np.where(peak > 0, top / peak, 1)), 1
        error: Any = sum(e * k for e, k in zip(errors, factors) if e is not None)
        # Roundings add up as noise, but never to more than their sum.
        moves = abs(shape) * error
        noise = 3 * np.sqrt((moves * moves).sum(1, keepdims=True))
        doubt = np.minimum(moves.sum(1, keepdims=True), noise) / power
        # They are no noise in a row that has only a few levels.
        if (rows := (abs(top[:, 0]) < _FEW_LEVELS * error[:, 0]) & (peak[:, 0] > 0)).any():
            top[rows], doubt[rows] = _feasible(shape[rows], theirs[rows], 1.02 * error[rows])
        allowed = allowed + 1.02 * error + doubt * abs(shape)
    scale = np.where(peak > 0, top / peak, 1)
    wrong = ~(abs(theirs - top * shape) <= allowed)
    if wrong.any() and (rows := (wrong & (ours != theirs)).any(1)).any():
        _note_misfits(
            found, part.start + np.flatnonzero(rows), ours[rows], theirs[rows], allowed[rows]
        )
    found.scale[part] = scale[:, 0]
    found.doubt[part] = np.where(peak > 0, doubt / peak, 0)[:, 0]


def _feasible(ours: Array, theirs: Array, error: Array) -> tuple[Array, Array]:
    """The middle and half the width of each row's range of factors that rounding allows."""
    middles, radii = theirs / ours, error / abs(ours)
    low = np.where(ours != 0, middles - radii, -np.inf).max(1, keepdims=True)
    high = np.where(ours != 0, middles + radii, np.inf).min(1, keepdims=True)
    return (low + high) / 2, np.maximum(high - low, 0) / 2


def _note_misfits(found: Relation, rows: Array, ours: Array, theirs: Array, allowed: Array) -> None:
    # The median, since one changed weight must not drag its row's factor along.
    is_large = abs(ours) > 0.01 * abs(ours).max(1, keepdims=True)
    ratios = np.sort(np.where(is_large, theirs / ours, np.nan), 1)
    scale = np.nan_to_num(ratios[np.arange(len(ratios)), is_large.sum(1) // 2], nan=1.0)[:, None]
    gaps = np.nan_to_num(abs(theirs - scale * ours), nan=np.inf)
    found.misfits += max(int((gaps > allowed).sum()), len(rows))
    if found.witness is None:
        at = np.unravel_index(gaps.argmax(), gaps.shape)
        numbers = float(scale[at[0], 0] * ours[at]), float(theirs[at])
        found.witness = Witness((int(rows[at[0]]), int(at[1])), *numbers)


def unit(rows: Array) -> Array:
    rows = np.nan_to_num(rows.astype(np.float64))
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1e-300))
