"""A pane of text that wraps and scrolls."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import ClassVar, TypeAlias

from textual.binding import Binding, BindingType

from tracer.render.browser.spans import Line, wrapped

from .canvas import Canvas

Writer: TypeAlias = Callable[[int, int], Sequence[Line]]  # the lines, for a width and a height


class TextPane(Canvas):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "scroll_down", show=False),
        Binding("up,k", "scroll_up", show=False),
        Binding("pagedown,ctrl+d", "page_down", show=False),
        Binding("pageup,ctrl+u", "page_up", show=False),
        Binding("home,g", "scroll_home", show=False),
        Binding("end,G", "scroll_end", show=False),
    ]

    def __init__(self, name: str, classes: str = "pane") -> None:
        super().__init__(name, classes)
        self._writer: Writer = lambda width, height: ()
        self.lines: list[Line] = []

    @property
    def text(self) -> str:
        return "\n".join(["".join([span.text for span in line]) for line in self.lines])

    def show(self, writer: Writer) -> None:
        """Shows other lines, from their top. A pane that is hidden asks for them when it opens."""
        self._writer = writer
        self.rewrite()
        if self.scroll_y:
            self.scroll_to(y=0, animate=False)

    def rewrite(self) -> None:
        width, height = self.room
        lines = self._writer(width, height) if width and self.display else ()
        old, self.lines = self.lines, [part for line in lines for part in wrapped(line, width)]
        top = self.scroll_offset.y
        in_view = range(top, top + height)
        self.redraw(
            len(self.lines), [n for n in in_view if old[n : n + 1] != self.lines[n : n + 1]]
        )

    def line(self, index: int) -> Line:
        return self.lines[index] if index < len(self.lines) else []

    def on_resize(self) -> None:
        self.rewrite()

    def on_show(self) -> None:
        self.rewrite()
