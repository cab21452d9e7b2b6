"""Random single-op graphs. Each maker draws one from a seeded generator."""

from dataclasses import dataclass, field

import numpy as np

from tests.dialects.openvino.writer import Input

MAKERS = {}
INDEX_TYPES = ["i32", "i64"]


@dataclass
class Case:
    opset: int
    operands: list
    attributes: dict = field(default_factory=dict)
    results: int = 1


def makes(ops):
    def register(maker):
        MAKERS.update(dict.fromkeys(ops.split(), maker))
        return maker

    return register


def sizes(r, count, low=1, high=5):
    return [r.randint(low, high) for _ in range(count)]


def shape(r, least=1, most=4, low=1, high=5):
    return sizes(r, r.randint(least, most), low, high)


def axis_of(r, dims):
    return r.randrange(-len(dims), len(dims))


def axes_of(r, dims, least=1):
    chosen = r.sample(range(len(dims)), r.randint(least, len(dims)))
    return [axis - len(dims) * r.randint(0, 1) for axis in chosen]


def narrowed(r, dims):
    """A shape that broadcasts to `dims`."""
    return [r.choice([1, size, size]) for size in dims[r.randint(0, len(dims)) :]]


def flag(r):
    return r.random() < 0.5


def floats(*dims):
    return Input(dims)


def ints(*dims, within=(0, 0)):
    return Input(dims, "int32", within)


def weights(r, *dims):
    return np.random.default_rng(r.getrandbits(32)).normal(size=dims).astype(np.float32)


def feeds(case, seed):
    """Half of the floats are multiples of 1/2, so that there are zeros, ties and exact halves."""
    rng, made = np.random.default_rng(seed), []
    for one in case.operands:
        if not isinstance(one, Input):
            continue
        low, high = one.within or (-4, 4)
        if "float" in one.dtype:
            reals = rng.uniform(low, high, one.shape)
            halves = np.clip(np.round(reals * 2) / 2, low, high)
            made.append(np.where(rng.random(one.shape) < 0.5, halves, reals).astype(one.dtype))
        else:
            low, high = (0, 1) if one.dtype == "bool" else (low, high)
            made.append(np.asarray(rng.integers(low, high + 1, one.shape)).astype(one.dtype))
    return made
