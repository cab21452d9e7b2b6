import random
import shutil

import coremltools as ct
import numpy as np
import pytest
from coremltools.converters.mil import Builder as mb
from coremltools.models import datatypes, pipeline
from coremltools.models.neural_network import flexible_shape_utils as flexible
from coremltools.models.neural_network import quantization_utils

import tracer
from tests.dialects.coreml.networks import builder
from tests.dialects.mil.programs import (
    computed,
    faults,
    noise,
    program_of,
    save,
    save_program,
    shapes,
    traced,
)
from tests.values import outputs
from tests.wire.official import assert_agrees
from tracer.formats import coreml
from tracer.formats.coreml import values
from tracer.formats.coreml.description import ARRAY_DTYPES, COLOURS
from tracer.formats.coreml.network_schema import ENUMS
from tracer.formats.coreml.schema import SCHEMA
from tracer.formats.detect import find_models, read
from tracer.formats.source import Choices, Source
from tracer.wire.protobuf import Document

SAMPLE = "upscaler.mlpackage"
INNER = "Data/com.apple.CoreML"
Model, Features = ct.proto.Model_pb2.Model, ct.proto.FeatureTypes_pb2


def test_the_schema_agrees_with_the_official_one():
    seen = set()
    assert_agrees(SCHEMA, "Model", Model.DESCRIPTOR, seen)
    pool = Model.DESCRIPTOR.file.pool
    for ours, theirs in seen:
        for field in pool.FindMessageTypeByName(theirs).fields:
            if names := ENUMS.get(f"{ours}.{field.name}"):
                official = {value.number: value.name for value in field.enum_type.values}
                assert dict(enumerate(names.split())) == official


@pytest.mark.parametrize(
    ("name", "official"),
    [("Model", Model), ("Layer", ct.proto.NeuralNetwork_pb2.NeuralNetworkLayer)],
)
def test_the_schema_has_every_kind(name, official):
    kinds = {field.name for field in official.DESCRIPTOR.oneofs[0].fields}
    assert kinds <= set(SCHEMA.layouts[name].names.values())


def test_the_type_codes_are_the_official_ones():
    def spelled(enum):
        return {
            code: name.lower().replace("double", "float64") for name, code in enum.items() if code
        }

    assert spelled(Features.ArrayFeatureType.ArrayDataType) == ARRAY_DTYPES
    assert spelled(Features.ImageFeatureType.ColorSpace).keys() == COLOURS.keys()
    ours = {code: name.replace("_", "") for code, name in values.DTYPES.items()}
    assert spelled(ct.proto.MIL_pb2.DataType) == ours


def test_a_package_is_one_model(samples, tmp_path):
    package = shutil.copytree(samples / SAMPLE, tmp_path / "out" / SAMPLE)
    assert find_models(str(tmp_path)) == [str(package)]
    for path in (tmp_path, package, package / INNER / "model.mlmodel"):
        assert traced(path)["format"] == "coreml"
    with pytest.raises(tracer.InputError, match="mlpackage folder"):
        tracer.load(package / "Manifest.json")


@pytest.mark.parametrize(("kept", "severity"), [(None, "note"), (200, "warning")])
def test_shapes_need_no_weights(samples, tmp_path, kept, severity):
    package = shutil.copytree(samples / SAMPLE, tmp_path / SAMPLE)
    weights = package / INNER / "weights" / "weight.bin"
    weights.write_bytes(weights.read_bytes()[:kept]) if kept else weights.unlink()
    document = tracer.trace(package, ignore_declared=True).to_json()
    found = [(one["code"], one["severity"]) for one in document["diagnostics"]]
    assert ("missing-weights", severity) in found
    assert document["outputs"] == traced(samples / SAMPLE)["outputs"]


def test_a_signature_picks_a_function(tmp_path):
    program = program_of(lambda x: mb.relu(x=x), {"x": mb.placeholder((2, 3))}, 18)
    total = program_of(lambda x: mb.reduce_sum(x=x), {"x": mb.placeholder((4,))}, 18)
    program.add_function("total", total.functions["main"])
    path = save_program(program, tmp_path, 18)
    assert [one["code"] for one in traced(path)["diagnostics"]] == ["other-signatures"]
    assert shapes(traced(path)) == [(2, 3)]
    assert shapes(traced(tracer.load(path, signature="total"))) == [()]
    with pytest.raises(tracer.InputError, match="main, total"):
        tracer.load(path, signature="sum")


def dense(inputs, weight, output="y", **options):
    network = builder(inputs, output, **options)
    rows, columns = weight.shape
    network.add_inner_product("dense", weight, noise(rows), columns, rows, True, *inputs, output)
    return network


def relu(shape, **options):
    network = builder({"x": shape}, **options)
    network.add_activation("relu", "RELU", "x", "y")
    return network


def test_enumerated_shapes_share_the_sizes_that_always_agree(tmp_path):
    spec = relu((1, 3, 8, 8)).spec
    flexible.add_multiarray_ndshape_enumeration(spec, "x", [(1, 3, 16, 16), (2, 3, 32, 32)])
    batch, channels, height, width = traced(save(spec, tmp_path))["inputs"][0]["shape"]
    assert (channels, height) == (3, width)
    assert isinstance(batch, str) and isinstance(height, str) and batch != height


