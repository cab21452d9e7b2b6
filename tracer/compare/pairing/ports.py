"""Rules for pairing the inputs or the outputs (the *ports*) of two models, and their axes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations, permutations
from typing import NamedTuple, TypeAlias

from tracer import dims
from tracer.compare.arrays.arrangements import usual_orders
from tracer.engine.naming import by_name, suggestions, value_name
from tracer.facts.fact import Fact, Shape
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Value

# A port's index in BEFORE, its index in AFTER, and the name of the rule that paired them.
Pairing: TypeAlias = tuple[int | None, int | None, str]
# For each axis of AFTER, that of BEFORE. None for an axis of size 1 that BEFORE lacks.
Axes: TypeAlias = tuple[int | None, ...]

ANY = dims.symbol("n", dims.Cause(dims.CauseKind.INPUT))
_MOST_PERMUTED = 5
_MOST_TRIED = 1 << 14  # the most pairs with one key that a rule tests


class PairingRule(NamedTuple):
    """A rule that pairs two ports if they share a key, and pass `fits` if there is such a test."""

    basis: str
    keys: Callable[[int, int], Iterable[Hashable]]  # given a side and an index
    fits: Callable[[int, int], bool] | None = None  # given an index in each model


def check_mapping(before: Model, after: Model, mapping: Mapping[str, str]) -> None:
    """Raises InputError unless each `--map` pairs two inputs or two outputs that exist."""
    if not mapping:
        return
    ends = [[model.graph.inputs, model.graph.outputs] for model in (before, after)]
    indexes = [[*map(by_name, lists)] for lists in ends]
    for names in mapping.items():
        kinds = []
        for name, lists, both, side in zip(names, ends, indexes, ("BEFORE", "AFTER")):
            kinds.append({at for at, index in enumerate(both) if name in index})
            if not kinds[-1]:
                known = suggestions(
                    name, [value_name(value) for values in lists for value in values], "name"
                )
                raise InputError(f"{side} has no input or output named {name!r}; {known}")
        if not kinds[0] & kinds[1]:
            raise InputError("--map cannot pair an input with an output: {}={}".format(*names))
    if len({*mapping.values()}) < len(mapping):
        raise InputError("--map gives one tensor of AFTER to two of BEFORE")


def by_mapping(values: Sequence[Sequence[Value]], mapping: Mapping[str, str]) -> PairingRule:
    ours, theirs = (by_name(some) if mapping else {} for some in values)
    numbered = enumerate(mapping.items())
    keys = {
        (side, value): [number]
        for number, (old, new) in numbered
        if old in ours and new in theirs
        for side, value in enumerate((ours[old], theirs[new]))
    }
    return PairingRule("map", lambda side, at: keys.get((side, values[side][at]), ()))


def by_names(values: Sequence[Sequence[Value]]) -> list[PairingRule]:
    return [
        PairingRule("name", lambda side, at: values[side][at].aliases),
        PairingRule("name", lambda side, at: sorted(_names(values[side][at]))),
    ]


class PortPairer:
    """Pairs the ports of two models by applying one rule after another. A port is an index."""

    def __init__(self, ours: Iterable[int], theirs: Iterable[int]) -> None:
        self.found: dict[int, tuple[int, str]] = {}
        self.left = [dict.fromkeys(ours), dict.fromkeys(theirs)]
        self._aside: list[tuple[int, int]] = []

    def set_aside(self, side: int, at: int) -> None:
        """Keeps a port out of all later rules, so that it stays unpaired."""
        del self.left[side][at]
        self._aside.append((side, at))

    def pair(self, i: int, j: int, basis: str) -> None:
        self.found[i] = j, basis
        self.left[0].pop(i, None)
        self.left[1].pop(j, None)

    def apply_rules(self, *rules: PairingRule) -> None:
        """Applies rules in turn.

        Each takes only the pairs in which neither port has another match.
        """
        for rule in rules:
            fitting: dict[tuple[int, int], None] = {}
            for ours, theirs in self._groups(rule, self.left):
                if rule.fits is None:  # two of each are enough to show that it is ambiguous
                    fitting |= {(i, j): None for i in ours for j in theirs[:2]}
                    fitting |= {(i, j): None for i in ours[:2] for j in theirs}
                elif len(ours) * len(theirs) <= _MOST_TRIED:
                    fitting |= {(i, j): None for i in ours for j in theirs if rule.fits(i, j)}
            rows, columns = Counter(i for i, _ in fitting), Counter(j for _, j in fitting)
            for i, j in fitting:
                if rows[i] == columns[j] == 1:
                    self.pair(i, j, rule.basis)

    def pair_in_order(
        self, *rules: PairingRule, orders: Sequence[Sequence[int]] | None = None
    ) -> None:
        """Pairs the ports that share a key in order: by position, or as in `orders`.

        A rule without a test does so only if both models have as many ports with that key.
        """
        for rule in rules:
            waiting = [
                [at for at in order if at in left]
                for order, left in zip(orders or self.left, self.left)
            ]
            for ours, theirs in self._groups(rule, waiting):
                rivals = dict.fromkeys(theirs)
                for i in ours if rule.fits or len(ours) == len(theirs) else ():
                    fitting = (j for j in rivals if rule.fits is None or rule.fits(i, j))
                    if (j := next(fitting, None)) is not None:
                        del rivals[j]
                        self.pair(i, j, "position")

    def pairs(self) -> list[Pairing]:
        """The pairs in BEFORE's order, and then the ports that only AFTER has."""
        ours, theirs = (
            sorted([*left, *[at for its, at in self._aside if its == side]])
            for side, left in enumerate(self.left)
        )
        pairs: list[Pairing] = [(i, None, "") for i in ours]
        pairs += [(i, j, basis) for i, (j, basis) in self.found.items()]
        pairs.sort(key=lambda pair: pair[0] or 0)
        return pairs + [(None, j, "") for j in theirs]

    def copy(self) -> PortPairer:
        other = PortPairer(*self.left)
        other.found, other._aside = dict(self.found), [*self._aside]
        return other

    @staticmethod
    def _groups(
        rule: PairingRule, places: Sequence[Iterable[int]]
    ) -> list[tuple[list[int], list[int]]]:
        groups: dict[Hashable, tuple[list[int], list[int]]] = {}
        for side, some in enumerate(places if all(places) else ()):
            for at in some:
                for key in rule.keys(side, at):
                    groups.setdefault(key, ([], []))[side].append(at)
        return [group for group in groups.values() if all(group)]


