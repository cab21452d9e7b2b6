"""Each op runs once in TensorFlow, and its traced shapes and dtypes are the real ones."""

import numpy as np
import pytest

import tracer
from tests.dialects.tensorflow import (
    dense_cases,
    gradient_cases,
    quantized_cases,
    random_cases,
    sparse_cases,
    string_cases,
)
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.steps.folding import constant_value

DENSE = dense_cases.CASES + gradient_cases.CASES

OTHERS = string_cases.CASES + sparse_cases.CASES + quantized_cases.CASES + random_cases.CASES


def name_of(case):
    return case.op


@pytest.mark.parametrize("case", DENSE + OTHERS, ids=name_of)
def test_shapes_and_dtypes_are_tensorflows(case, tmp_path):
    case.assert_agrees(tmp_path)


def test_the_steps_of_an_op_compute_what_tensorflow_does(tmp_path):
    compared = set()
    for case in DENSE:
        case.build(frozen=True)
        trace = run(tracer.load(case.save(tmp_path)), Options())
        (visit,) = [one for one in trace.main.visits if one.node.name == "op"]
        with np.errstate(all="ignore"):
            ours = constant_value(visit.outputs[0])
        if ours is not None:
            assert np.allclose(ours, case.run()[0], atol=1e-4, equal_nan=True), case
            compared.add(case.op)
    assert {"_FusedMatMul", "FusedBatchNormV3", "DepthToSpace", "Select", "MirrorPad"} <= compared
