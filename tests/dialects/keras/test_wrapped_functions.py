"""TensorFlow's functions as the layers of Keras 2.

Keras 2 is no test dependency, so they are held to the functions themselves.
"""

from functools import reduce

import numpy as np
import pytest
import tensorflow as tf

from tests.dialects.awkward import assert_same, awkward
from tests.dialects.keras.oracle import evaluated, traced
from tests.dialects.keras.test_documents import SHAPE, X, document
from tests.value_shares import has_values
from tests.values import evaluator_of, sized_trace

UNARY = """
    abs acos acosh angle asin asinh atan atanh ceil conj cos cosh erf erfc exp expm1 floor imag
    is_finite is_inf is_nan lgamma log log1p log_sigmoid negative real reciprocal reciprocal_no_nan
    rint round rsqrt sigmoid sign sin sinh softplus sqrt square tan tanh
"""
BINARY = """
    add divide divide_no_nan equal floordiv floormod greater_equal less less_equal maximum minimum
    multiply_no_nan not_equal pow squared_difference subtract truediv xdivy xlogy
"""
REDUCTIONS = "euclidean_norm logsumexp max min prod std sum variance"
BARE = """
    nn.elu nn.gelu nn.leaky_relu nn.log_softmax nn.relu nn.relu6 nn.selu nn.silu nn.softmax
    nn.softsign identity stop_gradient convert_to_tensor ones_like zeros_like size rank argsort
    linalg.matrix_transpose image.flip_up_down math.argmin math.cumprod math.l2_normalize norm
"""
ROW, WINDOW = [1.0, -2.0, 0.0, 0.5], {"strides": [1, 2, 3, 1], "padding": "SAME"}
KERNEL = awkward(np.random.default_rng(1), (3, 2, 4, 2), "float32").tolist()
BOX = {"offset_height": 1, "offset_width": 2}

CALLS = [
    *[(f"math.{name}", {}) for name in UNARY.split()],
    *[(f"math.{name}", {"y": ROW}) for name in BINARY.split()],
    *[(f"math.reduce_{name}", {"axis": [1, -1]}) for name in REDUCTIONS.split()],
    *[(name, {}) for name in BARE.split()],
    *[
        ("image.resize", {"size": [14, 3], "method": method, "antialias": antialias})
        for method in ("bilinear", "bicubic", "area", "lanczos3", "mitchellcubic")
        for antialias in (False, True)
    ],
    ("reshape", {"shape": [-1, 4]}),
    ("compat.v1.transpose", {"perm": [0, 3, 1, 2]}),
    ("compat.v1.pad", {"paddings": [[0, 0], [1, 2], [0, 1], [0, 0]], "mode": "REFLECT"}),
    ("compat.v1.gather", {"indices": [0, 2], "axis": 3}),
    ("compat.v1.shape", {"out_type": "int64"}),
    ("math.reduce_mean", {"axis": [1, 2], "keepdims": True}),
    ("math.argmax", {"axis": -1}),
    ("math.multiply", {"y": [1.0, 2.0, 3.0, 4.0]}),
    ("math.greater", {"y": 0}),
    ("expand_dims", {"axis": -1}),
    ("tile", {"multiples": [1, 2, 1, 3]}),
    ("split", {"num_or_size_splits": [1, -1], "axis": 1}),
    ("slice", {"begin": [0, 1, 0, 0], "size": [-1, 3, -1, 2]}),
    ("strided_slice", {"begin": [0, 1], "end": [0, -1], "strides": [1, 2], "end_mask": 1}),
    ("cast", {"dtype": "int32"}),
    ("image.resize", {"size": [5, 6], "method": "nearest"}),
    ("nn.depth_to_space", {"block_size": 2}),
    ("nn.max_pool2d", {"ksize": 3, "strides": [1, 2, 2, 1], "padding": "SAME"}),
    ("nn.conv2d", {"filters": [[[[1.0]] * 4]] * 2, "strides": 2, "padding": "VALID"}),
    ("compat.v1.image.resize_bilinear", {"size": [5, 6], "align_corners": True}),
    ("compat.v1.image.resize_nearest_neighbor", {"size": [5, 6]}),
    ("image.resize_with_pad", {"target_height": 5, "target_width": 6}),
    ("image.resize_with_crop_or_pad", {"target_height": 5, "target_width": 16}),
    ("image.crop_and_resize", {"boxes": [ROW], "box_indices": [1], "crop_size": [3, 5]}),
    ("image.convert_image_dtype", {"dtype": "uint8"}),
    ("image.per_image_standardization", {}),
    ("image.flip_left_right", {}),
    ("image.transpose", {}),
    ("image.rot90", {"k": 3}),
    ("signal.frame", {"frame_length": 4, "frame_step": 2, "axis": 1, "pad_end": True}),
    ("signal.stft", {"frame_length": 3, "frame_step": 1}),
    ("nn.atrous_conv2d", {"filters": [[[[1.0]] * 4]] * 2, "rate": 2, "padding": "VALID"}),
    (
        "nn.conv2d_transpose",
        {"filters": [[[[1.0] * 4]]], "output_shape": [2, 17, 16, 1], "strides": 2},
    ),
    ("nn.max_pool_with_argmax", {"ksize": 2, "strides": 2, "padding": "SAME"}),
    ("nn.local_response_normalization", {}),
    ("math.count_nonzero", {"axis": 1}),
    ("linalg.trace", {}),
    ("sequence_mask", {"maxlen": 3}),
    ("ensure_shape", {"shape": [None, None, None, 4]}),
    ("quantization.fake_quant_with_min_max_args", {}),
    ("linalg.matmul", {"b": [[1.0] * 4] * 3, "transpose_b": True}),
    ("compat.v1.image.resize_bicubic", {"size": [5, 16]}),
    ("image.crop_to_bounding_box", {**BOX, "target_height": 5, "target_width": 6}),
    ("image.pad_to_bounding_box", {**BOX, "target_height": 15, "target_width": 11}),
    ("image.extract_patches", {"sizes": [1, 2, 3, 1], "rates": [1, 2, 1, 1], **WINDOW}),
    ("nn.local_response_normalization", {"depth_radius": 1, "bias": 2.0, "alpha": 0.3, "beta": 1}),
    ("quantization.fake_quant_with_min_max_args", {"min": 0, "max": 3, "num_bits": 4}),
    ("quantization.fake_quant_with_min_max_vars", {"min": -1.0, "max": 3.0, "narrow_range": True}),
    ("nn.avg_pool", {"ksize": 3, **WINDOW}),
    ("nn.convolution", {"filters": KERNEL, "dilations": 2, "padding": "SAME"}),
    ("nn.depthwise_conv2d", {"filter": KERNEL, "strides": [1, 2, 2, 1], "padding": "SAME"}),
    ("norm", {"ord": 1}),
    ("nn.bias_add", {"bias": ROW}),
    ("nn.moments", {"axes": [0, 2]}),
    ("nn.softmax", {"axis": 1}),
    ("nn.gelu", {"approximate": True}),
    ("math.cumsum", {"axis": 2, "exclusive": True, "reverse": True}),
    ("math.top_k", {"k": 3}),
    ("sort", {"axis": 1, "direction": "DESCENDING"}),
    ("argsort", {"axis": 1, "direction": "DESCENDING"}),
    ("roll", {"shift": -2, "axis": 1}),
    ("reverse", {"axis": [1, 3]}),
    ("repeat", {"repeats": 2, "axis": 1}),
    ("unstack", {"axis": 3}),
    ("gather_nd", {"indices": [[1, 3], [0, 8]]}),
    ("tensordot", {"b": KERNEL, "axes": [[0, 3], [1, 2]]}),
    ("linalg.band_part", {"num_lower": 1, "num_upper": 0}),
    ("clip_by_value", {"clip_value_min": -1, "clip_value_max": 0.5}),
    ("pad", {"paddings": [[0, 0], [1, 2], [0, 1], [0, 0]], "constant_values": 3}),
]
WITHOUT_VALUES = """
    image.convert_image_dtype image.per_image_standardization image.resize_with_crop_or_pad
    image.resize_with_pad linalg.trace nn.max_pool_with_argmax sequence_mask
"""


