"""Faults that only some sizes show. onnxruntime says from which size on."""

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import to_array

from tests.compare.graphs import Pair, floats, ints, outputs, weights
from tests.models import save
from tracer.compare.checks.walk import PairWalk

WIDTH = 4
NUMBERS = {
    "zeros": ints(0),
    "ones": ints(1),
    "zero": np.int64(0),
    "one": np.int64(1),
    "lowest": floats(-1e9),
    **weights(dense=(WIDTH, WIDTH)),
}
CAUSAL = "seen = LessOrEqual(key, query)"
# Two spellings of a window, which no proof takes for each other.
WINDOW = (
    "past = LessOrEqual(key, query) gap = Sub(query, key) [window] near = Less(gap, width) "
    "seen = And(past, near)"
)
SHIFTED = (
    "past = LessOrEqual(key, query) [window] from = Sub(query, width) "
    "place = Cast<to = 1>(key) least = Cast<to = 1>(from) near = Greater(place, least) "
    "seen = And(near, past)"
)


def decoder(mask, layers=1):
    caches = ", ".join(f"float[batch, past, {WIDTH}] cache{n}" for n in range(layers))
    presents = ", ".join(f"float[] keys{n}" for n in range(layers))
    blocks = " ".join(
        f"""q{n} = MatMul(x{n}, first{n}_) keys{n} = Concat<axis = 1>(cache{n}, q{n})
        t{n} = Transpose<perm = [0, 2, 1]>(keys{n}) s{n} = MatMul(q{n}, t{n})
        m{n} = Where(seen, s{n}, lowest) p{n} = Softmax(m{n}) a{n} = MatMul(p{n}, keys{n})
        x{n + 1} = MatMul(a{n}, second{n}_)"""
        for n in range(layers)
    )
    return f"""g (float[batch, seq, {WIDTH}] x0, {caches}) => (float[] x{layers}, {presents}) {{
        sx = Shape(x0) sc = Shape(cache0) new = Gather(sx, one) old = Gather(sc, one)
        all = Add(old, new) key = Range(zero, all, one) at = Range(old, all, one)
        query = Unsqueeze(at, ones) {mask} {blocks}
    }}"""


def decoders(folder, before, after, old=0, new=0, layers=1):
    shapes = {f"{name}{n}_": (WIDTH, WIDTH) for name in ("first", "second") for n in range(layers)}
    shared = NUMBERS | {k: v / 4 for k, v in weights(**shapes).items()} | {"width": np.int64(old)}
    texts = decoder(before, layers), decoder(after, layers)
    return Pair(folder, *texts, shared, width=np.int64(new))


def agree(pair, *shapes):
    random = np.random.default_rng(0)
    feeds = [random.normal(size=shape).astype("float32") for shape in shapes]
    ours, theirs = (outputs(path, feeds)[0] for path in pair.paths)
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 0, 1e-6)


def first_fault(pair):
    found = pair.diff().to_json()
    assert found["verdict"] == "different"
    return found["differences"][0]


@pytest.mark.parametrize(
    ("before", "after", "old", "new", "onset"),
    [
        (CAUSAL, WINDOW, 0, 64, 65),
        (CAUSAL, SHIFTED, 0, 4096, 4097),
        (CAUSAL, WINDOW, 0, 4, 5),
        (WINDOW, SHIFTED, 128, 127, 128),
        (WINDOW, CAUSAL, 32, 0, 33),
    ],
    ids=["added", "long", "short", "off by one", "lost"],
)
def test_a_window(tmp_path, before, after, old, new, onset):
    pair = decoders(tmp_path, before, after, old, new)
    assert agree(pair, (1, 2, WIDTH), (1, onset - 3, WIDTH))
    assert not agree(pair, (1, 2, WIDTH), (1, onset - 2, WIDTH))
    fault = first_fault(pair)
    assert fault["kind"] == ("length" if SHIFTED in (before, after) else "attention")
    assert ("window" if new else "m0") in fault["after"]
    assert f"from {onset} tokens on" in fault["message"]
    assert all(str(number) in fault["message"] for number in (old, new) if number)


def test_two_spellings_of_a_window_are_tested_with_a_long_cache(tmp_path):
    found = decoders(tmp_path, WINDOW, SHIFTED, 4096, 4096).diff().to_json()
    assert found["verdict"] == "same"
    sizes = found["sizes"]
    assert max(one["past"] for one in sizes) > 4096 and max(one["seq"] for one in sizes) < 16
    assert {one["past"] for one in sizes} > {0} and {one["seq"] for one in sizes} > {1}


def test_like_layers_are_tested_once_at_the_other_sizes(tmp_path, monkeypatch):
    walks, test = [], PairWalk._test
    monkeypatch.setattr(PairWalk, "_test", lambda *args: walks.append(args[0]) or test(*args))
    assert decoders(tmp_path, WINDOW, SHIFTED, 64, 64, layers=5).diff().verdict == "same"
    first, *others = [walks.count(walk) for walk in dict.fromkeys(walks)]
    assert first == 5 and {*others} == {1}


def test_a_window_that_one_of_like_layers_lacks(tmp_path):
    pair = decoders(tmp_path, WINDOW, SHIFTED, 64, 64, layers=4)
    text = decoder(SHIFTED, 4).replace("Where(seen, s2", "Where(past, s2")
    stored = {one.name: to_array(one) for one in onnx.load(pair.paths[1]).graph.initializer}
    save(pair.paths[1], text, **stored)
    fault = first_fault(pair)
    assert (
        "m2" in fault["after"]
        and "was 64 keys" in fault["message"]
        and "from 65 tokens on" in fault["message"]
    )


