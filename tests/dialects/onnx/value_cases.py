"""Nodes that run, with every combination of their attributes, for the comparison of values."""

from itertools import product

import numpy as np

from tests.dialects.onnx.drawing import ints
from tests.dialects.onnx.oracle import Case, halves

CASES = {}  # by op
FLAG = [0, 1]


def each(ops, *operands, opset=(22,), results=1, **choices):
    """A list gives an operand's or an attribute's choices. None leaves it out."""
    options = [one if isinstance(one, list) else [one] for one in operands]
    for op, version, given, chosen in product(
        ops.split(), opset, product(*options), product(*choices.values())
    ):
        case = Case(op, list(given), dict(zip(choices, chosen)), version, results)
        CASES.setdefault(op, []).append(case)


def floats(*values):
    return np.array(values, np.float32)


def whole(low, high, *shape, dtype="int64"):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


X, IMAGE, AXES = (3, 4, 5), (2, 4, 5, 6), [None, 0, 1, -1]
SIGNED, BYTES = whole(-9, 9, 4, 6, dtype="int32"), whole(0, 256, 4, 6, dtype="uint8")
DIVISORS, TRUTHS = np.int32([-4, -3, -1, 1, 2, 5]), whole(0, 2, 4, 5, dtype="bool")
EXTREMES = floats(-np.inf, -300.5, -2.5, -0.0, 0.5, 1.5, 90, np.inf, np.nan)

each("Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor HardSwish Identity Log", X)
each("Mish Neg Reciprocal Relu Round Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Tan Tanh", X)
each("Abs Ceil Exp Floor IsNaN Round Sigmoid Sign Softplus Tanh", EXTREMES)
each("IsInf", EXTREMES, detect_negative=FLAG, detect_positive=FLAG)
each("Celu Elu LeakyRelu ThresholdedRelu", X, alpha=[None, 0.5, 2.0])
each("Swish", X, alpha=[None, 0.5], opset=[24])
each("HardSigmoid", X, alpha=[None, 0.7], beta=[None, 0.1])
each("Selu", X, alpha=[None, 0.7], gamma=[None, 2.0])
each("Shrink", X, bias=[None, 0.7], lambd=[None, 1.0])
each("Gelu", X, approximate=[None, "tanh"])
each("Add Sub Mul Div Pow Min Max Sum Mean PRelu", X, (4, 1))
each("Equal Less LessOrEqual Greater GreaterOrEqual", X, (5,))
each("Add Mul Div Mod Min BitwiseAnd BitwiseOr BitwiseXor", SIGNED, DIVISORS)
each("Pow", [SIGNED, (4, 6)], [np.int32([0, 1, 2, 3, 4, 5]), floats(2), floats(3)])
each("Mod", SIGNED, DIVISORS, fmod=[1])
each("Mod", X, floats(-1, 0.75, 2, 0, 1), fmod=[1])
each("BitShift", BYTES, np.uint8([0, 1, 2, 3, 5, 7]), direction=["LEFT", "RIGHT"])
each("And Or Xor", TRUTHS, TRUTHS[0])
each("Where", TRUTHS, X, (1,))
each("Clip", X, [None, np.float32(-0.5), np.float32(1)], [None, np.float32(0.5)])
each("Clip", X, min=[None, -0.5], max=[None, 1.0], opset=[10])
each("Cast", [X, SIGNED * 40], to=[3, 6, 9, 10, 11])
each("Dropout", X, results=2, seed=[None, 1], opset=[13])

REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
REDUCTIONS = " ".join(f"Reduce{name}" for name in REDUCTIONS.split())
each(REDUCTIONS, X, [None, ints([0, -1])], keepdims=FLAG, noop_with_empty_axes=FLAG)
each(REDUCTIONS, X, axes=[[1]], opset=[11])
each("ReduceL1 ReduceL2 ReduceMax ReduceMean ReduceProd ReduceSum", SIGNED, ints([1]))
each("ArgMax ArgMin", X, axis=AXES, keepdims=FLAG, select_last_index=FLAG)
each("CumSum", X, [ints(0), ints(-1)], exclusive=FLAG, reverse=FLAG)
each("Softmax LogSoftmax Hardmax", X, axis=AXES, opset=[11, 13])
each("TopK", X, [ints([1]), ints([3])], results=2, axis=AXES, largest=FLAG, sorted=[None, 1])
each("Unique", whole(-1, 1, 6, 2, 2), results=4, axis=AXES, sorted=FLAG)
each("Compress", X, TRUTHS[0, :3], axis=AXES)
each("NonZero", X)

