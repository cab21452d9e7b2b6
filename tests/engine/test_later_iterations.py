"""A loop whose first iteration is sound may still fail in a later one."""

import numpy as np
import pytest

from tests.models import found, real_shapes, traced

STEPS = """g (float[T,4] x) => (float[?,?] y) {
    [loop] y = Loop(n, "")<body=b(int64 i, bool c) => (bool d, float[4] row) {
        d = Identity(c)
        row = Gather(x, i)
    }>
}"""
WIDENS = """g (float[2,4] x) => (float[?,?] y) {
    y = Loop(n, "", x)<body=b(int64 i, bool c, float[?,?] v) => (bool d, float[?,?] next) {
        d = Identity(c)
        next = MatMul(v, w)
    }>
}"""


@pytest.mark.parametrize("length", [7, 9, 10, 12])
def test_a_baked_trip_count_runs_past_a_shorter_input(model, length):
    path = model(STEPS, n=np.array(10))
    errors = found(traced(path, inputs={"x": [length, 4]}), severity="error")
    assert bool(errors) == (real_shapes(path, x=(length, 4)) is None) == (length < 10)
    assert all("the loop's counter" in error["message"] for error in errors)


@pytest.mark.parametrize("trips", [1, 2, 5])
def test_a_state_that_does_not_fit_the_second_iteration(model, trips):
    path = model(WIDENS, n=np.array(trips), w=(4, 6))
    errors = found(traced(path), severity="error")
    assert bool(errors) == (real_shapes(path, x=(2, 4)) is None) == (trips > 1)


def test_a_body_that_never_runs_cannot_fail(model):
    path = model(WIDENS, n=np.array(0), w=(5, 6))
    assert real_shapes(path, x=(2, 4)) == [[2, 4]]
    assert not found(traced(path), "contraction")
