"""Names what was done to a layer's weights that are not the same."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import permutations
from typing import Any

import numpy as np

from tracer.compare.arrays.tolerance import spread
from tracer.compare.faults.codes import misread_codes
from tracer.compare.pairing.weights import WeightRelation, unit
from tracer.compare.record import Reason
from tracer.compare.steps.layers import Layer, sizes
from tracer.meanings.meaning import Array


def weight_fault(before: Layer, after: Layer, found: WeightRelation) -> Reason:
    count, kind = before.rows * before.columns, "weights"
    details = misread_codes(before, after, found) or {"changed": found.misfits, "count": count}
    if "codes" not in details and found.misfits * 8 > count:
        kind, details = _rearranged(before, after, details)
    elif "codes" not in details:
        details |= (
            {"row": found.wrong_rows[0]} if len(found.wrong_rows) == 1 < found.misfits else {}
        )
        is_folded = found.misfits * 4 < before.columns and abs(found.witness_scale - 1) > 0.05
        details |= {"factor": found.witness_scale} if is_folded else {}
    return Reason(kind, details, found.witness, before.op.site, after.op.site)


def part_fault(before: Layer, after: Layer, found: WeightRelation) -> Reason:
    """Of a few weights of the narrower layer, which is a part of the other."""
    details = {"changed": found.misfits, "count": min(before.rows, after.rows) * after.columns}
    return Reason("weights", details, found.witness, before.op.site, after.op.site)


def width_fault(before: Layer, after: Layer) -> Reason:
    details = {
        "shapes": [sizes(layer.weights) for layer in (before, after)],
        "widths": (before.rows, after.rows),
    }
    return Reason("weight-shape", details, None, before.op.site, after.op.site)


def _rearranged(before: Layer, after: Layer, details: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The kind and the details, where most of the weights differ."""
    ours, theirs = before.matrix(before.known.array), after.matrix(after.known.array)
    some, alike = spread(len(ours), 32), _likeness(ours[:64], theirs[:64])
    storage = after.glimpse.storage
    least = 0.97 if storage and storage.bits <= 4 else 0.995
    for how, matrix in _undone(before, after):
        if _likeness(ours[some], matrix[some]) > max(least, alike + 0.4 * (1 - least)):
            return "weight-order", how
    if (gains := _gains(ours, theirs, before.taps)) is not None:
        details["gains"] = gains
    elif np.allclose(np.sort(ours, None), np.sort(theirs, None), 1e-2, 1e-2 * ours.std()):
        return "weight-order", {"how": "shuffled"}
    return "weights", {**details, "likeness": alike}


def _undone(before: Layer, after: Layer) -> Iterator[tuple[dict[str, Any], Array]]:
    """After's matrix with each of the usual mistakes undone."""
    stored, shape = after.known.array, sizes(after.weights)
    assert stored is not None
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    cube = after.matrix(stored).reshape(after.rows, *after.taps, -1)
    for axis in axes if (storage := after.known.storage) and storage.bits == 4 else ():
        if shape[axis] % 2 == 0:
            yield {"how": "nibbles"}, after.matrix(stored.take(np.arange(shape[axis]) ^ 1, axis))
    if after.taps:
        yield (
            {"how": "flipped"},
            np.flip(cube, tuple(range(1, cube.ndim - 1))).reshape(after.rows, -1),
        )
    yield {"how": "inputs-reversed"}, cube[..., ::-1].reshape(after.rows, -1)
    for axis in axes:
        yield {"how": "reversed", "axis": axis}, after.matrix(np.flip(stored, axis))
    for moved in list(permutations(axes))[1:120]:
        order = [moved[axes.index(axis)] if axis in axes else axis for axis in range(len(shape))]
        other = tuple([shape[axis] for axis in order])
        if other == shape:
            yield {"how": "transposed", "order": order}, after.matrix(stored.transpose(order))
            continue
        back = np.argsort(order).tolist()
        how = {"how": "reshaped", "stored": other, "order": back, "shape": shape}
        yield how, after.matrix(stored.reshape(other).transpose(back))
        how = {"how": "transposed", "order": order, "shape": shape}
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
