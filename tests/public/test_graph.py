"""The ops and tensors of a result, against the JSON document, the files and onnxruntime."""

import json
import shutil

import numpy as np
import onnx
import pytest

import tracer
from tests.models import real_shapes

SAMPLES = """attention.onnx broken_head.onnx decoder.pt2 detector.ncnn.param mobilenet.tflite
    mobilenet.xml mobilenet_saved_model patches.mlir sentiment_tfjs unet.pb upscaler.mlpackage
    troubles/no_shards""".split()  # noqa: SIM905
CONV = """g (float[N,3,H,W] x) => (float[] y, int64[] size) {
    [conv] c = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)
    [turn] t = Transpose<perm=[1,0,2,3]>(w)
    [clip] r = Clip(c, , top)
    [add] y = Add(c, r)
    [shape] size = Shape(y)
}"""
LOOP = """g (float[N,2] x, int64 n) => (float[] y) {
    [outer] r = Relu(x)
    [loop] y = Loop(n, , x) <body = b (int64 i, bool go, float[] rows) => (bool on, float[] more) {
        on = Identity(go)
        [one] one = Constant<value=float[1,2] {1, 1}>()
        [grow] more = Concat<axis=0>(rows, one, r)
    }>
}"""


@pytest.fixture
def conv(model):
    return model(CONV, w=(4, 3, 3, 3), top=np.float32(6))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_result_agrees_with_its_document_and_with_itself(samples, name):
    result = tracer.trace(samples / name)
    document = json.loads(json.dumps(result.to_json(), allow_nan=False))
    assert document == result.to_json()
    for op, entry in zip(result.ops, document["ops"], strict=True):
        assert (op.name, op.type) == (entry["name"], entry["type"])
        assert op.attributes.keys() == entry["attributes"].keys()
        shapes = [one.shape if one.shape is None else list(one.shape) for one in op.outputs]
        assert shapes == [one["shape"] for one in entry["outputs"]]
    told = [(one.code, one.severity, one.message) for one in result.findings]
    assert told == [(d["code"], d["severity"], d["message"]) for d in document["diagnostics"]]
    ops = set(result.walk())
    for op in ops:
        for tensor in filter(None, op.inputs):
            assert op in tensor.users
            assert ops.issuperset(tensor.users)
            assert tensor.producer is None or tensor in tensor.producer.outputs
            assert tensor.value is None or tensor.value.shape == tensor.shape


def test_edges(conv):
    result = tracer.trace(conv)
    op = result.op("conv")
    assert op.attributes == {"strides": [2, 2], "pads": [1, 1, 1, 1]}
    assert op.inputs == (result.inputs[0], result.tensor("w"))
    assert [one.producer for one in op.inputs] == [None, None]
    assert result.tensor("c").producer is op
    assert [one.name for one in op.outputs[0].users] == ["clip", "add"]
    assert result.op("clip").inputs[1] is None
    assert result.outputs[0].users == (result.op("shape"),)
    with pytest.raises(tracer.InputError, match="the ops are: conv, turn"):
        result.op("cnov")
    with pytest.raises(tracer.InputError, match="no tensor named 'z'"):
        result.tensor("z")


def test_edges_in_a_loop(model):
    result = tracer.trace(model(LOOP))
    loop, grow = result.op("loop"), result.op("grow")
    (body,) = loop.bodies
    assert grow.parent is loop
    assert grow.inputs[0] is body.inputs[2]
    assert grow.inputs[0].name == "rows"
    assert grow.inputs[1].producer is result.op("one") is body.ops[1]
    assert set(result.tensor("r").users) == {grow, loop}
    assert body.outputs[1].users == (loop,)


