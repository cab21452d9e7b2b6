"""What the browser shows, computed without it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tracer
from tracer.analyses.browsing.outline import Group, ops_in
from tracer.analyses.browsing.repetition import repetitions
from tracer.analyses.browsing.weights import statistics
from tracer.analyses.report import examine
from tracer.engine.record import Options
from tracer.ir.constant import Absent, Constant
from tracer.render.browser import details
from tracer.render.browser.neighbourhood import neighbourhood
from tracer.render.browser.sheet import Sheet, group_title
from tracer.render.browser.spans import Span, fitted, shortened, width_of, wrapped

BRANCH = """g (bool c, float[2] x) => (float[2] y) {
    [choose] y = If(c) <
        then_branch = yes () => (float[2] a) { [up] a = Relu(x) },
        else_branch = no () => (float[2] b) { [down] b = Neg(x) }>
}"""
TEXTS = st.text("ab 漢/", max_size=60)


def sheet_of(path):
    return Sheet(examine(tracer.load(path), Options()))


@given(st.lists(st.integers(0, 2), max_size=40))
def test_repetitions_are_real_and_apart(items):
    done = 0
    for start, period, times in repetitions(items):
        assert start >= done and times > 1
        done = start + period * times
        assert items[start:done] == items[start : start + period] * times


def test_a_layer_is_found_round_its_heads():
    layer = [1, 2, 3, 4, 2, 3, 4, 2, 3, 4, 5]
    assert list(repetitions([9, *layer * 12, 8])) == [(1, 11, 12)]


def test_repeated_scopes_fold_only_while_their_shapes_agree(model):
    ops = [
        f"[block{n}/dense] d{n} = MatMul(t{n}, {'w' if n < 4 else 'v'})\n"
        f"[block{n}/act] t{n + 1} = Relu(d{n})"
        for n in range(5)
    ]
    text = f"g (float[1, 4] t0) => (float[1, 2] t5) {{{' '.join(ops)}}}"
    repeat, last = sheet_of(model(text, w=(4, 4), v=(4, 2))).outline.items[1:-1]
    assert (group_title(repeat), repeat.is_open) == ("4 \N{MULTIPLICATION SIGN} block0/", False)
    assert (group_title(last), last.size) == ("block4/", 2)


def test_bodies_fold_under_their_op_and_lead_back_to_it(model):
    sheet = sheet_of(model(BRANCH))
    choose, up = sheet.wiring.named("choose"), sheet.wiring.named("up")
    assert [group_title(arm) for arm in sheet.outline.item_of(choose).items] == ["in yes", "in no"]
    assert [edge.end.node.name for edge in sheet.wiring.producers(up)] == ["x"]
    assert [edge.end for edge in sheet.wiring.consumers(up)] == [choose]


@pytest.mark.parametrize(
    "name",
    ["attention.onnx", "unet.pb", "mobilenet.tflite", "mobilenet_saved_model", "patches.mlir"],
)
def test_every_op_has_one_row_and_fits_its_panes(samples, name):
    sheet = sheet_of(samples / name)
    assert [op for item in sheet.outline.items for op in ops_in(item)] == sheet.wiring.visits
    for visit in sheet.wiring.visits:
        assert details.op_lines(sheet, visit) and sheet.row(sheet.outline.item_of(visit), 76)
        for width, height in ((76, 9), (50, 13)):
            lines = neighbourhood(sheet.wiring, visit, width, height)
            assert len(lines) <= height and max(map(width_of, lines)) <= width
    assert all(isinstance(one, Group) and sheet.row(one, 20) for one in sheet.outline.groups)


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
        ("type:Conv", []),
    ],
)
def test_search(samples, query, names):
    found = sheet_of(samples / "attention.onnx").search.matches(query)
    assert [visit.node.name.rpartition("/")[2] for visit in found] == names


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
