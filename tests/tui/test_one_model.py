import re
import shutil
import threading

import numpy as np
import onnx
import pytest
from textual.events import Key
from tracer.tui.app import Browser
from tracer.tui.screens.help import Help, commands_of
from tracer.tui.screens.model import ModelScreen
from tracer.tui.screens.what_if import WhatIf
from tracer.tui.subjects import OneModel, subject_of

import tracer
from tests.tui.driving import NARROW, browsing, piloted, words
from tracer.engine.record import Options
from tracer.render.browser.details import findings_from
from tracer.render.browser.model_rows import ModelRows

FORK = """g (float[N, 4] x) => (float[N, 4] y) {
    [a/relu] r = Relu(x)
    [a/dense] d = MatMul(r, w)
    [b/soft] s = Softmax<axis = 1>(r)
    [b/sum] y = Add(d, s)
}"""
WEIGHT = np.arange(16, dtype="float32").reshape(4, 4)
TWO_FAULTS = """g (float[2, 4] x, float[3] u) => (float[?] y, float[?] z) {
    [first] r = Relu(x)
    [strange] y = acme.Odd(r)
    [wrong] z = Add(r, u)
}"""


@pytest.fixture
def fork(model):
    return model(FORK, w=WEIGHT)


@piloted
async def test_moving_and_folding(fork):
    async with browsing(fork) as user:
        assert user.rows[1:4] == ["input x (N, 4)", "▾ a 16 100%", "Relu relu (N, 4)"]
        await user.press("j", "down", "j", "j", "k")
        assert user.op == "a/relu"
        await user.press("h")
        assert user.row.startswith("▸ a ")
        assert "1 Relu, 1 MatMul" in words(user.view.details)
        await user.press("l", "G")
        assert (len(user.rows), user.row) == (8, "output y (N, 4)")
        await user.press("minus", "g", "j")
        assert (len(user.rows), user.op) == (6, "x")
        await user.press("j", "space")
        assert len(user.rows) == 8
        await user.press("minus", "plus", "pagedown")
        assert (len(user.rows), user.view.rows.cursor) == (8, 7)


@piloted
async def test_walking_the_graph_and_back(fork):
    async with browsing(fork) as user:
        await user.press("minus", "j", "c")
        assert user.op == "a/relu"
        graph = user.view.graph.text
        assert graph.index("input") < graph.index("Relu") < graph.index("MatMul")
        assert graph.count("(N, 4)") == 6
        await user.press("c", "j", "enter")
        assert user.op == "b/soft"
        await user.press("c", "p", "escape")
        assert user.op == "b/sum"
        await user.press("[", "[")
        assert user.op == "a/relu"
        await user.press("]", "p", "p", "p")
        assert (user.op, user.said) == ("x", ["No op is its producer"])


@piloted
async def test_search_and_filter(fork):
    async with browsing(fork) as user:
        await user.press("j", "/", *"sof")
        assert user.op == "b/soft"
        await user.press("ctrl+u", *"a/", "enter")
        assert (user.op, "2 matches" in user.screen) == ("a/relu", True)
        await user.press("n")
        assert user.op == "a/dense"
        await user.press("N", "[")
        assert user.op == "x"
        await user.press("escape", "f", *"attr:axis", "enter")
        assert user.rows == ["Softmax b/soft (N, 4)"]
        await user.press("c")
        assert (user.op, len(user.rows), user.view.bar.display) == ("b/sum", 8, False)
        await user.press("f", *"zz", "enter", *"jpcwsvyY-<oO2jJ1", "space")
        assert "nothing to show" in user.screen
        await user.press("escape", "escape")
        assert user.op == "b/sum"


@piloted
async def test_details_why_weights_and_copying(fork):
    async with browsing(fork) as user:
        await user.press(*"jjjj")
        shown = words(user.view.details)
        assert "16*N MACs" in shown and "(4, 4) float32 constant w" in shown
        assert "mean" not in shown
        await user.press("s")
        assert "min 0 max 15 mean 7.5 std 4.61 zeros 6.2%" in words(user.view.details)
        assert "█" in user.view.details.text
        await user.press("w")
        assert "axis 0 of the input x" in words(user.view.details)
        await user.press("y")
        assert user.app.clipboard == "a/dense"
        await user.press("j", "Y")
        assert user.app.clipboard == "(N, 4)"
        assert "Why" not in user.view.details.text and "axis 1" in words(user.view.details)


@piloted
async def test_it_opens_on_the_error_and_steps_through_findings(model):
    async with browsing(model(TWO_FAULTS), NARROW) as user:
        assert user.row.startswith("✗ Add wrong")
        assert "✗ error: wrong (Add)" in user.screen
        await user.press("e")
        assert user.row.startswith("! Odd strange")
        assert "! warning: there is no rule for Odd" in user.screen
        await user.press("E")
        assert user.op == "wrong"