def test_values(conv):
    result = tracer.trace(conv)
    weight = onnx.numpy_helper.to_array(onnx.load(conv).graph.initializer[0])
    result.tensor("w").value[:] = 0
    result.op("conv").attributes["strides"].clear()
    assert np.array_equal(result.tensor("w").value, weight)
    assert np.array_equal(result.tensor("t").value, weight.transpose(1, 0, 2, 3))
    assert result.op("conv").attributes["strides"] == [2, 2]
    assert result.tensor("c").value is result.tensor("size").value is None
    assert result.tensor("size").contents == result.tensor("y").shape
    assert tracer.trace(conv, inputs={"x": [1, 3, 8, 5]}).outputs[1].value.tolist() == [1, 4, 4, 3]


def test_dims_evaluate_to_what_the_runtime_gives(conv):
    shape = tracer.trace(conv).outputs[0].shape
    assert shape == ("N", 4, "(H + 1)//2", "(W + 1)//2")
    for n, h, w in [(1, 7, 8), (3, 1, 2)]:
        assert list(shape.evaluate(N=n, H=h, W=np.int64(w))) == real_shapes(conv, x=(n, 3, h, w))[0]
    area = shape[2] * shape[3]
    assert (area.symbols, area.evaluate(H=7, W=9)) == (("H", "W"), 20)
    assert (shape[0] + 2) - shape[0] == 2
    assert shape[0] >= 1
    with pytest.raises(TypeError, match="whether N > 1 depends"):
        assert shape[0] > 1
    with pytest.raises(tracer.InputError, match="needs a size for W"):
        area.evaluate(H=7)
    with pytest.raises(tracer.InputError, match="not stated for H=0"):
        area.evaluate(H=0, W=1)
    assert tracer.trace(conv, inputs={"x": [shape[0], 3, 2, 2]}).outputs[0].shape == ("N", 4, 1, 1)


def test_what_a_notebook_shows(conv, samples):
    result = tracer.trace(conv)
    assert repr(result.op("conv").inputs) == (
        "(<Tensor x: float32 (N, 3, H, W)>,\n <Tensor w: float32 (4, 3, 3, 3)>)"
    )
    assert repr(result.ops[0]) == "<Op Conv conv -> float32 (N, 4, (H + 1)//2, (W + 1)//2)>"
    assert len(repr(tracer.trace(samples / "unet.pb").ops).splitlines()) == 41


def test_a_finding_leads_to_its_op(samples):
    result = tracer.trace(samples / "broken_head.onnx")
    (error,) = result.errors
    assert error.op is result.op(result.to_json()["diagnostics"][0]["op"])
    assert error.fix


def test_a_file_that_is_written_again(samples, tmp_path):
    path = shutil.copy(samples / "mobilenet.tflite", tmp_path)
    result, copy = tracer.trace(path), tracer.trace(tracer.load(path))
    op = next(one for one in result.ops if one.type == "CONV_2D")
    weight, document = op.inputs[1].value, result.to_json()
    open(path, "wb").close()
    assert result.to_json() == document
    with pytest.raises(tracer.InputError, match="has changed since"):
        assert op.inputs[1].value is None
    assert np.array_equal(copy.op(op.name).inputs[1].value, weight)


def test_large_attributes_are_counted(trace, tmp_path):
    table = onnx.numpy_helper.from_array(np.zeros((100, 100), "float32"))
    one = onnx.numpy_helper.from_array(np.ones(1, "float32"))
    given = {"keys": range(5000), "text": "a" * 9000, "table": table, "one": one, "top": np.inf}
    node = onnx.helper.make_node("Odd", [], ["y"], domain="acme", **given)
    graph = onnx.helper.make_graph([node], "g", [], [onnx.ValueInfoProto(name="y")])
    onnx.save(onnx.helper.make_model(graph), path := tmp_path / "odd.onnx")
    assert trace.json(path)["ops"][0]["attributes"] == {
        "keys": {"omitted": 5000, "of": "items"},
        "text": {"omitted": 9000, "of": "characters"},
        "table": {"dtype": "float32", "shape": [100, 100]},
        "one": {"dtype": "float32", "shape": [1], "values": [1.0]},
        "top": "inf",
    }
    assert trace.json(path, "--all")["ops"][0]["attributes"]["keys"] == list(range(5000))
    assert tracer.trace(path).ops[0].attributes["table"].shape == (100, 100)
