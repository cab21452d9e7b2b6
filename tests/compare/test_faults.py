"""Each kind of fault is named, at its op, and once."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, floats, ints, outputs, weights

W = weights(w1=(6, 3, 3, 3), b1=(6,), w2=(6, 6, 3, 3), b2=(6,), gamma=(6,), beta=(6,))
W |= weights(1, dense=(5, 360), bias=(5,), square=(5, 5))
W |= {"zero": floats(0), "six": floats(6), "twice": floats(1, 1, 2, 2), "shape": ints(1, 3, 6, 10)}
W |= {"start": ints(0), "end": ints(5), "width": ints(3)}
NET = """g (float[1,6,10,3] x) => (float[1,5] y) {
    [move] t = Transpose<perm=[0,3,1,2]>(x)
    [conv1] a = Conv<pads=[0,0,1,1], strides=[2,2]>(t, w1, b1)
    [act] b = Clip(a, zero, six)
    [conv2] c = Conv<pads=[1,1,1,1]>(b, w2, b2)
    [norm] d = InstanceNormalization<epsilon=1e-5>(c, gamma, beta)
    [minus] e = Sub(d, b)
    [join] f = Concat<axis=1>(e, b)
    [up] h = Resize<mode="linear">(f, , twice)
    [cut] i = Slice(h, start, end, width)
    [soft] j = Softmax<axis=1>(i)
    [flat] k = Flatten(j)
    [fc1] l = Gemm<transB=1>(k, dense, bias)
    [tanh] m = Sin(l)
    [fc2] y = MatMul(m, square)
}"""
FAULTS = [
    ("layout", "move", "Transpose<perm=[0,3,1,2]>(x)", "Reshape(x, shape)", {}),
    ("padding", "conv1", "pads=[0,0,1,1]", "pads=[1,1,0,0]", {}),
    ("window", "conv2", "pads=[1,1,1,1]", "pads=[2,2,2,2], dilations=[2,2]", {}),
    ("activation", "act", "Clip(a, zero, six)", "Relu(a)", {}),
    ("activation", "fc2", "[tanh] m = Sin(l)", "m = Identity(l)", {}),
    ("epsilon", "norm", "1e-5", "1e-1", {}),
    ("operands", "minus", "Sub(d, b)", "Sub(b, d)", {}),
    ("operands", "join", "(e, b)", "(b, e)", {}),
    ("wiring", "minus", "Sub(d, b)", "Sub(d, a)", {}),
    ("resize", "up", '"linear"', '"nearest"', {}),
    ("axis", "soft", "Softmax<axis=1>", "Softmax<axis=3>", {}),
    ("slice", "cut", "", "", {"start": ints(1), "end": ints(6)}),
    (
        "flatten-order",
        "flat",
        "[flat] k = Flatten(j)",
        "z = Transpose<perm=[0,2,3,1]>(j) [flat] k = Flatten(z)",
        {},
    ),
    ("weights", "conv2", "", "", {"w2": W["w2"] + (np.arange(324) == 70).reshape(6, 6, 3, 3)}),
    ("weight-order", "conv2", "", "", {"w2": W["w2"][..., ::-1, ::-1]}),
    ("weight-order", "fc2", "", "", {"square": W["square"].T}),
    ("weight-order", "conv1", "", "", {"w1": W["w1"].transpose(2, 3, 1, 0).reshape(6, 3, 3, 3)}),
    ("scale", "fc1", "", "", {"dense": W["dense"] * 2}),
    ("bias", "conv1", "(t, w1, b1)", "(t, w1)", {}),
]


def differences(pair, **options):
    return pair.diff(**options).to_json()["differences"]


@pytest.mark.parametrize(("kind", "op", "old", "new", "changed"), FAULTS)
def test_one_fault(tmp_path, kind, op, old, new, changed):
    pair = Pair(tmp_path, NET, NET.replace(old, new), W, **changed)
    assert not pair.agrees((1, 6, 10, 3))
    found = differences(pair)
    assert [one["kind"] for one in found] == [kind], pair.diff()
    assert op in found[0]["after"]
    assert len(found[0]["after"]) <= 5
    assert pair.diff().to_json()["undecided"] == []


def test_independent_faults_are_all_found_in_running_order(tmp_path):
    after = NET.replace("[0,0,1,1]", "[1,1,0,0]").replace("Softmax<axis=1>", "Softmax<axis=2>")
    found = differences(Pair(tmp_path, NET, after, W, square=W["square"].T))
    assert [one["kind"] for one in found] == ["padding", "axis", "weight-order"]


def test_two_faults_between_the_same_layers(tmp_path):
    after = NET.replace("1e-5", "1e-2").replace('"linear"', '"nearest"')
    found = differences(Pair(tmp_path, NET, after, W))
    assert [one["kind"] for one in found] == ["epsilon", "resize"]


def test_a_fix_says_which_permutation(tmp_path):
    after = NET.replace("Transpose<perm=[0,3,1,2]>(x)", "Reshape(x, shape)")
    assert "[0, 3, 1, 2]" in differences(Pair(tmp_path, NET, after, W))[0]["fix"]


def test_an_epsilon_that_only_small_values_show(tmp_path):
    found = differences(Pair(tmp_path, NET, NET.replace("1e-5", "1e-6"), W))
    assert [one["kind"] for one in found] == ["epsilon"]


def test_a_bias_ahead_of_an_argmax(tmp_path):
    text = "g (float[1,5] x) => (int64[1,1] y) { l = Gemm(x, square, bias) y = ArgMax<axis=1>(l) }"
    assert Pair(tmp_path, text, text, W, bias=W["bias"] / 2).diff().verdict == "different"


def test_padding_that_differs_only_on_odd_sizes(tmp_path):
    text = "g (float[1,3,H,W] x) => (float[1,6,A,B] y) { y = Conv<strides=[2,2], PADS>(x, w1) }"
    texts = [text.replace("PADS", pads) for pads in ('auto_pad="SAME_UPPER"', "pads=[0,0,1,1]")]
    pair = Pair(tmp_path, *texts, W)
    assert pair.diff(inputs={"x": [1, 3, 8, 8]}).verdict == "same"
    assert [one["kind"] for one in differences(pair)] == ["padding"]


def test_a_stride_that_changes_every_later_size(tmp_path):
    text = """g (float[1,3,16,16] x) => (float[1,6,A,B] y) {
        [conv1] a = Conv<strides=[2,2]>(x, w1, b1) b = Relu(a) [conv2] y = Conv(b, w2, b2) }"""
    (found,) = differences(Pair(tmp_path, text, text.replace("[2,2]", "[1,1]"), W))
    assert (found["kind"], found["after"]) == ("window", ["conv1"])


@pytest.mark.parametrize(
    ("steps", "changed", "words"),
    [
        ("s = Sub(x, six) p = Div(s, six)", {}, "times 0.1667, plus -1"),
        ("p = Gather<axis=3>(x, order)", {"order": ints(2, 1, 0)}, "BGR"),
        ("p = Identity(x)", {"w1": W["w1"][:, ::-1]}, "BGR"),
        ("p = Identity(x)", {"w1": W["w1"] / 4}, "a scale of 0.25"),
        ("p = Identity(x)", {"w1": W["w1"] * floats(1, 2, 4)[:, None, None]}, "[1, 2, 4]"),
    ],
)
def test_preprocessing_is_told_as_such(tmp_path, steps, changed, words):
    after = NET.replace("[move]", f"{steps} [move]").replace(">(x)\n", ">(p)\n")
    (found,) = differences(Pair(tmp_path, NET, after, W, **changed))
    assert found["kind"] == "preprocessing"
    assert words in found["message"]


def test_a_head_that_was_cut_off(tmp_path):
    after = NET.replace("[tanh] m = Sin(l)", "").replace("[fc2] y = MatMul(m, square)", "")
    document = Pair(tmp_path, NET, after.replace("[fc1] l", "[fc1] y"), W).diff().to_json()
    assert [one["kind"] for one in document["differences"]] == ["head-cut"]
    assert (["conv2"], ["conv2"]) in [(one["before"], one["after"]) for one in document["matches"]]


def test_a_layer_that_was_added(tmp_path):
    after = NET.replace(
        "[conv2] c = Conv<pads=[1,1,1,1]>(b",
        "[new] z = Conv(b, more) [conv2] c = Conv<pads=[1,1,1,1]>(z",
    )
    (found,) = differences(Pair(tmp_path, NET, after, W, **weights(2, more=(6, 6, 1, 1))))
    assert found["kind"] == "added"
    assert "new" in found["after"]


def test_a_retrained_model_has_a_difference_per_layer_and_a_short_report(tmp_path):
    names = ("w1", "b1", "w2", "b2", "dense", "bias", "square")
    noise = weights(3, **{name: W[name].shape for name in names})
    pair = Pair(tmp_path, NET, NET, W, **{name: W[name] + noise[name] / 10 for name in names})
    assert [one["kind"] for one in differences(pair)] == ["weights"] * 4
    assert len(repr(pair.diff()).splitlines()) < 20


def test_a_clamp_ahead_of_rearranged_weights(tmp_path):
    text = "g (float[4,5] x) => (float[4,5] y) { c = Clip(x, zero, six) y = MatMul(c, square) }"
    after = text.replace("c = Clip(x, zero, six)", "r = Relu(x) c = Gather<axis=1>(r, order)")
    order = ints(3, 0, 4, 1, 2)
    pair = Pair(tmp_path, text, after, W, order=order, square=W["square"][order])
    assert not pair.agrees((4, 5))
    assert pair.diff().verdict == "different"


def test_a_named_fault_counts_however_little_the_outputs_show_it(tmp_path):
    text = """g (float[5,5] x) => (float[5,5] y) {
        s = Softmax<axis=1>(x) m = MatMul(s, faint) y = Add(m, x) }"""
    pair = Pair(tmp_path, text, text.replace("axis=1", "axis=0"), {"faint": W["square"] * 1e-8})
    assert [one["kind"] for one in differences(pair)] == ["axis"]


def test_a_fault_ahead_of_a_layer_that_took_in_a_shift(tmp_path):
    before = """g (float[4,5] x) => (float[4,5] y) {
        [act] a = Tanh(x) s = Softmax(a) e = Exp(s) t = Add(e, bias) y = MatMul(t, square) }"""
    after = before.replace("t = Add(e, bias) y = MatMul(t, square)", "y = Gemm(e, square, moved)")
    moved = W["bias"] @ W["square"]
    assert Pair(tmp_path, before, after, W, moved=moved).diff().verdict == "same"
    (found,) = differences(Pair(tmp_path, before, after.replace("Tanh", "Relu"), W, moved=moved))
    assert (found["kind"], found["after"]) == ("activation", ["act"])


def test_an_index_that_makes_a_copy_of_another_tensor(tmp_path):
    text = """g (float[2,5] x) => (float[1,5] y) {
        [first] a = Gather(x, start) b = Gather(x, one) c = Exp(a) d = Exp(b) y = Add(c, d) }"""
    (found,) = differences(Pair(tmp_path, text, text, W | {"one": ints(1)}, start=ints(1)))
    assert "first" in found["after"]


def test_an_explicit_pad_on_the_other_side(tmp_path):
    text = "g (float[1,3,6,6] x) => (float[1,6,6,4] y) { [pad] p = Pad(x, edge) y = Conv(p, w1) }"
    given, moved = W | {"edge": ints(0, 0, 2, 0, 0, 0, 0, 0)}, ints(0, 0, 0, 0, 0, 0, 2, 0)
    (found,) = differences(Pair(tmp_path, text, text, given, edge=moved))
    assert found["kind"] == "padding"
    assert "pad" in found["after"]


@pytest.mark.parametrize("act", ["Elu", "Identity"])
def test_an_activation_that_a_maximum_hides_on_centred_data(tmp_path, act):
    text = (
        """g (float[1,6,9,9] x) => (float[1,6,1,1] y) { [act] a = Relu(x) y = GlobalMaxPool(a) }"""
    )
    pair = Pair(tmp_path, text, text.replace("Relu", act))
    feeds = [np.full((1, 6, 9, 9), -1, "float32")]
    assert not np.allclose(*[outputs(path, feeds) for path in pair.paths])
    assert [one["kind"] for one in differences(pair)] == ["activation"]


def test_a_transpose_where_a_reshape_was_meant(tmp_path):
    text = "g (float[1,10,6] x) => (float[1,6,10] y) { [move] t = Reshape(x, flat) y = Mul(t, k) }"
    after = text.replace("Reshape(x, flat)", "Transpose<perm=[0,2,1]>(x)")
    pair = Pair(tmp_path, text, after, {"flat": ints(1, 6, 10), "k": W["gamma"][:, None]})
    assert "where a reshape was meant" in differences(pair)[0]["message"]


def test_faults_that_undo_each_other_are_undecided(tmp_path):
    text = """g (float[4,5] x) => (float[4,5] y) {
        a = MatMul(x, square) b = MatMul(a, other) y = Relu(b) }"""
    other, (turn, _) = weights(4, other=(5, 5))["other"], np.linalg.qr(W["square"])
    turned = {"square": W["square"] @ turn, "other": turn.T @ other}
    pair = Pair(tmp_path, text, text, W | {"other": other}, **turned)
    assert pair.agrees((4, 5))
    assert {one["kind"] for one in pair.diff().to_json()["undecided"]} == {"no-effect"}


def test_a_swap_among_many_operands(tmp_path):
    def text(order):
        parts = " ".join(f"p{n} = Mul(x, c{n:02})" for n in range(12))
        joined = ", ".join(f"p{n}" for n in order)
        return f"g (float[2,3] x) => (float[2,36] y) {{ {parts} y = Concat<axis=1>({joined}) }}"

    factors = weights(**{f"c{n:02}": (3,) for n in range(12)})
    found = Pair(tmp_path, text(range(12)), text([*range(9), 11, 10, 9]), factors).diff()
    assert "operands 9 and 11" in repr(found)


def test_a_fault_ahead_of_a_layer_that_is_cropped_afterwards(tmp_path):
    head = "g (float[1,4,4,4] x) => (float[1,2,7,7] y) { a = Relu(x) "
    before = head + "[up] y = ConvTranspose<strides=[2,2], pads=[1,1,1,1]>(a, w) }"
    after = (
        head
        + """[turn] t = Transpose<perm=[0,3,1,2]>(a)
        [up] u = ConvTranspose<strides=[2,2]>(t, w) y = Slice(u, start, end, axes) }"""
    )
    given = weights(w=(4, 2, 3, 3)) | {"start": ints(1, 1), "end": ints(8, 8), "axes": ints(2, 3)}
    (found,) = Pair(tmp_path, before, after, given).diff().to_json()["differences"]
    assert (found["kind"], found["after"]) == ("layout", ["turn", "up", "y"])


GATED = """g (float[1,5,8] x) => (float[1,5,8] y) {{
    [norm] n = LayerNormalization(x, gain, shift)
    [q] q = MatMul(n, wq) [k] k = MatMul(n, wk)
    s = Reshape(k, heads) t = Transpose<perm=[0,2,1,3]>(s) {cast}
    a = Sin(u) b = Cos(u) c = Mul(a, b) d = Transpose<perm=[0,2,1,3]>(c) e = Reshape(d, merged)
    f = Tanh(q) g = Mul(e, f) low = Less(x, zero) {choice} [out] y = MatMul(h, wo)
}}"""
GATED_WEIGHTS = weights(gain=(8,), shift=(8,), wq=(8, 8), wk=(8, 8), wo=(8, 8))
GATED_WEIGHTS |= {"heads": ints(1, 5, 2, 4), "merged": ints(1, 5, 8), "zero": floats(0)}


@pytest.mark.parametrize(
    ("kind", "op", "scaled"), [("scale", "norm", "gain"), ("scale", "k", "wk"), ("cast", "cut", "")]
)
def test_a_fault_that_shows_only_past_several_ops(tmp_path, kind, op, scaled):
    """After also lacks a Not, as onnxruntime's optimiser leaves it, which is not the cause."""
    kept, cut = "u = Identity(t)", "[cut] i = Cast<to=6>(t) u = Cast<to=1>(i)"
    before = GATED.format(cast=kept, choice="high = Not(low) h = Where(high, g, x)")
    after = GATED.format(cast=kept if scaled else cut, choice="h = Where(low, x, g)")
    changed = {scaled: GATED_WEIGHTS[scaled] * 0.8} if scaled else {}
    pair = Pair(tmp_path, before, after, GATED_WEIGHTS, **changed)
    assert not pair.agrees((1, 5, 8))
    (found,) = pair.diff().to_json()["differences"]
    assert found["kind"] == kind and op in found["after"] and "out" not in found["after"]


