"""A layered layout of a small graph, in character cells. It knows boxes only by number and size.

Boxes are placed first. An edge that skips layers then gets a straight lane in the nearest column
that is free all the way. Between two layers each column belongs to one source's edges, so lines
may cross but never run together, and no line joins boxes that have no edge.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

from msgspec import Struct, field

UP, DOWN, LEFT, RIGHT = 8, 4, 2, 1  # the arms of a line's cell
_GAP = 3  # cells between boxes: room for a lane


class BoxLayout(Struct):
    """Where each box is, and the lines between the boxes."""

    lefts: list[int]
    tops: list[int]
    widths: list[int]
    layers: list[list[int]]  # the boxes of each, from left to right
    # By row and column: a cell's arms, and the box that its line comes from.
    lines: dict[int, dict[int, tuple[int, int]]] = field(default_factory=dict)
    ports: list[dict[int, int]] = field(default_factory=list)  # each box's, as column: source

    def middle(self, box: int) -> int:
        return self.lefts[box] + self.widths[box] // 2


def laid_out(sizes: Sequence[tuple[int, int]], sources: Sequence[Sequence[int]]) -> BoxLayout:
    """Lays out boxes of these widths and heights. A box's sources must have lower numbers."""
    targets: list[list[int]] = [[] for _ in sizes]
    for box, above in enumerate(sources):
        for source in above:
            targets[source].append(box)
    depths = _depths(sources, targets)
    layers: list[list[int]] = [[] for _ in range(max(depths, default=-1) + 1)]
    for box, depth in enumerate(depths):
        layers[depth].append(box)
    # Odd, so that a box has a middle; and with a port for each source.
    widths = [max(width, 2 * len(above) + 3) | 1 for (width, _), above in zip(sizes, sources)]
    layout = BoxLayout([0] * len(sizes), [0] * len(sizes), widths, layers)
    layout.ports = [{} for _ in sizes]
    _place(layout, depths, sources, targets)
    _route(layout, [height for _, height in sizes], depths, sources, targets)
    return layout


def _depths(sources: Sequence[Sequence[int]], targets: Sequence[Sequence[int]]) -> list[int]:
    """The layer of each box: as high as possible, but a side input is just above its reader."""
    depths: list[int] = []
    is_feeder: list[bool] = []
    for above in sources:
        depths.append(max([depths[one] + 1 for one in above], default=0))
        is_feeder.append(all(is_feeder[one] and len(targets[one]) == 1 for one in above))
    for box in reversed(range(len(depths))):
        if is_feeder[box] and targets[box]:
            depths[box] = min([depths[one] for one in targets[box]]) - 1
    return depths


def _place(
    layout: BoxLayout,
    depths: Sequence[int],
    sources: Sequence[Sequence[int]],
    targets: Sequence[Sequence[int]],
) -> None:
    """Places boxes in sweeps down and up, each under or over its nearest placed neighbours."""
    placed: set[int] = set()
    while len(placed) < len(depths):
        seed = min(set(range(len(depths))) - placed, key=depths.__getitem__)
        _put(layout, layout.layers[depths[seed]], {seed: 0}, placed)
        before = -1
        while len(placed) > before:
            before = len(placed)
            for layers, links in ((layout.layers, sources), (layout.layers[::-1], targets)):
                for layer in layers:
                    wanted = {}
                    for box in [box for box in layer if box not in placed]:
                        near = {one: abs(depths[one] - depths[box]) for one in links[box]}
                        if near := {one: far for one, far in near.items() if one in placed}:
                            least = min(near.values())
                            middles = [layout.middle(one) for one in near if near[one] == least]
                            wanted[box] = sum(middles) // len(middles)
                    _put(layout, layer, wanted, placed)
    for layer in layout.layers:
        layer.sort(key=layout.lefts.__getitem__)


def _put(layout: BoxLayout, layer: Sequence[int], wanted: dict[int, int], placed: set[int]) -> None:
    """Places some boxes of one layer, with their middles as near as possible to those wanted."""
    lefts, widths = layout.lefts, layout.widths
    there = [box for box in layer if box in placed]
    placed.update(wanted)
    if there:
        for box, middle in wanted.items():
            width, ideal = widths[box], middle - widths[box] // 2
            spans = [(lefts[one] - _GAP - width, lefts[one] + widths[one] + _GAP) for one in there]
            ends = [ideal, *[end for span in spans for end in span]]
            free = [x for x in ends if not any(low < x < high for low, high in spans)]
            lefts[box] = min(free, key=lambda x: (abs(x - ideal), -x))
            there.append(box)
        return
    # Boxes that would overlap form a run, which lies where its members want it on average.
    runs: list[tuple[int, int, list[int]]] = []  # the sum of the wishes, the width, the boxes
    for box in sorted(wanted, key=wanted.__getitem__):
        total, width, boxes = wanted[box] - widths[box] // 2, widths[box] + _GAP, [box]
        while runs and runs[-1][0] // len(runs[-1][2]) + runs[-1][1] > total // len(boxes):
            old_total, old_width, old_boxes = runs.pop()
            total += old_total - old_width * len(boxes)
            width, boxes = old_width + width, old_boxes + boxes
        runs.append((total, width, boxes))
    for total, _, boxes in runs:
        x = total // len(boxes)
        for box in boxes:
            lefts[box], x = x, x + widths[box] + _GAP


