"""The steps that a rule makes give the runtime's numbers, where shapes alone would not tell."""

from pathlib import Path

import numpy as np
import openvino
import pytest
import tensorflow as tf

import tracer
from tests.compare.conversions import tensorflow_source, to_openvino, to_tflite
from tests.compare.mutation import onnx_mutants, openvino_mutants, tflite_mutants
from tests.compare.mutation.mutants import distance
from tests.values import outputs
from tracer.compare.models import compare
from tracer.engine.record import Options


def computed(path, x):
    return outputs(path, [x])[0]


@pytest.mark.parametrize("size", [(8, 10), (7, 9), (6, 7)])
@pytest.mark.parametrize("auto_pad", ["same_upper", "same_lower"])
def test_openvino_crops_a_transposed_convolution_to_its_stated_size(tmp_path, auto_pad, size):
    rng, ops = np.random.default_rng(0), openvino.opset1
    x, kernel = (rng.normal(size=shape).astype("f") for shape in [(1, 2, 4, 5), (2, 3, 3, 4)])
    source = ops.parameter(x.shape, np.float32)
    result = ops.convolution_backprop_data(
        source, kernel, [2, 2], np.array(size), auto_pad=auto_pad
    )
    openvino.serialize(openvino.Model(result, [source]), path := tmp_path / "model.xml")
    np.testing.assert_allclose(computed(path, x), openvino_mutants.run(path, [x])[0], atol=1e-4)


def test_response_norms_agree_with_the_runtimes(model, tmp_path):
    x = np.random.default_rng(0).normal(size=(1, 7, 3, 6)).astype("f")
    text = (
        "net (float[1,7,3,6] x) => (float[1,7,3,6] y) { y = LRN<size=3, alpha=0.4, bias=2.0>(x) }"
    )
    path = Path(model(text))
    for file in (path, to_openvino(path)):
        np.testing.assert_allclose(computed(file, x), onnx_mutants.run(path, [x])[0], atol=1e-4)
    function = tf.function(lambda x: tf.nn.lrn(x, 2, 1.5, 0.3, 0.6), autograph=False)
    graph = function.get_concrete_function(tf.TensorSpec(x.shape)).graph
    (path := tmp_path / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    for file in (path, to_tflite(path)):
        np.testing.assert_allclose(computed(file, x), function(x), atol=1e-4)


@pytest.mark.parametrize("axis", [0, 1])
def test_onnx_reverses_each_sequence_up_to_its_length(model, axis):
    x = np.arange(18, dtype="f").reshape(3, 3, 2)
    op = f"ReverseSequence<time_axis={axis}, batch_axis={1 - axis}>(x, n)"
    path = model(f"net (float[3,3,2] x) => (float[3,3,2] y) {{ y = {op} }}", n=np.array([3, 1, 2]))
    np.testing.assert_array_equal(computed(path, x), onnx_mutants.run(path, [x])[0])


def test_tflite_scales_a_bias_by_its_data_and_weights(tmp_path):
    before, x, expected = tensorflow_source(tmp_path)
    path = to_tflite(before, "int8")
    net = tflite_mutants.schema.ModelT.InitFromPackedBuf(path.read_bytes())
    for tensor in net.subgraphs[0].tensors:
        if tensor.type == tflite_mutants.schema.TensorType.INT32 and len(tensor.shape) == 1:
            scale = tensor.quantization.scale
            tensor.quantization.scale = scale * 8 if scale is not None and len(scale) > 1 else scale
    tflite_mutants.write(net, path)
    assert distance(expected, tflite_mutants.run(path, [x])) < 0.05
    assert compare(tracer.load(before), tracer.load(path), Options()).verdict == "same"
