"""Applies scales and palettes block by block, so that decoding a weight allocates one array."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from tracer.meanings.meaning import Array

_CHUNK = 1 << 16  # elements at a time, where NumPy needs a temporary


def spread(factors: Array, block: Sequence[int], shape: Sequence[int]) -> Array:
    """Repeats each factor over its block, on the axes where broadcasting would not do that."""
    for axis, each in enumerate(block if factors.ndim else ()):
        if each > 1:
            factors = factors.repeat(each, axis)[(slice(None),) * axis + (slice(shape[axis]),)]
    return factors


def apply_by_block(function: np.ufunc, data: Array, factors: Array, block: Sequence[int]) -> None:
    """Applies `function` in place to each element of `data` and the factor of its block."""
    if not block or not factors.ndim or not data.size:
        function(data, factors, out=data)
        return
    for runs in product(*map(_runs, data.shape, block)):
        elements, blocks, splits = zip(*runs)
        # This reshape only splits axes, so it never copies.
        part = data[elements].reshape([size for split in splits for size in split])
        own = factors[blocks].reshape([size for count, _ in splits for size in (count, 1)])
        # NumPy copies a non-contiguous view before writing to it, so write it in small pieces.
        rows = len(part) if part.flags.c_contiguous else _rows_at_a_time(part)
        for start in range(0, len(part), rows):
            piece = part[start : start + rows]
            function(piece, own[start : start + rows], out=piece)


def _rows_at_a_time(array: Array) -> int:
    return max(_CHUNK * len(array) // max(array.size, 1), 1)


def _runs(size: int, each: int) -> Iterator[tuple[slice, slice, tuple[int, int]]]:
    """Splits an axis into its whole blocks and its short last one.

    For each of the two, it gives the slice of elements, the slice of factors, and (blocks, size).
    """
    each = each or size
    count, rest = divmod(size, each)
    if count:
        yield slice(size - rest), slice(count), (count, each)
    if rest:
        yield slice(size - rest, None), slice(count, None), (1, rest)


def looked_up(codes: Array, palettes: Array) -> Array:
    """Looks codes up in palettes (*blocks, entries, length), giving (*codes.shape, length)."""
    found = np.empty((*codes.shape, palettes.shape[-1]), palettes.dtype)
    counts = palettes.shape[:-2]
    for place in np.ndindex(counts):
        ends = zip(place, codes.shape, counts)
        block = tuple([slice(at * size // n, (at + 1) * size // n) for at, size, n in ends])
        own, into = np.atleast_1d(codes[block]), np.atleast_2d(found[block])
        rows = _rows_at_a_time(own)  # NumPy widens the indices to 8 bytes
        for start in range(0, len(own), rows):
            into[start : start + rows] = palettes[place].take(own[start : start + rows], 0)
    return found
