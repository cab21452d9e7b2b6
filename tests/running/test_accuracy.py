"""The layers that cost the accuracy: their rank, the cause, and the list that cures them."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic, quantize_static
from onnxruntime.transformers.onnx_model import OnnxModel
from PIL import Image

from tests.models import save
from tests.running.here import noise
from tracer.running.accuracy import float_layers

pytestmark = pytest.mark.usefixtures("in_process")

LAYERS = """g (float[1,16] x) => (float[1,16] y) {
    [one] a = MatMul (x, w1)  [act1] b = Relu (a)
    [two] c = MatMul (b, w2)  [act2] d = Relu (c)
    [three] e = MatMul (d, w3)  [act3] f = Relu (e)
    [four] y = MatMul (f, w4) }"""
WEIGHTS = {f"w{n}": noise(16, 16, seed=n) / 2.5 for n in (1, 2, 3, 4)}
X = noise(24, 16)


def static(source, path, **settings):
    feeds = ({"x": row[None]} for row in X)
    reader = SimpleNamespace(get_next=lambda: next(feeds, None))
    quantize_static(source, path, reader, reduce_range=True, per_channel=True, **settings)


def dynamic(source, path, **settings):
    quantize_dynamic(source, path, reduce_range=True, **settings)


def halved(source, path, **settings):
    settings |= {"keep_io_types": True, "max_finite_val": 65504}
    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, **settings)
    model.topological_sort()
    onnx.save(model.model, path)


@pytest.fixture
def quantised(trace, tmp_path):
    """Gives `measured`. A list of layers that is offered has to cure the real quantiser's model."""

    def run(text, weights, quantise, **settings):
        before, after = save(tmp_path / "a.onnx", text, **weights), tmp_path / "b.onnx"
        np.savez(tmp_path / "x.npz", x=X)
        command = ("diff", before, after, "--run", "--data", tmp_path / "x.npz")
        quantise(before, after, **settings)
        measured, run.text = trace.json(*command)["measured"], trace(*command).out
        if exclusion := (measured["keep"] or {}).get("exclusion"):
            assert exclusion["argument"] in run.text
            quantise(before, after, **settings, **{exclusion["option"]: exclusion["names"]})
            assert trace.json(*command)["measured"]["verdict"] == "same"
        return measured

    return run


def worst(measured):
    layer = measured["layers"][0]
    return measured["verdict"], layer["before"][0], layer["why"]["kind"]


def with_outlier():
    """The same function, in which one channel between two layers is 400 times as large."""
    gains = np.where(np.arange(16) == 5, 400, 1).astype("float32")
    return WEIGHTS | {"w2": WEIGHTS["w2"] * gains, "w3": WEIGHTS["w3"] / gains[:, None]}


def test_a_sound_model_agrees_and_is_not_searched(quantised):
    measured = quantised(LAYERS, WEIGHTS, static)
    assert (measured["verdict"], measured["samples"], measured["keep"]) == ("same", 24, None)
    figures = [layer["sqnr"] for layer in measured["layers"]]
    assert len(figures) == 4 and figures == sorted(figures) and figures[0] > 25
    assert f"top-1 agrees on {measured['outputs'][0]['top1']['agrees']} of 24" in quantised.text


def test_samples_that_the_model_is_unsure_of_leave_it_undecided(quantised):
    """A large bias on all 200 classes makes the step of the logits coarse."""
    text = """g (float[1,16] x) => (float[1,200] y) {
        a = MatMul (x, w1) b = Tanh (a) c = MatMul (b, w2) y = Add (c, bias) }"""
    bias = np.full(200, 400, "float32")
    weights = {"w1": WEIGHTS["w1"], "w2": noise(16, 200) / 3, "bias": bias}
    measured = quantised(text, weights, static)
    assert (measured["verdict"], measured["outputs"][0]["inconclusive"]) == ("undecided", True)
    assert "unsure of 24 of 24 samples" in quantised.text
    assert measured["keep"]["outcome"] == "found"


def test_an_outlier_channel(quantised):
    measured = quantised(LAYERS, with_outlier(), static)
    assert worst(measured) == ("different", "two", "outlier-channel")
    assert "channel 5 of its result" in quantised.text
    assert measured["keep"]["exclusion"]["names"] == ["two", "three"]
    # The last layer's result is far off, and that is not its own doing.
    own = {layer["before"][0]: layer["sqnr"] for layer in measured["layers"]}
    assert measured["outputs"][0]["sqnr"] < 10 and own["four"] > 15