@piloted
async def test_a_proved_fix_is_in_sight(samples):
    async with browsing(samples / "broken_head.onnx", NARROW) as user:
        assert user.op == "head/reshape"
        assert "fix (traced again, no errors)" in user.screen and "careful" in user.screen
        lines = findings_from(user.view.sheet, 0, 40, 6)
        assert [line[0].text.split()[0] for line in lines[:3]] == ["✗", "fix", "careful:"]


@piloted
async def test_what_if_marks_changed_rows_and_refuses_bad_edits(model):
    async with browsing(model(TWO_FAULTS), NARROW) as user:
        await user.press("i", "down", *"4+", "enter")
        assert isinstance(user.app.screen, WhatIf) and "✗" in str(user.app.screen.problem.content)
        await user.press("backspace", "enter")
        assert not user.view.sheet.report.errors
        assert [row.split()[2] for row in user.rows if "Δ" in row] == ["u", "wrong", "z"]
        await user.press("u")
        assert user.view.sheet.report.errors and "Δ" not in user.screen


@piloted
async def test_what_if_sets_a_dim_by_its_symbol_and_frees_it(model):
    text = "g (float[N, C] x, float[N, C] u) => (float[N, C] y) {y = Add(x, u)}"
    async with browsing(model(text), NARROW) as user:
        await user.press("i", "x", "enter")
        assert "whole number" in user.screen
        await user.press("backspace", "3", "enter")
        assert user.rows[-1].endswith("(3, C)")
        await user.press("i", *"C=5 N=2", "enter")
        assert user.rows[-1].endswith("(2, 5)")
        await user.press("i", "backspace", "enter")
        assert user.rows[-1].endswith("(N, 5)")


@piloted
async def test_an_edit_right_after_an_undo_starts_from_the_undone_model(model, monkeypatch):
    text = "g (float[N, C] x) => (float[N, C] y) {y = Relu(x)}"
    async with browsing(model(text), NARROW) as user:
        await user.press("i", "3", "enter")
        typed, traced_again = threading.Event(), ModelRows.traced_again
        monkeypatch.setattr(ModelRows, "traced_again", lambda *a: typed.wait() and traced_again(*a))
        await user.pilot.press("u", "i", "5", "enter")
        typed.set()
        await user.wait()
        assert user.view.edits.dims == {"C": 5} and "reloaded" not in user.screen


@piloted
async def test_what_if_sets_a_missing_constant(samples, tmp_path):
    path = shutil.copy(samples / "unet_tfjs" / "model.json", tmp_path)
    async with browsing(path) as user:
        rows = user.rows
        await user.press("i")
        while (setting := user.app.screen.setting).kind != "missing":
            await user.press("down")
        await user.press("[", "enter")
        assert "JSON" in str(user.app.screen.problem.content)
        await user.press("ctrl+u", "7", "enter")
        assert user.view.edits.constants == {setting.name: 7}
        assert user.view.sheet.old_results
        await user.press("u", "0")
        assert user.rows == rows and user.view.sheet.trace.assumptions


@piloted
async def test_it_reloads_and_survives_a_bad_file(model, fork):
    async def noticed():
        user.app.check_files()
        user.app.check_files()
        await user.wait()

    async with browsing(fork) as user:
        await user.press("i", "down", *"2,4", "enter", "j", "j", "h", "j")
        model(FORK.replace("Add", "Sub"), w=WEIGHT)
        await noticed()
        assert user.op == "b/soft" and user.rows[2].startswith("Δ ▸ a ")
        assert re.search(r"Sub .*\(2, 4\)", user.rows[-2])
        with open(fork, "wb"):
            pass
        await user.press("s")
        assert any("has changed" in text for text in user.said)
        await noticed()
        assert any("Not reloaded" in text for text in user.said) and user.op == "b/soft"
        model(FORK, w=WEIGHT)
        await user.press("r")
        assert re.search(r"Add .*\(2, 4\)", user.rows[-2])
        model(FORK.replace("(x)", "(u)").replace("] x)", "] u)"), w=WEIGHT)
        await noticed()
        assert user.rows[1] == "input u (N, 4)" and not user.view.edits


@piloted
async def test_a_bad_file_ends_with_a_message(tmp_path):
    subject = subject_of([tmp_path / "absent.onnx"], tracer.load, Options())
    assert "absent.onnx" in await Browser(subject).run_async(headless=True)


