"""A pair of models on either side of each threshold, and proof that the threshold parts them.

Each function makes a pair of models from a number. `sides` gives the outcome that is right for some
numbers: a verdict, or whether a "same" is "proved" or "tested". With the threshold made smaller,
and made larger, one of those outcomes has to change.
"""

import sys

import numpy as np
import openvino
import pytest
from openvino import opset13

from tests.compare import test_long_inputs as long_inputs
from tests.compare.coded import WEIGHTS, coded, floating
from tests.compare.graphs import Pair, floats, ints, weights
from tests.compare.test_bounds import JOINED, PLAIN, RELU, chain, quantised
from tests.compare.test_narrow_types import RMS, W, halved
from tests.models import save
from tests.running import test_scoring as of_accuracy
from tests.steps import attention
from tracer import load
from tracer.compare import thresholds
from tracer.compare.models import compare
from tracer.engine.record import Options
from tracer.steps.passes import thresholds as of_passes

TABLE = {k: v for one in (thresholds, of_passes) for k, v in vars(one).items() if k.isupper()}
CASES = {}


def sides(name, outcomes, moved=None):
    """`moved` has a smaller and a larger threshold, where tenfold makes no sense."""

    def add(make):
        CASES[name] = make, outcomes, moved or (TABLE[name] / 10, TABLE[name] * 10)
        return make

    return add


def outcome(models, wanted):
    found = compare(*models, Options())
    if found.verdict == "same" and wanted in ("proved", "tested"):
        return "proved" if all(region.is_proved for region in found.regions) else "tested"
    return found.verdict


def move(monkeypatch, name, number):
    for module in [one for key, one in sys.modules.items() if key.startswith("tracer.")]:
        if name in vars(module):
            monkeypatch.setattr(module, name, number)


def pairs_of(name, folder):
    make, outcomes, _ = CASES[name]
    for at, (number, wanted) in enumerate(outcomes.items()):
        (folder / str(at)).mkdir()
        made = make(folder / str(at), number)
        yield [*map(load, getattr(made, "paths", made))], wanted


@pytest.mark.parametrize("name", [name for name in TABLE if name not in of_accuracy.CASES])
def test_a_threshold_parts_two_pairs(name, tmp_path, monkeypatch):
    assert name in CASES, "every threshold needs a pair of models on either side of it"
    pairs = [*pairs_of(name, tmp_path)]
    assert [outcome(*pair) for pair in pairs] == [wanted for _, wanted in pairs]
    for number in CASES[name][2]:
        move(monkeypatch, name, number)
        assert any(outcome(*pair) != pair[1] for pair in pairs), f"{number} would do as well"


NUMBERS = {"zero": 0, "one": 1, "half": 0.5, "tenth": 0.1, "tiny": 1e-9, "big": 1000.123}


def bodies(folder, before, after, n, inputs="float[2,8] x", **others):
    """Two graphs that make y. Their constants have the type of x."""
    dtype = "float16" if "float16" in inputs else "float32"
    given = {name: np.array(one, dtype) for name, one in (NUMBERS | {"n": n}).items()}
    texts = [f"g ({inputs}) => (y) {{ {body} }}" for body in (before, after)]
    return Pair(folder, *texts, given | {"last": ints(-1)} | others)


# --- Equal numbers ---


@sides("CONSTANT_TOLERANCE", {3e-6: "proved", 5e-5: "tested"})
@sides("TOLERANCE", {5e-5: "same", 5e-4: "different"})
def another_factor(folder, share):
    return bodies(folder, "y = Mul(x, tenth)", "y = Mul(x, n)", 0.1 * (1 + share))


@sides("HALF_TOLERANCE", {0.1001: "same", 0.101: "different"})
def another_slope_in_float16(folder, slope):
    texts = [f"y = LeakyRelu<alpha={one}>(x)" for one in (0.1, slope)]
    return bodies(folder, *texts, 0, "float16[2,8] x")


@sides("SLIGHT_FACTOR", {1.0005: "same", 1.002: "different"})
def a_folded_batch_norm(folder, factor):
    before = "c = Conv(x, k) y = BatchNormalization<epsilon=0.0>(c, ones, zeros, zeros, ones)"
    given = weights(k=(4, 6, 1, 1)) | {"ones": floats(1, 1, 1, 1), "zeros": floats(0, 0, 0, 0)}
    given["folded"] = given["k"] * floats(1, 1, factor, 1).reshape(4, 1, 1, 1)
    return bodies(folder, before, "y = Conv(x, folded)", 0, "float[1,6,8,8] x", **given)


