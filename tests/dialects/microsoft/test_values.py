"""The steps that a fused op lowers to compute what its kernel does."""

import random
from dataclasses import replace

import numpy as np
import pytest

import tracer
from tests.dialects.microsoft import cases
from tests.dialects.microsoft.nodes import Case, weights
from tests.dialects.onnx import oracle
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.steps.folding import constant_value

# By family, the places of the cases whose every step has values.
COMPUTED = {
    cases.fused: (2, 3, 4, 5, 6, 7, 11, 12, 13, 14, 15),
    cases.norms: (0, 1, 2, 5, 6, 7),
    cases.quantized: (1, 12, 14, 16),
    cases.packed: (0, 1),
}
CASES = [
    pytest.param(case, id=f"{case.op}-{index}-{seed}")
    for seed in range(3)
    for family, places in COMPUTED.items()
    for index, case in enumerate(family(random.Random(seed)))
    if index in places
]


def on_constants(case):
    operands = list(case.operands)
    for name, given in case.inputs().items():
        values = np.roll(weights(*given.shape, dtype=given.dtype), int(name[1:]))
        operands[int(name[1:])] = values % 2 if given.dtype in ("int32", "int64") else values
    return replace(case, operands=operands)


@pytest.mark.parametrize("case", CASES)
def test_steps_give_the_kernels_values(case, tmp_path):
    model, path = on_constants(case).model(), tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    (visit,) = run(tracer.load(path), Options()).main.visits
    assert not visit.unread
    expected = oracle.run(model, {})[0]
    tolerance = 1e-4 * np.abs(expected).max()
    np.testing.assert_allclose(constant_value(visit.outputs[0]), expected, atol=tolerance)


@pytest.mark.parametrize("scales", [(2,), (2, 12)])
def test_a_quantised_lstm_is_the_lstm_of_its_real_weights(scales, tmp_path):
    rng = np.random.default_rng(0)
    gates = [rng.integers(96, 160, (2, width, 12), "uint8") for width in (5, 3)]
    factors = [rng.uniform(0.01, 0.03, scales).astype("float32"), np.full(scales, 128, "uint8")]
    operands = [rng.normal(size=(4, 2, 5)).astype("float32"), *gates, *[None] * 5, *factors * 2]
    case = Case("DynamicQuantizeLSTM", operands, {"hidden_size": 3, "direction": "bidirectional"})
    model, path = case.model(), tmp_path / "model.onnx"
    path.write_bytes(model.SerializeToString())
    (visit,) = run(tracer.load(path), Options()).main.visits
    assert not visit.unread
    # The kernel also rounds the data and the state to 8 bits.
    np.testing.assert_allclose(
        constant_value(visit.outputs[0]), oracle.run(model, {})[0], atol=0.02
    )
