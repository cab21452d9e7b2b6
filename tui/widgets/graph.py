"""The pane that shows a part of a drawing."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.binding import Binding, BindingType
from textual.message import Message

from tracer.analyses.browsing.tree import Item
from tracer.render.browser.chart import GraphViewport

from ..keys import key
from .page import TextPane


class GraphView(TextPane, inherit_bindings=False):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "select(-1, 0)", show=False),
        Binding("down,j", "select(0, 1)", show=False),
        Binding("up,k", "select(0, -1)", show=False),
        Binding("right,l", "select(1, 0)", show=False),
        key("H,shift+left", "pan(-1, 0)", "Pan left", "In the graph: pan left"),
        key("J,shift+down", "pan(0, 1)", "Pan down", "In the graph: pan down"),
        key("K,shift+up", "pan(0, -1)", "Pan up", "In the graph: pan up"),
        key("L,shift+right", "pan(1, 0)", "Pan right", "In the graph: pan right"),
        Binding("pagedown,ctrl+d", "pan(0, 3)", show=False),
        Binding("pageup,ctrl+u", "pan(0, -3)", show=False),
    ]

    @dataclass
    class Picked(Message):
        item: Item
        is_click: bool = False

    def __init__(self, chart: GraphViewport) -> None:
        super().__init__("graph")
        self.chart = chart
        self._was_dragged = False
        self._writer = lambda width, height: self.chart.lines(width, height)

    def on_focus(self) -> None:
        self.border_subtitle = "hjkl box · HJKL pan · space fold"

    def on_blur(self) -> None:
        self.border_subtitle = None

    def action_select(self, across: int, down: int) -> None:
        # At once, and not by a message: the next key starts from this box.
        if item := self.chart.beside(across, down):
            self.chart.walk.go(item)
            self.rewrite()
            self.post_message(self.Picked(item))

    def action_pan(self, across: int, down: int) -> None:
        """Pans by quarters of the pane."""
        self._pan(across * max(self.room.width // 4, 1), down * max(self.room.height // 4, 1))

    def _pan(self, across: int, down: int) -> None:
        self.chart.pan(across, down)
        self.rewrite()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        self._pan(*((6, 0) if event.shift else (0, 3)))

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        self._pan(*((-6, 0) if event.shift else (0, -3)))

    def on_mouse_down(self) -> None:
        self._was_dragged = False

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if event.button and (event.delta_x or event.delta_y):
            self._was_dragged = True
            self._pan(-event.delta_x, -event.delta_y)

    def on_click(self, event: events.Click) -> None:
        offset = event.get_content_offset(self)
        if offset is not None and not self._was_dragged and (item := self.chart.at(*offset)):
            self.post_message(self.Picked(item, is_click=True))
