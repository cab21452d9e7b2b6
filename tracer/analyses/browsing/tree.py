"""The rows of a list that folds: ops, in groups that follow the outline's blocks."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import TypeAlias

from msgspec import Struct

from tracer.analyses.outline.block import AUXILIARY, CONTAINERS, Block
from tracer.analyses.outline.record import Outline
from tracer.steps.record import Visit

_ASIDE = AUXILIARY - {"input"}


class Group(Struct, eq=False):
    """A row that folds. It is a block of the outline, or else has one of these kinds.

    "model" holds everything. "ends" holds the inputs or the outputs, and "ports" those among them
    that are alike. "copies" holds the copies of a repeat after the first.
    """

    kind: str
    items: list[Item]
    block: Block | None = None
    name: str = ""  # of one that is no block
    is_open: bool = False
    # Its ops are `Tree.ops[start:stop]`.
    start: int = 0
    stop: int = 0

    __repr__ = object.__repr__


Item: TypeAlias = Visit | Group


def grouped(
    root: Block, opened: Container[Block], rows_of: Callable[[Visit], Sequence[Visit]]
) -> list[Item]:
    """The items in a block. `rows_of` gives the rows for each op, and an empty group is left out.

    A repeat holds the parts of its first copy, and then one group with the other copies.
    """
    made: dict[Block, Sequence[Item]] = {}
    for block in reversed([*root.walk()]):
        if block.op:
            made[block] = rows_of(block.op)
            continue
        parts = [made.pop(inner) for inner in block.blocks]
        items = [item for part in parts for item in part]
        if block.kind == "repeat" and (first := parts[0]):
            rest = items[len(first) :]
            copy = first[0]
            if (
                isinstance(copy, Group)
                and copy.block is block.blocks[0]
                and copy.kind in CONTAINERS
            ):
                first = copy.items
            if len(rest) > 1:
                rest = [Group("copies", rest, name=f"{len(parts) - 1:,} more")]
            items = [*first, *rest]
        if block is root:
            return items
        is_open = block in opened
        is_bare = not items or (is_open and not block.has_heading)
        made[block] = items if is_bare else [Group(block.kind, items, block, is_open=is_open)]
    return []


class Tree:
    """The groups and ops of one model, with each group open or folded."""

    def __init__(self, items: list[Item], outline: Outline | None = None) -> None:
        self.root = Group("model", items, name="whole model", is_open=True)
        self.ops: list[Visit] = []
        self.groups: list[Group] = []
        self._parents: dict[Item, Group] = dict.fromkeys(items, self.root)
        # Shape arithmetic, masks and ops on constants, and their groups.
        leaves = outline.leaves if outline else ()
        self.auxiliary: set[Item] = {leaf.op for leaf in leaves if leaf.op and leaf.kind in _ASIDE}
        stack = [(self.root, iter(items))]
        while stack:
            for item in stack[-1][1]:
                if type(item) is Group:
                    item.start = len(self.ops)
                    self.groups.append(item)
                    self._parents.update(dict.fromkeys(item.items, item))
                    if item.kind in _ASIDE or item in self.auxiliary:
                        self.auxiliary.update([item, *item.items])
                    stack.append((item, iter(item.items)))
                    break
                self.ops.append(item)  # type: ignore[arg-type]
            else:
                stack.pop()[0].stop = len(self.ops)
        self.places = dict(zip(self.ops, range(len(self.ops))))

    def rows(
        self,
        kept: Container[Item] | None = None,
        key: Callable[[Item], float] | None = None,
        top: Group | None = None,
    ) -> list[Item]:
        """The rows in view: `top`, and each item in it that is not folded away.

        Only items in `kept` are listed, and `key` sorts the items of each group.
        """
        rows: list[Item] = []
        stack: list[Iterator[Item]] = [iter([top or self.root])]
        while stack:
            for item in stack[-1]:
                rows.append(item)
                if type(item) is Group and item.is_open:
                    items = item.items if kept is None else [x for x in item.items if x in kept]
                    stack.append(iter(sorted(items, key=key) if key else items))
                    break
            else:
                stack.pop()
        return rows

    def __contains__(self, item: object) -> bool:
        return item in self._parents or item is self.root

    def span(self, item: Item) -> range:
        """The places of an item's ops."""
        if isinstance(item, Group):
            return range(item.start, item.stop)
        return range(self.places[item], self.places[item] + 1)

    def ops_in(self, item: Item) -> list[Visit]:
        return self.ops[item.start : item.stop] if isinstance(item, Group) else [item]

    def ancestors(self, item: Item) -> Iterator[Group]:
        """The groups around an item, innermost first."""
        while parent := self._parents.get(item):
            yield parent
            item = parent

    def shown_as(self, item: Item) -> Item:
        """The folded group that hides an item, or else the item."""
        group = self._parents.get(item)
        while group:
            item, group = item if group.is_open else group, self._parents.get(group)
        return item

    def reveal(self, item: Item) -> list[Group]:
        """Unfolds the groups that hide an item, and gives them."""
        folded = [group for group in self.ancestors(item) if not group.is_open]
        for group in folded:
            group.is_open = True
        return folded

    def holding(self, visits: Iterable[Visit]) -> set[Item]:
        """These ops, and every group that has one of them."""
        found: set[Item] = set()
        for visit in visits:
            item: Item | None = visit
            while item is not None and item not in found:
                found.add(item)
                item = self._parents.get(item)
        return found

    def identity(self, group: Group) -> object:
        """A key that finds the same group in the tree of another trace."""
        names = [visit.node.name for visit in self.ops[group.start : group.start + 1]]
        return group.kind, group.block.name if group.block else group.name, *names
