"""What a list of one model's ops and a list of two models' ops have in common."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tracer.analyses.browsing.flow import OpEdges
from tracer.analyses.browsing.tree import Group, Item, Tree
from tracer.analyses.browsing.wiring import shown_refs
from tracer.analyses.outline.block import CONTAINERS
from tracer.analyses.outline.record import Outline
from tracer.ir.graph import Model
from tracer.render.browser.spans import Line, Span, shortened
from tracer.render.name_folding import grouped_ends
from tracer.render.outline import words
from tracer.render.style import safe
from tracer.render.words import plural
from tracer.steps.record import Ref, Visit

_MOST_PORTS = 2  # rows of inputs, or of outputs, without a heading
_DEEPEST = 12  # levels of indentation


class RowMark(NamedTuple):
    sign: str
    role: str


NO_MARK = RowMark(" ", "")


class Order(NamedTuple):
    """A way to sort rows, with the highest score first."""

    name: str
    score: Callable[[Visit], float]
    total: Callable[[Iterable[float]], float] = sum  # a group's score, from those of its ops


class RowPlace(NamedTuple):
    """What a row's line depends on, besides its item."""

    width: int
    lanes: str = ""
    is_flat: bool = False  # it stands in no group, so it has its whole name
    is_match: bool = False


class RowList:
    """The base class of the lists that the browser shows. A subclass gives the rows' texts."""

    models: Sequence[Model]
    tree: Tree
    links: OpEdges
    orders: Sequence[Order]
    marks: dict[Item, RowMark]
    suspect_rows: Sequence[Visit]  # those that a user should look at

    def most_lanes(self, width: int) -> int:
        return max(min(width // 16, 6), 2)

    def matches(self, query: str) -> list[Visit]:
        """The ops that fit a search, in the tree's order. Raises InputError."""
        raise NotImplementedError

    def row(self, item: Item, place: RowPlace) -> Line:
        raise NotImplementedError

    def box(self, item: Item) -> tuple[Line, str, Line]:
        """An item's title, its description, and its results."""
        raise NotImplementedError

    def ops_of(self, item: Item) -> Sequence[Visit]:
        """The native ops that a row stands for."""
        return self.tree.ops_in(item)

    def results_of(self, item: Item) -> Sequence[Ref]:
        last = self.tree.ops_in(item)[-1:]
        return [ref for row in last for op in self.ops_of(row) for ref in shown_refs(op)]

    def choice(self, item: Item) -> str:
        """An item's line in a menu of places to go to."""
        title, _, results = self.box(item)
        name = shortened("".join([span.text for span in title]), 44)
        return f"{name}  {''.join([span.text for span in results])}"

    def headline(self) -> tuple[str, str, Line]:
        """The banner's name, description and verdict."""
        raise NotImplementedError

    def mark(self, marked: Sequence[tuple[RowMark, Iterable[Visit]]]) -> None:
        """Sets the marks, given with the most severe first. A group gets the most severe in it."""
        self.marks = {}
        for mark, visits in reversed(marked):
            self.marks |= dict.fromkeys(self.tree.holding(visits), mark)

    def lead(self, item: Item, place: RowPlace) -> Line:
        """A row's lanes, its indentation, and the sign of a group."""
        if place.is_flat:
            return []
        depth = min(max(len([*self.tree.ancestors(item)]) - 1, 0), _DEEPEST)
        indent = " " * (depth + min(depth, 4) if place.width >= 80 else min(depth, 5))
        lanes = [Span(place.lanes + " ", "faint")] if place.lanes else []
        if not isinstance(item, Group):
            return [*lanes, Span(indent + "  ")]
        sign = "" if item is self.tree.root else "▾ " if item.is_open else "▸ "
        return [*lanes, Span(indent + sign)]


def cost_orders(outline: Outline, ops_of: Callable[[Visit], Sequence[Visit]]) -> list[Order]:
    def order(name: str, cost: Callable[..., float]) -> Order:
        leaf = outline.leaf
        return Order(name, lambda row: sum([cost(leaf[op]) for op in ops_of(row) if op in leaf]))

    return [order("MACs", outline.fraction), order("weights", outline.parameters)]


def group_words(group: Group, is_open: bool = False) -> tuple[str, str]:
    """A group's name and description. Without a name, the description's first words are used."""
    if not (block := group.block):
        return safe(group.name), "like it" if group.kind == "copies" else ""
    name, text = words.label(block), words.description(block, is_open)
    if block.kind == "repeat":
        name = name.replace(" x", " \N{MULTIPLICATION SIGN}", 1)
        return name if block.name else f"{name} block", text
    marks = ": " if block.kind in CONTAINERS else "[:,] "
    head, *rest = [name, text] if name else re.split(marks, text, maxsplit=1)
    return head or plural(block.size, "op"), "".join(rest)


def grouped_ports(visits: Sequence[Visit], word: str) -> list[Item]:
    """The rows for a model's inputs or outputs, with similar ones in a group."""
    ends = {(v.node.outputs or v.node.inputs)[0]: v for v in visits}
    if len(ends) < len(visits):  # one tensor is several outputs
        return [*visits]
    items: list[Item] = []
    for name, like in grouped_ends(
        [(value, shown_refs(v)[0]) for value, v in ends.items() if value]
    ):
        members: list[Item] = [ends[value] for value, _ in like]
        items += [Group("ports", members, name=name)] if len(members) > 1 else members
    if len(items) <= _MOST_PORTS:
        return items
    return [Group("ends", items, name=plural(len(visits), word), is_open=True)]
