"""Attention's conditions and faults, with onnxruntime's word on each."""

import numpy as np
import pytest

from tests.compare.graphs import Pair, floats, ints, outputs, weights
from tests.steps.attention import (
    BOTH,
    CASES,
    CAUSAL,
    FLAGS,
    HEADER,
    REPEATED,
    TILED,
    WEIGHTS,
    WINDOW,
    hiding,
    rates,
    spelt,
    tables,
    text,
)

RANDOM = np.random.default_rng(0)
FEEDS = [RANDOM.normal(size=(2, n, s, 8)).astype("float32") for n, s in ((4, 5), (2, 7), (2, 7))]
FEEDS += [np.array([[1, 1, 0, 1, 1, 1, 0], [1, 0, 1, 1, 0, 1, 1]]), RANDOM.integers(0, 30, (2, 5))]
MASKED = BOTH + spelt(hiding("never"))
WINDOWED = f"{CAUSAL} {WINDOW} kept = And(seen, near) " + spelt(hiding("never"))
COMPUTED, BY_TABLE, HALVES = CASES["rotary"][:3]


def agree(pair, feeds):
    results = zip(*[outputs(path, feeds) for path in pair.paths])
    return all(np.allclose(ours, theirs, 1e-3, 1e-4) for ours, theirs in results)


def pair_of(folder, before, after, **changed):
    return Pair(folder, text(before), text(after), WEIGHTS, **changed)


