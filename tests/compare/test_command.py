"""`trace diff` as a user meets it: the map of inputs and outputs, doubts, views and statuses."""

import json
import shutil
from pathlib import Path

import onnx
import pytest

import tracer
from tests.compare.graphs import Pair, floats, weights

W = weights(w=(4, 4), v=(4, 4))
TWO = """g (float[N,4] a, float[N,4] b) => (float[N,4] p, float[N,4] q) {
    [left] l = MatMul(a, w) [right] r = MatMul(b, v) [minus] p = Sub(l, r) [act] q = Relu(r) }"""
RENAMED = """g (float[1,4] i0, float[1,4] i1) => (float[1,4] o0, float[1,4] o1) {
    l = MatMul(i1, w) r = MatMul(i0, v) o1 = Sub(l, r) o0 = Relu(r) }"""
CUSTOM = """g (float[2,4] x) => (float[2,4] y) {
    [fc] a = MatMul(x, w) [odd] y = acme.Warp<amount=1>(a) }"""


def names(ports):
    return [(port["before"]["name"], port["after"]["name"]) for port in ports]


def test_inputs_and_outputs_are_paired_with_their_names_lost(tmp_path):
    document = tracer.diff(*Pair(tmp_path, TWO, RENAMED, W).paths).to_json()
    assert document["verdict"] == "same"
    assert names(document["inputs"]) == [("a", "i1"), ("b", "i0")]
    assert names(document["outputs"]) == [("p", "o1"), ("q", "o0")]
    assert [port["frozen_axes"] for port in document["inputs"]] == [[0], [0]]


def test_the_users_map_wins(tmp_path, trace):
    paths = Pair(tmp_path, TWO, RENAMED, W).paths
    assert trace("diff", *paths, "--map", "a=i1").status == 0
    assert trace("diff", *paths, "--map", "a=i0").status == 1
    assert tracer.diff(*paths, map={"p": "o0"}).verdict == "different"


@pytest.mark.parametrize(("text", "words"), [("a", "NAME"), ("z=i0", "'z'"), ("a=o0", "output")])
def test_a_bad_map_is_refused(tmp_path, trace, text, words):
    result = trace("diff", *Pair(tmp_path, TWO, RENAMED, W).paths, "--map", text)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


def test_outputs_that_were_exchanged_under_their_names_differ(tmp_path):
    after = TWO.replace("p = Sub", "q = Sub").replace("q = Relu", "p = Relu")
    assert Pair(tmp_path, TWO, after, W).diff().verdict == "different"


def test_an_output_that_is_missing(tmp_path):
    document = Pair(tmp_path, TWO, TWO.replace("float[N,4] p, ", ""), W).diff().to_json()
    assert [one["kind"] for one in document["differences"]] == ["output-removed"]


def test_inputs_of_other_sizes(tmp_path):
    text = "g (float[1,3,8,8] x) => (float[1,3,8,8] y) { y = Relu(x) }"
    document = Pair(tmp_path, text, text.replace("8", "9")).diff().to_json()
    assert [one["kind"] for one in document["differences"]] == ["input-shape"]


def test_an_unknown_op_is_the_same_only_as_itself(tmp_path, trace):
    assert Pair(tmp_path, CUSTOM, CUSTOM, W).diff().verdict == "same"
    result = trace("diff", *Pair(tmp_path, CUSTOM, CUSTOM.replace("=1", "=2"), W).paths, "--json")
    (doubt,) = json.loads(result.out)["undecided"]
    assert (result.status, doubt["kind"], doubt["after"]) == (3, "not-modelled", ["odd"])


def test_a_fault_ahead_of_an_unknown_op_is_still_found(tmp_path):
    assert Pair(tmp_path, CUSTOM, CUSTOM, W, w=W["w"].T).diff().verdict == "different"


def test_an_attribute_that_no_rule_reads(tmp_path):
    later = '<ir_version: 10, opset_import: ["" : 99]>' + TWO  # where Relu may have a slope
    document = Pair(tmp_path, later, later.replace("Relu(", "Relu<slope=2.0>("), W).diff().to_json()
    assert [one["kind"] for one in document["undecided"]] == ["attribute"]


@pytest.mark.parametrize(("act", "verdict"), [("Relu", "undecided"), ("Tanh", "different")])
def test_without_weights_the_structure_is_compared(tmp_path, act, verdict):
    pair = Pair(tmp_path, TWO, TWO.replace("Relu", act), W)
    for path in pair.paths:
        options = {"save_as_external_data": True, "location": "gone", "size_threshold": 0}
        onnx.save(onnx.load(path), path, **options)
        (Path(path).parent / "gone").unlink()
    assert pair.diff().verdict == verdict
    assert "weights are missing" in repr(pair.diff())


@pytest.mark.parametrize(
    ("after", "rewrite"),
    [("mobilenet.tflite", "activations fused"), ("mobilenet.xml", "stored as float16")],
)
def test_one_network_in_three_formats(samples, trace, after, rewrite):
    result = trace("diff", samples / "mobilenet_saved_model", samples / after, "--rewrites")
    assert result.status == 0
    assert f"{rewrite}\n  " in result.out


