"""The edges between the browser's rows, as groups fold and unfold. They are found on demand."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property

from tracer.analyses.browsing.tree import Group, Item, Tree
from tracer.ir.order import reach
from tracer.steps.record import Visit

UP, DOWN = -1, 1
_MOST_FAR = 24  # distant rows that are shown with a range of rows, on each side of it
_MOST_FAR_READERS = 2  # of one row, other than the centre


class OpEdges:
    """The edges between a tree's ops. They do not depend on what is folded."""

    def __init__(
        self, tree: Tree, feeders: Callable[[Visit], Iterable[Visit]], extras: Container[Item] = ()
    ) -> None:
        """`extras` are rows that only continue the row above, and have no edges."""
        self.tree, self._feeders, self.extras = tree, feeders, extras
        self._outer: dict[tuple[Group, int], list[tuple[Visit, bool]]] = {}

    def of(self, visit: Visit, direction: int) -> Sequence[Visit]:
        """The ops that feed an op (UP), or that read it (DOWN)."""
        if direction == DOWN:
            return self._readers.get(visit, ())
        places = self.tree.places
        return [one for one in dict.fromkeys(self._feeders(visit)) if one in places]

    @cached_property
    def _readers(self) -> dict[Visit, list[Visit]]:
        found: dict[Visit, list[Visit]] = {}
        for visit in self.tree.ops:
            for feeder in self._feeders(visit):
                if (readers := found.get(feeder)) is None:
                    found[feeder] = [visit]
                elif readers[-1] is not visit:
                    readers.append(visit)
        return found

    def beyond(self, item: Item, direction: int) -> list[tuple[Visit, bool]]:
        """The ops next to an item, each with whether only auxiliary ops of the item lead there."""
        if not isinstance(item, Group):
            return [(one, False) for one in self.of(item, direction)]
        if (item, direction) not in self._outer:
            tree, inside, found = self.tree, self.tree.span(item), dict[Visit, bool]()
            for visit in tree.ops_in(item):
                is_aside = item not in tree.auxiliary and self.is_aside(visit, direction)
                for one in self.of(visit, direction):
                    if tree.places[one] not in inside:
                        found[one] = is_aside and found.get(one, True)
            self._outer[item, direction] = [*found.items()]
        return self._outer[item, direction]

    def is_aside(self, visit: Visit, direction: int) -> bool:
        """Whether an op's edges in one direction are hidden when the op is folded into a group.

        This is so for auxiliary ops. A mask is put in the first layer that needs it, but that layer
        does not feed the others. And a layer that only takes a tensor's sizes is not fed by that
        tensor.
        """
        if visit not in self.tree.auxiliary:
            return False
        return direction == DOWN or all(ref.fact.contents for ref in visit.outputs if ref)

    def reached(self, item: Item, direction: int) -> set[Visit]:
        """An item's ops, and all that lie upstream or downstream of them."""
        return reach(self.tree.ops_in(item), lambda visit: self.of(visit, direction))


class RowEdges:
    """The edges between the rows that are now in view, without those of hidden shape arithmetic."""

    def __init__(
        self, links: OpEdges, rows: Sequence[Item], kept: Container[Item] | None, is_flat: bool
    ) -> None:
        """`rows` are in running order. If they are flat, no group hides an op."""
        self.rows, self.tree = rows, links.tree
        self._links, self._kept, self._is_flat = links, kept, is_flat
        self._next: dict[tuple[Item, int], list[Item]] = {}

    def has_box(self, item: Item) -> bool:
        """Whether a row is drawn as a box. An open group is not: the rows in it have the edges."""
        return not item.is_open if isinstance(item, Group) else item not in self._links.extras

    def next_to(self, item: Item, direction: int) -> list[Item]:
        """The rows that feed a row (UP), or that read it (DOWN)."""
        if (known := self._next.get((item, direction))) is not None:
            return known
        auxiliary, found = self.tree.auxiliary, dict[Item, None]()
        for visit, is_aside in self._links.beyond(item, direction):
            if not is_aside and (self._kept is None or visit in self._kept):
                row = visit if self._is_flat else self.tree.shown_as(visit)
                if row is not item and (
                    row in auxiliary or not self._links.is_aside(visit, -direction)
                ):
                    found[row] = None
        return self._next.setdefault((item, direction), [*found])

    def sources(self, start: int, stop: int) -> list[list[int] | None]:
        """For each of rows[start:stop], the earlier rows that feed it; None if it has no box.

        The rows are numbered from 1, and those above `start` get negative numbers. Two entries are
        added: the first reads the rows above, in order, and the last stands for all rows from
        `stop` on.
        """
        rows, span = self.rows[start:stop], self.tree.span
        numbers = {row: number for number, row in enumerate(rows, 1)}
        found: list[list[int] | None] = []
        for row in rows:
            if not self.has_box(row):
                found.append(None)
                continue
            above = [one for one in self.next_to(row, UP) if span(one).start < span(row).start]
            found.append([numbers.setdefault(one, len(rows) - len(numbers) - 1) for one in above])
        entering = sorted([*numbers][len(rows) :], key=lambda row: span(row).start)
        read_on: list[int] = []
        for row in filter(self.has_box, numbers) if stop < len(self.rows) else ():
            end = span(self.rows[stop]).start
            if any(span(one).start >= end for one in self.next_to(row, DOWN)):
                read_on.append(numbers[row])
        return [[numbers[row] for row in entering], *found, read_on]

    def around(self, centre: Item, most: int) -> list[Item]:
        """About `most` rows on each side of `centre`, and the distant rows that they touch."""
        at = self.rows.index(centre)
        before = [row for row in self.rows[max(at - 4 * most, 0) : at] if self.has_box(row)]
        after = [row for row in self.rows[at : at + 8 * most] if self.has_box(row)]
        before, after = before[-max(most, 2 * most - len(after)) :], after[: 2 * most]
        after = after[: max(most, 2 * most - len(before))]
        near = dict.fromkeys([*after, *reversed(before)])
        for direction in (UP, DOWN):
            far: dict[Item, None] = {}
            for row in [*after, *reversed(before)]:
                others = [one for one in self.next_to(row, direction) if one not in near]
                is_whole = direction == UP or row is centre
                far |= dict.fromkeys(others[: _MOST_FAR // 2 if is_whole else _MOST_FAR_READERS])
            near |= dict.fromkeys([*far][:_MOST_FAR])
        return sorted(near, key=lambda row: self.tree.span(row).start)
