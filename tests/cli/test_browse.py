import os
import select
import subprocess
import sys
import time

import onnx
import pytest

import tracer


def test_it_needs_a_terminal(trace, samples):
    assert trace("browse", samples / "attention.onnx").status == 2 and "terminal" in trace.err
    assert trace("browse", "-").status == 2 and "standard input" in trace.err
    with pytest.raises(tracer.InputError, match="terminal"):
        tracer.browse(samples / "attention.onnx")


def test_python_takes_objects_and_options(samples, monkeypatch):
    subjects, path = [], samples / "attention.onnx"
    monkeypatch.setattr("tracer.tui.app.run", subjects.append)
    tracer.browse(onnx.load(path), inputs={"tokens": [2, 5]})
    tracer.browse(path, onnx.load(path))
    one, two = (subject.opened(lambda *_: None) for subject in subjects)
    assert one.trace.main.outputs[0].fact.shape == (2, 4)
    assert (two.comparison.verdict, subjects[1].paths) == ("same", [str(path)])


@pytest.mark.parametrize("command", [["browse"], ["diff", "-i"]])
def test_what_is_open_outlasts_a_new_export(trace, model, monkeypatch, command):
    subjects, path = [], model("g (float[1, 4] x) => (float[1, 4] y) {y = MatMul(x, w)}", w=(4, 4))
    monkeypatch.setattr("tracer.tui.app.run", subjects.append)
    trace(*command, *[path] * len(command))
    opened = subjects[0].opened(lambda *_: None)
    with open(path, "r+b") as file:
        file.write(bytes(os.path.getsize(path)))
    assert all(one.graph.constants[0].constant.read().all() for one in opened.models)


def test_a_plain_trace_imports_neither_textual_nor_graphviz(samples):
    code = (
        "import sys; from tracer.cli.main import main; main(sys.argv[1:]);"
        "sys.exit(bool({'textual', 'graphviz', 'tracer.tui'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", code, samples / "attention.onnx"], check=True)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no pseudo-terminals")
@pytest.mark.parametrize(
    ("name", "awaited", "status"),
    [("attention.onnx", b"whole model", 0), ("none.onnx", b"trace: ", 2)],
)
def test_in_a_terminal(samples, name, awaited, status):
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "tracer", "browse", samples / name]
    process = subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs)
    seen = b""
    try:
        while awaited not in seen and select.select([ours], [], [], 120)[0]:
            seen += os.read(ours, 1 << 16)
        os.write(ours, b"q")
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            if select.select([ours], [], [], 0.1)[0]:
                seen += os.read(ours, 1 << 16)
    finally:
        process.kill()
        os.close(ours)
        os.close(theirs)
    assert (process.wait(), awaited in seen, b"Traceback" in seen) == (status, True, False)


def test_a_module_of_the_user_called_tui_is_not_in_the_way(samples, tmp_path):
    (tmp_path / "tui.py").write_text("raise SystemExit('the wrong tui')")
    script = tmp_path / "mine.py"
    script.write_text(f"import tracer; tracer.browse({str(samples / 'attention.onnx')!r})")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert "InputError" in done.stderr
    assert "terminal" in done.stderr.splitlines()[-1]
