"""Pairs weights that have several axes. A sample of rows finds a partner, and a fit of all checks
it.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np
from msgspec.structs import replace

from tracer.compare.pairing.weights import weight_relation
from tracer.compare.tensors.links import WeightLink, WeightLinks
from tracer.compare.tensors.stored import WeightView, some_rows
from tracer.meanings.meaning import Array

# These choose what to fit, by the |cosine| of rows. 2-bit weights stay above it, and unrelated
# ones near 0.1. Short rows are alike by chance.
_ALIKE, _ALIKE_IF_SHORT, _SHORT = 0.7, 0.95, 16
_MOST_TRIED = 3
_LONGEST_HEAD = 512
_MOST_SCORES = 1 << 26


class MatrixPairing:
    def __init__(self, links: WeightLinks) -> None:
        self._links = links
        self._fitted: set[tuple[WeightView, WeightView]] = set()
        self._misfits: list[WeightLink] = []

    def pair(self) -> None:
        """Tries the likeliest views first, since a view across the stored rows is slow to read."""
        for weight in self._links.sides[0]:
            other = self._links.same_named.get(weight)
            if other and weight.views and other.long == weight.long:
                self._try(weight.views[0], other.views[0], is_named=True)
        for counts in ((1, 1), (1, None), (None, None)):
            self._round(counts, self._whole)
            self._round(counts, self._by_rows)

    def keep_misfits(self) -> None:
        """Weights that are alike and do not fit are a pair only if one has no other partner."""
        links = self._links
        for link in sorted(self._misfits, key=lambda one: one.relation.misfits / one.count):
            wide = link.wide and link.wide[0]
            if all(one.side == wide or links.is_open(one) for one in link.weights) or (
                wide is None and self._is_copy(link)
            ):
                links.add(link)

    def _is_copy(self, link: WeightLink) -> bool:
        """Whether it is one of two copies, as of tied weights, and differs in a few numbers."""
        return (
            any(map(self._links.is_open, link.weights)) and link.relation.misfits * 8 < link.count
        )

    def _round(
        self,
        counts: Sequence[int | None],
        search: Callable[[WeightView, Sequence[WeightView]], None],
    ) -> None:
        """Searches for each unpaired weight, in the first `counts` views of each side."""
        for side, weights in enumerate(self._links.sides):
            rivals: defaultdict[int, list[WeightView]] = defaultdict(list)
            for other in self._links.sides[1 - side]:
                for view in other.views[: counts[1 - side]]:
                    rivals[view.columns].append(view)
            for weight in weights:
                for view in weight.views[: counts[side]]:
                    if self._links.is_open(weight):
                        search(view, rivals[view.columns])

    def _whole(self, view: WeightView, rivals: Sequence[WeightView]) -> None:
        """Looks for a weight with the same rows in the same order."""
        links = self._links
        like = [v for v in rivals if v.rows == view.rows and links.may_pair(v.weight, view.weight)]
        if not like:
            return
        cosines = np.einsum("wrc,rc->wr", np.stack([one.few_rows for one in like]), view.few_rows)
        scores = np.median(abs(cosines), 1)
        # Of equal weights, one that has no partner yet.
        ranks = scores + [1e-5 * links.is_open(one.weight) for one in like]
        for at in np.argsort(-ranks, kind="stable")[:_MOST_TRIED]:
            if scores[at] > _least(view) and self._try(view, like[at]):
                return

    def _by_rows(self, view: WeightView, rivals: Sequence[WeightView]) -> None:
        """Looks for its rows in a weight that has as many or more."""
        for wide in rivals if view.columns >= _SHORT // 2 else ():
            if wide.rows < view.rows or not self._links.has_room(wide.weight):
                continue
            if not self._links.may_pair(view.weight, wide.weight):
                continue
            if (found := _rows_in(view, wide)) and self._try(view, wide, *found):
                return

    def _try(
        self,
        view: WeightView,
        other: WeightView,
        rows: Array | None = None,
        way: str = "",
        is_named: bool = False,
    ) -> bool:
        """Fits a view to another, or to some `rows` of it. True if they are now a pair."""
        pair = (other, view) if view.weight.side else (view, other)
        if is_named:
            cosines = abs((view.few_rows * other.few_rows).sum(1))
            if np.median(cosines) <= _least(view):
                return False
        if rows is None and pair in self._fitted:
            return False
        self._fitted.add(pair)
        ours, theirs = (v.of_rows(rows) if v is other and rows is not None else v for v in pair)
        link = WeightLink(
            (ours.weight, theirs.weight), weight_relation(ours, theirs), [way] * bool(way)
        )
        link.rows, link.views = ours.rows, (ours, theirs)
        if witness := link.relation.witness:
            link.relation.witness = replace(witness, index=ours.place(*witness.index))
        if rows is not None:
            link.wide = other.weight.side, other.rows, rows
        elif link.relation.rows is not None:
            link.wide, link.ways = (0, ours.rows, link.relation.rows), ["reordered"]
        if _moves(ours) != _moves(theirs):
            link.ways.insert(0, "transposed")
        (self._links.add if link.fits else self._misfits.append)(link)
        return link.fits


def _least(view: WeightView) -> float:
    return _ALIKE if view.columns >= _SHORT else _ALIKE_IF_SHORT


def _moves(view: WeightView) -> object:
    """A key that is equal for two views if their weights are stored in the same order."""
    long, order = view.weight.long, view.order
    runs = [[order[0]]]
    for axis in order[1:]:
        runs[-1:] = [[*runs[-1], axis]] if axis == runs[-1][-1] + 1 else [runs[-1], [axis]]
    sizes = [int(np.prod([long[axis] for axis in run])) for run in runs]
    # A part is shorter along its rows, which come first.
    return runs[1:] and (sizes[1:], np.argsort([run[0] for run in runs]).tolist())


def _rows_in(narrow: WeightView, wide: WeightView) -> tuple[Array, str] | None:
    """Which rows of `wide` are those of `narrow`, and the name of their order."""
    if np.median(abs(narrow.few_rows @ wide.all_rows.T).max(1)) <= _least(narrow):
        return None
    some = some_rows(narrow.rows, 63)
    cosines = abs(narrow.all_rows[some] @ wide.all_rows.T)
    best, hits = cosines.max(1), cosines.argmax(1)
    for order, way in _orders(narrow.rows):
        first = int(np.median(hits - order[some]))
        if 0 <= first <= wide.rows - narrow.rows:
            found = cosines[np.arange(len(some)), first + order[some]]
            if np.mean(found > best - 0.05) > 0.9:
                is_whole = not way and narrow.rows == wide.rows  # and so it has been tried
                return None if is_whole else (first + order, way)
    if narrow.rows * wide.rows > _MOST_SCORES:
        return None
    rows = abs(narrow.all_rows @ wide.all_rows.T).argmax(1)
    if len(np.unique(rows)) < len(rows):
        return None
    return rows, "" if (np.diff(rows) > 0).all() else "reordered"


@cache
def _orders(count: int) -> list[tuple[Array, str]]:
    return [(np.arange(count), ""), *[(order, "rotary") for order in _rotary_orders(count)]]


def _rotary_orders(count: int) -> Iterator[Array]:
    """The orders of rows between two forms of RoPE.

    llama.cpp pairs neighbouring elements of a head, and Hugging Face its two halves.
    """
    for head in range(4, min(count, _LONGEST_HEAD) + 1, 2):
        for split in ((2, head // 2), (head // 2, 2)) if count % head == 0 else ():
            yield np.arange(count).reshape(-1, *split).swapaxes(1, 2).ravel()
