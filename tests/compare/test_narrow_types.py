"""Overflow in float16, and whole numbers in a type that cannot hold them.

The judge of float16 is ONNX's reference evaluator, since onnxruntime's CPU kernels widen it.
"""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from tests.compare.graphs import Pair, floats, ints, outputs, weights

X = np.random.default_rng(0).normal(size=(8, 16)).astype("float32")


def halved(folder, body, **given):
    """The same ops from `a` to `b`, in float32 and in float16."""
    text = "g (float[8,16] x) => (float[8,16] y) {{ a = Cast<to={}>(x) {} y = Cast<to=1>(b) }}"
    given = {name: np.asarray(value, "float32") for name, value in given.items()}
    with np.errstate(over="ignore"):
        halves = {name: value.astype("float16") for name, value in given.items()}
    given["last"] = ints(-1)
    return Pair(folder, text.format(1, body), text.format(10, body), given, **halves)


def parts_on(pair, x):
    with np.errstate(all="ignore"):
        old, new = (ReferenceEvaluator(path).run(None, {"x": x})[0] for path in pair.paths)
    return not np.allclose(new, old, 0.05, 0.02 * abs(old).max())


def told(pair):
    document = pair.diff().to_json()
    first = next(iter(document["differences"]), None)
    return document["verdict"], first or " ".join(document["conditions"])


SQUARE = "s = Sigmoid(a) p = Add(s, one) c = Mul(p, k) [hot] d = Mul(c, c) b = Sqrt(d)"
RMS = """h = MatMul(a, w) [hot] d = Mul(h, h) m = ReduceMean(d, last) e = Add(m, one) r = Sqrt(e)
    b = Div(h, r)"""
SOFTMAX = "c = Mul(a, k) [hot] e = Exp(c) s = ReduceSum(e, last) b = Div(e, s)"
SIGMOID = "c = Mul(a, k) e = Exp(c) s = Add(e, one) b = Div(one, s)"
W = weights(w=(16, 16))["w"]


@pytest.mark.parametrize(
    ("body", "given", "words"),
    [
        (SQUARE, {"k": 1000}, "at least 1e+06 in size on every input"),
        (SQUARE, {"k": 200}, "on ordinary inputs"),
        (SQUARE, {"k": 100}, None),
        (RMS, {"w": W * 40}, "on ordinary inputs"),
        (RMS, {"w": W * 10}, None),
        # One large channel takes the peak to five times its estimate.
        (RMS, {"w": W * np.where(np.arange(16), 0.1, 45)}, "on ordinary inputs"),
        (SOFTMAX, {"k": 10}, "on ordinary inputs"),
        (SOFTMAX, {"k": 2}, None),
        (SIGMOID, {"k": 10}, None),  # 1 / inf is right
    ],
)
def test_an_overflow_counts_where_it_does_harm(tmp_path, body, given, words):
    pair = halved(tmp_path, body, one=1, **given)
    assert parts_on(pair, X) == bool(words)
    verdict, found = told(pair)
    assert verdict == ("different" if words else "same")
    if words:
        assert (found["kind"], found["after"]) == ("overflow", ["hot"])
        assert words in found["message"]
    else:
        assert "float16's range" in found


def test_bounds_that_rule_an_overflow_out_leave_no_condition_on_it(tmp_path):
    before = "g (float[8,16] x) => (float[8,16] y) { s = Tanh(x) y = Mul(s, s) }"
    after = before.replace("y = Mul(s, s)", "h = Cast<to=10>(s) m = Mul(h, h) y = Cast<to=1>(m)")
    underflow = "no value that matters is so small that float16 makes it 0"
    assert told(Pair(tmp_path, before, after)) == ("same", underflow)


def test_an_overflow_in_both_models_is_no_difference(tmp_path):
    pair = halved(tmp_path, SQUARE, one=1, k=1000)
    pair.paths[0] = pair.paths[1]
    assert told(pair) == ("same", "")


KEPT = "g = Less(a, nine) k = CastLike(g, a) "
MASKS = {
    "product": KEPT + "n = Sub(one, k) [hot] m = Mul(n, low) s = Add(a, m) b = Softmax(s)",
    "choice": KEPT + "s = Where(g, a, low) b = Softmax(s)",
}


@pytest.mark.parametrize(
    ("form", "low", "verdict"),
    [("product", -1e9, "different"), ("product", -65504, "same"), ("choice", -1e9, "same")],
)
def test_a_mask_that_became_infinite(tmp_path, form, low, verdict):
    pair = halved(tmp_path, MASKS[form], one=1, nine=1, low=low)
    assert parts_on(pair, X) == (verdict == "different")
    assert (found := told(pair))[0] == verdict
    if verdict == "different":
        assert "-1e+09 before and -inf" in found[1]["message"]
        assert "-65504" in found[1]["fix"]


