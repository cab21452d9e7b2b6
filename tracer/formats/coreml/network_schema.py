"""The part of NeuralNetwork.proto that a trace reads. Messages of one layout are one here."""

FIRST_LAYER_FIELD = 100  # a layer has one field from here on, whose name is its type

NETWORK = """
Network: 1 Layer* layers, 2 Preprocessing* preprocessing, 5 int32 arrayInputShapeMapping,
    6 int32 imageInputShapeMapping
Classifier: 1 Layer* layers, 2 Preprocessing* preprocessing, 5 int32 arrayInputShapeMapping,
    6 int32 imageInputShapeMapping, 100 Texts stringClassLabels, 101 Numbers int64ClassLabels,
    200 string labelProbabilityLayerName
Preprocessing: 1 string featureName, 10 Scaler scaler, 11 MeanImage meanImage
Scaler: 10 float channelScale, 20 float blueBias, 21 float greenBias, 22 float redBias,
    30 float grayBias
MeanImage: 1 float* meanImage
Tensor: 1 uint32 rank, 2 int64* dimValue
Weights: 1 float* floatValue bulk, 2 bytes float16Value bulk, 30 bytes rawValue bulk,
    31 bytes int8RawValue bulk, 40 Quantization quantization
Quantization: 1 uint64 numberOfBits, 101 Linear linearQuantization,
    102 Lookup lookupTableQuantization
Linear: 1 float* scale, 2 float* bias
Lookup: 1 float* floatValue
Layer: 1 string name, 2 string* input, 3 string* output, 5 Tensor* outputTensor,
    100 Convolution convolution, 120 Pooling pooling, 130 Activation activation,
    140 InnerProduct innerProduct, 150 Embedding embedding, 160 Batchnorm batchnorm,
    165 MeanVarianceNormalize mvn, 170 L2Normalize l2normalize, 175 Empty softmax, 180 LRN lrn,
    190 Crop crop, 200 Padding padding, 210 Upsample upsample, 211 ResizeBilinear resizeBilinear,
    212 CropResize cropResize, 220 UnaryFunction unary, 230 Alpha add, 231 Alpha multiply,
    240 Empty average, 245 Scale scale, 250 Bias bias, 260 Empty max, 261 Empty min,
    270 DotProduct dot, 280 Reduce reduce, 290 LoadConstant loadConstant, 300 Reshape reshape,
    301 Flatten flatten, 310 Permute permute, 320 Concat concat, 330 Split split,
    340 SequenceRepeat sequenceRepeat, 345 ReorganizeData reorganizeData, 350 Slice slice,
    400 SimpleRecurrent simpleRecurrent, 410 GRU gru, 420 UniDirectionalLSTM uniDirectionalLSTM,
    430 BiDirectionalLSTM biDirectionalLSTM, 500 Custom custom, 600 Empty copy, 605 Branch branch,
    615 Loop loop, 620 Empty loopBreak, 625 Empty loopContinue, 635 RangeStatic rangeStatic,
    640 RangeDynamic rangeDynamic, 660 Clip clip, 665 Empty ceil, 670 Empty floor, 680 Empty sign,
    685 Empty round, 700 Empty exp2, 710 Empty sin, 715 Empty cos, 720 Empty tan, 730 Empty asin,
    735 Empty acos, 740 Empty atan, 750 Empty sinh, 755 Empty cosh, 760 Empty tanh, 770 Empty asinh,
    775 Empty acosh, 780 Empty atanh, 790 Empty erf, 795 Gelu gelu, 815 Alpha equal,
    820 Alpha notEqual, 825 Comparison lessThan, 827 Comparison lessEqual,
    830 Comparison greaterThan, 832 Comparison greaterEqual, 840 Empty logicalOr,
    845 Empty logicalXor, 850 Empty logicalNot, 855 Empty logicalAnd, 865 Empty modBroadcastable,
    870 Empty minBroadcastable, 875 Empty maxBroadcastable, 880 Empty addBroadcastable,
    885 Empty powBroadcastable, 890 Empty divideBroadcastable, 895 Empty floorDivBroadcastable,
    900 Empty multiplyBroadcastable, 905 Empty subtractBroadcastable, 920 Tile tile,
    925 Axis stack, 930 Axis gather, 935 Scatter scatter, 940 Empty gatherND,
    945 ScatterND scatterND, 950 Axis softmaxND, 952 Axis gatherAlongAxis,
    954 Scatter scatterAlongAxis, 960 Reverse reverse, 965 ReverseSeq reverseSeq,
    975 SplitND splitND, 980 ConcatND concatND, 985 Transpose transpose,
    995 SliceStatic sliceStatic, 1000 SliceDynamic sliceDynamic, 1005 SlidingWindows slidingWindows,
    1015 TopK topK, 1020 ArgReduction argMin, 1025 ArgReduction argMax,
    1040 EmbeddingND embeddingND, 1045 BatchedMatMul batchedMatmul, 1065 Empty getShape,
    1070 LoadConstant loadConstantND, 1080 Filling fillLike, 1085 FillStatic fillStatic,
    1090 Filling fillDynamic, 1100 Empty broadcastToLike, 1105 BroadcastTo broadcastToStatic,
    1110 Empty broadcastToDynamic, 1120 Squeeze squeeze, 1125 ExpandDims expandDims,
    1130 Axis flattenTo2D, 1135 Empty reshapeLike, 1140 TargetShape reshapeStatic,
    1145 Empty reshapeDynamic, 1150 TargetShape rankPreservingReshape,
    1155 ConstantPadding constantPad, 1170 RandomNormalLike randomNormalLike,
    1175 RandomNormalStatic randomNormalStatic, 1180 RandomNormalLike randomNormalDynamic,
    1190 RandomUniformLike randomUniformLike, 1195 RandomUniformStatic randomUniformStatic,
    1200 RandomUniformLike randomUniformDynamic, 1210 RandomBernoulliLike randomBernoulliLike,
    1215 RandomBernoulliStatic randomBernoulliStatic,
    1220 RandomBernoulliLike randomBernoulliDynamic,
    1230 CategoricalDistribution categoricalDistribution, 1250 Reduction reduceL1,
    1255 Reduction reduceL2, 1260 Reduction reduceMax, 1265 Reduction reduceMin,
    1270 Reduction reduceSum, 1275 Reduction reduceProd, 1280 Reduction reduceMean,
    1285 Reduction reduceLogSum, 1290 Reduction reduceSumSquare, 1295 Reduction reduceLogSumExp,
    1313 Empty whereNonZero, 1315 MatrixBandPart matrixBandPart, 1320 Triangular lowerTriangular,
    1325 Triangular upperTriangular, 1330 Empty whereBroadcastable,
    1350 LayerNormalization layerNormalization, 1400 NonMaximumSuppression NonMaximumSuppression,
    1450 OneHot oneHot, 1455 CumSum cumSum, 1460 AlphaBeta clampedReLU, 1461 ArgSort argSort,
    1465 Pooling3D pooling3d, 1466 GlobalPooling3D globalPooling3d, 1470 SliceBySize sliceBySize,
    1471 Convolution3D convolution3d
EdgeSizes: 1 uint64 startEdgeSize, 2 uint64 endEdgeSize
Border: 10 EdgeSizes* borderAmounts
ValidPadding: 1 Border paddingAmounts
SamePadding: 1 int32 asymmetryMode
Convolution: 1 uint64 outputChannels, 2 uint64 kernelChannels, 10 uint64 nGroups,
    20 uint64* kernelSize, 30 uint64* stride, 40 uint64* dilationFactor, 50 ValidPadding valid,
    51 SamePadding same, 60 bool isDeconvolution, 70 bool hasBias, 90 Weights weights,
    91 Weights bias, 100 uint64* outputShape
ValidCompletePadding: 10 uint64* paddingAmounts
Pooling: 1 int32 type, 10 uint64* kernelSize, 20 uint64* stride, 30 ValidPadding valid,
    31 SamePadding same, 32 ValidCompletePadding includeLastPixel, 50 bool avgPoolExcludePadding,
    60 bool globalPooling
AlphaBeta: 1 float alpha, 2 float beta
Alpha: 1 float alpha
ActivationPReLU: 1 Weights alpha
ActivationParametricSoftplus: 1 Weights alpha, 2 Weights beta
Activation: 5 AlphaBeta linear, 10 Empty ReLU, 15 Alpha leakyReLU, 20 Alpha thresholdedReLU,
    25 ActivationPReLU PReLU, 30 Empty tanh, 31 AlphaBeta scaledTanh, 40 Empty sigmoid,
    41 AlphaBeta sigmoidHard, 50 Alpha ELU, 60 Empty softsign, 70 Empty softplus,
    71 ActivationParametricSoftplus parametricSoftplus
InnerProduct: 1 uint64 inputChannels, 2 uint64 outputChannels, 10 bool hasBias, 20 Weights weights,
    21 Weights bias, 22 bool int8DynamicQuantize
Embedding: 1 uint64 inputDim, 2 uint64 outputChannels, 10 bool hasBias, 20 Weights weights,
    21 Weights bias
Batchnorm: 1 uint64 channels, 5 bool computeMeanVar, 6 bool instanceNormalization, 10 float epsilon,
    15 Weights gamma, 16 Weights beta, 17 Weights mean, 18 Weights variance
MeanVarianceNormalize: 1 bool acrossChannels, 2 bool normalizeVariance, 3 float epsilon
L2Normalize: 1 float epsilon
LRN: 1 float alpha, 2 float beta, 3 uint64 localSize, 4 float k
Crop: 1 Border cropAmounts, 5 uint64* offset
Filling: 1 float value
Padding: 1 Filling constant, 2 Empty reflection, 3 Empty replication, 10 Border paddingAmounts
Upsample: 1 uint64* scalingFactor, 7 float* fractionalScalingFactor, 5 int32 mode,
    6 int32 linearUpsampleMode
SamplingMode: 1 int32 samplingMethod
ResizeBilinear: 1 uint64* targetSize, 2 SamplingMode mode
BoxCoordinatesMode: 1 int32 boxMode
CropResize: 1 uint64* targetSize, 2 bool normalizedCoordinates, 3 SamplingMode mode,
    4 BoxCoordinatesMode boxIndicesMode, 5 float spatialScale
UnaryFunction: 1 int32 type, 2 float alpha, 3 float epsilon, 4 float shift, 5 float scale
Scale: 1 uint64* shapeScale, 2 Weights scale, 3 bool hasBias, 4 uint64* shapeBias, 5 Weights bias
Bias: 1 uint64* shape, 2 Weights bias
DotProduct: 1 bool cosineSimilarity
Reduce: 1 int32 mode, 2 float epsilon, 3 int32 axis
LoadConstant: 1 uint64* shape, 2 Weights data
Reshape: 1 int64* targetShape, 2 int32 mode
Flatten: 1 int32 mode
Permute: 1 uint64* axis
Concat: 100 bool sequenceConcat
Split: 1 uint64 nOutputs
SequenceRepeat: 1 uint64 nRepetitions
ReorganizeData: 1 int32 mode, 2 uint64 blockSize
Slice: 1 int64 startIndex, 2 int64 endIndex, 3 uint64 stride, 4 int32 axis
SimpleRecurrent: 1 uint64 inputVectorSize, 2 uint64 outputVectorSize, 10 Activation activation,
    15 bool sequenceOutput, 20 bool hasBiasVector, 30 Weights weightMatrix,
    31 Weights recursionMatrix, 32 Weights biasVector, 100 bool reverseInput
GRU: 1 uint64 inputVectorSize, 2 uint64 outputVectorSize, 10 Activation* activations,
    15 bool sequenceOutput, 20 bool hasBiasVectors, 30 Weights updateGateWeightMatrix,
    31 Weights resetGateWeightMatrix, 32 Weights outputGateWeightMatrix,
    50 Weights updateGateRecursionMatrix, 51 Weights resetGateRecursionMatrix,
    52 Weights outputGateRecursionMatrix, 70 Weights updateGateBiasVector,
    71 Weights resetGateBiasVector, 72 Weights outputGateBiasVector, 100 bool reverseInput
LSTMOptions: 10 bool sequenceOutput, 20 bool hasBiasVectors, 30 bool forgetBias,
    40 bool hasPeepholeVectors, 50 bool coupledInputAndForgetGate, 60 float cellClipThreshold
LSTMWeights: 1 Weights inputGateWeightMatrix, 2 Weights forgetGateWeightMatrix,
    3 Weights blockInputWeightMatrix, 4 Weights outputGateWeightMatrix,
    20 Weights inputGateRecursionMatrix, 21 Weights forgetGateRecursionMatrix,
    22 Weights blockInputRecursionMatrix, 23 Weights outputGateRecursionMatrix,
    40 Weights inputGateBiasVector, 41 Weights forgetGateBiasVector,
    42 Weights blockInputBiasVector, 43 Weights outputGateBiasVector,
    60 Weights inputGatePeepholeVector, 61 Weights forgetGatePeepholeVector,
    62 Weights outputGatePeepholeVector
UniDirectionalLSTM: 1 uint64 inputVectorSize, 2 uint64 outputVectorSize, 10 Activation* activations,
    15 LSTMOptions params, 20 LSTMWeights weightParams, 100 bool reverseInput
BiDirectionalLSTM: 1 uint64 inputVectorSize, 2 uint64 outputVectorSize,
    10 Activation* activationsForwardLSTM, 11 Activation* activationsBackwardLSTM,
    15 LSTMOptions params, 20 LSTMWeights* weightParams
Custom: 10 string className, 20 Weights* weights, 30 CustomEntry* parameters
CustomEntry: 1 string key, 2 CustomValue value
CustomValue: 10 double doubleValue, 20 string stringValue, 30 int32 intValue, 40 int64 longValue,
    50 bool boolValue
Branch: 1 Network ifBranch, 2 Network elseBranch
Loop: 1 uint64 maxLoopIterations, 2 string conditionVar, 3 Network conditionNetwork,
    4 Network bodyNetwork
RangeStatic: 1 float endValue, 2 float startValue, 3 float stepSizeValue
RangeDynamic: 2 float startValue, 3 float stepSizeValue
Clip: 1 float minVal, 2 float maxVal
Gelu: 1 int32 mode
Comparison: 2 float alpha
Tile: 1 uint64* reps
Axis: 1 int64 axis
Scatter: 1 int64 axis, 2 int32 mode
ScatterND: 1 int32 mode
Reverse: 1 bool* reverseDim
ReverseSeq: 1 int64 batchAxis, 2 int64 sequenceAxis
SplitND: 1 int64 axis, 2 uint64 numSplits, 3 uint64* splitSizes
ConcatND: 1 int64 axis, 2 bool interleave
Transpose: 1 uint64* axes
SliceStatic: 1 int64* beginIds, 2 bool* beginMasks, 3 int64* endIds, 4 bool* endMasks,
    5 int64* strides, 6 bool* squeezeMasks
SliceDynamic: 2 bool* beginMasks, 3 int64* endIds, 4 bool* endMasks, 5 int64* strides,
    6 bool* squeezeMasks
SlidingWindows: 1 int64 axis, 2 uint64 windowSize, 3 uint64 step
TopK: 1 int64 axis, 2 uint64 K, 3 bool useBottomK
ArgReduction: 1 int64 axis, 2 bool removeDim
EmbeddingND: 1 uint64 vocabSize, 2 uint64 embeddingSize, 3 bool hasBias, 20 Weights weights,
    21 Weights bias
BatchedMatMul: 1 bool transposeA, 2 bool transposeB, 5 uint64 weightMatrixFirstDimension,
    6 uint64 weightMatrixSecondDimension, 7 bool hasBias, 8 Weights weights, 9 Weights bias,
    10 bool int8DynamicQuantize
FillStatic: 1 float value, 2 uint64* targetShape
BroadcastTo: 1 uint64* targetShape
Squeeze: 1 int64* axes, 2 bool squeezeAll
ExpandDims: 1 int64* axes
TargetShape: 1 int64* targetShape
ConstantPadding: 1 float value, 2 uint64* padAmounts, 3 bool padToGivenOutputSizeMode
RandomNormalLike: 1 int64 seed, 2 float mean, 3 float stdDev
RandomNormalStatic: 1 int64 seed, 2 float mean, 3 float stdDev, 4 uint64* outputShape
RandomUniformLike: 1 int64 seed, 2 float minVal, 3 float maxVal
RandomUniformStatic: 1 int64 seed, 2 float minVal, 3 float maxVal, 4 uint64* outputShape
RandomBernoulliLike: 1 int64 seed, 2 float prob
RandomBernoulliStatic: 1 int64 seed, 2 float prob, 3 uint64* outputShape
CategoricalDistribution: 1 int64 seed, 2 int64 numSamples, 3 bool isLogits, 4 float eps,
    5 float temperature
Reduction: 1 int64* axes, 2 bool keepDims, 3 bool reduceAll
MatrixBandPart: 1 int64 numLower, 2 int64 numUpper
Triangular: 1 int64 k
LayerNormalization: 1 int64* normalizedShape, 2 float eps, 3 Weights gamma, 4 Weights beta
NonMaximumSuppression: 1 float iouThreshold, 2 float scoreThreshold, 3 uint64 maxBoxes,
    4 bool perClassSuppression
OneHot: 1 uint64 oneHotVectorSize, 2 int64 axis, 3 float onValue, 4 float offValue
CumSum: 1 int64 axis, 2 bool excludeFinalSum, 3 bool reverse
ArgSort: 1 int64 axis, 2 bool descending
Pooling3D: 1 int32 type, 2 int32 kernelDepth, 3 int32 kernelHeight, 4 int32 kernelWidth,
    5 int32 strideDepth, 6 int32 strideHeight, 7 int32 strideWidth, 15 int32 paddingType,
    8 int32 customPaddingFront, 9 int32 customPaddingBack, 10 int32 customPaddingTop,
    11 int32 customPaddingBottom, 12 int32 customPaddingLeft, 13 int32 customPaddingRight,
    14 bool countExcludePadding
GlobalPooling3D: 1 int32 type
SliceBySize: 2 int64 size, 3 int64 axis
Convolution3D: 1 int32 outputChannels, 2 int32 inputChannels, 10 int32 nGroups,
    20 int32 kernelDepth, 21 int32 kernelHeight, 22 int32 kernelWidth, 31 int32 strideDepth,
    32 int32 strideHeight, 33 int32 strideWidth, 40 int32 dilationDepth, 41 int32 dilationHeight,
    42 int32 dilationWidth, 50 bool hasBias, 60 Weights weights, 61 Weights bias,
    70 int32 paddingType, 80 int32 customPaddingFront, 81 int32 customPaddingBack,
    82 int32 customPaddingTop, 83 int32 customPaddingBottom, 84 int32 customPaddingLeft,
    85 int32 customPaddingRight, 86 bool isDeconvolution, 87 uint64* outputShape
"""

