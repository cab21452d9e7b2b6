"""Compressed weights are the same up to their own rounding, and no further."""

import tracemalloc

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from onnxruntime.quantization.matmul_bnb4_quantizer import MatMulBnb4Quantizer
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

import tracer
from tests.compare.coded import COLUMNS, WEIGHTS, coded, diff, floating
from tests.compare.graphs import Pair, floats, outputs, weights
from tests.models import save
from tracer.compare.steps import closeness, slabs
from tracer.compare.steps.flow import DataFlow
from tracer.engine.record import Options
from tracer.engine.run import run

NET = """g (int64[1,5] x) => (float[1,5,64] y) { e = Gather(table, x) t = Tanh(e)
    [first] a = MatMul(t, w) r = Relu(a) [second] y = MatMul(r, v) }"""


def n_bits(**options):
    def quantise(source, path):
        quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, **options)
        quantizer.process()
        quantizer.model.save_model_to_file(str(path))

    return quantise


def normal_floats(source, path):
    quantizer = MatMulBnb4Quantizer(onnx.load(source), MatMulBnb4Quantizer.NF4, 64)
    quantizer.process()
    quantizer.model.save_model_to_file(str(path))


QUANTISERS = {
    "symmetric": (n_bits(is_symmetric=True, op_types_to_quantize=("MatMul", "Gather")), "int4"),
    "asymmetric": (n_bits(), "uint4"),
    "two bits": (n_bits(bits=2), "uint2"),
    "blocked DequantizeLinear": (n_bits(quant_format=quantization.QuantFormat.QDQ), "int4"),
    "normal floats": (normal_floats, "nf4"),
    "dynamic": (quantization.quantize_dynamic, "int8"),
}


@pytest.fixture(scope="module")
def nets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compressed")
    source = save(folder / "float.onnx", NET, table=(40, 64), w=(64, 96), v=(96, 64))
    for name, (quantise, _) in QUANTISERS.items():
        quantise(source, folder / f"{name}.onnx")
    return folder


def bases(document):
    return {one["basis"] for one in document["matches"]}


@pytest.mark.parametrize("name", QUANTISERS)
def test_onnxruntimes_quantisers_are_proved_with_a_condition(nets, name):
    document = tracer.diff(nets / "float.onnx", nets / f"{name}.onnx").to_json()
    assert (document["verdict"], bases(document)) == ("same", {"proved"})
    (condition,) = [one for one in document["conditions"] if "weights" in one]
    assert QUANTISERS[name][1] in condition and "--run" in condition


@pytest.mark.parametrize("name", QUANTISERS)
def test_two_roundings_of_one_model(nets, name):
    document = tracer.diff(nets / "asymmetric.onnx", nets / f"{name}.onnx").to_json()
    assert document["verdict"] == "same"
    is_equal = name in ("asymmetric", "blocked DequantizeLinear")  # in two spellings
    assert bool(document["conditions"]) != is_equal


@pytest.mark.parametrize("name", QUANTISERS)
def test_slabs_add_up_to_the_whole_along_each_axis(nets, name, monkeypatch):
    monkeypatch.setattr(slabs, "SLAB", 100)
    trace = run(tracer.load(nets / f"{name}.onnx"), Options())
    flow = DataFlow(trace)
    refs = [ref for op in flow.ops for ref in op.operands if ref not in flow.data]
    large = [ref for ref in refs if ref.fact.size > 1000]
    assert len(large) == 3
    for ref in large:
        whole = flow.constants[ref]
        for axis, length in enumerate(ref.fact.shape):
            cut = slabs.slabs_of(DataFlow(trace).constants, ref, axis)
            parts = [cut.read(*ends) for ends in slabs.slab_ranges(length, ref.fact.size, cut)]
            assert np.array_equal(np.concatenate([one.array for one in parts], axis), whole.array)
            if whole.error is not None:
                errors = [np.broadcast_to(one.error, one.array.shape) for one in parts]
                assert (np.concatenate(errors, axis) == whole.error).all()


