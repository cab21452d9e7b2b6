"""Models that part only on rare values, and other spellings that do not part on any."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, floats, ints, outputs, weights
from tracer import load
from tracer.compare.models import compare
from tracer.engine.record import Options

NUMBERS = {"zero": 0, "one": 1, "two": 2, "three": 3, "half": 0.5, "tenth": 0.1, "fifth": 0.2}
NUMBERS |= {"third": 1 / 3, "ten": 10, "limit": 0.3, "far": 1e5, "farther": 2e5, "six": 6}
NUMBERS |= {"tiny": 1e-9, "small": 1e-5, "low": -1e4, "lowest": -np.inf, "top": 3.4e38}
GIVEN = {name: floats(value) for name, value in NUMBERS.items()}
GIVEN |= {f"i{n}": np.array(n) for n in (0, 1, 2, 3, 7, 511, 998, 999, 50256, 50257)}
GIVEN |= weights(table=(1000, 4), dense=(8, 8), bias=(8,), gamma=(8,), rates=(8,))
GIVEN |= {"last": ints(-1), "caps": np.linspace(100, 900, 8, dtype="float32"), "k": ints(1)}
GIVEN["caps2"] = GIVEN["caps"] + np.eye(8, dtype="float32")[5] * 30
GIVEN |= {"sure": floats(0.999), "surer": floats(0.99901), "hundred": floats(100)}
GIVEN["more"] = floats(2.25)
GIVEN["swapped"] = GIVEN["caps"][[0, 1, 2, 4, 3, 5, 6, 7]]
GIVEN["folded"] = GIVEN["gamma"][:, None] * GIVEN["dense"]
REALS, WHOLES = "float[2,8] x", "int64[2,8] x"
EMBED = "e = Gather(table, x) u = Unsqueeze(m, last) "
TURN = "f = Cast<to=1>(p) a = Mul(f, rates) y = Cos(a)"
LAYER = "d = MatMul(x, dense) b = Add(d, bias) "


def pair_of(folder, inputs, before, after):
    texts = [f"g ({inputs}) => (y) {{ {body} }}" for body in (before, after)]
    return Pair(folder, *texts, GIVEN)


def parts_on(pair, inputs, *values):
    """Whether the runtime's outputs differ, on inputs that repeat these values."""
    feeds = [
        np.resize(np.array(value, one.split("[")[0].replace("float", "float32")), (2, 8))
        for one, value in zip(inputs.split(", "), values)
    ]
    ours, theirs = (outputs(path, feeds)[0] for path in pair.paths)
    return not np.allclose(ours, theirs, 1e-4, 1e-5, equal_nan=True)


