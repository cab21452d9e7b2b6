"""The messages between the command and its worker: JSON and plain arrays, and no pickle."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from tracer.formats.source import Source
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

Array: TypeAlias = NDArray[Any]
Frames: TypeAlias = Iterator[bytes | bytearray | memoryview]  # a message is several in a row


class WorkerModel(Struct, frozen=True):
    """The model that a worker runs: its file, its graph, and the user's choices."""

    source: Source
    model: Model
    signature: str | None = None
    module: int | None = None


class Run(Struct, frozen=True):
    """A request to run the model once."""

    feeds: Mapping[str, Array]  # by the inputs' ids
    wanted: Sequence[str]  # addresses; a runtime leaves out those that it cannot show
    keeps_values: bool = False
    outputs_only: bool = False  # only outputs are wanted, and the runtime optimises as usual
    resets: bool = False  # the model's variables start anew, and not as the last run left them


class RuntimeTensor(Struct, frozen=True):
    """A tensor as the runtime gave it. It has an array only if values were asked for."""

    dtype: str | None  # None where the runtime has no types
    shape: tuple[int, ...]
    array: Array | None = None


class WorkerFailure(Struct, frozen=True):
    kind: str  # "refused", "crashed" or "timeout"
    message: str


class RunResult(Struct, frozen=True):
    """The answer to a Run: the tensors by address, or a failure. `version` is the runtime's."""

    tensors: Mapping[str, RuntimeTensor] = field(default_factory=dict)
    failure: WorkerFailure | None = None
    version: str = ""


class LoadedModel(NamedTuple):
    """A model that a runtime has loaded. `run` takes feeds, and gives a fixed list of tensors."""

    run: Callable[[Mapping[str, Array]], dict[str, RuntimeTensor]]
    reset: Callable[[], object] | None = None  # if None, the model is loaded again for that


def has_no_state() -> None:
    """The `reset` of a model whose format has no variables."""


def runtime_tensor(tensor: Any) -> RuntimeTensor:
    array = np.asarray(tensor)
    if array.dtype.kind in "OSU":
        return RuntimeTensor("string", array.shape)
    is_native = array.dtype.kind in "biufc" and array.dtype.isbuiltin == 1
    return RuntimeTensor(
        array.dtype.name, array.shape, array if is_native else array.astype(np.float32)
    )


def run_frames(run: Run) -> Frames:
    flags = [run.keeps_values, run.outputs_only, run.resets]
    return _frames([list(run.wanted), *flags], dict(run.feeds))


def read_run(frames: Frames) -> Run:
    fields, feeds = _read(frames)
    return Run(feeds, *fields)


def outcome_frames(outcome: RunResult, keeps_values: bool) -> Frames:
    tensors, failure = outcome.tensors, outcome.failure
    fields = {
        "types": {key: [one.dtype, list(map(int, one.shape))] for key, one in tensors.items()},
        "failure": failure and [failure.kind, failure.message],
        "version": outcome.version,
    }
    arrays = {key: one.array for key, one in tensors.items() if one.array is not None}
    return _frames(fields, arrays if keeps_values else {})


def error_frames(message: str) -> Frames:
    """A message that ends the command: the model must not run, or the runtime is not at fault."""
    return _frames({"error": message}, {})


def read_outcome(frames: Frames) -> RunResult:
    """Raises InputError if the worker sent an error."""
    fields, arrays = _read(frames)
    if "error" in fields:
        raise InputError(fields["error"])
    types, failure = fields["types"], fields["failure"]
    tensors = {
        key: RuntimeTensor(kind, tuple(shape), arrays.get(key))
        for key, (kind, shape) in types.items()
    }
    return RunResult(tensors, failure and WorkerFailure(*failure), fields["version"])


def _frames(fields: Any, arrays: dict[str, Array]) -> Frames:
    """Empties `arrays` as it goes, so that the sender frees memory as the receiver takes it."""
    forms = {key: [array.dtype.str, array.shape] for key, array in arrays.items()}
    yield json.dumps([fields, forms]).encode()
    for key in forms:
        yield arrays.pop(key).ravel().view(np.uint8).data


def _read(frames: Frames) -> tuple[Any, dict[str, Array]]:
    fields, forms = json.loads(bytes(next(frames)))
    # `frombuffer` refuses a type that holds objects.
    return fields, {
        key: np.frombuffer(next(frames), dtype).reshape(shape)
        for key, (dtype, shape) in forms.items()
    }
