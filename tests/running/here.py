"""Runs the worker in the tests' own process, where each framework is imported only once."""

from collections import deque
from contextlib import nullcontext

import numpy as np
import pytest

import tracer
from tracer.frameworks.runtimes.protocol import Run
from tracer.frameworks.runtimes.worker import answers
from tracer.running import process


class InProcess:
    def __init__(self, settings):
        self.requests = deque()
        self.answers = answers(iter(self.requests.popleft, None))
        self.close = self.answers.close

    def send(self, frames):
        self.requests += map(bytearray, frames)

    def reply(self):
        return nullcontext(map(bytearray, next(self.answers)))


@pytest.fixture
def in_process(monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")
    monkeypatch.setattr(process, "WorkerProcess", InProcess)


def computed(path, feeds, wanted=None):
    """The values of some tensors, by default the outputs. Feeds are in the inputs' order."""
    model = tracer.load(path)
    wanted = wanted or [value.id for value in model.graph.outputs]
    named = {value.id: feed for value, feed in zip(model.graph.inputs, feeds, strict=True)}
    (outcome,) = process.run_each(model, [Run(named, wanted, True)], process.RunSettings())
    assert outcome.failure is None, outcome.failure
    return [outcome.tensors[key].array for key in wanted]


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("float32")
