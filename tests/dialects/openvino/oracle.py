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


def executed(model, feeds=None):
    """The outputs' shapes on the CPU plugin, or None if it cannot run the model."""
    if feeds is None:
        feeds = [np.zeros(x.shape, x.element_type.to_dtype()) for x in model.inputs]
    try:
        # With INFERENCE_NUM_THREADS at 1, the plugin can swallow a dynamic op's refusal.
        request = core().compile_model(model, "CPU")(feeds)
    except RuntimeError:
        return None
    return [list(array.shape) for array in request.values()]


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
