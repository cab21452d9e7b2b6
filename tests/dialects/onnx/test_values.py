"""The evaluator gives onnxruntime's values, whatever the attributes, and none where it refuses."""

import numpy as np
import onnx
import pytest

from tests import values
from tests.dialects.onnx import fed
from tests.dialects.onnx.oracle import assert_same_values, parsed, run
from tests.dialects.onnx.value_cases import CASES

# These serve float8 and float16, which ONNX's own node tests cover.
FOR_NARROW_FLOATS = {"saturate", "stash_type"}


@pytest.mark.parametrize("op", CASES)
def test_values_are_onnxruntimes(op):
    for case in CASES[op]:
        real = run(case.model(), case.sizes())
        try:
            assert not isinstance(real, Exception), real
            assert_same_values(case.model(), case.sizes(), real, case.is_disputed())
        except AssertionError as error:
            error.add_note(str(case))
            raise


def test_every_attribute_of_those_ops_is_set_in_a_case():
    unset = set()
    for op, cases in CASES.items():
        if "." not in op:
            known = onnx.defs.get_schema(op, max(case.opset for case in cases)).attributes
            used = {name for case in cases for name, n in case.attributes.items() if n is not None}
            unset |= {(op, name) for name in known.keys() - used - FOR_NARROW_FLOATS}
    assert not unset


@pytest.mark.parametrize("index", [3, -4])
@pytest.mark.parametrize(
    "op", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_out_of_range_gives_no_values(op, index, tmp_path):
    updates = {"ScatterElements": [fed.numbers(1, 1)], "ScatterND": [fed.numbers(1, 2)]}
    model, feeds = fed.one_node(op, [fed.numbers(3, 2), np.array([[index]]), *updates.get(op, [])])
    with pytest.raises(Exception, match=r"(?i)out of|invalid ind|must be within"):
        fed.in_runtime(model, feeds)
    assert fed.evaluated(tmp_path, model, feeds) == [None]


@pytest.mark.parametrize("held", [(), (np.arange(4),)])
def test_an_optional_input_says_whether_it_holds_anything(held, tmp_path):
    model = parsed("g (optional(int64[4]) x) => (bool y) { y = OptionalHasElement(x) }")
    onnx.save(model, tmp_path / "model.onnx")
    assert values.outputs(tmp_path / "model.onnx", [held]) == [bool(held)]
