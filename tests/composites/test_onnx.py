"""Recurrent layers, Fourier transforms, boxes and training batch norm, against onnxruntime."""

from itertools import product

import numpy as np
import onnxruntime
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from tests.composites.checking import assert_gives, crowded_boxes, drawn
from tests.dialects.onnx.oracle import Case

STEPS, BATCH, WIDTH, HIDDEN = 4, 3, 2, 5
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
ACTIVATIONS = "Relu Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign Softplus"


@pytest.fixture
def check(tmp_path):
    def run(op, operands, results=1, opset=21, runtime=onnxruntime.InferenceSession, **attributes):
        model = Case(op, [operands[0].shape, *operands[1:]], attributes, opset, results).model()
        dtype = helper.np_dtype_to_tensor_dtype(operands[0].dtype)
        model.graph.input[0].type.tensor_type.elem_type = dtype
        (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
        assert_gives(path, operands[:1], runtime(str(path)).run(None, {"x0": operands[0]}))

    return run


def layer(op, ways):
    rows, state = GATES[op] * HIDDEN, (ways, BATCH, HIDDEN)
    operands = [drawn(STEPS, BATCH, WIDTH), drawn(ways, rows, WIDTH), drawn(ways, rows, HIDDEN)]
    operands += [drawn(ways, 2 * rows), np.array([STEPS, 2, 0], "int32"), drawn(*state)]
    return operands + [drawn(*state, seed=1), drawn(ways, 3 * HIDDEN)] * (op == "LSTM")


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        *product(GATES, [{}, {"clip": 0.5}]),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"linear_before_reset": 1, "clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
    ],
)
def test_recurrent_layers(check, op, attributes, direction):
    operands = layer(op, 1 + (direction == "bidirectional"))
    for given in (operands, operands[:3], operands[:5]):
        check(op, given, 2 + (op == "LSTM"), hidden_size=HIDDEN, direction=direction, **attributes)


@pytest.mark.parametrize("name", ACTIVATIONS.split())
@pytest.mark.parametrize("op", GATES)
def test_activations_take_their_numbers_in_turn(check, op, name):
    names = {"RNN": [name], "GRU": ["HardSigmoid", name], "LSTM": ["Sigmoid", name, "Elu"]}[op] * 2
    numbers = {"activation_alpha": [0.3, 0.6, 0.4, 0.7], "activation_beta": [0.4, 0.2, 0.5, 0.1]}
    if op == "RNN":
        numbers = {key: value[:2] for key, value in numbers.items()}
    settings = {"hidden_size": HIDDEN, "direction": "bidirectional", "activations": names}
    check(op, layer(op, 2), 2, **settings, **numbers)
    if op != "RNN":
        check(op, layer(op, 2), 2, **settings)


@pytest.mark.parametrize("op", GATES)
def test_the_batch_may_come_first(check, op):
    data, *others = layer(op, 1)[:4]
    check(op, [data, *others], 2, runtime=ReferenceEvaluator, hidden_size=HIDDEN, layout=1)


@pytest.mark.parametrize("length", [None, 4, 5, 9])
@pytest.mark.parametrize(
    ("parts", "inverse", "onesided"),
    [(1, 0, 0), (1, 0, 1), (2, 0, 0), (2, 1, 0), (1, 1, 0)],
)
def test_dft(check, parts, inverse, onesided, length):
    operands = [drawn(2, 6, 7, parts), length and np.array(length)]
    check("DFT", operands, opset=17, inverse=inverse, onesided=onesided)
    check("DFT", [*operands, np.array(-2)], inverse=inverse, onesided=onesided)


@pytest.mark.parametrize("length", [None, 10, 11])
def test_dft_of_half_a_spectrum(check, length):
    check("DFT", [drawn(2, 6, 2), length and np.array(length)], inverse=1, onesided=1)


@pytest.mark.parametrize(("parts", "onesided"), [((), 1), ((1,), 1), ((1,), 0), ((2,), 0)])
def test_stft(check, parts, onesided):
    for frame in ([drawn(6)], [None, np.array(5)]):
        check("STFT", [drawn(2, 17, *parts), np.array(3), *frame], onesided=onesided)


@pytest.mark.parametrize("op", ["HannWindow", "HammingWindow", "BlackmanWindow"])
def test_windows(check, op):
    for length, periodic in [(1, 1), *product((2, 9), (0, 1))]:
        check(op, [np.array(length)], periodic=periodic)


@pytest.mark.parametrize(("bins", "length"), [(8, 16), (10, 128), (40, 401)])
def test_mel_weights(check, bins, length):
    edges = np.array([20, 7600], "float32")
    check("MelWeightMatrix", [*map(np.array, (bins, length, 16000, *edges))])


@pytest.mark.parametrize("centers", [0, 1])
@pytest.mark.parametrize(
    "settings", [(), (3,), (40, 0.5), (40, 0.25, 0.0), (4, 1.0, -0.5), (0, 0.5)]
)
def test_suppression(check, centers, settings):
    boxes = crowded_boxes(2, 30)
    boxes = (
        abs(boxes) if centers else np.where(drawn(2, 30, 1) > 0, boxes, boxes[..., [2, 1, 0, 3]])
    )
    numbers = [np.array([one], "int64" if type(one) is int else "float32") for one in settings]
    check("NonMaxSuppression", [boxes, drawn(2, 3, 30), *numbers], center_point_box=centers)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("samples", [0, 1, 3])
@pytest.mark.parametrize("coordinates", [None, "output_half_pixel", "half_pixel"])
def test_roi_align(check, mode, samples, coordinates):
    operands = [drawn(2, 3, 5, 6), crowded_boxes(12) * 2.5, np.arange(12) % 2]
    settings = {"output_height": 2, "output_width": 3, "spatial_scale": 0.75, "mode": mode}
    if coordinates:
        settings["coordinate_transformation_mode"] = coordinates
    check("RoiAlign", operands, opset=16 if coordinates else 10, sampling_ratio=samples, **settings)


@pytest.mark.parametrize(
    ("shape", "each", "results", "opset", "attributes"),
    [
        ((4, 3, 2), (3,), 3, 15, {"training_mode": 1, "momentum": 0.7}),
        ((4, 3), (3,), 3, 15, {"training_mode": 1}),
        ((4, 3, 2), (3,), 5, 9, {}),
        ((4, 3, 2), (3, 2), 1, 7, {"spatial": 0}),
        ((4,), (1,), 1, 15, {}),
    ],
)
def test_batch_norm(check, shape, each, results, opset, attributes):
    vectors = [drawn(*each, seed=seed) for seed in range(3)]
    operands = [drawn(*shape), *vectors, abs(vectors[0])]
    check("BatchNormalization", operands, results, opset, epsilon=0.01, **attributes)
