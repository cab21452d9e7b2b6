"""Each spelling of attention is proved equal to the first, and keeps its values in normal form."""

import numpy as np
import pytest

import tracer
from tests.compare.graphs import Pair
from tests.steps.attention import CASES, WEIGHTS, text
from tests.steps.passes import PASSES
from tests.steps.test_passes import OF_ATTENTION, noting
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.steps.evaluator import Evaluator
from tracer.steps.passes.rewriting import Pass

SIZES = {"B": 2, "S": 5, "T": 7}
SPELLINGS = [(name, at) for name, bodies in CASES.items() for at in range(1, len(bodies))]


@pytest.mark.parametrize("sizes", [{}, SIZES, SIZES | {"B": 1}], ids=["free", "fixed", "single"])
@pytest.mark.parametrize(("name", "at"), SPELLINGS)
def test_spellings_are_proved_equal(name, at, sizes, tmp_path):
    pair = Pair(tmp_path, text(CASES[name][0]), text(CASES[name][at]), WEIGHTS)
    found = pair.diff(dims=sizes).to_json()
    assert found["verdict"] == "same"
    assert {match["basis"] for match in found["matches"]} == {"proved"}


def test_every_row_is_applied_and_keeps_the_values(tmp_path):
    fired, random = set(), np.random.default_rng(0)
    feeds = [
        random.normal(size=(2, n, s, 8)).astype("float32") for n, s in ((4, 5), (2, 7), (2, 7))
    ]
    feeds += [
        np.array([[1, 1, 0, 1, 1, 1, 0], [1, 0, 1, 1, 0, 1, 1]]),
        random.integers(0, 64, (2, 5)),
    ]
    for body in [body for bodies in CASES.values() for body in bodies]:
        model = tracer.load(Pair(tmp_path, text(body), text(body), WEIGHTS).paths[0])
        for sizes in ({}, SIZES):
            graph = plain = run(model, Options(dims=sizes)).graph
            for one in PASSES:
                if one in OF_ATTENTION:
                    one = Pass(one.name, [(k, noting(k, rule, fired)) for k, rule in one.rows])
                plain = one(plain)
            wanted, found = (
                Evaluator(dict(zip(g.inputs, feeds)), g.step_of, sizes=SIZES).value(g.outputs[0])
                for g in (graph, plain)
            )
            np.testing.assert_allclose(found, wanted, 1e-4, 1e-4, err_msg=body, strict=True)
    rows = {row for one in OF_ATTENTION for row in one.rows}
    assert {(kind.__name__, rule.__name__) for kind, rule in rows - fired} == set()
