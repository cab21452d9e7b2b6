"""Nothing that is unread, absent or broken is the same."""

import shutil
import struct

import numpy as np
import onnx
import pytest

from tests.compare.graphs import Pair, floats, ints, weights
from tests.dialects.tflite.building import new_model
from tests.formats.executorch.writer import program, tensor
from tests.models import real_shapes, save
from tracer import load
from tracer.compare.models import compare
from tracer.compare.regions.ledger import Ledger
from tracer.engine.record import Options
from tracer.render.diff.document import diff_document


def diffed(before, after):
    return diff_document(compare(load(str(before)), load(str(after)), Options()))


def of_bytes(folder, suffix, *files):
    paths = [folder / f"{side}{suffix}" for side in ("before", "after")]
    for path, data in zip(paths, files):
        path.write_bytes(data)
    return diffed(*paths)


def told(document):
    """The verdict, and the kind and the message of its first reason."""
    first = [*document["differences"], *document["undecided"], {"kind": "", "message": ""}][0]
    return f"{document['verdict']} {first['kind']} {first['message']}".strip()


def delegated(weight=1.0, **changed):
    values = [tensor([4], 0), tensor([4], 64)]
    settings = {"compiled": b"one", "setting": b"a", "key": "w", **changed}
    return program(values, [0], [1], [("DelegateCall", 0, 1)], [floats(weight, 2)], **settings)


@pytest.mark.parametrize("change", [{"compiled": b"two"}, {"setting": b"b"}, {"weight": 3}])
def test_a_delegate_is_its_program_its_settings_and_its_named_data(tmp_path, change):
    assert told(of_bytes(tmp_path, ".pte", delegated(), delegated())) == "same"
    found = told(of_bytes(tmp_path, ".pte", delegated(), delegated(**change)))
    assert found.startswith("undecided not-modelled Backend holds a program")


def test_a_delegate_whose_weights_are_missing(tmp_path):
    cut = delegated()[:-4]
    assert told(of_bytes(tmp_path, ".pte", cut, cut)).startswith("undecided outside")
    key = "ab" * 32
    xnnpack = struct.pack("<4x4sHII", b"XH00", 18, 18, 65) + key.encode() + b"\0"
    whole, lacking = delegated(compiled=xnnpack, key=key), delegated(compiled=xnnpack)
    assert told(of_bytes(tmp_path, ".pte", whole, whole)) == "same"
    assert ".ptd" in told(of_bytes(tmp_path, ".pte", lacking, lacking))
    assert ".ptd" in told(of_bytes(tmp_path, ".pte", whole, lacking))


def test_a_custom_op_is_its_options(tmp_path):
    def custom(options):
        net = new_model()
        net.op("Mine", net.input(4), out=net.tensor([4], hasRank=True), custom=options)
        return net.file()

    assert told(of_bytes(tmp_path, ".tflite", custom(b"ab"), custom(b"ab"))) == "same"
    assert told(of_bytes(tmp_path, ".tflite", custom(b"ab"), custom(b"ac"))).startswith("undecided")


def test_a_custom_op_works_on_codes(tmp_path):
    def custom(scale):
        net = new_model()
        codes = [net.tensor([4], "int8", [one], hasRank=True) for one in (0.1, scale)]
        net.op("QUANTIZE", net.input(4), out=codes[0])
        net.op("DEQUANTIZE", net.op("Mine", codes[0], out=codes[1], custom=b"ab"))
        return net.file()

    assert of_bytes(tmp_path, ".tflite", custom(0.1), custom(0.1))["verdict"] == "same"
    assert of_bytes(tmp_path, ".tflite", custom(0.1), custom(0.2))["verdict"] == "undecided"


def test_an_attribute_whose_bytes_are_left_out(tmp_path):
    text = b"""func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %y = stablehlo.custom_call @mine(%x) {k = dense_resource<__elided__> : tensor<40xf32>}
        : (tensor<4xf32>) -> tensor<4xf32>
      return %y : tensor<4xf32> }"""
    assert told(of_bytes(tmp_path, ".mlir", text, text)).startswith("undecided absent")


