"""What became of each weight, where a side holds no graph."""

import json
import re

import jsonschema
import numpy as np
import onnxruntime
import pytest
from onnxruntime.quantization import quantize_dynamic

import tracer
from tests.tensor_files import gguf_file, safetensors_file
from tracer.compare.tensors.stored import stored_weights
from tracer.engine.record import Options
from tracer.engine.run import run

DENSE = """g (float[1, 64] x) => (float[1, 96] y) {
    p = MatMul(x, w)
    y = Add(p, b)
}"""
NORMED = """g (float[1, 4, 8, 8] x) => (float[1, 16, 6, 6] y) {
    c = Conv(x, w, b)
    y = BatchNormalization<epsilon = 0.001>(c, gamma, beta, mean, variance)
}"""


def drawn(**shapes):
    random = np.random.default_rng(0)
    return {name: random.normal(size=shape).astype("float32") for name, shape in shapes.items()}


def fates(before, after):
    """The verdict, and for each weight's first name its fate and ways."""
    found = tracer.diff(before, after).to_json()
    return found["verdict"], {
        (one["before"] or one["after"])[0]: " ".join([one["fate"], *one["ways"]])
        for one in found["weights"]
    }


def layers():
    return drawn(
        **{f"l.{n}.{k}": s for n in range(3) for k, s in [("weight", (32, 64)), ("bias", 32)]}
    )


@pytest.fixture
def saved(tmp_path):
    return lambda tensors, name="a": safetensors_file(tmp_path / name, tensors)


def test_equal_weights_are_never_the_same_model(trace, samples):
    schema = json.loads((samples.parent / "docs" / "schema.json").read_text())
    for other in ("decoder.safetensors", "decoder.pt2", "decoder.gguf"):
        for pair in (("decoder.safetensors", other), (other, "decoder.safetensors")):
            assert trace("diff", *[samples / name for name in pair], "--json").status == 3
            jsonschema.validate(found := json.loads(trace.out), {**schema, "$ref": "#/$defs/diff"})
            assert {one["fate"] for one in found["weights"]} == {"survived"}


def test_packed_and_transposed_in_either_order(saved, model):
    weights = layers()
    w, b = (np.concatenate([weights[f"l.{n}.{k}"] for n in range(3)]) for k in ("weight", "bias"))
    file, packed = saved(weights), model(DENSE, w=w.T.copy(), b=b)
    verdict, found = fates(file, packed)
    assert verdict == "undecided"
    assert found["l.1.weight"] == "survived transposed packed"
    assert found["l.2.bias"] == "survived packed"
    assert fates(packed, file)[1] == {"w": "survived transposed split", "b": "survived split"}


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0", "Q5_1"])
def test_rotary_order_and_blocks(saved, tmp_path, kind):
    weights = layers()
    turned = {
        f"blk.{k}": v.reshape(2, 2, 8, -1).swapaxes(1, 2).reshape(v.shape)
        for k, v in weights.items()
    }
    turned = {name.replace("l.", ""): array for name, array in turned.items()}
    after = gguf_file(tmp_path / "b", turned, kind)
    assert {*fates(saved(weights), after)[1].values()} == {"survived rotary"}
    weights["l.1.weight"][5, 9] += 2
    result = tracer.diff(saved(weights), after)
    assert result.verdict == "different"
    assert ": [5, 9] is 2.86521 before" in repr(result)


@pytest.fixture
def folded(model, tmp_path):
    """A source's tensors, and the model in which onnxruntime has folded their batch norm."""
    weights = drawn(w=(16, 4, 3, 3), b=16, gamma=16, beta=16, mean=16, variance=16)
    weights["variance"] = abs(weights["variance"]) / 100
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = path = str(tmp_path / "folded.onnx")
    onnxruntime.InferenceSession(str(model(NORMED, **weights)), options)
    names = ["conv.weight", "conv.bias", "bn.weight", "bn.bias"]
    names += ["bn.running_mean", "bn.running_var"]
    return dict(zip(names, weights.values())), path


def test_a_folded_batch_norm(saved, folded):
    verdict, found = fates(saved(folded[0]), folded[1])
    assert (verdict, {*found.values()}, len(found)) == ("undecided", {"survived batch-norm"}, 6)


