"""A model to convert, and the inputs on which the runtimes judge what becomes of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

LONG = 300  # past what 8 bits hold, and every window of the drawn models
LABELS = ["cat", "dog", "owl", "elk", "bee"]


@dataclass
class Source:
    path: Path
    blocks: Sequence[str]
    # A run is calls in a row on one state, and a call is its inputs. The first run is ordinary.
    runs: list[list[list[np.ndarray]]]
    expected: list[np.ndarray]  # the outputs of the first run's last call
    # For a batch size, the last inputs of a first call. Later calls get the last outputs.
    caches: Callable = lambda batch: []


def float_runs(rng, shape, *long_shapes, calls=1):
    """Ordinary numbers, then small and large ones, zeros, ties and one sign throughout."""

    def normal(shape=shape):
        return rng.normal(0, 1, shape)

    draws = [
        normal,
        lambda: normal() / 100,
        lambda: normal() * 20,
        lambda: normal() * 0,
        lambda: np.rint(normal() * 2) / 2,
        lambda: abs(normal()) * 3,
        lambda: abs(normal()) * -3,
        *[partial(normal, one) for one in long_shapes],
    ]
    return [[[draw().astype(np.float32)] for _ in range(calls)] for draw in draws]


def token_runs(rng, words, schedules):
    """Ids, a mask and positions. A schedule is a batch size, and each call's count of tokens.

    A long call holds every id, and so both ends of a table. Every query has a key to see.
    """
    runs = []
    for batch, counts in schedules:
        mask = np.ones((batch, sum(counts)), np.int64)
        mask[1:, 2::3] = 0
        ids = rng.permutation(max(mask.size, words))[: mask.size].reshape(mask.shape) % words
        places = np.tile(np.arange(sum(counts)), (batch, 1))
        ends = np.cumsum(counts)
        parts = [slice(end - count, end) for count, end in zip(counts, ends)]
        calls = [[ids[:, at], mask[:, : at.stop], places[:, at]] for at in parts]
        runs.append([[np.ascontiguousarray(one) for one in call] for call in calls])
    return runs
