"""Asks for another shape of an input, or another value of a constant."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, Label, OptionList

from tracer.analyses.browsing.what_if import Setting
from tracer.ir.errors import InputError
from tracer.render.browser.details import setting_line, setting_text

_HINTS = {
    "input": "sizes or symbols, such as 1,3,H,W",
    "constant": "a JSON number or list, such as [[0, 0], [1, 0]]",
}


class WhatIf(ModalScreen[None]):
    """Stays open, with the reason, if an edit is refused."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss"),
        Binding("down,tab", "choose(1)", priority=True),
        Binding("up,shift+tab", "choose(-1)", priority=True),
    ]

    def __init__(
        self, settings: Sequence[Setting], apply: Callable[[Setting, str], Awaitable[None]]
    ) -> None:
        super().__init__()
        self._settings, self._apply = settings, apply
        self._list = OptionList(*[Content(setting_line(setting)) for setting in settings])
        self._list.can_focus = False
        self.input = Input()
        self._hint, self.problem = Label(markup=False), Label(id="problem", markup=False)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = "What if"
            dialog.border_subtitle = "↑ ↓ choose · enter trace again · esc cancel"
            yield from (self._list, self.input, self._hint, self.problem)

    def on_mount(self) -> None:
        self.on_option_list_option_highlighted()

    @property
    def setting(self) -> Setting:
        return self._settings[self._list.highlighted or 0]

    def action_choose(self, step: int) -> None:
        self._list.highlighted = ((self._list.highlighted or 0) + step) % len(self._settings)

    def on_option_list_option_highlighted(self) -> None:
        self.input.value = setting_text(self.setting)
        self.input.select_all()
        self._hint.update(_HINTS.get(self.setting.kind, _HINTS["constant"]))
        self.problem.update("")

    def on_input_submitted(self) -> None:
        self._submit()

    @work(exclusive=True)
    async def _submit(self) -> None:
        self.problem.update("")
        self._hint.update("tracing…")
        try:
            await self._apply(self.setting, self.input.value)
        except InputError as error:
            self._hint.update("")
            self.problem.update(f"✗ {error}")
        else:
            self.dismiss()
