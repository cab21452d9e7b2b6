"""No command changes its input, overwrites unasked, or leaves half a file."""

import errno
import os
from pathlib import Path

import onnx
import pytest

from tracer import saving

ADD = "g (float[2] x) => (float[2] y) { y = Add (x, w) }"
pytestmark = pytest.mark.parametrize("command", [["annotate"], ["extract", "--to", "y"]])


def test_a_file_is_replaced_only_by_force(trace, model, tmp_path, command):
    out, path = tmp_path / "out", model(ADD, w=(2,))
    out.write_text("mine")
    assert (trace(*command, path, "-o", out).status, out.read_text()) == (2, "mine")
    assert trace(*command, path, "-o", out, "--force").status == 0
    assert onnx.load(out).graph.node


def test_the_input_is_never_replaced(trace, model, tmp_path, command):
    path = model(ADD, w=(2,))
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="w", size_threshold=0)
    (tmp_path / "link").symlink_to(path)
    for target in (Path(path), tmp_path / "link", tmp_path / "w"):
        before = target.read_bytes()
        for given in (path, tmp_path):
            assert trace(*command, given, "-o", target, "--force").status == 2
            assert target.read_bytes() == before


def test_the_model_in_a_folder_is_an_input(trace, model, tmp_path, command):
    path = model(ADD, w=(2,))
    assert trace(*command, tmp_path, "-o", path, "--force").status == 2


def test_a_failed_write_leaves_nothing(trace, model, tmp_path, monkeypatch, command):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = model(ADD, w=(2,))
    monkeypatch.setattr(os, "replace", full)
    assert "No space left" in trace(*command, path, "-o", tmp_path / "out").err
    assert os.listdir(tmp_path) == ["model.onnx"]
    assert "no folder" in trace(*command, path, "-o", tmp_path / "none" / "out").err


@pytest.mark.skipif(os.name == "nt", reason="it has no modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666])
def test_a_replaced_file_keeps_its_mode(trace, model, tmp_path, monkeypatch, command, mode):
    def copy_access(old, draft):
        drafts.append(os.stat(draft))
        usual(old, draft)

    out, link, path = tmp_path / "out", tmp_path / "link", model(ADD, w=(2,))
    out.write_text("mine")
    out.chmod(mode)
    link.symlink_to(out)
    drafts, usual = [], saving._copy_access
    monkeypatch.setattr(saving, "_copy_access", copy_access)
    assert trace(*command, path, "-o", link, "--force").status == 0
    assert (out.read_text(), link.lstat().st_mode) == ("mine", out.stat().st_mode)
    os.utime(out, (0, 0))
    assert trace(*command, path, "-o", out, "--force").status == 0
    assert (out.stat().st_mode & 0o777, out.stat().st_mtime > 0) == (mode, True)
    assert [(one.st_mode & 0o777, one.st_size) for one in drafts] == [(0o600, 0)] * 2


def test_a_link_to_nothing_is_not_followed(trace, model, tmp_path, command):
    link, path = tmp_path / "link", model(ADD, w=(2,))
    link.symlink_to(tmp_path / "elsewhere")
    assert trace(*command, path, "-o", link).status == 2
    assert trace(*command, path, "-o", link, "--force").status == 0
    assert link.lstat().st_mode == os.stat(path).st_mode
    assert not (tmp_path / "elsewhere").exists()
