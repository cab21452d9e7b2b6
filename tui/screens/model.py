"""The screen for one model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual import work
from textual.binding import BindingType

from tracer.analyses.browsing.outline import Group
from tracer.analyses.browsing.weights import weights_of
from tracer.analyses.browsing.what_if import Setting, as_given, edited, settings
from tracer.engine.record import Options
from tracer.ir.errors import InputError
from tracer.render.browser import details
from tracer.render.browser.neighbourhood import neighbourhood
from tracer.render.browser.sheet import Sheet
from tracer.render.browser.spans import Line, Span
from tracer.render.browser.walk import Walk
from tracer.steps.record import Visit

from ..background import STALE, in_background, kept_from_collector
from ..keys import key
from ..widgets.canvas import Canvas
from ..widgets.deck import Deck
from ..widgets.page import Page
from .browsing import Browsing
from .picker import Picker
from .what_if import WhatIf

_MOST_CHOICES = 500  # of consumers


class ModelScreen(Browsing):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("space,enter", "fold(None)", "Fold", "Fold or unfold a scope, a body or a repeat"),
        key("left,h", "fold(False)", "Fold this", "Fold it, or what is around it"),
        key("right,l", "fold(True)", "Unfold this", "Unfold it"),
        key("minus", "fold_all(False)", "Fold all", "Fold everything"),
        key("plus,equals_sign", "fold_all(True)", "Unfold all", "Unfold everything"),
        key("p", "follow(-1)", "Producer", "Go to an op that feeds this one", True),
        key("c", "follow(1)", "Consumer", "Go to an op that this one feeds", True),
        key("left_square_bracket,backspace", "travel(-1)", "Back", "Back to before a jump", True),
        key("right_square_bracket", "travel(1)", "Forward", "Forward again"),
        key("e", "finding(1)", "Finding", "The next finding", True),
        key("E", "finding(-1)", "Previous finding", "The previous finding"),
        key("w", "why", "Why", "Where the op's dims come from", True),
        key("i", "what_if", "What if", "Set an input's shape or a constant", True),
        key("u", "undo", "Undo edits", "Drop every edit"),
    ]

    def __init__(self, sheet: Sheet, is_stale: Callable[[], bool]) -> None:
        super().__init__(is_stale)
        self.walk, self.finding = Walk(sheet), 0
        self._has_stepped = False  # through the findings
        self._drawn: object = None
        self._listed: tuple[object, object] = None, None
        self.graph, self.findings = Page("graph"), Page("findings")
        panes = [self.rows, self.graph, self.details, self.findings]
        self.deck = Deck(panes, ["Ops", "Graph", "Details", "Findings"])

    @property
    def sheet(self) -> Sheet:
        return self.walk.sheet

    @property
    def edits(self) -> Options | None:
        return as_given(self.sheet.trace) if self.sheet.baseline else None

    def on_mount(self) -> None:
        self._take_up()
        if self.sheet.report.errors:
            self.action_finding(0)

    def show(self, opened: Sheet) -> None:
        old, self.walk = self.walk, Walk(opened)
        self.walk.continue_from(old)
        self.finding, self._has_stepped = 0, False
        self._take_up()
        if self.bar.display:
            self.search_again()
        if opened.report.errors and not old.sheet.report.errors:
            self.action_finding(0)

    def _take_up(self) -> None:
        self._drawn, self.models = None, self.sheet.models
        self.deck.set_class(not self.sheet.findings, "quiet")
        self.report()
        self._sync()
        self._show_finding()
        if self.sheet.report.errors:
            self.call_after_refresh(self._diagnose)

    @work(exclusive=True, group="diagnose")
    async def _diagnose(self) -> None:
        self.report("looking for the cause")
        try:
            await in_background(self.sheet.diagnose)
        except InputError as error:
            self.refuse(str(error))
        self.report()
        self._show_finding()

    def headline(self) -> tuple[str, str, Line]:
        return self.sheet.headline()

    def draw_row(self, index: int, width: int) -> Line:
        return self.walk.row(index, width)

    def current_ops(self) -> Sequence[Visit]:
        return [self.walk.visit] if self.walk.visit else []

    def _sync(self) -> None:
        """Shows the walk's rows and cursor. A jump may have lifted the filter."""
        bar = self.bar
        if bar.is_filter and not self.walk.is_filtered and not self.is_typing:
            bar.close()
        walk, (rows, matches) = self.walk, self._listed
        if rows is walk.rows and matches is walk.matches:
            self.rows.move(walk.cursor)
        else:
            self._listed = walk.rows, walk.matches
            self.rows.fill(len(walk.rows), walk.cursor)

    def on_rows_moved(self) -> None:
        sheet, visit, group = self.sheet, self.walk.visit, self.walk.group
        if self.walk.item is self._drawn and visit:
            return
        self._drawn = self.walk.item
        if visit is None:
            self.graph.show(lambda width, height: ())
            self.details.show(lambda width, height: ())
            return
        self.graph.show(partial(neighbourhood, sheet.wiring, visit))
        self.details.show(lambda width, height: [*self.extra, *self._detail_lines(group, visit)])

    def _detail_lines(self, group: Group | None, visit: Visit) -> list[Line]:
        if group:
            return details.group_lines(self.sheet, group)
        if self.is_stale():
            return [[Span(STALE, "warning")]]
        return details.op_lines(self.sheet, visit)

    def place_cursor(self, index: int) -> None:
        self.walk.cursor = index

    def on_rows_chosen(self) -> None:
        if self.walk.item is not self.walk.visit:
            self.action_fold(None)

    def on_canvas_followed(self, event: Canvas.Followed) -> None:
        self._jump(event.visit)
        if not self.deck.zoomed:
            self.set_focus(self.rows)

    def _jump(self, visit: Visit | None) -> None:
        if visit and visit in self.sheet.wiring.places:
            self.walk.jump(visit)
            self._sync()

    def action_fold(self, opens: bool | None) -> None:
        self.walk.fold(opens)
        self._sync()

    def action_fold_all(self, opens: bool) -> None:
        self.walk.fold_all(opens)
        self._sync()

    def action_follow(self, step: int) -> None:
        edges, word = self.walk.neighbours(step), "producer" if step < 0 else "consumer"
        if len(edges) > 1:
            choices = [details.edge_text(edge) for edge in edges[:_MOST_CHOICES]]
            picker = Picker(f"Which {word}?", choices)
            self.app.push_screen(picker, lambda n: None if n is None else self._jump(edges[n].end))
        elif edges:
            self._jump(edges[0].end)
        else:
            self.say(f"No op is its {word}")

    def action_travel(self, step: int) -> None:
        if self.walk.travel(step):
            self._sync()

    def action_search(self, is_filter: bool) -> None:
        self.walk.remember()
        super().action_search(is_filter)

    def look_for(self, query: str) -> int:
        self.walk.look_for(query, self.bar.is_filter)
        self._sync()
        return len(self.walk.matches)

    def action_match(self, step: int) -> None:
        self.walk.next_match(step)
        self._sync()

    def action_finding(self, step: int) -> None:
        if not (findings := self.sheet.findings):
            self.say("There are no findings")
            return
        # The first is in view from the start, and the first press goes to its op.
        step = step if self._has_stepped else min(step, 0)
        self.finding, self._has_stepped = (self.finding + step) % len(findings), True
        self._jump(findings[self.finding].site)
        self.deck.reveal(self.findings)
        self._show_finding()

    def _show_finding(self) -> None:
        count = len(self.sheet.findings)
        self.findings.border_subtitle = f"{self.finding + 1} of {count}" if count else None
        self.findings.show(lambda width, height: details.findings_from(self.sheet, self.finding))

    def action_why(self) -> None:
        if visit := self.walk.visit:
            self.work_out("following the dims", partial(details.why_section, self.sheet, visit))

    def action_weights(self) -> None:
        if visit := self.walk.visit:
            job = partial(details.weight_section, weights_of(visit), min(self.size.width - 6, 48))
            self.work_out("reading the weights", job)

    def action_what_if(self) -> None:
        if choices := settings(self.sheet.trace, self.walk.visit):
            self.app.push_screen(WhatIf(choices, self._edit))
        else:
            self.say("The model has no input or constant to set")

    async def _edit(self, setting: Setting, text: str) -> None:
        async with self.tracing:
            await self._trace_again(edited(self.sheet.trace, setting, text))

    async def _trace_again(self, options: Options | None) -> None:
        if self.is_stale():
            raise InputError(STALE)
        job = partial(self.sheet.traced_again, options)
        self.show(await in_background(partial(kept_from_collector, job)))

    @work(group="undo")
    async def action_undo(self) -> None:
        async with self.tracing:
            if self.edits:
                self.report("tracing")
                try:
                    await self._trace_again(None)
                except InputError as error:
                    self.refuse(str(error))