def test_the_error_that_the_condition_states(tmp_path):
    after = coded(7, 32)
    rounded = ((after.codes - after.zero) * after.scale).reshape(WEIGHTS.shape)
    error = np.linalg.norm(rounded - WEIGHTS) / np.linalg.norm(WEIGHTS)
    assert f"{100 * error:.2g}% RMS" in diff(tmp_path, WEIGHTS, after)["conditions"][0]


def test_swapped_nibbles(nets, tmp_path):
    model = onnx.load(nets / "asymmetric.onnx")
    (packed,) = [one for one in model.graph.initializer if one.name == "v_Q4"]
    codes = onnx.numpy_helper.to_array(packed)
    packed.CopyFrom(onnx.numpy_helper.from_array(codes << 4 | codes >> 4, packed.name))
    onnx.save(model, path := tmp_path / "swapped.onnx")
    for before in ("float", "asymmetric"):
        (fault,) = tracer.diff(nets / f"{before}.onnx", path).to_json()["differences"]
        assert "4-bit codes of each byte are swapped" in fault["message"]
        assert "second" in fault["after"][-1]


def other_scale(one):
    one.scale[5, 1] *= 1.5


def other_zero_point(one):
    one.zero[5, 1] += 1


def other_row(one):
    one.codes[5] = one.codes[6]


def other_code(one):
    one.codes[5, 1, 3] += 3


@pytest.mark.parametrize("is_coded", [False, True])
@pytest.mark.parametrize("steps", [7, 120])
@pytest.mark.parametrize(
    ("change", "words"),
    [
        (other_scale, " {scale:.6g}"),
        (other_zero_point, "1 step of {scale:.6g}: a zero point"),
        (other_row, "all in output channel 5"),
        (other_code, "1 of 6,144 weights"),
    ],
)
def test_a_fault_in_one_block_is_named(tmp_path, change, words, steps, is_coded):
    after = coded(steps, 32)
    change(after)
    (fault,) = diff(tmp_path, coded(steps, 32) if is_coded else WEIGHTS, after)["differences"]
    assert words.format(scale=np.float32(after.scale[5, 1, 0])) in fault["message"]


def test_the_witness_is_in_the_files_own_numbers(tmp_path):
    after = WEIGHTS * np.float32(2)
    after[3, 7] = 1
    result = tracer.diff(floating(tmp_path / "a.onnx"), floating(tmp_path / "b.onnx", after))
    numbers = f"{WEIGHTS[3, 7]:.6g} before, 1 after; the rest of that channel is times 2"
    assert numbers in " ".join(str(result).split())


@pytest.mark.parametrize("block", [32, COLUMNS])
def test_the_same_codes_with_scales_that_are_a_little_larger(tmp_path, block):
    after = coded(7, block)
    after.scale *= 1.02
    assert diff(tmp_path, coded(7, block), after)["verdict"] == "different"


@pytest.mark.parametrize("steps", [0.001, 1])
@pytest.mark.parametrize("rows", [slice(None), slice(4, 5)])
def test_a_step_that_is_not_the_weights_own(tmp_path, steps, rows):
    after, coarse = coded(120), coded(steps)
    after.codes[rows], after.scale[rows] = coarse.codes[rows], coarse.scale[rows]
    assert diff(tmp_path, WEIGHTS, after)["verdict"] == "different"


def test_a_dead_channel_may_have_any_step(tmp_path):
    before, after = WEIGHTS.copy(), coded(120)
    before[4], after.codes[4], after.scale[4] = 1e-20, 128, 1
    assert diff(tmp_path, before, after)["verdict"] == "same"


@pytest.mark.parametrize(("axis", "verdict"), [(0, "same"), (1, "different")])
def test_scales_along_the_wrong_axis(tmp_path, axis, verdict):
    square = WEIGHTS[:, :48]
    good = coded(120, 48, square)
    body = f"w = DequantizeLinear<axis={axis}>(codes, scale) y = Gemm<transB=1>(x, w)"
    given = {"codes": (good.codes[:, 0] - 128).astype("int8"), "scale": good.scale.ravel()}
    after = save(tmp_path / "b.onnx", f"g (float[2,48] x) => (float[2,48] y) {{ {body} }}", **given)
    document = tracer.diff(floating(tmp_path / "a.onnx", square), after).to_json()
    assert document["verdict"] == verdict
    assert all("wrong axis" in one["message"] for one in document["differences"])


