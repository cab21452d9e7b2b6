"""A list of any length, with a cursor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.events import Click
from textual.geometry import Region
from textual.message import Message
from textual.strip import Strip

from tracer.render.browser.spans import Line, Span

from .canvas import Canvas

_MARGIN = 2  # rows kept in view beyond the cursor


class RowsView(Canvas):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "step(1)", "Down", show=False, tooltip="The next row"),
        Binding("up,k", "step(-1)", "Up", show=False, tooltip="The previous row"),
        Binding("pagedown,ctrl+d", "page(1)", "Page down", show=False, tooltip="A page down"),
        Binding("pageup,ctrl+u", "page(-1)", "Page up", show=False, tooltip="A page up"),
        Binding("home,g", "end(-1)", "Top", show=False, tooltip="The first row"),
        Binding("end,G", "end(1)", "Bottom", show=False, tooltip="The last row"),
    ]

    class Moved(Message):
        def can_replace(self, message: Message) -> bool:
            return isinstance(message, RowsView.Moved)

    @dataclass
    class Chosen(Message):
        """The row under the cursor was clicked."""

    def __init__(
        self,
        name: str,
        draw: Callable[[int, int], Line],
        place: Callable[[int], None] = lambda index: None,
    ) -> None:
        """`draw` gives a row's line, for its index and a width.

        `place` is called directly when the cursor moves: the next key may arrive before a message.
        """
        super().__init__(name)
        self._draw, self._place = draw, place
        self.count = 0
        self._framed: dict[object, Strip] = {}

    def fill(self, count: int, cursor: int) -> None:
        self.count = count
        self.redraw(count)
        self.move(cursor)
        self.call_after_refresh(self._keep_in_view)  # once the new length is laid out

    def move(self, index: int) -> None:
        old = self.cursor
        self.cursor = min(max(index, 0), self.count - 1) if self.count else None
        self._place(self.cursor or 0)
        for row in (old, self.cursor):
            if row is not None:
                self.refresh_line(row)
        self._keep_in_view()
        self.post_message(self.Moved())

    def _keep_in_view(self) -> None:
        row, top, height = self.cursor or 0, self.scroll_offset.y, self.room.height
        margin = min(_MARGIN, max(height - 1, 0) // 2)
        if top - 1 <= row <= top + height:
            wanted = max(min(top, row - margin), row + margin + 1 - height)
        else:
            wanted = row - height // 2
        if height and wanted != top:
            self.scroll_to(y=wanted, animate=False, force=True)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        """Redraws the scrollbar only if it visibly moves, since it costs as much as the list."""
        bar, height = self.vertical_scrollbar, max(self.room.height, 1)
        if abs(new_value - bar.position) * height * 8 >= self.count:  # eighths of a cell
            bar.position = new_value
        if round(old_value) != round(new_value):
            self.refresh()

    def render_lines(self, crop: Region) -> list[Strip]:
        """Caches rows with their borders, so that a scroll by one row draws only one row."""
        top, last = self.scroll_offset.y - 1, self.outer_size.height - 1
        look = crop.x, crop.width, self.styles.border_left
        keys = [
            (top + y, top + y == self.cursor, look) if 0 < y < last else None
            for y in crop.line_range
        ]
        if len(self._framed) > 1000:
            self._framed.clear()
        strips = [self._framed.get(key) for key in keys]
        for is_missing, run in groupby(range(len(keys)), lambda n: strips[n] is None):
            if is_missing:
                places = list(run)
                part = Region(crop.x, crop.y + places[0], crop.width, len(places))
                for n, strip in zip(places, super().render_lines(part)):
                    strips[n] = strip
                    if keys[n]:
                        self._framed[keys[n]] = strip
        return [strip for strip in strips if strip is not None]

    def forget(self) -> None:
        super().forget()
        self._framed.clear()

    def line(self, index: int) -> Line:
        if index < self.count:
            return self._draw(index, self._width)
        return [] if index else [Span("  nothing to show", "faint")]

    def on_resize(self) -> None:
        self.redraw(self.count)
        self.call_after_refresh(self._keep_in_view)

    def on_click(self, event: Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and (row := self.scroll_offset.y + offset.y) < self.count:
            if row == self.cursor:
                self.post_message(self.Chosen())
            else:
                self.move(row)

    def action_step(self, rows: int) -> None:
        self.move((self.cursor or 0) + rows)

    def action_page(self, pages: int) -> None:
        rows = pages * max(self.room.height - 1, 1)
        self.scroll_to(y=self.scroll_offset.y + rows, animate=False)
        self.action_step(rows)

    def action_end(self, direction: int) -> None:
        self.action_step(direction * self.count)