DIFFERENT = [
    (
        WHOLES,
        "m = Less(x, i50256) f = Cast<to=7>(m) p = Mul(f, x) a = Add(p, x) y = Div(a, i999)",
        "m = Less(x, i50256) f = Cast<to=7>(m) p = Mul(f, x) a = Add(p, x) [bad] y = Div(a, i998)",
        *(499, "999 before, 998 after"),
    ),
    (
        REALS,
        "m = ReduceMax(x, last) s = Add(m, x) y = LessOrEqual(s, far)",
        "m = ReduceMax(x, last) s = Add(m, x) [bad] y = Less(s, far)",
        *(5e4, "before tests x <= 100000; after tests x < 100000"),
    ),
    (
        REALS,
        "s = Softmax(x) y = Greater(s, sure)",
        "s = Softmax(x) [bad] y = Greater(s, surer)",
        *([8.8577, *[0] * 7], "before tests x > 0.999; after tests x > 0.99901"),
    ),
    (REALS, "y = Greater(x, caps)", "[bad] y = Greater(x, swapped)", 500, "2 of its 8 elements"),
    (
        REALS,
        "s = ReduceMax(x, last) a = Add(s, tiny) y = Div(x, a)",
        "s = ReduceMax(x, last) [bad] y = Div(x, s)",
        *(0, "before adds an epsilon of 1e-09; after adds none; they differ where x is 0"),
    ),
    (
        REALS,
        "s = Sigmoid(x) c = Max(s, tiny) y = Log(c)",
        "s = Sigmoid(x) [bad] c = Max(s, small) y = Log(c)",
        *(-14, "after clamps to at least 1e-05"),
    ),
    (
        REALS,
        "a = Div(x, far) t = Tanh(a) y = Mul(t, far)",
        "a = Div(x, far) [bad] y = Mul(a, far)",
        *(2e5, "before applies tanh; after does not"),
    ),
    (
        *(REALS, "y = Greater(x, zero)", "[bad] y = GreaterOrEqual(x, zero)", 0),
        "before tests x > 0; after tests x >= 0; they differ where x is 0",
    ),
    (
        *(REALS, "y = Less(tenth, x)", "[bad] y = GreaterOrEqual(x, tenth)", 0.1),
        "before tests x > 0.1; after tests x >= 0.1; they differ where x is 0.1",
    ),
    (
        REALS,
        "a = Mul(x, two) b = Sub(a, one) y = Greater(b, ten)",
        "a = Mul(x, two) b = Sub(a, one) [bad] y = GreaterOrEqual(b, ten)",
        *(5.5, "where x is 5.5"),
    ),
    (
        WHOLES,
        f"m = Equal(x, i999) {EMBED} y = Where(u, zero, e)",
        f"[bad] m = Equal(x, i998) {EMBED} y = Where(u, zero, e)",
        *(999, "before tests x == 999; after tests x == 998; they differ where an id is 999"),
    ),
    (
        WHOLES,
        f"m = Equal(x, i999) {EMBED} y = Where(u, one, e)",
        f"m = Equal(x, i999) {EMBED} [bad] y = Where(u, two, e)",
        *(999, "1 before, 2 after; they differ where an id is 999"),
    ),
    (
        WHOLES,
        "m = Equal(x, i999) f = Cast<to=1>(m) y = Mul(f, two)",
        "m = Equal(x, i999) f = Cast<to=1>(m) [bad] y = Mul(f, three)",
        *(999, "where x is 999"),
    ),
    (
        WHOLES,
        "y = Gather(table, x)",
        f"m = Equal(x, i7) {EMBED} [bad] y = Where(u, zero, e)",
        *(7, "where an id is 7"),
    ),
    (WHOLES, "y = Equal(x, i50256)", "[bad] y = Equal(x, i50257)", 50256, "x == 50257"),
    (
        *(WHOLES, "m = Mod(x, i2) d = Sub(x, m) y = Div(d, i2)", "[bad] y = Div(x, i2)", -1),
        "before rounds down; after rounds toward zero; they differ where x is -1",
    ),
    (WHOLES, "y = Mod(x, i7)", "[bad] y = Mod<fmod=1>(x, i7)", -6, "where x is -6"),
    (
        WHOLES,
        "y = Identity(x)",
        "[bad] y = Abs(x)",
        -1,
        "where x is -1",
    ),
    (REALS, "y = Round(x)", "a = Add(x, half) [bad] y = Floor(a)", 0.5, "rounds to even"),
    (
        *(WHOLES, "p = Identity(x) " + TURN, "[bad] p = Min(x, i511) " + TURN, 512),
        "after clamps to at most 511; they differ from position 512 on",
    ),
    (
        REALS,
        "y = ArgMax<axis=1>(x)",
        "[bad] y = ArgMax<axis=1, select_last_index=1>(x)",
        *(1, "before takes the first; after takes the last; they differ where elements are equal"),
    ),
    (
        REALS,
        "v, y = TopK(x, k)",
        "[bad] y = ArgMax<axis=1, select_last_index=1>(x)",
        *(1, "where elements are equal"),
    ),
    (
        REALS,
        "s = ReduceSum(x, last) q = Div(x, s) m = IsNaN(q) y = Where(m, zero, q)",
        "s = ReduceSum(x, last) [bad] y = Div(x, s)",
        *(0, "after does not; they differ where x is 0"),
    ),
    (
        REALS,
        "q = Sqrt(x) m = IsNaN(q) y = Where(m, zero, q)",
        "[bad] y = Sqrt(x)",
        *(-1, "where x is -1"),
    ),
    (
        REALS,
        "n = ReduceL2(x, last) c = Max(n, tiny) y = Div(x, c)",
        "n = ReduceL2(x, last) [bad] y = Div(x, n)",
        *(0, "where x is 0"),
    ),
    (
        REALS,
        "a = Abs(x) c = Max(a, tiny) y = Log(c)",
        "a = Abs(x) [bad] c = Max(a, small) y = Log(c)",
        *(0, "before clamps to at least 1e-09; after clamps to at least 1e-05"),
    ),
    (
        *(REALS, LAYER + "y = Min(b, farther)", LAYER + "[bad] y = Min(b, far)", 1e6),
        "before clamps to at most 200000; after clamps to at most 100000",
    ),
    (
        REALS,
        "m = ReduceMean(x, last) y = Greater(m, far)",
        "m = ReduceMean(x, last) [bad] y = Greater(m, farther)",
        *(1.5e5, "before tests x > 100000; after tests x > 200000"),
    ),
    (
        *(REALS, "y = Greater(x, caps)", "[bad] y = Greater(x, caps2)", 680),
        "element [5] of the constant of bad is 671.429 before, 701.429 after",
    ),
    (
        "float[2,8] x, float[2,8] z",
        *("y = Greater(x, z)", "[bad] y = GreaterOrEqual(x, z)", 1, "where elements are equal"),
    ),
]


