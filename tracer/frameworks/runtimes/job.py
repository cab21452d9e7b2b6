"""What the command and the worker process tell each other: JSON and plain arrays, no pickle."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tracer.formats.source import Source
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, slots=True)
class Subject:
    source: Source
    model: Model
    signature: str | None = None
    module: int | None = None


@dataclass(frozen=True, slots=True)
class Run:
    feeds: Mapping[str, Array]  # by the inputs' ids
    wanted: Sequence[str]  # addresses; a runtime leaves out those that it cannot show
    keeps_values: bool = False
    is_untouched: bool = False  # only outputs are wanted, and the runtime optimises as usual


@dataclass(frozen=True, slots=True)
class Seen:
    dtype: str | None  # None where the runtime has no types
    shape: tuple[int, ...]
    array: Array | None = None


@dataclass(frozen=True, slots=True)
class Failure:
    kind: str  # "refused", "crashed" or "timeout"
    message: str


@dataclass(frozen=True, slots=True)
class Outcome:
    tensors: Mapping[str, Seen] = field(default_factory=dict)
    failure: Failure | None = None
    version: str = ""


def seen(tensor: Any) -> Seen:
    array = np.asarray(tensor)
    if array.dtype.kind in "OSU":
        return Seen("string", array.shape)
    is_native = array.dtype.kind in "biufc" and array.dtype.isbuiltin == 1
    return Seen(array.dtype.name, array.shape, array if is_native else array.astype(np.float32))


def write_run(stem: str, run: Run) -> None:
    flags = {"keeps_values": run.keeps_values, "is_untouched": run.is_untouched}
    _write(stem, {"wanted": list(run.wanted), **flags}, run.feeds)


def read_run(stem: str) -> Run:
    fields, feeds = _read(stem)
    return Run(feeds, **fields)


def write_outcome(stem: str, outcome: Outcome, keeps_values: bool) -> None:
    tensors, failure = outcome.tensors, outcome.failure
    fields = {
        "types": {key: [one.dtype, list(map(int, one.shape))] for key, one in tensors.items()},
        "failure": failure and [failure.kind, failure.message],
        "version": outcome.version,
    }
    arrays = {key: one.array for key, one in tensors.items() if one.array is not None}
    _write(stem, fields, arrays if keeps_values else {})


def write_error(folder: str, message: str) -> None:
    """Ends the command: the model must not run, or the fault is not the runtime's."""
    _write(os.path.join(folder, "error"), {"message": message}, {})


def read_outcome(stem: str) -> Outcome | None:
    """None if the worker did not get that far. Raises InputError if it wrote an error."""
    error = os.path.join(os.path.dirname(stem), "error")
    if os.path.exists(f"{error}.json"):
        raise InputError(_read(error)[0]["message"])
    if not os.path.exists(f"{stem}.json"):
        return None
    fields, arrays = _read(stem)
    types, failure = fields["types"], fields["failure"]
    tensors = {
        key: Seen(kind, tuple(shape), arrays.get(key)) for key, (kind, shape) in types.items()
    }
    return Outcome(tensors, failure and Failure(*failure), fields["version"])


def _write(stem: str, fields: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    with open(f"{stem}.arrays", "wb") as file:
        for array in arrays.values():
            np.save(file, array, allow_pickle=False)
    with open(f"{stem}.draft", "w", encoding="ascii") as draft:
        json.dump([fields, list(arrays)], draft)
    os.replace(f"{stem}.draft", f"{stem}.json")


def _read(stem: str) -> tuple[dict[str, Any], dict[str, Array]]:
    with open(f"{stem}.json", encoding="ascii") as text, open(f"{stem}.arrays", "rb") as file:
        fields, keys = json.load(text)
        return fields, {key: np.load(file, allow_pickle=False) for key in keys}
