"""The values of the selections that only TensorFlow has. Each takes settings, then operands."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from tracer.meanings.indexing import scattered
from tracer.meanings.meaning import Array


def evenly_spaced(start: Array, stop: Array, count: Array) -> Array:
    import numpy as np

    return np.linspace(start, stop, int(count))


def in_top(stated: int | None, scores: Array, targets: Array, *given: Array) -> Array:
    """All that tie at the boundary are in. A row with a score that is not finite has none."""
    import numpy as np

    own = np.take_along_axis(scores, targets.clip(0, scores.shape[1] - 1)[:, None], 1)
    is_valid = (targets >= 0) & (targets < scores.shape[1]) & np.isfinite(scores).all(1)
    return np.asarray(is_valid & ((scores > own).sum(1) < (given[0] if given else stated)))


def nth_element(descends: bool, data: Array, place: Array) -> Array:
    import numpy as np

    return np.asarray(np.sort(data)[..., -1 - place if descends else place])


def unravelled(indices: Array, shape: Array) -> Array:
    import numpy as np

    return np.array(np.unravel_index(indices, tuple(shape)))


def counted(is_binary: bool, data: Array, size: Array, weights: Array) -> Array:
    """Each row's count of each number below `size`, or the sum of its weights."""
    import numpy as np

    rows, bins = np.atleast_2d(data), size.item()
    shares = weights.reshape(rows.shape) if weights.size and not is_binary else np.ones(rows.shape)
    sums = [np.bincount(row.clip(None, bins), own, bins)[:bins] for row, own in zip(rows, shares)]
    totals = np.reshape(sums, (*data.shape[:-1], bins))
    return totals > 0 if is_binary else totals


def counted_whole(data: Array, size: Array, weights: Array) -> Array:
    return counted(False, data.ravel(), size, weights)


def with_rows(change: str, data: Array, rows: Array, values: Array) -> Array:
    """`change` is "Add", "Sub" or "Update". The rows count round and round."""
    values = -values if change == "Sub" else values
    return scattered(data, (rows % len(data),), values, "none" if change == "Update" else "add")


def with_slice(masks: Mapping[str, int], data: Array, *operands: Array) -> Array:
    *bounds, value = operands
    key: list[Any] = []
    for place, (start, end, step) in enumerate(zip(*[one.tolist() for one in bounds])):
        marks = {name.removesuffix("_mask") for name, mask in masks.items() if mask >> place & 1}
        if marks & {"ellipsis", "new_axis", "shrink_axis"}:
            key.append(... if "ellipsis" in marks else None if "new_axis" in marks else start)
        else:
            key.append(
                slice(None if "begin" in marks else start, None if "end" in marks else end, step)
            )
    made = data.copy()
    made[tuple(key)] = value
    return made


def left_over(given: Array, removed: Array) -> list[Array]:
    import numpy as np

    places = np.flatnonzero(~np.isin(given, removed))
    return [given[places], places]


def inverted(order: Array) -> Array:
    return order.argsort()


def partitioned(count: int, data: Array, groups: Array) -> list[Array]:
    return [data[groups == group] for group in range(count)]


def stitched(*operands: Array) -> Array:
    """Of parts for one place, the last is kept. A place with none would hold anything."""
    import numpy as np

    indices, parts = operands[: len(operands) // 2], operands[len(operands) // 2 :]
    places = np.concatenate([one.ravel() for one in indices])
    rows = [part.reshape(one.size, *part.shape[one.ndim :]) for one, part in zip(indices, parts)]
    found, last = np.unique(places[::-1], return_index=True)
    if (found != np.arange(len(found))).any():
        raise ValueError("a place has no part")
    return np.asarray(np.concatenate(rows)[::-1][last])


def spread_diagonally(data: Array) -> Array:
    import numpy as np

    return np.diagflat(data).reshape(data.shape * 2)


def main_diagonal(data: Array) -> Array:
    """The inverse of `spread_diagonally`."""
    half = data.shape[: data.ndim // 2]
    return data.reshape(prod(half), prod(half)).diagonal().reshape(half)