@pytest.mark.parametrize(("inputs", "before", "after", "value", "words"), DIFFERENT)
def test_a_rare_value_parts_them(tmp_path, inputs, before, after, value, words):
    pair = pair_of(tmp_path, inputs, before, after)
    assert parts_on(pair, inputs, value, value)
    (found,) = pair.diff().to_json()["differences"]
    assert "bad" in found["after"], pair.diff()
    assert words in found["message"]


SAME = [
    (
        REALS,
        "a = Add(x, far) y = Relu(a)",
        "a = Add(x, far) b = Abs(a) c = Add(b, a) y = Mul(c, half)",
    ),
    (
        REALS,
        "t = Tanh(x) d = MatMul(t, dense) y = Min(d, hundred)",
        "t = Tanh(x) y = MatMul(t, dense)",
    ),
    (REALS, "s = Softmax(x) y = Greater(s, two)", "s = Softmax(x) y = Greater(s, three)"),
    (REALS, "y = Greater(x, zero)", "m = LessOrEqual(x, zero) y = Not(m)"),
    (REALS, "a = Sub(x, tenth) y = Greater(a, fifth)", "y = Greater(x, limit)"),
    (REALS, "a = Mul(x, three) y = Greater(a, one)", "y = Greater(x, third)"),
    (REALS, "s = Sigmoid(x) y = Greater(s, half)", "y = Greater(x, zero)"),
    (REALS, "a = Div(x, tenth) y = Round(a)", "a = Mul(x, ten) y = Round(a)"),
    (REALS, "a = Div(x, three) y = Floor(a)", "a = Mul(x, third) y = Floor(a)"),
    (REALS, "m = GreaterOrEqual(x, zero) y = Where(m, x, zero)", "y = Relu(x)"),
    (REALS, "y = Clip(x, zero, top)", "y = Relu(x)"),
    (REALS, "s = Softmax(x) y = ArgMax<axis=1>(s)", "y = ArgMax<axis=1>(x)"),
    (REALS, "v, y = TopK(x, k)", "y = ArgMax<axis=1>(x)"),
    (REALS, "r = Relu(x) y = Abs(r)", "y = Relu(x)"),
    (REALS, "s = Sigmoid(x) y = Min(s, two)", "y = Sigmoid(x)"),
    (REALS, "s = Mul(x, x) a = Add(s, one) y = Max(a, half)", "s = Mul(x, x) y = Add(s, one)"),
    (REALS, "n = LayerNormalization(x, gamma) y = Min(n, ten)", "y = LayerNormalization(x, gamma)"),
    (
        REALS,
        "e = Exp(x) a = Add(e, one) l = Log(a) y = Min(l, far)",
        "s = Softplus(x) y = Min(s, far)",
    ),
    (REALS, "n = ReduceL2(x, last) y = Div(x, n)", "y = LpNormalization(x)"),
    (WHOLES, "y = Greater(x, i7)", "a = Sub(x, i1) y = GreaterOrEqual(a, i7)"),
    (
        WHOLES,
        "c = Clip(x, i0, i999) y = Gather(table, x)",
        "c = Clip(x, i0, i999) y = Gather(table, c)",
    ),
    (
        WHOLES,
        "a = Mul(x, i2) y = Gather(table, a)",
        "a = Mul(x, i2) c = Min(a, i999) y = Gather(table, c)",
    ),
    (
        WHOLES,
        "m = Mod(x, i3) d = Sub(x, m) y = Div(d, i3)",
        "f = Cast<to=1>(x) q = Div(f, three) r = Floor(q) y = Cast<to=7>(r)",
    ),
    (WHOLES, "f = Cast<to=1>(x) y = Sub(one, f)", "m = Equal(x, i0) y = Cast<to=1>(m)"),
    (
        WHOLES,
        "f = Cast<to=1>(x) g = Div(f, ten) a = Mul(g, rates) y = Cos(a)",
        "f = Cast<to=1>(x) g = Mul(f, rates) a = Mul(g, tenth) y = Cos(a)",
    ),
]


