"""Probes for the results of ops that select elements: valid places, none of them twice."""

from __future__ import annotations

from math import prod

import numpy as np

from tracer.compare.steps.flow import DataFlow
from tracer.ir.arrays import numpy_dtype
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.indexing import NonZero
from tracer.meanings.meaning import Array
from tracer.steps.record import Step


def is_selection(op: Step) -> bool:
    """Whether an op selects elements by their values, and its tensors have been given sizes."""
    is_sized = all(ref.fact.size is not None for ref in (*op.operands, *op.results))
    return is_sized and isinstance(op.meaning, NonZero | NonMaxSuppression)


def selected(flow: DataFlow, op: Step, place: int, seed: int) -> Array:
    """A probe for one result of such an op: valid indices, with none of them twice."""
    meaning, fact = op.meaning, op.results[place].fact
    if isinstance(meaning, NonZero):
        rows = _random_indices(op.operands[0].fact.sizes, fact.sizes[not meaning.count_first], seed)
        made = rows if meaning.count_first else rows.T
    else:
        room, count = op.results[0].fact.sizes[0], kept_count(flow, op)
        rows = _random_indices(op.operands[1].fact.sizes, count, seed)
        scores = np.linspace(0.95, 0.05, count)
        made = np.array(count) if place == 2 else with_rows([rows, scores][place], room)
    return made.astype(numpy_dtype(fact.dtype))


def kept_count(flow: DataFlow, op: Step) -> int:
    """How many boxes a suppression keeps on the probes.

    If it pads its result, some rows stay empty.
    """
    room = op.results[0].fact.sizes[0]
    count = flow.reading.held.get(op.results[2], op.results[2]).fact
    number = count.contents[0] if count.contents else None
    return min(number, room) if isinstance(number, int) else room - room // 3


def with_rows(array: Array, count: int) -> Array:
    """An array cut to `count` rows, or padded to that many with zeros."""
    more = np.zeros((max(count - len(array), 0), *array.shape[1:]), array.dtype)
    return np.concatenate([array[:count], more])


def _random_indices(shape: tuple[int, ...], count: int, seed: int) -> Array:
    size = max(prod(shape), 1)
    flat = np.sort(np.random.default_rng(seed).choice(size, count, replace=count > size))
    if not shape or 0 in shape:
        return np.zeros((count, len(shape)), np.int64)
    return np.stack(np.unravel_index(flat, shape), 1)
