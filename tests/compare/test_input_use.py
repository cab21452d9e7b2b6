"""How the files say that inputs are fed and outputs are read."""

import io
import zipfile

import coremltools as ct
import flatbuffers
import numpy as np
import onnx
import pytest
from ai_edge_litert import schema_py_generated as schema
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import mil_list
from coremltools.models.datatypes import Array
from coremltools.models.neural_network import NeuralNetworkBuilder

from tests.compare.graphs import weights
from tests.compare.test_unread import diffed, of_bytes, told
from tests.dialects.mil.programs import save_program
from tests.dialects.tflite.building import new_model
from tests.formats.executorch.writer import built
from tests.models import save

KERNEL, DENSE = weights(kernel=(4, 3, 3, 3), dense=(3, 4)).values()
LABELS = ["cat", "dog", "hot dog"]


def classifier(is_bgr=False, kernel=KERNEL, dense=DENSE, labels=LABELS, **preprocessing):
    net = NeuralNetworkBuilder([("image", Array(3, 6, 6))], [("scores", Array(3))], "classifier")
    sizes, ends = (3, 4, 3, 3, 1, 1), {"input_name": "image", "output_name": "c"}
    net.add_convolution(
        "conv", *sizes, "valid", 1, kernel.transpose(2, 3, 1, 0), None, False, **ends
    )
    net.add_pooling("pool", 1, 1, 1, 1, "MAX", "VALID", "c", "p", is_global=True)
    net.add_inner_product("dense", dense, None, 4, 3, False, "p", "scores")
    net.set_pre_processing_parameters(["image"], is_bgr, **preprocessing)
    net.set_class_labels(labels)
    return net.spec.SerializeToString()


@pytest.mark.parametrize(
    ("change", "start", "op"),
    [
        ({}, "same", None),
        ({"is_bgr": True}, "different feeding the colour order of image is RGB before", "conv"),
        ({"is_bgr": True, "kernel": KERNEL[:, ::-1]}, "same", None),
        ({"kernel": KERNEL[:, ::-1]}, "different preprocessing", "conv"),
        ({"image_scale": 0.5}, "different", None),
        ({"red_bias": -1.0}, "different", None),
        ({"labels": ["cat", "wolf", "hot dog"]}, "different labels", "classLabel"),
        ({"labels": LABELS[::-1]}, "different labels", "classLabel"),
        ({"labels": LABELS[::-1], "dense": DENSE[::-1]}, "undecided", None),
    ],
)
def test_a_core_ml_classifier(tmp_path, change, start, op):
    document = of_bytes(tmp_path, ".mlmodel", classifier(), classifier(**change))
    assert told(document).startswith(start)
    assert op is None or op in document["differences"][0]["after"]
    assert bool(document["conditions"]) == (start == "same" and bool(change))


def test_biases_by_colour_do_not_make_up_for_the_order(tmp_path):
    biases = {"red_bias": -1.0, "blue_bias": 2.0}
    before = classifier(**biases)
    swapped = of_bytes(tmp_path, ".mlmodel", before, classifier(True, **biases))
    assert told(swapped).startswith("different feeding")
    faithful = classifier(True, KERNEL[:, ::-1], **biases)
    assert of_bytes(tmp_path, ".mlmodel", before, faithful)["verdict"] != "different"


def test_the_classes_of_an_ml_program(tmp_path):
    def saved(name, labels):
        @mb.program([mb.TensorSpec((1, 3))], opset_version=ct.target.iOS16)
        def program(x):
            return mb.classify(
                probabilities=mb.softmax(x=x), classes=mb.const(val=mil_list(labels))
            )

        (tmp_path / name).mkdir()
        return save_program(program, tmp_path / name, 16)

    before, after = saved("before", LABELS), saved("after", LABELS[::-1])
    assert told(diffed(before, before)) == "same"
    assert 'number 0 is "cat" before and "hot dog" after' in told(diffed(before, after))


def test_core_ml_models_that_show_only_their_interface(tmp_path):
    def spec(kind, number):
        model = ct.proto.Model_pb2.Model(specificationVersion=4)
        for name, side in (("x", model.description.input), ("y", model.description.output)):
            side.add(name=name).type.multiArrayType.shape.append(2)
        if kind == "linear":
            model.glmRegressor.weights.add().value.extend([1, number])
        elif kind == "suppression":
            model.nonMaximumSuppression.iouThreshold = number
        else:
            layer = model.neuralNetwork.layers.add(name="mine", input=["x"], output=["y"])
            layer.custom.parameters["gain"].doubleValue = number
        return model.SerializeToString()

    for kind in ("linear", "suppression", "custom"):
        for number, verdict in ((0.5, "same"), (0.25, "undecided")):
            document = of_bytes(tmp_path, ".mlmodel", spec(kind, 0.5), spec(kind, number))
            assert document["verdict"] == verdict, kind


