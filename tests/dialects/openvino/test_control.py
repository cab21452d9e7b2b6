"""Bodies, state and computed sizes, against what the CPU plugin gives."""

import numpy as np
import pytest

from tests.dialects.openvino.loops import branch, iterator, loop
from tests.dialects.openvino.oracle import (
    errors,
    evaluated,
    executed,
    finished,
    loaded,
    tensors,
    traced,
    warnings,
)
from tests.dialects.openvino.writer import Net


def agree(net, made, folder, names, *runs):
    """Traces once with symbols, and compares with a run at each of the symbols' sizes."""
    ids = finished(net, made)
    document = traced(net, folder, inputs=names)
    assert not errors(document) + warnings(document)
    for sizes in runs:
        feeds = [np.ones([sizes.get(d, d) for d in dims], np.float32) for dims in names.values()]
        ours = [evaluated(tensors(document)[id_]["shape"], sizes) for id_ in ids]
        assert ours == executed(loaded(net), feeds)


def shape_of(net, tensor):
    return net.add("ShapeOf", 3, [tensor], {"output_type": "i64"})


def size_of(net, tensor, axis):
    return net.add("Gather", 8, [shape_of(net, tensor), axis, 0])


@pytest.mark.parametrize("grow", [False, True])
@pytest.mark.parametrize("trips", [3, "N"])
@pytest.mark.parametrize("goes_on", [True, False])
def test_loop(tmp_path, grow, trips, goes_on):
    net = Net()
    state = net.input((-1, 1))
    trips = size_of(net, state, 0) if trips == "N" else trips
    made = loop(net, trips, True, state, grow=grow, goes_on=goes_on)
    agree(net, made, tmp_path, {"Parameter_0": ["N", 1]}, {"N": 1}, {"N": 4})


def test_a_loop_that_never_starts_keeps_its_state_and_claims_nothing_else(tmp_path):
    net = Net()
    ids = finished(net, loop(net, 5, False, net.input((2, 1)), grow=True))
    found = tensors(traced(net, tmp_path))
    assert [found[id_]["shape"] for id_ in ids] == [[2, 1], None, None]


def test_a_loop_that_may_not_start_says_what_its_shapes_are_for(tmp_path):
    net = Net()
    state = net.input((-1, 1))
    finished(net, loop(net, net.input((), "int64"), True, state))
    feeds = [np.ones((2, 1), "float32"), np.array(0)]
    assert executed(loaded(net), feeds) == [[2, 1], [0, 1], [0, 0]]
    assert "no-iteration" in [found["code"] for found in traced(net, tmp_path)["diagnostics"]]


def test_a_count_from_data_is_a_symbol(tmp_path):
    net = Net()
    ids = finished(net, loop(net, net.input((), "int64"), True, net.input((2, 1))))
    rows, steps = tensors(traced(net, tmp_path))[ids[2]]["shape"]
    assert rows == 2
    assert steps.isidentifier()


@pytest.mark.parametrize(
    "slicing",
    [
        {},
        {"start": 1},
        {"start": -1, "end": 0, "stride": -1},
        {"end": 4},
        {"end": -2},
        {"stride": 2, "part_size": 2},
    ],
)
def test_tensor_iterator(tmp_path, slicing):
    net = Net()
    made = iterator(net, net.input((-1, -1, 3)), net.input((-1, 1, 3)), {"axis": 1, **slicing})
    names = {"Parameter_0": ["N", "T", 3], "Parameter_1": ["N", 1, 3]}
    agree(net, made, tmp_path, names, {"N": 2, "T": 6}, {"N": 1, "T": 8})


def test_an_error_in_a_body_is_reported_at_its_layer(tmp_path):
    net = Net()
    finished(net, iterator(net, net.input((2, 6, 3)), net.input((2, 1, 4)), {"axis": 1}))
    assert loaded(net) is None
    assert [found["op"] for found in errors(traced(net, tmp_path))] == ["TensorIterator_2"]


@pytest.mark.parametrize("comparison", ["Greater", "Less"])
def test_a_known_condition_takes_one_branch(tmp_path, comparison):
    net = Net()
    data = net.input((-1, 3))
    made = branch(net, net.add(comparison, 1, [size_of(net, data, 0), 0]), data, ([2, 1], [1, 3]))
    agree(net, made, tmp_path, {"Parameter_0": ["N", 3]}, {"N": 2}, {"N": 5})


def test_an_open_condition_keeps_what_the_branches_share(tmp_path):
    net = Net()
    (id_,) = finished(net, branch(net, net.input((), "bool"), net.input((2, 3)), ([2, 1], [2, 3])))
    assert evaluated(tensors(traced(net, tmp_path))[id_]["shape"], {}) == [4, None]


def test_a_cache_may_have_any_length(tmp_path):
    net = Net()
    variable = {"variable_id": "cache", "variable_type": "f32", "variable_shape": "1,?,4"}
    past = net.add("ReadValue", 6, [np.zeros((1, 0, 4), np.float32)], variable)
    present = net.add("Concat", 1, [past, net.input((1, 3, 4))], {"axis": 1})
    net.add("Assign", 6, [present], {"variable_id": "cache"})
    (id_,) = finished(net, present)
    shape = tensors(traced(net, tmp_path))[id_]["shape"]
    assert evaluated(shape, {"state": 0}) == executed(loaded(net))[0]
    assert evaluated(shape, {"state": 3}) == [1, 6, 4]


@pytest.mark.parametrize(
    ("op", "attributes"),
    [("Divide", {}), ("Divide", {"m_pythondiv": False}), ("Mod", {}), ("FloorMod", {})],
)
def test_integer_division_of_negative_sizes(tmp_path, op, attributes):
    net = Net()
    shifted = net.add("Subtract", 1, [shape_of(net, net.input((-1,))), 6])
    target = net.add("Add", 1, [net.add(op, 2, [shifted, 4], attributes), 5])
    made = net.add("Broadcast", 3, [1.0, target])
    agree(net, made, tmp_path, {"Parameter_0": ["N"]}, {"N": 1}, {"N": 2}, {"N": 11})


@pytest.mark.parametrize("scale", [0.1, 0.3, 0.5, 0.7, 0.9, 1 / 3, 1.1, 5 / 3, 2.0])
def test_scales_round_as_in_the_runtime(tmp_path, scale):
    net = Net()
    attributes = {"mode": "nearest", "shape_calculation_mode": "scales"}
    made = net.add("Interpolate", 11, [net.input((1, 1, -1, 2)), [scale], [2]], attributes)
    runs = [{"H": size} for size in (10, 21, 30, 1230)]
    agree(net, made, tmp_path, {"Parameter_0": [1, 1, "H", 2]}, *runs)
