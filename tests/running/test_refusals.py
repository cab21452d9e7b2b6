"""A fault of ours, or of the installation, is never told as the runtime refusing the model."""

import re
import tomllib
from pathlib import Path

import pytest

from tracer.frameworks import requirements
from tracer.frameworks.runtimes import ort

pytestmark = pytest.mark.usefixtures("in_process")

RELU = "g (float[2] x) => (float[2] y) { y = Relu (x) }"


def test_the_extras_ask_for_the_versions_that_are_checked():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    extras = project["project"]["optional-dependencies"]
    lines = [line for name in extras.keys() - {"bench", "quick", "test"} for line in extras[name]]
    floors = [re.match(r"([\w-]+?)(?:-cpu)?>=([\d.]+)", line).groups() for line in lines]
    assert set(floors) == {
        (requirements.package_of(name), n) for name, n in requirements.MINIMUM_VERSIONS.items()
    }


def test_an_old_package_gives_the_upgrade_command(trace, model, tmp_path, monkeypatch):
    (info := tmp_path / "site" / "onnxruntime-1.9.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Name: onnxruntime\nVersion: 1.9.0\n")
    monkeypatch.syspath_prepend(info.parent)
    assert trace("verify", model(RELU)).status == 2
    assert "1.9.0 is installed" in trace.err
    assert (
        f'pip install --upgrade "onnxruntime>={requirements.MINIMUM_VERSIONS["onnxruntime"]}"'
        in trace.err
    )


def test_an_old_module_from_any_package_does_too(trace, model, monkeypatch):
    monkeypatch.setattr("onnxruntime.__version__", "1.9.0")
    assert trace("verify", model(RELU)).status == 2
    assert "1.9.0 is installed" in trace.err


@pytest.mark.parametrize(
    ("target", "stand_in"),
    [
        ((ort, "runtime_tensor"), lambda array: [][0]),
        (("onnxruntime.InferenceSession",), lambda: None),
    ],
    ids=["in our own code", "in how we call the runtime"],
)
def test_a_fault_of_ours_is_told_as_ours(trace, model, monkeypatch, target, stand_in):
    path = model(RELU)
    monkeypatch.setattr(*target, stand_in)
    for words in (("verify", path), ("diff", path, path, "--run")):
        assert trace(*words).status == 2
        assert "bug in trace" in trace.err
        assert "refused" not in trace.out + trace.err


def test_a_broken_installation_is_told_as_such(trace, model, monkeypatch):
    def session(*arguments, **options):
        raise ImportError("libdnnl.so is missing")

    monkeypatch.setattr("onnxruntime.InferenceSession", session)
    assert trace("verify", model(RELU)).status == 2
    assert "cannot be imported: libdnnl.so is missing" in trace.err
