"""Reads a framework's own objects, by saving each in the form that one of the readers takes.

An object is recognised by the names of its classes, so recognising it imports nothing. It is
never changed.
"""

from __future__ import annotations

from collections.abc import Mapping
from importlib import import_module
from typing import Any, NamedTuple

from tracer.formats.source import Choices
from tracer.ir.errors import InputError
from tracer.ir.graph import Model


class _LiveObjectKind(NamedTuple):
    packages: str  # in which the class may be defined
    name: str
    reader: str  # a module of this package, and a function in it
    takes_examples: bool = False


_KINDS = (
    _LiveObjectKind("onnx onnx_ml_pb2 onnx_pb2", "ModelProto", "onnx.proto"),
    _LiveObjectKind("onnx_graphsurgeon", "Graph", "onnx.surgeon_graph"),
    _LiveObjectKind("tensorflow", "GraphDef", "tensorflow.graph_def"),
    _LiveObjectKind("tensorflow", "ConcreteFunction", "tensorflow.concrete_function"),
    _LiveObjectKind("tensorflow", "Function", "tensorflow.function", True),
    # Before Module: with the torch backend, a Keras model is one too.
    _LiveObjectKind("keras tf_keras", "Model", "keras.model", True),
    _LiveObjectKind("torch", "ExportedProgram", "torch.exported_program"),
    _LiveObjectKind("torch", "ScriptModule", "torch.script", True),
    _LiveObjectKind("torch", "ScriptFunction", "torch.script", True),
    _LiveObjectKind("torch", "Module", "torch.module", True),
    _LiveObjectKind("coremltools", "MLModel", "coreml.model"),
    _LiveObjectKind("coremltools", "Program", "coreml.program"),
    _LiveObjectKind("openvino", "Model", "openvino.model"),
    _LiveObjectKind("jax", "Lowered", "jax.lowered"),
    _LiveObjectKind("jax", "Exported", "jax.exported"),
    _LiveObjectKind("jax jaxlib", "PjitFunction", "jax.function", True),
)
_ACCEPTED = (
    "a model is a path, what load() returns, an onnx.ModelProto, an onnx-graphsurgeon Graph, a"
    " tf.function or concrete function, a GraphDef, a Keras model, an ExportedProgram, a"
    " coremltools MLModel or MIL program, an OpenVINO model, a JAX lowering or export, or a pair"
    " (model, example_inputs) of a torch.nn.Module, TorchScript, a tf.function, a Keras model or"
    " a jax.jit function"
)


class Examples(NamedTuple):
    """The example inputs with which a framework traces a model."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    axes: object = None  # the dynamic ones, which only PyTorch's modules take


def read(given: object, choices: Choices) -> Model:
    live, examples = given, None
    if isinstance(given, tuple) and len(given) in (2, 3):
        live, examples = given[0], _examples(*given[1:])
    kind, name = _kind_of(live), type(live).__name__
    if kind is None:
        raise InputError(f"cannot trace an object of type {name}: {_ACCEPTED}")
    if examples is not None and not kind.takes_examples:
        raise InputError(
            f"this {name} has its inputs' shapes already: pass it alone, not in a pair"
        )
    if examples and examples.axes is not None and not kind.reader.startswith("torch"):
        raise InputError(f"only a PyTorch module takes dynamic axes: give this {name} a pair")
    module, function = kind.reader.split(".")
    reader = getattr(import_module(f"{__name__}.{module}"), function)
    arguments = (live, choices, examples) if kind.takes_examples else (live, choices)
    try:
        model: Model = reader(*arguments)
    except InputError:
        raise
    except Exception as error:  # the framework's exporter, or the user's code that it runs
        # TorchScript's interpreter puts its own traceback before the cause.
        cause = str(error).rpartition("\nRuntimeError: ")[2].strip().partition("\n")[0]
        raise InputError(
            f"the graph of this {name} cannot be exported: {type(error).__name__}: {cause}"
        ) from error
    model.name = f"<{name}>"
    return model


def _kind_of(live: object) -> _LiveObjectKind | None:
    classes = {(str(one.__module__).partition(".")[0], one.__name__) for one in type(live).__mro__}
    for kind in _KINDS:
        if any((package, kind.name) in classes for package in kind.packages.split()):
            return kind
    return None


def _examples(given: Any, axes: object = None) -> Examples:
    """A tuple is positional arguments, a mapping is keywords, and all else is one argument."""
    if isinstance(given, Mapping):
        return Examples((), dict(given), axes)
    return Examples(given if isinstance(given, tuple) else (given,), {}, axes)
