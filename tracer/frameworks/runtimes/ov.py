"""Runs OpenVINO IR on the CPU plugin."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from xml.etree import ElementTree

from tracer.frameworks.runtimes.protocol import (
    Array,
    LoadedModel,
    Run,
    RuntimeTensor,
    WorkerModel,
    runtime_tensor,
)
from tracer.frameworks.runtimes.refusals import runtime_call

# Whatever the model says, some processors would compute in bfloat16, and all keep a cache in uint8.
_IN_FLOAT32 = {"INFERENCE_PRECISION_HINT": "f32", "KV_CACHE_PRECISION": "f32"}
_RENAMED = {"bf16": "bfloat16", "i4": "int4", "u4": "uint4", "u1": None, "nf4": None}


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    import openvino as ov

    core = ov.Core()
    model = _read(core, subject)
    layers = {op.get_friendly_name(): op for op in model.get_ops()}
    ports = {
        value.id: layers[name].output(index)
        for node in subject.model.graph.nodes
        for index, value in enumerate(node.outputs)
        if value and (name := f"layer {value.id.partition(':')[0]}") in layers
    }
    keys = [key for key in run.wanted if key in ports]
    first = len(model.get_results())
    model.add_results([ov.op.Result(ports[key]) for key in keys])
    with runtime_call():
        request = core.compile_model(model, "CPU", _IN_FLOAT32).create_infer_request()

    def observe(arrays: Mapping[str, Array]) -> dict[str, RuntimeTensor]:
        feeds = {
            model.get_parameter_index(ports[key].get_node()): array
            for key, array in arrays.items()
            if key in ports
        }
        with runtime_call():
            results = request.infer(feeds)
        found = {}
        for index, key in enumerate(keys, first):
            one, kind = (
                runtime_tensor(results[index]),
                ports[key].get_element_type().get_type_name(),
            )
            # The plugin can hand a fused op's result to a tensor inside it, as in a partial RoPE.
            if ports[key].get_partial_shape().compatible(ov.PartialShape(list(one.shape))):
                found[key] = RuntimeTensor(_RENAMED[kind], one.shape) if kind in _RENAMED else one
        return found

    return LoadedModel(observe, request.reset_state)


def _read(core: Any, subject: WorkerModel) -> Any:
    """The model with each layer named after its id, since the file's names may repeat."""
    source, files = subject.source, subject.model.weight_files
    net = ElementTree.fromstring(bytes(source.data))
    for layer in net.iterfind("layers/layer"):
        layer.set("name", f"layer {int(layer.get('id', ''))}")
    weights = source.beside(files[0]) if files else b""
    text, data = ElementTree.tostring(net), b"" if isinstance(weights, str) else bytes(weights)
    with runtime_call():
        return core.read_model(text, data)
