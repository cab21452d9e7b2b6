"""What one model's rows and boxes say: a name, what the thing is, its results and its cost."""

from __future__ import annotations

from collections.abc import Container
from functools import cache

from tracer.analyses.browsing.tree import Group, Item, Tree
from tracer.analyses.browsing.wiring import shown_refs
from tracer.analyses.outline.block import Block
from tracer.analyses.outline.record import Outline
from tracer.engine.record import Trace
from tracer.ir.graph import Node
from tracer.render.browser.listing import RowPlace, group_words
from tracer.render.browser.spans import Line, Span, abbreviated, fitted, shortened, width_of
from tracer.render.legend import basis_mark
from tracer.render.names import DisplayNames
from tracer.render.outline.words import description
from tracer.render.style import safe
from tracer.render.words import contents_text, fact_text, si_text
from tracer.steps.record import Ref, Visit

NAMES = DisplayNames()
COST_HEADS = "weights  MACs"
_MOST_MEASURED = 300  # rows, to find how wide the results' column should be
_SHORTEST_NAME = 16  # cells that a name keeps, where its description needs the rest
_WIDTH_FOR_COSTS = 60  # cells; a narrower list has no room for the costs


class Labels:
    """Makes the texts of one model's rows and boxes."""

    def __init__(
        self,
        trace: Trace,
        tree: Tree,
        outline: Outline | None,
        names: DisplayNames,
        changed: Container[Visit],
    ) -> None:
        self._trace, self._tree, self._outline, self._changed = trace, tree, outline, changed
        self._names, self.refs = names, cache(self._refs)
        rows = tree.rows()
        sample = rows[:: len(rows) // _MOST_MEASURED + 1]
        shapes = [[Span(fact_text(ref.fact))] for one in sample for ref in self.refs(one)[:1]]
        # Widths at which nine rows in ten have all of their shape, in full and abbreviated.
        self._usual, self._brief = (
            sorted([0, *map(width_of, column)])[len(column) * 9 // 10 + bool(column)]
            for column in (shapes, [*map(abbreviated, shapes)])
        )
        self.cost(tree.root)  # the slow part, while this is still off the event loop

    def blocks(self, item: Item) -> list[Block]:
        """The outline's blocks that a row stands for. An input or an output has none."""
        if not self._outline:
            return []
        if not isinstance(item, Group):
            return [leaf] if (leaf := self._outline.leaf.get(item)) else []
        if block := self._outline.root if item is self._tree.root else item.block:
            return [block]
        return [block for one in item.items for block in self.blocks(one)]

    def title(self, item: Item, is_whole: bool = False) -> Line:
        """An op's type and name, or a group's name."""
        if isinstance(item, Group):
            name, _ = group_words(item, item.is_open)
            if item.kind == "ports":
                return [Span(f"{self._tree.ops[item.start].node.op} ", "note"), Span(name)]
            return [Span(name, "note" if item.kind == "ends" else "strong")]
        node = item.node
        name = name_of(node, self._names)
        if is_whole:
            module = "" if "/" in node.name else safe(node.origin.module)
            name += f" {module}" * (module not in name)
        else:
            name = self._own_name(item) or name
        return [Span(f"{type_of(node)} ", "op" if node.dialect else "note"), Span(name)]

    def _own_name(self, visit: Visit) -> str:
        """An op's name without the part that the groups around it already show."""
        if not (blocks := self.blocks(visit)):
            return ""
        name = name_of(visit.node, self._names)
        if module := safe(blocks[0].name):
            scope, _, last = name.rpartition("/")
            is_telling = scope and not last.lower().startswith(visit.node.op.lower()[:4])
            return f"{module}/{last}" if is_telling else module
        for around in blocks[0].ancestors():
            if around.name and (own := name.rpartition(f"{safe(around.name)}/"))[1]:
                return own[2]
        return name

    def text(self, item: Item) -> str:
        """A description of the item, if that says more than its title."""
        if isinstance(item, Group):
            return group_words(item, item.is_open)[1]
        blocks = self.blocks(item)
        text = description(blocks[0]) if blocks and blocks[0].traits else ""
        return "" if text.lower() == type_of(item.node).lower() else text

    def _refs(self, item: Item) -> list[Ref]:
        if not isinstance(item, Group):
            return shown_refs(item)
        if item.kind in ("model", "ends"):
            return []
        if self._outline and self._trace.model.has_graph and (blocks := self.blocks(item)):
            return [ref] if (ref := self._outline.result(blocks[-1])) else []
        return shown_refs(self._tree.ops[item.start])

    def results(self, item: Item, most: int = 8) -> Line:
        line: Line = []
        for ref in self.refs(item)[:most]:
            line += [Span(", ")] * bool(line) + self.tensor(ref, item in self._changed)
        return line

    def tensor(self, ref: Ref, is_changed: bool = False) -> Line:
        mark, fact = basis_mark(self._trace, ref), ref.fact
        line = [Span(mark + fact_text(fact), "changed" if is_changed else mark and "assumed")]
        if contents := contents_text(fact):
            return [*line, Span(f" = {contents}", "faint")]
        is_plain = fact.dtype in ("float32", None) or fact.shape is None
        return line if is_plain else [*line, Span(f" {safe(fact.dtype or '')}", "faint")]

    def cost(self, item: Item) -> tuple[int, float]:
        """Its parameters, and its part of the MACs."""
        outline, blocks = self._outline, self.blocks(item)
        if not outline:
            return 0, 0
        return sum(map(outline.parameters, blocks)), sum(map(outline.fraction, blocks))

    def row(self, lead: Line, item: Item, place: RowPlace, role: str) -> Line:
        """One row of the list.

        Results share a column, unless a long shape or description needs it.
        """
        costs: Line = []
        if self._outline and place.width >= _WIDTH_FOR_COSTS:
            parameters, fraction = self.cost(item)
            text = f"{si_text(parameters) if parameters else '':>8}{share_text(fraction):>6}"
            costs = [Span(text, "" if fraction >= 0.1 else "faint")]
        width = place.width - width_of(costs)
        *kind, name = self.title(item, place.is_flat)
        is_group = isinstance(item, Group) and item.kind != "ports"
        results = [] if isinstance(item, Group) and item.is_open else self.results(item)
        is_tight = self._usual > place.width // 4
        results = abbreviated(results) if is_tight else results
        text = f"  {text}" if (text := self.text(item)) else ""
        head = [*lead, *kind]
        needed = width_of([*head, name]) + (len(text) if is_group else 0) + 1
        column = width - min(self._brief if is_tight else self._usual, width * 2 // 5)
        start = min(column, max(width - width_of(results), needed))
        start = min(start, max(width - width_of(results[:1]), column * 3 // 4))
        if not results or (
            is_group and needed + width_of(results[:1]) > width and self._keeps(item)
        ):
            start, results = width + 1, []
        elif needed > start:
            start = max(min(needed, width - width_of(results[:1])), start)
        room = max(start - 1 - width_of(head), 0)
        room = room if place.is_flat else min(room, max(room - len(text), _SHORTEST_NAME))
        left = [*head, Span(shortened(name.text, room), role or name.role)]
        if text and width_of(left) + 8 < start:
            left.append(Span(text, "" if is_group else "faint"))
        line = [*fitted(left, start - 1), *[Span(" "), *results] * bool(results)]
        is_typed = len(results) == 2 and "=" not in results[1].text
        if is_typed and width_of(line) > width >= width_of(line[:-1]):
            line.pop()  # the dtype, rather than a part of it
        return [*fitted(line, width), *costs]

    def _keeps(self, item: Item) -> bool:
        """Whether a block's output has the shape of its input, so that the row can leave it out."""
        if not self._outline or not (blocks := self.blocks(item)):
            return False
        entering = [ref.fact.shape for ref in self._outline.entering(blocks[0])]
        return all(ref.fact.shape in entering for ref in self.refs(item))


def share_text(fraction: float) -> str:
    if fraction < 0.0005:
        return "<0.1%" if fraction else ""
    return f"{fraction:.0%}" if fraction >= 0.0995 else f"{fraction:.1%}"


def type_of(node: Node) -> str:
    """An op's type, without PyTorch's "aten." and ".default"."""
    return safe(node.op.removeprefix("aten.").removesuffix(".default"))


def name_of(node: Node, names: DisplayNames = NAMES) -> str:
    """An op's name; for one that has only a number, with the first of its source's names."""
    name = names.node(node)
    is_nameless = node.name.isdecimal() or node.name.startswith("%")
    return f"{name} {names.text(node.origin.path)}".rstrip() if is_nameless else name
