"""Less common ops that several dialects have: segments, bags, unique, search and diagonals.

Unique is a meaning. The functions are NumPy values, for a rule to give to a ShapeOnly.
"""

from __future__ import annotations

from typing import Any

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.elementwise import aligned_to_axis
from tracer.meanings.meaning import Array, Meaning
from tracer.meanings.movement import with_size


def unsorted_segments(function: str, data: Array, ids: Array, count: Array) -> Array:
    """The "sum", "prod", "min" or "max" of the parts with each id. A negative id drops its part."""
    import numpy as np

    from tracer.ir.arrays import finite_range
    from tracer.meanings.indexing import scattered

    least, greatest = finite_range(data.dtype.name) if function in ("min", "max") else (0, 0)
    empty = {"sum": 0, "prod": 1, "min": greatest, "max": least}[function]
    start = np.full((count.item(), *data.shape[ids.ndim :]), empty, data.dtype)
    meet = {"sum": "add", "prod": "mul"}.get(function, function)
    return scattered(start, (ids[ids >= 0],), data[ids >= 0], meet)


def sorted_segments(function: str, data: Array, ids: Array, count: Array | None = None) -> Array:
    """As `unsorted_segments`, for sorted ids. An empty segment is 0, or 1 for "prod".

    It also takes "mean", and "sqrtn": the sum divided by the square root of the count.
    """
    import numpy as np

    if (np.diff(ids, prepend=0) < 0).any():
        raise ValueError("the ids are not sorted")
    count = np.array(ids.max(initial=-1) + 1) if count is None else count
    sizes = np.bincount(ids, minlength=count.item()).reshape(-1, *[1] * (data.ndim - 1))
    power = {"mean": 1, "sqrtn": 0.5}.get(function)
    made = unsorted_segments("sum" if power else function, data, ids, count)
    return np.where(sizes, made / sizes**power if power else made, int(function == "prod"))


def dense_from_sparse(indices: Array, shape: Array, values: Array, rest: Array) -> Array:
    """The dense form of a sparse tensor, with `rest` where it has no entry."""
    import numpy as np

    dense = np.full(shape.ravel(), rest.reshape(()), values.dtype)
    dense.flat[np.ravel_multi_index(tuple(indices.reshape(-1, dense.ndim).T), dense.shape)] = values
    return dense


class Unique(Meaning):
    """The distinct slices along an axis. The results are those of `unique` below."""

    axis: int
    is_sorted: bool

    def infer(self, scope: Scope, /, *operands: Fact) -> list[Fact]:
        (data,) = operands
        if data.shape is None:
            count, size = scope.data_size("unique"), scope.unknown(scope.lost(data))
            found = Fact(data.dtype, None, None, data.cause)
        else:
            axis = scope.axis(self.axis, len(data.shape))
            count = scope.data_size("unique", size := data.shape[axis])
            found = Fact(data.dtype, with_size(data.shape, axis, count))
        return [found, *[Fact("int64", (length,)) for length in (count, size, count)]]

    def compute(self, result: Fact, /, *operands: Array) -> list[Array]:
        return unique(self.axis, self.is_sorted, operands[0])


def unique(axis: int, is_sorted: bool, data: Array) -> list[Array]:
    """The distinct slices, the first index of each, the inverse indices, and the counts."""
    import numpy as np

    if data.dtype == object:
        raise ValueError("NumPy finds no unique strings along an axis")
    values, first, inverse, counts = np.unique(data, True, True, True, axis)
    order = np.arange(len(first)) if is_sorted else np.argsort(first)
    inverse = np.argsort(order)[inverse.ravel()]
    return [values.take(order, axis), first[order], inverse, counts[order]]


def bucket_numbers(boundaries: tuple[float, ...], data: Array) -> Array:
    """For each element, how many of the ascending float32 boundaries are at or below it."""
    import numpy as np

    return np.asarray(np.searchsorted(np.array(boundaries, np.float32), data, "right"))


