"""One call of each op on dense numbers."""

import numpy as np
import tensorflow as tf

from tests.dialects.tensorflow.single import Case, Compiled, Many, fed, floats, ints, long

F = floats
X, IMAGE, VOLUME, SQUARE = F(2, 3), F(2, 7, 9, 3), F(2, 5, 6, 7, 3), F(2, 3, 3)
FLAGS = ints(2, 3, dtype=bool)
POSITIVE = fed([np.eye(3)] * 2, np.float32)
WINDOW = {"strides": [1, 2, 3, 1], "padding": "VALID"}
WINDOW_3D = {"strides": [1, 2, 1, 3, 1], "padding": "VALID"}


def each(names, *operands, **attributes):
    return [Case(name, *operands, **attributes) for name in names.split()]


def complexes(*shape):
    return floats(*shape, dtype=np.complex64)


ARITHMETIC = [
    *each(
        "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Elu Erf Erfc Exp Expm1 Floor IsFinite"
        " IsInf IsNan Log Log1p Neg Reciprocal Relu Relu6 Round Rsqrt Selu Sigmoid Sign Sin Sinh"
        " Softplus Softsign Sqrt Square Tan Tanh BesselI0 BesselI0e BesselI1 BesselI1e BesselJ0"
        " BesselJ1 BesselK0 BesselK0e BesselK1 BesselK1e BesselY0 BesselY1 Dawsn Digamma Erfinv"
        " Expint FresnelCos FresnelSin Lgamma Ndtri Spence Inv Rint LeakyRelu Softmax LogSoftmax"
        " L2Loss Identity Snapshot StopGradient PreventGradient DeepCopy GuaranteeConst ZerosLike"
        " OnesLike Shape Size Rank Where DebugGradientIdentity",
        X,
    ),
    *each(
        "Add AddV2 Atan2 Div DivNoNan FloorDiv FloorMod Greater GreaterEqual Less LessEqual Equal"
        " NotEqual Maximum Minimum Mod Mul MulNoNan Pow RealDiv SquaredDifference Sub TruncateDiv"
        " TruncateMod Igamma Igammac NextAfter Polygamma Xdivy Xlog1py Xlogy Zeta IgammaGradA"
        " RandomGammaGrad",
        F(2, 1, 3),
        F(4, 1),
    ),
    *each("BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift", ints(2, 3), ints(3)),
    *each("Invert PopulationCount", ints(2, 3)),
    *each("LogicalAnd LogicalOr", FLAGS, FLAGS),
    *each("Real Imag Angle ComplexAbs Conj", complexes(2, 3)),
    *each("Sum Prod Min Max Mean EuclideanNorm ArgMax ArgMin Cumsum Cumprod", X, -1),
    *each("Cumsum Cumprod CumulativeLogsumexp", X, 0, exclusive=True, reverse=True),
    *each("All Any", FLAGS, [0], keep_dims=True),
    *each("CheckNumerics CheckNumericsV2", X, message=""),
    *each("AddN IdentityN ShapeN", Many([X, X])),
    *each("Select SelectV2", FLAGS, X, X),
    Case("Select", ints(2, dtype=bool), X, X),
    Case("LogicalNot", FLAGS),
    Case("Betainc", X, X, X),
    Case("ClipByValue", X, 0.3, 0.6),
    Case("ApproximateEqual", X, X),
    Case("Equal", X, 0.5, incompatible_shape_error=False),
    Case("Complex", X, X),
    Case("Cast", X, DstT=tf.int8),
    Case("Bitcast", X, type=tf.int8),
    Case("Bitcast", np.ones((3, 2), np.float32), type=tf.float64),
    Case("SparseMatMul", X, F(4, 3), transpose_b=True),
    Case("MatMul", X, F(2, 4), transpose_a=True),
    Case("BatchMatMul", SQUARE, F(2, 4, 3), adj_y=True),
    Case("BatchMatMulV2", SQUARE, F(5, 1, 3, 4)),
    Case("BatchMatMulV3", X, F(3, 4), Tout=tf.float32),
    Case("Einsum", Many([SQUARE, F(3, 4)]), equation="...j,jk->k..."),
    Case("_UnaryOpsComposition", X, op_names=["Relu", "Sqrt", "Inv"]),
]

