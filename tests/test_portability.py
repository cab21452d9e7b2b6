"""What differs on Windows, as far as any system can show it."""

import errno
import io
import mmap
import os
import shlex
import sys
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

import tracer
from tracer.cli import terminal
from tracer.cli.terminal import prepare_streams
from tracer.formats import copies
from tracer.ir.constant import Constant
from tracer.render.quoting import shell_word

DENSE = "g (float[1, 600] x) => (float[1, 600] y) { y = MatMul(x, w) }"


@pytest.mark.parametrize("is_external", [False, True])
def test_a_loaded_model_outlasts_its_files(model, tmp_path, is_external):
    path = model(DENSE, w=(600, 600))
    weight = onnx.numpy_helper.to_array(onnx.load(path).graph.initializer[0])
    onnx.save(onnx.load(path), path, save_as_external_data=is_external, location="weights")
    loaded = tracer.load(path)
    for file in list(tmp_path.iterdir()):
        file.write_bytes(bytes(file.stat().st_size))
        file.unlink()
    assert np.array_equal(loaded.graph.constants[0].constant.read(), weight)


def test_a_result_needs_no_more_of_its_files(samples, monkeypatch):
    result = tracer.trace(samples / "broken_head.onnx")
    monkeypatch.delattr(Constant, "load")
    assert "fix" in str(result)
    assert result.to_json()["diagnostics"][0]["fix"]


def test_a_diff_outlasts_its_files_without_a_copy(model, tmp_path, monkeypatch):
    before, after = tmp_path / "before.onnx", tmp_path / "after.onnx"
    changed = DENSE.replace("y = MatMul(x", "r = Relu(x) y = MatMul(r")
    for path, text in ((before, DENSE), (after, changed)):
        onnx.save(onnx.load(model(text, w=(600, 600))), path)
    first = tracer.diff(before, after)
    expected = str(first), first._repr_html_(), first.to_json()
    monkeypatch.delattr(copies, "Copier")
    result = tracer.diff(before, after)
    for path in (before, after):
        path.write_bytes(bytes(path.stat().st_size))
    result.to_json().clear()
    assert result.verdict == "different"
    assert (str(result), result._repr_html_(), result.to_json()) == expected


def test_files_past_the_allowance_are_mapped_in_place(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "MOST_COPIED", 10)
    (tmp_path / "six").write_bytes(b"123456")
    copier = copies.Copier()
    assert [type(copier(str(tmp_path / "six"))) for _ in range(2)] == [bytes, mmap.mmap]


def test_check_expands_wildcards(trace, samples):
    document = trace.json("check", samples / "mobilenet.*l*", "--jobs", "1")
    names = [os.path.basename(one["path"]) for one in document["models"]]
    assert names == ["mobilenet.tflite", "mobilenet.xml"]
    assert trace("check", samples / "*.none").status == 2


@pytest.mark.parametrize("text", ["x=1,3", "it's=DIMS", "%0=DIMS", "a b;c=2*N"])
def test_a_suggested_word_survives_a_posix_shell(monkeypatch, text):
    monkeypatch.setattr(sys, "platform", "darwin")
    assert shlex.split(shell_word(text)) == [text]


def test_a_suggested_word_has_no_single_quotes_on_windows(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    assert [shell_word("x:0=1,3"), shell_word("a b=2*N")] == ["x:0=1,3", '"a b=2*N"']


def test_redirected_output_is_utf8_with_plain_newlines(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "cp1252", newline="\r\n")
    monkeypatch.setitem(sys.modules, "colorama", SimpleNamespace(just_fix_windows_console=list))
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(sys, "stdout", pipe)
    monkeypatch.setattr(sys, "stderr", pipe)
    prepare_streams()
    terminal.write(["▁ 层"])
    assert pipe.buffer.getvalue() == "▁ 层\n".encode()


@pytest.mark.parametrize(("code", "status"), [(errno.EINVAL, 0), (errno.ENOSPC, 2)])
def test_a_closed_pipe_is_no_error_but_a_full_disk_is(trace, tmp_path, monkeypatch, code, status):
    def write(text):
        raise OSError(code, os.strerror(code))

    with open(tmp_path / "out", "w") as file, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", SimpleNamespace(write=write, fileno=file.fileno))
        assert trace("completion", "bash").status == status