@pytest.mark.parametrize("name", ["conv.weight", "conv.bias", "bn.weight", "bn.running_var"])
def test_a_change_shows_through_a_folded_batch_norm(saved, folded, name):
    weights, path = folded
    weights[name].flat[3] *= 1.5
    verdict, found = fates(saved(weights), path)
    assert (verdict, found[name].split()[0]) == ("different", "changed")


def test_a_kernel_with_its_channels_last(saved):
    (kernel,) = drawn(w=(8, 4, 3, 3)).values()
    for order in ((2, 3, 1, 0), (0, 2, 3, 1)):
        after = saved({"v": kernel.transpose(order)}, "b")
        assert fates(saved({"w": kernel}), after)[1] == {"w": "survived transposed"}


@pytest.mark.parametrize(
    ("change", "verdict", "fate"),
    [
        (lambda w: w.astype("float16"), "undecided", "survived"),
        (lambda w: w.reshape(64, 32), "undecided", "doubtful shuffled"),
        (lambda w: w[:20], "undecided", "cut"),
        (lambda w: w[::-1], "undecided", "survived reordered"),
        (lambda w: w * 2, "different", "changed scaled"),
        (lambda w: w + np.eye(32, 64, dtype="float32") / 100, "different", "changed"),
        (lambda w: np.zeros_like(w), "different", "changed"),
        (lambda w: np.cos(w[:, :40] * 99), "different", "changed"),
    ],
)
def test_one_weight_of_two_files(saved, change, verdict, fate):
    weights = layers()
    after = saved(weights | {"l.1.weight": change(weights["l.1.weight"])}, "b")
    found = fates(saved(weights), after)
    assert (found[0], found[1].pop("l.1.weight")) == (verdict, fate)
    assert {*found[1].values()} == {"survived"}


def test_namesakes_may_not_change_places(saved):
    weights = layers()
    swapped = weights | {"l.0.bias": weights["l.1.bias"], "l.1.bias": weights["l.0.bias"]}
    found = fates(saved(weights), saved(swapped, "b"))[1]
    assert [name for name in found if found[name] == "changed"] == ["l.0.bias", "l.1.bias"]


def test_a_head_may_be_dropped_but_not_one_layers_bias(saved):
    weights = layers()
    source = saved(weights | {"head.weight": np.cos(weights["l.0.weight"] * 99)})
    verdict, found = fates(source, saved(weights, "b"))
    assert (verdict, found["head.weight"]) == ("undecided", "lost")
    del weights["l.2.bias"]
    verdict, found = fates(source, saved(weights, "c"))
    assert (verdict, found["l.2.bias"]) == ("different", "lost")


def test_a_norm_folded_into_columns_and_one_stored_plus_one(saved):
    w, norm, other = drawn(w=(32, 64), norm=64, other=64).values()
    norm = 1 + norm / 4
    before = saved({"w": w, "norm": norm, "other": other})
    found = fates(before, saved({"v": w * norm, "more": other + 1}, "b"))[1]
    assert found == {
        "w": "survived factor",
        "norm": "survived factor",
        "other": "survived plus-one",
    }


def test_weights_that_are_missing_are_not_lost(saved, samples, tmp_path):
    (tmp_path / "m.xml").write_bytes((samples / "mobilenet.xml").read_bytes())
    verdict, found = fates(saved(layers()), tmp_path / "m.xml")
    assert (verdict, found["l.0.weight"]) == ("undecided", "unfound")


def test_a_fresh_batch_norm_goes_with_its_own_layer(saved, samples):
    """Its factor is one number, so the kernel fits along any of its axes."""
    source = stored_weights(run(tracer.load(samples / "mobilenet_saved_model"), Options()), 0)
    weights = {one.name: one.whole().array.reshape(one.shape) for one in source.weights}
    found = fates(saved(weights), samples / "mobilenet.tflite")[1]
    assert found["stem/kernel"] == "survived transposed batch-norm"
    assert found["scores/kernel"] == "survived transposed"


def test_codes_whose_scale_comes_after_the_product(saved, model, tmp_path):
    w, b = drawn(w=(64, 96), b=96).values()
    quantize_dynamic(model(DENSE, w=w, b=b), coded := tmp_path / "coded.onnx")
    assert fates(saved({"w": w, "b": b}), coded)[1] == {"w": "survived codes", "b": "survived"}


