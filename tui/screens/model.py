"""The screen for one model."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual import work
from textual.binding import BindingType

from tracer.analyses.browsing.tree import Group, Item
from tracer.analyses.browsing.what_if import WhatIfSetting, as_given, edited, settings
from tracer.engine.record import Options
from tracer.ir.errors import InputError
from tracer.render.browser import details
from tracer.render.browser.labels import COST_HEADS
from tracer.render.browser.listing import RowList
from tracer.render.browser.model_rows import ModelRows
from tracer.render.browser.spans import Line

from ..background import STALE, in_background, run_and_freeze
from ..keys import key
from ..widgets.deck import PaneLayout
from ..widgets.page import TextPane
from .browsing import BrowserScreen
from .what_if import WhatIf


class ModelScreen(BrowserScreen):
    BINDINGS: ClassVar[list[BindingType]] = [
        key("e", "finding(1)", "Finding", "The next finding"),
        key("E", "finding(-1)", "Previous finding", "The previous finding"),
        key("m", "marked(1)", "Marked", "The next op that --target marks"),
        key("M", "marked(-1)", "Previous marked", "The previous such op"),
        key("w", "why", "Why", "Where the dims come from", True),
        key("i", "what_if", "What if", "Set a dim, an input's shape or a constant", True),
        key("u", "undo", "Undo edits", "Drop every edit"),
    ]

    def __init__(self, sheet: ModelRows, is_stale: Callable[[], bool]) -> None:
        super().__init__(sheet, is_stale)
        self.finding, self.findings = 0, TextPane("findings")
        self._has_stepped = False  # through the findings
        panes = [self.rows, self.graph, self.details, self.findings]
        self.deck = PaneLayout(panes, ["Outline", "Graph", "Details", "Findings"], self.details)

    @property
    def sheet(self) -> ModelRows:
        assert isinstance(self.walk.listing, ModelRows)
        return self.walk.listing

    @property
    def edits(self) -> Options | None:
        return as_given(self.sheet.trace) if self.sheet.baseline else None

    def on_mount(self) -> None:
        self._refresh_findings(had_errors=False)

    def show(self, opened: RowList) -> None:
        had_errors = bool(self.sheet.report.errors)
        super().show(opened)
        self._refresh_findings(had_errors)

    def _refresh_findings(self, had_errors: bool) -> None:
        sheet, self.finding, self._has_stepped = self.sheet, 0, False
        is_serious = any(finding.severity != "note" for finding in sheet.findings)
        self.deck.set_class(not (is_serious or sheet.reviewed), "quiet")
        self._show_finding()
        if sheet.report.errors:
            self.call_after_refresh(self._diagnose)
            if not had_errors:
                self.action_finding(0)
        if not sheet.outline:
            self.call_after_refresh(self._outline)

    @work(exclusive=True, group="outline")
    async def _outline(self) -> None:
        sheet = self.sheet
        self.report("finding the blocks")
        try:
            outlined = await in_background(partial(run_and_freeze, sheet.outlined, False))
        except InputError as error:
            self.show_error(str(error))
        else:
            if sheet is self.sheet:
                super().show(outlined)

    @work(exclusive=True, group="diagnose")
    async def _diagnose(self) -> None:
        self.report("looking for the cause")
        try:
            await in_background(self.sheet.diagnose)
        except InputError as error:
            self.show_error(str(error))
        self.report()
        self._show_finding()

    def subtitle(self) -> str:
        return " ─ ".join(filter(None, [self.walk.state, COST_HEADS * bool(self.sheet.outline)]))

    def detail_lines(self, item: Item, width: int) -> Sequence[Line]:
        if item is self.walk.tree.root:
            return [*details.model_lines(self.sheet, width)]
        if isinstance(item, Group):
            return details.group_lines(self.sheet, item)
        return details.op_lines(self.sheet, item)

    def action_finding(self, step: int) -> None:
        if not (findings := self.sheet.findings):
            self.show_message("There are no findings")
            return
        # The first is in view from the start, and the first press goes to its op.
        step = step if self._has_stepped else min(step, 0)
        self.finding, self._has_stepped = (self.finding + step) % len(findings), True
        self.jump(findings[self.finding].site)
        self.deck.remove_class("quiet")
        self.deck.reveal(self.findings)
        self._show_finding()

    def action_marked(self, step: int) -> None:
        if marked := self.sheet.reviewed:
            self.jump(self.walk.beyond(marked, step))
            self.deck.reveal(self.details)
        else:
            self.show_message("No op is marked by a --target")

    def _show_finding(self) -> None:
        count = len(self.sheet.findings)
        self.findings.border_subtitle = f"{self.finding + 1} of {count}" if count else None
        self.findings.show(partial(details.findings_from, self.sheet, self.finding))

    def action_why(self) -> None:
        if item := self.walk.item:
            job = partial(details.why_section, self.sheet, self.sheet.results_of(item))
            self.compute_details("following the dims", job)

    def action_weights(self) -> None:
        ops, width = self.current_ops(), min(self.size.width - 6, 48)
        self.compute_details("reading the weights", lambda: details.weight_section(ops, width))

    def action_what_if(self) -> None:
        if choices := settings(self.sheet.trace, self.walk.visit):
            self.app.push_screen(WhatIf(choices, self._edit))
        else:
            self.show_message("The model has no input or constant to set")

    async def _edit(self, setting: WhatIfSetting, text: str) -> None:
        async with self.tracing:
            await self._trace_again(edited(self.sheet.trace, setting, text))

    async def _trace_again(self, options: Options | None) -> None:
        if self.is_stale():
            raise InputError(STALE)
        job = partial(self.sheet.traced_again, options)
        self.show(await in_background(partial(run_and_freeze, job)))

    @work(group="undo")
    async def action_undo(self) -> None:
        async with self.tracing:
            if self.edits:
                self.report("tracing")
                try:
                    await self._trace_again(None)
                except InputError as error:
                    self.show_error(str(error))
