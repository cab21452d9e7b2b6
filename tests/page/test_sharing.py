"""What a page holds, and what it must not."""

import re
import shutil

import numpy as np
import onnx
import pytest

from tests.models import save
from tracer.render.page.paths import PathRemover

LAYER = """g (float[N, 3] x) => (float[N, 3] y) {
    [dense] p = MatMul(x, w)
    [shift] q = Add(p, b)
    [scale] r = Mul(q, s)
    [last] y = Tanh(r)
}"""
WEIGHTS = {
    "w": np.float32([[0.7771, 1, 2], [3, 4, 6], [9, 7, 8]]),
    "b": np.float32([0.7772, 0.7773, 0.7774]),
    "s": np.float32(0.7775),
}


@pytest.fixture
def page(trace, tmp_path):
    def written(*words):
        assert trace("draw", *words, "-o", tmp_path / "out.html", "--force").status == 0, trace.err
        return (tmp_path / "out.html").read_text(encoding="utf-8")

    return written


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ('File "/home/al ice/p/m.py", line 3', 'File "m.py", line 3'),
        ("C:\\Users\\John Smith\\a b\\m.py:12", "m.py:12"),
        ("C:\\\\Users\\\\john\\\\m.py", "m.py"),
        ("\\\\server\\share\\run", "..."),
        ('loc("/any/bob smith/m.py":3)', 'loc("m.py":3)'),
        ("file:///any/bob/m.onnx", "m.onnx"),
        ("at /odd/place/sub/run it is", "at ... it is"),
        ("weights=runs/bob/best.pt", "weights=best.pt"),
        ("~bob/run", "..."),
        ("/home/alice", "..."),
        *[(one, one) for one in ("/encoder/layer.0/Add", "/model/data/x", "(H + 1)//2", "a/b:0")],
    ],
)
def test_paths_go_and_names_stay(text, left):
    assert PathRemover(["/odd/place/model.onnx"]).text(text) == left


def test_no_path_is_left_wherever_an_exporter_puts_it(page, model, tmp_path):
    proto = onnx.load(path := model(LAYER, **WEIGHTS))
    dense, shift, scale, last = proto.graph.node
    dense.name = "/home/alice/secret/" + "long/" * 20 + "dense"
    shift.name, scale.name = "C:\\Users\\alice\\secret\\shift", f"{tmp_path}/secret/scale"
    proto.graph.input[0].name = dense.input[0] = "/Users/alice/secret/x"
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "/home/alice"
    trace = 'File "/srv/alice/secret/net.py", line 31, in forward\n    return x'
    last.metadata_props.add(key="pkg.torch.onnx.stack_trace", value=trace)
    proto.producer_name = "/opt/alice/secret/export.py"
    proto.metadata_props.add(key="source", value="D:/alice/secret/best.pt")
    onnx.save(proto, path, save_as_external_data=True, location="w.bin", size_threshold=0)
    (tmp_path / "w.bin").unlink()
    for text in (page(path), page(path, path)):
        assert "alice" not in text and "secret" not in text and tmp_path.name not in text
        assert all(word in text for word in ("model.onnx", "net.py:31", "dense", "best.pt"))


@pytest.mark.parametrize(
    "change",
    [
        {"w": np.float32([[5, 1, 2], [3, 4, 6], [9, 7, 8]])},
        {"b": np.zeros(3, "f")},
        {"s": np.float32(1)},
    ],
)
def test_no_weight_is_quoted_in_a_difference(page, trace, model, tmp_path, change):
    paths = model(LAYER, **WEIGHTS), save(tmp_path / "after.onnx", LAYER, **WEIGHTS | change)
    assert re.search(r"0\.777\d|1\.286", trace("diff", *paths).out)
    text = page(*paths)
    assert text.count(">Show ") == 2
    assert 'class="card different"' in text and not re.search(r"0\.777\d|1\.286", text)


def test_no_weight_is_quoted_in_an_error(page, trace, model):
    text = "g (float[2, 3] x) => (float[2, 3] y) { y = Concat<axis = 0>(x, s) }"
    path = model(text, s=WEIGHTS["s"])
    assert "0.7775" in trace(path).out
    assert 'class="card error"' in page(path) and "0.7775" not in page(path)


def test_no_label_or_vocabulary_is_there(page, model, tmp_path):
    text = """<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 2]>
    g (string[N] x) => (int64[N] y) {
        y = ai.onnx.ml.LabelEncoder<keys_strings = ["aardvark"], values_int64s = [77717]>(x)
    }"""
    proto = onnx.load(path := model(text))
    facts = {"names": "aardvark", "extra": "{0: 'aardvark'}", "0": "aardvark", "task": "detect"}
    onnx.helper.set_model_props(proto, facts)
    onnx.save(proto, path)
    text = page(path)
    assert "aardvark" not in text and "77717" not in text and "task: detect" in text
    proto.graph.node[0].attribute[0].strings[0] = b"baboon"
    onnx.save(proto, after := tmp_path / "after.onnx")
    text = page(path, after)
    assert 'class="badge same"' not in text and "aardvark" not in text and "baboon" not in text


def test_labels_are_counted_and_not_quoted(page, trace, model, tmp_path):
    proto = onnx.load(model(LAYER, **WEIGHTS))
    paths = tmp_path / "before.onnx", tmp_path / "after.onnx"
    for path, last in zip(paths, ("camel", "dingo")):
        onnx.helper.set_model_props(proto, {"names": f"{{0: 'ant', 1: 'baboon', 2: '{last}'}}"})
        onnx.save(proto, path)
    assert "dingo" in trace("diff", *paths).out and "baboon" in trace("summary", paths[0]).out
    text = page(*paths)
    assert "the labels differ" in text and "3 labels (left out)" in text
    assert not re.search("baboon|camel|dingo", text)


def test_nothing_is_fetched(page, samples):
    text = page(samples / "broken_head.onnx")
    assert "default-src 'none'" in text and "likely cause" in text
    assert not re.search(r'https?:|\bsrc=|href="[^#]|url\(|@import', text)


def test_without_graphviz_it_has_all_but_the_drawings(page, trace, samples, monkeypatch):
    monkeypatch.setenv("PATH", "")
    text = page(samples / "attention.onnx")
    assert "<svg" not in text and "Softmax" in text and "How to feed it" in text
    assert "apt install graphviz" in text and "apt install graphviz" in trace.err


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_each_link_leads_somewhere(page, samples):
    text = page(samples / "mobilenet.tflite", samples / "mobilenet.xml")
    ids = re.findall(r' id="([^"]+)"', text)
    assert len({*ids}) == len(ids) and {*re.findall(r'href="#([^"$]+)"', text)} <= {*ids}
    assert text.count("<svg") == text.count("<figure") > 2
