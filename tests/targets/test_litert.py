"""The tables of LiteRT and Micro, held against those runtimes."""

import re
from functools import cache
from pathlib import Path

import pytest

from tests.targets import tflite_cases
from tests.targets.runtimes import PACKAGES, ask, at_hand, compared, heavy, traced
from tracer.targets.checker import check
from tracer.targets.registry import release_named, target_named

JOBS = {"litert": "litert_run", "litert-micro": "micro_run"}
RELEASES = [(target, release) for target in JOBS for release in PACKAGES[target]]
MOBILENET = Path(__file__).parents[2] / "samples" / "mobilenet.tflite"


@cache
def all_cases():
    return [*tflite_cases.limit_cases(), *tflite_cases.typed_cases(step=7)]


@pytest.mark.parametrize("target", JOBS)
def test_the_table_has_the_releases_that_are_tested(target):
    assert target_named(target).releases == list(PACKAGES[target])


def test_the_release_at_hand():
    cases = [*tflite_cases.special_cases(), *tflite_cases.typed_cases(step=23)]
    cases += [*tflite_cases.low_rank_cases(), *tflite_cases.reshaped_cases()]
    release = at_hand("litert", "ai-edge-litert")
    assert compared("litert", release, cases, "litert_run", is_at_hand=True) == ([], [])


@heavy
@pytest.mark.parametrize(("target", "release"), RELEASES)
def test_every_release(target, release):
    # Micro reads past the inputs of a convolution that has two, and crashes in about half the runs.
    cases = [one for one in all_cases() if target == "litert" or "no bias" not in one[0]]
    wrong, unknown = compared(target, release, cases, JOBS[target])
    assert wrong == []
    assert len(unknown) <= len(all_cases()) / 100


def test_micro_names_the_calls_to_register():
    answer = check(traced(MOBILENET.read_bytes()), release_named("litert-micro"))
    assert {"AddConv2D()", "AddDepthwiseConv2D()", "AddMean()"} <= set(answer.registrations)


@heavy
def test_the_arena_is_micros_own():
    model, [package] = MOBILENET.read_bytes(), PACKAGES["litert-micro"].values()
    [reply] = ask(package, [("micro_run", model, [])])
    planned = int(re.search(r"allocation head (\d+)", reply.log)[1])
    assert check(traced(model), release_named("litert-micro")).arena_bytes == planned
