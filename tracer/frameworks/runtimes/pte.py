"""An ExecuTorch program in ExecuTorch's own runtime, which shows only a method's outputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from tracer.formats.executorch.schema import SLOT
from tracer.formats.executorch.storage import SegmentStorage
from tracer.formats.executorch.values import ValueEntry, entry_of
from tracer.frameworks.guards.pte import check_plan
from tracer.frameworks.runtimes.aten import shown_result, tensor_of
from tracer.frameworks.runtimes.protocol import Array, LoadedModel, Run, RuntimeTensor, WorkerModel
from tracer.frameworks.runtimes.refusals import runtime_call
from tracer.wire.flatbuffer import FlatBuffer

# The package's own kernels that an import registers.
_KERNELS = {
    "quantized_decomposed": "executorch.kernels.quantized",
    "llama": "executorch.extension.llm.custom_ops.custom_ops",
}


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    source, graph = subject.source, subject.model.graph
    data = bytes(source.data)
    program = (buffer := FlatBuffer(data)).root()
    plans = program.tables(SLOT["Program.execution_plan"])
    for plan in plans:
        check_plan(plan)
    plan = next(one for one in plans if one.text(SLOT["ExecutionPlan.name"]) == graph.name)
    runtime = import_module("executorch.extension.pybindings.portable_lib")
    for operator in plan.tables(SLOT["ExecutionPlan.operators"]):
        if kernels := _KERNELS.get(operator.text(SLOT["Operator.name"]).partition("::")[0]):
            with suppress(ImportError):  # the runtime then says which kernel it lacks
                import_module(kernels)
    storage, values = (
        SegmentStorage(source, buffer, program),
        plan.tables(SLOT["ExecutionPlan.values"]),
    )
    inputs, outputs = (plan.numbers(SLOT[f"ExecutionPlan.{n}"], "i") for n in ("inputs", "outputs"))
    entries = [(str(index), entry_of(values[index], storage)) for index in inputs]
    files = [source.beside(name) for name in subject.model.weight_files]
    weights = next((bytes(one) for one in files if not isinstance(one, str)), None)
    checks = runtime.Verification.InternalConsistency
    with runtime_call():
        module = runtime._load_for_executorch_from_buffer(data, weights, False, 0, checks)
    method = _Method(module, graph.name, entries, outputs, (data, weights))
    return LoadedModel(method.run)


class _Method(NamedTuple):
    module: Any
    name: str
    inputs: Sequence[tuple[str, ValueEntry]]
    outputs: Sequence[int]
    borrowed: object  # the module reads these bytes, and does not keep them alive itself

    def run(self, feeds: Mapping[str, Array]) -> dict[str, RuntimeTensor]:
        arguments = [_argument(entry, feeds.get(key)) for key, entry in self.inputs]
        with runtime_call():
            results = self.module.run_method(self.name, arguments)
        shown = {str(index): shown_result(one, True) for index, one in zip(self.outputs, results)}
        return {key: one for key, one in shown.items() if one}


def _argument(entry: ValueEntry, array: Array | None) -> Any:
    if entry.kind != "Tensor" or not entry.declared:
        return entry.content if array is None else array.item()
    tensor = tensor_of(array, entry.declared.dtype)
    if order := entry.order:
        return tensor.permute(order).contiguous().permute(np.argsort(order).tolist())
    return tensor.contiguous()
