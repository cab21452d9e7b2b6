"""Finds where paths part and meet again: residual blocks, a U-Net's skips, and branches."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from tracer.analyses.outline.parts import BlockPart, Level, Places

_DEEPEST = 12
_WORK = 40  # looks at a part, for each part: a sum with no fork is looked past to the start


def nested(level: Level, make: Callable[[str, Level], BlockPart], depth: int = 0) -> Level:
    """Joins the parts from each fork to its join into one part, which `make` builds.

    `make` gets the kind: "residual", "projected" (with a layer on the shortcut), "skip" or
    "branches".
    """
    spans = _spans(level, len(level.parts) - (depth > 0)) if depth < _DEEPEST else {}
    if not spans:
        return level
    runs: list[Places] = []
    parts, end = [], len(level.parts) - 1
    while end >= 0:
        start, kind = spans.get(end, (end, ""))
        runs.append([*range(start, end + 1)])
        if kind:
            inner = level.within(runs[-1])
            parts.append(make(kind, nested(inner, make, depth + 1)))
        else:
            parts.append(level.parts[end])
        end = start - 1
    return level.merged(runs[::-1], parts[::-1])


def _spans(level: Level, stop: int) -> dict[int, tuple[int, str]]:
    """For each join, the first part after its fork. Nothing between may be read past the join."""
    spans, work = {}, _WORK * len(level.parts)
    for end, sources in enumerate(level.sources[:stop]):
        if len(sources) < 2 or level.parts[end].role not in ("add", "concat", "arithmetic", "norm"):
            continue
        paths = {source: 1 << number for number, source in enumerate(sources[:64])}
        place, has_layer = end - 1, False
        while place >= 0 and work > 0 and not _is_fork(paths, place, len(sources)):
            if level.users[place] and level.users[place][-1] > end:
                break
            for one in level.sources[place] if place in paths else ():
                paths[one] = paths.get(one, 0) | paths[place]
            has_layer, place, work = has_layer or level.parts[place].has_layer, place - 1, work - 1
        forks = [place] if place >= 0 else paths
        fork = next(
            (one for one in forks if one <= place and _is_fork(paths, one, len(sources))), None
        )
        if fork is not None and has_layer and (kind := _kind(level, place + 1, fork, end)):
            spans[end] = place + 1, kind
    return _without_recurrences(spans)


def _without_recurrences(spans: dict[int, tuple[int, str]]) -> dict[int, tuple[int, str]]:
    """Drops the joins of one fork that follow each other at equal distances.

    They are an unrolled loop that adds the same tensor in each iteration. As blocks each would
    contain the one before, and so they could not fold into a repeat.
    """
    ends: defaultdict[int, list[int]] = defaultdict(list)
    for end, (start, _) in spans.items():
        ends[start].append(end)
    for joins in ends.values():
        for first, second, third in zip(joins, joins[1:], joins[2:]):
            for end in (first, second, third) if second - first == third - second else ():
                spans.pop(end, None)
    return spans


def _is_fork(paths: dict[int, int], place: int, count: int) -> bool:
    """Whether all `count` operands of the join lead back to this part. Each is a bit in `paths`."""
    return paths.get(place) == (1 << min(count, 64)) - 1


def _kind(level: Level, start: int, fork: int, end: int) -> str:
    """The kind of block from a fork to its join; "" for branches that the author's scopes show.

    A residual block's shortcut has at most one layer.
    """
    sources, role = level.sources[end], level.parts[end].role
    if role in ("add", "norm") and len(sources) == 2:
        for one in sources:
            layers = 0
            while one != fork and one >= 0 and len(level.sources[one]) == 1 and layers < 2:
                layers, one = layers + _layers(level.parts[one]), level.sources[one][0]
            if one == fork and layers < 2:
                return "projected" if layers and fork not in sources else "residual"
    if role == "concat" and fork in sources and len(sources) == 2:
        return "skip"
    return "" if any(part.kind == "scope" for part in level.parts[start:end]) else "branches"


def _layers(part: BlockPart) -> int:
    """How many layers a part counts as on a shortcut: 0, 1, or 2 for more."""
    if not part.has_layer or part.kind in ("conv", "dense"):
        return part.has_layer
    inner = [one for one in part.blocks if isinstance(one, BlockPart) and one.has_layer]
    return 1 if part.kind == "scope" and [one.kind for one in inner] == ["conv"] else 2