def search_sorted_rows(side: Any, rows: Array, values: Array) -> Array:
    """NumPy's searchsorted for each row. `side` is "left" or "right"."""
    import numpy as np

    if (rows[..., 1:] < rows[..., :-1]).any():
        raise ValueError("a row is not sorted")
    if rows.ndim == 1:
        return np.asarray(np.searchsorted(rows, values, side))
    return np.reshape([search_sorted_rows(side, *pair) for pair in zip(rows, values)], values.shape)


def band_part(matrix: Array, below: Array, above: Array) -> Array:
    """Keeps `below` and `above` diagonals beside the main one. A negative count keeps all."""
    import numpy as np

    matrix = np.triu(matrix, -below.item()) if below >= 0 else matrix
    return np.tril(matrix, above.item()) if above >= 0 else matrix


def diagonal_matrix(diagonal: Array) -> Array:
    import numpy as np

    return np.where(np.eye(diagonal.shape[-1], dtype=bool), diagonal[..., None], 0)


def diagonals(align: str, matrix: Array, offsets: Any = 0, padding: Any = 0) -> Array:
    """Extracts a band of diagonals as rows, highest first. A single one loses that axis.

    `align`, such as "RIGHT_LEFT", says to which end a short diagonal is moved: first for those
    above the main one, then for those below.
    """
    import numpy as np

    rows, columns, is_inside = _band(align, matrix, offsets)
    band = np.where(is_inside, matrix[..., rows * is_inside, columns * is_inside], padding)
    return band[..., 0, :] if len(rows) == 1 else band


def with_diagonals(align: str, matrix: Array, band: Array, offsets: Any = 0) -> Array:
    """A copy of the matrix with a band of diagonals written in: the inverse of `diagonals`."""
    rows, columns, is_inside = _band(align, matrix, offsets)
    made, band = matrix.copy(), band.reshape(*matrix.shape[:-2], *rows.shape)
    made[..., rows[is_inside], columns[is_inside]] = band[..., is_inside]
    return made


def _band(align: str, matrix: Array, offsets: Any) -> tuple[Array, Array, Array]:
    """For each element of a band: its row, its column, and whether that is inside the matrix."""
    import numpy as np

    (height, width), given = matrix.shape[-2:], np.ravel(offsets)
    offset = np.arange(given[-1], given[0] - 1, -1)[:, None]
    lengths = np.minimum(height + np.minimum(offset, 0), width - np.maximum(offset, 0))
    is_left = (offset >= 0) & align.startswith("LEFT") | (offset <= 0) & align.endswith("LEFT")
    along = np.arange(lengths.max()) - np.where(is_left, 0, lengths.max() - lengths)
    is_inside = (along >= 0) & (along < lengths)
    return along - np.minimum(offset, 0), along + np.maximum(offset, 0), is_inside


def rolled(data: Array, shifts: Array, axes: Array) -> Array:
    import numpy as np

    return np.roll(data, shifts.ravel().tolist(), axes.ravel().tolist())


def bags(
    function: str,
    table: Array,
    indices: Array,
    starts: Array,
    weights: Array | None = None,
    skipped: int | None = None,
    empty_row: int = -1,
) -> Array:
    """The "sum", "mean" or "max" of each bag of table rows. A bag runs from one start to the next.

    The row `skipped` is ignored. A bag with no rows gives the table's `empty_row`, or zeros.
    """
    import numpy as np

    if (indices < 0).any():
        raise IndexError("an index is negative")
    rows = (
        table[indices] if weights is None else table[indices] * aligned_to_axis(weights, 0, table)
    )
    owners = np.searchsorted(starts, np.arange(len(indices)), "right") - 1
    kept = indices != skipped
    made = sorted_segments(function, rows[kept], owners[kept], np.array(len(starts)))
    if empty_row >= 0:
        made[np.bincount(owners, minlength=len(starts)) == 0] = table[empty_row]
    return made
