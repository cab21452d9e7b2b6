"""How to feed a model: scales, labels, caches, storage, and sizes that depend on data."""

import numpy as np
import onnx
import pytest

import tracer
from tests.models import real_shapes
from tracer.analyses import storage


def decoder(model, past="past.{}.{}", present="present.{}.{}", layers=15):
    places = [(layer, part) for layer in range(layers) for part in ("key", "value")]
    olds, news = ([f'"{name.format(*place)}"' for place in places] for name in (past, present))
    inputs = ", ".join(f"float[B,3,P,8] {name}" for name in olds)
    outputs = ", ".join(f"float[?,?,?,?] {name}" for name in news)
    joins = " ".join(f"{new} = Concat<axis=2>({old}, x)" for old, new in zip(olds, news))
    return model(
        f"""g (float[B,3,T,8] x, {inputs}) => (float[?,?,?,?] y, {outputs}) {{
        {joins}  y = Softmax({news[0]}) }}"""
    )


def test_like_inputs_are_one_line_and_one_cache(model, trace):
    path = decoder(model)
    for words in ([path], ["summary", path]):
        lines = [" ".join(line.split()) for line in trace(*words).out.splitlines()]
        assert [line for line in lines if line.startswith("input")] == [
            "input x float32 (B, 3, T, 8)",
            "input past.{0..14}.{key,value} float32 (B, 3, P, 8)",
        ]
    assert "feed present.{0..14}.{key,value} back into past.{0..14}.{key,value}" in lines
    assert trace(path, "--all").out.count("\ninput ") == 31


def test_a_cache_is_found_without_its_names_and_grows_as_stated(model, trace):
    path = decoder(model, "a{}{}", "b{1}{0}", layers=2)
    (cache,) = trace.json("summary", path)["caches"]
    assert cache["tensors"][3] == {"name": "a1value", "output": "bvalue1"}
    feeds = {one["name"]: (1, 3, 5, 8) for one in cache["tensors"]}
    one, two = (real_shapes(path, x=(1, 3, tokens, 8), **feeds)[1:] for tokens in (1, 2))
    assert cache["bytes_per_token"] == 4 * (sum(map(np.prod, two)) - sum(map(np.prod, one)))


@pytest.mark.parametrize(
    "body", ["output_image = Concat<axis=1>(input_image, b)", "output_image = Add(input_image, b)"]
)
def test_an_image_that_goes_through_is_no_cache(model, trace, body):
    text = f"""g (float[N,3,H,W] input_image, float[N,3,H,W] b)
        => (float[?,?,?,?] output_image, float[?,?,?,?] z) {{ {body}  z = Relu(b) }}"""
    assert trace.json("summary", model(text))["caches"] == []


def test_a_cache_that_the_model_keeps(tmp_path, trace):
    import openvino as ov
    from openvino import opset13 as ops
    from openvino.op.util import Variable, VariableInfo

    info = VariableInfo()
    info.variable_id, info.data_type = "keys", ov.Type.f32
    info.data_shape = ov.PartialShape([1, 2, -1, 8])
    variable, x = Variable(info), ops.parameter([1, 2, -1, 8], np.float32)
    past = ops.read_value(ops.constant(np.zeros((1, 2, 0, 8), "float32")), variable)
    keys = ops.concat([past, x], 2)
    net = ov.Model([ops.result(ops.softmax(keys, 2))], [ops.assign(keys, variable)], [x])
    ov.save_model(net, tmp_path / "model.xml")
    (cache,) = trace.json("summary", tmp_path / "model.xml")["caches"]
    assert (cache["kept_by"], cache["bytes_per_token"]) == ("model", 2 * 8 * 4)


def test_scales_labels_and_metadata(model, trace):
    text = """g (uint8[1,3,4,4] x) => (int8[1,3,4,4] y) {
        real = DequantizeLinear(x, half, middle)  y = QuantizeLinear(real, one, zero) }"""
    numbers = {"half": np.float32(0.5), "one": np.float32(1)}
    path = model(text, **numbers, middle=np.uint8(128), zero=np.int8(0))
    proto = onnx.load(path)
    proto.producer_name, proto.producer_version = "maker", "1.2"
    stated = {"Image.BitmapPixelFormat": "Bgr8", "names": "{0: 'cat', 1: 'dog'}"}
    stated["data"] = "/home/someone/sets/pets.yaml\n" + "x" * 5000
    onnx.helper.set_model_props(proto, stated)
    onnx.save(proto, path)
    text = trace("summary", path).out
    assert "scale 0.5, zero point 128: stands for -64 to 63.5" in text
    assert all(part in text for part in ("maker 1.2", "colour order BGR", "labels (2): cat, dog"))
    assert "data: pets.yaml" in text and max(map(len, text.splitlines()[1:])) < 200
    summary = trace.json("summary", path)
    assert (summary["producer"], summary["metadata"]["data"]) == ("maker 1.2", stated["data"])
    assert summary["inputs"][0]["quantization"]["zero_point"] == [128]
    assert summary["outputs"][0]["usage"] == {"labels": ["cat", "dog"]}


