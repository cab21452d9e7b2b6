"""NumPy values for ops on TensorLists and TensorArrays, which are tuples as in meanings.lists.

Each function takes the items first. An item that was never written is None.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from tracer.meanings.lists import written
from tracer.meanings.meaning import Array

ItemArrays: TypeAlias = "tuple[Array | None, ...]"
_LONGEST = 1 << 20


def resized(items: ItemArrays, length: Array | int, *_: Any) -> ItemArrays:
    count = int(length)
    if not 0 <= count <= _LONGEST:
        raise ValueError("the list is too long to hold")
    return (*items[:count], *[None] * (count - len(items)))


def with_rows(items: ItemArrays, indices: Array, rows: Array) -> ItemArrays:
    """Writes rows at indices. The list grows as needed; if it may not, the runtime refuses."""
    places = _places(indices)
    made = list(resized(items, max(len(items), max(places, default=-1) + 1)))
    for row, place in enumerate(places):
        made[place] = rows[row, ...]
    return tuple(made)


def with_item(items: ItemArrays, index: Array, item: Array) -> ItemArrays:
    return with_rows(items, index, item[None])


def gathered(items: ItemArrays, indices: Array, *_: Any) -> Array:
    return stacked(tuple([items[place] for place in _places(indices)]))


def stacked(items: ItemArrays, *_: Any) -> Array:
    """Stacks the items.

    An unwritten one is zeros, like the steps past a batch's longest sequence.
    """
    import numpy as np

    blank = next((np.zeros_like(item) for item in items if item is not None), None)
    return np.stack(written(tuple([blank if item is None else item for item in items])))


def concatenated(items: ItemArrays, *_: Any) -> list[Array]:
    """The items joined on their first axis, and each one's length there."""
    import numpy as np

    parts = written(items)
    return [np.concatenate(parts), np.array([len(part) for part in parts])]


def pieces(tensor: Array, lengths: Array) -> ItemArrays:
    import numpy as np

    return tuple(np.split(tensor, lengths.cumsum())[:-1])


def _places(indices: Array) -> Sequence[int]:
    if (indices < 0).any():
        raise IndexError("an index is negative")
    places: list[int] = indices.ravel().tolist()
    return places