def described(mean=(127.5,), labels=LABELS, has_file=True, shift=None):
    """A TFLite model with the tables of metadata_schema.fbs, and its labels zipped after it."""
    net = new_model()
    image = net.input(1, 2, 2, 3)
    net.op("TANH", image if shift is None else net.op("ADD", image, np.array([shift], "float32")))
    normalization = [("Uint8", 1), [np.array(mean, "float32"), np.array([64], "float32")]]
    fed = [None, None, None, [("Uint8", 2), [("Int8", 1)]], {"each": [normalization]}]
    read = [*[None] * 6, {"each": [["labels.txt", None, ("Int8", 2)]]}]
    writer = flatbuffers.Builder()
    subgraph = [None, None, {"each": [fed]}, {"each": [read]}]
    writer.Finish(built(writer, [None, None, None, {"each": [subgraph]}]), b"M001")
    net.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(net.model.buffers))]
    net.model.buffers.append(schema.BufferT(np.frombuffer(writer.Output(), np.uint8)))
    file = io.BytesIO(net.file())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt" if has_file else "notes.txt", "\n".join(labels) + "\n")
    return file.getvalue()


@pytest.mark.parametrize(
    ("change", "start"),
    [
        ({"mean": [127.5] * 3}, "same"),
        ({"mean": [0]}, "different feeding the mean of t0 is 127.5 before and 0 after"),
        ({"mean": [0], "shift": -127.5 / 64}, "undecided metadata"),
        ({"labels": ["background", *LABELS]}, "different labels"),
        ({"has_file": False}, "undecided metadata the file labels.txt"),
    ],
)
def test_tflite_metadata(tmp_path, change, start):
    assert told(of_bytes(tmp_path, ".tflite", described(), described(**change))).startswith(start)


def with_metadata(path, **stated):
    model = onnx.load(save(path, "g (float[1, 2, 2, 3] x) => (y) { y = Tanh(x) }"))
    onnx.helper.set_model_props(model, stated)
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("stated", "start"),
    [
        ({}, "same"),
        ({"names": "{0: 'cat', 1: 'dog', 2: 'hot dog'}", "date": "today"}, "same"),
        ({"id2label": '{"0": "cat", "1": "dog", "2": "hot_dog"}'}, "same"),
        ({"labels": "cat,dog,pug"}, "different labels"),
        ({"Image.BitmapPixelFormat": "Rgb8"}, "same"),
        ({"Image.BitmapPixelFormat": "Bgr8"}, "different feeding"),
    ],
)
def test_onnx_metadata_against_tflite(tmp_path, stated, start):
    (tmp_path / "before.tflite").write_bytes(described())
    after = with_metadata(tmp_path / "after.onnx", **stated)
    assert told(diffed(tmp_path / "before.tflite", after)).startswith(start)


def test_a_colour_order_that_only_after_states_is_a_condition(tmp_path):
    after = with_metadata(tmp_path / "after.onnx", **{"Image.BitmapPixelFormat": "Bgr8"})
    document = diffed(with_metadata(tmp_path / "before.onnx"), after)
    assert document["conditions"] == ["before takes x in BGR order, as after states"]


@pytest.mark.parametrize(
    ("key", "old", "new"),
    [
        ("labels", "cat dog", "dog cat"),
        ("scale_values", "255", "1"),
        ("reverse_input_channels", "YES", "False"),
    ],
)
def test_openvino_model_info(samples, tmp_path, key, old, new):
    import openvino

    model = openvino.Core().read_model(samples / "mobilenet.xml")
    for name, value in (("before", old), ("after", new)):
        model.set_rt_info(value, ["model_info", key])
        openvino.save_model(model, tmp_path / f"{name}.xml", compress_to_fp16=False)
    assert told(diffed(tmp_path / "before.xml", tmp_path / "before.xml")) == "same"
    assert told(diffed(tmp_path / "before.xml", tmp_path / "after.xml")).startswith("different")
