"""The values of sampling an image at the points of a grid, which several formats have."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from tracer.meanings.meaning import Array


def grid_sampling(mode: str, outside: str, align_corners: bool) -> Callable[..., Array] | None:
    """A function of (N, C, *space) and (N, *points, x y z), with coordinates from -1 to 1.

    None for a cubic mode, and for an outside other than "zeros" and "border".
    """
    if mode not in ("linear", "bilinear", "nearest") or outside not in ("zeros", "border"):
        return None
    return partial(_sampled, mode == "nearest", outside == "border", align_corners)


def _sampled(is_nearest: bool, clamps: bool, corners: bool, data: Array, grid: Array) -> Array:
    import numpy as np

    space = np.array(data.shape[2:])
    places = (grid[..., ::-1] + 1) / 2 * (space - 1 if corners else space) - (0 if corners else 0.5)
    places = np.rint(places) if is_nearest else places
    batch = np.arange(len(data)).reshape(-1, *[1] * len(space))
    pixels = np.moveaxis(data, 1, -1)
    total: Any = 0
    for corner in product((0, 1), repeat=len(space)):
        point = np.floor(places) + corner
        inside = np.clip(np.nan_to_num(point), 0, space - 1)
        shares = (1 - np.abs(places - point)) * (clamps or point == inside)
        picked = pixels[(batch, *np.moveaxis(inside.astype(int), -1, 0))]
        total = total + picked * shares.prod(-1, keepdims=True)
    return np.asarray(np.moveaxis(total, -1, 1), data.dtype)
