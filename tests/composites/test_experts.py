"""A mixture of experts has the values that onnxruntime gives."""

from itertools import product

import numpy as np
import onnxruntime
import pytest

from tests.composites.checking import assert_gives, drawn
from tests.dialects.microsoft.nodes import Case

EXPERTS, WIDTH, INNER = 4, 32, 64
FEEDS = [drawn(2, 5, WIDTH), drawn(10, EXPERTS)]  # with ties among the scores
GATED = {"activation_type": "swiglu", "swiglu_fusion": 1}
ACTIVATIONS = [
    {},
    *[{"activation_type": name} for name in ("gelu", "silu", "identity")],
    {"activation_type": "silu", "activation_alpha": 2.0, "activation_beta": 1.0},
    GATED,
    GATED | {"activation_alpha": 1.702, "activation_beta": 1.0, "swiglu_limit": 0.5},
]


def check(op, constants, attributes, tmp_path, atol=2e-4):
    model = Case(op, [*[one.shape for one in FEEDS], *constants], attributes).model()
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    expected = session.run(None, dict(zip(("x0", "x1"), FEEDS)))
    assert_gives(tmp_path / "m.onnx", FEEDS, expected, atol * np.abs(expected[0]).max())


def layer_shapes(attributes):
    rows = INNER * (2 if "swiglu_fusion" in attributes else 1)
    return (EXPERTS, rows, WIDTH), (EXPERTS, WIDTH, INNER)


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
@pytest.mark.parametrize(("k", "normalises", "is_old"), [(1, 0, 0), (2, 0, 1), (3, 1, 0)])
def test_float_experts(activation, k, normalises, is_old, tmp_path):
    constants = []
    for count, rows, columns in layer_shapes(activation):
        shape = (count, columns, rows) if is_old else (count, rows, columns)
        constants += [drawn(*shape) / 2, drawn(count, rows) if k > 1 else None]
    routing = {"k": k, "normalize_routing_weights": normalises}
    check("MoE", constants, activation | routing, tmp_path, 2e-5)


def quantised(attributes, has_zeros):
    rng, constants, zeros = np.random.default_rng(0), [], []
    for layer, (count, rows, columns) in enumerate(layer_shapes(attributes), 1):
        bits = attributes.get(f"fc{layer}_expert_weight_bits", attributes["expert_weight_bits"])
        block = attributes.get("block_size")
        counts = (count, rows, columns // block) if block else (count, rows)
        codes = rng.integers(0, 256, (count, rows, columns * bits // 8), "uint8")
        constants += [codes, (drawn(*counts) + 1.5) / 2**bits, drawn(count, rows)]
        packed = rng.integers(0, 256, (*counts[:-1], -(-counts[-1] * bits // 8)), "uint8")
        zeros.append(packed if has_zeros else None)
    return [*constants, None, None, None, *zeros]


@pytest.mark.parametrize(("bits", "block", "has_zeros"), list(product((2, 4, 8), (0, 16), (0, 1))))
def test_quantised_experts(bits, block, has_zeros, tmp_path):
    attributes = ACTIVATIONS[-1] | {"k": 2, "expert_weight_bits": bits}
    attributes |= {"block_size": block} if block else {}
    # For blocks of 8 bits, the kernel rounds the data too.
    atol = 0.02 if bits == 8 and block else 2e-5
    check("QMoE", quantised(attributes, has_zeros), attributes, tmp_path, atol)


@pytest.mark.parametrize(
    "more",
    [*ACTIVATIONS, GATED | {"fc2_expert_weight_bits": 4}, GATED | {"weights_prepacked": 0}],
    ids=str,
)
def test_settings_of_quantised_experts(more, tmp_path):
    attributes = {"k": 2, "expert_weight_bits": 4} | more
    check("QMoE", quantised(attributes, False), attributes, tmp_path)


@pytest.mark.parametrize(("normalises", "has_shares"), list(product((0, 1), (0, 1))))
def test_shares_of_quantised_experts(normalises, has_shares, tmp_path):
    attributes = GATED | {"k": 2, "expert_weight_bits": 4, "normalize_routing_weights": normalises}
    shares = [None, drawn(10, EXPERTS, seed=1) + 0.6] * has_shares
    check("QMoE", quantised(attributes, False) + shares, attributes, tmp_path)