def held(model, **constants):
    """A model that gives out its constants."""
    outputs = ", ".join(f"float{list(one.shape)} {name}_out" for name, one in constants.items())
    body = "\n".join(f"{name}_out = Add(x, {name})" for name in constants)
    return model(f"g (float[1] x) => ({outputs}) {{ {body} }}", **constants)


@pytest.mark.parametrize("is_summed", [False, True])
@pytest.mark.parametrize("changed", [None, "bias_ih_l0", "bias_hh_l0", "weight_hh_l0"])
def test_an_lstm_with_its_gates_in_another_order(saved, model, is_summed, changed):
    weights = drawn(weight_ih_l0=(24, 16), weight_hh_l0=(24, 6), bias_ih_l0=24, bias_hh_l0=24)
    w, r, *biases = (
        one.reshape(4, 6, -1)[[0, 3, 1, 2]].reshape(24, -1) for one in weights.values()
    )
    b = (sum(biases) if is_summed else np.concatenate(biases)).ravel()
    converted = held(model, w=w, r=r, b=b)
    if changed:
        weights[changed].flat[7] += 0.5
    verdict, found = fates(saved(weights), converted)
    assert verdict == ("different" if changed else "undecided")
    assert found.keys() == weights.keys()
    wrong = {name for name, fate in found.items() if not fate.startswith("survived")}
    is_both = is_summed and changed and "bias" in changed
    assert wrong == ({"bias_ih_l0", "bias_hh_l0"} if is_both else {changed} - {None})
    assert ("summed" in found["bias_hh_l0"]) == is_summed


@pytest.mark.parametrize("names", [("c.weight_g", "c.weight_v"), ("c.original0", "c.original1")])
def test_a_folded_weight_norm(saved, model, names):
    g, v = drawn(g=(16, 1, 1), v=(16, 8, 3)).values()
    converted = held(model, w=v * g / np.sqrt((v * v).sum((1, 2), keepdims=True)))
    found = fates(saved(dict(zip(names, (g, v)))), converted)
    assert found == ("undecided", dict.fromkeys(names, "survived weight-norm"))
    g[3] *= 1.1
    assert fates(saved(dict(zip(names, (g, v))), "b"), converted)[0] == "different"


def test_a_bias_with_an_axis_for_heads_and_a_state_of_zeros(saved, model):
    bias = drawn(bias=(2, 3))
    converted = held(model, b=bias["bias"].ravel(), state=np.zeros((2, 8), "float32"))
    assert fates(saved(bias), converted)[1] == {"bias": "survived reshaped", "state": "idle"}


def test_a_batch_norm_folded_into_codes_whose_scale_comes_later(saved, model, tmp_path):
    parts = drawn(w=(16, 4, 3, 3), bias=16, weight=16, running_mean=16, running_var=16)
    parts |= {name: abs(parts[name]) / 4 + 0.5 for name in ("weight", "running_var")}
    w, factor = parts.pop("w"), parts["weight"] / np.sqrt(parts["running_var"] + 1e-3)
    b = parts["bias"] - parts["running_mean"] * factor
    text = "g (float[1, 4, 8, 8] x) => (float[1, 16, 6, 6] y) { y = Conv(x, w, b) }"
    quantize_dynamic(model(text, w=w * factor[:, None, None, None], b=b), tmp_path / "codes.onnx")
    source = saved({"0.weight": w, **{f"1.{name}": one for name, one in parts.items()}})
    verdict, found = fates(source, tmp_path / "codes.onnx")
    assert (verdict, found["0.weight"]) == ("undecided", "survived batch-norm codes")
    assert {fate.split()[0] for fate in found.values()} == {"survived"}


@pytest.mark.parametrize("is_batch_norm", [False, True])
def test_a_norm_folded_into_the_layer_after_it(saved, model, is_batch_norm):
    norm = drawn(weight=64, bias=64, running_mean=64, running_var=64)
    norm["running_var"] = abs(norm["running_var"]) + 0.5
    factor = norm["weight"] / np.sqrt(norm["running_var"] + 1e-3)
    shift = norm["bias"] - norm["running_mean"] * factor
    if not is_batch_norm:
        norm = {"weight": factor, "bias": shift}
    weights = layers()
    constants = {name.replace(".", "_"): one for name, one in weights.items()}
    constants["l_2_bias"] = weights["l.2.bias"] + weights["l.2.weight"] @ shift
    constants["l_2_weight"] = weights["l.2.weight"] * factor
    weights |= {f"norm.{name}": one for name, one in norm.items()}
    converted = held(model, **constants)
    verdict, found = fates(saved(weights), converted)
    assert (verdict, {fate.split()[0] for fate in found.values()}) == ("undecided", {"survived"})
    weights["l.2.bias"][3] += 1
    assert fates(saved(weights, "b"), converted)[0] == "different"