INDICES = whole(-3, 3, 3, 4, 5)
REDUCED = [None, "add", "mul", "min", "max"]
each("Gather GatherElements", X, [INDICES, INDICES[:2, :3, :1]], axis=AXES)
each("GatherND", X, whole(-3, 3, 3, 4, 1), batch_dims=[0, 1, 2])
each("ScatterElements", X, INDICES, X, axis=AXES, reduction=REDUCED)
each("ScatterND", X, ints([[0, -1], [-1, 2], [1, 0]]), (3, 5), reduction=REDUCED)
each("ScatterND", X, ints([[0], [-3], [0]]), X, reduction=REDUCED[1:])
each("OneHot", whole(-6, 6, 3, 4), ints(4), floats(-1, 2), axis=AXES)
each("OneHot", floats(-1, 0, 2, 9), floats(4), floats(-1, 2))
each("Trilu", X, [None, ints(-1), ints(2), ints(9)], upper=FLAG)
each("EyeLike", (3, 4), k=[None, -1, 2, 7], dtype=[None, 7])
each("ReverseSequence", X, ints([3, 1, 0, 2]), batch_axis=[1], time_axis=[0])
each("ReverseSequence", X, ints([4, 1, 2]), batch_axis=[0], time_axis=[1])
PADS = [ints([0, 1, 2, 0, 2, 1]), ints([0, -1, 2, 1, 1, -2])]
each("Pad", X, PADS, [None, np.float32(2)], mode=[None, "reflect", "edge", "wrap"])
each("Pad", X, pads=[[0, 1, 2, 0, 2, 1]], value=[None, 2.0], mode=[None, "edge"], opset=[10])
each("CenterCropPad", X, [ints([2, 8]), ints([6, 2])], axes=[[0, 2], [-1, 1]])
each("DepthToSpace", IMAGE, blocksize=[2], mode=[None, "CRD"])
each("SpaceToDepth", (1, 2, 4, 6), blocksize=[2])

CHANNELS, EPSILONS = (4,), [None, 0.5]
each("BatchNormalization", IMAGE, *[CHANNELS] * 3, floats(0, 1, 2, 3), epsilon=EPSILONS)
TRAINED = {"results": 3, "training_mode": [1], "momentum": [None, 0.5]}
each("BatchNormalization", IMAGE, *[CHANNELS] * 4, **TRAINED)
each("InstanceNormalization", [IMAGE, X], CHANNELS, CHANNELS, epsilon=EPSILONS)
each("GroupNormalization", IMAGE, CHANNELS, CHANNELS, num_groups=[1, 2, 4], epsilon=EPSILONS)
NORMED = {"axis": [None, 0, -2], "epsilon": EPSILONS, "stash_type": [None, 1]}
each("LayerNormalization", X, (5,), [None, (5,)], results=3, **NORMED)
each("RMSNormalization", X, (5,), opset=[23], **NORMED)
each("LpNormalization", (9, 2, 2), axis=AXES, p=[None, 1])
each("MeanVarianceNormalization", IMAGE, axes=[None, [1, 2], [2, 3]])
each("LRN", IMAGE, size=[1, 3, 5], alpha=[None, 0.5], beta=[None, 2.0], bias=[None, 3.0])
SCALED = {"alpha": [None, 0.5], "beta": [None, 0.0, 2.0]}
each("Gemm", (3, 3), (3, 3), [None, (3, 1)], transA=FLAG, transB=FLAG, **SCALED)
each("Det", (4, 3, 3))

SAME = ["SAME_UPPER", "SAME_LOWER", "VALID"]
STRIDES, DILATIONS, EDGES = [None, [2, 3]], [None, [2, 1]], [None, [1, 0, 2, 1]]
WINDOWS = [
    {"kernel_shape": [[3, 2]], "strides": STRIDES, "dilations": DILATIONS, "pads": EDGES},
    {"kernel_shape": [[3, 2]], "strides": [None, [2, 2]], "auto_pad": SAME},
]
ZERO, STEP = np.uint8(120), np.float32(0.5)
PIXELS, TAPS = whole(100, 140, *IMAGE, dtype="uint8"), whole(115, 125, 2, 4, 3, 2, dtype="uint8")
for window in WINDOWS:
    each("Conv", IMAGE, (6, 2, 3, 2), (6,), group=[2], **window)
    each("ConvTranspose", IMAGE, (4, 3, 3, 2), (6,), group=[2], **window)
    each("ConvInteger", PIXELS, TAPS, ZERO, [None, ZERO], group=[1], **window)
    steps = [STEP, floats(0.25, 0.125)]
    operands = PIXELS, STEP, ZERO, TAPS, steps, ZERO, STEP, ZERO, np.int32([7, -90])
    each("QLinearConv", *operands, group=[1], **window)
    each("MaxPool", IMAGE, results=2, ceil_mode=FLAG, storage_order=FLAG, **window)
    each("AveragePool", IMAGE, ceil_mode=FLAG, count_include_pad=FLAG, **window)
    each("LpPool", IMAGE, ceil_mode=FLAG, p=[None, 1, 3], **window)
