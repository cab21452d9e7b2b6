"""Compressed weights decode to what each runtime makes of them."""

import tracemalloc

import numpy as np
import openvino as ov
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import TensorProto
from onnx.reference import ReferenceEvaluator
from onnxruntime import InferenceSession

import tracer
from tests.dialects.microsoft.nodes import Case, i64
from tests.dialects.openvino.oracle import core
from tests.formats.executorch import writer
from tests.storage import weights
from tests.storage.weights import codes, narrow, noise
from tests.values import outputs, sized_trace
from tracer.facts.fact import Fact
from tracer.ir.arrays import unpacked
from tracer.meanings.quantization import Dequantize
from tracer.meanings.storage import Palette


@pytest.mark.parametrize("order", ["little", "big"])
@pytest.mark.parametrize("bits", range(1, 9))
def test_codes_of_every_width_are_unpacked(bits, order):
    rows = codes(3, 11)
    count = 88 // bits - 1
    fields = np.unpackbits(rows, 1, count * bits, order).reshape(3, count, bits)
    places = np.arange(bits)[:: 1 if order == "little" else -1]
    np.testing.assert_array_equal(unpacked(rows, bits, count, order == "big"), fields @ 2**places)


@pytest.mark.parametrize(
    ("meaning", "factors"),
    [
        (Dequantize("float32", block=(1, 144)), [noise(1024, 8), codes(1024, 8)]),
        (Palette(), [noise(256)]),
    ],
)
def test_decoding_makes_one_array_of_the_weights_size(meaning, factors):
    stored, fact = codes(1024, 1024), Fact("float32", (1024, 1024))
    meaning.compute(fact, stored, *factors)  # imports its kernel
    tracemalloc.start()
    reals = meaning.compute(fact, stored, *factors)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.3 * reals.nbytes


def gathered(dtype, axis, *, has_zero=False):
    counts = (2, 40) if axis == 0 else (20, 3)
    operands = [narrow(dtype, 20, 40), i64(2, 3), noise(*counts)]
    operands += [narrow(dtype, *counts)] * has_zero
    return Case("GatherBlockQuantized", operands, {"quantize_axis": axis, "block_size": 16})


def blocked(op, dtype, axis, **attributes):
    """The last block is short."""
    counts = (2, 7) if axis == 0 else (5, 3)
    zero = narrow(dtype, *counts) if "int" in dtype else None
    data = (5, 7) if op == "QuantizeLinear" else narrow(dtype, 5, 7)
    operands = [data, noise(*counts) ** 3, zero]
    return Case(op, operands, {"axis": axis, "block_size": 3} | attributes, domain="")


ONNX = [
    *[weights.n_bits(bits, zero=zero) for bits in (2, 4, 8) for zero in (None, "packed")],
    weights.n_bits(zero="float"),
    *[weights.n_bits(4, 96, zero, grouped=True) for zero in (None, "float")],
    *[weights.bits_and_bytes(kind) for kind in (0, 1)],
    *[weights.gathered_bytes(bits, has_zero=zero) for bits in (2, 4, 8) for zero in (False, True)],
    *[gathered(dtype, axis) for dtype in ("int4", "uint4") for axis in (0, 1)],
    gathered("int4", 1, has_zero=True),
    gathered("float8_e4m3fn", 1),
    *[blocked("DequantizeLinear", dtype, 1) for dtype in ("int4", "uint4", "float8_e4m3fn")],
    blocked("DequantizeLinear", "int8", 0),
    *[blocked("QuantizeLinear", "int8", axis) for axis in (0, -1)],
]


def feeds_of(case):
    return {
        name: noise(*one.shape) if one.dtype == "float32" else codes(*one.shape).astype(int) % 9 - 3
        for name, one in case.inputs().items()
    }


def assert_gives(path, feeds, expected, atol=1e-4):
    assert not any(visit.unread for visit in sized_trace(path, feeds).visits())
    np.testing.assert_allclose(outputs(path, feeds)[0], expected, rtol=1e-4, atol=atol)


