"""An op drawn in text, with its producers above, its consumers below and shapes on the edges."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from rich.cells import cell_len

from tracer.analyses.browsing.wiring import Edge, Wiring
from tracer.engine.naming import title
from tracer.render.browser.sheet import basis_mark, name_of
from tracer.render.browser.spans import Line, Span, shortened, width_of
from tracer.render.ink import safe
from tracer.render.words import contents_text, fact_text
from tracer.steps.record import Visit

_NARROWEST, _WIDEST = 17, 38  # cells for one neighbour
_BOXED_HEIGHT = 13  # rows; with fewer, a neighbour is one line
# Indexed by four bits: whether a line goes up, down, left and right from the cell.
_JOINTS = "   ─ ╭╮┬ ╰╯┴│├┤┼"


class _Box(NamedTuple):
    kind: str
    name: str
    edge: str
    link: Visit | None


def neighbourhood(wiring: Wiring, visit: Visit, width: int, height: int) -> list[Line]:
    is_boxed = height >= _BOXED_HEIGHT
    most = max(width // _NARROWEST, 2)
    above, below = (
        _boxes(wiring, e, most) for e in (wiring.producers(visit), wiring.consumers(visit))
    )
    centre = _Box(safe(visit.node.op), name_of(visit.node), "", None)
    # The scope that all of them share tells them apart no better.
    paths = [box.name.split("/")[:-2] for box in (*above, centre, *below) if "/" in box.name]
    shared = takewhile(lambda parts: len(set(parts)) == 1, zip(*paths))
    cut = sum([len(parts[0]) + 1 for parts in shared])
    above, [centre], below = (
        [box._replace(name=box.name[cut:]) if "/" in box.name else box for box in boxes]
        for boxes in (above, [centre], below)
    )
    middle = _framed(centre, min(width, 2 * _WIDEST), "┏━┓┃┗┛", "strong", "┯" if below else "")
    if height < 9:
        middle = [[Span("▶ ", "strong"), *_one_line(centre, width - 2)]]
    upper = _tier(above, width, is_boxed, is_above=True)
    lower = _tier(below, width, is_boxed, is_above=False)
    # The op stays in the middle while its neighbours come and go.
    blank: list[Line] = [[]] * max((height - len(middle)) // 2 - len(upper), 0)
    return [*blank, *upper, *[_placed([line], [width // 2]) for line in middle], *lower]


def _boxes(wiring: Wiring, edges: Sequence[Edge], most: int) -> list[_Box]:
    if len(edges) <= most:
        return [_box(wiring, edge) for edge in edges]
    kept = sorted(edges, key=lambda edge: edge.end is None)[: most - 1]
    return [
        *[_box(wiring, edge) for edge in kept],
        _Box("", f"{len(edges) - len(kept):,} more", "│", None),
    ]


def _box(wiring: Wiring, edge: Edge) -> _Box:
    ref, end = edge
    label = basis_mark(wiring.trace, ref) + (contents_text(ref.fact) or fact_text(ref.fact))
    if end:
        return _Box(safe(end.node.op), name_of(end.node), label, end)
    kind = "constant" if ref.constant else "made by no op"
    return _Box(kind, safe(title(ref.value)) if ref.value else "", label, None)


def _tier(boxes: Sequence[_Box], width: int, is_boxed: bool, is_above: bool) -> list[Line]:
    """A row of neighbours, the shapes on their edges, and the line that gathers the edges."""
    if not boxes:
        return []
    cell = min(width // len(boxes), _WIDEST if len(boxes) > 1 else 2 * _WIDEST)
    columns = [width // 2 + (2 * n + 1 - len(boxes)) * cell // 2 for n in range(len(boxes))]
    if is_boxed:
        foot = "┬" if is_above else ""
        frames = [_framed(box, cell - 1, "╭─╮│╰╯", "guide", foot) for box in boxes]
    else:
        frames = [[_one_line(box, cell - 1)] for box in boxes]
    rows = [_placed(parts, columns) for parts in zip(*frames)]
    labels = [b.edge if cell_len(b.edge) < cell else b.edge.replace(" ", "") for b in boxes]
    edges = _placed([[Span(shortened(label, cell - 1))] for label in labels], columns)
    ups, downs = (columns, [width // 2]) if is_above else ([width // 2], columns)
    first, last = columns[0], columns[-1]
    joints = ["─"] * (last - first + 1)
    for x in (*ups, *downs):
        joints[x - first] = _JOINTS[
            8 * (x in ups) + 4 * (x in downs) + 2 * (x > first) + (x < last)
        ]
    bus = [Span(" " * first + "".join(joints), "guide")]
    return [*rows, edges, bus] if is_above else [bus, edges, *rows]


def _framed(box: _Box, most: int, strokes: str, role: str, foot: str) -> list[Line]:
    top_left, flat, top_right, side, bottom_left, bottom_right = tuple(strokes)
    kind, name = (shortened(text, max(most - 5, 1)) for text in (box.kind, box.name))
    inner = (max(cell_len(kind), cell_len(name)) + 2) | 1  # odd, so that an edge meets its middle
    kind = f" {kind} " if kind else ""
    spare, gap = inner - cell_len(kind), inner - cell_len(name)
    is_faint = role == "guide" and box.link is None
    return [
        [
            Span(top_left + flat * (spare // 2), role),
            Span(kind, "faint" if is_faint else "op", box.link),
            Span(flat * (spare - spare // 2) + top_right, role),
        ],
        [
            Span(side + " " * (gap // 2), role),
            Span(name, "faint" if is_faint else "" if box.link else role, box.link),
            Span(" " * (gap - gap // 2) + side, role),
        ],
        [Span(bottom_left + (foot or flat).center(inner, flat) + bottom_right, role)],
    ]


def _one_line(box: _Box, most: int) -> Line:
    kind = shortened(box.kind, most * 2 // 3)
    name = shortened(box.name, max(most - cell_len(kind) - 1, 0))
    return [Span(kind, "op", box.link), Span(f" {name}", "", box.link)]


def _placed(parts: Sequence[Line], columns: Sequence[int]) -> Line:
    """One line with each part centred on its column."""
    line: Line = []
    used = 0
    for part, column in zip(parts, columns):
        size = width_of(part)
        gap = max(column - size // 2 - used, 0)
        line += [Span(" " * gap), *part]
        used += gap + size
    return line