def test_a_batch_norm_folded_into_a_depthwise_kernel_with_a_multiplier(saved, model):
    parts = drawn(kernel=(3, 3, 8, 2), gamma=16, moving_mean=16)
    factor, kernel = parts["gamma"] / np.sqrt(np.float32(1.001)), parts.pop("kernel")
    weights = {f"n/{name}": one for name, one in parts.items()}
    weights |= {"d/kernel": kernel, "n/moving_variance": np.ones(16, "float32")}
    folded = held(model, w=kernel.reshape(1, 3, 3, 16) * factor, b=-parts["moving_mean"] * factor)
    assert {fate.split()[0] for fate in fates(saved(weights), folded)[1].values()} == {"survived"}


def test_a_factor_after_a_layer_goes_into_its_bias_too(saved, model):
    w, b, gamma = drawn(w=(16, 8), b=16, gamma=16).values()
    source = saved({"fc.weight": w, "fc.bias": b, "gamma": gamma})
    found = fates(source, held(model, w=w * gamma[:, None], b=b * gamma))[1]
    assert {*found.values()} == {"survived factor"}


def test_a_batch_norm_with_an_unusual_epsilon(saved, model):
    parts = drawn(w=(16, 36), weight=16, bias=16, running_mean=16, running_var=16)
    parts["running_var"] = abs(parts["running_var"])
    w, factor = parts.pop("w"), parts["weight"] / np.sqrt(parts["running_var"] + 0.03)
    folded = held(model, w=w * factor[:, None], b=parts["bias"] - parts["running_mean"] * factor)
    source = saved({"0.weight": w, **{f"1.{name}": one for name, one in parts.items()}})
    assert {*fates(source, folded)[1].values()} == {"survived batch-norm"}


FOLDED = {
    "sum of vectors": "c = Add(u, v) y = Add(x, c)",
    "function": "e = Exp(w) c = Neg(e) y = Add(x, c)",
    "rows and columns": "r = Mul(w, u) t = Transpose(r) c = Mul(t, v) y = Add(x, c)",
    "table plus a row": "c = Add(w, u) y = Add(x, c)",
    "adapter": "d = MatMul(up, down) c = Add(w, d) y = Add(x, c)",
}


@pytest.mark.parametrize("name", FOLDED)
def test_what_onnxruntime_folds_is_neither_lost_nor_changed(saved, model, tmp_path, name):
    weights = drawn(w=(32, 32), u=32, v=32, up=(32, 2), down=(2, 32))
    weights |= {key: 1 + weights[key] / 4 for key in "uv"} | {"up": weights["up"] / 20}
    weights = {key: one for key, one in weights.items() if re.search(rf"\b{key}\b", FOLDED[name])}
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = path = str(tmp_path / "folded.onnx")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    text = f"g (float[32, 32] x) => (float[32, 32] y) {{ {FOLDED[name]} }}"
    onnxruntime.InferenceSession(str(model(text, **weights)), options)
    for pair in ((saved(weights), path), (path, saved(weights))):
        verdict, found = fates(*pair)
        assert verdict == "undecided"
        assert {fate.split()[0] for fate in found.values()} <= {"untraced", "doubtful"}


@pytest.mark.parametrize("noise", [0.05, 100])
def test_other_numbers_in_a_model_are_not_put_down_to_folding(saved, model, noise):
    weights = layers()
    constants = {name.replace(".", "_"): one for name, one in weights.items()}
    constants["l_1_weight"] = weights["l.1.weight"] + noise * np.cos(weights["l.0.weight"] * 99)
    assert fates(saved(weights), held(model, **constants))[0] == "different"


def test_codes_that_are_packed_into_words_are_not_lost(saved):
    weights = layers()
    packed = weights | {"l.1.weight": np.arange(256, dtype="int32").reshape(32, 8)}
    verdict, found = fates(saved(weights), saved(packed, "b"))
    assert (verdict, found["l.1.weight"]) in [("undecided", "unfound"), ("undecided", "unread")]
