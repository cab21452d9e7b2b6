"""The values of embedding bags: rows of a table, reduced in groups."""

from __future__ import annotations

from tracer.meanings.elementwise import aligned_to_axis
from tracer.meanings.meaning import Array
from tracer.meanings.selections import sorted_segments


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