def test_an_error_is_not_lost_among_the_ops_that_it_spoils(tmp_path):
    rest = " ".join(f"t{n + 1} = Add(t{n}, t{n})" for n in range(30))
    text = f"g (float[2,3] x) => (float y) {{ [add] t0 = Add(x, b) {rest} y = Relu(t30) }}"
    text = text.replace("[add] t0 = Add(x, b)", "r = Reshape(x, to) [add] t0 = Add(r, b)")
    pair = Pair(tmp_path, text, text, weights(b=(3,)) | {"to": ints(2, 3)}, to=ints(3, 2))
    first = pair.diff().to_json()["differences"][0]
    assert first["kind"] == "shape-error" and "add" in first["after"] and len(first["after"]) <= 24


def test_an_axis_that_is_inserted_elsewhere_shows_where_it_broadcasts(tmp_path):
    text = """g (float[4,4] x, float[4] m) => (float[4,4] y) {
        [lift] u = Unsqueeze(m, axis) i = Cast<to=6>(u) t = Cast<to=1>(i) y = Add(x, t)
    }"""
    pair = Pair(tmp_path, text, text, {"axis": ints(0)}, axis=ints(1))
    assert not pair.agrees((4, 4), (4,))
    assert "lift" in pair.diff().to_json()["differences"][0]["after"]
