"""Runs models on their real runtimes, in a process of its own: a mutant may crash a runtime."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

FORMATS = {".onnx": "onnx", ".tflite": "tflite", ".xml": "openvino"}


def format_of(path):
    return import_module(f"tests.compare.mutation.{FORMATS[path.suffix]}_mutants")


class ModelRunner:
    def __init__(self):
        self._worker = None

    def results(self, path, runs, caches):
        """The labels, and for each run the outputs of each call, or None where it fails.

        `caches` has the first caches of each run. A model that never runs has no results.
        """
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        command, root = [sys.executable, "-m", __name__], Path(__file__).parents[3]
        is_used = self._worker is not None
        self._worker = self._worker or subprocess.Popen(command, cwd=root, **pipes)
        pickle.dump((path, runs, caches), self._worker.stdin)
        self._worker.stdin.flush()
        try:
            return pickle.load(self._worker.stdout)
        except EOFError:
            self.close()
            # An earlier mutant may have damaged the process's memory.
            return self.results(path, runs, caches) if is_used else (None, [])

    def close(self):
        if self._worker:
            self._worker.communicate()
        self._worker = None


def _results(path, runs, caches):
    with suppress(Exception):  # each runtime refuses a model with exceptions of its own
        runtime = format_of(path).Runtime(path)
        return runtime.labels, [_calls(runtime, *one) for one in zip(runs, caches)]
    return None, []


def _calls(runtime, run, caches):
    found, caches = [], caches if runtime.inputs > len(run[0]) else []
    with suppress(Exception):
        runtime.reset()
        for call in run:
            found.append(runtime.call([*call, *caches]))
            caches = found[-1][len(found[-1]) - len(caches) :]
        return found
    return None


def _serve():
    sys.modules["openvino_telemetry"] = None  # importing openvino would send a usage event
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # the runtimes print
    while sys.stdin.buffer.peek(1):
        pickle.dump(_results(*pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


if __name__ == "__main__":
    _serve()