FAULTS = {
    "RoPE's base is 10,000 and was 100": (HALVES, HALVES, {"rates": rates(1e4)}),
    "RoPE's base is 1,000 and was 100": (HALVES, BY_TABLE, tables(1e3)),
    "RoPE's frequency 0 is 0.5 and was 1": (COMPUTED, HALVES, {"rates": rates() / 2}),
    "RoPE pairs neighbouring elements": (HALVES, CASES["interleaved rotary"][0], {}),
    "the scale of attention's scores is 0.125 and was 0.353553": (
        CASES["no mask"][0],
        spelt(),
        {"scale": floats(0.125)},
    ),
    "attention has lost its mask": (MASKED, CAUSAL + spelt(hiding("low", "seen")), {}),
    "attention is no longer causal": (MASKED, CASES["padding"][0], {}),
    "the last key that query i sees is i + 0": (
        CASES["causal after a cache"][0],
        CASES["causal"][0],
        {},
    ),
    "attention's window is unlimited and was 3 keys": (
        WINDOWED,
        CASES["causal after a cache"][0],
        {},
    ),
    "query heads take their key heads in turn": (CASES["no mask"][0], spelt(keys=TILED), {}),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_told_by_its_cause(message, tmp_path):
    before, after, changed = FAULTS[message]
    pair = pair_of(tmp_path, before, after, **changed)
    assert not agree(pair, FEEDS)
    assert pair.diff().to_json()["differences"][0]["message"][: len(message)] == message


def conditions(pair):
    found = pair.diff().to_json()
    assert found["verdict"] == "same"
    return " and ".join(found["conditions"])


def test_spellings_that_part_on_a_query_without_keys(tmp_path):
    pair = pair_of(tmp_path, CASES["padding"][0], FLAGS + spelt(hiding("low", "flags")))
    assert agree(pair, FEEDS) and not agree(pair, [*FEEDS[:3], 0 * FEEDS[3], FEEDS[4]])
    assert "no query has all its keys masked" in conditions(pair)


def test_spellings_that_agree_there_too_have_no_such_condition(tmp_path):
    pair = pair_of(tmp_path, *CASES["causal and padding"][:2])
    assert agree(pair, [*FEEDS[:3], 0 * FEEDS[3], FEEDS[4]])
    assert "masked" not in conditions(pair)


@pytest.mark.parametrize(("number", "verdict"), [(-9984, "same"), (-1000, "different")])
def test_how_low_a_score_must_be_to_be_hidden(number, verdict, tmp_path):
    bodies = [FLAGS + spelt(hiding(name, "flags")) for name in ("never", "low")]
    pair = pair_of(tmp_path, *bodies, low=floats(number))
    assert agree(pair, [200 * FEEDS[0], 5 * FEEDS[1], *FEEDS[2:]]) == (verdict == "same")
    bases = {match["basis"] for match in pair.diff().to_json()["matches"]}
    assert (bases == {"proved"}) == (verdict == "same")


def test_a_rotary_table_ends(tmp_path):
    assert "positions stay below 64" in conditions(pair_of(tmp_path, HALVES, BY_TABLE))
    found = pair_of(tmp_path, BY_TABLE, BY_TABLE, **tables(rows=32)).diff().to_json()
    assert "ends after 32 positions, and had 64" in found["differences"][0]["message"]


def test_a_table_that_is_wrong_in_its_last_rows_is_not_taken_for_its_frequencies(tmp_path):
    wrong = {name: np.concatenate([one[:-1], one[:1]]) for name, one in tables().items()}
    (fault,) = pair_of(tmp_path, HALVES, BY_TABLE, **wrong).diff().to_json()["differences"]
    assert "RoPE table" in fault["message"] and "from position 63 on" in fault["message"]


DECODER = (
    HEADER
    + """g (float[B,S,32] x, float[B,2,P,16] pk, float[B,2,P,16] pv, int64[B,T] m {})
    => (float[] y, float[] k, float[] v) {{
    qf = MatMul(x, wq) kf = MatMul(x, wk) vf = MatMul(x, wv) {} y = MatMul(mixed, wo) }}"""
)
BY_HEAD = "".join(
    f"{n}4 = Reshape({n}f, split) {n}h = Transpose<perm=[0,2,1,3]>({n}4) " for n in "qkv"
)
APART = f"""{BY_HEAD} q = RotaryEmbedding(qh, cos_table, sin_table, p)
    kn = RotaryEmbedding(kh, cos_table, sin_table, p) k = Concat<axis=2>(pk, kn)
    v = Concat<axis=2>(pv, vh) qs = Shape(q) ks = Shape(k) nq = Gather(qs, i2) nk = Gather(ks, i2)
    past = Sub(nk, nq) keys = Range(i0, nk, i1) own = Range(past, nk, i1)
    queries = Unsqueeze(own, at1) {BOTH} a = Attention(q, k, v, kept)
    at = Transpose<perm=[0,2,1,3]>(a) mixed = Reshape(at, merged)"""
GROUPED = """sum = ReduceSum(m, at1) less = Sub(sum, i1) lengths = Cast<to=6>(less) ms = Shape(m)
    t = Gather(ms, i1) total = Cast<to=6>(t) mixed, k, v = com.microsoft.GroupQueryAttention
    <num_heads=4, kv_num_heads=2, do_rotary=1 {}>
    (qf, kf, vf, pk, pv, lengths, total, cos_table, sin_table)"""


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("", None),
        (", local_window_size=4", "attention's window is 4 keys and was unlimited"),
        (", scale=0.5", "the scale of attention's scores is 0.5"),
    ],
)
def test_grouped_query_attention_is_compared_within_its_form(setting, message, tmp_path):
    given = weights(wq=(32, 64), wk=(32, 32), wv=(32, 32), wo=(64, 32))
    given |= WEIGHTS | tables(count=8) | {"split": ints(0, 0, -1, 16), "merged": ints(0, 0, 64)}
    texts = DECODER.format(", int64[B,S] p", APART), DECODER.format("", GROUPED.format(setting))
    pair = Pair(tmp_path, *texts, given)
    feeds = [
        RANDOM.normal(size=(1, 3, 32)).astype("float32") / 5,
        *[x.reshape(1, 2, 7, 16) for x in FEEDS[1:3]],
    ]
    assert agree(pair, [*feeds, np.ones((1, 10), int), ints(7, 8, 9)[None]]) == (message is None)
    if message:
        assert pair.diff().to_json()["differences"][0]["message"][: len(message)] == message
    else:
        assert not agree(pair, [*feeds, np.ones((1, 10), int), ints(7, 9, 8)[None]])
        assert "m is all ones" in conditions(pair) and "p counts on" in conditions(pair)


