import itertools

import pytest

from tracer.dims import Cause, CauseKind, evaluate, spell, symbol
from tracer.facts.fact import Fact
from tracer.facts.scope import Scope
from tracer.meanings.slicing import OPEN, Slice

N, M = (symbol(name, Cause(CauseKind.INPUT)) for name in "NM")
BOUNDS = [0, 1, 3, -1, -4, OPEN, -OPEN, M, -M, M - 3, N // 2, N - M]


def length(start, end, step):
    bounds = [Fact("int64", (1,), (bound,)) for bound in (start, end)]
    return Slice([0], [step]).infer(Scope(), Fact("float32", (N,)), *bounds).shape[0]


@pytest.mark.parametrize("step", [1, 2, 3, -1, -2])
def test_a_symbolic_length_agrees_with_python(step):
    for start, end in itertools.product(BOUNDS, repeat=2):
        symbolic = length(start, end, step)
        for n, m in itertools.product((1, 2, 3, 4, 5, 8, 9), (1, 2, 3, 4, 7, 11)):
            sizes = {"N": n, "M": m}
            part = slice(evaluate(start, sizes), evaluate(end, sizes), step)
            assert evaluate(symbolic, sizes) == len(range(n)[part]), (start, end, sizes)


@pytest.mark.parametrize(
    ("start", "end", "step", "text"),
    [
        (0, 512, 1, "min(N, 512)"),
        (1, OPEN, 1, "N - 1"),
        (-5, OPEN, 1, "min(N, 5)"),
        (0, OPEN, 2, "(N + 1)//2"),
        (-1, -OPEN, -1, "N"),
    ],
)
def test_usual_slices_read_well(start, end, step, text):
    assert spell(length(start, end, step)) == text
