"""Whatever a requirement teaches is true at every size that meets it; an error, at none."""

import itertools
import random

import pytest

from tracer import dims
from tracer.dims import Cause, CauseKind, evaluate
from tracer.steps.scope import TraceScope

POINTS = [{"A": a, "B": b} for a, b in itertools.product(range(1, 26), repeat=2)]
FORMS = [
    lambda a, b: a,
    lambda a, b: b + 2,
    lambda a, b: 6,
    lambda a, b: 1,
    lambda a, b: (a + 1) // 2,
    lambda a, b: 2 * (b // 4),
    lambda a, b: a * b,
    lambda a, b: a + b,
    lambda a, b: dims.minimum(a + b, 12),
    lambda a, b: dims.maximum(a, b),
    lambda a, b: 3 * a,
]
CHECKS = {
    "equal": (TraceScope.equal, lambda x, y: x == y),
    "at_most": (TraceScope.at_most, lambda x, y: x <= y),
    "divide": (TraceScope.divide, lambda x, y: y != 0 and x % y == 0),
    "broadcast": (lambda s, x, y: s.broadcast([(x,), (y,)]), lambda x, y: x == y or 1 in (x, y)),
}


@pytest.mark.parametrize("seed", range(4))
def test_learning_is_sound(seed):
    rng = random.Random(seed)
    for _ in range(80):
        scope = TraceScope()
        symbols = [scope.knowledge.new(name, Cause(CauseKind.INPUT), 1) for name in "AB"]
        sizes, left_over = [form(*symbols) for form in FORMS], POINTS
        for _ in range(3):
            check, holds = CHECKS[rng.choice(list(CHECKS))]
            x, y = rng.sample(sizes, 2)
            check(scope, *map(scope.knowledge.resolve, (x, y)))
            left_over = [p for p in left_over if holds(evaluate(x, p), evaluate(y, p))]
        assert not (scope.findings and left_over)
        for size, point in itertools.product(sizes, left_over[::5]):
            assert evaluate(scope.knowledge.resolve(size), point) == evaluate(size, point)


def test_an_attempt_leaves_no_bounds_behind():
    scope = TraceScope()
    size = scope.knowledge.new("H", Cause(CauseKind.INPUT), 1)
    with scope.attempt():
        scope.at_most(32, size)
        inside = scope.knowledge.resolve(size)
        assert dims.least(inside) == 32
    assert dims.least(scope.knowledge.resolve(inside)) == 1
    assert not scope.requirements
