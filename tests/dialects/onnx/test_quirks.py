"""Old versions, withdrawn ops, and the places where onnxruntime departs from the specification."""

import numpy as np
import pytest

from tests.dialects.onnx.drawing import HUGE, ints, zeros
from tests.dialects.onnx.oracle import Case, assert_agrees, findings, output_shapes, run, traced

IMAGE = (1, 3, 6, 8)
CEIL = {"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}


def named(case):
    return case.op


@pytest.mark.parametrize(
    "case",
    [
        Case("Affine", [IMAGE], {"alpha": 2.0, "beta": 1.0}, 7),
        Case("Scale", [IMAGE], {"scale": 2.0}, 7),
        Case("ScaledTanh", [IMAGE], {"alpha": 2.0, "beta": 1.0}, 7),
        Case("ParametricSoftplus", [IMAGE], {"alpha": 2.0, "beta": 1.0}, 7),
        Case("ImageScaler", [IMAGE], {"bias": [1.0, 2.0, 3.0]}, 7),
        Case("Crop", [IMAGE], {"border": [1, 2, 3, 0]}, 7),
        Case("Crop", [IMAGE], {"border": [1, 2, 0, 0], "scale": [2, 3]}, 7),
        Case("DynamicSlice", [IMAGE, ints([1]), ints([-1]), ints([2])], opset=9),
        Case("MeanVarianceNormalization", [IMAGE], {"across_channels": 1}, 7),
        Case("Upsample", [IMAGE], {"scales": [1.0, 1.0, 2.0, 1.5]}, 7),
        Case("TopK", [IMAGE], {"k": 2, "axis": 1}, 9, results=2),
        Case("Clip", [IMAGE], {"max": 6.0}, 7),
        Case("Clip", [(), zeros(1), zeros(1)]),
        Case("Dropout", [IMAGE], opset=10, results=2),
        Case("BatchNormalization", [(2, 3, 4), *[(3, 4)] * 4], {"spatial": 0}, 7),
        Case("Concat", [zeros(1, 0, 4), (2, 3, 4)], {"axis": 1}),
        Case("SimplifiedLayerNormalization", [IMAGE, (8,)], results=2),
        Case("STFT", [(2, 20), ints(2), (4,)]),
        Case("MaxRoiPool", [IMAGE, zeros(2, 5)], {"pooled_shape": [2, 3]}),
    ],
    ids=named,
)
def test_agrees_with_onnxruntime(case):
    assert assert_agrees(case.model(), case.sizes())


@pytest.mark.parametrize(
    ("case", "shape"),
    [
        (Case("Add", [IMAGE, (3,)], {"broadcast": 1, "axis": 1}, 6), IMAGE),
        (Case("MemcpyToHost", [IMAGE]), IMAGE),
        (Case("PRelu", [IMAGE, (3,)], opset=6), IMAGE),
        (Case("Reshape", [IMAGE], {"shape": [0, -1]}, 4), (1, 144)),
        (Case("Concat", [IMAGE, IMAGE], opset=1), (1, 6, 6, 8)),
        (Case("Tile", [IMAGE, np.float32(2), np.float32(3)], opset=1), (1, 3, 6, 16)),
        (Case("Pad", [(2,)], {"paddings": [1, 2]}, 1), (5,)),
        (Case("Upsample", [IMAGE], {"height_scale": 2.0, "width_scale": 3.0}, 1), (1, 3, 12, 24)),
        (Case("ConstantFill", [(2,)], {"extra_shape": [3], "dtype": 7}, 7), (2, 3)),
    ],
)
def test_ops_that_cannot_be_run_here_follow_their_specification(case, shape):
    document = traced(case.model(), case.sizes())
    assert (output_shapes(document), document["diagnostics"]) == ([list(shape)], [])


@pytest.mark.parametrize(
    "case",
    [
        Case("Slice", [(5,), *map(ints, ([3], [HUGE], [0], [-1]))]),
        Case("Resize", [(1, 1, 10, 10), None, np.float32([1, 1, 0.7, 1])]),
        Case("MaxPool", [(1, 1, 5)], CEIL),
        Case("MaxPool", [(1, 1, 1)], {"kernel_shape": [2], "strides": [2]}),
        Case("ConvTranspose", [(1, 1, 4), (1, 1, 1)], {"strides": [3], "auto_pad": "SAME_UPPER"}),
        Case("NonZero", [np.float32(1)]),
    ],
    ids=named,
)
def test_a_disputed_size_is_the_runtimes_and_is_warned_of(case):
    document = traced(case.model(), case.sizes())
    assert output_shapes(document) == [list(run(case.model(), case.sizes())[0].shape)]
    assert [found["code"] for found in findings(document, "warning")] == ["runtime-differs"]


def test_repeats_in_a_matrix_are_refused():
    case = Case("Tile", [(3,), ints([[2]])])
    assert not assert_agrees(case.model(), case.sizes())


def test_a_dilated_same_pool_follows_the_specification_and_quotes_the_runtime():
    attributes = {"kernel_shape": [3], "dilations": [2], "auto_pad": "SAME_UPPER"}
    case = Case("AveragePool", [(1, 1, 9)], attributes)
    document = traced(case.model(), case.sizes())
    (warning,) = findings(document, "warning")
    assert output_shapes(document) == [[1, 1, 9]]
    assert str(run(case.model(), case.sizes())[0].shape) in warning["message"]
