"""A loop is run where it cannot be compared op by op."""

import jax
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import tracer
from tests.compare.graphs import Pair, outputs, weights
from tests.dialects.tensorflow.sessions import STYLES, building
from tests.models import save

W = weights(w=(1, 5, 3), r=(1, 5, 5))
FUSED = """g (float[4,2,3] x) => (float[4,1,2,5] y) { [rnn] y = RNN<hidden_size=5>(x, w, r) }"""
X = np.random.default_rng(1).normal(size=(4, 2, 3)).astype("float32")


def cell(squash):
    return lambda state, row: squash(row @ W["w"][0].T + state @ W["r"][0].T)


def in_jax(folder, is_faulty):
    def step(state, row):
        return (cell(jax.numpy.sin if is_faulty else jax.numpy.tanh)(state, row),) * 2

    function = jax.jit(lambda x: jax.lax.scan(step, jax.numpy.zeros((2, 5)), x)[1])
    (path := folder / "after.mlir").write_text(function.lower(X).as_text())
    return path, function(X)


def in_tensorflow(folder, is_faulty, is_flat=False):
    @tf.function(autograph=False)
    def scan(x):
        return tf.scan(cell(tf.sin if is_faulty else tf.tanh), x, tf.zeros((2, 5)))

    function = scan.get_concrete_function(tf.TensorSpec(X.shape))
    graph = convert_variables_to_constants_v2(function, lower_control_flow=is_flat).graph
    (path := folder / "after.pb").write_bytes(graph.as_graph_def().SerializeToString())
    return path, function(X)


def in_a_flat_graph(folder, is_faulty):
    return in_tensorflow(folder, is_faulty, is_flat=True)


@pytest.mark.parametrize("is_faulty", [False, True])
@pytest.mark.parametrize("write", [in_jax, in_tensorflow, in_a_flat_graph])
def test_a_loop_against_a_fused_layer(tmp_path, write, is_faulty):
    before = save(tmp_path / "before.onnx", FUSED, **W)
    after, found = write(tmp_path, is_faulty)
    assert np.allclose(outputs(before, [X])[0][:, 0], found, atol=1e-4) != is_faulty
    document = tracer.diff(before, after).to_json()
    assert document["verdict"] == ("different" if is_faulty else "same")
    assert [one["before"] for one in document["differences"]] == [["rnn"]] * is_faulty


LOOP = """g (float[2,5] x) => (float[2,5] y) {
    y = Loop<body = b (int64 i, bool go, float[2,5] v) => (bool on, float[2,5] u) {
        on = Identity(go)
        m = MatMul(v, square)
        u = Tanh(m)
    }>(n, yes, x)
}"""
UNROLLED = """g (float[2,5] x) => (float[2,5] y) {
    a = MatMul(x, square) b = Tanh(a) c = MatMul(b, square) y = Tanh(c) }"""


@pytest.mark.parametrize(
    ("trips", "verdict"), [(2, "same"), (3, "different"), (10**9, "undecided")]
)
def test_a_loop_against_its_unrolled_steps(tmp_path, trips, verdict):
    given = {"square": W["r"][0], "n": np.array(trips), "yes": np.array(True)}
    pair = Pair(tmp_path, LOOP, UNROLLED, given)
    assert pair.diff().verdict == verdict
    assert verdict == "undecided" or pair.agrees((2, 5)) == (verdict == "same")


@pytest.mark.parametrize("style", STYLES)
def test_a_fault_in_a_loop_over_a_list_is_found(tmp_path, style):
    paths = []
    for factor in (2.0, 3.0):
        with building(style) as x:
            tf.map_fn(lambda row, factor=factor: row * factor + 1, x)
            paths.append(tf.io.write_graph(x.graph, str(tmp_path), f"{factor}.pb", as_text=False))
    document = tracer.diff(*paths).to_json()
    assert document["verdict"] == "different"
    assert style == "dataflow" or [one["kind"] for one in document["differences"]] == ["constant"]


def test_a_probe_on_which_a_loop_runs_too_long_is_a_condition(tmp_path, monkeypatch):
    @tf.function(autograph=False)
    def count_down(x):
        return tf.while_loop(lambda v: v > 0, lambda v: (v - 1,), [tf.abs(x)])[0]

    function = count_down.get_concrete_function(tf.TensorSpec(()))
    graph = convert_variables_to_constants_v2(function, lower_control_flow=True).graph
    (before := tmp_path / "before.pb").write_bytes(graph.as_graph_def().SerializeToString())
    text = "g (float x) => (float y) { a = Abs(x) c = Ceil(a) y = Sub(a, c) }"
    after = save(tmp_path / "after.onnx", text)
    assert not any("loop" in one for one in tracer.diff(before, after).to_json()["conditions"])
    monkeypatch.setattr("tracer.compare.steps.loops._MOST_WORK", 1 << 18)
    document = tracer.diff(before, after).to_json()
    assert document["verdict"] == "same"
    assert "they also agree where a loop runs too long to test" in document["conditions"]
