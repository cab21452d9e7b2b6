"""What the diff proves at every size with no probe, and what it must leave to a test."""

import pytest

from tests.compare.graphs import Pair, floats, ints, weights
from tracer.compare.probing.probes import Probes

W = weights(kernel=(4, 3, 3, 3), first=(4, 4), second=(4, 4)) | {"zero": floats(0)}
CONV = """g (float[N,3,H,W] x) => (float[N,4,H,W] y) {
    [conv] a = Conv<pads=[1,1,1,1]>(x, kernel) [act] y = Relu(a) }"""
LAST = """g (float[n,h,w,3] image) => (float[n,h,w,4] y) {
    x = Transpose<perm=[0,3,1,2]>(image) a = Conv<pads=[1,1,1,1]>(x, kernel)
    b = Transpose<perm=[0,2,3,1]>(a) y = Max(b, zero) }"""
CHAIN = """g (float[N,T,4] x) => (float[N,T,4] y) {
    [act] a = Sigmoid(x) [fc1] b = MatMul(a, first) [wave] c = Sin(b)
    [fc2] y = MatMul(c, second) }"""


def bases(found):
    return {name: one["basis"] for one in found.to_json()["matches"] for name in one["before"]}


def test_another_layout_and_spelling_are_proved_with_no_probe(tmp_path, monkeypatch):
    monkeypatch.delattr(Probes, "normal")
    found = Pair(tmp_path, CONV, LAST, W).diff()
    assert bases(found) == {"conv": "proved", "act": "proved"}
    assert found.to_json()["sizes"] == []
    assert "2 proved at every size" in repr(found)


def test_the_proof_goes_on_past_a_region_that_needs_a_test(tmp_path):
    pieces = "n = Neg(x) e = Exp(n) s = Add(e, one) a = Reciprocal(s)"
    pair = Pair(tmp_path, CHAIN, CHAIN.replace("a = Sigmoid(x)", pieces), W, one=floats(1))
    assert pair.agrees((2, 3, 4))
    found = bases(pair.diff())
    assert (found["act"], found["wave"], found["fc2"]) == ("tested", "proved", "proved")


@pytest.mark.parametrize(("back", "verdict"), [("[1,0,2]", "same"), ("[0,1,2]", "different")])
def test_layers_that_take_their_rows_in_another_order(tmp_path, back, verdict):
    """Equal weights alone must not make the proof take two results for one."""
    before = CHAIN.replace("N,T", "3,3")
    pieces = (
        "t = Transpose<perm=[1,0,2]>(x) n = Neg(t) e = Exp(n) s = Add(e, one) a = Reciprocal(s)"
    )
    after = before.replace("a = Sigmoid(x)", pieces)
    after = after.replace(
        "y = MatMul(c, second)", f"d = MatMul(c, second) y = Transpose<perm={back}>(d)"
    )
    pair = Pair(tmp_path, before, after, W, one=floats(1))
    assert pair.agrees((3, 3, 4)) == (verdict == "same")
    assert pair.diff().verdict == verdict


def test_a_factor_ahead_of_a_layer_is_not_lost_behind_it(tmp_path):
    pair = Pair(tmp_path, CHAIN, CHAIN.replace("b = MatMul(a,", "d = Add(a, a) b = MatMul(d,"), W)
    assert pair.diff().verdict == "different"


def test_formulas_that_agree_only_on_small_sizes_are_not_proved(tmp_path):
    text = "g (float[T,4] x) => (float[?,4] y) { [cut] a = Slice(x, start, end) y = Sin(a) }"
    pair = Pair(tmp_path, text, text, {"start": ints(0), "end": ints(2000)}, end=ints(3000))
    assert "proved" not in bases(pair.diff()).values()


def test_a_bound_that_one_model_puts_on_a_size_holds_for_both(tmp_path):
    text = """g (float[T,4] x) => (float[?,4] y) {
        n = Shape<end=1>(x) m = Squeeze(n) r = Range(nil, m, unit) p = Gather(table, r)
        BODY [wave] y = Sin(a) }"""
    bodies = "a = Add(x, p)", "c = Slice(x, start, end) a = Add(c, p)"
    given = {"nil": ints(0)[0], "unit": ints(1)[0], "start": ints(0), "end": ints(50)}
    texts = [text.replace("BODY", body) for body in bodies]
    assert bases(Pair(tmp_path, *texts, given | weights(table=(50, 4))).diff())["wave"] == "proved"
