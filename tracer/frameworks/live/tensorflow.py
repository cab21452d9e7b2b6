"""TensorFlow's graphs and functions."""

from __future__ import annotations

from contextlib import suppress
from importlib import import_module
from typing import Any

from tracer.formats import tensorflow
from tracer.formats.reloadable import from_memory
from tracer.formats.source import Choices, Source
from tracer.frameworks.live import Examples
from tracer.frameworks.live.messages import serialized
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.ir.types import Declared


def graph_def(live: Any, choices: Choices) -> Model:
    data = serialized(live)
    return from_memory(tensorflow.read(Source(data), choices), choices, {"model.pb": data})


def function(live: Any, choices: Choices, examples: Examples | None) -> Model:
    if examples is not None:
        tf = import_module("tensorflow")
        # A NumPy array would become a constant of the graph, where a tensor becomes an input.
        args, kwargs = tf.nest.map_structure(
            lambda one: tf.convert_to_tensor(one) if hasattr(one, "__array__") else one,
            (examples.args, examples.kwargs),
        )
        return concrete_function(live.get_concrete_function(*args, **kwargs), choices)
    if live.input_signature is not None:
        return concrete_function(live.get_concrete_function(), choices)
    traced = getattr(live, "concrete_functions", None) or live._list_all_concrete_functions()
    if len(traced) != 1:
        raise InputError(
            f"this tf.function has no input_signature and {len(traced)} traces: pass"
            " (function, example_inputs), or what its get_concrete_function() returns"
        )
    return concrete_function(traced[0], choices)


def concrete_function(live: Any, choices: Choices) -> Model:
    """Reads a function after freezing it, which gives its variables' shapes and values."""
    freezing = import_module("tensorflow.python.framework.convert_to_constants")
    errors = import_module("tensorflow").errors
    frozen = live
    if live.captured_inputs:
        with suppress(ValueError, errors.OpError):  # one that assigns to a variable cannot freeze
            frozen = freezing.convert_variables_to_constants_v2(live, lower_control_flow=False)
    model = graph_def(frozen.graph.as_graph_def(add_shapes=True), choices)
    graph = model.graph
    values = {value.id: value for node in graph.nodes for value in node.outputs if value}
    graph.outputs = [values[tensor.name] for tensor in frozen.outputs]
    places = {tensor.name: place for place, tensor in enumerate(frozen.inputs)}
    graph.inputs = sorted(graph.inputs, key=lambda value: places.get(value.id, len(places)))
    for handle, tensor in frozen.graph.captures:
        for variable in frozen.variables:
            if variable.handle is handle:
                held = Declared(variable.dtype.name, tuple(variable.shape.as_list()))
                values[tensor.name].declared = Declared("resource", (), (held,))
    model.description = "TensorFlow function"
    return model
