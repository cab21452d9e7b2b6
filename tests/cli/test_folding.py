"""What keeps the log short: --fold, shortened names and formulas, and the guide."""

import re
import subprocess
import sys

import numpy as np
import pytest

from tracer.cli.main import COMMANDS
from tracer.render.quoting import input_flags
from tracer.render.style import elided


@pytest.mark.parametrize(
    "name",
    [
        "/model/layers.25/self_attn/q_proj/MatMul",
        "net.model.decoder.layers.25.post_attention_layernorm",
        "StatefulPartitionedCall/model/encoder/layer_25/attention/output/dense/BiasAdd",
        "#312 efficientnet/block25a_expand_conv/Conv2D_with_a_long_tail",
    ],
)
def test_a_shortened_name_keeps_its_layer_number_and_its_end(name):
    for width in range(14, len(name)):
        short = elided(name, width)
        assert len(short) <= width and "25" in short and short.endswith(name[-4:]), short


def test_many_results_are_counted(model, trace):
    names = ", ".join(f"p{n}" for n in range(500))
    path = model(f"g (float[500,N] x) => (float[?,?] p0) {{ {names} = Split(x) }}")
    assert "500 x (1, N)" in trace(path, "--ignore-declared").out


def test_a_long_formula_is_spelt_once(model, trace):
    a, b, c = (letter * 40 for letter in "abc")
    text = f"""g (float[{a}] x, float[{b}] y, float[{c}] z) => (float[?] out) {{
        all = Concat<axis=0>(x, y, z)  out = Relu(all) }}"""
    log = trace(path := model(text)).out
    assert log.count("($1,)") == 3 and f"$1 = {a} + {b} + {c}\n" in log
    assert trace.json(path)["outputs"][0]["shape"] == [f"{a} + {b} + {c}"]


def test_no_line_has_thousands_of_characters(model, trace):
    name, zeros = "n" * 5000, ",".join("0" * 99)
    text = f"""g (float[2] {name}) => (float[?] y) {{
        w = Constant<value=float[99] {{{zeros}}}>()  [{name}x] y = Add({name}, w) }}"""
    path = model(text)
    for words in (
        [path],
        ["summary", path],
        ["check", path],
        ["why", path, name],
        ["why", path, name + "?"],
    ):
        assert (trace(*words).status == 2) == (words[-1] == name + "?"), trace.err
        assert 0 < max(map(len, (trace.out + trace.err).splitlines())) <= 800
    assert trace.json(path)["inputs"][0]["name"] == name


def stack(model, widths):
    """Residual layers, behind a Reshape whose target is computed."""
    lines = ["n = Shape<end=1>(x)  to = Concat<axis=0>(n, eight)  h0 = Reshape(x, to)"]
    weights = {"eight": np.array([8])}
    for at, width in enumerate(widths):
        weights |= {f"up{at}": (8, 16), f"down{at}": (width, 8)}
        lines.append(
            f"""a{at} = MatMul(h{at}, up{at})  b{at} = Relu(a{at})
            c{at} = MatMul(b{at}, down{at})  h{at + 1} = Add(h{at}, c{at})"""
        )
    text = f"g (float[N,2,4] x) => (float[?,?] h{len(widths)}) {{ {' '.join(lines)} }}"
    return model(text, **weights)


def test_a_folded_log_accounts_for_every_op(model, trace):
    log = trace(stack(model, [16] * 6), "--fold").out
    shown = re.findall(r"^\[ *\d+/27\] (\w+)", log, re.MULTILINE)
    assert shown == ["Reshape", "MatMul", "Relu", "MatMul", "Add"]
    assert "-- and 5 more like it; the last gives (N, 8)" in log
    assert "--fold hides 20 ops in repeats and 2 ops on shapes and masks" in log


def test_folding_hides_no_error(model, trace):
    log = trace(stack(model, [16, 16, 16, 16, 15, 16]), "--fold").out
    assert trace.status == 1 and re.search(r"c4 .*<- error", log)


def test_the_guide(trace):
    guide = trace("help").out
    assert trace.status == 0 and all(name in guide for name in COMMANDS)
    assert len(guide.splitlines()) < 24 and max(map(len, guide.splitlines())) <= 80
    assert (trace().out, trace.status) == (guide, 2)
    with pytest.raises(SystemExit):
        trace("help", "summary")
    assert "--depth" in trace.capsys.readouterr().out


@pytest.mark.skipif(sys.platform == "win32", reason="its shell has no braces")
def test_the_shell_spells_out_the_flags_of_like_inputs():
    like = {f"past.{n}.{part}": [1, 3] for n in range(30) for part in ("key", "value")}
    flags = input_flags({"x y": [2]} | like)
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {flags}"], text=True)
    assert len(flags) < 70
    assert words.splitlines() == ["--input", "x y=2", *[f"--input={name}=1,3" for name in like]]


def test_a_weight_of_another_type_is_named(samples, trace):
    lines = trace(samples / "mobilenet.xml").out.splitlines()
    assert {line.split("] ")[1].split()[0] for line in lines if "weight float16" in line} == {
        "Convert"
    }
