"""Models with compressed weights, of which the tests know how many weights are meant."""

import ml_dtypes
import numpy as np
import openvino as ov
from ai_edge_litert import schema_py_generated as schema
from openvino import opset13

from tests.dialects.microsoft.nodes import Case, i64
from tests.dialects.tflite.building import new_model

RANDOM = np.random.default_rng(0)


def codes(*shape):
    return RANDOM.integers(0, 256, shape, np.uint8)


def noise(*shape, dtype="float32"):
    return RANDOM.uniform(-1, 1, shape).astype(dtype)


def narrow(dtype, *shape):
    kind = getattr(ml_dtypes, dtype, None) or np.dtype(dtype)
    return (4 * noise(*shape) if "float" in dtype else codes(*shape)).astype(kind)


def saved(case, folder):
    model = case.model()
    model.ir_version = 11
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def n_bits(bits=4, columns=72, zero=None, *, grouped=False):
    """Five rows, in three blocks of 32."""
    zeros = {"packed": codes(5, -(-3 * bits // 8)), "float": 8 * noise(5, 3), None: None}[zero]
    groups = RANDOM.permutation(np.arange(columns, dtype=np.int32) // 32) if grouped else None
    operands = [(2, columns), codes(5, 3, 4 * bits), noise(5, 3), zeros, groups, noise(5)]
    return Case("MatMulNBits", operands, {"K": columns, "N": 5, "bits": bits, "block_size": 32})


def bits_and_bytes(kind):
    attributes = {"K": 21, "N": 5, "block_size": 16, "quant_type": kind}
    return Case("MatMulBnb4", [(2, 21), codes(53), noise(7)], attributes)


def gathered_bytes(bits, *, has_zero=False):
    """Six rows, in three blocks of 16."""
    zero = [codes(6, -(-3 * bits // 8))] * has_zero
    operands = [codes(6, 6 * bits), i64(2, 3), noise(6, 3), *zero]
    return Case("GatherBlockQuantized", operands, {"bits": bits, "block_size": 16})


def experts(**attributes):
    """Three experts, from 8 features to 16 and back."""
    layers = [codes(3, 16, 4), noise(3, 16), None, codes(3, 8, 8), noise(3, 8)]
    return Case("QMoE", [(2, 8), (2, 3), *layers], attributes)


def packed_experts():
    """Three gated experts, from 32 features to 64 and back, with 32 weights in 18 bytes."""
    return Case(
        "MoEPacked",
        [(2, 32), (2, 3), codes(3, 64, 18), codes(3, 64, 18), codes(3, 32, 36)],
        {"gate_type": 2, "up_type": 2, "down_type": 2},
    )


def blockwise_tflite(op, dtype="int4", block=(1, 32), *, has_zero=False, seed=0):
    """Eight rows of 64."""
    net, counts = new_model(), (8 // block[0], 64 // block[1])
    first = net.input(3, dtype="int32") if op == "EMBEDDING_LOOKUP" else net.input(2, 64)
    random = np.random.default_rng(seed)
    scales = net.constant(random.uniform(0.1, 1, counts).astype(np.float16))
    zeros = net.constant(random.integers(-3, 4, counts, np.int8)) if has_zero else -1
    is_plain = block[0] == 1 and not has_zero
    details = schema.BlockwiseQuantizationT(
        scales, zeros, block[1] * is_plain, None if is_plain else list(block)
    )
    quantization = schema.QuantizationParametersT(detailsType=2, details=details)
    packed = np.random.default_rng(0).integers(0, 256, 64 * int(dtype[-1]), np.uint8)
    table = net.stored(schema.BufferT(packed), (8, 64), dtype, quantization=quantization)
    operands = {"DEQUANTIZE": [table], "FULLY_CONNECTED": [first, table, None]}
    net.op(op, *operands.get(op, [first, table]))
    return net.file()


def compressed_openvino(kind, folder):
    """Eight rows of 32, in groups of 16, as NNCF writes them."""
    stored = ov.Tensor(getattr(ov.Type, kind), [8, 2, 16])
    # No exponent is all ones, so that no code is a NaN.
    mask = 0xBF if kind.startswith("f8") else 0xFF
    stored.data.view(np.uint8).flat = codes(stored.byte_size) & mask
    weights = opset13.convert(ov.op.Constant(stored), "f32")
    if kind[0] == "u":
        weights = opset13.subtract(weights, opset13.convert(codes(8, 2, 1) % 4, "f32"))
    weights = opset13.reshape(opset13.multiply(weights, noise(8, 2, 1)), [8, 32], False)
    x = opset13.parameter([2, 32], ov.Type.f32)
    model = ov.Model([opset13.matmul(x, weights, False, True)], [x])
    ov.save_model(model, folder / "model.xml", compress_to_fp16=False)
    return folder / "model.xml"
