import random

import pytest

from tests.dialects.onnx import network_cases, tensor_cases  # noqa: F401
from tests.dialects.onnx.drawing import MAKERS
from tests.dialects.onnx.oracle import assert_agrees, assert_same_values

EXAMPLES = 60


@pytest.mark.parametrize("make", MAKERS, ids=lambda make: make.__name__)
def test_random_nodes_agree_with_onnxruntime_both_ways(make):
    ran = 0
    for seed in range(EXAMPLES):
        case = make(random.Random(seed))
        try:
            if real := assert_agrees(case.model(), case.sizes(), case.unknown_dims):
                assert_same_values(case.model(), case.sizes(), real, case.is_disputed())
                ran += 1
        except AssertionError as error:
            error.add_note(str(case))
            raise
    assert ran >= EXAMPLES // 5
