import re
import shutil
import subprocess
from xml.etree import ElementTree

import onnx
import pytest

from tests.layers import stack
from tests.models import save
from tracer.cli import draw

needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
CHAIN = """g (float[N, 4] x) => (float[N, 4] y) {
    [a/one] p = Relu(x)
    [a/two] q = Tanh(p)
    [three] r = Neg(q)
    [four] y = Abs(r)
}"""


def drawn(trace, tmp_path, *words):
    assert trace("draw", *words, "-o", tmp_path / "out.dot", "--force").status == 0, trace.err
    return (tmp_path / "out.dot").read_text(encoding="utf-8")


def test_dot_needs_no_program_and_the_rest_say_how_to_get_it(trace, samples, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    text = drawn(trace, tmp_path, samples / "broken_head.onnx")
    assert "error: cannot turn" in text and "likely cause: " in text and "fix: " in text
    assert str(samples) not in text
    trace("draw", samples / "broken_head.onnx", "-o", tmp_path / "out.svg")
    assert trace.status == 2 and "apt install graphviz" in trace.err


def test_a_part(trace, model, tmp_path):
    assert drawn(trace, tmp_path, model(CHAIN)).count('label=" (N, 4) "') == 5
    text = drawn(trace, tmp_path, model(CHAIN), "--around", "three", "--depth", "1")
    assert "Tanh" in text and "Abs" in text and "Relu" not in text
    assert "from a/one" in text and "to y" in text
    [centre] = [line for line in text.splitlines() if "(--around)" in line]
    assert "Neg" in centre and "peripheries=2" in centre


def test_a_repeat_is_drawn_once_unless_unfolded(trace, tmp_path):
    path = stack(tmp_path / "model.onnx")
    text = drawn(trace, tmp_path, path)
    assert "8 x " in text and text.count('class="kind-attention"') == 1 and "Softmax" not in text
    assert drawn(trace, tmp_path, path, "--unfold").count("<b>Softmax</b>") == 8


def test_the_copy_that_has_a_fault_is_taken_out_and_opened(trace, tmp_path):
    before = stack(tmp_path / "before.onnx")
    text = drawn(trace, tmp_path, stack(tmp_path / "broken.onnx", wd5=(8, 16)))
    box = next(line for line in text.splitlines() if "kind-error" in line)
    assert "layers.5/mlp/down" in box and "fix: " in box and "5 x " in text
    text = drawn(trace, tmp_path, before, stack(tmp_path / "after.onnx", gates={5: "Tanh"}))
    boxes = [line for line in text.splitlines() if "kind-different" in line]
    assert any("layers.5/mlp/gate" in box and "fix: use relu" in box for box in boxes)
    assert text.count("5 x ") == 2


def test_a_repeat_does_not_look_sound_if_a_later_copy_is_not(trace, tmp_path):
    before = stack(tmp_path / "before.onnx")
    after = stack(tmp_path / "after.onnx", gates=dict.fromkeys((1, 5, 6), "Tanh"))
    lines = drawn(trace, tmp_path, before, after).splitlines()
    assert any("6 x " in line and "different inside" in line for line in lines)


def test_an_input_that_is_an_op_is_in_sight(trace, samples, tmp_path):
    assert drawn(trace, tmp_path, samples / "unet.pb").count('class="kind-input"') == 1


def test_a_repeat_whose_copies_differ_a_little_still_leads_on(trace, tmp_path):
    proto = onnx.load(path := stack(tmp_path / "model.onnx"))
    mix = next(node for node in proto.graph.node if node.name == "/layers.0/attn/mix")
    copy = onnx.helper.make_node("Identity", ["mixed"], mix.output, "/layers.0/attn/copy")
    mix.output[0] = "mixed"
    proto.graph.node.insert(7, copy)
    onnx.save(proto, path)
    text = drawn(trace, tmp_path, path)
    tails, heads = map(set, zip(*re.findall(r"(\w+) -> (\w+)", text)))
    assert "8 x " in text and len(tails - heads) == len(heads - tails) == 1


def test_a_long_list_of_unlike_ops_is_cut_into_parts(trace, model, tmp_path):
    ops = [f"x{n + 1} = Concat<axis = 0>(x{n}, x0)" for n in range(200)]
    text = drawn(
        trace, tmp_path, model(f"g (float[2] x0) => (float[N] x200) {{ {' '.join(ops)} }}")
    )
    assert text.count("class=") < 60


def test_assumed_shapes_are_marked(trace, samples, tmp_path):
    text = drawn(
        trace, tmp_path, shutil.copy(samples / "unet_tfjs" / "model.json", tmp_path), "--unfold"
    )
    assert 'label=" ~(' in text and "~ rests on assumed constants" in text


def test_two_models(trace, model, tmp_path):
    after = save(tmp_path / "after.onnx", CHAIN.replace("Tanh", "Sigmoid"))
    text = drawn(trace, tmp_path, model(CHAIN), after)
    assert text.count("] different") >= 2 and "Tanh" in text and "Sigmoid" in text
    text = drawn(trace, tmp_path, model(CHAIN), after, "--around", "a/one", "--depth", "0")
    assert "Relu" in text and "Abs" not in text


@needs_dot
@pytest.mark.parametrize(
    ("form", "start"), [("svg", b"<?xml"), ("png", b"\x89PNG"), ("pdf", b"%PDF")]
)
def test_each_form(trace, samples, tmp_path, form, start):
    assert trace("draw", samples / "patches.mlir", "-o", tmp_path / f"out.{form}").status == 0
    assert (tmp_path / f"out.{form}").read_bytes().startswith(start)


@needs_dot
def test_a_drawing_whose_frames_graphviz_fails_on_is_laid_out_without(trace, tmp_path, monkeypatch):
    def failing_on_frames(command, run=subprocess.run, **named):
        is_flat = "-Gclusterrank=none" in command
        return run(command, **named) if is_flat else subprocess.CompletedProcess(command, 1)

    monkeypatch.setattr(subprocess, "run", failing_on_frames)
    assert trace("draw", stack(tmp_path / "model.onnx"), "-o", tmp_path / "out.svg").status == 0
    assert "attention" in (tmp_path / "out.svg").read_text("utf-8")


@needs_dot
@pytest.mark.parametrize("name", ["<b>x</b>", 'a"b\\N\\', "&amp;&no;<&>{a|b}:c", "\x1b[0m\n"])
def test_names_stay_text(trace, model, tmp_path, name):
    proto = onnx.load(path := model(CHAIN))
    proto.graph.node[2].name = name.replace("/", "")
    onnx.save(proto, path)
    assert trace("draw", path, "-o", tmp_path / "out.svg").status == 0
    texts = [
        text.replace("\u200b", "")
        for text in ElementTree.parse(tmp_path / "out.svg").getroot().itertext()
    ]
    assert name.replace("/", "").replace("\x1b", "\\x1b").replace("\n", "\\n") in texts


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["-o", "kept.dot"], "--force"),
        (["-o", "out.jpg"], ".svg"),
        (["-o", "nowhere/out.dot"], "no folder"),
        (["-o", "out.dot", "--around", "five"], "five"),
        (["-o", "out.dot", "--depth", "2"], "--around"),
        (["-o", "out.html", "--around", "three"], "whole model"),
        (["-o", "out.svg"], "--around OP"),
        (["-o", "kept.svg", "--force", "--around", "x", "--depth", "1"], "no layout"),
    ],
)
def test_a_refusal_leaves_every_file_as_it_was(trace, model, tmp_path, monkeypatch, words, said):
    def never_done(command, **named):
        raise subprocess.TimeoutExpired(command, named["timeout"])

    path = model(CHAIN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(draw, "MOST_LAID_OUT", 3)
    monkeypatch.setattr(shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", never_done)
    for name in ("kept.dot", "kept.svg"):
        (tmp_path / name).write_text("mine")
    files = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert trace("draw", path, *words).status == 2 and said in trace.err
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == files
