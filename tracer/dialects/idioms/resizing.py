"""TensorFlow's image resizes, which TFLite and Keras have too."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.meanings.resize import Resize

# Resize's modes, by the names of tf.image.resize's methods and of ScaleAndTranslate's kernels.
MODES = {
    "bilinear": "linear",
    "triangle": "linear",
    "bicubic": "cubic",
    "keyscubic": "cubic",
    "mitchellcubic": "mitchell",
    "area": "overlap",
}
_CUBIC_TABLE = 1024  # TensorFlow tabulates its cubic weights at this many steps per pixel


def image_resize(mode: str, corners: bool, centres: bool, dtype: str | None = None) -> Resize:
    """The Resize for the flags align_corners (`corners`) and half_pixel_centers (`centres`)."""
    coordinates = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    meaning = Resize([1, 2], mode, coordinates, data="NHWC", dtype=dtype)
    if mode == "nearest":
        meaning.arithmetic = "float32_product"
        meaning.nearest = "round_prefer_ceil" if corners or centres else "floor"
        if corners and centres:  # only LiteRT takes both
            meaning.coordinates = "centres_on_corners"
    elif mode == "cubic":
        meaning.options = (("cubic_coeff_a", -0.5 if centres else -0.75),)
        meaning.options += (("exclude_outside", 1),) * centres
        meaning.arithmetic, meaning.table_steps = "float32_product", _CUBIC_TABLE
    elif mode == "overlap":
        meaning.coordinates = "areas_on_corners" if corners else "half_pixel"
    return meaning


def filtered_resize(mode: str, antialias: bool, dtype: str | None = None) -> Resize:
    """The Resize for a ScaleAndTranslate that maps the whole image to the whole result."""
    options: tuple[tuple[str, float], ...] = (("antialias", 1),) * antialias
    options += (("cubic_coeff_a", -0.5),) * (mode == "cubic") + (("exclude_outside", 1),)
    return Resize([1, 2], mode, options=options, data="NHWC", dtype=dtype)


def resize_by_method(method: str, antialias: bool, axes: Sequence[int]) -> Resize:
    """The Resize for tf.image.resize, on any two axes."""
    mode = MODES.get(method, method)
    is_plain = mode in ("nearest", "overlap") or (mode in ("linear", "cubic") and not antialias)
    meaning = image_resize(mode, False, True) if is_plain else filtered_resize(mode, antialias)
    meaning.axes, meaning.data = axes, None
    return meaning
