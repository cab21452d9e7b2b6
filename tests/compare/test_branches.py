"""An If against another, against a Where, and against one of its arms."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, floats, outputs, weights

W = weights(w=(4, 4), v=(4, 4)) | {"far": floats(0.5)}
THEN, ELSE = "a = MatMul(x, w) t = Relu(a)", "b = MatMul(x, v) e = Tanh(b)"
BY_SCORE = "s = ReduceMax<keepdims=0>(x) c = Greater(s, far)"
# No probe is aimed through a sine, so the first arm is never taken.
BY_CHANCE = """s = ReduceMax<keepdims=0>(x) m = Mul(s, s) n = Sin(m) k = Sub(n, far) q = Abs(k)
    r = Log(q) lim = Constant<value=float{-12}>() c = Less(r, lim)"""
CONDITIONS = {"score": BY_SCORE, "flag": "c = Identity(flag)", "rare": BY_CHANCE}


def model(condition, body):
    flag = ", bool flag" * ("flag" in condition)
    return f"g (float[2,4] x{flag}) => (float[2,4] y) {{ {condition} {body} }}"


def branch(then=THEN, otherwise=ELSE, chooser="c", results="te"):
    arms = [
        f"{name}_branch = {name} () => (float[2,4] {result}) {{ {ops} }}"
        for name, result, ops in zip(("then", "else"), results, (then, otherwise))
    ]
    return f"[if] y = If({chooser})<{', '.join(arms)}>"


def where(then=THEN, otherwise=ELSE):
    return f"{then} {otherwise} [where] y = Where(c, t, e)"


def agrees(pair, condition):
    x = np.random.default_rng(0).uniform(-1, 0, (2, 4)).astype("float32")
    peaks = (0.1, 2, np.sqrt(np.pi / 6))  # the last has a sine of one half
    feeds = [[np.maximum(x, np.eye(2, 4, dtype="float32") * np.float32(n))] for n in peaks]
    if condition == "flag":
        feeds = [[x, np.array(flag)] for flag in (False, True)]
    return all(np.allclose(*[outputs(path, one)[0] for path in pair.paths]) for one in feeds)


WRONG_THEN, WRONG_ELSE = (
    THEN.replace("t = Relu", "[bad] t = Elu"),
    ELSE.replace("e = Tanh", "[bad] e = Erf"),
)
AFTERS = {
    "where": (where(), None),
    "where, wrong then": (where(WRONG_THEN), "bad"),
    "where, wrong else": (where(THEN, WRONG_ELSE), "bad"),
    "wrong then": (branch(WRONG_THEN), "bad"),
    "wrong else": (branch(THEN, WRONG_ELSE), "bad"),
    "negated": ("d = Not(c) " + branch(ELSE, THEN, "d", "et"), None),
    "swapped": (branch(ELSE, THEN, "c", "et"), "if"),
    "only then": (THEN + " y = Identity(t)", ""),
}


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("after", AFTERS)
def test_each_arm_is_compared(tmp_path, condition, after):
    (body, blamed), ops = AFTERS[after], CONDITIONS[condition]
    pair = Pair(tmp_path, model(ops, branch()), model(ops, body), W)
    assert agrees(pair, condition) == (blamed is None)
    document = pair.diff().to_json()
    assert document["verdict"] == ("same" if blamed is None else "different")
    first = document["differences"][:1]
    assert not blamed or any(blamed in one["after"] or blamed in one["fix"] for one in first)


@pytest.mark.parametrize(
    ("condition", "verdict"), [("score", "different"), ("flag", "different"), ("rare", "undecided")]
)
def test_an_arm_that_no_probe_takes_is_not_the_same(tmp_path, condition, verdict):
    ops = CONDITIONS[condition]
    pair = Pair(tmp_path, model(ops, branch()), model(ops, ELSE + " y = Identity(e)"), W)
    assert not agrees(pair, condition)
    assert pair.diff().verdict == verdict


@pytest.mark.parametrize("is_right", [True, False])
def test_a_flag_that_only_after_has(tmp_path, is_right):
    merged = model(CONDITIONS["flag"], branch(THEN if is_right else WRONG_THEN))
    pair = Pair(tmp_path, model("", THEN + " y = Identity(t)"), merged, W)
    x = W["w"][:2]
    left, right = outputs(pair.paths[0], [x]), outputs(pair.paths[1], [x, np.array(True)])
    assert np.allclose(left, right) == is_right
    document = pair.diff().to_json()
    assert document["verdict"] == ("same" if is_right else "different")
    assert not is_right or document["conditions"] == ["after's flag is true"]


def test_a_flag_that_only_before_has(tmp_path):
    pair = Pair(
        tmp_path, model(CONDITIONS["flag"], branch()), model("", THEN + " y = Identity(t)"), W
    )
    first = pair.diff().to_json()["differences"][0]
    assert first["message"].startswith("only where flag is false: ")
