"""The stated conditions hold at exactly the sizes at which onnxruntime runs the model."""

import numpy as np
import pytest

from tests.models import real_shapes, traced

DOWN = "Conv<strides=[2], pads=[%d,%d]>"
MODELS = {
    "pad one side": (
        f"""a = {DOWN % (1, 0)}(x, w)  b = {DOWN % (1, 0)}(a, w)  c = {DOWN % (1, 0)}(b, w)
        u = Resize(c, "", twice)  y = Concat<axis=1>(u, b)""",
        ["H % 8 < 4", "H >= 8"],
    ),
    "pad both sides": (
        f"""a = {DOWN % (1, 1)}(x, w)  b = {DOWN % (1, 1)}(a, w)  c = {DOWN % (1, 1)}(b, w)
        u = Resize(c, "", twice)  y = Concat<axis=1>(u, b)""",
        ["-H % 8 < 4"],
    ),
    "a pyramid that broadcasts": (
        f"""a = {DOWN % (1, 1)}(x, w)  b = {DOWN % (1, 1)}(a, w)  c = {DOWN % (1, 1)}(b, w)
        u = Resize(c, "", twice)  y = Add(u, b)""",
        ["-H % 8 < 4 or H in [1, 2, 3, 4]"],
    ),
    "patches with positions": (
        """n = Shape<start=2>(x)  part = Slice(table, zero, n, two)  s = Concat<axis=1>(x, part)
        z = Reshape(x, pairs)  y = Identity(s)""",
        ["H % 2 == 0", "H <= 20"],
    ),
    "valid convs": ("a = Conv(x, w)  y = Conv(a, w)", ["H >= 5"]),
    "patches": ("y = Reshape(x, patches)", ["H % 6 == 0"]),
    "embedded positions": (
        "n = Size(x)  at = Range(origin, n, step)  y = Gather<axis=2>(table, at)",
        ["H <= 20"],
    ),
    "positions": (
        "n = Shape<start=2>(x)  part = Slice(table, zero, n, two)  y = Add(x, part)",
        ["H <= 20"],
    ),
}
WEIGHTS = {
    "w": (1, 1, 3),
    "table": (1, 1, 20),
    "twice": np.array([1, 1, 2], "float32"),
    "patches": np.array([1, -1, 6]),
    "pairs": np.array([1, -1, 2]),
    "zero": np.array([0]),
    "origin": np.int64(0),
    "step": np.int64(1),
    "two": np.array([2]),
}


@pytest.mark.parametrize("name", MODELS)
def test_conditions_are_short_and_exact(model, name):
    body, expected = MODELS[name]
    path = model(f"g (float[1,1,H] x) => (float[?,?,?] y) {{ {body} }}", **WEIGHTS)
    document = traced(path)
    conditions = document["conditions"]
    assert [text for text in conditions if text not in document["limits"]] == expected
    for size in range(1, 34):
        holds = all(eval(text, {"H": size}) for text in conditions)
        assert holds == (real_shapes(path, x=(1, 1, size)) is not None), size


def test_conditions_among_inputs(model):
    text = """g (float[A,4] a, float[B,4] b, float[C,4] c) => (float[?,?] y) {
        ab = Concat<axis=1>(a, b)
        cc = Concat<axis=1>(c, c)
        y = Add(ab, cc)
    }"""
    assert traced(model(text))["conditions"] == ["B == A", "{A, C} are equal or 1"]


def test_the_log_does_not_promise_that_a_model_with_an_unknown_op_runs(model, trace):
    text = "g (float[1,1,H] x) => (float[?,?,?] z) { y = Conv(x, w)  z = acme.Odd(y) }"
    assert "runs only if H is at least 3" in trace(model(text, w=(1, 1, 3))).out
