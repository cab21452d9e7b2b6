"""What only a written file shows: stored weights, custom code, and the forms of Keras 2.

Keras 2 is no test dependency, so its forms are held to TensorFlow's own functions.
"""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import tracer
from tests.dialects.keras.oracle import build, codes, evaluated, traced

SHAPE = (2, 9, 8, 4)
X = ["x", 0, 0]


def document(class_name, config, call=([*X, {}],), weights=None):
    source = {"name": "x", "batch_input_shape": [None, None, None, 4], "dtype": "float32"}
    layers = [
        {"class_name": "InputLayer", "name": "x", "config": source, "inbound_nodes": []},
        {"class_name": class_name, "name": "y", "config": config, "inbound_nodes": [call]},
    ]
    wiring = {"layers": layers, "input_layers": [X], "output_layers": [["y", 0, 0]]}
    entries = [{"name": f"y/{name}", "shape": shape} for name, shape in (weights or {}).items()]
    topology = {"class_name": "Model", "config": wiring, "keras_version": "2.4.0"}
    manifest = [{"paths": ["absent.bin"], "weights": entries}] if entries else []
    return json.dumps({"modelTopology": topology, "weightsManifest": manifest})


@pytest.mark.parametrize(
    ("function", "kwargs"),
    [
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
        ("image.crop_and_resize", {"boxes": [[0.0] * 4], "box_indices": [0], "crop_size": [3, 2]}),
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
    ],
)
def test_a_wrapped_function_gives_what_tensorflow_gives(function, kwargs):
    real = tf
    for name in function.split("."):
        real = getattr(real, name)
    truth = tf.nest.flatten(real(tf.ones(SHAPE), **kwargs))[0]
    trace = traced(document("TFOpLambda", {"function": function}, [*X, kwargs]))
    assert {found["code"] for found in trace["diagnostics"]} <= {"pinned-dim"}
    assert evaluated(trace, [SHAPE]) == [list(truth.shape)]
    assert trace["outputs"][0]["dtype"] == truth.dtype.name


def test_a_wrapped_slice():
    key = [{"class_name": "__ellipsis__"}, {"start": 1, "stop": None, "step": 2}, None, 0]
    config = {"function": "__operators__.getitem"}
    trace = traced(document("SlicingOpLambda", config, [*X, {"slice_spec": key}]))
    assert evaluated(trace, [SHAPE]) == [list(np.ones(SHAPE)[..., 1::2, None, 0].shape)]


def test_a_wrapped_graph_op_goes_to_the_tensorflow_rules():
    node = {"name": "t", "op": "Transpose", "input": ["x", "t/perm"]}
    node["attr"] = {"T": {"type": "DT_FLOAT"}}
    config = {"node_def": node, "constants": {"1": [0, 3, 1, 2]}}
    assert evaluated(traced(document("TensorFlowOpLayer", config)), [SHAPE]) == [[2, 4, 9, 8]]


@pytest.mark.parametrize(
    ("kernel", "errors"), [([4, 3], []), ([5, 3], ["contraction"]), ([4, 2], ["size-mismatch"])]
)
def test_a_stored_weight_must_fit_the_input_and_the_config(kernel, errors):
    text = document("Dense", {"units": 3, "use_bias": False}, weights={"kernel": kernel})
    assert codes(traced(text), "error") == errors


def test_without_weights_the_shape_that_a_layer_was_built_for_binds():
    model = build("N,4,4", lambda x: keras.layers.Dense(2)(keras.layers.Flatten()(x)))
    assert codes(traced(model.to_json(), {"x0": [1, 5, 4]}), "error") == ["contraction"]


@pytest.mark.parametrize(
    ("class_name", "config"),
    [
        ("Lambda", {"function": ["4wEAAAA=", None, None], "function_type": "lambda"}),
        ("Attention", {"step_dim": 9}),  # the user's class, under a built-in's name
        ("TimeDistributed", {"layer": {"class_name": "Mine", "config": {}}}),
        ("TFOpLambda", {"function": "signal.dct"}),
    ],
)
def test_the_users_code_is_unknown_and_no_error(class_name, config):
    trace = traced(document(class_name, config))
    assert (codes(trace, "error"), codes(trace, "warning")) == ([], ["unknown-op"])
    assert trace["outputs"][0]["shape"] is None


def test_a_custom_activation_keeps_the_shape_and_says_so():
    trace = traced(document("Activation", {"activation": "mine"}))
    assert codes(trace, "note") == ["custom-activation"]
    assert evaluated(trace, [SHAPE]) == [list(SHAPE)]


def test_an_archive_is_traced_past_a_custom_layer_by_the_shapes_it_states(tmp_path):
    class Dense(keras.Layer):
        def call(self, x):
            return x[:, :3]

    model = build("N,8", lambda x: keras.layers.RepeatVector(2)(Dense()(x)))
    model.save(tmp_path / "model.keras")
    trace = tracer.trace(str(tmp_path / "model.keras")).to_json()
    assert codes(trace, "warning") == ["unknown-op"]
    assert trace["outputs"][0]["shape"][1:] == [2, 3]
