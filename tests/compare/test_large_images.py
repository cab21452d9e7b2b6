"""A large image of a fixed size is tested as a small one, unless that could change the verdict."""

import pytest

import tracer
from tests.compare.graphs import Pair, floats, ints, weights

SHARED = weights(w=(8, 1, 3, 3), v=(1, 8, 3, 3)) | {
    "zero": ints(0),
    "far": ints(600),
    "rows": ints(2),
    "side": floats(768),
}
STRIDED = "b = Conv<strides = [2, 2], {}>(a, v)"
SAME, LATE = 'auto_pad = "SAME_UPPER"', "pads = [0, 0, 1, 1]"
SQUARE, PROBED = "c = Mul(a, a)", "m = Abs(a) c = Mul(m, m)"
BY_HEIGHT = "s = Shape(a) n = Gather(s, rows) h = Cast<to = 1>(n) b = Div(c, h)"
POOL = "MaxPool<kernel_shape = [2, 1], dilations = [{0}, 1], pads = [1, 0, 1, 0]>"


def model(side, middle):
    return f"""g (float[1, 1, {side}, {side}] x) => (float y) {{
        a = Conv<pads = [1, 1, 1, 1]>(x, w) {middle} y = Neg(b) }}"""


@pytest.mark.parametrize(
    ("side", "before", "after", "verdict", "is_shrunk"),
    [
        (768, "b = Relu(a)", "b = Tanh(a)", "different", True),
        (768, f"{SQUARE} b = Relu(c)", f"{PROBED} b = Relu(c)", "same", True),
        (768, STRIDED.format(SAME), STRIDED.format("pads = [1, 1, 0, 0]"), "different", True),
        (769, STRIDED.format(SAME), STRIDED.format(LATE), "different", True),
        # These agree only at the true size, and those only on a small image.
        (768, f"{SQUARE} {BY_HEIGHT}", f"{PROBED} b = Div(c, side)", "same", False),
        (768, "b = Relu(a)", "b = Slice(a, zero, far, rows)", "different", False),
        (256, "b = Relu(a)", "b = Tanh(a)", "different", False),
    ],
)
def test_the_verdict_is_that_of_the_true_size(tmp_path, side, before, after, verdict, is_shrunk):
    pair = Pair(tmp_path, model(side, before), model(side, after), SHARED)
    found = tracer.diff(*pair.paths).to_json()
    assert found["verdict"] == verdict
    assert pair.agrees((1, 1, side, side)) == (verdict == "same")
    assert bool(found["shrunk"]) == is_shrunk
    assert found["inputs"][0]["after"]["shape"] == [1, 1, side, side]


def test_the_small_image_has_room_for_wide_windows(tmp_path):
    texts = [model(1152, f"b = {POOL.format(n)}(a)") for n in (100, 101)]
    found = tracer.diff(*Pair(tmp_path, *texts, SHARED).paths).to_json()
    assert found["verdict"] == "different"
    assert found["shrunk"] == [{"size": 1152, "tested": 384}]
