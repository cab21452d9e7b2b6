"""The arithmetic of tracer.meanings.detection, in the precision of its operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import ceil
from typing import TypeAlias

import numpy as np
from msgspec import Struct

from tracer.meanings.meaning import Array

# Gives the overlap of one box with each of some others.
Overlaps: TypeAlias = Callable[[int, Array], Array]

_MOST_SAMPLES = 1 << 12  # along one axis of a box: no feature map is as large


def overlaps_of(boxes: Array, encoding: str, empty_pairs_are_nan: bool = False) -> Overlaps:
    """A function that gives the intersection over union of these boxes."""
    if encoding == "overlaps":
        return lambda one, others: boxes[others, one]
    low, high = boxes[:, :2], boxes[:, 2:]
    if encoding == "centers":
        low, high = low - high / 2, low + high / 2
    elif encoding == "corners":
        low, high = np.minimum(low, high), np.maximum(low, high)
    areas = (high - low).prod(1)

    def overlaps(one: int, others: Array) -> Array:
        sides = np.minimum(high[one], high[others]) - np.maximum(low[one], low[others])
        shared = np.maximum(sides, 0).prod(1)
        shares: Array = shared / (areas[one] + areas[others] - shared)
        return shares if empty_pairs_are_nan else np.where(shared > 0, shares, 0)

    return overlaps


class Suppression(Struct):
    """The settings of one suppression. `limit` is on the overlap, and `floor` on the score."""

    most: int
    limit: float
    floor: float
    sigma: float = 0.0
    drops_at_limit: bool = False
    soft_has_limit: bool = True
    requeues: bool = False

    def kept(self, overlaps: Overlaps, scores: Array) -> list[tuple[int, float]]:
        """The index and the score of each box that is kept."""
        (left,) = np.nonzero(scores > self.floor)
        scores = scores[left]
        if self.sigma > 0 and scores.min(initial=0) < 0:
            raise ValueError("a negative score would grow as it decays")
        found: list[tuple[int, float]] = []
        most = min(self.most, len(left))
        while len(left) and len(found) < most:
            best = scores.argmax()
            if self.requeues and np.count_nonzero(scores == scores[best]) > 1:
                raise ValueError("the order of equal scores is undefined")
            found.append((int(left[best]), float(scores[best])))
            shares = overlaps(left[best], left)
            stays = ~(shares >= self.limit if self.drops_at_limit else shares > self.limit)
            if self.sigma > 0:
                scores = scores * np.exp(-0.5 / self.sigma * shares * shares)
                stays = (stays | (not self.soft_has_limit)) & ~(scores <= self.floor)
            stays[best] &= self.requeues
            left, scores = left[stays], scores[stays]
            if np.isnan(scores).any():
                raise ValueError("a score has decayed by 0/0")
        return found

    def best_of_classes(
        self, overlaps: Sequence[Overlaps], scores: Array
    ) -> list[tuple[int, int, float]]:
        """Suppresses each class apart, and gives each kept (class, box, score), best first."""
        classes = enumerate(zip(overlaps, scores))
        found = [(label, *one) for label, pair in classes for one in self.kept(*pair)]
        return sorted(found, key=lambda row: -row[2])


def decode_boxes(offsets: Array, anchors: Array, scales: Sequence[float]) -> Array:
    """Decodes offsets from anchors into corners. Both are given as a centre and then a size."""
    steps = offsets[:, :4].astype(np.float64) / np.array(scales)
    centres = (steps[:, :2] * anchors[:, 2:] + anchors[:, :2]).astype(np.float32)
    halves = (np.exp(steps[:, 2:]) * anchors[:, 2:] / 2).astype(np.float32)
    return np.concatenate([centres - halves, centres + halves], 1)


def align_box(
    image: Array, start: Array, extent: Array, size: Sequence[int], samples: int, pooling: str
) -> Array:
    """RoiAlign for one box of an image (C, H, W). `start`, `extent` and `size` are (y, x)."""
    rows, columns = (_taps(*one, samples) for one in zip(image.shape[1:], start, extent, size))
    if not rows[0].size or not columns[0].size:
        return np.zeros((), image.dtype)
    # The axes are C, then (cell, sample, neighbour) for the rows, then the same for the columns.
    terms = image[:, rows[0]][..., columns[0]] * np.multiply.outer(rows[1], columns[1])
    if pooling == "max_term":
        return np.asarray(terms.max((2, 3, 5, 6)))
    values = terms.sum((3, 6))
    return np.asarray(values.max((2, 4), initial=0) if pooling == "max" else values.mean((2, 4)))


def _taps(
    pixels: int, start: Array, extent: Array, cells: int, samples: int
) -> tuple[Array, Array]:
    """Along one axis: the two pixels on either side of each sample, and their weights."""
    kind, cell = start.dtype, extent / cells
    count = samples or max(ceil(cell), 0)
    if count * cells > _MOST_SAMPLES:
        raise ValueError("the box is far larger than the image")
    within = (np.arange(count, dtype=kind) + 0.5) * cell / count
    places = start + np.arange(cells, dtype=kind)[:, None] * cell + within
    is_inside = (places >= -1) & (places <= pixels)
    places = places.clip(0, pixels - 1)
    low = places.astype(np.int64)
    share = (places - low).astype(kind)
    weights = np.stack([1 - share, share], -1) * is_inside[..., None]
    return np.stack([low, np.minimum(low + 1, pixels - 1)], -1), weights
