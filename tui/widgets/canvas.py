"""Draws lines of spans with the Line API. Only the lines in view cost anything."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual.events import Click
from textual.filter import ANSIToTruecolor, LineFilter
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from tracer.render.browser.spans import Line, fitted, width_of
from tracer.steps.record import Visit

_ROLES = "strong faint guide heading op link error warning note fix assumed changed match cursor"


class Canvas(ScrollView, inherit_bindings=False):
    """The base class of the panes. A subclass gives each line by its index."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {f"role--{role}" for role in _ROLES.split()}
    ALLOW_SELECT = False

    @dataclass
    class Followed(Message):
        """A link was clicked."""

        visit: Visit

    def __init__(self, name: str, classes: str = "pane") -> None:
        super().__init__(id=name, classes=classes)
        self._role_styles: dict[tuple[str, bool], Style] = {}
        self._strips: dict[tuple[int, bool], Strip] = {}
        self._width = 0
        self.cursor: int | None = None

    def line(self, index: int) -> Line:
        raise NotImplementedError

    @property
    def room(self) -> Size:
        return self.scrollable_content_region.size

    def redraw(self, count: int, changed: Iterable[int] | None = None) -> None:
        """Sets the number of lines, and draws again those in `changed`, or else all."""
        self.forget()
        width, height = self.room
        # A new size lays the whole screen out again, so all sizes that fit are made one.
        self.virtual_size = Size(0, count if count > height else 0)
        if changed is None or width != self._width:
            self._width = width
            self.refresh()
        elif regions := [Region(0, index - self.scroll_offset.y, width, 1) for index in changed]:
            self.refresh(*regions)

    def forget(self) -> None:
        self._strips.clear()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        key = index, index == self.cursor
        if (strip := self._strips.get(key)) is None:
            if len(self._strips) > 1000:
                self._strips.clear()
            width = self._width
            runs = _runs(fitted(self.line(index), width))
            segments = [Segment(text, self._role_style(role, key[1])) for text, role in runs]
            strip = self._strips[key] = Strip(segments, width)
        return strip

    def get_line_filters(self) -> Sequence[LineFilter]:
        """Leaves out the filter for ANSI colours, which we never use.

        It costs a tenth of a frame.
        """
        return [one for one in super().get_line_filters() if not isinstance(one, ANSIToTruecolor)]

    def _role_style(self, role: str, is_current: bool) -> Style:
        if (style := self._role_styles.get((role, is_current))) is None:
            roles = [f"role--{name}" for name in ("cursor" * is_current, role) if name]
            style = self.get_visual_style(*roles).rich_style if roles else self.rich_style
            self._role_styles[role, is_current] = style
        return style

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._role_styles.clear()
        self.forget()

    def on_click(self, event: Click) -> None:
        if (offset := event.get_content_offset(self)) is not None:
            x = offset.x
            for span in self.line(self.scroll_offset.y + offset.y):
                x -= width_of([span])
                if x < 0:
                    if span.link:
                        self.post_message(self.Followed(span.link))
                    return


def _runs(line: Line) -> list[tuple[str, str]]:
    """Joins neighbouring spans of one role, since the time for a frame grows with their number."""
    runs: list[tuple[str, str]] = []
    for text, role, _ in line:
        if runs and (role == runs[-1][1] or (not text.strip() and runs[-1][1] != "match")):
            runs[-1] = runs[-1][0] + text, runs[-1][1]
        elif text:
            runs.append((text, role))
    return runs
