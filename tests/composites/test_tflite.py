"""Recurrent layers, Fourier transforms and boxes, against LiteRT's own kernels."""

from itertools import count, product

import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.composites.checking import assert_gives, crowded_boxes, drawn
from tests.dialects.tflite.building import interpreted, ints, new_model
from tests.values import sized_trace
from tracer.formats.source import Choices, Source
from tracer.formats.tflite import read
from tracer.meanings.recurrent import Recurrent

STEPS, BATCH, WIDTH, CELLS = 4, 3, 2, 5


@pytest.fixture
def net():
    return new_model()


def check(net, *feeds, atol=2e-4, tidied=lambda results: results):
    """Runs twice, so that the second run starts from the state that the first one leaves."""
    interpreter = interpreted(net.file())
    interpreter.reset_all_variables()
    state = None
    for _ in range(2):
        for index, one in zip(net.table.inputs, feeds, strict=True):
            interpreter.set_tensor(index, one)
        interpreter.invoke()
        expected = tidied([interpreter.get_tensor(index) for index in net.table.outputs])
        state = assert_gives(read(Source(net.file()), Choices()), feeds, expected, atol, state)


def lstm_weights(features, seeds):
    """The 17 weights of one direction, the 4 of its norms, and the widths of its states."""
    width = 2 if "projection" in features else CELLS

    def each(*shape, gates=4, wanted=True):
        made = [drawn(*shape, seed=next(seeds)) if wanted else None for _ in range(gates)]
        return [None, *made[1:]] if "coupled" in features else made

    weights = [*each(CELLS, WIDTH), *each(*[CELLS, width][: 2 - ("diagonal" in features)])]
    weights += [*each(CELLS, gates=3, wanted="peepholes" in features), *each(CELLS)]
    weights.append(drawn(width, CELLS) if "projection" in features else None)
    weights.append(drawn(width) if "bias" in features else None)
    return weights, each(CELLS, wanted="norms" in features), (width, CELLS)


def sequence(time_major):
    return drawn(*((STEPS, BATCH) if time_major else (BATCH, STEPS)), WIDTH)


LSTMS = [
    *[(features, {}) for features in ("", "coupled", "peepholes", "coupled peepholes")],
    ("", {"cell_clip": 0.25, "proj_clip": 0.125}),
    ("projection", {"proj_clip": 0.125}),
    ("projection bias", {}),
    *[("", {"fused_activation_function": name}) for name in ("RELU", "RELU6", "RELU_N1_TO_1")],
]
TANH = {"fused_activation_function": "TANH"}


@pytest.mark.parametrize("time_major", [None, False, True])
@pytest.mark.parametrize(
    ("features", "options"), [*LSTMS, ("norms", {}), ("norms coupled peepholes", {})]
)
def test_lstm(net, features, options, time_major):
    weights, norms, widths = lstm_weights(features, count())
    op, data, options = "LSTM", drawn(BATCH, WIDTH), TANH | options
    if time_major is not None:
        op, data = "UNIDIRECTIONAL_SEQUENCE_LSTM", sequence(time_major)
        options["time_major"] = time_major
    states = [net.state(BATCH, width) for width in widths]
    net.op(op, net.input(*data.shape), *weights, *states, *norms, **options)
    check(net, data)


def test_an_lstm_whose_state_has_a_diagonal_kernel(net):
    (weights, norms, widths), data = lstm_weights("diagonal", count()), sequence(False)
    operands = net.input(*data.shape), *weights, *[net.state(BATCH, n) for n in widths], *norms
    net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, diagonal_recurrent_tensors=True, **TANH)
    check(net, data)


@pytest.mark.parametrize(
    "options", [{"fused_activation_function": "NONE"}, {**TANH, "merge_outputs": True}]
)
def test_no_values_where_the_kernel_reads_stray_memory(net, options):
    (weights, _, widths), data = lstm_weights("", count()), sequence(False)
    states = [net.state(BATCH, width) for width in widths * 2]
    operands = net.input(*data.shape), *weights, *weights, *states, *[None] * 9
    results = ["float32"] * (1 if options.get("merge_outputs") else 2)
    net.op("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, out=results, time_major=False, **options)
    steps = sized_trace(read(Source(net.file()), Choices()), [data]).graph.steps
    assert {step.meaning.has_values for step in steps if type(step.meaning) is Recurrent} == {False}


@pytest.mark.parametrize(("time_major", "merged"), [(False, False), (True, True)])
@pytest.mark.parametrize(("features", "options"), LSTMS[:7])
def test_bidirectional_lstm(net, features, options, time_major, merged):
    seeds, data = count(), sequence(time_major)
    (forward, _, widths), (backward, *_) = (lstm_weights(features, seeds) for _ in range(2))
    states = [net.state(BATCH, width) for width in widths * 2]
    operands = net.input(*data.shape), *forward, *backward, *states, *[None] * 9
    options = TANH | options | {"time_major": time_major, "merge_outputs": merged}
    net.op("BIDIRECTIONAL_SEQUENCE_LSTM", *operands, out=["float32"] * (2 - merged), **options)
    check(net, data)


def coded(net, real, dtype="int8", scale=1 / 100):
    return net.constant(np.rint(real / scale).astype(dtype), scale=[scale])


@pytest.mark.parametrize("asymmetric", [False, True])
def test_an_lstm_with_quantised_weights(net, asymmetric):
    (weights, norms, widths), data = lstm_weights("", count()), sequence(False)
    weights[:8] = [coded(net, one) for one in weights[:8]]
    operands = net.input(*data.shape), *weights, *[net.state(BATCH, n) for n in widths], *norms
    net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, asymmetric_quantize_inputs=asymmetric, **TANH)
    check(net, data, atol=0.01)  # the kernel rounds its data and its state to 8 bits


