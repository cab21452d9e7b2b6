"""Converts an array of one model to the layout of the matching tensor in the other."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations
from math import prod

from tracer.compare.record import Arrangement
from tracer.meanings.meaning import Array

_MOST_AXES = 6  # every order of them is tried


def rearranged(
    array: Array,
    way: Arrangement | None,
    traced: Sequence[object] | None,
    shape: Sequence[int],
) -> Array | None:
    """The array in the other layout, or None if `way` does not lead to `shape`.

    `way` was found for an array of the shape `traced`, and this array may have other sizes.
    """
    if array.size != prod(shape):
        return None
    if way and array.shape == tuple(traced or ()) and array.size == prod(way.split):
        return way.apply(array).reshape(shape)
    if way is None or way.keeps_order:
        return array.reshape(shape)
    for order in _axis_orders(way, traced) if array.ndim == len(traced or ()) else ():
        moved = array.transpose(order)
        if [size for size in moved.shape if size != 1] == [size for size in shape if size != 1]:
            return moved.reshape(shape)
    return None


def in_other_layout(array: Array, way: Arrangement) -> Array | None:
    """An input of before in after's layout. `way` moves axes, and adds or drops some of size 1."""
    if array.shape == way.split or array.ndim != len(way.split):
        return way.apply(array) if array.size == prod(way.split) else None
    moved = array.transpose(way.order)
    sizes = [(way.split[axis], array.shape[axis]) for axis in way.order]
    sizes = sizes[max(len(sizes) - len(way.shape), 0) :]
    shape = [sizes.pop(0)[1] if sizes and sizes[0][0] == size else 1 for size in way.shape]
    return moved.reshape(shape) if prod(shape) == array.size else None


def _axis_orders(way: Arrangement, traced: Sequence[object] | None) -> list[tuple[int, ...]]:
    """The transposes that do what `way` does. There are several if an axis has a size of 1."""
    sizes = tuple([size for size in traced or () if isinstance(size, int)])
    if len(sizes) > _MOST_AXES or prod(sizes) != prod(way.split):
        return []
    orders = permutations(range(len(sizes)))
    return [order for order in orders if way.is_like(Arrangement(sizes, order, way.shape))]
