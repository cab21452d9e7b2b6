"""Real runtimes, each release in a folder of its own under .runtimes, and asked in a process."""

import json
import os
import pickle
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import pytest

import tracer
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.targets.checker import check
from tracer.targets.registry import release_named

FOLDER = Path(__file__).parents[2] / ".runtimes"
_OLD_NUMPY = "numpy==1.26.4"

_ONNXRUNTIMES = """1.16.3 1.17.3 1.18.1 1.19.2 1.20.1 1.21.1 1.22.1 1.23.2 1.24.4 1.25.1
    1.26.0 1.27.0 1.28.0 1.29.0 1.30.0 1.31.1 1.32.0"""
_LITERTS = "1.0.1 1.1.2 1.2.0 1.3.0 1.4.0 2.0.3 2.1.6 2.2.0 2.3.0 2.4.1"


def _releases(package, versions):
    return {one.rpartition(".")[0]: f"{package}=={one}" for one in versions.split()}


# For each target, the package of each of its releases.
PACKAGES = {
    "onnxruntime": _releases("onnxruntime", _ONNXRUNTIMES),
    "litert": {"2.14": "tflite-runtime==2.14.0", **_releases("ai-edge-litert", _LITERTS)},
    "litert-micro": {"2026.10": "tflite-micro==0.dev20261023182759"},
}
_NEED_OLD_NUMPY = (
    "tflite-runtime",
    "ai-edge-litert==1.0.",
    *[f"onnxruntime==1.{minor}." for minor in range(16, 19)],
)

heavy = pytest.mark.skipif(
    not os.environ.get("TRACE_TEST_TARGETS"), reason="installs runtimes: make test-targets"
)


class Reply(NamedTuple):
    result: object
    error: str | None
    log: str


def installed(package):
    folder = FOLDER / package
    if not folder.exists():
        command = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--no-compile"]
        subprocess.run([*command, "--target", folder, package], check=True)
    return folder


def ask(package, jobs):
    """A reply for each job: a function of worker.py by name, and its arguments.

    With no package, the runtime is the one in this environment.
    """
    packages = [package] if package else []
    packages += [_OLD_NUMPY] if package and package.startswith(_NEED_OLD_NUMPY) else []
    path = os.pathsep.join(str(installed(one)) for one in packages)
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "jobs")
        file.write_bytes(pickle.dumps(jobs))
        command = [sys.executable, "-P", Path(__file__).with_name("worker.py"), file]
        settings = os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"}
        done = subprocess.run(command, env=settings, capture_output=True, text=True)
    replies = [Reply(*json.loads(line)) for line in done.stdout.splitlines()]
    assert len(replies) == len(jobs), done.stderr
    return replies


def at_hand(target, package):
    """The release that this environment has, if the table has it too."""
    release = ".".join(version(package).split(".")[:2])
    if release not in PACKAGES[target]:
        pytest.skip(f"the table has no {package} {release}")
    return release


def traced(model):
    with tempfile.NamedTemporaryFile(delete=False) as file:
        file.write(model)
    try:
        return run(tracer.load(file.name), Options())
    finally:
        os.unlink(file.name)


def compared(target, release, cases, job, is_at_hand=False):
    """For cases of (name, model, feeds): the wrong verdicts, and the names of the unknown ones."""
    package = None if is_at_hand else PACKAGES[target][release]
    replies = ask(package, [(job, model, feeds) for _, model, feeds in cases])
    release, wrong, unknown = release_named(f"{target}@{release}"), [], []
    for (name, model, _), reply in zip(cases, replies, strict=True):
        answer = check(_traced(model), release)
        if answer.verdict == "unknown":
            unknown.append(name)
        elif (answer.verdict == "refused") != bool(reply.error):
            said = f"{reply.error} {reply.log}" if reply.error else answer.problems[0].reason
            wrong.append(f"{name}: said {answer.verdict}: {' '.join(said.split())}")
    return wrong, unknown


_traced = cache(traced)
