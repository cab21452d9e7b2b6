"""TFLite in the LiteRT interpreter."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from tracer.formats.source import Source
from tracer.formats.tflite.schema import SLOT
from tracer.frameworks.originals import check_beside
from tracer.frameworks.runtimes.blame import runtime_call
from tracer.frameworks.runtimes.job import Run, Seen, Subject, seen
from tracer.wire.flatbuffer import FlatBuffer


def observe(subject: Subject, run: Run) -> dict[str, Seen]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    # A delegate keeps the tensors between its ops to itself.
    resolver = "AUTO" if run.is_untouched else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
    _check_weight_files(subject.source)
    with runtime_call():
        interpreter = Interpreter(
            model_content=bytes(subject.source.data),
            experimental_op_resolver_type=OpResolverType[resolver],
            experimental_preserve_all_tensors=not run.is_untouched,
        )
        subgraph = _invoked(interpreter, subject.signature, run)
    details = {str(one["index"]): one for one in interpreter.get_tensor_details(subgraph)}
    found = {}
    for key in filter(details.__contains__, run.wanted):
        shape, dtype = tuple(details[key]["shape"]), details[key]["dtype"]
        # An empty tensor has no memory to read.
        with suppress(ValueError):  # nor has the result of a loop that nothing reads
            is_empty = 0 in shape
            held = (
                np.empty(shape, dtype) if is_empty else interpreter.get_tensor(int(key), subgraph)
            )
            found[key] = seen(held)
    return found


def _check_weight_files(source: Source) -> None:
    """The reader has opened only those that the traced subgraphs use."""
    for group in FlatBuffer(source.data).root().tables(SLOT["Model.external_buffer_groups"]):
        check_beside(source, group.text(SLOT["ExternalBufferGroup.name"]))


def _invoked(interpreter: Any, signature: str | None, run: Run) -> int:
    """Runs the model, and says in which subgraph."""
    if signature is not None:
        runner = interpreter.get_signature_runner(signature)
        inputs = runner.get_input_details()
        runner(**{key: run.feeds[str(one["index"])] for key, one in inputs.items()})
        return int(runner._subgraph_index)
    for one in interpreter.get_input_details():
        if (shape := run.feeds[str(one["index"])].shape) != tuple(one["shape"]):
            interpreter.resize_tensor_input(one["index"], shape)
    interpreter.allocate_tensors()
    for key, array in run.feeds.items():
        interpreter.set_tensor(int(key), array)
    interpreter.invoke()
    return 0
