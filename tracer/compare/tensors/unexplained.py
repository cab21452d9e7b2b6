"""Tells a weight that a converter may have folded from one that is lost or changed.

A converter works out any op whose operands are all constants, so a model can hold any function of
a file's weights. `norms` checks the usual ones. For the rest, this module only asks whether folding
could explain what is left over. If it could, the weight is neither a fault nor known to survive.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from tracer.compare.arrays.tolerance import spread_indices
from tracer.compare.tensors.links import WeightLink, WeightLinks
from tracer.compare.tensors.stored import StoredWeight
from tracer.meanings.meaning import Array

# The names that frameworks give a layer's weights, as against those that exporters number.
_LAYER_WEIGHT = r"[./](weight|bias|kernel|gamma|beta|scale|(running|moving)_\w+)(:0)?$"
_SAMPLED = 64  # rows, and columns


def mark_recomputed(links: WeightLinks) -> None:
    """Marks the pairs in which many numbers differ, and in a way that folding can explain."""
    unmatched = [one for one in links.open() if not one.side and not one.is_idle]
    factors = [one for link in links.all if "factor" in link.ways for one in link.folded]
    for link in links.all:
        is_changed = link.fault == "unrelated" or 4 * link.relation.misfits > link.count
        if link.fits or link.folded or not is_changed or not (sample := _sample(link)):
            continue
        weight = link.weights[0]
        if weight.views:
            ours, theirs = sample
            changes = np.log(abs(theirs / ours)), theirs - ours  # for factors, and for shifts
            is_folded = any(map(_is_separable, changes)) or _has_adapter(weight, unmatched)
        else:  # a bias may have taken in another vector
            is_folded = any(one.size == weight.size for one in (*unmatched, *factors))
        if is_folded or _is_monotonic(*sample) or _has_guessed_rows(link):
            link.fault = None
            link.ways.append("recomputed")


def _sample(link: WeightLink) -> tuple[Array, Array] | None:
    """The same elements of both weights."""
    if link.views:
        rows, columns = (
            spread_indices(link.rows, _SAMPLED),
            spread_indices(link.views[0].columns, _SAMPLED),
        )
        ours, theirs = (view.sample(rows, columns) for view in link.views)
    elif link.weights[0].long == link.weights[1].long:
        shape = (link.weights[0].long[0] if link.weights[0].views else 1, -1)
        ours, theirs = (
            np.reshape(np.asarray(one.whole().array), shape)[:_SAMPLED, :_SAMPLED]
            for one in link.weights
        )
    else:
        return None
    return ours.real.astype(float), theirs.real.astype(float)


def _is_separable(changes: Array) -> bool:
    """Whether a matrix is a term for each row plus a term for each column, or for groups of them.

    Its differences along both axes then cancel, but for those between groups. Noise adds up.
    """
    changes = np.nan_to_num(changes, posinf=0, neginf=0)
    within_rows = abs(changes - np.median(changes, 1, keepdims=True))
    crossed = abs(np.diff(np.diff(changes, axis=0), axis=1))
    return bool(crossed.size and 10 * np.quantile(crossed, 0.75) < np.quantile(within_rows, 0.75))


def _has_guessed_rows(link: WeightLink) -> bool:
    """Whether each row was only paired with the one most like it. Their misfit proves nothing."""
    is_scattered = link.wide is not None and bool((np.diff(link.wide[2]) != 1).any())
    return is_scattered and "rotary" not in link.ways


def _has_adapter(weight: StoredWeight, unmatched: Iterable[StoredWeight]) -> bool:
    """Whether two thin matrices are left over whose product has its shape, as in LoRA."""
    shapes = {one.long for one in unmatched if len(one.long) == 2}
    rows, columns = weight.long[0], weight.size // weight.long[0]
    return any((rows, n) in shapes and (n, columns) in shapes for n, _ in shapes if n < rows / 2)


def _is_monotonic(ours: Array, theirs: Array) -> bool:
    """Whether one is a rising or a falling function of the other, such as -exp(x).

    Clipping and coarse rounding do not count: they make many numbers equal.
    """
    _, places = np.unique(ours, return_index=True)
    steps = np.sign(np.diff(theirs.ravel()[places]))
    return len(steps) >= 7 and bool(abs(steps.mean()) > 0.9 and np.ptp(steps) < 2)


class Leftovers:
    """The weights that have no partner."""

    def __init__(self, links: WeightLinks, has_graph: bool) -> None:
        left = [one for one in links.open() if not one.is_idle]
        self._kept = {_family(one) for side in links.sides for one in side if links.of[one]}
        self._has_graph = has_graph
        # For each length of an axis, the families of the file's weights that are left over.
        self._families: defaultdict[int, set[object]] = defaultdict(set)
        for weight in left:
            for length in () if weight.side else _lengths(weight):
                self._families[length].add(_family(weight))
        # The same for the model's constants that no weight of the file accounts for.
        hosts = [one for one in left if one.side]
        hosts += [link.weights[1] for link in links.all if link.is_unexplained]
        self._hosts = {length for one in hosts for length in _lengths(one)} if has_graph else set()

    def may_be_folded(self, weight: StoredWeight) -> bool:
        """Whether the other side has something left over with an axis of the same length.

        If like layers have kept theirs, the converter does not fold this kind of weight alone.
        Another kind must then be missing too.
        """
        if not self._has_graph:
            return False
        if weight.side:
            return any(self._families[length] for length in _lengths(weight))
        if weight.size == 1:  # it may even have become an attribute
            return True
        shared = _lengths(weight) & self._hosts
        if self.is_gap(weight):
            return any(self._families[length] - {_family(weight)} for length in shared)
        return bool(shared)

    def is_gap(self, weight: StoredWeight) -> bool:
        """A conversion may drop a whole head that its outputs do not need. It does not drop the
        weight of one layer and keep those of the layers like it."""
        return bool(re.search(_LAYER_WEIGHT, weight.name)) and _family(weight) in self._kept


def _lengths(weight: StoredWeight) -> set[int]:
    """Of each axis, of a row, and of the whole."""
    return {*weight.long, weight.size // (weight.long or (1,))[0], weight.size} - {1}


def _family(weight: StoredWeight) -> tuple[int, str]:
    return weight.side, re.sub(r"\d+", "0", weight.name)
