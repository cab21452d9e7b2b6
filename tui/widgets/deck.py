"""Lays out the list and the panes beside it: all of them where there is room, else one."""

from __future__ import annotations

from collections.abc import Sequence

from textual.containers import Container
from textual.content import Content

from .canvas import Canvas

_WIDE, TALL, _SHORT = 120, 30, 23  # cells


class PaneLayout(Container):
    def __init__(self, panes: Sequence[Canvas], titles: Sequence[str], side: Canvas) -> None:
        super().__init__(*panes, id="deck")
        self.panes, self._titles = panes, titles
        self.side = side  # the one that is shown when only one fits
        self.zoomed: Canvas | None = None

    def reveal(self, pane: Canvas) -> None:
        if pane is not self.panes[0]:
            self.side = pane
        self.zoomed = self.zoomed and pane
        self.lay_out()

    def zoom(self, pane: Canvas | None) -> None:
        self.zoomed = pane
        self.lay_out()

    def lay_out(self) -> None:
        width, height = self.app.size
        is_tall = height >= TALL and not self.zoomed
        is_wide = width >= _WIDE and is_tall and len(self.panes) > 3
        self.set_class(is_wide, "wide")
        self.set_class(is_tall, "tall")
        self.set_class(self.side.id == "findings", "shows-findings")
        self.set_class(height < _SHORT and not self.zoomed, "short")
        self.set_class(bool(self.zoomed), "zoomed")
        shown = self.panes if is_wide else [self.panes[0], self.side]
        shown = [self.zoomed] if self.zoomed else shown
        if self.screen.focused in self.panes and self.screen.focused not in shown:
            self.screen.set_focus(shown[-1])
        for number, pane in enumerate(self.panes):
            pane.display = pane in shown
            others = range(1, len(self.panes)) if number and not is_wide else [number]
            tabs = [
                (f"{n + 1} {self._titles[n]}", "" if n == number else "dim not bold")
                for n in others
            ]
            pane.border_title = Content(" ─ ").join([Content.styled(*tab) for tab in tabs])

    def on_resize(self) -> None:
        self.lay_out()
