"""Converts models for real, changes one thing at a time, and lets the runtimes be the judge.

benchmarks/mutation.py does the same with fresh seeds.
"""

from contextlib import closing

import pytest

from tests.compare.mutation.runner import ModelRunner
from tests.compare.mutation.trials import Conversion, Outcome

MUTANTS = 16  # of each conversion
# The family and the seed of the architecture, the converter, and the share of an output's range
# that its rounding may take.
CONVERSIONS = [
    ("convolutional", 1, "openvino-float16", 5e-3),
    ("convolutional", 2, "onnxruntime-int8", 5e-2),
    ("detector", 4, "onnxruntime", 1e-4),
    ("recurrent", 5, "openvino-stateful-twice", 5e-3),
    ("encoder", 1, "onnxruntime", 1e-4),
    ("encoder", 2, "openvino-int4", 0.3),
    ("decoder", 4, "onnxruntime-int4", 0.3),
    ("decoder", 13, "openvino-stateful", 1e-4),  # its attention has a guard against NaN
    ("mobile", 1, "tflite-int8", 5e-2),
    ("mobile", 2, "tflite", 1e-4),
    ("streaming", 1, "tflite-float16", 5e-3),
]


@pytest.fixture(scope="module")
def runner():
    with closing(ModelRunner()) as one:
        yield one


@pytest.fixture(scope="module", params=CONVERSIONS, ids=lambda one: f"{one[0]}-{one[2]}")
def conversion(request, runner, tmp_path_factory):
    *recipe, rounding = request.param
    made = Conversion(runner, tmp_path_factory.mktemp(recipe[0]), *recipe)
    assert made.error < rounding
    return made


@pytest.fixture(scope="module")
def outcomes(conversion):
    found = [
        Outcome(mutant.kind, mutant.blame, effect, conversion.diff(path))
        for mutant, effect, path in conversion.mutants(MUTANTS)
    ]
    assert sum(one.effect == "altered" for one in found) >= MUTANTS // 2
    return found


def test_a_faithful_conversion_is_the_same(conversion):
    assert conversion.diff(conversion.after)["verdict"] == "same"


def test_a_change_that_alters_the_results_is_never_the_same(outcomes):
    assert not [one for one in outcomes if one.is_missed]


def test_a_change_that_alters_nothing_is_never_different(outcomes):
    """OpenVINO's compiler drops some casts of sizes, so it is no judge of a size that wraps."""
    kept = [one for one in outcomes if one.kind not in ("cast-i8", "cast-u8")]
    assert not [(one, one.first) for one in kept if one.is_unconfirmed]


def test_at_most_one_change_in_ten_is_undecided(outcomes):
    undecided = [one for one in outcomes if one.verdict == "undecided"]
    assert len(undecided) <= len(outcomes) / 10, undecided


def test_the_blame_lands_on_the_changed_op(outcomes):
    assert not [(one, one.first) for one in outcomes if one.is_misplaced]
