"""Odd files that a runtime takes all the same. None has an error that is false."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from ai_edge_litert.interpreter import Interpreter

from tests.dialects.tflite.building import interpreted, ints, new_model
from tests.invalid.onnx_changes import loader_verdict
from tests.targets.runtimes import ask, heavy, traced
from tracer.targets.checker import check
from tracer.targets.registry import release_named

X = np.float32([1, -2, 3, 4])


def by_default(file):
    """The result with XNNPACK, which LiteRT applies unless it is told not to."""
    runner = Interpreter(model_content=file)
    runner.allocate_tensors()
    runner.set_tensor(runner.get_input_details()[0]["index"], X)
    runner.invoke()
    return runner.get_tensor(runner.get_output_details()[0]["index"]).tolist()


def verdicts(trace, *targets):
    return [check(trace, release_named(one)).verdict for one in targets]


def test_tflite_ops_out_of_order():
    net = new_model()
    net.op("NEG", net.op("ABS", net.input(4), out=net.tensor([4])), out=net.tensor([4]))
    net.table.operators.reverse()
    assert by_default(net.file()) == [-1, -2, -3, -4]
    trace = traced(net.file())
    [finding] = trace.findings
    assert (finding.code, finding.severity) == ("node-order", "warning")
    assert "before #1 ABS" in finding.details
    assert verdicts(trace, "litert-xnnpack", "litert", "litert-micro") == ["runs", *["unknown"] * 2]


def test_a_slice_with_two_types_of_index():
    net = new_model()
    net.op("SLICE", net.input(4), ints([1]), np.int64([2]), out=net.tensor([2]))
    assert by_default(net.file()) == [-2, 3]
    with pytest.raises(RuntimeError):
        interpreted(net.file())
    assert verdicts(traced(net.file()), "litert-xnnpack", "litert") == ["runs", "refused"]


def test_a_reduction_of_a_scalar_along_any_axis():
    net = new_model()
    result = net.op("SUM", net.input(), ints([1]))
    assert interpreted(net.file()).get_tensor(result) == 1
    assert not traced(net.file()).errors


@pytest.mark.parametrize("has_bias", [True, False])
def test_half_data_with_quantised_weights(has_bias):
    net = new_model()
    weights = net.constant(np.ones((4, 32), "int8"), scale=[0.5])
    operands = net.input(2, 32, dtype="float16"), weights, X if has_bias else None
    net.op("FULLY_CONNECTED", *operands, out=net.tensor([2, 4], "float16"))
    [reply] = ask(None, [("xnnpack_run", net.file(), [])])
    assert not reply.error and verdicts(traced(net.file()), "litert-xnnpack") == ["runs"]


def test_what_a_kernel_misreads_is_not_said_to_run():
    turned, halved = new_model(), new_model()
    turned.op("TRANSPOSE", turned.input(2, 3, 4), np.int64([2, 0, 1]))
    halved.op("DIV", halved.input(4), X, out=halved.tensor([4], "float16"))
    files = [turned.file(), halved.file()]
    assert all(reply.error for reply in ask(None, [("xnnpack_run", one, []) for one in files]))
    for file in files:
        assert verdicts(traced(file), "litert") == ["unknown"]
        assert verdicts(traced(file), "litert-xnnpack") != ["runs"]


def onnx_file(model, body):
    return Path(model(f"g (float[4] x) => (float[?] y) {{ {body} }}"))


def test_a_softmax_axis_past_32_bits(model):
    path = onnx_file(model, f"y = Softmax<axis={2**63 - 1}>(x)")
    assert loader_verdict(onnx.load(path), {"x": X})[0] == "runs"
    [finding] = traced(path.read_bytes()).findings
    assert finding.severity == "warning" and "takes for -1" in finding.details


FAR_MIRROR = 'p = Constant<value_ints=[0, 4]>()  y = Pad<mode="reflect">(x, p)'


def test_a_mirror_past_the_far_edge_is_refused_only_by_later_releases(model):
    trace = traced(onnx_file(model, FAR_MIRROR).read_bytes())
    assert verdicts(trace, "onnxruntime@1.24", "onnxruntime@1.25") == ["unknown", "refused"]


@heavy
def test_which_releases_run_such_a_mirror(model):
    job = "onnx_run", onnx_file(model, FAR_MIRROR).read_bytes(), {"x": X}
    assert not ask("onnxruntime==1.24.4", [job])[0].error
    assert ask("onnxruntime==1.25.1", [job])[0].error


def test_a_negative_pad_which_older_releases_take(model, trace, tmp_path):
    path = model("""g (float[1,1,4] x) => (float[1,1,?] y) {
        [pool] y = MaxPool<kernel_shape=[2], pads=[-1, 0]>(x) }""")
    verdict, said = loader_verdict(onnx.load(path), {})
    file = traced(Path(path).read_bytes())
    assert verdicts(file, "onnxruntime@1.27", "onnxruntime") == ["runs", verdict]
    (tmp_path / "log").write_text(said)
    told = trace("explain", path, tmp_path / "log").out
    assert "a pad is negative" in told and "input sizes" not in told
