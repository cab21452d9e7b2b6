"""Calls with the attributes and types that change an op's values and leave its shapes alone."""

from itertools import product

import numpy as np
import tensorflow as tf

from tests.dialects.tensorflow.dense_cases import IMAGE, POSITIVE, SQUARE, WINDOW, X, each
from tests.dialects.tensorflow.single import Case, Compiled, Many, fed, floats, ints

F = floats
WIDE, WHOLE = F(1, 14, 22, 2), fed(np.arange(24).reshape(4, 6) - 11, np.int32)
ODD = fed([-3, 2, -1, 5, 7, -2], np.int32)
PLACES = ({}, {"align_corners": True}, {"half_pixel_centers": True})
SIZES = ([46, 6], [1, 26], [21, 22])
KERNELS = "lanczos1 lanczos3 lanczos5 triangle keyscubic mitchellcubic"

RESIZES = [
    *[
        case
        for size, flags in product(SIZES, PLACES)
        for case in each("ResizeBilinear ResizeBicubic ResizeNearestNeighbor", WIDE, size, **flags)
    ],
    *[Case("ResizeArea", WIDE, size) for size in SIZES],
    *[
        Case(
            "ScaleAndTranslate",
            *(WIDE, [33, 8], [33 / 14, 8 / 22], [0.0, 0.0]),
            kernel_type=kernel,
            antialias=antialias,
        )
        for kernel, antialias in product(KERNELS.split(), (False, True))
    ],
    *[
        Case("CropAndResize", IMAGE, F(6, 4), ints(6), size, method=way, extrapolation_value=9.0)
        for size, way in product(([4, 5], [1, 3]), ("bilinear", "nearest"))
    ],
]

QUANTISED = [
    *[
        case
        for bits, is_narrow in product((3, 8), (False, True))
        for flags in [{"num_bits": bits, "narrow_range": is_narrow}]
        for case in (
            Case("FakeQuantWithMinMaxArgs", IMAGE, min=-1.3, max=2.1, **flags),
            Case("FakeQuantWithMinMaxVars", IMAGE, 0.4, 3.0, **flags),
            Case("FakeQuantWithMinMaxVarsPerChannel", X, [-2.0, -1, -3], [0.7, 2, -1], **flags),
            Case("QuantizeAndDequantizeV2", IMAGE, -1.3, 2.1, range_given=True, **flags),
            Case("QuantizeAndDequantizeV4", IMAGE, [0.0] * 3, [0.0] * 3, axis=3, **flags),
        )
    ],
    Case("QuantizeAndDequantizeV2", IMAGE, 0.0, 2.1, range_given=True, signed_input=False),
    Case("QuantizeAndDequantizeV3", IMAGE, -1.3, 2.1, 5),
]

INTEGERS = [
    *each("Div TruncateDiv FloorDiv Mod FloorMod TruncateMod SquaredDifference", WHOLE, ODD),
    *each("Mean Prod ArgMax ArgMin Cumprod", WHOLE, 1),
    *each("Abs Sign Relu Relu6 Round Square Invert", WHOLE),
    *each("LeftShift RightShift", WHOLE, fed([-1, 0, 3, 31, 32, 40], np.int32)),
    *[Case("Cast", IMAGE, DstT=dtype) for dtype in (tf.int32, tf.bool, tf.float16, tf.complex64)],
    *[Case("Cast", WHOLE, DstT=dtype) for dtype in (tf.uint8, tf.bool)],
    Case("AvgPool", F(1, 7, 9, 2, dtype=np.float16), ksize=[1, 2, 3, 1], **WINDOW),
]

FUSED = (["Relu"], ["Elu"], ["LeakyRelu"], [])
LAYERS = [
    *[
        Case("_FusedMatMul", X, F(4, 3), Many([F(4)]), fused_ops=["BiasAdd", *names], **flags)
        for names in FUSED
        for flags in [{"transpose_b": True, "leakyrelu_alpha": 0.7}]
    ],
    Case(
        "_FusedConv2D",
        *(IMAGE, F(2, 3, 3, 4), Many([F(4), F(4), F(4), np.float32([1, 2, 3, 0])]), Many([])),
        num_args=4,
        fused_ops=["FusedBatchNorm", "Relu"],
        epsilon=0.3,
        **WINDOW,
    ),
    Case("FusedBatchNormV3", IMAGE, *[F(3)] * 4, epsilon=0.3, is_training=False),
    Case("LRN", F(1, 2, 2, 7), depth_radius=2, bias=2.0, alpha=0.3, beta=0.75),
    Case("LeakyRelu", X, alpha=1.5),
    Case("ClipByValue", X, X, F(2, 3)),
    Case("ClipByValue", X, 0.6, 0.3),
    Case("ApproximateEqual", IMAGE, IMAGE, tolerance=0.5),
    *[
        Case(
            "MaxPoolWithArgmax",
            IMAGE,
            ksize=[1, 3, 2, 1],
            strides=[1, 2, 2, 1],
            padding="SAME",
            include_batch_in_index=flag,
        )
        for flag in (False, True)
    ],
    Case("Dilation2D", IMAGE, F(2, 3, 3), strides=[1, 2, 2, 1], rates=[1, 2, 3, 1], padding="SAME"),
    Compiled(
        "Conv2DBackpropInput",
        *([2, 7, 9, 4], F(2, 3, 4, 3), IMAGE),
        strides=[1, 1, 1, 1],
        dilations=[1, 3, 2, 1],
        padding="SAME",
    ),
]

SELECTIONS = [
    *[
        Case(name, IMAGE, 1, exclusive=exclusive, reverse=not exclusive)
        for name, exclusive in product(("Cumsum", "Cumprod", "CumulativeLogsumexp"), (False, True))
    ],
    *[
        Case("MatrixTriangularSolve", SQUARE, np.ones((3, 2), "f"), lower=lower, adjoint=adjoint)
        for lower, adjoint in product((False, True), repeat=2)
    ],
    Case("MatrixSolve", POSITIVE.value + np.triu(np.ones(3, "f")), F(2, 3, 4), adjoint=True),
    *[
        case
        for align in ("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")
        for case in (
            Case("MatrixDiagPartV3", F(2, 4, 5), [-2, 3], 9.0, align=align),
            Case("MatrixSetDiagV3", F(4, 5).value, -F(4, 4).value, [-1, 2], align=align),
        )
    ],
    Case("DenseBincount", ints(2, 9), 3, F(0), binary_output=True),
    Case("NthElement", IMAGE, 2, reverse=True),
    Case("Roll", IMAGE, [-3, 1, 20], [1, -1, 1]),
    Case("OneHot", WHOLE, 4, 2.0, -1.0, axis=0),
    Case("ReverseSequence", IMAGE, np.int32([0, 7, 3]), seq_dim=1, batch_dim=3),
    Case("ScatterNd", ints(6, 1), F(6, 2), [5, 2]),
    *each("UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd", F(6, 2), ODD, 9),
]

CASES = [*RESIZES, *QUANTISED, *INTEGERS, *LAYERS, *SELECTIONS]
