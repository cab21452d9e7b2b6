"""What the screens for one model and for two have in common: panes, search, copying."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer

from tracer.analyses.browsing.values import tensors_of
from tracer.analyses.browsing.wiring import shown_refs
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.render.browser.spans import Line, Span, fitted, shortened, width_of
from tracer.render.ink import safe
from tracer.render.words import fact_text
from tracer.steps.record import Visit

from ..background import STALE, in_background
from ..keys import key
from ..widgets.canvas import Canvas
from ..widgets.deck import Deck
from ..widgets.page import Page
from ..widgets.rows import Rows
from ..widgets.search_bar import SearchBar
from .values import Values


class Browsing(Screen[None]):
    AUTO_FOCUS = "#rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("slash", "search(False)", "Search", "Jump to ops as you type", True),
        key("f", "search(True)", "Filter", "Show only the ops that fit"),
        key("n", "match(1)", "Next match", "The next op that fits the search"),
        key("N", "match(-1)", "Previous match", "The previous op that fits it"),
        key("s", "weights", "Weights", "Statistics and histograms of the weights"),
        key("v", "values", "Values", "Page through the weights' numbers, and save them"),
        key("y", "copy_name", "Copy name", "Copy the op's name"),
        key("Y", "copy_shape", "Copy shape", "Copy its shape"),
        key("z", "zoom", "Zoom", "Fill the screen with this pane, or go back"),
        key("escape", "escape", "Back out", "Leave a zoom, a pane, a search or a filter"),
        *[Binding(str(n + 1), f"pane({n})", show=False) for n in range(4)],
        key("tab", "next_pane(1)", "Next pane", "The next pane; its number works too"),
        Binding("shift+tab", "next_pane(-1)", show=False),
    ]
    deck: Deck
    models: Sequence[Model]

    def __init__(self, is_stale: Callable[[], bool]) -> None:
        super().__init__()
        self.is_stale = is_stale
        self.banner, self.details = Page("banner", ""), Page("details")
        self.banner.can_focus = False
        self.rows, self.bar = Rows("rows", self.draw_row, self._cursor_moved), SearchBar()
        self.extra: list[Line] = []  # what was asked for about the current row
        self._stage = ""
        # Edits and reloads take turns, so that each starts from what the last has left.
        self.tracing = asyncio.Lock()

    def show(self, opened: Any) -> None:
        """Takes a newer trace or comparison, and keeps the user's place."""
        raise NotImplementedError

    def draw_row(self, index: int, width: int) -> Line:
        raise NotImplementedError

    def place_cursor(self, index: int) -> None:
        raise NotImplementedError

    def headline(self) -> tuple[str, str, Line]:
        """The banner's name, description and verdict."""
        raise NotImplementedError

    def current_ops(self) -> Sequence[Visit]:
        raise NotImplementedError

    def look_for(self, query: str) -> int:
        """Applies a search or a filter, and counts the matches."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        yield from (self.banner, self.deck, self.bar)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.deck.lay_out()

    def report(self, stage: str = "") -> None:
        """Draws the banner again, with the work that is going on."""
        self._stage = stage
        self.banner.show(self._banner)

    def _banner(self, width: int, height: int) -> list[Line]:
        name, description, verdict = self.headline()
        verdict = [Span(f"{safe(self._stage)}…  ", "note"), *verdict] if self._stage else verdict
        room = max(width - width_of(verdict) - 2, 0)
        name = shortened(name, max(room - len(description) - 2, room // 2))
        left = fitted(
            [Span(name, "strong"), Span(f"  {description}" if name else description, "faint")], room
        )
        return [fitted([*left, Span("  "), *verdict], width)]

    def say(self, text: str) -> None:
        self.app.clear_notifications()
        self.notify(text, timeout=2, markup=False)

    def refuse(self, text: str) -> None:
        self.report()
        self.notify(text, severity="error", timeout=10, markup=False)

    @work(exclusive=True, group="extra")
    async def work_out(self, stage: str, job: Callable[[], list[Line]]) -> None:
        """Puts a slow answer at the top of the details, unless the cursor moves on first."""
        if self.is_stale():
            self.refuse(STALE)
            return
        self.deck.reveal(self.details)
        self.report(stage)
        try:
            self.extra = [*await in_background(job), []]
        except InputError as error:
            self.refuse(str(error))
        finally:
            self.report()
        self.details.rewrite()
        self.details.scroll_to(y=0, animate=False)

    def _cursor_moved(self, index: int) -> None:
        """At once, and not by a message, which could cancel what a later key has asked for."""
        self.place_cursor(index)
        self.workers.cancel_group(self, "extra")
        if self.extra:
            self.extra = []
            self.details.rewrite()

    @property
    def is_typing(self) -> bool:
        return self.focused is self.bar.input

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """A key that was typed ahead can arrive before the widgets do."""
        return self.is_mounted and not (action == "search" and self.is_typing)

    def action_search(self, is_filter: bool) -> None:
        self.deck.reveal(self.rows)
        self.bar.open(is_filter)
        self.search_again()

    def on_search_bar_typed(self) -> None:
        self.search_again()

    def search_again(self) -> None:
        query = self.bar.input.value.strip()
        try:
            count = self.look_for(query)
        except InputError as error:
            self.bar.tell(str(error))
        else:
            self.bar.tell(f"{count:,} match{'es' * (count != 1)}" if query else "")

    def on_input_submitted(self) -> None:
        self.set_focus(self.rows)
        if not self.bar.input.value.strip():
            self.bar.close()

    def action_escape(self) -> None:
        if self.deck.zoomed and not self.is_typing:
            self.deck.zoom(None)
        elif self.focused is self.rows or self.is_typing:
            self.bar.close()
            self.search_again()
        self.set_focus(self.rows)

    def action_pane(self, number: int) -> None:
        if number < len(self.deck.panes):
            pane = self.deck.panes[number]
            self.deck.reveal(pane)
            self.set_focus(pane)

    def action_next_pane(self, step: int) -> None:
        panes = self.deck.panes
        now = next((number for number, pane in enumerate(panes) if pane is self.focused), -step)
        self.action_pane((now + step) % len(panes))

    def action_zoom(self) -> None:
        if isinstance(self.focused, Canvas):
            self.deck.zoom(None if self.deck.zoomed else self.focused)

    def action_values(self) -> None:
        if tensors := tensors_of(self.current_ops()):
            self.app.push_screen(Values(tensors, self.models, self.is_stale))
        else:
            self.say("No constant is read here")

    def action_copy_name(self) -> None:
        self._copy([safe(visit.node.name) for visit in self.current_ops()])

    def action_copy_shape(self) -> None:
        refs = [ref for visit in self.current_ops() for ref in shown_refs(visit)]
        self._copy([fact_text(ref.fact) for ref in refs])

    def _copy(self, texts: Sequence[str]) -> None:
        if text := " ".join(dict.fromkeys(texts)):
            self.app.copy_to_clipboard(text)
            self.say(f"Copied {shortened(text, 60)}")