def test_a_window_that_is_too_long_to_test(tmp_path):
    found = decoders(tmp_path, CAUSAL, SHIFTED, 0, 50_000_000).diff().to_json()
    (doubt,) = found["undecided"]
    assert (found["verdict"], doubt["kind"]) == ("undecided", "too-long")
    assert "window" in doubt["after"] and "50000000" in doubt["message"]


def sequence(body):
    return f"""g (float[N, T, {WIDTH}] x) => (float[] y) {{
        shape = Shape(x) length = Gather(shape, one) lengths = Unsqueeze(length, zeros)
        {body} y = MatMul(z, dense)
    }}"""


PLAIN = "z = Relu(x)"
CUT = "[culprit] s = Slice(x, zeros, number, ones) z = Relu(s)"
TABLE = "[culprit] p = Slice(table, zeros, lengths) z = Add(x, p)"
LOOKED_UP = "at = Range(zero, length, one) [culprit] p = Gather(table, at) z = Add(x, p)"
CLAMPED = LOOKED_UP.replace(
    "[culprit] p = Gather(table, at)", "[culprit] c = Min(at, number) p = Gather(table, c)"
)
BRANCH = """[culprit] c = {}(length, number) z = If(c) <
    then_branch = a () => (float[] t) {{ t = Abs(x) }},
    else_branch = b () => (float[] e) {{ e = Relu(x) }}
>"""
CHUNKS = """at = Range(zero, length, one) [culprit] n = Div(at, number) f = Cast<to = 1>(n)
    column = Unsqueeze(f, ones) z = Add(x, column)"""
FEW_CHUNKS = CHUNKS.replace(
    "[culprit] n = Div(at, number)", "d = Div(at, number) [culprit] n = Min(d, most)"
)
BAND = """t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t)
    [culprit] b = Trilu(s, number) z = MatMul(b, x)"""
POOL = """t = Transpose<perm = [0, 2, 1]>(x)
    [culprit] m = MaxPool<kernel_shape = [{0}], pads = [{1}, {1}]>(t)
    z = Transpose<perm = [0, 2, 1]>(m)"""
ROWS = weights(table=(512, WIDTH))["table"]
TAILLESS = ROWS * (np.arange(512) < 200)[:, None].astype("float32")
FAULTS = {
    "a slice": (PLAIN, CUT, {}, {"number": ints(128)}, 129),
    "another slice": (CUT, CUT, {"number": ints(300)}, {"number": ints(299)}, 300),
    "a table's tail": (TABLE, TABLE, {}, {"table": TAILLESS}, 201),
    "a look-up's tail": (LOOKED_UP, LOOKED_UP, {}, {"table": TAILLESS}, 201),
    "a clamp": (LOOKED_UP, CLAMPED, {}, {"number": np.int64(99)}, 101),
    "a branch": (PLAIN, BRANCH.format("Greater"), {}, {"number": np.int64(40)}, 41),
    "a chunk": (CHUNKS, CHUNKS, {"number": np.int64(128)}, {"number": np.int64(64)}, 65),
    "a clamp on chunks": (CHUNKS, FEW_CHUNKS, {"number": np.int64(64)}, {"most": np.int64(7)}, 513),
    "a band": (BAND, BAND, {"number": np.int64(-50)}, {"number": np.int64(-60)}, 52),
}


@pytest.mark.parametrize(("before", "after", "old", "new", "onset"), FAULTS.values(), ids=FAULTS)
def test_a_number_that_meets_the_length(tmp_path, before, after, old, new, onset):
    pair = Pair(
        tmp_path, sequence(before), sequence(after), {"table": ROWS, **NUMBERS, **old}, **new
    )
    assert agree(pair, (1, onset - 1, WIDTH)) and not agree(pair, (1, onset, WIDTH))
    fault = first_fault(pair)
    assert fault["message"].endswith(f"they differ from T == {onset} on")
    assert "culprit" in fault["after"] or after == BRANCH.format("Greater")


def test_pools_that_both_span_a_short_input(tmp_path):
    pair = Pair(tmp_path, *[sequence(POOL.format(2 * n + 1, n)) for n in (20, 30)], NUMBERS)
    assert agree(pair, (1, 21, WIDTH)) and not agree(pair, (1, 80, WIDTH))
    assert first_fault(pair)["kind"] == "window"


@pytest.mark.parametrize(
    ("before", "after", "size"),
    [
        (PLAIN, BRANCH.format("Equal"), 37),
        (PLAIN, BRANCH.format("Equal"), 1),
        (BRANCH.format("Greater"), BRANCH.format("GreaterOrEqual"), 37),
    ],
    ids=["equal", "one", "strict"],
)
def test_a_branch_that_differs_at_one_size(tmp_path, before, after, size):
    pair = Pair(tmp_path, sequence(before), sequence(after), {**NUMBERS, "number": np.int64(size)})
    assert agree(pair, (1, size + 1, WIDTH)) and not agree(pair, (1, size, WIDTH))
    assert f"they differ at N=1, T={size}," in first_fault(pair)["message"]


@pytest.mark.parametrize("end", [10**9, 2**63 - 1])
def test_a_slice_to_the_end_is_no_edge(tmp_path, end):
    pair = Pair(tmp_path, sequence(PLAIN), sequence(CUT), NUMBERS, number=ints(end))
    assert pair.diff().verdict == "same"
