"""Ops that a plain CPU session cannot run, held against standard ops or their schemas."""

import numpy as np
import pytest

from tests.dialects.microsoft.nodes import Case, i32, u8
from tests.dialects.onnx import oracle

HEADS = {"num_heads": 4, "kv_num_heads": 2}
BLOCKS = {"K": 32, "block_size": 32}
STORED = [u8(5, 1, 16), (5, 1), None]
TABLE = [
    (Case("BiasSplitGelu", [(2, 5, 8), (8,)]), [[2, 5, 4]]),
    (Case("BiasAdd", [(2, 5, 8), (8,), (2, 5, 8)]), [[2, 5, 8]]),
    (Case("BitmaskDropout", [(5, 7)], results=2), [[5, 7], [2]]),
    (Case("GemmFastGelu", [(2, 5, 8), (8, 3), (3,)]), [[2, 5, 3]]),
    (Case("GemmFloat8", [(5, 8), (3, 8)], {"transB": 1}), [[5, 3]]),
    (Case("NhwcConv", [(2, 9, 7, 3), (8, 3, 2, 3)], {"strides": [2, 1]}), [[2, 4, 6, 8]]),
    (Case("NhwcFusedConv", [(2, 9, 7, 3), (8, 3, 3, 2)]), [[2, 7, 6, 8]]),
    (
        Case(
            "SkipGroupNorm", [(2, 5, 7, 8), (8,), (8,), (2, 8)], {"groups": 4, "activation": 1}, 2
        ),
        [[2, 5, 7, 8]] * 2,
    ),
    (Case("MultiHeadAttention", [(2, 5, 4, 3, 8)], {"num_heads": 4}), [[2, 5, 32]]),
    (Case("MultiHeadAttention", [(2, 5, 32), (2, 7, 4, 2, 8)], {"num_heads": 4}), [[2, 5, 32]]),
    (
        Case("PackedAttention", [(9, 8), (8, 48), (48,), i32(2, 5), i32(3)], {"num_heads": 4}),
        [[9, 16]],
    ),
    (
        Case(
            "PagedAttention",
            [(9, 64), None, None, (6, 16, 2, 8), (6, 16, 2, 8), i32(2), i32(1), i32(1, 6)],
            HEADS,
            3,
        ),
        [[9, 32], [6, 16, 2, 8], [6, 16, 2, 8]],
    ),
    (
        Case(
            "SparseAttention",
            [
                (1, 9, 64),
                None,
                None,
                (1, 2, 32, 8),
                (1, 2, 32, 8),
                i32(1, 3),
                i32(1, 2),
                i32(1),
                i32(1),
            ],
            HEADS | {"sparse_block_size": 16},
            3,
        ),
        [[1, 9, 32], [1, 2, 32, 8], [1, 2, 32, 8]],
    ),
    (
        Case("RelativePositionBias", [(32, 4), np.int64(5), np.int64(7)], {"max_distance": 8}),
        [[1, 4, 5, 7]],
    ),
    (Case("RestorePadding", [(9, 8), i32(2, 5)]), [[2, 5, 8]]),
    (Case("Rfft", [(3, 8)]), [[3, 5, 2]]),
    (Case("Irfft", [(3, 5, 2)], {"signal_ndim": 1}), [[3, 8]]),
    (Case("SwiGLU", [(3, 8)]), [[3, 4]]),
    (
        Case(
            "MatMulNBitsMlp",
            [(2, 32), None, None, *STORED * 2],
            BLOCKS | {"N": 5, "activation": "silu"},
        ),
        [[2, 5]],
    ),
    (
        Case("EfficientNMS_TRT", [(2, 9, 4), (2, 9, 3)], {"max_output_boxes": 6}, 4, ""),
        [[2, 1], [2, 6, 4], [2, 6], [2, 6]],
    ),
]


@pytest.mark.parametrize(("case", "shapes"), TABLE, ids=[case.op for case, _ in TABLE])
def test_shapes_are_those_of_the_schema(case, shapes):
    for sizes in (case.sizes(), None):
        document = oracle.traced(case.model(), sizes)
        # Some take only float16, and the cases are float32.
        assert {one["code"] for one in oracle.findings(document, "error")} <= {"type-not-allowed"}
        assert oracle.evaluated(document, case.sizes()) == shapes


@pytest.mark.parametrize(
    ("op", "others", "attributes"),
    [
        ("Conv", [(6, 4, 3, 2), (6,)], {"strides": [2, 1]}),
        ("ConvTranspose", [(4, 6, 3, 2)], {"strides": [2, 1]}),
        ("MaxPool", [], {"kernel_shape": [3, 2], "ceil_mode": 1, "strides": [2, 2]}),
        ("GlobalAveragePool", [], {}),
        ("DepthToSpace", [], {"blocksize": 2}),
        ("InstanceNormalization", [(4,), (4,)], {}),
    ],
)
def test_channels_last_op_is_the_standard_op_transposed(op, others, attributes):
    plain = Case(op, [(2, 4, 9, 7), *others], attributes, domain="")
    last = Case(op, [(2, 9, 7, 4), *others], attributes, 1, "com.ms.internal.nhwc", 21)
    (result,) = oracle.run(plain.model(), plain.sizes())
    shapes = oracle.evaluated(oracle.traced(last.model()), last.sizes())
    assert shapes == [list(np.moveaxis(result, 1, -1).shape)]
