"""Writes the sample models beside this file: `make samples`.

The weights are seeded noise. The structures are small versions of what people really convert.
"""

# ruff: noqa: E402
from __future__ import annotations

import json
import os
import shutil
import sys
from pathlib import Path
from typing import Any

# Importing openvino sends a usage event. Without this module it falls back to a stub.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import jax
import keras
import numpy as np
import onnx
import openvino
import tensorflow as tf
from google.protobuf.json_format import MessageToDict
from numpy.typing import NDArray
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

HERE = Path(__file__).parent
RANDOM = np.random.default_rng(0)

# Self-attention as PyTorch exports it: the Reshape targets are computed from the input's shape.
ATTENTION = """
<ir_version: 8, opset_import: ["" : 17]>
attention (int64[batch, seq] tokens) => (float[batch, 4] logits)
<int64[2] heads = {2, 8}, int64[1] rest = {-1}, int64[3] thirds = {16, 16, 16},
 float scale = {0.35355}>
{
    [embed] x = Gather(table, tokens)
    ["attention/size"] size = Shape<end = 2>(x)
    ["attention/split_shape"] split_shape = Concat<axis = 0>(size, heads)
    ["attention/project"] qkv = MatMul(x, w_qkv)
    ["attention/split"] q, k, v = Split<axis = -1>(qkv, thirds)
    ["attention/q_heads"] q_heads = Reshape(q, split_shape)
    ["attention/k_heads"] k_heads = Reshape(k, split_shape)
    ["attention/v_heads"] v_heads = Reshape(v, split_shape)
    ["attention/queries"] queries = Transpose<perm = [0, 2, 1, 3]>(q_heads)
    ["attention/keys"] keys = Transpose<perm = [0, 2, 3, 1]>(k_heads)
    ["attention/values"] values = Transpose<perm = [0, 2, 1, 3]>(v_heads)
    ["attention/scores"] scores = MatMul(queries, keys)
    ["attention/scale"] scaled = Mul(scores, scale)
    ["attention/softmax"] weights = Softmax<axis = -1>(scaled)
    ["attention/mix"] mixed = MatMul(weights, values)
    ["attention/gather_heads"] gathered = Transpose<perm = [0, 2, 1, 3]>(mixed)
    ["attention/merge_shape"] merge_shape = Concat<axis = 0>(size, rest)
    ["attention/merge"] merged = Reshape(gathered, merge_shape)
    [residual] summed = Add(x, merged)
    [norm] normed = LayerNormalization<axis = -1>(summed, gamma, beta)
    [pool] pooled = ReduceMean<axes = [1], keepdims = 0>(normed)
    [classifier] logits = Gemm<transB = 1>(pooled, w_out, b_out)
}
"""

# A detection head after a careless layout conversion. The tensor has become NHWC, and the
# Reshape still splits axis 1 into anchors and fields and copies the last two axes, as for NCHW.
BROKEN_HEAD = """
<ir_version: 8, opset_import: ["" : 17]>
broken_head (float[1, 3, 52, 52] image) => (float[1, 3, rows, columns, 7] boxes)
<int64[3] anchors = {1, 3, 7}>
{
    ["stem/conv"] stem = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(image, w_stem, b_stem)
    ["stem/relu"] active = Relu(stem)
    ["stem/pool"] pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(active)
    ["head/conv"] head = Conv(pooled, w_head, b_head)
    ["head/to_nhwc"] nhwc = Transpose<perm = [0, 2, 3, 1]>(head)
    ["head/grid"] grid = Shape<start = 2>(nhwc)
    ["head/target"] target = Concat<axis = 0>(anchors, grid)
    ["head/reshape"] split = Reshape(nhwc, target)
    ["head/permute"] fields = Transpose<perm = [0, 1, 3, 4, 2]>(split)
    ["head/sigmoid"] boxes = Sigmoid(fields)
}
"""


def noise(*shape: int) -> NDArray[np.float32]:
    return RANDOM.normal(0, 0.1, shape).astype(np.float32)


def write_onnx(name: str, text: str, **weights: tuple[int, ...]) -> None:
    model = onnx.parser.parse_model(text)
    for weight, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(noise(*shape), weight))
    onnx.save(model, HERE / name)


