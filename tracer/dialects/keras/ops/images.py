"""Functions that resample, crop, recolour or cut up images."""

from __future__ import annotations

from functools import partial
from typing import Any

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.resizing import MODES, image_resize
from tracer.dialects.idioms.results import with_shapes
from tracer.dialects.idioms.suppression import emit_single_nms
from tracer.dialects.keras import windows
from tracer.dialects.keras.ops.binding import function, ints_of, ops, shaped, sizes_of
from tracer.dialects.keras.ops.shapes import flip, rotate, swap_axes
from tracer.dialects.keras.resizing import fit_of, image_axes, resized
from tracer.dialects.keras.table import per_axis
from tracer.dialects.lowering import Lowering
from tracer.dims import Dim
from tracer.meanings import images
from tracer.meanings.detection import NonMaxSuppression
from tracer.meanings.elementwise import PerChannel
from tracer.meanings.layout import channels_last
from tracer.meanings.movement import Pad, with_size
from tracer.meanings.reduce import Reduce
from tracer.meanings.slicing import Crop
from tracer.meanings.window import Pool
from tracer.steps.record import Ref

shaped(ops("AffineTransform ElasticTransform GaussianBlur") + "(images)", "... -> ...")
shaped("ops.PerspectiveTransform(images)", "... -> ...")
shaped("ops.SobelEdges(images)", "... -> ..., 2")
shaped("tf.image.per_image_standardization(image)", "... -> ...", floats=True)
shaped("tf.image.grayscale_to_rgb(images)", "..., 1 -> ..., 3")
shaped(
    "tf.image.rgb_to_yuv tf.image.yuv_to_rgb tf.image.rgb_to_yiq tf.image.yiq_to_rgb(images)",
    "..., 3 -> ..., 3",
)
function("tf.image.flip_up_down(image! axis=-3)", "tf.image.flip_left_right(image! axis=-2)")(flip)
function("tf.image.transpose(image! rows=-3 columns=-2)")(swap_axes)
shaped("ops.MapCoordinates(inputs coordinates)", "*; _, ... -> ...")
shaped("ops.PSNR(x1 x2)", "...; ... -> ()")


@function(
    'ops.Resize tf.image.resize(images! size interpolation|method="bilinear" data_format=null '
    "antialias=false preserve_aspect_ratio=false)"
)
def resize(op: Lowering, data: Ref, size: Any, method: str, data_format: Any, *rest: bool) -> Ref:
    antialias, keeps_ratio = rest
    if op.name.startswith("tf.") and method != "nearest":
        data = cast(op, data, "float32")
    # Sizes that keep the aspect ratio depend on float rounding, so they are unknown.
    target = op.literal(op.scope.unknown_shape(2) if keeps_ratio else sizes_of(op, size))
    return resized(op, data, target, method, data_format, antialias, fit_of(op))


@function(
    "tf.image.resize_bilinear tf.image.resize_bicubic tf.image.resize_nearest_neighbor"
    "(images! size align_corners=false half_pixel_centers=false)"
)
def old_resize(op: Lowering, data: Ref, size: Any, corners: bool, centres: bool) -> Ref:
    method = op.name.split("_")[1]
    dtype = None if method == "nearest" else "float32"
    meaning = image_resize(MODES.get(method, method), corners, centres, dtype)
    return op.emit(meaning, data, op.literal(sizes_of(op, size)))


@function(
    "tf.image.crop_to_bounding_box tf.image.pad_to_bounding_box"
    "(image! offset_height offset_width target_height target_width)"
)
def to_box(op: Lowering, data: Ref, *given: Any) -> Ref:
    top, left, height, width = sizes_of(op, list(given))
    return pad_or_crop_images(op, data, None, top, None, height, left, None, width)


@function("tf.image.resize_with_crop_or_pad(image! target_height target_width)")
def crop_or_pad(op: Lowering, data: Ref, *target: Any) -> list[Ref]:
    signature = "..., _, _, C; [h, w] -> ..., h, w, C"
    return op.shaped(op.name, signature, data, op.literal(sizes_of(op, list(target))))


@function("tf.image.resize_with_pad(image! target_height target_width)")
def letterboxed(op: Lowering, data: Ref, *target: Any) -> list[Ref]:
    is_nearest = op.node.attributes["kwargs"].get("method") == "nearest"
    return crop_or_pad(op, data if is_nearest else cast(op, data, "float32"), *target)


@function(
    "tf.image.crop_and_resize"
    '(image! boxes! box_indices|box_ind! crop_size method="bilinear" extrapolation_value=0)'
)
def boxes_resized(op: Lowering, *given: Any) -> list[Ref]:
    *tensors, size, method, outside = given
    operands = *tensors, op.literal(sizes_of(op, size))
    values = partial(images.crop_and_resize, method, outside)
    signature = "_, _, _, C; R, 4; R; [h, w] -> R, h, w, C"
    return op.shaped(op.name, signature, *operands, dtypes=["float32"], values=values)


