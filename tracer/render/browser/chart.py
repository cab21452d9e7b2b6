"""The Graph pane: a drawing of the rows around the cursor, and the part of it that is in view."""

from __future__ import annotations

from tracer.analyses.browsing.flow import DOWN, UP, RowEdges
from tracer.analyses.browsing.tree import Group, Item
from tracer.render.browser.listing import NO_MARK
from tracer.render.browser.picture import BoxPicture, TextBox
from tracer.render.browser.spans import (
    Line,
    Span,
    abbreviated,
    fitted,
    shortened,
    width_of,
    wrapped,
)
from tracer.render.browser.walk import RowWalk

_FRAMED_HEIGHT = 14  # rows; with fewer, a box is one line
_FEWEST_ROWS = 16  # drawn on each side of the cursor


class GraphViewport:
    """The drawing, and the view of it.

    It is kept while the cursor stays in it, so boxes hold still.
    """

    def __init__(self, walk: RowWalk) -> None:
        self.walk = walk
        self._picture = BoxPicture([], [])
        self._items: list[Item] = []
        self._numbers: dict[Item, int] = {}
        self._unfinished: set[int] = set()  # boxes with edges to what is not drawn
        self._drawn: tuple[RowEdges | None, int, int] = None, 0, 0  # and the pane's size
        self._centre: Item | None = None
        self._followed: Item | None = None
        self._left = self._top = 0

    def lines(self, width: int, height: int) -> list[Line]:
        item = self.walk.item
        if item is None:
            self._picture, self._items, self._numbers = BoxPicture([], []), [], {}
            self._drawn = None, width, height
            return []
        is_stale = self._drawn != (self.walk.flow, width, height)
        if is_stale or item is not self._followed:
            self._follow(item, is_stale, width, height)
        picture, current = self._picture, self._current(item)
        rows = range(self._top, self._top + height)
        return [picture.line(y, self._left, width, current) for y in rows]

    def _current(self, item: Item) -> set[int]:
        """The item's box; for an open group, the boxes in it."""
        if not (isinstance(item, Group) and item.is_open):
            return {
                self._numbers[one] for one in [self._first(item)] if one and one in self._numbers
            }
        tree = self.walk.tree
        span = tree.span(item) if item is not tree.root else range(0)
        return {box for one, box in self._numbers.items() if tree.span(one).start in span}

    def _first(self, item: Item) -> Item | None:
        """The item if it has a box.

        Otherwise the first row in it, or the last above it, that has.
        """
        flow = self.walk.flow
        if flow.has_box(item):
            return item
        at = flow.rows.index(item)
        places = range(at, len(flow.rows)) if isinstance(item, Group) else range(at, -1, -1)
        return next(filter(flow.has_box, map(flow.rows.__getitem__, places)), None)

    def _follow(self, item: Item, is_stale: bool, width: int, height: int) -> None:
        before, self._followed = self._followed, item
        first, self._drawn = self._first(item), (self.walk.flow, width, height)
        if first is None:
            self._picture, self._items, self._numbers = BoxPicture([], []), [], {}
            return
        if is_stale or first not in self._numbers:
            is_same_spot = before is not None and (before is item or is_stale)
            self._draw(first, self._box_near(first) if is_same_spot else None)
        if self._bring_into_view(self._numbers[first]) or self._numbers[first] in self._unfinished:
            self._extend(first)

    def _box_near(self, item: Item) -> int | None:
        """In the old drawing, the box of an item, of the group that hid it, or of its first op."""
        tree = self.walk.tree
        span = tree.span(item)
        return next(
            (
                box
                for one, box in self._numbers.items()
                if tree.span(one).start in span or span.start in tree.span(one)
            ),
            None,
        )

    def _extend(self, centre: Item) -> None:
        """Draws again around an item, if the view has reached the edge of the drawing."""
        height, tops = self._drawn[2], [self._picture.place(box)[1] for box in self._unfinished]
        if centre is not self._centre and any(0 <= top - self._top < height for top in tops):
            self._draw(centre, self._numbers[centre])

    def _draw(self, centre: Item, old: int | None) -> None:
        """Draws the rows around `centre`. Its box appears where the box `old` was on the screen."""
        flow, (_, width, height) = self.walk.flow, self._drawn
        x, y = width // 2, height // 2 - 1
        if old is not None:
            left, top, right, _ = self._picture.place(old)
            x, y = (left + right) // 2 - self._left, top - self._top
        self._centre, self._items = centre, flow.around(centre, max(height * 2 // 3, _FEWEST_ROWS))
        numbers = self._numbers = {item: number for number, item in enumerate(self._items)}
        boxes, sources, self._unfinished = [], [], set()
        for number, item in enumerate(self._items):
            above, below = flow.next_to(item, UP), flow.next_to(item, DOWN)
            sources.append([numbers[one] for one in above if numbers.get(one, number) < number])
            unseen_below = sum([numbers.get(one, number) <= number for one in below])
            unseen = len(above) - len(sources[-1]), unseen_below
            if any(one not in numbers for one in (*above, *below)):
                self._unfinished.add(number)
            boxes.append(self._box(item, unseen, width, height))
        self._picture = BoxPicture(boxes, sources)
        left, top, right, _ = self._picture.place(numbers[centre])
        self._move_to((left + right) // 2 - x, top - y)

    def _box(self, item: Item, unseen: tuple[int, int], width: int, height: int) -> TextBox:
        listing, is_block = self.walk.listing, isinstance(item, Group)
        title, text, results = listing.box(item)
        mark = listing.marks.get(item, NO_MARK)
        most = max(min(width // 3 - 5, 36), 24)
        lead = [Span(f"{mark.sign} ", mark.role)] if mark.role not in ("", "faint") else []
        title = [*lead, *_within(title, most)]
        arrows = "".join([f" {arrow}{count}" for arrow, count in zip("↑↓", unseen) if count])
        results = abbreviated(results) if width_of(results) > most else results
        results = [*_within(results, most + 8), Span(arrows, "warning")]
        role = mark.role if mark.role in ("error", "warning") else "faint"
        if height < _FRAMED_HEIGHT:
            return TextBox([[Span("▸ " * is_block), *title, Span(" "), *results]], is_block, role)
        body = [*wrapped([Span(text)], most + 8)][:3] if text else []
        body = [[span for span in line if span.text.strip()] for line in body]
        return TextBox([title, *body, results], is_block, role)

    def _bring_into_view(self, box: int) -> bool:
        """Moves the view only if the box's neighbours could be out of it, and says if it did."""
        (left, top, right, bottom), (_, width, height) = self._picture.place(box), self._drawn
        x, y, margin = self._left, self._top, min(4, (height - bottom + top) // 2)
        if left < x or right > x + width:
            x = (left + right - width) // 2
        if top - margin < y or bottom + margin > y + height:
            y = (top + bottom - height) // 2
        before = self._left, self._top
        self._move_to(x, y)
        return before != (self._left, self._top)

    def _move_to(self, x: int, y: int) -> None:
        picture, (_, width, height) = self._picture, self._drawn
        spare = width - (picture.right - picture.left)
        x = min(max(x, picture.left), picture.right - width)
        self._left = picture.left - spare // 2 if spare >= 0 else x
        self._top = max(min(y, picture.height - height), 0)

    def _catch_up(self) -> None:
        """Brings the drawing up to date, since a key can arrive before the next paint."""
        self.lines(*self._drawn[1:])

    def pan(self, across: int, down: int) -> None:
        self._catch_up()
        if self._items:
            _, width, height = self._drawn
            self._move_to(self._left + across, self._top + down)
            y = self._top + (height // 2 if not down else height if down > 0 else 0)
            self._extend(self._items[self._picture.nearest(self._left + width // 2, y)])

    def at(self, x: int, y: int) -> Item | None:
        """The item whose box is at a cell of the pane."""
        self._catch_up()
        box = self._picture.at(self._left + x, self._top + y)
        return None if box is None else self._items[box]

    def beside(self, across: int, down: int) -> Item | None:
        """The item whose box is next to the cursor's."""
        self._catch_up()
        item = self.walk.item
        if item is None or (first := self._first(item)) not in self._numbers or first is None:
            return None
        if isinstance(item, Group) and item.is_open:
            return first
        return self._items[self._picture.beside(self._numbers[first], across, down)]


def _within(line: Line, width: int) -> Line:
    """The line cut to `width`, by shortening its last span if possible."""
    if (extra := width_of(line) - width) <= 0:
        return line
    *head, last = line
    if (room := width_of([last]) - extra) < 6:
        return fitted(line, width)
    return [*head, last._replace(text=shortened(last.text, room))]
