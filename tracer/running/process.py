"""Runs a model in a process of its own, so that a crash or a hang is a result like any other."""

from __future__ import annotations

import atexit
import json
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from tempfile import TemporaryDirectory, TemporaryFile

import tracer
from tracer.engine.naming import all_values, title
from tracer.engine.record import Trace
from tracer.frameworks.originals import original
from tracer.frameworks.runtimes import Runtime, runtime_for
from tracer.frameworks.runtimes.job import Failure, Outcome, Run, read_outcome, write_run
from tracer.frameworks.runtimes.worker import ENVIRONMENT
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.graph import Model

# Ctrl-C reaches the worker too, and must not break into its imports.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "sys.path.append(sys.argv[1]); "
    "from tracer.running.stopping import follow_pipe; follow_pipe(sys.argv[2]); "
    "from tracer.frameworks.runtimes.worker import work; work(sys.argv[2])"
)
_LAST_WORDS = 2000  # bytes of a crashed runtime's output


@dataclass(frozen=True, slots=True)
class Settings:
    timeout: float = 300  # seconds, for all the runs of one model
    is_verbose: bool = False
    seed: int = 0
    signature: str | None = None
    module: int | None = None


def check_constants_untouched(trace: Trace) -> None:
    inputs = {ref.value for ref in trace.main.inputs if ref.constant}
    if len(trace.options.constants) > len(inputs):
        raise InputError("here --const can set only inputs: the file keeps its own constants")


def runtime_of(trace: Trace) -> Runtime:
    """The runtime for a traced model. Raises InputError if the model cannot be handed to it."""
    model = trace.model
    runtime = runtime_for(model)
    original(model.name)
    check_constants_untouched(trace)
    if model.missing_files:
        raise InputError(f"{model.name} cannot run without {model.missing_files[0]}")
    for value in all_values(model):
        if value.constant and isinstance(absent := value.constant.payload, Absent):
            raise InputError(f"{model.name} cannot run: {title(value)} is in {absent.where}")
    return runtime


def observe(model: Model, runs: Sequence[Run], settings: Settings) -> list[Outcome]:
    """An outcome for each run."""
    # On Windows, a process that the runtime started can still hold the folder.
    with TemporaryDirectory(prefix="trace-", ignore_cleanup_errors=True) as folder:
        job = [os.path.abspath(model.name), settings.signature, settings.module, len(runs)]
        with open(os.path.join(folder, "job.json"), "w", encoding="ascii") as file:
            json.dump(job, file)
        for index, run in enumerate(runs):
            write_run(os.path.join(folder, f"run-{index}"), run)
        lost = Outcome(failure=launch(folder, settings))
        stems = [os.path.join(folder, f"outcome-{index}") for index in range(len(runs))]
        return [read_outcome(stem) or lost for stem in stems]


def launch(folder: str, settings: Settings) -> Failure:
    """Waits for the worker, and says what became of any run that it did not answer."""
    root = os.path.dirname(os.path.dirname(tracer.__file__))
    # -P and the empty folder keep a stray module beside the model from being imported.
    command = [sys.executable, "-P", "-c", _START, root, folder]
    with TemporaryFile() as noise:
        worker = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=2 if settings.is_verbose else noise,
            stderr=subprocess.STDOUT,
            cwd=folder,
            env=os.environ | ENVIRONMENT | {"TMPDIR": folder},  # what a runtime leaves goes too
        )
        atexit.register(worker.kill)  # the browser waits in a thread, which quitting abandons
        try:
            status = worker.wait(settings.timeout)
        except subprocess.TimeoutExpired:
            return Failure("timeout", f"{settings.timeout:g} s")
        finally:
            worker.kill()
            worker.communicate()
            atexit.unregister(worker.kill)
        noise.seek(max(noise.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
        last = noise.read().decode(errors="replace").strip().splitlines()[-1:]
    return Failure("crashed", ": ".join([_ending(status), *last]))


def _ending(status: int) -> str:
    if status < 0:
        return str(signal.strsignal(-status))
    # Windows gives the code of the fault, which is known in hexadecimal: 0xc0000005.
    return f"exit status {status:#x}" if status > 255 else f"exit status {status}"
