import contextlib
import random

import numpy as np
import pytest

import tracer
from tests.formats.executorch.writer import integer, program, tensor, value
from tracer.dialects.aten import dialect
from tracer.formats.detect import read
from tracer.formats.executorch.kernels import kernels
from tracer.formats.source import Choices, Source
from tracer.formats.torch.calls import call_node
from tracer.ir.errors import InputError

WEIGHTS = np.arange(12, dtype=np.float32).reshape(3, 4)


def loaded(data):
    return read(Source(data), Choices())


def shapes(data, **options):
    trace = tracer.trace(loaded(data), ignore_declared=True, **options).to_json()
    assert [found for found in trace["diagnostics"] if found["code"] != "missing-weights"] == []
    return {one["id"]: one["shape"] for op in trace["ops"] for one in op["outputs"]}


def product():
    values = [tensor([2, 4], 0), tensor([4, 3], stored=1, order=[1, 0]), tensor([2, 3], 64)]
    values += [tensor([6], 64), tensor([6], 0, dtype="int64"), value("Bool"), value("Null")]
    calls = [("aten::mm.out", 0, 1, 2, 2), ("aten::_to_copy.out", 3, 5, 6, 4, 4)]
    return program(values, [0], [4], calls, [WEIGHTS])


def test_a_view_without_an_instruction_is_found_by_its_memory():
    assert shapes(product()) == {"2": [2, 3], "3": [6], "4": [6]}
    assert tracer.trace(loaded(product())).to_json()["outputs"][0]["dtype"] == "int64"


def test_a_constant_is_read_in_its_dim_order():
    (weights,) = loaded(product()).graph.constants
    np.testing.assert_array_equal(weights.constant.read(), WEIGHTS.T)


def test_a_file_cut_in_its_weights_is_still_traced():
    assert [notice.code for notice in loaded(product()[:-8]).notices] == ["missing-weights"]
    assert shapes(product()[:-8])["4"] == [6]


def test_a_delegate_gives_its_declared_results():
    values = [tensor([2, 4], 0), tensor([5], 64), tensor([7, 1], 128)]
    data = program(values, [0], [1, 2], [("DelegateCall", 0, 1, 2)])
    assert shapes(data) == {"1": [5], "2": [7, 1]}
    assert [node.op for node in loaded(data).graph.nodes] == ["Backend"]


def test_computed_sizes_reach_a_list_of_ints():
    values = [tensor([8, 4], 0, dynamic=True), integer(0), integer(0), integer(2), integer(0)]
    values += [integer(-1), value("IntList", np.array([4, 5], np.int64))]
    values += [tensor([16, 2], dynamic=True)]
    calls = [
        ("aten::sym_size.int", 0, 1, 2),
        ("executorch_prim::mul.Scalar", 2, 3, 4),
        ("executorch_prim::et_view.default", 0, 6, 7),
    ]
    assert shapes(program(values, [0], [7], calls), inputs={"0": ["n", 4]})["7"] == ["2*n", 2]


def test_a_pair_of_jumps_is_a_branch():
    values = [tensor([], 0, dtype="bool"), tensor([3], 16), tensor([3], 32), tensor([3], 48)]
    values += [tensor([3], 64), value("Bool")]
    calls = [("JumpFalseCall", 0, 4), ("aten::cos.out", 1, 2, 2), ("MoveCall", 2, 4)]
    calls += [("JumpFalseCall", 5, 6), ("aten::sin.out", 1, 3, 3), ("MoveCall", 3, 4)]
    data = program(values, [0, 1], [4], calls)
    assert shapes(data) == {"4": [3]}
    arms = loaded(data).graph.nodes[0].bodies()
    assert [arm.nodes[0].op for arm in arms] == ["aten::cos.out", "aten::sin.out"]


def test_a_jump_backward_is_a_loop_that_stacks_rows():
    values = [tensor([3, 4], 0), integer(0), integer(3), integer(0), integer(1), value("Bool")]
    values += [tensor([4], 64), tensor([3, 4], 128, dynamic=True)]
    calls = [
        ("aten::select_copy.int_out", 0, 1, 3, 6, 6),
        ("executorch_prim::et_copy_index.tensor", 7, 6, 3),
        ("executorch_prim::add.Scalar", 3, 4, 3),
        ("executorch_prim::eq.Scalar", 3, 2, 5),
        ("JumpFalseCall", 5, 0),
    ]
    assert shapes(program(values, [0], [7], calls)) == {"7": [3, 4]}


def test_a_damaged_file_is_refused_or_traced(monkeypatch):
    monkeypatch.delenv("TRACE_DEBUG", raising=False)
    rng, traced = random.Random(0), 0
    for _ in range(400):
        data = bytearray(product())
        for _ in range(3):
            data[rng.randrange(8, len(data))] = rng.choice([0, 1, 5, 255, rng.randrange(256)])
        with contextlib.suppress(InputError):
            traced += bool(str(tracer.trace(loaded(bytes(data)))))
    assert 0 < traced < 400


def test_every_kernel_has_a_rule():
    rules = {call_node("", "", ".".join(name.split(".")[:2]), {}, []).rule for name in kernels()}
    assert rules <= {*dialect.names()}


@pytest.mark.parametrize(
    "call",
    [
        ("aten::relu.later_out", 0, 1, 1),
        ("aten::relu.out", 0, 2, 1, 1),
        ("aten::sum.IntList_out", 0, 1, 1),
        ("quantized_decomposed::quantize_per_channel_group.out", 0, 2, 1, 1),
        ("executorch_prim::add.later", 2, 2, 1),
    ],
)
def test_a_kernel_with_another_schema_is_an_unknown_op(call):
    data = program([tensor([2, 4], 0), tensor([5], 64), integer(1)], [0], [1], [call])
    trace = tracer.trace(loaded(data)).to_json()
    assert [found["code"] for found in trace["diagnostics"]] == ["unknown-op"]
    assert trace["outputs"][0]["shape"] == [5]


def test_a_fixed_axis_of_a_dynamic_input_is_no_warning():
    values = [tensor([8, 4], 0, dynamic=True), tensor([4, 3], stored=1)]
    values += [tensor([8, 3], 128, dynamic=True)]
    data = program(values, [0], [2], [("aten::mm.out", 0, 1, 2, 2)], [WEIGHTS])
    assert not tracer.trace(loaded(data)).findings
