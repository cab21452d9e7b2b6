"""Random programs run twice, on symbols and on Python's integers, and must agree everywhere."""

import itertools
import operator
import random

import pytest

from tracer import dims
from tracer.dims import Cause, CauseKind, evaluate, greatest, least, spell, substitute, symbol
from tracer.dims.parsing import parse
from tracer.dims.substitution import implied_bounds

CAUSE = Cause(CauseKind.INPUT)
H = symbol("H", CAUSE)
SYMBOLS = {
    "H": H,
    "W": symbol("W", CAUSE, 2, 9),
    "k": symbol("k", CAUSE, 0, H + 1),
    "z": symbol("z", CAUSE, -float("inf")),
}
POINTS = [
    dict(zip(SYMBOLS, point))
    for point in itertools.product((1, 2, 3, 4, 7, 8, 13, 32), (2, 5, 9), (0, 1, 2, 5), (-3, 0, 2))
    if point[2] <= point[0] + 1
]


def c_division(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def strict_broadcast(a, b):
    if min(a, b) < 0 or (a != b and 1 not in (a, b)):
        raise ZeroDivisionError
    return b if a == 1 else a


ARITHMETIC = [
    *[(f, f) for f in (operator.add, operator.add, operator.sub, operator.mul)],
    *[(f, f) for f in (operator.floordiv, operator.floordiv, operator.mod)],
    (dims.ceil_div, lambda a, b: -(-a // b)),
    (dims.trunc_div, c_division),
    (dims.minimum, min),
    (dims.maximum, max),
    (dims.broadcast, strict_broadcast),
    (lambda a, b: dims.folded(a - b), operator.sub),
    (lambda a, b: dims.sign(a) * dims.absolute(b), lambda a, b: ((a > 0) - (a < 0)) * abs(b)),
]


def apply(on_dims, on_ints, *operands):
    """Each operand is a dim with its value at every point; None where it is undefined."""
    values = []
    for row in zip(*[operand[1] for operand in operands]):
        try:
            values.append(None if None in row else int(on_ints(*row)))
        except ZeroDivisionError:
            values.append(None)
    if all(value is None for value in values):
        return operands[0]
    return on_dims(*[operand[0] for operand in operands]), values


def condition(rng, depth):
    roll = rng.random()
    if depth and roll < 0.15:
        return apply(dims.negation, operator.not_, condition(rng, depth - 1))
    if depth and roll < 0.4:
        pair = rng.choice([(dims.conjunction, operator.and_), (dims.disjunction, operator.or_)])
        return apply(*pair, condition(rng, depth - 1), condition(rng, depth - 1))
    pair = rng.choice([(dims.is_less, operator.lt), (dims.is_equal, operator.eq)])
    return apply(*pair, program(rng, 1), program(rng, 0))


def program(rng, depth):
    if not depth:
        if rng.random() < 0.45:
            number = rng.choice([-3, -1, 0, 1, 1, 2, 2, 3, 4, 7])
            return number, [number] * len(POINTS)
        name = rng.choice("HHHWkz")
        return SYMBOLS[name], [point[name] for point in POINTS]
    left, right = program(rng, depth - 1), program(rng, rng.randrange(min(depth, 2)))
    if rng.random() < 0.1:
        return apply(dims.select, lambda c, a, b: a if c else b, condition(rng, 1), left, right)
    return apply(*rng.choice(ARITHMETIC), *rng.sample([left, right], 2))


def defined(values):
    return [(point, value) for point, value in zip(POINTS, values) if value is not None]


@pytest.mark.parametrize("seed", range(8))
def test_value_bounds_and_text_agree_with_integers(seed):
    rng = random.Random(seed)
    for _ in range(120):
        dim, values = program(rng, rng.randint(1, 4))
        text = compile(spell(dim), "dim", "eval")
        low, high = least(dim), greatest(dim)
        for point, value in defined(values):
            assert evaluate(dim, point) == value, (dim, point)
            assert eval(text, {}, point) == value, (dim, point)
            assert low <= value <= high, (dim, point)
        for point, value in defined(values)[::37]:
            assert substitute(dim, point) == value, (dim, point)


@pytest.mark.parametrize("seed", range(4))
def test_implied_bounds_keep_every_solution(seed):
    rng = random.Random(seed)
    for _ in range(150):
        slack, values = program(rng, rng.randint(1, 3))
        for name, narrowed in implied_bounds(slack).items():
            for point, value in defined(values):
                assert value < 0 or least(narrowed) <= point[name] <= greatest(narrowed), slack


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("H//2//2//2//2//2", "H//32"),
        ("(H + 2 - 3)//2 + 1", "(H + 1)//2"),
        ("((H - 1)//2 + 1 - 1)//2 + 1", "(H + 3)//4"),
        ("(H - 3)//2 + 1", "(H - 1)//2"),
        ("-(-H//2)", "(H + 1)//2"),
        ("H + (7 - H % 7) % 7", "7*((H + 6)//7)"),
        ("H - 32*(H//32)", "H % 32"),
        ("64*(H - 2)*(W - 2)", "64*(H - 2)*(W - 2)"),
        ("(H + 1)*W*12//(3*W)", "4*H + 4"),
        ("min(H, H//2)", "H//2"),
        ("min(min(H, 512), H)", "min(H, 512)"),
        ("min(k, H + 1)", "k"),
        ("max(H*W, W)", "H*W"),
    ],
)
def test_dims_are_spelled_short(text, short):
    assert spell(parse(text, SYMBOLS.__getitem__)) == short


@pytest.mark.parametrize("text", ["", "H +", "H**2", "1/2", "f(H)", "H//0", "(" * 500, "a.b"])
def test_text_that_is_no_size_is_refused(text):
    with pytest.raises(ValueError, match=r"size|zero"):
        parse(text, lambda name: H)


def test_a_symbolic_dim_has_no_truth_value():
    with pytest.raises(TypeError):
        bool(H)


def test_a_wide_maximum_drops_only_the_args_that_another_covers():
    cause = Cause(CauseKind.INPUT)
    sizes = [symbol(f"n{high}", cause, 1, high) for high in range(2, 9)]
    large = symbol("large", cause, 5)
    widest = dims.maximum(dims.maximum(*sizes), large)
    assert widest == dims.maximum(*sizes[4:], large)
    assert (least(widest - sizes[-1]), least(large - dims.maximum(*sizes))) == (0, -3)
    assert least(dims.maximum(*sizes) - large) == -float("inf")
