"""ONNX and .ort files in onnxruntime."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tracer.frameworks.guards.onnx_model import check_model, check_nodes
from tracer.frameworks.originals import folder_of
from tracer.frameworks.runtimes.protocol import (
    Array,
    LoadedModel,
    Run,
    RuntimeTensor,
    WorkerModel,
    has_no_state,
    runtime_tensor,
)
from tracer.frameworks.runtimes.refusals import runtime_call
from tracer.wire.protobuf_skim import varint_bytes

_GRAPH, _OUTPUT, _NAME = 7, 12, 1
_BFLOAT16 = 16
_NOT_IN_NUMPY = ("seq(", "map(", "optional(", "bfloat", "float8", "float4", "int4", "int2")


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    import onnxruntime as ort

    ort.disable_telemetry_events()
    options = ort.SessionOptions()
    # A file can be valid in both formats, and hold another graph in each.
    options.add_session_config_entry("session.load_model_format", subject.model.format.upper())
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", folder_of(subject.source)
    )
    # Idle threads would spin, and take the cores from the other model's process.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if not run.outputs_only:
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_cpu_mem_arena = False  # it would keep the memory of all tensors for good
    data = _checked(subject, run)
    with runtime_call():
        session = ort.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    names = [
        one.name for one in session.get_outputs() if not any(k in one.type for k in _NOT_IN_NUMPY)
    ]
    narrow = [one.name for one in session.get_inputs() if one.type == "tensor(bfloat16)"]

    def observe(arrays: Mapping[str, Array]) -> dict[str, RuntimeTensor]:
        feeds: dict[str, Any] = dict(arrays)
        for name in narrow:
            halves = np.array(feeds[name].view(np.uint32) >> 16, np.uint16)
            feeds[name] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(halves, _BFLOAT16)
        with runtime_call():
            results = session.run(names, feeds)
        return dict(zip(names, map(runtime_tensor, results)))

    return LoadedModel(observe, has_no_state)


def _checked(subject: WorkerModel, run: Run) -> bytes:
    """The file, with the wanted tensors as outputs where its format lets them be added."""
    if subject.model.format == "ort":
        check_nodes(subject.model)
        return bytes(subject.source.data)
    outputs = {value.id for value in subject.model.graph.outputs}
    added = [
        _field(_OUTPUT, _field(_NAME, key.encode())) for key in run.wanted if key not in outputs
    ]
    # Protobuf merges a message that occurs twice, so a second graph adds outputs to the first.
    data = b"".join([subject.source.data, _field(_GRAPH, b"".join(added))])
    check_model(data, subject.source)
    return data


def _field(number: int, content: bytes) -> bytes:
    return varint_bytes(number << 3 | 2) + varint_bytes(len(content)) + content
