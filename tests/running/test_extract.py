"""An extracted model runs, and computes what the same part of the original does."""

import os

import numpy as np
import onnx
import pytest

import tracer
from tests.models import found, traced
from tests.running.here import computed, noise

pytestmark = pytest.mark.usefixtures("in_process")

CHAIN = """g (float[N,3,H,8] x) => (float[?,?] y) {
    [conv] c = Conv <strides = [2, 1]> (x, w)
    [act] r = Relu (c)
    [up] u = Resize (r, "", scales)
    s = Shape <end = 1> (x)
    t = Concat <axis = 0> (s, rest)
    [flat] f = Reshape (u, t)
    [last] y = Softmax (f) }""".replace('""', "")
CONSTANTS = {"w": noise(4, 3, 1, 1), "scales": np.float32([1, 1, 2, 2]), "rest": np.array([-1])}


@pytest.fixture
def part(trace, tmp_path):
    def extract(path, *flags):
        out = tmp_path / "part"
        assert trace("extract", path, *flags, "-o", out, "--force").status == 0, trace.err
        return out

    return extract


def names(path):
    return [op["name"] for op in traced(path)["ops"]]


def assert_close(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-5, atol=1e-6)


def test_an_op_with_its_neighbours(model, part):
    path, x = model(CHAIN, **CONSTANTS), noise(2, 3, 5, 8)
    assert names(part(path, "--around", "act", "--depth", "0")) == ["act"]
    out = part(path, "--around", "act")
    assert names(out) == ["conv", "act", "up"]
    onnx.checker.check_model(onnx.load(out), full_check=True)
    assert_close(computed(out, [x]), computed(path, [x], ["u"]))


def test_new_inputs_have_traced_shapes_and_sizes_come_along(model, part):
    path, x = model(CHAIN, **CONSTANTS), noise(2, 3, 5, 8)
    out = part(path, "--from", "up", "--to", "last")
    shapes = {
        one.name: [dim.dim_param or dim.dim_value for dim in one.type.tensor_type.shape.dim]
        for one in onnx.load(out).graph.input
    }
    assert shapes == {"r": ["N", 4, "(H + 1)//2", 8], "x": ["N", 3, "H", 8]}
    assert_close(computed(out, [*computed(path, [x], ["r"]), x]), computed(path, [x]))
    out = part(path, "--from", "flat", "--input", "2,3,5,8")
    assert names(out) == ["flat", "last"]
    assert_close(computed(out, computed(path, [x], ["u"])), computed(path, [x]))


BRANCHING = """g (float[2,4] x, bool c) => (float[2,4] y) {
    [act] r = Relu (x)
    [choice] y = If (c) <
        then_branch = a () => (float[2,4] p) { p = Mul (r, outer) },
        else_branch = b () => (float[2,4] q) {
            k = Constant <value = float[4] {1.25, 2.25, 3.25, 4.25}> ()
            [inner] q = Add (r, k) } > }"""


def test_an_op_in_a_branch_brings_the_branch_and_what_it_reads(model, part):
    path, feeds = model(BRANCHING, outer=noise(4)), [noise(2, 4), np.array(True)]
    out = part(path, "--around", "inner", "--depth", "0")
    assert names(out) == ["choice"]
    assert_close(computed(out, [feeds[1], np.maximum(feeds[0], 0)]), computed(path, feeds))


def test_random_weights_leave_no_weight_and_keep_the_shapes(model, part):
    path, x = model(CHAIN, **CONSTANTS), noise(2, 3, 5, 8)
    weight = CONSTANTS["w"].tobytes()
    assert weight in part(path, "--to", "last").read_bytes()
    out = part(path, "--to", "last", "--random-weights")
    assert weight[:8] not in out.read_bytes()
    assert computed(out, [x])[0].shape == computed(path, [x])[0].shape
    data = part(model(BRANCHING, outer=noise(4)), "--to", "choice", "--random-weights").read_bytes()
    assert noise(4).tobytes()[:8] not in data
    assert np.float32([1.25, 2.25]).tobytes() not in data


