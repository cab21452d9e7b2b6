"""Adaptive pooling, the indices of max pooling, and patches. Spatial axes come last."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from tracer import dims
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings.layout import channels_first
from tracer.meanings.meaning import Array
from tracer.meanings.window import Pool, Window
from tracer.steps.record import Ref


def even_pool(function: str, old: Sequence[Dim], new: Sequence[Dim]) -> Pool | None:
    """The plain Pool that equals an adaptive one, if each new size divides the old one."""
    taps = [dims.exact_div(size, count) if count != 0 else 0 for size, count in zip(old, new)]
    even = [size for size in taps if isinstance(size, int) and size > 0]
    if len(even) < len(new):
        return None
    return Pool(function, even, Window(even), channels_first(len(even)))


def adaptively_pooled(
    op: Lowering, function: str, data: Ref, sizes: Sequence[Dim], dtype: str | int | None = 0
) -> Ref:
    """Adaptive "mean", "max" or "argmax" pooling to `sizes`. Its windows may overlap."""
    result = (*op.shape(data)[: -len(sizes)], *sizes)
    operands, values = [data, op.literal(sizes)], partial(_adaptive, function)
    name = f"adaptive_{function}_pool"
    return with_shapes(op, name, result, dtypes=[dtype], operands=operands, values=values)[0]


def _adaptive(function: str, data: Array, sizes: Array) -> Array:
    from tracer.meanings.kernels.patches import adaptive

    return adaptive(function, data, sizes.tolist())


def emit_max_indices(
    op: Lowering, pool: Pool, data: Ref, peaks: Ref, first: int, dtype: str | None = "int64"
) -> Ref:
    """The index of each of a max pool's results, in the data flattened from axis `first` on."""
    values = partial(max_index_values, pool, first, False)
    return op.shaped("pool_indices", "*; ... -> ...", data, peaks, dtypes=[dtype], values=values)[0]


def max_index_values(
    pool: Pool, first: int, column_major: bool, data: Array, peaks: Array
) -> Array:
    """The NumPy values of `emit_max_indices`."""
    import numpy as np

    from tracer.meanings.kernels import patches

    space = data.shape[-len(pool.size) :]
    images = data.reshape(-1, 1, *space)
    slides = pool.window.slides(space, pool.size, peaks.shape[-len(space) :], False)
    starts = np.arange(0, data.size, images[0].size).reshape(-1, *[1] * (len(space) + 1))
    places = patches.window_argmax(images, slides, column_major).clip(0) + starts
    return np.reshape(places % np.prod(data.shape[first:]), peaks.shape)


def unfolded(window: Window, data: Array, taps: Array) -> Array:
    """im2col: turns (..., C, H, W) into (..., C * taps, positions)."""
    from tracer.meanings.kernels.patches import patches

    images = data.reshape(-1, *data.shape[-3:])
    made = patches(images, window.slides_over(data.shape[-2:], taps.tolist()))
    return made.reshape(*data.shape[:-3], made.shape[1] * made.shape[2], -1)


def folded(window: Window, columns: Array, image: Array, taps: Array) -> Array:
    """col2im: adds the columns that `unfolded` makes back into images."""
    from tracer.meanings.kernels.patches import add_patches

    slides = window.slides_over(image.tolist(), taps.tolist())
    made = add_patches(columns.reshape(-1, *columns.shape[-2:]), slides)
    return made.reshape(*columns.shape[:-2], *made.shape[1:])
