import re

import numpy as np
import pytest
from tracer.tui.subjects import subject_of

import tracer
from tests.models import save
from tests.tui.driving import NARROW, browsing, piloted, words
from tracer.cli.main import main
from tracer.engine.record import Options

BEFORE = """g (float[1, 4] x) => (float[1, 4] y) {
    [dense] d = MatMul(x, w)
    [bias] e = Add(d, b)
    [leak] l = LeakyRelu<alpha = 0.1>(e)
    [mix] m = MatMul(l, v)
    [squash] y = Tanh(m)
}"""
AFTER = """g (float[1, 4] x) => (float[1, 4] y) {
    [fused] e = Gemm(x, w, b)
    [leak2] l = LeakyRelu<alpha = 0.3>(e)
    [mix2] m = MatMul(l, v)
    [squash2] y = Sigmoid(m)
}"""
RNG = np.random.default_rng(1)
WEIGHTS = {k: RNG.normal(size=s).astype("f") for k, s in {"w": (4, 4), "b": 4, "v": (4, 4)}.items()}


@pytest.fixture
def paths(tmp_path):
    return [save(tmp_path / f"{n}.onnx", text, **WEIGHTS) for n, text in enumerate((BEFORE, AFTER))]


def pair(paths):
    return subject_of(paths, tracer.load, Options())


@piloted
async def test_it_opens_on_the_first_divergence_and_steps_on(paths):
    async with browsing(pair(paths)) as user:
        assert user.rows[0] == "whole model ✗ 2 different ≈ 1 rewritten = 1 same"
        at = user.view.rows.cursor
        assert user.rows[at - 2].startswith("≈ rewritten MatMul dense (1, 4) ╭ Gemm fused")
        assert user.rows[at - 1].startswith("Add bias")
        assert user.row.startswith("✗ different LeakyRelu leak (1, 4) LeakyRelu leak2")
        assert re.fullmatch("✗ ▸ mix .* ✗ 1 different = 1 same", user.rows[at + 1])
        assert "alpha 0.1 │ alpha 0.3" in words(user.view.details)
        await user.press("d")
        assert "Tanh" in user.row
        await user.press("D", "y")
        assert user.app.clipboard == "leak leak2"


@piloted
async def test_hiding_searching_and_weights(paths):
    async with browsing(pair(paths), NARROW) as user:
        await user.press("x")
        ops = [row.split()[:2] for row in user.rows if "(1,4)" in row]
        assert ops == [["✗", "LeakyRelu"], ["✗", "Tanh"]]
        await user.press("x", "/", *"gemm", "enter", "s")
        assert "dense" in user.row
        assert user.view.details.text.count(f"min {WEIGHTS['w'].min():.4g}") == 2
        await user.press("escape", "f", *"mix", "enter")
        assert len(user.rows) == 1
        await user.press("d")
        assert "Tanh" in user.row and len(user.rows) > 7


@piloted
async def test_it_folds_and_draws_as_one_model_does(paths):
    async with browsing(pair(paths)) as user:
        await user.press("h")
        assert re.fullmatch("✗ ▸ dense .* ✗ 1 different ≈ 1 rewritten", user.row)
        assert "0.1 before, 0.3 after" in words(user.view.details)
        await user.press("v")
        assert "1 of 4" in user.screen
        await user.press("escape", "plus", "d", "c", "3")
        assert user.op == "mix" and "✗ Tanh → Sigmoid" in user.view.graph.text
        await user.press("less_than_sign")
        assert "Tanh" not in user.screen and "upstream of MatMul mix" in user.screen
        await user.press("1", "g", "2")
        assert "regions are the same" in words(user.view.details)


@piloted
async def test_a_mended_conversion_reloads_as_the_same(paths):
    async with browsing(pair(paths), NARROW) as user:
        save(paths[1], AFTER.replace("0.3", "0.1").replace("Sigmoid", "Tanh"), **WEIGHTS)
        await user.press("r")
        await user.press("x", "s", "j", "y", "d")
        assert "✓ same" in user.screen and len(user.rows) == 1 and "Nothing differs" in user.said


@pytest.mark.parametrize("command", [["browse"], ["diff", "-i"]])
@piloted
async def test_measured_errors_are_a_column(paths, command, monkeypatch):
    subjects = []
    monkeypatch.setattr("tracer.tui.app.run", subjects.append)
    assert main([*command, *paths, "--run"]) == 0
    async with browsing(subjects[0]) as user:
        assert "measured" in user.screen and user.row.endswith("dB") and user.row.count("✗") == 2
        fused = next(row for row in user.rows if "Gemm" in row)
        assert "✗" not in fused and fused.endswith(("dB", "exact"))
        assert "disagrees when run" in words(user.view.details)
        await user.press("O")
        # The ops after the fault are as far off as it is, and add nothing themselves.
        owns = [row.replace("exact", "inf dB").replace("✗", "").split() for row in user.rows]
        errors = [float(cells[-4]) for cells in owns if cells[-3::2] == ["dB", "dB"]]
        assert len(errors) > 2 and errors == sorted(errors) and errors[0] < 20 < errors[-1]
        assert "Tanh" in user.rows[0]


@piloted
async def test_the_manual_has_every_key(paths, samples):
    from tracer.tui.screens.help import commands_of

    manual = (samples.parent / "docs" / "browser.md").read_text(encoding="utf-8")
    async with browsing(pair(paths)) as user:
        keys = [key for command in commands_of(user.view) for key in command.keys.split()]
    assert [key for key in keys if f"`{key}`" not in manual] == []
