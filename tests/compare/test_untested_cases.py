"""Pairs that differ only where no test goes. A verdict of "same" must then name that case."""

import numpy as np
import pytest

import tracer
from tests.compare.graphs import Pair, floats, ints, outputs
from tests.dialects.ncnn.oracle import Case, computed, run
from tests.models import save

NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "two": floats(2), "naught": floats(0)}
NUMBERS |= {"unit": floats(1), "start": ints(0), "large": floats(1e4)}


def conditions(found):
    document = found.to_json()
    assert document["verdict"] == "same"
    return "; ".join(document["conditions"])


def differ(pair, *feeds):
    ours, theirs = (outputs(path, [np.float32(one) for one in feeds])[0] for path in pair.paths)
    return ours.shape != theirs.shape or not np.allclose(ours, theirs, atol=0)


@pytest.mark.parametrize("curve", ["Pow(at, two)", "Mul(at, at)"])
@pytest.mark.parametrize("onset", [100, 5000])
def test_a_limit_behind_a_power(tmp_path, curve, onset):
    plain = "g (float[T] x) => (float[T] y) { y = Relu(x) }"
    limited = f"""g (float[T] x) => (float[T] y) {{
        s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) at = Cast<to=1>(r)
        far = {curve} near = Less(far, limit) z = Relu(x) y = Where(near, z, naught) }}"""
    pair = Pair(tmp_path, plain, limited, NUMBERS | {"limit": floats(onset**2)})
    assert not differ(pair, np.ones(onset))
    assert differ(pair, np.ones(onset + 1))
    found = pair.diff()
    assert found.verdict == "different" or (onset > 256 and "sizes above" in conditions(found))


SELECTED = """g (float[12] x) => (float y) {{
    mask = Greater(x, naught) some = Compress(x, mask) {} }}"""


def test_an_empty_selection(tmp_path):
    largest = "y = ReduceMax<keepdims=0>(some)"
    padded = "z = ReduceMax<keepdims=0>(some) y = Identity(z)"
    plain = Pair(tmp_path, *map(SELECTED.format, (largest, padded)), NUMBERS)
    assert not conditions(plain.diff())
    mean = "y = ReduceMean<keepdims=0>(some)"
    divided = "z = ReduceSum<keepdims=0>(some) n = Size(some) f = Cast<to=1>(n) y = Div(z, f)"
    pair = Pair(tmp_path, *map(SELECTED.format, (mean, divided)), NUMBERS)
    assert differ(pair, -np.ones(12))
    assert "depends on data is 0" in conditions(pair.diff())


def test_two_selections(tmp_path):
    text = """g (float[12] x) => (float y) {{
        high = Greater(x, naught) low = Less(x, unit) a = Compress(x, high) b = Compress(x, low)
        sa = ReduceSum<keepdims=0>(a) sb = ReduceSum<keepdims=0>(b) sum = Add(sa, sb)
        n = Size({}) f = Cast<to=1>(n) y = Div(sum, f) }}"""
    pair = Pair(tmp_path, text.format("a"), text.format("b"), NUMBERS)
    assert differ(pair, np.arange(12))
    found = pair.diff()
    assert found.verdict != "same" or "not all equal" in conditions(found)


def test_a_value_that_float16_makes_zero(tmp_path):
    plain = "g (float[4] x) => (float[4] y) { z = Sigmoid(x) y = Mul(z, large) }"
    halved = plain.replace("y = Mul(z,", "h = Cast<to=10>(z) f = Cast<to=1>(h) y = Mul(f,")
    pair = Pair(tmp_path, plain, halved, NUMBERS)
    assert not outputs(pair.paths[1], [np.full(4, -20, "float32")])[0].any()
    assert "float16 makes it 0" in conditions(pair.diff())


def test_a_proof_that_does_not_hold_for_an_empty_cache(tmp_path):
    text = """g (float[seq, 2] x, float[past, 2] cache) => (float[] y, float[] present) {{
        present = Concat<axis=0>(cache, x) s = Shape(cache) n = Gather(s, zero)
        m = {} f = Cast<to=1>(m) y = Add(x, f) }}"""
    plain, clamped, added = map(text.format, ("Identity(n)", "Max(n, one)", "Add(n, zero)"))
    assert not conditions(Pair(tmp_path, plain, added, NUMBERS).diff())
    pair = Pair(tmp_path, plain, clamped, NUMBERS)
    assert differ(pair, np.ones((1, 2)), np.ones((0, 2)))
    assert conditions(pair.diff()) == "the cache is not empty"


def test_a_dilated_same_pool(tmp_path):
    text = """g (float[1,1,9] x) => (float[] y) {{
        y = MaxPool<kernel_shape=[3], dilations=[2], {}>(x) }}"""
    pair = Pair(tmp_path, text.format("pads=[2,2]"), text.format('auto_pad="SAME_UPPER"'))
    assert differ(pair, np.ones((1, 1, 9)))
    assert "dilated SAME pool" in conditions(pair.diff())


def ncnn_diff(folder, layer, ops, size):
    text = f"g (float[{size}] x0) => (float[{size}] y0) {{ {ops} }}"
    path = Case(layer, [(size,)]).write(folder)
    return path, tracer.diff(save(folder / "m.onnx", text, two=floats(2)), path)


@pytest.mark.parametrize(("size", "verdict"), [(3, "same"), (16, "different")])
def test_ncnns_power_of_a_negative_number(tmp_path, size, verdict):
    path, found = ncnn_diff(tmp_path, "BinaryOp 0=6 1=1 2=2.0", "y0 = Pow(x0, two)", size)
    feeds = {"x0": np.arange(size, dtype="float32") - 2}
    np.testing.assert_allclose(computed(path, feeds)[0], run(path, feeds, ["y0"])[0], rtol=1e-5)
    assert found.verdict == verdict


def test_ncnns_floor_division(tmp_path):
    _, found = ncnn_diff(tmp_path, "BinaryOp 0=15 1=1 2=2.0", "z = Div(x0, two) y0 = Floor(z)", 16)
    assert "floor division" in conditions(found)


def test_ties_in_pytorchs_topk(tmp_path):
    import torch

    class Best(torch.nn.Module):
        def forward(self, x):
            return x.topk(3).indices

    torch.export.save(torch.export.export(Best(), (torch.ones(40),)), tmp_path / "m.pt2")
    text = "g (float[40] x) => (int64[3] y) { values, y = TopK(x, k) }"
    path = save(tmp_path / "m.onnx", text, k=ints(3))
    assert Best()(torch.ones(40)).tolist() != outputs(path, [np.ones(40, "float32")])[0].tolist()
    assert "topk" in conditions(tracer.diff(tmp_path / "m.pt2", path))
    assert not conditions(tracer.diff(tmp_path / "m.pt2", tmp_path / "m.pt2"))