def test_a_compiled_subgraph_in_a_file_beside_the_model(tmp_path):
    text = """g (float[4] x) => (float[4] y) {
        y = com.microsoft.EPContext<embed_mode=0, ep_cache_context="code.bin">(x) }"""
    paths = []
    for side in "ab":
        (tmp_path / side).mkdir()
        model = onnx.load(save(tmp_path / side / "m.onnx", text))
        model.opset_import.add(domain="com.microsoft", version=1)
        paths.append(tmp_path / side / "m.onnx")
        onnx.save(model, paths[-1])
    assert "needs code.bin" in told(diffed(*paths))
    for data, verdict in ((b"one", "same"), (b"two", "undecided")):
        (tmp_path / "a/code.bin").write_bytes(b"one")
        (tmp_path / "b/code.bin").write_bytes(data)
        assert diffed(*paths)["verdict"] == verdict


@pytest.mark.parametrize(
    ("body", "old", "new"),
    [
        ("y = acme.Op(x, , x)", ", , x", ", x, "),
        ("y = acme.Op<f = f (float a) => (float b) { b = Relu(a) }>(x)", "Relu", "Tanh"),
        ("c = Cast<to=1, odd=1>(x)  y = Relu(c)", "odd=1", "odd=2"),
        ("c = Neg<odd=1>(w)  y = Mul(x, c)", "odd=1", "odd=2"),
        ("y = Identity<odd=1>(x)", "odd=1", "odd=2"),
        ("y = Neg<odd=1>(w)", "odd=1", "odd=2"),
        ("a = Neg<odd=1>(axes)  y = CumSum(x, a)", "odd=1", "odd=2"),
    ],
)
def test_what_no_step_shows(tmp_path, body, old, new):
    # In an opset that we know, an unknown attribute would be an error.
    head = '<ir_version: 10, opset_import: ["" : 99, "acme" : 1]> g (float[4] x) => (float[4] y)'
    text = f"{head} {{ {body} }}".replace(", ,", ', "",')
    changed = f"{head} {{ {body.replace(old, new)} }}".replace(", )", ")")
    shared = {**weights(w=4), "axes": np.array(0)}
    assert told(diffed(*Pair(tmp_path, text, text, shared).paths)) == "same"
    assert diffed(*Pair(tmp_path, text, changed, shared).paths)["verdict"] == "undecided"


def test_a_constant_that_cannot_be_decoded(tmp_path):
    path = save(tmp_path / "m.onnx", "g (float[4] x) => (float[4] y) { y = acme.Op(x, w) }", w=(4,))
    model = onnx.load(path)
    model.graph.initializer[0].data_type = 99
    onnx.save(model, path)
    assert diffed(path, path)["verdict"] == "undecided"


def without_weights(path, folder):
    folder.mkdir()
    external = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(onnx.load(path), folder / "m.onnx", **external)
    (folder / "w.bin").unlink()
    return folder / "m.onnx"


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("y = Clip(x, low, high)", {"low": floats(0), "high": floats(6)}),
        ("y = PRelu(x, slope)", {"slope": floats(0.1, 0.2, 0.3, 0.4)}),
        ("y = ReduceSum(x, axes)", {"axes": ints(1)}),
        (
            "p = Pad(x, pads)  y = MaxPool<kernel_shape=[2, 2]>(p)",
            {"pads": ints(0, 0, 1, 0).repeat(2)},
        ),
        ("r = Reshape(x, to)  y = Softmax(r)", {"to": ints(8, 4)}),
        ("y = Resize(x, , scales)", {"scales": floats(1, 1, 3, 3)}),
        ("y = Relu(x)", {"unused": floats(1, 2)}),
    ],
)
def test_absent_constants_decide_nothing(tmp_path, body, constants):
    text = f"g (float[1, 2, 4, 4] x) => (y) {{ {body} }}".replace(", ,", ', "",')
    whole = save(tmp_path / "m.onnx", text, **constants)
    bare = without_weights(whole, tmp_path / "bare")
    for pair in ((whole, bare), (bare, whole), (bare, bare)):
        document = diffed(*pair)
        assert document["verdict"] == "undecided", told(document)
        assert "absent" in [one["kind"] for one in document["undecided"]]


