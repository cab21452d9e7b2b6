"""What converters do to a model without changing it."""

import numpy as np
import pytest

import tracer
from tests.compare.conversions import to_openvino
from tests.compare.graphs import Pair, floats, ints, weights

W = weights(w=(6, 3, 3, 3), b=(6,), gamma=(6,), beta=(6,), mean=(6,), dense=(5, 120), bias=(5,))
W["var"] = np.linspace(0.1, 4, 6, dtype="float32")
NET = """g (float[1,3,8,10] x) => (float[1,5] y) {
    [conv] c = Conv<pads=[1,1,1,1], strides=[2,2]>(x, w, b)
    [bn] n = BatchNormalization(c, gamma, beta, mean, var)
    [relu] r = Relu(n)
    [flat] f = Flatten(r)
    [fc] y = Gemm<transB=1>(f, dense, bias)
}"""
FOLDED = NET.replace("[bn] n = BatchNormalization(c, gamma, beta, mean, var)", "n = Identity(c)")
GAIN = W["gamma"] / np.sqrt(W["var"] + 1e-5)
FOLDED_W = {"w": W["w"] * GAIN[:, None, None, None], "b": (W["b"] - W["mean"]) * GAIN + W["beta"]}


def rewrites(result):
    assert result.verdict == "same", result
    return {name for match in result.to_json()["matches"] for name in match["rewrites"]}


def test_a_folded_batch_norm(tmp_path):
    pair = Pair(tmp_path, NET, FOLDED, W, **FOLDED_W)
    assert pair.agrees((1, 3, 8, 10))
    assert rewrites(pair.diff()) == {"batch-norm-folded"}
    assert pair.diff().to_json()["matches"][0]["before"] == ["conv", "bn"]


def test_a_channel_whose_weights_are_all_zero(tmp_path):
    alive = np.arange(6).astype(bool)[:, None, None, None]
    folded = FOLDED_W | {"w": FOLDED_W["w"] * alive}
    assert Pair(tmp_path, NET, FOLDED, W | {"w": W["w"] * alive}, **folded).diff().verdict == "same"


def test_an_explicit_pad(tmp_path):
    after = NET.replace("[conv] c = Conv<pads=[1,1,1,1], ", "p = Pad(x, edge) c = Conv<")
    pair = Pair(
        tmp_path, after.replace("(x, w", "(p, w"), NET, W | {"edge": ints(*[0, 0, 1, 1] * 2)}
    )
    assert pair.agrees((1, 3, 8, 10))
    assert rewrites(pair.diff()) == {"pad-absorbed"}


def test_channels_last_with_the_dense_weights_reordered(tmp_path):
    after = NET.replace("1,3,8,10] x", "1,8,10,3] x").replace("(x, w", "(t, w")
    after = after.replace("[conv]", "t = Transpose<perm=[0,3,1,2]>(x) [conv]")
    after = after.replace(
        "[flat] f = Flatten(r)", "u = Transpose<perm=[0,2,3,1]>(r) f = Flatten(u)"
    )
    dense = W["dense"].reshape(5, 6, 4, 5).transpose(0, 2, 3, 1).reshape(5, -1)
    pair = Pair(tmp_path, NET, after, W, dense=dense)
    assert pair.agrees((1, 3, 8, 10), move=(0, 2, 3, 1))
    assert {match["basis"] for match in pair.diff().to_json()["matches"]} == {"proved"}
    assert pair.diff().to_json()["inputs"][0]["permutation"] == [0, 2, 3, 1]


def test_channels_permuted_between_two_layers(tmp_path):
    order = [3, 0, 5, 1, 4, 2]
    moved = {name: array[order] for name, array in FOLDED_W.items()}
    dense = W["dense"].reshape(5, 6, 20)[:, order].reshape(5, -1)
    pair = Pair(tmp_path, NET, FOLDED, W, dense=dense, **moved)
    assert pair.agrees((1, 3, 8, 10))
    assert pair.diff().verdict == "same"


