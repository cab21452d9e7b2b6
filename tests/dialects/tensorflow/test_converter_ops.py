"""Ops and attributes that TensorFlow's CPU kernels do not run, against equivalents that they do."""

import numpy as np
import pytest
import tensorflow as tf

import tracer
from tests.dialects.awkward import assert_same, awkward
from tests.dialects.tensorflow.single import Case, Many, floats
from tests.values import outputs

IMAGE, KERNEL = floats(2, 7, 9, 4), floats(2, 3, 4, 8)
PADS = [[0, 0], [1, 0], [2, 1], [0, 0]]


def first(sizes):
    return [sizes[axis] for axis in (0, 3, 1, 2)]


@pytest.mark.parametrize(
    "case",
    [
        Case(
            "Conv2D",
            *(IMAGE, KERNEL),
            strides=[1, 2, 3, 1],
            dilations=[1, 2, 1, 1],
            padding="EXPLICIT",
            explicit_paddings=np.ravel(PADS).tolist(),
        ),
        Case("DepthwiseConv2dNative", IMAGE, KERNEL, strides=[1, 2, 2, 1], padding="VALID"),
        Case("MaxPool", IMAGE, ksize=[1, 2, 3, 1], strides=[1, 3, 2, 1], padding="VALID"),
        Case("AvgPool", IMAGE, ksize=[1, 2, 3, 1], strides=[1, 3, 2, 1], padding="SAME"),
        Case("DepthToSpace", IMAGE, block_size=2),
    ],
    ids=lambda case: case.op,
)
def test_channels_first_is_channels_last_transposed(case, tmp_path):
    (last,) = case.build().run()
    moved = {
        name: first(value) if name in ("strides", "dilations", "ksize") else value
        for name, value in case.attributes.items()
    }
    if "explicit_paddings" in moved:
        moved["explicit_paddings"] = np.ravel(first(PADS)).tolist()
    operands = floats(*first(IMAGE.value.shape)), *case.operands[1:]
    twin = Case(case.op, *operands, data_format="NCHW", **moved).build()
    twin.assert_traced(tmp_path, [tuple(first(last.shape))])
    feeds = [IMAGE.value.transpose(0, 3, 1, 2), *list(twin.feeds.values())[1:]]
    assert_same(outputs(twin.save(tmp_path), feeds)[0], last.transpose(0, 3, 1, 2), case.op)


def test_channels_in_vectors_stay_so(tmp_path):
    data = np.ones((2, 8, 4, 6, 4), np.int8)
    case = Case("DepthToSpace", data, block_size=2, data_format="NCHW_VECT_C").build()
    case.assert_traced(tmp_path, [tuple(case.node.outputs[0].shape)])


@pytest.mark.parametrize("mode", ["lstm", "gru"])
def test_a_cudnn_rnn_has_the_shapes_that_tensorflow_infers(mode, tmp_path):
    data, state, weights = (np.ones(shape, np.float32) for shape in ((5, 2, 3), (4, 2, 6), (9,)))
    case = Case("CudnnRNN", data, state, state, weights, rnn_mode=mode, direction="bidirectional")
    (node,) = [op for op in case.build().trace(tmp_path, sized=True)["ops"] if op["name"] == "op"]
    assert [one["shape"] for one in node["outputs"][:3]] == [
        one.shape.as_list() for one in case.node.outputs[:3]
    ]


def renamed(case, op, folder):
    """The file of a graph in which the op has a name that only TFJS knows."""
    path = case.build().save(folder)
    graph = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    next(node for node in graph.node if node.name == "op").op = op
    path.write_bytes(graph.SerializeToString())
    return path


@pytest.mark.parametrize(("channels", "errors"), [(32, []), (8, ["channels"])])
def test_a_fused_depthwise_conv_checks_its_bias(channels, errors, tmp_path):
    window = {"strides": [1, 2, 2, 1], "padding": "SAME"}
    extra = Many([floats(channels), floats(1, 1, 32)])
    case = Case(
        "_FusedDepthwiseConv2dNative",
        IMAGE,
        KERNEL,
        extra,
        fused_ops=["BiasAdd", "Prelu"],
        **window,
    )
    path = renamed(case, "FusedDepthwiseConv2dNative", tmp_path)
    sized = {name: list(value.shape) for name, value in case.feeds.items()}
    document = tracer.trace(path, inputs=sized).to_json()
    assert [d["code"] for d in document["diagnostics"] if d["severity"] == "error"] == errors
    (plain,) = Case("DepthwiseConv2dNative", IMAGE, KERNEL, **window).build().run()
    assert document["ops"][-1]["outputs"][0]["shape"][:3] == list(plain.shape[:3])
    if not errors:
        rng = np.random.default_rng(0)
        feeds = [awkward(rng, shape, "float32") for shape in sized.values()]
        biased = tf.nn.depthwise_conv2d(*feeds[:2], [1, 2, 2, 1], "SAME").numpy() + feeds[2]
        assert_same(outputs(path, feeds)[0], np.where(biased < 0, biased * feeds[3], biased), "")


def test_a_fused_bias_may_be_a_matrix(tmp_path):
    operands = floats(2, 3), floats(3, 4), Many([floats(2, 4)])
    case = Case("_FusedMatMul", *operands, fused_ops=["BiasAdd"])
    case.build().assert_traced(tmp_path, [(2, 4)])


@pytest.mark.parametrize(("width", "codes"), [(3, []), (4, ["assertion"])])
def test_an_assertion_on_sizes_is_decided(width, codes, tmp_path):
    with tf.Graph().as_default() as graph:
        data = tf.compat.v1.placeholder(tf.float32, [None], "x")
        tf.raw_ops.Assert(condition=tf.size(data) < 4, data=["too wide:", tf.size(data)])
    path = tmp_path / "graph.pb"
    path.write_bytes(graph.as_graph_def().SerializeToString())
    found = tracer.trace(path, inputs={"x": [width]}).to_json()["diagnostics"]
    assert [one["code"] for one in found] == codes
    assert all("too wide: 4" in one["message"] for one in found)


def test_a_decision_forest_takes_its_batch_from_the_features_it_has(tmp_path):
    path = (
        Case("IdentityN", Many([floats(0, 0), floats(0, 0), floats(5, 2)])).build().save(tmp_path)
    )
    graph = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    graph.node[-1].op = "SimpleMLInferenceOpWithHandle"
    graph.node[-1].attr["dense_output_dim"].i = 3
    path.write_bytes(graph.SerializeToString())
    document = tracer.trace(path, inputs={"x0": [0, 0], "x1": [0, 0], "x2": [5, 2]}).to_json()
    assert document["ops"][-1]["outputs"][0]["shape"] == [5, 3]
