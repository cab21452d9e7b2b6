"""Small ONNX models from their text form, and ways to run the product on them."""

import re

import numpy as np
import onnx
import onnxruntime

import tracer
from tracer.dims.parsing import parse

HEADER = '<ir_version: 10, opset_import: ["" : 18, "acme" : 1]>\n'


def save(path, text, **weights):
    """Writes a model. A weight is an array, or a tuple for random floats of that shape."""
    header = "" if text.startswith("<") else HEADER
    model = onnx.parser.parse_model(header + re.sub(r"\[(\w*/[\w/]+)\]", r'["\1"] ', text))
    rng = np.random.default_rng(0)
    for name, value in weights.items():
        array = rng.normal(size=value).astype("float32") if isinstance(value, tuple) else value
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    onnx.save(model, path)
    return str(path)


def traced(path, **options):
    return tracer.trace(path, **options).to_json()


def shapes(document):
    return {one["id"]: one["shape"] for op in document["ops"] for one in op["outputs"]}


def found(document, code=None, severity=None):
    return [
        one
        for one in document["diagnostics"]
        if code in (None, one["code"]) and severity in (None, one["severity"])
    ]


def at(shape, **sizes):
    return [dim if isinstance(dim, int) else parse(dim, sizes.__getitem__) for dim in shape]


def real_shapes(path, **inputs):
    """The outputs' shapes in onnxruntime, or None if it refuses."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    feeds = {
        name: value if isinstance(value, np.ndarray) else np.ones(value, "float32")
        for name, value in inputs.items()
    }
    state = onnxruntime.capi.onnxruntime_pybind11_state
    try:
        results = onnxruntime.InferenceSession(path, options).run(None, feeds)
    except (state.Fail, state.InvalidArgument, state.RuntimeException):
        return None
    return [list(result.shape) for result in results]
