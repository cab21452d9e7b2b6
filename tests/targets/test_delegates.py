"""The tables of LiteRT's delegates, held against those delegates."""

from pathlib import Path

import pytest

from tests.dialects.tflite.building import ints, ones
from tests.targets import delegate_cases, tflite_cases
from tests.targets.delegate_graphs import graph_cases, model_of, sized_by
from tests.targets.delegates import DELEGATES, RELEASE, outcomes
from tests.targets.make_delegates import sound_probes
from tests.targets.runtimes import at_hand, heavy, traced
from tracer.targets.checker import check
from tracer.targets.registry import release_named

SAMPLES = Path(__file__).parents[2] / "samples"


def sample_cases():
    return [(path.name, path.read_bytes(), []) for path in sorted(SAMPLES.glob("*.tflite"))]


def answer_of(model, target):
    return check(traced(model), release_named(target))


def misses(target, cases, is_at_hand=False):
    """Those with `runs` for `refused` or the reverse; and those that differ in any other way."""
    wrong, vague = [], []
    for (name, model, _), real in zip(cases, outcomes(target, cases, is_at_hand), strict=True):
        answer = answer_of(model, target)
        said = answer.verdict, len(answer.ops), answer.split.delegated
        if {answer.verdict, real.verdict} == {"runs", "refused"}:
            wrong.append(f"{name}: said {said}; {real}")
        elif said != real[:3] and not answer.verdict == real.verdict == "refused":
            vague.append(f"{name}: said {said}; {real}")
    return wrong, vague


def test_xnnpack_at_hand():
    if at_hand("litert", "ai-edge-litert") != RELEASE:
        pytest.skip(f"the table is of {RELEASE}")
    cases = [*graph_cases(), *delegate_cases.attribute_cases(), *sample_cases()]
    assert misses("litert-xnnpack", cases, is_at_hand=True) == ([], [])


@heavy
@pytest.mark.parametrize("target", DELEGATES)
def test_graphs_and_attributes(target):
    cases = [*graph_cases(), *delegate_cases.attribute_cases(), *sample_cases()]
    assert misses(target, cases) == ([], [])


@heavy
@pytest.mark.parametrize("target", DELEGATES)
def test_types_ranks_constants_and_scales(target):
    cases = [
        *sound_probes(step=7).values(),
        *delegate_cases.ranked_cases(),
        *delegate_cases.stored_cases(),
        *tflite_cases.limit_cases(),
    ]
    wrong, vague = misses(target, cases)
    assert wrong == []
    assert len(vague) <= len(cases) / 50, vague


def test_the_share_of_macs_is_that_of_the_largest_partition():
    def build(net):
        first = net.op("FULLY_CONNECTED", net.input(1, 4), ones(4, 4), None)
        second = net.op("FULLY_CONNECTED", net.op("ZEROS_LIKE", first), ones(12, 4), None)
        net.op("SIN", second)

    gpu, xnnpack = (answer_of(model_of(build), one) for one in ("litert-gpu", "litert-xnnpack"))
    assert ([one.node.name for one in gpu.ops], gpu.split.macs_kept) == (["0", "1"], 48 / 64)
    assert ([one.node.name for one in xnnpack.ops], xnnpack.split.macs_kept) == (["1"], 1)


@pytest.mark.parametrize(
    ("target", "verdict"), [("litert-gpu", "refused"), ("litert-xnnpack", "falls-back")]
)
def test_fixed_sizes_cure_a_computed_reshape(target, verdict):
    answer = answer_of(model_of(sized_by, "ADD", "RESHAPE"), target)
    assert (answer.verdict, answer.fixed_sizes.answer.verdict) == (verdict, "runs")


@pytest.mark.parametrize(("axis", "verdict"), [(3, "runs"), (-1, "unknown")])
def test_the_gpu_may_crash_on_a_negative_axis_of_cumsum(axis, verdict):
    """It crashed on about half of such models, and ran the others."""
    model = model_of(lambda net: net.op("CUMSUM", net.input(2, 4, 4, 3), ints(axis)))
    assert answer_of(model, "litert-gpu").verdict == verdict


def test_a_fault_that_the_host_has_too_is_told_once():
    def build(net):
        codes = {"dtype": "int8", "scale": [1.0]}
        operands = [net.input(*shape, **codes) for shape in ((1, 2), (2, 2), (2, 3))]
        state = net.tensor([1, 6], isVariable=True, **codes)
        net.op("SVDF", *operands, None, state, out=net.tensor([1, 2], **codes), rank=1)

    problems = answer_of(model_of(build), "litert-gpu").problems
    assert sum("it takes qint16" in one.reason for one in problems) == 1
