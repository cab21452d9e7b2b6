"""`trace verify` passes where the trace is right, and fails where it is not."""

import sys
import types

import numpy as np
import pytest
from msgspec.structs import replace

from tests.running.here import noise
from tracer.facts.fact import Fact
from tracer.frameworks import requirements
from tracer.frameworks.runtimes import ov
from tracer.frameworks.runtimes.protocol import runtime_tensor
from tracer.meanings.indexing import NonZero
from tracer.meanings.reshaping import Transpose

pytestmark = pytest.mark.usefixtures("in_process")

TRANSPOSED = """g (float[N,H,W] x) => (float[?,?,?] y) {
    [flip] t = Transpose <perm = [0, 2, 1]> (x)
    y = Relu (t) }"""


def assert_verified(document, least):
    assert document["verdict"] == "verified", document
    assert all(run["failure"] is None and run["checked"] >= least for run in document["runs"])


@pytest.mark.parametrize(
    ("name", "runtime"),
    [
        ("attention.onnx", "onnxruntime"),
        ("unet.pb", "TensorFlow"),
        ("unet_tfjs", "TensorFlow"),
        ("mobilenet_saved_model", "TensorFlow"),
        ("mobilenet.tflite", "LiteRT"),
        ("mobilenet.xml", "OpenVINO"),
        ("patches.mlir", "JAX"),
        ("decoder.pt2", "PyTorch"),
        ("detector.ncnn.param", "ncnn"),
    ],
)
def test_the_samples_pass(trace, samples, name, runtime):
    document = trace.json("verify", samples / name)
    assert_verified(document, least=8)
    assert trace.status == 0
    assert document["runtime"].startswith(runtime)
    assert document["runs"][0]["checked"] == document["tensors"]


def test_torch_runs_with_no_pickle_opened(trace, tmp_path, monkeypatch):
    import torch

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.table = torch.nn.Embedding(5, 4)

        def forward(self, ids):
            x = self.table(ids).reshape(ids.shape[0] * ids.shape[1], 4)
            x = torch.cond(x.sum() > 0, lambda v: v.sin(), lambda v: v.cos(), [x])
            return tuple(x.to(torch.float64).max(1))

    sizes = [{0: torch.export.Dim("b"), 1: torch.export.Dim("t")}]
    program = torch.export.export(Net(), (torch.zeros(2, 3).long(),), dynamic_shapes=sizes)
    torch.export.save(program, tmp_path / "net.pt2")
    for name in ("torch.load", "pickle.loads", "pickle.load"):
        monkeypatch.setattr(name, lambda *_, **__: pytest.fail("a pickle was opened"))
    assert_verified(trace.json("verify", tmp_path / "net.pt2"), least=6)


def test_tensors_in_the_loops_of_tensorflow_1_are_checked(trace, tmp_path):
    from tests.running.graphs import looping

    document = trace.json("verify", looping(tmp_path))
    assert_verified(document, least=document["tensors"] - 2)


def test_a_wrong_rule_is_found_and_reported_as_a_bug(trace, model, monkeypatch):
    path = model(TRANSPOSED)
    assert trace("verify", path).status == 0
    monkeypatch.setattr(Transpose, "infer", lambda self, scope, data: replace(data))
    first = trace.json("verify", path)["runs"][0]["mismatches"][0]
    assert (trace.status, first["op"], first["traced"]["shape"]) == (1, "flip", ["N", "H", "W"])
    assert first["runtime"]["shape"] == [2, 5, 7]
    for words in ("bug in trace", "perm = [0, 2, 1]", "onnxruntime", "(2, 5, 7)"):
        assert words in trace("verify", path).out


def test_a_wrong_dtype_is_found(trace, model, monkeypatch):
    infer = Transpose.infer
    monkeypatch.setattr(Transpose, "infer", lambda *a: replace(infer(*a), dtype="float64"))
    monkeypatch.setattr("tracer.engine.element_types._retype", lambda *_: None)  # it would mend it
    assert trace.json("verify", model(TRANSPOSED))["verdict"] == "mismatch"
    assert "float64" in trace("verify", model(TRANSPOSED)).out


def test_a_false_error_is_found(trace, model, monkeypatch):
    monkeypatch.setattr(Transpose, "infer", lambda _, scope, x: scope.fail_invalid("no"))
    assert trace.json("verify", model(TRANSPOSED))["verdict"] == "mismatch"
    assert "yet the model runs" in trace("verify", model(TRANSPOSED)).out


def test_a_size_that_depends_on_data_is_held_to_its_bounds(trace, model, monkeypatch):
    path = model("g (float[9] x) => (int64[1,?] y) { y = NonZero (x) }")
    assert trace("verify", path).status == 0
    too_few = lambda _, scope, x: Fact("int64", (1, scope.data_size("n", 4)))  # noqa: E731
    monkeypatch.setattr(NonZero, "infer", too_few)
    assert trace("verify", path).status == 1


def test_a_real_error_is_confirmed(trace, samples):
    document = trace.json("verify", samples / "broken_head.onnx")
    assert (trace.status, document["verdict"]) == (1, "broken")
    assert document["diagnostics"][0]["op"] == "head/reshape"


def test_sizes_meet_the_requirements_and_indices_are_in_range(trace, model):
    text = """g (int64[N,T] ids, float[N,P,4] past, float[N,A,1] mask) => (float[?,?,?] y) {
        e = Gather (table, ids)
        all = Concat <axis = 1> (past, e)
        m = Mul (all, mask)
        y = Reshape (m, target) }"""
    path = model(text, table=(3, 4), target=np.array([0, -1, 44]))
    document = trace.json("verify", path)
    assert_verified(document, least=4)
    for inputs in (run["inputs"] for run in document["runs"]):
        assert (inputs["ids"][1] + inputs["past"][1]) % 11 == 0