@pytest.mark.parametrize(
    ("model", "lost"),
    [
        ("mobilenet.xml", "mobilenet.bin"),
        ("detector.ncnn.param", "detector.ncnn.bin"),
        ("mobilenet_saved_model", "*.data-*"),
        ("unet_tfjs", "*.bin"),
        ("sentiment_tfjs", "*.bin"),
        ("upscaler.mlpackage", "weight.bin"),
    ],
)
def test_a_model_against_itself_without_a_weight_file(samples, tmp_path, model, lost):
    if (samples / model).is_dir():
        shutil.copytree(samples / model, tmp_path / model, ignore=shutil.ignore_patterns(lost))
    else:
        shutil.copy(samples / model, tmp_path)
    for pair in ((samples / model, tmp_path / model), (tmp_path / model, samples / model)):
        assert diffed(*pair)["verdict"] == "undecided"


@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("Relu(h)", "Tanh(h)", "different activation"),
        ("Softmax<axis=0>(h)", "Softmax<axis=1>(h)", "different axis"),
        ("Softmax(h)", "Identity(h)", "different"),
        ("Identity(h)", "Add(h, h)", "undecided absent"),  # the weights may be halved
    ],
)
def test_what_shows_without_weights(tmp_path, old, new, start):
    text = f"g (float[2, 4] x) => (y) {{ h = MatMul(x, w)  y = {old} }}"
    before, after = Pair(tmp_path, text, text.replace(old, new), weights(w=(4, 3))).paths
    assert told(diffed(before, without_weights(after, tmp_path / "bare"))).startswith(start)


DENSE = "g (float[1, 4] x) => (float[1, 3] y) { [first] h = MatMul(x, w)  [last] y = Relu(h) }"


@pytest.mark.parametrize(
    ("text", "w", "words"),
    [
        (DENSE, np.ones((5, 3), "float32"), "first cannot multiply"),
        (DENSE, np.ones((4, 3), "float16"), "float32 and float16"),
        (
            DENSE.replace("y = Relu(h)", "r = Relu(h)  y = Cast<to=10>(r)"),
            None,
            "float16, and the file declares its result y float32",
        ),
        (DENSE.replace("[last]", "[first]"), None, "'first' is given to two nodes"),
    ],
)
def test_a_model_with_an_error(tmp_path, text, w, words):
    ones = np.ones((4, 3), "float32")
    sound = save(tmp_path / "sound.onnx", DENSE, w=ones)
    other = save(tmp_path / "other.onnx", DENSE.replace("Relu", "Tanh"), w=ones)
    broken = save(tmp_path / "broken.onnx", text, w=ones if w is None else w)
    assert real_shapes(sound, x=(1, 4)) and real_shapes(broken, x=(1, 4)) is None
    found = told(diffed(sound, broken))
    assert found.startswith("different shape-error after has an error") and words in found
    for after in (sound, other, broken):
        document = diffed(broken, after)
        messages = [one["message"] for one in document["undecided"]]
        assert document["verdict"] == "undecided"
        assert any(one.startswith("before has an error") and words in one for one in messages)


def test_a_constant_list_as_an_output(tmp_path):
    text = """g (float[4] x) => (float[4] y, seq(float[2]) s) {
        y = Relu(x)  s = SequenceConstruct(w, v) }"""
    shared = weights(w=2, v=2)
    assert told(diffed(*Pair(tmp_path, text, text, shared).paths)) == "same"
    changed = diffed(*Pair(tmp_path, text, text, shared, v=floats(1, 2)).paths)
    assert told(changed).startswith("different list item 1")
    assert changed["differences"][0]["after"] == ["s"]


def test_a_step_that_no_check_reached_is_a_doubt(tmp_path, monkeypatch):
    claim = Ledger.claim
    monkeypatch.setattr(Ledger, "claim", lambda self, before=(), after=(): claim(self, before))
    document = diffed(*Pair(tmp_path, DENSE, DENSE, weights(w=(4, 3))).paths)
    assert told(document).startswith("undecided unchecked")
    assert document["undecided"][0]["after"] == ["first", "last"]
