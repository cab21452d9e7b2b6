"""A pair of models on either side of each threshold that is about sizes."""

import numpy as np
import pytest

from tests.compare import test_long_inputs as long_inputs
from tests.compare.graphs import Pair, floats, ints


@pytest.mark.parametrize(("end", "verdict"), [(5 * 10**7, "undecided"), (2 * 10**8, "same")])
def test_endless_size(tmp_path, end, verdict):
    texts = map(long_inputs.sequence, (long_inputs.PLAIN, long_inputs.CUT))
    assert Pair(tmp_path, *texts, long_inputs.NUMBERS, number=ints(end)).diff().verdict == verdict


@pytest.mark.parametrize(("start", "verdict"), [(8, "different"), (4, "same")])
def test_pinned_span(tmp_path, start, verdict):
    """After runs for 8 sizes only, from one past `start` on."""
    after = """s = Slice(x, start, last, ones, eight) r = Reshape(s, row) n = Mul(r, nothing)
        a = Relu(x) z = Add(a, n)"""
    numbers = {"start": ints(start), "last": ints(2**62), "eight": ints(8), "row": ints(0, 1, 4)}
    texts = map(long_inputs.sequence, (long_inputs.PLAIN, after))
    pair = Pair(tmp_path, *texts, long_inputs.NUMBERS, **numbers, nothing=floats(0))
    assert pair.diff().verdict == verdict


@pytest.mark.parametrize(("rows", "verdict"), [(10_000, "same"), (20_000, "different")])
def test_past_an_edge(tmp_path, rows, verdict):
    """A few rows more hardly move a mean."""
    mean = "[culprit] s = Slice(x, zeros, number, ones) r = Relu(s) z = ReduceMean(r, ones)"
    other = mean.replace("Relu(s)", "Abs(s) h = Add(r, s) q = Mul(h, half)").replace("n(r,", "n(q,")
    texts = map(long_inputs.sequence, (mean, other))
    shared = {**long_inputs.NUMBERS, "half": floats(0.5), "number": ints(rows)}
    pair = Pair(tmp_path, *texts, shared, number=ints(rows if verdict == "same" else 2**62))
    found = pair.diff().to_json()
    assert found["verdict"] == verdict
    assert max(sizes["T"] for sizes in found["sizes"]) < 1.25 * rows


@pytest.mark.parametrize(("reach", "verdict"), [(200, "different"), (None, "same")])
def test_log_positions(tmp_path, reach, verdict):
    before = """at = Range(one, length, one) f = Cast<to = 1>(at) l = Log(f) b = Identity(l)
        m = ReduceMax(b) z = Mul(x, m)"""
    after = before.replace("Identity(l)", "Min(l, most)" if reach else "Abs(l)")
    texts = map(long_inputs.sequence, (before, after))
    pair = Pair(tmp_path, *texts, long_inputs.NUMBERS, most=floats(np.log(reach or 1)))
    found = pair.diff().to_json()
    assert found["verdict"] == verdict and max(sizes["T"] for sizes in found["sizes"]) < 600