def anonymous_shape(fact: Fact) -> Shape | None:
    """A shape with the same symbol for every dynamic size, since each file has its own names."""
    return fact.shape and tuple([size if isinstance(size, int) else ANY for size in fact.shape])


def _names(value: Value) -> set[str]:
    """A tensor's names without the changes that converters make. Mere numbers are left out."""
    texts = [text.removesuffix(":0") for text in (value_name(value), *value.aliases)]
    texts = [text.removeprefix("serving_default_") for text in texts if text[:1] != "%"]
    return {re.sub(r"\W", "_", text) for text in texts if re.search(r"[^\d:]", text)}


@lru_cache(maxsize=1024)
def layouts(before: Shape | None, after: Shape | None) -> list[tuple[int, Axes]]:
    """The ways to map AFTER's axes to BEFORE's, the likeliest first.

    Each comes with the number of axes whose sizes do not fit.
    """
    if before is None or after is None:
        return []
    ranked: list[tuple[tuple[int, ...], Axes]] = []
    longer = max(before, after, key=len)
    spare = [axis for axis, size in enumerate(longer) if size == 1 or not isinstance(size, int)]
    for dropped in list(combinations(spare, abs(len(before) - len(after))))[:16]:
        ours, theirs = (
            [axis for axis in range(len(shape)) if shape is not longer or axis not in dropped]
            for shape in (before, after)
        )
        usual = usual_orders(ours)
        others = permutations(ours) if len(ours) <= _MOST_PERMUTED else ()
        for order in (*usual, *others):
            pairs = [(before[i], after[j]) for i, j in zip(order, theirs)]
            kinds = [(isinstance(a, int), isinstance(b, int), a == b) for a, b in pairs]
            axes = tuple([dict(zip(theirs, order)).get(axis) for axis in range(len(after))])
            misfits = kinds.count((True, True, False)) + _swaps_batch(before, after, axes)
            loose = sum(a != b for a, b, _ in kinds) + sum(longer[axis] != 1 for axis in dropped)
            ranked.append(((misfits, order not in usual, loose, len(ranked)), axes))
    best: dict[Axes, int] = {}
    for key, axes in sorted(ranked):
        best.setdefault(axes, key[0])
    return [(misfits, axes) for axes, misfits in best.items()]


def _swaps_batch(before: Shape, after: Shape, axes: Axes) -> bool:
    """Whether both shapes start with a dynamic axis, and each is paired with a long fixed one.

    (N, 32, 32, 3) fits (N, 64, 32, 3) in that way, at a batch of 64. But the heights differ.
    """
    if 0 not in axes or axes[0] is None or isinstance(before[0], int) or isinstance(after[0], int):
        return False
    partners = after[axes.index(0)], before[axes[0]]
    return all(isinstance(size, int) and size > 1 for size in partners)


def fits(before: Fact, after: Fact) -> bool:
    """Whether some order of the axes makes the fixed sizes of two shapes agree."""
    found = layouts(anonymous_shape(before), anonymous_shape(after))
    return found[0][0] == 0 if found else before.shape is None or after.shape is None
