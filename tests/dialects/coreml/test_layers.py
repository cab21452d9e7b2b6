"""The layers that no MIL op is converted to, against NumPy forms of their specification."""

import coremltools as ct
import numpy as np
import pytest
from coremltools.models.neural_network import NeuralNetworkBuilder

import tracer
from tests.dialects.coreml.networks import builder
from tests.dialects.mil.programs import computed, faults, noise, save, shapes, traced
from tracer.dialects.coreml import dialect

X = noise(1, 1, 4, 3, 2, low=0.1)  # what the rank-5 mapping makes of (4, 3, 2)
LAST = np.moveaxis(X, 2, -1)
W, B, MAP = noise(5, 24), noise(4), noise(1, 3, 2)
CHANNELS = B[:, None, None]
ONE, TWO = {"input_name": "x"}, {"input_names": ["x", "x"]}


def standard(axes):
    return (X - X.mean(axes, keepdims=True)) / np.sqrt(X.var(axes, keepdims=True) + 1e-5)


DENSE = {"W": W, "b": None, "input_channels": 24, "output_channels": 5, "has_bias": False}
NORM = {"channels": 4, "gamma": B, "beta": B, "compute_mean_var": True}
POOL = {"height": 2, "width": 2, "stride_height": 2, "stride_width": 2, "layer_type": "MAX"}
BORDER = {"left": 1, "right": 0, "top": 0, "bottom": 1}
LAYERS = [
    ("flatten", ONE | {"mode": 0}, X.reshape(1, 1, 24, 1, 1)),
    ("flatten", ONE | {"mode": 1}, LAST.reshape(1, 1, 24, 1, 1)),
    ("reshape", ONE | {"target_shape": (2, 3, 2, 2), "mode": 0}, X.reshape(2, 1, 3, 2, 2)),
    (
        "reshape",
        ONE | {"target_shape": (6, 1, 4), "mode": 1},
        np.moveaxis(LAST.reshape(1, 1, 1, 4, 6), -1, 2),
    ),
    ("permute", ONE | {"dim": (3, 1, 0, 2)}, X.transpose(4, 1, 2, 0, 3)),
    ("inner_product", ONE | DENSE, (W @ X.ravel()).reshape(1, 1, 5, 1, 1)),
    ("softmax", ONE, np.exp(X) / np.exp(X).sum(2, keepdims=True)),
    ("elementwise", TWO | {"mode": "CONCAT"}, np.concatenate([X, X], 2)),
    ("elementwise", TWO | {"mode": "SEQUENCE_CONCAT"}, np.concatenate([X, X])),
    ("elementwise", TWO | {"mode": "AVE"}, X),
    ("elementwise", TWO | {"mode": "DOT"}, (X * X).sum(2, keepdims=True)),
    ("elementwise", TWO | {"mode": "COS"}, np.ones((1, 1, 1, 3, 2))),
    ("elementwise", {"input_names": "x", "mode": "MULTIPLY", "alpha": 3}, 3 * X),
    ("unary", ONE | {"mode": "power", "alpha": 3, "shift": 1, "scale": 2}, (2 * X + 1) ** 3),
    ("bias", ONE | {"b": B, "shape_bias": [4]}, X + CHANNELS),
    ("scale", ONE | {"W": MAP, "b": None, "has_bias": False, "shape_scale": [1, 3, 2]}, X * MAP),
    ("batchnorm", ONE | NORM | {"instance_normalization": True}, (standard((3, 4)) + 1) * CHANNELS),
    ("mvn", ONE, standard((2, 3, 4))),
    ("reduce", ONE | {"axis": "HW", "mode": "avg"}, X.mean((3, 4), keepdims=True)),
    ("reduce", ONE | {"axis": "C", "mode": "logsum"}, np.log(X).sum(2, keepdims=True)),
    ("reduce", ONE | {"axis": "H", "mode": "argmax"}, X.argmax(3, keepdims=True)),
    ("slice", ONE | {"axis": "channel", "start_index": 0, "stride": 2}, X[:, :, :-1:2]),
    ("crop", {"input_names": ["x"], "offset": [0, 0]} | BORDER, X[..., :-1, 1:]),
    ("padding", ONE | BORDER, np.pad(X, [(0, 0)] * 3 + [(0, 1), (1, 0)])),
    ("sequence_repeat", ONE | {"nrep": 3}, X.repeat(3, 0)),
    (
        "pooling",
        ONE | POOL | {"padding_type": "INCLUDE_LAST_PIXEL"},
        np.stack([X[..., :2, :].max((3, 4)), X[..., 2, :].max(3)], 3)[..., None],
    ),
    ("rank_preserving_reshape", ONE | {"output_shape": (2, 0, -1, 0, 1)}, X.reshape(2, 1, 4, 3, 1)),
    ("reshape_like", TWO, X),
    ("broadcast_to_static", ONE | {"output_shape": (2, 1, 4, 3, 2)}, X.repeat(2, 0)),
    ("fill_like", ONE | {"value": 2}, np.full(X.shape, 2)),
    ("squeeze", ONE | {"squeeze_all": True}, X[0, 0]),
    ("lower_triangular", ONE | {"k": -1}, np.tril(X, -1)),
    ("upper_triangular", ONE | {"k": 1}, np.triu(X, 1)),
    (
        "layer_normalization",
        ONE | {"normalized_shape": [3, 2], "gamma": MAP[0], "beta": MAP[0]},
        (standard((3, 4)) + 1) * MAP,
    ),
    ("l2_normalize", ONE | {"epsilon": 0.5}, X / np.sqrt((X * X).sum() + 0.5)),
    ("asinh", ONE, np.arcsinh(X)),
    (
        "constant_pad",
        {"input_names": ["x"], "pad_to_given_output_size_mode": True}
        | {"pad_amounts": [0, 0, 0, 0, 0, 2, 5, 0, 0, 3]},
        np.pad(X, [(0, 0)] * 3 + [(2, 0), (0, 1)]),
    ),
]


