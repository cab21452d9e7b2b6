"""Attention and rotary embeddings, each in spellings that should have one normal form.

q is (B, 4, S, 8). k and v are (B, 2, T, 8), and m is a mask for them. p holds positions.
"""

import numpy as np

from tests.compare.graphs import floats, ints

HEADER = '<ir_version: 11, opset_import: ["" : 23, "com.microsoft" : 1]>'
INPUTS = "float[B,4,S,8] q, float[B,2,T,8] k, float[B,2,T,8] v, int64[B,T] m, int64[B,S] p"


def rates(base=100.0, count=4):
    return (base ** (-np.arange(count) / count)).astype("float32")


def tables(base=100.0, rows=64, count=4):
    angles = np.arange(rows, dtype="float32")[:, None] * rates(base, count)
    return {"cos_table": np.cos(angles), "sin_table": np.sin(angles)}


NUMBERS = {"zero": 0, "one": 1, "scale": 8**-0.5, "root": 8**-0.25, "cap": 2, "half": 0.5}
NUMBERS |= {"never": -np.inf, "lowest": np.finfo("float32").min, "low": -1e4, "low16": -65504}
WEIGHTS = (
    {name: floats(number) for name, number in NUMBERS.items()}
    | {f"i{n}": np.array(n) for n in range(4)}
    | {f"at{n}": ints(n) for n in range(25)}
    | {"last": ints(-1), "mid": ints(1, 2), "trail": ints(1, 2, 3)}
    | {"twice": ints(1, 1, 2, 1, 1), "tiled": ints(1, 2, 1, 1), "heads": ints(0, 4, -1, 8)}
    | {"flat": ints(0, 0, 0, -1)}
    | {"rates": rates(), "rates2": rates(count=2), "by_head": (4, 1, 1)}
    | {"triangle": np.tri(64, dtype=bool), "rows": (64, 8)}
    | {"packed": (8, 24), "packed_bias": (24,), "parts": ints(0, 0, 0, 3, 8)}
    | tables()
    | {f"{name}2": np.tile(table, 2) for name, table in tables().items()}
)

SIZES = """qs = Shape(q) ks = Shape(k) nb = Gather(qs, i0) nq = Gather(qs, i2) nk = Gather(ks, i2)
    past = Sub(nk, nq) keys = Range(i0, nk, i1) own = Range(past, nk, i1)
    queries = Unsqueeze(own, at1) """
REPEATED = """k5 = Unsqueeze(k, at2) ke = Expand(k5, twice) kr = Reshape(ke, heads)
    v5 = Unsqueeze(v, at2) ve = Expand(v5, twice) vr = Reshape(ve, heads) """
TILED = "kr = Tile(k, tiled) vr = Tile(v, tiled) "
FLAGS = "mb = Cast<to=9>(m) flags = Unsqueeze(mb, mid) "
CAUSAL = "seen = LessOrEqual(keys, queries) "
WINDOW = "gap = Sub(queries, keys) near = Less(gap, i3) "
BOTH = f"{FLAGS} {CAUSAL} kept = And(seen, flags) "


def text(body):
    return f"{HEADER} g ({INPUTS}) => (float[] y) {{ {SIZES} {body} }}"


def spelt(masking="z = Identity(s)", keys=REPEATED, guard="w = Identity(e)"):
    """`masking` makes z of the scores s."""
    return f"""{keys} kt = Transpose<perm=[0,1,3,2]>(kr) qk = MatMul(q, kt) s = Mul(qk, scale)
        {masking} e = Softmax<axis=-1>(z) {guard} [mix] y = MatMul(w, vr)"""


def fused(mask, settings=""):
    """It takes a mask for each query."""
    return f"""ms = Slice(qs, at2, at3) mt = Concat<axis=0>(ms, at1) whole = Expand({mask}, mt)
        [mix] y = Attention{settings}(q, k, v, whole)"""


def hiding(number, kept="kept"):
    return f"bias = Where({kept}, zero, {number}) z = Add(s, bias)"