ARRAYS = [
    Case("Fill", [2, 3], 1.5),
    Case("Empty", [2, 3], dtype=tf.int32),
    Case("Range", 7, 0, -2),
    Case("LinSpace", 0.0, 1.0, 5),
    Case("EnsureShape", X, shape=[None, 3]),
    Case("Reshape", IMAGE, [-1, 3]),
    Case("ExpandDims", X, -2),
    Case("Squeeze", F(2, 1, 3), squeeze_dims=[1]),
    *each("Transpose ConjugateTranspose", IMAGE, [0, 3, 1, 2]),
    Case("Concat", 1, Many([X, F(2, 4)])),
    Case("ConcatV2", Many([X, F(4, 3)]), -2),
    Case("Pack", Many([X, X]), axis=-1),
    Case("Unpack", X, num=3, axis=1),
    Case("Split", 2, IMAGE, num_split=3),
    Case("SplitV", IMAGE, [2, -1], 1, num_split=2),
    Case("Tile", X, [2, 3]),
    Case("BroadcastTo", X, [4, 2, 3]),
    Case("BroadcastArgs", [2, 1], [4, 1, 3]),
    Case("Pad", X, [[1, 0], [2, 3]]),
    Case("PadV2", X, [[1, 0], [2, 3]], 7.0),
    *[Case("MirrorPad", X, [[1, 0], [2, 1]], mode=mode) for mode in ("REFLECT", "SYMMETRIC")],
    Case("Reverse", X, [False, True]),
    Case("ReverseV2", X, [0]),
    Case("ReverseSequence", X, ints(2), seq_dim=1),
    Case("Roll", X, [1], [0]),
    Case("Slice", IMAGE, [0, 1, 2, 0], [-1, 3, -1, 2]),
    Case("StridedSlice", IMAGE, [0, 5], [0, 1], [1, -2], shrink_axis_mask=1),
    Case("TensorStridedSliceUpdate", X, [0], [1], [1], F(3)),
    Case("Gather", X, ints(4, 5)),
    Case("GatherV2", IMAGE, ints(2, 5), 2, batch_dims=1),
    Case("GatherNd", IMAGE, [[0, 1], [1, 2], [1, 1]]),
    Case("ScatterNd", [[0], [0]], X, [4, 3]),
    *each(
        "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax"
        " ScatterNdNonAliasingAdd",
        F(4, 3),
        [[0], [2]],
        F(2, 3),
    ),
    *each("InplaceAdd InplaceSub InplaceUpdate", F(4, 3), [0, 2], X),
    Case("OneHot", ints(2, 3), 4, 1.0, 0.0, axis=1),
    Case("TopKV2", X, 2),
    Compiled("ApproxTopK", F(2, 9), k=3),
    Case("ToBool", X),
    Case("NthElement", X, 1),
    Case("InTopK", X, ints(2), k=1),
    Case("InTopKV2", X, ints(2), 1),
    *each("LowerBound UpperBound", X, F(2, 5)),
    Case("Bucketize", X, boundaries=[0.5]),
    Case("UnravelIndex", ints(5), [2, 3]),
    Case("Bincount", ints(5), 4, F(5)),
    Case("DenseBincount", ints(2, 3), 4, X),
    Case("HistogramFixedWidth", X, [0.0, 1.0], 5),
    Case("IsotonicRegression", X),
    *each("Unique UniqueWithCounts InvertPermutation", fed([1, 0, 2], np.int32)),
    *each("UniqueV2 UniqueWithCountsV2", ints(2, 4), [1]),
    Case("InvertPermutation", [2, 0, 1]),
    Case("ListDiff", ints(5), ints(1)),
    Case("ListDiff", [0, 1, 2], [1]),
    Case("DataFormatVecPermute", [1, 2, 3, 4]),
    Case("DataFormatDimMap", [1, -1]),
    Case("DynamicPartition", IMAGE, ints(2, 7), num_partitions=2),
    Case("DynamicPartition", X, [1, 1], num_partitions=2),
    *each("DynamicStitch ParallelDynamicStitch", Many([[0, 3], [1, 2]]), Many([X, X])),
    Case("DynamicStitch", Many([ints(2)]), Many([X])),
    Case("NearestNeighbors", X, F(4, 3), long(2)),
    Case("KmeansPlusPlusInitialization", F(4, 3), long(2), long(0), long(0)),
    Case("KMC2ChainInitialization", F(4), long(0)),
]

