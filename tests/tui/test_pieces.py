"""What the browser shows, computed without it."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracer
from tracer.analyses.browsing.flow import DOWN, UP
from tracer.analyses.browsing.tree import Group
from tracer.analyses.browsing.weights import statistics
from tracer.analyses.report import examine
from tracer.engine.record import Options
from tracer.ir.constant import Absent, Constant
from tracer.render.browser import details
from tracer.render.browser.chart import GraphViewport
from tracer.render.browser.model_rows import ModelRows
from tracer.render.browser.spans import Span, fitted, shortened, width_of, wrapped
from tracer.render.browser.walk import RowWalk

BRANCH = """g (bool c, float[2] x) => (float[2] y) {
    [choose] y = If(c) <
        then_branch = yes () => (float[2] a) { [up] a = Relu(x) },
        else_branch = no () => (float[2] b) { [down] b = Neg(x) }>
}"""
TEXTS = st.text("ab 漢/", max_size=60)


def sheet_of(path):
    return ModelRows(examine(tracer.load(path), Options()))


def test_bodies_lead_back_to_their_op(model):
    sheet = sheet_of(model(BRANCH))
    choose, up, down = map(sheet.wiring.named, ["choose", "up", "down"])
    assert [op.node.name for op in sheet.links.of(up, UP)] == ["x"]
    assert sheet.links.of(up, DOWN) == [choose]
    assert down in sheet.links.reached(choose, UP)


@pytest.mark.parametrize(
    "name",
    ["attention.onnx", "unet.pb", "mobilenet.tflite", "mobilenet_saved_model", "patches.mlir"],
)
def test_every_op_has_one_row_and_a_box_in_view(samples, name):
    sheet = sheet_of(samples / name)
    assert Counter(sheet.tree.ops) == Counter(sheet.wiring.visits)
    walk = RowWalk(sheet)
    walk.fold_all(True)
    charts = {(76, 8): GraphViewport(walk), (50, 20): GraphViewport(walk)}
    for index, item in enumerate(walk.rows):
        walk.cursor = index
        assert [width_of(walk.row(walk.cursor, width)) for width in (20, 77)] == [20, 77]
        if isinstance(item, Group):
            assert details.group_lines(sheet, item)
            continue
        assert details.op_lines(sheet, item)
        for (width, height), chart in charts.items():
            lines = chart.lines(width, height)
            assert len(lines) == height and max(map(width_of, lines)) <= width
            assert any(span.text[:1] in ("▶", "┏") for line in lines for span in line)


def test_the_graph_takes_keys_before_it_is_painted_again(samples):
    walk = RowWalk(sheet_of(samples / "attention.onnx"))
    chart = GraphViewport(walk)
    walk.fold_all(True)
    chart.lines(60, 20)
    walk.fold_all(False)
    assert chart.beside(0, 1) in walk.rows
    walk.look_for("nothing has this name", is_filter=True)
    chart.pan(0, 50)
    assert chart.at(30, 10) is None and chart.lines(60, 20) == []


def test_lanes_go_on_past_the_end_of_a_stretch(model, monkeypatch):
    monkeypatch.setattr("tracer.render.browser.walk._MOST_UNBROKEN", 4)
    monkeypatch.setattr("tracer.render.browser.walk._LANE_CHUNK", 4)
    monkeypatch.setattr("tracer.render.browser.model_rows.MOST_AT_ONCE", 0)
    ops = "a = Relu(x) b = Neg(a) c = Abs(b) d = Exp(c) e = Sin(d) f = Add(e, x) y = Cos(f)"
    walk = RowWalk(sheet_of(model(f"g (float[2] x) => (float[2] y) {{{ops}}}")))
    lanes = [walk.row(at, 80)[2].text.strip() for at in range(1, 10)]
    assert lanes == ["●", "├─●", "│ ●", "┆ ●", "│ ●", "│ ●", "●─╯", "●", "●"]


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ("SOFTMAX", ["softmax"]),
        ("name:*_heads type:transpose", ["gather_heads"]),
        ("shape:*,2,seq,seq", ["scores", "scale", "softmax"]),
        ("shape:(batch, 4)", ["classifier", "logits"]),
        ("shape:...,48", ["project"]),
        ("dtype:int type:concat", ["split_shape", "merge_shape"]),
        ("attr:perm=[0, 2, 3, 1]", ["keys"]),
        ("type:mul", ["project", "scores", "scale", "mix"]),
        ("block:attention type:softmax", ["softmax"]),
        ("type:Conv", []),
    ],
)
def test_search(samples, query, names):
    found = sheet_of(samples / "attention.onnx").matches(query)
    assert {visit.node.name.rpartition("/")[2] for visit in found} == set(names)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_statistics_agree_with_numpy(scale):
    finite = (np.random.default_rng(0).normal(5, 2, 1_200_000) * scale).astype("float32")
    array = np.concatenate([finite, np.array([np.nan, np.inf], "float32")])
    found = statistics(Constant("float32", array.shape, array.tobytes()), 16)
    wide = finite.astype("float64")
    assert (found.not_finite, found.low, found.high) == (2, wide.min(), wide.max())
    assert (found.mean, found.deviation) == pytest.approx(
        (wide.mean(), wide.std()), abs=0, rel=1e-9
    )
    assert found.histogram == np.histogram(wide, 16)[0].tolist()


def test_statistics_of_what_has_no_numbers():
    assert statistics(Constant("float32", (2,), Absent("a.bin")), 8) is None
    assert statistics(Constant("string", (1,), [b"a"]), 8) is None
    assert statistics(Constant("float32", (0,), b""), 8).histogram == ()


@given(st.lists(TEXTS, max_size=4), st.integers(8, 30))
def test_lines_keep_to_their_width_and_lose_no_text(texts, width):
    line = [Span(text) for text in texts]
    parts = list(wrapped(line, width))
    assert max(map(width_of, parts)) <= width == width_of(fitted(line, width))
    kept = "".join(span.text for part in parts for span in part)
    assert kept.replace(" ", "") == "".join(texts).replace(" ", "")
    assert width_of([Span(shortened("".join(texts), width))]) <= width