def angles(positions="p", frequencies="rates"):
    return f"""real = Cast<to=1>({positions}) each = Unsqueeze(real, last)
        turn = Mul(each, {frequencies}) """


WAVES = "c = Cos(turn) n = Sin(turn) "
DOUBLED = """both = Concat<axis=-1>(turn, turn) c3 = Cos(both) n3 = Sin(both)
    c = Unsqueeze(c3, at1) n = Unsqueeze(n3, at1) """
HALVES = "a = Slice(q, at0, at4, last) b = Slice(q, at4, at8, last) "
NEIGHBOURS = "a = Slice(q, at0, at8, last, at2) b = Slice(q, at1, at8, last, at2) "
QUARTER = "nb_ = Neg(b) t = Concat<axis=-1>(nb_, a) qc = Mul(q, c) tn = Mul(n, t) y = Add(qc, tn)"
COMPLEX = """c4 = Unsqueeze(c, at1) n4 = Unsqueeze(n, at1) ac = Mul(a, c4) bn = Mul(b, n4)
    bc = Mul(c4, b) an = Mul(a, n4) re = Sub(ac, bn) im = Add(an, bc) """
PARTS = "".join(
    f"""w{n} = Slice(packed, at{8 * n}, at{8 * n + 8}, at1) b{n} = Slice(packed_bias, at{8 * n},
    at{8 * n + 8}) x{n} = MatMul(q, w{n}) y{n} = Add(x{n}, b{n}) """
    for n in range(3)
)
PACKED = "x = MatMul(q, packed) all = Add(x, packed_bias) "

