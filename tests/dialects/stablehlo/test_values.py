"""Exported JAX expressions on awkward inputs: the values are those that XLA computes."""

import jax
import pytest

from tests.dialects.awkward import assert_same
from tests.dialects.stablehlo.cases import CASES, MODULES, tensors
from tests.dialects.stablehlo.programs import load
from tests.values import evaluator_of, sized_trace
from tracer.steps.record import visits_of

PER_PROGRAM = 20  # compiling is what takes time


@pytest.mark.parametrize("first", range(0, len(CASES), PER_PROGRAM))
def test_values_are_xlas(first):
    cases, given = CASES[first : first + PER_PROGRAM], tensors()

    def program(*arrays):
        return [eval(case, MODULES | dict(zip(given, arrays))) for case in cases]

    jitted, feeds = jax.jit(program, keep_unused=True), list(given.values())
    wanted = zip(cases, jitted(*feeds))
    truths = [(case, truth) for case, made in wanted for truth in jax.tree.leaves(made)]
    # An export wraps the ops of CHLO in composites, and a lowering keeps them.
    for text in (jax.export.export(jitted)(*feeds).mlir_module(), jitted.lower(*feeds).as_text()):
        trace = sized_trace(load(text), feeds)
        assert [visit.unread for visit in visits_of(trace.main) if visit.unread] == []
        found = map(evaluator_of(trace, feeds).value, trace.graph.outputs)
        for ours, (case, truth) in zip(found, truths, strict=True):
            assert ours is not None, case
            assert_same(ours, truth, case)
