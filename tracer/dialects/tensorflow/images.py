"""Image codecs, colour and geometry, boxes, and the rarer sliding windows."""

from __future__ import annotations

from tracer import dims
from tracer.dialects.idioms.operands import counts
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow.arrays import mirror, padded
from tracer.dialects.tensorflow.layers import resized
from tracer.dialects.tensorflow.operands import result, signed, type_only
from tracer.dialects.tensorflow.table import dialect
from tracer.dialects.tensorflow.windows import convolved, in_space, pooled, slid, window_of
from tracer.facts.fact import Fact
from tracer.meanings.resize import float_rounding
from tracer.meanings.rounding import rounded
from tracer.meanings.window import Pool
from tracer.steps.record import Ref

signed("AdjustContrast", "*b,H,W,C -> *b,H,W,C", "float32")
signed("AdjustContrastv2", "*b,H,W,C; () -> *b,H,W,C")
signed("AdjustHue AdjustSaturation", "*b,H,W,3; () -> *b,H,W,3")
signed("RGBToHSV HSVToRGB", "*b,3 -> *b,3")
signed("DrawBoundingBoxes DrawBoundingBoxesV2", "N,H,W,C; N,_,4 -> N,H,W,C")
signed("EncodeJpeg EncodeJpegVariableQuality", "_,_,_ -> ()", "string")
signed("EncodePng", "*b,_,_,_ -> *b", "string")
signed("DecodeGif", "() -> frames?,height?,width?,3", "uint8")
signed("DecodeWebP", "() -> frames?,height?,width?,channels?", "dtype=uint8")
signed("ExtractJpegShape", "() -> 3", "output_type=int32")
signed("ExtractGlimpse ExtractGlimpseV2", "N,_,_,C; [h,w]; N,2 -> N,h,w,C")
signed("ScaleAndTranslate", "N,_,_,C; [h,w]; 2; 2 -> N,h,w,C", "float32")
signed("ImageProjectiveTransformV2 ImageProjectiveTransformV3", "N,_,_,C; _,8; [h,w] -> N,h,w,C")
signed("CropAndResize", "_,_,_,C; R,4; R; [h,w] -> R,h,w,C", "float32")
signed("RandomCrop", "_,_,C; [h,w] -> h,w,C", random=True)
signed(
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
    return result(op, *box, Fact("float32", (1, 1, 4)))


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
    name, sizes = op.name, {}
    (most,) = counts(op, op.input(2), 1)
    boxes = "R,R" if name.endswith("Overlaps") else "R,4"
    if op.attr("pad_to_max_output_size", False):
        sizes["kept"] = most
    kept = "kept <= min(R, most)"
    results = {"V4": f"{kept}; ()", "V5": f"{kept}; kept; ()"}.get(name[-2:], kept)
    dtypes: list[str | int] = ["int32", 1, "int32"] if name.endswith("V5") else ["int32"]
    made = op.shaped("nms", f"{boxes}; R -> {results}", dtypes=dtypes, sizes=sizes | {"most": most})
    if len(made) > 1 and not sizes:
        made[-1].fact = Fact("int32", (), made[0].fact.shape)
    return made


@dialect.op("CombinedNonMaxSuppression")
def combined_suppression(op: Lowering) -> list[Ref]:
    kept = "min(total, each*C)" if op.attr("pad_per_class", False) else "total"
    signature = f"N,R,_,4; N,R,C; [each]; [total] -> N,{kept},4; N,{kept}; N,{kept}; N"
    return op.shaped(op.name, signature, dtypes=[*["float32"] * 3, "int32"])


@dialect.op("MaxPoolWithArgmax")
def max_pool_with_indices(op: Lowering) -> list[Ref]:
    made = pooled(op, "max", op.input(0))
    return [made, *result(op, Fact(op.attr("Targmax", "int64"), op.shape(made)))]


@dialect.op("ExtractImagePatches", "ExtractVolumePatches")
def patches(op: Lowering) -> list[Ref]:
    layout = "NHWC" if op.name == "ExtractImagePatches" else "NDHWC"
    size = in_space(op, op.attr("ksizes"), layout, "window sizes")
    made = slid(op, Pool("max", size, window_of(op, layout, "rates"), layout), op.input(0))
    *places, channels = type_only(op, made).shape or ()
    return result(op, Fact(made.fact.dtype, (*places, channels * dims.product(size))))


@dialect.op("Dilation2D")
def dilation(op: Lowering) -> list[Ref]:
    data, kernel = op.inputs(2)
    *size, channels = op.scope.shape(op.fact(kernel), 3, "kernel")
    op.scope.equal(op.shape(data, 4)[3], channels, "channels", what="kernel", axis=3)
    made = slid(op, Pool("max", size, window_of(op, "NHWC", "rates"), "NHWC"), data)
    return result(op, type_only(op, made))


@dialect.op("FractionalMaxPool", "FractionalAvgPool")
def fractional_pool(op: Lowering) -> list[Ref]:
    data, ratios = op.input(0), op.attr("pooling_ratio")
    if len(ratios) != 4 or min(ratios) < 1:
        op.invalid(f"{list(ratios)} are no pooling ratios")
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
    return result(op, Fact(data.fact.dtype, tuple(shape)), *cuts, random=True)


@dialect.op("FusedPadConv2D", "FusedResizeAndPadConv2D")
def padded_conv(op: Lowering) -> Ref:
    data, *size, pairs, kernel = op.inputs(4 if "Resize" in op.name else 3)
    if size:
        data = resized(op, "linear", data, size[0], None)
    return convolved(op, padded(op, mirror(op), data, pairs), kernel)
