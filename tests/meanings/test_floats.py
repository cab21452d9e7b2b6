"""A size that goes through float32 is what NumPy makes of it, within its limits."""

import random

import numpy as np
import pytest

from tracer.dims import Cause, CauseKind, spell, symbol
from tracer.facts.scope import Scope
from tracer.meanings import arithmetic, floats
from tracer.meanings.functions import FUNCTIONS
from tracer.meanings.rounding import largest_agreeing_size

N = symbol("N", Cause(CauseKind.INPUT))
# Usual sizes, and runs of them all the way up to where float32 skips integers.
SIZES = np.concatenate(
    [np.arange(1, 5000), *[int(1.1**n) + np.arange(200) for n in range(90, 185)]]
)
NUMBERS = [0.5, 2, 1.5, 0.25, 3, 7, 0.7, 0.1, 0.3, 0.9, 1.1, 1.3, 1 / 3, 1 / 6, 0.875, 255, 224]


def evaluated(size):
    names = {"N": SIZES, "min": np.minimum, "max": np.maximum}
    return eval(spell(size), names)


def within_limits(scope):
    holds = np.ones(len(SIZES), bool)
    for size, most in scope.knowledge.limits.items():
        holds &= evaluated(size) <= most
    return holds


@pytest.mark.parametrize("seed", [0, 1, 2, 3, 15, 17, 23])
def test_random_float_programs(seed):
    rng, stated = random.Random(seed), 0
    for _ in range(300):
        scope = Scope()
        element, real = arithmetic.cast(scope, N, "int64", "float32"), SIZES.astype("float32")
        program = []
        for _ in range(rng.randint(1, 4)):
            function = rng.choice(
                [
                    "mul",
                    "mul",
                    "div",
                    "div",
                    "add",
                    "sub",
                    "max",
                    "floordiv",
                    "ceil",
                    "round",
                    "floor",
                ]
            )
            numbers = (
                [] if function in ("ceil", "round", "floor") else [np.float32(rng.choice(NUMBERS))]
            )
            program.append((function, *numbers))
            element = arithmetic.apply(scope, function, (element, *map(float, numbers)), "float32")
            real = FUNCTIONS[function](real, *numbers)
        size = arithmetic.cast(scope, element, "float32", "int64")
        if size is not None:
            stated += 1
            assert (evaluated(size) == real.astype("int64"))[within_limits(scope)].all(), program
    assert stated > 80


@pytest.mark.parametrize("scale", [2, 0.5, 1.5, 0.7, 0.1, 1 / 3])
def test_usual_scales_are_followed(scale):
    factor, scope = np.float32(scale), Scope()
    size = floats.scaled(scope, N, float(factor))
    holds = within_limits(scope)
    assert holds[SIZES < 1_000_000].all()
    assert (evaluated(size) == np.floor(SIZES.astype("float32") * factor))[holds].all()
    assert floats.scaled(scope, 10, float(factor)) == np.floor(np.float32(10) * factor)


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round"])
@pytest.mark.parametrize(("top", "bottom"), [(11, 10), (7, 10), (13, 10), (22, 7), (441, 160)])
def test_the_limit_of_a_scale_is_the_last_size_that_agrees(top, bottom, rounding):
    factor, to_integer = np.float32(top / bottom), getattr(np, rounding)
    last = largest_agreeing_size(float(factor), top, bottom, rounding, "float32")
    sizes = np.arange(1, last + 2)
    agrees = to_integer(sizes.astype("float32") * factor) == to_integer(sizes * top / bottom)
    assert agrees[:-1].all() and not agrees[-1]