def test_shortcuts_leave_the_list_as_it_is(quantised, monkeypatch):
    ended, is_hopeless = [], float_layers._is_hopeless
    monkeypatch.setattr(float_layers, "_is_hopeless", lambda *a: ended.append(is_hopeless(*a)))
    monkeypatch.setattr(float_layers, "_TRIAL_WORK", 1)
    with monkeypatch.context() as patch:
        patch.setattr(float_layers, "_MOST_CONSTANT_BYTES", 0)
        weights = with_outlier() | {"w4": WEIGHTS["w4"] * 8}
        slow = quantised(LAYERS, weights, static)["keep"]
    monkeypatch.setattr(float_layers, "_is_hopeless", is_hopeless)
    assert any(ended) and slow["outcome"] == "found"
    assert quantised(LAYERS, weights, static)["keep"] == slow


def test_one_scale_for_unlike_weights(quantised):
    measured = quantised(LAYERS, with_outlier(), dynamic)
    assert worst(measured) == ("different", "two", "coarse-weights")
    assert "with one scale for all channels" in quantised.text


def test_clipping(quantised):
    narrow = {name: [{"rmin": np.float32(0), "rmax": np.float32(0.3)}] for name in "cd"}
    measured = quantised(LAYERS, WEIGHTS, static, extra_options={"TensorQuantOverrides": narrow})
    assert worst(measured) == ("different", "two", "clipping")


def test_scores_do_not_hide_behind_boxes(quantised):
    text = """g (float[1,16] x) => (float[1,32] y) {
        [boxes] a = MatMul (x, w1)  [logits] b = MatMul (x, w2)  [scores] c = Sigmoid (b)
        [join] y = Concat <axis = 1> (a, c) }"""
    measured = quantised(text, {"w1": WEIGHTS["w1"] * 100, "w2": WEIGHTS["w2"]}, static)
    (output,) = measured["outputs"]
    assert output["sqnr"] > 30 and output["failed"] == ["part"]
    assert "indices 16 to 31 of axis 1" in quantised.text
    assert worst(measured) == ("different", "join", "shared-scale")
    assert "DequantizeLinear" not in quantised.text.partition("own error")[2]


def test_a_cause_is_found_in_a_head_of_few_numbers(quantised):
    text = LAYERS.replace("float[1,16] y", "float[1,3] y")
    weights = WEIGHTS | {"w4": WEIGHTS["w4"][:, :3] * np.float32([1000, 1, 0.5])}
    assert worst(quantised(text, weights, static)) == ("different", "four", "outlier-channel")
    assert "channel 0 of its result" in quantised.text


def test_nan_in_the_data_is_not_put_down_to_the_quantiser(quantised, trace, tmp_path):
    quantised("g (float[1,16] x) => (float[1,16] y) { y = MatMul (x, w1) }", WEIGHTS, static)
    np.save(tmp_path / "x.npy", np.where(np.arange(24)[:, None] == 7, np.nan, X))
    pair = tmp_path / "a.onnx", tmp_path / "b.onnx"
    result = trace("diff", *pair, "--run", "--data", tmp_path / "x.npy")
    assert result.status == 2 and "x.npy[7] has NaN for x" in result.err


PIXELS = np.random.default_rng(0).integers(0, 256, (4, 6, 6, 3), "uint8")


@pytest.fixture
def coded(trace, tmp_path):
    """Runs a model of floats against one that takes its image as uint8 codes."""

    def run(step, zero, data):
        text = "g ({}[1,6,6,3] x) => (float[1,6,6,4] y) {{ {} m = MatMul (f, w) y = Sin (m) }}"
        w, codes = noise(3, 4), {"s": np.float32(step), "z": np.uint8(zero)}
        before = save(tmp_path / "a.onnx", text.format("float", "").replace("(f,", "(x,"), w=w)
        text = text.format("uint8", "f = DequantizeLinear (x, s, z)")
        after = save(tmp_path / "b.onnx", text, w=w, **codes)
        return trace("diff", before, after, "--run", "--data", data).out

    return run


@pytest.mark.parametrize(
    ("step", "zero", "fed"), [(1, 0, "0 to 255"), (1 / 64, 128, "-2 to 1.98"), (1e-3, 0, "0 to 1")]
)
def test_images_span_the_range_that_after_was_calibrated_for(coded, tmp_path, step, zero, fed):
    Image.fromarray(PIXELS[0]).save(tmp_path / "a.png")
    assert f"from {fed})" in coded(step, zero, tmp_path / "a.png")