# The names of each enum field's values, from 0 up.
ENUMS = {
    "SamePadding.asymmetryMode": "BOTTOM_RIGHT_HEAVY TOP_LEFT_HEAVY",
    "Pooling.type": "MAX AVERAGE L2",
    "Upsample.mode": "NN BILINEAR",
    "Upsample.linearUpsampleMode": "DEFAULT ALIGN_CORNERS_TRUE ALIGN_CORNERS_FALSE",
    "SamplingMode.samplingMethod": (
        "STRICT_ALIGN_ENDPOINTS_MODE ALIGN_ENDPOINTS_MODE UPSAMPLE_MODE ROI_ALIGN_MODE"
    ),
    "BoxCoordinatesMode.boxMode": (
        "CORNERS_HEIGHT_FIRST CORNERS_WIDTH_FIRST CENTER_SIZE_HEIGHT_FIRST CENTER_SIZE_WIDTH_FIRST"
    ),
    "UnaryFunction.type": "SQRT RSQRT INVERSE POWER EXP LOG ABS THRESHOLD",
    "Reduce.mode": "SUM AVG PROD LOGSUM SUMSQUARE L1 L2 MAX MIN ARGMAX",
    "Reduce.axis": "CHW HW C H W",
    "Reshape.mode": "CHANNEL_FIRST CHANNEL_LAST",
    "Flatten.mode": "CHANNEL_FIRST CHANNEL_LAST",
    "ReorganizeData.mode": "SPACE_TO_DEPTH DEPTH_TO_SPACE PIXEL_SHUFFLE",
    "Slice.axis": "CHANNEL_AXIS HEIGHT_AXIS WIDTH_AXIS",
    "Gelu.mode": "EXACT TANH_APPROXIMATION SIGMOID_APPROXIMATION",
    "Scatter.mode": (
        "SCATTER_UPDATE SCATTER_ADD SCATTER_SUB SCATTER_MUL SCATTER_DIV SCATTER_MAX SCATTER_MIN"
    ),
    "ScatterND.mode": (
        "SCATTER_UPDATE SCATTER_ADD SCATTER_SUB SCATTER_MUL SCATTER_DIV SCATTER_MAX SCATTER_MIN"
    ),
    "Pooling3D.type": "MAX AVERAGE",
    "Pooling3D.paddingType": "CUSTOM VALID SAME",
    "GlobalPooling3D.type": "MAX AVERAGE",
    "Convolution3D.paddingType": "CUSTOM VALID SAME",
}