@pytest.mark.parametrize(("inputs", "before", "after"), SAME)
def test_no_valid_value_parts_them_beyond_rounding(tmp_path, inputs, before, after):
    pair = pair_of(tmp_path, inputs, before, after)
    assert not parts_on(pair, inputs, [0, 1, 1] if inputs == WHOLES else [-1.27, 0.71, 2.13])
    found = pair.diff().to_json()
    assert found["verdict"] == "same", pair.diff()
    assert all("float32 holds exactly" in text for text in found["conditions"])


def test_a_guard_that_only_nan_in_the_input_needs(tmp_path):
    pair = pair_of(tmp_path, REALS, "m = IsNaN(x) r = Where(m, zero, x) y = Tanh(r)", "y = Tanh(x)")
    assert parts_on(pair, REALS, np.nan)
    found = pair.diff().to_json()
    assert (found["verdict"], found["conditions"]) == ("same", ["no NaN or Inf is in x"])


@pytest.mark.parametrize(
    "before",
    [
        "f = Cast<to=1>(z) o = Sub(one, f) m = Mul(o, low) s = Add(x, m) y = Softmax(s)",
        "c = Cast<to=9>(z) s = Where(c, x, lowest) p=Softmax(s) n=IsNaN(p) y=Where(n, zero, p)",
    ],
)
def test_masks_that_part_only_where_all_keys_are_masked(tmp_path, before):
    inputs = "float[2,8] x, int64[2,8] z"
    after = "c = Cast<to=9>(z) s = Where(c, x, lowest) y = Softmax(s)"
    pair = pair_of(tmp_path, inputs, before, after)
    assert parts_on(pair, inputs, [1, 2], 0) and not parts_on(pair, inputs, [1, 2], [0, 1, 1])
    found = pair.diff().to_json()
    assert found["verdict"] == "same"
    assert any("masked" in text for text in found["conditions"])


def test_unequal_numbers_that_nothing_reaches_or_rules_out(tmp_path):
    text = "s = Sin(x) c = Cos(x) a = Add(s, c) b = Add(a, half) y = Greater(b, {})"
    found = pair_of(tmp_path, REALS, text.format("two"), text.format("more")).diff().to_json()
    assert [one["kind"] for one in found["undecided"]] == ["unreached"]


def test_floats_that_hold_ids_or_a_mask_get_valid_values(tmp_path):
    plain = "c = Cast<to=7>(x) y = Gather(table, c)"
    wrapped = "c = Cast<to=7>(x) n = Less(c, i0) w = Where(n, i7, c) y = Gather(table, w)"
    assert pair_of(tmp_path, REALS, plain, wrapped).diff().verdict == "same"
    added = "o = Sub(one, mask) m = Mul(o, low) s = Add(x, m) y = Softmax(s)"
    chosen = "c = Equal(mask, zero) s = Where(c, low, x) y = Softmax(s)"
    assert pair_of(tmp_path, REALS + ", float[2,8] mask", added, chosen).diff().verdict == "same"


def test_a_clamp_ahead_of_a_layer_that_took_in_a_scale(tmp_path):
    before = "c = Min(x, far) m = Mul(c, gamma) y = MatMul(m, dense)"
    pair = pair_of(tmp_path, REALS, before, "y = MatMul(x, folded)")
    assert parts_on(pair, REALS, 2e5) and not parts_on(pair, REALS, [1, 2, -3])
    assert pair.diff().verdict == "different"


def test_complex_values(tmp_path):
    torch = pytest.importorskip("torch")

    def saved(name, function):
        module = type("Net", (torch.nn.Module,), {"forward": lambda _, x: function(x)})()
        torch.export.save(torch.export.export(module, (torch.ones(2, 8) * 1j,)), tmp_path / name)
        return load(tmp_path / name)

    before = saved("a.pt2", lambda x: x + x + x)
    afters = saved("b.pt2", lambda x: x * 3), saved("c.pt2", lambda x: x + x + x.conj())
    assert [compare(before, one, Options()).verdict for one in afters] == ["same", "different"]