LAYERS = [
    Case("Conv2D", IMAGE, F(2, 3, 3, 4), **WINDOW),
    Case("Conv", IMAGE, F(2, 3, 3, 4), **WINDOW),
    Case("Conv", VOLUME, F(2, 3, 3, 4), batch_dims=2, **WINDOW),
    Case("Conv3D", VOLUME, F(2, 3, 2, 3, 4), **WINDOW_3D),
    Case("DepthwiseConv2dNative", IMAGE, F(2, 3, 3, 2), strides=[1, 2, 2, 1], padding="SAME"),
    Case("Conv2DBackpropInput", [2, 7, 9, 3], F(2, 3, 3, 4), F(2, 3, 3, 4), **WINDOW),
    Case("Conv2DBackpropInput", [7, 9], F(2, 3, 3, 4), F(2, 3, 3, 4), **WINDOW),
    Case("Conv3DBackpropInputV2", [2, 5, 6, 7, 3], F(2, 3, 2, 3, 4), F(2, 2, 4, 2, 4), **WINDOW_3D),
    Case(  # these two kernels have a fault after a batch's first image, which we do not copy
        "FusedPadConv2D",
        F(1, 7, 9, 3),
        [[0, 0], [1, 2], [2, 2], [0, 0]],
        F(2, 3, 3, 4),
        mode="REFLECT",
        **WINDOW,
    ),
    Case(
        "FusedResizeAndPadConv2D",
        *(F(1, 7, 9, 3), [5, 12], [[0, 0], [1, 2], [2, 2], [0, 0]], F(2, 3, 3, 4)),
        mode="SYMMETRIC",
        **WINDOW,
    ),
    Case(
        "_FusedConv2D",
        *(IMAGE, F(2, 3, 3, 4), Many([F(4)]), Many([])),
        num_args=1,
        fused_ops=["BiasAdd", "Relu6"],
        **WINDOW,
    ),
    Case("_FusedMatMul", X, F(3, 4), Many([F(4)]), fused_ops=["BiasAdd", "LeakyRelu"]),
    *each("MaxPool AvgPool MaxPoolWithArgmax", IMAGE, ksize=[1, 2, 3, 1], **WINDOW),
    *each("MaxPool3D AvgPool3D", VOLUME, ksize=[1, 2, 3, 2, 1], **WINDOW_3D),
    Case("MaxPool", F(1, 2, 2, 6), ksize=[1, 1, 1, 3], strides=[1, 1, 1, 3], padding="VALID"),
    Case("MaxPoolV2", IMAGE, [1, 2, 3, 1], [1, 2, 2, 1], padding="SAME"),
    *each("FractionalMaxPool FractionalAvgPool", IMAGE, pooling_ratio=[1, 2, 3, 1]),
    Case("Dilation2D", IMAGE, F(2, 3, 3), rates=[1, 2, 1, 1], **WINDOW),
    Case("ExtractImagePatches", IMAGE, ksizes=[1, 2, 3, 1], rates=[1, 2, 1, 1], **WINDOW),
    Case("ExtractVolumePatches", VOLUME, ksizes=[1, 2, 3, 2, 1], **WINDOW_3D),
    *each("BiasAdd BiasAddV1", IMAGE, F(3)),
    Case("BiasAdd", IMAGE, F(7), data_format="NCHW"),
    *each(
        "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", IMAGE, *[F(3)] * 4, is_training=False
    ),
    Case("FusedBatchNormV3", IMAGE, F(3), F(3), F(0), F(0)),
    Case("FusedBatchNormV3", VOLUME, *[F(5)] * 4, data_format="NCDHW", is_training=False),
    Case("LRN", IMAGE),
    *each(
        "ResizeBilinear ResizeBicubic ResizeArea ResizeNearestNeighbor", ints(1, 2, 3, 4), [5, 6]
    ),
    Case("DepthToSpace", F(1, 2, 3, 8), block_size=2),
    Case("SpaceToDepth", F(1, 4, 6, 3), block_size=2),
    Case("SpaceToBatch", IMAGE, [[1, 0], [0, 1]], block_size=2),
    Case("BatchToSpace", F(8, 2, 3, 1), [[1, 0], [0, 1]], block_size=2),
    Case("SpaceToBatchND", IMAGE, [3], [[1, 1]]),
    Case("BatchToSpaceND", IMAGE, [2], [[1, 2]]),
    Case("LSTMBlockCell", X, F(2, 4), F(2, 4), F(7, 16), F(4), F(4), F(4), F(16)),
    *each(
        "BlockLSTM BlockLSTMV2",
        *(long(5), F(5, 2, 3), F(2, 4), F(2, 4), F(7, 16), F(4), F(4), F(4), F(16)),
    ),
    Case("GRUBlockCell", X, F(2, 4), F(7, 8), F(7, 4), F(8), F(4)),
    Case("CTCGreedyDecoder", F(5, 2, 3), [5, 4]),
    Case("CTCBeamSearchDecoder", F(5, 2, 3), [5, 4], beam_width=3, top_paths=2),
    Case("CTCLoss", F(5, 2, 3), long([[0, 0], [1, 0]]), [0, 1], [5, 4]),
]

