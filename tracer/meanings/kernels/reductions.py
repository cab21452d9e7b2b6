"""The reductions and scans that have values, by their names."""

from __future__ import annotations

import re
from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias

import numpy as np

from tracer.meanings.meaning import Array

Axes: TypeAlias = tuple[int, ...]


def _extremes(data: Array) -> tuple[Any, Any]:
    """The least and the greatest value of an array's type."""
    if data.dtype.kind in "iu":
        return np.iinfo(data.dtype).min, np.iinfo(data.dtype).max
    return (False, True) if data.dtype.kind == "b" else (-np.inf, np.inf)


def _one_axis(axes: Axes) -> int | None:
    """The axis for argmax or argmin. None stands for the flattened data."""
    return axes[0] if len(axes) == 1 else None


def _log_sum_exp(data: Array, axes: Axes) -> Any:
    peak = np.nan_to_num(data.max(axes, keepdims=True, initial=-np.inf), posinf=0, neginf=0)
    return np.log(np.exp(data - peak).sum(axes, keepdims=True)) + peak


def _last(find: Callable[..., Any]) -> Callable[[Array, Axes], Any]:
    """Makes argmax or argmin give the last of equal elements."""

    def place(data: Array, axes: Axes) -> Any:
        count = prod([data.shape[axis] for axis in axes])
        return count - 1 - find(np.flip(data, axes), _one_axis(axes))

    return place


def norm_order(function: str) -> float | None:
    """The p of a function that is a p-norm, such as "l3"."""
    return float(function[1:]) or None if re.fullmatch(r"l\d+(\.\d+)?", function) else None


def reduction(function: str) -> Callable[[Array, Axes], Any] | None:
    if function not in REDUCTIONS and (order := norm_order(function)):
        return lambda data, axes: (abs(data) ** order).sum(axes) ** (1 / order)
    return REDUCTIONS.get(function)


# Each takes the data and the axes. Whether it keeps those axes does not matter.
REDUCTIONS: dict[str, Callable[[Array, Axes], Any]] = {
    "sum": np.sum,
    "prod": np.prod,
    "all": np.all,
    "any": np.any,
    "min": lambda data, axes: data.min(axes, initial=_extremes(data)[1]),
    "max": lambda data, axes: data.max(axes, initial=_extremes(data)[0]),
    "mean": lambda data, axes: data.sum(axes) / prod([data.shape[axis] for axis in axes]),
    "var": np.var,
    "std": np.std,
    "mean_of_medians": np.median,  # of an even count, the mean of the middle two
    "ptp": np.ptp,
    "nansum": np.nansum,
    "nanprod": np.nanprod,
    "nanmax": np.fmax.reduce,
    "nanmin": np.fmin.reduce,
    "nanmean": lambda data, axes: np.nansum(data, axes) / (data == data).sum(axes),
    "count_nonzero": np.count_nonzero,
    "l1": lambda data, axes: abs(data).sum(axes),
    "l2": lambda data, axes: np.sqrt((data * data).sum(axes)),
    "sum_square": lambda data, axes: (data * data).sum(axes),
    "log_sum": lambda data, axes: np.log(data.sum(axes)),
    "log_sum_exp": _log_sum_exp,
    "argmax": lambda data, axes: data.argmax(_one_axis(axes)),
    "argmin": lambda data, axes: data.argmin(_one_axis(axes)),
    "argmax_last": _last(np.argmax),
    "argmin_last": _last(np.argmin),
}

# For each cumulative function: the ufunc that it repeats, and its result on no elements.
SCANS: dict[str, tuple[np.ufunc, Callable[[Array], Any]]] = {
    "sum": (np.add, lambda _: 0),
    "prod": (np.multiply, lambda _: 1),
    "min": (np.minimum, lambda data: _extremes(data)[1]),
    "max": (np.maximum, lambda data: _extremes(data)[0]),
    "log_sum_exp": (np.logaddexp, lambda _: -np.inf),
}


def scanned(function: str, data: Array, axis: int, exclusive: bool, reverse: bool) -> Array:
    combine, neutral = SCANS[function]
    direction = slice(None, None, -1 if reverse else 1)
    totals = combine.accumulate(np.moveaxis(np.atleast_1d(data), axis, 0)[direction])
    if exclusive:
        totals = np.concatenate([np.full_like(totals[:1], neutral(data)), totals[:-1]])
    return np.moveaxis(totals[direction], 0, axis).reshape(data.shape)
