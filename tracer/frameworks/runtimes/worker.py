"""The process in which a runtime runs. It answers each run as soon as that is done."""

from __future__ import annotations

import json
import os
import sys
import traceback
from importlib import import_module

from tracer.formats import detect
from tracer.formats.source import Choices
from tracer.frameworks.needs import require_version
from tracer.frameworks.originals import original
from tracer.frameworks.runtimes import runtime_for
from tracer.frameworks.runtimes.blame import RuntimeRefusal
from tracer.frameworks.runtimes.job import (
    Failure,
    Outcome,
    Subject,
    read_run,
    write_error,
    write_outcome,
)
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

ENVIRONMENT = {
    "ORT_DISABLE_TELEMETRY": "1",
    "ORT_LOAD_CONFIG_FROM_MODEL": "0",  # such settings can name files to write
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "-1",
}


def work(folder: str) -> None:
    try:
        _answer(folder)
    except (InputError, OSError) as error:
        write_error(folder, str(error))
    except ImportError as error:
        traceback.print_exc()
        write_error(folder, f"a part of the runtime cannot be imported: {error}")
    except MemoryError:
        write_error(folder, "the model is too large for this machine")
    except Exception as error:
        traceback.print_exc()
        write_error(folder, f"this is a bug in trace ({error!r}); --verbose shows where")


def _answer(folder: str) -> None:
    with open(os.path.join(folder, "job.json"), encoding="ascii") as file:
        path, signature, module, count = json.load(file)
    try:
        model = detect.load(path, Choices(signature, module))
    except InputError:  # in a diff, the choices may be for the other model
        model, signature, module = detect.load(path, Choices()), None, None
    subject, runtime = Subject(original(path), model, signature, module), runtime_for(model)
    # Importing openvino sends a usage event. Without this module it falls back to a stub.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    # Only oneDNN has channels-first kernels for the CPU, but it also fuses ops.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(_has_channels_first(model)))
    adapter = import_module(f"tracer.frameworks.runtimes.{runtime.adapter}")
    version = str(getattr(import_module(runtime.module), "__version__", "")).partition("-")[0]
    require_version(runtime.module, version, f"running {path}")
    for index in range(count):
        run = read_run(os.path.join(folder, f"run-{index}"))
        try:
            outcome = Outcome(adapter.observe(subject, run), None, version)
        except RuntimeRefusal as error:
            traceback.print_exc()
            outcome = Outcome({}, Failure("refused", str(error)), version)
        write_outcome(os.path.join(folder, f"outcome-{index}"), outcome, run.keeps_values)


def _has_channels_first(model: Model) -> bool:
    nodes = (node for graph in (model.graph, *model.functions.values()) for node in graph.nodes)
    return any(str(node.attributes.get("data_format")).startswith("NC") for node in nodes)
