"""Small files that ask for endless work, run under a cap on memory and on processor time."""

import gzip
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import onnx
import pytest

from tests.models import save

resource = pytest.importorskip("resource")

TRACE = [sys.executable, "-m", "tracer"]
MOST_BYTES, MOST_SECONDS = 1 << 30, 30
VAST = 10**9
FUNCTION = '<domain: "acme", opset_import: ["" : 18, "acme" : 1]> '


def chain(signature, step, count=60):
    body = " ".join(step.format(i=i, j=i + 1) for i in range(count))
    return f"g ({signature}) => ({signature.partition('[')[0]}[] a{count}) {{ {body} }}"


def nested_loops(i):
    if i == 20:
        return "w20 = Concat <axis = 0> (v20, v20)"
    signature = f"(int64 i{i}, bool c{i}, float[] v{i + 1}) => (bool d{i}, float[] w{i + 1})"
    body = f"d{i} = Identity(c{i}) {nested_loops(i + 1)}"
    return f"w{i} = Loop(n, , v{i}) <body = b {signature} {{ {body} }}>"


def doubling(first, step, last):
    return first + "".join(step.format(i=i, j=i + 1) for i in range(60)) + last


ONNX = {
    "a vast rank": (f"g (float[{','.join('2' * 50_000)}] x) => (float[] y) {{ y = Abs(x) }}", 2),
    "a vast list of axes": (
        f"g (float[4] x, int64[{VAST}] s) => (float[] y) {{ y = Unsqueeze(x, s) }}",
        0,
    ),
    "a rank that doubles": (chain("int64[2,2] a0", "a{j} = Gather(a{i}, a{i})"), 0),
    "a size that squares": (chain("float[3] a0", "s{i} = Shape(a{i}) a{j} = Tile(a{i}, s{i})"), 0),
    "a vast empty tensor": (
        "g () => (int64[] y) { a = ConstantOfShape <value = int64[1] {1}> (s) y = ReduceSum(a) }",
        0,
    ),
    "calls that double": (
        doubling(
            "g (float[1] x) => (float[] y) { y = acme.f0(x) }",
            FUNCTION + "f{i} (a) => (c) {{ b = acme.f{j}(a) c = acme.f{j}(b) }}",
            "",
        ),
        2,
    ),
    "nested loops": (f"g (float[1] v0, int64 n) => (float[] w0) {{ {nested_loops(0)} }}", 0),
}

TEXTS = {
    "entities": (
        doubling(
            '<!DOCTYPE net [<!ENTITY e0 "a">',
            '<!ENTITY e{j} "&e{i};&e{i};">',
            ']><net name="&e60;" version="11"><layers/></net>',
        ),
        "entity",
    ),
    "type aliases": (
        doubling(
            "!t0 = tensor<f32>\n",
            "!t{j} = tuple<!t{i}, !t{i}>\n",
            "func.func @main(%a: !t60) { return }",
        ),
        "expands",
    ),
    "nested modules": ("module {" * 50_000 + "func.func @main(", "nested"),
    "nested messages": ("node { attr { value { " + "func { attr { value { " * 5000, "nested"),
    "nested JSON": ('{"modelTopology": ' + "[" * 100_000 + "]" * 100_000 + "}", "nested"),
    "a vast constant": (
        '{"modelTopology": {}, "weightsManifest": [{"paths": [], "weights": [{"name": "w", '
        f'"shape": {[10**18] * 200_000}}}]}}]}}',
        "axes",
    ),
    "endless strings": ("func.func @main() {\n a.b loc(" + '\\"' * 300_000, "truncated"),
    "an endless word among resources": (
        "func.func @main() { return %a }\n{-# " + "a" * 500_000 + " #-}",
        "uses %a",
    ),
    "stated results": (
        "".join(
            f'node {{ name: "y{i}" op: "Unpack" attr {{ key: "num" value {{ i: 65000 }} }} }}'
            for i in range(2000)
        ),
        "results",
    ),
}


def capped(*words):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
        if sys.platform == "linux":
            resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))

    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.run(
        [*TRACE, *words], capture_output=True, text=True, preexec_fn=cap, env=environment
    )


@pytest.mark.parametrize("name", ONNX)
def test_a_graph_that_explodes_ends(name, tmp_path):
    text, status = ONNX[name]
    weights = {"s": np.array([1 << 40, 0, 1 << 40])} if "empty" in name else {}
    done = capped(save(tmp_path / "model.onnx", text, **weights))
    assert done.returncode == status, done.stderr
    assert done.stderr.count("\n") == status // 2


@pytest.mark.parametrize("name", TEXTS)
def test_a_text_that_explodes_is_refused(name, tmp_path):
    text, word = TEXTS[name]
    (tmp_path / "model").write_text(text)
    done = capped(tmp_path / "model")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert word in done.stderr


@pytest.mark.parametrize("command", [["check", "--weights"], ["summary"]])
def test_a_vast_splat_is_not_expanded(command, tmp_path):
    kind = f"tensor<{VAST}x100xf32>"
    body = f"%0 = stablehlo.constant dense<1.0> : {kind}\n%1 = stablehlo.abs %0 : {kind}"
    (tmp_path / "model").write_text(f"func.func @main() {{\n{body}\nreturn }}")
    assert capped(*command, tmp_path / "model").returncode == 0


def test_bombs_are_refused(tmp_path):
    (tmp_path / "model.gz").write_bytes(gzip.compress(bytes(1 << 20)) * 300)
    with zipfile.ZipFile(tmp_path / "model.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("saved_model.pb", bytes(70 << 20))
    for name in ("model.gz", "model.zip"):
        done = capped(tmp_path / name)
        assert done.returncode == 2
        assert "more than the limit of 64 MB" in done.stderr


def test_more_weight_files_than_may_be_open_by_default(tmp_path):
    weights = {f"w{index}": (300,) for index in range(600)}
    path = save(tmp_path / "model.onnx", "g () => (float[] y) { y = Abs(w599) }", **weights)
    onnx.save(onnx.load(path), path, save_as_external_data=True, all_tensors_to_one_file=False)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    done = subprocess.run(
        [*TRACE, "check", "--weights", path],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, most)),
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert b"missing-weights" not in done.stdout


@pytest.mark.parametrize("to_whole_job", [True, False])
@pytest.mark.parametrize("command", [[], ["check", "--jobs", "2"]])
def test_ctrl_c_ends_cleanly(command, to_whole_job, samples, tmp_path):
    """The model is a pipe, so the command is at work when the pipe opens, and stays so."""
    os.mkfifo(tmp_path / "model")
    others = [samples / "attention.onnx"] if command else []
    process = subprocess.Popen(
        [*TRACE, *command, tmp_path / "model", *others],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    with open(tmp_path / "model", "wb"):
        (os.killpg if to_whole_job else os.kill)(process.pid, signal.SIGINT)
        assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode == 130
