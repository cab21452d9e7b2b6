"""Quantised models against their float sources: clamps that a range implies, and bad ranges."""

import numpy as np
import pytest
from onnxruntime import quantization

import tracer
from tests.compare import conversions
from tests.compare.graphs import Pair, floats, ints, weights
from tests.compare.mutation import onnx_mutants, tflite_mutants
from tests.compare.mutation.mutants import distance
from tests.models import save

W = weights(w=(4, 8), v=(8, 3))
FLOAT = "g (float[6,4] x) => (float[6,3] y) { [fc] a = MatMul(x, w) ACT y = MatMul(r, v) }"


def quantized(tmp_path, act, step, zero):
    before = FLOAT.replace("ACT", f"[act] r = {act}(a)")
    coding = "q = QuantizeLinear(f, step, zero) r = DequantizeLinear(q, step, zero)"
    after = FLOAT.replace("ACT", f"[act] f = {act}(a) {coding}")
    return Pair(tmp_path, before, after, W, step=floats(step), zero=np.int8(zero))


@pytest.mark.parametrize(
    ("act", "step", "zero", "verdict"),
    [
        ("Relu", 0.05, -128, "same"),
        ("Relu", 0.1, 0, "same"),  # symmetric
        ("Relu", 0.05, 90, "undecided"),
        ("Relu", 0.05, 127, "different"),
        ("Sigmoid", 1 / 256, -128, "same"),
        ("Sigmoid", 1 / 256, 127, "different"),
        ("Identity", 0.1, 20, "same"),
        ("Identity", 0.1, -128, "undecided"),
    ],
)
def test_a_zero_point(tmp_path, act, step, zero, verdict):
    pair = quantized(tmp_path, act, step, zero)
    x = np.random.default_rng(0).normal(size=(6, 4)).astype("float32")
    error = distance(*[onnx_mutants.run(path, [x]) for path in pair.paths])
    assert (error < 0.03) == (verdict == "same")
    document = pair.diff().to_json()
    assert document["verdict"] == verdict
    assert {one["kind"] for one in document["differences"] + document["undecided"]} <= {"range"}


def test_a_zero_point_that_was_dropped_where_the_others_were_not(tmp_path):
    before, x, expected = conversions.tensorflow_source(tmp_path)
    path = conversions.to_tflite(before, "int8")
    net = tflite_mutants.schema.ModelT.InitFromPackedBuf(path.read_bytes())
    graph = net.subgraphs[0]
    depthwise = tflite_mutants.schema.BuiltinOperator.DEPTHWISE_CONV_2D
    (op,) = [
        o for o in graph.operators if net.operatorCodes[o.opcodeIndex].builtinCode == depthwise
    ]
    graph.tensors[op.outputs[0]].quantization.zeroPoint = [0]
    tflite_mutants.write(net, path)
    assert distance(expected, tflite_mutants.run(path, [x])) > 0.05
    assert [one["kind"] for one in tracer.diff(before, path).to_json()["undecided"]] == ["range"]


def test_a_mask_that_widened_the_range_of_the_scores(tmp_path):
    before = "g (float[6,6] x) => (float[6,6] y) { s = Add(x, mask) y = Softmax(s) }"
    coding = "q = QuantizeLinear(s, step, zero) r = DequantizeLinear(q, step, zero) y = Softmax(r)"
    given = {"mask": np.triu(np.full((6, 6), -1e4, "float32"), 1)}
    after = before.replace("y = Softmax(s)", coding)
    pair = Pair(tmp_path, before, after, given, step=floats(1e4 / 255), zero=np.uint8(255))
    assert not pair.agrees((6, 6), tolerance=0.2)
    assert [one["kind"] for one in pair.diff().to_json()["differences"]] == ["range"]


POOLED = """g (float[1,3,8,8] x) => (float[1,3,2,3] y) {
    c = Conv(x, k) r = Relu(c) p = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
    f = Reshape(p, rows) m = MatMul(f, d) t = Reshape(m, cube) u = Relu(t) y = MatMul(u, e) }"""


@pytest.mark.parametrize("form", list(quantization.QuantFormat))
def test_relus_that_onnxruntimes_quantiser_drops(tmp_path, form):
    given = weights(k=(4, 3, 3, 3), d=(6, 4), e=(4, 3))
    before = save(tmp_path / "a.onnx", POOLED, rows=ints(6, 6), cube=ints(1, 3, 2, 4), **given)
    x = np.random.default_rng(0).normal(size=(1, 3, 8, 8)).astype("float32")

    class Reader(quantization.CalibrationDataReader):
        feeds = iter([{"x": x}])

        def get_next(self):
            return next(self.feeds, None)

    types = dict.fromkeys(("activation_type", "weight_type"), quantization.QuantType.QUInt8)
    quantization.quantize_static(before, after := tmp_path / "b.onnx", Reader(), form, **types)
    error = distance(onnx_mutants.run(before, [x]), onnx_mutants.run(after, [x]))
    assert tracer.diff(before, after).verdict == ("same" if error < 0.03 else "different")


def test_a_scale_chosen_at_run_time_and_spelt_out_is_no_fault(tmp_path):
    source, *_ = conversions.onnx_source(tmp_path, conversions.ENCODER, conversions.ENCODER_WEIGHTS)
    quantization.quantize_dynamic(source, before := tmp_path / "dynamic.onnx")
    assert tracer.diff(before, conversions.to_openvino(before)).verdict != "different"


def test_a_relu_left_to_a_range_behind_a_bias_of_zeros(tmp_path):
    before = FLOAT.replace("ACT", "b = Add(a, nothing) r = Relu(b)")
    coding = "q = QuantizeLinear(a, step, zero) r = DequantizeLinear(q, step, zero)"
    given = W | {"nothing": floats(0), "step": floats(0.05), "zero": np.int8(-128)}
    assert Pair(tmp_path, before, FLOAT.replace("ACT", coding), given).diff().verdict == "same"
