"""TensorFlow's resize of images, which TFLite and Keras 2 have too."""

from __future__ import annotations

from tracer.meanings.resize import Resize


def image_resize(mode: str, corners: bool, centres: bool, dtype: str | None = None) -> Resize:
    """The meaning for the flags align_corners and half_pixel_centers."""
    coordinates = "align_corners" if corners else "half_pixel" if centres else "asymmetric"
    meaning = Resize([1, 2], mode, coordinates, data="NHWC", dtype=dtype)
    if mode == "nearest" and (corners or centres):
        meaning.nearest = "round_prefer_ceil"
    elif mode == "cubic":
        meaning.options = (("cubic_coeff_a", -0.5 if centres else -0.75),)
        meaning.options += (("exclude_outside", 1),) * centres
    return meaning
