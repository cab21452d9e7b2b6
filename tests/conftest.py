"""Keeps the frameworks that serve as oracles quiet and offline, and the tests repeatable."""

import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tracer.cli.main import main

# Importing openvino sends a usage event. Without this module it falls back to a stub.
sys.modules["openvino_telemetry"] = None

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ["TRACE_DEBUG"] = "1"  # a rule that crashes fails its test

settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
# For a longer search: pytest --hypothesis-profile thorough
settings.register_profile(
    "thorough", settings.get_profile("quick"), max_examples=500, derandomize=False
)
settings.load_profile("quick")


def pytest_configure(config):
    from tests.value_shares import ValueShares

    config.pluginmanager.register(ValueShares())


@pytest.fixture(scope="session")
def samples():
    return Path(__file__).parent.parent / "samples"


class Command:
    """Runs the command line in this process."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, *words):
        self.status = main([str(word) for word in words])
        self.out, self.err = self.capsys.readouterr()
        return self

    def json(self, *words):
        return json.loads(self(*words, "--json").out)


@pytest.fixture
def trace(capsys):
    """The command line: `trace("why", path, "y").out`."""
    return Command(capsys)


@pytest.fixture
def model(tmp_path):
    """Saves an ONNX model from its text form, and gives its path."""
    from tests.models import save

    return lambda text, **weights: save(tmp_path / "model.onnx", text, **weights)
