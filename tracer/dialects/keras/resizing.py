"""Layers that resize or crop images to a stated size. keras.ops.image.resize shares the code."""

from __future__ import annotations

from typing import Any

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.resizing import resize_by_method
from tracer.dialects.keras.table import arguments, dialect, float_input, give_up_as_custom, setting
from tracer.dialects.lowering import Lowering
from tracer.ir.dtypes import INTEGERS
from tracer.meanings.elementwise import Cast, Pointwise
from tracer.meanings.movement import Pad
from tracer.meanings.slicing import Crop
from tracer.steps.record import Ref


def image_of(op: Lowering) -> Ref:
    if isinstance(arguments(op, "data")[0], dict):  # images with their labels and boxes
        give_up_as_custom(op)
    return float_input(op)


def image_axes(data_format: str | None) -> tuple[int, int]:
    """The height and width axes, counted from the end since the batch axis is optional."""
    return (-2, -1) if data_format == "channels_first" else (-3, -2)


def resized(
    op: Lowering, data: Ref, size: Ref, method: str, data_format: Any, antialias: bool, fit: str
) -> Ref:
    """Resizes images. `fit` is "", or "crop" or "pad" to match the result's aspect ratio first."""
    axes, dtype = image_axes(data_format), data.fact.dtype
    meaning, fill = resize_by_method(method, antialias, axes), op.attr("fill_value", None) or 0.0
    op.ignore("fill_mode")
    if fit and (
        fitted := _match_aspect_ratio(op, data, size, axes, fill if fit == "pad" else None)
    ):
        data = fitted
    elif fit:  # an unknown option leaves the step without values
        meaning.options += ((f"{fit}_to_aspect_ratio", fill),)
    if dtype not in INTEGERS or method == "nearest":
        return op.emit(meaning, data, size)
    reals = op.emit(meaning, cast(op, data, "float32"), size)
    return op.emit(Cast(dtype, True), op.emit(Pointwise("round"), reals))


def fit_of(op: Lowering) -> str:
    chosen = [fit for fit in ("crop", "pad") if op.attr(f"{fit}_to_aspect_ratio", False)]
    return chosen[0] if chosen else ""


def _image_size(op: Lowering, data: Ref, axes: tuple[int, int]) -> list[int] | None:
    """The height and the width, if both are numbers."""
    shape = op.fact(data).shape or ()
    sizes = [size for axis in axes if len(shape) > 2 and isinstance(size := shape[axis], int)]
    return sizes if len(sizes) == 2 else None


def _center_crop(
    op: Lowering, data: Ref, axes: tuple[int, int], old: list[int], new: list[int]
) -> Ref:
    starts = [(whole - part) // 2 for whole, part in zip(old, new)]
    return op.emit(Crop(axes), data, op.literal(starts), op.literal(new))


def _match_aspect_ratio(
    op: Lowering, data: Ref, size: Ref, axes: tuple[int, int], fill: float | None
) -> Ref | None:
    """Pads with `fill`, or crops if that is None, to the aspect ratio of `size`.

    It gives None unless all sizes are numbers.
    """
    old = _image_size(op, data, axes)
    if not old or not size.fact.is_concrete or min(*old, *op.ints(size)) < 1:
        return None
    height, width = op.ints(size)
    matching = [old[1] * height // width, old[0] * width // height]
    if fill is None:
        return _center_crop(op, data, axes, old, [max(min(pair), 1) for pair in zip(old, matching)])
    margins = [0] * op.rank(data)
    for axis, given, wanted in zip(axes, old, matching):
        margins[axis] = max(wanted - given, 0) // 2
    amounts = op.literal(margins)
    return op.emit(Pad(), data, amounts, amounts, op.literal(fill, data.fact.dtype))


@dialect.op("Resizing", "CenterCrop", "RandomCrop")
def to_size(op: Lowering) -> Ref:
    """A crop that does not fit is resized instead, so the result always has the stated size."""
    data, data_format = image_of(op), op.attr("data_format", None)
    new = [setting(op, "height"), setting(op, "width")]
    size, axes = op.literal(new), image_axes(data_format)
    if op.node.op == "Resizing":
        method, antialias = op.attr("interpolation", "bilinear"), op.attr("antialias", False)
        return resized(op, data, size, method, data_format, antialias, fit_of(op))
    if op.node.op == "RandomCrop":  # Keras versions differ on what it does in inference
        return op.emit(resize_by_method("random_crop", False, axes), data, size)
    old = _image_size(op, data, axes)
    if old and old[0] >= new[0] and old[1] >= new[1]:
        return _center_crop(op, data, axes, old, new)
    return resized(op, data, size, "bilinear", data_format, False, "crop")
