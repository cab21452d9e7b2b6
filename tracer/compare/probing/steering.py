"""Brings a tensor to a value by bisection, where no formula carries the value back to a root."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from tracer.meanings.meaning import Array

_FACTORS = np.geomspace(1e-6, 1e6, 7)
_HALVINGS = 32  # from a ratio of 100 to float32's last digit
MOST_RUNS = 4 * len(_FACTORS) + _HALVINGS


def steered(
    made_from: Callable[[Array], Array | None], usual: Array, wanted: float
) -> Array | None:
    """A root's value at which the largest or least element of a tensor is the wanted one.

    It is one number for all elements, which moves sums and maxima, or else a multiple of the usual
    probe, which moves a softmax or a variance.
    """
    first = made_from(usual)
    if first is None or not first.size:
        return None
    extreme = np.max if wanted > np.median(first) else np.min

    def miss(value: Array) -> float:
        made = made_from(value)
        return np.nan if made is None else float(extreme(made)) - wanted

    for shape in (np.ones((), usual.dtype), usual):
        factors = [*-_FACTORS[::-1], *_FACTORS]
        misses = [miss(shape * shape.dtype.type(factor)) for factor in factors]
        for (low, under), (high, over) in pairwise(zip(factors, misses)):
            if not under * over <= 0:
                continue
            for _ in range(_HALVINGS):
                middle = shape.dtype.type((low + high) / 2)
                if not (now := miss(shape * middle)):
                    break
                low, high = (middle, high) if now * under > 0 else (low, middle)
            return np.asarray(shape * middle)
    return None