def test_pixels_are_the_codes_of_the_model_that_takes_them(coded, tmp_path):
    np.save(tmp_path / "x.npy", PIXELS)
    assert "output y agrees" in coded(1 / 255, 0, tmp_path / "x.npy")
    np.save(tmp_path / "x.npy", PIXELS.astype("float32"))
    text = coded(1 / 255, 0, tmp_path / "x.npy")
    assert "clipping: its input spans 0 to 255" in text and "scaled rightly" in text


MASKED = """g (float[1,16] x) => (float[1,16] y) {
    [scores] s = MatMul (x, w1)  [lowered] t = Add (s, half)  [masked] m = Add (t, half)
    [softmax] p = Softmax (m)  [mixed] h = MatMul (p, w2)
    [square] q = Mul (h, h)  [mean] v = ReduceMean (q)  [root] r = Sqrt (v)
    [norm] n = Div (h, r)  [last] y = MatMul (n, w3) }"""


@pytest.mark.parametrize(("gain", "kept"), [(1, 0), (560, 2), (4000, 3)])
def test_an_overflow_is_put_at_its_op_and_not_at_a_mask(quantised, gain, kept):
    half = np.where(np.arange(16) < 12, 0, -60000).astype("float32")
    weights = {"w1": WEIGHTS["w1"], "w2": WEIGHTS["w2"] * gain, "w3": WEIGHTS["w3"], "half": half}
    measured = quantised(MASKED, weights, halved)
    if gain == 1:
        assert (measured["verdict"], measured["non_finite"]) == ("same", [])
    else:
        assert worst(measured) == ("different", "square", "overflow")
        assert [one["op"] for one in measured["non_finite"]] == ["square"]
        assert measured["keep"]["exclusion"]["names"] == ["square", "mean", "root"][:kept]


def test_no_list_is_offered_that_could_not_be_tried(quantised):
    unmodelled = f"""k = ai.onnx.ml.SVMRegressor <coefficients = {[0.1] * 16},
        rho = [0.0], n_supports = 0,
        kernel_params = [0.0, 0.0, 0.0]> (f)
        z = MatMul (f, w4)  y = Add (z, k) }}"""
    text = '<ir_version: 10, opset_import: ["" : 18, "ai.onnx.ml" : 3]>\n'
    text += LAYERS.replace("[four] y = MatMul (f, w4) }", unmodelled)
    keep = quantised(text, with_outlier(), static)["keep"]
    assert (keep["outcome"], keep["exclusion"]) == ("no-values", None)
    assert "could not be tried" in quantised.text


def test_a_model_that_gives_only_its_class(quantised):
    text = LAYERS.replace("float[1,16] y", "int64[1,1] top")
    text = text.replace("w4) }", "w4)  [pick] top = ArgMax <axis = 1> (y) }")
    measured = quantised(text, with_outlier(), static)
    assert (measured["outputs"][0]["kind"], measured["outputs"][0]["kl"]) == ("labels", None)
    assert {"two", "three"} <= set(measured["keep"]["exclusion"]["names"])


def test_a_fault_in_the_conversion_is_not_put_down_to_the_quantiser(quantised, tmp_path):
    def transposing(source, path):
        static(save(tmp_path / "c.onnx", LAYERS, **WEIGHTS | {"w2": WEIGHTS["w2"].T}), path)

    measured = quantised(LAYERS, WEIGHTS, transposing)
    assert (measured["layers"][0]["before"][0], measured["layers"][0]["why"]) == ("two", None)
    assert measured["keep"]["outcome"] == "other-fault"


def test_real_data_settles_biases_that_the_quantiser_corrected(quantised, trace, tmp_path):
    text = """g (float[1,16] x) => (float[1,16] y) {
        [one] a = Gemm (x, w1, b1)  [act] t = Tanh (a)  [two] y = Gemm (t, w2, b2) }"""

    def weights(shift):
        biases = {"b1": noise(16) + shift, "b2": noise(16, seed=1) - shift}
        return {"w1": WEIGHTS["w1"], "w2": WEIGHTS["w2"]} | biases

    def correcting(source, path):
        static(save(tmp_path / "c.onnx", text, **weights(0.05)), path)

    quantised(text, weights(0), correcting)
    assert trace.json("diff", tmp_path / "a.onnx", tmp_path / "b.onnx")["verdict"] == "undecided"
    assert "same: the graphs differ at most in how they are quantised" in quantised.text