def test_a_scale_and_a_shift_folded_into_the_next_layer(tmp_path):
    plain = "g (float[4,6] x) => (float[4,5] y) { r = Relu(x) y = Gemm(r, dense, bias) }"
    before = plain.replace("y = Gemm(r", "s = Mul(r, gamma) t = Add(s, beta) y = Gemm(t")
    dense = W["dense"][:, :6].T.copy()
    folded = {"dense": W["gamma"][:, None] * dense, "bias": W["bias"] + W["beta"] @ dense}
    pair = Pair(tmp_path, before, plain, W | {"dense": dense}, **folded)
    assert pair.agrees((4, 6))
    assert pair.diff().verdict == "same"


def test_three_projections_as_one(tmp_path):
    tail = "a = Mul(q, k) y = Sub(a, v) }"
    head = "g (float[2,7,8] x) => (float[2,7,4] y) { "
    parts = weights(wq=(8, 4), wk=(8, 4), wv=(8, 4))
    before = head + "q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv) " + tail
    after = head + "z = MatMul(x, whole) q, k, v = Split<axis=-1, num_outputs=3>(z) " + tail
    whole = np.concatenate(list(parts.values()), 1)
    assert Pair(tmp_path, before, after, parts, whole=whole).diff().verdict == "same"
    assert Pair(tmp_path, before, after, parts, whole=whole[:, ::-1]).diff().verdict == "different"


@pytest.mark.parametrize(
    ("whole", "pieces", "rewrite"),
    [
        (
            "y = LayerNormalization(x, gamma, beta)",
            """m = ReduceMean(x, last) d = Sub(x, m) s = Mul(d, d) v = ReduceMean(s, last)
            e = Add(v, tiny) r = Sqrt(e) n = Div(d, r) k = Mul(n, gamma) y = Add(k, beta)""",
            "norm-fused",
        ),
        ("y = Softmax(x)", "e = Exp(x) s = ReduceSum(e, last) y = Div(e, s)", "softmax-fused"),
        (
            "y = HardSwish(x)",
            "a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) y = Div(m, six)",
            "hard-swish-fused",
        ),
    ],
)
def test_a_function_and_its_pieces(tmp_path, whole, pieces, rewrite):
    numbers = {"tiny": 1e-5, "three": 3, "zero": 0, "six": 6}
    given = W | {"last": ints(-1)} | {name: floats(one) for name, one in numbers.items()}
    texts = [f"g (float[2,5,6] x) => (float[2,5,6] y) {{ {body} }}" for body in (pieces, whole)]
    assert rewrites(Pair(tmp_path, *texts, given).diff()) == {rewrite}


def test_two_forms_of_a_gate_that_large_data_closes(tmp_path):
    head = "g (float[9,9] x) => (float[9,9] y) { a = Abs(x) n = Neg(a) "
    pieces = "h = Mul(n, half) t = Tanh(h) p = Mul(t, half) y = Add(p, half) }"
    pair = Pair(tmp_path, head + "y = Sigmoid(n) }", head + pieces, {"half": floats(0.5)})
    assert pair.agrees((9, 9))
    assert pair.diff().verdict == "same"


def test_unreadable_weights_may_hold_a_folded_batch_norm(tmp_path):
    after = FOLDED.replace("[conv]", "v = acme.Unpack(w) [conv]").replace("(x, w", "(x, v")
    after = after.replace("=> (float[1,5] y)", "=> (float[1,5] y) <float[6,3,3,3] v>")
    assert Pair(tmp_path, NET, after, W, **FOLDED_W).diff().verdict == "undecided"


def test_float16_weights(tmp_path):
    after = FOLDED.replace("[conv]", "v = Cast<to=1>(w) a = Cast<to=1>(b) [conv]")
    halves = {name: array.astype("float16") for name, array in FOLDED_W.items()}
    pair = Pair(tmp_path, NET, after.replace("w, b)", "v, a)"), W, **halves)
    assert "weights-float16" in rewrites(pair.diff())