# --- What rounding explains ---


@sides("LAST_DIGITS", {0.10000003: "same", 0.1000005: "different"})
def another_limit(folder, limit):
    return bodies(folder, "y = Greater(x, tenth)", "y = Greater(x, n)", limit)


@sides("ROUNDING_MARGIN", {1000.135: "same", 1000.2: "different"})
def a_shift_that_nearly_cancels(folder, shift):
    return bodies(folder, *[f"a = Add(x, {one}) y = Sub(a, big)" for one in ("big", "n")], shift)


@sides("GROSS_ERROR", {3e3: "same", 5e4: "different"})
def lost_digits(folder, shifts):
    """Adding a large number and taking it off again rounds x."""
    after = "t = Tanh(x) a = Add(t, n) b = Abs(a) y = Sub(b, n)"
    return bodies(folder, "y = Tanh(x)", after, shifts, "float[4,16] x")


@sides("GROSS_SHARE", {1: "same", 8: "different"}, (0.02, 0.9))
def lost_digits_in_some_columns(folder, count):
    return lost_digits(folder, np.where(np.arange(16) < count, 1e8, 2))


@sides("COARSE_ROUNDING_MARGIN", {1.002: "same", 1.05: "different"})
def a_factor_beside_rounded_weights(folder, factor):
    gain = np.random.default_rng(0).uniform(0.5, 1.2, 200).astype("float32")
    given = {"g": gain, "codes": np.rint(gain * 100).astype("int8"), "step": floats(0.01)}
    after = "r = DequantizeLinear(codes, step) m = Mul(x, n) a = Neg(m) b = Mul(a, r) y = Neg(b)"
    return bodies(folder, "y = Mul(x, g)", after, factor, "float[2,200] x", **given)


@sides("MOST_BEYOND_MARGIN", {10: "same", 200: "different"})
def some_factors_beside_rounded_weights(folder, count):
    """1% is about twice what rounding does to a gain."""
    return a_factor_beside_rounded_weights(folder, np.where(np.arange(200) < count, 1.01, 1))


@sides("FIT_SLACK", {1e-5: "same", 1e-4: "different"})
def a_scale_that_a_layer_took_in(folder, bend):
    """After also bends its data a little, which shows only on large ones."""
    given = weights(gamma=(8,), dense=(8, 8))
    given["folded"] = given["gamma"][:, None] * given["dense"]
    before = "m = Mul(x, gamma) y = MatMul(m, dense)"
    after = """a = Max(x, zero) s = Mul(a, n) f = Add(s, one) m = Mul(x, f)
        y = MatMul(m, folded)"""
    return bodies(folder, before, after, bend, **given)


# --- Compressed weights ---


def against_floats(folder, codes, before=WEIGHTS):
    return floating(folder / "a.onnx", before), codes.save(folder / "b.onnx")


@sides("HALF_STEP", {0.505: "same", 0.65: "undecided"}, (0.9, 1.5))
def weights_beside_a_tie(folder, steps):
    codes, random = coded(60, 32), np.random.default_rng(1)
    reals = (
        codes.codes - 128 + random.choice([-steps, 0, steps], codes.codes.shape, p=[0.2, 0.6, 0.2])
    )
    return against_floats(folder, codes, (reals * codes.scale).reshape(48, -1).astype("float32"))


@sides("MOST_OFF", {0.2: "same", 0.5: "undecided"}, (0.01, 0.4))
@sides("MOST_TUNED", {1: "undecided", 2: "different"}, (0.2, 0.9))
def noisy_codes(folder, spread):
    """Each weight is moved by up to `spread` steps before it is rounded."""
    noise = np.random.default_rng(1).uniform(-spread, spread, (48, 4, 32))
    return against_floats(folder, coded(60, 32, noise=noise))


@sides("LEAST_TUNED", {(0.01, 2): "different", (0.05, 2): "undecided"})
@sides("MOST_TUNED_STEPS", {(0.05, 3): "undecided", (0.05, 5): "different"}, (2, 8))
def moved_codes(folder, how):
    (share, steps), random = how, np.random.default_rng(1)
    noise = random.choice([-steps, 0, steps], (48, 4, 32), p=[share / 2, 1 - share, share / 2])
    return against_floats(folder, coded(100, 32, noise=noise))


