"""Convolutions, pools and resampling."""

from math import prod

import numpy as np

from tests.dialects.openvino.cases import (
    INDEX_TYPES,
    Case,
    flag,
    floats,
    makes,
    shape,
    sizes,
    weights,
)
from tests.dialects.openvino.writer import Input


def window(r, rank):
    return {
        "strides": sizes(r, rank, 1, 3),
        "dilations": sizes(r, rank, 1, 2),
        "pads_begin": sizes(r, rank, 0, 1),
        "pads_end": sizes(r, rank, 0, 1),
        "auto_pad": r.choice(["explicit", "explicit", "valid", "same_upper", "same_lower"]),
    }


@makes("Convolution GroupConvolution ConvolutionBackpropData GroupConvolutionBackpropData")
def convolution(r, op):
    rank, groups = r.randint(1, 3), sizes(r, "Group" in op, 1, 3)
    kernel, attributes = sizes(r, 2 + rank, 1, 3), window(r, rank)
    channels = prod(groups) * kernel["Backprop" not in op]
    operands = [floats(2, channels, *sizes(r, rank, 3, 9)), weights(r, *groups, *kernel)]
    if "Backprop" in op:
        attributes["output_padding"] = sizes(r, rank, 0, 1)
        operands += [sizes(r, rank, 3, 9)] * flag(r)
    return Case(1, operands, attributes)


@makes("BinaryConvolution")
def binary_convolution(r, op):
    attributes = window(r, 2) | {"mode": "xnor-popcount", "pad_value": 0}
    return Case(1, [floats(1, 3, *sizes(r, 2, 5, 9)), np.ones((4, 3, 2, 3), np.uint8)], attributes)


@makes("DeformableConvolution")
def deformable_convolution(r, op):
    height, width, groups = *sizes(r, 2, 3, 7), r.randint(1, 2)
    attributes = {"strides": [1, 1], "dilations": [1, 1], "pads_begin": [0, 1], "pads_end": [0, 1]}
    operands = [floats(2, 2 * groups, height, width), floats(2, 18, height - 2, width)]
    operands += [weights(r, 4, 2, 3, 3), floats(2, 9, height - 2, width)]
    count = r.randint(3, 4)
    return Case(
        8 if count == 4 else 1,
        operands[:count],
        attributes
        | {"bilinear_interpolation_pad": flag(r), "group": groups, "deformable_group": 1},
    )


@makes("MaxPool AvgPool")
def pool(r, op):
    rank, opset = r.randint(1, 3), r.choice([1, 8, 14, 16])
    attributes = window(r, rank) | {"kernel": sizes(r, rank, 2, 3), "exclude-pad": flag(r)}
    attributes["rounding_type"] = r.choice(["floor", "ceil", "ceil_torch"][: 2 + (opset >= 14)])
    results = 2 if op == "MaxPool" and opset >= 8 else 1
    attributes |= {"axis": r.randint(0, 2)} if results == 2 else {}
    return Case(opset, [floats(2, 3, *sizes(r, rank, 2, 9))], attributes, results)


@makes("AdaptiveAvgPool AdaptiveMaxPool")
def adaptive_pool(r, op):
    dims = shape(r, 3, 5)
    attributes = {"index_element_type": r.choice(INDEX_TYPES)} if "Max" in op else {}
    return Case(8, [Input(dims), sizes(r, len(dims) - 2)], attributes, 1 + ("Max" in op))


MODES = [
    "nearest",
    "nearest",
    "linear",
    "linear_onnx",
    "cubic",
    "bilinear_pillow",
    "bicubic_pillow",
]
RESAMPLING = {
    "coordinate_transformation_mode": (
        "half_pixel pytorch_half_pixel asymmetric tf_half_pixel_for_nn align_corners"
    ),
    "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil simple",
    "antialias": "true false",
    "cube_coeff": "-0.75 -0.5",
}


@makes("Interpolate")
def interpolate(r, op):
    image, opset, target = Input(sizes(r, 4, 2, 12)), r.choice([1, 4, 11, 11]), sizes(r, 2, 1, 14)
    if opset == 1:
        attributes = {"mode": r.choice(["linear", "nearest", "cubic"]), "antialias": flag(r)}
        attributes |= {"axes": r.choice([[2, 3], [0, 1, 2, 3]]), "align_corners": flag(r)}
        return Case(1, [image, [*image.shape[:2], *target][-len(attributes["axes"]) :]], attributes)
    scales, mode = r.choices([0.5, 0.7, 1.0, 1.5, 2.0, 4 / 3], k=2), r.choice(["sizes", "scales"])
    attributes = {name: r.choice(choices.split()) for name, choices in RESAMPLING.items()}
    attributes["mode"] = r.choice(MODES[: None if opset == 11 else -2])
    attributes["shape_calculation_mode"] = mode
    attributes |= {"pads_begin": [0, 0, r.randint(0, 1), 0], "pads_end": [0]}
    given = [target, scales] if opset == 4 else [target if mode == "sizes" else scales]
    if r.random() < 0.2:
        image.shape = r.choice([image.shape[1:], [2, *image.shape]])
        attributes["pads_begin"] = [0]
    return Case(opset, [image, *given, [len(image.shape) - 2, len(image.shape) - 1]], attributes)


@makes("ExtractImagePatches")
def patches(r, op):
    attributes = {name: sizes(r, 2, 1, 2) for name in ("sizes", "strides", "rates")}
    attributes["auto_pad"] = r.choice(["valid", "same_upper", "same_lower"])
    return Case(3, [Input(sizes(r, 4, 3, 8))], attributes)


@makes("Col2Im")
def columns_to_image(r, op):
    image = sizes(r, 2, 2, 6)
    columns = floats(*shape(r, 0, 1), 12, image[0] * (image[1] // 2))
    attributes = {"strides": [1, 2], "dilations": [1, 1], "pads_begin": [1, 0], "pads_end": [0, 0]}
    return Case(15, [columns, image, [2, 2]], attributes)


@makes("GridSample")
def grid_sample(r, op):
    attributes = {"mode": r.choice(["bilinear", "nearest", "bicubic"]), "align_corners": flag(r)}
    attributes["padding_mode"] = r.choice(["zeros", "border", "reflection"])
    grid = Input([2, *sizes(r, 2), 2], within=(-2, 2))
    return Case(9, [floats(2, *sizes(r, 3)), grid], attributes)


@makes("NV12toRGB NV12toBGR I420toRGB I420toBGR RGBtoNV12 BGRtoNV12")
def color(r, op):
    n, h, w = sizes(r, 3)
    if op.endswith("NV12"):
        single = flag(r)
        return Case(17, [floats(n, 2 * h, 2 * w, 3)], {"single_plane": single}, 2 - single)
    if flag(r):
        return Case(8, [floats(n, 3 * h, 2 * w, 1)])
    chroma = [floats(n, h, w, 2)] if "NV12" in op else [floats(n, h, w, 1), floats(n, h, w, 1)]
    return Case(8, [floats(n, 2 * h, 2 * w, 1), *chroma])
