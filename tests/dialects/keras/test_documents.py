"""What only a written file shows: stored weights, custom code, and the forms of Keras 2."""

import json

import keras
import numpy as np
import pytest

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


def test_a_wrapped_slice():
    key = [{"class_name": "__ellipsis__"}, {"start": 1, "stop": None, "step": 2}, None, 0]
    config = {"function": "__operators__.getitem"}
    trace = traced(document("SlicingOpLambda", config, [*X, {"slice_spec": key}]))
    assert evaluated(trace, [SHAPE]) == [list(np.ones(SHAPE)[..., 1::2, None, 0].shape)]


def test_a_fix_reaches_the_layer_inside_a_wrapper(tmp_path, trace):
    inner = {"class_name": "Reshape", "config": {"target_shape": [5, 4]}}
    (path := tmp_path / "model.json").write_text(document("TimeDistributed", {"layer": inner}))
    assert "reshape to [2, 6, 4]" in trace(path, "--input", "x=1,2,6,4").out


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
