"""Compares a layer with a part of a fused layer, such as the queries in a packed QKV projection."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice, product

import numpy as np

from tracer.compare.arrays.tolerance import spread_indices
from tracer.compare.pairing.weights import WeightRelation, fitted, unit_rows
from tracer.compare.steps.constant_values import ConstantValue
from tracer.compare.steps.layers import Layer
from tracer.compare.steps.slabs import SlabReader

_ALIKE = 0.9  # median |cosine| of a few rows: int4 weights stay above this
_FEWEST_COLUMNS = 8
_MOST_PAIRS = 16


def part_relation(before: Layer, after: Layer) -> WeightRelation | None:
    """How the narrower layer's rows relate to a range of the wider one's. None if to none."""
    narrow, wide = sorted((before, after), key=lambda layer: layer.rows)
    if narrow.rows == wide.rows or not narrow.columns == wide.columns >= _FEWEST_COLUMNS:
        return None
    if any(layer.first_weights.array is None or layer.kind == "table" for layer in (narrow, wide)):
        return None
    rows, columns = spread_indices(narrow.rows, 7), spread_indices(narrow.columns, 61)
    every = unit_rows(wide.sample(np.arange(wide.rows), columns))
    cosines = abs(unit_rows(narrow.sample(rows, columns)) @ every.T)
    first = int(np.median(cosines.argmax(1) - rows))
    if not 0 <= first <= wide.rows - narrow.rows:
        return None
    if np.median(cosines[np.arange(len(rows)), first + rows]) < _ALIKE:
        return None
    both = narrow.slabs(), _from_row(wide, first)
    return fitted(narrow, *(both if narrow is before else both[::-1]))


def misfit_part(
    ours: Sequence[Layer], theirs: Sequence[Layer]
) -> tuple[Layer, Layer, WeightRelation] | None:
    """Finds a part of a fused layer that differs in only a few rows, which is a fault.

    A part that differs in all rows is let pass, since a norm may have been folded into it.
    """
    for before, after in islice(product(ours, theirs), _MOST_PAIRS):
        found = part_relation(before, after)
        is_local = found and 0 < 2 * len(found.wrong_rows) < min(before.rows, after.rows)
        if found and is_local and not found.closeness.may_be_tuned:
            return before, after, found
    return None


def scaled_parts(
    ours: Sequence[Layer], theirs: Sequence[Layer]
) -> Iterator[tuple[Layer, Layer, float]]:
    """The parts that AFTER has scaled by more than rounding explains, each with its factor."""
    for before, after in islice(product(ours, theirs), _MOST_PAIRS):
        found = part_relation(before, after)
        if found and found.holds and found.scale is not None and found.doubt is not None:
            factor = float(np.median(found.scale))
            yield from [(before, after, factor)] * bool(abs(factor - 1) > np.median(found.doubt))


def _from_row(layer: Layer, first: int) -> SlabReader:
    """Reads a layer's rows from row `first` on."""
    slabs = layer.slabs()

    def read(start: int, stop: int) -> ConstantValue:
        early = (first + start) % slabs.unit
        end = min(first + stop + -(first + stop) % slabs.unit, layer.rows)
        whole = slabs.read(first + start - early, end)
        return whole.moved(lambda rows: rows[early : early + stop - start])

    return SlabReader(read, 1, slabs.is_across)