@function(
    "tf.image.non_max_suppression"
    "(boxes! scores! max_output_size! iou_threshold!=0.5 score_threshold!=null)"
)
def suppression(op: Lowering, *operands: Ref) -> Ref:
    return emit_single_nms(op, NonMaxSuppression("corners", "int32"), *operands)[0]


@function(
    "tf.image.combined_non_max_suppression"
    "(boxes! scores! max_output_size_per_class! max_total_size! pad_per_class=false)"
)
def combined_suppression(op: Lowering, *given: Any) -> list[Ref]:
    *operands, pads_per_class = given
    kept = "min(total, each*C)" if pads_per_class else "total"
    signature = f"N, R, _, 4; N, R, C; [each]; [total] -> N, {kept}, 4; N, {kept}; N, {kept}; N"
    return op.shaped(op.name, signature, *operands, dtypes=[*["float32"] * 3, "int32"])


@function("tf.image.rot90(image! k=1)")
def quarter_turns(op: Lowering, data: Ref, turns: Any) -> Ref:
    return rotate(op, data, ints_of(op, turns)[0], [-3, -2])


@function("tf.image.convert_image_dtype(image! dtype)")
def converted(op: Lowering, data: Ref, dtype: str) -> list[Ref]:
    return op.shaped(op.name, "... -> ...", data, dtypes=[dtype])


@function("ops.RGBToGrayscale tf.image.rgb_to_grayscale(images! data_format=null)")
def grayscale(op: Lowering, data: Ref, data_format: Any) -> list[Ref]:
    shape = op.shape(data)
    axis = op.scope.axis(-3 if data_format == "channels_first" else -1, len(shape))
    if shape[axis] == 3 and data.fact.dtype == "float32":
        shares = op.literal([0.2989, 0.587, 0.114], "float32")
        weighted = op.emit(PerChannel("mul", axis, "shares"), data, shares)
        return [op.emit(Reduce("sum", [axis], True), weighted)]
    return with_shapes(op, "grayscale", with_size(shape, axis, 1), operands=[data])


@function(
    "ops.RGBToHSV ops.HSVToRGB tf.image.rgb_to_hsv tf.image.hsv_to_rgb(images! data_format=null)"
)
def recoloured(op: Lowering, data: Ref, data_format: Any) -> list[Ref]:
    if data_format == "channels_first":
        return op.shaped(op.name, "... -> ...", data)
    values = images.to_hsv if op.name.lower().endswith("hsv") else images.from_hsv
    return op.shaped(op.name, "..., 3 -> ..., 3", data, values=values)


@function(
    *[
        f"ops.{name}Images(images! data_format top_{side} bottom_{side} target_height "
        f"left_{side} right_{side} target_width)"
        for name, side in (("Crop", "cropping"), ("Pad", "padding"))
    ]
)
def pad_or_crop_images(op: Lowering, data: Ref, data_format: Any, *amounts: Any) -> Ref:
    """Pads or crops images.

    For each axis, any two of its two margins and its new size are given.
    """
    shape, sign = op.shape(data), 1 if "pad" in op.name.lower() else -1
    axes = op.scope.axes(image_axes(data_format), len(shape))
    starts: list[Dim] = [0] * len(shape)
    ends = starts.copy()
    for axis, (before, after, target) in zip(axes, (amounts[:3], amounts[3:])):
        total = before + after if target is None else sign * (target - shape[axis])
        starts[axis] = total - after if before is None else before
        ends[axis] = total - starts[axis]
    if sign > 0:
        return op.emit(Pad(), data, op.literal(starts), op.literal(ends))
    sizes = [shape[axis] - starts[axis] - ends[axis] for axis in axes]
    return op.emit(Crop(axes), data, op.literal([starts[a] for a in axes]), op.literal(sizes))


@function("ops.ExtractPatches(images! size strides padding dilation_rate data_format)")
def patches(op: Lowering, data: Ref, size: Any, strides: Any, *rest: Any) -> list[Ref]:
    padding, dilations, data_format = rest
    count = len(size) if isinstance(size, list) else 2
    taps, shape = per_axis(op, size, count), op.shape(data)
    window = windows.window_of(op, count, strides or size, padding, dilations)
    is_first = data_format == "channels_first"
    first = op.scope.axis(-count - (not is_first), len(shape))
    channel = first - 1 if is_first else len(shape) - 1
    for index, tap in enumerate(taps):
        axis = first + index
        shape = with_size(shape, axis, window.positions(op.scope, index, shape[axis], tap, axis))
        shape = with_size(shape, channel, shape[channel] * tap)
    values = partial(images.image_patches, Pool("max", taps, window, channels_last(count)))
    is_plain = len(shape) == count + 2 and not is_first
    return with_shapes(op, "patches", shape, operands=[data], values=values if is_plain else None)


@function("tf.image.extract_patches(images! sizes strides padding rates)")
def tf_patches(op: Lowering, data: Ref, sizes: Any, strides: Any, *rest: Any) -> list[Ref]:
    padding, rates = rest
    return patches(op, data, sizes[1:3], strides[1:3], padding, rates[1:3], None)