def test_external_weights_move_in_and_absent_ones_need_random_weights(model, part, trace, tmp_path):
    path, x = model(CHAIN, **CONSTANTS), noise(2, 3, 5, 8)
    expected = computed(path, [x], ["c"])
    onnx.save(
        onnx.load(path), path, save_as_external_data=True, location="w.bin", size_threshold=40
    )
    assert_close(computed(path, [x], ["c"]), expected)
    out = part(path, "--to", "conv")
    os.remove(tmp_path / "w.bin")
    assert_close(computed(out, [x]), expected)
    assert "--random-weights" in trace("extract", path, "--to", "conv", "-o", tmp_path / "new").err
    assert computed(part(path, "--to", "conv", "--random-weights"), [x])[0].shape == (2, 4, 3, 8)


def test_external_weights_come_from_the_blobs_of_a_cache(model, part, tmp_path):
    path, x = model(CHAIN, **CONSTANTS), noise(2, 3, 5, 8)
    linked = tmp_path / "snapshots/1f/model.onnx"
    for folder in (linked.parent, tmp_path / "blobs"):
        folder.mkdir(parents=True)
    onnx.save(onnx.load(path), linked, save_as_external_data=True, location="w", size_threshold=40)
    (linked.parent / "w").rename(tmp_path / "blobs/aa")
    (linked.parent / "w").symlink_to("../../blobs/aa")
    assert_close(computed(part(linked, "--to", "conv"), [x]), computed(path, [x], ["c"]))


def headline(path, **options):
    error = found(traced(path, **options), severity="error")[0]
    return error["code"], error["message"].split("\n")[0]


def test_an_extracted_error_is_the_same_error(samples, part, trace):
    out = part(samples / "broken_head.onnx", "--error")
    assert names(out) == ["head/reshape"]
    assert headline(out) == headline(samples / "broken_head.onnx")
    assert trace.json("verify", out)["verdict"] == "broken"
    out = part(samples / "unet.pb", "--error", "--input", "1,30,30,3")
    assert headline(out) == headline(samples / "unet.pb", inputs={None: [1, 30, 30, 3]})
    assert trace.json("verify", out)["verdict"] == "broken"


def test_an_error_that_rests_on_earlier_ops_brings_them(model, part):
    text = """g (float[N,2] x) => (float[?,?] y) {
        [act] r = Relu (x)
        [grow] g = Pad (r, pads)
        [join] j = Concat <axis = 1> (r, g)
        y = Relu (j) }"""
    path = model(text, pads=np.array([0, 0, 1, 0]))
    out = part(path, "--error")
    assert "join" in names(out) and len(names(out)) < 4
    assert headline(out) == headline(path)


@pytest.mark.parametrize("name", ["unet.pb", "unet_tfjs", "mobilenet_saved_model"])
def test_tensorflow_parts_are_frozen_graphs(samples, part, name):
    path = samples / name
    document = traced(path)
    x = noise(*[n if isinstance(n, int) else 8 for n in document["inputs"][0]["shape"]])
    out = part(path, "--to", document["outputs"][0]["id"])
    assert not {"VarHandleOp", "_FusedConv2D"} & {op["type"] for op in traced(out)["ops"]}
    assert_close(computed(out, [x]), computed(path, [x]))
    random = computed(part(path, "--to", document["outputs"][0]["id"], "--random-weights"), [x])
    assert not np.allclose(random[0], computed(path, [x])[0])


def test_a_tensorflow_1_loop_is_taken_whole(part, tmp_path):
    from tests.running.graphs import looping

    path, x = looping(tmp_path), noise(2, 3)
    out = part(path, "--around", "while/inner", "--depth", "2")
    assert "first" not in [op["name"] for op in traced(out)["ops"] if op["type"] == "Relu"]
    assert_close(computed(out, [np.maximum(x, 0)], ["while/Exit_1:0"]), [-computed(path, [x])[0]])