def _outwards(start: int) -> Iterator[int]:
    yield start
    for distance in count(1):
        yield from (start + distance, start - distance)


def _lanes(
    layout: BoxLayout, depths: Sequence[int], targets: Sequence[Sequence[int]]
) -> list[dict[int, int]]:
    """For each layer, the column in which each source's line passes it. Short lanes lie inside."""
    lefts, widths = layout.lefts, layout.widths
    taken = [
        {x for box in layer for x in range(lefts[box] - 1, lefts[box] + widths[box] + 1)}
        for layer in layout.layers
    ]
    passing: list[dict[int, int]] = [{} for _ in taken]
    ends = {box: max([depths[one] for one in below]) for box, below in enumerate(targets) if below}
    for box in sorted(ends, key=lambda box: ends[box] - depths[box]):
        start, end = depths[box], ends[box]
        if end > start + 1:
            blocked = set().union(*taken[start + 1 : end], passing[start].values())
            blocked.update([layout.middle(one) for one in layout.layers[start] if one != box])
            blocked.update(passing[end].values())
            x = next(x for x in _outwards(layout.middle(box)) if x not in blocked)
            for depth in range(start + 1, end):
                passing[depth][box] = x
                taken[depth].update((x - 1, x, x + 1))
    return passing


def _route(
    layout: BoxLayout,
    heights: Sequence[int],
    depths: Sequence[int],
    sources: Sequence[Sequence[int]],
    targets: Sequence[Sequence[int]],
) -> None:
    """Gives each layer its row, and draws the lines between the layers."""
    passing, y = _lanes(layout, depths, targets), 0
    starts: dict[int, tuple[int, int]] = {}  # the column and row where each line has come to
    for layer, lanes in zip(layout.layers, passing):
        ends = {source: [x] for source, x in lanes.items()}
        owners = {x: source for source, x in lanes.items()}
        owners |= {x: source for source, (x, _) in starts.items()}
        for box in layer:
            for source in sorted(sources[box], key=lambda one: starts[one][0]):
                x = _port(layout, box, source, starts[source][0], owners)
                if x is not None:
                    owners[x] = layout.ports[box][x] = source
                    ends.setdefault(source, []).append(x)
        y = _join(layout, starts, ends, y) if starts else y
        starts = {source: (x, y) for source, x in lanes.items()}
        for box in layer:
            layout.tops[box] = y
            starts |= {box: (layout.middle(box), y + heights[box])} if targets[box] else {}
        y += max([heights[box] for box in layer], default=0)


def _port(
    layout: BoxLayout, box: int, source: int, start: int, owners: dict[int, int]
) -> int | None:
    """The column at which a line enters a box: straight down if it can, else near the middle."""
    left, middle = layout.lefts[box], layout.middle(box)
    inside = range(left + 1, left + layout.widths[box] - 1)
    if start in inside:
        return start
    side = 1 if start > middle else -1
    free = [x for x in inside if owners.get(x, source) == source]

    def crowding(x: int) -> tuple[bool, bool, int]:
        is_tight = any(owners.get(near, source) != source for near in (x - 1, x + 1))
        return is_tight, (x - middle) * side < 0, abs(x - middle)

    return min(free, key=crowding, default=None)


def _join(
    layout: BoxLayout, starts: dict[int, tuple[int, int]], ends: dict[int, list[int]], top: int
) -> int:
    """Draws the lines from one layer to the next, and gives the row at which that begins."""
    spans = {s: (min(starts[s][0], *xs), max(starts[s][0], *xs)) for s, xs in ends.items()}
    tracks: list[list[tuple[int, int]]] = [[]]
    rows: dict[int, int] = {}
    for source, (low, high) in sorted(spans.items(), key=lambda item: item[1][1] - item[1][0]):
        clear = (n for n, used in enumerate(tracks) if all(high < a or b < low for a, b in used))
        track = next(clear, len(tracks)) if low < high else 0
        tracks += [[]] * (track == len(tracks))
        tracks[track] += [(low, high)] * (low < high)
        rows[source] = top + track
    bottom = top + len(tracks)

    def mark(x: int, y: int, arms: int, source: int) -> None:
        row = layout.lines.setdefault(y, {})
        old, owner = row.get(x, (0, source))
        if owner == source:
            row[x] = old | arms, source
        elif arms & (UP | DOWN):  # where two lines cross, the upright one is on top
            row[x] = arms, source

    for source, (low, high) in spans.items():
        (start, first), row = starts[source], rows[source]
        for x in range(low, high + 1):
            mark(x, row, LEFT * (x > low) | RIGHT * (x < high), source)
        for y in range(first, row + 1):
            mark(start, y, UP | DOWN * (y < row), source)
        for x in ends[source]:
            for y in range(row, bottom):
                mark(x, y, DOWN | UP * (y > row), source)
    return bottom