GROWN = {"strides": [[2, 3]], "output_padding": [None, [1, 2]], "auto_pad": [None, *SAME]}
each("ConvTranspose", IMAGE, (4, 1, 3, 3), output_shape=[None, [10, 17], [9, 15]], **GROWN)
each("GlobalAveragePool GlobalMaxPool", [IMAGE, X])
each("GlobalLpPool", IMAGE, p=[None, 1, 3], opset=[21])
PEAKS = ints([[[[1, 7], [8, 14]]]])
each("MaxUnpool", (1, 1, 2, 2), PEAKS, kernel_shape=[[2, 2]], strides=[[2, 2], [3, 3]])
each("MaxUnpool", (1, 1, 2, 2), PEAKS, kernel_shape=[[3, 3]], strides=[[3, 3]], pads=[[1] * 4])
each("MaxUnpool", (1, 1, 2, 2), PEAKS, ints([1, 1, 5, 5]), kernel_shape=[[2, 2]], strides=[[2, 2]])
SLID = {"strides": [[2, 1]], "dilations": [[1, 2]], "pads": [[1, 0, 0, 1]]}
each("Col2Im", (1, 8, 12), ints([5, 5]), ints([2, 2]), **SLID)
SHIFTED = {"group": [2], "offset_group": [2], "kernel_shape": [[2, 2]], **SLID}
each("DeformConv", IMAGE, (2, 2, 2, 2), (2, 16, 3, 5), (2,), [None, (2, 8, 3, 5)], **SHIFTED)
BOXES = floats([0, 0, 0, 5, 4], [1, 1.5, 2.5, 3.5, 9], [1, -3, -2, 1, 1], [0, 20, 20, 30, 30])
each("MaxRoiPool", IMAGE, BOXES, pooled_shape=[[2, 3]], spatial_scale=[None, 0.5], opset=[21])

SAMPLED = {"padding_mode": [None, "border", "reflection"], "align_corners": FLAG}
each("GridSample", IMAGE, (2, 5, 7, 2), mode=[None, "nearest", "cubic"], **SAMPLED)
each("GridSample", IMAGE, (2, 5, 7, 2), mode=["bilinear", "bicubic"], opset=[16], **SAMPLED)
each("GridSample", (1, 2, 3, 4, 5), (1, 3, 4, 5, 3), mode=[None, "nearest"], **SAMPLED)
each("AffineGrid", (2, 2, 3), [ints([2, 1, 3, 4]), ints([2, 1, 1, 4])], align_corners=FLAG)

PICTURE = (1, 2, 14, 6)
SCALES = [floats(1, 1, 0.6, 2.5), floats(1, 1, 1.5, 0.5), floats(1, 1, 2, 1.1)]
SCALES += [floats(1, 1, 1.05, 2)]
SIZES = [ints([1, 2, 46, 4]), ints([1, 2, 1, 9]), ints([1, 2, 14, 20])]
PLACES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
ROUNDINGS = [None, "round_prefer_ceil", "floor", "ceil"]
REGION = floats(0, 0, 0.2, -0.1, 1, 1, 0.9, 1.2)
for target in ([SCALES], [None, SIZES]):
    placed = {"coordinate_transformation_mode": PLACES}
    each("Resize", PICTURE, None, *target, nearest_mode=ROUNDINGS, **placed)
    each("Resize", PICTURE, None, *target, mode=["linear", "cubic"], antialias=FLAG, **placed)
    cubic = {"mode": ["cubic"], "cubic_coeff_a": [-0.5], "exclude_outside": FLAG}
    each("Resize", PICTURE, None, *target, antialias=FLAG, **cubic)
    cropped = {"coordinate_transformation_mode": ["tf_crop_and_resize"]}
    modes = {"mode": [None, "linear", "cubic"], "extrapolation_value": [None, 7.0]}
    each("Resize", PICTURE, REGION, *target, **modes, **cropped)
FITTED = {"axes": [[2, 3], [3, 2]], "keep_aspect_ratio_policy": ["not_larger", "not_smaller"]}
each("Resize", PICTURE, None, None, ints([9, 10]), mode=[None, "linear"], **FITTED)
each("Resize", whole(0, 256, *PICTURE, dtype="uint8"), None, SCALES, mode=[None, "linear"])
each("Resize", PICTURE, SCALES, mode=[None, "linear"], opset=[10])
each("Upsample", PICTURE, SCALES[2], mode=[None, "linear"], opset=[9])

