"""Nodes share one attribute object exactly when nothing tells their attributes apart."""

import json

import pytest

import tracer
from tests.formats.hdf5_writer import dense, sequential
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


@pytest.mark.parametrize("pattern", ["*.pb", "*.pt2", "*.mlpackage"])
def test_readers_share_the_attributes_of_like_nodes(pattern, samples):
    nodes = tracer.load(min(samples.glob(pattern))).graph.nodes
    stated = [node.attributes for node in nodes if node.attributes]
    assert len(set(map(id, stated))) == len(set(map(repr, stated))) < len(stated)


def test_keras_layers_that_differ_only_in_name_are_alike(tmp_path):
    (tmp_path / "m.json").write_text(json.dumps(sequential(dense("a"), dense("b"))))
    *_, first, second = tracer.load(tmp_path / "m.json").graph.nodes
    assert (first.name, second.name) == ("a", "b")
    assert first.attributes is second.attributes