BOXES = F(6, 4), F(6), 4
IMAGES = [
    *each("AdjustContrastv2 AdjustHue AdjustSaturation", IMAGE, 0.5),
    *each("RGBToHSV HSVToRGB", IMAGE),
    Case("DrawBoundingBoxes", IMAGE, F(2, 1, 4)),
    Case("DrawBoundingBoxesV2", IMAGE, F(2, 1, 4), F(1, 3)),
    *each("ExtractGlimpse ExtractGlimpseV2", IMAGE, [4, 5], F(2, 2)),
    Case("ScaleAndTranslate", IMAGE, [4, 5], F(2), F(2)),
    Case("ImageProjectiveTransformV2", IMAGE, F(1, 8), [4, 5], interpolation="NEAREST"),
    Case("ImageProjectiveTransformV3", IMAGE, F(2, 8), [4, 5], 0.0, interpolation="NEAREST"),
    Case("CropAndResize", IMAGE, F(6, 4), ints(6), [4, 5]),
    Case("SampleDistortedBoundingBox", [7, 9, 3], [[[0.0, 0, 1, 1]]]),
    Case("SampleDistortedBoundingBoxV2", [7, 9, 3], [[[0.0, 0, 1, 1]]], 0.1),
    Case("StatelessSampleDistortedBoundingBox", [7, 9, 3], [[[0.0, 0, 1, 1]]], 0.1, [1, 2]),
    Case("NonMaxSuppression", *BOXES),
    Case("NonMaxSuppressionV2", *BOXES, 0.5),
    *each("NonMaxSuppressionV3 NonMaxSuppressionV4", *BOXES, 0.5, 0.6),
    Case("NonMaxSuppressionV4", *BOXES, 0.5, 0.8, pad_to_max_output_size=True),
    Case("NonMaxSuppressionV5", *BOXES, 0.5, 0.6, 0.0),
    Case("NonMaxSuppressionWithOverlaps", F(6, 6), F(6), 4, 0.5, 0.0),
    *[
        Case(
            "CombinedNonMaxSuppression",
            F(2, 6, 1, 4),
            F(2, 6, 3),
            2,
            9,
            0.5,
            0.1,
            pad_per_class=pad,
        )
        for pad in (False, True)
    ],
]

BAND = F(2, 4, 5), [-1, 2]
MATRICES = [
    *each(
        "Cholesky MatrixInverse MatrixSquareRoot MatrixDeterminant LogMatrixDeterminant Lu"
        " SelfAdjointEigV2",
        POSITIVE,
    ),
    *each("MatrixSolve MatrixTriangularSolve", POSITIVE, F(2, 3, 4)),
    *each("MatrixTriangularSolve BandedTriangularSolve", SQUARE, F(5, 1, 3, 4)),
    *each("Qr Svd MatrixDiag MatrixDiagPart Diag", F(2, 4, 3)),
    *each("Qr Svd", F(2, 4, 3), full_matrices=True),
    Case("Svd", F(2, 4, 3), compute_uv=False),
    Case("SelfAdjointEigV2", POSITIVE, compute_v=False),
    *[Case("Eig", POSITIVE, Tout=tf.complex64, compute_v=flag) for flag in (False, True)],
    Case("MatrixLogarithm", fed(POSITIVE.value, np.complex64)),
    Case("MatrixSolveLs", F(2, 4, 3), F(2, 4, 5), np.float64(0.1)),
    Case("TridiagonalSolve", F(2, 3, 4), F(2, 4, 5)),
    Case("TridiagonalMatMul", *[F(2, 1, 4)] * 3, F(2, 4, 5)),
    Case("Cross", X, X),
    Case("DiagPart", F(2, 3, 2, 3)),
    Case("MatrixBandPart", F(2, 4, 3), 1, -1),
    Case("MatrixSetDiag", F(2, 4, 3), X),
    *each("MatrixDiagPartV2 MatrixDiagPartV3", *BAND, 0.0),
    Case("MatrixDiagPartV3", F(2, 4, 5), 2, 0.0),
    *each("MatrixSetDiagV2 MatrixSetDiagV3", F(2, 4, 5), F(2, 3), 2),
    *each("MatrixDiagV2 MatrixDiagV3", BAND[0].value, BAND[1], -1, -1, 0.0),
    Case("MatrixDiagV3", X, 2, 6, -1, 0.0),
    Case("MatrixDiagV3", X, -2, -1, -1, 0.0),
    *each("FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", complexes(2, 3, 4)),
    *[
        Case(f"{name}{suffix}", data, [3, 4, 5][-rank:])
        for name, data in (("RFFT", F(2, 4, 5, 6)), ("IRFFT", complexes(2, 4, 5, 6)))
        for rank, suffix in enumerate(("", "2D", "3D"), 1)
    ],
    *[Case("AudioSpectrogram", F(n, 2), window_size=20, stride=7) for n in (5, 20, 100)],
    Case("Mfcc", F(2, 3, 257), 16000),
]


CASES = [*ARITHMETIC, *ARRAYS, *LAYERS, *IMAGES, *MATRICES]
