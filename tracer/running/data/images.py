"""Photos as a model's input: upright, in its colours and layout, cropped, and normalised."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec import Struct

from tracer.engine.naming import value_name
from tracer.facts.fact import Shape
from tracer.frameworks.requirements import require
from tracer.ir.dtypes import INTEGERS
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Usage, Value
from tracer.meanings.meaning import Array
from tracer.running.scales import ValueRange

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm")
# Pillow goes by content, and would hand PostScript to Ghostscript.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the count of channels
_MOST_PIXELS = 1 << 27
# ONNX's Image.NominalPixelRange, as a mean and a deviation of pixels.
_RANGES = {
    "nominalrange_0_255": (0, 1),
    "normalized_0_1": (0, 255),
    "normalized_1_1": (127.5,) * 2,
}


class ImageSettings(Struct, frozen=True):
    """The user's settings for images. A model gets (pixel * scale - mean) / std."""

    size: Sequence[int] | None = None  # one side for both, or the height and the width
    scale: float | None = None
    mean: Sequence[float] | None = None
    std: Sequence[float] | None = None
    bgr: bool = False

    def __post_init__(self) -> None:
        if self.size is not None and not (len(self.size) in (1, 2) and min(self.size) > 0):
            raise InputError("--size takes one side, or the height and the width, each above 0")
        factors = [*(self.std or ()), *([] if self.scale is None else [self.scale])]
        if not np.isfinite([*factors, *(self.mean or ())]).all() or min(factors, default=1) <= 0:
            raise InputError("--scale and --std take numbers above 0, and --mean any numbers")


def is_image(shape: Shape | None) -> bool:
    return _channel_axis(shape or ()) is not None


def _channel_axis(shape: Shape) -> int | None:
    """The axis of the channels, counted from the end: -1 or -3. [1, H, W] is a grey image."""
    axes = [axis for axis in (-3, -1) if len(shape) in (3, 4) and shape[axis] in _MODES]
    return max(axes, key=lambda axis: shape[axis] == 3, default=None)


class ImageReader:
    """Turns images into arrays for one input.

    Each setting comes from the flags, or else from either model's file, or else from the input's
    type. If a model takes a quantised image, `span` is the range of real numbers that it was
    calibrated for.
    """

    def __init__(
        self,
        value: Value,
        shape: Shape,
        span: ValueRange | None,
        models: Sequence[Model],
        settings: ImageSettings,
    ) -> None:
        require("PIL", "reading images")
        self._is_planar = _channel_axis(shape) == -3
        channels, *sides = shape[-3:] if self._is_planar else (shape[-1], *shape[-3:-1])
        self._mode = _MODES[int(str(channels))]
        self._size = _size(value, tuple(sides), settings.size, models)
        stated = _stated(value, models)
        is_reversed = stated.get("colour order") == "BGR"
        self._is_bgr = self._mode != "L" and (settings.bgr or is_reversed)
        self._resizing = stated.get("resize_type")
        dtype = (value.declared and value.declared.dtype) or "float32"
        self._is_whole = dtype in INTEGERS and not span
        self._scale, self._mean, self._std = _numbers(settings, stated, dtype, span)
        for flag, numbers in (("mean", self._mean), ("std", self._std)):
            if len(numbers) not in (1, channels):
                takes = f"{value_name(value)} has {channels} channel{'s' * (channels != 1)}"
                raise InputError(f"the images' {flag} has {len(numbers)} numbers, and {takes}")

    def describe(self) -> str:
        ends = self._normalised(np.array([[0], [255]]))
        colours = self._mode.replace("RGB", "BGR" if self._is_bgr else "RGB").replace("L", "grey")
        height, width = self._size
        return f"{colours}, {height} x {width}, from {ends.min():.3g} to {ends.max():.3g}"

    def read(self, path: str) -> Array:
        from PIL import Image, UnidentifiedImageError

        try:
            with warnings.catch_warnings(action="ignore"), Image.open(path, "r", _FORMATS) as image:
                image.draft(None, (2 * max(self._size),) * 2)  # a JPEG can be decoded smaller
                return self.array(image)
        except UnidentifiedImageError:
            raise InputError(f"{path} is not an image that can be read") from None
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {path}: {cause}") from None

    def array(self, image: Image) -> Array:
        """One image, without a batch's axis."""
        from PIL import ImageOps

        image = self._resized(self._coloured(ImageOps.exif_transpose(image) or image))
        pixels = np.atleast_3d(np.asarray(image))
        if self._is_bgr:
            pixels = pixels[..., [2, 1, 0, 3][: pixels.shape[-1]]]
        array = self._normalised(pixels)
        array = np.rint(array) if self._is_whole else array
        return array.transpose(2, 0, 1) if self._is_planar else array

    def _normalised(self, pixels: Array) -> Array:
        mean, std = (np.array(numbers, np.float32) for numbers in (self._mean, self._std))
        array: Array = (pixels.astype(np.float32) * np.float32(self._scale) - mean) / std
        return array

    def _coloured(self, image: Image) -> Image:
        from PIL import Image

        if image.mode.startswith("I"):  # 16 bits, which `convert` would clip at 255
            image = Image.fromarray(np.rint(np.asarray(image) / 257).clip(0, 255).astype(np.uint8))
        if image.has_transparency_data and self._mode != "RGBA":
            paper = Image.new("RGBA", image.size, "white")
            image = Image.alpha_composite(paper, image.convert("RGBA"))
        return image.convert(self._mode)

    def _resized(self, image: Image) -> Image:
        from PIL import Image, ImageOps

        size, method = self._size[::-1], Image.Resampling.BILINEAR
        if self._resizing == "standard":
            return image.resize(size, method)
        if self._resizing in ("fit_to_window", "fit_to_window_letterbox"):
            corner = 0.5 if self._resizing.endswith("letterbox") else 0
            return ImageOps.pad(image, size, method, centering=(corner, corner))
        return ImageOps.fit(image, size, method)


