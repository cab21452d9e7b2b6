"""The process in which a runtime runs. It loads the model once, and answers run after run."""

from __future__ import annotations

import json
import os
import sys
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module

from msgspec.structs import replace

from tracer.formats import detect
from tracer.formats.source import Choices
from tracer.frameworks.originals import reopen
from tracer.frameworks.requirements import require_version
from tracer.frameworks.runtimes import runtime_for
from tracer.frameworks.runtimes.protocol import (
    Frames,
    LoadedModel,
    Run,
    RunResult,
    WorkerFailure,
    WorkerModel,
    error_frames,
    outcome_frames,
    read_run,
)
from tracer.frameworks.runtimes.refusals import RuntimeRefusal
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "ORT_LOAD_CONFIG_FROM_MODEL": "0",  # such settings can name files to write
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "-1",
}


def answers(requests: Frames) -> Iterator[Frames]:
    """Yields an answer for each run. The first request names the model, and the rest are runs."""
    try:
        yield from _answers(requests)
    except (InputError, OSError) as error:
        yield error_frames(str(error))
    except ImportError as error:
        traceback.print_exc()
        yield error_frames(f"a part of the runtime cannot be imported: {error}")
    except MemoryError:
        yield error_frames("the model is too large for this machine")
    except Exception as error:
        traceback.print_exc()
        yield error_frames(f"this is a bug in trace ({error!r}); --verbose shows where")


def _subject(requests: Frames) -> WorkerModel:
    path, signature, module = json.loads(bytes(next(requests)))
    source = reopen(path)
    if content := bytes(next(requests)):
        source = replace(source, data=content)
    read = partial(detect.read, source) if content else partial(detect.load, path)
    try:
        model = read(Choices(signature, module))
    except InputError:  # in a diff, the choices may be for the other model
        model, signature, module = read(Choices()), None, None
    model.name = path
    return WorkerModel(source, model, signature, module)


def _answers(requests: Frames) -> Iterator[Frames]:
    subject = _subject(requests)
    model, runtime = subject.model, runtime_for(subject.model)
    # Importing openvino sends a usage event. Without this module it falls back to a stub.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    # Only oneDNN has channels-first kernels for the CPU, but it also fuses ops.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(_has_channels_first(model)))
    adapter = import_module(f"tracer.frameworks.runtimes.{runtime.adapter}")
    framework = import_module(runtime.versioned or runtime.module)
    version = str(getattr(framework, "__version__", "")).partition("-")[0]
    require_version(runtime.module, version, f"running {model.name}")
    programs = _Programs(partial(adapter.prepare, subject))
    while True:
        run = read_run(requests)
        try:
            outcome = RunResult(programs.ready_for(run).run(run.feeds), None, version)
        except RuntimeRefusal as error:
            traceback.print_exc()
            outcome = RunResult({}, WorkerFailure("refused", str(error)), version)
        frames = outcome_frames(outcome, run.keeps_values)
        del outcome  # so that each array is freed once it is sent
        yield frames


class _Programs:
    """Keeps up to two loaded copies of the model: a plain one, and one with inner tensors."""

    def __init__(self, prepare: Callable[[Run], LoadedModel]) -> None:
        self._prepare = prepare
        self._kept: dict[bool, tuple[object, LoadedModel]] = {}

    def ready_for(self, run: Run) -> LoadedModel:
        purpose = run.wanted, run.keeps_values
        kept, program = self._kept.pop(run.outputs_only, (None, None))
        if program is None or kept != purpose or (run.resets and not program.reset):
            del program  # before the next one takes its own memory
            program = self._prepare(replace(run, feeds={}))
        elif run.resets and program.reset:
            program.reset()
        self._kept[run.outputs_only] = purpose, program
        return program


def _has_channels_first(model: Model) -> bool:
    nodes = (node for graph in (model.graph, *model.functions.values()) for node in graph.nodes)
    return any(str(node.attributes.get("data_format")).startswith("NC") for node in nodes)
