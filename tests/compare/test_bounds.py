"""Bounds hold on the runtime, and find the ranges that cannot hold their tensors."""

import numpy as np
import pytest

import tracer
from tests.compare.graphs import Pair, floats, ints, outputs, weights
from tests.models import save
from tracer.compare.steps.bounds import Bounds
from tracer.compare.steps.flow import DataFlow
from tracer.engine.record import Options
from tracer.engine.run import run

# Each makes c from a, which is within -1 to 1, or from b, which is within 0 to 1.
RULES = [
    *[f"c = {op}(a)" for op in ("Abs", "Neg", "Exp", "Erf", "Relu", "Elu", "Selu", "Softplus")],
    *[f"c = {op}(a)" for op in ("HardSwish", "Mish", "LeakyRelu", "Sin", "Floor", "Softmax")],
    *[f"c = {op}(a, b)" for op in ("Add", "Sub", "Mul", "Min", "Max", "Mean", "PRelu")],
    *[f"c = {op}(a, three)" for op in ("Div", "Pow", "Mod<fmod=1>")],
    "c = Mul(a, a)",
    "d = Sub(a, three) c = Reciprocal(d)",
    "d = Add(b, three) e = Sqrt(d) c = Log(e)",
    "g = Less(a, b) c = Where(g, a, three)",
    "d = Concat<axis=0>(a, w) c = Gather(d, rows)",
    "d = Pad(b, pads, three) c = Gather(d, rows)",
    "d = MatMul(a, w) c = BatchNormalization(d, v, v, v, positive)",
    "d = Mul(a, three) e = Cast<to=7>(d) c = Cast<to=1>(e)",
    "d = Mul(a, many) e = Cast<to=6>(d) f = Cast<to=3>(e) c = Cast<to=1>(f)",
    "d = ArgMax<axis=1>(a) e = Cast<to=1>(d) c = Add(a, e)",
    "d = ReduceMean(a) c = Add(d, b)",
]


@pytest.mark.parametrize("rule", RULES)
def test_no_value_leaves_its_bounds(tmp_path, rule):
    given = weights(w=(8, 8), v=(8,)) | {"three": floats(3), "many": floats(200)}
    given |= {"rows": np.arange(8) + 1, "pads": ints(1, 0, 1, 0), "positive": abs(given["v"])}
    text = (
        f"g (float[8,8] x, float[8,8] z) => (float[8,8] c) {{ a = Tanh(x) b = Sigmoid(z) {rule} }}"
    )
    path = save(tmp_path / "a.onnx", text, **{k: v for k, v in given.items() if k in rule})
    flow = DataFlow(run(tracer.load(path), Options()))
    low, high = Bounds(flow)[flow.outputs[0]]
    feeds = np.random.default_rng(0).normal(0, 3, (2, 8, 8)).astype("float32")
    (values,) = outputs(path, feeds)
    assert low - 1e-5 <= values.min() <= values.max() <= high + 1e-5
    assert high - low < 10 * max(np.ptp(values), 1)


def quantised(folder, before, step, zero=0, held=None, **given):
    """After quantises f to give r. Before does too, if it has a step `held`."""
    coding = "[q] q = QuantizeLinear(f, step, zero) r = DequantizeLinear(q, step, zero)"
    after = before.replace("r = Identity(f)", coding)
    given |= {"w": weights(w=(16, 16))["w"] / 4, "zero": np.int8(zero), "step": floats(held or 1)}
    return Pair(folder, after if held else before, after, given, step=floats(step))


def error(pair, scale=1):
    x = np.random.default_rng(0).normal(0, scale, (6, 16)).astype("float32")
    old, new = (outputs(path, [x])[0][:, -16:] for path in pair.paths)
    return np.linalg.norm(new - old) / np.linalg.norm(old)


def chain(ahead, behind="y = MatMul(r, w)", width=16):
    ports = f"g (float[6,16] x) => (float[6,{width}] y)"
    return f"{ports} {{ a = MatMul(x, w) {ahead} r = Identity(f) {behind} }}"


PLAIN, RELU = chain("f = Identity(a)"), chain("f = Relu(a)")
CURVED = chain("f = Identity(a)", "y = Tanh(r)")
JOINED = chain("s = Sigmoid(a) b = Mul(s, k) f = Concat<axis=1>(b, s)", "y = Identity(r)", 32)


@pytest.mark.parametrize(
    ("text", "step", "zero", "verdict", "words"),
    [
        (PLAIN, 0.03, 0, "same", "only --run on real data"),
        (PLAIN, 0, 0, "different", "the scale of q is 0"),
        (PLAIN, np.inf, 0, "different", "the scale of q is inf"),
        (PLAIN, 100, 0, "undecided", "may wipe out"),
        (PLAIN, 0.0006, 0, "undecided", "clips"),
        (CURVED, 1000, 0, "different", "in steps of 1000"),
        (JOINED, 320 / 255, -128, "different", "part of a concatenation that is from 0 to 1"),
        (chain("f = Sigmoid(a)"), 3, 0, "different", "values that are all from 0 to 1"),
        (chain("f = Tanh(a)"), 1 / 255, -128, "undecided", "acts as a relu"),
        (chain("s = Sigmoid(a) f = Add(s, k)"), 1 / 127, 0, "different", "from 320 to 321"),
    ],
)
def test_a_range_that_cannot_hold_its_tensor(tmp_path, text, step, zero, verdict, words):
    pair = quantised(tmp_path, text, step, zero, k=floats(320))
    assert (error(pair) < 0.05) == (verdict == "same")
    document = pair.diff().to_json()
    found = document["differences"] + document["undecided"]
    assert document["verdict"] == verdict
    assert words in " ".join([one["message"] for one in found] or document["conditions"])
    assert all(one["kind"] == "range" and "q" in one["after"] for one in found)


def test_a_range_that_starves_the_next_is_the_one_at_fault(tmp_path):
    coding = """[q] q = QuantizeLinear(f, step) r = DequantizeLinear(q, step) m = MatMul(r, w)
        p = QuantizeLinear(m, k) y = DequantizeLinear(p, k)"""
    after = RELU.replace("r = Identity(f) y = MatMul(r, w)", coding)
    pair = Pair(tmp_path, RELU, after, weights(w=(16, 16)), step=floats(1e-5), k=floats(0.3))
    assert error(pair) > 0.9
    assert "q" in pair.diff().to_json()["differences"][0]["after"]


@pytest.mark.parametrize(("limit", "verdict"), [(50, "same"), (2, "different")])
def test_a_clamp_after_a_norm_and_a_layer(tmp_path, limit, verdict):
    text = (
        "g (float[N,8] x) => (float[N,8] y) { n = LayerNormalization(x, g) m = MatMul(n, w) END }"
    )
    given = {"g": np.ones(8, "float32"), "low": floats(-limit), "high": floats(limit)}
    texts = [
        text.replace("END", end) for end in ("y = Neg(m)", "c = Clip(m, low, high) y = Neg(c)")
    ]
    assert Pair(tmp_path, *texts, given | weights(w=(8, 8))).diff().verdict == verdict
