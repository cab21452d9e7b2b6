"""The values that the rules give recurrent ops are the runtimes'."""

import numpy as np
import onnxruntime
import openvino
import pytest
from onnx.reference import ReferenceEvaluator

import tracer
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.steps.folding import constant_value

STEPS, BATCH, WIDTH, HIDDEN = 4, 2, 3, 5
KINDS = [("RNN", 1, ""), ("GRU", 3, ""), ("GRU", 3, ", linear_before_reset=1"), ("LSTM", 4, "")]


def layer(model, op, gates, attributes, ways=1, is_batch_first=False):
    """A model whose operands are all constants."""
    state = (BATCH, ways, HIDDEN) if is_batch_first else (ways, BATCH, HIDDEN)
    c, z, third = (", c", ", z", ", float[?,?,?] z") if op == "LSTM" else ("", "", "")
    return model(
        f"""net () => (float[?,?,?,?] y, float[?,?,?] last{third}) {{
          y, last{z} = {op}<hidden_size={HIDDEN}{attributes}>(x, w, r, b, n, h{c})
        }}""",
        x=(BATCH, STEPS, WIDTH) if is_batch_first else (STEPS, BATCH, WIDTH),
        w=(ways, gates * HIDDEN, WIDTH),
        r=(ways, gates * HIDDEN, HIDDEN),
        b=(ways, 2 * gates * HIDDEN),
        n=np.array([STEPS, STEPS if is_batch_first else 2], np.int32),
        h=state,
        c=state,
    )


def assert_computes(path, expected):
    found = [constant_value(ref) for ref in run(tracer.load(path), Options()).main.outputs]
    assert len(found) == len(expected)
    for ours, theirs in zip(found, expected):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("op", "gates", "more"), KINDS)
def test_onnx_and_openvino_layers_agree_with_onnxruntime(
    model, tmp_path, op, gates, more, direction
):
    ways = 2 if direction == "bidirectional" else 1
    path = layer(model, op, gates, f', direction="{direction}"{more}', ways)
    expected = onnxruntime.InferenceSession(path).run(None, {})
    assert_computes(path, expected)
    openvino.serialize(openvino.Core().read_model(path), tmp_path / "model.xml")
    assert_computes(tmp_path / "model.xml", expected)


@pytest.mark.parametrize(("op", "gates"), [("GRU", 3), ("RNN", 1)])
def test_the_batch_may_come_first(model, op, gates):
    path = layer(model, op, gates, ", layout=1", is_batch_first=True)
    assert_computes(path, ReferenceEvaluator(path).run(None, {}))


@pytest.mark.parametrize("resets_product", [False, True])
def test_an_openvino_cell_agrees_with_its_runtime(tmp_path, resets_product):
    rng, rows = np.random.default_rng(0), 3 * HIDDEN
    shapes = [(BATCH, WIDTH), (BATCH, HIDDEN), (rows, WIDTH), (rows, HIDDEN)]
    shapes.append(rows + HIDDEN * resets_product)
    operands = [rng.normal(size=shape).astype(np.float32) for shape in shapes]
    cell = openvino.opset4.gru_cell(*operands, HIDDEN, linear_before_reset=resets_product)
    openvino.serialize(net := openvino.Model(cell.outputs(), []), tmp_path / "model.xml")
    compiled = openvino.Core().compile_model(net, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    assert_computes(tmp_path / "model.xml", compiled().to_tuple())


@pytest.mark.parametrize("unusual", [", clip=0.5", ', activations=["Relu"]'])
def test_an_unusual_layer_has_no_values(model, unusual):
    trace = run(tracer.load(layer(model, "RNN", 1, unusual)), Options())
    assert constant_value(trace.main.outputs[0]) is None
