"""Asks for one line of text."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Input, Label

from tracer.ir.errors import InputError
from tracer.render.style import safe


class Prompt(ModalScreen[None]):
    """A dialog with one text field. If the answer is refused, it stays open and says why."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss")]
    KEYS = "enter go on · esc cancel"

    def __init__(
        self, title: str, text: str, hint: str, apply: Callable[[str], Awaitable[None]]
    ) -> None:
        super().__init__()
        self._title, self._apply, self.input = title, apply, Input(text)
        self.hint, self.problem = Label(hint, markup=False), Label(id="problem", markup=False)

    def above(self) -> Iterable[Widget]:
        return ()

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = self._title, self.KEYS
            yield from (*self.above(), self.input, self.hint, self.problem)

    def on_input_submitted(self) -> None:
        self._submit()

    @work(exclusive=True)
    async def _submit(self) -> None:
        hint = self.hint.content
        self.problem.update("")
        self.hint.update("working…")
        try:
            await self._apply(self.input.value)
        except InputError as error:
            self.hint.update(hint)
            self.problem.update(f"✗ {safe(str(error))}")
        else:
            self.dismiss()
