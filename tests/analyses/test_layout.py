import numpy as np
import pytest

from tests.models import found, traced

NET = """g (float[N,3,6,10] x) => (float[?,?] y) {
    first = Conv(x, w)
    last = Transpose<perm=[0,2,3,1]>(first)
    [probe] y = %s
}"""


def warnings(model, op, numbers):
    document = traced(model(NET % op, w=(8, 3, 1, 1), k=np.array(numbers)), ignore_declared=True)
    assert not found(document, severity="error")
    return [one["op"] for one in found(document, "layout-mixed")]


@pytest.mark.parametrize(
    ("op", "numbers"),
    [
        ("Reshape(first, k)", [0, 6, 10, 8]),
        ("Reshape(first, k)", [0, 60, 8]),
        ("Reshape(last, k)", [0, 8, 6, 10]),
        ("Reshape(last, k)", [0, 2, 4, 6, 10]),
        ("ReduceMean(first, k)", [1, 2]),
        ("ReduceMean(last, k)", [2, 3]),
    ],
)
def test_one_layout_taken_for_the_other_is_a_warning(model, op, numbers):
    assert warnings(model, op, numbers) == ["probe"]


@pytest.mark.parametrize(
    ("op", "numbers"),
    [
        ("Reshape(first, k)", [0, -1]),
        ("Reshape(first, k)", [0, 8, 60]),
        ("Reshape(first, k)", [0, 2, 4, 6, 10]),
        ("Reshape(first, k)", [0, 2, -1]),
        ("Reshape(last, k)", [0, 60, 8]),
        ("Reshape(last, k)", [0, -1, 4]),
        ("Reshape(last, k)", [0, 3, 2, 5, 2, 8]),
        ("Reshape(last, k)", [-1, 8]),
        ("ReduceMean(first, k)", [2, 3]),
        ("ReduceMean(first, k)", [1]),
        ("ReduceMean(last, k)", [1, 2, 3]),
    ],
)
def test_sound_reshapes_and_reductions_are_quiet(model, op, numbers):
    assert warnings(model, op, numbers) == []


def test_the_layout_is_shown_on_request(model, trace):
    path = model(NET % "Reshape(last, k)", w=(8, 3, 1, 1), k=np.array([0, 60, 8]))
    document = trace.json(path, "--layout")
    assert document["inputs"][0]["layout"] == "NCHW"
    assert [op["outputs"][0]["layout"] for op in document["ops"]] == ["NCHW", "NHWC", "N(HW)C"]
    assert "NHWC" not in trace(path).out


def test_boxes_of_a_map_with_four_pixels_are_no_mix_up(model):
    text = """g (float[1,3,2,2] x) => (float[] y) {
        c = Conv(x, w) last = Transpose<perm=[0,2,3,1]>(c) y = Reshape(last, boxes)
    }"""
    path = model(text, w=(24, 3, 1, 1), boxes=np.array([1, 24, 1, 4]))
    assert found(traced(path), "layout-mixed") == []
