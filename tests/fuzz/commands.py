"""Runs every command on a damaged model, in this process, within limits of time and memory."""

import io
import os
import resource
import signal
import traceback
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

from tracer.cli.main import main
from tracer.formats.detect import load
from tracer.formats.source import Choices
from tracer.ir.errors import InputError
from tracer.render import error_messages

MOST_SECONDS = 10  # of CPU, for one command
MOST_BYTES = 1 << 30  # more than the process had before the command
TARGETS = "coreml,litert,litert-gpu,litert-micro,litert-xnnpack,onnxruntime,tensorrt,tfjs"
LOGS = sorted((Path(__file__).parents[1] / "logs/stored").glob("*.log"))


class TooSlow(BaseException):
    """No `except Exception` can swallow it."""


def command_lines(damaged, whole, folder, generator, log=None):
    """What a user might ask of the model. A file that cannot be read stops them all alike."""
    yield [damaged, "--all", "--cost", "--layout"]
    try:
        names = [node.name for node in load(str(damaged), Choices(takes_tensors=True)).graph.nodes]
    except InputError:
        return
    op = generator.choice(names or ["none"])

    def some(*flags):
        return generator.choice([[], *[[flag] for flag in flags]])

    yield ["diff", whole, damaged, *some("--json", "--side-by-side", "--rewrites")]
    yield ["diff", damaged, generator.choice([whole, whole, damaged]), *some("--json")]
    yield ["summary", damaged, *some("--json", "--depth=9")]
    yield ["check", damaged, "--target", TARGETS, "--weights", *some("--json")]
    yield ["explain", damaged, log or generator.choice(LOGS), *some("--json")]
    part = generator.choice(["--error", f"--around={op}", f"--from={op}", f"--to={op}"])
    yield ["extract", damaged, part, "--force", "-o", folder / "part", *some("--random-weights")]
    picture = folder / generator.choice(["picture.dot", "picture.html"])
    yield ["draw", *some(whole), damaged, "--force", "-o", picture]
    yield generator.choice([["why", damaged, op], [damaged, "--simplify"], [damaged, "--fold"]])


def fault_of(words):
    """None if the command gives a result or a clear error, and else what went wrong."""
    printed = io.TextIOWrapper(io.BytesIO(), "utf-8")
    try:
        with redirect_stdout(printed), redirect_stderr(printed), _crashes_raised(), _limits():
            main([str(word) for word in words])
    except (Exception, TooSlow):
        return traceback.format_exc(-12)
    printed.seek(0)
    return next((line for line in printed if "MemoryError" in line or "Warning: " in line), None)


@contextmanager
def _crashes_raised():
    """As users run it, a rule may give up on a malformed op. Nothing else may crash."""
    debugging = SimpleNamespace(environ={"TRACE_DEBUG": "1"})
    with (
        mock.patch.dict(os.environ, TRACE_DEBUG=""),
        mock.patch.object(error_messages, "os", debugging),
    ):
        yield


@contextmanager
def _limits():
    def stop(*_):
        raise TooSlow

    before = resource.getrlimit(resource.RLIMIT_DATA)
    handler = signal.signal(signal.SIGPROF, stop)
    with suppress(FileNotFoundError):  # only Linux has this file, and heeds the limit
        held = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_DATA, (held + MOST_BYTES, before[1]))
    signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_DATA, before)