def _stated(value: Value, models: Sequence[Model]) -> Usage:
    """What the files say about how to feed an image.

    The other model's file counts if it has only one image input, of the same type.
    """
    ours, *others = models
    theirs = [
        usage
        for model in others
        for one, usage in model.usage().items()
        if usage and one in model.graph.inputs and one.declared and value.declared
        if len(one.declared.shape or ()) > 2 and one.declared.dtype == value.declared.dtype
    ]
    return ours.usage().get(value) or (theirs[0] if len(theirs) == 1 else {})


def _size(
    value: Value, sides: Shape, wish: Sequence[int] | None, models: Sequence[Model]
) -> tuple[int, int]:
    fixed = [side if isinstance(side, int) else None for side in sides]
    if wish is None and None in fixed:  # Ultralytics states the size that it was trained at
        texts = (model.about().metadata.get("imgsz", "") for model in models)
        wish = [int(n) for n in re.findall(r"\b[1-9]\d{0,4}\b", next(filter(None, texts), ""))]
    wished = [wish[0], wish[-1]] if wish else fixed
    height, width = (own or size for own, size in zip(fixed, wished))
    if height is None or width is None:
        raise InputError(f"{value_name(value)} takes images of any size; choose one with --size")
    if None not in fixed and [height, width] != wished:
        raise InputError(
            f"{value_name(value)} takes images of {height} x {width}, and --size differs"
        )
    if height * width > _MOST_PIXELS:
        raise InputError(f"images of {height:,} x {width:,} are too large")
    return height, width


def _numbers(
    settings: ImageSettings, stated: Usage, dtype: str, span: ValueRange | None
) -> tuple[float, Sequence[float], Sequence[float]]:
    """The scale, the mean and the deviation."""
    if settings.scale or settings.mean or settings.std:
        mean, std = settings.mean or (0,), settings.std or (1,)
        are_pixels = max(*map(abs, mean), *std) > 1 or (dtype in INTEGERS and not span)
        return settings.scale or (1 if are_pixels else 1 / 255), mean, std
    if stated.get("mean") or stated.get("standard deviation"):
        mean, std = stated.get("mean") or (0,), stated.get("standard deviation") or (1,)
        if all(std):
            return 1, mean, std
    if pair := _RANGES.get(stated.get("pixel range", "")):
        return 1, pair[:1], pair[1:]
    # Floats get no narrower range than 0 to 1, which would hide a calibration on dim photos.
    if span and (dtype in INTEGERS or span[0] <= 0 < 1 <= span[1]):
        return (span[1] - span[0]) / 255, (-span[0],), (1,)
    if dtype not in INTEGERS:
        return 1 / 255, (0,), (1,)
    return 1, (128 if dtype == "int8" else 0,), (1,)