@pytest.mark.parametrize("case", ONNX, ids=[case.op for case in ONNX])
def test_against_onnxruntime(case, tmp_path):
    feeds = feeds_of(case)
    path = weights.saved(case, tmp_path)
    assert_gives(path, feeds.values(), InferenceSession(path).run(None, feeds)[0], 1e-3)


def test_groups_with_packed_zero_points_have_no_values(tmp_path):
    path = weights.saved(weights.n_bits(4, 96, "packed", grouped=True), tmp_path)
    assert outputs(path, [noise(2, 96)]) == [None]


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", ["FLOAT8E4M3FN", "FLOAT8E4M3FNUZ", "FLOAT8E5M2", "FLOAT4E2M1"])
def test_narrow_floats_are_rounded_as_the_onnx_reference_does(dtype, saturate, tmp_path):
    stated = {"output_dtype": getattr(TensorProto, dtype), "saturate": saturate}
    case = blocked("QuantizeLinear", "float", 1, **stated)
    model, x = case.model(), noise(5, 7) * np.logspace(-1, 6, 7, dtype=np.float32)
    model.opset_import[0].version = 23
    expected = ReferenceEvaluator(model).run(None, {"x0": x})[0].astype(np.float32)
    assert_gives(weights.saved(case, tmp_path), [x], expected)


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("FULLY_CONNECTED", {}),
        ("EMBEDDING_LOOKUP", {}),
        ("EMBEDDING_LOOKUP", {"dtype": "int2"}),
        ("DEQUANTIZE", {"block": (4, 16), "has_zero": True}),
    ],
)
def test_against_litert(op, options, tmp_path):
    path = tmp_path / "model.tflite"
    path.write_bytes(weights.blockwise_tflite(op, **options))
    resolver = OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    x = np.array([7, 0, 2], np.int32) if op == "EMBEDDING_LOOKUP" else np.sign(noise(2, 64))
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    expected = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    # The product's kernel rounds its data to 8 bits.
    assert_gives(path, [x], expected, 0.5 if op == "FULLY_CONNECTED" else 1e-3)


def test_block_scales_tell_two_tflite_models_apart(tmp_path):
    paths = [tmp_path / f"{seed}.tflite" for seed in range(2)]
    for seed, path in enumerate(paths):
        path.write_bytes(weights.blockwise_tflite("FULLY_CONNECTED", seed=seed))
    assert tracer.diff(*paths).to_json()["verdict"] == "different"


@pytest.mark.parametrize(
    "kind", ["u1", "u2", "u3", "u4", "u6", "i4", "nf4", "f4e2m1", "f8e4m3", "f8e5m2", "f8e8m0"]
)
def test_against_openvino(kind, tmp_path):
    path, x = weights.compressed_openvino(kind, tmp_path), noise(2, 32)
    exact = {"INFERENCE_PRECISION_HINT": ov.Type.f32, "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0}
    expected = core().compile_model(path, "CPU", exact)([x])[0]
    assert_gives(path, [x], expected, 1e-5 * abs(expected).max())


@pytest.mark.parametrize(("name", "shifts"), [("4bit", (4, 0)), ("2bit", (0, 2, 4, 6))])
def test_a_packed_executorch_embedding_is_the_table_that_was_packed(name, shifts, tmp_path):
    half = 1 << 8 // len(shifts) - 1
    signed = (codes(6, 16) % (2 * half)).astype(np.int8) - half
    fields = (signed + half).astype(np.uint8).reshape(6, -1, len(shifts))
    packed, scales = (fields << shifts).sum(-1).astype(np.uint8), noise(6, 2)
    values = [
        writer.tensor(packed.shape, stored=1, dtype="uint8"),
        writer.tensor(scales.shape, stored=2),
        writer.value("Null"),
        *map(writer.integer, (-half, half - 1)),
        writer.tensor([3], 0, dtype="int64"),
        writer.tensor([3, 16], 64),
    ]
    call = (f"quantized_decomposed::embedding_{name}.out", *range(7), 6)
    path, ids = tmp_path / "model.pte", np.array([5, 0, 2])
    path.write_bytes(writer.program(values, [5], [6], [call], [packed, scales]))

    assert_gives(path, [ids], (signed * scales.repeat(8, 1))[ids])