@sides("MOST_AGREEMENT", {1: "undecided", 8: "different"}, (0.001, 0.9))
def codes_that_are_one_off_in_runs(folder, run):
    moves = np.random.default_rng(1).choice([-1, 0, 0, 0, 0, 1], (48, 4, 32 // run))
    return against_floats(folder, coded(60, 32, noise=moves.repeat(run, -1)))


@sides("MOST_OUTLIERS", {0.04: "same", 0.02: "different"}, (0.02, 0.9))
def a_palette_of_two_levels(folder, level):
    """The weights' mean size is 0.04. Twice those levels leave out 11% and 42% of them."""
    text = """g (float[2,128] x) => (float[2,48] y) {
        at = Cast<to=6>(codes) w = Gather(levels, at) y = Gemm<transB=1>(x, w) }"""
    given = {"levels": floats(-level, level), "codes": (WEIGHTS > 0).astype("uint8")}
    return floating(folder / "a.onnx"), save(folder / "b.onnx", text, **given)


@sides("FEWEST_STEPS", {7: "same", 4: "different"}, (3, 12))
def few_of_256_codes(folder, steps):
    return against_floats(folder, coded(steps))


@sides("LEAST_RANGE_USED", {3: "same", 1.6: "different"}, (0.1, 0.6))
def few_of_16_codes(folder, steps):
    text = """<ir_version: 10, opset_import: ["" : 21]> g (float[2,128] x) => (float[2,48] y) {
        q = QuantizeLinear<output_dtype=22>(w, step) r = DequantizeLinear(q, step)
        y = Gemm<transB=1>(x, r) }"""
    step = WEIGHTS.max() / np.float32(steps)
    return floating(folder / "a.onnx"), save(folder / "b.onnx", text, w=WEIGHTS, step=step)


@sides("FEWEST_EQUAL_CODES", {16: "same", 64: "different"})
def equal_codes_with_another_scale(folder, count):
    before, after = (coded(7, count, WEIGHTS[:1, :count]) for _ in range(2))
    after.scale *= 1.02
    return before.save(folder / "a.onnx"), after.save(folder / "b.onnx")


@sides("MOST_GAP_LEFT", {"Identity(q)": "different", "LpNormalization(q)": "same"})
def a_factor_on_part_of_a_fused_layer(folder, use):
    rounded, tail = coded(7), f"t = Tanh(k) u = {use} y = Mul(t, u)"
    rounded.scale[24:] *= 1.1
    given = {
        "keys": WEIGHTS[:24],
        "queries": WEIGHTS[24:],
        "scale": np.float32(rounded.scale).ravel(),
    }
    given["codes"] = (rounded.codes - 128).reshape(48, 128).astype("int8")
    apart = "k = Gemm<transB=1>(x, keys) q = Gemm<transB=1>(x, queries) "
    fused = """w = DequantizeLinear<axis=0>(codes, scale) both = Gemm<transB=1>(x, w)
        k, q = Split<axis=1, num_outputs=2>(both) """
    return bodies(folder, apart + tail, fused + tail, 0, "float[4,128] x", **given)


@sides("FEWEST_WIPED", {4: "same", 16: "different"})
def a_gain_whose_codes_are_all_one(folder, count):
    given = {"codes": np.ones(count, "int8"), "g": np.linspace(0.09, 0.11, count, dtype="f")}
    after = "r = DequantizeLinear(codes, tenth) m = Neg(x) d = Mul(m, r) s = Sin(d) y = Neg(s)"
    return bodies(folder, "m = Mul(x, g) y = Sin(m)", after, 0, f"float[2,{count}] x", **given)


@sides("FACTOR_DEVIATIONS", {1.004: "same", 1.01: "different"})
def codes_with_another_scale(folder, factor):
    codes = coded(100)
    codes.scale *= factor
    return against_floats(folder, codes)


@sides("LIKE_CONSTANTS", {"bias": "different", "signs": "same"})
def constants_beside_rounded_weights(folder, change):
    """A small bias that is 30% larger, or two signs that cancel through a sine."""
    given = weights(bias=(200,), g=(200,)) | {"step": floats(0.03)}
    given |= {"bias": given["bias"] / 1000, "codes": np.rint(given["g"] / 0.03).astype("int8")}
    if change == "bias":
        text = "c = Cos(x) e = Exp(c) a = Add(e, {}) y = Mul(a, {})"
        given["other"] = given["bias"] * 1.3
    else:
        text = "m = Mul(x, {}) s = Sin(m) y = Mul(s, {})"
        given |= {"other": -given["bias"], "codes": -given["codes"]}
    after = "r = DequantizeLinear(codes, step) " + text.format("other", "r")
    return bodies(folder, text.format("bias", "g"), after, 0, "float[200] x", **given)


@sides("LEAST_LIKENESS", {0.5: "different", 5: "undecided"}, (0.05, 0.95))
def noisy_weights_behind_an_unknown_op(folder, noise):
    text = "g (float[2,128] x) => (float[2,48] y) <float[2,128] d> { d = OP(x) y = MatMul(d, w) }"
    noisy = WEIGHTS.T + noise * 0.05 * weights(1, w=(128, 48))["w"]
    texts = text.replace("OP", "Relu"), text.replace("OP", "acme.Mix")
    return Pair(folder, *texts, {"w": WEIGHTS.T}, w=noisy)


# --- Sizes ---


def sequences(folder, before, after, shared=None, **changed):
    texts = map(long_inputs.sequence, (before, after))
    return Pair(folder, *texts, long_inputs.NUMBERS | (shared or {}), **changed)


@sides("ENDLESS_SIZE", {5 * 10**7: "undecided", 2 * 10**8: "same"}, (10**7, 10**9))
def a_slice_to_a_far_end(folder, end):
    return sequences(folder, long_inputs.PLAIN, long_inputs.CUT, number=ints(end))


@sides("PINNED_SPAN", {8: "different", 4: "same"}, (1, 4))
def eight_sizes_from_one_past(folder, start):
    after = """s = Slice(x, start, last, ones, eight) r = Reshape(s, row) n = Mul(r, nothing)
        a = Relu(x) z = Add(a, n)"""
    numbers = {"start": ints(start), "last": ints(2**62), "eight": ints(8), "row": ints(0, 1, 4)}
    return sequences(folder, long_inputs.PLAIN, after, **numbers, nothing=floats(0))


@sides("PAST_AN_EDGE", {4096: "same", 2**62: "different"}, (1e-4, 1e4))
def a_mean_of_the_first_rows(folder, rows):
    """One row more hardly moves it, and a far larger size is too much work."""
    cut = "s = Slice(x, zeros, number, ones) g = Sigmoid(s) r = Sigmoid(g) "
    after = cut + "a = Abs(r) z = ReduceMean(a, ones)"
    before, shared = cut + "z = ReduceMean(r, ones)", {"number": ints(4096)}
    return sequences(folder, before, after, shared, number=ints(rows))


@sides("LOG_POSITIONS", {200: "different", 1e30: "same"}, (25, 10**8 - 1))
def a_clamped_logarithm_of_positions(folder, reach):
    before = """at = Range(one, length, one) f = Cast<to = 1>(at) l = Log(f) b = Identity(l)
        m = ReduceMax(b) z = Mul(x, m)"""
    after = before.replace("Identity(l)", "Min(l, most)" if reach < 1e30 else "Abs(l)")
    return sequences(folder, before, after, most=floats(np.log(reach)))


@sides("DATA_SIZES", {"Abs": "same", "Softmax": "different"}, ((1,),))
def an_op_on_a_selection(folder, op):
    """A softmax of one element is 1, as its sign is. Larger sizes only cost time."""
    text = """m = Greater(x, zero) some = Compress(x, m) e = Exp(some) s = Sign(e) {}
        noise = RandomNormalLike<seed=1.0>(some) y = Add(d, noise)"""
    texts = map(text.format, ("d = Identity(s)", f"d = {op}(s)"))
    return bodies(folder, *texts, 0, "float[100] x")


@sides("LONGEST_DATA_SIZE", {4000: "different", 4200: "undecided"}, (400, 8000))
def a_cut_of_a_selection(folder, stop):
    text = "m = Greater(x, zero) all = Compress(x, m) {} y = RandomNormalLike<seed=1.0>(some)"
    texts = map(text.format, ("some = Identity(all)", "some = Slice(all, start, stop)"))
    return bodies(folder, *texts, 0, "float[9000] x", start=ints(0), stop=ints(stop))


# --- Valid and rare values ---


@sides("LARGE_INTEGER", {5e6: "same", 1e6: "different"}, (3000, 300_000))
def a_cube_that_shows_on_large_integers(folder, unit):
    start = "f = Cast<to=1>(x) d = Div(f, n) "
    after = start + "s = Mul(d, d) c = Mul(s, d) a = Add(d, c) y = Mul(a, n)"
    return bodies(folder, start + "y = Mul(d, n)", after, unit, "int64[2,8] x")


@sides("LEAST_AIM", {5e-7: "same", 2e-6: "different"})
def another_least_length(folder, least):
    text = "l = ReduceL2(x, last) c = Max(l, {}) y = Div(x, c)"
    return bodies(folder, text.format("tiny"), text.format("n"), least)


@sides("NO_LIMIT", {2e30: "same", 5e29: "different"})
def a_far_clamp(folder, limit, inputs="float[2,8] x"):
    return bodies(folder, "y = Relu(x)", "r = Relu(x) y = Min(r, n)", limit, inputs)


@sides("NO_LIMIT_IN_HALF", {64504: "same", 3e4: "different"})
def a_far_clamp_in_float16(folder, limit):
    return a_far_clamp(folder, limit, "float16[2,8] x")


@sides("MASKED_SCORE", {-1e4: "same", -1e3: "different"})
def a_mask_that_is_chosen_or_added(folder, low):
    after = "t = Where(z, zero, n) m = Add(x, t) y = Softmax(m)"
    before = "s = Where(z, x, n) y = Softmax(s)"
    return bodies(folder, before, after, low, "float[2,8] x, bool[2,8] z")


def masks(folder, masking, **changed):
    """Attention whose mask is -inf before, and as `masking` has it after."""
    ways = attention.hiding("never", "flags"), masking
    texts = [attention.text(attention.FLAGS + attention.spelt(one)) for one in ways]
    return Pair(folder, *texts, attention.WEIGHTS | {"scale": floats(8)}, **changed)


@sides("ATTENTION_SCALE", {-4000: "same", -500: "different"})
def a_mask_that_has_to_be_tested(folder, low):
    masking = """size = Abs(s) none = Sub(size, size) same = Add(s, none)
        bias = Where(flags, zero, low) z = Add(same, bias)"""
    return masks(folder, masking, low=floats(low))


# --- Narrow types ---


@sides("OVERFLOW_HEADROOM", {(0.1, 45): "different", (10, 10): "same"}, (0.8,))
def a_square_in_float16(folder, gains):
    """One large channel takes the peak to five times its estimate. More room only costs time."""
    return halved(folder, RMS, one=1, w=W * np.where(np.arange(16), *gains))


@sides("SMALL_WHOLE", {100: "same", 2100: "different"})
def a_test_on_numbers_in_float16(folder, limit):
    before = "f = Cast<to=1>(x) y = Greater(f, n)"
    after = "h = Cast<to=10>(x) f = Cast<to=1>(h) y = Greater(f, n)"
    return bodies(folder, before, after, limit, "int64[2,8] x")


# --- Quantised ranges ---


@sides("ORDINARY_PEAK", {5: "same", 14: "undecided"})
@sides("MOST_CLIPPED", {0.0025: "same", 0.0007: "undecided"})
def the_step_of_a_layers_result(folder, step):
    return quantised(folder, PLAIN, step)


@sides("ONE_STEP", {-127: "undecided", -120: "same"})
def a_range_that_starts_near_zero(folder, zero):
    return quantised(folder, PLAIN, 0.03, zero)


@sides("FEWEST_STEPS_HELD", {0.15: "same", 0.4: "different"})
def a_probability_beside_larger_numbers(folder, step):
    return quantised(folder, JOINED, step, k=floats(20))


@sides("TINY_RANGE", {2e-6: "same", 1e-5: "different"})
def the_range_of_what_is_all_but_zero(folder, step):
    text = chain("t = Tanh(a) f = Mul(t, k)", "s = Add(a, r) y = Tanh(s)")
    return quantised(folder, text, step, k=floats(1e-9))


@sides("MOST_LOGIT_STEP", {5: "same", 12: "undecided"})
def the_step_ahead_of_a_softmax(folder, step):
    return quantised(folder, chain("f = Mul(a, k)", "y = Softmax(r)"), step, k=floats(20))


@sides("LEAST_KEPT", {0.021: "same", 0.015: "undecided"}, (0.3, 0.9))
def a_narrower_range(folder, step):
    return quantised(folder, PLAIN, step, held=0.03)


@sides("MOST_SYMMETRIC", {0: "same", 40: "undecided"}, (0.3, 0.9))
def the_zero_point_of_a_relu(folder, zero):
    return quantised(folder, RELU, 0.03, zero)


@sides("MOST_SPARE", {-90: "same", -40: "undecided"}, (0.1, 0.5))
def the_zero_point_of_a_second_relu(folder, zero):
    first = "e = Relu(a) p = QuantizeLinear(e, k, least) d = DequantizeLinear(p, k, least)"
    text = chain(first + " m = MatMul(d, w) f = Relu(m)")
    return quantised(folder, text, 0.03, zero, k=floats(0.02), least=np.int8(-128))


@sides("LEAST_CHANNELS", {(4, 0): "same", (12, 0): "undecided"})
@sides("LEAST_NEGATIVE", {(12, 1): "same", (12, 0): "undecided"}, (0.03, 0.6))
def a_hidden_layer_without_negative_codes(folder, how):
    """Weights with a mean of 1 are negative one time in six."""
    channels, mean = how
    text = "g (float[6,16] x) => (y) { f = MatMul(x, u) r = Identity(f) y = MatMul(r, v) }"
    given = weights(u=(16, channels), v=(channels, 3))
    return quantised(folder, text, 0.1, -128, u=given["u"] + mean, v=given["v"])


@sides("MOST_SHIFT", {(0.4, 0.4): "undecided", (2, 2): "different"})
@sides("LOST_SHIFT", {(0.002, 0): "same", (0.02, 0): "different"})
def biases_that_a_quantiser_corrected(folder, shifts):
    before = "g (float[6,4] x) => (y) { a = Gemm(x, w, b) r = Tanh(a) y = Gemm(r, v, c) }"
    coding = "t = Tanh(a) q = QuantizeLinear(t, step, zero) r = DequantizeLinear(q, step, zero)"
    given = weights(w=(4, 8), v=(8, 3)) | weights(1, b=(8,), c=(3,))
    given |= {"step": floats(1 / 127), "zero": np.int8(0)}
    shifted = {"b": given["b"] + shifts[0], "c": given["c"] - shifts[1]}
    return Pair(folder, before, before.replace("r = Tanh(a)", coding), given, **shifted)


# --- The passes ---


@sides("FLOAT_ROUNDING", {1 + 1.2e-7: "proved", 1 + 2e-6: "tested"})
def a_factor_of_nearly_one(folder, factor, inputs="float[2,8] x"):
    return bodies(folder, "y = Sin(x)", "m = Mul(x, n) y = Sin(m)", factor, inputs)


@sides("HALF_ROUNDING", {1 - 2**-11: "proved", 1 + 2**-7: "different"})
def a_factor_of_nearly_one_in_float16(folder, factor):
    return a_factor_of_nearly_one(folder, factor, "float16[2,8] x")


@sides("MOST_MERGED", {2**11: "proved", 2**16: "different"})
def a_shift_and_its_opposite(folder, shift):
    return bodies(folder, "y = Tanh(x)", "t = Tanh(x) a = Add(t, n) y = Sub(a, n)", shift)


@sides("HIDING", {-9984: "proved", -5000: "tested"})
def a_finite_mask(folder, low):
    return masks(folder, attention.hiding("low", "flags"), low=floats(low))


@sides("FEWEST_LEVELS", {16: "same", 2: "different"})
def fake_quantisation(folder, levels):
    for name in ("a.xml", "b.xml"):
        x = opset13.parameter([2, 8], np.float32)
        y = opset13.tanh(x)
        y = opset13.fake_quantize(y, *floats(-1, 1, -1, 1), levels) if name == "b.xml" else y
        openvino.save_model(openvino.Model([opset13.sin(y)], [x]), folder / name, False)
        yield folder / name


def rotary_tables(folder, error, row, rows=2048, dtype="float32"):
    """After looks up angles that before works out. One of its cosines is off."""
    tables = attention.tables(rows=rows)
    tables["cos_table"][row, 0] += error
    tables = {name: one.astype(dtype).astype("float32") for name, one in tables.items()}
    _, by_table, worked_out = map(attention.text, attention.CASES["rotary"][:3])
    return Pair(folder, worked_out, by_table, attention.WEIGHTS, **tables)


@sides("TABLE_ROUNDING", {2e-6: "proved", 1.5e-5: "undecided"})
def an_early_row_of_a_rotary_table(folder, error):
    return rotary_tables(folder, error, 3)


@sides("HALF_TABLE_ROUNDING", {1e-3: "proved", 1e-2: "different"})
def a_rotary_table_in_float16(folder, error):
    return rotary_tables(folder, error, 3, dtype="float16")


@sides("ANGLE_ROUNDING", {2e-4: "proved", 2e-3: "undecided"})
def a_late_row_of_a_rotary_table(folder, error):
    return rotary_tables(folder, error, 1023)
