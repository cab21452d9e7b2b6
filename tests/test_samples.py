import re

import pytest

import tracer

OUTPUTS = {
    "attention.onnx": (2, 4),
    "detector.ncnn.param": (2, 6),
    "decoder.pt2": (3, 32),
    "classifier.pte": (2, 10),
    "attention.ort": (2, 4),
    "mobilenet.tflite": (2, 10),
    "mobilenet.xml": (2, 10),
    "mobilenet_saved_model": (2, 10),
    "patches.mlir": (2, 16),
    "sentiment_tfjs": (2, 1),
    "unet.pb": (4, 1),
    "unet_tfjs": (4, 1),
}


def faults(trace):
    return [
        (found["code"], found["op"])
        for found in trace["diagnostics"]
        if found["severity"] != "note"
    ]


@pytest.mark.parametrize("name", OUTPUTS)
def test_a_sound_sample_is_traced_to_its_end(samples, name):
    trace = tracer.trace(str(samples / name), ignore_declared=True).to_json()
    (shape,) = [output["shape"] for output in trace["outputs"]]
    assert not faults(trace)
    assert (len(shape), shape[-1]) == OUTPUTS[name]
    assert None not in shape


def test_the_broken_sample_fails_at_its_reshape(samples):
    trace = tracer.trace(str(samples / "broken_head.onnx")).to_json()
    assert faults(trace) == [("reshape-size", "head/reshape")]


def test_no_sample_holds_a_path_of_the_machine_that_made_it(samples):
    files = [path for path in samples.rglob("*") if path.is_file() and ".py" not in path.name]
    assert files
    assert not [path for path in files if re.search(rb"site-packages|\.py\b", path.read_bytes())]
