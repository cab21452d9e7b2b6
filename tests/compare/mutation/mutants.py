"""What the mutants of every format share: the record, and the changes to a constant."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, permutations, zip_longest

import numpy as np


@dataclass
class Mutant:
    kind: str
    blame: list[str]  # the changed op, and those beside it in which the change first shows; or none
    save: Callable  # writes the changed model to a path


def weight_changes(weight):
    """The ways in which a converter or a port gets a weight wrong, by name."""
    if weight.size == 1:
        yield "constant", weight / 1.5
        return
    changed = weight.copy()
    place = np.abs(weight.astype(float)).argmax()
    changed.flat[place] = ~weight.flat[place] if weight.dtype.kind == "i" else -weight.flat[place]
    yield "weight-element", changed
    yield "weight-scaled", weight * 0.8
    for name, end in (("table-start", 0), ("table-end", -1)):
        changed = weight.copy()
        changed[end] = weight[len(weight) // 2]
        yield name, changed
    long = [axis for axis, size in enumerate(weight.shape) if size > 1]
    for axis in long:
        yield "weight-reversed", np.flip(weight, axis)
        if weight.shape[axis] % 4 == 0:
            yield "weight-blocks", np.roll(weight, weight.shape[axis] // 4, axis)
    for pair in combinations(long, 2):
        if weight.shape[pair[0]] == weight.shape[pair[1]]:
            yield "weight-transposed", weight.swapaxes(*pair)
            yield "weight-flipped", np.flip(weight, pair)
    if len(long) > 1:
        yield "weight-reshaped", np.moveaxis(weight, long[0], -1).reshape(weight.shape)


def scale_changes(scales):
    """One scale of many, as of a channel or a block."""
    changed = scales.copy()
    changed.flat[scales.size * 2 // 3] *= 2
    yield "block-scale", changed


def byte_changes(packed):
    """Changes to bytes that hold codes, of which a reader might look at only the first."""
    changed = packed.copy()
    changed.flat[-1] ^= 0x88
    yield "last-byte", changed
    yield "nibbles-swapped", packed << 4 | packed >> 4


def integer_changes(array):
    """A size, an axis, an index, a window or an entry of a table, a little or far off."""
    for place in sorted({0, array.size - 1}):
        old = int(array.flat[place])
        is_endless = abs(old) > 10**8
        for new in (100 * np.sign(old),) if is_endless else (old + 1, old - 1):
            changed = array.copy()
            changed.flat[place] = new
            size = "endless" if is_endless else "large" if abs(old) > 8 else "small"
            yield f"integer-{'table' if array.size > 8 else size}", changed


def by_turns(mutants, seed):
    """Shuffles mutants so that every kind comes once before any comes twice."""
    rng, kinds = np.random.default_rng(seed), defaultdict(list)
    for mutant in mutants:
        kinds[mutant.kind].append(mutant)
    groups = list(kinds.values())
    for one in (groups, *groups):
        rng.shuffle(one)
    return [mutant for turn in zip_longest(*groups) for mutant in turn if mutant]


def distance(expected, found):
    """The largest difference between two runs, as a share of the output's range."""
    shares = [_share(one, other) for one, other in zip(expected, found)]
    return float(np.nan_to_num(np.max(shares), nan=np.inf))


def _share(ours, theirs):
    """An output of another shape may have its axes in another order, as the diff allows."""
    if ours.shape != theirs.shape:
        ways = map(theirs.transpose, permutations(range(theirs.ndim)))
        return min((_share(ours, one) for one in ways if one.shape == ours.shape), default=np.inf)
    return np.abs(ours.astype(float) - theirs).max(initial=0) / (np.ptp(np.append(ours, 0.0)) or 1)


def through(name, readers, moves):
    """An op, and those that read it, up to the first that does more than move elements."""
    found, pending = [name], [name]
    while pending:
        for reader in readers[pending.pop()]:
            if reader not in found:
                found.append(reader)
                pending += [reader] if reader in moves else []
    return found
