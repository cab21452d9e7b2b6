"""After runs at fewer sizes than before: a difference, or a condition."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, ints, outputs, weights
from tests.compare.test_sizes import DECODER, NUMBERS, READINGS, SQUARE

PLAIN = "g (float[N, T, 4] x) => (float y) { y = Relu(x) }"
RESHAPED = "g (float[N, T, 4] x) => (float y) { [view] r = Reshape(x, target) y = Relu(r) }"
TABLE = """g (float[N, T, 4] x) => (float y) {
    length = Shape<start = 1, end = 2>(x) p = Slice(table, zero, length) [add] y = Add(x, p)
}"""
ROWS = weights(table=(512, 4))["table"]


def runs(path, *shape):
    try:
        return outputs(path, [np.ones(shape, "float32")])[0].shape == shape
    except Exception:
        return False


@pytest.mark.parametrize(
    ("target", "shape", "words"),
    [((0, 9, 4), (2, 9, 4), "T == 9"), ((1, 0, 4), (1, 9, 4), "N == 1")],
)
def test_a_free_dim_that_a_reshape_pins(tmp_path, target, shape, words):
    pair = Pair(tmp_path, PLAIN, RESHAPED, target=ints(*target))
    assert runs(pair.paths[1], *shape) and not runs(pair.paths[1], 3, 5, 4)
    (fault,) = pair.diff().to_json()["differences"]
    assert (fault["kind"], "view" in fault["after"]) == ("pinned-dim", True)
    assert fault["message"].endswith(words)


def test_a_dim_that_a_constant_pins_by_broadcasting(tmp_path):
    after = "g (float[N, T, 4] x) => (float y) { [add] a = Add(x, zeros) y = Relu(a) }"
    pair = Pair(tmp_path, PLAIN, after, zeros=np.zeros((9, 4), "float32"))
    (fault,) = pair.diff().to_json()["differences"]
    assert fault["kind"] == "pinned-dim" and fault["message"].endswith("T == 9")


@pytest.mark.parametrize(("declared", "verdict"), [("N, T", "different"), ("N, N", "same")])
def test_a_dim_that_a_reshape_ties_to_another(tmp_path, declared, verdict):
    after = f"""g (float[{declared}, 4] x) => (float y) {{
        shape = Shape(x) target = Gather(shape, axes) [view] r = Reshape(x, target) y = Relu(r)
    }}"""
    pair = Pair(tmp_path, PLAIN, after, axes=ints(0, 0, 2))
    assert runs(pair.paths[1], 3, 3, 4) and not runs(pair.paths[1], 3, 5, 4)
    found = pair.diff()
    assert found.verdict == verdict and "T == N" in str(found)


def test_a_dim_that_both_pin(tmp_path):
    found = Pair(tmp_path, RESHAPED, RESHAPED, {"target": ints(0, 9, 4)}).diff().to_json()
    assert (found["verdict"], found["conditions"]) == ("same", [])


def test_a_size_that_after_declares(tmp_path):
    after = RESHAPED.replace("N, T", "N, 9")
    found = Pair(tmp_path, PLAIN, after, target=ints(0, 9, 4)).diff()
    assert str(found).endswith("same, if T == 9")


@pytest.mark.parametrize(
    ("rows", "verdict"), [(32, "different"), (511, "different"), (600, "same")]
)
def test_a_shorter_table(tmp_path, rows, verdict):
    table = np.resize(ROWS, (rows, 4))
    pair = Pair(tmp_path, TABLE, TABLE, {"table": ROWS, **NUMBERS}, table=table)
    assert runs(pair.paths[0], 1, 512, 4) and runs(pair.paths[1], 1, 512, 4) == (verdict == "same")
    found = pair.diff().to_json()
    assert (found["verdict"], found["conditions"]) == (verdict, [])
    for fault in found["differences"]:
        assert fault["message"] == f"before runs up to T == 512; in after, add stops at {rows}"


def test_a_limit_where_before_has_none(tmp_path):
    before = PLAIN.replace("Relu", "Identity")
    pair = Pair(tmp_path, before, TABLE, NUMBERS, table=0 * ROWS)
    assert str(pair.diff()).endswith("same, if T <= 512")


def test_a_divisor_that_only_after_needs(tmp_path):
    after = """g (float[N, T, 4] x) => (float y) {
        shape = Shape(x) r = Reshape(x, target) a = Relu(r) y = Reshape(a, shape)
    }"""
    pair = Pair(tmp_path, PLAIN, after, target=ints(0, -1, 32))
    assert runs(pair.paths[1], 1, 16, 4) and not runs(pair.paths[1], 1, 12, 4)
    assert str(pair.diff()).endswith("same, if T % 8 == 0")


@pytest.mark.parametrize(("after", "told"), [("sliced", []), ("whole", ["total == past + seq"])])
def test_a_link_is_a_condition_only_where_the_verdict_rests_on_it(tmp_path, after, told):
    texts = [DECODER.format(reading=READINGS[one], end=SQUARE) for one in ("sliced", after)]
    assert Pair(tmp_path, *texts, NUMBERS).diff().to_json()["conditions"] == told


def test_a_range_that_after_declares(tmp_path):
    ports = "<dim>-1</dim><dim>-1</dim><dim>4</dim>"
    (tmp_path / "ranged.bin").write_bytes(b"")
    (tmp_path / "ranged.xml").write_text(f"""<net name="g" version="11"><layers>
        <layer id="0" name="x" type="Parameter" version="opset1">
            <data shape="?,30..40,4" element_type="f32"/>
            <output><port id="0" precision="FP32">{ports}</port></output></layer>
        <layer id="1" name="relu" type="ReLU" version="opset1">
            <input><port id="0">{ports}</port></input>
            <output><port id="1" precision="FP32">{ports}</port></output></layer>
        <layer id="2" name="y" type="Result" version="opset1">
            <input><port id="0">{ports}</port></input></layer>
        </layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
        <edge from-layer="1" from-port="1" to-layer="2" to-port="0"/></edges></net>""")
    pair = Pair(tmp_path, PLAIN, PLAIN)
    pair.paths[1] = str(tmp_path / "ranged.xml")
    assert str(pair.diff()).endswith("same, if 30 <= T <= 40")
