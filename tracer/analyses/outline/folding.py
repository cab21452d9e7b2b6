"""Shortens a level: equal runs of parts become a repeat, and loose arithmetic one block."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise
from typing import NamedTuple

from tracer.analyses.outline.parts import BlockPart, Level, Places, Signatures, weights_in

# A block's length is guessed from where its first items come again. Three items are seldom alike
# by chance, and eight guesses get past the attention heads within a transformer's layer.
_GUESSES = 8
_LOOSE = {"move", "affine", "add", "arithmetic", "activation", "concat", "reduce", "op", "product"}
_FEWEST_LOOSE = 3
_SHORT = 8  # parts; so few read well as they are
_LONG = 48  # a level with more parts is cut into segments


def shortened(level: Level, signatures: Signatures) -> Level:
    if len(level.parts) < 2:
        return level
    if len(level.parts) > _SHORT:
        level = _with_loose_joined(level, signatures)
    level = _with_repeats(level, signatures)
    while len(level.parts) > _LONG:
        level = _with_spans(level, _segments(level), partial(_scope, level, signatures))
    return level


def _with_spans(
    level: Level, spans: Iterable[Places], make: Callable[[Places], BlockPart]
) -> Level:
    """The level with one new part in the place of each span of neighbouring parts."""
    runs: list[Places] = []
    parts: list[BlockPart] = []
    done = 0
    for span in spans:
        runs += [*[[one] for one in range(done, span[0])], span]
        parts += [*level.parts[done : span[0]], make(span)]
        done = span[-1] + 1
    runs += [[one] for one in range(done, len(level.parts))]
    return level.merged(runs, parts + level.parts[done:]) if done else level


def _scope(level: Level, signatures: Signatures, run: Places) -> BlockPart:
    return level.parts[run[0]] if len(run) == 1 else signatures.holder("scope", level.within(run))


def _with_loose_joined(level: Level, signatures: Signatures) -> Level:
    places = range(len(level.parts))
    runs = groupby(places, lambda place: level.parts[place].role in _LOOSE)
    spans = [span for is_loose, run in runs if is_loose and len(span := [*run]) >= _FEWEST_LOOSE]
    return _with_spans(
        level,
        spans,
        lambda run: signatures.holder("ops", _with_repeats(level.within(run), signatures)),
    )


def _with_repeats(level: Level, signatures: Signatures, depth: int = 0) -> Level:
    marks = [part.signature for part in level.parts]
    if len({*marks}) == len(marks) or depth > 3:
        return level
    periods = {}
    found = [*repetitions(marks), (len(marks), 0, 0)]
    for (start, period, times), (limit, *_) in pairwise(found):
        if times > 2 or any(part.has_layer for part in level.parts[start : start + period]):
            start = _best_start(level.parts, start, period, period * times, limit)
            first, second = (_entering(level, at, at + period) for at in (start, start + period))
            is_serial = any(one >= start for one in second)
            # Two like layers on different tensors may be alike by chance, unless they are one.
            if is_serial or first == second or times > 2 or _share_weights(level, start, period):
                periods[start] = period, times, is_serial

    def make(run: Places) -> BlockPart:
        period, _, is_serial = periods[run[0]]
        copies = [run[at : at + period] for at in range(0, len(run), period)]
        parts = [
            signatures.holder("scope", _with_repeats(level.within(one), signatures, depth + 1))
            if period > 1
            else level.parts[one[0]]
            for one in copies
        ]
        signature, traits = signatures["repeat", parts[0].signature, len(parts)], {"parallel": True}
        name = _common_name([part.name for part in parts])
        repeat = BlockPart(
            "repeat", parts, None, {} if is_serial else traits, name, signature=signature
        )
        repeat.has_layer = parts[0].has_layer
        return repeat

    spans = [[*range(start, start + size * times)] for start, (size, times, _) in periods.items()]
    return _with_spans(level, spans, make)


def _share_weights(level: Level, start: int, period: int) -> bool:
    first, second = (weights_in(level.parts[at : at + period]) for at in (start, start + period))
    return bool(first) and first == second


def _entering(level: Level, start: int, stop: int) -> set[int]:
    return {one for sources in level.sources[start:stop] for one in sources if one < start}


def _best_start(
    parts: Sequence[BlockPart], start: int, period: int, length: int, limit: int
) -> int:
    """Shifts a repeat so that each copy begins with a layer, and not with the last layer's norm."""
    for shift in range(min(period, limit - start - length + 1)):
        if parts[start + shift].has_layer:
            return start + shift
        end = start + shift + length
        if end >= limit or parts[end].signature != parts[start + shift].signature:
            break
    return start


def _common_name(names: Sequence[str]) -> str:
    """One name for all copies: "layers.{0..29}" if they count up, or else the first and last."""
    if len({*names}) == 1 or not all(names):
        return names[0]
    pieces = [re.split(r"(\d{1,9})", name) for name in names]
    if len({*map(len, pieces)}) == 1:
        columns = [column for column in zip(*pieces) if len({*column}) > 1]
        if len(columns) == 1 and all(map(str.isdecimal, columns[0])):
            first = int(columns[0][0])
            if [*map(int, columns[0])] == [*range(first, first + len(names))]:
                span = f"{{{first}..{first + len(names) - 1}}}"
                return "".join([span if one == columns[0] else one[0] for one in zip(*pieces)])
    return f"{names[0]} .. {names[-1]}"


def _segments(level: Level) -> list[Places]:
    """Cuts a long level into segments, where the fewest edges cross."""
    count = len(level.parts)
    changes = [0] * (count + 1)
    for place, users in enumerate(level.users):
        changes[place + 1] += 1
        changes[users[-1] + 1 if users else place + 1] -= 1
    crossing, size = [*accumulate(changes)], min(max(count // 24, 6), 24)
    cuts = [0]
    while count - cuts[-1] > 2 * size:
        cuts.append(min(range(cuts[-1] + size, cuts[-1] + 2 * size), key=crossing.__getitem__))
    return [[*range(start, stop)] for start, stop in zip(cuts, [*cuts[1:], count])]


class Repetition(NamedTuple):
    """`times` copies of the `period` items from `start` on."""

    start: int
    period: int
    times: int


def repetitions(items: Sequence[int]) -> Iterator[Repetition]:
    """The repetitions in a sequence, without overlap. At each start the longest is taken."""
    total = len(items)
    again = _next_alike(items)
    start = 0
    while start < total:
        best, other = None, again[start]
        for _ in range(_GUESSES):
            period = other - start
            if period <= 0 or other + period > total:
                break
            if items[other - 1] == items[other + period - 1]:
                times = _times(items, start, period)
                if times > 1 and (best is None or times * period > best.times * best.period):
                    best = Repetition(start, period, times)
            other = again[other]
        if best:
            yield best
        start += best.times * best.period if best else 1


def _next_alike(items: Sequence[int]) -> list[int]:
    """For each place, the next place where the same three items start, or else the same item."""
    again = [0] * len(items)
    latest: dict[object, int] = {}
    triples = list(zip(items, [*items[1:], -1], [*items[2:], -1, -1]))
    for place in reversed(range(len(items))):
        triple, item = triples[place], items[place]
        again[place] = latest.get(triple) or latest.get(item, 0)
        latest[triple] = latest[item] = place
    return again


def _times(items: Sequence[int], start: int, period: int) -> int:
    end, total = start + period, len(items)
    while end < total and items[end] == items[end - period]:
        end += 1
    return (end - start) // period