@pytest.mark.parametrize("mask", ["lengths", ""])
def test_attention_by_lengths_needs_right_padding_and_its_mask(mask, tmp_path):
    head = HEADER + "g (float[B,S,32] x, int64[B,S] m) => (float[] y)"
    before = f"""{head} {{ all = MatMul(x, w) biased = Add(all, b)
        qf, kf, vf = Split<axis=2, num_outputs=3>(biased) {BY_HEAD} {FLAGS}
        kt = Transpose<perm=[0,1,3,2]>(kh) qk = MatMul(qh, kt) s = Mul(qk, scale)
        {hiding("low", "flags")} e = Softmax(z) a = MatMul(e, vh)
        at = Transpose<perm=[0,2,1,3]>(a) y = Reshape(at, merged) }}"""
    after = f"""{head} {{ sum = ReduceSum<keepdims=0>(m, at1) lengths = Cast<to=6>(sum)
        y = com.microsoft.Attention<num_heads=4>(x, w, b {mask and ", lengths"}) }}"""
    given = (
        WEIGHTS | weights(w=(32, 96), b=96) | {"split": ints(0, 0, -1, 8), "merged": ints(0, 0, 32)}
    )
    pair, x = (
        Pair(tmp_path, before, after, given),
        RANDOM.normal(size=(1, 3, 32)).astype("float32") / 5,
    )
    assert agree(pair, [x, ints(1, 1, 0)[None]]) == bool(mask)
    assert not agree(pair, [x, ints(0, 1, 1)[None]])
    if mask:
        assert "each row of m is ones and then zeros" in conditions(pair)
    else:
        assert "lost its mask" in pair.diff().to_json()["differences"][0]["message"]


@pytest.mark.parametrize(("number", "verdict"), [(-1e4, "same"), (-30, "different")])
def test_probes_outweigh_only_a_mask_that_is_too_mild(number, verdict, tmp_path):
    unproved = "size = Abs(s) none = Sub(size, size) same = Add(s, none) "
    masking = unproved + "bias = Where(flags, zero, low) z = Add(same, bias)"
    bodies = [FLAGS + spelt(one) for one in (hiding("never", "flags"), masking)]
    texts = [text(body) for body in bodies]
    pair = Pair(tmp_path, *texts, WEIGHTS | {"scale": floats(2)}, low=floats(number))
    assert agree(pair, [3 * FEEDS[0], 3 * FEEDS[1], *FEEDS[2:]]) == (verdict == "same")
    assert pair.diff().verdict == verdict


def test_a_fault_in_one_layer_does_not_take_in_the_others_that_share_its_mask(tmp_path):
    def layers(step):
        blocks = " ".join(step.format(n=n, m=n + 1) for n in range(3))
        start = f"{BOTH} bias = Where(kept, zero, lowest) {REPEATED} x0 = Identity(q)"
        return text(f"{start} {blocks} y = Identity(x3)")

    fused = "a{n} = Attention(x{n}, k, v, kept) x{m} = MatMul(a{n}, w{n})"
    apart = """t{n} = Transpose<perm=[0,1,3,2]>(kr) s{n} = MatMul(x{n}, t{n}) r{n} = Mul(s{n}, f{n})
        z{n} = Add(r{n}, bias) e{n} = Softmax(z{n}) a{n} = MatMul(e{n}, vr)
        x{m} = MatMul(a{n}, w{n})"""
    given = WEIGHTS | weights(w0=(8, 8), w1=(8, 8), w2=(8, 8))
    given |= {"f0": WEIGHTS["scale"], "f1": WEIGHTS["scale"], "f2": floats(1)}
    pair = Pair(tmp_path, layers(fused), layers(apart), given)
    assert not agree(pair, FEEDS)
    (fault,) = pair.diff().to_json()["differences"]
    assert "r2" in fault["after"] and {"e0", "e1"}.isdisjoint(fault["after"])


def test_a_factor_that_picks_a_bucket_is_not_the_same_once_rounded(tmp_path):
    buckets = """g (int64[N] gap) => (int64[] y) {{ real = Cast<to={}>(gap) size = Log(real)
        scaled = Mul(size, factor) y = Cast<to=7>(scaled) }}"""
    factor, texts = floats(2.8854), [buckets.format(1), buckets.format(10)]
    pair = Pair(tmp_path, *texts, {"factor": factor}, factor=factor.astype("float16"))
    assert not agree(pair, [np.arange(1, 200)])
    assert pair.diff().verdict != "same"


@pytest.mark.parametrize("rows", [4, 8, 16])
@pytest.mark.parametrize("base", [100, 1000])
def test_positions_stay_within_a_short_table_that_is_only_tested(rows, base, tmp_path):
    unproved = "size = Abs(q) none = Sub(size, size) q2 = Add(q, none) "
    after = unproved + BY_TABLE.replace("(q,", "(q2,")
    pair = pair_of(tmp_path, HALVES, after, **tables(base, rows))
    assert agree(pair, [FEEDS[0][:, :, :3], *FEEDS[1:4], FEEDS[4][:, :3] % rows]) == (base == 100)
    if base == 100:
        assert "p stays within the table" in conditions(pair)
    else:
        assert pair.diff().verdict == "different"
