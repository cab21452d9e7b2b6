"""NumPy values for TensorFlow's less common image ops. Images are (N, *space, C)."""

from __future__ import annotations

from typing import Any

from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.layout import Slide
from tracer.meanings.meaning import Array
from tracer.meanings.window import Pool


def _slides(pool: Pool, data: Array) -> list[Slide]:
    return pool.slides(pool.infer(Scope(), Fact(None, data.shape)).shape, data.shape)


def _windows(pool: Pool, data: Array, outside: float) -> Array:
    """What each of the pool's windows holds, as (N, *places, taps, C)."""
    import numpy as np

    from tracer.meanings.kernels.patches import patches

    held = patches(np.moveaxis(data, -1, 1), _slides(pool, data), outside)
    return np.moveaxis(held, (1, 2), (-1, -2))


def image_patches(pool: Pool, data: Array) -> Array:
    held = _windows(pool, data, 0)
    return held.reshape(*held.shape[:-2], -1)


def morphological_dilation(pool: Pool, data: Array, kernel: Array) -> Array:
    """Morphological dilation: the maximum, over each window, of an element plus its kernel tap."""
    held = _windows(pool, data.astype(float), float("-inf"))
    made: Array = (held + kernel.reshape(-1, kernel.shape[-1])).max(-2)
    return made


def max_pool_indices(pool: Pool, counts_batch: bool, data: Array, *_: Array) -> Array:
    """Where each window's first maximum lies in its flattened image, or in the whole batch."""
    import numpy as np

    from tracer.meanings.kernels.patches import window_argmax

    pixels = np.moveaxis(window_argmax(np.moveaxis(data, -1, 1), _slides(pool, data)), 1, -1)
    starts = np.arange(len(data)).reshape(-1, 1, 1, 1) * data[0].size * counts_batch
    return np.asarray(starts + pixels * data.shape[-1] + np.arange(data.shape[-1]))


def crop_and_resize(
    method: str, outside: float, data: Array, boxes: Array, owners: Array, size: Array
) -> Array:
    """CropAndResize. A box is (top, left, bottom, right); the first pixel is 0 and the last 1."""
    import numpy as np

    from tracer.meanings.kernels.sampling import sampled

    if (owners < 0).any():
        raise IndexError("a box has no image")
    lines: list[Any] = []
    for axis, count in enumerate(size.tolist()):
        last, start, end = data.shape[1 + axis] - 1, boxes[:, axis, None], boxes[:, 2 + axis, None]
        step = (end - start) * last / max(count - 1, 1)
        line = start * last + np.arange(count, dtype=np.float32) * step
        lines.append(line if count > 1 else (start + end) / 2 * last)
    places = np.broadcast_arrays(lines[0][:, :, None], lines[1][:, None, :])
    mode = "linear" if method == "bilinear" else "nearest_up"
    made = np.zeros((*places[0].shape, data.shape[-1]), np.float32)
    for owner in np.unique(owners):
        image, own = np.moveaxis(data[owner], -1, 0), owners == owner
        read = sampled(image[None], [one[own][None] for one in places], mode)
        made[own] = np.moveaxis(read[0], 0, -1)
    for place, length in zip(places, data.shape[1:]):
        made[(place < 0) | (place > length - 1)] = outside
    return made


def to_hsv(rgb: Array) -> Array:
    import numpy as np

    (red, green, blue), value, spread = np.moveaxis(rgb, -1, 0), rgb.max(-1), np.ptp(rgb, -1)
    turns = [(green - blue) / spread, (blue - red) / spread + 2, (red - green) / spread + 4]
    hue = np.where(spread > 0, np.choose(rgb.argmax(-1), turns) / 6 % 1, 0)
    return np.stack([hue, np.where(value > 0, spread / value, 0), value], -1)


def from_hsv(hsv: Array) -> Array:
    import numpy as np

    hue, saturation, value = np.split(hsv, 3, -1)
    away = abs(6 * hue - np.array([3, 2, 4], hsv.dtype))
    pure = np.clip(np.concatenate([away[..., :1] - 1, 2 - away[..., 1:]], -1), 0, 1)
    return np.asarray((1 - saturation + saturation * pure) * value)


def with_contrast(data: Array, factor: Array) -> Array:
    means = data.mean((-3, -2), keepdims=True)
    made: Array = (data - means) * factor + means
    return made


def with_saturation(rgb: Array, factor: Array) -> Array:
    hsv = to_hsv(rgb)
    hsv[..., 1] = (hsv[..., 1] * factor).clip(0, 1)
    return from_hsv(hsv)