@piloted
async def test_a_stray_stop_iteration_is_told_and_not_awaited_for_ever(monkeypatch):
    monkeypatch.delenv("TRACE_DEBUG")
    subject = OneModel(lambda: next(iter(())), Options())
    assert "bug in trace (StopIteration())" in await Browser(subject).run_async(headless=True)


@piloted
async def test_quitting_while_a_screen_opens_is_no_failure(fork):
    async with browsing(fork) as user:
        user.app.action_help()
        user.app.exit()
    assert (user.app.return_value, user.app.return_code) == (None, 0)


@piloted
async def test_a_key_for_a_screen_that_is_still_opening_is_dropped(fork):
    async with browsing(fork) as user:
        screen = ModelScreen(user.view.sheet, user.app.is_stale)
        user.app.push_screen(screen)
        assert not await user.app.run_action("search(False)", screen)
        await user.wait()
        assert "/ Search" in user.screen


@piloted
async def test_keys_that_arrive_together_all_count(fork):
    async with browsing(fork) as user:
        for key in "jjjjs":
            user.app.post_message(Key(key, key))
        await user.wait()
        assert "mean 7.5" in words(user.view.details)


@piloted
async def test_a_short_terminal_keeps_most_rows_for_the_list(fork):
    async with browsing(fork, (100, 14)) as user:
        assert user.view.rows.room.height > user.view.details.room.height > 0


@piloted
async def test_names_stay_text(fork):
    name = "[/bold][@click=app.quit]\x1b[31m$x"
    proto = onnx.load(fork)
    proto.graph.node[1].name = proto.graph.initializer[0].name = proto.graph.node[1].input[1] = name
    onnx.save(proto, fork)
    spelled = name.replace("\x1b", "\\x1b")
    async with browsing(fork) as user:
        await user.press("j", "c", "c")
        assert "Which consumer?" in user.screen and "\x1b" not in user.screen
        for keys in (["enter", "y"], ["less_than_sign"], ["s"], ["w"], ["v"], ["v", "i"]):
            await user.press(*keys)
            assert spelled in user.screen and "\x1b" not in user.screen, keys
        assert user.app.clipboard == spelled


@piloted
async def test_the_mouse(fork):
    async with browsing(fork) as user:
        await user.pilot.click("#rows", offset=(5, 3))
        assert user.row.startswith("▾ a ")
        await user.pilot.click("#rows", offset=(5, 3))
        await user.wait()
        assert user.row.startswith("▸ a ")
        lines = user.view.graph.text.split("\n")
        y = next(n for n, line in enumerate(lines) if "Softmax" in line)
        await user.pilot.click("#graph", offset=(lines[y].index("Softmax") + 3, y + 1))
        await user.wait()
        assert user.op == "b/soft"


@piloted
async def test_panes_help_palette_and_themes(fork):
    def in_view():
        return [pane.id for pane in user.view.deck.panes if pane.display]

    async with browsing(fork, NARROW) as user:
        assert in_view() == ["rows", "details"] and "q Quit" in user.screen
        await user.press("3", "tab")
        assert in_view() == ["rows", "findings"]
        await user.press("z")
        assert in_view() == ["findings"]
        await user.press("escape")
        await user.pilot.resize_terminal(160, 50)
        await user.press("t", "?")
        assert len(in_view()) == 4 and not user.app.current_theme.dark
        assert isinstance(user.app.screen, Help) and "Fold or unfold" in user.screen
        await user.press("escape", "j", ":", *"consumer")
        await user.press("enter")
        await user.press("ctrl+p")
        assert "Search for commands" in user.screen
        assert user.op == "a/relu"


@piloted
async def test_a_long_list_keeps_the_cursor_in_view(model):
    ops = "\n".join(f"[op{n}] t{n + 1} = Relu(t{n})" for n in range(200))
    async with browsing(model(f"g (float[2] t0) => (float[2] t200) {{{ops}}}"), NARROW) as user:
        await user.press("/", *"op150", "enter", "4")
        assert "op150" in user.screen and "op152" in user.screen and "op3 " not in user.screen
        await user.press("1", *"j" * 12, "k")
        top = user.view.rows.scroll_offset.y
        drawn = [" ".join(line[1:-2].split()) for line in user.screen.split("\n")[2:8]]
        assert drawn == user.lines[top : top + 6] and "op161" in user.screen and user.op == "op161"


@piloted
async def test_the_manual_has_every_key(fork, samples):
    manual = (samples.parent / "docs" / "browser.md").read_text(encoding="utf-8")
    async with browsing(fork) as user:
        keys = [key for command in commands_of(user.view) for key in command.keys.split()]
    assert [key for key in keys if f"`{key}`" not in manual] == []
