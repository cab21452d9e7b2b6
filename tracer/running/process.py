"""Runs a model in a process of its own, so that a crash or a hang is a result like any other."""

from __future__ import annotations

import atexit
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from tracer.engine.naming import all_values, value_name
from tracer.engine.record import Trace
from tracer.formats.reloadable import ReloadableModel
from tracer.frameworks.originals import reopen
from tracer.frameworks.runtimes import Runtime, runtime_for
from tracer.frameworks.runtimes.protocol import (
    Frames,
    Run,
    RunResult,
    WorkerFailure,
    read_outcome,
    run_frames,
)
from tracer.frameworks.runtimes.worker import ENVIRONMENT
from tracer.ir.constant import Absent
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.running.pipes import READY, read_frames, write_frames

# Ctrl-C reaches the worker too, and must not break into its imports.
_START = (
    "import signal, sys; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "sys.path.append(sys.argv[1]); "
    "from tracer.running.pipes import serve; serve(sys.argv[2])"
)
_LONGEST_WAIT = 1e6  # seconds; the system's timers overflow not far above
_OUTPUT_TAIL = 2000  # bytes of a crashed runtime's output


class RunSettings(Struct, frozen=True):
    """The user's settings for running a model."""

    timeout: float = 300  # seconds, for one run, with the loading that it needs
    is_verbose: bool = False
    seed: int = 0
    signature: str | None = None
    module: int | None = None

    def __post_init__(self) -> None:
        if not self.timeout > 0:
            raise InputError("--timeout must be above 0")
        if self.seed < 0:
            raise InputError("--seed cannot be negative")


def check_constants_untouched(trace: Trace) -> None:
    """Refuses --const for a stored constant, since the framework gets the file as it is."""
    inputs = {ref.value for ref in trace.main.inputs if ref.constant}
    if len(trace.options.constants) > len(inputs):
        raise InputError("here --const can set only inputs: the file keeps its own constants")


def runtime_of(trace: Trace) -> Runtime:
    """The runtime for a traced model. Raises InputError if the model cannot be handed to it."""
    model = trace.model
    runtime = runtime_for(model)
    reopen(model.name)
    check_constants_untouched(trace)
    if model.missing_files:
        raise InputError(f"{model.name} cannot run without {model.missing_files[0]}")
    for value in all_values(model):
        if value.constant and isinstance(absent := value.constant.payload, Absent):
            raise InputError(f"{model.name} cannot run: {value_name(value)} is in {absent.where}")
    return runtime


def run_each(model: Model, runs: Sequence[Run], settings: RunSettings) -> list[RunResult]:
    """Does each run in one worker, with the model's variables reset before each."""
    with Worker(model, settings) as worker:
        return [worker.run(replace(run, resets=True)) for run in runs]


class Worker:
    """One model in its runtime, loaded once for any number of runs.

    `content` replaces the bytes of the model's file. Only the guards in the worker check it, so it
    must add nothing to the admitted model but the format's standard ops.
    """

    def __init__(self, model: Model, settings: RunSettings, content: bytes = b"") -> None:
        chosen = model.choices if isinstance(model, ReloadableModel) else settings
        job = json.dumps([os.path.abspath(model.name), chosen.signature, chosen.module])
        self._introduction = [job.encode(), content]
        self._process = WorkerProcess(settings)
        self._failure: WorkerFailure | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.close()

    def run(self, run: Run) -> RunResult:
        self.start(run)
        return self.finish()

    def start(self, run: Run) -> None:
        """Returns while the model runs, so that another can run beside it."""
        if not self._failure:
            self._process.send(chain(self._introduction, run_frames(run)))
            self._introduction = []

    def finish(self) -> RunResult:
        """Waits for the run that was started. After a crash or a hang, it always reports that."""
        if not self._failure:
            with suppress(EOFError), self._process.reply() as frames:
                return read_outcome(frames)
            self._failure = self._process.ending()
        return RunResult(failure=self._failure)


class WorkerProcess:
    """A worker's process, which is killed if it takes too long over a message."""

    def __init__(self, settings: RunSettings) -> None:
        self._timeout, self._is_late, self._is_ready = settings.timeout, False, False
        root = Path(__file__).parents[2]
        with ExitStack() as stack:
            # On Windows, a process that the runtime started can still hold the folder.
            temporary = TemporaryDirectory(prefix="trace-", ignore_cleanup_errors=True)
            folder = stack.enter_context(temporary)
            self._stderr = stack.enter_context(TemporaryFile())
            # -P and the empty folder keep a stray module beside the model from being imported.
            self._child = child = subprocess.Popen(
                [sys.executable, "-P", "-c", _START, root, folder],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=2 if settings.is_verbose else self._stderr,
                cwd=folder,
                env=os.environ | ENVIRONMENT | {"TMPDIR": folder},  # what a runtime leaves goes too
            )
            atexit.register(child.kill)  # the browser waits in a thread, which quitting abandons
            stack.callback(self._stop)
            self.close = stack.pop_all().close

    def send(self, frames: Frames) -> None:
        assert self._child.stdin
        with self._in_time(), suppress(OSError):  # then the reply ends short
            write_frames(self._child.stdin, frames)

    @contextmanager
    def reply(self) -> Iterator[Frames]:
        """The frames of the worker's answer.

        Reading them raises EOFError if the worker has ended.
        """
        with self._in_time():
            yield self._frames()

    def ending(self) -> WorkerFailure:
        """Waits for a worker that stopped answering, and says why it ended."""
        with self._in_time():
            status = self._child.wait()
        if self._is_late:
            return WorkerFailure("timeout", f"{self._timeout:g} s")
        self._stderr.seek(max(self._stderr.seek(0, os.SEEK_END) - _OUTPUT_TAIL, 0))
        last = self._stderr.read().decode(errors="replace").strip().splitlines()[-1:]
        return WorkerFailure("crashed", ": ".join([_status_text(status), *last]))

    def _frames(self) -> Frames:
        pipe = self._child.stdout
        assert pipe
        self._is_ready = self._is_ready or any(line.endswith(READY) for line in pipe)
        yield from read_frames(pipe)
        raise EOFError

    @contextmanager
    def _in_time(self) -> Iterator[None]:
        def give_up() -> None:
            self._is_late = True
            self._child.kill()

        timer = threading.Timer(min(self._timeout, _LONGEST_WAIT), give_up)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _stop(self) -> None:
        with suppress(OSError), self._child:  # what is left unsent cannot be flushed
            self._child.kill()
        atexit.unregister(self._child.kill)


def _status_text(status: int) -> str:
    if status < 0:
        return str(signal.strsignal(-status))
    # Windows gives the code of the fault, which is known in hexadecimal: 0xc0000005.
    return f"exit status {status:#x}" if status > 255 else f"exit status {status}"
