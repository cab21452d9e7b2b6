"""The line on which a search or a filter is typed."""

from __future__ import annotations

from dataclasses import dataclass

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.message import Message
from textual.widgets import Input, Label


class SearchBar(Horizontal):
    @dataclass
    class Typed(Message):
        query: str

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, SearchBar.Typed)

    def __init__(self) -> None:
        super().__init__()
        self.is_filter = False
        hint = "name  type:Conv  shape:*,64,*,*  module:mlp  attr:axis=1"
        self.input = Input(placeholder=hint, compact=True, disabled=True)
        self.input.cursor_blink = False
        self._mode, self._count = Label(id="mode"), Label(id="count", markup=False)

    def compose(self) -> ComposeResult:
        yield from (self._mode, self.input, self._count)

    def open(self, is_filter: bool) -> None:
        self.is_filter, self.display, self.input.disabled = is_filter, True, False
        self._mode.update("filter" if is_filter else "search")
        self.screen.set_focus(self.input)

    def close(self) -> None:
        with self.prevent(Input.Changed):
            self.input.clear()
        self.display, self.input.disabled = False, True
        self.set_status("")

    def set_status(self, text: str) -> None:
        self._count.update(text)

    def on_input_changed(self, event: Input.Changed) -> None:
        self.post_message(self.Typed(event.value))
