"""`trace explain` gets the ops of a delegate's log from that delegate's table."""

import pytest

from tests.dialects.tflite.building import ints
from tests.targets.delegate_graphs import model_of, sized_by
from tests.targets.runtimes import ask

REFUSAL = """WARNING: Attempting to use a delegate that only supports static-sized tensors with a \
graph that has dynamic-sized tensors (tensor#-1 is a dynamic-sized tensor).
RuntimeError: ERROR: [./litert/cc/litert_compiled_model.h:2090]
└ Failed to modify graph with delegate"""
FALLBACK = """ERROR: Following operations are not supported by GPU delegate:
SHAPE: Operation is not supported."""


@pytest.fixture
def explained(trace, tmp_path):
    def run(model, log):
        (tmp_path / "model.tflite").write_bytes(model)
        (tmp_path / "log").write_text(log, encoding="utf-8")
        failure = trace.json("explain", tmp_path / "model.tflite", tmp_path / "log")["failure"]
        return failure["kind"], failure["target"], [one["op"] for one in failure["refused"]]

    return run


def test_xnnpacks_own_error(explained):
    def build(net):
        x, result = net.input(2, 4, dtype="int8", scale=[1]), net.tensor((), "int8", scale=[2])
        net.op("TRANSPOSE", x, ints([1, 0]), out=result)

    model = model_of(build)
    [reply] = ask(None, [("xnnpack_run", model, [])])
    assert explained(model, reply.error) == ("delegate", "litert-xnnpack 2.4", ["0"])


def test_the_gpu_refuses_a_dynamic_tensor(explained):
    model = model_of(sized_by, "ADD", "RESHAPE")
    assert explained(model, REFUSAL) == ("delegate", "litert-gpu 2.4", ["2"])


def test_the_gpu_falls_back(explained):
    model = model_of(sized_by, None, "RESHAPE")
    assert explained(model, FALLBACK) == ("fallback", "litert-gpu 2.4", ["0", "1"])
