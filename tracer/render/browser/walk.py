"""A walk through one model: which rows are in view, where the cursor is, and where it has been."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.analyses.browsing.outline import Group, Item, first_op, last_op
from tracer.analyses.browsing.wiring import Edge, address, beyond
from tracer.render.browser.sheet import Sheet
from tracer.render.browser.spans import Line
from tracer.steps.record import Visit


class Walk:
    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.rows: list[Item] = sheet.outline.rows()
        self.cursor = 0
        self.matches: list[Visit] = []
        self.is_filtered = False
        self._matched: set[Visit] = set()
        self._behind: list[Visit] = []
        self._ahead: list[Visit] = []
        self._left: Visit | None = None  # where the cursor was when a filter hid every row

    @property
    def item(self) -> Item | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def visit(self) -> Visit | None:
        return first_op(self.rows[self.cursor]) if self.rows else None

    @property
    def group(self) -> Group | None:
        """The group under the cursor, unless that is an op with bodies."""
        item = self.item
        return item if isinstance(item, Group) and item.kind != "op" else None

    def row(self, index: int, width: int) -> Line:
        item = self.rows[index]
        is_op = not isinstance(item, Group) or item.kind == "op"
        is_match = is_op and not self.is_filtered and first_op(item) in self._matched
        return self.sheet.row(item, width, self.is_filtered, is_match)

    def continue_from(self, old: Walk) -> None:
        """Takes over the folds and the place of a walk through an earlier trace."""
        self.sheet.outline.fold_like(old.sheet.outline)
        self.rows = self.sheet.outline.rows()
        self.cursor = max(min(old.cursor, len(self.rows) - 1), 0)
        here = old.visit and address(old.visit)
        is_kept = old.group and self.visit and address(self.visit) == here
        if here and not is_kept and (visit := self.sheet.wiring.at(here)):
            self.go(visit)

    def go(self, visit: Visit) -> None:
        """Puts the cursor on an op, unfolding what hides it and lifting a filter that does."""
        outline = self.sheet.outline
        if self.is_filtered and visit not in self._matched:
            self.is_filtered, self.matches, self._matched = False, [], set()
            self.rows = outline.rows()
        item = outline.item_of(visit)
        if not self.is_filtered and outline.reveal(item):
            self.rows = outline.rows()
        self.cursor = self.rows.index(item)

    def jump(self, visit: Visit) -> None:
        if visit is not self.visit:
            self.remember()
        self.go(visit)

    def remember(self) -> None:
        if self.visit and self._behind[-1:] != [self.visit]:
            self._behind.append(self.visit)
            self._ahead.clear()

    def travel(self, step: int) -> bool:
        """Goes back or forward through the jumps, and says whether there was one."""
        source, other = (self._behind, self._ahead) if step < 0 else (self._ahead, self._behind)
        while source and source[-1] is self.visit:
            source.pop()
        if not source:
            return False
        other += [self.visit] if self.visit else []
        self.go(source.pop())
        return True

    def neighbours(self, step: int) -> list[Edge]:
        """The ops upstream (-1) or downstream (1) of the current row, each once."""
        item, wiring = self.item, self.sheet.wiring
        if item is None:
            return []
        edges = wiring.producers(first_op(item)) if step < 0 else wiring.consumers(last_op(item))
        return list({edge.end: edge for edge in edges if edge.end}.values())

    def look_for(self, query: str, is_filter: bool) -> None:
        """Stays on the op if it fits, and else goes to the next that does."""
        here = self._left = self.visit or self._left
        self.matches = self.sheet.search.matches(query) if query else []
        self._matched = set(self.matches)
        was_filtered, self.is_filtered = self.is_filtered, is_filter and bool(query)
        outline = self.sheet.outline
        if self.is_filtered:
            self.rows, self.cursor = list(map(outline.item_of, self.matches)), 0
        elif was_filtered:
            self.rows, self.cursor = outline.rows(), 0
        if self.matches:
            self.go(self._beyond(self.matches, here, 0))
        elif here and was_filtered and not self.is_filtered:
            self.go(here)

    def next_match(self, step: int) -> None:
        if self.matches:
            self.go(self._beyond(self.matches, self.visit, 0 if self.group and step > 0 else step))

    def _beyond(self, visits: Sequence[Visit], start: Visit | None, step: int) -> Visit:
        places = self.sheet.wiring.places
        return beyond(visits, places, places[start] if start else 0, step)

    def fold(self, opens: bool | None) -> None:
        """Opens, closes or (None) toggles the group here, or else the one around the cursor."""
        item = self.item
        if item is None or self.is_filtered:
            return
        if not isinstance(item, Group) or (opens is False and not item.is_open):
            item = None if opens else next(self.sheet.outline.ancestors(item), None)
        if item:
            item.is_open = not item.is_open if opens is None else opens
            self._settle_on(item)

    def fold_all(self, opens: bool) -> None:
        item, outline = self.item, self.sheet.outline
        if item is None or self.is_filtered:
            return
        for group in outline.groups:
            # A scope that holds nearly everything would fold the model into one row.
            is_whole = group.kind != "repeat" and group.size > 0.8 * len(self.sheet.wiring.visits)
            group.is_open = opens or is_whole
        hiding = [group for group in outline.ancestors(item) if not group.is_open]
        self._settle_on(hiding[-1] if hiding else item)

    def _settle_on(self, item: Item) -> None:
        self.rows = self.sheet.outline.rows()
        self.cursor = self.rows.index(item)
