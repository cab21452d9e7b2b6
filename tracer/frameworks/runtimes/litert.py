"""TFLite in the LiteRT interpreter."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from tracer.formats.source import Source
from tracer.formats.tflite.schema import SLOT
from tracer.frameworks.originals import check_beside
from tracer.frameworks.runtimes.protocol import (
    Array,
    LoadedModel,
    Run,
    RuntimeTensor,
    WorkerModel,
    runtime_tensor,
)
from tracer.frameworks.runtimes.refusals import runtime_call
from tracer.wire.flatbuffer import FlatBuffer


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    # A delegate keeps the tensors between its ops to itself.
    resolver = "AUTO" if run.outputs_only else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    _check_weight_files(subject.source)
    with runtime_call():
        interpreter = Interpreter(
            model_content=bytes(subject.source.data),
            experimental_op_resolver_type=OpResolverType[resolver],
            experimental_preserve_all_tensors=not run.outputs_only,
        )

    @cache
    def indices(subgraph: int) -> dict[str, int]:
        known = {str(one["index"]) for one in interpreter.get_tensor_details(subgraph)}
        return {key: int(key) for key in run.wanted if key in known}

    def observe(feeds: Mapping[str, Array]) -> dict[str, RuntimeTensor]:
        with runtime_call():
            subgraph = _invoked(interpreter, subject.signature, feeds)
        found = {}
        for key, index in indices(subgraph).items():
            with suppress(ValueError):  # the result of a loop that nothing reads has no memory
                found[key] = runtime_tensor(interpreter.get_tensor(index, subgraph))
        if len(found) < len(indices(subgraph)):  # nor has an empty tensor
            for one in interpreter.get_tensor_details(subgraph):
                if (key := str(one["index"])) in indices(subgraph) and 0 in one["shape"]:
                    found[key] = runtime_tensor(np.empty(one["shape"], one["dtype"]))
        return found

    return LoadedModel(observe)


def _check_weight_files(source: Source) -> None:
    """Checks the paths of all weight files. The reader has checked only those that it needed."""
    for group in FlatBuffer(source.data).root().tables(SLOT["Model.external_buffer_groups"]):
        check_beside(source, group.text(SLOT["ExternalBufferGroup.name"]))


def _invoked(interpreter: Any, signature: str | None, feeds: Mapping[str, Array]) -> int:
    """Runs the model, and says in which subgraph."""
    if signature is not None:
        runner = interpreter.get_signature_runner(signature)
        inputs = runner.get_input_details()
        runner(**{key: feeds[str(one["index"])] for key, one in inputs.items()})
        return int(runner._subgraph_index)
    for one in interpreter.get_input_details():
        if (shape := feeds[str(one["index"])].shape) != tuple(one["shape"]):
            interpreter.resize_tensor_input(one["index"], shape)
    interpreter.allocate_tensors()
    for key, array in feeds.items():
        interpreter.set_tensor(int(key), array)
    interpreter.invoke()
    return 0
