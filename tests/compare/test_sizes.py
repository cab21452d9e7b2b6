"""The sizes that a diff chooses meet what both models ask, with no flags."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, ints, outputs, weights

# Spellings of x * x that no proof takes for each other, so that sizes have to be chosen.
SQUARE, PROBED = "y = Mul(z, z)", "a1 = Abs(z) y = Mul(a1, a1)"
DECODER = """g (float[batch, seq, 4] x, float[batch, past, 4] cache, int64[batch, total] mask)
=> (float y) {{
    keys = Concat<axis = 1>(cache, x)
    shape = Shape(keys) length = Gather(shape, one)
    m = Cast<to = 1>(mask)
    {reading}
    column = Unsqueeze(seen, last) z = Mul(keys, column)
    {end}
}}"""
NUMBERS = {"one": ints(1), "zero": ints(0), "last": ints(-1)}
READINGS = {
    "whole": "seen = Identity(m)",
    "sliced": "seen = Slice(m, zero, length, one)",
    "indexed": "n = Squeeze(length) a = Squeeze(zero) b = Squeeze(one) at = Range(a, n, b) "
    "seen = Gather<axis = 1>(m, at)",
}


@pytest.mark.parametrize("reading", READINGS.values(), ids=READINGS)
def test_a_mask_is_as_long_as_the_cache_and_the_new_tokens(tmp_path, reading):
    texts = [DECODER.format(reading=reading, end=end) for end in (SQUARE, PROBED)]
    pair = Pair(tmp_path, *texts, NUMBERS)
    found = pair.diff().to_json()
    assert found["verdict"] == "same"
    sizes = found["sizes"][0]
    assert sizes["total"] == sizes["past"] + sizes["seq"] < 20
    assert len({*sizes.values()}) == 4
    batch, seq, past, total = (sizes[name] for name in ("batch", "seq", "past", "total"))
    feeds = [np.ones((batch, n, 4), "float32") for n in (seq, past)]
    outputs(pair.paths[0], [*feeds, np.ones((batch, total), "int64")])


def test_the_proof_has_the_linked_sizes(tmp_path):
    texts = [DECODER.format(reading=READINGS[one], end=SQUARE) for one in ("sliced", "whole")]
    found = Pair(tmp_path, *texts, NUMBERS).diff().to_json()
    assert (found["verdict"], found["sizes"]) == ("same", [])


def test_a_length_that_must_divide(tmp_path):
    text = "g (float[N, T] x) => (float y) {{ z = Reshape(x, frames) {} }}"
    pair = Pair(tmp_path, text.format(SQUARE), text.format(PROBED), {"frames": ints(0, -1, 35)})
    found = pair.diff().to_json()
    assert found["verdict"] == "same"
    assert all(sizes["T"] % 35 == 0 for sizes in found["sizes"]) and found["sizes"]


def test_an_area_that_a_dense_layer_fixes(tmp_path):
    text = "g (float[N, 1, H, W] x) => (float y) {{ f = Flatten(x) z = MatMul(f, w) {} }}"
    pair = Pair(tmp_path, text.format(SQUARE), text.format(PROBED), weights(w=(49, 3)))
    found = pair.diff().to_json()
    assert found["verdict"] == "same"
    assert found["sizes"][0]["H"] * found["sizes"][0]["W"] == 49


def test_sizes_that_only_after_links(tmp_path):
    text = "g (float[{}, 4] a, float[{}, 4] b) => (float y) {{ z = Add(a, b) {} }}"
    pair = Pair(tmp_path, text.format("N", "M", SQUARE), text.format("K", "K", SQUARE))
    assert pair.diff().to_json()["verdict"] == "same"


def test_sound_that_strides_wear_down(tmp_path):
    text = "g (float[N, 1, T] x) => (float y) {{ z = Conv<strides = [160]>(x, w) {} }}"
    pair = Pair(tmp_path, text.format(SQUARE), text.format(PROBED), weights(w=(3, 1, 400)))
    size = pair.diff().to_json()["sizes"][0]["T"]
    assert outputs(pair.paths[0], [np.ones((1, 1, size), "float32")])[0].shape[-1] == 2


@pytest.mark.parametrize("height", [64, 65536])
def test_another_height_is_not_taken_for_the_batch(tmp_path, height):
    text = "g (float[N, {}, 32, 3] x) => (float y) {{ y = Relu(x) }}"
    found = Pair(tmp_path, text.format(32), text.format(height)).diff().to_json()
    assert found["inputs"][0]["permutation"] is None
    assert [one["kind"] for one in found["differences"]] == ["input-shape"]


def test_a_batch_that_moved_is_followed(tmp_path):
    before = "g (float[N, 5, 3] x) => (float y) { y = Relu(x) }"
    after = "g (float[T, 1, 3] x) => (float y) { t = Transpose<perm = [1, 0, 2]>(x) y = Relu(t) }"
    found = Pair(tmp_path, before, after).diff().to_json()
    assert (found["verdict"], found["inputs"][0]["permutation"]) == ("same", [1, 0, 2])


@pytest.mark.parametrize("spare", [0, 1 << 26])
def test_a_size_that_is_too_large_to_test_is_a_condition(tmp_path, monkeypatch, spare):
    """One more in each of six sizes of 2 makes a test eleven times as large as the first."""
    monkeypatch.setattr("tracer.compare.checks.size_trials._LARGEST_TENSOR", spare)
    inputs = ", ".join(f"float[N{at}{', 1' * at}] x{at}" for at in range(1, 7))
    total = "s = Sum(x1, x2, x3, x4, x5, x6) z = Sin(s)"
    ends = [f"{end.replace('y =', 'q =')} y = Softmax<axis = 0>(q)" for end in (SQUARE, PROBED)]
    texts = [f"g ({inputs}) => (float y) {{ {total} {end} }}" for end in ends]
    found = Pair(tmp_path, *texts).diff().to_json()
    assert found["verdict"] == "same"
    assert any("too large to test" in one for one in found["conditions"]) == (not spare)
