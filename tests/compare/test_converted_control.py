"""Loops and selections as OpenVINO converts them. A fault is made before the conversion."""

import numpy as np
import openvino
import pytest
import tensorflow as tf

import tracer
from tests.compare.conversions import to_openvino
from tests.compare.graphs import floats, outputs, weights
from tests.dialects.openvino.oracle import results
from tests.models import save

W = weights(r=(3, 3))
X = np.random.default_rng(1).normal(size=(2, 4, 3)).astype("float32")

SCAN = """g (float[2,4,3] x) => (float[2,4,3] y) {
    last, y = Scan<num_scan_inputs=1, scan_input_axes=[1], scan_output_axes=[1],
        scan_input_directions=[0], scan_output_directions=[0],
        body = b (float[2,3] h, float[2,3] row) => (float[2,3] next, float[2,3] out) {
            m = MatMul(h, r)  s = Add(m, row)  next = Tanh(s)  out = Add(next, row)
    }>(start, x)
}"""
BACKWARD = SCAN.replace("directions=[0]", "directions=[1]")
CLAMPED = SCAN.replace("Add(next, row)", "Min(s, limit)")
GATED = SCAN.replace(
    "out = Add(next, row)", "far = Greater(row, limit)  out = Where(far, row, next)"
)
UNTIL = """g (float[2,4,3] x) => (float[2,4,3] y) {
    y = Loop<body = b (int64 i, bool go, float[2,4,3] v) => (bool on, float[2,4,3] u) {
        u = Mul(v, factor)  top = ReduceMax<keepdims=0>(u)  on = Greater(top, limit)
    }>(most, yes, x)
}"""
GIVEN = W | {
    "start": np.zeros((2, 3), "float32"),
    "limit": floats(0.25),
    "factor": floats(0.5),
    "most": np.array(2**63 - 1),
    "yes": np.array(True),
}


def converted(folder, before, after, shared=None, **changed):
    given = GIVEN | (shared or {})
    paths = [
        save(folder / name, text, **{k: v for k, v in some.items() if len(k) == 1 or k in text})
        for name, text, some in (("a.onnx", before, given), ("b.onnx", after, given | changed))
    ]
    return paths[0], to_openvino(folder / "b.onnx")


def agree(before, after, x=X):
    (theirs,) = results(openvino.Core().read_model(after), [x])
    return np.allclose(outputs(before, [x])[0], theirs, atol=1e-4)


@pytest.mark.parametrize(
    ("before", "after", "changed", "verdict"),
    [
        (SCAN, SCAN, {}, "same"),
        (BACKWARD, BACKWARD, {}, "same"),
        (CLAMPED, CLAMPED, {}, "same"),
        (UNTIL, UNTIL, {}, "same"),
        (SCAN, SCAN, {"r": W["r"].T.copy()}, "different"),
        (SCAN, SCAN.replace("input_directions=[0]", "input_directions=[1]"), {}, "different"),
        (SCAN, SCAN.replace("output_directions=[0]", "output_directions=[1]"), {}, "different"),
        (UNTIL, UNTIL, {"factor": floats(0.4)}, "different"),
        (UNTIL, UNTIL, {"limit": floats(0.01)}, "different"),
    ],
    ids=range(9),
)
def test_the_verdict_is_the_runtimes(tmp_path, before, after, changed, verdict):
    paths = converted(tmp_path, before, after, **changed)
    assert agree(*paths) == (verdict == "same")
    assert tracer.diff(*paths).verdict == verdict


@pytest.mark.parametrize("text", [CLAMPED, GATED], ids=["clamp", "threshold"])
@pytest.mark.parametrize("limit", [5e4, 6e4])
def test_a_number_that_no_probe_reaches_must_be_in_both(tmp_path, text, limit):
    paths = converted(tmp_path, text, text, {"limit": floats(5e4)}, limit=floats(limit))
    assert agree(*paths, np.full_like(X, 55e3)) == (limit == 5e4)
    found = tracer.diff(*paths)
    assert found.verdict == ("same" if limit == 5e4 else "undecided")
    assert limit == 5e4 or "has a threshold at 50000" in str(found)