def test_bytes_by_type_add_up(samples, trace):
    for name in ("mobilenet.tflite", "mobilenet.xml", "detector.ncnn.param", "unet_tfjs"):
        summary = trace.json("summary", samples / name)
        assert sum(summary["bytes_by_type"].values()) == summary["total"]["parameter_bytes"], name


TABLE = np.random.default_rng(0).normal(size=(96, 40)).astype("float32")
PAIR = "g (float[1] x) => (float[?,?] y, float[?,?] z) { y = Mul(x, a)  z = Mul(x, b) }"


@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_weight_is_stored_twice_only_if_every_byte_agrees(model, trace, is_transposed):
    copy = (TABLE.T if is_transposed else TABLE).copy()
    assert trace.json("summary", model(PAIR, a=TABLE, b=copy))["stored_twice"] == [
        {"first": "a", "copy": "b", "bytes": TABLE.nbytes, "transposed": is_transposed}
    ]
    copy[33, 31] += 1
    assert trace.json("summary", model(PAIR, a=TABLE, b=copy))["stored_twice"] == []


def test_what_is_not_compared_is_not_claimed(model, trace, monkeypatch):
    monkeypatch.setattr(storage, "_MOST_COMPARED", 100)
    path = model(PAIR, a=TABLE, b=TABLE)
    assert trace.json("summary", path)["stored_twice"] == []
    assert "only samples were compared" in trace("summary", path).out


def test_two_names_for_one_place_in_the_file_are_stored_once(model, trace):
    proto = onnx.load(path := model(PAIR, a=TABLE, b=TABLE))
    onnx.save(proto, path, save_as_external_data=True, location="weights")
    assert len(trace.json("summary", path)["stored_twice"]) == 1
    proto = onnx.load(path, load_external_data=False)
    for first, second in zip(*[one.external_data for one in proto.graph.initializer]):
        second.value = first.value
    onnx.save(proto, path)
    assert trace.json("summary", path)["stored_twice"] == []


PICKED = """g (float[10,4] x, bool[10] keep) => (float[?,?] y) {
    rows = Compress<axis=0>(x, keep)  y = MatMul(rows, w) }"""


def test_a_size_that_depends_on_data_is_given_to_the_costs_alone(model, trace):
    path = model(PICKED, w=(4, 3))
    name = trace.json(path)["outputs"][0]["shape"][0]
    summary = trace.json("summary", path, "--dim", f"{name}=7")
    assert (summary["total"]["macs"], summary["given_sizes"]) == (7 * 4 * 3, {name: 7})
    assert summary["outputs"][0]["shape"] == [name, 3]
    for words in (["summary", path], [path, "--cost"]):
        text = trace(*words, "--dim", f"{name}=7").out
        assert f"{name} = 7, as given" in text and f"({name}, 3)" in text
    assert "84 MACs" in text
    result = tracer.trace(path, dims={name: 7})
    assert result.summary() == summary and result.outputs[0].shape == (name, 3)
    assert result.to_json(cost=True) == trace.json(path, "--cost", "--dim", f"{name}=7")


def test_a_value_that_cannot_be_used_is_refused(model, trace):
    path = model(PICKED, w=(4, 3))
    name = trace.json(path)["outputs"][0]["shape"][0]
    for words, said in [
        (["summary", path, "--dim", f"{name}=11"], "at most 10"),
        (["summary", path, "--dim", "other=1"], "no input has a dim named 'other'"),
        ([path, "--dim", f"{name}=7"], "--cost take a value"),
    ]:
        assert trace(*words).status == 2 and said in trace.err


def test_a_kernels_scratch_space_leaves_no_op_uncounted(tmp_path, trace):
    def node(name, op, rest):
        return f'node {{ name: "{name}" op: "{op}" {rest} }}'

    def fed(name, *shape):
        sizes = " ".join(f"dim {{ size: {size} }}" for size in shape)
        dtype = 'attr { key: "dtype" value { type: DT_FLOAT } }'
        shaped = f'attr {{ key: "shape" value {{ shape {{ {sizes} }} }} }}'
        return node(name, "Placeholder", f"{dtype} {shaped}")

    norm = node("y", "FusedBatchNormV3", 'input: "x"' + ' input: "c"' * 4)
    (path := tmp_path / "model.pbtxt").write_text(
        "\n".join([fed("x", 1, 2, 2, 3), fed("c", 3), norm])
    )
    assert trace.json("summary", path)["uncounted"] == []
