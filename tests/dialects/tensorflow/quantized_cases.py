"""One call of each op on quantised types."""

import numpy as np
import tensorflow as tf

from tests.dialects.tensorflow.dense_cases import WINDOW, X, each
from tests.dialects.tensorflow.single import (
    Case,
    Made,
    Many,
    floats,
)

F = floats


def quantized(dtype, *shape):
    return Made(lambda: tf.constant(np.ones(shape, np.uint8), dtype))


Q, Q32 = quantized(tf.quint8, 2, 7, 9, 3), quantized(tf.qint32, 2, 3)
CHANNELS, RANGE = quantized(tf.quint8, 3), (0.0, 1.0)
CASES = [
    *each("FakeQuantWithMinMaxArgs", X),
    *each("FakeQuantWithMinMaxVars QuantizeAndDequantizeV2 QuantizeAndDequantizeV4", X, *RANGE),
    Case("FakeQuantWithMinMaxVarsPerChannel", X, [0.0] * 3, [1.0] * 3),
    Case("QuantizeAndDequantizeV3", X, *RANGE, 8),
    Case("QuantizeV2", X, *RANGE, T=tf.qint8),
    Case("QuantizeV2", X, [0.0] * 3, [1.0] * 3, T=tf.qint8, axis=1),
    *each("Dequantize QuantizedRelu QuantizedRelu6 QuantizedInstanceNorm", Q, *RANGE),
    Case("RequantizationRange", Q32, *RANGE),
    Case("Requantize", Q32, *RANGE, *RANGE, out_type=tf.quint8),
    Case("QuantizeDownAndShrinkRange", Q32, *RANGE, out_type=tf.quint8),
    *each("QuantizedAdd QuantizedMul", Q, CHANNELS, *RANGE, *RANGE),
    Case("QuantizedBiasAdd", Q, CHANNELS, *RANGE, *RANGE, out_type=tf.qint32),
    Case(
        "QuantizedBatchNormWithGlobalNormalization",
        *(Q, *RANGE, *(CHANNELS, *RANGE) * 4),
        out_type=tf.qint32,
        variance_epsilon=0.1,
        scale_after_normalization=True,
    ),
    Case(
        "QuantizedConv2D",
        *(Q, quantized(tf.quint8, 2, 3, 3, 4), *RANGE, *RANGE),
        strides=[1, 2, 2, 1],
        padding="VALID",
    ),
    Case("QuantizedMatMul", quantized(tf.quint8, 2, 3), quantized(tf.quint8, 3, 4), *RANGE, *RANGE),
    *each("QuantizedMaxPool QuantizedAvgPool", Q, *RANGE, ksize=[1, 2, 3, 1], **WINDOW),
    Case("QuantizedResizeBilinear", Q, [4, 5], *RANGE),
    Case("QuantizedReshape", Q, [-1, 3], *RANGE),
    Case(
        "UniformQuantizedConvolutionHybrid",
        *(F(2, 3, 7, 9), quantized(tf.qint8, 4, 3, 2, 3), 0.5, 0),
        Tout=tf.float32,
        padding="EXPLICIT",
        explicit_padding=[1, 0, 2, 2],
        window_strides=[1, 2],
        rhs_quantization_min_val=-128,
        rhs_quantization_max_val=127,
    ),
    Case("QuantizedConcat", 1, Many([Q, Q]), Many([0.0, 0.0]), Many([1.0, 1.0])),
    Case(
        "UniformQuantize", X, 0.5, 0, Tout=tf.qint8, quantization_min_val=-9, quantization_max_val=9
    ),
]