def unet() -> Any:
    """Any image size goes in, but the skip connections fit only at multiples of 4."""
    layers = keras.layers
    x = image = keras.Input((None, None, 3), name="image")
    skips = []
    for level, width in enumerate((4, 8), 1):
        x = layers.Conv2D(width, 3, padding="same", activation="relu", name=f"down{level}")(x)
        skips.append(x)
        x = layers.MaxPooling2D(name=f"pool{level}")(x)
    for level, width in ((2, 8), (1, 4)):
        x = layers.Conv2DTranspose(width, 2, strides=2, name=f"up{level}")(x)
        x = layers.Concatenate(name=f"skip{level}")([x, skips.pop()])
    mask = layers.Conv2D(1, 1, activation="sigmoid", name="mask")(x)
    return keras.Model(image, mask, name="unet")


def mobilenet() -> Any:
    """A stem, one inverted residual block and a classifier."""
    layers = keras.layers
    image = keras.Input((32, 32, 3), name="image")
    x = layers.Conv2D(8, 3, 2, "same", use_bias=False, name="stem")(image)
    x = layers.BatchNormalization(name="stem_norm")(x)
    stem = layers.ReLU(6, name="stem_relu")(x)
    x = layers.Conv2D(24, 1, activation="relu6", name="expand")(stem)
    x = layers.DepthwiseConv2D(3, padding="same", activation="relu6", name="depthwise")(x)
    x = layers.Conv2D(8, 1, name="project")(x)
    x = layers.Add(name="residual")([stem, x])
    x = layers.GlobalAveragePooling2D(name="pool")(x)
    scores = layers.Dense(10, activation="softmax", name="scores")(x)
    return keras.Model(image, scores, name="mobilenet")


def sentiment() -> Any:
    layers = keras.layers
    stack = [
        keras.Input((None,), dtype="int32", name="tokens"),
        layers.Embedding(50, 8, name="embedding"),
        layers.Conv1D(8, 5, activation="relu", name="phrases"),
        layers.MaxPooling1D(2, name="pool"),
        layers.Bidirectional(layers.LSTM(6, name="lstm"), name="context"),
        layers.Dense(1, activation="sigmoid", name="score"),
    ]
    return keras.Sequential(stack, name="sentiment")


def frozen(model: Any) -> Any:
    """The model as a function with its weights inlined."""
    signature = tf.TensorSpec(model.input.shape, name=model.input.name)
    function = tf.function(lambda x: model(x), autograph=False).get_concrete_function(signature)
    return convert_variables_to_constants_v2(function)


def graph_def(model: Any) -> Any:
    graph = frozen(model).graph.as_graph_def()
    graph.ClearField("debug_info")  # stack traces, with this machine's paths
    for node in graph.node:
        node.ClearField("experimental_debug_info")
    return graph


def write_saved_model(folder: Path, model: Any) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    model.export(str(folder), verbose=False)
    (folder / "assets").rmdir()


def write_tfjs(folder: Path, kind: str, topology: Any, weights: dict[str, NDArray[Any]]) -> None:
    """Writes the files as tensorflowjs_converter lays them out."""
    entries = [
        {"name": name, "shape": array.shape, "dtype": array.dtype.name}
        for name, array in weights.items()
    ]
    shard = "group1-shard1of1.bin"
    manifest = [{"paths": [shard], "weights": entries}]
    document = {"format": kind, "modelTopology": topology, "weightsManifest": manifest}
    folder.mkdir(exist_ok=True)
    (folder / "model.json").write_text(json.dumps(document) + "\n")
    (folder / shard).write_bytes(b"".join(array.tobytes() for array in weights.values()))


def write_tfjs_graph(folder: Path, graph: Any) -> None:
    weights = {}
    for node in graph.node:
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            weights[node.name] = tf.make_ndarray(tensor)
            for field in ("tensor_content", "float_val", "int_val"):
                tensor.ClearField(field)
    write_tfjs(folder, "graph-model", MessageToDict(graph), weights)


def for_tfjs(config: dict[str, Any]) -> Any:
    """Respells one object of Keras 3's JSON as Keras 2 has it, which TensorFlow.js reads."""
    if config.get("class_name") == "DTypePolicy":
        return config["config"]["name"]
    if "batch_shape" in config:
        config["batch_input_shape"] = config.pop("batch_shape")
    if config.pop("backward_layer", None):  # both are made from `layer`, and named after it
        inner = config["layer"]["config"]
        inner["name"] = inner["name"].removeprefix("forward_")
    return config


