"""A module per runtime, each with `prepare(subject, run)`. Only the worker process calls them."""

from __future__ import annotations

import sys

from msgspec import Struct

from tracer.frameworks.requirements import require
from tracer.ir.errors import InputError
from tracer.ir.graph import Model


class Runtime(Struct, frozen=True):
    """A runtime, and the adapter through which the worker uses it."""

    name: str
    adapter: str  # a module of this package
    module: str  # the framework's own
    versioned: str = ""  # the module that has its `__version__`, if that is another


_TENSORFLOW = Runtime("TensorFlow", "tensorflow", "tensorflow")
_ONNXRUNTIME = Runtime("onnxruntime", "ort", "onnxruntime")
_BY_FORMAT = {
    "onnx": _ONNXRUNTIME,
    "ort": _ONNXRUNTIME,
    "tensorflow": _TENSORFLOW,
    "tfjs": _TENSORFLOW,
    "tflite": Runtime("LiteRT", "litert", "ai_edge_litert"),
    "openvino": Runtime("OpenVINO", "ov", "openvino"),
    "stablehlo": Runtime("JAX", "xla", "jax"),
    "torch": Runtime("PyTorch", "aten", "torch"),
    "executorch": Runtime("ExecuTorch", "pte", "executorch", "executorch.version"),
    "ncnn": Runtime("ncnn", "ncnn", "ncnn"),
    "coreml": Runtime("Core ML", "coreml", "coremltools"),
}
_LAYERS = "a model of Keras layers cannot be run; export it as a SavedModel or a graph model"


def runtime_for(model: Model) -> Runtime:
    """Raises InputError if there is none, or if it is not installed."""
    runtime = _BY_FORMAT.get(model.format)
    if runtime is None or any(node.dialect == "keras" for node in model.graph.nodes):
        raise InputError(_LAYERS)
    if model.format == "coreml" and sys.platform != "darwin":
        raise InputError("Core ML runs only on macOS")
    require(runtime.module, f"running {model.name}")
    return runtime