def test_the_manuals_faulty_conversion(samples, trace, tmp_path):
    shutil.copy(samples / "mobilenet.bin", tmp_path / "shifted.bin")
    text = (samples / "mobilenet.xml").read_text("utf-8").replace("same_upper", "same_lower")
    (tmp_path / "shifted.xml").write_text(text, "utf-8")
    result = trace("diff", samples / "mobilenet.tflite", tmp_path / "shifted.xml")
    manual = (samples.parent / "docs" / "diff.md").read_text("utf-8")
    told = [line for line in result.out.split("\n\n")[1].splitlines() if "element" not in line]
    assert (result.status, len(told)) == (1, 3)
    assert [line for line in told if line not in manual] == []


@pytest.mark.parametrize(("signature", "status"), [("serving_default", 0), ("misspelt", 2)])
def test_a_signature_is_for_the_model_that_has_them(samples, trace, signature, status):
    paths = samples / "mobilenet.xml", samples / "mobilenet.tflite"
    assert trace("diff", *paths, "--signature", signature).status == status


def test_elements_that_ncnn_drops_without_a_word(tmp_path):
    text = "7767517\n2 2\nInput in 0 1 x 0=6 1=4\nReshape view 1 1 x y 0=3 1={}\n"
    for rows in (8, 7):
        (tmp_path / f"{rows}.param").write_text(text.format(rows))
    found = tracer.diff(tmp_path / "8.param", tmp_path / "7.param").to_json()["differences"]
    assert ("shape-error", ["view"]) in [(one["kind"], one["after"]) for one in found]


def test_side_by_side_marks_the_difference(tmp_path, trace):
    paths = Pair(tmp_path, TWO, TWO.replace("Relu", "Tanh"), W).paths
    rows = [line.split() for line in trace("diff", *paths, "--side-by-side").out.splitlines()]
    assert ["Sub", "minus", "(2,", "4)", "=", "Sub", "minus", "(2,", "4)"] in rows
    assert ["Relu", "act", "(2,", "4)", "!", "Tanh", "act", "(2,", "4)"] in rows


def test_a_fault_is_placed_even_with_the_inputs_names_lost(tmp_path):
    document = Pair(tmp_path, TWO, RENAMED.replace("Relu", "Tanh"), W).diff().to_json()
    assert names(document["inputs"]) == [("a", "i1"), ("b", "i0")]
    assert [one["kind"] for one in document["differences"]] == ["activation"]


@pytest.mark.parametrize(("step", "verdict"), [(0.09, "same"), (0.01, "undecided")])
def test_a_quantised_range_that_shrank(tmp_path, step, verdict):
    text = """g (float[2,4] x) => (float[2,4] y) {
        a = MatMul(x, w) q = QuantizeLinear(a, step) y = DequantizeLinear(q, step) }"""
    pair = Pair(tmp_path, text, text, W | {"step": floats(0.1)}, step=floats(step))
    assert pair.diff().verdict == verdict


def test_tensors_too_large_to_probe(tmp_path):
    text = "g (float[99999,99999] x) => (float[99999,99999] y) { a = Relu(x) y = Neg(a) }"
    assert Pair(tmp_path, text, text).diff().verdict == "same"
    assert Pair(tmp_path, text, text.replace("Relu", "Abs")).diff().verdict == "undecided"


@pytest.mark.parametrize("change", ["Transpose", "Neg"])
def test_an_unknown_op_may_make_the_same_of_other_operands(tmp_path, change):
    text = "g (float[4,4] x) => (float y) { a = Identity(x) y = Det(a) }"
    pair = Pair(tmp_path, text, text.replace("Identity", change))
    assert pair.agrees((4, 4))
    assert pair.diff().verdict == "same"
    text = text.replace("Det", "acme.Det")
    found = Pair(tmp_path, text, text.replace("Identity", change)).diff()
    assert found.verdict == "undecided"
    assert "the operands of Det differ" in repr(found)


def test_a_setting_that_another_opset_spells_differently(tmp_path):
    text = """g (float[1,2,4,4] x, float[1,3,3,2] at) => (float[1,2,3,3] y) {
        y = GridSample<mode="MODE">(x, at) }"""
    pair = Pair(tmp_path, text.replace("MODE", "bilinear"), text.replace("MODE", "linear"))
    for path, opset in zip(pair.paths, (16, 20)):
        model = onnx.load(path)
        model.opset_import[0].version = opset
        onnx.save(model, path)
    assert pair.agrees((1, 2, 4, 4), (1, 3, 3, 2))
    assert pair.diff().verdict != "different"


def test_a_fault_ahead_of_an_unknown_op_shows_at_another_reader(tmp_path):
    text = """g (float[4,4] x) => (float y, float[4,4] z) {
        [act] a = Relu(x) y = acme.Det(a) z = Exp(a) }"""
    (found,) = Pair(tmp_path, text, text.replace("Relu", "Tanh")).diff().to_json()["differences"]
    assert "act" in found["after"]