@pytest.mark.parametrize(("function", "kwargs"), CALLS, ids=[name for name, _ in CALLS])
def test_a_wrapped_function_gives_what_tensorflow_gives(function, kwargs, tmp_path):
    feed = awkward(np.random.default_rng(0), SHAPE, "float32")
    real = reduce(getattr, function.split("."), tf)
    truth = tf.nest.flatten(real(tf.constant(feed), **kwargs))[0]
    text = document("TFOpLambda", {"function": function}, [*X, kwargs])
    trace = traced(text)
    assert {found["code"] for found in trace["diagnostics"]} <= {"pinned-dim"}
    assert evaluated(trace, [SHAPE]) == [list(truth.shape)]
    assert trace["outputs"][0]["dtype"] == truth.dtype.name

    (tmp_path / "model.json").write_text(text)
    sized = sized_trace(tmp_path / "model.json", [feed])
    if has_values(sized.main.visits[-1]):
        assert_same(evaluator_of(sized, [feed]).value(sized.graph.outputs[0]), truth, function)
    else:
        assert function in WITHOUT_VALUES.split()


@pytest.mark.parametrize("flag", ["adjoint_a", "adjoint_b", "transpose_a"])
def test_an_adjoint_conjugates_a_complex_factor(flag, tmp_path):
    feed = (np.random.default_rng(0).normal(size=(*SHAPE, 2)) @ [1, 1j]).astype("complex64")
    text = document("TFOpLambda", {"function": "linalg.matmul"}, [*X, {"b": X, flag: True}])
    (tmp_path / "model.json").write_text(text.replace("float32", "complex64"))
    sized = sized_trace(tmp_path / "model.json", [feed])
    value = evaluator_of(sized, [feed]).value(sized.graph.outputs[0])
    np.testing.assert_allclose(value, tf.linalg.matmul(feed, feed, **{flag: True}), atol=1e-4)
