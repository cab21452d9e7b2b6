"""What is said of an invalid graph, and who is right to refuse it."""

import random

import onnx
import pytest

from tests.invalid import tflite_changes
from tests.invalid.onnx_changes import loader_verdict
from tests.models import found, save, traced
from tracer.engine.validity.onnx import CHOICES
from tracer.schemas.lookup import newest_version

IMAGE = "y = Abs(x)  a = Constant<value_ints=[0, 1]>()  i = Unsqueeze(x, a)"
VECTOR = "v = Constant<value_floats=[1.0, 1.0]>()"


def net(model, body, opset=18, imports=""):
    header = f'<ir_version: 10, opset_import: ["" : {opset} {imports}]>'
    return model(f"{header} g (float[2,2] x, bool on) => (float[?,?] y) {{ {body} }}")


def arms(first, second):
    return f"""<then_branch = t () => (float[2,2] p) {{ {first} }},
        else_branch = e () => (float[2,2] q) {{ {second} }}>"""


@pytest.mark.parametrize(
    ("body", "opset", "words"),
    [
        ("y = Gelu(x)", 17, "opset 17 has no Gelu; it is in opset 20 and later"),
        ("y = Relv(x)", 17, "the nearest is Relu"),
        ("y = ReduceSum<axes=[0]>(x)", 13, "only in opsets 1 to 12\nwhat to do: give axes as an"),
        ("y = Clip(x, x, x)", 10, "which suits opset 11 and later"),
        ("y, z = Split(x)", 18, "set num_outputs to 2"),
        ("s = Shape(x)  y, z = Split<num_outputs=2>(x, s)", 18, "remove num_outputs"),
        (f'{IMAGE} z = GridSample<mode="bilinear">(i, i)', 20, "which opset 20 calls linear"),
        (f'{IMAGE} z = GridSample<mode="cubic">(i, i)', 16, "which opset 16 calls bicubic"),
        (f"{VECTOR} y = BatchNormalization<training_mode=1>(x, v, v, v, v)", 18, "takes 3 outputs"),
        (f"{VECTOR} y, a, b = BatchNormalization(x, v, v, v, v)", 18, "takes 1 output and has 3"),
        ("y = Cast<to=99>(x)", 18, "99, which is no type"),
        ("s = Shape(x)  y = ConstantOfShape<value=float[2] {1, 2}>(s)", 18, "has 2 elements"),
        ("y = Softmax<axes=1>(x)", 18, "rename it to axis"),
        ("y = Softmax<axis=1.0>(x)", 18, "axis is 1.0, and must be one int"),
        ("y = Relu(x)  y = Neg(x)", 18, "'y' is given to two tensors"),
        (f"y = If(on) {arms('p = Relu(x)', 'q = Gelu(x)')}", 18, "has no Gelu"),
        (f"y = If(on) {arms('p = Relu(r)  r = Neg(x)', 'q = Relu(x)')}", 18, "listed before"),
        (
            f"c = Constant<value = bool {{1}}>()  y = If(c) {arms('p = Abs(x)', 'q = Gelu(x)')}",
            18,
            "at q (Gelu) in its body",
        ),
    ],
)
def test_what_onnxruntime_refuses_is_an_error_with_advice(body, opset, words, model):
    path = net(model, body, opset)
    assert loader_verdict(onnx.load(path), {})[0] == "refused"
    [error] = found(traced(path), severity="error")
    assert words in error["message"] and "what to do: " in error["message"]


@pytest.mark.parametrize(
    ("body", "code"),
    [("y = Relu(a)  a = Neg(x)", "node-order"), ("y = com.microsoft.Gelu(x)", "missing-opset")],
)
def test_what_only_the_checker_refuses_is_a_warning(body, code, model):
    path = net(model, body)
    assert loader_verdict(onnx.load(path), {})[0] != "refused"
    with pytest.raises(onnx.checker.ValidationError):
        onnx.checker.check_model(path)
    assert [(one["code"], one["severity"]) for one in found(traced(path))] == [(code, "warning")]


def test_a_file_that_is_newer_than_the_tables_has_no_error(model):
    later = net(model, "a = Relu<odd=1>(x)  y = Novel(a)", newest_version("onnx") + 1)
    assert not found(traced(later), severity="error")
    fused = net(model, "y = com.microsoft.Gelu<odd=1>(x)", imports=', "com.microsoft" : 1')
    assert [one["code"] for one in found(traced(fused), severity="warning")] == ["newer-version"]


def test_each_word_of_a_choice_is_one_that_the_specification_has():
    schemas = onnx.defs.get_all_schemas_with_history()
    for key, words in CHOICES.items():
        op, _, name = key.rpartition(".")
        own = [one for one in schemas if op in ("", one.name) and name in one.attributes]
        text = " ".join(one.attributes[name].description + (one.doc or "") for one in own)
        assert all(word in text for word in words.split()), key


@pytest.mark.parametrize("body", ["y = Relu<odd=1>(x)", "y = Relu(x, x)", "y, z = Relu(x)"])
def test_a_diff_with_an_invalid_model_is_not_the_same(body, tmp_path, trace):
    text = "g (float[2] x) => (float[2] y) {{ {} }}"
    before = save(tmp_path / "before.onnx", text.format("y = Relu(x)"))
    assert trace("diff", before, save(tmp_path / "after.onnx", text.format(body))).status == 1
    assert "after has an error" in trace.out


def test_a_flipped_bit_that_litert_refuses_is_never_the_same(samples, tmp_path, trace):
    sound, refused = (samples / "mobilenet.tflite").read_bytes(), 0
    for seed in range(30, 60):
        r, data = random.Random(seed), bytearray(sound)
        data[r.randrange(len(data))] ^= 1 << r.randrange(8)
        if "not a valid Flatbuffer" in tflite_changes.loader_verdict(bytes(data))[1]:
            (tmp_path / "after.tflite").write_bytes(data)
            assert trace("diff", samples / "mobilenet.tflite", tmp_path / "after.tflite").status
            refused += 1
    assert refused > 4
