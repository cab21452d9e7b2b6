"""The screen for two models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from tracer.analyses.browsing.tree import Group, Item
from tracer.render.browser.listing import RowList
from tracer.render.browser.spans import Line
from tracer.render.diff import details
from tracer.render.diff.alignment import Alignment

from ..keys import key
from ..widgets.deck import PaneLayout
from ..widgets.page import TextPane
from .browsing import BrowserScreen


class PairScreen(BrowserScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("d,e", "divergence(1)", "Next", "The next different or undecided group", True),
        key("D,E", "divergence(-1)", "Previous", "The previous one"),
    ]

    def __init__(self, alignment: Alignment, is_stale: Callable[[], bool]) -> None:
        super().__init__(alignment, is_stale)
        self._heads = TextPane("heads", "")
        self._heads.can_focus = False
        panes = [self.rows, self.details, self.graph]
        self.deck = PaneLayout(panes, ["Outline", "Side by side", "Graph"], self.details)

    @property
    def alignment(self) -> Alignment:
        assert isinstance(self.walk.listing, Alignment)
        return self.walk.listing

    def compose(self) -> ComposeResult:
        banner, *rest = super().compose()
        yield from (banner, self._heads, *rest)

    def on_mount(self) -> None:
        self._show_first_difference()

    def show(self, opened: RowList) -> None:
        super().show(opened)
        self._show_first_difference()

    def _show_first_difference(self) -> None:
        self._heads.show(lambda width, height: [self.alignment.heads(width)])
        self.jump(self.alignment.first)

    def subtitle(self) -> str:
        suspects, row = self.alignment.suspects, self.walk.visit
        place = f"{suspects.index(row) + 1:,} of " if row and row in suspects else ""
        text = f"{place}{len(suspects):,} to look at" if suspects else "nothing differs"
        return ", ".join(filter(None, [text, self.walk.state]))

    def detail_lines(self, item: Item, width: int) -> Sequence[Line]:
        alignment = self.alignment
        if isinstance(item, Group):
            return details.group_lines(alignment, item)
        region, line = alignment.at(item)
        reasons = details.reason_lines(alignment, region)
        return [*reasons, *details.compared_lines(alignment, region, line, width)]

    def action_divergence(self, step: int) -> None:
        if suspects := self.alignment.suspects:
            self.jump(self.walk.beyond(suspects, step))
        else:
            self.show_message("Nothing differs")

    def action_weights(self) -> None:
        if item := self.walk.item:
            regions, width = self.alignment.regions_in(item), self.app.size.width - 4
            self.compute_details(
                "reading the weights", partial(details.compared_weights, regions, width)
            )