@pytest.mark.parametrize(("zero", "verdict"), [(0, "same"), (128, "different")])
def test_int8_weights_and_a_relu_left_to_the_quantised_range(tmp_path, zero, verdict):
    steps = abs(FOLDED_W["w"]).max((1, 2, 3)) / 127
    after = FOLDED.replace("[conv]", "v = DequantizeLinear<axis=0>(w, steps) [conv]")
    pairing = "q = QuantizeLinear(n, step, zero) r = DequantizeLinear(q, step, zero)"
    after = after.replace("(x, w", "(x, v").replace("[relu] r = Relu(n)", pairing)
    codes = np.rint(FOLDED_W["w"] / steps[:, None, None, None]).astype("int8")
    given = {"w": codes, "steps": steps, "step": floats(0.2), "zero": np.uint8(zero)}
    assert Pair(tmp_path, NET, after, W, b=FOLDED_W["b"], **given).diff().verdict == verdict


def test_a_loop_is_the_same_as_itself_and_not_as_one_with_another_body(tmp_path):
    text = """g (float[3] x, int64 n) => (float[3] y) {
        y = Loop<body = b (int64 i, bool go, float[3] v) => (bool on, float[3] u) {
            on = Identity(go)
            u = Tanh(v)
        }>(n, yes, x)
    }"""
    given = {"yes": np.array(True)}
    assert Pair(tmp_path, text, text, given).diff().verdict == "same"
    assert Pair(tmp_path, text, text.replace("Tanh", "Relu"), given).diff().verdict == "different"


def test_a_mask_as_a_sum_and_as_a_choice(tmp_path):
    head = "g (float[2,6] x, int64[2,6] mask) => (float[2,6] y) { f = Cast<to=1>(mask) "
    before = head + "o = Sub(one, f) m = Mul(o, low) s = Add(x, m) y = Softmax(s) }"
    after = head + "c = Equal(f, one) s = Where(c, x, lowest) y = Softmax(s) }"
    given = {"one": floats(1), "low": floats(-1e4), "lowest": floats(-3e38)}
    assert Pair(tmp_path, before, after, given).diff().verdict == "same"
    assert Pair(tmp_path, before, head + "y = Softmax(x) }", given).diff().verdict == "different"


def test_channels_that_int8_leaves_few_levels_or_none(tmp_path):
    gamma = W["gamma"] * floats(1, 1e-2, 3e-3, 1e-3, 1e-6, 1)
    kernel = W["w"] * (gamma / np.sqrt(W["var"] + 1e-5))[:, None, None, None]
    bias = (W["b"] - W["mean"]) * gamma / np.sqrt(W["var"] + 1e-5) + W["beta"]
    step = abs(kernel).max() / 127
    after = FOLDED.replace("[conv]", "v = DequantizeLinear(w, step) [conv]")
    given = {"w": np.rint(kernel / step).astype("int8"), "step": floats(step), "b": bias}
    pair = Pair(tmp_path, NET, after.replace("(x, w", "(x, v"), W | {"gamma": gamma}, **given)
    assert pair.diff().verdict == "same"


@pytest.mark.parametrize(("slope", "verdict"), [(1.702, "same"), (1.75, "different")])
def test_a_parameter_that_was_stored_as_float16(tmp_path, slope, verdict):
    text = """g (float[2,64] x) => (float[2,64] y) {
        a = Mul(x, slope) gate = Sigmoid(a) y = Mul(x, gate) }"""
    before, after = Pair(tmp_path, text, text, {"slope": floats(1.702)}, slope=floats(slope)).paths
    assert tracer.diff(before, to_openvino(tmp_path / after, "float16")).verdict == verdict


def test_constants_in_double_precision(tmp_path):
    text = "g (double[2,3] x) => (double[2,3] y) { y = Mul(x, factor) }"
    pair = Pair(
        tmp_path, text, text.replace("Mul", "Div"), {"factor": np.array(4.0)}, factor=np.array(0.25)
    )
    assert pair.diff().verdict == "same"
