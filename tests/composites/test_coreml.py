"""Core ML's runtime needs macOS, so its recurrent layers are held to onnxruntime's.

coremltools converts each MIL op to a network too, so both forms of a model are checked.
"""

import numpy as np
import onnxruntime
import pytest

from tests.composites.checking import drawn
from tests.dialects.mil.programs import Fed, computed, one_op, save_network, save_program
from tests.dialects.onnx.oracle import Case

STEPS, BATCH, WIDTH, HIDDEN = 4, 3, 2, 5
# MIL's order of gates, and ONNX's.
ORDERS = {"rnn": ("h", "h"), "gru": ("rhz", "zrh"), "lstm": ("ifoc", "iofc")}
SETTINGS = {
    "rnn": ["activation"],
    "gru": ["recurrent_activation", "activation"],
    "lstm": ["recurrent_activation", "cell_activation", "activation"],
}


def reordered(blocks, order, wanted):
    parts = dict(zip(order, np.split(blocks, len(order))))
    return np.concatenate([parts[gate] for gate in wanted])[None]


@pytest.mark.parametrize("direction", ["forward", "reverse"])
@pytest.mark.parametrize(
    ("kind", "activations"),
    [
        ("rnn", "relu"),
        ("gru", "sigmoid tanh"),
        ("gru", "tanh sigmoid"),
        ("lstm", "sigmoid tanh tanh"),
        ("lstm", "tanh relu sigmoid"),
    ],
)
def test_recurrent_layers(kind, activations, direction, tmp_path):
    rows, data = len(ORDERS[kind][0]) * HIDDEN, drawn(STEPS, BATCH, WIDTH)
    weights = {"weight_ih": drawn(rows, WIDTH), "weight_hh": drawn(rows, HIDDEN)}
    weights["bias"] = drawn(rows)
    names = ["initial_h", "initial_c"][: 1 + (kind == "lstm")]
    states = {name: drawn(BATCH, HIDDEN, seed=seed) for seed, name in enumerate(names)}
    *kernels, bias = (reordered(one, *ORDERS[kind]) for one in weights.values())
    operands = [data.shape, *kernels, np.concatenate([bias, 0 * bias], 1), None]
    operands += [one[None] for one in states.values()]
    if kind == "lstm":
        weights["peephole"] = drawn(3 * HIDDEN)
        operands.append(reordered(weights["peephole"], "ifo", "iof"))
    settings = {"hidden_size": HIDDEN, "direction": direction}
    settings["activations"] = activations.title().split()
    model = Case(kind.upper(), operands, settings, 21, 1 + len(states)).model()
    history, *last = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x0": data})
    expected = [history[:: -1 if direction == "reverse" else 1, 0], *[one[0] for one in last]]

    given = {name: Fed(one) for name, one in {"x": data, **states}.items()} | weights
    given |= dict(zip(SETTINGS[kind], activations.split()), direction=direction)
    program, feeds = one_op(kind, given | {"output_sequence": True}, 15)
    for save in (lambda *where: save_program(*where, 15), save_network):
        for ours, theirs in zip(computed(save(program, tmp_path), feeds), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-4, 2e-4, strict=True)
