"""Writes MIL programs as they are built, in both of Core ML's forms, and computes their traces."""

from typing import NamedTuple

import coremltools as ct
import numpy as np
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.backend.mil.load import MILProtoExporter
from coremltools.converters.mil.backend.nn.load import load as network_of
from coremltools.converters.mil.mil import Function, Program, types
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY

import tracer
from tests.values import evaluator_of
from tracer.dims.parsing import parse
from tracer.engine.record import Options
from tracer.engine.walk import trace_once

RANDOM = np.random.default_rng(0)


class Fed(NamedTuple):
    """An argument that is an input of the program."""

    array: np.ndarray


def noise(*shape, low=-1.0):
    return RANDOM.uniform(low, 1, shape).astype(np.float32)


def fed(*shape, low=-1.0):
    """Half of the elements are multiples of a half, so that there are zeros and ties."""
    drawn = noise(*shape, low=low)
    return Fed(np.where(noise(*shape) < 0, drawn, np.ceil(2 * drawn - (low < 0) / 2) / 2 + 0))


def program_of(build, specs, ios):
    """`build` takes the inputs by name, and gives the results."""
    with Function(specs, opset_version=getattr(ct.target, f"iOS{ios}")) as function:
        made = build(**function.inputs)
        function.set_outputs(list(made) if isinstance(made, list | tuple) else [made])
    function.input_types = []
    program = Program()
    program.add_function("main", function)
    return program


def one_op(kind, arguments, ios, *, folded=False):
    """A program of one op, and its inputs. Folded, they are constants and MIL works out values."""
    arrays = {}

    def named(name, argument):
        if isinstance(argument, tuple) and not isinstance(argument, Fed):
            return tuple(named(f"{name}{index}", one) for index, one in enumerate(argument))
        if isinstance(argument, Fed):
            arrays[name] = argument.array
            return lambda inputs: inputs[name]
        return argument

    def resolved(argument, inputs):
        if isinstance(argument, tuple):
            return tuple(resolved(one, inputs) for one in argument)
        return argument(inputs) if callable(argument) else argument

    planned = {name: named(name, argument) for name, argument in arguments.items()}

    def build(**inputs):
        inputs = {name: mb.const(val=one) for name, one in arrays.items()} if folded else inputs
        return getattr(mb, kind)(**{k: resolved(v, inputs) for k, v in planned.items()}, name="op")

    specs = {
        name: mb.placeholder(array.shape, types.numpy_type_to_builtin_type(array.dtype))
        for name, array in arrays.items()
    }
    if not specs:  # a network must have an input
        specs["unused"], arrays["unused"] = mb.placeholder((1,)), noise(1)
    return program_of(build, specs, ios), arrays


def save_program(program, folder, ios):
    (folder / "weights").mkdir(exist_ok=True)
    model = ct.proto.Model_pb2.Model(specificationVersion=ios - 9)
    model.description.SetInParent()
    model.mlProgram.CopyFrom(MILProtoExporter(program, str(folder / "weights"), ios - 9).export())
    return save(model, folder)


def save_network(program, folder):
    PASS_REGISTRY["nn_backend::commingle_loop_vars"](program)
    return save(network_of(program), folder)


def save(model, folder):
    (folder / "model.mlmodel").write_bytes(model.SerializeToString())
    return folder / "model.mlmodel"


def traced(path, **options):
    """The document of a trace that infers everything, and finds nothing wrong."""
    document = tracer.trace(path, ignore_declared=True, **options).to_json()
    assert faults(document) == []
    return document


def faults(document):
    return [
        (one["code"], one["op"]) for one in document["diagnostics"] if one["severity"] != "note"
    ]


def shapes(document, **sizes):
    """The outputs' shapes, with these sizes for the symbols."""
    return [
        tuple(
            parse(dim, sizes.__getitem__) if isinstance(dim, str) else dim for dim in one["shape"]
        )
        for one in document["outputs"]
    ]


def computed(path, arrays):
    """The outputs by the steps of the trace; None for one that has a step without values."""
    inputs = {name: array.shape for name, array in arrays.items()}
    trace = trace_once(tracer.load(path), Options(inputs))
    assert not [(visit.node.op, visit.unread) for visit in trace.visits() if visit.unread]
    evaluator = evaluator_of(trace, [arrays[ref.value.id] for ref in trace.main.inputs])
    return [evaluator.value(ref) for ref in trace.main.outputs]
