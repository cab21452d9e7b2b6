import os
import shutil

import numpy as np
import pytest

LINTED = {
    "needless-transpose": "t = Transpose(x)  r = Relu(t)  y = Transpose(r)",
    "high-rank": "big = Unsqueeze(x, axes)  y = Squeeze(big, axes)",
    "dead-op": "spare = Neg(x)  y = Relu(x)",
    "unused-input": "y = Relu(ones)",
    "custom-op": "y = acme.Odd(x)",
    "non-finite-weight": "y = Add(x, holes)",
}
WEIGHTS = {
    "axes": np.array([0, 1, 2]),
    "ones": np.ones((2, 3, 4), "float32"),
    "holes": np.array([0, np.nan, 1, np.inf], "float32"),
}


def net(model, body):
    return model(f"g (float[2,3,4] x) => (float[?,?,?] y) {{ {body} }}", **WEIGHTS)


def codes(document):
    found = (one for result in document["models"] for one in result["diagnostics"])
    return {one["code"] for one in found if one["severity"] != "note"} - {"unknown-op"}


@pytest.mark.parametrize("code", LINTED)
def test_a_lint_warns_fails_only_if_strict_and_can_be_ignored(model, trace, code):
    path = net(model, LINTED[code])
    assert codes(trace.json("check", path, "--weights")) == {code}
    assert trace("check", path, "--weights").status == 0
    assert f"[{code}]" in trace.out
    assert trace("check", path, "--weights", "--strict").status == 1
    assert (
        trace("check", path, "--weights", "--strict", "--ignore", f"{code},unknown-op").status == 0
    )


def test_needed_transposes_and_unread_weights_are_quiet(model, trace):
    body = """t = Transpose<perm=[0,2,1]>(x)  s = Softmax(t)  u = Transpose<perm=[0,2,1]>(s)
        y = Add(u, holes)"""
    assert codes(trace.json("check", net(model, body))) == set()


def test_what_an_arm_reads_is_needed_even_if_it_is_not_taken(model, trace):
    body = """spare = Neg(x)  no = Constant<value = bool {0}>()  y = If(no) <
        then_branch = a () => (float[2,3,4] p) { p = Relu(spare) },
        else_branch = b () => (float[2,3,4] q) { q = Relu(ones) }>"""
    assert codes(trace.json("check", net(model, body))) == set()


def test_transposes_do_not_cancel_round_a_tensor_that_a_custom_op_reads(model, trace):
    body = "t = Transpose(x)  r = Relu(t)  u = Transpose(r)  y = acme.Odd(r, u)"
    assert codes(trace.json("check", net(model, body))) == {"custom-op"}


def test_a_folder_is_checked_in_parallel_and_in_order(trace, samples, tmp_path):
    for name in ("attention.onnx", "broken_head.onnx", "mobilenet.xml", "mobilenet.bin"):
        shutil.copy(samples / name, tmp_path)
    (tmp_path / "notes.txt").write_text("no model")
    document = trace.json("check", tmp_path, "--jobs", 2)
    statuses = [(os.path.basename(one["path"]), one["status"]) for one in document["models"]]
    assert statuses == [
        ("attention.onnx", "passed"),
        ("broken_head.onnx", "failed"),
        ("mobilenet.xml", "passed"),
    ]
    assert trace.status == 1


def test_an_unreadable_model_does_not_hide_the_others(trace, samples, tmp_path):
    result = trace("check", tmp_path / "gone.onnx", samples / "broken_head.onnx", "--jobs", 1)
    assert result.status == 2
    assert "gone.onnx" in result.out and "[reshape-size]" in result.out
    assert result.out.endswith("2 models: 1 failed, 1 unreadable\n")


def test_a_misspelt_code_is_named_and_changes_no_status(model, trace):
    path = net(model, LINTED["dead-op"])
    assert trace("check", path, "--ignore", "dead_ops,high-rank,").status == 0
    assert trace.err.endswith("the code 'dead_ops'; did you mean dead-op?\n")
    assert trace.err.count("\n") == 1
    assert trace("check", path, "--ignore", "dead_ops", "--strict").status == 1


def test_a_folder_does_not_pass_over_a_model_that_is_damaged(samples, tmp_path, trace):
    shutil.copy(samples / "unet.pb", tmp_path)
    (tmp_path / "labels.pbtxt").write_text("item { id: 1 }")
    (tmp_path / "absent.onnx").write_text("Entry not found")
    data = (samples / "attention.onnx").read_bytes()
    (tmp_path / "as_text.onnx").write_bytes(data.replace(b"\n", b"\r\n"))
    lines = (samples / "patches.mlir").read_text().splitlines(keepends=True)
    (tmp_path / "stamped.mlir").write_text("".join(f"10:20:30 {line}" for line in lines))
    assert trace("check", tmp_path, "--jobs", "1").status == 2
    assert "4 models: 2 passed, 2 unreadable" in trace.out


def test_a_folder_that_cannot_be_searched_is_named(samples, tmp_path, trace, monkeypatch):
    def scandir(path, usual=os.scandir):
        if path == str(tmp_path / "locked"):  # no mode keeps root out
            raise PermissionError(13, "Permission denied", path)
        return usual(path)

    shutil.copy(samples / "unet.pb", tmp_path)
    (tmp_path / "locked").mkdir()
    monkeypatch.setattr(os, "scandir", scandir)
    assert trace("check", tmp_path).status == 0
    assert "locked is not searched: Permission denied" in trace.err
