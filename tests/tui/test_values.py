"""Paging through a weight's numbers, and saving them."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import tracer
from tests.tui.driving import NARROW, browsing, piloted
from tracer.analyses.browsing.values import DecodedWeight, file_name, tensors_of
from tracer.analyses.browsing.weights import Weight
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.ir.constant import Constant, Quantization
from tracer.ir.errors import InputError
from tracer.render.browser.table import ColumnTable

CODES = (np.arange(40 * 30) % 251 - 125).astype("int8").reshape(40, 30)
SCALES = np.linspace(0.5, 15, 30, dtype="float32")
QUANTISED = """g (float[1, 40] x) => (float[1, 30] y) {
    [decode] r = DequantizeLinear<axis = 1>(w, s)
    [dense] y = MatMul(x, r)
}"""
SPELT_OUT = """g (float[1, 40] x) => (float[1, 30] y) {
    c = Cast<to = 1>(w)
    r = Mul(s, c)
    y = MatMul(x, r)
}"""


def largest(path):
    return tensors_of(run(tracer.load(path), Options()).visits())[0]


def text_of(line):
    return " ".join("".join(span.text for span in line).split())


@piloted
async def test_paging_dequantising_and_saving(model, tmp_path, monkeypatch):
    path = model(QUANTISED, w=CODES, s=SCALES)
    proto = onnx.load(path)
    proto.graph.initializer[0].name = proto.graph.node[0].input[0] = "../up/w"
    onnx.save(proto, path)
    monkeypatch.chdir(tmp_path)
    async with browsing(path, NARROW) as user:
        await user.press("/", *"dense", "enter", "v")
        assert "(40, 30) dequantised from (40, 30) int8" in user.screen
        assert "axis 1" in user.screen and "-62.5" in user.screen
        await user.press("d", "l", "G")
        assert "as stored" in user.screen and " 0,:" not in user.screen
        await user.press("/", *"39,2", "enter")
        assert (user.app.screen.rows.cursor, "39,:" in user.screen) == (2, True)
        await user.press("d", "S", "enter")
        saved = tmp_path / "up_w.dequantised.npy"
        assert np.array_equal(np.load(saved), CODES * SCALES)

        await user.press("d", "S", *saved.name, "enter")
        assert "enter again replaces it" in user.screen and np.load(saved).dtype == "float32"
        await user.press("enter")
        assert np.array_equal(np.load(saved), CODES)
        await user.press("S", *Path(path).name, "enter", "enter")
        assert "never changed" in user.screen and onnx.load(path)
        await user.press("escape", "tab")
        assert "(30,) float32" in user.screen
        await user.press("r", "G")
        assert "has changed" in user.screen
        await user.press("escape")
        assert user.app.screen is user.view


def test_codes_are_dequantised_however_the_model_spells_it(model, samples):
    assert np.array_equal(largest(model(SPELT_OUT, w=CODES, s=SCALES)).read(True), CODES * SCALES)
    assert not largest(samples / "attention.onnx").is_coded


def test_a_weight_that_its_reader_has_decoded_is_not_scaled_again(tmp_path):
    nodes = [
        {"name": "x", "op": "Placeholder", "attr": {"dtype": {"type": "DT_FLOAT"}}},
        {"name": "w", "op": "Const"},
        {"name": "y", "op": "Mul", "input": ["x", "w"]},
    ]
    coding = {"dtype": "uint8", "scale": 0.5, "min": -1}
    weights = [{"name": "w", "shape": [3], "dtype": "float32", "quantization": coding}]
    manifest = [{"paths": ["w.bin"], "weights": weights}]
    document = {"format": "graph-model", "modelTopology": {"node": nodes}}
    (tmp_path / "model.json").write_text(json.dumps(document | {"weightsManifest": manifest}))
    (tmp_path / "w.bin").write_bytes(bytes([0, 2, 6]))
    tensor = largest(tmp_path / "model.json")
    assert tensor.read(tensor.is_coded).tolist() == [-1, 0, 2]


def test_a_tensor_that_carries_its_scales_is_dequantised_per_channel():
    codes, coding = np.array([[2, 4], [2, 4]], "int8"), Quantization([0.5, 3], [0, 0], 0)
    tensor = DecodedWeight(Weight("w", Constant("int8", (2, 2), codes.tobytes()), coding))
    assert tensor.read(True).tolist() == [[1, 2], [6, 12]]


def test_a_table_has_a_row_for_each_channel():
    array = np.arange(24, dtype="int8").reshape(2, 3, 4)
    table = ColumnTable(array, 1, Quantization([0.5, 2, 4], [0, 0, 0], 1))
    assert text_of(table.heads(80)).startswith("axis 1 scale min max │ 0,:,0 0,:,1")
    assert text_of(table.row(1, 200)) == "1 2 4 19 11.5 6.103 │ 4 5 6 7 16 17 18 19"
    assert (table.find("1,2,-1"), text_of(table.row(2, 80))[-4:]) == (2, "│ 23")
    with pytest.raises(InputError, match="up to 1,2,3"):
        table.find("2,0,0")


@pytest.mark.parametrize(
    "array",
    [np.array(1.5), np.zeros((2, 0)), np.array([b"\x1b"], object), np.full((1, 2), np.nan, "f2")],
)
def test_odd_arrays_have_tables_too(array):
    table = ColumnTable(array, 0)
    assert text_of(table.row(0, 160)).isprintable() and table.heads(160)


@pytest.mark.parametrize("name", ["/etc/passwd", "..", "~/x", "C:\\a", "-rf", "", "a" * 999, "\0"])
def test_a_name_from_the_model_is_no_path(name):
    assert file_name(name, False).removesuffix(".npy").replace("_", "").isalnum()
    assert len(file_name(name, True)) < 100