@pytest.mark.parametrize(
    ("epsilon", "shift", "verdict"),
    [(1e-12, 0, "different"), (1e-4, 0, "same"), (1e-12, 1, "same")],
)
def test_an_epsilon_that_became_zero(tmp_path, epsilon, shift, verdict):
    body = """h = Add(a, shift) d = Mul(h, h) m = ReduceSum(d, last) r = Sqrt(m)
        [hot] e = Max(r, eps) b = Div(h, e)"""
    pair = halved(tmp_path, body, eps=epsilon, shift=np.full(16, shift))
    assert parts_on(pair, 0 * X) == (verdict == "different")
    assert (found := told(pair))[0] == verdict
    if verdict == "different":
        assert (found[1]["kind"], found[1]["after"]) == ("underflow", ["hot"])
    else:
        assert ("1e-12 became 0" in found[1]) == bool(shift)


TYPES = {"uint8": 2, "int8": 3, "int16": 5, "int32": 6, "float16": 10, "bfloat16": 16}


def detour(dtype, source="i"):
    return f"[hot] n = Cast<to={TYPES[dtype]}>({source}) j = Cast<to=7>(n)"


@pytest.mark.parametrize(
    ("dtype", "first"),
    [("float16", 2049), ("bfloat16", 257), ("int8", 128), ("uint8", 256), ("int16", 32768)],
)
@pytest.mark.parametrize("is_held", [False, True])
def test_ids_through_a_narrow_type(tmp_path, dtype, first, is_held):
    rows = first + (not is_held)
    before = "g (int64[N] i) => (float[N,2] y) { j = Identity(i) y = Gather(table, j) }"
    after = before.replace("j = Identity(i)", detour(dtype))
    pair = Pair(tmp_path, before, after, weights(table=(rows, 2)))
    old, new = (outputs(path, [np.arange(rows)])[0] for path in pair.paths)
    assert (old == new).all() == is_held
    verdict, found = told(pair)
    assert verdict == ("same" if is_held else "different")
    if not is_held:
        assert f"where an id is {first:,}" in found["message"]
        assert "hot" in found["after"]


POSITIONS = """g (float[T] x) => (float[T] y) { s = Shape(x) t = Squeeze(s) i = Range(zero, t, one)
    j = Identity(i) f = Cast<to=1>(j) w = Sin(f) y = Mul(x, w) }"""


def test_positions_through_float16_show_only_on_long_inputs(tmp_path):
    after = POSITIONS.replace("j = Identity(i)", detour("float16"))
    pair = Pair(tmp_path, POSITIONS, after, {"zero": np.int64(0), "one": np.int64(1)})
    assert pair.agrees((2049,))
    assert not pair.agrees((2050,))
    assert "where a position is 2,049" in told(pair)[1]["message"]


@pytest.mark.parametrize(("factor", "verdict"), [(1000, "same"), (10**7, "different")])
def test_int32_where_products_need_the_width(tmp_path, factor, verdict):
    before = """g (int64[N] i) => (float[N] y) { e = Gather(table, i) m = Mul(i, k) j = Identity(m)
        f = Cast<to=1>(j) y = Mul(e, f) }"""
    after = before.replace("j = Identity(m)", detour("int32", "m"))
    pair = Pair(tmp_path, before, after, weights(table=(300,)) | {"k": ints(factor)})
    old, new = (outputs(path, [np.arange(300)])[0] for path in pair.paths)
    assert (old == new).all() == (verdict == "same")
    assert pair.diff().verdict == verdict


def test_a_count_may_be_rounded(tmp_path):
    before = """g (int64[N] count) => (float[N] y) { f = Cast<to=1>(count) y = Mul(f, k) }"""
    after = before.replace("f = Cast<to=1>(count)", "h = Cast<to=10>(count) f = Cast<to=1>(h)")
    pair = Pair(tmp_path, before, after, {"k": floats(0.5)})
    old, new = (outputs(path, [np.arange(30_000)])[0] for path in pair.paths)
    assert np.allclose(old, new, 1e-3)
    assert pair.diff().verdict == "same"


def test_floats_through_an_integer_type(tmp_path):
    before = "g (float[8,16] x) => (float[8,16] y) { f = Identity(x) y = Tanh(f) }"
    after = before.replace("f = Identity(x)", "[hot] n = Cast<to=6>(x) f = Cast<to=1>(n)")
    pair = Pair(tmp_path, before, after)
    assert not pair.agrees((8, 16))
    assert "hot casts real numbers to int32" in told(pair)[1]["message"]