def write_tfjs_layers(folder: Path, model: Any) -> None:
    config = json.loads(model.to_json(), object_hook=for_tfjs)
    topology = {"keras_version": keras.__version__, "model_config": config}
    weights = {w.path.removeprefix(f"{model.name}/"): w.numpy() for w in model.weights}
    write_tfjs(folder, "layers-model", topology, weights)


def write_stablehlo(path: Path) -> None:
    """A vision transformer's patch embedding and MLP, for any batch size."""

    def patches(image: Any, kernel: Any, up: Any, down: Any) -> Any:
        layout = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(image, kernel, (8, 8), "VALID", dimension_numbers=layout)
        x = x.reshape(x.shape[0], -1, x.shape[-1])
        return (x + jax.nn.relu(x @ up) @ down).mean(axis=1)

    shapes = (jax.export.symbolic_shape("batch, 32, 32, 3"), (8, 8, 3, 16), (16, 64), (64, 16))
    operands = [jax.ShapeDtypeStruct(shape, np.float32) for shape in shapes]
    jax.config.update("jax_traceback_in_locations_limit", 0)  # they hold this machine's paths
    path.write_text(jax.export.export(jax.jit(patches))(*operands).mlir_module())


def write_ncnn(path: Path) -> None:
    """A detection head as pnnx writes one: no input sizes, and float16 kernels."""
    layers = [
        "Input in0 0 1 in0",
        "Convolution stem 1 1 in0 1 0=8 1=3 3=2 4=1 5=1 6=216 9=1",
        "Split fork 1 2 1 2 3",
        "ConvolutionDepthWise down 1 1 2 4 0=8 1=3 3=2 4=1 5=1 6=72 7=8",
        "Interp up 1 1 4 5 0=1 1=2.0 2=2.0",
        "Concat join 2 1 3 5 6 0=0",
        "Convolution head 1 1 6 7 0=6 1=1 5=1 6=96",
        "Reshape cells 1 1 7 8 0=-1 1=6",
        "Permute boxes 1 1 8 out0 0=1",
    ]
    path.write_text("\n".join(["7767517", f"{len(layers)} 10", *layers, ""]))
    random, float16_tag = np.random.default_rng(0), (0x01306B47).to_bytes(4, "little")
    with path.with_suffix(".bin").open("wb") as file:
        for kernel, bias in ((216, 8), (72, 8), (96, 6)):
            file.write(float16_tag + random.normal(0, 0.2, kernel).astype("<f2").tobytes())
            file.write(random.normal(0, 0.2, bias).astype("<f4").tobytes())


def main() -> None:
    keras.utils.set_random_seed(0)
    write_onnx(
        "attention.onnx",
        ATTENTION,
        table=(50, 16),
        w_qkv=(16, 48),
        gamma=(16,),
        beta=(16,),
        w_out=(4, 16),
        b_out=(4,),
    )
    write_onnx(
        "broken_head.onnx",
        BROKEN_HEAD,
        w_stem=(8, 3, 3, 3),
        b_stem=(8,),
        w_head=(21, 8, 1, 1),
        b_head=(21,),
    )
    segmenter, classifier = unet(), mobilenet()
    (HERE / "unet.pb").write_bytes(graph_def(segmenter).SerializeToString(deterministic=True))
    write_tfjs_graph(HERE / "unet_tfjs", graph_def(segmenter))
    write_tfjs_layers(HERE / "sentiment_tfjs", sentiment())
    write_stablehlo(HERE / "patches.mlir")
    write_ncnn(HERE / "detector.ncnn.param")

    # One network in four formats, converted as a user would convert it.
    saved = HERE / "mobilenet_saved_model"
    classifier.save(HERE / "mobilenet.h5")
    write_saved_model(saved, classifier)
    tflite = tf.lite.TFLiteConverter.from_saved_model(str(saved)).convert()
    (HERE / "mobilenet.tflite").write_bytes(tflite)
    openvino.save_model(openvino.Core().read_model(saved), HERE / "mobilenet.xml")


if __name__ == "__main__":
    main()
