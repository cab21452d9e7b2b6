"""Boxes and the lines between them, drawn in box characters, of which a pane shows a part."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tracer.render.browser.box_layout import laid_out
from tracer.render.browser.spans import Line, Span, cropped, fitted, width_of

# Indexed by four bits: whether a line goes up, down, left and right from the cell.
_JOINTS = " ╶╴─╷╭╮┬╵╰╯┴│├┤┼"
_OP, _BLOCK, _CURRENT = "╭╮││╰╯─", "╔╗║║╚╝═", "┏┓┃┃┗┛━"


class TextBox(NamedTuple):
    """The text of a box. One line has no frame. Of more, the first and last are in the frame."""

    lines: Sequence[Line]
    is_block: bool = False
    role: str = "guide"  # the frame's


class BoxPicture:
    """Boxes that have been laid out, from which any row of cells can be drawn."""

    def __init__(self, boxes: Sequence[TextBox], sources: Sequence[Sequence[int]]) -> None:
        """Each box's sources come before it."""
        self._boxes, self._sources = boxes, sources
        sizes = [(max(map(width_of, box.lines)) + 4, len(box.lines)) for box in boxes]
        self._layout = layout = laid_out(sizes, sources)
        self._layers = {
            layout.tops[box] + row: layer
            for layer in layout.layers
            for box in layer
            for row in range(sizes[box][1])
        }
        columns = [x for row in layout.lines.values() for x in (min(row), max(row) + 1)]
        columns += [x for box in range(len(boxes)) for x in self.place(box)[::2]]
        self.left, self.right = min(columns, default=0), max(columns, default=0)
        self.height = max(self._layers, default=-1) + 1

    def place(self, box: int) -> tuple[int, int, int, int]:
        """The left, the top, and just past the right and the bottom."""
        left, top = self._layout.lefts[box], self._layout.tops[box]
        return left, top, left + self._layout.widths[box], top + len(self._boxes[box].lines)

    def at(self, x: int, y: int) -> int | None:
        places = ((box, self.place(box)) for box in self._layers.get(y, ()))
        return next((box for box, one in places if one[0] <= x < one[2] and y < one[3]), None)

    def nearest(self, x: int, y: int) -> int:
        layout = self._layout
        return min(
            range(len(self._boxes)),
            key=lambda box: abs(layout.middle(box) - x) + 2 * abs(layout.tops[box] - y),
        )

    def beside(self, box: int, across: int, down: int) -> int:
        """The next box in its layer, or the nearest in the next layer; at an edge, itself."""
        layout = self._layout
        layer = self._layers[layout.tops[box]]
        if across:
            return layer[min(max(layer.index(box) + across, 0), len(layer) - 1)]
        depth = layout.layers.index(layer) + down
        others = layout.layers[depth] if 0 <= depth < len(layout.layers) else [box]

        def distance(other: int) -> tuple[bool, int]:
            is_joined = box in self._sources[other] or other in self._sources[box]
            return not is_joined, abs(layout.middle(other) - layout.middle(box))

        return min(others, key=distance, default=box)

    def line(self, y: int, left: int, width: int, current: Container[int]) -> Line:
        """One row's cells from `left` on. The current boxes, and their results, stand out."""
        line: Line = []
        used = left
        for x, part in sorted(self._parts(y, left, width, current), key=lambda one: one[0]):
            if x < used:
                x, part = used, cropped(part, used - x)
            line += [Span(" " * (x - used)), *part]
            used = x + width_of(part)
        return cropped(line, 0, width)

    def _parts(
        self, y: int, left: int, width: int, current: Container[int]
    ) -> Iterator[tuple[int, Line]]:
        cells = sorted(self._layout.lines.get(y, {}).items())
        numbered = enumerate([cell for cell in cells if left <= cell[0] < left + width])
        for (_, source), run in groupby(numbered, lambda one: (one[1][0] - one[0], one[1][1][1])):
            joints = [(x, _JOINTS[arms]) for _, (x, (arms, _)) in run]
            text = "".join([joint for _, joint in joints])
            yield joints[0][0], [Span(text, "link" if source in current else "faint")]
        for box in self._layers.get(y, ()):
            start, top, end, bottom = self.place(box)
            if y < bottom and start < left + width and end > left:
                yield start, _framed(self._boxes[box], y - top, end - start, box in current)


def _framed(box: TextBox, row: int, width: int, is_current: bool) -> Line:
    text, last = box.lines[row], len(box.lines) - 1
    role = "heading" if is_current else box.role
    spare = width - 4 - width_of(text)
    if not last:
        ends = "▶◀" if is_current else "[]"
        pads = " " * (1 + spare // 2), " " * (1 + spare - spare // 2)
        return [Span(ends[0] + pads[0], role), *text, Span(pads[1] + ends[1], role)]
    strokes = _CURRENT if is_current else _BLOCK if box.is_block else _OP
    if 0 < row < last:
        return [
            Span(f"{strokes[2]} ", role),
            *fitted(text, width - 4),
            Span(f" {strokes[3]}", role),
        ]
    first, second = tuple(strokes[4:6] if row else strokes[:2])
    flat = strokes[6]
    gap = " " if width_of(text) else flat
    head, tail = flat * (spare // 2), flat * (spare - spare // 2)
    return [Span(first + head + gap, role), *text, Span(gap + tail + second, role)]
