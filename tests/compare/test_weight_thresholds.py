"""A pair of models on either side of each threshold for stored weights."""

import numpy as np
import onnx
import pytest

import tracer
from tests.compare.coded import WEIGHTS, coded, diff, floating
from tests.compare.graphs import Pair, floats, weights
from tests.models import save


def verdict_of_codes(folder, after, before=WEIGHTS):
    return diff(folder, before, after)["verdict"]


@pytest.mark.parametrize(
    ("spread", "verdict"), [(0.1, "same"), (0.5, "undecided"), (1, "undecided"), (2, "different")]
)
def test_the_share_of_codes_that_are_not_the_nearest(tmp_path, spread, verdict):
    """Noise of `spread` steps either way moves 5%, 25%, 50% and 75% of them."""
    noise = np.random.default_rng(1).uniform(-spread, spread, (48, 4, 32))
    assert verdict_of_codes(tmp_path, coded(60, 32, noise=noise)) == verdict


@pytest.mark.parametrize(
    ("share", "steps", "verdict"),
    [
        (0.01, 2, "different"),
        (0.05, 2, "undecided"),
        (0.05, 3, "undecided"),
        (0.05, 5, "different"),
    ],
)
def test_how_many_codes_tuning_moves_and_how_far(tmp_path, share, steps, verdict):
    random = np.random.default_rng(1)
    noise = random.choice([-steps, 0, steps], (48, 4, 32), p=[share / 2, 1 - share, share / 2])
    assert verdict_of_codes(tmp_path, coded(100, 32, noise=noise)) == verdict


@pytest.mark.parametrize(("steps", "verdict"), [(7, "same"), (4, "different")])
def test_the_fewest_steps_of_8_bit_codes(tmp_path, steps, verdict):
    assert verdict_of_codes(tmp_path, coded(steps)) == verdict


@pytest.mark.parametrize(("steps", "verdict"), [(3, "same"), (1.4, "different")])
def test_the_least_range_of_4_bit_codes(tmp_path, steps, verdict):
    text = """g (float[2,128] x) => (float[2,48] y) { q = QuantizeLinear<output_dtype=22>(w, step)
        r = DequantizeLinear(q, step) y = Gemm<transB=1>(x, r) }"""
    model = onnx.load(
        save(tmp_path / "b.onnx", text, w=WEIGHTS, step=WEIGHTS.max() / np.float32(steps))
    )
    model.opset_import[0].version = 21
    onnx.save(model, tmp_path / "b.onnx")
    assert tracer.diff(floating(tmp_path / "a.onnx"), tmp_path / "b.onnx").verdict == verdict


@pytest.mark.parametrize(("count", "verdict"), [(16, "same"), (64, "different")])
def test_the_fewest_codes_that_are_equal_only_as_copies(tmp_path, count, verdict):
    before, after = (coded(7, count, WEIGHTS[:1, :count]) for _ in range(2))
    after.scale *= 1.02
    assert verdict_of_codes(tmp_path, after, before) == verdict


@pytest.mark.parametrize(("level", "verdict"), [(0.04, "same"), (0.02, "different")])
def test_the_outliers_of_a_palette(tmp_path, level, verdict):
    """The weights' mean size is 0.04. Twice those levels leave out 11% and 42% of them."""
    text = """g (float[2,128] x) => (float[2,48] y) {
        w = Gather(levels, codes) y = Gemm<transB=1>(x, w) }"""
    given = {"levels": floats(-level, level), "codes": (WEIGHTS > 0).astype("uint8")}
    after = save(tmp_path / "b.onnx", text, **given)
    assert tracer.diff(floating(tmp_path / "a.onnx"), after).verdict == verdict


@pytest.mark.parametrize(("factor", "verdict"), [(1.0005, "same"), (1.002, "different")])
def test_a_slight_factor_in_a_folded_batch_norm(tmp_path, factor, verdict):
    before = """g (float[1,6,8,8] x) => (float[1,4,8,8] y) { c = Conv(x, k)
        y = BatchNormalization<epsilon=0.0>(c, ones, zeros, zeros, ones) }"""
    after = "g (float[1,6,8,8] x) => (float[1,4,8,8] y) { y = Conv(x, k) }"
    given = weights(k=(4, 6, 1, 1)) | {"ones": floats(1, 1, 1, 1), "zeros": floats(0, 0, 0, 0)}
    folded = given["k"] * floats(1, 1, factor, 1).reshape(4, 1, 1, 1)
    document = Pair(tmp_path, before, after, given, k=folded).diff().to_json()
    assert document["verdict"] == verdict
    assert "0.05%" in str(document["conditions"]) or "1.002 in channel 2" in str(document)


@pytest.mark.parametrize(("run", "verdict"), [(1, "undecided"), (32, "different")])
def test_errors_that_neighbours_share(tmp_path, run, verdict):
    """A third of the codes are one off: at random, or block by block."""
    moves = np.random.default_rng(1).choice([-1, 0, 0, 0, 0, 1], (48, 4, 32 // run))
    assert verdict_of_codes(tmp_path, coded(60, 32, noise=moves)) == verdict