@pytest.mark.parametrize(("kind", "fields", "wanted"), LAYERS, ids=[one[0] for one in LAYERS])
def test_a_layer(kind, fields, wanted, tmp_path):
    network = builder({"x": X.shape[2:]}, exact=False)
    getattr(network, f"add_{kind}")(name="layer", output_name="y", **fields)
    path = save(network.spec, tmp_path)
    assert shapes(traced(path)) == [wanted.shape]
    np.testing.assert_allclose(computed(path, {"x": X})[0], wanted, rtol=1e-3, atol=1e-4)


def test_an_embedding_reads_columns(tmp_path):
    network = builder({"x": (1,)}, exact=False)
    network.add_embedding("layer", W, None, 24, 5, False, "x", "y")
    indices = np.float32([7, 2]).reshape(2, 1, 1, 1, 1)
    (result,) = computed(save(network.spec, tmp_path), {"x": indices})
    np.testing.assert_array_equal(result, W.T[[7, 2]].reshape(2, 1, 5, 1, 1))


def test_the_sequence_and_the_batch_pass_through_a_convolution(tmp_path):
    network = builder({"x": (4, 3, 2)}, exact=False)
    kernel = noise(2, 2, 4, 6)
    network.add_convolution(
        "c", 4, 6, 2, 2, 1, 1, "valid", 1, kernel, None, False, False, None, "x", "y"
    )
    document = traced(save(network.spec, tmp_path), inputs={"x": ["S", "B", 4, 3, 2]})
    assert document["outputs"][0]["shape"] == ["S", "B", 6, 2, 1]


def test_a_loop_with_a_break_has_no_known_count(tmp_path):
    def grown(breaks):
        network = builder({"x": (2, 3), "stop": (1,)})
        network.add_copy("start", "x", "y")
        body = NeuralNetworkBuilder(
            nn_spec=network.add_loop("loop", max_iterations=3).loop.bodyNetwork
        )
        if breaks:
            branch = body.add_branch("if", "stop").branch
            NeuralNetworkBuilder(nn_spec=branch.ifBranch).add_loop_break("break")
        body.add_concat_nd("grow", ["y", "x"], "longer", 0)
        body.add_copy("keep", "longer", "y")
        return traced(save(network.spec, tmp_path))["outputs"][0]["shape"]

    assert grown(breaks=False) == [8, 3]
    rows, columns = grown(breaks=True)
    assert (isinstance(rows, int), columns) == (False, 3)


@pytest.mark.parametrize(
    ("width", "stored", "code"), [(23, 24, "contraction"), (24, 9, "invalid-op")]
)
def test_weights_that_do_not_fit_are_an_error(tmp_path, width, stored, code):
    network = builder({"x": (width,)})
    layer = network.add_inner_product("dense", **DENSE, input_name="x", output_name="y")
    del layer.innerProduct.weights.floatValue[5 * stored :]
    assert faults(tracer.trace(save(network.spec, tmp_path)).to_json()) == [(code, "dense")]


KINDS = [
    field.name
    for field in ct.proto.NeuralNetwork_pb2.NeuralNetworkLayer.DESCRIPTOR.oneofs[0].fields
]


def test_the_layer_types_without_a_rule():
    assert set(KINDS) - set(dialect.names()) == {"custom"}


@pytest.mark.parametrize("count", [0, 1, 3])
def test_no_rule_crashes_on_a_layer_without_fields(tmp_path, count):
    network = builder({"x": (2, 3, 4, 5)}, "x")
    for kind in KINDS:
        layer = network.nn_spec.layers.add(name=kind, input=["x"] * count, output=[kind])
        getattr(layer, kind).SetInParent()
    found = faults(tracer.trace(save(network.spec, tmp_path)).to_json())
    assert ("unknown-op", "custom") in found
    assert ("invalid-op", "convolution") in found or count > 1
