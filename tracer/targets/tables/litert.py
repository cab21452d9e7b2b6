"""LiteRT's builtin kernels, with no delegate and no Flex ops."""

from __future__ import annotations

from tracer.targets import measures
from tracer.targets.kernels import read_table
from tracer.targets.limits import (
    attribute,
    because,
    broadcast,
    constant,
    either,
    every,
    given,
    one_of,
    rank,
    same,
    types,
    undecided,
    when,
    within,
)
from tracer.targets.measures import dim, dtype, elements, scale_count, zero_points
from tracer.targets.ops import OPERANDS
from tracer.targets.tables import _lite_kernels
from tracer.targets.tables._lite_kernels import ACTIVATION, QUANTIZED, one_scale, result_scale
from tracer.targets.target import FileLimit, Target, rule

_POWERS_OF_TWO = [1 << power for power in range(31)]
_IS_HYBRID = every(types(0, "float32"), types(1, "qint8 quint8"))
_HAS_NO_GROUPS = same(dim(0, 3), dim(1, 3))
_SCALARS_MAY_CRASH = either(rank(of=0, least=1), undecided("its kernel may crash on a scalar"))

_RULES = [
    *_lite_kernels.RULES,
    rule(
        "REVERSE_V2",
        either(within(measures.size(1), most=1), undecided("it reverses only one of its axes")),
        releases="-2.14",
    ),
    rule("REVERSE_V2", _lite_kernels.NEIGHBOURING_AXES, releases="1.0-"),
    rule("DILATE", _lite_kernels.reads_as_int32(1)),
    # The operands that hold sizes or axes.
    rule("CONV_3D_TRANSPOSE FILL TRANSPOSE_CONV", rank(1, 0)),
    rule(
        """BATCH_TO_SPACE_ND BROADCAST_TO RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR RFFT2D SLICE
        SPACE_TO_BATCH_ND SPLIT_V STRIDED_SLICE TRANSPOSE""",
        rank(1, 1),
    ),
    rule("REVERSE_V2 SPARSE_TO_DENSE", rank(1, 1, 1)),
    rule("SCATTER_ND", rank(1, 2, 1)),
    rule("SLICE STRIDED_SLICE", rank(1, 2)),
    rule("STRIDED_SLICE", rank(1, 3)),
    rule(
        "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM",
        rank(1, 2),
    ),
    rule("BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND", rank(2, 2, 2), one_of(dim(2, 1), 2)),
    rule("MIRROR_PAD PAD PADV2", one_of(dim(1, 1), 2)),
    rule("WHERE", rank(of=0, least=1)),
    rule("L2_NORMALIZATION", rank(of=0, least=1), releases="2.1-"),
    rule("L2_NORMALIZATION", _SCALARS_MAY_CRASH, releases="-2.0"),
    rule("DYNAMIC_UPDATE_SLICE", _SCALARS_MAY_CRASH, releases="-1.0"),
    rule("TRANSPOSE", _SCALARS_MAY_CRASH),
    rule("SLICE", because("its starts and sizes differ in type", same(dtype(1), dtype(2)))),
    rule(
        """AudioSpectrogram BIDIRECTIONAL_SEQUENCE_RNN MULTINOMIAL Mfcc NON_MAX_SUPPRESSION_V4
        NON_MAX_SUPPRESSION_V5 RNN UNIDIRECTIONAL_SEQUENCE_RNN""",
        types(0, "float32"),
    ),
    rule("AudioSpectrogram Mfcc", types("out0", "float32")),
    rule("Mfcc", types(1, "int32")),
    rule("TRANSPOSE_CONV", when(types(2, "float32"), types(3, "float32"))),
    rule("TRANSPOSE_CONV", when(types(2, "qint8 quint8"), types(3, "int32"))),
    rule("RANDOM_STANDARD_NORMAL RANDOM_UNIFORM", types(0, "int32")),
    rule("CONV_2D DEPTHWISE_CONV_2D", because("it has no bias", given(2))),
    rule("PAD PADV2", when(constant(1), within(elements(1), least=0))),
    rule("PADV2", when(types(0, QUANTIZED), one_scale(2, "out0")), releases="2.2-"),
    rule("SUM", when(types(0, "qint16"), one_scale(0, "out0")), releases="-1.2"),
    rule("POW", either(broadcast("none", "scalar"), rank(4)), releases="-2.0"),
    rule("LOG_SOFTMAX", result_scale("quint8", 2**-4, 255)),
    rule(
        "RFFT2D", because("its lengths are not powers of 2", one_of(elements(1), *_POWERS_OF_TWO))
    ),
    rule("SVDF", when(types(0, "qint8"), types(2, "qint16"))),
    rule("GATHER", when(types(0, "string"), rank(1, 0))),
    rule("PACK", when(types(0, QUANTIZED), one_scale(OPERANDS))),
    rule("UNPACK", one_scale(OPERANDS)),
    rule("EXPAND_DIMS MIRROR_PAD SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND", one_scale(0, "out0")),
    rule("FILL", one_scale(1, "out0")),
    rule("LOGISTIC", result_scale("qint8", 2**-8), result_scale("quint8", 2**-8)),
    rule("L2_NORMALIZATION", result_scale("qint8", 2**-7, 0), result_scale("quint8", 2**-7, 128)),
    rule(
        """ADD SUB CONV_2D DEPTHWISE_CONV_2D TRANSPOSE_CONV FULLY_CONNECTED DEQUANTIZE EXP MEAN SUM
        LEAKY_RELU LOG MIRROR_PAD REDUCE_PROD RELU6 SQRT""",
        when(types(0, "qint16"), one_of(zero_points(0), 0), one_of(zero_points("out0"), 0)),
    ),
    rule(
        "FULLY_CONNECTED",
        when(types(1, "float32"), attribute(ACTIVATION, "NONE", "RELU", "RELU_N1_TO_1", "RELU6")),
    ),
    rule(
        "CONV_2D",
        when(_IS_HYBRID, either(_HAS_NO_GROUPS, undecided("its hybrid kernel may fail on groups"))),
        releases="-2.2",
    ),
    rule(
        "CONV_2D",
        when(
            every(_IS_HYBRID, one_of(scale_count(1), 1)),
            because("it has groups, float data, and weights with a single scale", _HAS_NO_GROUPS),
        ),
        releases="2.3-",
    ),
]

TARGET = Target(
    name="litert",
    formats=["tflite"],
    releases=["2.14", "1.0", "1.1", "1.2", "1.3", "1.4", "2.0", "2.1", "2.2", "2.3", "2.4"],
    source="probes of each release's builtin kernels (2.14 is tflite-runtime, and the oldest)",
    rows=read_table("litert"),
    rules=_RULES,
    file_limits=[
        FileLimit(
            "count of tensors quantised along no axis",
            0,
            reason="a tensor's quantized_dimension is past its rank",
        )
    ],
)
