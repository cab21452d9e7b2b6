"""A change is no difference if later ops drop the elements that it reaches."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, floats, ints, outputs, weights

W = weights(w=(8, 8), v=(8, 8), u=(8, 8), table=(6, 8), k=(4, 4, 3, 3), k2=(4, 4, 3, 3))
W |= weights(grid=(8, 8), gain=8)
W |= {name: W[name] / 3 for name in "wvu"} | {"zero": floats(0), "low": floats(-1e4)}
W |= {f"at{n}": ints(n) for n in range(9)} | {"first": np.array(0), "sides": ints(2, 3)}
W |= {"starts": ints(1, 1), "ends": ints(-1, -1), "pads": ints(0, 0, 1, 1, 0, 0, 1, 1)}
W |= {"kept": floats(1, 1, 1, 1, 0, 0)[:, None], "pruned": W["v"] * (np.arange(8) < 6)[:, None]}
W |= {"final": np.array(-1), "flags": W["kept"] > 0}
TOKENS, MASKED = "float[1,6,8] x", "float[1,6,8] x, int64[1,6] mask"
LAYERS = "a = Add(x, table) b = MatMul(a, w) c = Relu(b) d = MatMul(c, v) "
BY_MASK = "real = Cast<to=1>(mask) each = Unsqueeze(real, at2) "
CONVS = "a = Add(x, grid) b = Conv<pads=[1,1,1,1]>(a, k) c = Relu(b) d = Conv(c, k2) "
ATTENTION = """q = MatMul(x, w) k_ = MatMul({0}, v) values = MatMul({0}, u) off = Equal(mask, at0)
    t = Transpose<perm=[0,2,1]>(k_) s = MatMul(q, t) bias = Where(off, low, zero) z = Add(s, bias)
    p = Softmax(z) m = MatMul(p, values) y = MatMul(m, w)"""


def pair_of(folder, inputs, before, after=None, **changed):
    texts = [f"g ({inputs}) => (float[] y) {{ {body} }}" for body in (before, after or before)]
    return Pair(folder, *texts, W, **changed)


def moved(name, at):
    array = W[name].copy()
    array[at] += 2
    return {name: array}


def kinds(pair):
    found = pair.diff().to_json()
    return found["verdict"], {one["kind"] for one in found["undecided"]}


# The ops, a change that they drop, and a like change that they keep.
CASES = {
    "first token": (LAYERS + "y = Gather<axis=1>(d, first)", "table", 3, 0),
    "slice": (LAYERS + "y = Slice(d, at0, at4, at1)", "table", np.s_[4:], np.s_[3:]),
    "product": (LAYERS + "e = Mul(d, kept) y = ReduceSum(e, at1)", "table", 5, 3),
    "where": (LAYERS + "e = Where(flags, d, zero) y = MatMul(e, u)", "table", 4, 1),
    "channels": (LAYERS + "y = Slice(d, at0, at6, at2)", "v", np.s_[2, 7], np.s_[2, 5]),
    "pruned": ("b = MatMul(x, w) c = Relu(b) y = MatMul(c, pruned)", "w", np.s_[1, 6], np.s_[1, 5]),
    "corner": (CONVS + "y = Slice(d, at0, at2, at2)", "grid", np.s_[5:], np.s_[4:]),
}


@pytest.mark.parametrize("is_kept", [False, True])
@pytest.mark.parametrize("name", CASES)
def test_a_changed_constant(name, is_kept, tmp_path):
    body, constant, *places = CASES[name]
    shape = (1, 4, 8, 8) if name == "corner" else (1, 6, 8)
    pair = pair_of(tmp_path, f"float{list(shape)} x", body, **moved(constant, places[is_kept]))
    assert pair.agrees(shape) != is_kept
    verdict, doubts = kinds(pair)
    assert verdict == "different" if is_kept else (verdict, doubts) == ("undecided", {"discarded"})


@pytest.mark.parametrize(("start", "verdict"), [("at1", "undecided"), ("at0", "different")])
def test_padding_under_a_border_that_is_cropped(start, verdict, tmp_path):
    body = f'p = Pad<mode="{{}}">(x, pads) c = Conv(p, k) s = Expand({start}, at2) '
    body += "y = Slice(c, s, ends, sides)"
    pair = pair_of(tmp_path, "float[1,4,8,8] x", body.format("constant"), body.format("reflect"))
    assert pair.agrees((1, 4, 8, 8)) == (verdict == "undecided")
    assert pair.diff().verdict == verdict


def test_a_small_change_that_is_kept_shows_beside_a_large_one_that_is_not(tmp_path):
    table = W["table"] + floats(0.01, 0, 0, 100, 0, 0)[:, None]
    pair = pair_of(tmp_path, TOKENS, CASES["first token"][0], table=table)
    assert not pair.agrees((1, 6, 8))
    assert pair.diff().verdict == "different"


def agree_on_masks(pair):
    x, masks = weights(x=(1, 6, 8))["x"], (ints(1, 1, 1, 1, 1, 1), ints(1, 0, 1, 1, 0, 0))
    return all(np.allclose(*[outputs(p, [x, m[None]]) for p in pair.paths]) for m in masks)


def test_padded_tokens_that_only_one_model_zeroes(tmp_path):
    pooled = BY_MASK + "h = {} b = MatMul(h, w) c = Tanh(b) e = Mul(c, each) y = ReduceSum(e, at1)"
    attended = BY_MASK + "h = {} " + ATTENTION.format("h")
    for body in (pooled, attended):
        pair = pair_of(tmp_path, MASKED, body.format("Mul(x, each)"), body.format("Identity(x)"))
        assert agree_on_masks(pair)
        assert kinds(pair) == ("undecided", {"discarded"})


def test_a_mask_that_is_an_input_may_keep_every_token(tmp_path):
    body = LAYERS + BY_MASK + "e = Mul(d, each) y = ReduceSum(e, at1)"
    pair = pair_of(tmp_path, MASKED, body, **moved("table", 5))
    assert not agree_on_masks(pair)
    assert pair.diff().verdict == "different"


def test_attention_carries_a_change_to_the_first_token(tmp_path):
    body = "h = Add(x, table) " + ATTENTION.format("h").replace("y =", "all =")
    pair = pair_of(tmp_path, MASKED, body + " y = Gather<axis=1>(all, first)", **moved("table", 2))
    assert not agree_on_masks(pair)
    assert pair.diff().verdict == "different"
