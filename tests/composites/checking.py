"""Holds the evaluator's values against a runtime's."""

import numpy as np

from tests.values import evaluator_of, sized_trace
from tracer.steps.record import visits_of


def drawn(*shape, seed=0, dtype="float32"):
    """Quarters from -1 to 1: negatives, zeros and ties."""
    return (np.random.default_rng([seed, *shape]).integers(-4, 5, shape) / 4).astype(dtype)


def crowded_boxes(*shape, seed=0):
    """Corners on a small grid, so that boxes repeat, are empty, and overlap by exactly a half."""
    rng = np.random.default_rng([seed, *shape])
    low = rng.integers(-1, 3, (*shape, 2))
    return np.concatenate([low, low + rng.integers(0, 4, (*shape, 2))], -1).astype("float32")


def assert_gives(model, feeds, expected, atol=2e-4, state=None):
    """An expected value of None is not looked at. Gives the state for the next run."""
    trace = sized_trace(model, feeds)
    assert not [(visit.node.op, visit.unread) for visit in visits_of(trace.main) if visit.unread]
    evaluator = evaluator_of(trace, feeds)
    for one in trace.graph.state:
        evaluator.values[one.read] = state[one.name] if state else evaluator.value(one.initial)
    for ref, theirs in zip(trace.graph.outputs, expected, strict=True):
        if theirs is not None:
            ours, theirs = evaluator.value(ref), np.asarray(theirs)
            assert ours is not None, evaluator.stuck and evaluator.stuck.meaning
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            np.testing.assert_allclose(ours, theirs, 1e-4, atol)
    return {one.name: evaluator.value(one.written) for one in trace.graph.state}