STEPS = floats(0.2, 1, 0.004, 1)
each("QuantizeLinear", X, np.float32(1), [None, np.int8(-3), np.uint8(254), np.int16(5)])
each("QuantizeLinear", (4, 4), STEPS, np.int8([0, 1, -5, 127]), axis=AXES)
each("QuantizeLinear", (4, 4), abs(halves(4, 2)) + 0.5, block_size=[2], output_dtype=[None, 3])
each("DequantizeLinear", BYTES[:, :4], STEPS, [None, BYTES[0, :4]], axis=AXES)
each("DequantizeLinear", BYTES, halves(4, 2), BYTES[:, :2], block_size=[3, 4])
each("DynamicQuantizeLinear", [X, floats(0, 0), floats(1, 2), floats(-3, -1)], results=3)
each("MatMulInteger", BYTES, BYTES.T, [None, ZERO], [None, ZERO, BYTES[0, :4]])
each("QLinearMatMul", BYTES, STEP, ZERO, BYTES.T, [STEP, STEPS], ZERO, np.float32(64), ZERO)

LABELS, LOSSES = whole(0, 4, 3, 5), {"reduction": [None, "none", "sum"], "ignore_index": [None, 2]}
each("SoftmaxCrossEntropyLoss", X, LABELS, [None, floats(1, 2, 0, 3)], results=2, **LOSSES)
each("NegativeLogLikelihoodLoss", X, LABELS, [None, floats(1, 2, 0, 3)], **LOSSES)
each("BlackmanWindow HammingWindow HannWindow", ints(7), periodic=FLAG, output_datatype=[None, 11])

MS = "com.microsoft."
ACTIVATED = {"Relu": None, "Tanh": None, "Sigmoid": None, "LeakyRelu": [0.3], "Clip": [-0.5, 1.0]}
for name, numbers in (ACTIVATED | {"HardSigmoid": [0.3, 0.4]}).items():
    fused = {"activation": [name], "activation_params": [numbers]}
    each(f"{MS}FusedConv", IMAGE, (4, 4, 1, 1), (4,), [None, IMAGE], **fused)
SLOPED = {"activation_alpha": [0.3], "activation_beta": [0.4], **SCALED}
GEMM_ACTIVATIONS = ["Elu", "HardSigmoid", "ScaledTanh", "Softplus", "ThresholdedRelu"]
each(f"{MS}FusedGemm", (3, 4), (4, 2), (2,), activation=GEMM_ACTIVATIONS, **SLOPED)
TURNED = dict.fromkeys(["transA", "transB", "transBatchA", "transBatchB"], FLAG)
each(f"{MS}FusedMatMul", (3, 3, 3), (3, 3, 3), alpha=[None, 0.5], **TURNED)
each(f"{MS}QuickGelu", X, alpha=[None, 1.0])
each(f"{MS}SkipLayerNormalization", X, [X, (4, 5)], (5,), (5,), [None, (5,)], epsilon=EPSILONS)
each(f"{MS}SkipSimplifiedLayerNormalization", X, X, (5,), [None, (5,)], epsilon=EPSILONS)
each(f"{MS}GridSample", IMAGE, (2, 5, 7, 2), mode=[None, "nearest", "bicubic"], **SAMPLED)
each(f"{MS}Trilu", X, ints(1), upper=FLAG)
each(f"{MS}UnfoldTensor", X, dim=AXES, size=[2], step=[None, 2])
each(f"{MS}CDist", (3, 4), (5, 4), metric=["sqeuclidean", "euclidean"])

ML, VECTORS = "ai.onnx.ml.", [(6, 3), (3,)]
each(f"{ML}Binarizer", X, threshold=[None, 0.5])
each(f"{ML}Scaler", VECTORS, scale=[[2.0, 0.0, -1.0]], offset=[[0.5, 1.0, 3.0]])
each(f"{ML}Scaler", [X, SIGNED], scale=[[2.0]], offset=[[0.5]])
each(f"{ML}Normalizer", [(40, 2), (3,), SIGNED], norm=["MAX", "L1", "L2"])
FILLERS = {"imputed_value_floats": [[7.0], [7.0, 8.0, 9.0]], "replaced_value_float": [0.5, np.nan]}
each(f"{ML}Imputer", [(6, 3), EXTREMES.reshape(3, 3)], **FILLERS)
each(f"{ML}Imputer", SIGNED.astype("int64"), imputed_value_int64s=[[70]], replaced_value_int64=[-2])
LINES = {"coefficients": [[1.0, -2.0, 0.5, 3.0, 0.0, 1.0]], "intercepts": [None, [1.0, -1.0]]}
each(f"{ML}LinearRegressor", VECTORS, targets=[2], post_transform=[None, "NONE"], **LINES)
