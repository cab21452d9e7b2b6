"""The values of a kernel that rounds as it goes."""

import numpy as np
import pytest

import tracer
from tests.dialects.microsoft.nodes import Case
from tests.dialects.onnx import oracle
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.steps.folding import constant_value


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
