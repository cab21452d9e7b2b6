"""A condition in words allows exactly the sizes that its Python form does."""

import random
import re

import pytest

from tracer.analyses.sizes import AllowedSizes, Conditions
from tracer.render.causes import condition_texts
from tracer.render.conditions import conditions_line

SIZES = range(1, 100)


def numbers(text):
    """Reads "3", "1, 2 or 5", "up to 3", "at most 3", "at least 3" and "from 2 to 5"."""
    found = [int(number) for number in re.findall(r"\d+", text)]
    if text.startswith(("up to", "at most")):
        return {*range(1, found[0] + 1)}
    if text.startswith("at least"):
        return {*range(found[0], SIZES.stop)}
    return {*range(found[0], found[1] + 1)} if " to " in text else {*found}


def read(text):
    """The sizes that a reader takes the words to allow."""
    main, _, other = text.partition(", or else ")
    allowed = {*SIZES}
    for part in main.split(" and "):
        if part in ("even", "odd"):
            allowed &= {n for n in SIZES if n % 2 == (part == "odd")}
        elif match := re.fullmatch(r"not a multiple of (\d+)", part):
            allowed &= {n for n in SIZES if n % int(match[1])}
        elif match := re.fullmatch(r"(.+) more than a multiple of (\d+)", part):
            allowed &= {n for n in SIZES if n % int(match[2]) in numbers(match[1])}
        elif match := re.fullmatch(r"a multiple of (\d+)(?: \(or (.+) (more|less)\))?", part):
            sign, period = -1 if match[3] == "less" else 1, int(match[1])
            offsets = {0} | (numbers(match[2]) if match[2] else set())
            allowed &= {k * period + sign * offset for k in SIZES for offset in offsets}
        else:
            allowed &= numbers(part)
    return allowed | (numbers(other) if other else set())


def test_words_and_python_agree():
    rng = random.Random(0)
    for _ in range(1500):
        period = rng.choice([1, 2, 3, 4, 8, 16])
        residues = sorted(rng.sample(range(period), rng.randint(1, max(period - 1, 1))))
        regular = [n for n in SIZES if n % period in residues]
        low = rng.choice(regular[:4])
        high = rng.choice([None, rng.choice(regular[4:])])
        also = [*range(1, low - 1)][:5] if high is None and rng.random() < 0.3 else []
        conditions = Conditions([AllowedSizes("H", low, high, period, residues, also=also)])
        truth = {n for n in regular if low <= n <= (high or n)} | {*also}
        texts = condition_texts(conditions)
        assert {n for n in SIZES if all(eval(text, {"H": n}) for text in texts)} == truth, texts
        line = conditions_line(conditions)
        assert read(line.removeprefix("runs when H is ")) == truth, line


DOWN = "Conv<strides=[2,2], pads=[1,1,1,1]>"


@pytest.mark.parametrize(
    ("inputs", "body", "said"),
    [
        (
            "float[1,1,H,W] x",
            f"""a = {DOWN}(x, w)  b = {DOWN}(a, w)  c = {DOWN}(b, w)
            twice = Constant<value=float[4] {{1,1,2,2}}>()
            u = Resize(c, "", twice)  y = Add(u, b)""",
            "H and W are multiples of 8 (or up to 3 less), or else at most 4",
        ),
        ("float[1,1,H,W] x", "y = SpaceToDepth<blocksize=32>(x)", "H and W are multiples of 32"),
        ("float[A] a, float[B] b", "y = Add(a, b)", "A equals B, unless one is 1"),
        (
            "float[A,1] a, float[B,1] b, float[C,1] c",
            "y = Concat<axis=1>(a, b, c)",
            "A, B and C are equal",
        ),
    ],
)
def test_the_sentence(model, trace, inputs, body, said):
    path = model(f"g ({inputs}) => (float y) {{ {body} }}", w=(1, 1, 3, 3))
    assert f"runs when {said}\n" in trace(path, "--ignore-declared").out
