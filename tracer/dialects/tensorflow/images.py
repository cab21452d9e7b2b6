"""Image codecs, colour and geometry, boxes, and the rarer sliding windows."""

from __future__ import annotations

from functools import partial
from math import isclose

from tracer import dims
from tracer.dialects.idioms.operands import nonnegative_sizes
from tracer.dialects.idioms.resizing import MODES, filtered_resize
from tracer.dialects.idioms.suppression import emit_single_nms
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.arrays import mirror, padded
from tracer.dialects.tensorflow.layers import resized
from tracer.dialects.tensorflow.table import dialect, emit_results, fact_without_steps, shaped
from tracer.dialects.tensorflow.windows import (
    convolved,
    emit_window,
    pooled,
    spatial_entries,
    window_of,
)
from tracer.facts.fact import Fact
from tracer.meanings import images
from tracer.meanings.detection import NonMaxSuppression, suppressed_by_class
from tracer.meanings.resize import float_rounding
from tracer.meanings.rounding import rounded
from tracer.meanings.window import Pool
from tracer.steps.record import Ref

shaped("AdjustContrast", "*b,H,W,C -> *b,H,W,C", "float32")
shaped("AdjustContrastv2", "*b,H,W,C; () -> *b,H,W,C", values=images.with_contrast)
shaped("AdjustHue", "*b,H,W,3; () -> *b,H,W,3")
shaped("AdjustSaturation", "*b,H,W,3; () -> *b,H,W,3", values=images.with_saturation)
shaped("RGBToHSV", "*b,3 -> *b,3", values=images.to_hsv)
shaped("HSVToRGB", "*b,3 -> *b,3", values=images.from_hsv)
shaped("DrawBoundingBoxes DrawBoundingBoxesV2", "N,H,W,C; N,_,4 -> N,H,W,C")
shaped("EncodeJpeg EncodeJpegVariableQuality", "_,_,_ -> ()", "string")
shaped("EncodePng", "*b,_,_,_ -> *b", "string")
shaped("DecodeGif", "() -> frames?,height?,width?,3", "uint8")
shaped("DecodeWebP", "() -> frames?,height?,width?,channels?", "dtype=uint8")
shaped("ExtractJpegShape", "() -> 3", "output_type=int32")
shaped("ExtractGlimpse ExtractGlimpseV2", "N,_,_,C; [h,w]; N,2 -> N,h,w,C")
shaped("ImageProjectiveTransformV2 ImageProjectiveTransformV3", "N,_,_,C; _,8; [h,w] -> N,h,w,C")
shaped(
    "CropAndResize",
    "_,_,_,C; R,4; R; [h,w] -> R,h,w,C",
    "float32",
    values=images.crop_and_resize,
    settings={"method": "bilinear", "extrapolation_value": 0.0},
)
shaped("RandomCrop", "_,_,C; [h,w] -> h,w,C", random=True)
shaped(
    "GenerateBoundingBoxProposals",
    "N,_,_,_ -> N,post_nms_topn,4; N,post_nms_topn",
    sizes={"post_nms_topn": 300},
)


@dialect.op(
    "SampleDistortedBoundingBox",
    "SampleDistortedBoundingBoxV2",
    "StatelessSampleDistortedBoundingBox",
)
def sampled_box(op: Lowering) -> list[Ref]:
    image = op.input(0)
    op.shape(image, 1)
    height, width, _ = op.sizes(image, 3)
    corner = [op.scope.data_size(*one) for one in (("top", height), ("left", width))]
    size = [op.scope.data_size(*one) for one in (("height", height), ("width", width))]
    dtype = image.fact.dtype
    box = Fact(dtype, (3,), (*corner, 0)), Fact(dtype, (3,), (*size, -1))
    return emit_results(op, *box, Fact("float32", (1, 1, 4)))


@dialect.op("DecodeJpeg", "DecodePng", "DecodeBmp", "DecodeJxl", "DecodeAndCropJpeg", "DecodeImage")
def decode_image(op: Lowering) -> list[Ref]:
    channels, name = op.attr("channels", 0), op.name
    signature = "() -> height?,width?,channels?"
    if name == "DecodeAndCropJpeg":
        signature = "(); [top,left,height,width] -> height,width,channels?"
    elif name == "DecodeImage" and op.attr("expand_animations", True):
        signature = "() -> *"  # an animation has one more axis
    sizes = {"channels": channels} if channels else {}
    return op.shaped(name, signature, dtypes=[op.attr("dtype", "uint8")], sizes=sizes)


@dialect.op(
    "NonMaxSuppression",
    "NonMaxSuppressionV2",
    "NonMaxSuppressionV3",
    "NonMaxSuppressionV4",
    "NonMaxSuppressionV5",
    "NonMaxSuppressionWithOverlaps",
)
def suppression(op: Lowering) -> list[Ref]:
    name, most = op.name, op.literal(nonnegative_sizes(op, op.input(2), 1)[0])
    op.ignore("T_threshold")
    meaning = NonMaxSuppression(
        "overlaps" if name.endswith("Overlaps") else "corners",
        "int32",
        soft_has_limit=not name.endswith("V5"),
        padded=op.attr("pad_to_max_output_size", False),
    )
    limit = op.optional(3) or op.literal(op.attr("iou_threshold", 0.5), "float32")
    settings = limit, op.optional(4), op.optional(5)
    places, scores, count = emit_single_nms(op, meaning, op.input(0), op.input(1), most, *settings)
    return [places, scores, count] if name.endswith("V5") else [places, count]