CASES = {
    "no mask": [
        "y = Attention(q, k, v)",
        spelt(),
        f"""{REPEATED} qr = Mul(q, root) kt = Transpose<perm=[0,1,3,2]>(kr) kq = Mul(kt, root)
            s = MatMul(qr, kq) w = Softmax<axis=3>(s) y = MatMul(w, vr)""",
        f"""{REPEATED} qr = Mul(q, scale) s = Einsum<equation="bhkd,bhqd->bhkq">(kr, qr)
            w = Softmax<axis=2>(s) y = Einsum<equation="bhkq,bhkd->bhqd">(w, vr)""",
    ],
    "padding": [
        FLAGS + fused("flags"),
        *[FLAGS + spelt(hiding(number, "flags")) for number in ("never", "lowest", "low", "low16")],
        FLAGS + spelt("z = Where(flags, s, lowest)"),
        spelt("""f = Cast<to=1>(m) f4 = Unsqueeze(f, mid) off = Sub(one, f4) bias = Mul(off, low)
            z = Add(bias, s)"""),
        spelt("off = Equal(m, i0) off4 = Unsqueeze(off, mid) z = Where(off4, never, s)"),
        spelt(f"""mb = Cast<to=9>(m) all = Reshape(mb, last) batch = Range(i0, nb, i1)
            firsts = Mul(batch, nk) f4 = Unsqueeze(firsts, trail) at = Add(f4, keys)
            kept = Gather(all, at) {hiding("never")}"""),
    ],
    "causal and padding": [
        BOTH + fused("kept"),
        BOTH + spelt(hiding("never"), guard="nan = IsNaN(e) w = Where(nan, zero, e)"),
        BOTH
        + spelt(
            hiding("never"),
            guard="""gone = Equal(z, never) left = Not(gone) some = ReduceMax(left, last)
                none = Not(some) zs = Shape(z) zeros = ConstantOfShape(zs)
                w = Where(none, zeros, e)""",
        ),
        FLAGS
        + spelt("""later = Greater(keys, queries) s2 = Where(later, lowest, s)
            bias = Where(flags, zero, low) z = Add(s2, bias)"""),
        spelt(f"""{CAUSAL} causal = Where(seen, zero, lowest) f = Cast<to=1>(m)
            f4 = Unsqueeze(f, mid) sum = Add(causal, f4) off = Equal(sum, zero)
            bias = Where(off, lowest, causal) z = Add(s, bias)"""),
    ],
    "causal after a cache": [
        CAUSAL + spelt(hiding("low", "seen")),
        spelt("""ms = Unsqueeze(nq, at0) mt = Unsqueeze(nk, at0) shape = Concat<axis=0>(ms, mt)
            full = Expand(never, shape) from = Add(past, i1) bias = Trilu(full, from)
            z = Add(s, bias)"""),
    ],
    "causal": [
        "y = Attention<is_causal=1>(q, k, v)",
        spelt("""first = Range(i0, nq, i1) rows_ = Unsqueeze(first, at1) later = Less(rows_, keys)
            z = Where(later, never, s)"""),
    ],
    "window": [
        f"{CAUSAL} {WINDOW} kept = And(seen, near) " + fused("kept"),
        f"{WINDOW} {CAUSAL}" + spelt("s2 = Where(near, s, low) z = Where(seen, s2, never)"),
    ],
    "bias": [
        FLAGS + spelt("s0 = Add(s, by_head) bias = Where(flags, zero, lowest) z = Add(s0, bias)"),
        FLAGS + spelt("bias = Where(flags, by_head, never) z = Add(s, bias)"),
    ],
    "capped": [
        "y = Attention<softcap=2.0>(q, k, v)",
        spelt("s2 = Div(s, cap) s3 = Tanh(s2) z = Mul(s3, cap)"),
    ],
    "rotary": [
        angles() + WAVES + "y = RotaryEmbedding(q, c, n)",
        "y = RotaryEmbedding(q, cos_table, sin_table, p)",
        angles() + DOUBLED + HALVES + QUARTER,
        angles() + WAVES + HALVES + COMPLEX + "y = Concat<axis=-1>(re, im)",
        f"""c3 = Gather(cos_table2, p) n3 = Gather(sin_table2, p) c = Unsqueeze(c3, at1)
            n = Unsqueeze(n3, at1) {HALVES} {QUARTER}""",
        f"""{angles()} both = Concat<axis=-1>(turn, turn) c3 = Cos(both) n3 = Sin(both)
            c = Slice(c3, at0, at4, last) n = Slice(n3, at0, at4, last)
            y = RotaryEmbedding(q, c, n)""",
    ],
    "interleaved rotary": [
        "y = RotaryEmbedding<interleaved=1>(q, cos_table, sin_table, p)",
        f"""{angles()} {WAVES} {NEIGHBOURS} {COMPLEX} r5 = Unsqueeze(re, last)
            i5 = Unsqueeze(im, last) t = Concat<axis=-1>(r5, i5) y = Reshape(t, flat)""",
    ],
    "rotary in part": [
        angles(frequencies="rates2")
        + WAVES
        + "y = RotaryEmbedding<rotary_embedding_dim=4>(q, c, n)",
        f"""{angles(frequencies="rates2")} {WAVES} a = Slice(q, at0, at4, last)
            b = Slice(q, at4, at8, last) t = RotaryEmbedding(a, c, n) y = Concat<axis=-1>(t, b)""",
    ],
    "rotary that counts": [
        f"""ps = Shape(p) all = Expand(own, ps) {angles("all")} {DOUBLED} {HALVES} {QUARTER}""",
        f"""n0 = Range(i0, nq, i1) n1 = Add(n0, past) row = Unsqueeze(n1, at0) {angles("row")}
            {DOUBLED} {HALVES} {QUARTER}""",
    ],
    "rows that count": [
        "all = Range(i0, nq, i1) x = Gather(rows, all) y = Add(q, x)",
        """n0 = Range(i0, nq, i1) all = Unsqueeze(n0, at0) x = Gather(rows, all) y = Add(q, x)""",
    ],
    "packed": [
        PARTS + "y = Attention(y0, y1, y2)",
        PACKED + "y0, y1, y2 = Split<axis=-1, num_outputs=3>(all) y = Attention(y0, y1, y2)",
        f"""{PACKED} apart = Reshape(all, parts) y0 = Gather<axis=3>(apart, i0)
            y1 = Gather<axis=3>(apart, i1) y2 = Gather<axis=3>(apart, i2)
            y = Attention(y0, y1, y2)""",
    ],
}
