"""Finding one's way in a model by its blocks: lanes, the graph, orders and narrowing."""

import onnx
import pytest

from tests.tui.driving import NARROW, browsing, piloted, words
from tracer.cli.main import main

LAYER = """
    ["layers.{n}/up/MatMul"] u{n} = MatMul(t{n}, a{n})
    ["layers.{n}/Relu"] r{n} = Relu(u{n})
    ["layers.{n}/down/MatMul"] d{n} = MatMul(r{n}, b{n})
    ["layers.{n}/Add"] t{next} = Add(t{n}, d{n})"""
TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.fixture
def stack(model):
    """Twelve residual layers, and two heads of which the second costs more than all of them."""
    layers = "".join(LAYER.format(n=n, next=n + 1) for n in range(12))
    text = f"""g (float[N, 4] t0) => (float[N, 2] few, float[N, 400] many) {{{layers}
        [small] few = MatMul(t12, s)
        [large] many = MatMul(t12, l)
    }}"""
    weights = {f"{k}{n}": shape for n in range(12) for k, shape in (("a", (4, 8)), ("b", (8, 4)))}
    return model(text, s=(4, 2), l=(4, 400), **weights)


def lane(user, word):
    line = next(line for line in user.lines if word in line)
    return line[: len(line) - len(line.lstrip("●│├┤┼╯─ "))].strip()


@piloted
async def test_it_opens_on_the_outline_and_on_how_to_feed_the_model(stack):
    async with browsing(stack, NARROW) as user:
        assert "input t0 float32 (N, 4)" in words(user.view.details)
        assert f"12 {TIMES} layers" in user.screen and "parameters" in user.screen
        assert len(user.rows) < 12


@piloted
async def test_lanes_follow_the_folds(stack):
    async with browsing(stack) as user:
        await user.press("plus")
        assert [lane(user, word) for word in ("MatMul", "Relu", "Add")] == ["├─●", "│ ●", "●─╯"]
        await user.press("minus")
        assert [lane(user, word) for word in (TIMES, "small", "large")] == ["●", "├─●", "● │"]


@piloted
async def test_a_search_opens_only_the_blocks_round_its_match(stack):
    async with browsing(stack) as user:
        rows = user.rows
        await user.press("/", *"7/relu", "enter")
        assert user.op == "layers.7/Relu" and sum("Relu" in row for row in user.rows) == 1
        await user.press("escape", "0")
        assert user.rows == rows


@piloted
async def test_sorting_and_narrowing(stack):
    async with browsing(stack) as user:
        await user.press("o")
        assert "large" in user.rows[1] and TIMES in user.rows[2] and "by MACs" in user.screen
        await user.press("O")
        assert user.op == "large" and len(user.rows) == 53 and "layers.0/up" in user.rows[1]
        await user.press("less_than_sign", "escape", "escape", "less_than_sign")
        assert user.op == "large" and "upstream of" in user.screen
        assert "small" not in user.screen and "output" not in " ".join(user.rows)
        await user.press("greater_than_sign")
        assert [row.split()[1] for row in user.rows] == ["model", "large", "many"]
        await user.press("p")
        assert user.op == "layers.11/Add" and "downstream" not in user.screen


@piloted
async def test_the_graph_fills_its_pane_pans_and_opens_blocks(stack):
    async with browsing(stack) as user:
        graph = user.view.graph
        await user.press("minus", "2", "j", "j")
        assert f"┏ 12 {TIMES} layers" in graph.text.replace("━", "")
        await user.press("space")
        assert "11 more" in graph.text and any("11 more" in row for row in user.rows)
        await user.press("plus", "z")
        assert graph.text.count("(N, ") >= 12 and "output" not in graph.text
        item = user.view.walk.item
        await user.press(*["pagedown"] * 8)
        assert "output many" in graph.text and user.view.walk.item is item
        await user.press("j", "j")
        assert user.op == "layers.0/Relu" and "input t0" in graph.text
        await user.press("space")
        assert not user.view.walk.item.is_open and "Relu" not in graph.text.split("Add")[0]


@piloted
async def test_a_large_model_gets_its_blocks_after_the_first_paint(stack, monkeypatch):
    monkeypatch.setattr("tracer.render.browser.model_rows.MOST_AT_ONCE", 10)
    async with browsing(stack, NARROW) as user:
        await user.wait()
        assert f"12 {TIMES} layers" in user.screen and "finding" not in user.screen


@piloted
async def test_modules_and_source_lines_show_and_are_found(stack):
    proto = onnx.load(stack)
    stated = {
        "namespace": ": net.Net/head: net.Head/large: aten.mm.default",
        "pkg.torch.onnx.name_scopes": "['', 'head', 'large']",
        "pkg.torch.onnx.class_hierarchy": "['net.Net', 'net.Head', 'aten.mm.default']",
        "pkg.torch.onnx.stack_trace": 'File "/home/ann/net.py", line 31, in forward\n    x @ w',
    }
    for key, value in stated.items():
        proto.graph.node[-1].metadata_props.add(key=key, value=value)
    onnx.save(proto, stack)
    async with browsing(stack) as user:
        await user.press("/", *"module:head source:py:31", "enter")
        assert user.op == "large" and "1 match " in user.screen
        assert "in head (Head) at net.py:31" in words(user.view.details)


@piloted
async def test_a_target_marks_rows(model, monkeypatch):
    path = model("g (double[2] x) => (double[2] y) {[good] r = Neg(x) [odd] y = Tan(r)}")
    subjects = []
    monkeypatch.setattr("tracer.tui.app.run", subjects.append)
    assert main(["browse", str(path), "--target", "nowhere"]) == 2
    assert main(["browse", str(path), "--target", "onnxruntime@1.17"]) == 0
    async with browsing(subjects[0], NARROW) as user:
        await user.press("m", "x")
        assert user.op == "odd" and user.row.startswith("◆") and "good" not in " ".join(user.rows)
        assert "◆ onnxruntime" in words(user.view.details)