def up_to_lengths(folder, name, is_past):
    """As `dynamic_rnn` writes it: the loop ends at the longest length."""
    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = tf.compat.v1.placeholder(tf.float32, (4, 2, 3), "x")
            lengths = tf.compat.v1.placeholder(tf.int32, (2,), "lengths")
            end = tf.minimum(tf.maximum(tf.reduce_max(lengths), 1), 4)

            def step(at, state, rows):
                made = tf.tanh(state @ W["r"] + tf.gather(x, at))
                state = tf.where(tf.expand_dims(is_past(at, lengths), 1), state, made)
                return at + 1, state, rows.write(at, state)

            first = 0, tf.zeros((2, 3)), tf.TensorArray(tf.float32, 4, element_shape=(2, 3))
            rows = tf.while_loop(lambda at, *_: at < end, step, first)[2]
            tf.identity(rows.gather(tf.range(4)), "y")
    finally:
        tf.compat.v1.enable_control_flow_v2()
    needed = tf.compat.v1.graph_util.extract_sub_graph(graph.as_graph_def(), ["y"])
    (path := folder / name).write_bytes(needed.SerializeToString())
    return path, graph


@pytest.mark.parametrize("is_past", [tf.greater_equal, tf.greater])
def test_a_loop_up_to_the_longest_length(tmp_path, is_past):
    before, graph = up_to_lengths(tmp_path, "a.pb", tf.greater_equal)
    after = to_openvino(up_to_lengths(tmp_path, "b.pb", is_past)[0])
    feeds = {"x:0": X.reshape(4, 2, 3), "lengths:0": np.array([1, 3], "int32")}
    ours = tf.compat.v1.Session(graph=graph).run("y:0", feeds)
    is_same = np.allclose(ours, results(openvino.Core().read_model(after), feeds)[0], atol=1e-4)
    assert is_same == (is_past is tf.greater_equal)
    assert tracer.diff(before, after).verdict == ("same" if is_same else "different")


def crops(folder, name, order):
    with tf.Graph().as_default() as graph:
        image = tf.compat.v1.placeholder(tf.float32, (1, 6, 7, 2), "image")
        boxes = tf.compat.v1.placeholder(tf.float32, (5, 4), "boxes")
        corners = tf.gather(tf.sigmoid(boxes), order, axis=1)
        tf.identity(tf.image.crop_and_resize(image, corners, [0] * 5, (3, 4)), "y")
        tf.identity(tf.unique(tf.argmax(corners, 1))[0], "kinds")
    (path := folder / name).write_bytes(graph.as_graph_def().SerializeToString())
    return path, graph


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [1, 0, 3, 2]])
def test_crops_and_distinct_classes(tmp_path, order):
    before, graph = crops(tmp_path, "a.pb", [0, 1, 2, 3])
    after = to_openvino(crops(tmp_path, "b.pb", order)[0])
    feeds = weights(**{"image:0": (1, 6, 7, 2), "boxes:0": (5, 4)})
    ours = tf.compat.v1.Session(graph=graph).run("y:0", feeds)
    theirs = max(results(openvino.Core().read_model(after), feeds), key=np.ndim)
    assert np.allclose(ours, theirs, atol=1e-4) == (order[0] == 0)
    assert tracer.diff(before, after).verdict == ("same" if order[0] == 0 else "different")


CODES = """g (float[2,4,3] x) => (float[4,4,3] y) {
    a = Tanh(x)  q = QuantizeLinear(a, s, z)  c = Concat<axis=0>(q, q)
    y = DequantizeLinear(c, s, z) }"""


@pytest.mark.parametrize("scale", [0.01, 0.002])
def test_codes_that_are_cast_from_levels_keep_their_range(tmp_path, scale):
    given = {"s": floats(0.01), "z": np.array(0, "int8")}
    paths = converted(tmp_path, CODES, CODES, given, s=floats(scale))
    assert agree(*paths) == (scale == 0.01)
    assert (tracer.diff(*paths).verdict == "same") == (scale == 0.01)
