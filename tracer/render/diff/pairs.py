"""A comparison as rows: each has an op of BEFORE, one of AFTER, or both, from one region."""

from __future__ import annotations

from copy import copy

from tracer.analyses.browsing.tree import Item, Tree, grouped
from tracer.analyses.browsing.wiring import Wiring, stand_in
from tracer.analyses.outline.record import Outline
from tracer.compare.record import Comparison, PortPair, Region
from tracer.ir.graph import Node
from tracer.render.browser.listing import grouped_ports
from tracer.render.outline.text import opened
from tracer.steps.record import Ref, Visit


class Pairs:
    """A row is known by its first op."""

    def __init__(self, comparison: Comparison) -> None:
        self._regions = comparison.regions
        self._inputs = {_port_region(port, "input"): port for port in comparison.inputs}
        self._outputs = {_port_region(port, "output"): port for port in comparison.outputs}
        self.ports = self._inputs | self._outputs
        self.rows: dict[Region, list[Visit]] = {}
        self.places: dict[Visit, tuple[Region, int]] = {}  # a row's region, and its line in that
        self.row_of: dict[Visit, Visit] = {}
        for region in (*self._inputs, *self._regions, *self._outputs):
            rows = self.rows[region] = []
            for line in range(max(len(region.before), len(region.after), 1)):
                ops = _ops(region, line)
                row = ops[0] if ops else Visit(Node("", "", "nothing", (), (), {}), None)
                rows.append(row := copy(row) if row in self.places else row)
                self.places[row] = region, line
                self.row_of |= {op: row for op in ops if op not in self.row_of}
        self._wirings = Wiring(comparison.before), Wiring(comparison.after)
        self._fed: dict[Ref | None, Visit] = {
            op.outputs[0]: self.rows[region][0] for region in self._inputs for op in _ops(region, 0)
        }
        # The rows in which AFTER has more ops than BEFORE.
        self.extras = {
            row for row, (one, line) in self.places.items() if line >= len(one.before) > 0
        }

    def ops(self, row: Visit) -> list[Visit]:
        return _ops(*self.places[row])

    def feeders(self, row: Visit) -> list[Visit]:
        """BEFORE's edges, and AFTER's where a region has no op of BEFORE."""
        region, line = self.places[row]
        found: list[Visit] = []
        sides = region.before[line : line + 1], region.after[line : line + 1]
        for side, ops in enumerate(() if row in self.extras else sides):
            for feeder in [one for op in ops for one in self._wirings[side].feeders(op)]:
                if other := self.row_of.get(feeder) or self._fed.get([*feeder.outputs, None][0]):
                    home = self.places[other][0]
                    if not side or not region.before or not home.before:
                        found.append(
                            self.rows[home][len(home.before) - 1] if side and home.before else other
                        )
        return found

    def tree(self, outline: Outline) -> Tree:
        """Each region lies where its last op of BEFORE does. One with none follows the last."""
        placed: dict[Visit | None, list[Visit]] = {}
        anchor: Visit | None = None
        for region in self._regions:
            ops = [op for op in region.before if op in outline.leaf]
            anchor = max(ops, key=lambda op: outline.leaf[op].start, default=anchor)
            placed.setdefault(anchor, []).extend(self.rows[region])
        inner = grouped(outline.root, opened(outline), lambda op: placed.get(op, ()))
        inputs, outputs = (
            grouped_ports([self.rows[region][0] for region in ports], word)
            for ports, word in ((self._inputs, "input"), (self._outputs, "output"))
        )
        items: list[Item] = [*inputs, *placed.get(None, ()), *inner, *outputs]
        return Tree(items, outline)


def _ops(region: Region, line: int) -> list[Visit]:
    return [*region.before[line : line + 1], *region.after[line : line + 1]]


def _port_region(port: PortPair, kind: str) -> Region:
    before, after = ([stand_in(kind, r.native, r)] if r else [] for r in (port.before, port.after))
    return Region(before, after)