@pytest.mark.parametrize(
    ("k", "words"), [(1e-8, "1e-08 before and 0"), (1e5, "100000 before and inf")]
)
def test_a_factor_that_float16_cannot_hold(tmp_path, k, words):
    pair = halved(tmp_path, "[hot] c = Mul(a, k) b = Mul(c, m)", k=k, m=min(1 / k, 6e4))
    assert parts_on(pair, X)
    found = told(pair)[1]
    assert words in found["message"]
    assert found["fix"] == "keep hot in float32"


@pytest.mark.parametrize("is_swapped", [False, True])
def test_what_is_hashed_needs_its_width(tmp_path, is_swapped):
    before = "g (int64[N] i) => (int64[N] y) { j = Identity(i) y = Mod(j, k) }"
    texts = before, before.replace("j = Identity(i)", detour("int32"))
    pair = Pair(tmp_path, *texts[:: -1 if is_swapped else 1], {"k": ints(1000)})
    old, new = (outputs(path, [ints(2**31)])[0] for path in pair.paths)
    assert old != new
    assert "where an element of i is 2,147,483,648" in told(pair)[1]["message"]


@pytest.mark.parametrize(("classes", "verdict"), [(256, "same"), (300, "different")])
def test_the_place_of_a_maximum_in_a_byte(tmp_path, classes, verdict):
    before = (
        f"g (float[1,{classes}] x) => (int64[1,1] j) {{ i = ArgMax<axis=1>(x) j = Identity(i) }}"
    )
    pair = Pair(tmp_path, before, before.replace("j = Identity(i)", detour("uint8")))
    old, new = (outputs(path, [floats(*range(classes))[None]])[0] for path in pair.paths)
    assert (old == new) == (verdict == "same")
    assert pair.diff().verdict == verdict


@pytest.mark.parametrize(
    ("dtype", "casts"),
    [("float", "h = Cast<to=10>(i) j = Cast<to=7>(h)"), ("float16", "j = Cast<to=7>(i)")],
)
def test_ids_that_are_fed_as_floats(tmp_path, dtype, casts):
    text = "g ({}[1,6] i) => (float[1,6,2] y) {{ {} y = Gather(table, j) }}"
    before = text.format("float", "j = Cast<to=7>(i)")
    pair = Pair(tmp_path, before, text.format(dtype, casts), weights(table=(3000, 2)))
    assert "where an id is 2,049" in told(pair)[1]["message"]


@pytest.mark.parametrize(("to", "verdict"), [(2, "different"), (6, "same")])
def test_a_size_that_goes_through_a_narrow_type(tmp_path, to, verdict):
    text = """g (float[T] x) => (float y) {{
        s = Shape(x) [narrow] n = Cast<to={}>(s) w = Cast<to=1>(n) y = Div(x, w)
    }}"""
    pair = Pair(tmp_path, text.format(7), text.format(to))
    assert pair.agrees([255]) and pair.agrees([300]) == (verdict == "same")
    found, first = told(pair)
    assert found == verdict
    assert verdict == "same" or "where a size is 256, uint8 makes it 0" in first["message"]


@pytest.mark.parametrize(("most", "verdict"), [(255, "same"), (256, "different")])
def test_a_table_of_integers_that_goes_through_a_narrow_type(tmp_path, most, verdict):
    text = """g (int64[4] ids) => (int64[4] y) {{
        t = Gather(table, ids) n = Cast<to={}>(t) y = Cast<to=7>(n)
    }}"""
    pair = Pair(tmp_path, text.format(7), text.format(2), {"table": np.arange(most + 1)[::-1]})
    ours, theirs = (outputs(path, [ints(0, 1, 9, most)])[0] for path in pair.paths)
    assert (ours == theirs).all() == (verdict == "same")
    assert told(pair)[0] == verdict


def test_positions_that_are_joined_before_a_narrow_cast(tmp_path):
    text = """g (float[T] x) => (float y) {{
        s = Shape(x) n = Squeeze(s) r = Range(zero, n, one) c = Concat<axis=0>(r, r)
        i = Cast<to={}>(c) y = Cast<to=1>(i)
    }}"""
    given = {"zero": np.array(0, "int64"), "one": np.array(1, "int64")}
    pair = Pair(tmp_path, text.format(7), text.format(3), given)
    assert pair.agrees([128]) and not pair.agrees([129])
    assert "where a position is 128" in told(pair)[1]["message"]
