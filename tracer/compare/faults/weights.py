"""Names what was done to a layer's weights that are not the same."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations

import numpy as np

from tracer.compare.arrays.tolerance import spread
from tracer.compare.details import ChangedWeights, Detail, WeightOrder, WeightShapes
from tracer.compare.faults.codes import misread_codes
from tracer.compare.pairing.weights import WeightRelation, unit
from tracer.compare.record import Reason, ReasonKind
from tracer.compare.steps.layers import Layer, sizes
from tracer.meanings.meaning import Array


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
    """Of a few weights of the narrower layer, which is a part of the other."""
    changed = ChangedWeights(found.misfits, min(before.rows, after.rows) * after.columns)
    return Reason("weights", changed, before.op.site, after.op.site, found.witness)


def width_fault(before: Layer, after: Layer) -> Reason:
    shapes = WeightShapes((sizes(before.weights), sizes(after.weights)), (before.rows, after.rows))
    return Reason.between("weight-shape", before.op, after.op, shapes)


def _rearranged(
    before: Layer, after: Layer, changed: ChangedWeights
) -> ChangedWeights | WeightOrder:
    """The kind and the details, where most of the weights differ."""
    ours, theirs = before.matrix(before.known.array), after.matrix(after.known.array)
    some, alike = spread(len(ours), 32), _likeness(ours[:64], theirs[:64])
    storage = after.glimpse.storage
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
    """After's matrix with each of the usual mistakes undone."""
    stored, shape = after.known.array, sizes(after.weights)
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
    return float(np.median(abs((unit(ours) * unit(theirs)).sum(-1))))
