"""A search that was cut short, and found nothing, does not give a plain "same"."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, floats, ints, outputs


def told(folder, inputs, before, after, feeds, given):
    """What the diff says of two models that the runtime parts on these feeds."""
    pair = Pair(folder, *[f"g ({inputs}) => (y) {{ {body} }}" for body in (before, after)], given)
    assert not np.allclose(*[outputs(path, feeds)[0] for path in pair.paths], equal_nan=True)
    found = pair.diff().to_json()
    messages = [one["message"] for one in found["differences"] + found["undecided"]]
    return found["verdict"], " ".join(messages + found["conditions"])


@pytest.mark.parametrize(("count", "verdict"), [(2, "different"), (80, "undecided")])
def test_a_harmful_test_among_many_harmless_ones(tmp_path, count, verdict):
    given = {f"c{n}_": floats(1000 + 10 * n) for n in range(count + 1)}
    given |= {f"d{n}_": floats(-1000 - 10 * n if n != count // 2 else 0) for n in range(count + 1)}
    tests = [
        f"e{n} = Equal(x, c{n}_) w{n + 1} = Where(e{n}, d{n}_, w{n})" for n in range(count + 1)
    ]
    after = f"w0 = Neg(x) {' '.join(tests)} y = Abs(w{count + 1})"
    feeds = [np.full(8, given[f"c{count // 2}_"])]
    assert told(tmp_path, "float[8] x", "y = Abs(x)", after, feeds, given)[0] == verdict


def test_a_missed_limit_behind_others_that_were_reached(tmp_path):
    text = """s = Softmax(x) m = Neg(x) a = Greater(m, {0}) b = Greater(m, {1}) c = Or(a, b)
        d = Greater(s, {2}) y = Xor(c, d)"""
    given = {f"n{n}_": floats(n) for n in (100, 200, 300)} | {"sure": floats(0.999)}
    texts = text.format("n100_", "n200_", "sure"), text.format("n100_", "n300_", "surer")
    feeds = [floats(8.8577, *[0] * 7)]
    assert (
        told(tmp_path, "float[8] x", *texts, feeds, given | {"surer": floats(0.99901)})[0] != "same"
    )


@pytest.mark.parametrize(("count", "verdict"), [(4, "different"), (80, "same")])
def test_a_remainder_far_behind_a_narrow_cast(tmp_path, count, verdict):
    sums = " ".join(f"f{n + 1} = Add(f{n}, z)" for n in range(count))
    rest = f"{sums} y = Mod<fmod=1>(f{count}, seven)"
    texts = f"f0 = Cast<to=1>(x) {rest}", f"h = Cast<to=10>(x) f0 = Cast<to=1>(h) {rest}"
    feeds, given = [ints(2049), np.zeros(1, "float32")], {"seven": floats(7)}
    found = told(tmp_path, "int64[1] x, float[1] z", *texts, feeds, given)
    assert found[0] == verdict and "2,048" in found[1]


@pytest.mark.parametrize("count", [50, 5000])
def test_a_test_on_the_length_of_a_selection(tmp_path, count):
    text = """m = Greater(x, zero) some = Compress(x, m) count = Size(some) c = Greater(count, {})
        z = RandomNormalLike<seed=1.0>(some) f = Cast<to=1>(c) y = Mul(z, f)"""
    given = {"zero": floats(0), "old": np.array(count), "new": np.array(count + 10)}
    texts, feeds = map(text.format, ("old", "new")), [np.float32(np.arange(12_000) <= count)]
    assert told(tmp_path, "float[12000] x", *texts, feeds, given)[0] == "different"


def test_a_clamp_on_a_size_that_grows_slowly(tmp_path):
    text = "s = Shape(x) d = Div(s, unit) c = Min(d, {}) f = Cast<to=1>(c) y = Add(x, f)"
    given = {"unit": ints(20_000), "old": ints(3), "new": ints(4)}
    texts, feeds = map(text.format, ("old", "new")), [np.zeros(80_000, "float32")]
    assert "from T == 80000 on" in told(tmp_path, "float[T] x", *texts, feeds, given)[1]
