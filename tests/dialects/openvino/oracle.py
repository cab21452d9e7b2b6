"""Sets a trace beside what the OpenVINO runtime makes of the same file."""

from functools import cache

import numpy as np
import openvino as ov

import tracer
from tracer.dims.parsing import parse


@cache
def core():
    return ov.Core()


def finished(net, made):
    """Makes each tensor an output, and gives their ids."""
    tensors = made if isinstance(made, list) else [made]
    for tensor in tensors:
        net.result(tensor)
    return [f"{layer}:{port}" for layer, port in tensors]


def loaded(net):
    """The model with the runtime's inferred types, or None if it refuses the file."""
    try:
        return core().read_model(net.xml().encode(), bytes(net.weights))
    except RuntimeError:
        return None


def results(model, feeds):
    """The outputs on the CPU plugin in float32, or None if it cannot run the model."""
    try:
        # With INFERENCE_NUM_THREADS at 1, the plugin can swallow a dynamic op's refusal.
        compiled = core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
        return compiled(feeds).to_tuple()
    except RuntimeError:
        return None


def executed(model, feeds=None):
    """The shapes of those outputs, by default on zeros."""
    if feeds is None:
        feeds = [np.zeros(x.shape, x.element_type.to_dtype()) for x in model.inputs]
    arrays = results(model, feeds)
    return arrays and [list(array.shape) for array in arrays]


def traced(net, folder, **options):
    return tracer.trace(net.save(folder), ignore_declared=True, **options).to_json()


def errors(document):
    return [found for found in document["diagnostics"] if found["severity"] == "error"]


def warnings(document):
    return [found for found in document["diagnostics"] if found["severity"] == "warning"]


def tensors(document):
    return {tensor["id"]: tensor for op in document["ops"] for tensor in op["outputs"]}


def evaluated(shape, sizes):
    """The shape at the inputs' sizes, with None for a dim that these do not fix."""

    def size(dim):
        try:
            return parse(dim, sizes.__getitem__) if isinstance(dim, str) else dim
        except KeyError:
            return None

    return None if shape is None else [size(dim) for dim in shape]
