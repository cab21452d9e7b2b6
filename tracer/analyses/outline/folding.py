"""Shortens a level: like stretches become a repeat, and loose arithmetic one block."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import accumulate, groupby, pairwise

from tracer.analyses.outline.parts import BlockPart, Level, Run, Signs
from tracer.analyses.outline.repetition import repetitions

_LOOSE = {"move", "affine", "add", "arithmetic", "activation", "concat", "reduce", "op", "product"}
_FEWEST_LOOSE = 3
_SHORT = 8  # parts; so few read well as they are
_LONG = 48  # so many are cut into stretches


def shortened(level: Level, signs: Signs) -> Level:
    if len(level.parts) < 2:
        return level
    if len(level.parts) > _SHORT:
        level = _with_loose_joined(level, signs)
    level = _with_repeats(level, signs)
    while len(level.parts) > _LONG:
        level = _with_spans(level, _stretches(level), partial(_scope, level, signs))
    return level


def _with_spans(level: Level, spans: Iterable[Run], make: Callable[[Run], BlockPart]) -> Level:
    runs: list[Run] = []
    parts: list[BlockPart] = []
    done = 0
    for span in spans:
        runs += [*[[one] for one in range(done, span[0])], span]
        parts += [*level.parts[done : span[0]], make(span)]
        done = span[-1] + 1
    runs += [[one] for one in range(done, len(level.parts))]
    return level.merged(runs, parts + level.parts[done:]) if done else level


def _scope(level: Level, signs: Signs, run: Run) -> BlockPart:
    return level.parts[run[0]] if len(run) == 1 else signs.holder("scope", level.within(run))


def _with_loose_joined(level: Level, signs: Signs) -> Level:
    places = range(len(level.parts))
    runs = groupby(places, lambda place: level.parts[place].role in _LOOSE)
    spans = [span for is_loose, run in runs if is_loose and len(span := [*run]) >= _FEWEST_LOOSE]
    return _with_spans(
        level, spans, lambda run: signs.holder("ops", _with_repeats(level.within(run), signs))
    )


def _with_repeats(level: Level, signs: Signs, depth: int = 0) -> Level:
    marks = [part.sign for part in level.parts]
    if len({*marks}) == len(marks) or depth > 3:
        return level
    periods = {}
    found = [*repetitions(marks), (len(marks), 0, 0)]
    for (start, period, times), (limit, *_) in pairwise(found):
        if times > 2 or any(part.is_heavy for part in level.parts[start : start + period]):
            start = _best_start(level.parts, start, period, period * times, limit)
            first, second = (_entering(level, at, at + period) for at in (start, start + period))
            is_serial = any(one >= start for one in second)
            if is_serial or first == second or times > 2:
                periods[start] = period, times, is_serial

    def make(run: Run) -> BlockPart:
        period, _, is_serial = periods[run[0]]
        copies = [run[at : at + period] for at in range(0, len(run), period)]
        parts = [
            signs.holder("scope", _with_repeats(level.within(one), signs, depth + 1))
            if period > 1
            else level.parts[one[0]]
            for one in copies
        ]
        sign, traits = signs["repeat", parts[0].sign, len(parts)], {"parallel": True}
        name = _common_name([part.name for part in parts])
        repeat = BlockPart("repeat", parts, None, {} if is_serial else traits, name, sign=sign)
        repeat.is_heavy = parts[0].is_heavy
        return repeat

    spans = [[*range(start, start + size * times)] for start, (size, times, _) in periods.items()]
    return _with_spans(level, spans, make)


def _entering(level: Level, start: int, stop: int) -> set[int]:
    return {one for sources in level.sources[start:stop] for one in sources if one < start}


def _best_start(
    parts: Sequence[BlockPart], start: int, period: int, length: int, limit: int
) -> int:
    """A stretch that could as well begin later begins with a layer: a norm after one ends it."""
    for shift in range(min(period, limit - start - length + 1)):
        if parts[start + shift].is_heavy:
            return start + shift
        end = start + shift + length
        if end >= limit or parts[end].sign != parts[start + shift].sign:
            break
    return start


def _common_name(names: Sequence[str]) -> str:
    """ "layers.{0..29}" for names that count up; otherwise the first and the last."""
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


def _stretches(level: Level) -> list[Run]:
    """Cuts where the fewest edges cross."""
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
