"""Delegates written by hand: the older forms, and the broken and unknown ones."""

import numpy as np
import pytest

import tracer
from tests.formats.executorch.writer import tensor, xnn_node, xnn_program, xnn_tensor
from tests.values import outputs

X, Y = xnn_tensor(0, place=0, flags=1), xnn_tensor(1, place=1, flags=2)
WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3) - 2
DATA = np.float32([[1, -2, 4]])


def linear(weights=WEIGHTS, stored=None, named=(), **changed):
    fields = {"input1_id": 0, "filter_id": 2, "bias_id": 2**32 - 1, "output_id": 1} | changed
    tensors = [X, Y, stored or xnn_tensor(2, [2, 3], 1)]
    node = xnn_node("FullyConnected", **fields)
    arrays = [] if named else [weights]
    return xnn_program(tensor([1, 3], 0), tensor([1, 2], 64), tensors, [node], arrays, named)


def quantised():
    """Codes in 8 bits, and then in 4 bits with a range that each run finds."""
    each = "PerTensorQuant", ("Float32", 0.5), ("Int32", 1)
    tensors = [X, Y, *[xnn_tensor(number, code=3, scales=each) for number in (2, 3)]]
    tensors += [
        xnn_tensor(4, [1, 1, 1, 3], 1, code=6, scales=("PerChannelQuant", np.float32([2]))),
        xnn_tensor(5, [1], 2, code=5, scales=each),
        xnn_tensor(6),
        xnn_tensor(7, code=9, scales=("PerTokenDynamicQuant", ("Int32", 1))),
        xnn_tensor(8, [2, 1], 3, code=8, scales=("PerChannelQuant", np.float32([1, 0.5]))),
    ]
    ones = ("kernel", "subsampling", "dilation")
    sizes = {f"{name}_{axis}": 1 for name in ones for axis in ("height", "width")}
    sizes |= {"groups": 1, "group_input_channels": 3, "group_output_channels": 1}
    nodes = [
        xnn_node("Convert", input_id=0, output_id=2),
        xnn_node("Conv2d", (0, 50), input1_id=2, filter_id=4, bias_id=5, output_id=3, **sizes),
        xnn_node("Convert", input_id=3, output_id=6),
        xnn_node("Convert", input_id=6, output_id=7),
        xnn_node("FullyConnected", input1_id=7, filter_id=8, bias_id=2**32 - 1, output_id=1),
    ]
    weights = [np.int8([1, 2, 3]), np.int32([4]), np.uint8([8 + 3, 8 - 2])]
    ends = tensor([1, 3, 1, 1], 0, order=[0, 2, 3, 1]), tensor([1, 1, 1, 2], 64)
    return xnn_program(*ends, tensors, nodes, weights)


@pytest.fixture
def saved(tmp_path):
    def save(data, name="a.pte"):
        (tmp_path / name).write_bytes(data)
        return str(tmp_path / name)

    return save


def findings(path):
    return [(one["code"], one["message"]) for one in tracer.trace(path).to_json()["diagnostics"]]


def test_weights_lie_after_the_graph_or_in_named_data(saved):
    named = linear(named=[("w", WEIGHTS.nbytes)]) + WEIGHTS.tobytes()
    for data in (linear(), named):
        assert outputs(saved(data), [DATA])[0].tolist() == (DATA @ WEIGHTS.T).tolist()


def test_a_bias_has_the_scale_of_the_product_and_odd_rows_are_padded(saved):
    (result,) = outputs(saved(quantised()), [DATA.reshape(1, 3, 1, 1)])
    hidden = 2 * (1 - 4 + 12) + 4 * (0.5 * 2)
    assert result.ravel().tolist() == pytest.approx([3 * hidden, -hidden])


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ({}, "same"),
        ({"weights": WEIGHTS[::-1].copy()}, "different"),
        ({"bounds": (0, 6)}, "different"),
        ({"flags": 256}, "undecided"),
        ({"more": [("Uint32", 1)]}, "undecided"),
        ({"named": [("w", WEIGHTS.nbytes)]}, "undecided"),
    ],
)
def test_the_diff_minds_all_of_a_delegate(saved, change, verdict):
    before, after = saved(linear()), saved(linear(**change), "b.pte")
    assert tracer.diff(before, after).to_json()["verdict"] == verdict


@pytest.mark.parametrize(
    ("change", "code", "words"),
    [
        ({"filter_id": 9}, "invalid-graph", "damaged: it refers to tensor 9"),
        ({"output_id": 2}, "invalid-graph", "writes to a constant"),
        ({"weights": WEIGHTS[:1]}, "invalid-graph", "weights of [2, 3] have 12 bytes"),
        ({"more": [("Uint32", 1)]}, "newer-version", "a field of FullyConnected"),
        ({"stored": xnn_tensor(2, [2, 3], 1, code=99)}, "newer-version", "element type 99"),
        ({"named": [("w", 24)]}, "missing-weights", "the file is cut short"),
        ({"stored": xnn_tensor(2, [3, 2], 1)}, "contraction", ""),
    ],
)
def test_what_is_amiss_is_named(saved, change, code, words):
    ((found, message),) = findings(saved(linear(**change)))
    assert (found, words in message) == (code, True), message


def test_a_difference_names_the_op_and_then_its_delegate(saved):
    before, after = saved(linear()), saved(linear(-WEIGHTS), "b.pte")
    (first,) = tracer.diff(before, after).to_json()["differences"]
    assert first["before"] == first["after"] == ["d0:0", "0"]


def test_the_cost_of_the_sample_is_that_of_its_layers(samples, trace):
    assert trace("summary", str(samples / "classifier.pte"), "--json").status == 0
    assert str(16 * 16 * 8 * 27 + 8 * 8 * 8 * 9 + 128 * 10) in trace.out
