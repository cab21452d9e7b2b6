"""`trace check --target` and `trace ops --target`, as users call them."""

import json
import shutil

import pytest

from tracer.targets.registry import names, target_named

OLD = '<ir_version: 8, opset_import: ["" : 17]> '
ERF = OLD + "g (double[N] x) => (double[N] z) { y = Erf(x) z = Erf(y) }"
BYTES = OLD + "g (uint8[2] x) => (uint8[2] y) { y = Add(x, x) }"


def answers(trace, *words):
    result = trace("check", *words, "--json")
    return result.status, json.loads(result.out)["models"]


def test_a_refusal_fails_and_like_ops_are_folded(trace, model):
    result = trace("check", model(ERF), "--target", "onnxruntime@1.17")
    assert result.status == 1
    assert "onnxruntime 1.17: refused, for 2 ops" in result.out
    assert "y Erf and 1 more   no kernel for float64; it takes float32" in result.out


def test_each_cause_is_a_finding_that_can_be_ignored(trace, model):
    status, [found] = answers(trace, model(ERF), "--target", "onnxruntime@1.17")
    assert (status, found["targets"][0]["ops"]) == (1, ["y", "z"])
    assert [(one["code"], one["op"]) for one in found["diagnostics"]] == [("target-refused", "y")]
    words = "--target", "onnxruntime@1.17", "--ignore", "target-refused"
    assert trace("check", model(ERF), *words).status == 0


def test_the_least_version(trace, model):
    _, [found] = answers(trace, model(BYTES), "--target", "onnxruntime@1.17.3,onnxruntime")
    old, new = found["targets"]
    assert (old["verdict"], new["verdict"]) == ("refused", "runs")
    assert old["least_version"] == new["least_version"] == old["causes"][0]["cured_in"] == "1.21"


def test_each_model_is_held_against_the_targets_that_take_it(trace, model):
    files = model(BYTES), "samples/mobilenet.tflite"
    status, found = answers(trace, *files, "--target", "litert", "--target", "onnxruntime")
    verdicts = [[one["verdict"] for one in each["targets"]] for each in found]
    assert (status, verdicts) == (0, [["unknown", "runs"], ["runs", "unknown"]])


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("litert", "litert: it takes tflite models, and not onnx"),
        ("npu", "there is no target named 'npu'"),
        ("", "there is no target named ''"),
        ("onnxruntime@1.1", "has no version '1.1'"),
    ],
)
def test_a_target_that_cannot_be_checked_gets_one_line(trace, model, target, words):
    result = trace("check", model(BYTES), "--target", target)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert words in result.err


@pytest.mark.parametrize("name", names())
def test_every_table_can_be_listed_and_has_rules_only_for_its_own_ops(trace, name):
    target = target_named(name)
    listed = json.loads(trace("ops", "--target", name, "--json").out)["target"]
    assert (listed["name"], listed["version"]) == (name, target.releases[-1])
    assert target.source in trace("ops", "--target", name).out
    ruled = {op for one in target.rules for op in one.ops}
    assert ruled - {"*", *target.kernels.names()} == set()


def test_a_model_without_its_weights_is_not_said_to_run(trace, tmp_path):
    copy = shutil.copy("samples/unet_tfjs/model.json", tmp_path)
    status, [found] = answers(trace, copy, "--target", "tfjs")
    assert (status, found["targets"][0]["verdict"]) == (0, "unknown")
