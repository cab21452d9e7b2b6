"""Pages through the numbers of some weights, and saves them."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer

from tracer import saving
from tracer.analyses.browsing.values import DecodedWeight, file_name, npy_bytes
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.render.browser.attributes import quantization_text
from tracer.render.browser.spans import Line, Span, fitted, shortened
from tracer.render.browser.table import ColumnTable
from tracer.render.style import safe
from tracer.render.words import shape_text

from ..background import in_background
from ..keys import key
from ..widgets.page import TextPane
from ..widgets.rows import RowsView
from .prompt import Prompt

_STALE = "the file has changed since it was read; esc goes back to the model"


class ValuesScreen(Screen[None]):
    AUTO_FOCUS = "#table"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("right,l", "shift(1)", "Right", "The next columns"),
        key("left,h", "shift(-1)", "Left", "The previous columns"),
        key("a", "axis", "Axis", "Take the channels along the next axis", True),
        key("d", "decode", "Dequantise", "The real numbers, or the stored codes", True),
        key("slash", "go_to", "Go to", "Go to a channel or an element", True),
        key("tab", "turn(1)", "Next weight", "The next weight", True),
        Binding("shift+tab", "turn(-1)", show=False),
        key("S", "save", "Save", "Save what is shown as a .npy file", True),
        key("escape,v", "dismiss", "Back", "Back to the model", True),
    ]

    def __init__(
        self,
        tensors: Sequence[DecodedWeight],
        models: Sequence[Model],
        is_stale: Callable[[], bool],
    ) -> None:
        super().__init__()
        self._tensors, self._models, self._is_stale = tensors, models, is_stale
        self._number, self._wants_reals = 0, True
        self.table: ColumnTable | None = None
        self.heading, self.rows = TextPane("heading", ""), RowsView("table", self._draw_row)
        self.heading.can_focus = False
        self._status = ""

    @property
    def tensor(self) -> DecodedWeight:
        return self._tensors[self._number]

    @property
    def is_decoded(self) -> bool:
        return self._wants_reals and self.tensor.is_coded

    def compose(self) -> ComposeResult:
        yield from (self.heading, self.rows, Footer(compact=True, show_command_palette=False))

    def on_mount(self) -> None:
        self._read()

    @work(exclusive=True)
    async def _read(self, old: ColumnTable | None = None) -> None:
        """Reads and shows the weight. `old` is its table in another form, whose place is kept."""
        tensor, row = self.tensor, self.rows.cursor or 0
        self._show(None, status="reading…")
        try:
            self._refuse_if_stale()
            array = await in_background(partial(tensor.read, self.is_decoded))
        except InputError as error:
            self._show(None, status=safe(str(error)))
            return
        old = old if old and old.array.shape == array.shape else None
        table = ColumnTable(array, old.axis if old else tensor.axis, tensor.weight.quantization)
        table.first = old.first if old else 0
        self._show(table, row if old else 0)

    def _refuse_if_stale(self) -> None:
        if self._is_stale():
            raise InputError(_STALE)

    def _show(self, table: ColumnTable | None, row: int = 0, status: str = "") -> None:
        self.table, self._status = table, status
        self.heading.show(self._heading_lines)
        self.rows.fill(table.count if table else 0, row)

    def _heading_lines(self, width: int, height: int) -> list[Line]:
        weight, table = self.tensor.weight, self.table
        count = f"  {self._number + 1} of {len(self._tensors)}"
        title = [Span(shortened(safe(weight.name), width - len(count)), "strong")]
        form = f"{shape_text(weight.constant.shape)} {safe(weight.constant.dtype)}"
        if table and self.is_decoded:
            form = f"{shape_text(table.array.shape)} dequantised from {form}"
        elif self.tensor.is_coded:
            form += " as stored"
        coding = f"; {quantization_text(weight.quantization)}" if weight.quantization else ""
        heads = table.heads(self._width) if table else [Span(self._status, "warning")]
        lines = [[*title, Span(count, "faint")], [Span(form), Span(coding, "faint")], heads]
        return [fitted(line, width) for line in lines]

    @property
    def _width(self) -> int:
        return self.app.size.width - 1  # less the scrollbar

    def _draw_row(self, index: int, width: int) -> Line:
        if self._is_stale():  # the array may lie in the mapped file
            return [Span(_STALE, "warning")]
        return self.table.row(index, self._width) if self.table else []

    def action_shift(self, pages: int) -> None:
        if table := self.table:
            table.shift(pages * table.columns(self._width), self._width)
            self._show(table, self.rows.cursor or 0)

    def action_axis(self) -> None:
        if table := self.table:
            self._show(ColumnTable(table.array, table.axis + 1, self.tensor.weight.quantization))

    def action_decode(self) -> None:
        if self.tensor.is_coded:
            self._wants_reals = not self._wants_reals
            self._read(self.table)
        else:
            self.notify("The model applies no scale to this constant", timeout=2)

    def action_turn(self, step: int) -> None:
        self._number = (self._number + step) % len(self._tensors)
        self._read()

    def action_go_to(self) -> None:
        async def go(text: str) -> None:
            if table := self.table:
                self._show(table, table.find(text))

        self.app.push_screen(Prompt("Go to", "", "a channel, or an index such as 7,0,2", go))

    def action_save(self) -> None:
        if not (table := self.table):
            return
        inputs = [file for model in self._models for file in saving.files_of(model)]
        warned: list[str] = []

        async def save(text: str) -> None:
            if not (path := os.path.expanduser(text.strip())):
                raise InputError("name a file to write")
            saving.check_target(path, force=True, inputs=inputs)
            if os.path.lexists(path) and warned != [path]:
                warned[:] = [path]
                raise InputError(f"{path} exists; enter again replaces it")
            self._refuse_if_stale()
            data = await in_background(partial(npy_bytes, table.array))
            save = partial(saving.save, path, data, force=warned == [path], inputs=inputs)
            await in_background(save)
            self.notify(f"Saved {safe(path)}", timeout=3, markup=False)

        name = file_name(self.tensor.weight.name, self.is_decoded)
        self.app.push_screen(Prompt("Save as", name, "a path on this machine", save))
