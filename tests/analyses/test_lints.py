"""The silent faults of an export, and the sound models that look like them."""

import jax
import numpy as np
import onnx
import pytest
import tensorflow as tf
import torch
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from tests.models import real_shapes


@pytest.fixture
def linted(trace):
    def check(path, *flags):
        [result] = trace.json("check", path, *flags)["models"]
        found = [one for one in result["diagnostics"] if one["severity"] != "note"]
        return {one["code"]: one["message"] for one in found}

    return check


def torch_net(layer):
    return torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), layer, torch.nn.ReLU())


@pytest.mark.parametrize(
    ("layer", "said"),
    [
        (torch.nn.BatchNorm2d(4), "batch norm"),
        (torch.nn.Dropout(), "dropout"),
        (torch.nn.InstanceNorm2d(4), None),
    ],
)
@pytest.mark.parametrize("is_training", [True, False])
def test_a_torch_layer_in_training_mode(layer, said, is_training, linted, tmp_path):
    program = torch.export.export(torch_net(layer).train(is_training), (torch.ones(2, 3, 6, 6),))
    torch.export.save(program, tmp_path / "model.pt2")
    message = linted(tmp_path / "model.pt2").get("training-mode")
    assert (message and message.partition(" is in")[0]) == (said if is_training else None)


def moments_norm(x, axes):
    return tf.nn.batch_normalization(x, *tf.nn.moments(x, axes, keepdims=True), None, None, 1e-3)


def fused_norm(x):
    ones = tf.ones(x.shape[-1])
    return tf.compat.v1.nn.fused_batch_norm(x, ones, ones)[0]


TENSORFLOW = {
    "fused": (fused_norm, "batch norm"),
    "moments": (lambda x: moments_norm(x, [0, 1, 2]), "batch norm"),
    "dropout": (lambda x: tf.nn.dropout(x, 0.5), "dropout"),
    "floor": (lambda x: x * tf.floor(0.9 + tf.random.uniform(tf.shape(x))), "dropout"),
    "seeded": (lambda x: tf.nn.experimental.stateless_dropout(x, 0.5, [1, 2]), "dropout"),
    "rate 0": (lambda x: tf.where(tf.random.uniform(tf.shape(x)) >= 0.0, x, 0.0), None),
    "instance norm": (lambda x: moments_norm(x, [1, 2]), None),
    "layer norm": (lambda x: fused_norm(tf.reshape(x, [1, 4, -1, 2])), None),
    "noise": (lambda x: x * tf.random.uniform(tf.shape(x)), None),
}


def tf_function(layer):
    def net(x):
        return layer(tf.nn.conv2d(x, np.ones((3, 3, 3, 4), "float32"), 1, "VALID"))

    return tf.function(net, autograph=False).get_concrete_function(tf.TensorSpec([2, 6, 6, 3]))


@pytest.mark.parametrize("name", TENSORFLOW)
def test_a_tensorflow_layer_in_training_mode(name, linted, tmp_path):
    layer, said = TENSORFLOW[name]
    graph = convert_variables_to_constants_v2(tf_function(layer)).graph.as_graph_def()
    (tmp_path / "model.pb").write_bytes(graph.SerializeToString())
    message = linted(tmp_path / "model.pb").get("training-mode")
    assert (message and message.partition(" is in")[0]) == said


@pytest.mark.parametrize("name", ["moments", "dropout"])
def test_training_mode_outlasts_a_conversion(name, linted, tmp_path):
    layer, said = TENSORFLOW[name]
    converter = tf.lite.TFLiteConverter.from_concrete_functions([tf_function(layer)], tf.Module())
    (tmp_path / "model.tflite").write_bytes(converter.convert())
    assert linted(tmp_path / "model.tflite")["training-mode"].startswith(said)


def test_a_mode_that_the_caller_chooses_is_no_fault(model, linted):
    text = "g (float[2] x {}) => (float[2] y) {{ y = Dropout(x, half, on) }}"
    half = np.float32(0.5)
    assert not linted(model(text.format(", bool on"), half=half))
    assert not linted(model(text.format(""), half=half, on=np.array(False)))
    assert "training-mode" in linted(model(text.format(""), half=half, on=np.array(True)))


def unrolled(model, places, *, batch="N", axis=0, result="?"):
    turns = "".join(f"a{i} = Gather<axis={axis}>(x, i{i})  b{i} = Relu(a{i})  " for i in places)
    joined = ", ".join(f"b{i}" for i in places)
    text = f"""g (float[{batch},T] x) => (float[{result},?] y) {{
        {turns} y = Concat<axis={axis}>({joined}) }}"""
    return model(text, **{f"i{i}": np.array([i]) for i in places})


