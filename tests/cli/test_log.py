import json
import os
import pty
import re
import subprocess
import sys

import onnx
import pytest

import tracer

NET = """g (float[N,3,H,W] x) => (float[?,?,?,?] y) {
    [net/stem/conv] a = Conv<strides=[2,2], pads=[1,1,1,1]>(x, w)
    [net/stem/relu] b = Relu(a)
    [net/head/dims] dims = Shape(b)
    [net/head/half] c, unused = Split<axis=1, num_outputs=2>(b)
    [net/head/two] two = Constant<value=float {2}>()
    [net/head/scale] y = Mul(c, two)
}"""

LOG = """\
model.onnx  ONNX model, opset 18, 5 ops + 2 constants, 216 weights
input  x  float32  (N, 3, H, W)
names are under net/

[1/5] Conv   stem/conv   (N, 8, (H + 1)//2, (W + 1)//2)
[2/5] Relu   stem/relu   (N, 8, (H + 1)//2, (W + 1)//2)
[3/5] Shape  head/dims   (4,) = [N, 8, (H + 1)//2, (W + 1)//2]
[4/5] Split  head/half   (N, 4, (H + 1)//2, (W + 1)//2), (N, 4, (H + 1)//2, (W + 1)//2)
[5/5] Mul    head/scale  (N, 4, (H + 1)//2, (W + 1)//2)

output y  float32  (N, 4, (H + 1)//2, (W + 1)//2)
"""

OLD_LOG = """\
[SSAConverter] Converting function main ...
[SSAConverter] [1/9] Converting op type: 'Placeholder', name: 'x', output_shape: (-1, 3, 8, 6).
[SSAConverter] [2/9] Converting op type: 'Const', name: 'w', output_shape: (8, 3, 3, 3).
[SSAConverter] [3/9] Converting op type: 'Conv', name: 'net/stem/conv', output_shape: (-1, 8, 4, 3).
[SSAConverter] [4/9] Converting op type: 'Relu', name: 'net/stem/relu', output_shape: (-1, 8, 4, 3).
[SSAConverter] [5/9] Converting op type: 'Shape', name: 'net/head/dims', output_shape: (4,).
[SSAConverter] [6/9] Converting op type: 'Split', name: 'net/head/half'.
[SSAConverter] [7/9] Converting op type: 'get_tuple', name: 'gto_1', output_shape: (-1, 4, 4, 3).
[SSAConverter] [8/9] Converting op type: 'Constant', name: 'net/head/two'.
[SSAConverter] [9/9] Converting op type: 'Mul', name: 'net/head/scale', output_shape: (-1, 4, 4, 3).
"""

COMMAND = [sys.executable, "-m", "tracer"]


@pytest.fixture
def path(model, monkeypatch, tmp_path):
    model(NET, w=(8, 3, 3, 3))
    monkeypatch.chdir(tmp_path)
    return "model.onnx"


def test_the_log_and_the_python_result_are_the_same(trace, path):
    assert trace(path, "--ignore-declared").out == LOG
    assert trace.status == 0
    assert f"{tracer.trace(tracer.load(path), ignore_declared=True)}\n" == LOG
    assert trace.json(path) == tracer.trace(path).to_json()


def test_the_coremltools_grammar(trace, path):
    assert trace(path, "--style", "coremltools", "--input", "N,3,8,6").out == OLD_LOG


def listed(text):
    return re.findall(r"^\[\d+/\d+\] \w+ +(\S+)", text, re.M)


def test_all_shows_constants_and_whole_names(trace, path):
    assert listed(trace(path, "--all").out)[-2:] == ["net/head/two", "net/head/scale"]


@pytest.mark.parametrize(
    ("words", "names"),
    [
        (["--op", "conv,S*"], ["stem/conv", "head/dims", "head/half"]),
        (["--name", "STEM"], ["stem/conv", "stem/relu"]),
        (["--name", "head", "--op", "Mul"], ["head/scale"]),
    ],
)
def test_filters(trace, path, words, names):
    assert listed(trace(path, *words).out) == names
    assert [op["name"] for op in trace.json(path, *words)["ops"]] == [f"net/{n}" for n in names]


@pytest.mark.parametrize("text", ["x=1,3,8,6", "1,3,8,6", "1x3x8x6", "[1, 3, 8, 6]", "x=(1,3,8,6)"])
def test_the_ways_to_write_a_shape(trace, path, text):
    assert trace.json(path, "--input", text)["inputs"][0]["shape"] == [1, 3, 8, 6]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--input", "image=1"], "no input named 'image'"),
        (["--input", "1,3,8.5,6"], "not a size"),
        (["--dim", "N"], "NAME=VALUE"),
        (["--dim", "N=-1"], "whole number"),
        (["--const", "w=[1,"], "JSON"),
        (["--jsn"], "--jsn"),
    ],
)
def test_a_bad_call_is_one_message_and_status_2(trace, path, words, cause):
    result = trace(path, *words)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err


def test_a_shape_error_is_status_1(trace, samples):
    assert trace(samples / "broken_head.onnx").status == 1
    assert "<- error" in trace.out


@pytest.mark.parametrize(
    "words", [[], ["--all"], ["--style", "coremltools"], ["--input", "1,5,8,6"], ["--input", "q=1"]]
)
def test_text_from_a_model_cannot_drive_the_terminal(trace, path, words):
    hostile = "\x1b[2J\x07\u202e\n[bold]"
    graph = onnx.load(path)
    for node in graph.graph.node:
        node.name += hostile
    graph.graph.input[0].name = graph.graph.node[0].input[0] = hostile
    graph.graph.node[1].op_type += hostile
    onnx.save(graph, path)
    for command in ([path], ["check", path], ["summary", path], ["why", path, "a"]):
        result = trace(*command, *(words if command == [path] else []))
        assert not set(result.out + result.err) & set("\x1b\x07\u202e")
        assert "\n[bold]" not in result.out + result.err


def test_standard_input(samples):
    data = (samples / "attention.onnx").read_bytes()
    done = subprocess.run([*COMMAND, "-", "--json"], input=data, capture_output=True, check=True)
    assert json.loads(done.stdout)["outputs"][0]["shape"] == ["batch", 4]


def test_a_reader_that_leaves_early_gets_no_complaint(samples):
    reading, writing = os.pipe()
    os.close(reading)
    words = [*COMMAND, samples / "unet.pb"]
    done = subprocess.run(words, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_colour_on_a_terminal_unless_refused(path, no_color):
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run([*COMMAND, path], stdout=theirs, env=environment, check=True)
    assert (b"\x1b[" in os.read(ours, 4096)) == (not no_color)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize(
    "sample",
    ["attention.onnx", "unet.pb", "unet_tfjs", "mobilenet.tflite", "mobilenet.xml", "patches.mlir"],
)
def test_a_plain_trace_imports_no_framework(samples, sample):
    script = "import sys; from tracer.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    words = [sys.executable, "-c", script, samples / sample]
    output = subprocess.run(words, capture_output=True, text=True, check=True).stdout
    loaded = {name.partition(".")[0] for name in output.splitlines()[-1].split()}
    heavy = {"onnx", "tensorflow", "torch", "coremltools", "textual", "jax", "openvino", "rich"}
    assert "tracer" in loaded
    assert not loaded & {*heavy, "numpy"}
    assert "tracer.steps.graph" not in output.splitlines()[-1].split()


def test_ops_lists_the_rules_of_a_format(trace):
    assert "tflite CONV_2D" in trace("ops", "tflite").out.splitlines()
    assert "Conv" in trace.json("ops")["dialects"]["onnx"]
    assert trace("ops", "caffe").status == 2
