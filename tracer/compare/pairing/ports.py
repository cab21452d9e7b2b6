"""Pairs the two models' inputs, and their outputs."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, permutations
from typing import TypeAlias

from tracer.engine.naming import offer, spellings, title
from tracer.facts.fact import Fact, Shape
from tracer.ir.dtypes import FLOATS
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Value

# Before's place, after's place, and what paired them.
Pairing: TypeAlias = tuple[int | None, int | None, str]
# For each of after's axes, before's; None for one of size 1 that before lacks.
Axes: TypeAlias = tuple[int | None, ...]
# A reason to pair two, and whether it holds for before's and after's place.
Rung: TypeAlias = tuple[str, Callable[[int, int], bool]]

_MOST_PERMUTED = 5


def check_mapping(before: Model, after: Model, mapping: Mapping[str, str]) -> None:
    for names in mapping.items():
        kinds = []
        for name, model, side in zip(names, (before, after), ("BEFORE", "AFTER")):
            ends = [model.graph.inputs, model.graph.outputs]
            kinds.append({at for at, values in enumerate(ends) if _find(name, values) is not None})
            if not kinds[-1]:
                known = offer(name, [title(value) for values in ends for value in values], "name")
                raise InputError(f"{side} has no input or output named {name!r}; {known}")
        if not kinds[0] & kinds[1]:
            raise InputError("--map cannot pair an input with an output: {}={}".format(*names))
    if len({*mapping.values()}) < len(mapping):
        raise InputError("--map gives one tensor of AFTER to two of BEFORE")


def _find(name: str, values: Sequence[Value]) -> int | None:
    return next((at for at, value in enumerate(values) if name in spellings(value)), None)


def paired(
    before: Sequence[Value],
    after: Sequence[Value],
    mapping: Mapping[str, str],
    rungs: Sequence[Rung],
    may_pair: Callable[[int, int], bool],
) -> list[Pairing]:
    """By the user's word, by name, by each of `rungs` where it is unique, and then by position."""
    found: dict[int, tuple[int, str]] = {}
    for names in mapping.items():
        ours, theirs = _find(names[0], before), _find(names[1], after)
        if ours is not None and theirs is not None:
            found[ours] = theirs, "map"
    keys = [[_names(value) for value in values] for values in (before, after)]
    named: list[Rung] = [
        ("name", lambda i, j: not {*before[i].aliases}.isdisjoint(after[j].aliases)),
        ("name", lambda i, j: not keys[0][i].isdisjoint(keys[1][j])),
    ]
    for basis, fits in (*named, *rungs):
        ours_left, theirs_left = _left(found, len(before), len(after))
        fitting = [(i, j) for i in ours_left for j in theirs_left if fits(i, j)]
        rows, columns = [i for i, _ in fitting], [j for _, j in fitting]
        found |= {i: (j, basis) for i, j in fitting if rows.count(i) == columns.count(j) == 1}
    for fits in (*[fits for _, fits in rungs], may_pair):
        ours_left, theirs_left = _left(found, len(before), len(after))
        for i in ours_left:
            if (j := next((j for j in theirs_left if fits(i, j)), None)) is not None:
                found[i] = j, "position"
                theirs_left.remove(j)
    pairs: list[Pairing] = [
        (i, *found[i]) if i in found else (i, None, "") for i in range(len(before))
    ]
    return pairs + [(None, j, "") for j in _left(found, len(before), len(after))[1]]


def _left(
    found: Mapping[int, tuple[int, str]], ours: int, theirs: int
) -> tuple[list[int], list[int]]:
    taken = {j for j, _ in found.values()}
    return [i for i in range(ours) if i not in found], [j for j in range(theirs) if j not in taken]


def _names(value: Value) -> set[str]:
    """A tensor's names, less what converters do to them. A number is no name."""
    texts = [text.removesuffix(":0") for text in (title(value), *value.aliases)]
    texts = [text.removeprefix("serving_default_") for text in texts if text[:1] != "%"]
    return {re.sub(r"\W", "_", text) for text in texts if re.search(r"[^\d:]", text)}


def is_same_kind(before: Fact, after: Fact) -> bool:
    return (before.dtype in FLOATS) == (after.dtype in FLOATS)


def layouts(before: Shape | None, after: Shape | None) -> list[tuple[int, Axes]]:
    """The ways to read after's axes as before's, the likeliest first, each with its misfits."""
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
        usual = [ours]
        for lead in (1, 0) if len(ours) > 1 else ():
            head, rest = ours[:lead], ours[lead:]
            usual += [[*head, *rest[1:], rest[0]], [*head, rest[-1], *rest[:-1]]]
        others = map(list, permutations(ours)) if len(ours) <= _MOST_PERMUTED else []
        for order in (*usual, *others):
            pairs = [(before[i], after[j]) for i, j in zip(order, theirs)]
            kinds = [(isinstance(a, int), isinstance(b, int), a == b) for a, b in pairs]
            misfits = kinds.count((True, True, False))
            loose = sum(a != b for a, b, _ in kinds) + sum(longer[axis] != 1 for axis in dropped)
            axes = tuple([dict(zip(theirs, order)).get(axis) for axis in range(len(after))])
            ranked.append(((misfits, order not in usual, loose, len(ranked)), axes))
    best: dict[Axes, int] = {}
    for key, axes in sorted(ranked):
        best.setdefault(axes, key[0])
    return [(misfits, axes) for axes, misfits in best.items()]


def fits(before: Fact, after: Fact) -> bool:
    found = layouts(before.shape, after.shape)
    return found[0][0] == 0 if found else before.shape is None or after.shape is None