@pytest.mark.parametrize(("count", "axis"), [(1, 0), (2, 0), (5, 1)])
def test_an_unrolled_loop_drops_the_rest(count, axis, model, linted):
    path = unrolled(model, range(count), axis=axis, result="N")
    assert real_shapes(path, x=(7, 7))[0][axis] == count
    expected = f"{'NT'[axis]} is declared free, but a loop over it is written out for {count}"
    assert linted(path)["unrolled-loop"].startswith(expected)


def test_fixed_items_that_are_no_loop(model, linted):
    assert not linted(unrolled(model, range(3), batch=3))
    assert not linted(unrolled(model, [0], axis=1, result="N"))  # a class token
    assert not linted(unrolled(model, [0, 2, 3]))


@pytest.mark.parametrize(
    ("body", "constant", "words"),
    [
        ("h = Cast<to=10>(c)  y = Add(x, h)", np.float32(-1e9), "it holds -1e+09"),
        ("h = Cast<to=10>(c)  y = Add(x, h)", np.float32(-65519), None),
        ("i = Cast<to=6>(c)  h = Cast<to=10>(i)  y = Add(x, h)", np.int64(2**32), "int32"),
        ("y = Mul(x, c)", np.float16(-np.inf), "stored as -inf"),
        ("y = Max(x, c)", np.float16(-np.inf), None),
        ("y = Mul(x, c)", np.float16([1, 2, 65504]), "clipped at 65,504"),
        ("y = Add(x, c)", np.float16([0, 0, -65504]), None),
    ],
)
def test_a_constant_that_overflows(body, constant, words, model, linted):
    path = model(f"g (float16[3] x) => (float16[3] y) {{ {body} }}", c=constant)
    assert not linted(path)
    found = linted(path, "--weights")
    assert words in found["constant-overflow"] if words else not found


@pytest.mark.parametrize(("lost", "is_found"), [(0, False), (128, False), (256, True)])
def test_a_weight_file_that_ends_in_zeros(lost, is_found, model, linted, tmp_path):
    text = "g (float[1,32] x) => (float[1,32] y) { y = Gemm(x, w, bias) }"
    path = model(text, w=(32, 32), bias=(32,))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    data = (tmp_path / "w.bin").read_bytes()
    (tmp_path / "w.bin").write_bytes(data[: len(data) - lost] + bytes(lost))
    found = linted(path, "--weights")
    assert "w.bin ends in 256 zeros" in found["ends-in-zeros"] if is_found else not found


@pytest.mark.parametrize(
    "body",
    [
        "s = Shape(x)  twice = Add(s, s)  t = Transpose(x)  y = Relu(x)",
        "y = com.microsoft.Gelu(x)",
        "y = Transpose<perm=[0,1]>(x)",
    ],
)
def test_what_exporters_leave_and_the_runtime_has_is_quiet(body, model, linted):
    header = '<ir_version: 10, opset_import: ["" : 18, "com.microsoft" : 1]>'
    assert not linted(model(f"{header} g (float[N,3] x) => (float[N,3] y) {{ {body} }}"))


@pytest.mark.parametrize("layer", ["Dropout", "BatchNormalization"])
@pytest.mark.parametrize("training", [True, None])
def test_a_keras_layer_that_is_called_in_training_mode(layer, training, linted, tmp_path):
    x, settings = tf.keras.Input((4,)), {"rate": 0.5} if layer == "Dropout" else {}
    y = getattr(tf.keras.layers, layer)(**settings)(x, training=training)
    (tmp_path / "model.json").write_text(tf.keras.Model(x, y).to_json())
    assert ("training-mode" in linted(tmp_path / "model.json")) == bool(training)


@pytest.mark.parametrize("axes", [(0, 1), (2,)])
def test_a_batch_norm_that_jax_spells_out(axes, linted, tmp_path):
    def net(x):
        return jax.nn.standardize(x @ np.ones((4, 5), "float32"), axes)

    (tmp_path / "model.mlir").write_text(jax.jit(net).lower(np.ones((2, 3, 4), "f")).as_text())
    assert ("training-mode" in linted(tmp_path / "model.mlir")) == (0 in axes)


def test_an_onnx_batch_norm_in_training_mode(model, linted):
    body = "y, mean, variance = BatchNormalization<training_mode=1>(x, v, v, v, v)"
    path = model(f"g (float[N,3,4] x) => (float[N,3,4] y) {{ {body} }}", v=(3,))
    assert linted(path)["training-mode"].startswith("batch norm")