@pytest.mark.parametrize("exact", [True, False])
def test_a_given_shape_is_held_to_the_enumerated_ones(tmp_path, exact):
    spec = relu((3, 8, 8), exact=exact).spec
    flexible.add_multiarray_ndshape_enumeration(spec, "x", [(3, 16, 16), (4, 32, 32)])
    path, lead = save(spec, tmp_path), [] if exact else [2, 5]
    fitting = [[3, 8, 8], [4, 32, 32], [3, "H", 16]]
    for shape in [*fitting, [3, 12, 12], [3, 32, 32], [3, 8, 16], [5, "H", "W"], [8, 8]]:
        found = tracer.trace(path, inputs={"x": lead + shape}).to_json()["diagnostics"]
        assert [one["code"] for one in found] == ["input-range"] * (shape not in fitting), shape


@pytest.mark.parametrize(("exact", "leading"), [(True, [1]), (False, [1, 1])])
def test_an_image_is_preprocessed_in_its_own_channel_order(tmp_path, exact, leading):
    network = relu((3, 4, 6), exact=exact)
    network.set_pre_processing_parameters(["x"], True, red_bias=1, blue_bias=2, image_scale=0.5)
    network.nn_spec.imageInputShapeMapping = int(exact)
    sizes = flexible.NeuralNetworkImageSizeRange((4, 4), (6, 99))
    flexible.update_image_size_range(network.spec, "x", sizes)
    path = save(network.spec, tmp_path)
    *fixed, width = traced(path)["outputs"][0]["shape"]
    assert (fixed, type(width)) == ([*leading, 3, 4], str)
    (result,) = computed(path, {"x": np.full((*leading, 3, 4, 6), 8, np.float32)})
    assert result[..., 0, 0].ravel().tolist() == [6, 4, 5]


@pytest.mark.parametrize("skim_above", [0, 1 << 20])
@pytest.mark.parametrize("bits", [32, 16, 8, 6, 7])
def test_stored_weights_are_decoded(tmp_path, monkeypatch, bits, skim_above):
    monkeypatch.setattr(coreml, "Document", lambda *given: Document(*given, skim_above))
    weight = noise(50, 41)
    spec = dense({"x": (41,)}, weight).spec
    if bits < 32:
        mode = "_lookup_table_quantization_linear" if bits == 7 else "_linear_quantization"
        spec = quantization_utils._quantize_spec_weights(spec, bits, mode)
    path = save(spec, tmp_path)
    constants = tracer.load(path).graph.constants
    assert [value.id for value in constants] == ["dense/weights", "dense/bias"]
    assert constants[0].constant.byte_count == -(-weight.size * bits // 8)
    x = np.eye(41, dtype=np.float32)
    (y,) = outputs(path, [x])
    if bits <= 8:
        stored = spec.neuralNetwork.layers[0].innerProduct.weights
        quantization_utils._dequantize_wp(stored, weight.shape)
        weight = np.reshape(stored.floatValue, weight.shape)
    found = y - outputs(path, [0 * x])[0]
    np.testing.assert_allclose(found.T, weight, atol=1e-3 if bits == 16 else 1e-5)


def test_a_pipeline_nests_its_networks_and_shows_the_interface_of_the_rest(tmp_path):
    first = dense({"x": (4,)}, noise(6, 4), "hidden", exact=False).spec
    first.description.output[0].type.multiArrayType.shape.append(6)
    last = Model(specificationVersion=1, glmRegressor={})
    last.description.input.add(name="y")
    last.description.output.add(name="price").type.doubleType.SetInParent()
    chain = pipeline.Pipeline([("x", datatypes.Array(4))], ["y", "price"])
    for stage in (first, dense({"hidden": (6,)}, noise(2, 6)).spec, last):
        chain.add_model(stage)
    document = traced(save(chain.spec, tmp_path))
    ops = [(op["type"], op["outputs"][0]["shape"]) for op in document["ops"]]
    assert ops == [("neuralNetwork", [6]), ("neuralNetwork", [2]), ("glmRegressor", [])]
    assert document["ops"][0]["bodies"][0]["ops"][0]["outputs"][0]["shape"] == [1, 1, 6, 1, 1]
    broken = tracer.trace(save(chain.spec, tmp_path), inputs={"x": [5]}).to_json()
    assert faults(broken) == [("contraction", "model0")]


def test_suppression_keeps_as_many_scores_as_boxes(tmp_path):
    names = {"confidenceInputFeatureName": "raw", "coordinatesOutputFeatureName": "boxes"}
    model = Model(specificationVersion=3, nonMaximumSuppression=names)
    model.description.input.add(name="raw").type.multiArrayType.shape.extend([100, 7])
    for name in ("scores", "boxes"):
        model.description.output.add(name=name).type.multiArrayType.SetInParent()
    assert shapes(traced(save(model, tmp_path)), kept=9) == [(9, 7), (9, 4)]


def test_damage_is_refused_or_traced(samples):
    program = (samples / SAMPLE / INNER / "model.mlmodel").read_bytes()
    network = dense({"x": (3,)}, noise(2, 3)).spec.SerializeToString()
    draw, refused = random.Random(0), 0
    for whole in (program, network) * 100:
        data = bytearray(whole)
        data[draw.randrange(len(data))] = draw.choice([0, 1, 2, 3, 127, 255])
        try:
            tracer.trace(read(Source(bytes(data)), Choices())).to_json()
        except tracer.InputError:
            refused += 1
    assert 0 < refused < 200
    with pytest.raises(tracer.InputError, match=r"truncated.*the last being sigmoid"):
        read(Source(program[:-99]), Choices())
