"""`trace diff --run` finds what only numbers show."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat, quantize_static

from tests.models import save
from tests.running.here import noise
from tracer.compare.measured import Measurement
from tracer.compare.record import Arrangement
from tracer.facts.fact import Fact
from tracer.running import distance
from tracer.running.accuracy.sides import TwinTensors
from tracer.running.distance import ErrorSums
from tracer.steps.record import Ref

pytestmark = pytest.mark.usefixtures("in_process")

WEIGHTS = {name: noise(16, 16, seed=seed) / 4 for seed, name in enumerate(("w1", "w2", "w3"))}
FLOAT = """g (float[8,16] x) => (float[8,16] y) {
    [one] a = MatMul (x, w1)
    [two] b = MatMul (a, w2)
    [three] y = MatMul (b, w3) }"""
HALF = """g (float[8,16] x) => (float[8,16] y) {
    h = Cast <to = 10> (x)
    [one] a = MatMul (h, w1)
    [two] b = MatMul (a, w2)
    [three] c = MatMul (b, w3)
    y = Cast <to = 1> (c) }"""
INT8 = """g (float[8,16] x) => (float[8,16] y) {
    xq = QuantizeLinear (x, usual, zero)
    [one] a = QLinearMatMul (xq, usual, zero, w1, fine, zero, usual, zero)
    [two] b = QLinearMatMul (a, usual, zero, w2, fine, zero, second, zero)
    [three] c = QLinearMatMul (b, second, zero, w3, fine, zero, usual, zero)
    y = DequantizeLinear (c, usual, zero) }"""


@pytest.fixture
def measure(trace, tmp_path):
    def run(before, after, *flags):
        sides = zip(("before.onnx", "after.onnx"), (before, after))
        paths = [save(tmp_path / name, text, **weights) for name, (text, weights) in sides]
        run.static = trace.json("diff", *paths)["verdict"]
        run.text = trace("diff", *paths, "--run", *flags).out
        return trace.json("diff", *paths, "--run", *flags)

    return run


def halved(weights):
    return {name: weight.astype("float16") for name, weight in weights.items()}


def quantised(second):
    weights = {name: np.rint(w * 127).clip(-127, 127).astype("int8") for name, w in WEIGHTS.items()}
    scales = {"usual": 4 / 127, "fine": 1 / 127, "second": second}
    return weights | {name: np.float32(n) for name, n in scales.items()} | {"zero": np.int8(0)}


def test_float16_agrees_within_its_own_tolerance(measure, trace):
    document = measure((FLOAT, WEIGHTS), (HALF, halved(WEIGHTS)))
    assert (trace.status, document["verdict"], document["measured"]["first"]) == (0, "same", None)
    assert all(50 < one["sqnr"] < 80 for one in document["measured"]["tensors"])
    assert all(word in measure.text for word in ("max error", "cosine", "SQNR", "▄"))
    strict = measure((FLOAT, WEIGHTS), (HALF, halved(WEIGHTS)), "--tolerance", "1e-6")
    assert (trace.status, strict["verdict"]) == (1, "different")


def test_weights_that_were_stored_as_float16_set_the_tolerance(measure):
    widened = {name: weight.astype("float32") for name, weight in halved(WEIGHTS).items()}
    (output,) = measure((FLOAT, WEIGHTS), (FLOAT, widened))["measured"]["outputs"]
    assert (output["agrees"], output["tolerance"]) == (True, 0.01)


def test_a_float16_overflow_is_put_at_its_op(measure, trace):
    weights = {name: WEIGHTS[name] * gain for name, gain in zip(WEIGHTS, (300, 300, 0.01))}
    document = measure((FLOAT, weights), (HALF, halved(weights)))
    measured = document["measured"]
    assert (measure.static, document["verdict"], trace.status) == ("different", "different", 1)
    assert measured["first"]["after"] == ["two"]
    assert [(n["side"], n["op"], n["kind"]) for n in measured["non_finite"]] == [
        ("after", "two", "Inf")
    ]
    assert "float16 ends at 65,504" in measure.text
    json.dumps(document, allow_nan=False)


@pytest.mark.parametrize(("scale", "static"), [(0.2 / 127, "same"), (300 / 127, "undecided")])
def test_a_badly_calibrated_int8_layer_is_put_at_its_op(measure, tmp_path, scale, static):
    np.savez(data := tmp_path / "data.npz", x=noise(8, 16, seed=9))
    assert (
        measure((FLOAT, WEIGHTS), (INT8, quantised(4 / 127)), "--data", data)["verdict"] == "same"
    )
    document = measure((FLOAT, WEIGHTS), (INT8, quantised(scale)), "--data", data)
    assert (measure.static, document["verdict"]) == (static, "different")
    assert document["measured"]["first"]["after"] == ["two"]
    assert document["measured"]["layers"][0]["after"] == ["two"]


@pytest.mark.parametrize(("scale", "verdict"), [(4 / 127, "same"), (0.2 / 127, "undecided")])
def test_noise_neither_condemns_a_quantised_model_nor_vouches_for_it(measure, scale, verdict):
    document = measure((FLOAT, WEIGHTS), (INT8, quantised(scale)))
    assert (measure.static, document["verdict"]) == ("same", verdict)
    assert (document["measured"]["verdict"], document["measured"]["keep"]) == ("undecided", None)
    assert "made-up input says nothing" in measure.text


@pytest.mark.parametrize("spread", [0.01, 1, 20])
def test_what_onnxruntime_quantises_agrees_at_any_scale(trace, model, tmp_path, spread):
    """Its quantiser leaves each ReLU to a range, so the floats before those have no twins."""
    text = "g (float[64,16] x) => (float[64,16] y) { a = MatMul (x, w1) s = Add (a, b)"
    path = model(f"{text} r = Relu (s) y = MatMul (r, w2) }}", **WEIGHTS, b=noise(16) * spread)
    batches = ({"x": noise(64, 16, seed=seed) * spread} for seed in range(8))
    reader = SimpleNamespace(get_next=lambda: next(batches, None))
    quantize_static(path, tmp_path / "int8.onnx", reader, QuantFormat.QDQ, reduce_range=True)
    measured = trace.json("diff", path, tmp_path / "int8.onnx", "--run")["measured"]
    assert measured["first"] is None
    assert "r" in [one["before"] for one in measured["tensors"]]
    assert min(one["sqnr"] for one in measured["tensors"]) > 20


def test_each_model_is_fed_in_its_own_layout(measure):
    conv = "[conv] c = Conv (x, w)\n [act] y = Relu (c) }"
    before = "g (float[1,3,6,7] x) => (float[?,?,?,?] y) {" + conv
    after = (
        "g (float[1,6,7,3] i) => (float[?,?,?,?] y) { x = Transpose <perm=[0,3,1,2]> (i)\n" + conv
    )
    weights = {"w": (4, 3, 2, 2)}
    measured = measure((before, weights), (after, weights))["measured"]
    assert (measured["verdict"], measured["outputs"][0]["max_error"]) == ("same", 0)


def test_the_data_decides_what_is_seen_and_never_overturns_a_difference(measure, tmp_path):
    text = "g (float[N] x) => (float[N] y) {{ [act] y = {} }}"
    bounds = {"low": np.float32(0), "high": np.float32(6)}
    pair = (text.format("Clip (x, low, high)"), bounds), (text.format("Relu (x)"), {})
    document = measure(*pair)
    assert (document["verdict"], document["measured"]["verdict"]) == ("different", "same")
    np.savez(tmp_path / "data.npz", x=np.arange(9.0))
    measured = measure(*pair, "--data", tmp_path / "data.npz")["measured"]
    assert (measured["seed"], measured["first"]["tensor"]["max_error"]) == (None, 2)


def test_an_undecided_region_gets_measured_evidence(measure):
    text = "g (float[2,3] x) => (float[2,3] y) {{ {} }}"
    unmodelled = """s = SequenceConstruct (x)
        m = SequenceMap <body = a (float[2,3] one) => (float[2,3] p) { p = Abs (one) }> (s)
        y = ConcatFromSequence <axis = 0> (m)"""
    document = measure((text.format("y = Abs (x)"), {}), (text.format(unmodelled), {}))
    assert document["measured"]["undecided"][0]["tensor"]["agrees"]
    assert (measure.static, document["verdict"]) == ("undecided", "undecided")
    assert "measured: its result agrees" in measure.text


def test_random_numbers_are_no_difference(measure):
    text = "g (float[9] x) => (float[9] y) { r = RandomNormalLike (x)  y = Add (x, r) }"
    measured = measure((text, {}), (text.replace("Like (x)", "Like <seed = 3.0> (x)"), {}))[
        "measured"
    ]
    assert (measured["verdict"], measured["first"]) == ("undecided", None)


def test_a_model_that_does_not_run_is_not_called_the_same(measure, trace):
    text = "g (double[1,1,4,4] x) => (double[?,?,?,?] y) { y = LRN <size = 3> (x) }"
    document = measure((text, {}), (text, {}))
    assert (measure.static, document["verdict"], trace.status) == ("same", "undecided", 3)
    assert [one["side"] for one in document["measured"]["failures"]] == ["before", "after"]


@pytest.mark.parametrize("after", ["mobilenet.tflite", "mobilenet.xml"])
def test_tensors_inside_a_saved_models_calls_are_compared(trace, samples, after):
    measured = trace.json("diff", samples / "mobilenet_saved_model", samples / after, "--run")
    assert measured["measured"]["verdict"] == "same"
    assert len(measured["measured"]["tensors"]) >= 5


def test_the_flags_of_a_run_need_it(trace, model):
    path = model(FLOAT, **WEIGHTS)
    assert "--seed needs --run" in trace("diff", path, path, "--seed", "1").err
    assert trace("diff", path, path, "--run", "--tolerance", "nan").status == 2


def between(first, second):
    tally = ErrorSums()
    tally.add(np.array(first), np.array(second))
    return tally.measured(None, None, "float32", 1e-4)


def test_the_figures():
    one = between([3.0, 4.0], [3.0, 4.5])
    assert (one.max_error, one.sqnr) == pytest.approx((0.5, 20))
    assert one.cosine == pytest.approx(27 / 5 / math.hypot(3, 4.5))
    assert between([-np.inf, 1.0, np.nan], [-3.4e38, 1.0, np.nan]).agrees
    assert between([1.0, 2.0], [1.0, np.nan]).is_broken
    assert not between([-3.4e38, 1.0], [-3.4e38, 2.0]).agrees
    assert between([0.0, 1e-8], [1e-8, 0.0]).agrees
    assert between([], []).agrees
    assert not between([0.0], [1.0]).agrees
    assert not between([1.0, 1.0], [1.0]).agrees


@pytest.mark.parametrize("block", [1, 4, 16, 80, 1000])
def test_the_figures_do_not_depend_on_the_blocks(block, monkeypatch):
    monkeypatch.setattr(distance, "_BLOCK", block)
    first, error = noise(2, 5, 3, 7), noise(2, 5, 3, 7, seed=1) * (np.arange(7) > 3)
    first[1, 2, 0, 0], error[0] = -np.inf, 0
    sums = ErrorSums([1, 3])
    sums.add(first, first + error)
    first[1, 2, 0, 0] = 0
    expected = [*map(np.linalg.norm, (first, first + error, error)), abs(error).max()]
    assert [sums.signal, sums.other, sums.noise, sums.max_error] == pytest.approx(expected, 1e-5)
    for axis, others in (1, (0, 2, 3)), (3, (0, 1, 2)):
        one = sums.slices[axis]
        expected = [(array**2).sum(others) for array in (first, error)] + [first.sum(others)]
        expected += [abs(array).max(others) for array in (first, error)]
        found = [one.signal, one.noise, one.total, one.peak, one.max_error]
        np.testing.assert_allclose(found, expected, 1e-4, 1e-5)
        assert one.count == first.size // first.shape[axis]
    assert not sums.is_broken


@pytest.mark.parametrize(
    "way", [((2, 6, 4), (0, 2, 1), (2, 4, 6)), ((2, 2, 3, 4), (0, 3, 2, 1), (2, 24))]
)
def test_an_array_goes_back_to_the_first_layout(way):
    array, way = noise(2, 6, 4), Arrangement(*way)
    twins = TwinTensors(Ref(Fact("float32", array.shape)), None, way)
    assert np.array_equal(twins.backward(way.apply(array), array.shape), array)


def test_codes_are_fed_and_read_by_a_scale_that_lies_past_a_transpose(measure):
    text = "g (int8[4,6] x) => (int8[6,4] y) {{ {} y = QuantizeLinear (e, s, z) }}"
    before = "f = DequantizeLinear (x, s, z) t = Transpose (f) e = Sin (t)"
    after = "t = Transpose (x) f = DequantizeLinear (t, s, z) e = Sin (f)"
    scale = {"s": np.float32(0.02), "z": np.int8(0)}
    (output,) = measure(*[(text.format(ops), scale) for ops in (before, after)])["measured"][
        "outputs"
    ]
    assert output["max_error"] == 0


@pytest.mark.parametrize(("factor", "verdict"), [(1.0003, "same"), (1.003, "undecided")])
def test_a_slight_error_inside_is_no_doubt(factor, verdict):
    result = Measurement(("", ""), {}, 0, tensors=[between([1.0], [factor])])
    assert result.first and result.verdict == verdict
