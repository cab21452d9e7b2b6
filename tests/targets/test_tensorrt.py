"""TensorRT's table says what its published matrix does, and that nothing was run."""

import pytest

import tracer

HEAD = '<ir_version: 8, opset_import: ["" : 17, "my": 1]> '


@pytest.mark.parametrize(
    ("inputs", "op", "verdict"),
    [
        ("double[2] x", "Erf(x)", "unknown"),
        ("float[2,2] x", "Det(x)", "refused"),
        ("float[1,1,4,4] x", "MaxPool<kernel_shape=[2,2], dilations=[2,2]>(x)", "refused"),
        ("float[2,2] x, int64[1] axes", "ReduceSum(x, axes)", "refused"),
        ("bool[2] x", "NonZero(x)", "unknown"),
        ("float[2] x", "my.Op(x)", "unknown"),
    ],
)
def test_an_op(model, inputs, op, verdict):
    answer = tracer.trace(model(f"{HEAD} g ({inputs}) => (y) {{ y = {op} }}")).check("tensorrt")
    assert answer.verdict == verdict
    assert ("shows no problem" in repr(answer)) == (op == "Erf(x)")
    assert "not tested by a run" in answer.to_json()["caveat"]
