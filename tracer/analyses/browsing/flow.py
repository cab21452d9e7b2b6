"""Which row feeds which, as groups fold and unfold. Only the rows that are asked about cost."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property

from tracer.analyses.browsing.tree import Group, Item, Tree
from tracer.ir.order import reach
from tracer.steps.record import Visit

UP, DOWN = -1, 1
_MOST_FAR = 24  # items from outside a stretch of rows, on each side of it
_MOST_FAR_READERS = 2  # of one row, other than the centre


class OpEdges:
    """The edges between a tree's ops. They do not depend on what is folded."""

    def __init__(
        self, tree: Tree, feeders: Callable[[Visit], Iterable[Visit]], extras: Container[Item] = ()
    ) -> None:
        """`extras` are rows that only go on with the row above, and have no edges."""
        self.tree, self._feeders, self.extras = tree, feeders, extras
        self._outer: dict[tuple[Group, int], list[tuple[Visit, bool]]] = {}

    def of(self, visit: Visit, way: int) -> Sequence[Visit]:
        if way == DOWN:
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

    def beyond(self, item: Item, way: int) -> list[tuple[Visit, bool]]:
        """The ops next to an item, each with whether only its tucked ops lead there."""
        if not isinstance(item, Group):
            return [(one, False) for one in self.of(item, way)]
        if (item, way) not in self._outer:
            tree, inside, found = self.tree, self.tree.span(item), dict[Visit, bool]()
            for visit in tree.ops_in(item):
                is_aside = item not in tree.tucked and self.is_aside(visit, way)
                for one in self.of(visit, way):
                    if tree.places[one] not in inside:
                        found[one] = is_aside and found.get(one, True)
            self._outer[item, way] = [*found.items()]
        return self._outer[item, way]

    def is_aside(self, visit: Visit, way: int) -> bool:
        """Whether an op's edges on one side count only while it has a row of its own.

        A mask is made in the first layer that needs it, which does not feed the others for that.
        And a layer that takes a tensor's sizes is not fed by the tensor.
        """
        if visit not in self.tree.tucked:
            return False
        return way == DOWN or all(ref.fact.contents for ref in visit.outputs if ref)

    def reached(self, item: Item, way: int) -> set[Visit]:
        """An item's ops, and all that lie upstream or downstream of them."""
        return reach(self.tree.ops_in(item), lambda visit: self.of(visit, way))


class RowEdges:
    """The edges between the rows of one folding. Those of hidden shape arithmetic are left out."""

    def __init__(
        self, links: OpEdges, rows: Sequence[Item], kept: Container[Item] | None, is_flat: bool
    ) -> None:
        """`rows` are in running order. If they are flat, no group hides an op."""
        self.rows, self.tree = rows, links.tree
        self._links, self._kept, self._is_flat = links, kept, is_flat
        self._next: dict[tuple[Item, int], list[Item]] = {}

    def has_box(self, item: Item) -> bool:
        """An open group has no box and no edges: the rows in it have them."""
        return not item.is_open if isinstance(item, Group) else item not in self._links.extras

    def next_to(self, item: Item, way: int) -> list[Item]:
        if (known := self._next.get((item, way))) is not None:
            return known
        tucked, found = self.tree.tucked, dict[Item, None]()
        for visit, is_aside in self._links.beyond(item, way):
            if not is_aside and (self._kept is None or visit in self._kept):
                row = visit if self._is_flat else self.tree.shown_as(visit)
                if row is not item and (row in tucked or not self._links.is_aside(visit, -way)):
                    found[row] = None
        return self._next.setdefault((item, way), [*found])

    def sources(self, start: int, stop: int) -> list[list[int] | None]:
        """For some rows, counted from 1, the earlier ones that feed each; None if it has no box.

        A row above them has a negative number. One row is added ahead, which reads those in their
        order, and one at the end, for all that lie below.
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
        """About `most` rows on each side of one, and the rows further off that they touch."""
        at = self.rows.index(centre)
        before = [row for row in self.rows[max(at - 4 * most, 0) : at] if self.has_box(row)]
        after = [row for row in self.rows[at : at + 8 * most] if self.has_box(row)]
        before, after = before[-max(most, 2 * most - len(after)) :], after[: 2 * most]
        after = after[: max(most, 2 * most - len(before))]
        near = dict.fromkeys([*after, *reversed(before)])
        for way in (UP, DOWN):
            far: dict[Item, None] = {}
            for row in [*after, *reversed(before)]:
                others = [one for one in self.next_to(row, way) if one not in near]
                is_whole = way == UP or row is centre
                far |= dict.fromkeys(others[: _MOST_FAR // 2 if is_whole else _MOST_FAR_READERS])
            near |= dict.fromkeys([*far][:_MOST_FAR])
        return sorted(near, key=lambda row: self.tree.span(row).start)
