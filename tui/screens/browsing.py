"""What the screens for one model and for two have in common: the list, the graph, and keys."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer

from tracer.analyses.browsing.tree import Group, Item
from tracer.analyses.browsing.values import tensors_of
from tracer.ir.errors import InputError
from tracer.render.browser.chart import GraphViewport
from tracer.render.browser.listing import RowList
from tracer.render.browser.spans import Line, Span, fitted, shortened, width_of
from tracer.render.browser.walk import RowWalk
from tracer.render.style import safe
from tracer.render.words import fact_text
from tracer.steps.record import Visit

from ..background import STALE, in_background
from ..keys import key
from ..widgets.canvas import Canvas
from ..widgets.deck import TALL, PaneLayout
from ..widgets.graph import GraphView
from ..widgets.page import TextPane
from ..widgets.rows import RowsView
from ..widgets.search_bar import SearchBar
from .picker import Picker
from .values import ValuesScreen

_MOST_CHOICES = 500  # of consumers


class BrowserScreen(Screen[None]):
    """The base class of the two main screens."""

    AUTO_FOCUS = "#rows"
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space,enter", "fold(None)", "Fold", "Fold or unfold a block", True),
        key("left,h", "fold(False)", "Fold this", "Fold it, or what is around it"),
        key("right,l", "fold(True)", "Unfold this", "Unfold it"),
        key("minus", "fold_all(False)", "Fold all", "Fold everything"),
        key("plus,equals_sign", "fold_all(True)", "Unfold all", "Unfold everything"),
        key("0", "fold_all(None)", "Outline", "Fold as at first"),
        key("p", "follow(-1)", "Producer", "Go to what feeds this row"),
        key("c", "follow(1)", "Consumer", "Go to what this row feeds"),
        key("left_square_bracket,backspace", "travel(-1)", "Back", "Back to before a jump"),
        key("right_square_bracket", "travel(1)", "Forward", "Forward again"),
        key("less_than_sign", "narrow(-1)", "Upstream", "Show only what is upstream"),
        key("greater_than_sign", "narrow(1)", "Downstream", "Show only what is downstream"),
        key("x", "hide", "Hide the rest", "Show only findings, marks and differences"),
        key("o", "sort(False)", "Sort", "Sort each block's rows by the next measure", True),
        key("O", "sort(True)", "Rank", "Sort all ops in one list by the next measure"),
        key("slash", "search(False)", "Search", "Jump to ops as you type", True),
        key("f", "search(True)", "Filter", "Show only the ops that fit"),
        key("n", "match(1)", "Next match", "The next op that fits the search"),
        key("N", "match(-1)", "Previous match", "The previous op that fits it"),
        key("s", "weights", "Weights", "Statistics and histograms of the weights"),
        key("v", "values", "Values", "Page through the weights' numbers, and save them", True),
        key("y", "copy_name", "Copy name", "Copy the op's name"),
        key("Y", "copy_shape", "Copy shape", "Copy its shape"),
        key("z", "zoom", "Zoom", "Fill the screen with this pane, or go back", True),
        key("escape", "escape", "Back out", "Leave a zoom, pane, search, narrowing or order"),
        *[Binding(str(n + 1), f"pane({n})", show=False) for n in range(4)],
        key("tab", "next_pane(1)", "Next pane", "The next pane; its number works too"),
        Binding("shift+tab", "next_pane(-1)", show=False),
    ]
    deck: PaneLayout

    def __init__(self, listing: RowList, is_stale: Callable[[], bool]) -> None:
        super().__init__()
        self.walk, self.is_stale = self._walk_of(listing), is_stale
        self.banner, self.details = TextPane("banner", ""), TextPane("details")
        self.banner.can_focus = False
        self.rows = RowsView("rows", lambda *at: self.walk.row(*at), self._cursor_moved)
        self.graph, self.bar = GraphView(GraphViewport(self.walk)), SearchBar()
        self.extra: list[Line] = []  # what was asked for about the current row
        # Edits and reloads take turns, so that each starts from what the last has left.
        self.tracing = asyncio.Lock()
        self._stage, self._subtitle = "", ""
        self._headline = listing.headline()
        self._described: Item | None = None
        self._listed: tuple[object, object] = None, None

    def _walk_of(self, listing: RowList) -> RowWalk:
        return RowWalk(listing, self.app.size.height < TALL)

    def show(self, opened: RowList) -> None:
        """Takes a newer trace or comparison, and keeps the user's place."""
        old, self.walk = self.walk, self._walk_of(opened)
        self.walk.continue_from(old)
        self.graph.chart, self._headline = GraphViewport(self.walk), opened.headline()
        self.report()
        if self.bar.display:
            self.search_again()
        self.sync()

    def detail_lines(self, item: Item, width: int) -> Sequence[Line]:
        raise NotImplementedError

    def subtitle(self) -> str:
        """What is written under the list."""
        return self.walk.state

    def current_ops(self) -> Sequence[Visit]:
        return self.walk.listing.ops_of(item) if (item := self.walk.item) else ()

    def compose(self) -> ComposeResult:
        yield from (self.banner, self.deck, self.bar)
        yield Footer(compact=True, show_command_palette=False)

    def on_mount(self) -> None:
        self.deck.lay_out()
        self.report()
        self.sync()

    def report(self, stage: str = "") -> None:
        """Draws the banner again, with the work that is going on."""
        self._stage = stage
        self.banner.show(self._banner)

    def _banner(self, width: int, height: int) -> list[Line]:
        name, description, verdict = self._headline
        verdict = [Span(f"{safe(self._stage)}…  ", "note"), *verdict] if self._stage else verdict
        room = max(width - width_of(verdict) - 2, 0)
        name = shortened(name, max(room - len(description) - 2, room // 2))
        left = fitted(
            [Span(name, "strong"), Span(f"  {description}" if name else description, "faint")], room
        )
        return [fitted([*left, Span("  "), *verdict], width)]

    def show_message(self, text: str) -> None:
        self.app.clear_notifications()
        self.notify(text, timeout=2, markup=False)

    def show_error(self, text: str) -> None:
        self.report()
        self.notify(text, severity="error", timeout=10, markup=False)

    @work(exclusive=True, group="extra")
    async def compute_details(self, stage: str, job: Callable[[], list[Line]]) -> None:
        """Runs a slow job, and shows its lines above the details unless the cursor moves."""
        if self.is_stale():
            self.show_error(STALE)
            return
        self.deck.reveal(self.details)
        self.report(stage)
        try:
            self.extra = [*await in_background(job), []]
        except InputError as error:
            self.show_error(str(error))
        finally:
            self.report()
        self.details.rewrite()
        self.details.scroll_to(y=0, animate=False)

    def sync(self) -> None:
        """Shows the walk's rows and cursor. It closes the filter if a jump has undone that."""
        walk, (rows, matches) = self.walk, self._listed
        if self.bar.is_filter and not walk.is_filtered and not self.is_typing:
            self.bar.close()
        if rows is walk.rows and matches is walk.matches:
            self.rows.move(walk.cursor)
        else:
            self._listed = walk.rows, walk.matches
            self.rows.fill(len(walk.rows), walk.cursor)

    def _cursor_moved(self, index: int) -> None:
        """Called directly, since a late message could cancel the work of a later key."""
        self.walk.cursor = index
        self.workers.cancel_group(self, "extra")
        if self.extra:
            self.extra = []
            self.details.rewrite()

    def on_rows_view_moved(self) -> None:
        self.graph.rewrite()
        if (text := self.subtitle()) != self._subtitle:
            self._subtitle, self.rows.border_subtitle = text, Content(text)
        if (item := self.walk.item) is not self._described:
            self._described = item
            self.details.show(lambda width, height: self._details(item, width))

    def _details(self, item: Item | None, width: int) -> Sequence[Line]:
        if self.is_stale():
            return [[Span(STALE, "warning")]]
        return [*self.extra, *self.detail_lines(item, width)] if item else ()

    def on_rows_view_chosen(self) -> None:
        if isinstance(self.walk.item, Group):
            self.action_fold(None)

    def on_graph_view_picked(self, event: GraphView.Picked) -> None:
        if event.is_click and event.item is self.walk.item:
            self.on_rows_view_chosen()
        elif event.is_click:
            self.jump(event.item)
        self.sync()

    def on_canvas_followed(self, event: Canvas.Followed) -> None:
        self.jump(event.visit)
        if not self.deck.zoomed:
            self.set_focus(self.rows)

    def jump(self, item: Item | None) -> None:
        if item and item in self.walk.tree:
            self.walk.jump(item)
            self.sync()

    def action_fold(self, opens: bool | None) -> None:
        self.walk.fold(opens)
        self.sync()

    def action_fold_all(self, opens: bool | None) -> None:
        self.walk.fold_all(opens)
        self.sync()

    def action_follow(self, way: int) -> None:
        walk, word = self.walk, "producer" if way < 0 else "consumer"
        items = walk.neighbours(way)[:_MOST_CHOICES]

        def go(number: int | None) -> None:
            if number is not None:
                self.jump(items[number])

        if len(items) > 1:
            self.app.push_screen(Picker(f"Which {word}?", [*map(walk.listing.choice, items)]), go)
        elif items:
            go(0)
        else:
            self.show_message(f"No op is its {word}")

    def action_travel(self, step: int) -> None:
        if self.walk.travel(step):
            self.sync()

    def action_narrow(self, way: int) -> None:
        self.walk.narrow_to_reach(way)
        self.sync()

    def action_hide(self) -> None:
        self.walk.hide_the_rest()
        self.sync()

    def action_sort(self, sorts_all: bool) -> None:
        if not self.walk.listing.orders:
            self.show_message("The costs are not worked out yet")
        self.walk.sort(sorts_all)
        self.sync()

    def action_match(self, step: int) -> None:
        self.walk.next_match(step)
        self.sync()

    @property
    def is_typing(self) -> bool:
        return self.focused is self.bar.input

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """Disables keys until the widgets exist, and the search keys while the user is typing."""
        return self.is_mounted and not (action == "search" and self.is_typing)

    def action_search(self, is_filter: bool) -> None:
        self.walk.remember()
        self.deck.reveal(self.rows)
        self.bar.open(is_filter)
        self.search_again()

    def on_search_bar_typed(self) -> None:
        self.search_again()

    def search_again(self) -> None:
        query = self.bar.input.value.strip()
        try:
            self.walk.look_for(query, self.bar.is_filter)
        except InputError as error:
            self.bar.set_status(str(error))
        else:
            self.sync()
            count = len(self.walk.matches)
            self.bar.set_status(f"{count:,} match{'es' * (count != 1)}" if query else "")

    def on_input_submitted(self) -> None:
        self.set_focus(self.rows)
        if not self.bar.input.value.strip():
            self.bar.close()

    def action_escape(self) -> None:
        if self.deck.zoomed and not self.is_typing:
            self.deck.zoom(None)
        elif self.bar.display and (self.focused is self.rows or self.is_typing):
            self.bar.close()
            self.search_again()
        elif self.focused is self.rows and self.walk.widen():
            self.sync()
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
            models = self.walk.listing.models

            def is_stale() -> bool:  # also once a newer file has been read
                return self.is_stale() or self.walk.listing.models[0] is not models[0]

            self.app.push_screen(ValuesScreen(tensors, models, is_stale))
        else:
            self.show_message("No constant is read here")

    def action_copy_name(self) -> None:
        if isinstance(item := self.walk.item, Group):
            self._copy([safe(item.block.path if item.block else item.name)])
        else:
            self._copy([safe(visit.node.name) for visit in self.current_ops()])

    def action_copy_shape(self) -> None:
        refs = self.walk.listing.results_of(item) if (item := self.walk.item) else ()
        self._copy([fact_text(ref.fact) for ref in refs])

    def _copy(self, texts: Sequence[str]) -> None:
        if text := " ".join(dict.fromkeys(texts)):
            self.app.copy_to_clipboard(text)
            self.show_message(f"Copied {shortened(text, 60)}")