def test_bfloat16_and_strings_are_fed(trace, model):
    text = """g (bfloat16[N] x, string[2] s) => (float[?] y, string[2] t) {
        y = Cast <to = 1> (x)
        t = Identity (s) }"""
    assert_verified(trace.json("verify", model(text)), least=2)


def test_given_sizes_and_data_are_used(trace, model, tmp_path):
    path = model(TRANSPOSED)
    runs = trace.json("verify", path, "--input", "3,4,9")["runs"]
    assert [run["inputs"] for run in runs] == [{"x": [3, 4, 9]}]
    np.savez(tmp_path / "data.npz", x=noise(1, 6, 2))
    (run,) = trace.json("verify", path, "--data", tmp_path / "data.npz")["runs"]
    assert run["inputs"] == {"x": [1, 6, 2]}


@pytest.mark.parametrize(
    "array", [np.array([{}], object), noise(3), np.array([[["a"]]])], ids=["pickle", "rank", "text"]
)
def test_unfit_data_is_refused(trace, model, tmp_path, array):
    np.savez(tmp_path / "data.npz", x=array)
    assert trace("verify", model(TRANSPOSED), "--data", tmp_path / "data.npz").status == 2
    assert "bug" not in trace.err


def test_an_op_that_the_runtime_lacks_leaves_the_model_unverified(trace, model):
    path = model("g (float[2] x) => (float[2] y) { y = acme.Twist (x) }")
    document = trace.json("verify", path)
    assert (trace.status, document["verdict"]) == (3, "unverified")
    assert "Twist" in document["runs"][0]["failure"]["message"]


def test_a_missing_runtime_gives_the_install_command(trace, model, monkeypatch):
    monkeypatch.setattr(requirements, "find_spec", lambda name: None)
    assert trace("verify", model(TRANSPOSED)).status == 2
    assert "pip install onnxruntime" in trace.err


def test_what_cannot_run_is_refused(trace, samples, model, tmp_path):
    (tmp_path / "mobilenet.xml").write_bytes((samples / "mobilenet.xml").read_bytes())
    assert "mobilenet.bin" in trace("verify", tmp_path / "mobilenet.xml").err
    assert "Keras layers" in trace("verify", samples / "sentiment_tfjs").err
    path = model("g (float[2] x) => (float[2] y) { y = Add (x, w) }", w=(2,))
    assert "only inputs" in trace("verify", path, "--const", "w=[1,2]").err
    assert trace("verify", path, "--timeout", "0").status == 2


def test_core_ml_runs_only_on_macos(trace, samples, monkeypatch):
    path = next(samples.glob("*.mlpackage"))
    monkeypatch.setattr("tracer.frameworks.runtimes.sys", types.SimpleNamespace(platform="linux"))
    assert "only on macOS" in trace("verify", path).err

    class Predictor:
        def __init__(self, path, compute_units):
            self.outputs = trace.json(path)["outputs"]

        def predict(self, feeds):
            return {one["id"]: np.zeros((9, 9, 9, 9, 9)) for one in self.outputs}

    space = types.SimpleNamespace
    fake = space(models=space(MLModel=Predictor), ComputeUnit=space(CPU_ONLY=0))
    monkeypatch.setattr("tracer.frameworks.runtimes.sys", space(platform="darwin"))
    monkeypatch.setattr(requirements, "find_spec", lambda name: fake)
    monkeypatch.setitem(sys.modules, "coremltools", fake)
    assert trace.json("verify", path)["verdict"] == "mismatch"


@pytest.mark.parametrize("number", [200, 0.5, np.nan])
def test_data_that_a_cast_would_garble_is_refused(trace, model, tmp_path, number):
    path = model("g (int8[2] x) => (int8[2] y) { y = Identity (x) }")
    np.savez(tmp_path / "data.npz", x=np.array([1, number]))
    assert f"is given {number}" in trace("verify", path, "--data", tmp_path / "data.npz").err
    np.savez(tmp_path / "data.npz", x=np.array([1.0, -128.0]))
    assert trace("verify", path, "--data", tmp_path / "data.npz").status == 0


def test_damaged_data_is_refused(trace, model, tmp_path):
    path = tmp_path / "data.npz"
    np.savez_compressed(path, x=np.arange(1000))
    path.write_bytes(path.read_bytes()[:60] + bytes(40) + path.read_bytes()[100:])
    assert "not an .npz" in trace("verify", model(TRANSPOSED), "--data", path).err


def test_a_shape_that_openvino_itself_rules_out_is_not_blamed_on_the_trace(
    trace, samples, monkeypatch
):
    monkeypatch.setattr(
        ov, "runtime_tensor", lambda array: runtime_tensor(np.concatenate([array, array], -1))
    )
    document = trace.json("verify", samples / "mobilenet.xml")
    assert (document["verdict"], document["runs"][0]["checked"]) == ("unverified", 0)


def test_a_model_without_variables_is_loaded_once(trace, model, monkeypatch):
    import onnxruntime

    loads, session = [], onnxruntime.InferenceSession
    monkeypatch.setattr(
        onnxruntime, "InferenceSession", lambda *a, **k: loads.append(1) or session(*a, **k)
    )
    assert len(trace.json("verify", model(TRANSPOSED))["runs"]) == 2
    assert len(loads) == 1
