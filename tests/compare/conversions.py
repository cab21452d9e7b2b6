"""Small models, and what real converters make of them."""

import numpy as np
import onnx
import onnxruntime
import openvino
import tensorflow as tf
from onnx import numpy_helper

ENCODER = """
net (float[2,5,12] x) => (float[2,5,12] y)
<int64[4] heads = {2, 5, 3, 4}, int64[3] merged = {2, 5, 12},
 float half = {0.5}, float one = {1}, float two = {2}, float root = {1.4142135}> {
  n = LayerNormalization(x, gamma, beta)
  q0 = MatMul(n, wq)  q1 = Reshape(q0, heads)  q = Transpose<perm=[0,2,1,3]>(q1)
  k0 = MatMul(n, wk)  k1 = Reshape(k0, heads)  k = Transpose<perm=[0,2,3,1]>(k1)
  v0 = MatMul(n, wv)  v1 = Reshape(v0, heads)  v = Transpose<perm=[0,2,1,3]>(v1)
  s0 = MatMul(q, k)  s1 = Div(s0, two)  s = Softmax(s1)
  a0 = MatMul(s, v)  a1 = Transpose<perm=[0,2,1,3]>(a0)  a = Reshape(a1, merged)
  r = Add(x, a)
  u0 = MatMul(r, wu)  u = Add(u0, bu)
  g0 = Div(u, root)  g1 = Erf(g0)  g2 = Add(g1, one)  g3 = Mul(u, g2)  g = Mul(g3, half)
  d = MatMul(g, wd)
  y = Add(r, d)
}"""
ENCODER_WEIGHTS = dict.fromkeys(("wq", "wk", "wv"), (12, 12)) | {"gamma": (12,), "beta": (12,)}
ENCODER_WEIGHTS |= {"wu": (12, 20), "bu": (20,), "wd": (20, 12)}


def _weight(rng, name, shape):
    is_scale = name in ("gamma", "variance")
    values = rng.uniform(0.3, 1.5, shape) if is_scale else rng.normal(0, 0.3, shape)
    return values.astype(np.float32)


def _input(shape):
    return np.random.default_rng(1).normal(0, 2, shape).astype(np.float32)


def onnx_source(folder, text, shapes):
    """Saves a model, and gives its path, an input and the outputs."""
    model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text)
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        model.graph.initializer.append(numpy_helper.from_array(_weight(rng, name, shape), name))
    onnx.save(model, path := folder / "before.onnx")
    x = _input([dim.dim_value for dim in model.graph.input[0].type.tensor_type.shape.dim])
    return path, x, onnxruntime.InferenceSession(path).run(None, {"x": x})


def _classifier(x):
    rng = np.random.default_rng(0)

    def weight(*shape, name=""):
        return _weight(rng, name, shape)

    def normalised(x):
        mean, variance = weight(6), weight(6, name="variance")
        return tf.nn.batch_normalization(
            x, mean, variance, weight(6), weight(6, name="gamma"), 1e-3
        )

    x = tf.nn.relu6(normalised(tf.nn.conv2d(x, weight(3, 3, 3, 6), 2, "SAME")))
    y = tf.nn.relu(normalised(tf.nn.depthwise_conv2d(x, weight(3, 3, 6, 1), [1] * 4, "SAME")))
    y *= tf.sigmoid(tf.reduce_mean(y, [1, 2], keepdims=True))
    x = tf.nn.max_pool2d(
        tf.pad(tf.concat([x, y], 3), [[0, 0], [0, 1], [1, 1], [0, 0]]), 2, 2, "VALID"
    )
    x = tf.reshape(
        tf.transpose(tf.nn.conv2d(x, weight(1, 1, 12, 4), 1, "VALID"), [0, 3, 1, 2]), [1, -1]
    )
    return tf.tanh(x @ weight(96, 8) / 8 + weight(8)) @ weight(8, 8)


def _classifier_function():
    function = tf.function(_classifier, autograph=False)
    return function.get_concrete_function(tf.TensorSpec((1, 14, 20, 3), name="x"))


def tensorflow_source(folder):
    function, x = _classifier_function(), _input((1, 14, 20, 3))
    (path := folder / "before.pb").write_bytes(function.graph.as_graph_def().SerializeToString())
    return path, x, [function(x).numpy()]


def to_tflite(before, precision="float32"):
    converter = tf.compat.v1.lite.TFLiteConverter.from_frozen_graph(
        str(before), ["x"], ["Identity"]
    )
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if precision == "int8":
        converter.representative_dataset = lambda: [[_input((1, 14, 20, 3))]]
    (after := before.with_name("after.tflite")).write_bytes(converter.convert())
    return after


def to_openvino(before, precision="float32"):
    after = before.with_name("after.xml")
    openvino.save_model(openvino.convert_model(before), after, precision == "float16")
    return after


def to_optimised(before):
    options, after = onnxruntime.SessionOptions(), before.with_name("after.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath, options.log_severity_level = str(after), 3
    onnxruntime.InferenceSession(before, options)
    return after
