"""Layers that apply other layers."""

from __future__ import annotations

from tracer.dialects.idioms.arithmetic import cast
from tracer.dialects.idioms.movement import reshaped
from tracer.dialects.keras.table import (
    apply_layer,
    arguments,
    dialect,
    inputs_of,
    setting,
    tensors_in,
)
from tracer.dialects.lowering import Lowering
from tracer.facts.fact import Fact
from tracer.meanings.reshaping import DropAxes, Flatten, InsertAxes
from tracer.steps.record import Ref


@dialect.op("Functional")
def nested_model(op: Lowering) -> list[Ref]:
    graph, (given,) = op.control.function(setting(op, "function")), arguments(op, "inputs")
    if isinstance(given, dict) and all(value.name in given for value in graph.inputs):
        given = [given[value.name] for value in graph.inputs]
    inputs = list(tensors_in(given))
    if len(inputs) == len(graph.inputs):
        wanted = [op.control.declared(value.declared) for value in graph.inputs]
        inputs = [_conformed(op, *pair) for pair in zip(inputs, wanted)]
    return op.control.call(graph, inputs)


def _conformed(op: Lowering, data: Ref, wanted: Fact) -> Ref:
    """Adapts an argument as a Keras model does: casts it, and adds or drops a last axis of 1."""
    shape = data.fact.shape
    if shape is None or not wanted.shape:
        return data
    if len(shape) == len(wanted.shape) + 1 and shape[-1] == 1:
        data = op.emit(DropAxes([-1]), data)
    elif len(shape) == len(wanted.shape) - 1 and wanted.shape[-1] == 1:
        data = op.emit(InsertAxes([-1]), data)
    return cast(op, data, wanted.dtype)


@dialect.op("TimeDistributed")
def time_distributed(op: Lowering) -> list[Ref]:
    inputs = inputs_of(op)
    steps = [op.emit(Flatten(0, 1), data) for data in inputs]
    results = apply_layer(op, setting(op, "layer"), steps, op.attr("weights", None))
    leading = op.shape(inputs[0])[:2]
    return [reshaped(op, result, leading + op.shape(result)[1:]) for result in results]


@dialect.op("SpectralNormalization")
def spectral_normalization(op: Lowering) -> list[Ref]:
    return apply_layer(op, setting(op, "layer"), inputs_of(op), op.attr("weights", None))


@dialect.op("Pipeline")
def pipeline(op: Lowering) -> list[Ref]:
    tensors = inputs_of(op)
    for layer in setting(op, "layers"):
        tensors = apply_layer(op, layer, tensors, op.attr("weights", None))
    return tensors
