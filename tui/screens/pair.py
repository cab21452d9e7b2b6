"""The screen for two models."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType

from tracer.analyses.browsing.wiring import beyond
from tracer.compare.record import Region
from tracer.render.browser.spans import Line, Span
from tracer.render.diff.alignment import Alignment
from tracer.render.diff.details import compared_lines, compared_weights, reason_lines
from tracer.steps.record import Visit

from ..background import STALE
from ..keys import key
from ..widgets.deck import Deck
from ..widgets.page import Page
from .browsing import Browsing


class PairScreen(Browsing):
    BINDINGS: ClassVar[list[BindingType]] = [
        key(
            "d,e", "divergence(1)", "Next difference", "The next different or undecided group", True
        ),
        key("D,E", "divergence(-1)", "Previous", "The previous one", True),
        key("h", "hide", "Hide same", "Hide, or show, what is the same or rewritten", True),
    ]

    def __init__(self, alignment: Alignment, is_stale: Callable[[], bool]) -> None:
        super().__init__(is_stale)
        self.alignment, self.hides_same = alignment, False
        self.matches: Sequence[Region] = ()
        self._matched: set[Region] = set()
        self._place, self._row = 0, 0  # of the last region under the cursor, and the cursor's row
        self._headline = alignment.headline()
        self._heads = Page("heads", "")
        self._heads.can_focus = False
        self.deck = Deck([self.rows, self.details], ["Ops", "Side by side"])

    def compose(self) -> ComposeResult:
        banner, *rest = super().compose()
        yield from (banner, self._heads, *rest)

    def on_mount(self) -> None:
        self.show(self.alignment)

    def show(self, opened: Alignment) -> None:
        self.alignment, self._headline = opened, opened.headline()
        self.models = opened.models
        if first := opened.first:
            self._place = opened.places[first]
        self._heads.show(lambda width, height: [opened.heads(width)])
        self.report()
        self.search_again()

    @property
    def current(self) -> Region | None:
        return self.alignment.at(self._row)[0] if self.alignment.shown else None

    def headline(self) -> tuple[str, str, Line]:
        return self._headline

    def draw_row(self, index: int, width: int) -> Line:
        return self.alignment.row(index, width, self.alignment.at(index)[0] in self._matched)

    def place_cursor(self, index: int) -> None:
        self._row = index
        if region := self.current:
            self._place = self.alignment.places[region]

    def current_ops(self) -> Sequence[Visit]:
        if not self.alignment.shown:
            return []
        region, line = self.alignment.at(self._row)
        return [*region.before[line : line + 1], *region.after[line : line + 1]]

    def on_rows_moved(self) -> None:
        self.details.show(self._detail_lines)
        suspects, region = self.alignment.suspects, self.current
        place = f"{suspects.index(region) + 1:,} of " if region in suspects else ""
        text = f"{place}{len(suspects):,} to look at{', the rest hidden' * self.hides_same}"
        text = text if suspects else "nothing differs"
        if text != self.rows.border_subtitle:
            self.rows.border_subtitle = text

    def _detail_lines(self, width: int, height: int) -> list[Line]:
        if not self.alignment.shown:
            return []
        if self.is_stale():
            return [[Span(STALE, "warning")]]
        region, line = self.alignment.at(self._row)
        reasons = reason_lines(self.alignment, region)
        return [*self.extra, *reasons, *compared_lines(self.alignment, region, line, width)]

    def look_for(self, query: str) -> int:
        alignment = self.alignment
        regions = alignment.suspects if self.hides_same else alignment.regions
        in_view = set(regions) if query else set()
        self.matches = [one for one in alignment.matches(query) if one in in_view] if query else ()
        self._matched = set(self.matches)
        alignment.show(self.matches if query and self.bar.is_filter else regions)
        self.rows.fill(alignment.row_count, alignment.row_near(self._place))
        self._go_among(self.matches, 0)
        return len(self.matches)

    def _go_among(self, regions: Sequence[Region], step: int) -> None:
        if regions:
            places = self.alignment.places
            self.rows.move(
                self.alignment.row_near(places[beyond(regions, places, self._place, step)])
            )

    def action_match(self, step: int) -> None:
        self._go_among(self.matches, step)

    def action_divergence(self, step: int) -> None:
        if not self.alignment.suspects:
            self.say("Nothing differs")
        elif self.bar.is_filter:
            self.bar.close()
            self.search_again()
        self._go_among(self.alignment.suspects, step)

    def action_hide(self) -> None:
        self.hides_same = not self.hides_same
        self.search_again()

    def action_weights(self) -> None:
        if region := self.current:
            job = partial(compared_weights, region, self.app.size.width - 4)
            self.work_out("reading the weights", job)