@dialect.op("CombinedNonMaxSuppression")
def combined_suppression(op: Lowering) -> list[Ref]:
    kept = "min(total, each*C)" if op.attr("pad_per_class", False) else "total"
    signature = f"N,R,_,4; N,R,C; [each]; [total] -> N,{kept},4; N,{kept}; N,{kept}; N"
    values = partial(
        suppressed_by_class, op.attr("pad_per_class", False), op.attr("clip_boxes", True)
    )
    return op.shaped(op.name, signature, dtypes=[*["float32"] * 3, "int32"], values=values)


@dialect.op("ScaleAndTranslate")
def scale_and_translate(op: Lowering) -> list[Ref]:
    """It has values only as tf.image.resize uses it: scaled to the new size, and unshifted."""
    data, size, scales, shifts = op.inputs(4)
    if _is_plain_resize(op, data, size, scales, shifts):
        kernel, antialias = op.attr("kernel_type", "lanczos3").lower(), op.attr("antialias", True)
        return [
            op.emit(filtered_resize(MODES.get(kernel, kernel), antialias, "float32"), data, size)
        ]
    return op.shaped(op.name, "N,_,_,C; [h,w]; 2; 2 -> N,h,w,C", dtypes=["float32"])


def _is_plain_resize(op: Lowering, data: Ref, *given: Ref) -> bool:
    space = (op.fact(data).shape or ())[1:-1]
    if len(space) != 2 or not all(op.is_known(one) and one.fact.size == 2 for one in given):
        return False
    return all(
        isinstance(old, int) and isclose(old * scale, new, rel_tol=1e-6) and not shift
        for old, new, scale, shift in zip(space, *map(op.numbers, given))
    )


@dialect.op("MaxPoolWithArgmax")
def max_pool_with_indices(op: Lowering) -> list[Ref]:
    made = pooled(op, "max", op.input(0))
    pool, values = made.step and made.step.meaning, None
    if isinstance(pool, Pool) and pool.data == "NHWC":
        values = partial(images.max_pool_indices, pool, op.attr("include_batch_in_index", False))
    return [
        made,
        *emit_results(op, Fact(op.attr("Targmax", "int64"), op.shape(made)), values=values),
    ]


@dialect.op("ExtractImagePatches", "ExtractVolumePatches")
def patches(op: Lowering) -> list[Ref]:
    layout = "NHWC" if op.name == "ExtractImagePatches" else "NDHWC"
    size = spatial_entries(op, op.attr("ksizes"), layout, "window sizes")
    pool = Pool("max", size, window_of(op, layout, "rates"), layout)
    made = emit_window(op, pool, op.input(0))
    *places, channels = fact_without_steps(op, made).shape or ()
    held = Fact(made.fact.dtype, (*places, channels * dims.product(size)))
    return emit_results(op, held, values=partial(images.image_patches, pool))


@dialect.op("Dilation2D")
def dilation(op: Lowering) -> list[Ref]:
    data, kernel = op.inputs(2)
    *size, channels = op.scope.shape(op.fact(kernel), 3, "kernel")
    op.scope.equal(op.shape(data, 4)[3], channels, "channels", what="kernel", axis=3)
    pool = Pool("max", size, window_of(op, "NHWC", "rates"), "NHWC")
    return emit_results(
        op,
        fact_without_steps(op, emit_window(op, pool, data)),
        values=partial(images.morphological_dilation, pool),
    )


@dialect.op("FractionalMaxPool", "FractionalAvgPool")
def fractional_pool(op: Lowering) -> list[Ref]:
    data, ratios = op.input(0), op.attr("pooling_ratio")
    if len(ratios) != 4 or min(ratios) < 1:
        op.invalid(f"its pooling ratios {list(ratios)} are not four numbers of at least 1")
    rounding = float_rounding(op.scope)
    shape: list[dims.Dim] = []
    for size, ratio in zip(op.shape(data, 4), ratios):
        if isinstance(size, int):
            shape.append(int(rounded(size / ratio, "float32") or 0))
        elif ratio.is_integer():
            shape.append(size // int(ratio))
        else:
            shape.append(op.scope.unknown(rounding, 1, size))
    cuts = [Fact("int64", (size + 1,)) for size in shape[1:3]]
    return emit_results(op, Fact(data.fact.dtype, tuple(shape)), *cuts, random=True)


@dialect.op("FusedPadConv2D", "FusedResizeAndPadConv2D")
def padded_conv(op: Lowering) -> Ref:
    data, *size, pairs, kernel = op.inputs(4 if "Resize" in op.name else 3)
    if size:
        data = resized(op, "linear", data, size[0], None)
    return convolved(op, padded(op, mirror(op), data, pairs), kernel)
