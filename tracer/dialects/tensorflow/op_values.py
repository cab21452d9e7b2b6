"""NumPy values for ops that only TensorFlow has. Each function takes settings, then operands."""

from __future__ import annotations

from collections.abc import Mapping
from math import prod
from typing import Any

from tracer.meanings.indexing import scattered
from tracer.meanings.meaning import Array


def evenly_spaced(start: Array, stop: Array, count: Array) -> Array:
    import numpy as np

    return np.linspace(start, stop, int(count))


def in_top_k(stated: int | None, scores: Array, targets: Array, *given: Array) -> Array:
    """InTopK. All scores that tie at the boundary are in; a row with NaN or Inf has none in."""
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


def bincount(is_binary: bool, data: Array, size: Array, weights: Array) -> Array:
    """For each row, counts each number below `size`, or sums its weights."""
    import numpy as np

    rows, bins = np.atleast_2d(data), size.item()
    shares = weights.reshape(rows.shape) if weights.size and not is_binary else np.ones(rows.shape)
    sums = [np.bincount(row.clip(None, bins), own, bins)[:bins] for row, own in zip(rows, shares)]
    totals = np.reshape(sums, (*data.shape[:-1], bins))
    return totals > 0 if is_binary else totals


def flat_bincount(data: Array, size: Array, weights: Array) -> Array:
    return bincount(False, data.ravel(), size, weights)


def with_rows(change: str, data: Array, rows: Array, values: Array) -> Array:
    """InplaceAdd, InplaceSub and InplaceUpdate. A row index wraps around."""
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


def list_diff(given: Array, removed: Array) -> list[Array]:
    import numpy as np

    places = np.flatnonzero(~np.isin(given, removed))
    return [given[places], places]


def inverse_permutation(order: Array) -> Array:
    return order.argsort()


def partitioned(count: int, data: Array, groups: Array) -> list[Array]:
    return [data[groups == group] for group in range(count)]


def stitched(*operands: Array) -> Array:
    """DynamicStitch. The last part for an index wins, and an index with no part is undefined."""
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