@pytest.mark.parametrize("features", ["", "coupled"])
def test_an_integer_lstm(net, features):
    (weights, norms, _), data = lstm_weights(features, count()), sequence(False) * 100 + 3
    weights[:8] = [one if one is None else coded(net, one) for one in weights[:8]]
    weights[11:15] = [
        one if one is None else coded(net, one, "int32", 1e-4) for one in weights[11:15]
    ]
    coding = {"dtype": "int8", "scale": [1 / 120], "zero_point": [-5]}
    cell = net.tensor((BATCH, CELLS), "int16", [2**-12], isVariable=True)
    states = net.tensor((BATCH, CELLS), **coding, isVariable=True), cell
    given = net.input(*data.shape, dtype="int8", scale=[0.01], zero_point=[3])
    operands = given, *weights, *states, *norms
    net.op("UNIDIRECTIONAL_SEQUENCE_LSTM", *operands, out=net.tensor(**coding), **TANH)
    net.table.operators[-1].intermediates = [net.tensor(**coding) for _ in range(5)]
    check(net, data.astype("int8"), atol=2)  # the kernel rounds its state at every step


@pytest.mark.parametrize("activation", ["NONE", "RELU", "TANH"])
@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("RNN", {}),
        *[("UNIDIRECTIONAL_SEQUENCE_RNN", {"time_major": flag}) for flag in (False, True)],
        ("BIDIRECTIONAL_SEQUENCE_RNN", {"time_major": False, "merge_outputs": True}),
        ("BIDIRECTIONAL_SEQUENCE_RNN", {"time_major": True, "merge_outputs": False}),
    ],
)
def test_rnn(net, op, options, activation):
    data = sequence(options["time_major"]) if options else drawn(BATCH, WIDTH)
    operands, is_both = [net.input(*data.shape)], "merge_outputs" in options
    for units in (5, 4)[: 1 + is_both]:
        operands += drawn(units, WIDTH), drawn(units, units), drawn(units), net.state(BATCH, units)
    out = ["float32"] * (1 + (is_both and not options["merge_outputs"]))
    operands += [None] * 3 * is_both
    net.op(op, *operands, out=out, fused_activation_function=activation, **options)
    check(net, data)


@pytest.mark.parametrize("lengths", [(4, 8), (2, 4), (8, 16), (1, 8)])
def test_fourier_transform(net, lengths):
    net.op("RFFT2D", net.input(2, 4, 8), ints(lengths), out="complex64")
    check(net, drawn(2, 4, 8))


@pytest.mark.parametrize(("size", "squared"), product((8, 11), (False, True)))
def test_audio_spectrogram(net, size, squared):
    options = {"window_size": size, "stride": 3, "magnitude_squared": squared}
    net.op("AudioSpectrogram", net.input(30, 2), custom=flexbuffers.Dumps(options))
    check(net, drawn(30, 2))


@pytest.mark.parametrize("sigma", [None, 0.0, 0.5])
@pytest.mark.parametrize(("most", "limit", "floor"), [(3, 0.5, 0), (40, 0.5, 0.1), (40, 1, 0.5)])
def test_suppression(net, most, limit, floor, sigma):
    numbers = [np.array(one, "float32") for one in (limit, floor, sigma) if one is not None]
    op, out = ("V4", ["int32"] * 2) if sigma is None else ("V5", ["int32", "float32", "int32"])
    operands = net.input(30, 4), net.input(30), ints(most), *numbers
    net.op(f"NON_MAX_SUPPRESSION_{op}", *operands, out=out)
    check(net, crowded_boxes(30), np.random.default_rng(0).permutation(30).astype("float32") / 30)


@pytest.mark.parametrize(("background", "most", "floor"), [(0, 4, -1.0), (1, 25, 0.75)])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"max_classes_per_detection": 2},
        {"use_regular_nms": True},
        {"use_regular_nms": True, "detections_per_class": 2},
    ],
)
def test_detection_postprocess(net, background, most, floor, options):
    settings = {"max_detections": most, "max_classes_per_detection": 1, "num_classes": 3}
    settings |= {"nms_score_threshold": floor, "nms_iou_threshold": 0.3}
    settings |= {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4.0, **options}
    feeds = drawn(1, 20, 6), drawn(1, 20, 3 + background)
    if "max_classes_per_detection" in options:  # the order of a box's equal scores is open
        feeds[1][:] += np.arange(3 + background) / 64
    operands = *[net.input(*one.shape) for one in feeds], abs(drawn(20, 4)) + 1
    custom = flexbuffers.Dumps(settings)
    net.op("TFLite_Detection_PostProcess", *operands, out=["float32"] * 4, custom=custom)

    def tidied(results):
        """The kernel may leave the rows past the count unwritten."""
        each = 1 if options.get("use_regular_nms") else settings["max_classes_per_detection"]
        for table in results[:3]:
            table[:, int(results[3][0]) * each :] = 0
        return results

    check(net, *feeds, tidied=tidied)
