"""Recurrent layers, Fourier transforms and boxes, against OpenVINO's CPU plugin."""

from itertools import product

import numpy as np
import pytest

from tests.composites.checking import assert_gives, crowded_boxes, drawn
from tests.dialects.openvino.oracle import core, finished
from tests.dialects.openvino.writer import Input, Net

STEPS, BATCH, WIDTH, HIDDEN = 4, 3, 2, 5
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
LAYERS = [
    *product(GATES, [{}, {"clip": 0.5}]),
    ("GRU", {"linear_before_reset": True}),
    ("RNN", {"activations": "relu"}),
    ("RNN", {"activations": "sigmoid"}),
    ("GRU", {"activations": "tanh,relu"}),
    ("LSTM", {"activations": "tanh,relu,sigmoid"}),
]


@pytest.fixture
def check(tmp_path):
    def run(op, opset, operands, results=1, fed=1, **attributes):
        net, feeds = Net(), operands[:fed]
        given = [*[Input(one.shape) for one in feeds], *operands[fed:]]
        finished(net, net.add(op, opset, given, attributes, results=results))
        path = net.save(tmp_path)
        model = core().compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        assert_gives(path, feeds, list(model(feeds).values()))

    return run


def layer(kind, settings, *ways):
    """The states, the weights, and every attribute."""
    rows, extra = GATES[kind] * HIDDEN, HIDDEN * settings.get("linear_before_reset", 0)
    states = [drawn(BATCH, *ways, HIDDEN, seed=seed) for seed in range(1 + (kind == "LSTM"))]
    weights = [drawn(*ways, rows, WIDTH), drawn(*ways, rows, HIDDEN), drawn(*ways, rows + extra)]
    usual = {"RNN": "tanh", "GRU": "sigmoid,tanh", "LSTM": "sigmoid,tanh,tanh"}[kind]
    defaults = {"activations": usual, "activations_alpha": "", "activations_beta": "", "clip": 0}
    return states, weights, {"hidden_size": HIDDEN, **defaults, **settings}


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("kind", "settings"), LAYERS)
def test_recurrent_layers(check, kind, settings, direction):
    states, weights, settings = layer(kind, settings, 1 + (direction == "bidirectional"))
    for lengths in ([STEPS] * BATCH, [STEPS, 2, 1]):
        operands = [drawn(BATCH, STEPS, WIDTH), *states, np.array(lengths, "int32"), *weights]
        check(f"{kind}Sequence", 5, operands, 1 + len(states), direction=direction, **settings)


@pytest.mark.parametrize(("kind", "settings"), LAYERS)
def test_cells(check, kind, settings):
    states, weights, settings = layer(kind, settings)
    check(f"{kind}Cell", 4, [drawn(BATCH, WIDTH), *states, *weights], len(states), **settings)


@pytest.mark.parametrize("op", ["DFT", "IDFT", "RDFT", "IRDFT"])
@pytest.mark.parametrize("where", [([1],), ([-1, 0],), ([0, 2], [2, 5]), ([2, 1], [3, 4])])
def test_fourier_transforms(check, op, where):
    check(op, 9, [drawn(3, 6, 5, *[2] * (op != "RDFT")), *where])


@pytest.mark.parametrize("op", ["DFT", "IDFT"])
def test_a_signal_may_be_padded(check, op):
    check(op, 9, [drawn(3, 6, 5, 2), [0, 2], [4, -1]])


@pytest.mark.parametrize(("window", "transposed"), product((8, 5), (False, True)))
def test_stft(check, window, transposed):
    check("STFT", 15, [drawn(2, 21), drawn(window), 8, 3], transpose_frames=transposed)


@pytest.mark.parametrize(("center", "normalized"), product((False, True), repeat=2))
@pytest.mark.parametrize("length", [(), (9,), (30,)])
def test_inverse_stft(check, center, normalized, length):
    for size, window in [(8, 8), (8, 5), (9, 9)]:
        operands = [drawn(2, 5, 6, 2), drawn(window) + 2, size, 3, *length]
        check("ISTFT", 16, operands, center=center, normalized=normalized)


@pytest.mark.parametrize("opset", [5, 9])
@pytest.mark.parametrize(("encoding", "sorts"), [("corner", False), ("center", True)])
@pytest.mark.parametrize(
    "settings", [(3, 0.0, 0.0), (40, 0.5, -0.5), (4, 1.0, 0.25), (40, 0.5, 0.125, 0.5)]
)
def test_suppression(check, opset, encoding, sorts, settings):
    boxes, scores = abs(crowded_boxes(2, 30)), drawn(2, 3, 30)
    if settings[3:]:  # empty boxes would decay by 0/0, and rounding would decide between ties
        boxes = crowded_boxes(2, 30) + np.array([1, 1, 3, 3], "float32")
        scores = np.random.default_rng(0).random((2, 3, 30), "float32")
    attributes = {"box_encoding": encoding, "sort_result_descending": sorts, "output_type": "i32"}
    check("NonMaxSuppression", opset, [boxes, scores, *settings], 3, 2, **attributes)


@pytest.mark.parametrize("opset", [1, 3, 4])
def test_the_first_suppressions(check, opset):
    attributes = {"box_encoding": "corner", "sort_result_descending": True}
    attributes |= {"output_type": "i64"} if opset > 1 else {}
    operands = [crowded_boxes(2, 30), drawn(2, 3, 30), 20, 0.5, 0.0]
    check("NonMaxSuppression", opset, operands, 1, 2, **attributes)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 3])
@pytest.mark.parametrize("aligned", [None, "asymmetric", "half_pixel", "half_pixel_for_nn"])
def test_roi_align(check, mode, samples, aligned):
    boxes = crowded_boxes(12) * 2.5
    boxes[:, 2:] += 0.5 * (not samples)  # or else an empty box would have no samples
    operands = [drawn(2, 3, 5, 6), boxes, np.arange(12) % 2]
    settings = {"pooled_h": 2, "pooled_w": 3, "spatial_scale": 0.75, "mode": mode}
    settings |= {"aligned_mode": aligned} if aligned else {}
    check("ROIAlign", 9 if aligned else 3, operands, sampling_ratio=samples, **settings)
