"""Nodes share one attribute object exactly when nothing tells their attributes apart."""

import pytest

from tracer.formats.sharing import AttributePool
from tracer.ir.constant import Constant


def test_equal_attributes_are_one_object():
    pool = AttributePool()
    first = pool.shared({"pads": [1, 2], "mode": "same"})
    assert pool.shared({"pads": [1, 2], "mode": "".join(["sa", "me"])}) is first


@pytest.mark.parametrize(
    "pair",
    [(1, 1.0), (1, True), (0.0, -0.0), ([1], (1,)), [Constant("int8", (), [n]) for n in (1, 2)]],
)
def test_values_that_a_rule_can_tell_apart_stay_apart(pair):
    pool = AttributePool()
    for value in pair:
        assert pool.shared({"value": value})["value"] is value
