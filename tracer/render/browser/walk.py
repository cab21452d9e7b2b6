"""The user's state in a list: which rows are shown, where the cursor is, and where it has been."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import NamedTuple

from tracer.analyses.browsing.flow import UP, RowEdges
from tracer.analyses.browsing.tree import Group, Item
from tracer.analyses.browsing.wiring import address
from tracer.render.browser.listing import Order, RowList, RowPlace
from tracer.render.browser.spans import Line
from tracer.render.outline.lanes import lanes
from tracer.steps.record import Visit

# Lanes are worked out for a chunk of rows at a time, so that a fold costs the same in any model.
_LANE_CHUNK, _MOST_UNBROKEN = 200, 4000  # rows
_HIDDEN = "the rest hidden"


class Narrowing(NamedTuple):
    """A subset of the rows, to which the list is limited."""

    text: str  # such as "upstream of conv1"
    kept: set[Item]


class RowWalk:
    """Moves through a list, and folds, sorts, searches and filters it."""

    def __init__(self, listing: RowList, is_short: bool = False) -> None:
        """With `is_short`, the inputs and outputs start folded, to leave room for the blocks."""
        self.listing, self.tree = listing, listing.tree
        for item in self.tree.root.items[:1] + self.tree.root.items[-1:]:
            if is_short and isinstance(item, Group) and item.kind == "ends":
                item.is_open = False
        self.rows: Sequence[Item] = ()
        self.cursor = 0
        self.matches: list[Visit] = []
        self.is_filtered = False
        self.narrowing: Narrowing | None = None
        self.order: Order | None = None
        self.sorts_all = False  # the ops of all groups together, and not each group's own items
        self._key: Callable[[Item], float] | None = None
        self._behind: list[Item] = []
        self._ahead: list[Item] = []
        self._opened_for_match: list[Group] = []  # open only to show the current match
        self._last_item: Item | None = None  # where the cursor was when a filter hid every row
        self._opened = {group for group in self.tree.groups if group.is_open}  # at first
        self._relist()

    def _relist(self, item: Item | None = None) -> None:
        """Lists the rows again, with the cursor on an item or on the group that hides it."""
        tree, kept = self.tree, self.narrowing.kept if self.narrowing else None
        running: Sequence[Item]
        if self.is_flat:
            running = tree.ops if kept is None else [op for op in tree.ops if op in kept]
            ops: Sequence[Item] = self.matches if self.is_filtered else running
            self.rows = sorted(ops, key=self._key) if self._key else ops
            item = next(iter(tree.ops_in(item)), None) if item else None
        else:
            running = tree.rows(kept)
            self.rows = tree.rows(kept, self._key) if self._key else running
            item = tree.shown_as(item) if item else None
        self._set_rows(running, item)

    def _toggle(self, groups: Sequence[Group], item: Item) -> None:
        """Opens or closes a group in view, and maybe some in it. Only its rows are listed again."""
        top, kept = groups[-1], self.narrowing.kept if self.narrowing else None
        count = len(self.tree.rows(kept, top=top))
        for group in groups:
            group.is_open = not group.is_open
        if self.order:
            self._relist(item)
            return
        rows, at = [*self.rows], self.rows.index(top)
        rows[at : at + count] = self.tree.rows(kept, top=top)
        self.rows = rows
        self._set_rows(rows, item)

    def _set_rows(self, running: Sequence[Item], item: Item | None) -> None:
        kept = self.narrowing.kept if self.narrowing else None
        self.flow = RowEdges(self.listing.links, running, kept, self.is_flat)
        self._lanes: dict[tuple[int, int], list[str]] = {}
        try:
            self.cursor = self.rows.index(item) if item else 0
        except ValueError:
            self.cursor = 0

    @property
    def is_flat(self) -> bool:
        return self.is_filtered or self.sorts_all

    @property
    def item(self) -> Item | None:
        return self.rows[self.cursor] if self.rows else None

    @property
    def visit(self) -> Visit | None:
        """The op under the cursor, if that is on one."""
        return self.item if isinstance(self.item, Visit) else None

    @property
    def state(self) -> str:
        """How the rows differ from the whole model in running order."""
        parts = [self.narrowing.text] if self.narrowing else []
        if self.order:
            parts.append(f"{'all ops' if self.sorts_all else 'sorted'} by {self.order.name}")
        return ", ".join(parts)

    def row(self, index: int, width: int) -> Line:
        item = self.rows[index]
        is_match = not self.is_filtered and self._holds_match(item)
        return self.listing.row(
            item,
            RowPlace(
                width, self._lane(index, self.listing.most_lanes(width)), self.is_flat, is_match
            ),
        )

    def _holds_match(self, item: Item) -> bool:
        if not self.matches or (isinstance(item, Group) and item.is_open):
            return False
        span, places = self.tree.span(item), self.tree.places
        at = bisect_left(self.matches, span.start, key=places.__getitem__)
        return at < len(self.matches) and places[self.matches[at]] in span

    def _lane(self, index: int, most: int) -> str:
        if self.is_flat or self.order:
            return ""
        size = len(self.rows) if len(self.rows) <= _MOST_UNBROKEN else _LANE_CHUNK
        start = index - index % size
        if (start, most) not in self._lanes:
            texts = lanes(self.flow.sources(start, start + size), most, is_ascii=False)[1:-1]
            width = max([len(text.rstrip()) for text in texts])
            self._lanes[start, most] = [text[:width] for text in texts]
        text = self._lanes[start, most][index - start]
        is_break = index and index == start  # the lanes may go on in other columns
        return text.replace("│", "┆") if is_break else text

    def continue_from(self, old: RowWalk) -> None:
        """Takes over the folds, the order and the place of a walk through an earlier trace."""
        tree, here = self.tree, old.item
        toggled = [one for one in old.tree.groups if one.is_open != (one in old._opened)]
        states = {old.tree.identity(group): group.is_open for group in toggled}
        wanted = old.tree.identity(here) if isinstance(here, Group) else None
        item: Item | None = None
        for group in tree.groups if states or wanted else ():
            identity = tree.identity(group)
            group.is_open = states.get(identity, group.is_open)
            item = group if identity == wanted and not item else item
        if here and here is not old.tree.root and not item:
            first = old.tree.ops_in(here)[0]
            alike = [op for op in tree.ops if op.node.name == first.node.name]
            item = next((op for op in alike if address(op) == address(first)), None)
            item = item or next(reversed(tree.ops[: old.tree.places[first] + 1]), None)
        if item:
            tree.reveal(item)
        orders = [one for one in self.listing.orders if old.order and one.name == old.order.name]
        self._sort_by(next(iter(orders), None), old.sorts_all)
        self._relist(item)
        if old.hides_the_rest:
            self.hide_the_rest()

    def go(self, item: Item) -> list[Group]:
        """Puts the cursor on an item, and undoes what hides it. Returns the groups it opened."""
        is_left_out = self.narrowing is not None and item not in self.narrowing.kept
        is_unfit = self.is_filtered and not self._holds_match(item)
        if is_left_out:
            self.narrowing = None
        if is_unfit:
            self.is_filtered, self.matches = False, []
        if is_left_out or is_unfit or (self.is_flat and isinstance(item, Group)):
            self._relist(item)
        folded = [] if self.is_flat else [g for g in self.tree.ancestors(item) if not g.is_open]
        if folded:
            self._toggle(folded, item)
        elif not self.is_flat or not isinstance(item, Group):
            self.cursor = self.rows.index(item)
        return folded

    def jump(self, item: Item) -> None:
        if item is not self.item:
            self.remember()
        self.go(item)

    def remember(self) -> None:
        self._opened_for_match = []
        if self.item and self._behind[-1:] != [self.item]:
            self._behind.append(self.item)
            self._ahead.clear()

    def travel(self, step: int) -> bool:
        """Goes back or forward through the jumps, and says whether there was one."""
        source, other = (self._behind, self._ahead) if step < 0 else (self._ahead, self._behind)
        while source and source[-1] is self.item:
            source.pop()
        if not source:
            return False
        other += [self.item] if self.item else []
        self.go(source.pop())
        return True

    def neighbours(self, way: int) -> Sequence[Item]:
        """The ops next to the current op, or the rows next to the current group."""
        if isinstance(item := self.item, Group):
            return self.flow.next_to(item, way)
        return self.listing.links.of(item, way) if item else ()

    def look_for(self, query: str, is_filter: bool) -> None:
        """Searches or filters.

        The cursor stays if its op matches, or else goes to the next match.
        """
        here = self._last_item = self.item or self._last_item
        matches = self.listing.matches(query) if query else []
        if self.narrowing:
            matches = [op for op in matches if op in self.narrowing.kept]
        self.matches = matches
        was_filtered, self.is_filtered = self.is_filtered, is_filter and bool(query)
        if was_filtered and not self.is_flat and here:
            self.tree.reveal(here)
        if was_filtered or self.is_filtered:
            self._relist(here)
        if matches:
            self._show_match(self.beyond(matches, 0, here))

    def next_match(self, step: int) -> None:
        if self.matches:
            self._show_match(self.beyond(self.matches, step))

    def _show_match(self, visit: Visit) -> None:
        """Goes to a match, and folds again what was opened for the last."""
        around = set(self.tree.ancestors(visit))
        if done := [group for group in self._opened_for_match if group not in around]:
            for group in done:
                group.is_open = False
            self._opened_for_match = [
                *around.intersection(self._opened_for_match),
                *self.tree.reveal(visit),
            ]
            self._relist(visit)
        else:
            self._opened_for_match += self.go(visit)

    def beyond(self, visits: Sequence[Visit], step: int, start: Item | None = None) -> Visit:
        """The first of `visits` after the cursor (step 1), before it (-1), or from it on (0).

        They must be in running order. The search wraps around.
        """
        start = start or self.item or self.tree.root
        is_past = step > 0 and not isinstance(start, Group)
        place, key = self.tree.span(start).start, self.tree.places.__getitem__
        index = (bisect_right if is_past else bisect_left)(visits, place, key=key)
        return visits[(index - (step < 0)) % len(visits)]

    def fold(self, opens: bool | None) -> None:
        """Opens, closes or (None) toggles the group here, or else the one around the cursor."""
        item = self.item
        if item is None or self.is_flat:
            return
        if not isinstance(item, Group) or (opens is False and not item.is_open):
            item = None if opens else next(self.tree.ancestors(item), None)
        if item and item is not self.tree.root:
            self._opened_for_match = []
            if opens is not item.is_open:
                self._toggle([item], item)

    def fold_all(self, opens: bool | None) -> None:
        """Opens or closes all groups. With None, they are folded as they were at first."""
        most = 0.8 * len(self.tree.ops)
        for group in self.tree.groups:
            # A group that holds nearly everything would fold the model into one row.
            is_whole = group.stop - group.start > most and all(
                one.kind != "repeat" for one in (group, *self.tree.ancestors(group))
            )
            group.is_open = group in self._opened if opens is None else opens or is_whole
        self._opened_for_match = []
        self._relist(self.item)

    def sort(self, sorts_all: bool) -> None:
        """Takes the next order, and after the last the running order."""
        orders = [None, *self.listing.orders, None]
        is_same = self.order is None or sorts_all == self.sorts_all
        item = self.item
        self._sort_by(orders[orders.index(self.order) + is_same], sorts_all)
        self._relist(None if self.sorts_all else item)
        if item and not self.is_flat:
            self.go(item)

    def _sort_by(self, order: Order | None, sorts_all: bool) -> None:
        self.order, self.sorts_all, self._key = order, sorts_all and order is not None, None
        if order:
            score, ops_in = cache(order.score), self.tree.ops_in
            self._key = cache(lambda item: -order.total(map(score, ops_in(item))))

    def narrow(self, text: str, visits: Iterable[Visit]) -> None:
        """Shows only these ops, in their groups."""
        kept = self.tree.holding(visits) | {self.tree.root}
        self.narrowing = Narrowing(text, kept)
        self.matches = [op for op in self.matches if op in kept]
        self._relist(self.item)

    def narrow_to_reach(self, way: int) -> None:
        if item := self.item:
            name = "".join([span.text for span in self.listing.box(item)[0]])
            text = f"{'upstream' if way == UP else 'downstream'} of {name}"
            if self.narrowing and self.narrowing.text == text:
                self.widen()
            else:
                self.narrow(text, self.listing.links.reached(item, way))

    @property
    def hides_the_rest(self) -> bool:
        return self.narrowing is not None and self.narrowing.text == _HIDDEN

    def hide_the_rest(self) -> None:
        """Shows only the rows to look at, or all again."""
        if self.hides_the_rest:
            self.widen()
        else:
            for row in self.listing.suspect_rows:
                self.tree.reveal(row)
            self.narrow(_HIDDEN, self.listing.suspect_rows)

    def widen(self) -> bool:
        """Undoes the narrowing, or else the sorting. Returns whether there was either."""
        item, was_changed = self.item, bool(self.narrowing or self.order)
        if self.narrowing:
            self.narrowing = None
        else:
            self._sort_by(None, False)
        if was_changed:
            self._relist(item)
            if item and not self.is_filtered:
                self.go(item)
        return was_changed
