"""Asks which of several ops is meant."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import OptionList


class Picker(ModalScreen[int]):
    """A menu. Its result is the index of the choice."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape,q", "dismiss"),
        Binding("j", "press('cursor_down')"),
        Binding("k", "press('cursor_up')"),
        Binding("p,c,l", "press('select')"),
    ]

    def __init__(self, title: str, choices: Sequence[str]) -> None:
        super().__init__()
        self._list = OptionList(*map(Content, choices), classes="dialog")
        self._list.border_title, self._list.border_subtitle = title, "enter go · esc cancel"

    def compose(self) -> ComposeResult:
        yield self._list

    async def action_press(self, action: str) -> None:
        await self._list.run_action(action)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)