def test_variables_that_a_loop_takes_are_filled_in_the_graph(part, tmp_path):
    from tests.running.graphs import recurrent

    path, ids = recurrent(tmp_path), np.int32([4, 0, 2])
    out = part(path, "--to", "last")
    assert_close(computed(out, [ids])[-1:], computed(path, [ids]))


MODULE = """module {
  func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
    %w = stablehlo.constant dense<[[1.25, 2.25], [3.25, 4.25]]> : tensor<2x2xf32> loc("a(b")
    %0 = stablehlo.negate %x : tensor<?x2xf32>
    %1 = call @layer(%0, %w) : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32>
    %2 = call @layer(%1, %w) : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32>
    return %2 : tensor<?x2xf32>
  }
  func.func private @layer(%a: tensor<?x2xf32>, %b: tensor<2x2xf32>) -> tensor<?x2xf32> {
    %0 = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
        : (tensor<?x2xf32>, tensor<2x2xf32>) -> tensor<?x2xf32>
    %1 = stablehlo.sine %0 : tensor<?x2xf32>
    return %1 : tensor<?x2xf32>
  }
}"""


def test_stablehlo_is_cut_as_text_through_its_calls(part, tmp_path):
    path, x = tmp_path / "module.mlir", noise(3, 2)
    path.write_text(MODULE)
    out = part(path, "--from", "%1", "--input", "3,2")
    assert "%input.0: tensor<3x2xf32>" in out.read_text()
    assert_close(computed(out, [-x]), computed(path, [x]))
    out = part(path, "--from", "%1", "--random-weights")
    assert "2.25" not in out.read_text()
    assert computed(out, [x])[0].shape == (3, 2)
    out = part(path, "--error", "--input", "3,5")
    assert headline(out)[0] == headline(path, inputs={None: [3, 5]})[0]


def test_resources_move_into_the_text(part, tmp_path):
    weight = "dense<[[1.25, 2.25], [3.25, 4.25]]>"
    blob = np.float32([1.25, 2.25, 3.25, 4.25]).tobytes().hex()
    resources = f'{{-# dialect_resources: {{ builtin: {{ w: "0x04000000{blob}" }} }} #-}}'
    plain, logged = tmp_path / "plain.mlir", tmp_path / "run.log"
    plain.write_text(MODULE)
    logged.write_text(
        f"compiling\n{MODULE.replace(weight, 'dense_resource<w>')}\n{resources}\ndone"
    )
    x = noise(3, 2)
    assert_close(computed(logged, [x]), computed(plain, [x]))
    assert_close(computed(part(logged, "--to", "%2"), [x]), computed(plain, [x]))


def test_refusals(trace, samples, model, tmp_path):
    out, path = tmp_path / "out", model(CHAIN, **CONSTANTS)
    for words, reason in (
        ([samples / "mobilenet.tflite", "--around", "1"], "TFLite"),
        ([path, "--error"], "no op"),
        ([path, "--from", "last", "--to", "conv"], "nothing leads"),
        ([path, "--around", "nowhere"], "nowhere"),
        ([path, "--around", "x"], "not an op"),
        ([path], "give one of"),
        ([path, "--error", "--depth", "1"], "--depth"),
    ):
        assert trace("extract", *words, "-o", out).status == 2
        assert reason in trace.err
        assert not out.exists()


def test_an_arm_that_is_not_taken_is_an_edge(trace, model, tmp_path):
    text = """g (float[3] x) => (y) {
        [first] a = Neg (x) b = Abs (x) c = Constant <value = bool {1}> ()
        y = If (c) <then_branch = t () => (p) { p = Relu (b) },
                    else_branch = e () => (q) { q = Relu (a) }> }"""
    out = tmp_path / "part.onnx"
    assert trace("extract", model(text), "--from", "first", "-o", out).status == 0
    graph = tracer.load(out).graph
    assert [value.id for value in (*graph.inputs, *graph.outputs)] == ["x", "b", "y"]
