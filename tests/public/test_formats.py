"""What only some formats have: quantisation on tensors, and their own kinds of custom op."""

import json

import numpy as np
import pytest
from flatbuffers import flexbuffers

import tracer
from tests.dialects.tflite.building import new_model


@pytest.mark.parametrize("channels", [64, 65])
def test_quantisation(trace, tmp_path, channels):
    net, scales = new_model(), [n / 128 for n in range(1, channels + 1)]
    data = net.input(1, 4, dtype="int8", scale=[0.5], zero_point=[-3])
    weight = net.constant(np.ones((channels, 4), "int8"), scale=scales, zero_point=[0] * channels)
    net.op("FULLY_CONNECTED", data, weight, None, out=net.tensor((1, channels), "int8", [2.0]))
    (path := tmp_path / "dense.tflite").write_bytes(net.file())
    result, whole = tracer.trace(path), trace.json(path, "--all")
    assert result.inputs[0].quantization == ((0.5,), (-3,), None)
    assert result.ops[0].inputs[1].quantization == (tuple(scales), (0,) * channels, 0)
    assert whole["inputs"][0]["quantization"] == {"scale": [0.5], "zero_point": [-3], "axis": None}
    assert whole["constants"][0]["quantization"]["scale"] == scales
    path.write_bytes(b"")  # the document must not need the file
    listed = result.to_json()["constants"][0]["quantization"]["scale"]
    assert listed == (scales if channels == 64 else {"omitted": 65, "of": "items"})


def test_a_rule_reads_the_options_of_a_tflite_op(tmp_path):
    net = new_model()
    options = flexbuffers.Dumps({"k": 5.0})
    net.op("Best", net.input(2, 9), out=["float32", "int32"], custom=options)
    (path := tmp_path / "best.tflite").write_bytes(net.file())
    result = tracer.trace(path, rules={"Best": "N,_ -> N,k; N,k"})
    assert [(one.dtype, one.shape) for one in result.outputs] == [
        ("float32", (2, 5)),
        ("int32", (2, 5)),
    ]


@pytest.mark.parametrize("layer", ["Lambda", "Attention", "Mine"])
def test_a_rule_serves_a_keras_layer_that_is_the_users_code(tmp_path, layer):
    config = {"name": "y", "width": 6, "batch_input_shape": [None, 4], "dtype": "float32"}
    layers = [{"class_name": layer, "config": config}]
    topology = {"class_name": "Sequential", "config": {"layers": layers}, "keras_version": "2.4.0"}
    (path := tmp_path / "model.json").write_text(json.dumps({"modelTopology": topology}))
    assert [one.code for one in tracer.trace(path).findings] == ["unknown-op"]
    result = tracer.trace(path, rules={layer: "N,_ -> N,width"})
    assert (result.outputs[0].shape, result.findings) == (("N", 6), ())