def test_a_large_weight_is_never_decoded_whole(tmp_path):
    large = np.random.default_rng(0).standard_normal((2048, 4096), np.float32)
    paths = floating(tmp_path / "a.onnx", large), coded(7, 32, large).save(tmp_path / "b.onnx")
    models = [*map(tracer.load, paths)]
    tracemalloc.start()
    try:
        assert tracer.diff(*models).verdict == "same"
        assert tracemalloc.get_traced_memory()[1] < large.nbytes / 3
    finally:
        tracemalloc.stop()


def test_a_misfit_in_the_last_slab(tmp_path):
    large = np.random.default_rng(0).standard_normal((3 * closeness.SLAB // 512, 512), np.float32)
    after = coded(7, 32, large)
    after.codes[-1, -1, -1] += 3
    (fault,) = diff(tmp_path, large, after)["differences"]
    assert fault["message"].startswith("1 of")


NORMED = """g (float[1,3,8,8] x) => (float[1,6,6,6] y) { c = Conv(x, k)
    n = BatchNormalization(c, gain, shift, mean, variance) y = Relu(n) }"""


@pytest.mark.parametrize(("wrong", "verdict"), [(1, "same"), (1.3, "different")])
def test_a_batch_norm_that_was_folded_and_then_rounded(tmp_path, wrong, verdict):
    given = weights(k=(6, 3, 3, 3), gain=(6,), shift=(6,), mean=(6,))
    given["variance"] = np.linspace(0.5, 2, 6, dtype="float32")
    factor = given["gain"] / np.sqrt(given["variance"] + 1e-5)
    folded = given["k"] * factor[:, None, None, None]
    scale = abs(folded).max((1, 2, 3)) / 7
    codes = np.rint(folded / scale[:, None, None, None]).astype("int8")
    scale[2] *= wrong
    body = "{ w = DequantizeLinear<axis=0>(codes, scale) n = Conv(x, w, bias) y = Relu(n) }"
    after = NORMED[: NORMED.index("{")] + body
    bias = given["shift"] - given["mean"] * factor
    pair = Pair(tmp_path, NORMED, after, given, codes=codes, scale=scale, bias=bias)
    assert pair.diff().verdict == verdict


def test_layers_of_another_width(tmp_path):
    text = """g (float[2,6] x) => (float[2,3] y) {
        a = MatMul(x, u) t = Tanh(a) [wide] b = MatMul(t, w) r = Relu(b) y = MatMul(r, v) }"""
    given = weights(u=(6, 6), w=(6, 32), v=(32, 3))
    pair = Pair(tmp_path, text, text, given, **weights(w=(6, 64), v=(64, 3)))
    (fault,) = pair.diff().to_json()["differences"]
    assert (fault["kind"], fault["after"][-1]) == ("weight-shape", "wide")
    assert fault["message"].startswith("width 32 against 64")


def test_an_input_and_an_output_that_became_codes(tmp_path):
    before = "g (float[2,4] x) => (float[2,3] y) { y = MatMul(x, w) }"
    after = """g (int8[2,4] x) => (int8[2,3] y) { r = DequantizeLinear(x, step, zero)
        m = MatMul(r, w) y = QuantizeLinear(m, wide, zero) }"""
    given = weights(w=(4, 3)) | {"step": floats(0.02), "wide": floats(0.1), "zero": np.int8(3)}
    pair = Pair(tmp_path, before, after, given)
    codes = np.arange(-80, 80, 20, dtype="int8").reshape(2, 4)
    (wanted,) = outputs(pair.paths[0], [(codes - np.float32(3)) * np.float32(0.02)])
    assert abs((outputs(pair.paths[1], [codes])[0] - 3.0) * 0.1 - wanted).max() < 0.051
    document = pair.diff().to_json()
    assert document["verdict"] == "same"
    assert (
        "after's input x is quantised to int8, which holds -2.62 to 2.48" in document["conditions"]
    )


@pytest.mark.parametrize(("gain", "verdict"), [(1, "same"), (1.2, "different")])
def test_coarse_weights_do_not_hide_a_factor_ahead_of_them(tmp_path, gain, verdict):
    head = "g (float[2,128] x) => (float[2,48] y) { a = Mul(x, gain) "
    given = {"gain": np.linspace(2, 3, 128, dtype="float32"), "w": WEIGHTS}
    rounded = coded(7)
    codes, scale = (rounded.codes[:, 0] - 128).astype("int8"), rounded.scale.ravel()
    after = head + "d = DequantizeLinear<axis=0>(codes, scale) y = Gemm<transB=1>(a, d) }"
    changed = {"gain": given["gain"] * np.float32(gain), "codes": codes, "scale": scale}
    pair = Pair(tmp_path, head + "y = Gemm<transB=1>(a, w) }", after, given, **changed)
    assert pair.diff().verdict == verdict


@pytest.mark.parametrize(("shift", "verdict"), [(0, "same"), (1, "different")])
def test_the_weights_of_a_quantised_lstm(tmp_path, shift, verdict):
    text = """g (float[5,1,16] x) => (float[5,2,1,12] y) {
        y = LSTM<hidden_size=12, direction="bidirectional">(x, w, r) }"""
    given = {name: one / 4 for name, one in weights(w=(2, 48, 16), r=(2, 48, 12)).items()}
    before = save(tmp_path / "a.onnx", text, **given)
    quantization.quantize_dynamic(before, after := tmp_path / "b.onnx")
    model = onnx.load(after)
    (zero,) = [one for one in model.graph.initializer if one.name == "r_zero_point"]
    zero.CopyFrom(onnx.numpy_helper.from_array(np.full(2, shift, "int8"), zero.name))
    onnx.save(model, after)
    document = tracer.diff(before, after).to_json()
    assert document["verdict"] == verdict
    assert {one["kind"] for one in document["differences"]} <= {"constant"}


def larger_part(one):
    one.scale[24:] *= 1.1


@pytest.mark.parametrize("change", [None, other_scale, other_row, other_code, larger_part])
def test_layers_that_were_fused_and_then_rounded(tmp_path, change):
    head, tail = "g (float[4,128] x) => (float[4,24] y) {", "t = Tanh(k) y = Mul(t, q) }"
    apart = "k = Gemm<transB=1>(x, keys) q = Gemm<transB=1>(x, queries)"
    fused = """w = DequantizeLinear<axis=0>(codes, scale) r = Reshape(w, shape)
        f = Gemm<transB=1>(x, r) k, q = Split<axis=1, num_outputs=2>(f)"""
    rounded = coded(7, 32)
    if change:
        change(rounded)
    given = {"keys": WEIGHTS[:24], "queries": WEIGHTS[24:], "shape": np.array(WEIGHTS.shape)}
    given |= {"codes": (rounded.codes - 128).astype("int8").reshape(-1, 32)}
    texts = [f"{head} {body} {tail}" for body in (apart, fused)]
    document = Pair(tmp_path, *texts, given, scale=rounded.scale.ravel()).diff().to_json()
    assert document["verdict"] == ("different" if change else "same")
    kinds = {None: [], larger_part: ["scale"]}.get(change, ["weights"])
    assert [one["kind"] for one in document["differences"]] == kinds
    if change is larger_part:
        assert "times 1.1" in document["differences"][0]["message"]


def test_codes_that_pass_through_a_wider_integer(tmp_path):
    head = "g (float[2,32] x) => (float[2,32] y) { "
    after = head + "i = Cast<to=6>(codes) f = Cast<to=1>(i) v = Mul(f, step) y = MatMul(x, v) }"
    given = weights(w=(32, 32))
    step = abs(given["w"]).max() / np.float32(127)
    codes = np.rint(given["w"] / step).astype("int8")
    pair = Pair(
        tmp_path, head + "y = MatMul(x, w) }", after, given, codes=codes, step=np.array(step)
    )
    assert pair.agrees((2, 32), tolerance=0.03)
    assert pair.diff().verdict == "same"
