"""The values of a pool that cuts each box into so many bins, which may overlap."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.meanings.meaning import Array


def box_peaks(counts: Sequence[int], scale: float, images: Array, boxes: Array) -> Array:
    """Caffe's RoI max pooling, which cuts each box into `counts` bins that may overlap.

    A box is its image's index, then x1, y1, x2 and y2. An empty bin gives 0.
    """
    import numpy as np

    def bins(first: int, last: int, count: int) -> list[slice]:
        length = np.float32(max(last - first + 1, 1)) / np.float32(count)
        edges = np.arange(count + 1, dtype=np.float32) * length
        starts, ends = np.floor(edges[:-1]) + first, np.ceil(edges[1:]) + first
        return [slice(max(int(start), 0), max(int(end), 0)) for start, end in zip(starts, ends)]

    if (boxes[:, 0] < 0).any() or not np.isfinite(boxes).all():
        raise IndexError("a box is in no image")
    scaled = boxes[:, 1:] * np.float32(scale)
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int).tolist()
    pooled = np.zeros((len(boxes), images.shape[1], *counts), images.dtype)
    for index, (left, top, right, bottom) in enumerate(corners):
        image = images[int(boxes[index, 0])]
        for row, rows in enumerate(bins(top, bottom, counts[0])):
            for column, columns in enumerate(bins(left, right, counts[1])):
                if (part := image[:, rows, columns]).size:
                    pooled[index, :, row, column] = part.max((1, 2))
    return pooled
