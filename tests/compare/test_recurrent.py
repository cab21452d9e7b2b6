"""A fault in a recurrent layer is told by its cause."""

import numpy as np
import pytest

import tracer
from tests.compare.graphs import Pair, weights

KINDS = {"LSTM": 4, "GRU": 3}


def layer(kind, settings=""):
    return f"""g (float[4,2,3] x) => (float[4,?,2,5] y) {{
        [rnn] y = {kind}<hidden_size=5{settings}>(x, w, r, b) }}"""


def given(kind, ways=1):
    rows = 5 * KINDS[kind]
    return weights(w=(ways, rows, 3), r=(ways, rows, 5), b=(ways, 2 * rows))


def reordered(arrays, order):
    def blocks(array):
        shape = (len(array), -1, len(order), 5, *array.shape[2:])
        return array.reshape(shape)[:, :, order].reshape(array.shape)

    return {name: blocks(array) for name, array in arrays.items()}


def message(pair):
    assert not pair.agrees((4, 2, 3))
    (difference,) = pair.diff().to_json()["differences"]
    assert "rnn" in difference["after"]
    return difference["message"]


@pytest.mark.parametrize("ways", [1, 2])
def test_reordered_gates(tmp_path, ways):
    text, arrays = layer("LSTM", ', direction="bidirectional"' * (ways - 1)), given("LSTM", ways)
    told = message(Pair(tmp_path, text, text, arrays, **reordered(arrays, [0, 2, 3, 1])))
    # ONNX stores them as input, output, forget, candidate.
    assert "its output gate has the forget gate's" in told
    assert "its candidate has the output gate's" in told


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_reset_gate_on_the_other_side_of_the_product(tmp_path, side):
    texts = [layer("GRU", ", linear_before_reset=1"), layer("GRU")][
        :: 1 if side == "before" else -1
    ]
    assert message(Pair(tmp_path, *texts, given("GRU"))).startswith(
        f"{side}'s reset gate scales the product"
    )


@pytest.mark.parametrize(
    ("settings", "told"),
    [
        (', direction="reverse"', "opposite directions"),
        (', activations=["HardSigmoid", "Tanh", "Tanh"]', "[hard_sigmoid, tanh, tanh] after"),
        (", clip=2.0", "clip: 0 before, 2 after"),
    ],
)
def test_another_setting(tmp_path, settings, told):
    assert told in message(Pair(tmp_path, layer("LSTM"), layer("LSTM", settings), given("LSTM")))


def test_a_bias_may_be_split_in_any_way(tmp_path):
    arrays, text = given("LSTM"), layer("LSTM")
    whole = sum(np.split(arrays["b"], 2, 1))
    pair = Pair(tmp_path, text, text, arrays, b=np.concatenate([whole, 0 * whole], 1))
    assert pair.agrees((4, 2, 3))
    assert pair.diff().verdict == "same"
    assert "twice" in message(Pair(tmp_path, text, text, arrays, b=np.tile(whole, 2)))


def test_another_weight(tmp_path):
    arrays, text = given("GRU"), layer("GRU")
    (other := arrays["r"].copy())[0, 6, 2] = 3
    told = message(Pair(tmp_path, text, text, arrays, r=other))
    assert told.startswith("the recurrent kernel differs in the reset gate")
    assert told.endswith("3 after")


@pytest.mark.parametrize("side", ["before", "after"])
def test_a_layer_whose_input_has_the_wrong_width(tmp_path, side):
    paths = {name: tmp_path / f"{name}.param" for name in ("before", "after")}
    for name, path in paths.items():
        sizes = "0=8 1=1" if name == side else "0=4 1=2"
        layers = f"Input x 0 1 x 0=4 1=2\nReshape rows 1 1 x r {sizes}\nLSTM rnn 1 1 r y 0=2 1=32"
        path.write_text(f"7767517\n3 3\n{layers}\n")
    result = tracer.diff(**paths)
    assert result.verdict == "undecided"  # the weights are missing
    assert ("before has an error: rnn cannot take" in str(result)) == (side == "before")
