import pytest

import tracer

ERF = '<ir_version: 8, opset_import: ["" : 17]> g (double[2] x) => (double[2] y) { y = Erf(x) }'


def test_a_result_is_checked_against_a_target(model):
    result = tracer.trace(model(ERF))
    answer = result.check("onnxruntime@1.17")
    assert (answer.verdict, answer.ops) == ("refused", (result.op("y"),))
    assert answer.to_json()["ops"] == ["y"]
    assert "no kernel for float64" in repr(answer)
    with pytest.raises(tracer.InputError, match="takes tflite models"):
        result.check("litert")
