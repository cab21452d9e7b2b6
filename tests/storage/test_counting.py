"""A summary counts the weights that are meant, and names the ops that it cannot count."""

import numpy as np
import pytest

from tests.dialects.microsoft.nodes import Case
from tests.dialects.mil.cases import CASES
from tests.dialects.mil.programs import one_op, save_program
from tests.formats import test_ncnn, test_tfjs
from tests.formats.executorch import writer
from tests.storage import weights


def counted(trace, path):
    total = trace.json("summary", path)["total"]
    count = total["parameters"]
    assert (
        f" {count if count < 1000 else f'{count / 1000:.1f} k'} weights"
        in trace(path).out.splitlines()[0]
    )
    return count, total["parameter_bytes"]


@pytest.mark.parametrize(
    ("case", "count"),
    [
        (weights.n_bits(4), 5 * 72 + 5),
        (weights.n_bits(2, zero="packed"), 5 * 72 + 5),
        (weights.n_bits(4, 96, "float", grouped=True), 5 * 96 + 5),
        (weights.bits_and_bytes(1), 5 * 21),
        (weights.gathered_bytes(4, has_zero=True), 6 * 48),
        (weights.experts(), 2 * 3 * 8 * 16),
        (weights.experts(quant_type="fp4"), 2 * 3 * 8 * 16),
        (weights.packed_experts(), 3 * 3 * 32 * 64),
    ],
)
def test_packed_onnx_weights(trace, tmp_path, case, count):
    stored = sum(one.nbytes for one in case.operands if isinstance(one, np.ndarray))
    assert counted(trace, weights.saved(case, tmp_path)) == (count, stored)


def test_blockwise_tflite_weights(trace, tmp_path):
    (path := tmp_path / "model.tflite").write_bytes(weights.blockwise_tflite("FULLY_CONNECTED"))
    assert counted(trace, path) == (8 * 64, 8 * 64 // 2 + 8 * 2 * 2)


@pytest.mark.parametrize(("kind", "zero_points"), [("u4", 16), ("nf4", 0), ("f4e2m1", 0)])
def test_compressed_openvino_weights(trace, tmp_path, kind, zero_points):
    path = weights.compressed_openvino(kind, tmp_path)
    assert counted(trace, path) == (8 * 32, 8 * 32 // 2 + 16 * 4 + zero_points)
    assert trace.json("summary", path)["by_op"]["MatMul"]["parameters"] == 8 * 32


@pytest.mark.parametrize("case", [one for one in CASES if one[0].startswith("constexpr")])
def test_compressed_core_ml_weights(trace, tmp_path, case):
    kind, ios, arguments = case
    program = one_op(kind, arguments, ios)[0]
    dense = program.functions["main"].outputs[0].shape  # or the mask's, which is the same
    assert counted(trace, save_program(program, tmp_path, ios))[0] == np.prod(dense)


def test_four_bit_onnx_tensors(trace, tmp_path):
    operands = [weights.narrow("int4", 6, 8), weights.noise(6, 2)]
    case = Case("DequantizeLinear", operands, {"axis": 1, "block_size": 4}, domain="")
    assert counted(trace, weights.saved(case, tmp_path)) == (48, 24 + 12 * 4)


def test_a_packed_executorch_embedding(trace, tmp_path):
    values = [writer.tensor([6, 8], stored=1, dtype="uint8"), writer.tensor([6, 2], stored=2)]
    values += [writer.value("Null"), writer.integer(-8), writer.integer(7)]
    values += [writer.tensor([3], 0, dtype="int64"), writer.tensor([3, 16], 64)]
    call = ("quantized_decomposed::embedding_4bit.out", *range(7), 6)
    stored = [weights.codes(6, 8), weights.noise(6, 2)]
    (path := tmp_path / "model.pte").write_bytes(writer.program(values, [5], [6], [call], stored))
    assert counted(trace, path) == (6 * 16, 48 + 12 * 4)


def test_quantised_tfjs_weights(trace, tmp_path):
    quantization = {"dtype": "uint8", "min": -2, "scale": 0.1}
    spec = {"name": "w", "shape": [4, 8], "dtype": "float32", "quantization": quantization}
    nodes = [test_tfjs.const("w"), {"name": "y", "op": "Relu", "input": ["w"]}]
    source = test_tfjs.write(tmp_path, [spec], bytes(32), nodes=nodes)
    (path := tmp_path / "model.json").write_bytes(source.data)
    assert counted(trace, path) == (32, 32)


def test_palettised_ncnn_weights(trace, tmp_path):
    lines = "Input x 0 1 x 0=8", "InnerProduct y 1 1 x y 0=4 2=32"
    path = test_ncnn.written(tmp_path, *lines, weights=b"\1\0\0\0" + bytes(1024 + 32))
    assert counted(trace, path) == (32, 1024 + 32)


def test_a_scale_that_is_worked_out_from_a_weight_leaves_it_a_parameter(model, trace):
    text = """g (float[2,4] x) => (float[?,?] y) {
        scale = ReduceMax<keepdims=0>(w)
        codes = QuantizeLinear(w, scale, zero)
        reals = DequantizeLinear(codes, scale, zero)
        y = MatMul(x, reals)
    }"""
    assert counted(trace, model(text, w=(4, 5), zero=np.int8(0))) == (20, 81)


def test_a_delegate_is_named_as_left_out(trace, tmp_path):
    values = [writer.tensor([2, 4], 0), writer.tensor([2, 5], 64)]
    path = tmp_path / "model.pte"
    path.write_bytes(writer.program(values, [0], [1], [("DelegateCall", 0, 1)]))
    text, summary = trace("summary", path).out, trace.json("summary", path)
    assert "0, without 1 op whose work is not known (Backend)" in text
    assert "0 (0 B), without any that are inside Backend" in text
    assert summary["total"]["uncounted_ops"] == 1
    assert summary["uncounted"] == [{"op": "0", "type": "Backend", "reason": "opaque"}]
    assert trace.json(path, "--cost")["ops"][0]["macs"] is None


def test_an_unknown_op_and_the_products_after_it_are_left_out(model, trace):
    text = """g (float[2,4] x) => (float[?,?] y) {
        a = MatMul(x, w)
        [odd] b = Unheard(a)
        [after] c = MatMul(b, w)
        y = Relu(c)
    }"""
    path = model(text, w=(4, 4))
    said = "32, without 1 op whose work is not known (Unheard) and 1 op of unknown size"
    assert said in trace("summary", path).out
    reasons = {one["op"]: one["reason"] for one in trace.json("summary", path)["uncounted"]}
    assert reasons == {"odd": "opaque", "after": "unknown-size"}


def test_a_fused_product_without_a_cost_is_left_out(trace, tmp_path):
    case = Case("CausalConvWithState", [(1, 4, 5), weights.noise(4, 1, 3)], results=2)
    said = "without 1 op whose work is not known (CausalConvWithState)"
    assert said in trace("summary", weights.saved(case, tmp_path)).out


def test_a_custom_call_is_left_out(trace, tmp_path):
    (path := tmp_path / "model.mlir").write_text(
        """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
          %y = stablehlo.custom_call @kernel(%x) : (tensor<2xf32>) -> tensor<2xf32>
          return %y : tensor<2xf32>
        }"""
    )
    assert [one["reason"] for one in trace.json("summary", path)["uncounted"]] == ["opaque"]
